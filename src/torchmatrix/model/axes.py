"""Axes: their names, how their values are typed and ordered, and the cell id made of them."""

import re
from collections.abc import Mapping
from functools import cache

Axes = dict[str, str]

AXES = ("torch", "cuda", "cudnn", "python", "gcc", "gpu", "variant")
AXIS_TITLES = {axis: axis for axis in AXES} | {
    "cuda": "CUDA",
    "cudnn": "cuDNN",
    "python": "Python",
    "gpu": "GPU",
}
DEFAULT_VARIANT = "default"

_ID_PREFIXES = {"torch": "torch", "cuda": "cuda", "cudnn": "cudnn", "python": "py", "gcc": "gcc"}
_NUMBERS = re.compile(r"\d+(?:\.\d+)*")
_DOTLESS = {
    "cuda": re.compile(r"(?:cuda|cu)?[-_ ]?(\d\d)(\d)"),
    "python": re.compile(r"(?:python|py|cp)?[-_ ]?(3)(\d\d?)"),
}


def normalise(axis: str, typed: str) -> str:
    """Return the usual spelling of a value: `cu124` is 12.4, `v2.6` is 2.6, `sm_90` is sm90."""
    if axis == "variant":
        return typed.strip()
    value = typed.strip().lower()
    if axis == "gpu":
        found = re.fullmatch(r"(?:sm_?)?(\d+)\.?(\d)[af]?", value)
        return f"sm{found[1]}{found[2]}" if found else value
    if axis in _DOTLESS and (found := _DOTLESS[axis].fullmatch(value)):
        return f"{found[1]}.{found[2]}"
    return re.sub(rf"^(?:{re.escape(axis)}|py|cu|v)[-_ ]?(?=\d)", "", value)


@cache
def numbers(version: str) -> tuple[int, ...]:
    """Return a version's numeric components, without any `.dev…`, `rc1` or `+cu128`."""
    found = _NUMBERS.search(version)
    return tuple(int(part) for part in found[0].split(".")) if found else ()


def major_minor(version: str) -> str:
    return ".".join(map(str, numbers(version)[:2]))


def is_ordered(axis: str) -> bool:
    """Whether `<` and `>` mean anything on this axis."""
    return axis in AXES and axis != "variant"


def value_order(axis: str, value: str) -> tuple[tuple[int, ...], str]:
    """Sort key for one axis: versions by number, the default variant before the others."""
    if is_ordered(axis):
        return numbers(value), value
    return (), "" if value == DEFAULT_VARIANT else value


def cell_order(axes: Mapping[str, str]) -> list[tuple[tuple[int, ...], str]]:
    """Sort key for cells: oldest torch first, then CUDA, and so on."""
    return [value_order(axis, axes.get(axis, "")) for axis in AXES]


def in_axis_order(axes: Mapping[str, str]) -> Axes:
    return {axis: axes[axis] for axis in AXES if axis in axes}


def cell_id(axes: Mapping[str, str], name: str | None = None) -> str:
    parts = [prefix + axes[axis] for axis, prefix in _ID_PREFIXES.items() if axis in axes]
    variant = axes.get("variant")
    extras = (axes.get("gpu"), None if variant == DEFAULT_VARIANT else variant, name)
    return "-".join([*parts, *filter(None, extras)])


def environment_id(axes: Mapping[str, str]) -> str:
    """Name what cells share if they differ only in variant."""
    return cell_id({axis: value for axis, value in axes.items() if axis != "variant"})


def toolchain_of(axes: Axes) -> tuple[str | None, ...]:
    """Cells that agree in this can share compiled objects."""
    return axes.get("cuda"), axes.get("gcc")
