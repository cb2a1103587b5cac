"""Repeatability, threads, streams, devices and CUDA graphs."""

import fusedops
import pytest
import torch
from numerics import cases
from numerics.axes import OPS, ROW_KERNELS
from numerics.judge import assert_same_bits, evaluate

MANY_ROWS = (3, 500)


@pytest.mark.parametrize("op", OPS)
def test_repeatable(device, op):
    case = cases.example(op, MANY_ROWS)
    first = evaluate(case, device, torch.float32)
    for _ in range(2):
        assert_same_bits(evaluate(case, device, torch.float32), first)


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.mark.parametrize("op", ROW_KERNELS)
def test_thread_count_changes_no_bit(set_threads, op):
    case = cases.example(op, MANY_ROWS)
    set_threads(1)
    alone = evaluate(case, "cpu", torch.float32)
    set_threads(3)
    assert_same_bits(evaluate(case, "cpu", torch.float32), alone)


def step(case, tensors):
    """Forward and backward, with nothing that waits for the GPU."""
    outputs = case.call(fusedops, tensors)
    leaves = [tensor for tensor in tensors.values() if tensor is not None]
    gradients = torch.autograd.grad(outputs, leaves, [output.detach() for output in outputs])
    return dict(enumerate(t.detach() for t in (*outputs, *gradients)))


@pytest.mark.gpu
@pytest.mark.parametrize("op", OPS)
def test_runs_on_the_current_stream(op):
    case = cases.example(op)
    expected = step(case, case.tensors("cuda", torch.float32))
    with torch.cuda.stream(torch.cuda.Stream()):
        tensors = case.tensors("cuda", torch.float32)
        tensors["x"].detach().neg_()
        step(case, tensors)  # so that no allocation below has to wait for the device
        torch.cuda._sleep(20_000_000)
        tensors["x"].detach().neg_()  # a kernel on any other stream would not wait for this
        actual = step(case, tensors)
    torch.cuda.synchronize()
    assert_same_bits(actual, expected)


@pytest.mark.gpu
@pytest.mark.parametrize("op", OPS)
def test_cuda_graph_replays_on_new_input(op):
    assert_graph_replays(cases.example(op))


@pytest.mark.gpu
@pytest.mark.parametrize(
    "shape", [(2, 40001), (3, 300000), (17, 300001)], ids=["cluster", "by_columns", "two_passes"]
)
def test_cuda_graph_replays_split_rows(shape):
    assert_graph_replays(cases.norm("add_layer_norm", shape))


@pytest.mark.gpu
@pytest.mark.parametrize(
    "shape",
    [
        (1, 768),
        (3, 1001),
        (300, 264),
        (601, 1001),
        (3, 40001),
        (2, 300000),
        (17, 300001),
        (2100, 4096),
    ],
    ids=lambda shape: "{}x{}".format(*shape),
)
def test_cuda_graph_of_kernels_that_feed_one_another(shape):
    """A kernel may start before the previous one has ended, and does so in a graph."""
    tensors = cases.norm("layer_norm", shape).tensors("cuda", torch.bfloat16)

    def chain(pause):
        x, parameters = tensors["x"].detach(), (tensors["weight"], tensors["bias"])
        for _ in range(8):
            for op in (fusedops.layer_norm, lambda x, _, bias: fusedops.bias_activation(x, bias)):
                output = op(x.requires_grad_(), *parameters)
                pause()
                gradient, bias = torch.autograd.grad(output, (x, parameters[1]), output.detach())
                pause()
                with torch.no_grad():
                    x = fusedops.add_layer_norm(gradient, x, parameters[0], bias)[0]
                    x = fusedops.rms_norm(x, parameters[0])
                pause()
        return x

    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        expected = chain(pause=torch.cuda.synchronize)
    with torch.cuda.graph(graph, stream=stream):
        captured = chain(pause=lambda: None)
    assert expected.isfinite().all()
    for _ in range(5):
        graph.replay()
        assert torch.equal(captured, expected)


def assert_graph_replays(case):
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream):
        tensors = case.tensors("cuda", torch.bfloat16)
        step(case, tensors)  # cuBLAS and cuDNN set themselves up on first use
    with torch.cuda.graph(graph, stream=stream):
        captured = step(case, tensors)

    changed = case.with_inputs(x=-case.inputs["x"])
    tensors["x"].detach().neg_()
    graph.replay()
    assert_same_bits(captured, step(changed, changed.tensors("cuda", torch.bfloat16)))


@pytest.mark.gpu
def test_runs_on_the_device_of_its_input():
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    for op in OPS:
        case = cases.example(op)
        with torch.cuda.device(1):
            expected = evaluate(case, "cuda:1", torch.float32)
        with torch.cuda.device(0):
            assert_same_bits(evaluate(case, "cuda:1", torch.float32), expected)
            assert torch.cuda.current_device() == 0
