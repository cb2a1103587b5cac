"""What is asked of one cell, and what its stages share."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from torchmatrix.model.config import Config
from torchmatrix.model.environment import Environment
from torchmatrix.model.plan import Cell
from torchmatrix.model.progress import Progress
from torchmatrix.model.record import Record
from torchmatrix.model.results import RunResults
from torchmatrix.model.run import CellRecord, Status
from torchmatrix.system import cache
from torchmatrix.system.log import StageLog
from torchmatrix.system.resources import Resources

INCELL = Path(__file__).resolve().parents[1] / "incell"

Prepare = Callable[[Cell, StageLog], Environment]

# What a test compiles or stores must neither land in the source nor serve another cell.
_TEST_CACHES = (
    "TORCH_EXTENSIONS_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "TRITON_CACHE_DIR",
    "HYPOTHESIS_STORAGE_DIRECTORY",
)


class Prebuilt(Record, frozen=True):
    """A cell as another machine built it."""

    record: CellRecord
    wheel: Path | None


class Job(Record, frozen=True, kw_only=True):
    config: Config
    cell: Cell
    backend: str
    folder: Path
    """The cell's folder in the run folder."""
    pytest_args: tuple[str, ...] = ()
    tests: tuple[str, ...] = ()
    """If not empty, run only the tests with these ids."""
    prebuilt: Prebuilt | None = None
    wheels: Path | None = None
    """If set, the wheel is put in a sub-folder named by its checksum, and no test runs."""


class Services(Record, frozen=True):
    """What the other stages do for a cell."""

    prepare: Prepare
    resources: Resources
    progress: Progress
    read_junit: Callable[[Path], RunResults]


class CellError(Exception):
    """Ends a cell with a status other than `tested`."""

    def __init__(self, status: Status, cause: str) -> None:
        super().__init__(cause)
        self.status = status


class Bench(Record, frozen=True):
    """An environment with the library built, and the variables that tests get in it."""

    environment: Environment
    site: Path | None
    variables: dict[str, str]

    @property
    def reads(self) -> list[Path]:
        return [INCELL, *([self.site] if self.site else [])]


def set_up_bench(
    job: Job, environment: Environment, site: Path | None, share: Mapping[str, str], scratch: Path
) -> Bench:
    """`share` keeps the cell to its part of the machine."""
    variables = {**environment.test_variables, **environment.variables, **share}
    variables |= {name: str(scratch / name.lower()) for name in _TEST_CACHES}
    variables |= job.config.variant_env(job.cell.axes)
    return Bench(environment, site, python_variables(environment, variables, site))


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


def command_variables(bench: Bench, scratch: Path) -> dict[str, str]:
    """For a command of the user's: any Python that it starts imports the build, not the source."""
    hook = scratch / "startup" / "sitecustomize.py"
    hook.parent.mkdir(exist_ok=True)
    site = bench.site and str(bench.site)
    lines = ("from torchmatrix_cell.imports import prefer_build", f"prefer_build({site!r})")
    hook.write_text("\n".join(lines), encoding="utf-8")
    first = {"PYTHONPATH": hook.parent} | (
        {"PATH": bench.site.parent / "scripts"} if bench.site else {}
    )
    paths = {name: f"{path}{os.pathsep}{bench.variables[name]}" for name, path in first.items()}
    return bench.variables | paths | {"PY_IGNORE_IMPORTMISMATCH": "1"}
