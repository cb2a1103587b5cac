"""Cells that were chosen earlier: in a plan file, in a bundle, or by failing."""

from pathlib import Path

from msgspec.structs import replace

from torchmatrix.model.bundle import Bundle
from torchmatrix.model.errors import UnavailableError, UsageError
from torchmatrix.model.plan import Plan, is_cell_id
from torchmatrix.model.policy import Policy
from torchmatrix.model.results import CellResults
from torchmatrix.model.run import CellRecord
from torchmatrix.model.secrets import MASK
from torchmatrix.pipeline.options import Choice
from torchmatrix.results import load_results
from torchmatrix.run import Prebuilt
from torchmatrix.system.files import checksum
from torchmatrix.system.run_folder import BUNDLE_FILE, CELL_FILE, WHEELS_FOLDER, read_record


def from_plan_file(path: Path) -> Choice:
    try:
        plan = read_record(path, Plan)
    except UnavailableError as error:
        raise UsageError(f"{error} `torchmatrix plan --out FILE` writes a plan.") from error
    if not plan.cells:
        raise UsageError(f"{path} plans no cell. `torchmatrix plan --out FILE` writes a plan.")
    return Choice(_checked(plan, path))


def from_bundle(folder: Path) -> Choice:
    if not (folder / BUNDLE_FILE).is_file():
        raise UsageError(f"{folder} is not a bundle. `torchmatrix build --out BUNDLE` makes one.")
    bundle = read_record(folder / BUNDLE_FILE, Bundle)

    def intact(name: str) -> Path:
        path = folder / name
        if not path.is_file() or checksum(path) != bundle.checksums.get(name):
            problem = "does not match its checksum" if path.is_file() else "is missing"
            raise UsageError(f"{path} {problem}. Copy the bundle again, or build it anew.")
        return path.resolve()

    files = {name: intact(name) for name in bundle.checksums}
    prebuilt = {}
    for cell in _checked(bundle.plan, folder).cells:
        record = read_record(intact(f"{cell.id}/{CELL_FILE}"), CellRecord)
        wheels = (
            p for name, p in files.items() if name.startswith(f"{WHEELS_FOLDER}/{record.wheel}/")
        )
        prebuilt[cell.id] = Prebuilt(record, next(wheels, None))
    return Choice(bundle.plan, bundle.shard, bundle=bundle, prebuilt=prebuilt)


def from_failures(folder: Path) -> Choice:
    run = load_results(folder)
    if run.record is None:
        raise UsageError(f"{folder} is not a run folder, so its cells can't be run again.")
    if any(cell.record.wheel for cell in run.cells):
        raise UsageError(
            f"{folder} tested a bundle, and --last-failed would build anew. "
            "Use --bundle with --cell and --test."
        )
    tests = {cell.record.id: _to_rerun(cell, run.record.policy) for cell in run.cells}
    cells = tuple(cell for cell in run.record.plan.cells if tests[cell.id] != ())
    chosen = {cell.id: tests[cell.id] or () for cell in cells}
    return Choice(_checked(replace(run.record.plan, cells=cells), folder), tests=chosen)


def _to_rerun(cell: CellResults, policy: Policy) -> tuple[str, ...] | None:
    """Return the ids of the failed tests, or None where it takes the whole suite."""
    if cell.record.status != "tested" or cell.record.lacked_gpu(policy):
        return None
    failed = cell.failures
    return tuple(failed) if all(case.scope == "test" for case in failed.values()) else None


def _checked(plan: Plan, source: Path) -> Plan:
    for cell in plan.cells:
        if not is_cell_id(cell.id):
            raise UsageError(f"{source} plans '{cell.id}', which is not a cell id.")
        if not (cell.image or cell.setup or cell.axes.keys() >= {"torch", "python"}):
            raise UsageError(f"{source}: the cell '{cell.id}' names no torch or no python.")
        if MASK in f"{cell.index}{cell.setup}":
            raise UsageError(
                f"{source}: the cell '{cell.id}' needs credentials, which are never stored. "
                "Move them from matrix.toml to ~/.netrc or to the environment, and plan again."
            )
    return plan
