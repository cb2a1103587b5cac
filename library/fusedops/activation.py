"""A bias add and an activation in one kernel."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from fusedops._autocast import autocast_dtype, cast
from fusedops._extension import ops
from fusedops._operands import check_operands
from fusedops._registration import refuse_forward_mode, refuse_second_derivative, register

GATED_ACTIVATIONS = ("geglu", "reglu", "swiglu")
ACTIVATIONS = ("gelu", "relu", "srelu", *GATED_ACTIVATIONS)


def bias_activation(x: Tensor, bias: Tensor | None = None, activation: str = "gelu") -> Tensor:
    """Return ``activation(x + bias)``.

    A gated activation splits the last dimension in two, and returns ``f(first half) * second``.
    """
    check_operands("bias_activation", x, bias)
    refuse_forward_mode(x, bias)
    if autocast_dtype(x) is not None:
        (bias,) = cast(x.dtype, bias)
    return ops.bias_activation.default(x, bias, activation)


def _fake(x: Tensor, bias: Tensor | None, activation: str) -> Tensor:
    halves = 2 if activation in GATED_ACTIVATIONS else 1
    return x.new_empty((*x.shape[:-1], x.shape[-1] // halves))


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, bias, ctx.activation = inputs
    ctx.save_for_backward(x, bias)


def _backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
    x, bias = ctx.saved_tensors
    grad_x, grad_bias = ops.bias_activation_backward.default(grad_output, x, bias, ctx.activation)
    return grad_x, None if bias is None else grad_bias, None


def _fake_backward(
    grad_output: Tensor, x: Tensor, bias: Tensor | None, activation: str
) -> tuple[Tensor, Tensor]:
    return x.new_empty(x.shape), x.new_empty(0 if bias is None else x.shape[-1])


register("bias_activation", fake=_fake, save=_save, backward=_backward)
register("bias_activation_backward", fake=_fake_backward, backward=refuse_second_derivative)
