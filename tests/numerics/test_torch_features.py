"""Autograd's corners, autocast, subclasses, modes, tracers, torch.compile and opcheck."""

from contextlib import nullcontext

import fusedops
import pytest
import torch
from numerics import cases
from numerics.axes import NORM_OPS, OPS
from numerics.judge import assert_same_bits, differentiate, evaluate
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.overrides import TorchFunctionMode
from torch.utils.checkpoint import checkpoint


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


@pytest.mark.parametrize("op", ["layer_norm", "conv2d_bias_relu"])
def test_batched_gradients_equal_a_loop(device, op):
    case = cases.example(op)
    tensors = case.tensors(device, torch.float32)
    (output,) = case.call(fusedops, tensors)
    upstream = cases.normal("upstream", (2, *output.shape)).to(device)

    def grad_x(grad, **options):
        return torch.autograd.grad(output, tensors["x"], grad, retain_graph=True, **options)[0]

    expected = torch.stack([grad_x(grad) for grad in upstream])
    assert torch.equal(grad_x(upstream, is_grads_batched=True), expected)


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_only_the_gradient_of_the_sum_is_batched():
    case = cases.example("add_rms_norm")
    tensors = case.tensors("cpu", torch.float32)
    outputs = case.call(fusedops, tensors)
    upstream = cases.normal("upstream", (2, *outputs[1].shape))

    def grad_x(grad_sum):
        gradients = upstream[0], grad_sum
        return torch.autograd.grad(outputs, tensors["x"], gradients, retain_graph=True)[0]

    expected = torch.stack([grad_x(grad) for grad in upstream])
    assert torch.equal(torch.vmap(grad_x)(upstream), expected)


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
    if not torch._dynamo.is_dynamo_supported():
        pytest.skip("this torch has no torch.compile for this Python")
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
    "rms_norm": ("rms_norm", lambda t: (*t.values(), 1e-6, False)),
    "add_layer_norm": ("add_layer_norm", lambda t: (*t.values(), 1e-5, True)),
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


WATCHED_OPS = ["layer_norm", "add_rms_norm", "swiglu", "linear", "conv2d_bias_relu"]


def as_function(case):
    """The case as a function of its tensors by position, which every tracer can take."""
    return lambda *tensors: case.call(fusedops, dict(zip(case.inputs, tensors)))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("op", OPS)
def test_output_is_the_same_when_nothing_is_recorded(device, op, mode):
    case = cases.example(op)
    tensors = case.tensors(device, torch.float32)
    with mode():
        outputs = case.call(fusedops, tensors)
    assert not any(output.requires_grad for output in outputs)
    torch.testing.assert_close(outputs, case.call(fusedops, tensors), rtol=0, atol=0)


class Marked(torch.Tensor):
    pass


@pytest.mark.parametrize("op", WATCHED_OPS)
def test_subclass_of_any_operand_is_kept(device, op):
    case = cases.example(op)
    expected = evaluate(case, device, torch.float32)
    for name in case.inputs:
        tensors = case.tensors(device, torch.float32)
        outputs = case.call(fusedops, {**tensors, name: tensors[name].as_subclass(Marked)})
        assert {type(output) for output in outputs} == {Marked}, name
        plain = tuple(output.as_subclass(torch.Tensor) for output in outputs)
        assert_same_bits(differentiate(plain, tensors), expected)


