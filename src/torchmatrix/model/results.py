"""Test results as read from a run folder, or from anyone's JUnit files."""

from pathlib import Path
from typing import Literal

from torchmatrix.model.record import Record
from torchmatrix.model.run import CellRecord, RunRecord

Outcome = Literal["passed", "failed", "skipped", "flaky"]


class Comparison(Record, frozen=True, gc=False):
    """What `record_error` wrote."""

    name: str
    error: float
    bound: float
    worst: str | None = None


class CaseResult(Record, frozen=True, gc=False):
    """One test in one cell."""

    outcome: Outcome
    seconds: float = 0.0
    message: str = ""
    """The failure's message (for a flaky test, that of a failed attempt), or why it was skipped."""
    detail: str = ""
    """The traceback or stack."""
    comparisons: tuple[Comparison, ...] = ()


class CellResults(Record, frozen=True):
    record: CellRecord
    """Always with its `id` and `axes`, and with the status and cause that its files call for."""
    tests: dict[str, CaseResult] = {}
    folder: Path | None = None
    """Where the cell's logs are."""


class RunResults(Record, frozen=True):
    cells: tuple[CellResults, ...]
    """In the order of `cell_order`, then by id."""
    record: RunRecord | None = None
    """None for JUnit files that torchmatrix did not produce."""
