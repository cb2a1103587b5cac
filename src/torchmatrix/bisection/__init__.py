"""Finds the two neighbouring releases between which a test starts to fail."""

from torchmatrix.bisection.search import Laboratory, NotThisAxisError, Search, nearest_ends
from torchmatrix.bisection.texts import with_texts

__all__ = ["Laboratory", "NotThisAxisError", "Search", "nearest_ends", "with_texts"]
