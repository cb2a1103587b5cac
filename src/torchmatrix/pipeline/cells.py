"""Runs a plan's cells into a run folder."""

import os
from collections.abc import Iterable
from pathlib import Path

from torchmatrix.environment import Backends
from torchmatrix.model.config import Config
from torchmatrix.model.progress import Progress
from torchmatrix.model.run import RunRecord
from torchmatrix.model.secrets import redactor
from torchmatrix.run import Job, run_cell
from torchmatrix.system import interrupt
from torchmatrix.system.files import to_json, write_atomically, write_json
from torchmatrix.system.run_folder import CELL_FILE, RUN_FILE


def write_run_record(folder: Path, record: RunRecord, config: Config) -> None:
    """An index or a setup line in the plan may hold credentials."""
    redact = redactor({**os.environ, **config.variables})
    write_atomically(folder / RUN_FILE, redact(to_json(record)))


def run_jobs(jobs: Iterable[Job], backends: Backends, progress: Progress) -> None:
    """After an interrupt the remaining cells get no record, which reads as `not-run`."""
    for job in jobs:
        if interrupt.requested():
            return
        record = run_cell(job, backends.prepare, progress)
        progress.finished(record)
        try:
            # Last of a cell's files: its presence says that the others are whole.
            write_json(job.folder / CELL_FILE, record)
        except OSError as error:
            progress.say(f"{job.folder / CELL_FILE} could not be written: {error.strerror}.")
