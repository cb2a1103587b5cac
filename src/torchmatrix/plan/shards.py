"""Splits a plan over machines, so that as little as possible is installed and built twice."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from torchmatrix.model.plan import Cell, Plan

_SHARE_WHEELS_AND_OBJECTS = ("variant", "cudnn")
_SHARE_EVERYTHING = ("variant",)


def natural_count(plan: Plan) -> int:
    """How many shards there can be before two install the same torch and toolkit."""
    return len(_groups(plan.cells, _SHARE_WHEELS_AND_OBJECTS))


def split(plan: Plan, count: int) -> list[Plan]:
    """Return `count` plans, the same on every machine. The last may be empty."""
    apart = _SHARE_WHEELS_AND_OBJECTS if count <= natural_count(plan) else _SHARE_EVERYTHING
    shards: list[set[str]] = [set() for _ in range(count)]
    for group in sorted(_groups(plan.cells, apart), key=len, reverse=True):
        min(shards, key=len).update(group)
    return [
        replace(plan, cells=tuple(cell for cell in plan.cells if cell.id in shard))
        for shard in shards
    ]


def _groups(cells: Sequence[Cell], ignored: Sequence[str]) -> list[list[str]]:
    groups = defaultdict(list)
    for cell in cells:
        axes = frozenset(entry for entry in cell.axes.items() if entry[0] not in ignored)
        groups[axes, cell.index, cell.image, cell.setup].append(cell.id)
    return list(groups.values())
