"""Runs a suite under compute-sanitizer, and makes sure that it was really checked."""

import re
from mmap import ACCESS_READ, mmap
from pathlib import Path

from msgspec.structs import replace

from torchmatrix import cache
from torchmatrix.cell.job import Job, ReadyCell
from torchmatrix.cell.testing.case import Case, Mark
from torchmatrix.environment.toolchain import toolkit_specs
from torchmatrix.installers.conda import install_conda
from torchmatrix.model.axes import GPU, Axes, toolkit_of
from torchmatrix.model.environment import Command, Ending, Environment, Tick
from torchmatrix.model.errors import UnavailableError
from torchmatrix.model.versions import numbers
from torchmatrix.system.files import tail
from torchmatrix.system.log import last_lines
from torchmatrix.system.stage import ActiveStage

CASE = "compute-sanitizer"
"""Stands for the errors that no test was failed for."""

_OPTIONS = (
    "--target-processes=all",
    "--launch-timeout=0",  # Importing torch may outlast the usual limit.
    "--print-limit=0",  # Or the errors of later tests would go unseen.
    "--show-backtrace=device",
    "--require-cuda-init=no",  # A process that only collects or skips has done no wrong.
)
_MEMCHECK_OPTIONS = (
    "--report-api-errors=no",  # torch expects some calls to fail.
    "--padding=256",  # Or an overrun may land in the next tensor.
    "--destroy-on-device-error=kernel",  # Without its context, torch aborts the process.
)
_LOOK_UP = 'PATH="$CUDA_HOME/bin:$PATH:/usr/local/cuda/bin" command -v compute-sanitizer'
_SUMMARY = r"^=+ (?:ERROR SUMMARY: |RACECHECK SUMMARY: .*\()[\d,]+ error"
_SUMMARY_OF_ERRORS = r"^=+ (?:ERROR SUMMARY: |RACECHECK SUMMARY: .*\()[1-9][\d,]* error.*"
_IDLE = "terminated before first instrumented API call"
_TROUBLE = r"Internal Sanitizer Error.*|Device not supported.*|Failed to initialize.*"
_ERROR = r"^=+ (?!(?i:warning)|Error: process didn't)\S.*\n(?:=+ {2,}\S.*\n)+"  # as in the plugin
_SHOWN = 8_000


class Sanitizer:
    def __init__(self, tool: str, program: str, reads: list[Path], scratch: Path) -> None:
        self._reads = reads
        self._argv = [program, f"--tool={tool}", *_OPTIONS]
        self._argv += _MEMCHECK_OPTIONS if tool == "memcheck" else ()
        self._scratch = scratch
        self._logs: list[Path] = []

    def around(self, environment: Environment) -> Environment:
        """Return an environment that launches every command under the sanitizer."""

        def launch(command: Command, tick: Tick | None = None) -> Ending:
            log = self._scratch / f"sanitizer-{len(self._logs)}.log"
            self._logs.append(log)
            checked = replace(
                command,
                argv=(*self._argv, f"--log-file={log}", *command.argv),
                # torchmatrix_cell/suite/sanitizer.py follows the log while the tests run.
                variables={**command.variables, "TORCHMATRIX_SANITIZER_LOG": str(log)},
                reads=(*command.reads, *self._reads),
            )
            return environment.launch(checked, tick)

        return replace(environment, launch=launch)

    def explain_crash(self, case: Case) -> None:
        """Blame the test in which the last process died for what was reported before that."""
        log = self._logs[-1]
        if log not in self._written_logs():
            return
        if error := _search(_ERROR, log, _blamed_until(log)):
            crash = case.marks.pop()
            case.marks.append(_as_mark(error, f"\n{crash.message}\n{crash.text}"))
            _bookmark(log).write_text(str(log.stat().st_size))

    def unblamed_errors(self) -> list[Case]:
        """Its exit status is no guide: that is 0 even where it never started the program."""
        marks = []
        for log in self._written_logs():
            blamed_until = _blamed_until(log)
            # A summary counts the errors that tests were blamed for too, and may never be written.
            error = _search(_ERROR, log, blamed_until)
            if not (error or blamed_until):
                error = _search(_SUMMARY_OF_ERRORS, log)
            if error:
                marks.append(_as_mark(error))
        return [Case("", CASE, is_module=True, marks=marks)] if marks else []

    def insist_on_a_check(self, *, may_be_idle: bool) -> None:
        """It `may_be_idle` where the cell has failed anyway, or is a rerun at the merge base."""
        logs = self._written_logs()
        for log in logs:
            if trouble := _search(_TROUBLE, log):
                raise UnavailableError(f"compute-sanitizer could not check the tests: {trouble}")
        if may_be_idle or any(_search(_SUMMARY, log) and not _search(_IDLE, log) for log in logs):
            return
        said = last_lines(tail(logs[-1], _SHOWN), 2) if logs else ""
        raise UnavailableError(f"compute-sanitizer saw no use of CUDA to check.\n{said}".strip())

    def _written_logs(self) -> list[Path]:
        return [log for log in self._logs if log.exists() and log.stat().st_size]


def _bookmark(log: Path) -> Path:
    return log.with_suffix(".blamed")


def _blamed_until(log: Path) -> int:
    bookmark = _bookmark(log)
    return int(bookmark.read_text() or 0) if bookmark.exists() else 0


def _as_mark(error: str, aftermath: str = "") -> Mark:
    """The second line names the kernel. In the headline, it tells one cause from another."""
    lines = [line.lstrip("= ") for line in error.splitlines()]
    headline = f"compute-sanitizer: {' '.join(lines[:2])}."
    return Mark("error", headline, "\n".join([headline, *lines[2:], aftermath]).strip())


def _search(pattern: str, log: Path, start: int = 0) -> str:
    """Return the first match, or nothing. A log may hold a report for each thread of a kernel."""
    with log.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as text:
        found = re.compile(pattern.encode(), re.MULTILINE).search(text, start)
        return found[0][:_SHOWN].decode(errors="replace") if found else ""


def sanitizer_for(job: Job, ready: ReadyCell, axes: Axes, stage: ActiveStage) -> Sanitizer | None:
    if not (tool := job.tests.sanitizer):
        return None
    if GPU.name not in axes:
        raise UnavailableError(f"compute-sanitizer's {tool} needs a GPU, and this cell has none.")
    environment, cuda = ready.environment, toolkit_of(job.cell.axes)
    if cuda and environment.key and not job.cell.image and toolkit_specs(job.cell.axes):
        prefix = fetch_sanitizer(cuda, stage)
        return Sanitizer(tool, str(prefix / "bin/compute-sanitizer"), [prefix], stage.scratch)
    found = stage.run(environment.launch, ["/bin/sh", "-c", _LOOK_UP], ready.variables)
    if not found.ok:
        raise UnavailableError(
            "This cell has no compute-sanitizer. Put it on PATH, or set CUDA_HOME."
        )
    return Sanitizer(tool, last_lines(found.output, 1), [], stage.scratch)


def fetch_sanitizer(cuda: str, stage: ActiveStage) -> Path:
    """Not every toolkit's is packaged, but the newest of a major release serves all of it."""
    major, minor = numbers(cuda)[:2]
    specs = [f"cuda-sanitizer-api>={major}.{minor},<{major + 1}"]
    with cache.borrowed(cache.DOWNLOADS, stage):
        prefix, _ = cache.entry(
            "toolchains",
            cache.digest(specs),
            specs[0],
            stage,
            lambda folder: install_conda(specs, folder, stage),
        )
    return prefix
