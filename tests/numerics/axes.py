"""What the suite varies, and how the combinations are named."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import pytest
import torch

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
NORMS = ("layer_norm", "rms_norm")
NORM_OPS = (*NORMS, "add_layer_norm", "add_rms_norm")
ACTIVATIONS = ("gelu", "relu", "srelu", "geglu", "reglu", "swiglu")
ROW_KERNELS = (*NORM_OPS, *ACTIVATIONS)
OPS = (*ROW_KERNELS, "linear", "layer_norm_linear", "layer_norm_mlp", "conv2d_bias_relu")


@dataclass(frozen=True)
class Model:
    hidden: int
    ffn: int
    sequence: int
    channels: int  # for the convolution, whose image is `pixels` square
    pixels: int


SMALL = Model(hidden=128, ffn=512, sequence=32, channels=8, pixels=9)
GPT_126M = Model(hidden=768, ffn=3072, sequence=128, channels=64, pixels=32)
GPT_126M_SHORT = Model(hidden=768, ffn=3072, sequence=16, channels=64, pixels=16)

_COMMON = {
    "dtype": DTYPES,
    "bias": {"bias": True, "nobias": False},
    "batch": {"batch1": 1, "batch2": 2},
}


def grid(without=(), **axes):
    """Parametrize by device, model, ``axes``, dtype, bias and batch.

    An axis is a sequence of names, or a dict from name to value. Every combination runs, except
    that on the CPU the large model runs a subset that holds every pair of values. ``without``
    lists sets of names that don't go together.
    """
    named = {axis: v if isinstance(v, dict) else dict(zip(v, v)) for axis, v in axes.items()}
    named.update(_COMMON)
    everything = [
        names
        for names in itertools.product(*named.values())
        if not any(clash.issubset(names) for clash in without)
    ]
    runs = [
        ("cpu", "small", SMALL, everything),
        ("cpu", "gpt126m", GPT_126M_SHORT, pairwise(everything)),
        ("cuda", "small", SMALL, everything),
        ("cuda", "gpt126m", GPT_126M, everything),
    ]
    parameters = [
        pytest.param(
            device,
            model,
            *(values[name] for values, name in zip(named.values(), names)),
            id="-".join((device, model_name, *names)),
            marks=[pytest.mark.gpu] if device == "cuda" else [],
        )
        for device, model_name, model, combinations in runs
        for names in combinations
    ]
    return pytest.mark.parametrize(("device", "model", *named), parameters)


def pairwise(combinations):
    """Greedily pick combinations until each pair of values has appeared together."""
    pairs = {c: set(itertools.combinations(enumerate(c), 2)) for c in combinations}
    missing, chosen = set().union(*pairs.values()), []
    while missing:
        chosen.append(max(combinations, key=lambda c: len(pairs[c] & missing)))
        missing -= pairs[chosen[-1]]
    return chosen
