"""Time fusedops beside eager PyTorch, torch.compile, Liger-Kernel and quack, on one GPU.

Prints Markdown tables of forward/backward speed, as a percentage of the GPU's measured copy rate,
and exits with 1 if a row misses its target. docs/fusedops.md describes the method.
"""

from __future__ import annotations

import argparse
import importlib
import math
import sys
from typing import NamedTuple

import torch
from gpu_timing import queued_seconds
from peers import ACTIVATIONS, NORMS, OPS, Function, versions
from torch import Tensor

DTYPE = torch.bfloat16
CONTENDERS = ("fusedops", "eager", "torch.compile", "Liger", "quack")
NORM_WIDTHS = (768, 4096, 8192, 16384)
ACTIVATION_WIDTHS = (3072, 16384)


class Speed(NamedTuple):
    """Percentages of the copy rate."""

    forward: float
    backward: float

    def __str__(self) -> str:
        return f"{self.forward:.1f} / {self.backward:.1f}"


class Target(NamedTuple):
    speed: Speed
    peer_margin: float  # how far behind the best peer a row may be


NORM_TARGET = Target(Speed(95, 90), peer_margin=0.03)
ACTIVATION_TARGET = Target(Speed(90, 90), peer_margin=math.inf)


class Row(NamedTuple):
    op: str
    width: int  # of the input
    target: Target


ROWS = [
    *(Row(op, width, NORM_TARGET) for op in NORMS for width in NORM_WIDTHS),
    *(Row(op, width, ACTIVATION_TARGET) for op in ACTIVATIONS for width in ACTIVATION_WIDTHS),
]


def random(*shape: int) -> Tensor:
    return torch.randn(shape, device="cuda", dtype=DTYPE)


def measure_copy_rate(elements: int) -> float:
    """Bytes read plus bytes written, per second."""
    source, destination = random(elements), random(elements)
    return 2 * source.nbytes / queued_seconds(lambda: destination.copy_(source))


def measure(function: Function, inputs: list[Tensor], copy_rate: float) -> Speed:
    """Counts only the traffic that no kernel can avoid: each large tensor, once."""
    output = function(*inputs)
    upstream = random(*output.shape)
    forward = queued_seconds(lambda: function(*inputs))
    backward = queued_seconds(
        lambda: torch.autograd.grad(output, inputs, upstream, retain_graph=True)
    )
    x_bytes = inputs[0].nbytes
    return Speed(
        forward=100 * (x_bytes + output.nbytes) / forward / copy_rate,
        backward=100 * (2 * x_bytes + output.nbytes) / backward / copy_rate,
    )


def shortfalls(target: Target, ours: Speed, peers: list[Speed]) -> list[str]:
    found = []
    for index, direction in enumerate(Speed._fields):
        best = max(peer[index] for peer in peers)
        if ours[index] < target.speed[index]:
            found.append(f"{direction} under {target.speed[index]}%")
        if ours[index] < (1 - target.peer_margin) * best:
            found.append(f"{direction} {1 - ours[index] / best:.1%} behind")
    return found


def report(row: Row, elements: int, copy_rate: float) -> bool:
    """Print one line of the table, and return whether it meets its targets."""
    op = OPS[row.op]
    shapes = op.operand_shapes(elements // row.width, row.width)
    inputs = [random(*shape).requires_grad_() for shape in shapes]
    torch.compiler.reset()
    functions = {
        "fusedops": op.fused,
        "eager": op.eager,
        "torch.compile": torch.compile(op.eager, dynamic=False),
        **op.other_libraries(DTYPE, row.width),
    }
    speeds = {name: measure(function, inputs, copy_rate) for name, function in functions.items()}

    cells = [str(speeds.get(name, "not run")) for name in CONTENDERS]
    ours, *peers = speeds.values()
    missed = shortfalls(row.target, ours, peers)
    print(f"| {row.op} | {row.width} | {' | '.join(cells)} | {', '.join(missed) or 'met'} |")
    return not missed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", help="only these ops, such as rms_norm or swiglu")
    parser.add_argument("--log2-elements", type=int, default=30, help="size of each input")
    arguments = parser.parse_args()
    if unknown := set(arguments.ops) - {row.op for row in ROWS}:
        parser.error(f"unknown op: {', '.join(sorted(unknown))}")
    if not torch.cuda.is_available():
        parser.error("this benchmark needs a GPU")

    # A compiled backward that reuses its saved tensors can't be run twice.
    importlib.import_module("torch._functorch.config").donated_buffer = False
    elements = 2**arguments.log2_elements
    copy_rate = measure_copy_rate(elements)
    print(
        f"{torch.cuda.get_device_name()}, copy rate {copy_rate / 1e12:.2f} TB/s, "
        f"{versions()}\n\n"
        f"| Op | Width | {' | '.join(CONTENDERS)} | Target |\n"
        f"|{'---|' * (len(CONTENDERS) + 3)}"
    )
    chosen = [row for row in ROWS if not arguments.ops or row.op in arguments.ops]
    met = [report(row, elements, copy_rate) for row in chosen]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
