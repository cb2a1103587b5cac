"""Ctrl-C and SIGTERM as a flag that long waits poll, so no clean-up is ever cut in half."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import TypeVar

from torchmatrix.model.errors import InterruptError

POLL_SECONDS = 0.1

_Result = TypeVar("_Result")
_requested = threading.Event()


@contextmanager
def deferred() -> Iterator[None]:
    """Within this block, a signal only sets the flag."""
    # A signal that the parent ignores, as nohup does SIGHUP, stays ignored.
    hangup = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]
    previous = {
        number: signal.signal(number, _request)
        for number in (signal.SIGINT, signal.SIGTERM, *hangup)
    }
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
        if previous[signal.SIGTERM] is not _request:  # the outermost block
            _requested.clear()


def _request(*_: object) -> None:
    _requested.set()


def requested() -> bool:
    return _requested.is_set()


def check() -> None:
    if requested():
        raise InterruptError("The run was interrupted.")


def in_background(call: Callable[[], _Result]) -> Future[_Result]:
    """Start a call that can't poll, on a thread that does not hold up the exit."""
    future: Future[_Result] = Future()

    def work() -> None:
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future


def wait_for(future: Future[_Result], timeout: float, tick: Callable[[], None] | None) -> _Result:
    """Return the result, unless InterruptError or TimeoutError comes first."""
    deadline = time.monotonic() + timeout
    while not wait([future], POLL_SECONDS).done:
        check()
        if time.monotonic() > deadline:
            raise TimeoutError
        if tick:
            tick()
    return future.result()
