"""Describes this machine."""

import os
import platform
import re
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path

from torchmatrix.model.record import Record
from torchmatrix.model.run import Machine

_BYTES_FOR_A_COMPILE = 3 << 30


class Gpu(Record, frozen=True):
    name: str
    capability: str
    driver: str


def this_machine() -> Machine:
    gpu = next(iter(gpus()), None)
    return Machine(
        os=_os_name(),
        cpu=f"{_cpu_name()}, {cores()} cores",
        python=platform.python_version(),
        gpu=gpu.name if gpu else None,
        driver=gpu.driver if gpu else None,
    )


def cores() -> int:
    return len(os.sched_getaffinity(0))


def compile_jobs() -> int:
    """One for each core, as long as each has the memory that torch's headers take."""
    return max(1, min(cores(), memory() // _BYTES_FOR_A_COMPILE))


def memory() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


@cache
def gpus() -> tuple[Gpu, ...]:
    query = ["nvidia-smi", "--query-gpu=name,compute_cap,driver_version", "--format=csv,noheader"]
    rows = [line.rsplit(", ", 2) for line in output_of(*query).splitlines()]
    return tuple(Gpu(*row) for row in rows if len(row) == 3)


def output_of(*argv: str) -> str:
    """Return what a quick command prints, or nothing if it is missing or fails."""
    try:
        done = subprocess.run(argv, capture_output=True, text=True, timeout=60, check=True)
    except (OSError, subprocess.SubprocessError):
        return ""
    return done.stdout.strip()


def _os_name() -> str:
    with suppress(OSError):
        return platform.freedesktop_os_release()["PRETTY_NAME"]
    return platform.system()


def _cpu_name() -> str:
    with suppress(OSError):
        if found := re.search(r"model name\s*:\s*(.+)", Path("/proc/cpuinfo").read_text()):
            return found[1]
    return platform.machine()
