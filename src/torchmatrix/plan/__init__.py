"""Turns the config's combinations into cells."""

from torchmatrix.plan.planner import make_plan, observed_plan
from torchmatrix.plan.selection import named_combinations, select

__all__ = ["make_plan", "named_combinations", "observed_plan", "select"]
