"""Reads the events that torchmatrix_cell/journal.py writes, while pytest is still running."""

from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from torchmatrix.model.record import Record


class Mark(Record, frozen=True):
    kind: str
    """`failure`, `error`, `skipped`, or `attempt`: a failure after which the test ran again."""
    message: str
    text: str = ""


@dataclass
class Case:
    classname: str
    name: str
    is_module: bool = False
    seconds: float = 0.0
    marks: list[Mark] = field(default_factory=list)
    properties: list[tuple[str, str]] = field(default_factory=list)

    @property
    def failed(self) -> bool:
        return any(mark.kind in ("failure", "error") for mark in self.marks)

    @property
    def passed(self) -> bool:
        return all(mark.kind == "attempt" for mark in self.marks)


class _Event(Record, frozen=True):
    event: str
    nodeid: str
    names: tuple[str, str]
    kind: str = ""
    message: str = ""
    text: str = ""
    seconds: float = 0.0
    properties: list[tuple[str, str]] = []
    tests: list[str] = []
    pid: int = 0
    status: int = 0


class Journal:
    """The state of one pytest process, by node id."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.pid: int | None = None
        self.collected: list[str] | None = None
        self.ended: dict[str, Case] = {}
        self.open: dict[str, Case] = {}
        """What had begun and not ended: where the process was when it died."""
        self.status: int | None = None
        """The exit status that pytest chose, if it got that far."""
        self.poisoned = False
        """Whether pytest left on purpose, because a CUDA error had spoilt its context."""
        self._offset = 0

    def catch_up(self) -> None:
        path = self.folder / "journal"
        if not path.exists():
            return
        with path.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                self._offset += len(line)
                self._apply(msgspec.json.decode(line, type=_Event))

    def _apply(self, event: _Event) -> None:
        match event.event:
            case "started":
                self.pid = event.pid
            case "collecting":
                self.open = {event.nodeid: Case(*event.names, is_module=True)}
            case "collected":
                self.collected, self.open = event.tests, {}
            case "poisoned":
                self.poisoned = True
            case "finished":
                self.status = event.status
            case _:
                self._update_case(event)

    def _update_case(self, event: _Event) -> None:
        # A plugin that reruns a test begins it again.
        case = self.open.get(event.nodeid) or self.ended.pop(event.nodeid, None)
        case = case or Case(*event.names, is_module=event.event != "begin")
        case.seconds += event.seconds
        if event.event == "mark" and event.kind != "subtest":
            case.marks.append(Mark(event.kind, event.message, event.text))
        if event.event == "end":
            case.properties = event.properties
            self.open.pop(event.nodeid, None)
            self.ended[event.nodeid] = case
        else:
            self.open[event.nodeid] = case
