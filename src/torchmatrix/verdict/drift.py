"""Tests that still pass, but whose recorded error has grown."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from operator import attrgetter

from torchmatrix.model.results import Comparison
from torchmatrix.model.verdict import BaselineState
from torchmatrix.verdict.matrix import Column, Matrix, cell_set
from torchmatrix.verdict.symptoms import Sighting, Symptom

GROWTH = 4
"""The least factor that counts as growth."""
WEIGHT = 0.1
"""The least product of that factor and the share of the bound: far below it, more is needed."""
CLOSE = 0.8
"""The share of its bound from which an error is close to it."""
APPROACH = 1.5
"""The least factor by which that share must have grown to be newly close."""

_FLOAT32_EPSILON = 2.0**-23

_Entry = tuple[Column, Comparison]


def drifts(matrix: Matrix) -> Iterator[Symptom]:
    recording = [
        column
        for column in matrix.columns
        if any(map(attrgetter("comparisons"), column.tests.values()))
    ]
    settings = {column: _setting(column) for column in recording}
    with_peer = {c for c in recording if c.before and _setting(c.before) == settings[c]}
    # The files' order is also the order in memory, which is much quicker to walk than a set's.
    for test in dict.fromkeys(chain.from_iterable(column.tests for column in recording)):
        if not with_peer and _is_steady(test, recording):
            continue
        series: dict[str, list[_Entry]] = defaultdict(list)
        for column in recording:
            if (result := column.tests.get(test)) and result.outcome == "passed":
                for comparison in result.comparisons:
                    if math.isfinite(comparison.error):
                        series[comparison.name].append((column, comparison))

        sightings: dict[Column, Sighting] = {}
        for _, entries in sorted(series.items()):
            outliers = _outliers(entries, settings)
            for column, now in entries if outliers or with_peer else ():
                before = _on_baseline(column, test, now.name) if column in with_peer else None
                found = _sighting(matrix, test, (column, now), before, outliers.get(column))
                # One test is one symptom, and what is new in it must not hide behind what is not.
                if found and (column not in sightings or _rank(found) > _rank(sightings[column])):
                    sightings[column] = found
        if sightings:
            recorded = cell_set(column for entries in series.values() for column, _ in entries)
            in_order = [sightings[column] for column in recording if column in sightings]
            yield Symptom(
                "drift", test, "the error grew", in_order, recorded & ~cell_set(sightings)
            )


def _is_steady(test: str, columns: list[Column]) -> bool:
    """Rule out most tests cheaply: no error is near its bound, or several times another."""
    errors = [
        record.error if record.error < CLOSE * record.bound else math.inf
        for column in columns
        if (result := column.tests.get(test))
        for record in result.comparisons
    ]
    return not errors or max(errors) < GROWTH * min(errors)


def has_drifted(now: Comparison, reference: Comparison) -> bool:
    if now.error <= reference.error:
        return False
    share = _share(now)
    if share >= CLOSE and share >= APPROACH * _share(reference):
        return True
    growth = now.error / _at_least_noise(reference)
    return growth >= GROWTH and (growth * share >= WEIGHT or not share)


def _share(comparison: Comparison) -> float:
    return comparison.error / comparison.bound if comparison.bound > 0 else 0.0


def _at_least_noise(reference: Comparison) -> float:
    """Return the error, or one rounding where it was less by luck."""
    if not 0 < reference.bound < math.inf:
        return max(reference.error, _FLOAT32_EPSILON)
    if reference.error <= 0:  # An exact result tells nothing of the size of a rounding.
        return reference.bound / 8
    return max(reference.error, min(_FLOAT32_EPSILON, reference.bound / 20))


def _setting(column: Column) -> tuple[str | None, ...]:
    """Errors are comparable only under one variant on one kind of GPU."""
    machine = column.record.machine
    return column.where["variant"], column.where.get("gpu"), machine.gpu if machine else None


def _outliers(
    entries: list[_Entry], settings: dict[Column, tuple[str | None, ...]]
) -> dict[Column, _Entry]:
    """Map each cell whose error stands out among its peers to a typical peer."""
    errors = [comparison.error for _, comparison in entries]
    if max(errors) == min(errors):
        return {}
    peers: dict[object, list[_Entry]] = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: entry[1].error):
        peers[settings[entry[0]]].append(entry)
    outliers: dict[Column, _Entry] = {}
    for ranked in peers.values():
        if has_drifted(ranked[-1][1], ranked[0][1]):
            # The widest gap parts the cells, so that no fixed threshold cuts through a cluster.
            levels = [_at_least_noise(comparison) for _, comparison in ranked]
            gap = max(range(1, len(ranked)), key=lambda above: levels[above] / levels[above - 1])
            typical = ranked[(gap - 1) // 2]
            outliers |= {
                cell: typical for cell, now in ranked[gap:] if has_drifted(now, typical[1])
            }
    return outliers


def _on_baseline(column: Column, test: str, name: str) -> Comparison | None:
    result = column.before.tests.get(test) if column.before else None
    return next((c for c in result.comparisons if c.name == name), None) if result else None


def _sighting(
    matrix: Matrix, test: str, entry: _Entry, before: Comparison | None, peer: _Entry | None
) -> Sighting | None:
    column, now = entry
    state: BaselineState | None = None
    if before and has_drifted(now, before):
        reference, source, state = before, "on the baseline", "new"
    elif peer:
        reference, source = peer[1], f"in {peer[0].record.id}"
        if before:
            state = "existing"
        elif matrix.baseline:
            earlier = column.before
            is_new_test = earlier and earlier.lists_every_test and not earlier.result(test)
            state = "new" if is_new_test else "unknown"
    else:
        return None
    factor = f"{now.error / reference.error:,.1f} times the" if reference.error else "up from"
    message = f"{now.name}: the error is {now.error:.3g}, {factor} {reference.error:.3g} {source}"
    if _share(now):
        message += f", and {_share(now) * 100:.3g}% of its bound {now.bound:.3g}"
    detail = f"Worst element: {now.worst}" if now.worst else ""
    return Sighting(column, f"{message}.", state, detail, now.error)


def _rank(sighting: Sighting) -> tuple[bool, float]:
    return sighting.baseline != "existing", sighting.error_size or 0.0
