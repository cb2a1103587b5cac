"""Fails the test during which compute-sanitizer has reported an error."""

from __future__ import annotations

import re
import sys
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

_MOST_BYTES = 20_000
# A report is a headline with indented lines below it. Summaries and banners have none.
# The one about a process that was killed says nothing of any kernel.
_ERROR = re.compile(r"(?m)^=+ (?!(?i:warning)|Error: process didn't)\S.*\n(?:=+ {2,}\S.*\n)+")


class SanitizerLog:
    def __init__(self, log: Path) -> None:
        self._log = log
        # The runner fails the cell for any error after this mark, which no test is blamed for.
        self._bookmark = log.with_suffix(".blamed")
        self._harmless_until = 0

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        outcome = yield
        if outcome.excinfo:
            return
        _wait_for_kernels()
        text = self._news()
        if not (error := _ERROR.search(text)):
            return
        report = outcome.get_result()
        if report.failed:  # A kernel that was stopped leaves wrong results, which are no cause.
            report.sections.append(("Captured failure of the test itself", report.longreprtext))
        report.sections.append(("Captured compute-sanitizer log", text))
        # The second line names the kernel. In the headline, it tells one cause from another.
        what, where, *details = [line.lstrip("= ") for line in error[0].splitlines()]
        headline = f"compute-sanitizer: {what} {where}."
        report.outcome, report.longrepr = "failed", "\n".join([headline, *details])
        vars(report).pop("wasxfail", None)
        self._bookmark.write_text(str(self._log.stat().st_size))

    def _news(self) -> str:
        """A report may be half written, so the end of the log is read again the next time."""
        if not self._log.exists():
            return ""
        blamed_until = int(self._bookmark.read_text()) if self._bookmark.exists() else 0
        with self._log.open("rb") as file:
            while True:
                start = file.seek(max(blamed_until, self._harmless_until))
                chunk = file.read(_MOST_BYTES)
                text = chunk.decode(errors="replace")
                if len(chunk) < _MOST_BYTES or _ERROR.search(text):
                    return text
                # Warnings may fill any number of pages before an error.
                self._harmless_until = start + (
                    chunk.find(b"\n", _MOST_BYTES // 2) + 1 or len(chunk)
                )


def _wait_for_kernels() -> None:
    cuda = sys.modules.get("torch.cuda")
    if cuda and cuda.is_initialized():
        with suppress(RuntimeError):  # The error stays, and `cuda_context` deals with it.
            cuda.synchronize()
