"""The layouts of what is sent and received. (A small part of XLA's layout_assignment.cc)

The entry's parameters and result have declared layouts. Those spread along the instructions that work best with one
layout on both sides, the result's first. What they do not reach has the default layout.
"""

import re
from collections import defaultdict, deque
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from tfcompkit.ir import queries
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo import layouts, opcodes
from tfcompkit.ir.hlo.program import HloProgram
from tfcompkit.ir.hlo.rewrite import Rewrite
from tfcompkit.ir.hlo.shapes import Shape
from tfcompkit.ir.program import Program
from tfcompkit.systems.tokens import channels
from tfcompkit.systems.tokens.dataflow.flows import POINTS_TO, Flows
from tfcompkit.systems.tokens.dataflow.rule import flood

KEEP_LAYOUT = (*opcodes.ELEMENTWISE, "slice", "dynamic-slice", "dynamic-update-slice", "concatenate", "pad", "reverse")
PAYLOAD = 1  # its place among the positions of a send or recv


class Choice(NamedTuple):
    layout: str
    anchor: int  # the instruction whose declared layout this comes from


class Assignment:
    """`chosen` has a layout for each buffer that a declared one reaches."""

    def __init__(self, program: Program) -> None:
        self.program = program
        flows = Flows(program, POINTS_TO)
        self._first_position = flows.positions.start
        self._held = flood(flows, flows.defines)
        self.chosen: dict[int, Choice] = {}
        ties = self._ties()
        for entry in hlo.entries(program):
            declared = self._declared(entry)
            for buffer, choice in declared:
                if hlo.opcode(program, choice.anchor) == "parameter":  # its layout is given, whatever the result wants
                    self.chosen[buffer] = choice
            for start in declared:
                worklist = deque([start])
                while worklist:
                    buffer, choice = worklist.popleft()
                    if self.chosen.setdefault(buffer, choice) is not choice:
                        continue
                    for other, order in ties[buffer]:
                        if other not in self.chosen:
                            worklist.append((other, Choice(_permuted(choice.layout, order), choice.anchor)))

    def buffer(self, op: int, offset: int = 0) -> int:
        return self._held.values_at(self._first_position[op] + offset)[0]

    def _declared(self, entry: int) -> list[tuple[int, Choice]]:
        program = self.program
        _, taken, result = layouts.declared(program, entry) or hlo.signature(program, entry)
        return [
            (self.buffer(op, offset), Choice(_with_layout(part, part.layout).layout, op))
            for op, shape in [(hlo.root(program, entry), result), *zip(hlo.parameters(program, entry), taken)]
            for offset, (_, part) in enumerate(shape.walk())
            if part.rank
        ]

    def _ties(self) -> dict[int, list[tuple[int, list[int]]]]:
        """For each buffer, those that want its layout, and what each of its dimensions is called there."""
        program = self.program
        ties = defaultdict[int, list[tuple[int, list[int]]]](list)
        for op in hlo.rows_of(program, *KEEP_LAYOUT, "transpose").tolist():
            order = _dimension_order(program, op)
            inverse = [order.index(axis) for axis in range(len(order))]
            for operand in hlo.operands(program, op):
                if order and hlo.shape(program, operand).rank == len(order):
                    ties[self.buffer(op)].append((self.buffer(operand), order))
                    ties[self.buffer(operand)].append((self.buffer(op), inverse))
        return ties

    @cached_property
    def recv_of(self) -> dict[int, int]:
        """In 2018, for each send, the recv that fixes its layout."""
        program = self.program
        pairs = channels.meetings(program) if hlo.is_2018(program) else []
        return {send: recv for send, recv in pairs if hlo.payload(program, send).fits(hlo.payload(program, recv))}

    def takes_default(self, start: int) -> bool:
        """Today the send of an array does."""
        is_send = hlo.opcode(self.program, start) == "send"
        return is_send and not hlo.is_2018(self.program) and hlo.payload(self.program, start).is_array

    def payload(self, start: int) -> Shape:
        start = self.recv_of.get(start, start)
        payload = hlo.payload(self.program, start)
        return _with_layout(payload) if self.takes_default(start) else self._part(start, payload, PAYLOAD)

    def needs_copy(self, op: int) -> bool:
        if hlo.opcode(self.program, op) != "send":
            return False
        source = hlo.operands(self.program, op)[0]
        return self._part(source, hlo.shape(self.program, source)).text != self.payload(op).text

    def shape(self, op: int) -> Shape:
        shape = self._part(op, hlo.shape(self.program, op))
        if hlo.opcode(self.program, op) == "send":
            return replace(shape, parts=(self.payload(op), *shape.parts[1:]))
        return shape

    def _part(self, op: int, shape: Shape, offset: int = 0) -> Shape:
        """The part of an instruction's shape that starts `offset` positions in, with its layouts."""
        if not shape.is_tuple:
            choice = self.chosen.get(self.buffer(op, offset))
            return _with_layout(shape, choice.layout if choice else "")
        parts = []
        for part in shape.parts:
            parts.append(self._part(op, part, offset + 1))
            offset += part.size
        return replace(shape, parts=tuple(parts))


def _with_layout(shape: Shape, layout: str = "") -> Shape:
    default = ",".join(map(str, reversed(range(shape.rank))))
    return replace(shape, layout=layout or default)


def _dimension_order(program: Program, op: int) -> list[int]:
    """For each dimension of the result, that of the operand. Empty for a malformed transpose."""
    axes = list(range(hlo.shape(program, op).rank))
    if hlo.opcode(program, op) != "transpose":
        return axes
    order = queries.attribute(program, op, "dimensions")
    is_permutation = isinstance(order, list) and all(type(axis) is int for axis in order) and sorted(order) == axes
    return order if is_permutation else []


def _permuted(layout: str, order: list[int]) -> str:
    dimensions, colon, rest = layout.partition(":")
    axes = [int(axis) for axis in re.findall(r"\d+", dimensions)]
    if sorted(axes) != sorted(order):  # as in an invalid module
        axes = sorted(order, reverse=True)
    return ",".join(str(order[axis]) for axis in axes) + colon + rest


def laid_out(program: HloProgram, assignment: Assignment) -> HloProgram:
    """Write the layouts into each computation that has a transfer, and add the copies that its sends need."""
    rewrite = Rewrite(program)
    for computation in sorted(set(program.structure.parent[hlo.rows_of(program, *opcodes.STARTS)].tolist())):
        for op in hlo.members(program, computation):
            if hlo.opcode(program, op) not in ("bitcast", "constant"):  # their meaning depends on the written layout
                rewrite.set_shape(op, assignment.shape(op))
            if assignment.needs_copy(op):
                source, token = hlo.operands(program, op)
                name = f"{hlo.written_name(program, source)}_copy"
                copy = rewrite.add(name, "copy", [source], assignment.payload(op), hlo.placement(program, op), at=op)
                rewrite.set_inputs(op, [copy, token])
    return rewrite.finish()
