from unit.report.runs import (
    CONV,
    NEEDS_GPU,
    NORM,
    PASSED,
    WITHOUT_GPU,
    cell,
    failed,
    judged,
    run_of,
)

from torchmatrix.model.plan import Excluded, Plan
from torchmatrix.model.policy import Known
from torchmatrix.report.compatibility import compatibility, render_compatibility


def test_each_combination_is_called_no_better_than_it_was_shown_to_be():
    on_cpu = {NORM: PASSED, CONV: NEEDS_GPU}
    run = run_of(
        cell({CONV: PASSED}, "2.4.0", observed={"torch_cuda": "12.1"}),
        cell(on_cpu, "2.5.1", machine=WITHOUT_GPU),
        cell(on_cpu, "2.6.0", machine=WITHOUT_GPU, device_code=None),
        cell({CONV: failed()}, "2.7.1"),
        cell({}, "2.8.0", status="build-failed", cause="error: no"),
        cell({}, "2.9.0", status="setup-failed", cause="refused"),
        cell({CONV: NEEDS_GPU}, "2.10.0"),
        plan=Plan(excluded=(Excluded({"torch": "2.3.0", "cuda": "13.0"}, "another major"),)),
    )
    verdict, _ = judged(run, run, known=(Known("*", "excused, but not supported"),))
    table = compatibility(verdict, run.record)

    assert [(each.axes["torch"], each.support) for each in table.combinations] == [
        ("2.3.0", "not-tried"),
        ("2.4.0", "tested-on-gpu"),
        ("2.5.1", "compiled-only"),
        ("2.6.0", "cpu-only"),
        ("2.7.1", "failed"),
        ("2.8.0", "failed"),
        ("2.9.0", "not-tried"),
        ("2.10.0", "compiled-only"),
    ]
    lines = render_compatibility(table).splitlines()
    assert "| 2.3.0 | 13.0 |  | ⬜ not tried | another major |" in lines
    assert (
        "| 2.4.0 | 12.8 (torch: 12.1) | 9.7.1.26 | ✅ tested on a GPU | NVIDIA H100; 1 passed |"
    ) in lines
