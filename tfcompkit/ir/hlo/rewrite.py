"""Changes to an HLO program, gathered and then made at once. The edits and the passes are written with this."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Generic

import numpy as np

from tfcompkit.ir import edits
from tfcompkit.ir.edits import P
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo import opcodes, text
from tfcompkit.ir.hlo.shapes import Shape
from tfcompkit.ir.structure import CONTROL_NUMBER


class Rewrite(Generic[P]):
    """Instructions are given by row. A new one has a row past the program's own, until `finish` puts it in place."""

    def __init__(self, program: P) -> None:
        self.program = program
        self.structure = program.structure
        self.lineage = hlo.lineage_of(program)
        self.draft = edits.draft_of(program)
        self._added: list[tuple[str, int, int]] = []  # name, value, and a key that sorts it among thrice the rows
        self._removed: list[int] = []

    @cached_property
    def _names(self) -> set[str]:
        names = self.lineage.names
        return {names[op_id].partition("@")[0] for op_id in self.structure.ops.id.tolist()}

    def is_free(self, name: str) -> bool:
        return name not in self._names

    def _value(self, op: int) -> int:
        size = len(self.structure)
        return hlo.value_of(self.program, op) if op < size else self._added[op - size][1]

    def _uses(self, operands: Sequence[int], after: Sequence[int]) -> list[int]:
        return [*map(self._value, operands), *(self._value(op) + 1 for op in after)]

    def _attributes(self, texts: Mapping[str, str], callees: Sequence[int]) -> int:
        return self.lineage.add_instruction_attributes(texts, [*map(self.structure.body, callees)])

    def add(
        self,
        stem: str,
        opcode: str,
        operands: Sequence[int],
        shape: Shape,
        texts: Mapping[str, str],
        *,
        at: int,
        below: bool = False,
        after: Sequence[int] = (),
        callees: Sequence[int] = (),
    ) -> int:
        """Add an instruction just above or below the row `at`, under the first free name that starts with `stem`."""
        name = text.unused_name(stem, self._names)
        self._names.add(name)
        home = hlo.written_name(self.program, self.structure.parent[at])
        values = self.draft.values([self.lineage.shape_number(shape), CONTROL_NUMBER])
        self._added.append((name, values.start, 3 * at + (1 if below else -1)))
        location = self.lineage.locations.add(f"{name}@{home}")
        attributes = self._attributes(texts, callees)
        uses = self._uses(operands, after)
        return self.draft.op(opcodes.PREFIX + opcode, self.structure.ops.block[at], uses, values, attributes, location)

    def add_element(self, stem: str, source: int, index: int, shape: Shape) -> int:
        """A get-tuple-element just below its operand and any earlier elements, and on the same device."""
        at = source
        while index and hlo.opcode(self.program, at + 1) == "get-tuple-element":
            at += 1
        texts = {"index": str(index), **hlo.placement(self.program, source)}
        return self.add(stem, "get-tuple-element", [source], shape, texts, at=at, below=True)

    def set_inputs(self, op: int, operands: Sequence[int] | None = None, after: Sequence[int] | None = None) -> None:
        operands = hlo.operands(self.program, op) if operands is None else operands
        after = hlo.predecessors(self.program, op) if after is None else after
        self.draft.set_operands(op, self._uses(operands, after))

    def set_shape(self, op: int, shape: Shape) -> None:
        self.draft.value_type[self._value(op)] = self.lineage.shape_number(shape)

    def set_texts(self, op: int, texts: Mapping[str, str], callees: Sequence[int] | None = None) -> None:
        callees = hlo.callees(self.program, op) if callees is None else callees
        self.draft.set_attributes(op, self._attributes(texts, callees))

    def bypass(self, removed: Mapping[int, int]) -> None:
        """Remove these instructions. Whatever used one uses its stand-in, and inherits its control predecessors."""
        program = self.program
        stand_in: dict[int, int] = {}
        inherited: dict[int, list[int]] = {}

        def waits(op: int) -> list[int]:
            found = [stand_in.get(other, other) for other in hlo.predecessors(program, op)]
            for source in hlo.operands(program, op) + hlo.predecessors(program, op):
                found += inherited.get(source, ())
            return list(dict.fromkeys(found))

        for op in sorted(removed):
            inherited[op] = waits(op)
            stand_in[op] = stand_in.get(removed[op], removed[op])
        values = [self._value(op) + control for op in removed for control in (0, 1)]
        for user in edits.users_of(self.structure, values).tolist():
            operands = [stand_in.get(operand, operand) for operand in hlo.operands(program, user)]
            self.set_inputs(user, operands, [] if hlo.is_return(program, user) else waits(user))
        self.remove(*removed)

    def remove(self, *ops: int) -> None:
        self._removed += ops

    def _changes_only_attributes(self) -> bool:
        if self._added or self._removed or any(field != "attributes" for _, field, _ in self.draft.changes):
            return False
        return np.array_equal(self.draft.value_type, self.structure.value_type)

    def finish(self) -> P:
        if self._changes_only_attributes():  # then the structure stays, with all that is known of it
            attributes = self.program.attribute_sets.copy()
            for op, _, number in self.draft.changes:
                attributes[op] = number
            return replace(self.program, attribute_sets=attributes)
        keys = np.append(3 * self.structure.rows.astype(np.int64), [key for _, _, key in self._added])
        order = np.argsort(keys, kind="stable")
        first_id = self.lineage.op_count
        structure, attributes = self.draft.finish(order[~np.isin(order, self._removed)].astype(np.int32))
        for op_id, (name, _, _) in enumerate(self._added, first_id):
            self.lineage.rename(op_id, name)
        return replace(self.program, structure=structure, attribute_sets=attributes)
