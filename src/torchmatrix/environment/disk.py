"""Estimates the disk that a plan needs, before anything is downloaded."""

import shutil
from collections.abc import Sequence
from contextlib import suppress

from torchmatrix.environment.backends import Backends
from torchmatrix.environment.docker import image_name
from torchmatrix.model.errors import UnavailableError
from torchmatrix.model.plan import Cell
from torchmatrix.system import cache

# Unpacked sizes in GB, rounded up.
_TORCH, _CPU_TORCH, _CUDNN, _NVCC, _PYTHON_AND_GCC = 6.0, 1.0, 1.2, 0.5, 1.0


def describe_disk_need(backends: Backends, cells: Sequence[Cell]) -> str | None:
    """Return a sentence, or None where nothing is ever downloaded."""
    installed = [c for c in cells if backends.name_for(c) != "host" and not c.image]
    if not installed:
        return None
    docker = backends.default == "docker"
    missing = [cell for cell in installed if not _is_there(backends, cell)]
    if not missing:
        return "Disk: torch and cuDNN are already here for every cell."
    # An image holds a second copy of the wheels, and a third while a layer is built.
    need = 2 * _size(missing) + _TORCH if docker else _size(missing)
    free = shutil.disk_usage(cache.folder()).free / 1e9
    where = f"{cache.root()} and the engine's storage" if docker else cache.root()
    advice = "" if need <= free else " That may not fit: free some, or set TORCHMATRIX_CACHE_DIR."
    return f"Disk: this plan needs up to {need:.0f} GB in {where}; {free:.0f} GB are free.{advice}"


def _size(cells: Sequence[Cell]) -> float:
    torches = {(c.axes["torch"], c.axes["python"], c.index): bool(c.bundled) for c in cells}
    swapped = {c.axes["cudnn"] for c in cells if c.axes.get("cudnn") != c.bundled.get("cudnn")}
    return (
        sum(_TORCH if has_cuda else _CPU_TORCH for has_cuda in torches.values())
        + _CUDNN * len(swapped)
        + _NVCC * len({cell.axes["cuda"] for cell in cells if "cuda" in cell.axes})
        + _PYTHON_AND_GCC * len({(cell.axes["python"], cell.axes.get("gcc")) for cell in cells})
    )


def _is_there(backends: Backends, cell: Cell) -> bool:
    if backends.default == "docker":
        with suppress(UnavailableError):  # each cell reports that
            return backends.engine.find_image(image_name(cell)) is not None
        return False
    site = f"lib/python{cell.axes['python']}/site-packages"
    wanted = [f"{site}/torch-{cell.torch_build or cell.axes['torch']}.dist-info"]
    if "cudnn" in cell.axes:
        wanted.append(f"{site}/nvidia_cudnn*-{cell.axes['cudnn']}.dist-info")
    return any(
        all(any(environment.glob(pattern)) for pattern in wanted)
        for environment in cache.complete_entries("environments")
    )
