"""Every op at the sizes of a model: outputs and all gradients."""

import pytest
from numerics import cases
from numerics.axes import ACTIVATIONS, NORM_OPS, NORMS, grid


@grid(
    op=NORM_OPS,
    zero_centered={"gamma": False, "zero_centered_gamma": True},
    without=[{"rms_norm", "bias"}, {"add_rms_norm", "bias"}],
)
def test_norm(check, model, op, zero_centered, dtype, bias, batch):
    shape = (batch, model.sequence, model.hidden)
    check(cases.norm(op, shape, bias=bias, zero_centered_gamma=zero_centered), dtype)


@grid(activation=ACTIVATIONS)
def test_bias_activation(check, model, activation, dtype, bias, batch):
    check(cases.bias_activation(activation, (batch, model.sequence, model.ffn), bias=bias), dtype)


@grid()
def test_linear(check, model, dtype, bias, batch):
    check(cases.linear((batch, model.sequence, model.hidden), model.ffn, bias=bias), dtype)


@grid(norm=NORMS)
def test_layer_norm_linear(check, model, norm, dtype, bias, batch):
    shape = (batch, model.sequence, model.hidden)
    check(cases.layer_norm_linear(norm, shape, model.ffn, bias=bias), dtype)


@grid(norm=NORMS, activation=ACTIVATIONS)
def test_layer_norm_mlp(check, model, norm, activation, dtype, bias, batch):
    shape = (batch, model.sequence, model.hidden)
    check(cases.layer_norm_mlp(norm, activation, shape, model.ffn, bias=bias), dtype)


@pytest.mark.parametrize("norm", NORMS)
def test_layers_take_zero_centered_gamma(check, norm, dtype):
    check(cases.layer_norm_mlp(norm, "reglu", (9, 64), 96, zero_centered_gamma=True), dtype)


@grid()
def test_conv2d_bias_relu(check, model, dtype, bias, batch):
    shape = (batch, model.channels, model.pixels, model.pixels)
    check(cases.convolution(shape, model.channels, bias=bias, padding=1), dtype)
