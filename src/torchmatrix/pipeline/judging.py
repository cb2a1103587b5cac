"""From a folder of results to its verdict."""

from datetime import UTC, datetime
from pathlib import Path

from torchmatrix.model.policy import Policy
from torchmatrix.model.results import RunResults
from torchmatrix.model.verdict import Verdict
from torchmatrix.results import load_results
from torchmatrix.system.run_folder import BASELINE_FOLDER, RUN_FILE
from torchmatrix.verdict import judge


def judge_folder(
    folder: Path, baseline: Path | None = None, policy: Policy | None = None
) -> tuple[Verdict, RunResults]:
    """Judge a run by its stored policy and its own date, or today by the policy given."""
    run = load_results(folder)
    if baseline is None and run.record and (folder / BASELINE_FOLDER / RUN_FILE).exists():
        baseline = folder / BASELINE_FOLDER
    date = datetime.now(UTC)
    if policy is None and run.record:
        policy, date = run.record.policy, run.record.date
    earlier = load_results(baseline) if baseline else None
    return judge(run, earlier, policy or Policy(), date.date()), run
