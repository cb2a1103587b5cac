"""Casts operands as ``torch.autocast`` does for torch's own ops."""

from __future__ import annotations

import torch
from torch import Tensor

_CASTABLE = (torch.float32, torch.float16, torch.bfloat16)
_ASKS_BY_DEVICE = hasattr(torch, "get_autocast_dtype")  # from torch 2.4


def autocast_dtype(x: Tensor) -> torch.dtype | None:
    """Return the dtype of matrix products on ``x``'s device, or None if autocast is off there."""
    device = x.device.type
    if device not in ("cpu", "cuda"):
        return None
    if _ASKS_BY_DEVICE:
        return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None
    if not (torch.is_autocast_enabled() if device == "cuda" else torch.is_autocast_cpu_enabled()):
        return None
    # torch 2.3 can't compile its own getters, so ask a matrix product.
    empty = x.new_empty((0, 0), dtype=torch.float32)
    return torch.mm(empty, empty).dtype


def cast(dtype: torch.dtype, *tensors: Tensor | None) -> list[Tensor | None]:
    """Cast the tensors that autocast may cast; others are left for the op to refuse."""
    return [t.to(dtype) if t is not None and t.dtype in _CASTABLE else t for t in tensors]
