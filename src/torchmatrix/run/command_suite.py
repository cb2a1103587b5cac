"""Runs a test command of the project's own, and takes in the JUnit files that it writes."""

import tempfile
from collections.abc import Callable, Collection
from pathlib import Path

from torchmatrix.model.config import NamedSuite
from torchmatrix.model.results import CaseResult, RunResults
from torchmatrix.run.diagnosis import describe_ending
from torchmatrix.run.job import Bench, CellError, Job, bytecode_folder
from torchmatrix.run.journal import Case, Mark
from torchmatrix.system import project
from torchmatrix.system.log import StageLog, last_lines

_EXIT_CASE = "command exit"
_MARKS = {"failed": "failure", "skipped": "skipped", "flaky": "attempt"}


class CommandSuite:
    def __init__(
        self,
        job: Job,
        suite: NamedSuite,
        bench: Bench,
        read_junit: Callable[[Path], RunResults],
        log: StageLog,
    ) -> None:
        self._job = job
        self._suite = suite
        self._bench = bench
        self._read_junit = read_junit
        self._log = log
        self.cases: dict[str, Case] = {}

    def run(self, only: Collection[str]) -> None:
        """The command always runs whole; with `only`, the other results are dropped."""
        config, environment, log = self._job.config, self._bench.environment, self._log
        results = Path(tempfile.mkdtemp(dir=log.scratch), "command")
        results.mkdir()
        variables = self._bench.variables | self._suite.env
        variables |= {"TORCHMATRIX_JUNIT": str(results / "junit.xml")}
        variables |= {"TORCHMATRIX_JUNIT_DIR": str(results)}
        # If the command runs pytest, that must not write into the source folder.
        options = f"-p no:cacheprovider -p torchmatrix_drift {variables.get('PYTEST_ADDOPTS', '')}"
        arguments = [*self._suite.args, *self._job.pytest_args]
        finished = log.run(
            environment.launch,
            ["/bin/sh", "-c", str(self._suite.command), "command", *arguments],
            variables | {"PYTEST_ADDOPTS": options.strip()},
            cwd=config.folder,
            reads=[project.test_root(config), *self._bench.reads],
            writes=[bytecode_folder(environment)],
        )
        (cell,) = self._read_junit(results.parent).cells
        cases = {test: _case(test, result) for test, result in cell.tests.items()}
        self.cases = {test: case for test, case in cases.items() if not only or test in only}

        if finished.ending.timed_out:
            limit = f"{log.limit:g} s"
            raise CellError("no-results", f"The command ran past timeouts.test, which is {limit}.")
        ending, output = describe_ending(finished.ending), last_lines(finished.output)
        if cell.record.status != "tested":
            hint = "" if cases else " It must write $TORCHMATRIX_JUNIT."
            cause = f"The test command {ending}. {cell.record.cause}{hint}\n{output}"
            raise CellError("no-results", cause.strip())
        if not finished.ok and not any(case.failed for case in cases.values()):
            mark = Mark("error", f"The test command {ending}, but listed no failure", output)
            self.cases[_EXIT_CASE] = Case("", _EXIT_CASE, is_module=True, marks=[mark])


def _case(test: str, result: CaseResult) -> Case:
    classname, _, name = test.partition("::") if "::" in test else ("", "", test)
    kind = "error" if result.scope != "test" and result.outcome == "failed" else None
    kind = kind or _MARKS.get(result.outcome)
    return Case(
        classname,
        name,
        seconds=result.seconds,
        marks=[Mark(kind, result.message, result.detail)] if kind else [],
        properties=[comparison.as_property() for comparison in result.comparisons],
    )
