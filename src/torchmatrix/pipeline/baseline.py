"""`--baseline-ref`: reruns what failed at the merge base, in the same environments."""

from pathlib import Path

from msgspec.structs import replace

from torchmatrix.environment import Backends
from torchmatrix.model.progress import Progress
from torchmatrix.model.results import CellResults
from torchmatrix.model.run import RunRecord
from torchmatrix.pipeline.cells import run_jobs, write_run_record
from torchmatrix.results import load_results
from torchmatrix.run import Job
from torchmatrix.system import cache, git
from torchmatrix.system.run_folder import BASELINE_FOLDER

_NO_TEST = "(none)"
"""Selected where only the build and the imports are in question."""


def rerun_failures(folder: Path, record: RunRecord, backends: Backends, progress: Progress) -> None:
    config, repository = backends.config, git.top_level(backends.config.folder)
    wanted = {cell.record.id: _to_rerun(cell) for cell in load_results(folder).cells}
    cells = tuple(cell for cell in record.plan.cells if wanted[cell.id])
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
        selected_tests=tuple(sorted({test for tests in wanted.values() for test in tests})),
    )
    write_run_record(folder / BASELINE_FOLDER, baseline, config)
    with cache.scratch() as checkout:
        git.export(repository, record.merge_base, checkout)

        def moved(path: Path) -> str:
            return str(
                checkout / path.relative_to(repository) if path.is_relative_to(repository) else path
            )

        then = replace(
            config,
            file=Path(moved(config.folder), config.file.name),
            tests=replace(config.tests, paths=tuple(map(moved, config.test_paths))),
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
                tests=wanted[cell.id],
            )
            for cell in cells
        ]
        run_jobs(jobs, backends, progress)


def _to_rerun(cell: CellResults) -> tuple[str, ...]:
    if cell.record.status in ("build-failed", "import-failed"):
        return (_NO_TEST,)
    return tuple(test for test, case in cell.tests.items() if case.outcome in ("failed", "flaky"))
