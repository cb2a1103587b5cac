"""Turns the config's combinations into cells."""

from torchmatrix.plan.planner import make_plan, observed_plan
from torchmatrix.plan.selection import named_combinations, select
from torchmatrix.plan.shards import natural_count, split

__all__ = ["make_plan", "named_combinations", "natural_count", "observed_plan", "select", "split"]
