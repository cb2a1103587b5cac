"""Makes text that tests and compilers wrote safe to show anywhere."""

import os
import re
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import msgspec

from torchmatrix.model.secrets import redactor

Cleaner = Callable[[str], str]
_Value = TypeVar("_Value")

# pytest writes an escape character to XML as "#x1B".
_COLOUR = re.compile(r"(?:\x1b|#x1B)\[[0-9;]*[mK]")
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
# CI runners obey "::name" at the start of a line, and "##[name]" anywhere in it.
_LEADING_COMMAND = re.compile(r"^([^\S\n]*):(?=:)", re.MULTILINE)
INLINE_COMMAND = re.compile(r"(##\w{0,16})\[")


def hide_secrets() -> Cleaner:
    """Return a function that masks this process's secrets. Apply it before shortening any text."""
    redact = redactor(os.environ)
    return cache(lambda text: redact(_COLOUR.sub("", text)))


def printable(text: str) -> str:
    """Spell out the characters that could steer a terminal, reorder a line or break XML."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def inert(text: str) -> str:
    """Return printable text in which no CI runner finds a command."""
    return INLINE_COMMAND.sub(r"\1 [", _LEADING_COMMAND.sub(r"\1: ", printable(text)))


def displayed() -> Cleaner:
    """Return a function that does both: it masks secrets, and makes the rest inert."""
    hide = hide_secrets()
    return cache(lambda text: inert(hide(text)))


def inert_json(document: str) -> str:
    """Return the same JSON value, spelt so that it is safe to print."""
    document = _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", document)
    return INLINE_COMMAND.sub(r"\1\\u005b", document)


def clean_strings(value: _Value, clean: Cleaner) -> _Value:
    """Return a copy of a record with `clean` applied to every string in it, however deep."""

    def visit(item: Any) -> Any:
        match item:
            case str():
                return clean(item)
            case tuple() | list():
                return type(item)(map(visit, item))
            case dict():
                return {visit(key): visit(entry) for key, entry in item.items()}
            case msgspec.Struct():
                fields = item.__struct_fields__
                return type(item)(**{name: visit(getattr(item, name)) for name in fields})
        return item

    cleaned: _Value = visit(value)
    return cleaned


def shorten(text: str, width: int) -> str:
    """Return one line, cut in the middle: both ends of a test id tell it from its neighbours."""
    line = text.replace("\n", " ")
    if len(line) <= width:
        return line
    head = width // 3
    return f"{line[:head]}…{line[head + 1 - width :]}"


def first_lines(text: str, lines: int, width: int = 220) -> str:
    """Return the opening of a message: fewer lines where they are long."""
    kept = [line.rstrip().expandtabs(4) for line in text.splitlines() if line.strip()]
    shown: list[str] = []
    for line in kept[:lines]:
        if sum(map(len, shown)) > 1.5 * width:
            break
        shown.append(line if len(line) <= width else f"{line[: width - 1]}…")
    unmarked_cut = len(shown) < len(kept) and not shown[-1].endswith("…")
    return "\n".join([*shown, "…"] if unmarked_cut else shown)


def last_characters(text: str, size: int) -> str:
    if len(text) <= size:
        return text.rstrip()
    end = text[-size:].rstrip()
    return "…\n" + (end.partition("\n")[2] or end)
