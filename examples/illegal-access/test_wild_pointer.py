import pytest
import torch
import triton
import triton.language as tl


@triton.jit
def store_at(pointer, offset):
    tl.store(pointer + offset, 1.0)


def test_before():
    assert torch.ones(4, device="cuda").sum().item() == 4


def test_a_wild_store_that_the_test_itself_never_notices():
    target = torch.zeros(4, device="cuda")
    store_at[(1,)](target, 2**42)
    assert target.shape == (4,)


@pytest.mark.parametrize("size", range(1, 21))
def test_after(size):
    assert torch.ones(size, device="cuda").sum().item() == size
