"""Time fusedops beside eager PyTorch, torch.compile, Liger-Kernel and quack, shape by shape.

Prints Markdown tables of microseconds, and exits with 1 if the GPU times miss a target.
docs/fusedops.md describes the method.
"""

from __future__ import annotations

import argparse
import functools
import itertools
import math
import multiprocessing
import os
import statistics
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from multiprocessing.synchronize import Lock
from typing import NamedTuple

import torch
from gpu_timing import Work, replayed_seconds, whole_call_seconds
from peers import NORMS, OPS, QUACK_MAX_BACKWARD_BYTES, Function, versions

DTYPES = ("bfloat16", "float16", "float32")
PEERS = ("eager", "torch.compile", "Liger", "quack")
SHAPES = {
    "decoding": ["1x768", "1x4096", "1x16384", "8x4096", "64x8192"],
    "narrow": ["1048576x32", "1048576x64", "262144x128", "2048x128"],
    "training": ["8192x768", "4096x4096", "2048x5120"],
    "odd": ["131072x77", "16384x1001", "4096x4099", "512x50257"],
    "wide": ["2048x32768", "1024x65536", "512x131072", "256x262144"],
    "few and wide": ["1x262144", "4x65536", "16x131072", "8x100003"],
}
MAX_RATIO = 1.05  # of fusedops' GPU time to the best peer's, for every figure
MIN_MEAN_SPEEDUP = 1.15

MAX_CALLS, MIN_CALLS = 20, 2  # timed together: enough to hide the cost of starting them
ELEMENTS_PER_BATCH = 2**27


class Case(NamedTuple):
    op: str
    dtype: str
    rows: int
    width: int
    peers: tuple[str, ...]


class Microseconds(NamedTuple):
    forward: float
    with_backward: float = math.inf  # if the contender refuses it

    def __str__(self) -> str:
        return " / ".join("refused" if math.isinf(time) else f"{time:.2f}" for time in self)


Figures = dict[str, Microseconds]  # by contender


class Result(NamedTuple):
    gpu: Figures
    whole_call: Figures


def start_worker(autotuning: Lock) -> None:
    from torch._dynamo import config as dynamo_config
    from torch._inductor import config as inductor_config
    from torch._inductor.runtime.triton_heuristics import CachingAutotuner

    torch.cuda.set_stream(torch.cuda.Stream())
    inductor_config.compile_threads = 1  # the workers already fill the cores
    dynamo_config.cache_size_limit = dynamo_config.accumulated_cache_size_limit

    # torch.compile picks its kernels by timing them, and would pick badly on a crowded GPU.
    time_kernels = CachingAutotuner.benchmark_all_configs

    def time_kernels_alone(*arguments: object, **options: object) -> object:
        with autotuning:
            return time_kernels(*arguments, **options)

    CachingAutotuner.benchmark_all_configs = time_kernels_alone


@functools.cache
def contenders(case: Case) -> dict[str, Function]:
    op = OPS[case.op]
    functions = {"fusedops": op.fused}
    if "eager" in case.peers:
        functions["eager"] = op.eager
    if "torch.compile" in case.peers:
        functions["torch.compile"] = torch.compile(op.eager, dynamic=False, fullgraph=True)
    for name, function in op.other_libraries(getattr(torch, case.dtype), case.width).items():
        if name in case.peers:
            functions[name] = function
    return functions


def workloads(case: Case) -> Iterator[tuple[str, list[Work]]]:
    """Each contender's name, with its forward call and, if it can, its call with backward."""
    random = functools.partial(torch.randn, device="cuda", dtype=getattr(torch, case.dtype))
    op = OPS[case.op]
    upstream = [random(case.rows, case.width) for _ in range(op.matrices)]  # one for each result
    shapes = op.operand_shapes(case.rows, case.width * op.halves)
    inputs = [random(shape, requires_grad=True) for shape in shapes]

    def with_backward(function: Function) -> object:
        return torch.autograd.grad(function(*inputs), inputs, upstream)

    for name, function in contenders(case).items():
        works: list[Work] = [functools.partial(function, *inputs)]
        if name != "quack" or inputs[0][0].nbytes <= QUACK_MAX_BACKWARD_BYTES:
            works.append(functools.partial(with_backward, function))
        yield name, works


def compile_case(case: Case) -> None:
    for _, works in workloads(case):
        works[-1]()
    torch.cuda.synchronize()
    torch.cuda.empty_cache()


def time_contenders(works_of: dict[str, list[Work]], calls: int) -> Result:
    def by_contender(seconds: dict[Work, float]) -> Figures:
        figures = {}
        for name, works in works_of.items():
            figures[name] = Microseconds(*(1e6 * seconds[work] for work in works))
        return figures

    every_work = list(itertools.chain(*works_of.values()))
    gpu = by_contender(replayed_seconds(every_work, calls))
    return Result(gpu, by_contender(whole_call_seconds(every_work, calls)))


