"""HloProgram: a Program whose ops are HLO instructions, with the edits that make sense there."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from typing import Any, Self, cast

from tfcompkit.ir import lookup, queries
from tfcompkit.ir.arrays import Ragged
from tfcompkit.ir.errors import InputError, one_of
from tfcompkit.ir.hlo import edits, landmark, options
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo.dialect_edits import HloEdits
from tfcompkit.ir.hlo.opcodes import TRANSFERS
from tfcompkit.ir.hlo.shapes import Path, path_text
from tfcompkit.ir.op_types import FUNCTION
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op

POSITION = re.compile(r"(.+?)\{((?:\s*\d{1,9}\s*(?:,|(?=\})))*)\}", re.ASCII)


@dataclass(frozen=True, eq=False, repr=False)
class Position(Op):
    """An instruction and a path into its shape: `s{}` is its whole result, and `s{0,1}` element 1 of element 0."""

    path: Path = ()

    @property
    def op(self) -> Op:
        return Op(self.program, self.index)

    @property
    def name(self) -> str:
        return self.op.name + path_text(self.path)

    @property
    def shape(self) -> str:
        """The shape at this position, without layouts."""
        return hlo.shape(self.program, self.index).at(self.path).bare

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Position) and self.path == other.path and super().__eq__(other)

    def __hash__(self) -> int:
        return hash((self.identity, self.path))


class HloProgram(Program):
    """An HLO module, or a group of them with one per device. Its `functions` are the computations.

    An instruction goes by its name in the text, or by `name@computation` where several computations use the name.

    >>> import tfcompkit as tk
    >>> b = tk.HloBuilder()
    >>> out = b.send(b.parameter("f32[4]"), channel=1, name="out")
    >>> b.recv("f32[4]", channel=2, name="back")
    back: f32[4]
    >>> program = b.build()
    >>> tk.ordering(program).ordered("out", "back")
    False
    >>> tk.ordering(program.with_token("back_start", "out")).ordered("out", "back")
    True
    """

    dialect_edits = HloEdits

    def find_callees(self) -> Ragged:
        return hlo.find_callees(self)

    def _usual_name(self, name: str) -> str:
        """Also `%name`, `computation/name`, and a position for its instruction. StableHLO's `%3` stays as it is."""
        stem = name.partition("#")[0]
        if name.startswith("%") and any(written.partition("#")[0] == stem for written in self.structure.value_name):
            return name
        lineage = self.structure.lineage
        known = lineage.names.numbers
        if position := POSITION.fullmatch(name):
            name = position[1]
        home, _, name = name.replace("%", "").rpartition("/")
        if home:
            name = f"{name}@{home}"
        if name in known:
            return name
        stem = name.partition("@")[0]
        if "@" in name[1:] and stem in known:  # a name that is unique needs no computation
            is_there = stem in self and lineage.locations[self.structure.ops.location[self[stem].index]] == name
            return stem if is_there else name
        return f"@{name}" if f"@{name}" in known else name

    @property
    def entries(self) -> list[Op]:
        """The entry computation of each module."""
        return [Op(self, entry) for entry in hlo.entries(self)]

    def find(self, op_type: str) -> list[Op]:
        """All instructions with an opcode, such as "recv-done"."""
        return [Op(self, op) for op in hlo.rows_of(self, options.known_opcode(op_type)).tolist()]

    def position(self, op: object, *path: int) -> Position:
        """`position("s", 0, 1)` or `position("s{0,1}")`."""
        if isinstance(op, str) and (found := POSITION.fullmatch(op)):
            path = (*map(int, re.findall(r"\d+", found[2])), *path)
        if isinstance(op, Position):
            path = (*op.path, *path)
        row = edits.instruction(self, op)
        shape = hlo.shape(self, row)
        for index in path:
            if not isinstance(index, int) or not 0 <= index < len(shape.elements):
                raise InputError(
                    f"{Op(self, row)} has no position {path_text(path)}: its shape is {hlo.shape(self, row)}"
                )
            shape = shape.parts[index]
        return Position(self, row, path)

    def with_landmark(self, name: str, when: str) -> Self:
        """Respell and judge the module as XLA did just "before" or just "after" Send and Recv got tokens in July 2018.

        `name` is "tokens". Going to "before", a use of a transfer's token is kept, and `verify` reports it.
        """
        one_of(name, ["tokens"], "a landmark of HLO")
        return landmark.dated(self, when)

    def with_facts(self, target: object, /, **facts: Any) -> Program:
        """`must_execute=True` keeps one instruction from `prune`. HLO has no other facts to change."""
        for fact in facts:
            one_of(fact, ["must_execute"], "a fact of an HLO instruction")
        return super().with_facts(self[target], **facts)

    def with_attr(self, op: object, /, **attributes: Any) -> Self:
        """Set attributes of one instruction. None removes one."""
        return edits.with_attributes(self, lookup.op_row(self, op), attributes)

    def with_channel(self, op: object, channel: int | None) -> Self:
        """Set the `channel_id` of a transfer's start and of its done."""
        return edits.on_transfer(self, edits.instruction(self, op), {"channel_id": channel})

    def with_route(self, op: object, route: Iterable[tuple[int, int]] | str | None) -> Self:
        """Set a transfer's pairs of source and target device, as in `[(0, 1), (1, 2)]` or "0->1, 1->2"."""
        if isinstance(route, Iterable) and not isinstance(route, str):
            route = list(route)
        return edits.on_transfer(self, edits.instruction(self, op), {"route": route}, starts_only=True)

    def with_sharding(self, op: object, sharding: int | str | None) -> Self:
        """Place an instruction on a device, or give it "replicated" or HLO text. A transfer's halves move together."""
        row = edits.instruction(self, op)
        change = edits.on_transfer if hlo.opcode(self, row) in TRANSFERS else edits.with_attributes
        return change(self, row, {"sharding": sharding})

    def with_token(self, op: object, token: object) -> Self:
        """Make a transfer, an ordered callback or an add-dependency take another token, and move it down if need be.

        `token` is an instruction that gives one, or a transfer, for the token of its done. None makes a fresh token.
        A fresh token that falls idle is removed.
        """
        return edits.with_token(self, edits.instruction(self, op), token)

    def without(self, *ops: object) -> Self:
        """Remove instructions, with their control edges. They must have no other user."""
        return edits.without(self, [edits.instruction(self, op) for op in ops])

    def with_op(self, op_type: str, /, *operands: object, name: str, near: object = None, **attributes: Any) -> Self:
        """Add one instruction at the end of the computation of `near`, of its operands, or else of the entry.

        `shape=` and attributes are as for `HloBuilder.op`.
        """
        return edits.with_op(self, op_type, operands, name, near, attributes)

    def with_operands(self, op: object, operands: Iterable[object]) -> Self:
        """Give an instruction other operands. Shapes that follow from them are inferred again."""
        row = edits.instruction(self, op)
        return edits.with_inputs(self, row, [edits.instruction(self, operand, row) for operand in operands])

    def with_control_edge(self, before: object, after: object) -> Self:
        """Make one instruction a control predecessor of another."""
        return edits.with_control_edge(self, before, after, True)

    def without_control_edge(self, before: object, after: object) -> Self:
        return edits.with_control_edge(self, before, after, False)

    def with_root(self, op: object) -> Self:
        """Make an instruction the result of its computation."""
        row = edits.instruction(self, op)
        return edits.with_inputs(self, int(self.structure.parent[row]) - 1, [row])

    def with_fetch(self, op: object, fetched: bool = True) -> Self:
        """Add an instruction to the tuple that its computation returns, or take it out. A lone root is put in one."""
        view = Op(self, edits.instruction(self, op))
        computation = int(self.structure.parent[view.index])
        if computation in self.graph.callees.items:
            raise InputError(f"that would change the result of {view.function}, which its callers rely on")
        root = Op(self, hlo.root(self, computation))
        is_bundle = root.type == "hlo.tuple" and not root.users and root != view
        returned = root.inputs if is_bundle else [root]
        if (view in returned) == fetched:
            return self
        returned = [*returned, view] if fetched else [other for other in returned if other != view]
        if is_bundle:
            return self.with_operands(root, returned)
        name = next(name for name in (f"results.{number}" for number in count()) if name not in self)
        return self.with_op("tuple", *returned, name=name, near=root).with_root(name)

    def __repr__(self) -> str:
        size = int(hlo.is_instruction(self).sum())
        entries = hlo.entries(self)
        computations = int(self.structure.is_a(FUNCTION).sum())
        where = f"a group of {len(entries)} modules" if len(entries) > 1 else hlo.written_name(self, entries[0])
        others = computations - len(entries)
        more = f" and {others:,} more {'computation' if others == 1 else 'computations'}" if others else ""
        date = "".join(f", {when} the tokens change" for when in self.facts.landmarks.values())
        return f"Program: {size:,} HLO {'instruction' if size == 1 else 'instructions'} in {where}{more}{date}"


def checked_hlo(program: Program) -> HloProgram:
    return cast(HloProgram, queries.checked(program, "hlo"))
