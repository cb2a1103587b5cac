"""Scales a tensor into a range, as the first step of quantising it."""

from dataclasses import dataclass
from pathlib import Path

import torch

from clipscale import _C


@dataclass(frozen=True)
class Calibration:
    scale: float
    limit: float


def calibrate(sample: torch.Tensor, limit: float = 448.0) -> Calibration:
    return Calibration(limit / sample.abs().max().item(), limit)


def clip_scale(x: torch.Tensor, calibration: Calibration) -> torch.Tensor:
    return _C.clip_scale(x, calibration.scale, calibration.limit)


def save(calibration: Calibration, path: Path) -> None:
    torch.save(calibration, path)


def load(path: Path) -> Calibration:
    # The bug that this example is about: it relies on torch.load unpickling any object.
    return torch.load(path)
