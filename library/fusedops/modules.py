"""The ops as ``nn.Module``s, with the parameter names and initial values of torch's own."""

# torch is not installed where this is type-checked.
# mypy: allow-subclassing-any

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from fusedops.activation import ACTIVATIONS, GATED_ACTIVATIONS, bias_activation
from fusedops.convolution import as_pair, conv2d_bias_relu
from fusedops.layers import DEFAULT_EPS, check_normalization, linear
from fusedops.norm import (
    LAYER_NORM_EPS,
    RMS_NORM_EPS,
    add_layer_norm,
    add_rms_norm,
    layer_norm,
    rms_norm,
)


class _Norm(nn.Module):
    def __init__(
        self,
        width: int,
        eps: float,
        bias: bool,
        zero_centered_gamma: bool,
        device: torch.device | str | None,
        dtype: torch.dtype | None,
    ) -> None:
        super().__init__()
        self.eps = eps
        self.zero_centered_gamma = zero_centered_gamma
        self.weight = nn.Parameter(torch.empty(width, device=device, dtype=dtype))
        self.register_parameter(
            "bias", nn.Parameter(torch.empty_like(self.weight)) if bias else None
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.constant_(self.weight, 0.0 if self.zero_centered_gamma else 1.0)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def extra_repr(self) -> str:
        return f"{len(self.weight)}, eps={self.eps}, zero_centered_gamma={self.zero_centered_gamma}"


class LayerNorm(_Norm):
    """`layer_norm`; or, when called with a residual, `add_layer_norm`."""

    def __init__(
        self,
        width: int,
        eps: float = LAYER_NORM_EPS,
        *,
        bias: bool = True,
        zero_centered_gamma: bool = False,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(width, eps, bias, zero_centered_gamma, device, dtype)

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor | tuple[Tensor, Tensor]:
        weight, bias, zero_centered = self.weight, self.bias, self.zero_centered_gamma
        if residual is None:
            return layer_norm(x, weight, bias, self.eps, zero_centered_gamma=zero_centered)
        return add_layer_norm(
            x, residual, weight, bias, self.eps, zero_centered_gamma=zero_centered
        )


class RMSNorm(_Norm):
    """`rms_norm`; or, when called with a residual, `add_rms_norm`."""

    def __init__(
        self,
        width: int,
        eps: float = RMS_NORM_EPS,
        *,
        zero_centered_gamma: bool = False,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(width, eps, False, zero_centered_gamma, device, dtype)

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor | tuple[Tensor, Tensor]:
        weight, zero_centered = self.weight, self.zero_centered_gamma
        if residual is None:
            return rms_norm(x, weight, self.eps, zero_centered_gamma=zero_centered)
        return add_rms_norm(x, residual, weight, self.eps, zero_centered_gamma=zero_centered)


class BiasActivation(nn.Module):
    """`bias_activation` with a learnt bias. ``width`` is the input's."""

    def __init__(
        self,
        width: int,
        activation: str = "gelu",
        *,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        _check_activation(activation)
        self.activation = activation
        self.bias = nn.Parameter(torch.zeros(width, device=device, dtype=dtype))

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.bias)

    def forward(self, x: Tensor) -> Tensor:
        return bias_activation(x, self.bias, self.activation)

    def extra_repr(self) -> str:
        return f"{len(self.bias)}, activation={self.activation!r}"


class Linear(nn.Linear):
    """`linear`, with the constructor of ``nn.Linear``."""

    def forward(self, x: Tensor, *, add_bias: bool = True) -> Tensor:
        return linear(x, self.weight, self.bias if add_bias else None)


class LayerNormLinear(nn.Module):
    """`layer_norm_linear`, as the submodules ``norm`` and ``linear``."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        *,
        bias: bool = True,
        normalization: str = "layer_norm",
        eps: float | None = None,
        zero_centered_gamma: bool = False,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.norm = _norm(normalization, in_features, eps, bias, zero_centered_gamma, device, dtype)
        self.linear = Linear(in_features, out_features, bias, device, dtype)

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(self.norm(x))


class LayerNormMLP(nn.Module):
    """`layer_norm_mlp`, as the submodules ``norm``, ``fc1`` and ``fc2``."""

    def __init__(
        self,
        hidden_size: int,
        ffn_hidden_size: int,
        *,
        activation: str = "gelu",
        bias: bool = True,
        normalization: str = "layer_norm",
        eps: float | None = None,
        zero_centered_gamma: bool = False,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        _check_activation(activation)
        self.activation = activation
        halves = 2 if activation in GATED_ACTIVATIONS else 1
        self.norm = _norm(normalization, hidden_size, eps, bias, zero_centered_gamma, device, dtype)
        self.fc1 = Linear(hidden_size, halves * ffn_hidden_size, bias, device, dtype)
        self.fc2 = Linear(ffn_hidden_size, hidden_size, bias, device, dtype)

    def forward(self, x: Tensor) -> Tensor:
        # fc1's bias goes to the activation kernel, whose backward pass sums its gradient for free.
        hidden = self.fc1(self.norm(x), add_bias=False)
        return self.fc2(bias_activation(hidden, self.fc1.bias, self.activation))

    def extra_repr(self) -> str:
        return f"activation={self.activation!r}"


class Conv2dBiasReLU(nn.Conv2d):
    """`conv2d_bias_relu`, with the parameters of ``nn.Conv2d``."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | Sequence[int],
        stride: int | Sequence[int] = 1,
        padding: int | Sequence[int] = 0,
        dilation: int | Sequence[int] = 1,
        groups: int = 1,
        bias: bool = True,
        *,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        geometry = kernel_size, stride, as_pair("padding", padding), dilation, groups
        super().__init__(in_channels, out_channels, *geometry, bias, device=device, dtype=dtype)

    def forward(self, x: Tensor) -> Tensor:
        geometry = self.stride, self.padding, self.dilation, self.groups
        return conv2d_bias_relu(x, self.weight, self.bias, *geometry)


def _norm(
    normalization: str,
    width: int,
    eps: float | None,
    bias: bool,
    zero_centered_gamma: bool,
    device: torch.device | str | None,
    dtype: torch.dtype | None,
) -> _Norm:
    check_normalization(normalization)
    eps = DEFAULT_EPS[normalization] if eps is None else eps
    if normalization == "rms_norm":
        return RMSNorm(
            width, eps, zero_centered_gamma=zero_centered_gamma, device=device, dtype=dtype
        )
    return LayerNorm(
        width, eps, bias=bias, zero_centered_gamma=zero_centered_gamma, device=device, dtype=dtype
    )


def _check_activation(activation: str) -> None:
    if activation not in ACTIVATIONS:
        raise ValueError(
            f"fusedops: unknown activation {activation!r}; choose from {', '.join(ACTIVATIONS)}"
        )
