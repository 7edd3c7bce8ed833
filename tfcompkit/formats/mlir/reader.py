"""The reader of an MLIR file: its aliases, its outermost ops and its trailer."""

import re
from dataclasses import replace
from operator import itemgetter

from tfcompkit.formats.mlir import custom
from tfcompkit.formats.mlir.generic import TOO_DEEP, Form, GenericReader
from tfcompkit.ir.draft import without_collection
from tfcompkit.ir.errors import Source
from tfcompkit.ir.op_types import MODULE
from tfcompkit.ir.program import Program
from tfcompkit.ir.syntax import STRING, SUFFIX, token
from tfcompkit.ir.verify import verify

AN_ALIAS = token("[#!]" + SUFFIX)
ALIAS_LINE = re.compile(r"(#\S++) = (.*\))")
ALIAS_IN_LOCATION = re.compile(rf"{STRING}|(#[\w$-]++)(?![.<])")


@without_collection()
def read_mlir(source: Source) -> Program:
    reader = Reader(source)
    try:
        program = reader.file()
        del reader.repeats, reader.names  # the scanner's tables are larger than the text
        verify(program)
    except RecursionError:
        raise source.error(reader.at, f"types or attributes {TOO_DEEP}") from None
    program.structure.link()
    return program


class Reader(GenericReader):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.location_patterns = set[int]()  # of the lines `#name = loc(...)` that have been read

    def custom(self) -> tuple[Form, list[str]]:
        return custom.read(self)

    def file(self) -> Program:
        outermost = []
        while mark := self.peek():
            if mark in "#!":
                self.alias_definition()
                self.repeated_aliases()
            elif self.text.startswith("{-#", self.at):
                self.trailer()
            else:
                size = self.draft.size
                self.statement(-1)
                if self.draft.size > size:
                    outermost.append(self.draft.size - 1)
        self.resolve_forward_uses(0, isolated=True)
        taken = self.repeats.taken()
        locations, offsets = taken.locations(self.lineage)
        self.check_locations(offsets)
        self.check_location_aliases()
        taken.fill(self.draft, taken.attributes(self.lineage), locations, taken.lines.start[taken.line])
        if len(outermost) != 1 or self.draft.last_type() != MODULE:  # the module is implied
            block = self.draft.block()
            for op in outermost:
                self.draft.move(op, block)
            self.draft.op(MODULE, -1, regions=[[block]])
        structure, attributes = self.draft.finish()
        return Program(replace(structure, value_name=taken.value_names(self.draft.value_name)), attributes)

    def check_locations(self, repeated: dict[str, int]) -> None:
        """A location may use an alias that is defined further down."""
        uses = (
            (offset, alias)
            for text, offset in (*self.location_offsets.items(), *repeated.items())
            if "#" in text and text not in self.aliases
            for alias in ALIAS_IN_LOCATION.findall(text)
            if alias and alias not in self.aliases
        )
        if first := min(uses, key=itemgetter(0), default=None):
            offset, name = first
            problem = f"{name} is not defined: expected a line '{name} = loc(...)'. Is the text's end cut off?"
            self.refuse(self.text.rfind("loc", 0, offset), problem)

    def check_location_aliases(self) -> None:
        """A dump builds its locations from others, and an op's name may lie several aliases deep."""
        locations = "\n".join(text for text in self.aliases.values() if text.startswith("loc("))
        for name in ALIAS_IN_LOCATION.findall(locations):
            if name and name not in self.aliases and (use := re.search(re.escape(name) + r"(?![\w$-])", self.text)):
                self.refuse(use.start(), f"{name} is not defined: expected a line '{name} = loc(...)'")

    def alias_definition(self) -> None:
        start = self.at
        name = self.need(AN_ALIAS, "an alias's name")
        if name in self.aliases:
            self.refuse(start, f"{name} is defined twice: expected each alias once")
        if "." in name:
            self.refuse(start, f"{name} cannot be an alias: expected a name without a dot")
        self.expect("=", "to define the alias")
        if name.startswith("!"):
            self.keyword("type")  # the spelling until 2022
            self.lineage.aliases[name] = self.type()
        else:
            text = self.lineage.aliases[name] = self.attribute_text()
            is_plain = text.startswith("loc(") and self.text[start : self.skip()].rstrip() == f"{name} = {text}"
            if is_plain and self.repeats.recurs(start, self.at):
                lines = self.repeats.lines
                self.location_patterns.add(lines.pattern.item(lines.line_at(start)))

    def repeated_aliases(self) -> None:
        """A dump has a line for the location of every op. Those of a known pattern need not be read again."""
        start = self.skip()
        self.at = self.repeats.lines.end_of_patterns(start, self.location_patterns)
        for line in ALIAS_LINE.finditer(self.text, start, self.at):
            name, text = line.groups()
            if name in self.aliases:
                self.at = line.start()
                return
            self.lineage.aliases[name] = text

    def trailer(self) -> None:
        end = self.text.find("#-}", self.at)
        if end < 0:
            self.refuse(self.at, "this section never ends: expected '#-}'")
        self.lineage.trailer += self.text[self.at : end + 3] + "\n"
        self.at = end + 3
