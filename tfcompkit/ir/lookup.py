"""From the ways in which a user can point at an op or a value, to its row or number."""

from __future__ import annotations

import re
from collections.abc import Hashable
from typing import TYPE_CHECKING

import numpy as np

from tfcompkit.ir.arrays import Ints, row, where
from tfcompkit.ir.errors import InputError, did_you_mean
from tfcompkit.ir.op_types import FUNCTION
from tfcompkit.ir.views import Op, Value, View

if TYPE_CHECKING:
    from tfcompkit.ir.program import Program


def op_row(program: Program, reference: object) -> int:
    if isinstance(reference, Op) and reference.program is program:
        return reference.index
    structure = program.structure
    lineage = structure.lineage
    if isinstance(reference, str):
        return _named_row(program, program._usual_name(reference))
    if isinstance(reference, Value) and reference.op:
        reference = reference.op
    if isinstance(reference, Op) and reference.structure.lineage is lineage:
        op_id = reference.identity
    elif isinstance(reference, Hashable) and reference in lineage.built_ops:
        op_id = lineage.built_ops[reference]
    else:
        what = "belongs to another program" if isinstance(reference, Op) else "is not an op of this program"
        raise InputError(f"{reference!r} {what}: expected one of its ops, a node from its builder, or an op's name")
    if op_id >= len(structure.row_of_id) or structure.row_of_id[op_id] < 0:
        raise InputError(f"{lineage.names[op_id]} is not in this version of the program")
    return int(structure.row_of_id[op_id])


def _named_row(program: Program, name: str) -> int:
    structure = program.structure
    names = structure.lineage.names
    op_id = names.numbers.get(name, len(structure.row_of_id))
    if op_id < len(structure.row_of_id) and structure.row_of_id[op_id] >= 0 and names[op_id] == name:
        return int(structure.row_of_id[op_id])
    if name in names.numbers:
        for op, op_id in enumerate(structure.ops.id.tolist()):  # an op that took over the name of one that is gone
            if names[op_id] == name:
                return op
        raise InputError(f"{name} is not in this version of the program")
    found = _described_rows(program, name)
    if len(found) == 1:
        return int(found[0])
    if len(found):
        listed = ", ".join(Op(program, op).name for op in found[:6].tolist())
        if len(found) > 6:
            listed += ", ..."
        raise InputError(f"{name!r} fits {len(found)} ops: expected one of their names ({listed})")
    hint = did_you_mean(name, (names[op_id] for op_id in structure.ops.id[:20_000].tolist()))
    raise InputError(f"no op is called {name!r}: expected an op's name, a value such as %3, or 'line 12'.{hint}")


def _described_rows(program: Program, text: str) -> Ints:
    """The ops on a line, those that make a value as the file writes it, or those of a type or a node name."""
    structure = program.structure
    source = structure.lineage.source
    line = re.fullmatch(r"(?:line ?)?(\d{1,9})", text, re.ASCII)
    if line and source:
        found = where(np.searchsorted(source.line_starts, structure.ops.offset, side="right") == int(line[1]))
        nodes = found[program.graph.is_node[found]]
        return nodes if len(nodes) else found[-1:]
    if text.startswith("%"):
        values = [value for value, written in enumerate(structure.value_name) if _is_spelled(written, text)]
        return np.unique(structure.wrapped[[op for op in structure.definer[values] if op >= 0]])
    of_type = where(structure.is_a(text, f"{program.dialect}.{text}"))
    of_name = where(structure.lineage.names.mask(lambda name: name.startswith(f"{text}@"))[structure.ops.id])
    return of_name if len(of_name) and (not len(of_type) or program.dialect == "hlo") else of_type


def _is_spelled(written: str, text: str) -> bool:
    """`%3` stands for all of `%3#0`, `%3#1` and so on, and an only result may be called `%3#0`."""
    return text in (written, written.partition("#")[0], f"{written}#0")


def value_number(program: Program, reference: object, near: int = -1) -> int:
    """An op stands for its first result, "name:2" or "%3#2" for its third. `near`'s arguments come first."""
    if isinstance(reference, Value) and reference.program is program:
        return reference.index
    structure = program.structure
    built = structure.lineage.built_values.get(reference, -1) if isinstance(reference, Hashable) else -1
    if isinstance(reference, View) and reference.structure.lineage is not structure.lineage:
        raise InputError(f"{reference!r} belongs to another program")
    if isinstance(reference, Value) and reference.op:  # two versions may each have given its number to a new value
        definer = Op(reference.program, int(reference.structure.definer[reference.index]))
        results = Op(program, op_row(program, definer)).results[reference.position :]
        if not results:
            raise InputError(f"{reference!r} is not in this version of the program")
        return results[0].index
    if isinstance(reference, Value) or built >= 0:
        value = reference.index if isinstance(reference, Value) else built
        if value >= len(structure.home) or structure.home[value] < 0:
            raise InputError(f"{reference!r} is not in this version of the program")
        return value
    position = 0
    if isinstance(reference, str) and reference not in structure.lineage.names.numbers:
        functions = where(structure.is_a(FUNCTION)) if near < 0 else structure.function[[near]]
        blocks = [structure.body(function) for function in functions.tolist()]
        arguments = [value for block in blocks if block >= 0 for value in row(structure.arguments, block).tolist()]
        named = [n for n in arguments if reference in (Value(program, n).name, structure.value_name[n])]
        if len(named) > 1:
            raise InputError(f"{len(named)} functions have an argument {reference!r}: expected the Value itself")
        if named:
            return named[0]
        if numbered := re.fullmatch(r"(.+):(\d{1,9})", reference, re.ASCII):
            reference = numbered[1]
            position = int(numbered[2])
    op = Op(program, op_row(program, reference))
    if isinstance(reference, str) and reference.startswith("%") and not position:
        for value in row(structure.results, structure.node(op.index)).tolist():
            if structure.is_data[value] and _is_spelled(structure.value_name[value], reference):
                return int(program.graph.origin[value])
    if position >= len(op.results):
        raise InputError(f"{op.name} has {len(op.results)} results: expected an op with a result {position}")
    return op.results[position].index


def node_number(program: Program, reference: object, near: int = -1) -> int:
    """For an op or an argument: the inverse of `thing_at`. A name means an argument of the function `near` first."""
    structure = program.structure
    failure = None
    if isinstance(reference, str) and near >= 0 and (body := structure.body(near)) >= 0:
        arguments = [Value(program, value) for value in row(structure.arguments, body).tolist()]
        for argument in arguments:
            if reference in (argument.name, argument.node, structure.value_name[argument.index]):
                return len(structure) + argument.index
        if reference not in program and (hint := did_you_mean(reference, (argument.name for argument in arguments))):
            failure = InputError(f"no op or argument is called {reference!r}.{hint}")
    try:
        return int(structure.wrapped[op_row(program, reference)])
    except InputError as error:
        failure = failure or error
    try:
        value = value_number(program, reference)
    except InputError:
        raise failure from None
    definer = structure.definer[value]
    return int(structure.wrapped[definer]) if definer >= 0 else len(structure) + value
