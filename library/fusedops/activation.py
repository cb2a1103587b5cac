"""A bias add and an activation in one kernel."""

from __future__ import annotations

from torch import Tensor

from fusedops._calls import caller
from fusedops._registration import register_fake

GATED_ACTIVATIONS = ("geglu", "reglu", "swiglu")
ACTIVATIONS = ("gelu", "relu", "srelu", *GATED_ACTIVATIONS)

_bias_activation = caller("bias_activation", "x", "bias")


def bias_activation(x: Tensor, bias: Tensor | None = None, activation: str = "gelu") -> Tensor:
    """Return ``activation(x + bias)``.

    A gated activation splits the last dimension in two, and returns ``f(first half) * second``.
    """
    return _bias_activation(x, bias, activation)


def _fake(x: Tensor, bias: Tensor | None, activation: str) -> Tensor:
    halves = 2 if activation in GATED_ACTIVATIONS else 1
    return x.new_empty((*x.shape[:-1], x.shape[-1] // halves))


def _fake_backward(
    grad_output: Tensor, x: Tensor, bias: Tensor | None, activation: str
) -> tuple[Tensor, Tensor]:
    return x.new_empty(x.shape), x.new_empty(0 if bias is None else x.shape[-1])


register_fake("bias_activation", _fake)
register_fake("bias_activation_backward", _fake_backward)
