"""Names valid cells that would tell rival conditions apart."""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations

from torchmatrix.model.axes import AXES, Axes, cell_order, numbers
from torchmatrix.model.conditions import Condition
from torchmatrix.model.plan import Plan, conflict_with_torch
from torchmatrix.model.run import CellRecord
from torchmatrix.verdict.attribution import Attribution

# An old torch has no wheel for a new Python, and an old nvcc knows no new gcc or GPU.
_CEILINGS = {"python": "torch", "gcc": "cuda", "gpu": "cuda"}
_ALREADY_ANSWERED = ("tested", "build-failed", "import-failed", "mismatch")


class Separation:
    def __init__(self, cells: Sequence[CellRecord], plan: Plan) -> None:
        self._cells = cells
        self._plan = plan

    def cells_for(self, conditions: Sequence[Condition]) -> tuple[Axes, ...]:
        """Return a few cells, among which any two conditions disagree if a valid cell lets them."""
        if len(conditions) < 2:
            return ()
        predictions = [self._attribution.meeting(condition) for condition in conditions]
        disputes = [
            ours ^ theirs for ours, theirs in combinations(predictions, 2) if ours != theirs
        ]
        chosen = []
        while disputes:  # Each round takes a cell that settles as many disputes as it easily can.
            agreed = disputes[0]
            for dispute in disputes:
                agreed = agreed & dispute or agreed
            first = agreed & -agreed
            chosen.append(self._neighbours[first.bit_length() - 1])
            disputes = [dispute for dispute in disputes if not dispute & first]
        return tuple(sorted(chosen, key=cell_order))

    def inseparable(self, conditions: Sequence[Condition]) -> list[Condition]:
        """Return the first conditions that agree in every valid cell, if any do."""
        alike: dict[int, list[Condition]] = {}
        for condition in conditions:
            alike.setdefault(self._attribution.meeting(condition), []).append(condition)
        return next((group for group in alike.values() if len(group) > 1), [])

    @cached_property
    def _attribution(self) -> Attribution:
        return Attribution(self._neighbours)

    @cached_property
    def _neighbours(self) -> list[Axes]:
        """Every valid cell that differs from one of the run's in a single axis, newest first."""
        values = {
            axis: {cell.axes[axis] for cell in self._cells if axis in cell.axes} for axis in AXES
        }
        found = {
            frozenset(axes.items()): axes
            for cell in self._cells
            for axis in AXES
            if axis in cell.axes
            for value in values[axis]
            for axes in [cell.axes | {axis: value}]
        }
        for cell in self._cells:
            if cell.status in _ALREADY_ANSWERED:
                found.pop(frozenset(cell.axes.items()), None)
        return sorted(filter(self._is_valid, found.values()), key=cell_order, reverse=True)

    def _is_valid(self, axes: Axes) -> bool:
        if conflict_with_torch(axes, self._bundled.get(axes.get("torch", ""), {})):
            return False
        if any(out.axes and out.axes.items() <= axes.items() for out in self._plan.excluded):
            return False
        return all(
            numbers(axes[axis]) <= self._highest.get((axis, axes[limiter]), ())
            for axis, limiter in _CEILINGS.items()
            if axis in axes and limiter in axes
        )

    @cached_property
    def _bundled(self) -> dict[str, Axes]:
        """What each torch was built with. Without a plan, assume the oldest that it ran with."""
        bundled: dict[str, Axes] = {}
        for cell in self._cells:
            if "torch" in cell.axes and cell.status != "mismatch":
                own = bundled.setdefault(cell.axes["torch"], {})
                for axis in ("cuda", "cudnn"):
                    if value := cell.axes.get(axis):
                        own[axis] = min(own.get(axis, value), value, key=numbers)
        planned = (cell for cell in self._plan.cells if cell.bundled and "torch" in cell.axes)
        return bundled | {cell.axes["torch"]: cell.bundled for cell in planned}

    @cached_property
    def _highest(self) -> dict[tuple[str, str], tuple[int, ...]]:
        """The newest Python, gcc or GPU seen with each torch or CUDA, or with an older one."""
        highest = {}
        for axis, limiter in _CEILINGS.items():
            seen = {
                (cell.axes[limiter], numbers(cell.axes[axis]))
                for cell in self._cells
                if axis in cell.axes and limiter in cell.axes
            }
            for version, _ in seen:
                older = (value for other, value in seen if numbers(other) <= numbers(version))
                highest[axis, version] = max(older)
        return highest
