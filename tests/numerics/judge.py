"""Runs a case forward and backward, and compares every result with both ground truths."""

from __future__ import annotations

import fusedops
import torch
from numerics.cases import normal
from numerics.plain import Plain
from numerics.tolerance import deviation, limits


def differentiate(outputs, tensors, rounded_to=None):
    """Return the outputs, and the gradient of every input for fixed random upstream gradients."""
    named = dict(zip(("output", "sum"), outputs))
    upstream = [
        normal(f"grad_{name}", output.shape).to(rounded_to or output.dtype).to(output)
        for name, output in named.items()
    ]
    leaves = {f"grad_{name}": tensor for name, tensor in tensors.items() if tensor is not None}
    gradients = torch.autograd.grad(outputs, list(leaves.values()), upstream)
    return {name: t.detach() for name, t in [*named.items(), *zip(leaves, gradients)]}


def evaluate(case, device, dtype, ops=fusedops):
    tensors = case.tensors(device, dtype)
    return differentiate(case.call(ops, tensors), tensors)


def in_float64(tensors):
    """The same, already rounded, values: input rounding is nobody's error."""
    return {
        name: None if t is None else t.detach().to("cpu", torch.float64).requires_grad_()
        for name, t in tensors.items()
    }


def judge(case, device, dtype, record_error, ops=fusedops):
    """Record every comparison, then fail if any is out of bounds."""
    tensors = case.tensors(device, dtype)
    exact = in_float64(tensors)
    actual = differentiate(case.call(ops, tensors), tensors)

    # Within rounding of zero, either side of relu's kink is right. The references differentiate on
    # the side that fusedops took, and relu's input is compared too, so only such elements can flip.
    reference, kink = Plain(), None
    if case.relu_input is not None:
        with torch.no_grad():
            runs = (ops, tensors), (reference, tensors), (reference, exact)
            kink = [case.relu_input(*run) for run in runs]
        reference = Plain(positive=kink[0] > 0)

    plain = differentiate(case.call(reference, tensors), tensors)
    truth = differentiate(case.call(reference, exact), exact, rounded_to=dtype)
    if kink is not None:
        actual["relu_input"], plain["relu_input"], truth["relu_input"] = kink

    tf32 = dtype == torch.float32 and case.uses_tf32 is not None and case.uses_tf32(device)
    allowed = limits(case.arithmetic, dtype, tf32)
    failures = []
    for name, result in actual.items():
        assert (result.dtype, result.device) == (dtype, tensors["x"].device), name
        expected = truth[name].to(device)
        ours, theirs = deviation(result, expected), deviation(plain[name], expected)
        bound = allowed.bound(theirs.error)
        record_error(name, ours.error, bound, ours.worst)
        if not ours.error <= bound:
            failures.append(
                f"{name}: error {ours.error:.3g} exceeds {bound:.3g} at {ours.worst} in float64 "
                f"(plain PyTorch {theirs.error:.3g}, floor {allowed.floor:.3g}, "
                f"cap {allowed.cap:.3g}{', TF32' if tf32 else ''})"
            )
    assert not failures, "\n".join(failures)


def assert_same_bits(actual, expected):
    assert actual.keys() == expected.keys()
    for name in actual:
        torch.testing.assert_close(
            actual[name], expected[name], rtol=0, atol=0, msg=lambda text, n=name: f"{n}: {text}"
        )


class Wrapped:
    """fusedops, with ``around(op, **arguments)`` in place of each call."""

    def __init__(self, around):
        self.around = around

    def __getattr__(self, name):
        return lambda **arguments: self.around(getattr(fusedops, name), **arguments)
