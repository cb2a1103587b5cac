"""Runs a pytest suite to the end: again after a crash, and failed ones once more."""

from collections.abc import Collection
from contextlib import suppress

from torchmatrix.cell.diagnosis import machine_trouble
from torchmatrix.cell.job import CellError
from torchmatrix.cell.testing.blame import Blame
from torchmatrix.cell.testing.case import Case, Cases
from torchmatrix.cell.testing.journal import Journal
from torchmatrix.cell.testing.parting import mended_by_reuniting
from torchmatrix.cell.testing.pytest_process import PytestProcess, PytestRequest
from torchmatrix.cell.testing.replay import replay
from torchmatrix.cell.testing.sanitizer import Sanitizer
from torchmatrix.model.errors import UnavailableError
from torchmatrix.model.orders import TestOrder
from torchmatrix.model.results import ORDER_DEPENDENT, Fault
from torchmatrix.system.log import last_lines
from torchmatrix.system.stage import ActiveStage, Finished
from torchmatrix.verdict import wants_gpu

MAX_RESTARTS = 20
MAX_RETRIED = 200
RETRIED_ALONE = 5
"""This many failed tests get a process each; the rest share one."""

_OK, _TESTS_FAILED = 0, 1


class PytestSuite:
    def __init__(
        self,
        process: PytestProcess,
        order: TestOrder,
        stage: ActiveStage,
        sanitizer: Sanitizer | None,
        *,
        missed_gpu: bool,
    ) -> None:
        self._sanitizer = sanitizer
        self._missed_gpu = missed_gpu
        self._process = process
        self._retries = order.retries
        self._only_times = order.only_times
        self._stage = stage
        self._known: list[str] = []
        self._deferred: dict[str, None] = {}
        self._crashed_imports: list[str] = []
        self._histories: list[list[str]] = []
        """For each process of the first run, the tests that it ran, in order."""
        self.cases: Cases = {}
        self.restarts = 0
        self.warnings: list[str] = []

    def run(self, only: Collection[str]) -> None:
        """Run the tests with these ids, or all if there are none."""
        self._complete(self.cases, only, is_timing=self._only_times)
        if self._deferred:
            self._complete(self.cases, self._deferred, is_timing=True)
            self._reunite()
        self._judge(self._retry())
        if not self.cases and not only:
            raise CellError("no-results", "pytest collected no tests.")

    def _complete(
        self,
        cases: Cases,
        only: Collection[str],
        *,
        is_retry: bool = False,
        is_timing: bool = False,
    ) -> None:
        """Fill `cases`, starting pytest again for as long as it dies with tests left."""
        # A timed test that its own process does not collect must not go unnoticed.
        expected = set(self._deferred if is_timing else ())
        while True:
            before = len(cases)
            request = PytestRequest(
                only=list(only),
                done=list(cases),
                known=self._known,
                crashed=self._crashed_imports,
                is_retry=is_retry,
                is_timing=is_timing,
                # Many tests may quote a CUDA error that only their child processes met.
                stops_on_suspicion=self.restarts < MAX_RESTARTS // 2,
            )
            journal, finished, blame = self._launch(cases, request)
            self._crashed_imports += blame.crashed_imports
            self._known = self._known or journal.known
            self._deferred |= dict.fromkeys(journal.deferred)
            if not is_retry:
                self._histories += [process.history for process in journal.processes.values()]
            expected.update(journal.collected or ())
            left = expected - cases.keys()
            if journal.collected is not None and not left:
                return
            never_ran = f"{len(left) or 'the remaining'} tests never ran"
            if journal.gave_up or not blame.was_cut_short or len(cases) == before:
                output = last_lines(finished.output, 6)
                raise CellError("no-results", f"pytest stopped early, so {never_ran}.\n{output}")
            if self.restarts == MAX_RESTARTS:
                raise CellError("no-results", f"After {MAX_RESTARTS} restarts, {never_ran}.")
            self.restarts += 1

    def _launch(self, cases: Cases, request: PytestRequest) -> tuple[Journal, Finished, Blame]:
        journal, before = self._process.new_journal(), len(cases)
        activity = "retrying " if request.is_retry else ""

        def show_progress() -> None:
            journal.catch_up()
            total = before + len(journal.collected or ())
            count = f"{before + len(journal.ended)}/{total}" if journal.collected else "collecting"
            self._stage.show(f"{activity}{count}")

        try:
            finished = self._process.run(journal, request, show_progress)
        finally:
            cases.update(journal.ended)
        if finished.ending.timed_out:
            limit = f"{self._stage.clock.limit:g} s"
            raise CellError("no-results", f"The tests ran past timeouts.test, which is {limit}.")
        ended_well = journal.status in (_OK, _TESTS_FAILED) and not journal.main.open
        if not ended_well and (trouble := machine_trouble(finished.output[-4000:])):
            raise UnavailableError(f"The machine could not finish the tests: {trouble}")
        blame = Blame(cases, journal, finished, self._process, self._stage)
        blame.assign()
        if self._sanitizer:
            for case in blame.crashed_tests:
                self._sanitizer.explain_crash(case)
        return journal, finished, blame

    def _reunite(self) -> None:
        """Plain pytest runs a file's tests in one process, where one may rely on another."""
        tests = [key for key in self._known if key in self.cases]
        failed = {key for key in tests if self._deserves_retry(self.cases[key])}
        self.cases |= mended_by_reuniting(tests, self._deferred, failed, self._run_again)

    def _run_again(self, tests: list[str]) -> Cases:
        again: Cases = {}
        with suppress(CellError):  # the first results stand
            self._complete(again, tests, is_retry=True)
        return again

    def _retry(self) -> Cases:
        """Return the results of the failed tests that pass in a fresh process."""
        failed = [key for key, case in self.cases.items() if self._deserves_retry(case)]
        if self._retries and len(failed) > MAX_RETRIED:
            self.warnings.append(f"Only {MAX_RETRIED} of {len(failed)} failed tests were retried.")
        passes: Cases = {}
        try:
            for _ in range(self._retries):
                left = [key for key in failed[:MAX_RETRIED] if key not in passes]
                for key in left[:RETRIED_ALONE]:
                    self._retry_together([key], passes)
                if rest := left[RETRIED_ALONE:]:
                    self._retry_together(rest, passes)
        except CellError as error:  # the first results stand
            self.warnings.append(f"Not every failed test was retried. {_first_line(error)}")
        return passes

    def _deserves_retry(self, case: Case) -> bool:
        if case.is_module or not case.failed:
            return False
        faults = (Fault(mark.message, mark.text) for mark in case.as_attempts())
        return not (self._missed_gpu and all(map(wants_gpu, faults)))

    def _retry_together(self, batch: list[str], passes: Cases) -> None:
        again: Cases = {}
        try:
            self._complete(again, batch, is_retry=True)
        finally:
            passes |= {key: again[key] for key in batch if key in again and again[key].passed}

    def _judge(self, passes: Cases) -> None:
        """A test that passed its retry is flaky only if it can pass in the suite's order too."""
        flaky = set(passes)
        for history in self._histories:
            suspects = passes.keys() & history[1:]  # nothing came before the first
            replayed = replay(history, suspects, self._run_in_order)
            flaky -= suspects - replayed.passed
            for key in replayed.always_failed:
                self.cases[key].properties.append((ORDER_DEPENDENT, "true"))
            if unsure := suspects - replayed.passed - replayed.always_failed:
                self.warnings.append(
                    f"{len(unsure)} tests passed alone, but stay failed: "
                    "they could not be run again in the suite's order."
                )
        for key in flaky:
            passes[key].marks[:0] = self.cases[key].as_attempts()
            self.cases[key] = passes[key]

    def _run_in_order(self, tests: list[str]) -> Cases:
        """Return the results of one process: a second would not know what the first did."""
        request = PytestRequest(
            only=tests,
            in_order=True,
            known=self._known,
            crashed=self._crashed_imports,
            is_retry=True,
            stops_on_suspicion=False,
        )
        cases: Cases = {}
        try:
            journal, _, _ = self._launch(cases, request)
        except CellError:
            return {}
        for process in journal.processes.values():
            if process.history:
                return {key: cases[key] for key in process.history if key in cases}
        return {}


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
