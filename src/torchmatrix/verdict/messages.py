"""What a failure's message says: which kind of error it is, and how large."""

import math
import re
from functools import lru_cache

from torchmatrix.model.results import CaseResult

_LONGEST_OPENING = 4_000
_LONGEST_SIGNATURE = 200
_DIGITS = r"(?:\d+(?:\.\d+|\.(?=[eE][-+]\d))?|\.\d+)(?:[eE][-+]?\d+)?"
_NUMBER = rf"[-+]?(?:{_DIGITS}|\bnan\b|\binf\b)"
# A number that runs into an ellipsis was cut short, and 1.5e-0... is not 1.5.
_WHOLE_NUMBER = rf"((?>{_NUMBER}))(?![eE]|\.\.\.)"

_COLOUR = re.compile(r"(?:\x1b|#x1B|\\x1b)\[[\d;]*[A-Za-z]")
_MASKS = (
    # Transformer Engine's location and values are cut short at any point.
    (re.compile(r"(?: Location of the max| Maximum difference at).*"), ""),
    (re.compile(r"(?:\b[A-Za-z]:)?(?<![\w.+~@-])[\w.+~@-]*(?:[/\\]{1,2}[\w.+~@-]+)+"), "<path>"),
    (re.compile(r"0x[\da-fA-F]+|\b(?=[a-f]*\d)[\da-f]{8,}\b"), "#"),
    (re.compile(_NUMBER), "#"),
    (re.compile(r"(?:\[|\.\.\.){0,9}#(?:[\s,.\[\]e+-]*#)*(?:[,.\]]|\s(?=[,.\]]))*"), "#"),
    (re.compile(r"\s+"), " "),
)
_QUOTED_PATH = re.compile(r"""(['"])(?:[A-Za-z]:)?[/\\][^'"]*\1""")
_ERROR_LINE = re.compile(r"(?:error|exception)(?: \w+)?\s?:|undefined (?:symbol|reference)", re.I)
_SIZES = (
    re.compile(rf"Greatest absolute difference: {_WHOLE_NUMBER}"),
    re.compile(rf"Absolute difference: {_WHOLE_NUMBER}"),
    re.compile(rf"Max absolute difference(?: among violations)?: {_WHOLE_NUMBER}"),
    re.compile(rf"\(diff ({_NUMBER})\)"),
)
_TWO_VALUES = re.compile(rf"aximum difference.{{0,200}}? with ({_NUMBER}) vs {_WHOLE_NUMBER}")
_PLAIN_BOUND = re.compile(
    r"assert (?:tensor\()?(\d+\.\d+(?:e[-+]?\d+)?|\d+e-\d+|nan|inf)\b[^<\n]{0,80} <=? "
)


def signature(message: str) -> str:
    """Return a message's opening without numbers, addresses, paths and colour.

    Later lines hold values and advice, which change from one torch release to the next.
    """
    opening = []
    for line in filter(None, map(str.strip, _COLOUR.sub("", message).splitlines())):
        opening.append(line)
        if not line.endswith(":"):
            break
    return _masked(" ".join(opening)[:_LONGEST_OPENING])


@lru_cache(maxsize=4096)
def _masked(opening: str) -> str:
    text = _QUOTED_PATH.sub(r"\1<path>\1", opening)
    for pattern, mask in _MASKS:
        text = pattern.sub(mask, text)
    return text.strip()[:_LONGEST_SIGNATURE]


def first_error(log: str) -> str:
    """Return the line that names the error in a compiler's or Python's output."""
    lines = [line.strip() for line in _COLOUR.sub("", log).splitlines() if line.strip()]
    found = next(filter(_ERROR_LINE.search, lines), lines[0] if lines else "")
    return found.removeprefix("E   ")


def error_size(result: CaseResult) -> float | None:
    """Return the largest error that a failure reports. NaN counts as infinite."""
    sizes = [record.error for record in result.comparisons if not record.error <= record.bound]
    sizes = sizes or _stated_sizes(result.message) or _stated_sizes(result.detail)
    if not sizes and (found := _PLAIN_BOUND.search(result.message)):
        sizes = [float(found[1])]
    return max((math.inf if math.isnan(size) else abs(size) for size in sizes), default=None)


def _stated_sizes(text: str) -> list[float]:
    if "diff" not in text:
        return []
    sizes = [float(size) for pattern in _SIZES for size in pattern.findall(text)]
    return sizes or [float(ours) - float(theirs) for ours, theirs in _TWO_VALUES.findall(text)]
