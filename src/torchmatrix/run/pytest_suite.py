"""Runs a pytest suite to the end: again after a crash, and failed ones once more."""

from collections.abc import Collection

from torchmatrix.model.errors import UnavailableError
from torchmatrix.run.crash import crash_mark, hung
from torchmatrix.run.diagnosis import describe_ending, machine_trouble, python_error
from torchmatrix.run.job import CellError
from torchmatrix.run.journal import Case, Journal, Mark
from torchmatrix.run.pytest_process import PytestProcess
from torchmatrix.system.log import Finished, StageLog

MAX_RESTARTS = 20
MAX_RETRIED = 200
RETRIED_ALONE = 5
"""This many failed tests get a process each; the rest share one."""

_EXIT_CASE = "pytest exit"
_OK, _TESTS_FAILED, _NOTHING_COLLECTED = 0, 1, 5

Cases = dict[str, Case]


class PytestSuite:
    def __init__(self, process: PytestProcess, retries: int, log: StageLog) -> None:
        self._process = process
        self._retries = retries
        self._log = log
        self.cases: Cases = {}
        self.restarts = 0
        self.warnings: list[str] = []

    def run(self, only: Collection[str]) -> None:
        """Run the tests with these ids, or all if there are none."""
        self._complete(self.cases, only, "")
        self._retry()
        if not self.cases and not only:
            raise CellError("no-results", "pytest collected no tests.")

    def _complete(self, cases: Cases, only: Collection[str], activity: str) -> None:
        """Fill `cases`, starting pytest again for as long as it dies with tests left."""
        while True:
            known = len(cases)
            journal, finished = self._launch(cases, only, activity)
            died_in_test = self._blame_open_cases(cases, journal, finished)
            left = [nodeid for nodeid in journal.collected or () if nodeid not in cases]
            if journal.collected is None and not died_in_test:
                raise self._never_started(journal, finished)
            if journal.collected is not None and not left:
                if not died_in_test:
                    self._check_exit(cases, journal, finished)
                return
            never_ran = f"{len(left) or 'the remaining'} tests never ran"
            if len(cases) == known or (journal.status is not None and not died_in_test):
                raise CellError("no-results", f"pytest stopped early, so {never_ran}.")
            if self.restarts == MAX_RESTARTS:
                raise CellError("no-results", f"After {MAX_RESTARTS} restarts, {never_ran}.")
            self.restarts += 1

    def _launch(
        self, cases: Cases, only: Collection[str], activity: str
    ) -> tuple[Journal, Finished]:
        journal, before = self._process.new_journal(), len(cases)

        def show_progress() -> None:
            journal.catch_up()
            total = before + len(journal.collected or ())
            count = f"{before + len(journal.ended)}/{total}" if journal.collected else "collecting"
            self._log.show(f"{activity}{count}")

        try:
            finished = self._process.run(journal, only, list(cases), show_progress)
        finally:
            cases.update(journal.ended)
        if finished.ending.timed_out:
            limit = f"{self._log.limit:g} s"
            raise CellError("no-results", f"The tests ran past timeouts.test, which is {limit}.")
        ended_well = journal.status in (_OK, _TESTS_FAILED) and not journal.open
        if not ended_well and (trouble := machine_trouble(finished.output[-4000:])):
            raise UnavailableError(f"The machine could not finish the tests: {trouble}")
        return journal, finished

    def _blame_open_cases(self, cases: Cases, journal: Journal, finished: Finished) -> bool:
        for nodeid, case in journal.open.items():
            doing = "while collecting" if case.is_module else ""
            limit = self._process.overhead_timeout if case.is_module else self._process.timeout
            case.marks.append(crash_mark(journal, finished, doing, limit))
            cases[nodeid] = case
        return bool(journal.open)

    def _never_started(self, journal: Journal, finished: Finished) -> CellError:
        crash = crash_mark(journal, finished, "before any test", self._process.overhead_timeout)
        if "conftest.py" not in finished.output + crash.text:
            problem = python_error(finished.output)
            return CellError("no-results", f"pytest {describe_ending(finished.ending)}: {problem}")
        raised = finished.ending.status > _TESTS_FAILED or "Traceback" in finished.output
        problem = python_error(finished.output) if raised else f"{crash.message}\n{crash.text}"
        return CellError("import-failed", f"conftest.py: {problem}")

    def _check_exit(self, cases: Cases, journal: Journal, finished: Finished) -> None:
        """Every test has a result, but the process may still have crashed, hung or complained."""
        failed = any(case.failed for case in journal.ended.values())
        expected = (_TESTS_FAILED,) if failed else (_OK, _NOTHING_COLLECTED)
        if journal.poisoned or (finished.ending.status in expected and not hung(journal)):
            return
        mark = crash_mark(journal, finished, "after the last test", self._process.overhead_timeout)
        cases[_EXIT_CASE] = Case("", _EXIT_CASE, is_module=True, marks=[mark])

    def _retry(self) -> None:
        chosen = [
            nodeid for nodeid, case in self.cases.items() if case.failed and not case.is_module
        ]
        if self._retries and len(chosen) > MAX_RETRIED:
            self.warnings.append(f"Only {MAX_RETRIED} of {len(chosen)} failed tests were retried.")
        for _ in range(self._retries):
            failed = [nodeid for nodeid in chosen[:MAX_RETRIED] if self.cases[nodeid].failed]
            batches = [*([nodeid] for nodeid in failed[:RETRIED_ALONE]), failed[RETRIED_ALONE:]]
            for batch in filter(None, batches):
                again: Cases = {}
                try:
                    self._complete(again, batch, "retrying ")
                except CellError as error:  # the first results stand
                    self.warnings.append(f"Not every failed test was retried. {error}")
                    return
                finally:
                    self._note_passes(again, batch)

    def _note_passes(self, again: Cases, batch: list[str]) -> None:
        for nodeid in batch:
            if nodeid in again and again[nodeid].passed:
                earlier = [mark for mark in self.cases[nodeid].marks if mark.kind != "skipped"]
                again[nodeid].marks[:0] = [Mark("attempt", m.message, m.text) for m in earlier]
                self.cases[nodeid] = again[nodeid]
