"""A program under construction: the one place where columns are made, for readers, the builder, edits and passes."""

from array import array
from collections.abc import Mapping, Sequence

import numpy as np

from tfcompkit.ir.kernel import Ints, ints
from tfcompkit.ir.structure import (
    CONTROL_NUMBER,
    ISLAND_NUMBER,
    YIELD_NUMBER,
    Attributes,
    BlockColumns,
    Lineage,
    OpColumns,
    Structure,
)

FIELDS = (*OpColumns._fields[:-1], "attributes")


class Draft:
    """New ops, blocks and values, numbered on from those of `base`. The base itself is never changed."""

    def __init__(self, lineage: Lineage, base: Structure | None = None, attributes: Ints | None = None) -> None:
        self.lineage, self.base, self.base_attributes = lineage, base, attributes
        self.size = len(base) if base else 0
        self.cells = array("i")  # FIELDS, op after op
        self.changes: list[tuple[int, str, int]] = []
        self.block_cells = array("i")  # BlockColumns, block after block, with a row as the owner
        self.first_block = len(base.owner) if base else 0
        self.uses = array("i", base.uses.tobytes() if base else b"")
        self.value_type = array("i", base.value_type.tobytes() if base else b"")
        self.value_name = list(base.value_name) if base else []
        self.block_label = dict(base.block_label) if base else {}
        self.argument_location = dict(base.argument_location) if base else {}

    def values(self, types: Sequence[int], names: Sequence[str] | None = None) -> range:
        start = len(self.value_name)
        self.value_type.extend(types)
        self.value_name += names or [""] * len(types)
        return range(start, start + len(types))

    def typed_values(self, types: Sequence[str], names: Sequence[str] | None = None) -> range:
        return self.values([self.lineage.value_types.add(text) for text in types], names)

    def type_of(self, value: int) -> str:
        return self.lineage.value_types[self.value_type[value]]

    def block(self, arguments: range = range(0), region: int = 0) -> int:
        self.block_cells.extend((-1, region, arguments.start, arguments.stop))
        return self.first_block + len(self.block_cells) // 4 - 1

    def attributes(self, texts: Mapping[str, str]) -> int:
        return self.lineage.add_attributes(Attributes(texts))

    def op(
        self,
        op_type: str,
        block: int,
        operands: Sequence[int] = (),
        results: range = range(0),
        attributes: int = 0,
        location: int = 0,
        offset: int = -1,
        regions: Sequence[Sequence[int]] = (),
    ) -> int:
        """Add an op to a block and return its row. Each of `regions` lists new blocks, which become the op's."""
        lo = len(self.uses)
        self.uses.extend(operands)
        number = self.lineage.op_types.add(op_type)
        self.cells.fromlist(
            [number, block, lo, len(self.uses), results.start, results.stop, len(regions), location, offset, attributes]
        )
        for region in regions:
            for inner in region:
                self.block_cells[4 * (inner - self.first_block)] = self.size
        self.size += 1
        return self.size - 1

    def island(
        self,
        op_type: str,
        block: int,
        operands: list[int],
        types: list[int],
        attributes: int = 0,
        location: int = 0,
        offset: int = -1,
        controls: Sequence[int] = (),
        names: Sequence[str] | None = None,
    ) -> range:
        """Add an op in an island of its own, and return the island's results. Most lines of a dump come here."""
        uses, op_types, count = self.uses, self.lineage.op_types, len(types)
        start, made, inner = len(uses), len(self.value_name), self.first_block + len(self.block_cells) // 4
        given, yielded, waited = made + count, start + len(operands), start + len(operands) + count
        uses.fromlist([*operands, *range(made, given), *controls])
        self.value_type.fromlist([*types, *types, CONTROL_NUMBER])
        self.value_name += [""] * count + (list(names) if names else [""] * (count + 1))
        self.block_cells.fromlist([self.size + 2, 0, 0, 0])
        self.cells.fromlist([
            op_types.add(op_type), inner, start, yielded, made, given, 0, location, offset, attributes,
            YIELD_NUMBER, inner, yielded, waited, 0, 0, 0, location, offset, 0,
            ISLAND_NUMBER, block, waited, len(uses), given, given + count + 1, 1, location, offset, 0,
        ])  # fmt: skip
        self.size += 3
        return range(given, given + count + 1)

    def last_type(self) -> str:
        return self.lineage.op_types[self.cells[-len(FIELDS)]]

    def move(self, op: int, block: int) -> None:
        self.changes.append((op, "block", block))

    def set_operands(self, op: int, operands: Sequence[int]) -> None:
        self.changes += [(op, "operand_lo", len(self.uses)), (op, "operand_hi", len(self.uses) + len(operands))]
        self.uses.extend(operands)

    def set_results(self, op: int, results: range) -> None:
        self.changes += [(op, "result_lo", results.start), (op, "result_hi", results.stop)]

    def set_attributes(self, op: int, attributes: int) -> None:
        self.changes.append((op, "attributes", attributes))

    def finish(self, order: Sequence[int] | Ints | None = None) -> tuple[Structure, Ints]:
        """The structure and its attribute column. `order` lists the rows to keep, in post-order; by default all."""
        columns = dict(zip(FIELDS, map(ints, np.array(self.cells, np.int32).reshape(-1, len(FIELDS)).T)))
        columns["id"] = self.lineage.new_ids(columns["type"], columns["attributes"], columns["location"])
        if self.base:
            old = {**self.base.ops._asdict(), "attributes": self.base_attributes}
            columns = {name: np.concatenate([old[name], column]) for name, column in columns.items()}
        for op, name, value in self.changes:
            columns[name][op] = value
        owner, *others = map(ints, np.array(self.block_cells, np.int32).reshape(-1, 4).T)
        blocks = BlockColumns(columns["id"][owner], *others)
        if self.base:
            blocks = BlockColumns(*map(np.concatenate, zip(self.base.blocks, blocks)))
        if order is not None:
            columns = {name: column[ints(order)] for name, column in columns.items()}
        attributes = columns.pop("attributes")
        values = ints(self.uses), ints(self.value_type), self.value_name
        labels = self.block_label, self.argument_location
        return Structure(self.lineage, OpColumns(**columns), blocks, *values, *labels), attributes
