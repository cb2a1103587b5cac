"""Sizes and layouts that take the kernels down their other paths."""

import os

import fusedops
import pytest
import torch
from numerics import cases
from numerics.axes import NORM_OPS, OPS, ROW_KERNELS
from numerics.judge import Wrapped, assert_same_bits, evaluate

# Around a pack, a warp, a block, and the widest rows that stay in registers or shared memory.
WIDTHS = (1, 2, 7, 8, 33, 264, 1001, 1032, 4096, 8200, 16384, 16392, 32768, 32776, 40001)
# Enough rows for a persistent CUDA block to come round several times, with a ragged last turn.
TALL = ((20011, 8), (9001, 37), (6700, 264), (1700, 1032), (403, 8200))


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("op", [*NORM_OPS, "gelu", "swiglu"])
def test_width(check, op, width, dtype):
    # Normalising one or two numbers leaves a gradient that is all cancellation, unless eps is big.
    options = {"eps": 1.0} if op in NORM_OPS and width <= 2 else {}
    check(cases.row_kernel(op, (5, width), **options), dtype)


@pytest.mark.parametrize("shape", TALL, ids=lambda shape: "{}x{}".format(*shape))
@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        pytest.param("layer_norm", torch.bfloat16, id="layer_norm-bf16"),
        pytest.param("add_rms_norm", torch.float32, id="add_rms_norm-fp32"),
        pytest.param("srelu", torch.float16, id="srelu-fp16"),
        pytest.param("reglu", torch.float32, id="reglu-fp32"),
    ],
)
def test_many_rows(check, op, dtype, shape):
    check(cases.row_kernel(op, shape), dtype)


@pytest.mark.parametrize("leading", [(), (1,), (3, 1, 2, 2)], ids=["vector", "one_row", "5d"])
@pytest.mark.parametrize("op", OPS)
def test_leading_shape(check, op, leading):
    check(cases.example(op, leading), torch.float32)


@pytest.mark.parametrize("leading", [(0,), (2, 0)], ids=["0", "2x0"])
@pytest.mark.parametrize("op", OPS)
def test_no_rows(device, op, leading):
    case = cases.example(op, leading)
    results = evaluate(case, device, torch.float32)
    assert results["output"].numel() == 0
    for name, value in case.inputs.items():
        if value is not None:
            assert torch.equal(results[f"grad_{name}"].cpu(), torch.zeros_like(value)), name


@pytest.mark.parametrize("op", ROW_KERNELS)
def test_no_columns(device, op):
    results = evaluate(cases.row_kernel(op, (3, 0)), device, torch.float32)
    assert results["output"].shape == results["grad_x"].shape == (3, 0)


def transposed(t):
    backwards = list(reversed(range(t.dim())))
    return t.permute(backwards).contiguous().permute(backwards)


def strided(t):
    return torch.stack([t, t], dim=-1)[..., 0]


def misaligned(t):
    return torch.cat([t.new_zeros(1), t.flatten()])[1:].view(t.shape)


def laid_out(layout):
    """fusedops, given its inputs and its upstream gradients in another layout."""

    def rearranged(value):
        return layout(value) if torch.is_tensor(value) else value

    def around(op, **arguments):
        outputs = op(**{name: rearranged(value) for name, value in arguments.items()})
        for output in outputs if isinstance(outputs, tuple) else [outputs]:
            if output.requires_grad:
                output.register_hook(layout)
        return outputs

    return Wrapped(around)


@pytest.mark.parametrize("layout", [transposed, strided, misaligned])
@pytest.mark.parametrize("op", OPS)
def test_layout(check, device, op, layout, dtype):
    case = cases.example(op)
    check(case, dtype, ops=laid_out(layout))
    if op in ROW_KERNELS:  # cuBLAS and cuDNN choose their kernels by layout; these don't
        rearranged = evaluate(case, device, dtype, laid_out(layout))
        assert_same_bits(rearranged, evaluate(case, device, dtype))


@pytest.mark.parametrize("op", ROW_KERNELS)
def test_broadcast_gradient(device, op):
    case = cases.example(op)
    tensors = case.tensors(device, torch.float32)
    x, output = tensors["x"], case.call(fusedops, tensors)[0]
    (from_sum,) = torch.autograd.grad(output.sum(), x, retain_graph=True)
    (from_ones,) = torch.autograd.grad(output, x, torch.ones_like(output))
    assert torch.equal(from_sum, from_ones)


def around_two_billion_zeros(op, **arguments):
    """Calls ``op`` with the real rows at both ends of a tensor of more than 2^31 elements."""
    half, row_size = len(arguments["x"]) // 2, arguments["x"][0].numel()
    gap = 2**31 // row_size + 1
    for name in {"x", "residual"} & arguments.keys():
        real = arguments[name]
        zeros = real.new_zeros(()).expand(gap, *real.shape[1:])
        arguments[name] = torch.cat([real[:half], zeros, real[half:]])

    def ends(output):
        first, _, last = output.split([half, gap, len(output) - half - gap])
        return torch.cat([first, last])

    outputs = op(**arguments)
    return tuple(map(ends, outputs)) if isinstance(outputs, tuple) else ends(outputs)


HUGE = {
    "add_layer_norm": lambda: cases.norm("add_layer_norm", (5, 4096)),
    "rms_norm-odd_width": lambda: cases.norm("rms_norm", (5, 4099)),
    "gelu": lambda: cases.bias_activation("gelu", (5, 4096)),
    "swiglu-odd_width": lambda: cases.bias_activation("swiglu", (5, 2049)),
    "conv2d_bias_relu": lambda: cases.convolution((2, 16, 32, 32), 16, padding=1),
}
HUGE_GIB = 40


@pytest.mark.parametrize("name", HUGE)
def test_more_than_2_to_the_31_elements(check, device, name):
    if device == "cpu" and not os.environ.get("FUSEDOPS_TEST_HUGE_CPU"):
        pytest.skip(f"slow, and needs up to {HUGE_GIB} GiB: set FUSEDOPS_TEST_HUGE_CPU=1")
    if device == "cuda" and torch.cuda.get_device_properties(0).total_memory < HUGE_GIB * 2**30:
        pytest.skip(f"needs a GPU with {HUGE_GIB} GiB")
    check(HUGE[name](), torch.bfloat16, ops=Wrapped(around_two_billion_zeros))