def measure_case(case: Case) -> Result:
    calls = min(max(ELEMENTS_PER_BATCH // (case.rows * case.width), MIN_CALLS), MAX_CALLS)
    result = time_contenders(dict(workloads(case)), calls)
    torch.cuda.empty_cache()  # the tensors went with the workloads
    return result


def progress_line(case: Case, figures: Figures) -> str:
    """With the figures, so that a run that is stopped early has not been in vain."""
    times = ", ".join(f"{name} {time}" for name, time in figures.items())
    return f"{case.op}, {case.dtype}, {case.rows} × {case.width}: {times}"


def measure(cases: list[Case], jobs: int) -> dict[Case, Result]:
    """All workers compile at once. Then each times what it compiled, while the others are idle."""
    context = multiprocessing.get_context("spawn")
    autotuning = context.Lock()
    with ExitStack() as stack:
        workers = [
            stack.enter_context(ProcessPoolExecutor(1, context, start_worker, (autotuning,)))
            for _ in range(jobs)
        ]
        worker_of = dict(zip(cases, itertools.cycle(workers)))
        print(f"Compiling {len(cases)} cases in {jobs} processes.", file=sys.stderr)
        for compiled in [worker_of[case].submit(compile_case, case) for case in cases]:
            compiled.result()
        results = {}
        for case, worker in worker_of.items():
            results[case] = worker.submit(measure_case, case).result()
            print(progress_line(case, results[case].gpu), file=sys.stderr)
        for worker in workers:
            worker.shutdown(wait=False)  # each takes seconds to end, so let them end together
        return results


def ratios(figures: Figures) -> list[float]:
    """fusedops' time over the best peer's, forward and with backward. Empty without a peer."""
    peers = [times for name, times in figures.items() if name != "fusedops"]
    if not peers:
        return []
    ours = figures["fusedops"]
    return [
        ours.forward / min(peer.forward for peer in peers),
        ours.with_backward / min(peer.with_backward for peer in peers),
    ]


def report(title: str, table: dict[Case, Figures]) -> bool:
    """Print one table, and return whether it meets the targets."""
    names = ("fusedops", *PEERS)
    print(f"\n{title}, in µs: forward / with backward\n")
    print(f"| Op | Dtype | Shape | {' | '.join(names)} | Over the best peer |")
    print("|---" * (len(names) + 4) + "|")
    for case, figures in table.items():
        cells = [case.op, case.dtype, f"{case.rows} × {case.width}"]
        for name in names:
            cells.append(str(figures.get(name, "not run")))
        cells.append(" / ".join(f"{ratio:.2f}" for ratio in ratios(figures)))
        print(f"| {' | '.join(cells)} |")

    all_ratios = [ratio for figures in table.values() for ratio in ratios(figures)]
    if not all_ratios:
        return True
    behind = sum(ratio > MAX_RATIO for ratio in all_ratios)
    speedup = 1 / statistics.geometric_mean(all_ratios)
    print(
        f"\n{behind} of {len(all_ratios)} figures are more than {MAX_RATIO - 1:.0%} behind the "
        f"best peer. In the geometric mean, fusedops is {speedup:.2f} times as fast."
    )
    return behind == 0 and speedup >= MIN_MEAN_SPEEDUP


def shape(text: str) -> tuple[int, int]:
    rows, width = map(int, text.split("x"))
    if rows < 1 or width < 1:
        raise ValueError(text)
    return rows, width


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    every_shape = [shape(text) for texts in SHAPES.values() for text in texts]
    parser.add_argument(
        "shapes", nargs="*", type=shape, default=every_shape, help="of a result, as in 8x4096"
    )
    parser.add_argument("--ops", nargs="+", choices=OPS, default=list(NORMS))
    parser.add_argument("--dtypes", nargs="+", choices=DTYPES, default=DTYPES)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument(
        "--jobs", type=int, default=min(os.cpu_count() or 1, 16), help="processes that compile"
    )
    arguments = parser.parse_args()
    if arguments.jobs < 1:
        parser.error("--jobs must be at least 1")
    if not torch.cuda.is_available():
        parser.error("this benchmark needs a GPU")

    combinations = itertools.product(arguments.dtypes, arguments.ops, arguments.shapes)
    cases = [Case(op, dtype, *size, tuple(arguments.peers)) for dtype, op, size in combinations]
    results = measure(cases, min(arguments.jobs, len(cases)))
    print(f"{torch.cuda.get_device_name()}, {versions()}")
    met = report("GPU time", {case: result.gpu for case, result in results.items()})
    report("Whole call", {case: result.whole_call for case, result in results.items()})
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
