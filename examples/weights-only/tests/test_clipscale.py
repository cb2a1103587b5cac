import clipscale
import pytest
import torch

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
devices = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])


@devices
def test_values_are_scaled_then_clipped(device):
    x = torch.tensor([-3.0, 0.5, 3.0], device=device)
    y = clipscale.clip_scale(x, clipscale.Calibration(scale=2.0, limit=4.0))
    assert y.tolist() == [-4.0, 1.0, 4.0]


@devices
def test_calibration_fills_the_range(device):
    x = torch.tensor([-2.0, 1.0], device=device)
    assert clipscale.clip_scale(x, clipscale.calibrate(x)).tolist() == [-448.0, 224.0]


def test_calibration_survives_a_checkpoint(tmp_path):
    calibration = clipscale.calibrate(torch.tensor([0.25]))
    clipscale.save(calibration, tmp_path / "calibration.pt")
    assert clipscale.load(tmp_path / "calibration.pt") == calibration
