"""Pins each crash or hang of a pytest run on the test, module, conftest or fixture behind it."""

import re
from pathlib import Path

from torchmatrix.cell.diagnosis import describe_ending, python_error
from torchmatrix.cell.job import CellError
from torchmatrix.cell.testing.case import Case, Cases, Mark
from torchmatrix.cell.testing.crash import Remains
from torchmatrix.cell.testing.journal import Event, Journal, Process
from torchmatrix.cell.testing.pytest_process import PytestProcess
from torchmatrix.model.results import ENDS_PROCESS
from torchmatrix.system.stage import ActiveStage, Finished

EXIT_CASE = "pytest exit"
_OK, _TESTS_FAILED, _INTERRUPTED, _NOTHING_COLLECTED = 0, 1, 2, 5
_CONFTEST = re.compile(r"""[^\s"']*conftest\.py""")


class Blame:
    """Adds to `cases` what one finished run of pytest could not report itself."""

    def __init__(
        self,
        cases: Cases,
        journal: Journal,
        finished: Finished,
        limits: PytestProcess,
        stage: ActiveStage,
    ) -> None:
        self._cases = cases
        self._journal = journal
        self._finished = finished
        self._limits = limits
        self._stage = stage
        self.crashed_imports: list[str] = []
        self.crashed_tests: list[Case] = []
        self.was_cut_short = False
        """Whether a process ended for a reason that a new one will get past."""

    def assign(self) -> None:
        """Raise CellError if pytest did not get as far as any module."""
        journal = self._journal
        for death in journal.fork_deaths:
            remains = Remains(death.folder, death.status, death.plugin_limit)
            death.case.marks.append(self._mark(remains, "", self._limits.timeout))
        lost = [worker for worker in journal.workers if worker.died or worker.stopped_by]
        for process in (*lost, journal.main):
            self.was_cut_short |= process.poisoned or bool(process.open)
            self._blame_open_cases(process)
            if process.history and (process.poisoned or process.open):
                self._note_end_of_process(process.history[-1])
        if journal.session_error:
            raise CellError("import-failed", _conftest_cause(journal.session_error))
        if journal.collected is None:
            if not self.was_cut_short and not journal.gave_up:
                raise self._never_started(next(iter(lost), journal.main))
            return
        for worker in journal.workers:
            if (worker.died or self._remains(worker).crashed) and not worker.open:
                self._blame_process(worker)
        if not journal.main.open and not self._exited_as_expected():
            self._blame_process(journal.main)

    def _blame_open_cases(self, process: Process) -> None:
        remains = self._remains(process)
        for key, case in process.open.items():
            if case.is_module:
                limit = self._limits.overhead_timeout
                case.marks.append(self._mark(remains, "while collecting", limit))
                self.crashed_imports.append(key)
            elif process.foreign_fixture:
                self._blame_fixture(process.foreign_fixture, remains)
                if not case.has_outcome:
                    continue
            else:
                case.marks.append(self._mark(remains, "", self._limits.timeout))
                self.crashed_tests.append(case)
            self._add(key, case, ran_again=process.requeued)

    def _add(self, key: str, case: Case, *, ran_again: bool) -> None:
        other = self._cases.get(key)
        if other and ran_again:
            other.marks[:0] = case.as_attempts()
        elif not (other and other.failed):
            self._cases[key] = case

    def _note_end_of_process(self, key: str) -> None:
        """So the verdict knows that the errors of later tests are not this one's aftermath."""
        case = self._cases.get(key)
        if case and case.failed and (ENDS_PROCESS, "true") not in case.properties:
            case.properties.append((ENDS_PROCESS, "true"))

    def _blame_fixture(self, fixture: Event, remains: Remains) -> None:
        doing = f"while tearing down the fixture '{fixture.text}'"
        mark = self._mark(remains, doing, self._limits.timeout)
        if any(fixture.names):
            key = f"teardown of {fixture.names}"
            self._cases[key] = Case(*fixture.names, is_module=True, marks=[mark])
        else:
            self._fail_exit(mark)

    def _blame_process(self, process: Process) -> None:
        """It died in no test, so no test is to blame."""
        if process.poisoned:
            return
        doing = "between tests" if self._has_tests_left() else "after the last test"
        self._fail_exit(self._mark(self._remains(process), doing, self._limits.overhead_timeout))
        self.was_cut_short = True

    def _fail_exit(self, mark: Mark) -> None:
        # Every worker, and every restart, may end in the same way.
        case = self._cases.setdefault(EXIT_CASE, Case("", EXIT_CASE, is_module=True))
        if mark.message not in [earlier.message for earlier in case.marks]:
            case.marks.append(mark)

    def _has_tests_left(self) -> bool:
        return any(key not in self._cases for key in self._journal.collected or ())

    def _exited_as_expected(self) -> bool:
        journal, status = self._journal, self._finished.ending.status
        if self._remains(journal.main).hung:
            return False
        if self._has_tests_left():  # the suite is restarted, or else reported as stopped early
            return journal.status is not None
        if self.was_cut_short and status == journal.status:
            return True
        expected = [_OK, _NOTHING_COLLECTED]
        if any(case.failed for case in self._cases.values()):
            expected.append(_TESTS_FAILED)
        if journal.gave_up:  # xdist's status for -x, even after the last test
            expected.append(_INTERRUPTED)
        return status in expected

    def _never_started(self, process: Process) -> CellError:
        remains, finished = self._remains(process), self._finished
        crash = self._mark(remains, "before any test", self._limits.overhead_timeout)
        died = remains.hung or remains.crashed or process.died
        raised = finished.ending.status > _TESTS_FAILED or "Traceback" in finished.output
        if died or not raised:
            problem, evidence = f"{crash.message}\n{crash.text}", crash.text
        else:
            problem, evidence = python_error(finished.output), finished.output
        if conftest := _CONFTEST.search(evidence):
            return CellError("import-failed", f"{_short(conftest[0])}: {problem}")
        return CellError("no-results", f"pytest {describe_ending(finished.ending)}: {problem}")

    def _remains(self, process: Process) -> Remains:
        is_main = not any(process is worker for worker in self._journal.workers)
        status = self._finished.ending.status if is_main else process.status
        # A plugin that forks may not survive the death of its child.
        fork = Remains(process.folder / "fork", None)
        if fork.hung or fork.crashed:
            return fork
        return Remains(process.folder, status, process.plugin_limit, process.stopped_by)

    def _mark(self, remains: Remains, doing: str, limit: float) -> Mark:
        captured = self._stage.log.redact(remains.captured_output)
        if captured:
            self._stage.log.write(f"--- Captured before the process ended ---\n{captured}")
        # pytest outlives a worker or a fork, so the end of its own output is about other tests.
        if remains.folder != self._journal.main.folder:
            return remains.mark(doing, limit, captured)
        return remains.mark(doing, limit, f"{self._finished.output[-20_000:]}\n{captured}")


def _conftest_cause(error: str) -> str:
    conftest = _CONFTEST.search(error)
    return f"{_short(conftest[0]) if conftest else 'pytest'}: {python_error(error)}"


def _short(conftest: str) -> str:
    """With its folder, which tells it from the project's other files of that name."""
    return "/".join(Path(conftest).parts[-2:])
