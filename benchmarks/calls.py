"""Time what the host spends on a tiny call of each op and module, beside eager PyTorch.

Prints a Markdown table of microseconds, and exits with 1 if a call costs more than eager's.
docs/fusedops.md describes the method.
"""

from __future__ import annotations

import argparse
import gc
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import fusedops
import torch
from peers import ACTIVATIONS
from torch import Tensor, nn
from torch.nn import functional

ROWS, WIDTH = 4, 64
MAX_RATIO = 1.05  # of fusedops' time to eager's; the excess over 1 allows for noise

ROUNDS = 41
BATCH_SECONDS = 0.001  # so short that most batches meet no interruption
MODES = ("Without gradients", "Recording", "With backward")

Work = Callable[[], object]


class Contender(NamedTuple):
    forward: Work
    leaves: list[Tensor]


class Case(NamedTuple):
    name: str
    fused: Contender
    eager: Contender


class Figure(NamedTuple):
    fused_seconds: float
    eager_seconds: float
    ratio: float

    def misses(self) -> bool:
        return self.ratio > MAX_RATIO

    def __str__(self) -> str:
        text = f"{self.fused_seconds * 1e6:.1f} / {self.eager_seconds * 1e6:.1f} ({self.ratio:.2f})"
        return f"**{text}**" if self.misses() else text


def leaf(*shape: int) -> Tensor:
    return torch.randn(shape, requires_grad=True)


def case(name: str, leaves: list[Tensor], fused: Work, eager: Work) -> Case:
    return Case(name, Contender(fused, leaves), Contender(eager, leaves))


def norm_cases() -> Iterator[Case]:
    x, residual, weight, bias = leaf(ROWS, WIDTH), leaf(ROWS, WIDTH), leaf(WIDTH), leaf(WIDTH)
    shape = (WIDTH,)
    yield case(
        "layer_norm",
        [x, weight, bias],
        lambda: fusedops.layer_norm(x, weight, bias),
        lambda: functional.layer_norm(x, shape, weight, bias),
    )
    yield case(
        "rms_norm",
        [x, weight],
        lambda: fusedops.rms_norm(x, weight),
        lambda: functional.rms_norm(x, shape, weight, 1e-6),
    )
    yield case(
        "add_layer_norm",
        [x, residual, weight, bias],
        lambda: fusedops.add_layer_norm(x, residual, weight, bias),
        lambda: (functional.layer_norm(total := x + residual, shape, weight, bias), total),
    )
    yield case(
        "add_rms_norm",
        [x, residual, weight],
        lambda: fusedops.add_rms_norm(x, residual, weight),
        lambda: (functional.rms_norm(total := x + residual, shape, weight, 1e-6), total),
    )


def activation_cases() -> Iterator[Case]:
    x, bias = leaf(ROWS, WIDTH), leaf(WIDTH)
    for name, op in ACTIVATIONS.items():
        yield case(name, [x, bias], partial(op.fused, x, bias), partial(op.eager, x, bias))


def layer_cases() -> Iterator[Case]:
    x, gamma, beta = leaf(ROWS, WIDTH), leaf(WIDTH), leaf(WIDTH)
    weight1, bias1, weight2, bias2 = (
        leaf(WIDTH, WIDTH),
        leaf(WIDTH),
        leaf(WIDTH, WIDTH),
        leaf(WIDTH),
    )

    def norm_linear() -> Tensor:
        return functional.linear(functional.layer_norm(x, (WIDTH,), gamma, beta), weight1, bias1)

    yield case(
        "linear",
        [x, weight1, bias1],
        lambda: fusedops.linear(x, weight1, bias1),
        lambda: functional.linear(x, weight1, bias1),
    )
    yield case(
        "layer_norm_linear",
        [x, gamma, beta, weight1, bias1],
        lambda: fusedops.layer_norm_linear(x, gamma, beta, weight1, bias1),
        norm_linear,
    )
    yield case(
        "layer_norm_mlp",
        [x, gamma, beta, weight1, bias1, weight2, bias2],
        lambda: fusedops.layer_norm_mlp(x, gamma, beta, weight1, bias1, weight2, bias2),
        lambda: functional.linear(functional.gelu(norm_linear()), weight2, bias2),
    )
    image, filters, bias = leaf(1, 8, 6, 6), leaf(8, 8, 3, 3), leaf(8)
    yield case(
        "conv2d_bias_relu",
        [image, filters, bias],
        lambda: fusedops.conv2d_bias_relu(image, filters, bias, padding=1),
        lambda: functional.relu(functional.conv2d(image, filters, bias, padding=1)),
    )


