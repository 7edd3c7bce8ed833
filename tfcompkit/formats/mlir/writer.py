"""The writer. Modules, functions, graphs, islands and terminators get their own syntax, and other ops the generic."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tfcompkit.formats import overlay
from tfcompkit.ir import queries, syntax
from tfcompkit.ir.kernel import row
from tfcompkit.ir.op_types import FETCH, FUNCTION, GRAPH, ISLAND, MODULE, RETURN, YIELD
from tfcompkit.ir.program import Program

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
        self.program, self.structure, self.lineage = program, program.structure, program.structure.lineage
        self.locations, self.shallow = locations, shallow
        self.lines: list[Line] = []
        self.names: dict[int, str] = {}
        self.taken: dict[str, None] = {}  # the names in scope, in the order of definition
        self.heads: dict[int, str] = {}  # for ops whose results were named ahead of their line
        self.serial = 0

    def fresh(self, wanted: str) -> str:
        """The name that the value was read with, unless an edit has left it without one or made it clash."""
        while not wanted or wanted in self.taken:
            wanted, self.serial = f"%{self.serial}", self.serial + 1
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
            name = self.fresh(self.structure.value_name[group[0]].partition("#")[0] or f"%v{group[0]}" * self.shallow)
            self.names.update((value, name + f"#{k}" * (len(group) > 1)) for k, value in enumerate(group))
            heads.append(name + f":{len(group)}" * (len(group) > 1))
        return ", ".join(heads) + " = " * bool(heads)

    def used(self, values: Sequence[int]) -> str:
        return ", ".join(self.names.get(value) or self.structure.value_name[value] or f"%v{value}" for value in values)

    def types(self, values: Sequence[int]) -> list[str]:
        return [self.lineage.value_types[self.structure.value_type[value]] for value in values]

    def location(self, number: int) -> str:
        return f" loc({self.lineage.locations[number]})" if number and self.locations else ""

    def arguments(self, block: int, notes: Sequence[str] = ()) -> str:
        values = row(self.structure.arguments, block).tolist()
        self.names.update(
            (value, self.fresh(self.structure.value_name[value])) for value in values if value not in self.names
        )
        places = self.structure.argument_location
        parts = zip(values, self.types(values), [*notes, *[""] * len(values)])
        return ", ".join(f"{self.names[v]}: {kind}{note}{self.location(places.get(v, 0))}" for v, kind, note in parts)

    def op(self, op: int, indent: str, head: str | None = None) -> None:
        structure, op_type = self.structure, self.structure.type_of(op)
        attributes = self.lineage.attributes[self.program.attribute_sets[op]]
        operands, results = row(structure.operands, op).tolist(), row(structure.results, op).tolist()
        if head is None:
            head = "" if not results else self.heads.pop(op, None) or self.bind(results)
        texts, location = attributes.texts, self.location(structure.ops.location[op])
        if op_type == ISLAND:
            head += ISLAND + f"({self.used(operands)})" * bool(operands)
            if structure.wrapped[op] != op and not texts and self.can_wrap(op):
                self.op(op - 2, indent, head + " wraps ")
                return
        self.lines.append(Line(indent + head, op))
        if op_type in (MODULE, FUNCTION):
            outer, self.taken, self.serial = (self.taken, self.serial), {}, 0
            (self.module if op_type == MODULE else self.function)(op, texts, indent)
            self.taken, self.serial = outer
        elif op_type in (GRAPH, ISLAND):
            self.write(GRAPH * (op_type == GRAPH) + " ")
            self.region(op, 0, indent, labelled=False)
            self.write(_entries(texts))
        elif op_type in TERMINATORS and not texts:
            self.write(
                TERMINATORS[op_type] + f" {self.used(operands)} : {', '.join(self.types(operands))}" * bool(operands)
            )
        else:
            self.write(f"{syntax.quote(op_type)}({self.used(operands)})")
            self.write(f"[{', '.join(attributes.successors)}]" * bool(attributes.successors))
            properties = {key: text for key, text in texts.items() if key in attributes.properties}
            self.write(f" <{syntax.dictionary(properties)}>" * bool(properties))
            for number in range(structure.ops.regions[op]):
                self.write(", " if number else " (")
                self.region(op, number, indent)
            self.write(")" * bool(structure.ops.regions[op]))
            self.write(_entries({key: text for key, text in texts.items() if key not in properties}))
            self.write(f" : {syntax.function_type(self.types(operands), self.types(results))}")
        self.write(location)

    def can_wrap(self, island: int) -> bool:
        """The short form has one location for all three ops, and no place for attributes on the yield."""
        locations, offsets = self.structure.ops.location[island - 2 : island + 1], self.structure.ops.offset
        plain = not self.program.attribute_sets[island - 1] and self.structure.type_of(island - 2) != GRAPH
        written_long = offsets[island - 1] not in (-1, offsets[island - 2])
        return plain and not written_long and (not self.locations or len(set(locations.tolist())) == 1)

    def write(self, text: str) -> None:
        if text:
            self.lines[-1] = Line(self.lines[-1].text + text, self.lines[-1].op)

    def region(self, op: int, number: int, indent: str, labelled: bool = True) -> None:
        structure, visible = self.structure, len(self.taken)
        self.write("{")
        blocks = [b for b in row(structure.op_blocks, op).tolist() if structure.blocks.region[b] == number] * (
            not self.shallow
        )
        if len(blocks) > 1:  # a block may use what a later one defines
            for block in blocks:
                self.arguments(block)
                self.heads.update(
                    (n, self.bind(row(structure.results, n).tolist())) for n in row(structure.block_ops, block).tolist()
                )
        for place, block in enumerate(blocks):
            ops, arguments = row(structure.block_ops, block).tolist(), self.arguments(block)
            if place or (labelled and (arguments or not ops)):
                label = structure.block_label.get(block, "^entry")
                self.lines.append(Line(f"{indent}{label}{f'({arguments})' * bool(arguments)}:", -1))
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
        def notes(key: str, count: int) -> list[str]:
            items = [
                self.lineage.aliases.get(item, item)
                for item in syntax.item_texts(texts.get(key, ""), self.lineage.aliases)
            ]
            return [f" {item}" * (not re.fullmatch(r"\{\s*\}", item)) for item in (items + ["{}"] * count)[:count]]

        (inputs, outputs), body = queries.signature(self.program, op), self.structure.body(op)
        name, visibility = (queries.attribute(self.program, op, key) for key in FUNCTION_HEAD[:2])
        given = notes("arg_attrs", len(inputs))
        arguments = self.arguments(body, given) if body >= 0 else ", ".join(map(str.__add__, inputs, given))
        results = list(map(str.__add__, outputs, notes("res_attrs", len(outputs))))
        bare = results == outputs and len(results) == 1 and results[0][0] != "("
        self.write(f"func.func {f'{visibility} ' * bool(visibility)}@{syntax.bare(name)}({arguments})")
        self.write(f" -> {results[0]}" if bare else f" -> ({', '.join(results)})" * bool(results))
        self.write(_entries({key: text for key, text in texts.items() if key not in FUNCTION_HEAD}, " attributes"))
        if body >= 0:
            self.write(" ")
            self.region(op, 0, indent, labelled=False)


def _entries(texts: Mapping[str, str], keyword: str = "") -> str:
    return f"{keyword} {syntax.dictionary(texts)}" if texts else ""
