"""What is asked of one cell, and what its stages share."""

import os
from collections.abc import Mapping
from pathlib import Path

from torchmatrix.model.config import Config
from torchmatrix.model.environment import Environment
from torchmatrix.model.plan import Cell
from torchmatrix.model.record import Record
from torchmatrix.model.run import Status
from torchmatrix.system import cache

INCELL = Path(__file__).resolve().parents[1] / "incell"


class Job(Record, frozen=True, kw_only=True):
    config: Config
    cell: Cell
    backend: str
    folder: Path
    """The cell's folder in the run folder."""
    pytest_args: tuple[str, ...] = ()
    tests: tuple[str, ...] = ()
    """If not empty, run only the tests with these ids."""


class CellError(Exception):
    """Ends a cell with a status other than `tested`."""

    def __init__(self, status: Status, cause: str) -> None:
        super().__init__(cause)
        self.status = status


def bytecode_folder(environment: Environment) -> Path:
    """Bytecode goes here, so imports stay fast while sources and interpreters stay untouched."""
    return cache.folder("bytecode", environment.key or "host")


def python_variables(
    environment: Environment, variables: Mapping[str, str], site: Path | None = None
) -> dict[str, str]:
    """Add what lets Python find the built library and the in-cell helpers."""
    path = filter(None, (site, INCELL, variables.get("PYTHONPATH")))
    return {
        **variables,
        "PYTHONPATH": os.pathsep.join(map(str, path)),
        "PYTHONPYCACHEPREFIX": str(bytecode_folder(environment)),
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONUNBUFFERED": "1",
    }


def test_variables(job: Job, environment: Environment, site: Path | None) -> dict[str, str]:
    variant = job.config.variant_env(job.cell.axes)
    merged = environment.test_variables | environment.variables | variant
    return python_variables(environment, merged, site)
