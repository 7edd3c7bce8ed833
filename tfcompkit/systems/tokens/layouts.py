"""The layouts of what is sent and received. (A small part of XLA's layout_assignment.cc)

The entry's parameters and result have declared layouts. Those spread along the instructions that work best with one
layout on both sides, the result's first. What they do not reach has the default layout.
"""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from tfcompkit.explain.why import Shown, Step, Why, counted, report
from tfcompkit.ir import queries
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.hlo import edits, layouts, opcodes
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo.program import HloProgram, checked_hlo
from tfcompkit.ir.hlo.rewrite import Rewrite
from tfcompkit.ir.hlo.shapes import Shape
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.tokens import channels
from tfcompkit.systems.tokens.dataflow import points_to

KEEP_LAYOUT = (*opcodes.ELEMENTWISE, "slice", "dynamic-slice", "dynamic-update-slice", "concatenate", "pad", "reverse")
RULES = {
    "today": "A channel does not tie the layouts of its ends. A send gets a copy of its array in the default layout, "
    "and a recv gets the layout that its users need.",
    "2018": "The received data fixes the layout of its channel, and the send gets a copy if its operand has another.",
}


class Choice(NamedTuple):
    layout: str
    anchor: int  # the instruction whose declared layout this comes from


def _laid_out(shape: Shape, layout: str = "") -> Shape:
    return replace(shape, layout=layout or ",".join(map(str, reversed(range(shape.rank)))))


