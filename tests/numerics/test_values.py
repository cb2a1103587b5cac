"""Values that ordinary random inputs never reach."""

import math
from dataclasses import replace

import fusedops
import pytest
import torch
from numerics import cases
from numerics.axes import ACTIVATIONS, NORMS, OPS
from numerics.judge import differentiate, evaluate, in_float64
from numerics.plain import Plain

SPECIAL = {"nan": math.nan, "inf": math.inf, "-inf": -math.inf}


@pytest.mark.parametrize("width", [768, 1001])
def test_large_mean(check, width):
    case = cases.norm("layer_norm", (16, width)).with_inputs(x=cases.normal("x", (16, width), 1e3))
    check(replace(case, arithmetic=replace(case.arithmetic, condition=1e3)), torch.float32)


@pytest.mark.parametrize("options", [{}, {"eps": 1e-3}], ids=["default_eps", "given_eps"])
@pytest.mark.parametrize("op", NORMS)
def test_variance_as_small_as_eps(check, op, options, dtype):
    x = cases.normal("x", (16, 256), 0.0, 2e-3)
    check(cases.norm(op, x.shape, **options).with_inputs(x=x), dtype)


@pytest.mark.parametrize("options", [{}, {"eps": 1e-3}], ids=["default_eps", "given_eps"])
@pytest.mark.parametrize("norm", NORMS)
def test_layers_pass_eps_on(check, norm, options):
    x = cases.normal("x", (16, 48), 0.0, 2e-3)
    for case in (
        cases.layer_norm_linear(norm, x.shape, 40, **options),
        cases.layer_norm_mlp(norm, "gelu", x.shape, 64, **options),
    ):
        check(case.with_inputs(x=x), torch.float32)


@pytest.mark.parametrize("op", NORMS)
def test_rows_of_zeros(check, op, dtype):
    check(cases.norm(op, (4, 256)).with_inputs(x=torch.zeros(4, 256)), dtype)


def test_squares_that_underflow_without_eps_give_infinity(device):
    x = torch.full((1, 4), 1e-25, device=device)
    assert fusedops.rms_norm(x, torch.ones(4, device=device), eps=0.0).isposinf().all()


@pytest.mark.parametrize("width", [768, 1001])
def test_constant_rows_leave_only_the_bias(device, width, dtype):
    tensors = cases.norm("layer_norm", (4, width)).tensors(device, dtype)
    x = torch.tensor([[0.1], [3.3], [-1000.1], [12345.678]]).expand(4, width).to(tensors.pop("x"))
    assert torch.equal(fusedops.layer_norm(x, **tensors), tensors["bias"].expand(4, width))


@pytest.mark.parametrize("op", NORMS)
def test_squares_beyond_float16(check, op):
    x = cases.normal("x", (16, 256), 0.0, 1e3)
    check(cases.norm(op, x.shape).with_inputs(x=x), torch.float16)


@pytest.mark.parametrize("op", NORMS)
def test_gamma_offset_is_added_in_float32(device, op):
    # In bfloat16, 1 + 2^-9 would be 1.
    x = cases.normal("x", (16, 256)).to(device, torch.bfloat16)
    weight = torch.full_like(x[0], 2.0**-9)
    norm = getattr(fusedops, op)
    assert not torch.equal(norm(x, weight, zero_centered_gamma=True), norm(x, 1 + weight))


@pytest.mark.parametrize("op", NORMS)
def test_fused_add_equals_separate_add(device, op, dtype):
    tensors = cases.example(f"add_{op}").tensors(device, dtype)
    output, total = getattr(fusedops, f"add_{op}")(**tensors)
    assert torch.equal(total, tensors.pop("x") + tensors.pop("residual"))
    assert torch.equal(output, getattr(fusedops, op)(total, **tensors))


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activation_far_from_zero(check, activation):
    case = cases.bias_activation(activation, (64, 64), bias=False)
    check(case.with_inputs(x=case.inputs["x"] * 40), torch.float32)


@pytest.mark.parametrize("activation", ["relu", "srelu", "reglu"])
def test_exactly_on_the_kink(check, activation, dtype):
    case = cases.bias_activation(activation, (8, 64))
    x = case.inputs["x"].clone()
    x[::2] = -case.inputs["bias"]
    check(case.with_inputs(x=x), dtype)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=["fp16", "bf16"])
def test_every_16_bit_value_converts_as_in_torch(device, dtype):
    values = torch.arange(-(2**15), 2**15).to(torch.int16).view(dtype).to(device)
    # Sums and products of each value with these reach ties, subnormals and overflow.
    others = torch.tensor(
        [0, 1, -1.5, 2**-11, 2**-24, 3e-5, 0.3, 65504], dtype=dtype, device=device
    )
    x, other = values[:, None].expand(-1, len(others)), others.expand(len(values), -1)

    _, total = fusedops.add_rms_norm(x, other, others)
    torch.testing.assert_close(total, x + other, rtol=0, atol=0, equal_nan=True)
    product = fusedops.bias_activation(torch.cat([other.abs(), x], dim=1), None, "reglu")
    torch.testing.assert_close(product, other.abs() * x, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("special", SPECIAL)
@pytest.mark.parametrize("op", OPS)
def test_special_input_propagates_as_in_torch(device, op, special, dtype):
    case = cases.example(op)
    x = case.inputs["x"].clone()
    x[1, 2, 3] = SPECIAL[special]
    case = case.with_inputs(x=x)
    actual = evaluate(case, device, dtype)
    exact = in_float64(case.tensors(device, dtype))
    truth = differentiate(case.call(Plain(), exact), exact, rounded_to=dtype)

    def only_special(t):
        return torch.where(t.isfinite(), 0, t).to("cpu", torch.float64)

    torch.testing.assert_close(
        only_special(actual["output"]), only_special(truth["output"]), equal_nan=True
    )
    # Whether a gradient is NaN or infinite depends on the order of its terms, in torch too.
    for name, result in actual.items():
        assert torch.equal(result.isfinite().cpu(), truth[name].isfinite()), name


@pytest.mark.parametrize("special", SPECIAL)
@pytest.mark.parametrize("op", OPS)
def test_special_gradient_propagates_as_in_torch(device, op, special):
    """Loss scaling relies on this to notice an overflow."""
    case = cases.example(op)

    def finite_gradients(ops, tensors):
        output = case.call(ops, tensors)[0]
        upstream = torch.ones_like(output)
        upstream[1, 2, :8] = SPECIAL[special]
        leaves = {name: tensor for name, tensor in tensors.items() if tensor is not None}
        gradients = torch.autograd.grad(output, list(leaves.values()), upstream)
        return {name: gradient.isfinite().cpu() for name, gradient in zip(leaves, gradients)}

    tensors = case.tensors(device, torch.float32)
    expected = finite_gradients(Plain(), in_float64(tensors))
    assert not expected["x"].all()
    torch.testing.assert_close(finite_gradients(fusedops, tensors), expected)
