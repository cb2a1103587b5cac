"""LayerNorm and RMSNorm over the last dimension, with or without a residual add."""

from __future__ import annotations

from typing import Callable

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from fusedops._calls import caller
from fusedops._extension import direct
from fusedops._registration import register_fake

LAYER_NORM_EPS = 1e-5
RMS_NORM_EPS = 1e-6

_ReturnsPair = Callable[..., tuple[Tensor, Tensor]]

_layer_norm = caller("layer_norm", "x", "weight", "bias")
_layer_norm_directly = direct.bind_op("fusedops::layer_norm")
_rms_norm = caller("rms_norm", "x", "weight")
_add_layer_norm: _ReturnsPair = caller("add_layer_norm", "x", "residual", "weight", "bias")
_add_rms_norm: _ReturnsPair = caller("add_rms_norm", "x", "residual", "weight")


def layer_norm(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    eps: float = LAYER_NORM_EPS,
    *,
    zero_centered_gamma: bool = False,
) -> Tensor:
    """Return ``(x - mean) / sqrt(variance + eps) * gamma + bias``.

    ``gamma`` is ``weight``, or with ``zero_centered_gamma`` it is ``1 + weight``, added in float32.
    """
    if not is_dynamo_compiling():  # eager's is one op too, so this can't afford caller's frame
        output = _layer_norm_directly(x, weight, bias, eps, zero_centered_gamma)
        if output is not NotImplemented:
            return output
    return _layer_norm(x, weight, bias, eps, zero_centered_gamma)


def rms_norm(
    x: Tensor, weight: Tensor, eps: float = RMS_NORM_EPS, *, zero_centered_gamma: bool = False
) -> Tensor:
    """Return ``x / sqrt(mean(x ** 2) + eps) * gamma``, with ``gamma`` as in `layer_norm`."""
    return _rms_norm(x, weight, eps, zero_centered_gamma)


def add_layer_norm(
    x: Tensor,
    residual: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    eps: float = LAYER_NORM_EPS,
    *,
    zero_centered_gamma: bool = False,
) -> tuple[Tensor, Tensor]:
    """Return ``layer_norm(x + residual)`` and ``x + residual``, from one kernel."""
    return _add_layer_norm(x, residual, weight, bias, eps, zero_centered_gamma)


def add_rms_norm(
    x: Tensor,
    residual: Tensor,
    weight: Tensor,
    eps: float = RMS_NORM_EPS,
    *,
    zero_centered_gamma: bool = False,
) -> tuple[Tensor, Tensor]:
    """Return ``rms_norm(x + residual)`` and ``x + residual``, from one kernel."""
    return _add_rms_norm(x, residual, weight, eps, zero_centered_gamma)


def _fake(
    x: Tensor,
    residual: Tensor | None,
    weight: Tensor,
    bias: Tensor | None,
    eps: float,
    centered: bool,
    zero_centered_gamma: bool,
) -> tuple[Tensor, ...]:
    rows = x.numel() // x.shape[-1] if x.shape[-1] else 0
    return (
        x.new_empty(x.shape),
        x.new_empty(0 if residual is None else x.shape),
        x.new_empty(rows if centered else 0, dtype=torch.float32),
        x.new_empty(rows, dtype=torch.float32),
    )


def _fake_backward(
    grad_output: Tensor,
    grad_sum: Tensor | None,
    x: Tensor,
    weight: Tensor,
    mean: Tensor | None,
    rstd: Tensor,
    has_bias: bool,
    centered: bool,
    zero_centered_gamma: bool,
) -> tuple[Tensor, ...]:
    width = x.shape[-1]
    return x.new_empty(x.shape), x.new_empty(width), x.new_empty(width if has_bias else 0)


register_fake("norm", _fake)
register_fake("norm_backward", _fake_backward)
