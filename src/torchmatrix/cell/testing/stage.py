"""The test stage: runs each suite, whatever became of the others, into one JUnit file."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from torchmatrix.cell.job import CellError, Job, ReadyCell
from torchmatrix.cell.testing.case import Case
from torchmatrix.cell.testing.command_suite import CommandSuite
from torchmatrix.cell.testing.junit import write_junit
from torchmatrix.cell.testing.layout import with_layout
from torchmatrix.cell.testing.pytest_process import PytestProcess
from torchmatrix.cell.testing.pytest_suite import PytestSuite
from torchmatrix.cell.testing.sanitizer import Sanitizer, sanitizer_for
from torchmatrix.model.axes import GPU, Axes, is_cpu_cell
from torchmatrix.model.orders import SuiteOrder
from torchmatrix.model.results import RunResults
from torchmatrix.runfolder.cell import CellFolder
from torchmatrix.system.stage import ActiveStage
from torchmatrix.verdict import import_wants_gpu


class Testing:
    def __init__(
        self,
        job: Job,
        ready: ReadyCell,
        axes: Axes,
        read_junit: Callable[[Path], RunResults],
        stage: ActiveStage,
    ) -> None:
        self._job = job
        self._ready = with_layout(job, ready, stage.scratch)
        self._axes = axes
        self._read_junit = read_junit
        self._stage = stage
        self._cases: list[Case] = []
        self._restarts = 0
        self.warnings: list[str] = []

    def run(self) -> str:
        """Write the JUnit file, however the stage ends, and return a summary."""
        sanitizer = sanitizer_for(self._job, self._ready, self._axes, self._stage)
        if sanitizer:
            self._ready = replace(
                self._ready, environment=sanitizer.around(self._ready.environment)
            )
        errors = []
        try:
            for suite in self._job.tests.suites:
                try:
                    self._run_suite(suite, sanitizer)
                except CellError as error:
                    errors.append((error.status, f"{suite.prefix} {error}".strip()))
        finally:
            self._cases += sanitizer.unblamed_errors() if sanitizer else ()
            if self._cases:
                path = CellFolder(self._job.folder).junit_file
                write_junit(path, self._job.cell.id, self._cases, self._stage.log.redact)
        if sanitizer:
            sanitizer.insist_on_a_check(may_be_idle=bool(errors or self._job.old_tree))
        if errors:
            # The first is judged: `import-failed`, which blocks, unless it only wants a GPU.
            errors.sort(key=lambda error: (error[0], import_wants_gpu(error[1]), error[1]))
            raise CellError(errors[0][0], "\n".join(cause for _, cause in errors))
        failed = sum(case.failed for case in self._cases)
        restarts = f", {self._restarts} restarts" if self._restarts else ""
        return f"{len(self._cases)} tests, {failed} failed{restarts}"

    def _run_suite(self, suite: SuiteOrder, sanitizer: Sanitizer | None) -> None:
        order = self._job.tests
        only = [
            test.removeprefix(suite.prefix) for test in order.only if self._owner(test) == suite
        ]
        if order.only and not only:
            return
        runner: CommandSuite | PytestSuite
        if suite.command:
            runner = CommandSuite(order, suite, self._ready, self._read_junit, self._stage)
        else:
            process = PytestProcess(order, suite, self._ready, self._axes, self._stage)
            missed_gpu = GPU.name not in self._axes and not is_cpu_cell(self._axes)
            runner = PytestSuite(process, order, self._stage, sanitizer, missed_gpu=missed_gpu)
        try:
            runner.run(only)
            if not order.may_be_absent and (absent := _absent(only, runner.cases)):
                raise CellError("no-results", f"There is no test {', '.join(absent[:3])} here.")
        finally:
            self._cases += [_prefixed(case, suite.prefix) for case in runner.cases.values()]
            if isinstance(runner, PytestSuite):
                self._restarts += runner.restarts
                self.warnings += runner.warnings

    def _owner(self, test: str) -> SuiteOrder:
        unnamed, *named = self._job.tests.suites
        owners = (suite for suite in named if test.partition("::")[0].startswith(suite.prefix))
        return next(owners, unnamed)


def _absent(asked: list[str], cases: dict[str, Case]) -> list[str]:
    if any(case.is_module for case in cases.values()):  # they may be in one that did not load
        return []
    found = {*cases, *("::".join(filter(None, (c.classname, c.name))) for c in cases.values())}
    return [test for test in asked if test not in found]


def _prefixed(case: Case, prefix: str) -> Case:
    if case.classname:
        return dataclasses.replace(case, classname=prefix + case.classname)
    return dataclasses.replace(case, name=prefix + case.name)
