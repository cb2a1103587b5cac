"""reports/example: a run folder of format 1, from a real GPU."""

import json

from support.projects import REPOSITORY, torchmatrix

EXAMPLE = REPOSITORY / "reports/example"


def test_its_failures_are_attributed_to_tf32():
    done = torchmatrix("diff", EXAMPLE, "--format=json")
    (finding,) = json.loads(done.stdout)["findings"]
    assert (done.returncode, finding["conditions"]) == (1, ["variant==tf32"])
    assert len(finding["tests"]) == 5


def test_its_report_is_what_diff_writes():
    done = torchmatrix("diff", EXAMPLE, "--format=markdown")
    assert done.stdout == (EXAMPLE / "report.md").read_text()
