"""``torch.library``'s fake and autograd registration, on torch 2.3 too."""

from __future__ import annotations

from typing import Any, Callable

import torch
from torch.autograd import forward_ad

from fusedops._extension import ops

Rule = Callable[..., Any]

_library = torch.library.Library("fusedops", "FRAGMENT")


def register(name: str, *, fake: Rule, backward: Rule, save: Rule | None = None) -> None:
    """Give an op its shape rule and its derivative; ``save`` is autograd's ``setup_context``."""
    qualified = f"fusedops::{name}"
    if hasattr(torch.library, "register_autograd"):
        torch.library.register_fake(qualified, fake, lib=_library)
        torch.library.register_autograd(qualified, backward, setup_context=save, lib=_library)
    else:
        torch.library.impl_abstract(qualified, fake, lib=_library)
        _library.impl(name, _autograd_kernel(name, backward, save), "Autograd")


def refuse_second_derivative(ctx: Any, *grads: torch.Tensor) -> None:
    """The derivative of a backward op. Without one, autograd would take it to be zero."""
    raise NotImplementedError("fusedops has first derivatives only")


def refuse_forward_mode(*tensors: torch.Tensor | None) -> None:
    """A custom op drops its operands' tangents, which forward mode would take to be zero."""
    if forward_ad._current_level >= 0 and any(
        t is not None and forward_ad.unpack_dual(t).tangent is not None for t in tensors
    ):
        raise NotImplementedError("fusedops' kernels have no forward-mode derivative")


def _autograd_kernel(name: str, backward: Rule, save: Rule | None) -> Rule:
    def forward(ctx: Any, *inputs: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            output = getattr(ops, name).default(*inputs)
        if save is not None:
            save(ctx, inputs, output)
        return output

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    function: Any = type(name, (torch.autograd.Function,), methods)
    return lambda *inputs: function.apply(*inputs)
