"""LayerNorm and RMSNorm over the last dimension, with or without a residual add."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from fusedops._autocast import autocast_dtype, cast
from fusedops._extension import ops
from fusedops._operands import check_operands
from fusedops._registration import refuse_forward_mode, refuse_second_derivative, register

LAYER_NORM_EPS = 1e-5
RMS_NORM_EPS = 1e-6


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
    check_operands("layer_norm", x, bias, weight=weight)
    return _norm(x, None, weight, bias, eps, True, zero_centered_gamma)[0]


def rms_norm(
    x: Tensor, weight: Tensor, eps: float = RMS_NORM_EPS, *, zero_centered_gamma: bool = False
) -> Tensor:
    """Return ``x / sqrt(mean(x ** 2) + eps) * gamma``, with ``gamma`` as in `layer_norm`."""
    check_operands("rms_norm", x, weight=weight)
    return _norm(x, None, weight, None, eps, False, zero_centered_gamma)[0]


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
    check_operands("add_layer_norm", x, bias, residual=residual, weight=weight)
    return _norm(x, residual, weight, bias, eps, True, zero_centered_gamma)


def add_rms_norm(
    x: Tensor,
    residual: Tensor,
    weight: Tensor,
    eps: float = RMS_NORM_EPS,
    *,
    zero_centered_gamma: bool = False,
) -> tuple[Tensor, Tensor]:
    """Return ``rms_norm(x + residual)`` and ``x + residual``, from one kernel."""
    check_operands("add_rms_norm", x, residual=residual, weight=weight)
    return _norm(x, residual, weight, None, eps, False, zero_centered_gamma)


def _norm(
    x: Tensor,
    residual: Tensor | None,
    weight: Tensor,
    bias: Tensor | None,
    eps: float,
    centered: bool,
    zero_centered_gamma: bool,
) -> tuple[Tensor, Tensor]:
    refuse_forward_mode(x, residual, weight, bias)
    if autocast_dtype(x) is not None:
        x, residual, weight, bias = cast(torch.float32, x, residual, weight, bias)
    output, total, _, _ = ops.norm.default(
        x, residual, weight, bias, eps, centered, zero_centered_gamma
    )
    return output, total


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


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    x, residual, weight, bias, _, ctx.centered, ctx.zero_centered_gamma = inputs
    _, total, mean, rstd = output
    ctx.has_residual, ctx.has_bias = residual is not None, bias is not None
    ctx.save_for_backward(total if ctx.has_residual else x, weight, mean, rstd)
    ctx.mark_non_differentiable(mean, rstd, *([] if ctx.has_residual else [total]))
    ctx.set_materialize_grads(False)  # an unused sum shouldn't cost a tensor of zeros


def _backward(
    ctx: Any, grad_output: Tensor | None, grad_sum: Tensor | None, *_: Tensor | None
) -> tuple[Tensor | None, ...]:
    if not ctx.has_residual:
        grad_sum = None
    if grad_output is None:
        grad_x, grad_weight, grad_bias = grad_sum, None, None
    else:
        options = ctx.has_bias, ctx.centered, ctx.zero_centered_gamma
        grad_x, grad_weight, grad_bias = ops.norm_backward.default(
            grad_output, grad_sum, *ctx.saved_tensors, *options
        )
    grad_residual = grad_x if ctx.has_residual else None
    return grad_x, grad_residual, grad_weight, grad_bias if ctx.has_bias else None, None, None, None


def _fake_backward(
    grad_output: Tensor,
    grad_sum: Tensor | None,
    x: Tensor,
    weight: Tensor,
    mean: Tensor,
    rstd: Tensor,
    has_bias: bool,
    centered: bool,
    zero_centered_gamma: bool,
) -> tuple[Tensor, ...]:
    width = x.shape[-1]
    return x.new_empty(x.shape), x.new_empty(width), x.new_empty(width if has_bias else 0)


register("norm", fake=_fake, save=_save, backward=_backward)
register("norm_backward", fake=_fake_backward, backward=refuse_second_derivative)
