"""Autograd's corners, autocast, torch.compile and opcheck."""

import fusedops
import pytest
import torch
from numerics import cases
from numerics.axes import NORM_OPS, OPS
from numerics.judge import assert_same_bits, differentiate, evaluate


@pytest.mark.parametrize("op", ["add_layer_norm", "add_rms_norm"])
@pytest.mark.parametrize("used", [0, 1], ids=["output", "sum"])
def test_one_of_two_outputs_is_used(device, op, used):
    case = cases.example(op)
    tensors = case.tensors(device, torch.float32)
    outputs = case.call(fusedops, tensors)
    upstream = [torch.zeros_like(output) for output in outputs]
    upstream[used] = cases.normal("upstream", outputs[used].shape).to(device)
    inputs = tensors["x"], tensors["residual"]

    expected = torch.autograd.grad(outputs, inputs, upstream, retain_graph=True)
    actual = torch.autograd.grad(outputs[used], inputs, upstream[used])
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.parametrize("name", ["x", "weight", "bias"])
@pytest.mark.parametrize("op", ["layer_norm", "conv2d_bias_relu"])
def test_one_input_needs_a_gradient(device, op, name):
    case = cases.example(op)
    tensors = {key: t.detach() for key, t in case.tensors(device, torch.float32).items()}
    leaf = {name: tensors[name].requires_grad_()}
    actual = differentiate(case.call(fusedops, tensors), leaf)
    expected = evaluate(case, device, torch.float32)
    assert_same_bits(actual, {key: expected[key] for key in actual})


@pytest.mark.parametrize("op", ["layer_norm", "gelu", "conv2d_bias_relu"])
def test_second_derivative_is_refused(op):
    case = cases.example(op)
    tensors = case.tensors("cpu", torch.float32)
    (output,) = case.call(fusedops, tensors)
    (gradient,) = torch.autograd.grad(output.sum(), tensors["x"], create_graph=True)
    with pytest.raises(NotImplementedError, match="first derivatives only"):
        gradient.square().sum().backward()


@pytest.mark.parametrize("op", ["add_layer_norm", "rms_norm", "gelu", "conv2d_bias_relu"])
def test_forward_mode_is_refused(op):
    case = cases.example(op)
    x = case.inputs["x"]
    with pytest.raises(NotImplementedError, match="no forward-mode derivative"):
        torch.func.jvp(lambda x: case.call(fusedops, {**case.inputs, "x": x}), (x,), (x,))


def test_linear_keeps_the_forward_mode_of_aten():
    x, weight, _ = cases.example("linear").inputs.values()
    output, tangent = torch.func.jvp(lambda x: fusedops.linear(x, weight), (x,), (x,))
    assert torch.equal(tangent, output)


@pytest.mark.parametrize("low", [torch.float16, torch.bfloat16], ids=["fp16", "bf16"])
@pytest.mark.parametrize("op", [*NORM_OPS, "geglu", "linear", "conv2d_bias_relu"])
def test_autocast_equals_casting_by_hand(device, op, low):
    case = cases.example(op)
    tensors = case.tensors(device, torch.float32)
    with torch.autocast(device, low):
        outputs = case.call(fusedops, {**tensors, "x": tensors["x"].to(low)})

    working = torch.float32 if op in NORM_OPS else low
    cast = {name: t.to(working) for name, t in {**tensors, "x": tensors["x"].to(low)}.items()}
    expected = differentiate(case.call(fusedops, cast), tensors)
    assert_same_bits(differentiate(outputs, tensors), expected)


def test_autocast_trains_float32_parameters(device):
    layer = fusedops.LayerNormMLP(48, 64, activation="swiglu", device=device)
    with torch.autocast(device, torch.bfloat16):
        output = layer(cases.normal("x", (5, 48)).to(device))
    output.sum().backward()
    assert output.dtype == torch.bfloat16
    assert all(p.grad.dtype == torch.float32 and p.grad.any() for p in layer.parameters())


@pytest.fixture
def compile_whole():
    torch._dynamo.reset()
    return lambda function, **options: torch.compile(function, fullgraph=True, **options)


@pytest.mark.parametrize("op", ["add_layer_norm", "layer_norm_mlp", "conv2d_bias_relu"])
def test_compiles_with_dynamic_shapes(compile_whole, device, op):
    compiled = compile_whole(getattr(fusedops, op), backend="aot_eager", dynamic=True)
    for leading in [(2, 5), (3, 7)]:
        case = cases.example(op, leading)
        tensors = case.tensors(device, torch.float32)
        outputs = compiled(**tensors, **case.options)
        actual = differentiate(outputs if isinstance(outputs, tuple) else (outputs,), tensors)
        assert_same_bits(actual, evaluate(case, device, torch.float32))


def test_compiles_under_autocast(compile_whole, device):
    layer = fusedops.LayerNormMLP(48, 64, activation="geglu", device=device)
    x = cases.normal("x", (5, 48)).to(device)
    with torch.autocast(device, torch.bfloat16):
        assert torch.equal(compile_whole(layer, backend="aot_eager")(x), layer(x))


@pytest.mark.gpu  # on the CPU, Inductor spends longer probing its compiler than this suite takes
def test_compiles_with_inductor(compile_whole):
    def block(x, residual, weight, bias):
        normed, total = fusedops.add_layer_norm(x, residual, weight, bias)
        return fusedops.bias_activation(normed, bias, "swiglu"), total

    tensors = cases.example("add_layer_norm").tensors("cuda", torch.float32)
    actual = differentiate(compile_whole(block)(**tensors), tensors)
    assert_same_bits(actual, differentiate(block(**tensors), tensors))


RAW_CALLS = {
    "layer_norm": ("norm", lambda t: (t["x"], None, t["weight"], t["bias"], 1e-5, True, False)),
    "add_rms_norm": ("norm", lambda t: (*t.values(), None, 1e-6, False, True)),
    "gelu": ("bias_activation", lambda t: (t["x"], None, "gelu")),
    "swiglu": ("bias_activation", lambda t: (*t.values(), "swiglu")),
    "conv2d_bias_relu": ("conv2d_bias_relu", lambda t: (*t.values(), *[[1, 1]] * 3, 1, True)),
}


@pytest.mark.skipif(not hasattr(torch.library, "opcheck"), reason="opcheck starts at torch 2.4")
@pytest.mark.parametrize("op", RAW_CALLS)
def test_opcheck(device, op):
    name, arguments = RAW_CALLS[op]
    tensors = cases.example(op).tensors(device, torch.float32)
    results = torch.library.opcheck(getattr(torch.ops.fusedops, name).default, arguments(tensors))
    assert set(results.values()) == {"SUCCESS"}


@pytest.mark.parametrize("op", OPS)
def test_meta_tensors_get_the_real_shapes(op):
    case = cases.example(op)
    meta, real = (evaluate(case, device, torch.float16) for device in ("meta", "cpu"))
    for name in real:
        assert (meta[name].shape, meta[name].dtype) == (real[name].shape, real[name].dtype), name
