"""Groups symptoms so that one cause is one finding, and decides which findings block."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, get_args

from torchmatrix.model.policy import Known, Policy
from torchmatrix.model.verdict import BaselineState, Finding, Kind
from torchmatrix.verdict.explanation import Explainer, Explanation, changes
from torchmatrix.verdict.known import KnownFailures
from torchmatrix.verdict.matrix import CellSet, Column, Matrix, cell_set
from torchmatrix.verdict.pairing import describe_bump
from torchmatrix.verdict.parameters import Parameters
from torchmatrix.verdict.symptoms import WHOLE_CELL, Sighting, Symptom
from torchmatrix.verdict.wording import counted, listed

_MOST_NOTES = 3
_LONGEST_MESSAGE = 2_000
_LONGEST_DETAIL = 4_000


class _Cause(NamedTuple):
    kind: Kind
    signature: str
    bad: CellSet


class _Key(NamedTuple):
    """A cause, split by what the baseline and the `[[known]]` entries say in each cell."""

    cause: _Cause
    cells: CellSet
    baseline: BaselineState | None
    entry: Known | None


@dataclass
class _Group:
    first: Symptom
    tests: list[str] = field(default_factory=list)
    sightings: list[Sighting] = field(default_factory=list)


class Findings:
    def __init__(
        self, matrix: Matrix, symptoms: Iterable[Symptom], known: KnownFailures, policy: Policy
    ) -> None:
        self._matrix = matrix
        self._known = known
        self._policy = policy
        self._explainer = Explainer(matrix)
        self._parameters = Parameters(matrix)
        self._groups: dict[_Key, _Group] = {}
        self._good: dict[_Cause, CellSet] = defaultdict(int)
        self._unexcused: Counter[Column] = Counter()
        for symptom in sorted(symptoms, key=lambda symptom: symptom.test):
            self._add(symptom)

    def by_importance(self) -> tuple[Finding, ...]:
        findings = (self._finding(key, group) for key, group in self._groups.items())
        return tuple(sorted(findings, key=_importance))

    def _add(self, symptom: Symptom) -> None:
        bad = cell_set(sighting.column for sighting in symptom.sightings)
        cause = _Cause(symptom.kind, symptom.signature, bad)
        self._good[cause] |= symptom.good
        excusable = self._may_block(symptom) or symptom.kind in ("flaky", "drift")
        parts: dict[tuple[BaselineState | None, Known | None], list[Sighting]] = defaultdict(list)
        for sighting in symptom.sightings:
            entry = self._known.entry_for(symptom.test, sighting.column) if excusable else None
            parts[sighting.baseline, entry].append(sighting)
        for (state, entry), sightings in parts.items():
            columns = [sighting.column for sighting in sightings]
            key = _Key(cause, cell_set(columns), state, entry)
            group = self._groups.setdefault(key, _Group(symptom))
            group.tests.append(symptom.test)
            group.sightings += sightings
            if symptom.kind == "failure" and not self._is_excused(key):
                self._unexcused.update(columns)

    def _may_block(self, symptom: Symptom) -> bool:
        return symptom.can_block and symptom.kind in ("failure", "cell", *self._policy.block)

    def _is_known(self, key: _Key) -> bool:
        return key.entry is not None and not self._known.has_expired(key.entry)

    def _is_excused(self, key: _Key) -> bool:
        return key.baseline == "existing" or self._is_known(key)

    def _finding(self, key: _Key, group: _Group) -> Finding:
        kind, signature, bad = key.cause
        good = self._good[key.cause]
        columns = self._matrix.members(key.cells)
        tests = [test for test in group.tests if test != WHOLE_CELL]
        why = self._explainer.explain(bad, good) if group.first.attributable else Explanation()

        blocking = self._may_block(group.first) and not self._is_excused(key)
        budget_note = None
        if blocking and kind == "failure" and (budget := self._policy.max_failed):
            most = max(self._unexcused[column] for column in columns)
            blocking = most > budget
            budget_note = (
                f"{'Over' if blocking else 'Within'} the budget of "
                f"{counted(budget, 'failed test')} for each cell, with up to {most:,}."
            )

        notes = [
            self._known.note(key.entry) if key.entry else None,
            budget_note,
            *_first_distinct(sighting.note for sighting in group.sightings),
            *_first_distinct(describe_bump(c.record, c.before.record) for c in columns if c.before),
            _upgrades(columns[0]) if key.baseline == "new" else None,
            group.first.note,
            why.note,
            self._no_evidence(bad, good) if kind == "failure" and not group.first.note else None,
        ]
        first = group.sightings[0]
        sizes = [s.error_size for s in group.sightings if s.error_size is not None]
        return Finding(
            kind=kind,
            tests=tuple(tests),
            cells=tuple(column.record.id for column in columns),
            everywhere=not good,
            conditions=why.conditions,
            baseline=key.baseline,
            known=self._is_known(key),
            blocking=blocking,
            message=_shortened(first.message, _LONGEST_MESSAGE),
            signature=signature,
            detail=_shortened(first.detail, _LONGEST_DETAIL),
            boundaries=why.boundaries,
            separating_cells=why.separating_cells,
            difference=why.difference,
            parameters=self._parameters.shared_by(tests, columns[0]),
            error_size=max(sizes, default=None),
            notes=tuple(filter(None, notes)),
        )

    def _no_evidence(self, bad: CellSet, good: CellSet) -> str | None:
        silent = len(self._matrix.columns) - bad.bit_count()
        if good or not silent:
            return None
        return f"It passes nowhere, but was skipped, flaky or not run in {counted(silent, 'cell')}."


def _first_distinct(notes: Iterable[str | None]) -> list[str]:
    return list(dict.fromkeys(filter(None, notes)))[:_MOST_NOTES]


def _upgrades(column: Column) -> str | None:
    """Name the packages that changed since the baseline: the fault may be theirs."""
    if not (column.before and column.before.record.packages and column.record.packages):
        return None
    moved = [
        f"{change.name} {change.good} to {change.bad}"
        for change in changes(column.before.record.packages, column.record.packages)
        if change.good and change.bad
    ]
    return f"Packages changed since the baseline: {listed(moved)}." if moved else None


def _shortened(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2].rstrip()}\n[...]\n{text[-limit // 2 :].lstrip()}"


def _importance(finding: Finding) -> tuple[object, ...]:
    return (
        not finding.blocking,
        finding.kind in ("skip", "missing", "fixed"),
        finding.known or finding.baseline == "existing",
        finding.everywhere,
        get_args(Kind).index(finding.kind),
        -len(finding.tests),
        finding.tests,
        finding.cells,
        finding.signature,
    )
