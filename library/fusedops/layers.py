"""Transformer layers: this library's kernels around ATen's matrix products."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from fusedops._autocast import autocast_dtype, cast
from fusedops._extension import direct
from fusedops._operands import check_operands
from fusedops.activation import bias_activation
from fusedops.norm import LAYER_NORM_EPS, RMS_NORM_EPS, layer_norm, rms_norm

DEFAULT_EPS = {"layer_norm": LAYER_NORM_EPS, "rms_norm": RMS_NORM_EPS}


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return ``x @ weight.T + bias``. On CUDA, cuBLAS adds the bias in the product's epilogue."""
    if not is_dynamo_compiling():
        output = direct.linear(x, weight, bias)
        if output is not NotImplemented:
            return output
    check_operands("linear", {"x": x, "weight": weight, "bias": bias})
    dtype = autocast_dtype(x)
    if dtype is not None:
        x, weight, bias = cast(dtype, x, weight, bias)
    _check_linear(x, weight, bias)
    return torch.nn.functional.linear(x.contiguous(), weight, bias)


def layer_norm_linear(
    x: Tensor,
    norm_weight: Tensor,
    norm_bias: Tensor | None,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    normalization: str = "layer_norm",
    eps: float | None = None,
    zero_centered_gamma: bool = False,
) -> Tensor:
    """Return ``linear(norm(x))``. ``eps`` defaults to that of the chosen norm."""
    if normalization == "layer_norm":
        eps = LAYER_NORM_EPS if eps is None else eps
        x = layer_norm(x, norm_weight, norm_bias, eps, zero_centered_gamma=zero_centered_gamma)
    else:
        check_normalization(normalization)
        if norm_bias is not None:
            raise ValueError("fusedops: norm_bias must be None for normalization='rms_norm'")
        eps = RMS_NORM_EPS if eps is None else eps
        x = rms_norm(x, norm_weight, eps, zero_centered_gamma=zero_centered_gamma)
    return linear(x, weight, bias)


def layer_norm_mlp(
    x: Tensor,
    norm_weight: Tensor,
    norm_bias: Tensor | None,
    fc1_weight: Tensor,
    fc1_bias: Tensor | None,
    fc2_weight: Tensor,
    fc2_bias: Tensor | None = None,
    *,
    activation: str = "gelu",
    normalization: str = "layer_norm",
    eps: float | None = None,
    zero_centered_gamma: bool = False,
) -> Tensor:
    """Return ``fc2(activation(fc1(norm(x))))``. For a gated activation, fc1 is twice as wide."""
    hidden = layer_norm_linear(
        x,
        norm_weight,
        norm_bias,
        fc1_weight,
        normalization=normalization,
        eps=eps,
        zero_centered_gamma=zero_centered_gamma,
    )
    return linear(bias_activation(hidden, fc1_bias, activation), fc2_weight, fc2_bias)


def check_normalization(normalization: str) -> None:
    if normalization not in DEFAULT_EPS:
        raise ValueError(
            f"fusedops: unknown normalization {normalization!r}; "
            f"choose from {', '.join(DEFAULT_EPS)}"
        )


def _check_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> None:
    """ATen would broadcast a wrong bias, and its messages don't name the argument."""
    op = "fusedops.linear"
    if x.dtype not in (torch.float32, torch.float16, torch.bfloat16):
        raise TypeError(
            f"{op}: x has dtype {x.dtype}, but only float32, float16 and bfloat16 are supported"
        )
    for name, tensor in (("weight", weight), ("bias", bias)):
        if tensor is not None and tensor.dtype != x.dtype:
            raise TypeError(f"{op}: {name} has dtype {tensor.dtype}, but must have dtype {x.dtype}")
    if x.dim() == 0 or weight.dim() != 2 or weight.shape[1] != x.shape[-1]:
        raise ValueError(
            f"{op}: weight has shape {list(weight.shape)}, but must be [out_features, in_features] "
            f"for x of shape {list(x.shape)}"
        )
    if bias is not None and bias.shape != weight.shape[:1]:
        raise ValueError(
            f"{op}: bias has shape {list(bias.shape)}, but must have shape [{weight.shape[0]}]"
        )
