"""Mistakes that kernel authors make, as edits to files in library/. See plant_bugs.py."""

from __future__ import annotations

from typing import NamedTuple


class Edit(NamedTuple):
    file: str
    correct: str  # must occur exactly once
    wrong: str


def on_both_devices(file: str, correct: str, wrong: str) -> dict[str, Edit]:
    return dict.fromkeys(("cpu", "cuda"), Edit(file, correct, wrong))


ACTIVATION_MATH = "csrc/kernels/activation_math.h"
CPU_NORM = "csrc/kernels/cpu/norm.cpp"
CUDA_FORWARD = "csrc/kernels/cuda/norm_forward_steps.cuh"
CUDA_BACKWARD = "csrc/kernels/cuda/norm_backward.cu"
CUDA_MOMENTS = "csrc/kernels/cuda/norm_moments.cuh"
CUDA_TERMS = "csrc/kernels/cuda/norm_gradient_terms.cuh"

BUGS = {
    "wrong-eps": {
        "cpu": Edit(CPU_NORM, "variance + args.eps", "variance + 1e-5f"),
        "cuda": Edit(CUDA_FORWARD, "variance + args.eps", "variance + 1e-5f"),
    },
    "sample-variance": {
        "cpu": Edit(CPU_NORM, "variance + args.eps", "variance * width / (width - 1) + args.eps"),
        "cuda": Edit(
            CUDA_FORWARD, "width.divide(moments.squares)", "moments.squares / (args.width - 1)"
        ),
    },
    "one-pass-variance": {
        "cpu": Edit(CPU_NORM, "(x[i] - mean) * (x[i] - mean)", "x[i] * x[i] - mean * mean"),
        "cuda": Edit(CUDA_MOMENTS, "(x[i] - mean) * (x[i] - mean)", "x[i] * x[i] - mean * mean"),
    },
    "rounded-mean": {
        "cpu": Edit(CPU_NORM, "return estimate +", "return estimate + 0 *"),
        "cuda": Edit(CUDA_MOMENTS, "mean += correction;", ";"),
    },
    "dropped-tail": {
        "cpu": Edit(CPU_NORM, "i < end; ++i) block", "i < end - end % 8; ++i) block"),
        "cuda": Edit("csrc/kernels/cuda/row_share.cuh", "index < edge()", "index < edge() - 1"),
    },
    "dropped-partial-sums": {
        "cpu": Edit(
            "csrc/kernels/cpu/column_sums.h", "chunk < chunks_;", "chunk < chunks_ && chunk < 64;"
        ),
        "cuda": Edit(
            "csrc/kernels/cuda/sum_columns.cu", "row < count;", "row < count && row < 64;"
        ),
    },
    "low-precision-accumulation": {
        "cpu": Edit(
            CPU_NORM,
            "narrow(args.dtype, g, args.grad_input, offset, width);",
            "narrow(args.dtype, g, args.grad_input, offset, width);"
            "narrow(args.dtype, grad_weight, x, 0, width);"
            "widen(args.dtype, x, 0, width, grad_weight);",
        ),
        "cuda": Edit(
            CUDA_TERMS,
            "sums.grad_weight[i] += grad_output[i] * x_hat[i];",
            "sums.grad_weight[i] ="
            "Pack<T, 1>::narrow({sums.grad_weight[i] + grad_output[i] * x_hat[i]}).widen()[0];",
        ),
    },
    "truncated-bfloat16": {
        "cpu": Edit(
            "csrc/kernels/cpu/rows.cpp",
            "round_off<16>(bit_cast<uint32_t>(value))",
            "bit_cast<uint32_t>(value) >> 16",
        ),
        "cuda": Edit(
            "csrc/kernels/cuda/pack.cuh",
            "bit_cast<uint32_t>(__floats2bfloat162_rn(a, b))",
            "__float_as_uint(a) >> 16 | __float_as_uint(b) & 0xffff0000",
        ),
    },
    "missing-gradient-term": {
        "cpu": Edit(CPU_NORM, "g[i] - shift - x[i] * slope", "g[i] - x[i] * slope"),
        "cuda": Edit(CUDA_TERMS, "g[i] - shift - x_hat[i] * slope", "g[i] - x_hat[i] * slope"),
    },
    "missing-residual-gradient": {
        "cpu": Edit(CPU_NORM, "if (args.grad_sum)", "if (false)"),
        "cuda": Edit(CUDA_BACKWARD, "if (args.grad_sum) grad +=", "if (false) grad +="),
    },
    "gamma-not-offset-in-backward": {
        "cpu": Edit(CPU_NORM, "g[i] *= gamma[i]", "g[i] *= gamma[i] - args.gamma_offset"),
        "cuda": Edit(CUDA_TERMS, "g[i] + args.gamma_offset", "g[i]"),
    },
    "nan-from-sigmoid-overflow": on_both_devices(
        ACTIVATION_MATH,
        "reciprocal(1.0f + exponential(-x))",
        "exponential(x) / (1.0f + exponential(x))",
    ),
    "relu-swallows-nan": on_both_devices(
        ACTIVATION_MATH, "x <= 0.0f ? 0.0f : x;", "x > 0.0f ? x : 0.0f;"
    ),
    "gradient-at-the-kink": on_both_devices(
        ACTIVATION_MATH, "x <= 0.0f ? 0.0f : grad", "x < 0.0f ? 0.0f : grad"
    ),
    "tanh-gelu": on_both_devices(
        ACTIVATION_MATH,
        "x * cdf(x);",
        "0.5f * x * (1.0f + tanhf(0.79788456f * (x + 0.044715f * x * x * x)));",
    ),
    "eps-not-passed-on": on_both_devices("fusedops/layers.py", "eps=eps,", ""),
    "overflow-hidden-in-backward": on_both_devices(
        "csrc/ops/convolution_autograd.cpp",
        "(gradients[0], output, 0)",
        "(gradients[0].nan_to_num(0, 0, 0), output, 0)",
    ),
}
