"""Lists and counts in the verdict's sentences."""

from collections.abc import Sequence


def listed(items: Sequence[str], most: int = 6) -> str:
    """Return `a`, `a and b`, `a, b and c`, or `a, b and 7 more`."""
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
