"""The part of rewriting that depends on the dialect: making an op, setting attributes, and checking the result."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from tfcompkit.ir import inference, registry, syntax
from tfcompkit.ir.arrays import Ints, ints
from tfcompkit.ir.draft import Draft
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.op_types import GRAPH, ISLAND, YIELD
from tfcompkit.ir.structure import Lineage
from tfcompkit.ir.verify import verify

if TYPE_CHECKING:
    from tfcompkit.ir.program import Program

Operands = Sequence[tuple[str, int]]  # a name for messages, and a value


def known_type(program: Program, name: str) -> str:
    return registry.full_type(name, {*program.structure.lineage.op_types, *program.facts.by_type})


def changed_attributes(lineage: Lineage, number: int, op_type: str, changes: Mapping[str, Any]) -> int:
    """The number of a new attribute set: this one, with changes."""
    old = lineage.attributes[number]
    registry.check_attributes(op_type, changes, also=old.texts)
    texts = dict(old.texts)
    for key, value in changes.items():
        if value is None:
            texts.pop(key, None)
        elif type(value) is int and texts.get(key, "").endswith(" : i32") and abs(value) < 2**31:
            texts[key] = f"{value} : i32"
        else:
            texts[key] = registry.attribute_text(op_type, key, value)
    return lineage.add_attributes(old._replace(texts=texts, properties=old.properties.intersection(texts)))


class DialectEdits:
    """For TensorFlow's dialects. HLO has a subclass."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.structure = program.structure
        self.draft = Draft(self.structure.lineage, self.structure, program.attribute_sets)
        self._places: list[float] = []  # of the new rows, among the old
        self._new_names: dict[int, str] = {}  # by row
        self._attributes: dict[int, int] = {}  # by row

    @cached_property
    def _names(self) -> set[str]:
        names = self.structure.lineage.names
        return {names[op_id] for op_id in self.structure.ops.id.tolist()}

    def node_around(self, op: int) -> int | None:
        """The node of a graph that is this op or holds it."""
        while op >= 0 and self.structure.type_of(self.structure.parent[op]) != GRAPH:
            op = int(self.structure.parent[op])
        return op if op >= 0 else None

    def can_replace(self, old: int, new: int) -> bool:
        return inference.plain_dtype(self.draft.type_of(old)) == inference.plain_dtype(self.draft.type_of(new))

    def _typed(self, operands: Operands) -> list[tuple[str, str]]:
        return [(name, self.draft.type_of(value)) for name, value in operands]

    def check_operands(self, op: int, operands: Operands) -> None:
        op_type = self.structure.type_of(op)
        inference.check_operands(op_type, inference.input_arguments(op_type, len(operands)), self._typed(operands))

    def set_attributes(self, op: int, changes: Mapping[str, Any]) -> None:
        old = self._attributes.get(op, self.program.attribute_sets[op])
        self._attributes[op] = changed_attributes(self.structure.lineage, old, self.structure.type_of(op), changes)
        self.draft.set_attributes(op, self._attributes[op])

    def add(
        self, op_type: str, operands: Operands, given: dict[str, Any], name: str | None, anchor: int, is_below: bool
    ) -> tuple[int, int, Sequence[int]]:
        """Add an op beside the row `anchor`. Return its row, that of its island if it needs one, and their results."""
        structure = self.structure
        draft = self.draft
        op_type = known_type(self.program, op_type)
        if name is not None and (not name or "@" in name or name in self._names):
            raise InputError(
                f"{name!r} cannot name the new op: expected a name that no op of this program has, without @"
            )
        texts, types = inference.new_op(op_type, self._typed(operands), given)
        location = structure.lineage.locations.add(syntax.quote(name)) if name else 0
        block = int(structure.ops.block[anchor])
        in_graph = structure.type_of(structure.parent[anchor]) == GRAPH
        results = draft.typed_values([*types, syntax.CONTROL] if in_graph else types)
        if in_graph and not op_type.startswith("tf_executor."):
            inner_block = draft.block()
            inner_results = draft.typed_values(types)
            op = draft.op(op_type, inner_block, [], inner_results, draft.attributes(texts), location)
            draft.op(YIELD, inner_block, inner_results, location=location)
            node = draft.op(ISLAND, block, [], results, location=location, regions=[[inner_block]])
        else:
            op = node = draft.op(op_type, block, [], results, draft.attributes(texts), location)
        self._places += [anchor + 0.25 if is_below else structure.first[anchor] - 0.25] * (node + 1 - op)
        if name:
            self._names.add(name)
            self._new_names[op] = name
        return op, node, results

    def built(self, erased: Ints) -> Program:
        lineage = self.structure.lineage
        order = np.argsort(np.append(self.structure.rows, self._places), kind="stable")
        row_to_id = lineage.op_count - len(self.structure)
        structure, attributes = self.draft.finish(ints(order[~np.isin(order, erased)]))
        for op, name in self._new_names.items():
            lineage.rename(op + row_to_id, name)
        return replace(self.program, structure=structure, attribute_sets=attributes)

    def verified(self, program: Program) -> Program:
        return verify(program)