class Layouts(Shown):
    """`transfers` gives each payload with its layout. `program` has those layouts, and the copies they need."""

    def __init__(self, program: HloProgram) -> None:
        self.original, self._buffers = program, points_to(program)
        self._chosen: dict[int, Choice] = {}
        ties = self._ties()
        for buffer, choice in self._declared():
            pending = deque([(buffer, choice)])
            while pending:
                buffer, choice = pending.popleft()
                if self._chosen.setdefault(buffer, choice) is choice:
                    pending += [
                        (other, Choice(_turned(choice.layout, order), choice.anchor))
                        for other, order in ties[buffer]
                        if other not in self._chosen
                    ]

    def _buffer(self, op: int, offset: int = 0) -> int:
        return self._buffers._values(self._buffers._positions.start[op] + offset)[0]

    def _declared(self) -> Iterator[tuple[int, Choice]]:
        program = self.original
        for entry in hlo.entries(program):
            _, taken, result = layouts.declared(program, entry) or hlo.signature(program, entry)
            given = [
                (self._buffer(op, offset), Choice(_laid_out(part, part.layout).layout, op))
                for op, shape in ((hlo.root(program, entry), result), *zip(hlo.parameters(program, entry), taken))
                for offset, (_, part) in enumerate(shape.walk())
                if part.rank
            ]
            self._chosen |= {
                buffer: choice for buffer, choice in given if hlo.opcode(program, choice.anchor) == "parameter"
            }
            yield from given

    def _ties(self) -> dict[int, list[tuple[int, list[int]]]]:
        """For each buffer, those that want its layout, and what each of its dimensions is called there."""
        program, ties = self.original, defaultdict[int, list[tuple[int, list[int]]]](list)
        for op in hlo.rows_of(program, *KEEP_LAYOUT, "transpose").tolist():
            same = [*range(hlo.shape(program, op).rank)]
            order = queries.attribute(program, op, "dimensions") if hlo.opcode(program, op) == "transpose" else same
            order = order if isinstance(order, list) and all(type(n) is int for n in order) else []
            for operand in hlo.operands(program, op):
                if same and sorted(order) == same and hlo.shape(program, operand).rank == len(same):
                    ties[self._buffer(op)].append((self._buffer(operand), order))
                    ties[self._buffer(operand)].append((self._buffer(op), [*map(order.index, same)]))
        return ties

    def _shape(self, op: int, shape: Shape, offset: int = 0) -> Shape:
        if not shape.is_tuple:
            return _laid_out(shape, self._chosen.get(self._buffer(op, offset), Choice("", -1)).layout)
        parts = []
        for part in shape.parts:
            parts.append(self._shape(op, part, offset + 1))
            offset += part.size
        return replace(shape, parts=tuple(parts))

    @cached_property
    def _recv_of(self) -> dict[int, int]:
        """In 2018, for each send, the recv that fixes its layout."""
        pairs = channels.meetings(self.original) if self.original.landmark("tokens") != "today" else []
        return {
            send: recv
            for send, recv in pairs
            if hlo.payload(self.original, send).fits(hlo.payload(self.original, recv))
        }

    def _payload(self, start: int) -> Shape:
        start = self._recv_of.get(start, start)
        payload, today = hlo.payload(self.original, start), self.original.landmark("tokens") == "today"
        is_copied = today and hlo.opcode(self.original, start) == "send" and payload.is_array
        return _laid_out(payload) if is_copied else self._shape(start, payload, 1)

    def _needs_copy(self, op: int) -> bool:
        (source, *_), is_send = hlo.operands(self.original, op), hlo.opcode(self.original, op) == "send"
        return is_send and self._shape(source, hlo.shape(self.original, source)).text != self._payload(op).text

    @property
    def transfers(self) -> dict[Op, str]:
        starts = hlo.rows_of(self.original, *opcodes.STARTS).tolist()
        return {Op(self.original, op): self._payload(op).text for op in starts}

    def shape(self, op: object) -> str:
        """Any instruction's shape, with the layouts that it gets here."""
        return self._assigned(edits.instruction(self.original, op)).text

    def _assigned(self, op: int) -> Shape:
        shape = self._shape(op, hlo.shape(self.original, op))
        is_send = hlo.opcode(self.original, op) == "send"
        return replace(shape, parts=(self._payload(op), *shape.parts[1:])) if is_send else shape

    @cached_property
    def program(self) -> HloProgram:
        program, rewrite = self.original, Rewrite(self.original)
        homes = {*program.structure.parent[hlo.rows_of(program, *opcodes.STARTS)].tolist()}
        for op in (op for home in sorted(homes) for op in hlo.members(program, home)):
            if hlo.opcode(program, op) not in ("bitcast", "constant"):  # their meaning depends on the written layout
                rewrite.set_shape(op, self._assigned(op))
            if hlo.opcode(program, op) == "send" and self._needs_copy(op):
                (source, token), placed = hlo.operands(program, op), hlo.sharding(program, op)
                texts = {"sharding": placed} if placed and not placed.startswith("{{") else {}
                copy = rewrite.add(
                    f"{hlo.written_name(program, source)}_copy", "copy", [source], self._payload(op), texts, at=op
                )
                rewrite.set_inputs(op, [copy, token])
        return rewrite.finish()

    def why(self, op: object) -> Why:
        """Where the layout of a transfer's payload comes from."""
        program, start = self.original, edits.instruction(self.original, op)
        if hlo.opcode(program, start := hlo.halves(program, start)[0]) not in opcodes.STARTS:
            raise InputError(f"{Op(program, start)} is no send or recv: expected one of those, or its done")
        view, recv, today = Op(program, start), self._recv_of.get(start), program.landmark("tokens") == "today"
        is_send, choice = hlo.opcode(program, start) == "send", self._chosen.get(self._buffer(start, 1))
        steps, path = [], [view]
        if recv is not None:
            reason, path = f"{Op(program, recv)} fixes the layout of the channel", [view, Op(program, recv)]
            steps = [Step(self.why(path[1]).summary.rstrip("."), path[1])]
        elif is_send and today and hlo.payload(program, start).is_array:
            reason = "a send always takes the default layout"
        elif choice:
            path.append(anchor := Op(program, choice.anchor))
            reason = f"that suits the layout declared for {anchor}"
            steps = [
                Step(f"{anchor} is the entry's {'parameter' if anchor.type == 'hlo.parameter' else 'result'}", anchor)
            ]
        else:
            reason = "nothing asks for another layout than the default"
        if is_send and self._needs_copy(start):
            source = Op(program, hlo.operands(program, start)[0])
            steps.append(Step(f"{source} is {self.shape(source)}, so it is copied first", source))
        summary = f"{view} {'sends' if is_send else 'receives'} {self._payload(start).text}: {reason}."
        return Why(summary, steps, RULES["today" if today else "2018"], path, None, "layouts")

    def rows(self) -> list[dict[str, object]]:
        """One dict per send or recv, as `pandas.DataFrame` takes them."""
        return [
            {"op": op.name, "payload": payload, "copied": self._needs_copy(op.index)}
            for op, payload in self.transfers.items()
        ]

    def __repr__(self) -> str:
        lines = [f"{row['op']}: {row['payload']}" + ", from a copy" * bool(row["copied"]) for row in self.rows()]
        return report(f"Layouts: {counted(len(lines), 'transfer')}", lines[:20], len(lines))


def _turned(layout: str, order: list[int]) -> str:
    dimensions, colon, rest = layout.partition(":")
    axes = [*map(int, re.findall(r"\d+", dimensions))]
    axes = axes if sorted(axes) == sorted(order) else sorted(order, reverse=True)  # as in an invalid module
    return ",".join(str(order[axis]) for axis in axes) + colon + rest


def assign_layouts(program: Program) -> Layouts:
    """Give the payload of each send and recv a layout. In 2018 the recv's layout bound the send; today it does not.

    >>> import tfcompkit as tk
    >>> b = tk.HloBuilder()
    >>> out = b.send(b.parameter("f32[2,3]{0,1}"), channel=1, name="out")
    >>> module = b.build(b.recv("f32[2,3]{0,1}", channel=1, name="back"))
    >>> tk.assign_layouts(module)
    Layouts: 2 transfers
      out_start: f32[2,3]{1,0}, from a copy
      back_start: f32[2,3]{0,1}
    >>> tk.assign_layouts(module.with_landmark("tokens", "after")).why("out").summary
    'out_start sends f32[2,3]{0,1}: back_start fixes the layout of the channel.'
    """
    return Layouts(checked_hlo(program))
