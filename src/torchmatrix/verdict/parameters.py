"""Says what the parameters of failing tests share, against those of the passing ones."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from torchmatrix.verdict.matrix import Column, Matrix
from torchmatrix.verdict.wording import listed

_MOST_VALUES = 4
# pytest joins parameters with `-`, which is also the sign in `-1` and in `1e-05`.
_SEPARATOR = re.compile(r"(?<=[^-])(?<!\de)-|(?<=\de)-(?!\d)")

_Values = tuple[str, ...]


class Parameters:
    def __init__(self, matrix: Matrix) -> None:
        self._matrix = matrix

    def shared_by(self, tests: Sequence[str], column: Column) -> str:
        """Describe the tests against their siblings that pass in this cell."""
        if len(tests) < 2 or not all(test.endswith("]") for test in tests):
            return ""
        by_function: dict[str, set[str]] = defaultdict(set)
        for test in tests:
            by_function[test.partition("[")[0]].add(test)

        telling: dict[_Values, None] = {}
        taken: list[list[_Values]] = []
        for function, affected in by_function.items():
            rows = [_split(test) for test in sorted(affected)]
            passing = [
                _split(test)
                for test in self._siblings[function]
                if test not in affected and test in column.tests and test not in column.unusual
            ]
            if len({len(row) for row in rows}) > 1:
                return ""
            taken.append([tuple(sorted(set(values))) for values in zip(*rows, strict=True)])
            telling |= dict.fromkeys(_telling(taken[-1], passing))

        # Across functions, say only what is true of them all.
        shared = [values for values in telling if all(values in own for own in taken)]
        single = [values[0] for values in shared if len(values) == 1]
        phrases = [f"all {len(tests)} are {listed(single)}"] if single else []
        return "; ".join(phrases + [f"only {listed(v)}" for v in shared if len(v) > 1])

    @cached_property
    def _siblings(self) -> dict[str, list[str]]:
        siblings = defaultdict(list)
        for test in self._matrix.tests:
            if test.endswith("]"):
                siblings[test.partition("[")[0]].append(test)
        return siblings


def _split(test: str) -> list[str]:
    return _SEPARATOR.split(test.partition("[")[2][:-1])


def _telling(taken: list[_Values], passing: list[list[str]]) -> list[_Values]:
    """Return the narrowest sets of values first, as long as each rules out more passing tests."""
    unexplained = [row for row in passing if len(row) == len(taken)]
    telling = []
    for position, values in sorted(enumerate(taken), key=lambda item: len(item[1])):
        rest = [row for row in unexplained if row[position] in values]
        if len(values) <= _MOST_VALUES and len(rest) < len(unexplained):
            telling.append(values)
            unexplained = rest
    return telling
