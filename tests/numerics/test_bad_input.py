"""Each mistake raises an error that names it."""

import fusedops
import numpy
import pytest
import torch
from numerics import cases

OPERANDS = [
    ("layer_norm", "weight"),
    ("layer_norm", "bias"),
    ("rms_norm", "weight"),
    ("add_rms_norm", "residual"),
    ("swiglu", "bias"),
    ("linear", "weight"),
    ("linear", "bias"),
    ("conv2d_bias_relu", "weight"),
    ("conv2d_bias_relu", "bias"),
]


def call(op, device, **changes):
    """Calls an example of ``op``, with arguments replaced, or passed through a function."""
    case = cases.example(op)
    arguments = {**case.tensors(device, torch.float32), **case.options}
    for name, change in changes.items():
        arguments[name] = change(arguments[name]) if callable(change) else change
    return getattr(fusedops, case.op)(**arguments)


@pytest.mark.parametrize(("op", "name"), OPERANDS)
def test_wrong_shape(device, op, name):
    with pytest.raises(ValueError, match=f"{name} has shape .* but must"):
        call(op, device, **{name: lambda t: t[:1] if t.dim() == 1 else t[:, :1]})


@pytest.mark.parametrize(("op", "name"), OPERANDS)
def test_wrong_dtype(device, op, name):
    with pytest.raises(TypeError, match=f"{name} has dtype .* but must"):
        call(op, device, **{name: torch.Tensor.half})


@pytest.mark.gpu
@pytest.mark.parametrize(("home", "away"), [("cpu", "cuda"), ("cuda", "cpu")])
@pytest.mark.parametrize(("op", "name"), OPERANDS)
def test_wrong_device(op, name, home, away):
    with pytest.raises(ValueError, match=f"{name} is on {away}.* but x is on {home}"):
        call(op, home, **{name: lambda t: t.to(away)})


@pytest.mark.parametrize(("op", "name"), OPERANDS)
def test_operand_left_on_the_meta_device(device, op, name):
    with pytest.raises(ValueError, match=f"{name} is on meta, but x is on {device}"):
        call(op, device, **{name: lambda t: t.to("meta")})


@pytest.mark.parametrize(
    ("op", "name"), [("gelu", "x"), *(pair for pair in OPERANDS if pair[1] != "bias")]
)
def test_missing_operand(device, op, name):
    with pytest.raises(TypeError, match=f"{name} must be a tensor, not None"):
        call(op, device, **{name: None})


@pytest.mark.parametrize(("op", "name"), OPERANDS)
def test_operand_that_is_no_tensor(device, op, name):
    with pytest.raises(TypeError, match=f"{name} must be a tensor, not list"):
        call(op, device, **{name: torch.Tensor.tolist})


@pytest.mark.parametrize(
    ("op", "name", "usual", "unusual"),
    [
        ("layer_norm", "eps", 1.0, 1),
        ("rms_norm", "zero_centered_gamma", True, 1),
        ("conv2d_bias_relu", "stride", 2, [2]),
        ("conv2d_bias_relu", "padding", (1, 2), [1, numpy.int64(2)]),
    ],
)
def test_option_of_another_type_is_no_mistake(device, op, name, usual, unusual):
    assert torch.equal(call(op, device, **{name: unusual}), call(op, device, **{name: usual}))


def test_missing_operand_never_reaches_a_kernel(device):
    x = torch.ones(2, 8, device=device)
    with pytest.raises(TypeError, match="weight must be a tensor, not None"):
        torch.ops.fusedops.norm(x, None, None, None, 1e-5, True, False)
    with pytest.raises(TypeError, match="residual must be a tensor, not None"):
        torch.ops.fusedops.add_rms_norm(x, None, x[0], 1e-5, False)


@pytest.mark.parametrize("dtype", [torch.float64, torch.int32], ids=["fp64", "int32"])
@pytest.mark.parametrize("op", ["layer_norm", "gelu", "linear", "conv2d_bias_relu"])
def test_unsupported_dtype(device, op, dtype):
    with pytest.raises(TypeError, match="only float32, float16 and bfloat16"):
        call(op, device, x=lambda x: x.to(dtype))


MISTAKES = {
    "scalar": ("rms_norm", {"x": torch.sum}, "at least one dimension"),
    "negative_eps": ("layer_norm", {"eps": -1.0}, "eps must be zero or more"),
    "odd_gate": ("geglu", {"x": lambda x: x[..., 1:], "bias": None}, "must be even"),
    "activation": ("gelu", {"activation": "gelo"}, "unknown activation 'gelo'; choose from gelu"),
    "normalization": ("layer_norm_mlp", {"normalization": "batch"}, "unknown normalization"),
    "rms_bias": ("layer_norm_linear", {"normalization": "rms_norm"}, "norm_bias must be None"),
    "image_rank": ("conv2d_bias_relu", {"x": lambda x: x[0, 0]}, "batch, channels, height, width"),
    "stride": ("conv2d_bias_relu", {"stride": 0}, "stride must be one or two integers"),
    "padding": ("conv2d_bias_relu", {"padding": (1, 1, 1)}, "padding must be one or two integers"),
    "groups": ("conv2d_bias_relu", {"groups": 3}, "groups=3 must divide"),
    "kernel_too_big": ("conv2d_bias_relu", {"dilation": 9}, "the kernel spans 19 pixels"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_wrong_value(device, mistake):
    op, changes, message = MISTAKES[mistake]
    with pytest.raises(ValueError, match=message):
        call(op, device, **changes)


def test_an_empty_stride_is_refused_on_the_meta_device_too():
    with pytest.raises(ValueError, match="stride must be one or two integers"):
        call("conv2d_bias_relu", "meta", stride=())


@pytest.mark.parametrize("option", ["activation", "normalization"])
def test_module_refuses_an_unknown_name_when_built(option):
    with pytest.raises(ValueError, match=f"unknown {option} 'other'"):
        fusedops.LayerNormMLP(8, 8, **{option: "other"})
