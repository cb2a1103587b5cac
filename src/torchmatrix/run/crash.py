"""Explains why a pytest process ended early."""

from torchmatrix.run.diagnosis import describe_ending
from torchmatrix.run.journal import Journal, Mark
from torchmatrix.system.files import tail
from torchmatrix.system.log import Finished, last_lines

_WATCHDOG = "Timeout ("
_PLUMBING = ("/_pytest/", "/pluggy/", "/pytest/", "runpy", "/torchmatrix_cell/")


def crash_mark(journal: Journal, finished: Finished, doing: str, limit: float) -> Mark:
    """`doing` ends the sentence: empty for a test, else such as `while collecting`."""
    fatal = _stack(journal, "fatal")
    if hung(journal):
        message = f"Timed out after {limit:g} s"
    elif journal.status is not None and journal.open:
        message = "pytest was told to stop"
    else:
        message = f"The process {describe_ending(finished.ending)}"
    sample = _stack(journal, "sample")
    stack = fatal or (sample and f"Last seen at (most recent call first):\n{sample}")
    output = f"--- Last output ---\n{last_lines(finished.output, 20)}"
    return Mark("error", f"{message} {doing}".strip(), f"{stack}\n\n{output}".strip())


def hung(journal: Journal) -> bool:
    return _WATCHDOG in _stack(journal, "fatal")


def _stack(journal: Journal, kind: str) -> str:
    files = sorted(journal.folder.glob(f"{journal.pid or '*'}.{kind}"))
    text = "".join(tail(file, 1 << 20) for file in files).partition("\nExtension modules:")[0]
    lines = [line for line in text.splitlines() if not any(part in line for part in _PLUMBING)]
    return "\n".join(lines).strip()
