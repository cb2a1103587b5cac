import doubling
import pytest
import torch


# Only 1000 leaves its last block a spare thread.
@pytest.mark.parametrize("length", [256, 1000, 1024])
def test_double(length):
    x = torch.randn(length, device="cuda")
    assert torch.equal(doubling.double(x), 2 * x)
