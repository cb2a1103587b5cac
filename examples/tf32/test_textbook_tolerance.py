"""float32 layers against float64 under one fixed tolerance, the way such tests are often written.

The layers are correct, yet these tests fail wherever cuBLAS may use TF32. tests/numerics shows
how to test the same layers so that they pass with it and without it.
"""

import copy

import fusedops
import pytest
import torch
from torch.nn import functional

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")

TOLERANCE = 1e-4  # both relative and absolute
HIDDEN, FFN, TOKENS = 768, 3072, 64

FORMULAS = {
    "gelu": functional.gelu,
    "relu": functional.relu,
    "srelu": lambda x: functional.relu(x).square(),
    "reglu": lambda x: functional.relu(x[..., :FFN]) * x[..., FFN:],
}


def norm(layer, x):
    return functional.layer_norm(x, [HIDDEN], layer.weight, layer.bias, layer.eps)


def linear(layer, x):
    return functional.linear(x, layer.weight, layer.bias)


def assert_matches_float64(record_error, layer, formula):
    x = torch.randn(TOKENS, HIDDEN)
    exact_x = x.double().requires_grad_()
    exact = formula(copy.deepcopy(layer).double(), exact_x)
    upstream = torch.randn(exact.shape)
    exact.backward(upstream.double())

    x = x.cuda().requires_grad_()
    output = layer.cuda()(x)
    output.backward(upstream.cuda())
    pairs = {
        "grad_x": (x.grad.cpu().double(), exact_x.grad),
        "output": (output.detach().cpu().double(), exact.detach()),
    }
    for name, (actual, expected) in pairs.items():
        # assert_close accepts exactly what keeps this quotient within the tolerance.
        errors = (actual - expected).abs() / (1 + expected.abs())
        record_error(name, errors.max(), TOLERANCE, worst=f"element {errors.argmax()}")
    for actual, expected in pairs.values():
        torch.testing.assert_close(actual, expected, rtol=TOLERANCE, atol=TOLERANCE)


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def test_layer_norm(record_error):
    """No matrix product, so this one passes in every variant."""
    assert_matches_float64(record_error, fusedops.LayerNorm(HIDDEN), norm)


def test_layer_norm_linear(record_error):
    layer = fusedops.LayerNormLinear(HIDDEN, FFN)
    assert_matches_float64(record_error, layer, lambda m, x: linear(m.linear, norm(m.norm, x)))


@pytest.mark.parametrize("activation", FORMULAS)
def test_layer_norm_mlp(record_error, activation):
    def formula(m, x):
        return linear(m.fc2, FORMULAS[activation](linear(m.fc1, norm(m.norm, x))))

    layer = fusedops.LayerNormMLP(HIDDEN, FFN, activation=activation)
    assert_matches_float64(record_error, layer, formula)
