"""Judges results: what failed where, which versions explain it, and whether it blocks."""

from torchmatrix.verdict.judgement import judge

__all__ = ["judge"]
