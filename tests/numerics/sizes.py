"""Sizes in packs of 16 bytes, as the CUDA kernels count them, so all dtypes meet one edge."""

from typing import NamedTuple

import pytest


class Size(NamedTuple):
    rows: int
    packs: int
    extra: int = 0  # elements beyond the packs, which make a row ragged

    def shape(self, dtype):
        return self.rows, self.packs * 16 // dtype.itemsize + self.extra


def over(*sizes):
    return pytest.mark.parametrize("size", sizes, ids=lambda size: "{}x{}+{}".format(*size))
