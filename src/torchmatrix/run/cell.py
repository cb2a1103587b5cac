"""One cell from start to end: set up, build, probe, test, and write down what happened."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from torchmatrix.model.axes import Axes, in_axis_order
from torchmatrix.model.config import Config
from torchmatrix.model.environment import Environment
from torchmatrix.model.errors import InterruptError, UnavailableError
from torchmatrix.model.plan import Cell
from torchmatrix.model.progress import Progress
from torchmatrix.model.run import CellRecord, Stage
from torchmatrix.model.secrets import MASK, looks_secret, redactor
from torchmatrix.run.build import build_library
from torchmatrix.run.device_code import device_code
from torchmatrix.run.job import CellError, Job, test_variables
from torchmatrix.run.probe import Observation, mismatches, probe, probe_bare
from torchmatrix.run.pytest_process import PytestProcess
from torchmatrix.run.suite import Suite
from torchmatrix.system import cache, project
from torchmatrix.system.log import StageLog
from torchmatrix.system.machine import this_machine

Prepare = Callable[[Cell, StageLog], Environment]

_STEERING = re.compile(r"(CUDA|CUDNN|CUBLAS|NVIDIA|NCCL|NVTE|TORCH|PYTORCH|OMP|MKL)_(?!HOME)\w+")


def run_cell(job: Job, prepare: Prepare, progress: Progress) -> CellRecord:
    """Return the cell's record. Whatever goes wrong in the cell is its status, not an exception."""
    run = _CellRun(job, progress)
    try:
        job.folder.mkdir(parents=True)
        with cache.scratch() as scratch:
            run.all_stages(prepare, scratch)
    except CellError as error:
        run.update(status=error.status, cause=run.redact(str(error)))
    except InterruptError as error:
        run.update(status="interrupted", cause=str(error))
    except (UnavailableError, OSError) as error:
        run.update(status="setup-failed", cause=run.redact(str(error)))
    return run.record


def observe_axes(config: Config, cell: Cell, prepare: Prepare) -> Axes:
    """Return the axes of an environment that is taken as found, or none if it does not work."""
    try:
        with cache.scratch() as scratch:
            log = StageLog(scratch / "log", scratch, config.timeouts.probe, str)
            return probe_bare(prepare(cell, log), log).axes(project.compiles_cuda(config))
    except (UnavailableError, OSError):
        return {}


class _CellRun:
    def __init__(self, job: Job, progress: Progress) -> None:
        self._job = job
        self._progress = progress
        self._secrets = {**os.environ, **job.config.variables}
        self.redact = redactor(self._secrets)
        self.record = CellRecord(id=job.cell.id, axes=job.cell.axes, backend=job.backend)

    def update(self, **fields: Any) -> None:
        self.record = replace(self.record, **fields)

    def all_stages(self, prepare: Prepare, scratch: Path) -> None:
        with self._stage("setup", scratch) as log:
            environment = prepare(self._job.cell, log)
            log.note = environment.note
        self.redact = redactor(self._secrets | environment.variables)

        site, build_error = None, None
        try:
            site = self._build(environment, scratch)
        except CellError as error:
            build_error = error  # still probed, as a failed build is explained by its versions
        with self._stage("probe", scratch) as log:
            observation = self._probe(environment, site, log)
        if build_error:
            raise build_error
        if observation.import_error:
            raise CellError("import-failed", observation.import_error)
        if "pytest" not in observation.packages:
            raise UnavailableError(f"{environment.python} has no pytest. Install it there.")

        with self._stage("test", scratch) as log:
            axes = self.record.observed | self.record.axes
            suite = Suite(self._job, PytestProcess(self._job, environment, site, axes, log), log)
            log.note = suite.run()
            self.update(warnings=(*self.record.warnings, *suite.warnings))

    @contextmanager
    def _stage(self, name: str, scratch: Path) -> Iterator[StageLog]:
        cell_id, started = self._job.cell.id, time.monotonic()
        self._progress.stage(cell_id, name)
        log = StageLog(
            self._job.folder / f"{name}.log",
            scratch,
            getattr(self._job.config.timeouts, name),
            self.redact,
            lambda text: self._progress.detail(cell_id, text),
        )
        try:
            yield log
        finally:
            seconds = round(time.monotonic() - started, 2)
            stage = Stage(name, seconds, log.note, log.path.name if log.path.exists() else None)
            self.update(stages=(*self.record.stages, stage))

    def _build(self, environment: Environment, scratch: Path) -> Path | None:
        library, source = self._job.config.library, self._job.config.library_folder
        if not (library and source):
            return None
        with self._stage("build", scratch) as log:
            build = build_library(
                library, source, environment, self._contents(environment, log), log
            )
            log.note = build.note
        if project.compiles_cuda(self._job.config):
            self.update(device_code=device_code(build.site))
        if self.record.device_code == ():
            warning = "The library has CUDA sources, but its build holds no device code."
            self.update(warnings=(f"{warning} Does its setup.py skip them without a GPU?",))
        return build.site

    def _contents(self, environment: Environment, log: StageLog) -> str:
        """An environment that is not ours may have changed in any way since the last build."""
        if environment.key:
            return environment.key
        found = probe_bare(environment, log)
        return cache.digest(
            found.versions, found.packages, found.torch_files, environment.variables
        )

    def _probe(self, environment: Environment, site: Path | None, log: StageLog) -> Observation:
        job, compiles_cuda = self._job, project.compiles_cuda(self._job.config)
        variables = test_variables(job, environment, site)
        module = job.config.library.module if job.config.library else None
        observation = probe(environment, variables, log, site, module)
        machine = replace(
            this_machine(), gpu=observation.gpu_name, python=observation.versions["python"]
        )
        driver = {"driver": machine.driver} if machine.driver else {}
        variant = job.config.variant_env(job.cell.axes)
        self.update(
            # A prebuilt image or a setup line may leave axes for the probe to fill in.
            axes=in_axis_order(observation.axes(compiles_cuda) | job.cell.axes),
            observed=observation.observed(compiles_cuda) | driver,
            machine=machine,
            packages=observation.packages,
            variables={
                name: MASK if looks_secret(name) else self.redact(value)
                for name, value in sorted(variables.items())
                if name in variant or _STEERING.fullmatch(name)
            },
        )
        if differences := mismatches(job.cell.axes, observation, compiles_cuda):
            raise CellError("mismatch", "\n".join(differences))
        return observation