def module_cases() -> Iterator[Case]:
    def of(fused: nn.Module, eager: nn.Module, x: Tensor) -> Case:
        return Case(
            type(fused).__name__,
            Contender(lambda: fused(x), [x, *fused.parameters()]),
            Contender(lambda: eager(x), [x, *eager.parameters()]),
        )

    x, image = leaf(ROWS, WIDTH), leaf(1, 8, 6, 6)
    norm, fc1, fc2 = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)
    yield of(fusedops.LayerNorm(WIDTH), norm, x)
    yield of(fusedops.RMSNorm(WIDTH), nn.RMSNorm(WIDTH, 1e-6), x)
    yield of(fusedops.Linear(WIDTH, WIDTH), fc1, x)
    yield of(fusedops.LayerNormLinear(WIDTH, WIDTH), nn.Sequential(norm, fc1), x)
    yield of(fusedops.LayerNormMLP(WIDTH, WIDTH), nn.Sequential(norm, fc1, nn.GELU(), fc2), x)
    yield of(fusedops.Conv2dBiasReLU(8, 8, 3), nn.Sequential(nn.Conv2d(8, 8, 3), nn.ReLU()), image)


def with_backward(contender: Contender) -> Work:
    forward, leaves = contender
    outputs = forward()
    upstream = [torch.ones_like(t) for t in (outputs if isinstance(outputs, tuple) else [outputs])]
    return lambda: torch.autograd.grad(forward(), leaves, upstream)


def batch_seconds(work: Work, calls: int, device: str) -> float:
    """For one call. The GPU's queue starts empty, and is too long for a batch to fill."""
    if device == "cuda":
        torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(calls):
        work()
    return (time.perf_counter() - start) / calls


def compare(fused: Work, eager: Work, device: str) -> Figure:
    """The two take turns, so whatever slows the machine slows both halves of a round."""
    for work in (fused, eager):
        batch_seconds(work, 10, device)
    calls = max(5, round(BATCH_SECONDS / batch_seconds(eager, 10, device)))
    rounds = [
        (batch_seconds(fused, calls, device), batch_seconds(eager, calls, device))
        for _ in range(ROUNDS)
    ]
    return Figure(
        statistics.median(ours for ours, _ in rounds),
        statistics.median(theirs for _, theirs in rounds),
        statistics.median(ours / theirs for ours, theirs in rounds),
    )


def measure(case: Case, device: str) -> list[Figure]:
    with torch.no_grad():
        without_gradients = compare(case.fused.forward, case.eager.forward, device)
    return [
        without_gradients,
        compare(case.fused.forward, case.eager.forward, device),
        compare(with_backward(case.fused), with_backward(case.eager), device),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--dtype", choices=["float32", "float16", "bfloat16"], default="float32")
    arguments = parser.parse_args()
    if arguments.device == "cuda" and not torch.cuda.is_available():
        parser.error("--device cuda needs a GPU, and there is none")
    if not hasattr(functional, "rms_norm"):
        parser.error("eager PyTorch has no rms_norm before torch 2.4")

    torch.set_num_threads(1)  # eager wakes its threads even for these sizes, which slows it
    torch.set_default_dtype(getattr(torch, arguments.dtype))
    with torch.device(arguments.device):
        cases = [*norm_cases(), *activation_cases(), *layer_cases(), *module_cases()]
    gc.disable()

    machine = torch.cuda.get_device_name() if arguments.device == "cuda" else "CPU"
    print(f"{machine}, torch {torch.__version__}, {arguments.dtype}; µs, fusedops / eager\n")
    print(f"| Call | {' | '.join(MODES)} |\n|---|{'---|' * len(MODES)}")
    misses = 0
    for each in cases:
        figures = measure(each, arguments.device)
        misses += sum(figure.misses() for figure in figures)
        print(f"| {each.name} | {' | '.join(map(str, figures))} |", flush=True)
    print(f"\n{misses} of {len(cases) * len(MODES)} figures are over {MAX_RATIO} times eager's.")
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
