import random

import pytest
from unit.verdict.runs import cell, finding, verdict

from torchmatrix.model.results import CaseResult, Comparison
from torchmatrix.model.run import Machine


def erring(error, bound=1e-4, outcome="passed"):
    return CaseResult(outcome, comparisons=(Comparison("output", error, bound, "(3, 7)"),))


def by_cudnn(*errors):
    return [cell(f"cudnn=9.{n}", erring(error)) for n, error in enumerate(errors)]


def test_an_error_that_stands_out_is_attributed():
    found = finding(by_cudnn(2e-6, 3e-6, 4e-5, 5e-5))
    assert (found.kind, found.conditions, found.blocking) == ("drift", ("cudnn>=9.2",), False)
    assert found.message == (
        "output: the error is 4e-05, 20.0 times the 2e-06 in cudnn=9.0, "
        "and 40% of its bound 0.0001."
    )
    assert (found.error_size, found.detail) == (5e-5, "Worst element: (3, 7)")


def test_drift_blocks_on_request():
    assert verdict(by_cudnn(2e-6, 4e-5), block=("failure", "drift")).result == "fail"


@pytest.mark.parametrize(
    ("before", "now", "bound", "drifted"),
    [
        pytest.param(5e-6, 2.5e-5, 1e-4, True, id="several times"),
        pytest.param(4.6e-6, 1.1e-3, 1e-1, True, id="TF32 under a loose bound"),
        pytest.param(1e-15, 3e-13, 1e-12, True, id="float64"),
        pytest.param(5e-5, 9e-5, 1e-4, True, id="newly close"),
        pytest.param(0, 9e-5, 1e-4, True, id="from exact to close"),
        pytest.param(1e-6, 1e-3, float("inf"), True, id="no bound"),
        pytest.param(8.5e-5, 9.5e-5, 1e-4, False, id="always close"),
        pytest.param(1e-5, 2.5e-5, 1e-4, False, id="another order of summation"),
        pytest.param(1e-9, 1.2e-7, 1e-5, False, id="one rounding after a lucky result"),
        pytest.param(0, 4e-3, 1.6e-2, False, id="one rounding after an exact result"),
        pytest.param(2e-7, 1e-6, 1e-2, False, id="far below the bound"),
        pytest.param(0, 0, 0, False, id="bitwise"),
        pytest.param(9e-5, 1e-6, 1e-4, False, id="shrank"),
    ],
)
def test_against_the_baseline(before, now, bound, drifted):
    findings = verdict([cell("a", erring(now, bound))], [cell("a", erring(before, bound))]).findings
    assert [(f.kind, f.baseline) for f in findings] == ([("drift", "new")] if drifted else [])


def test_drift_that_the_baseline_has_too_is_existing():
    cells = by_cudnn(2e-6, 4e-5)
    found = finding(cells, cells, block=("drift",))
    assert (found.baseline, found.blocking) == ("existing", False)


@pytest.mark.parametrize(
    "other",
    [
        cell("variant=tf32", erring(9e-5)),
        cell("gpu=sm100", erring(9e-5)),
        cell("a", erring(9e-5), observed={"gpu": "sm90"}),
        cell("a", erring(9e-5), machine=Machine(gpu="H100")),
    ],
)
def test_only_like_is_compared_with_like(other):
    assert (
        verdict([cell("a" if other.record.id != "a" else "b", erring(1e-6)), other]).findings == ()
    )
    assert verdict([other], [cell("a", erring(1e-6))]).findings == ()


def test_drift_within_one_variant_names_it():
    errors = {"9.1 variant=default": 1e-6, "9.8 variant=default": 1e-6}
    errors |= {"9.1 variant=tf32": 1e-5, "9.8 variant=tf32": 7e-5}
    found = finding([cell(f"cudnn={label}", erring(error)) for label, error in errors.items()])
    assert found.conditions == ("cudnn>=9.8 and variant==tf32",)


def test_a_failing_test_is_a_failure_and_not_also_drift():
    assert (
        finding([cell("a", erring(1e-6)), cell("b", erring(1, outcome="failed"))]).kind == "failure"
    )


def test_rounding_noise_between_two_runs_is_no_finding():
    rng = random.Random(0)
    shares = [10 ** rng.uniform(-4, -0.5) for _ in range(300)]

    def noisy(torch):
        errors = (1e-4 * share * rng.uniform(0.5, 1.5) for share in shares)
        return cell(f"torch=2.{torch}", {f"m::t{n}": erring(e) for n, e in enumerate(errors)})

    assert verdict(*([noisy(torch) for torch in range(6)] for _ in range(2))).findings == ()
