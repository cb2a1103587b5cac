"""What the command line adds to the config for one run."""

from pathlib import Path

from torchmatrix.model.record import Record


class RunOptions(Record, frozen=True, kw_only=True):
    backend: str = "auto"
    where: str | None = None
    cells: tuple[str, ...] = ()
    tests: tuple[str, ...] = ()
    pytest_args: tuple[str, ...] = ()
    out: Path | None = None
    resume: bool = False
    baseline_ref: str | None = None
