"""The axes that a folder's or file's name gives away."""

import re
from collections import Counter
from collections.abc import Iterable

from torchmatrix.model.axes import Axes, normalise

_JOINT = r"[-_=: ]{0,2}v?"
_VERSION = r"\d+(?:\.\d+)*"
_DOTTED = r"\d+(?:\.\d+)+"
_PRERELEASE = r"(?:(?:\.dev|a|b|rc)\d+)?"
_SPELLINGS = {
    "torch": rf"(?:pytorch|torch|pt){_JOINT}({_DOTTED}{_PRERELEASE}|\d+(?:_\d+){{1,2}}|\d\b)",
    "cuda": rf"(?:cuda|cu){_JOINT}(\d\d_\d(?!\d)|{_VERSION})",
    "cudnn": rf"cudnn{_JOINT}(\d+(?:_\d+)+|{_VERSION})",
    "python": rf"(?:python|py|cp){_JOINT}(3_\d+|{_VERSION})",
    "gcc": rf"gcc{_JOINT}({_VERSION})",
    "gpu": r"(?:gpu[-_=: ]?)?(sm_?\d{2,3})[af]?",
    "variant": r"variant[-_=:]([a-z\d_]+)",
}
_PATTERNS = {
    axis: re.compile(rf"(?<![a-z]){spelling}", re.IGNORECASE)
    for axis, spelling in _SPELLINGS.items()
}
_CELL_ID = re.compile(r"torch[^-]+-cuda[^-]+-cudnn[^-]+-py[^-]+")


def axes_from_names(names: Iterable[str]) -> dict[str, Axes]:
    """Read each name's axes. What follows them is the variant, in a cell id or among twins."""
    parsed = {name: _parse(name) for name in names}
    alike = Counter(frozenset(axes.items()) for axes, _ in parsed.values())
    for name, (axes, ending) in parsed.items():
        if axes and ending and (_CELL_ID.match(name) or alike[frozenset(axes.items())] > 1):
            axes.setdefault("variant", ending)
    return {name: axes for name, (axes, _) in parsed.items()}


def _parse(name: str) -> tuple[Axes, str]:
    axes, end = {}, 0
    for axis, pattern in _PATTERNS.items():
        if found := pattern.search(name):
            value = found[1] if axis in ("gpu", "variant") else found[1].replace("_", ".")
            axes[axis] = normalise(axis, value)
            end = max(end, found.end())
    return axes, "-".join(re.findall(r"\w+", name[end:])).strip("_")
