"""Each module is its function, applied to its parameters."""

import fusedops
import pytest
import torch
from numerics import cases
from numerics.axes import ACTIVATIONS, NORMS
from numerics.judge import assert_same_bits, differentiate, evaluate
from torch import nn
from torch.nn.utils import prune

NORM_OPTIONS = {"defaults": {}, "options": {"eps": 0.1, "zero_centered_gamma": True}}


def assert_module_computes(case, module, device):
    tensors = case.tensors(device, torch.float32)
    arguments = [tensors[name] for name in ("x", "residual") if name in tensors]
    # "norm.weight" is the function's norm_weight, and "linear.weight" its weight.
    parameters = {
        name: tensors[name.replace("linear.", "").replace(".", "_")]
        for name, _ in module.named_parameters()
    }
    for name, parameter in module.named_parameters():
        assert parameter.shape == parameters[name].shape, name
    outputs = torch.func.functional_call(module, parameters, tuple(arguments))
    actual = differentiate(outputs if isinstance(outputs, tuple) else (outputs,), tensors)
    assert_same_bits(actual, evaluate(case, device, torch.float32))


@pytest.mark.parametrize("options", NORM_OPTIONS.values(), ids=NORM_OPTIONS)
@pytest.mark.parametrize("prefix", ["", "add_"], ids=["alone", "residual"])
@pytest.mark.parametrize(
    ("norm", "module"), list(zip(NORMS, [fusedops.LayerNorm, fusedops.RMSNorm]))
)
def test_norm(device, norm, module, prefix, options):
    case = cases.norm(prefix + norm, (5, 48), **options)
    assert_module_computes(case, module(48, **options), device)


def test_bias_activation(device):
    case = cases.bias_activation("swiglu", (5, 24))
    assert_module_computes(case, fusedops.BiasActivation(48, "swiglu"), device)


def test_linear(device):
    assert_module_computes(cases.linear((5, 48), 40), fusedops.Linear(48, 40), device)


@pytest.mark.parametrize("bias", [True, False], ids=["bias", "nobias"])
@pytest.mark.parametrize("options", NORM_OPTIONS.values(), ids=NORM_OPTIONS)
@pytest.mark.parametrize("norm", NORMS)
def test_layer_norm_linear(device, norm, options, bias):
    module = fusedops.LayerNormLinear(48, 40, normalization=norm, bias=bias, **options)
    case = cases.layer_norm_linear(norm, (5, 48), 40, bias=bias, **options)
    assert_module_computes(case, module, device)


@pytest.mark.parametrize("bias", [True, False], ids=["bias", "nobias"])
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("norm", NORMS)
def test_layer_norm_mlp(device, norm, activation, bias):
    options = {"bias": bias, **NORM_OPTIONS["options"]}
    module = fusedops.LayerNormMLP(48, 64, normalization=norm, activation=activation, **options)
    case = cases.layer_norm_mlp(norm, activation, (5, 48), 64, **options)
    assert_module_computes(case, module, device)


def test_mlp_trains_a_weight_that_a_hook_computes():
    mlp = fusedops.LayerNormMLP(48, 64)
    prune.l1_unstructured(mlp.fc1, "weight", amount=0.5)
    for _ in range(2):
        mlp(cases.normal("x", (5, 48))).sum().backward()
    assert torch.equal(mlp.fc1.weight_orig.grad != 0, mlp.fc1.weight_mask != 0)


def test_conv2d_bias_relu(device):
    geometry = {"stride": 2, "padding": 1, "dilation": (1, 2), "groups": 2}
    case = cases.convolution((2, 4, 9, 9), 6, **geometry)
    assert_module_computes(case, fusedops.Conv2dBiasReLU(4, 6, 3, **geometry), device)


MODULES = {
    "LayerNorm": (8,),
    "RMSNorm": (8,),
    "BiasActivation": (8,),
    "Linear": (8, 8),
    "LayerNormLinear": (8, 8),
    "LayerNormMLP": (8, 8),
    "Conv2dBiasReLU": (8, 8, 3),
}


@pytest.mark.parametrize("name", MODULES)
def test_parameters_have_the_given_device_and_dtype(name):
    module = getattr(fusedops, name)(*MODULES[name], device="meta", dtype=torch.bfloat16)
    assert {(p.device.type, p.dtype) for p in module.parameters()} == {("meta", torch.bfloat16)}


@pytest.mark.parametrize("module", [fusedops.LayerNorm, fusedops.RMSNorm])
def test_zero_centered_gamma_starts_as_the_same_function(module):
    x = cases.normal("x", (5, 48))
    assert torch.equal(module(48, zero_centered_gamma=True)(x), module(48)(x))


def test_layer_norm_starts_with_the_state_of_torch_s():
    assert_same_bits(fusedops.LayerNorm(48).state_dict(), nn.LayerNorm(48).state_dict())


def test_build_info_names_this_torch():
    info = fusedops.build_info()
    assert torch.__version__.startswith(info.torch)
    assert info.nvcc.split(".")[0] == torch.version.cuda.split(".")[0]
    assert info.cudnn.split(".")[0] == info.cudnn_loaded.split(".")[0]
