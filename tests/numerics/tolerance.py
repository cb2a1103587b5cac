"""How far a result may be from float64. docs/fusedops.md explains the method."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

FLOAT32_ROUNDOFF = 2.0**-24
TF32_ROUNDOFF = 2.0**-11

PLAIN_MULTIPLE = 3  # of plain PyTorch's own error
SPREAD = 8  # from the typical effect of one rounding to its effect on the worst of many elements


@dataclass(frozen=True)
class Arithmetic:
    """What a computation does that costs accuracy. These are counts, not tolerances."""

    longest_sum: int  # terms accumulated in float32
    stored: int = 0  # intermediate tensors, on the longest path, rounded to the storage dtype
    products: int = 0  # matrix products or convolutions on that path
    condition: float = 1.0  # |mean| / deviation of the rows, where a mean is subtracted


@dataclass(frozen=True)
class Limits:
    floor: float
    cap: float

    def bound(self, plain_error: float) -> float:
        return min(PLAIN_MULTIPLE * plain_error + self.floor, self.cap)


def limits(arithmetic: Arithmetic, dtype: torch.dtype, tf32: bool) -> Limits:
    roundoff = torch.finfo(dtype).eps / 2
    # Independent roundings add up like a random walk.
    float32 = (SPREAD * arithmetic.condition + math.sqrt(arithmetic.longest_sum)) * FLOAT32_ROUNDOFF
    # TF32 belongs in the floor too: where it is allowed, plain PyTorch may not have used it.
    products = SPREAD * math.sqrt(arithmetic.products) * TF32_ROUNDOFF if tf32 else 0.0
    stored = SPREAD * arithmetic.stored * roundoff
    return Limits(
        floor=roundoff + float32 + products,
        cap=roundoff + stored + SPREAD * (float32 + products),
    )


@dataclass(frozen=True)
class Deviation:
    error: float
    worst: str


def deviation(actual: torch.Tensor, truth: torch.Tensor) -> Deviation:
    """The largest ``|actual - truth| / (|truth| + rms(truth))``; infinite for a NaN."""
    assert actual.shape == truth.shape
    if truth.numel() == 0:
        return Deviation(0.0, "empty")
    # Below the smallest normal number, spacing stops shrinking.
    scale = truth.square().mean().sqrt() + torch.finfo(actual.dtype).tiny
    errors = (actual - truth).abs_().div_(truth.abs().add_(scale))
    errors = errors.nan_to_num_(nan=math.inf, posinf=math.inf).flatten()
    error, position = errors.max(dim=0)
    index = tuple(int(i) for i in np.unravel_index(int(position), truth.shape))
    return Deviation(
        float(error), f"{list(index)}: {actual[index].item():.9g} vs {truth[index].item():.9g}"
    )


# Flags, environment variables and the GPU's age all have a say in TF32, so it is measured.
# This number is exact in float32, as is a sum of 64 of them; TF32 rounds it to 1.
_PROBE = 1 + 2.0**-13


def matmul_uses_tf32(device: str) -> bool:
    a = torch.full((256, 64), _PROBE, device=device)
    return bool((functional.linear(a, torch.ones_like(a)) != 64 * _PROBE).any())


def convolution_uses_tf32(device: str, convolve=functional.conv2d) -> bool:
    x = torch.full((8, 64, 32, 32), _PROBE, device=device)
    weight = torch.zeros(64, 64, 3, 3, device=device)
    weight[:, :, 1, 1] = 1
    lost = 64 * _PROBE - convolve(x, weight)
    # Half the probe's excess, because a Winograd algorithm is slightly inexact without TF32.
    return bool(lost.abs().max() > 32 * (_PROBE - 1))
