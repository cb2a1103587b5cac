"""Refuses the operands for which the dispatcher would return a wrong result, not an error."""

from __future__ import annotations

from torch import Tensor


def check_operands(op: str, x: Tensor, bias: Tensor | None = None, **required: Tensor) -> None:
    operands = {"x": x, **required} if bias is None else {"x": x, **required, "bias": bias}
    for name, tensor in operands.items():
        if not isinstance(tensor, Tensor):
            raise TypeError(f"fusedops.{op}: {name} must be a tensor, not {type(tensor).__name__}")
        # One meta operand would send the call to the shape rule, which computes nothing.
        if tensor.device != x.device:
            raise ValueError(f"fusedops.{op}: {name} is on {tensor.device}, but x is on {x.device}")
