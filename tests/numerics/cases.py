"""One call of an op with its inputs, ready to run on fusedops or on plain PyTorch."""

from __future__ import annotations

import functools
import math
import zlib
from dataclasses import dataclass, field, replace
from typing import Any, Callable

import torch
from numerics.tolerance import Arithmetic, convolution_uses_tf32, matmul_uses_tf32

GATED = ("geglu", "reglu", "swiglu")


@dataclass(frozen=True)
class Case:
    op: str
    inputs: dict[str, torch.Tensor | None]  # by argument name: float32, on the CPU
    arithmetic: Arithmetic
    options: dict[str, Any] = field(default_factory=dict)
    # Says whether this op's products use TF32 on a device.
    uses_tf32: Callable[[str], bool] | None = None
    # Where rounding can change the sign of relu's argument: computes something with that sign.
    relu_input: Callable[[Any, dict], torch.Tensor] | None = None

    def tensors(self, device, dtype):
        """Fresh leaves."""
        return {
            name: None if value is None else value.to(device, dtype, copy=True).requires_grad_()
            for name, value in self.inputs.items()
        }

    def call(self, ops, tensors):
        outputs = getattr(ops, self.op)(**tensors, **self.options)
        return outputs if isinstance(outputs, tuple) else (outputs,)

    def with_inputs(self, **inputs):
        return replace(self, inputs={**self.inputs, **inputs})


@functools.lru_cache(maxsize=32)
def normal(name, shape, mean=0.0, deviation=1.0):
    """Random values that depend on the arguments alone, never on the order of the tests."""
    generator = torch.Generator().manual_seed(zlib.crc32(f"{name}{tuple(shape)}".encode()))
    return torch.randn(shape, generator=generator) * deviation + mean


def norm(op, shape, *, bias=True, zero_centered_gamma=False, **options):
    """``op`` is layer_norm or rms_norm, perhaps with add_ before it."""
    inputs = {"x": _activations(shape)}
    if op.startswith("add_"):
        inputs["residual"] = normal("residual", shape)
    inputs["weight"] = _gamma(shape[-1], zero_centered_gamma)
    if op.endswith("layer_norm"):
        inputs["bias"] = _bias("norm_bias", shape[-1], bias)
    arithmetic = Arithmetic(_longest_sum(shape), stored=int("residual" in inputs))
    return Case(op, inputs, arithmetic, {"zero_centered_gamma": zero_centered_gamma, **options})


def bias_activation(activation, shape, *, bias=True):
    """``shape`` is the output's. x + bias has the exact sign in float32, so there is no kink."""
    width = _input_width(activation, shape[-1])
    inputs = {"x": normal("x", (*shape[:-1], width), 0.0, 2.0), "bias": _bias("bias", width, bias)}
    arithmetic = Arithmetic(math.prod(shape[:-1]))
    return Case("bias_activation", inputs, arithmetic, {"activation": activation})


def linear(shape, features, *, bias=True):
    inputs = {
        "x": _activations(shape),
        "weight": _weight("weight", features, shape[-1]),
        "bias": _bias("bias", features, bias),
    }
    # ATen may round the product before it adds the bias.
    arithmetic = Arithmetic(_longest_sum(shape, features), stored=1, products=1)
    return Case("linear", inputs, arithmetic, uses_tf32=matmul_uses_tf32)


def layer_norm_linear(
    normalization, shape, features, *, bias=True, zero_centered_gamma=False, **options
):
    inputs = {
        **linear(shape, features, bias=bias).inputs,
        **_norm_parameters(normalization, shape[-1], bias, zero_centered_gamma),
    }
    options.update(normalization=normalization, zero_centered_gamma=zero_centered_gamma)
    arithmetic = Arithmetic(_longest_sum(shape, features), stored=2, products=1)
    return Case("layer_norm_linear", inputs, arithmetic, options, matmul_uses_tf32)


def layer_norm_mlp(
    normalization, activation, shape, ffn, *, bias=True, zero_centered_gamma=False, **options
):
    hidden, fc1_features = shape[-1], _input_width(activation, ffn)
    inputs = {
        "x": _activations(shape),
        **_norm_parameters(normalization, hidden, bias, zero_centered_gamma),
        "fc1_weight": _weight("fc1_weight", fc1_features, hidden),
        "fc1_bias": _bias("fc1_bias", fc1_features, bias),
        "fc2_weight": _weight("fc2_weight", hidden, ffn),
        "fc2_bias": _bias("fc2_bias", hidden, bias),
    }
    options.update(normalization=normalization, zero_centered_gamma=zero_centered_gamma)

    def relu_input(ops, t):
        # The ops are repeatable, so this is the very tensor that the MLP's activation reads.
        y = ops.layer_norm_linear(
            t["x"], t["norm_weight"], t["norm_bias"], t["fc1_weight"], **options
        )
        return (y + t["fc1_bias"] if bias else y)[..., :ffn]

    # The path to x's gradient stores norm, fc1, and the gradients of fc2, activation and fc1.
    arithmetic = Arithmetic(_longest_sum(shape, fc1_features), stored=5, products=3)
    return Case(
        "layer_norm_mlp",
        inputs,
        arithmetic,
        {**options, "activation": activation},
        matmul_uses_tf32,
        relu_input if activation in ("relu", "srelu", "reglu") else None,
    )


def convolution(shape, features, kernel=(3, 3), *, bias=True, **geometry):
    batch, channels, height, width = shape
    inputs = {
        "x": normal("x", shape),
        "weight": _weight("weight", features, channels // geometry.get("groups", 1), *kernel),
        "bias": _bias("bias", features, bias),
    }
    longest_sum = max(max(channels, features) * math.prod(kernel), batch * height * width)
    return Case(
        "conv2d_bias_relu",
        inputs,
        Arithmetic(longest_sum, stored=1, products=1),
        geometry,
        convolution_uses_tf32,
        lambda ops, tensors: ops.conv2d_bias_relu(**tensors, **geometry),
    )


def row_kernel(name, shape, **options):
    """A norm or an activation, by name."""
    build = norm if name.endswith("_norm") else bias_activation
    return build(name, shape, **options)


def example(name, leading=(2, 5)):
    """A small case of any op, for tests in which the op is not the point."""
    shape = (*leading, 48)
    if name == "linear":
        return linear(shape, 40)
    if name == "layer_norm_linear":
        return layer_norm_linear("layer_norm", shape, 40)
    if name == "layer_norm_mlp":
        return layer_norm_mlp("rms_norm", "swiglu", shape, 64)
    if name == "conv2d_bias_relu":
        return convolution((math.prod(leading), 8, 6, 7), 16, padding=1)
    return row_kernel(name, shape)


def _activations(shape):
    # Off centre, so that the two norms differ.
    return normal("x", shape, 0.5, 1.5)


def _gamma(width, zero_centered):
    return normal("gamma", (width,), 0.0 if zero_centered else 1.0, 0.25)


def _bias(name, width, wanted):
    return normal(name, (width,), 0.0, 0.5) if wanted else None


def _weight(name, *shape):
    return normal(name, shape, 0.0, max(math.prod(shape[1:]), 1) ** -0.5)


def _norm_parameters(normalization, width, bias, zero_centered_gamma):
    return {
        "norm_weight": _gamma(width, zero_centered_gamma),
        "norm_bias": _bias("norm_bias", width, bias and normalization == "layer_norm"),
    }


def _input_width(activation, width):
    return 2 * width if activation in GATED else width


def _longest_sum(shape, features=0):
    return max(shape[-1], math.prod(shape[:-1]), features)
