"""Loads the compiled ops into ``torch.ops.fusedops``, and the direct way to call them."""

from __future__ import annotations

import importlib
from pathlib import Path
from typing import NamedTuple

import torch

_LIBRARY = Path(__file__).with_name("_C.so")

if not _LIBRARY.is_file():
    raise ImportError(
        f"fusedops has not been built: {_LIBRARY} is missing. "
        "Install it with `pip install --no-build-isolation`, and import it from another folder."
    )
try:
    torch.ops.load_library(str(_LIBRARY))
except OSError as error:
    raise ImportError(
        f"fusedops does not load under torch {torch.__version__}; rebuild it against this torch. "
        f"{error.__cause__ or error}"
    ) from error

ops = torch.ops.fusedops
direct = importlib.import_module("fusedops._C")  # see csrc/ops/python_module.cpp


class BuildInfo(NamedTuple):
    """What the extension was compiled with, and the cuDNN that it calls in this process."""

    torch: str
    nvcc: str
    cudnn: str
    cudnn_loaded: str


def build_info() -> BuildInfo:
    """Return the dotted versions behind this build. It needs no GPU."""
    return BuildInfo(*ops.versions())
