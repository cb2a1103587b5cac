"""A pytest plugin that records the size of numeric errors in the JUnit file."""

from __future__ import annotations

from typing import Protocol

import pytest

PROPERTY_PREFIX = "torchmatrix.error."


class RecordError(Protocol):
    def __call__(self, name: str, error: float, bound: float, worst: str | None = None) -> None: ...


@pytest.fixture
def record_error(request: pytest.FixtureRequest) -> RecordError:
    """Record one comparison: its error, the bound that it must meet, and its worst element.

    Call it before asserting, so that the record exists whether the test passes or not.
    """

    def record(name: str, error: float, bound: float, worst: str | None = None) -> None:
        value = f"error={float(error):.6g} bound={float(bound):.6g}"
        if worst is not None:
            value += f" worst={worst}"
        # pytest's own record_property warns under the xunit2 format, which -Werror makes fatal.
        request.node.user_properties.append((PROPERTY_PREFIX + name, value))

    return record
