"""`torchmatrix plan`"""

import argparse
import os

from torchmatrix.cli import options
from torchmatrix.config import load_config
from torchmatrix.model.axes import cell_id
from torchmatrix.model.errors import Exit
from torchmatrix.model.plan import Cell, Plan
from torchmatrix.model.secrets import redactor
from torchmatrix.pipeline.planning import plan_cells
from torchmatrix.system.files import to_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser)
    options.add_selection(parser)
    parser.add_argument("--format", choices=("terminal", "json"), default="terminal")


def execute(args: argparse.Namespace) -> Exit:
    config = load_config(args.config, args.profile)
    plan = plan_cells(config, args.where, args.cell)
    text = to_json(plan) if args.format == "json" else _listing(plan)
    print(redactor({**os.environ, **config.variables})(text), end="")
    return Exit.OK


def _listing(plan: Plan) -> str:
    width = max(len(cell.id) for cell in plan.cells)
    lines = [f"Cells ({len(plan.cells)}):"]
    lines += [f"  {cell.id:{width}}  {_remark(cell)}".rstrip() for cell in plan.cells]
    if plan.excluded:
        lines.append(f"\nLeft out ({len(plan.excluded)}):")
        lines += [f"  {cell_id(entry.axes)}\n    {entry.reason}" for entry in plan.excluded]
    return "\n".join(lines) + "\n"


def _remark(cell: Cell) -> str:
    if cell.image or cell.setup:
        return f"in the image {cell.image}" if cell.image else "on the host, after its setup line"
    own = cell.bundled.get("cuda")
    return f"torch's own CUDA is {own}" if own != cell.axes.get("cuda") else ""
