"""Takes a call to its op by the quickest way that whatever is watching can follow."""

from __future__ import annotations

from typing import Any, Callable

from torch.compiler import is_dynamo_compiling

from fusedops._extension import direct, ops
from fusedops._operands import check_operands


def caller(name: str, *operands: str) -> Callable[..., Any]:
    """Return a function that calls the op ``name``, whose first arguments are ``operands``."""
    op = getattr(ops, name).default
    call_directly = direct.bind_op(f"fusedops::{name}")

    def call(*arguments: Any) -> Any:
        if not is_dynamo_compiling():
            result = call_directly(*arguments)
            if result is not NotImplemented:
                return result
        check_operands(name, {operand: arguments[i] for i, operand in enumerate(operands)})
        return op(*arguments)

    return call
