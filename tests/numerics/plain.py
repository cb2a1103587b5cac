"""The fusedops API in plain PyTorch: in float64 the truth, in another dtype the yardstick."""

from __future__ import annotations

import torch
from torch.nn import functional


class _ReluWithGivenSides(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, positive):
        ctx.save_for_backward(positive)
        return x.relu()

    @staticmethod
    def backward(ctx, grad):
        return torch.where(ctx.saved_tensors[0], grad, 0), None


class Plain:
    """``positive``, if given, says on which side of its kink relu is differentiated."""

    def __init__(self, positive=None):
        self.positive = positive

    def relu(self, x):
        if self.positive is None:
            return x.relu()
        return _ReluWithGivenSides.apply(x, self.positive.to(x.device))

    def layer_norm(self, x, weight, bias=None, eps=1e-5, *, zero_centered_gamma=False):
        gamma = 1 + weight if zero_centered_gamma else weight
        if x.dtype != torch.float64:
            return functional.layer_norm(x, x.shape[-1:], gamma, bias, eps)
        # The truth is the definition, so that it shares no code with the yardstick.
        y = _unit_rms(x - x.mean(-1, keepdim=True), eps) * gamma
        return y if bias is None else y + bias

    def rms_norm(self, x, weight, eps=1e-6, *, zero_centered_gamma=False):
        gamma = 1 + weight if zero_centered_gamma else weight
        if x.dtype == torch.float64:
            return _unit_rms(x, eps) * gamma
        if hasattr(functional, "rms_norm"):  # from torch 2.4
            return functional.rms_norm(x, x.shape[-1:], gamma, eps)
        return _unit_rms(x.float(), eps).to(x.dtype) * gamma

    def add_layer_norm(self, x, residual, *args, **options):
        total = x + residual
        return self.layer_norm(total, *args, **options), total

    def add_rms_norm(self, x, residual, *args, **options):
        total = x + residual
        return self.rms_norm(total, *args, **options), total

    def bias_activation(self, x, bias=None, activation="gelu"):
        x = x if bias is None else x + bias
        if activation == "srelu":
            return self.relu(x).square()
        if activation in ("gelu", "relu"):
            return functional.gelu(x) if activation == "gelu" else self.relu(x)
        gate = {"geglu": functional.gelu, "reglu": self.relu, "swiglu": functional.silu}[activation]
        half = x.shape[-1] // 2
        return gate(x[..., :half]) * x[..., half:]

    def linear(self, x, weight, bias=None):
        return functional.linear(x, weight, bias)

    def layer_norm_linear(
        self, x, norm_weight, norm_bias, weight, bias=None, *, normalization, **options
    ):
        if normalization == "rms_norm":
            return self.linear(self.rms_norm(x, norm_weight, **options), weight, bias)
        return self.linear(self.layer_norm(x, norm_weight, norm_bias, **options), weight, bias)

    def layer_norm_mlp(
        self,
        x,
        norm_weight,
        norm_bias,
        fc1_weight,
        fc1_bias,
        fc2_weight,
        fc2_bias=None,
        *,
        activation,
        **options,
    ):
        hidden = self.layer_norm_linear(x, norm_weight, norm_bias, fc1_weight, fc1_bias, **options)
        return self.linear(self.bias_activation(hidden, None, activation), fc2_weight, fc2_bias)

    def conv2d_bias_relu(self, x, weight, bias=None, **geometry):
        return self.relu(functional.conv2d(x, weight, bias, **geometry))


def _unit_rms(x, eps):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + eps)
