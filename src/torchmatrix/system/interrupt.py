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
_signalled = threading.Event()
_other_reasons: list[Callable[[], str | None]] = []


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
            _signalled.clear()


@contextmanager
def also_when(reason: Callable[[], str | None]) -> Iterator[None]:
    """Within this block, work also stops as soon as `reason` gives one."""
    _other_reasons.append(reason)
    try:
        yield
    finally:
        _other_reasons.remove(reason)


def _request(*_: object) -> None:
    _signalled.set()


def requested() -> str | None:
    """Return why work must stop, if it must."""
    if _signalled.is_set():
        return "The run was interrupted."
    return next(filter(None, (reason() for reason in _other_reasons)), None)


def check() -> None:
    if reason := requested():
        raise InterruptError(reason)


def pause(seconds: float = POLL_SECONDS) -> None:
    """Sleep, unless an interrupt comes first."""
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        time.sleep(min(left, POLL_SECONDS))
        check()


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
