"""Calls of Python from compiled code: JAX's prints and callbacks. The function itself is not in the module."""

from collections.abc import Container, Iterator, Sequence
from typing import Any

from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo import opcodes
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.execution.values import Skipped


def is_callback(program: Program, op: int) -> bool:
    return bool(opcodes.CALLBACK.fullmatch(hlo.target(program, op)))


def with_effects(program: Program) -> list[int]:
    """The callbacks whose order can be seen from outside."""
    calls = [op for op in hlo.rows_of(program, "custom-call").tolist() if is_callback(program, op)]
    return [op for op in calls if hlo.texts(program, op).get("custom_call_has_side_effect") == "true"]


def arguments(program: Program, op: int, operands: Sequence[Any]) -> list[Any]:
    """What the function gets. That is no token, nor its own address, which came first before JAX used the FFI."""
    has_address = not hlo.target(program, op).startswith("xla_ffi_")
    return [operand for operand in operands[int(has_address) :] if operand is not None]


def gap(program: Program, op: int) -> Skipped:
    call = Op(program, op)
    return Skipped(op, f"{call}, whose Python function was not given", "ops", call.name)


def gaps(program: Program, ops: Container[str]) -> Iterator[Skipped]:
    """The callbacks that return an array, and that `ops` has no function for."""
    for op in hlo.rows_of(program, "custom-call").tolist():
        is_given = Op(program, op).name in ops or hlo.target(program, op) in ops
        if (
            is_callback(program, op)
            and not is_given
            and any(part.is_array for _, part in hlo.shape(program, op).walk())
        ):
            yield gap(program, op)