class FunctionLog(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_function__(self, function, types, arguments=(), options=None):
        self.names.append(str(function))
        return function(*arguments, **(options or {}))


@pytest.mark.parametrize("op", WATCHED_OPS)
def test_function_mode_sees_the_call(op):
    case = cases.example(op)
    with FunctionLog() as log:
        case.call(fusedops, case.inputs)
    assert sum(case.op in name for name in log.names) == 1


@pytest.mark.parametrize("op", ["layer_norm", "conv2d_bias_relu"])
def test_backward_of_an_untraced_call_can_be_traced(op):
    case = cases.example(op)
    tensors = case.tensors("cpu", torch.float32)
    (output,) = case.call(fusedops, tensors)

    def grad_x(grad):
        return torch.autograd.grad(output, tensors["x"], grad, retain_graph=True)[0]

    graph = make_fx(grad_x)(torch.ones_like(output))
    upstream = cases.normal("upstream", output.shape)
    assert torch.equal(graph(upstream), grad_x(upstream))


@pytest.mark.parametrize("mode", ["real", "fake"])
@pytest.mark.parametrize("op", WATCHED_OPS)
def test_traced_forward_and_backward_replay_on_new_input(device, op, mode):
    case = cases.example(op)

    def step(*tensors):
        outputs = as_function(case)(*tensors)
        return *outputs, *torch.autograd.grad(outputs, tensors, [y.detach() for y in outputs])

    graph = make_fx(step, tracing_mode=mode)(*case.tensors(device, torch.float32).values())
    tensors = case.with_inputs(x=-case.inputs["x"]).tensors(device, torch.float32).values()
    torch.testing.assert_close(graph(*tensors), step(*tensors), rtol=0, atol=0)


@pytest.mark.filterwarnings("ignore:There is a performance drop")
@pytest.mark.parametrize("op", WATCHED_OPS)
def test_vmap_equals_a_loop(op):
    function = as_function(cases.example(op))
    x, *others = cases.example(op).inputs.values()
    batched = torch.vmap(lambda x: function(x, *others)[0])(torch.stack([x, -x]))
    torch.testing.assert_close(batched, torch.stack([function(x, *others)[0] for x in (x, -x)]))


@pytest.mark.parametrize("op", WATCHED_OPS)
def test_checkpoint_changes_no_bit(device, op):
    case = cases.example(op)
    tensors = case.tensors(device, torch.float32)
    outputs = checkpoint(as_function(case), *tensors.values(), use_reentrant=False)
    assert_same_bits(differentiate(outputs, tensors), evaluate(case, device, torch.float32))


@pytest.mark.parametrize("op", WATCHED_OPS)
def test_error_in_a_saved_tensor_hook_reaches_the_caller(op):
    def refuse(tensor):
        raise KeyError("from the hook")

    case = cases.example(op)
    hooks = torch.autograd.graph.saved_tensors_hooks(refuse, refuse)
    with hooks, pytest.raises(KeyError, match="from the hook"):
        case.call(fusedops, case.tensors("cpu", torch.float32))


@pytest.mark.parametrize("op", ["layer_norm", "gelu", "conv2d_bias_relu"])
def test_input_changed_before_backward_is_noticed(op):
    case = cases.example(op)
    tensors = case.tensors("cpu", torch.float32)
    (output,) = case.call(fusedops, tensors)
    tensors["x"].detach().neg_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        output.sum().backward()


@pytest.mark.parametrize("op", ["add_layer_norm", "gelu", "conv2d_bias_relu"])
def test_tangent_of_any_operand_is_refused_without_grad_mode(op):
    case = cases.example(op)
    for name, tensor in case.inputs.items():
        with torch.no_grad(), forward_ad.dual_level():
            tensors = {**case.inputs, name: forward_ad.make_dual(tensor, tensor)}
            with pytest.raises(NotImplementedError, match="no forward-mode derivative"):
                case.call(fusedops, tensors)


@pytest.mark.parametrize("op", ["layer_norm", "swiglu", "conv2d_bias_relu"])
def test_compiles_under_autocast_for_inference(compile_whole, device, op):
    case = cases.example(op)
    x, *others = case.tensors(device, torch.float32).values()
    compiled = compile_whole(getattr(fusedops, case.op), backend="aot_eager")
    with torch.inference_mode(), torch.autocast(device, torch.bfloat16):
        actual = compiled(x.bfloat16(), *others, **case.options)
        (expected,) = as_function(case)(x.bfloat16(), *others)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.skipif(torch.__version__ < "2.4", reason="it takes C++ derivatives from torch 2.4")
def test_compiled_autograd_changes_no_bit(compile_whole, device):
    from torch._dynamo import compiled_autograd

    examples = [cases.example(op) for op in ("add_layer_norm", "swiglu", "conv2d_bias_relu")]

    def gradients(backward_mode):
        inputs = [case.tensors(device, torch.float32) for case in examples]
        loss = sum(y.sum() for case, t in zip(examples, inputs) for y in case.call(fusedops, t))
        with backward_mode:
            loss.backward()
        return [tensor.grad for tensors in inputs for tensor in tensors.values()]

    enable = getattr(compiled_autograd, "_enable", None) or compiled_autograd.enable
    actual = gradients(enable(lambda graph: compile_whole(graph, backend="aot_eager")))
    torch.testing.assert_close(actual, gradients(nullcontext()), rtol=0, atol=0)
