"""How HLO sits in the shared columns.

A computation is a function with one block, which ends in a return of its root. An instruction has two results, its
value and a control value; its control predecessors follow its operands. Its location is `name@computation`. A group
of modules is a module that holds modules.
"""

import re
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from tfcompkit.ir.arrays import Ints, Ragged, grouped
from tfcompkit.ir.hlo import text
from tfcompkit.ir.hlo.shapes import TOKEN, Shape
from tfcompkit.ir.locations import LIBRARY_FRAME
from tfcompkit.ir.op_types import FUNCTION, MODULE
from tfcompkit.ir.structure import CONTROL_NUMBER, Attributes, Lineage, Pool
from tfcompkit.ir.types import Type, hlo_type

# What the text says of a module or a computation beside its attributes.
NAME = "sym_name"
TABLES = "_tables"
IS_ENTRY = "_entry"
TABLE_NAMES = ("FileNames", "FunctionNames", "FileLocations", "StackFrames")


class ShapeTable(NamedTuple):
    """Per shape number. `offsets` runs beside `parts.items`: how many positions come before each element."""

    size: Ints
    outline: Ints  # equal for shapes whose tuples nest alike
    parts: Ragged
    offsets: Ints


@dataclass(eq=False)
class HloLineage(Lineage):
    dialect: ClassVar[str] = "hlo"
    shapes: list[Shape] = field(default_factory=lambda: [TOKEN])  # by type number; the first stands in for control
    calls: "array[int]" = field(default_factory=lambda: array("i"))  # pairs: an attribute set, a block that it names
    old_spelling: bool = False  # the text had the shapes of before July 2018
    _outlines: Pool[tuple[int, ...]] = field(default_factory=lambda: Pool([()]))
    # Four numbers for each shape: its size, its outline, and where its parts start and end.
    _shape_cells: "array[int]" = field(default_factory=lambda: array("i", [0, 0, 0, 0]))
    _part_cells: "array[int]" = field(default_factory=lambda: array("i"))  # shape number, offset

    def shape_number(self, shape: Shape) -> int:
        if shape.text not in self.value_types.numbers:
            parts = [self.shape_number(part) for part in shape.elements]
            start = len(self._part_cells) // 2
            offset = 1
            for number, part in zip(parts, shape.elements):
                self._part_cells.extend((number, offset))
                offset += part.size
            outline = self._outlines.add(tuple(self._shape_cells[4 * number + 1] for number in parts))
            self._shape_cells.extend((shape.size, outline, start, start + len(parts)))
            self.shapes.append(shape)
        return self.value_types.add(shape.text)

    def shape_table(self) -> ShapeTable:
        size, outline, lo, hi = np.array(self._shape_cells, np.int32).reshape(-1, 4).T.copy()
        parts, offsets = np.array(self._part_cells, np.int32).reshape(-1, 2).T.copy()
        return ShapeTable(size, outline, Ragged(lo, hi, parts), offsets)

    def add_instruction_attributes(self, texts: Mapping[str, str], callees: Sequence[int] = ()) -> int:
        number = self.add_attributes(Attributes(texts))
        for block in callees:
            self.calls.extend((number, block))
        return number

    def called_blocks(self) -> Ragged:
        """Per attribute set."""
        sets, blocks = np.array(self.calls, np.int32).reshape(-1, 2).T
        return grouped(sets, len(self.attributes), blocks)

    def decode(self, written: str) -> Any:
        return text.decode(written)

    def value_type(self, number: int) -> Type:
        return super().value_type(number) if number == CONTROL_NUMBER else hlo_type(self.shapes[number])

    def node_name(self, location: int, in_full: bool = False) -> str | None:
        return self.locations[location] if in_full else self.locations[location].partition("@")[0]

    def wanted_name(self, type_number: int, attributes: int, location: int, in_full: bool = False) -> str:
        op_type = self.op_types[type_number]
        if op_type in (FUNCTION, MODULE):
            name = self.decode(self.attributes[attributes].texts.get(NAME, '""'))
            return f"@{name}" if op_type == FUNCTION else f"module {name}".strip()
        return self.node_name(location, in_full) or ""

    def python_line(self, location: int, attributes: int) -> str | None:
        metadata = text.entries(self.attributes[attributes].texts.get("metadata", "")) or {}
        if "source_file" in metadata and "source_line" in metadata:
            return f"{text.decode(metadata['source_file'])}:{metadata['source_line']}"
        tables = self._tables
        frame = metadata.get("stack_frame_id", "")
        frames: list[str] = []
        while (entry := text.entries(tables.get(("StackFrames", frame), ""))) and len(frames) < 100:
            place = text.entries(tables.get(("FileLocations", entry.get("file_location_id", "")), "")) or {}
            file = tables.get(("FileNames", place.get("file_name_id", "")), '"?"')
            frames.append(f"{text.decode(file)}:{place.get('line', '?')}")
            parent = entry.get("parent_frame_id", "")
            frame = str(int(parent[:12]) - 1) if parent.isdecimal() else ""  # XLA prints a parent's number plus one
        return next((line for line in frames if not LIBRARY_FRAME.search(line)), frames[0] if frames else None)

    @cached_property
    def _tables(self) -> dict[tuple[str, str], str]:
        """The stack-frame tables. In a group each module numbers its own, so they are not used."""
        written = self.indexed()[TABLES].texts
        if len(written) != 1:
            return {}
        found = {}
        table = ""
        for title, number, entry in re.findall(rf"(\w+)\s+(?=1\s)|(\d+)\s+({text.VALUE})", written[0]):
            table = title or table
            found[table, number] = entry
        return found
