"""Refuses the operands for which the dispatcher would return a wrong result, not an error."""

from __future__ import annotations

from torch import Tensor


def check_tensor(op: str, name: str, value: object) -> None:
    if not isinstance(value, Tensor):
        raise TypeError(f"fusedops.{op}: {name} must be a tensor, not {type(value).__name__}")


def check_operands(op: str, operands: dict[str, Tensor]) -> None:
    """``x`` comes first, and only ``bias`` may be None."""
    x = operands["x"]
    for name, tensor in operands.items():
        if name == "bias" and tensor is None:
            continue
        check_tensor(op, name, tensor)
        # One meta operand would send the call to the shape rule, which computes nothing.
        if tensor.device != x.device:
            raise ValueError(f"fusedops.{op}: {name} is on {tensor.device}, but x is on {x.device}")
