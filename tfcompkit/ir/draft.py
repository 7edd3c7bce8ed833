"""A program under construction: the one place where columns are made, for readers, the builder, edits and passes."""

import gc
from array import array
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from struct import Struct

import numpy as np

from tfcompkit.ir.arrays import Ints, ints, spanned
from tfcompkit.ir.op_types import ISLAND
from tfcompkit.ir.structure import ISLAND_NUMBER, YIELD_NUMBER, Attributes, BlockColumns, Lineage, OpColumns, Structure

# An op may be added together with an island that holds just it. Its row then has the island's results, and its
# operands end in the island's. `waits` says how many those are, or is BARE. `finish` makes three rows of it.
FIELDS = (*OpColumns._fields[:-1], "attributes", "waits")
ROW = Struct(f"{len(FIELDS)}i")
BARE = -1


@contextmanager
def without_collection() -> Iterator[None]:
    """Reading makes many small objects and no garbage, and Python's collector would look at them again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
            gc.collect(1)  # what was put off is paid for here, and not by whatever runs next


class Draft:
    """New ops, blocks and values, numbered on from those of `base`. The base itself is never changed."""

    def __init__(self, lineage: Lineage, base: Structure | None = None, attributes: Ints | None = None) -> None:
        self.lineage = lineage
        self.base = base
        self.base_attributes = attributes
        self.size = len(base) if base else 0
        self.cells = bytearray()  # a ROW for each op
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
        waits: int = BARE,
    ) -> int:
        """Add an op to a block and return its row. Each of `regions` lists new blocks, which become the op's."""
        lo = len(self.uses)
        self.uses.extend(operands)
        number = self.lineage.op_types.add(op_type)
        ranges = lo, len(self.uses), results.start, results.stop
        self.cells += ROW.pack(number, block, *ranges, len(regions), location, offset, attributes, waits)
        for region in regions:
            for inner in region:
                self.give(inner, self.size)
        self.size += 1
        return self.size - 1

    def give(self, block: int, op: int) -> None:
        self.block_cells[4 * (block - self.first_block)] = op

    def reserve(self, ops: int, uses: Sequence[int], types: Sequence[int]) -> None:
        """Add blank rows for `fill`, with the operands of them all, and their results."""
        self.cells += bytes(ops * ROW.size)
        self.size += ops
        self.uses.extend(uses)
        self.values(types)

    def fill(self, rows: Ints, **columns: Ints | int) -> None:
        table = np.frombuffer(self.cells, np.int32).reshape(-1, len(FIELDS))
        places = rows.astype(np.intp) - len(self.base or ())
        for name, column in columns.items():
            table[places, FIELDS.index(name)] = column

    def last_type(self) -> str:
        number, *_, waits = ROW.unpack(self.cells[-ROW.size :])
        return self.lineage.op_types[number] if waits == BARE else ISLAND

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
        columns = dict(zip(FIELDS, map(np.array, np.frombuffer(self.cells, np.int32).reshape(-1, len(FIELDS)).T)))
        self.cells = bytearray()
        start = len(self.base or ())
        rows = None if order is None else ints(order)
        blocks = BlockColumns(*np.array(self.block_cells, np.int32).reshape(-1, 4).T.copy())
        uses = ints(self.uses)
        value_type = ints(self.value_type)
        waits = columns.pop("waits")
        moved = ints(np.arange(start + len(waits)))
        if (waits != BARE).any():
            sizes = np.append(np.ones(start, np.int32), ints(np.where(waits == BARE, 1, 3)))
            moved = np.cumsum(sizes, dtype=np.int32) - 1
            rows = None if rows is None else spanned((moved + 1 - sizes)[rows], sizes[rows])
            own_rows = moved + 1 - sizes  # a wrapped op keeps its regions
            blocks = blocks._replace(owner=own_rows[blocks.owner])
            blocks, uses, value_type = self._make_islands(columns, waits, blocks, uses, value_type)
        columns["id"] = self.lineage.new_ids(columns["type"], columns["attributes"], columns["location"])
        if self.base:
            old = {**self.base.ops._asdict(), "attributes": self.base_attributes}
            columns = {name: np.concatenate([old[name], column]) for name, column in columns.items()}
        for op, name, value in self.changes:
            columns[name][moved[op]] = value
        blocks = blocks._replace(owner=columns["id"][blocks.owner])
        if self.base:
            blocks = BlockColumns(*map(np.concatenate, zip(self.base.blocks, blocks)))
        if rows is not None:
            columns = {name: column[rows] for name, column in columns.items()}
        attributes = columns.pop("attributes")
        labels = (self.block_label, self.argument_location)
        self.lineage.indexed()
        structure = Structure(self.lineage, OpColumns(**columns), blocks, uses, value_type, self.value_name, *labels)
        return structure, attributes

    def _make_islands(
        self, columns: dict[str, Ints], waits: Ints, blocks: BlockColumns, uses: Ints, value_type: Ints
    ) -> tuple[BlockColumns, Ints, Ints]:
        """Turn each row that has an island into the op, a yield of its results and the island."""
        sizes = np.where(waits == BARE, 1, 3)
        wrapped = waits != BARE
        given = columns["result_lo"][wrapped]
        counts = (columns["result_hi"] - columns["result_lo"] - 1)[wrapped]
        split = (columns["operand_hi"] - waits)[wrapped]
        ends = np.cumsum(counts)
        for name in columns:
            columns[name] = np.repeat(columns[name], sizes)
        islands = np.cumsum(sizes)[wrapped] - 1
        inner = self.first_block + len(blocks.owner) + np.arange(len(islands))
        made = len(value_type) + ends
        yielded = len(uses) + ends
        for rows, changes in (
            (islands - 2, {"block": inner, "operand_hi": split, "result_lo": made - counts, "result_hi": made}),
            (islands - 1, {"block": inner, "operand_lo": yielded - counts, "operand_hi": yielded}),
            (islands - 1, {"type": YIELD_NUMBER, "result_lo": 0, "result_hi": 0, "regions": 0, "attributes": 0}),
            (islands, {"type": ISLAND_NUMBER, "operand_lo": split, "regions": 1, "attributes": 0}),
        ):
            for name, values in changes.items():
                columns[name][rows] = values
        self.value_name += [""] * int(ends[-1])
        new_blocks = [ints(islands + len(self.base or ())), *[np.zeros(len(islands), np.int32)] * 3]
        return (
            BlockColumns(*map(np.concatenate, zip(blocks, new_blocks))),
            np.append(uses, ints(len(value_type) + np.arange(ends[-1]))),
            np.append(value_type, value_type[spanned(given, counts)]),
        )
