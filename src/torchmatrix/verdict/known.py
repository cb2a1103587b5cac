"""Applies the `[[known]]` entries, and notices those that are no longer needed."""

from collections.abc import Sequence
from datetime import date

from torchmatrix.model.conditions import holds
from torchmatrix.model.policy import Known, glob_pattern
from torchmatrix.verdict.matrix import Column, Matrix, cell_set


class KnownFailures:
    def __init__(self, matrix: Matrix, entries: Sequence[Known], today: date) -> None:
        self._matrix = matrix
        self._today = today
        self._cells = {
            entry: cell_set(column for column in matrix.columns if holds(entry.when, column.where))
            for entry in entries
        }
        self._used: set[Known] = set()

    def entry_for(self, test: str, column: Column) -> Known | None:
        """Return the entry that covers a symptom, preferring one that is still in force."""
        covering = [
            entry
            for entry, cells in self._cells.items()
            if cells & column.bit and glob_pattern(entry.tests).fullmatch(test)
        ]
        self._used.update(covering)
        return min(covering, key=self.has_expired, default=None)

    def has_expired(self, entry: Known) -> bool:
        return entry.expires is not None and entry.expires < self._today

    def note(self, entry: Known) -> str:
        reason = entry.reason.rstrip(".")
        if self.has_expired(entry):
            return f"Its [[known]] entry expired on {entry.expires}: {reason}."
        return f"Known until {entry.expires}: {reason}." if entry.expires else f"Known: {reason}."

    def stale(self) -> tuple[Known, ...]:
        """Return the entries that covered no symptom, though they had every chance to."""
        if (run := self._matrix.run.record) and run.pytest_args:  # They may select tests.
            return ()
        unused = (entry for entry in self._cells if entry not in self._used)
        return tuple(filter(self._had_its_chance, unused))

    def _had_its_chance(self, entry: Known) -> bool:
        columns = self._matrix.members(self._cells[entry])
        if not columns or not all(column.lists_every_test for column in columns):
            return False
        covered = set(filter(glob_pattern(entry.tests).fullmatch, self._matrix.tests))
        if any(covered & column.skipped_without_gpu for column in columns):
            return False
        if not covered:  # Its tests are gone, unless they are in a module that was not collected.
            return not any(column.lost_modules for column in columns)
        return any(
            test in column.tests and test not in column.unusual
            for column in columns
            for test in covered
        )
