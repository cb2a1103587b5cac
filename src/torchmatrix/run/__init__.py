"""Builds, probes and tests one cell, the same way on every backend."""

from torchmatrix.run.cell import observe_axes, run_cell
from torchmatrix.run.job import Job

__all__ = ["Job", "observe_axes", "run_cell"]
