"""Registers the ops' shape rules, on torch 2.3 too. torch wants them all from one module."""

from __future__ import annotations

from typing import Any, Callable

import torch

_library = torch.library.Library("fusedops", "FRAGMENT")
_register = getattr(torch.library, "register_fake", None) or torch.library.impl_abstract


def register_fake(name: str, rule: Callable[..., Any]) -> None:
    _register(f"fusedops::{name}", rule, lib=_library)
