import fusedops
import pytest
import torch
from numerics import cases
from numerics.judge import Wrapped
from numerics.tolerance import convolution_uses_tf32

GEOMETRIES = {
    "pointwise": {"kernel": (1, 1)},
    "strided": {"stride": 2, "padding": 1},
    "dilated": {"dilation": 2, "padding": 2},
    "grouped": {"groups": 2},
    "depthwise": {"groups": 6, "padding": 1},
    "uneven": {"kernel": (2, 5), "stride": (1, 3), "padding": (0, 2), "dilation": (3, 1)},
    "stride_beyond_kernel": {"kernel": (1, 1), "stride": 3},
    "padding_beyond_kernel": {"padding": 5},
    "one_pixel_out": {"kernel": (11, 13)},
}


def in_channels_last(op, x, **arguments):
    output = op(x.contiguous(memory_format=torch.channels_last), **arguments)
    assert output.is_contiguous(memory_format=torch.channels_last)
    return output


@pytest.mark.parametrize("ops", [fusedops, Wrapped(in_channels_last)], ids=["nchw", "nhwc"])
@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_geometry(check, geometry, ops, dtype):
    check(cases.convolution((3, 6, 11, 13), 18, **GEOMETRIES[geometry]), dtype, ops=ops)


@pytest.mark.parametrize(
    "layout", [torch.contiguous_format, torch.channels_last], ids=["nchw", "nhwc"]
)
@pytest.mark.parametrize(("channels", "crop"), [(1, 0), (4, 1)], ids=["one_channel", "crop"])
def test_output_keeps_the_layout(check, channels, crop, layout):
    def around(op, x, **arguments):
        framed = torch.nn.functional.pad(x, (crop, 0, crop, 0)).to(memory_format=layout)
        output = op(framed[:, :, crop:, crop:], **arguments)
        assert output.is_contiguous(memory_format=layout)
        return output

    case = cases.convolution((2, channels, 6, 7), 8)
    check(case, torch.float32, ops=Wrapped(around))


def test_image_without_a_batch(device):
    tensors = cases.example("conv2d_bias_relu", (1,)).tensors(device, torch.float32)
    x = tensors.pop("x")
    batched = fusedops.conv2d_bias_relu(x, **tensors)
    assert torch.equal(fusedops.conv2d_bias_relu(x[0], **tensors), batched[0])


@pytest.mark.gpu
@pytest.mark.parametrize("allowed", [True, False], ids=["allowed", "refused"])
def test_follows_the_tf32_setting(monkeypatch, allowed):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", allowed)
    used = convolution_uses_tf32("cuda", fusedops.conv2d_bias_relu)
    assert used == convolution_uses_tf32("cuda")
    assert allowed or not used


def test_calls_the_cudnn_that_torch_loaded():
    major, minor, patch = map(int, fusedops.build_info().cudnn_loaded.split("."))
    encoded = major * (10000 if major >= 9 else 1000) + minor * 100 + patch
    assert encoded == torch.backends.cudnn.version()
