"""Tests that failed, were flaky or were fixed, each compared with the baseline."""

from collections import defaultdict
from collections.abc import Iterator

from torchmatrix.model.results import CaseResult, Outcome
from torchmatrix.model.verdict import BaselineState
from torchmatrix.verdict.matrix import RAN, Column, Matrix, cell_set
from torchmatrix.verdict.messages import error_size, signature
from torchmatrix.verdict.symptoms import ANOTHER_ERROR, Sighting, Symptom

TOLERATED_GROWTH = 10

_FLAKY_NOTE = (
    "It failed and then passed when run again, so it is racy or may depend on an earlier test."
)

_BySignature = dict[str, list[tuple[Column, CaseResult]]]


def failures(matrix: Matrix) -> Iterator[Symptom]:
    for test, by_signature in _with_outcome(matrix, "failed").items():
        for cause, entries in by_signature.items():
            sightings = [_failure(matrix, test, column, result) for column, result in entries]
            good = matrix.having(test, entries[0][1], "passed")
            note = ANOTHER_ERROR if len(by_signature) > 1 else None
            yield Symptom("failure", test, cause, sightings, good, note=note)


def flakes(matrix: Matrix) -> Iterator[Symptom]:
    for test, by_signature in _with_outcome(matrix, "flaky").items():
        for cause, entries in by_signature.items():
            sightings = [_flake(matrix, test, column, result) for column, result in entries]
            good = matrix.having(test, entries[0][1], *RAN) & ~cell_set(c for c, _ in entries)
            yield Symptom(
                "flaky", test, cause, sightings, good, attributable=False, note=_FLAKY_NOTE
            )


def fixes(matrix: Matrix) -> Iterator[Symptom]:
    fixed: dict[tuple[str, str], list[tuple[Column, CaseResult]]] = defaultdict(list)
    for column in matrix.columns:
        for test, before in column.before.unusual.items() if column.before else ():
            if before.outcome == "failed":
                now = column.result_like(test, before)
                if now and now.outcome == "passed":
                    fixed[test, signature(before.message)].append((column, before))
    for (test, cause), entries in fixed.items():
        sightings = [Sighting(column, before.message) for column, before in entries]
        others = matrix.having(test, entries[0][1], "passed", "failed")
        others &= ~cell_set(column for column, _ in entries)
        yield Symptom("fixed", test, cause, sightings, others, can_block=False)


def _with_outcome(matrix: Matrix, outcome: Outcome) -> dict[str, _BySignature]:
    found: dict[str, _BySignature] = defaultdict(lambda: defaultdict(list))
    for column in matrix.columns:
        for test, result in column.unusual.items():
            if result.outcome == outcome:
                found[test][signature(result.message)].append((column, result))
    return found


def _failure(matrix: Matrix, test: str, column: Column, result: CaseResult) -> Sighting:
    size = error_size(result)
    state, note = _compare(test, column, result, size) if matrix.baseline else (None, None)
    message = result.message or "Failed without a message."
    return Sighting(column, message, state, result.detail, size, note)


def _compare(
    test: str, column: Column, result: CaseResult, size: float | None
) -> tuple[BaselineState, str | None]:
    if column.before is None:
        return "unknown", "The baseline has no matching cell."
    before = column.before.result_like(test, result)
    if before is None:
        if column.before.finished and _was_asked_for(test, column.before):
            return "new", "The baseline does not have this test."
        return "unknown", "The baseline did not get as far as this test."
    if before.outcome == "passed":
        return "new", None
    if before.outcome == "skipped":
        return "unknown", "The baseline skipped this test."
    if test not in column.before.tests:
        return "unknown", "The baseline could not import this test."
    if signature(before.message) != signature(result.message):
        if before.outcome == "flaky":
            return "new", "On the baseline it passed when run again."
        return "new", f"The baseline fails with another error: {signature(before.message)}"
    if before.outcome == "flaky":
        return "unknown", "On the baseline it failed alike, but passed when run again."
    size_before = error_size(before)
    if size is not None and size_before is not None and size > TOLERATED_GROWTH * size_before:
        return "new", f"The error grew more than tenfold, from {size_before:.3g} to {size:.3g}."
    return "existing", None


def _was_asked_for(test: str, column: Column) -> bool:
    return not column.selection or test in column.selection


def _flake(matrix: Matrix, test: str, column: Column, result: CaseResult) -> Sighting:
    state: BaselineState | None = None
    if matrix.baseline:
        state = "unknown"
        before = column.before.tests.get(test) if column.before else None
        if before and before.outcome != "skipped":
            alike = before.outcome != "passed" and signature(before.message) == signature(
                result.message
            )
            state = "existing" if alike else "new"
        elif before is None and column.before and column.before.lists_every_test:
            state = "new"
    message = result.message or "Failed, then passed."
    return Sighting(column, message, state, result.detail, error_size(result))
