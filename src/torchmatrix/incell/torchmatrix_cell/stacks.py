"""Leaves a stack behind however the process dies, and ends it when it hangs."""

from __future__ import annotations

import faulthandler
import os
import sys
import threading
import time
import traceback
from pathlib import Path

_SAMPLE_SECONDS = 0.5


class Stacks:
    """Writes `<pid>.fatal` as the process dies, and `<pid>.sample` in case it gets no chance."""

    def __init__(self, folder: Path) -> None:
        self._pid = os.getpid()
        self._fatal = (folder / f"{self._pid}.fatal").open("ab", buffering=0)
        self._sample = (folder / f"{self._pid}.sample").open("wb", buffering=0)
        self._trace_sudden_exits()
        threading.Thread(target=self._keep_sampling, name="torchmatrix", daemon=True).start()

    def start_over(self) -> None:
        """Forget earlier stacks: a forked child that crashed has written here too."""
        self._fatal.truncate(0)
        self._sample.truncate(0)
        faulthandler.enable(self._fatal)

    def die_after(self, seconds: float) -> None:
        """faulthandler's watchdog is a native thread, so it fires even while the GIL is held."""
        faulthandler.dump_traceback_later(seconds, file=self._fatal, exit=True)

    def reprieve(self) -> None:
        faulthandler.cancel_dump_traceback_later()

    def _trace_sudden_exits(self) -> None:
        real_exit = os._exit

        def traced_exit(status: int) -> None:
            if os.getpid() == self._pid:
                faulthandler.dump_traceback(self._fatal, all_threads=False)
            real_exit(status)

        os._exit = traced_exit  # type: ignore[assignment]

    def _keep_sampling(self) -> None:
        """SIGKILL, which an out-of-memory kill is, runs no handler."""
        main, sleep = threading.main_thread().ident or 0, time.sleep
        while True:
            sleep(_SAMPLE_SECONDS)
            lines = [
                f'  File "{frame.f_code.co_filename}", line {line} in {frame.f_code.co_name}\n'
                for frame, line in traceback.walk_stack(sys._current_frames().get(main))
            ]
            data = "".join(lines).encode(errors="replace")
            self._sample.truncate(os.pwrite(self._sample.fileno(), data, 0))
