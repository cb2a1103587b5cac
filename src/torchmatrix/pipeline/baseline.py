"""`--baseline-ref`: reruns what failed at the merge base, in the same environments."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from torchmatrix.environment import Backends
from torchmatrix.model.config import Suite
from torchmatrix.model.progress import Progress
from torchmatrix.model.results import CellResults
from torchmatrix.model.run import RunRecord
from torchmatrix.pipeline.run_folders import write_run_record
from torchmatrix.results import load_results
from torchmatrix.run import Job
from torchmatrix.system import cache, git
from torchmatrix.system.run_folder import BASELINE_FOLDER

_Suite = TypeVar("_Suite", bound=Suite)

_NO_TEST = "(none)"
"""Selected where only the build and the imports are in question."""


def rerun_failures(
    folder: Path,
    record: RunRecord,
    backends: Backends,
    run_jobs: Callable[[Sequence[Job]], None],
    progress: Progress,
) -> None:
    config, repository = backends.config, git.top_level(backends.config.folder)
    wanted = {cell.record.id: _to_rerun(cell) for cell in load_results(folder).cells}
    cells = tuple(cell for cell in record.plan.cells if wanted[cell.id] != ())
    if not (cells and repository and record.merge_base):
        return
    progress.say(f"Rerunning what failed at the merge base, {record.merge_base[:10]}.")
    baseline = replace(
        record,
        id=f"{record.id}-baseline",
        commit=record.merge_base,
        dirty=False,
        merge_base=None,
        plan=replace(record.plan, cells=cells, excluded=()),
        selected_tests=tuple(sorted({test for tests in wanted.values() for test in tests or ()})),
    )
    write_run_record(folder / BASELINE_FOLDER, baseline, config)
    with cache.scratch() as checkout:
        git.export(repository, record.merge_base, checkout)

        def moved(path: Path) -> str:
            return str(
                checkout / path.relative_to(repository) if path.is_relative_to(repository) else path
            )

        def moved_suite(suite: _Suite) -> _Suite:
            paths = (moved((config.folder / path).resolve()) for path in suite.paths)
            return replace(suite, paths=tuple(paths))

        then = replace(
            config,
            file=Path(moved(config.folder), config.file.name),
            tests=moved_suite(config.tests),
            suites={name: moved_suite(suite) for name, suite in config.suites.items()},
        )
        if config.library and config.library_folder:
            then = replace(then, library=replace(config.library, path=moved(config.library_folder)))
        then.folder.mkdir(parents=True, exist_ok=True)
        jobs = [
            Job(
                config=then,
                cell=cell,
                backend=backends.name_for(cell),
                folder=folder / BASELINE_FOLDER / cell.id,
                pytest_args=record.pytest_args,
                tests=wanted[cell.id] or (),
                tests_may_be_absent=True,
            )
            for cell in cells
        ]
        run_jobs(jobs)


def _to_rerun(cell: CellResults) -> tuple[str, ...] | None:
    if cell.record.status in ("build-failed", "import-failed"):
        return (_NO_TEST,)
    # A module is imported whichever tests are chosen, so only a failed exit takes the whole suite.
    tests = cell.failures
    return None if any(case.scope == "session" for case in tests.values()) else tuple(tests)
