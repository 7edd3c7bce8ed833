"""The reader: statements, values, regions and generic syntax. Each op's own syntax is in custom.py."""

import re
from collections.abc import Sequence

from tfcompkit.formats.mlir import custom
from tfcompkit.formats.mlir.parts import A_LABEL, A_VALUE_NAME, Parsed
from tfcompkit.formats.mlir.usual import UsualLines
from tfcompkit.ir.draft import without_collection
from tfcompkit.ir.errors import Source, did_you_mean
from tfcompkit.ir.facts import FOREIGN, facts_today, op_table
from tfcompkit.ir.limits import NESTING
from tfcompkit.ir.op_types import FUNCTION, MODULE
from tfcompkit.ir.program import Program
from tfcompkit.ir.syntax import A_STRING, A_WORD, SUFFIX, token, unquote
from tfcompkit.ir.verify import verify

TOO_DEEP = f"nest too deeply here: expected at most {NESTING.value} levels. {NESTING.remedy}"
AN_ALIAS, A_COUNT = token("[#!]" + SUFFIX), token(r"\d{1,9}")
OLD_NAMES = {"module": MODULE, "func": FUNCTION, "builtin.func": FUNCTION, "std.constant": "arith.constant"}
OLD_NAMES |= {"std.return": "func.return", "std.call": "func.call", "std.br": "cf.br", "std.cond_br": "cf.cond_br"}


@without_collection()
def read_mlir(source: Source) -> Program:
    reader = Reader(source)
    try:
        program = verify(reader.file())
    except RecursionError:
        raise source.error(reader.at, f"types or attributes {TOO_DEEP}") from None
    vars(reader).clear()  # its tables are large, and in a cycle with it
    program.structure.link()
    return program


