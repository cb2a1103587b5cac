"""Runs pytest once in a cell."""

import re
import tempfile
from collections.abc import Callable, Collection
from pathlib import Path

from torchmatrix.model.axes import Axes
from torchmatrix.model.conditions import holds
from torchmatrix.model.config import NamedSuite
from torchmatrix.run.job import Bench, Job, bytecode_folder
from torchmatrix.run.journal import Journal
from torchmatrix.system import project
from torchmatrix.system.files import write_json
from torchmatrix.system.log import Finished, StageLog

_SHORTEST_OVERHEAD_TIMEOUT = 60


class PytestProcess:
    def __init__(
        self, job: Job, suite: NamedSuite, bench: Bench, axes: Axes, log: StageLog
    ) -> None:
        self._job = job
        self._suite = suite
        self._bench = bench
        self._log = log
        self._omit = [
            (".*".join(map(re.escape, rule.tests.split("*"))), f"omitted: {rule.reason}")
            for rule in job.config.omit
            if holds(rule.when, axes)
        ]
        self.timeout = job.config.tests.timeout

    @property
    def overhead_timeout(self) -> float:
        """For importing one module, or for exiting."""
        return max(self.timeout, _SHORTEST_OVERHEAD_TIMEOUT)

    def new_journal(self) -> Journal:
        return Journal(Path(tempfile.mkdtemp(prefix="pytest-", dir=self._log.scratch)))

    def run(
        self,
        journal: Journal,
        only: Collection[str],
        done: Collection[str],
        tick: Callable[[], None],
    ) -> Finished:
        """Run the tests in `only`, or all if it is empty, except those in `done`."""
        config, scratch = self._job.config, self._log.scratch
        root, environment = project.test_root(config), self._bench.environment
        paths = [str(path) for path in config.paths_of(self._suite) if path.exists()]
        instructions = journal.folder / "job.json"
        write_json(
            instructions,
            {
                "folder": str(journal.folder),
                "prefix": self._suite.prefix,
                "paths": paths,
                "only": list(only),
                "done": list(done),
                "omit": self._omit,
                "timeout": self.timeout,
                "overhead_timeout": self.overhead_timeout,
            },
        )
        variables = self._bench.variables | self._suite.env
        variables |= {"TORCHMATRIX_JOB": str(instructions)}
        argv = [environment.python, "-m", "pytest", *paths]
        argv += ["-p", "torchmatrix_cell.journal", "-p", "torchmatrix_drift"]
        argv += [f"--rootdir={root}", f"--override-ini=cache_dir={scratch / 'pytest-cache'}"]
        # With `sys`, what native code prints before it crashes reaches the log.
        argv += ["--continue-on-collection-errors", "--capture=sys", "--color=no", "--junitxml="]
        try:
            return self._log.run(
                environment.launch,
                [*argv, *self._suite.args, *self._job.pytest_args],
                variables,
                cwd=root,
                reads=[root, *self._bench.reads],
                writes=[bytecode_folder(environment)],
                tick=tick,
            )
        finally:
            journal.catch_up()
