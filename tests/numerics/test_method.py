"""The suite's own instruments."""

import itertools
import math

import pytest
import torch
from numerics import cases
from numerics.axes import pairwise
from numerics.judge import Wrapped, judge
from numerics.plain import Plain
from numerics.tolerance import Arithmetic, deviation, limits


@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_a_special_value_is_an_infinite_error(bad):
    found = deviation(torch.tensor([[1.0, bad]]), torch.ones(1, 2, dtype=torch.float64))
    assert found.error == math.inf
    assert found.worst.startswith("[0, 1]")


def test_a_broken_pytorch_cannot_widen_the_bound(dtype):
    allowed = limits(Arithmetic(longest_sum=768), dtype, tf32=False)
    assert allowed.bound(math.inf) == allowed.cap < torch.finfo(dtype).eps + 2e-5


def test_tf32_widens_only_what_has_a_product():
    norm, product = Arithmetic(768), Arithmetic(768, products=1)
    assert limits(norm, torch.float32, tf32=True) == limits(norm, torch.float32, tf32=False)
    assert limits(product, torch.float32, True).floor > limits(product, torch.float32, False).cap


def test_a_flip_away_from_the_kink_fails():
    def drop_the_largest(op, **arguments):
        output = op(**arguments)
        return output * (output < output.max())

    case = cases.example("conv2d_bias_relu")
    with pytest.raises(AssertionError, match="relu_input: error"):
        judge(case, "cpu", torch.float32, lambda *record: None, Wrapped(drop_the_largest))


def test_given_sides_change_the_gradient_and_not_the_value():
    x = torch.tensor([-1e-9, 1e-9], requires_grad=True)
    y = Plain(positive=torch.tensor([True, False])).relu(x)
    assert torch.equal(y, x.relu())
    assert torch.autograd.grad(y.sum(), x)[0].tolist() == [1, 0]


def test_pairwise_holds_every_pair():
    everything = list(itertools.product("ab", "cdefgh", "ijk", "lm"))
    chosen = pairwise(everything)
    assert len(chosen) < len(everything) / 3
    for i, j in itertools.combinations(range(4), 2):
        assert {(c[i], c[j]) for c in chosen} == {(c[i], c[j]) for c in everything}
