"""The pinned wheels of a cell: the same for the `local` and the `docker` backend."""

import os
from pathlib import Path

from torchmatrix.model.axes import environment_id, numbers
from torchmatrix.model.config import Config
from torchmatrix.model.plan import Cell
from torchmatrix.system import cache, uv
from torchmatrix.system.changes import why_made
from torchmatrix.system.log import StageLog
from torchmatrix.system.manifest import requirement_name
from torchmatrix.system.network import user_indexes
from torchmatrix.system.project import read_packaging

PINS_MAX_AGE = 12 * 3600

_FIRST_TORCH_FOR_NUMPY_2 = (2, 3)


def pin_packages(config: Config, cell: Cell) -> uv.Pins:
    wanted, python = sorted(_requirements(config, cell)), cell.axes["python"]
    pins = cache.remember(
        "pins",
        cache.digest(wanted, python, cell.index, user_indexes(), os.uname().machine),
        uv.Pins,
        lambda: uv.resolve(wanted, python, cell.index),
        PINS_MAX_AGE,
    )
    # Swapped after resolving, so that cells which differ in cuDNN differ in nothing else.
    if cudnn := uv.cudnn_package(pins):
        return pins | {cudnn: f"{cudnn}=={cell.axes['cudnn']}"}
    return pins


def why_installed(config: Config, cell: Cell, pins: uv.Pins, **others: object) -> str:
    """Say what is different from the last time that this project had this cell on this backend."""
    subject = (str(config.folder), environment_id(cell.axes), sorted(others))
    return why_made(subject, pins | {name: str(value) for name, value in others.items()})


def install_packages(pins: uv.Pins, index: str | None, log: StageLog, *where: str | Path) -> None:
    """Install exactly these wheels. `where` holds uv's options for the destination."""
    requirements = log.scratch / "requirements.txt"
    requirements.write_text("\n".join(pins.values()), encoding="utf-8")
    argv = [uv.executable(), "pip", "install", "--no-deps", "-r", requirements, *where]
    log.run_tool("installing wheels", argv, uv.variables(index))


def _requirements(config: Config, cell: Cell) -> set[str]:
    old = numbers(cell.axes["torch"]) < _FIRST_TORCH_FOR_NUMPY_2
    wanted = {"pytest>=7", "numpy<2" if old else "numpy", "setuptools", "wheel", "ninja"}
    wanted |= set(config.tests.requires)
    if config.library and config.library_folder:
        wanted |= {*config.library.requires, *read_packaging(config.library_folder).requires}
    # The cell chooses torch, whatever the project asks for.
    torch = f"torch==={cell.torch_build or cell.axes['torch']}"
    return {torch, *(line for line in wanted if requirement_name(line) != "torch")}
