"""StableHLO's ops as a tree, which is what the rules of the lowering look at."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tfcompkit.formats.stablehlo.shapes import TypeReader, one_or_tuple, shape_of
from tfcompkit.ir import syntax, tensors
from tfcompkit.ir.arrays import Ints, ints
from tfcompkit.ir.errors import Source
from tfcompkit.ir.hlo.shapes import UNBOUNDED, Shape
from tfcompkit.ir.hlo.text import Misfit
from tfcompkit.ir.program import Program
from tfcompkit.ir.structure import Lineage, Pool

CONSTANTS = ("stablehlo.constant", "chlo.constant", "sdy.constant", "arith.constant")
TERMINATORS = ("func.return", "stablehlo.return", "sdy.return")
# Attributes whose fields count as the op's own, as `offset_dims` in `#stablehlo.gather<offset_dims = [1]>`.
STRUCT = re.compile(r"#(?:stablehlo|mhlo|chlo)\.(?:dot|ragged_dot|gather|scatter|channel_handle)<")
FIELD = re.compile(r"(\w+)\s*=\s*(\[[^\[\]]*\]|[\w-]+)")
WHOLE_NUMBER = re.compile(r"(?<![\w.])(?:-?\d{1,19}\b|true|false)", re.ASCII)
MOST_NUMBERS = 10**6


@dataclass(eq=False, slots=True)
class Value:
    name: str  # as written, such as "%3#1"
    shape: Shape
    location: str = ""  # of an argument
    constant: Op | None = None  # the op that gives it, if that is a constant


class Region(NamedTuple):
    arguments: Sequence[Value]
    ops: Sequence[Op]

    def walk(self) -> Iterator[Op]:
        """Its ops at any depth."""
        for op in self.ops:
            for region in op.regions:
                yield from region.walk()
            yield op

    @property
    def terminator(self) -> Op:
        if not self.ops or self.ops[-1].type not in TERMINATORS:
            raise Misfit("a region of this op does not end: expected a return as its last op")
        return self.ops[-1]


@dataclass(eq=False, slots=True)
class Op:
    """`attributes` are texts. The methods take whichever spelling a release or a syntax has for them."""

    name: str  # as written
    type: str
    kind: int  # the same for ops that have the same name, attributes and types
    operands: Sequence[Value]
    results: Sequence[Value]
    attributes: Mapping[str, str]
    regions: Sequence[Region]
    location: str
    offset: int
    lineage: Lineage

    @property
    def shape(self) -> Shape:
        return one_or_tuple([result.shape for result in self.results])

    @property
    def is_static(self) -> bool:
        """Whether its types give all sizes. An export for symbolic shapes leaves some open."""
        return all(UNBOUNDED not in value.shape.dimensions for value in (*self.operands, *self.results))

    def operand(self, place: int) -> Value:
        if place >= len(self.operands):
            raise Misfit(f"{self.name} has {len(self.operands)} operands: expected at least {place + 1}")
        return self.operands[place]

    def region(self, number: int) -> Region:
        if number >= len(self.regions):
            raise Misfit(f"{self.name} has {len(self.regions)} regions: expected at least {number + 1}")
        return self.regions[number]

    def text(self, key: str) -> str:
        if key not in self.attributes:
            raise Misfit(f"expected {self.name} to have the attribute {key}")
        return self.attributes[key]

    def numbers(self, key: str) -> list[int]:
        """Of `[1, 2]`, `array<i64: 1, 2>` or `dense<[1, 2]>`, made flat. None are there if the attribute is not."""
        text = self.attributes.get(key, "[]")
        if not text.startswith("dense"):
            return [int(tensors.TRUTHS.get(word, word)) for word in WHOLE_NUMBER.findall(text)]
        array = self.tensor(key)
        if array is None or array.dtype.kind not in "biu" or array.size > MOST_NUMBERS:
            raise Misfit(f"expected a short list of whole numbers in the attribute {key}")
        return [*map(int, array.flat)]

    def tensor(self, key: str) -> tensors.Array | None:
        """None if the text leaves its values out."""
        try:
            return tensors.constant(self.text(key).replace("xindex>", "xi64>"), self.lineage)
        except (ValueError, IndexError, OverflowError, MemoryError):
            raise Misfit(f"expected the values in the attribute {key} to fit their type") from None

    def number(self, key: str, default: int | None = None) -> int:
        if default is not None and key not in self.attributes:
            return default
        found = WHOLE_NUMBER.match(self.text(key))
        if not found:
            raise Misfit(f"expected a whole number in the attribute {key}")
        return int(tensors.TRUTHS.get(found[0], found[0]))

    def flag(self, key: str) -> bool:
        return self.attributes.get(key) in ("true", "unit")

    def string(self, key: str) -> str:
        """What is in the quotes, or after the `@`."""
        text = self.text(key)
        if text.startswith("@") and (names := syntax.symbol_path(text)):
            return names[0]
        if not re.fullmatch(syntax.STRING, text):
            raise Misfit(f"expected a string or a name in the attribute {key}")
        return syntax.unquote(text)

    def words(self, key: str) -> list[str]:
        """The members of an enum: `LT` in `#stablehlo<comparison_direction LT>`."""
        return re.findall(r"\b[A-Z][A-Z_\d]*\b", self.attributes.get(key, ""))

    def dictionaries(self, key: str) -> list[dict[str, str]]:
        """Of one dictionary, or a list of them."""
        reader = TypeReader(Source(key, self.attributes.get(key, "[]")), self.lineage.aliases)
        if not re.match(r"\[?\s*[{\]]", reader.text):
            raise Misfit(f"expected a dictionary in the attribute {key}")
        return reader.listed("[", reader.entries) if reader.peek() == "[" else [reader.entries()]


def op_type(name: str) -> str:
    """MHLO is what StableHLO was forked from, and JAX printed it until 2023. Its ops are read as StableHLO's."""
    return "stablehlo" + name.removeprefix("mhlo") if name.startswith("mhlo.") else name


