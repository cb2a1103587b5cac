"""The example whose suite hits a real change of torch, and what every backend must say of it."""

import shutil

from support.projects import REPOSITORY, read_json


def copy_example(target):
    source = REPOSITORY / "examples/weights-only"
    return shutil.copytree(source, target, ignore=shutil.ignore_patterns("reports"))


def assert_names_the_boundary(done, run, backend):
    verdict = read_json(run / "verdict.json")
    assert (done.returncode, verdict["result"]) == (1, "fail")
    for cell, torch in zip(verdict["cells"], ("2.5.1", "2.6.0"), strict=True):
        assert (cell["status"], cell["backend"], cell["device_code"]) == (
            "tested",
            backend,
            ["sm80"],
        )
        observed = [cell["observed"][axis] for axis in ("torch", "cuda", "cudnn")]
        assert observed == [torch, "12.4", "9.1.0"]
    (finding,) = verdict["findings"]
    assert finding["tests"] == ["tests.test_clipscale::test_calibration_survives_a_checkpoint"]
    assert finding["conditions"] == ["torch>=2.6.0"]
    assert "Weights only load failed" in finding["message"]
    for report in (done.stdout, (run / "report.md").read_text()):
        assert "only with torch ≥ 2.6.0" in report
