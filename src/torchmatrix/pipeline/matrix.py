"""The main job: plan the cells, and run them into a run folder."""

import os
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from msgspec.structs import replace

from torchmatrix.environment import Backends, choose_backend, describe_disk_need
from torchmatrix.model.axes import Axes
from torchmatrix.model.config import Config
from torchmatrix.model.errors import UsageError
from torchmatrix.model.plan import Cell, Plan
from torchmatrix.model.progress import Progress
from torchmatrix.model.run import RunRecord
from torchmatrix.pipeline import run_folders
from torchmatrix.pipeline.baseline import rerun_failures
from torchmatrix.pipeline.cells import run_jobs, write_run_record
from torchmatrix.pipeline.options import RunOptions
from torchmatrix.pipeline.planning import plan_cells
from torchmatrix.plan import observed_plan, select
from torchmatrix.run import Job, observe_axes
from torchmatrix.system import cache, git, interrupt, project
from torchmatrix.system.machine import this_machine


def run_matrix(config: Config, options: RunOptions, progress: Progress) -> Path:
    """Return the run folder. It can be judged however the run ended, an interrupt included."""
    _check_paths(config)
    merge_base = _merge_base(config, options)
    with interrupt.deferred():
        backends, choice = choose_backend(config, options.backend)
        progress.say(choice)
        plan = _plan(config, options, backends)
        record = _describe_run(config, options, backends.default, plan, merge_base)
        with run_folders.claim_folder(config, options, record.id) as folder:
            cells = _open(folder, record, config, options.resume, progress)
            if disk := describe_disk_need(backends, cells):
                progress.say(disk)
            jobs = [
                Job(
                    config=config,
                    cell=cell,
                    backend=backends.name_for(cell),
                    folder=folder / cell.id,
                    pytest_args=options.pytest_args,
                    tests=options.tests,
                )
                for cell in cells
            ]
            run_jobs(jobs, backends, progress)
            if options.baseline_ref and not interrupt.requested():
                rerun_failures(folder, record, backends, progress)
    return folder


def _check_paths(config: Config) -> None:
    library = config.library_folder
    if library and not any((library / name).is_file() for name in ("pyproject.toml", "setup.py")):
        where = config.locate("library.path")
        raise UsageError(f"{where}: {library} holds neither a pyproject.toml nor a setup.py.")
    if library:
        project.read_packaging(library)
    for path in config.test_paths:
        if not path.exists():
            raise UsageError(f"{config.locate('tests.paths')}: {path} does not exist.")


def _merge_base(config: Config, options: RunOptions) -> str | None:
    if options.baseline_ref:
        return git.merge_base(config.folder, options.baseline_ref)
    if branch := os.environ.get("GITHUB_BASE_REF"):
        with suppress(UsageError):  # only shown in the report, and a shallow clone lacks it
            return git.merge_base(config.folder, f"origin/{branch}")
    return None


def _plan(config: Config, options: RunOptions, backends: Backends) -> Plan:
    if backends.default != "host":
        return plan_cells(config, options.where, options.cells)

    def observe(setup: str | None) -> Axes:
        return observe_axes(config, Cell("host", {}, setup=setup), backends.prepare)

    return select(config, observed_plan(config, observe), options.where, options.cells)


def _describe_run(
    config: Config, options: RunOptions, backend: str, plan: Plan, merge_base: str | None
) -> RunRecord:
    now = datetime.now(UTC).replace(microsecond=0)
    commit, changes = git.head(config.folder), git.uncommitted_changes(config.folder)
    settings = msgspec.structs.astuple(replace(config, file=Path()))
    asked = (backend, options.tests, options.pytest_args, repr(settings))
    return RunRecord(
        id=run_folders.new_run_id(now),
        date=now,
        commit=commit,
        dirty=bool(changes),
        merge_base=merge_base,
        config=os.path.relpath(config.file),
        profile=config.profile,
        backend=backend,
        pytest_args=options.pytest_args,
        selected_tests=options.tests,
        source=cache.digest(commit, changes, project.source_digest(config), asked),
        machine=this_machine(),
        plan=plan,
        policy=config.policy,
    )


def _open(
    folder: Path, record: RunRecord, config: Config, resume: bool, progress: Progress
) -> list[Cell]:
    """Make the folder this run's, and return the cells that have yet to run."""
    earlier = run_folders.earlier_run(folder)
    kept = run_folders.finished_cells(folder, earlier, record) if resume and earlier else set()
    if resume and earlier and earlier.source != record.source:
        progress.say("The source or the settings have changed, so no cell is kept.")
    elif resume:
        progress.say(f"Resuming: {len(kept)} of {len(record.plan.cells)} cells are finished.")
    run_folders.clear_stale(folder, [record, *filter(None, [earlier])], kept)
    write_run_record(folder, record, config)
    left_out = len(record.plan.excluded)
    aside = f", {left_out} left out (`torchmatrix plan` says why)" if left_out else ""
    progress.say(f"Cells: {len(record.plan.cells)}{aside}. Run folder: {folder}")
    return [cell for cell in record.plan.cells if cell.id not in kept]