def _flat(texts: Mapping[str, str], aliases: Mapping[str, str]) -> dict[str, str]:
    found = {key: aliases.get(text, text) for key, text in texts.items()}
    for text in [*filter(STRUCT.match, found.values())]:
        found.update(FIELD.findall(text))
    return found


def _kinds(program: Program) -> list[int]:
    """Per op."""
    structure = program.structure
    ops = structure.ops

    def spans(items: Ints, lo: Ints, hi: Ints) -> list[tuple[int, ...]]:
        whole = tuple(items.tolist())
        return [whole[start:stop] for start, stop in zip(lo.tolist(), hi.tolist())]

    operand_types = spans(structure.value_type[structure.uses], ops.operand_lo, ops.operand_hi)
    result_types = spans(structure.value_type, ops.result_lo, ops.result_hi)
    distinct_sets = Pool[object]().add_all([tuple(found.texts.items()) for found in structure.lineage.attributes])
    attributes = ints(distinct_sets)[program.attribute_sets]
    return Pool[object]().add_all([*zip(ops.type.tolist(), attributes.tolist(), operand_types, result_types)])


def tree_of(program: Program) -> Op:
    """The module of a program that the MLIR reader gave."""
    structure = program.structure
    lineage = structure.lineage
    shapes = [*map(shape_of, lineage.value_types)]
    values = [Value(name, shapes[number]) for name, number in zip(structure.value_name, structure.value_type.tolist())]
    for value, location in structure.argument_location.items():
        values[value].location = lineage.locations[location]
    attributes = [_flat(found.texts, lineage.aliases) for found in lineage.attributes]
    members = [list[Op]() for _ in structure.owner]
    regions: dict[int, list[Region]] = {}
    for block, owner in enumerate(structure.owner.tolist()):
        arguments = values[structure.arguments.lo[block] : structure.arguments.hi[block]]
        regions.setdefault(owner, []).append(Region(arguments, members[block]))
    uses = [values[value] for value in structure.uses.tolist()]
    types = [*map(op_type, lineage.op_types)]
    kinds = _kinds(program)
    rows = zip(*(column.tolist() for column in (*structure.ops, program.attribute_sets)))
    for row, (name, block, use_lo, use_hi, result_lo, result_hi, _, location, offset, _, texts) in enumerate(rows):
        op = Op(
            name=lineage.op_types[name],
            type=types[name],
            kind=kinds[row],
            operands=uses[use_lo:use_hi],
            results=values[result_lo:result_hi],
            attributes=attributes[texts],
            regions=regions.get(row, ()),
            location=lineage.locations[location],
            offset=offset,
            lineage=lineage,
        )
        if op.type in CONSTANTS and not op.operands:
            for result in op.results:
                result.constant = op
        if block >= 0:
            members[block].append(op)
    return op
