"""From a config to the cells that are asked for."""

from collections.abc import Sequence

from torchmatrix.model.config import Config
from torchmatrix.model.plan import Plan
from torchmatrix.plan import make_plan, named_combinations, select


def plan_cells(config: Config, where: str | None = None, cells: Sequence[str] = ()) -> Plan:
    combinations = named_combinations(config, cells) if cells else config.combinations
    return select(config, make_plan(config, combinations), where)