class Reader(UsualLines):
    last_operands: tuple[int, list[str]] = (-1, [])

    def file(self) -> Program:
        tops = []
        while mark := self.peek():
            if mark in "#!":
                self.alias_definition()
            elif self.text.startswith("{-#", self.at):
                self.trailer()
            else:
                self.statement(-1)
                tops.append(self.draft.size - 1)
        self.close_scope(0, 0, isolated=True)
        for name, at in self.location_aliases.items():
            if name not in self.aliases:
                self.refuse(at, f"{name} is not defined: expected a line '{name} = loc(...)'")
        tops = [op for op in dict.fromkeys(tops) if op >= 0]
        if len(tops) != 1 or self.draft.last_type() != MODULE:
            block = self.draft.block()
            for op in tops:
                self.draft.move(op, block)
            self.draft.op(MODULE, -1, regions=[[block]])
        return Program(*self.draft.finish())

    def alias_definition(self) -> None:
        start, name = self.at, self.need(AN_ALIAS, "an alias's name")
        if name in self.aliases or "." in name:
            self.refuse(start, f"{name} cannot be defined here: expected a new name without a dot")
        self.expect("=", "to define the alias")
        if name[0] == "!":
            self.keyword("type")  # the spelling until 2022
        self.lineage.aliases[name] = self.type() if name[0] == "!" else self.attribute_text()

    def trailer(self) -> None:
        end = self.text.find("#-}", self.at)
        if end < 0:
            self.refuse(self.at, "this section never ends: expected '#-}'")
        self.lineage.trailer += self.text[self.at : end + 3] + "\n"
        self.at = end + 3

    def region(
        self, number: int = 0, arguments: range | None = None, isolated: bool = False, ending: str = ""
    ) -> list[int]:
        """Read `{ ... }` and return its blocks. `arguments` are the entry block's, if the op's syntax gave them."""
        if self.depth > NESTING.value:
            self.refuse(self.skip(), f"regions {TOO_DEEP}")
        self.expect("{", "to open a region")
        outer, self.scope = self.scope, {} if isolated else self.scope
        visible, unresolved, branches = len(self.scope), len(self.unresolved), len(self.branches)
        blocks, labels = [], set[str]()
        if arguments is not None or self.peek() not in ("^", "}"):
            if self.peek() == "^":
                labels.add(self.need(A_LABEL, "a block's label"))
                self.expect(":", "since this block's arguments are given above")
            blocks.append(self.block(number, arguments or range(0), ending))
        while label := self.take(A_LABEL):
            if label in labels:
                self.refuse(self.at - len(label), f"{label} is defined twice: expected each label once in a region")
            labels.add(label)
            given = self.block_arguments(self.listed("(", self.block_argument) if self.peek() == "(" else [])
            self.expect(":", "after a block's label")
            blocks.append(self.block(number, given, ending))
            self.draft.block_label[blocks[-1]] = label
        self.expect("}", "to close the region")
        for label, at in self.branches[branches:]:
            if label not in labels:
                self.refuse(at, f"{label} is not defined: expected a block of this region")
        del self.branches[branches:]
        self.close_scope(visible, unresolved, isolated)
        self.scope = outer
        return blocks

    def block(self, region: int, arguments: range, ending: str) -> int:
        block, size = self.draft.block(arguments, region), self.draft.size
        self.depth += 1
        self.bind(self.draft.value_name[arguments.start : arguments.stop], arguments, self.at)
        while True:
            self.usual_lines(block)
            if self.peek() in ("^", "}", ""):
                break
            self.statement(block)
        if ending and (self.draft.size == size or not facts_today(self.draft.last_type()).terminator):
            self.draft.op(ending, block, offset=self.at)
        self.depth -= 1
        return block

    def statement(self, block: int) -> None:
        start = self.skip()
        groups = self.separated(self.result_group) if self.peek() == "%" else []
        if groups:
            self.expect("=", "after the names of the results")
        op = self.generic() if self.peek() == '"' else self.custom()
        if op.type == "module_terminator":  # modules had one until 2021
            self.location()
            return
        if groups and (count := sum(size for _, size in groups)) != len(op.results):
            self.refuse(
                start, f"{op.type} gives {len(op.results)} results, and {count} are named: expected a name for each"
            )
        names = [name + f"#{k}" * (size > 1) for name, size in groups for k in range(size)]
        results = self.add(op, block, start, names)
        self.bind(names, results, start)

    def add(self, op: Parsed, block: int, start: int, names: Sequence[str] = ()) -> range:
        attributes = self.attribute_set(op.type, op.properties, op.attributes, op.successors)
        operands = self.resolve(op.operands, op.operand_types, start)
        op.location = self.location() or op.location
        self.last_operands = self.draft.size, op.operand_types
        results = self.draft.typed_values(op.results, names)
        self.draft.op(op.type, block, operands, results, attributes, op.location, start, op.regions)
        return results

    def last_operand_types(self) -> list[str]:
        """What the terminator that was just read hands back. One that was left out hands back nothing."""
        op, types = self.last_operands
        return types if op == self.draft.size - 1 else []

    def result_group(self) -> tuple[str, int]:
        name = self.need(A_VALUE_NAME, "a name such as %0")
        size = int(self.need(A_COUNT, "the number of results")) if self.accept(":") else 1
        return (name, size) if size else self.refuse(self.at - 1, "expected at least one result under this name")

    def custom(self) -> Parsed:
        start, word = self.at, self.need(A_WORD, "an op")
        op_type = OLD_NAMES.get(word) or custom.SHORT_NAMES.get(word, word)
        if read := custom.syntax_of(op_type):
            return read(self, Parsed(op_type))
        hint = (
            f' Write it as "{word}"(...).' if word.startswith(("tf.", "arith.")) else did_you_mean(word, custom.SYNTAX)
        )
        self.refuse(start, f"expected an op of TensorFlow's dialects, found '{word}'.{hint}")

    def generic(self) -> Parsed:
        start, name = self.skip(), unquote(self.need(A_STRING, "an op's name in quotes"))
        op = Parsed(OLD_NAMES.get(name, name))
        if not (
            op.type in op_table() or op.type in FOREIGN or re.fullmatch(r"(tf|arith)\.\S+|module_terminator", op.type)
        ):
            hint = did_you_mean(name, op_table())
            self.refuse(
                start, f'"{name}" is not an op of TensorFlow\'s dialects: expected a name such as "tf.AddV2".{hint}'
            )
        op.operands = self.listed("(", self.use)
        if self.peek() == "[":
            op.successors = self.listed("[", self.successor)
        op.properties = self.properties()
        if self.peek() == "(":
            self.listed(
                "(", lambda: op.regions.append(self.region(len(op.regions), isolated=op.type in (FUNCTION, MODULE)))
            )
        op.attributes = self.optional_entries()
        self.expect(":", "and the op's type")
        type_start = self.skip()
        inputs, op.results = self.signature()
        op.operand_types = inputs
        if len(inputs) != len(op.operands):
            self.refuse(type_start, f"this type has {len(inputs)} operands: expected {len(op.operands)}, as the op has")
        if op.type == FUNCTION and "type" in op.attributes and "function_type" not in op.attributes | op.properties:
            op.attributes["function_type"] = op.attributes.pop("type")  # its name until 2022
        return op
