"""Exit statuses, and the errors that carry them to `main`."""

from collections.abc import Iterable
from difflib import get_close_matches
from enum import IntEnum

_MOST_LISTED = 30


class Exit(IntEnum):
    OK = 0
    BLOCKED = 1
    USAGE = 2
    INCOMPLETE = 3
    BUG = 4


class TorchmatrixError(Exception):
    """A failure that the user can mend. Its message says what is wrong, where, and what to do."""

    exit_status = Exit.BUG


class UsageError(TorchmatrixError):
    """Bad arguments or a bad matrix.toml."""

    exit_status = Exit.USAGE


class UnavailableError(TorchmatrixError):
    """Something outside the project failed: a download, the disk, an engine, a server."""

    exit_status = Exit.INCOMPLETE


class InterruptError(TorchmatrixError):
    """Ctrl-C or SIGTERM."""

    exit_status = Exit.INCOMPLETE


def suggest(typed: str, choices: Iterable[str]) -> str:
    """Return a sentence that names the choice nearest to what was typed, or else all of them."""
    by_folded = {choice.lower(): choice for choice in choices}
    if close := get_close_matches(typed.lower(), by_folded, n=1):
        return f"Did you mean '{by_folded[close[0]]}'?"
    if len(by_folded) > _MOST_LISTED:
        return f"Choose one such as '{min(by_folded.values())}'."
    return f"Choose from: {', '.join(by_folded.values())}." if by_folded else "None is defined."
