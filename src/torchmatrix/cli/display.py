"""Progress on standard error, live on a terminal and in plain lines elsewhere; then the verdict."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import Progress as Bars
from rich.progress import SpinnerColumn, TaskID, TextColumn, TimeElapsedColumn

from torchmatrix.model.progress import Progress
from torchmatrix.model.results import RunResults
from torchmatrix.model.run import CellRecord
from torchmatrix.model.verdict import Verdict
from torchmatrix.report import print_terminal
from torchmatrix.report.text import inert
from torchmatrix.runfolder.run import RunFolder

_HEARTBEAT_SECONDS = 60


def say(message: str) -> None:
    print(message, file=sys.stderr)


class _Lines:
    def __init__(self) -> None:
        self._last_line = time.monotonic()

    def say(self, message: str) -> None:
        self._last_line = time.monotonic()
        print(inert(message) + "\n", end="", file=sys.stderr, flush=True)  # whole, among threads

    def stage(self, cell_id: str, name: str) -> None:
        self.say(f"{cell_id}: {name}")

    def detail(self, cell_id: str, text: str) -> None:
        if text and time.monotonic() - self._last_line > _HEARTBEAT_SECONDS:
            self.say(f"{cell_id}:   {text}")

    def finished(self, record: CellRecord) -> None:
        self.say(_summary(record))


class _Live:
    def __init__(self, bars: Bars) -> None:
        self._bars = bars
        self._tasks: dict[str, TaskID] = {}

    def say(self, message: str) -> None:
        self._bars.console.print(inert(message), markup=False, highlight=False, emoji=False)

    def stage(self, cell_id: str, name: str) -> None:
        if cell_id not in self._tasks:
            self._tasks[cell_id] = self._bars.add_task(cell_id, total=None, stage=name, detail="")
        self._bars.update(self._tasks[cell_id], stage=name, detail="")

    def detail(self, cell_id: str, text: str) -> None:
        self._bars.update(self._tasks[cell_id], detail=inert(text)[:60])

    def finished(self, record: CellRecord) -> None:
        if record.id in self._tasks:
            self._bars.remove_task(self._tasks.pop(record.id))
        self.say(_summary(record))


@contextmanager
def show_progress() -> Iterator[Progress]:
    if not sys.stderr.isatty() or os.environ.get("CI"):
        yield _Lines()
        return
    columns = (
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        TimeElapsedColumn(),
        TextColumn("{task.fields[stage]}", style="bold", markup=False),
        TextColumn("{task.fields[detail]}", style="dim", markup=False),
    )
    with Bars(*columns, console=Console(stderr=True), transient=True) as bars:
        yield _Live(bars)


def show_verdict(verdict: Verdict, run: RunResults, folder: Path | None = None) -> None:
    print_terminal(verdict, run, Console())
    if folder:
        print(f"\nReport: {os.path.relpath(RunFolder(folder).page)}", file=sys.stderr)


def _summary(record: CellRecord) -> str:
    times = ", ".join(
        f"{stage.name} {stage.seconds:.0f} s" + (f" ({stage.note})" if stage.note else "")
        for stage in record.stages
    )
    return f"{record.id}: {record.status}; {times}".removesuffix("; ")
