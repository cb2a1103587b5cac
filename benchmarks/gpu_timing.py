"""Three ways to time work on the GPU. Each returns a median, in seconds for one call."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable

import torch

WARMUPS, REPEATS = 3, 15
WHOLE_CALL_BATCHES = 5

Work = Callable[[], object]


def queued_seconds(work: Work) -> float:
    """The time on the GPU. The calls are queued back to back, which hides the host's if shorter."""
    for _ in range(WARMUPS):
        work()
    marks = [torch.cuda.Event(enable_timing=True) for _ in range(REPEATS + 1)]
    marks[0].record()
    for mark in marks[1:]:
        work()
        mark.record()
    torch.cuda.synchronize()
    return statistics.median(marks[i].elapsed_time(marks[i + 1]) for i in range(REPEATS)) / 1000


def replayed_seconds(work: Work, calls: int) -> float:
    """The time on the GPU alone, from a graph of ``calls`` calls.

    The current stream must not be the default one, which can't be captured.
    """
    work()
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()
    for _ in range(calls):
        work()
    graph.capture_end()
    return queued_seconds(graph.replay) / calls


def whole_call_seconds(works: list[Work], calls: int) -> dict[Work, float]:
    """What a loop of ``calls`` calls takes by the host's clock, until the GPU has finished.

    The works take turns, so that whatever slows the host slows them all.
    """
    batches: dict[Work, list[float]] = {work: [] for work in works}
    for _ in range(WHOLE_CALL_BATCHES):
        for work in works:
            work()  # brings its code back into the host's caches
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(calls):
                work()
            torch.cuda.synchronize()
            batches[work].append(time.perf_counter() - start)
    return {work: statistics.median(times) / calls for work, times in batches.items()}
