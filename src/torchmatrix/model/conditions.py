"""The condition language of `exclude`, `known`, `--where` and the verdict."""

import operator
import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from torchmatrix.model.axes import AXES, is_ordered, normalise, numbers
from torchmatrix.model.errors import UsageError, suggest
from torchmatrix.model.record import Record

_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_TERM = re.compile(r"""(\w+)\s*([=!<>~]+)\s*(["']?)([\w.+-]+)\3""")
_VERSION = re.compile(r"(sm)?\d+(\.\d+)*((a|b|rc|\.dev|\.post)\d+)*(\+[\w.]+)?")
_TYPOGRAPHIC = str.maketrans({"≥": ">=", "≤": "<=", "≠": "!="})


class Term(Record, frozen=True):
    axis: str
    op: str
    value: str

    def holds(self, axes: Mapping[str, str]) -> bool:
        """Compare on as many components as `value` gives. Nothing holds of an absent axis."""
        actual = axes.get(self.axis)
        if actual is None:
            return False
        compare = _OPERATORS[self.op]
        wanted = numbers(self.value)
        if not (is_ordered(self.axis) and wanted):
            return compare(actual, self.value)
        return compare((numbers(actual) + (0,) * len(wanted))[: len(wanted)], wanted)

    def __str__(self) -> str:
        return f"{self.axis}{self.op}{self.value}"


class Condition(Record, frozen=True):
    """Alternatives joined by `or`, each made of terms joined by `and`."""

    alternatives: tuple[tuple[Term, ...], ...]

    @property
    def terms(self) -> list[Term]:
        return [term for terms in self.alternatives for term in terms]

    def holds(self, axes: Mapping[str, str]) -> bool:
        return any(all(term.holds(axes) for term in terms) for terms in self.alternatives)

    def __str__(self) -> str:
        return " or ".join(" and ".join(map(str, terms)) for terms in self.alternatives)


@cache
def parse_condition(text: str) -> Condition:
    if "(" in text or ")" in text:
        raise UsageError(f"'{text}' has brackets, which conditions lack: 'and' binds before 'or'.")
    return Condition(
        tuple(
            tuple(_parse_term(term) for term in _split("and", alternative))
            for alternative in _split("or", text.translate(_TYPOGRAPHIC))
        )
    )


def holds(condition: str | None, axes: Mapping[str, str]) -> bool:
    """Whether a cell meets a condition. No condition is met by every cell."""
    return condition is None or parse_condition(condition).holds(axes)


def _split(word: str, text: str) -> list[str]:
    return re.split(rf"\s+{word}\s+", text.strip(), flags=re.IGNORECASE)


def _parse_term(text: str) -> Term:
    found = _TERM.fullmatch(text)
    if not found:
        raise UsageError(
            f"'{text}' is not a condition. Write AXIS OP VALUE, joined by 'and' or 'or', "
            "as in 'torch>=2.6 and cudnn<9.8'."
        )
    axis, op = found[1].lower(), "==" if found[2] == "=" else found[2]
    if axis not in AXES:
        raise UsageError(f"'{found[1]}' in '{text}' is not an axis. {suggest(axis, AXES)}")
    if op not in _OPERATORS:
        raise UsageError(f"'{op}' in '{text}' is not an operator. Use {' '.join(_OPERATORS)}.")
    value = normalise(axis, found[4]).removesuffix(".x")
    if not is_ordered(axis) and op not in ("==", "!="):
        raise UsageError(f"Variants have no order, so '{text}' means nothing. Use == or !=.")
    if is_ordered(axis) and not _VERSION.fullmatch(value):
        raise UsageError(f"'{found[4]}' in '{text}' is not a version. Write it as numbers.")
    return Term(axis, op, value)
