"""Fused kernels for PyTorch, on CUDA and the CPU. The names in ``__all__`` are the public API."""

from fusedops._extension import BuildInfo, build_info
from fusedops.activation import ACTIVATIONS, bias_activation
from fusedops.convolution import conv2d_bias_relu
from fusedops.layers import layer_norm_linear, layer_norm_mlp, linear
from fusedops.modules import (
    BiasActivation,
    Conv2dBiasReLU,
    LayerNorm,
    LayerNormLinear,
    LayerNormMLP,
    Linear,
    RMSNorm,
)
from fusedops.norm import add_layer_norm, add_rms_norm, layer_norm, rms_norm

__all__ = [
    "ACTIVATIONS",
    "BiasActivation",
    "BuildInfo",
    "Conv2dBiasReLU",
    "LayerNorm",
    "LayerNormLinear",
    "LayerNormMLP",
    "Linear",
    "RMSNorm",
    "add_layer_norm",
    "add_rms_norm",
    "bias_activation",
    "build_info",
    "conv2d_bias_relu",
    "layer_norm",
    "layer_norm_linear",
    "layer_norm_mlp",
    "linear",
    "rms_norm",
]
