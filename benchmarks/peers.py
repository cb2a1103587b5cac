"""The ops as eager PyTorch, Liger-Kernel and quack compute them, called as fusedops' are."""

from __future__ import annotations

import importlib.metadata
import importlib.util
from collections.abc import Callable
from typing import Any, NamedTuple

import fusedops
import torch
from torch import Tensor
from torch.nn import functional

Function = Callable[..., Any]

HAS_LIGER = importlib.util.find_spec("liger_kernel") is not None
HAS_QUACK = importlib.util.find_spec("quack") is not None
LIGER_MAX_WIDTH = 65536  # it refuses wider rows
QUACK_MAX_BACKWARD_BYTES = 512 * 1024  # of a row

if HAS_LIGER:
    from liger_kernel.ops.fused_add_rms_norm import LigerFusedAddRMSNormFunction
    from liger_kernel.ops.layer_norm import LigerLayerNormFunction
    from liger_kernel.ops.rms_norm import LigerRMSNormFunction
if HAS_QUACK:
    from quack.rmsnorm import rmsnorm as quack_rmsnorm


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.layer_norm(x, weight.shape, weight, bias, 1e-5)


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return functional.rms_norm(x, weight.shape, weight, 1e-6)


def liger_layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return LigerLayerNormFunction.apply(x, weight, bias, 1e-5)


def liger_rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    in_place = False  # or each repeat would overwrite the next one's upstream gradient
    return LigerRMSNormFunction.apply(x, weight, 1e-6, 0.0, "llama", in_place)


def add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    total = x + residual
    return rms_norm(total, weight), total


def liger_add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    return LigerFusedAddRMSNormFunction.apply(x, residual, weight, 1e-6)


def quack_rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return quack_rmsnorm(x, weight, eps=1e-6)


def quack_add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    normed, total = quack_rmsnorm(x, weight, residual=residual, eps=1e-6, prenorm=True)
    return normed, total


class Op(NamedTuple):
    fused: Function
    eager: Function
    liger: Function | None = None
    quack: Function | None = None  # its LayerNorm has no autograd rule
    matrices: int = 1
    parameters: int = 1
    halves: int = 1  # how many times wider its operands are than its result

    def operand_shapes(self, rows: int, width: int) -> list[tuple[int, ...]]:
        return [(rows, width)] * self.matrices + [(width,)] * self.parameters

    def other_libraries(self, dtype: torch.dtype, width: int) -> dict[str, Function]:
        """Those that are installed, have this op and take such rows."""
        functions = {}
        if HAS_LIGER and self.liger and width <= LIGER_MAX_WIDTH:
            functions["Liger"] = self.liger
        if HAS_QUACK and self.quack and width * dtype.itemsize % 4 == 0:  # or it fails to compile
            functions["quack"] = self.quack
        return functions


def activation(name: str, function: Function, *, gated: bool = False) -> Op:
    """Liger's activations take no bias, so they are no peers."""

    def fused(x: Tensor, bias: Tensor) -> Tensor:
        return fusedops.bias_activation(x, bias, name)

    def eager(x: Tensor, bias: Tensor) -> Tensor:
        if not gated:
            return function(x + bias)
        left, right = (x + bias).chunk(2, dim=-1)
        return function(left) * right

    return Op(fused, eager, halves=2 if gated else 1)


NORMS = {
    "rms_norm": Op(fusedops.rms_norm, rms_norm, liger_rms_norm, quack_rms_norm),
    "layer_norm": Op(fusedops.layer_norm, layer_norm, liger_layer_norm, parameters=2),
}
ACTIVATIONS = {
    "gelu": activation("gelu", functional.gelu),
    "relu": activation("relu", functional.relu),
    "srelu": activation("srelu", lambda x: functional.relu(x).square()),
    "geglu": activation("geglu", functional.gelu, gated=True),
    "reglu": activation("reglu", functional.relu, gated=True),
    "swiglu": activation("swiglu", functional.silu, gated=True),
}
OPS = {
    **NORMS,
    "add_rms_norm": Op(
        fusedops.add_rms_norm, add_rms_norm, liger_add_rms_norm, quack_add_rms_norm, matrices=2
    ),
    **ACTIVATIONS,
}


def versions() -> str:
    liger = importlib.metadata.version("liger-kernel") if HAS_LIGER else "not installed"
    quack = importlib.metadata.version("quack-kernels") if HAS_QUACK else "not installed"
    nvcc = fusedops.build_info().nvcc
    return f"torch {torch.__version__}, nvcc {nvcc}, Liger {liger}, quack {quack}"
