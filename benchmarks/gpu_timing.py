"""Three ways to time work on the GPU. Each gives a median, in seconds for one call."""

from __future__ import annotations

import random
import statistics
import time
from collections.abc import Callable

import torch

WARMUPS, REPEATS = 3, 15
REPLAY_ROUNDS, WHOLE_CALL_ROUNDS = 3, 11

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


def replayed_seconds(works: list[Work], calls: int) -> dict[Work, float]:
    """The time on the GPU alone, from a graph of ``calls`` calls.

    The current stream must not be the default one, which can't be captured.
    """
    graphs = {work: graph_of(work, calls) for work in works}
    return in_turns(works, REPLAY_ROUNDS, lambda work: queued_seconds(graphs[work].replay) / calls)


def whole_call_seconds(works: list[Work], calls: int) -> dict[Work, float]:
    """What a loop of ``calls`` calls takes by the host's clock, until the GPU has finished."""

    def time_loop(work: Work) -> float:
        work()  # brings its code back into the host's caches
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            work()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / calls

    return in_turns(works, WHOLE_CALL_ROUNDS, time_loop)


def graph_of(work: Work, calls: int) -> torch.cuda.CUDAGraph:
    work()
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()
    for _ in range(calls):
        work()
    graph.capture_end()
    return graph


def in_turns(works: list[Work], rounds: int, measure: Callable[[Work], float]) -> dict[Work, float]:
    """Each round has another order, so that what slows the machine for a while slows all alike."""
    shuffler = random.Random(0)
    times: dict[Work, list[float]] = {work: [] for work in works}
    for _ in range(rounds):
        for work in shuffler.sample(works, len(works)):
            times[work].append(measure(work))
    return {work: statistics.median(times[work]) for work in works}
