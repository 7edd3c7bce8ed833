"""What all ops share: statements, regions, attributes, locations and the generic syntax `"tf.Op"(...) : type`."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tfcompkit.formats.mlir.values import A_VALUE_NAME, ValueReader
from tfcompkit.formats.scanner.models import NO_SPAN, UNNAMED, Model, Slot
from tfcompkit.ir.draft import BARE
from tfcompkit.ir.errors import Source, did_you_mean
from tfcompkit.ir.facts import FOREIGN, facts_today, op_table
from tfcompkit.ir.limits import NESTING
from tfcompkit.ir.op_types import FUNCTION, ISLAND, MODULE, RETURN
from tfcompkit.ir.structure import CONTROL_NUMBER, Attributes
from tfcompkit.ir.syntax import A_STRING, STRING, SUFFIX, token, unquote

TOO_DEEP = f"nest too deeply here: expected at most {NESTING.value} levels. {NESTING.remedy}"
A_LABEL = token(r"\^" + SUFFIX)
A_LOCATION = token(rf"loc(?=\s*\()(?:\((#\w++|unknown|{STRING})\))?")
LONGEST_REMEMBERED = 4000  # characters; a whole program may stand on one line
ANY_TF_OP = re.compile(r"(tf|arith)\.\S+|module_terminator")
OLD_SEGMENTS = re.compile(r"dense<\[?([\d, ]*)\]?> *: *(?:vector|tensor)<(\d{1,3})xi32>")
NO_KEYS = frozenset[str]()
OLD_NAMES = {
    "module": MODULE,
    "func": FUNCTION,
    "builtin.func": FUNCTION,
    "std.constant": "arith.constant",
    "std.return": RETURN,
    "std.call": "func.call",
    "std.br": "cf.br",
    "std.cond_br": "cf.cond_br",
}


class BlockArgument(NamedTuple):
    name: str
    type: str
    location: int


@dataclass(slots=True)
class Parsed:
    """An op as it is written. Operands beyond the types are control inputs."""

    type: str
    operands: list[str] = field(default_factory=list)
    operand_types: list[str] = field(default_factory=list)
    results: list[str] = field(default_factory=list)
    properties: dict[str, str] = field(default_factory=dict)
    attributes: dict[str, str] = field(default_factory=dict)
    successors: list[str] = field(default_factory=list)
    regions: list[list[int]] = field(default_factory=list)


@dataclass(slots=True)
class Form:
    """All of an op but its operands, with attributes, types and location as their numbers in the lineage."""

    type: str
    attributes: int
    operand_types: Sequence[int]
    results: Sequence[int]
    regions: Sequence[Sequence[int]]
    location: int = 0
    island_operands: int = BARE  # if an island wraps the op, how many of the operands are the island's


class GenericReader(ValueReader, ABC):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.depth = 0
        self.branches: list[tuple[str, int]] = []  # each label, and where it is used
        self.location_offsets: dict[str, int] = {}  # where each location's text first stands
        # Of the op that is being read:
        self.location_span = NO_SPAN
        self.attribute_ends: dict[str, int] = {}
        self.latest: tuple[int, Form] | None = None  # the row and form of the op that was added last
        self.signatures: dict[str, tuple[list[str], list[str]]] = {}  # what each text meant; a dump has few

    @abstractmethod
    def custom(self) -> tuple[Form, list[str]]:
        """Read an op that has a syntax of its own, and return its form and its operands."""

    # Regions and statements.

    def region(
        self, number: int = 0, arguments: range | None = None, isolated: bool = False, terminator: str = ""
    ) -> list[int]:
        """Read `{ ... }` and return its blocks. `arguments` are the entry block's, if the op's syntax gave them."""
        if self.depth > NESTING.value:
            self.refuse(self.skip(), f"regions {TOO_DEEP}")
        self.expect("{", "to open a region")
        self.names.enter(isolated)
        outer_uses = len(self.forward_uses)
        outer_branches = len(self.branches)
        blocks = []
        labels = set[str]()
        if arguments is not None or self.peek() not in ("^", "}"):
            if self.peek() == "^":
                labels.add(self.need(A_LABEL, "a block's label"))
                self.expect(":", "since this block's arguments are given above")
            blocks.append(self.block(number, arguments or range(0), terminator))
        while label := self.take(A_LABEL):
            if label in labels:
                self.refuse(self.at - len(label), f"{label} is defined twice: expected each label once in a region")
            labels.add(label)
            given = self.block_arguments(self.listed("(", self.block_argument) if self.peek() == "(" else [])
            self.expect(":", "after a block's label")
            blocks.append(self.block(number, given, terminator))
            self.draft.block_label[blocks[-1]] = label
        self.expect("}", "to close the region")
        for label, at in self.branches[outer_branches:]:
            if label not in labels:
                self.refuse(at, f"{label} is not defined: expected a block of this region")
        del self.branches[outer_branches:]
        self.resolve_forward_uses(outer_uses, isolated)
        self.names.leave()
        return blocks

    def block(self, region: int, arguments: range, terminator: str) -> int:
        """`terminator` is the op that is implied if the block does not end with one."""
        block = self.draft.block(arguments, region)
        first_op = self.draft.size
        for value in arguments:
            self.bind(self.draft.value_name[value], value, 1, self.at)
        self.depth += 1
        while self.peek() not in ("^", "}", ""):
            self.at = self.repeats.take(self.at, block)
            self.statement(block)
        self.depth -= 1
        if terminator and (self.draft.size == first_op or not facts_today(self.draft.last_type()).terminator):
            self.draft.op(terminator, block, offset=self.at)
        return block

    def block_argument(self) -> BlockArgument:
        name = self.need(A_VALUE_NAME, "an argument such as %arg0")
        self.expect(":", "and the argument's type")
        return BlockArgument(name, self.type(), self.location())

    def block_arguments(self, arguments: Sequence[BlockArgument]) -> range:
        types = [argument.type for argument in arguments]
        values = self.draft.typed_values(types, [argument.name for argument in arguments])
        for value, argument in zip(values, arguments):
            if argument.location:
                self.draft.argument_location[value] = argument.location
        return values

    def statement(self, block: int) -> None:
        """Read the op that starts at the cursor, with the names of its results."""
        start = self.at
        self.is_repeatable = True
        self.location_span = NO_SPAN
        self.attribute_ends = {}
        groups = self.result_list() if self.text[start] == "%" else []
        form, operands = self.generic() or self.custom()
        location = self.location() or form.location
        if form.type == "module_terminator":  # modules had one until 2021
            return
        names = self.result_names(groups, form, start)
        values = self.resolve(operands, form.operand_types, start)
        results = self.draft.values(form.results, names)
        value = results.start
        for name, count in groups:
            self.bind(name, value, count, start)
            value += count
        op = self.draft.op(
            form.type, block, values, results, form.attributes, location, start, form.regions, form.island_operands
        )
        self.latest = op, form
        if self.is_repeatable and not form.regions and self.repeats.recurs(start, self.skip()):
            self.repeats.learn(start, self.model(start, groups, form, operands, location))

    def model(self, start: int, groups: list[tuple[str, int]], form: Form, operands: list[str], location: int) -> Model:
        """The op that was just read, for the lines that are like it."""
        names = [name for name, _ in groups]
        members = [(place, n, 0 if n else count) for place, (_, count) in enumerate(groups) for n in range(count)]
        members = members or [(UNNAMED, 0, 0)] * len(form.results)
        results = [Slot(name, value_type, n, size) for (name, n, size), value_type in zip(members, form.results)]
        own = len(operands) - max(form.island_operands, 0)
        slots = {}
        for place in (*range(own, len(operands)), *range(own)):  # an island's operands are written first
            value_type = form.operand_types[place] if place < len(form.operand_types) else CONTROL_NUMBER
            slots[place] = Slot(len(names), value_type)
            names.append(operands[place].partition("#")[0])
        offsets = []
        for name in names:
            offsets.append(self.text.find(name, start))
            start = offsets[-1] + len(name)
        texts = self.lineage.attributes[form.attributes].texts
        spans = {
            key: (end - len(texts[key]), end)
            for key, end in self.attribute_ends.items()
            if key in texts and self.text.endswith(texts[key], 0, end)  # unless it was respelled
        }
        head = self.lineage.op_types.add(form.type), form.attributes, location, form.island_operands
        return Model(*head, offsets, [slots[place] for place in sorted(slots)], results, spans, self.location_span)

    def result_names(self, groups: list[tuple[str, int]], form: Form, start: int) -> list[str]:
        """From `%a:2, %b` to `%a#0, %a#1, %b`."""
        names = []
        total = 0
        for name, count in groups:
            total += count
            if count == 1:
                names.append(name)
            elif count == 0:
                self.refuse(start, f"expected at least one result under the name {name}")
            elif total <= len(form.results):
                names += [f"{name}#{place}" for place in range(count)]
        if groups and total != len(form.results):
            op_type = form.type if form.island_operands == BARE else ISLAND
            problem = f"{op_type} gives {len(form.results)} results, and {total} are named"
            self.refuse(start, f"{problem}: expected a name for each")
        return names

    def yielded_types(self) -> list[str]:
        """What the terminator that was just read hands back. One that was left out hands back nothing."""
        if self.latest is None:
            return []
        op, form = self.latest
        return [self.lineage.value_types[number] for number in form.operand_types] if op == self.draft.size - 1 else []

    # The generic syntax.

    def generic(self) -> tuple[Form, list[str]] | None:
        """Read an op whose name is in quotes, if one stands here, and return its form and its operands."""
        name = self.take(A_STRING)
        if name is None:
            return None
        name_start = self.at - len(name)
        operands = self.operand_list()
        op = Parsed(self.op_type(unquote(name), name_start), operands)
        self.after_operands(op)
        return self.form(op), operands

    def rest_of_op(self) -> str:
        """The text from here to the location or the line's end, which is where nearly every op ends."""
        end = self.text.find("\n", self.at, self.at + LONGEST_REMEMBERED)
        return self.text[self.at : end].partition(" loc(")[0].rstrip() if end >= 0 else ""

    def op_type(self, name: str, at: int) -> str:
        op_type = OLD_NAMES.get(name, name)
        if not (op_type in op_table() or op_type in FOREIGN or ANY_TF_OP.fullmatch(op_type)):
            problem = f'"{name}" is not an op of TensorFlow\'s dialects: expected a name such as "tf.AddV2".'
            self.refuse(at, problem + did_you_mean(name, op_table()))
        return op_type

    def after_operands(self, op: Parsed) -> None:
        """`[successors] <{properties}> (regions) {attributes} : type`, of which only the type must be there."""

        def region() -> None:
            op.regions.append(self.region(len(op.regions), isolated=op.type in (FUNCTION, MODULE)))

        if self.peek() == "[":
            op.successors = self.listed("[", self.successor)
        if self.peek() == "<":
            self.expect("<")
            op.properties = self.entries(self.attribute_ends)
            self.expect(">", "to close the properties")
        if self.peek() == "(":
            self.listed("(", region)
        op.attributes = self.optional_entries()
        self.expect(":", "and the op's type")
        type_start = self.skip()
        op.operand_types, op.results = self.op_signature()
        if len(op.operand_types) != len(op.operands):
            problem = f"this type has {len(op.operand_types)} operands"
            self.refuse(type_start, f"{problem}: expected {len(op.operands)}, as the op has")
        if op.type == FUNCTION and "type" in op.attributes and "function_type" not in op.attributes | op.properties:
            op.attributes["function_type"] = op.attributes.pop("type")  # its name until 2022

    def op_signature(self) -> tuple[list[str], list[str]]:
        text = self.rest_of_op()
        end = self.at + len(text)
        if signature := self.signatures.get(text):
            self.at = end
            return signature
        signature = self.signature()
        if self.at == end:
            self.signatures[text] = signature
        return signature

    def form(self, op: Parsed) -> Form:
        number_of = self.lineage.value_types.add
        operand_types = [number_of(text) for text in op.operand_types]
        results = [number_of(text) for text in op.results]
        return Form(op.type, self.attribute_set(op), operand_types, results, op.regions)

    # The other parts of an op.

    def successor(self) -> str:
        label = self.need(A_LABEL, "a block's label")
        self.branches.append((label, self.at - len(label)))
        self.is_repeatable = False
        return label

    def location(self) -> int:
        found = A_LOCATION.match(self.text, self.at)
        if not found:
            return 0
        self.at = found.end()
        text = found[2] or self.bracketed("(")[1:-1].strip()
        start = self.text.find(text, self.text.find("(", found.start(1)) + 1)
        self.location_offsets.setdefault(text, start)
        self.location_span = start, start + len(text)
        return self.lineage.locations.add(text)

    def at_brace(self) -> bool:
        """Whether a dictionary or a region opens here. `{-#` opens the file's trailer."""
        return self.peek() == "{" and not self.text.startswith("{-#", self.at)

    def optional_entries(self) -> dict[str, str]:
        return self.entries(self.attribute_ends) if self.at_brace() else {}

    def attribute_set(self, op: Parsed) -> int:
        texts = op.properties | op.attributes
        if not texts and not op.successors:
            return 0
        for old_key, key in (
            ("operand_segment_sizes", "operandSegmentSizes"),
            ("result_segment_sizes", "resultSegmentSizes"),
        ):
            old = OLD_SEGMENTS.fullmatch(texts[old_key]) if old_key in texts else None
            if old and facts_today(op.type).modelled:
                sizes = re.findall(r"\d+", old[1])
                if len(sizes) == 1:  # a splat
                    sizes *= int(old[2])
                del texts[old_key]
                texts[key] = f"array<i32: {', '.join(sizes)}>"
        properties = frozenset(op.properties.keys() & texts.keys() - op.attributes.keys()) if op.properties else NO_KEYS
        return self.lineage.add_attributes(Attributes(texts, properties, tuple(op.successors)))
