"""A pytest plugin that saves each result at once, so that a crash loses none.

`TORCHMATRIX_JOB` names a JSON file that says what to run and where to write. Each line of the
journal is one event; `torchmatrix.run.journal` reads them.
"""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from .stacks import Stacks

_JOB = json.loads(Path(os.environ["TORCHMATRIX_JOB"]).read_text(encoding="utf-8"))
_LONGEST_TEXT = 200_000

# On import, because conftest.py is loaded before any hook of ours could run.
_stacks = Stacks(Path(_JOB["folder"]))
_stacks.start_over()
_stacks.die_after(_JOB["overhead_timeout"])


@pytest.hookimpl(trylast=True)
def pytest_configure(config: pytest.Config) -> None:
    _stacks.start_over()  # pytest has just pointed faulthandler elsewhere
    # Paths given after `--` replace those of matrix.toml.
    config.args[:] = [arg for arg in config.args if arg not in _JOB["paths"]] or config.args
    config.pluginmanager.register(_Selection())
    # Under xdist the controller hears of every result, and alone writes them down.
    journal = None if hasattr(config, "workerinput") else _Journal()
    config.pluginmanager.register(_Guard(journal))
    if journal:
        config.pluginmanager.register(journal)


def junit_names(nodeid: str) -> tuple[str, str]:
    """Return the classname and name that pytest's own JUnit file would give."""
    address, bracket, parameters = nodeid.partition("[")
    path, *names = address.split("::")
    *parents, name = re.sub(r"\.py$", "", path).replace("/", "."), *names
    return ".".join(parents), name + bracket + parameters


def _test_id(nodeid: str) -> str:
    return "::".join(filter(None, junit_names(nodeid)))


class _Selection:
    def __init__(self) -> None:
        self._done = set(_JOB["done"])

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> pytest.CollectReport | None:
        """Don't import again a module that has failed to, or has crashed the process."""
        if collector.nodeid and collector.nodeid in self._done:
            return pytest.CollectReport(collector.nodeid, "passed", None, [])
        return None

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = [item for item in items if item.nodeid not in self._done]
        if _JOB["only"]:
            only = set(_JOB["only"])
            items[:] = [item for item in items if only & {item.nodeid, _test_id(item.nodeid)}]
        for pattern, reason in _JOB["omit"]:
            for item in items:
                if re.fullmatch(pattern, _JOB["prefix"] + _test_id(item.nodeid), re.DOTALL):
                    item.add_marker(pytest.mark.skip(reason=reason), append=False)


class _Guard:
    """Bounds the time of every step, and stops once the CUDA context is beyond use."""

    def __init__(self, journal: _Journal | None) -> None:
        self._journal = journal
        self._poisoned = False

    def pytest_collectstart(self) -> None:
        _stacks.die_after(_JOB["overhead_timeout"])

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtestloop(self) -> Iterator[None]:
        _stacks.reprieve()
        yield
        _stacks.start_over()
        _stacks.die_after(_JOB["overhead_timeout"])

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self) -> Iterator[None]:
        _stacks.start_over()
        _stacks.die_after(_JOB["timeout"])
        yield
        _stacks.reprieve()
        if self._poisoned:
            if self._journal:
                self._journal.write("poisoned")
            os._exit(1)  # no teardown can be trusted now; the runner starts a new process

    @pytest.hookimpl(trylast=True)
    def pytest_exception_interact(self, node: pytest.Item | pytest.Collector) -> None:
        """pytest cancels the watchdog after a failure, but a teardown can hang too."""
        _stacks.die_after(_JOB["timeout" if isinstance(node, pytest.Item) else "overhead_timeout"])

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        report = (yield).get_result()
        error = None if self._poisoned else _sticky_cuda_error()
        if error:
            self._poisoned = True
            # Kernels fail late. Unchecked, this would be blamed on the next test.
            if not report.failed and not hasattr(report, "wasxfail"):
                report.outcome, report.longrepr = "failed", error


def _sticky_cuda_error() -> str | None:
    cuda = sys.modules.get("torch.cuda")
    try:
        if cuda and cuda.is_initialized():
            cuda.synchronize()
    except RuntimeError as error:
        return f"{type(error).__name__}: {error}"
    return None


class _Journal:
    def __init__(self) -> None:
        self._pid = os.getpid()
        self._file = Path(_JOB["folder"], "journal").open("ab", buffering=0)  # noqa: SIM115
        self.write("started", pid=self._pid)

    def write(self, event: str, nodeid: str = "", **fields: Any) -> None:
        if os.getpid() == self._pid:
            fields.update(event=event, nodeid=nodeid, names=junit_names(nodeid))
            line = json.dumps(fields, ensure_ascii=False) + "\n"
            self._file.write(line.encode(errors="replace"))

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if isinstance(collector, pytest.File):
            self.write("collecting", collector.nodeid)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            message = "collection failure" if report.failed else _skip_reason(report)
            kind = "error" if report.failed else "skipped"
            self.write("mark", report.nodeid, kind=kind, message=message, text=_text(report))
            self.write("end", report.nodeid)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.write("collected", tests=[item.nodeid for item in session.items])

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        self.write("collected", tests=list(ids))

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self.write("begin", nodeid)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not report.passed:
            self.write("mark", report.nodeid, **_describe(report))
        # xdist reports a crashed worker with a phase of its own.
        if report.when in ("setup", "call"):
            self.write("time", report.nodeid, seconds=report.duration)
        else:
            properties = [(str(name), str(value)) for name, value in report.user_properties]
            self.write("end", report.nodeid, seconds=report.duration, properties=properties)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Iterator[None]:
        yield
        self.write("finished", status=int(session.exitstatus))


def _describe(report: pytest.TestReport) -> dict[str, str]:
    if report.skipped:
        # One skipped subtest does not make its test skipped.
        kind = "subtest" if hasattr(report, "context") else "skipped"
        return {"kind": kind, "message": _skip_reason(report)}
    crash = getattr(report.longrepr, "reprcrash", None)
    kind = "failure" if report.when == "call" else "error"
    return {
        "kind": kind if report.failed else "attempt",  # as pytest-rerunfailures reports one
        "message": _shorten(crash.message if crash else str(report.longrepr)),
        "text": _text(report),
    }


def _skip_reason(report: pytest.TestReport | pytest.CollectReport) -> str:
    if hasattr(report, "wasxfail"):
        return f"expected failure: {report.wasxfail}".removesuffix(": ")
    reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else str(report.longrepr)
    return reason.removeprefix("Skipped: ")


def _text(report: pytest.TestReport | pytest.CollectReport) -> str:
    captured = (f"\n\n--- {title} ---\n{_shorten(text)}" for title, text in report.sections)
    return _shorten(report.longreprtext) + "".join(captured)


def _shorten(text: str) -> str:
    if len(text) <= _LONGEST_TEXT:
        return text
    half = _LONGEST_TEXT // 2
    return f"{text[:half]}\n[{len(text) - 2 * half} characters left out]\n{text[-half:]}"
