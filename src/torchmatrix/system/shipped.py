"""Files that are inside the package in a wheel, and elsewhere in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]


def shipped(in_package: str, in_checkout: str) -> Path:
    path = _PACKAGE / in_package
    return path if path.exists() else _PACKAGE.parents[1] / in_checkout
