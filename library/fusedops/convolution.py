"""Convolution, bias and relu; on CUDA the convolution is a direct call to cuDNN."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from fusedops._calls import caller
from fusedops._operands import check_tensor
from fusedops._registration import register_fake

_conv2d_bias_relu = caller("conv2d_bias_relu", "x", "weight", "bias")


def conv2d_bias_relu(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
) -> Tensor:
    """Return ``relu(conv2d(x, weight, bias, ...))``, channels-last if ``x`` is.

    float32 uses TF32 when torch allows it for cuDNN, which it does by default.
    """
    check_tensor("conv2d_bias_relu", "x", x)
    if x.dim() == 3:
        return conv2d_bias_relu(x[None], weight, bias, stride, padding, dilation, groups)[0]
    geometry = as_pair("stride", stride), as_pair("padding", padding), as_pair("dilation", dilation)
    channels_last = _layout_of(x) == torch.channels_last
    return _conv2d_bias_relu(x, weight, bias, *geometry, groups, channels_last)


def _layout_of(x: Tensor) -> torch.memory_format:
    """By strides, which also tell for a crop and for an image of one channel.

    It returns no bool, because under torch.compile that would be symbolic.
    """
    strides = x.stride()
    if len(strides) == 4 and strides[1] == 1 and strides[2] > 1:
        return torch.channels_last
    return torch.contiguous_format


def as_pair(name: str, value: int | Sequence[int]) -> tuple[int, ...]:
    if isinstance(value, int):
        return value, value
    if isinstance(value, str):
        raise TypeError(f"fusedops.conv2d_bias_relu: {name} must be in pixels, not {value!r}")
    values: tuple[Any, ...] = tuple(value) if isinstance(value, (tuple, list)) else (value,)
    return values * 2 if len(values) == 1 else values


def _empty(like: Tensor, shape: Sequence[int], channels_last: bool) -> Tensor:
    layout = torch.channels_last if channels_last else torch.contiguous_format
    return torch.empty(shape, dtype=like.dtype, device=like.device, memory_format=layout)


def _fake(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    groups: int,
    channels_last: bool,
) -> Tensor:
    pixels = [
        (size + 2 * pad - spacing * (kernel - 1) - 1) // step + 1
        for size, kernel, step, pad, spacing in zip(
            x.shape[2:], weight.shape[2:], stride, padding, dilation
        )
    ]
    return _empty(x, (x.shape[0], weight.shape[0], *pixels), channels_last)


def _fake_backward(
    grad_output: Tensor,
    x: Tensor,
    weight: Tensor,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    groups: int,
    channels_last: bool,
    for_x: bool,
    for_weight: bool,
) -> tuple[Tensor, Tensor]:
    return (
        _empty(x, x.shape, channels_last) if for_x else x.new_empty(0),
        _empty(x, weight.shape, channels_last) if for_weight else x.new_empty(0),
    )


register_fake("conv2d_bias_relu", _fake)
register_fake("conv2d_backward", _fake_backward)
