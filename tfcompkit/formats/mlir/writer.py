"""The writer. Modules, functions, graphs, islands and terminators get their own syntax, and other ops the generic."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, repeat
from operator import add
from typing import NamedTuple

from tfcompkit.formats import overlay
from tfcompkit.ir import queries, syntax
from tfcompkit.ir.arrays import row
from tfcompkit.ir.op_types import FETCH, FUNCTION, GRAPH, ISLAND, MODULE, RETURN, YIELD
from tfcompkit.ir.program import Program
from tfcompkit.ir.structure import Attributes

TERMINATORS = {RETURN: "return", FETCH: FETCH, YIELD: YIELD, "tf_device.return": "tf_device.return"}
FUNCTION_HEAD = ("sym_name", "sym_visibility", "function_type", "arg_attrs", "res_attrs")


class Line(NamedTuple):
    text: str
    op: int  # the row of the op that starts on this line, or -1


def to_mlir(program: Program) -> str:
    """The program as MLIR text that TensorFlow reads. Landmarks and changed facts become attributes.

    >>> import tfcompkit as tk
    >>> g = tk.Builder()
    >>> print(tk.to_mlir(g.build(g.Neg(g.arg("x")), form="flat")), end="")
    module {
      func.func @step(%x: tensor<*xf32>) -> tensor<*xf32> {
        %0 = "tf.Neg"(%x) : (tensor<*xf32>) -> tensor<*xf32>
        return %0 : tensor<*xf32>
      }
    }
    """
    program = overlay.embedded(queries.checked(program))
    lineage = program.structure.lineage
    aliases = "".join(f"{name} = {text}\n" for name, text in lineage.aliases.items())
    blobs = [f'{name}: "0x10000000{data().hex().upper()}"' for name, data in lineage.blobs.items()]  # aligned to 16
    weights = "{-# dialect_resources: { builtin: {\n" + ",\n".join(blobs) + "\n} } #-}\n" if blobs else ""
    return aliases + "".join(line.text + "\n" for line in listing(program)) + lineage.trailer + weights


def listing(program: Program, op: int = -1, locations: bool = True) -> list[Line]:
    """The lines of one op, by default the module."""
    writer = Writer(program, locations)
    writer.op(op % len(program.structure), "")
    return writer.lines


def first_line(program: Program, op: int) -> str:
    """How an op starts in the text, without what is in its regions."""
    writer = Writer(program, locations=False, shallow=True)
    writer.op(program.structure.node(op), "")
    return writer.lines[0].text


class Writer:
    def __init__(self, program: Program, locations: bool, shallow: bool = False) -> None:
        self.program = program
        self.structure = program.structure
        self.lineage = program.structure.lineage
        self.locations = locations
        self.shallow = shallow  # regions are left empty
        self.lines: list[Line] = []
        self.names: dict[int, str] = {}
        self.taken: dict[str, None] = {}  # the names in scope, in the order of definition
        self.heads: dict[int, str] = {}  # for ops whose results were named ahead of their line
        self.serial = 0

    def fresh(self, wanted: str) -> str:
        """The name that the value was read with, unless an edit has left it without one or made it clash."""
        while not wanted or wanted in self.taken:
            wanted = f"%{self.serial}"
            self.serial += 1
        self.taken[wanted] = None
        return wanted

    def bind(self, values: Sequence[int]) -> str:
        """Name an op's results, and return the text before its name."""
        groups: list[list[int]] = []
        for value in values:
            written = self.structure.value_name[value]
            continues = groups and "#" in written and not written.endswith("#0")
            if not continues:
                groups.append([])
            groups[-1].append(value)
        heads = []
        for group in groups:
            wanted = self.structure.value_name[group[0]].partition("#")[0]
            name = self.fresh(f"%v{group[0]}" if self.shallow and not wanted else wanted)
            if len(group) == 1:
                self.names[group[0]] = name
                heads.append(name)
            else:
                self.names.update((value, f"{name}#{place}") for place, value in enumerate(group))
                heads.append(f"{name}:{len(group)}")
        return f"{', '.join(heads)} = " if heads else ""

    def used(self, values: Sequence[int]) -> str:
        return ", ".join(self.names.get(value) or self.structure.value_name[value] or f"%v{value}" for value in values)

    def types(self, values: Sequence[int]) -> list[str]:
        return [self.lineage.value_types[self.structure.value_type[value]] for value in values]

    def location(self, number: int) -> str:
        return f" loc({self.lineage.locations[number]})" if number and self.locations else ""

    def arguments(self, block: int, dictionaries: Sequence[str] = ()) -> str:
        values = row(self.structure.arguments, block).tolist()
        texts = []
        for value, value_type, dictionary in zip(values, self.types(values), chain(dictionaries, repeat(""))):
            if value not in self.names:
                self.names[value] = self.fresh(self.structure.value_name[value])
            location = self.location(self.structure.argument_location.get(value, 0))
            texts.append(f"{self.names[value]}: {value_type}{dictionary}{location}")
        return ", ".join(texts)

    def op(self, op: int, indent: str, head: str | None = None) -> None:
        structure = self.structure
        op_type = structure.type_of(op)
        attributes = self.lineage.attributes[self.program.attribute_sets[op]]
        texts = attributes.texts
        operands = row(structure.operands, op).tolist()
        results = row(structure.results, op).tolist()
        if head is None:
            head = self.heads.pop(op, None) or self.bind(results)
        if op_type == ISLAND:
            head += f"{ISLAND}({self.used(operands)})" if operands else ISLAND
            if structure.wrapped[op] != op and not texts and self.can_wrap(op):
                self.op(op - 2, indent, head + " wraps ")
                return
        self.lines.append(Line(indent + head, op))
        if op_type == MODULE:
            with self.own_names():
                self.module(op, texts, indent)
        elif op_type == FUNCTION:
            with self.own_names():
                self.function(op, texts, indent)
        elif op_type in (GRAPH, ISLAND):
            self.write(f"{GRAPH} " if op_type == GRAPH else " ")
            self.region(op, 0, indent, labelled=False)
            self.write(_entries(texts))
        elif op_type in TERMINATORS and not texts:
            self.write(TERMINATORS[op_type])
            if operands:
                self.write(f" {self.used(operands)} : {', '.join(self.types(operands))}")
        else:
            self.write(f"{syntax.quote(op_type)}({self.used(operands)})")
            self.generic_parts(op, attributes, indent)
            self.write(f" : {syntax.function_type(self.types(operands), self.types(results))}")
        self.write(self.location(structure.ops.location[op]))

    @contextmanager
    def own_names(self) -> Iterator[None]:
        """A module or a function sees no names from outside."""
        outer = self.taken, self.serial
        self.taken = {}
        self.serial = 0
        yield
        self.taken, self.serial = outer

    def generic_parts(self, op: int, attributes: Attributes, indent: str) -> None:
        """What stands between an op's operands and its type."""
        if attributes.successors:
            self.write(f"[{', '.join(attributes.successors)}]")
        properties = {key: text for key, text in attributes.texts.items() if key in attributes.properties}
        if properties:
            self.write(f" <{syntax.dictionary(properties)}>")
        if region_count := self.structure.ops.regions[op]:
            for number in range(region_count):
                self.write(", " if number else " (")
                self.region(op, number, indent)
            self.write(")")
        self.write(_entries({key: text for key, text in attributes.texts.items() if key not in properties}))

    def can_wrap(self, island: int) -> bool:
        """The short form has one location for all three ops, and no place for attributes on the yield."""
        locations = self.structure.ops.location[island - 2 : island + 1]
        offsets = self.structure.ops.offset
        plain = not self.program.attribute_sets[island - 1] and self.structure.type_of(island - 2) != GRAPH
        written_long = offsets[island - 1] not in (-1, offsets[island - 2])
        return plain and not written_long and (not self.locations or len(set(locations.tolist())) == 1)

    def write(self, text: str) -> None:
        if text:
            self.lines[-1] = Line(self.lines[-1].text + text, self.lines[-1].op)

    def region(self, op: int, number: int, indent: str, labelled: bool = True) -> None:
        structure = self.structure
        visible = len(self.taken)
        self.write("{")
        own_blocks = [] if self.shallow else row(structure.op_blocks, op).tolist()
        blocks = [block for block in own_blocks if structure.blocks.region[block] == number]
        if len(blocks) > 1:  # a block may use what a later one defines
            for block in blocks:
                self.arguments(block)
                for inner in row(structure.block_ops, block).tolist():
                    self.heads[inner] = self.bind(row(structure.results, inner).tolist())
        for place, block in enumerate(blocks):
            ops = row(structure.block_ops, block).tolist()
            arguments = self.arguments(block)
            if place or (labelled and (arguments or not ops)):
                label = structure.block_label.get(block, "^entry")
                self.lines.append(Line(f"{indent}{label}({arguments}):" if arguments else f"{indent}{label}:", -1))
            for inner in ops:
                self.op(inner, indent + "  ")
        self.lines.append(Line(indent + "}", -1))
        for _ in range(len(self.taken) - visible):
            self.taken.popitem()

    def module(self, op: int, texts: Mapping[str, str], indent: str) -> None:
        name = queries.attribute(self.program, op, "sym_name")
        self.write("module" + (f" @{syntax.bare(name)}" if isinstance(name, str) else ""))
        self.write(_entries({key: text for key, text in texts.items() if key != "sym_name"}, " attributes") + " ")
        self.region(op, 0, indent, labelled=False)

    def function(self, op: int, texts: Mapping[str, str], indent: str) -> None:
        def dictionaries(key: str, count: int) -> list[str]:
            """What follows the type of each argument, or of each result."""
            aliases = self.lineage.aliases
            found = [""] * count
            for place, item in enumerate(syntax.item_texts(texts.get(key, ""), aliases)[:count]):
                text = aliases.get(item, item)
                if not re.fullmatch(r"\{\s*\}", text):
                    found[place] = f" {text}"
            return found

        inputs, outputs = queries.signature(self.program, op)
        body = self.structure.body(op)
        name = queries.attribute(self.program, op, "sym_name")
        visibility = queries.attribute(self.program, op, "sym_visibility")
        given = dictionaries("arg_attrs", len(inputs))
        arguments = self.arguments(body, given) if body >= 0 else ", ".join(map(add, inputs, given))
        results = list(map(add, outputs, dictionaries("res_attrs", len(outputs))))
        self.write(f"func.func {visibility} " if visibility else "func.func ")
        self.write(f"@{syntax.bare(name)}({arguments})")
        if results == outputs and len(results) == 1 and not results[0].startswith("("):
            self.write(f" -> {results[0]}")
        elif results:
            self.write(f" -> ({', '.join(results)})")
        self.write(_entries({key: text for key, text in texts.items() if key not in FUNCTION_HEAD}, " attributes"))
        if body >= 0:
            self.write(" ")
            self.region(op, 0, indent, labelled=False)


def _entries(texts: Mapping[str, str], keyword: str = "") -> str:
    return f"{keyword} {syntax.dictionary(texts)}" if texts else ""
