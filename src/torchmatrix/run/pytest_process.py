"""Runs pytest once in a cell."""

import re
import tempfile
from collections.abc import Callable, Collection
from pathlib import Path

from torchmatrix.model.axes import Axes
from torchmatrix.model.conditions import holds
from torchmatrix.model.environment import Environment
from torchmatrix.run.job import INCELL, Job, bytecode_folder, test_variables
from torchmatrix.run.journal import Journal
from torchmatrix.system import project
from torchmatrix.system.files import write_json
from torchmatrix.system.log import Finished, StageLog

# What a test compiles or stores must neither land in the source nor serve another cell.
_CACHES = (
    "TORCH_EXTENSIONS_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "TRITON_CACHE_DIR",
    "HYPOTHESIS_STORAGE_DIRECTORY",
)
_SHORTEST_OVERHEAD_TIMEOUT = 60


class PytestProcess:
    def __init__(
        self, job: Job, environment: Environment, site: Path | None, axes: Axes, log: StageLog
    ) -> None:
        self._job = job
        self._environment = environment
        self._site = site
        self._log = log
        self._omit = [
            (".*".join(map(re.escape, rule.tests.split("*"))), f"omitted: {rule.reason}")
            for rule in job.config.omit
            if holds(rule.when, axes)
        ]
        self.timeout = job.config.tests.timeout
        self.overhead_timeout = max(self.timeout, _SHORTEST_OVERHEAD_TIMEOUT)
        """For importing one module, or for exiting."""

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
        root = project.test_root(config)
        paths = [str(path) for path in config.test_paths if path.exists()]
        instructions = journal.folder / "job.json"
        write_json(
            instructions,
            {
                "folder": str(journal.folder),
                "site": self._site and str(self._site),
                "paths": paths,
                "only": list(only),
                "done": list(done),
                "omit": self._omit,
                "timeout": self.timeout,
                "overhead_timeout": self.overhead_timeout,
            },
        )
        variables = test_variables(self._job, self._environment, self._site)
        variables |= {name: str(scratch / name.lower()) for name in _CACHES}
        variables |= {"TORCHMATRIX_JOB": str(instructions), "PY_IGNORE_IMPORTMISMATCH": "1"}
        argv = [self._environment.python, "-m", "pytest", *paths]
        argv += ["-p", "torchmatrix_cell.journal", "-p", "torchmatrix_drift"]
        argv += [f"--rootdir={root}", f"--override-ini=cache_dir={scratch / 'pytest-cache'}"]
        # With `sys`, what native code prints before it crashes reaches the log.
        argv += ["--continue-on-collection-errors", "--capture=sys", "--color=no", "--junitxml="]
        try:
            return self._log.run(
                self._environment.launch,
                [*argv, *self._job.pytest_args],
                variables,
                cwd=root,
                reads=[root, INCELL, *([self._site] if self._site else [])],
                writes=[bytecode_folder(self._environment)],
                tick=tick,
            )
        finally:
            journal.catch_up()
