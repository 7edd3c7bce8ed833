"""The reader of HLO text. Line breaks mean nothing, so it goes by patterns: one for each part of an instruction."""

import re
from collections.abc import Container
from functools import cached_property
from itertools import accumulate, count
from sys import intern
from typing import NoReturn

from tfcompkit.formats.hlo import overlay
from tfcompkit.formats.hlo.copies import Copies
from tfcompkit.formats.hlo.repeats import RESULTS, Body, HloRepeats, Written
from tfcompkit.formats.hlo.values import with_plain_values
from tfcompkit.formats.overlay import OVERLAY, damaged
from tfcompkit.formats.scanner.models import Span
from tfcompkit.ir.draft import without_collection
from tfcompkit.ir.errors import InputError, Source, did_you_mean
from tfcompkit.ir.hlo import opcodes, text, wellformed
from tfcompkit.ir.hlo.assembly import Assembler, Form
from tfcompkit.ir.hlo.lineage import NAME, TABLE_NAMES, TABLES, HloLineage
from tfcompkit.ir.hlo.program import HloProgram
from tfcompkit.ir.hlo.shapes import LAYOUT, Shape, shape_at
from tfcompkit.ir.hlo.text import BRACKETED, SPACE, VALUE, Misfit
from tfcompkit.ir.limits import HLO_NESTING, NESTING

A_NAME = r"%?+([A-Za-z_][\w.-]*+|(?<=%)[\w.-]++)"
A_SHAPE = rf"\w++\[[^\]\[]*+\](?:{LAYOUT.replace('([^', '(?:[^')})?|b?(?=\(){BRACKETED}"
CALL = rf"(?:({A_SHAPE}){SPACE})?+([\w-]++){SPACE}\("


def _token(pattern: str) -> re.Pattern[str]:
    return re.compile(SPACE + pattern, re.ASCII)


NOTHING = _token("")
A_WORD = _token(f"{A_NAME}:?")
HEAD = _token(rf"(ROOT\s{SPACE})?{A_NAME}{SPACE}={SPACE}{CALL}")
OPERAND = _token(rf"(?:({A_SHAPE}){SPACE})?+{A_NAME}((?:#\d{{1,9}})*+){SPACE}([,)(]?)")
ATTRIBUTE = _token(rf",{SPACE}({text.NAME}){SPACE}={SPACE}(?:({VALUE})((?<=[\]}}]) +(?:{wellformed.NUMBER})\b)?)?")
HAVE_NO_OPERANDS = ("parameter", "constant")
PARAMETER_NUMBER = re.compile(r"[0-9]{1,9}")
ODD_SPACE = re.compile(r"\s\s|[^\S ]")
BODY = re.compile(BRACKETED)
TABLE = _token(rf"(?:{'|'.join(TABLE_NAMES)})\b(?!{SPACE}[({{])(?:{SPACE}\d++{SPACE}{VALUE})*+")
SHARED_WITH_WRAPPED = ("metadata", "backend_config", "frontend_attributes", "statistics")
OF_THE_START = (*SHARED_WITH_WRAPPED, "sharding", "origin", "async_execution_thread", "output_to_operand_aliasing")
TRANSFER = r"\[\](\{[^}]*\})?\)\s*(send|recv)\("  # what follows the last element type of a transfer's shape
OLD_HINT = ". This looks like HLO from before July 2018, when transfers got tokens: load it with the landmark 'before'"


@without_collection()
def read_hlo(source: Source, when: str | None = None, otherwise: str = "today") -> HloProgram:
    """Without `when`, the landmark is the one that the text was saved with, or else `otherwise`.

    Text that is wanted in another spelling than its own is read as it is, and then respelled.
    """
    saved = Reader(source, "today").header()[1]
    wanted = when or saved or otherwise
    spelling = saved or wanted
    if (
        wanted == "before"
        and re.search("token" + TRANSFER, source.text)
        and not re.search("u32" + TRANSFER, source.text)
    ):
        spelling = "after"
    reader = Reader(source, spelling)
    reader.expected_landmark = None if when else wanted
    try:
        program = reader.program().with_landmark("tokens", wanted)
    except Misfit as misfit:
        raise source.error(reader.blamed, misfit.message) from None
    del reader
    program.structure.link("definer", "parent")
    return with_plain_values(program)


class Reader:
    def __init__(self, source: Source, when: str) -> None:
        self.source = source
        self.text = source.text
        self.at = 0
        self.lineage = HloLineage(source)
        self.assembler = Assembler(self.lineage, when)
        self.expected_landmark: str | None = None  # of every module that was saved with one
        self.blamed = 0  # where a Misfit is reported
        self.depth = 0
        self.anonymous = set[str]()  # the names given to computations that are written in place
        self.shapes: dict[str | None, int] = {None: 0}
        self.forms: dict[tuple[object, ...], Form] = {}  # by opcode, what is in the parentheses, and the attributes
        self.elements: dict[tuple[int, str], int] = {}

    @cached_property
    def repeats(self) -> HloRepeats:
        return HloRepeats(self.source, self.assembler)

    @cached_property
    def copies(self) -> Copies:
        return Copies(self.repeats)

    def skip(self) -> int:
        found = NOTHING.match(self.text, self.at)
        assert found
        self.at = found.end()
        return self.at

    def accept(self, mark: str) -> bool:
        if not self.text.startswith(mark, self.skip()):
            return False
        self.at += len(mark)
        return True

    def keyword(self, word: str) -> bool:
        found = A_WORD.match(self.text, self.at)
        return found is not None and found[1] == word and self.accept(word)

    def refuse(self, offset: int, message: str) -> NoReturn:
        line = self.text[self.text.rfind("\n", 0, offset) + 1 : offset + 4000].partition("\n")[0]
        depths = accumulate(1 if mark in "{([" else -1 for mark in re.findall(r"[{(\[\])}]", line))
        if "nested at most" not in message and max(depths, default=0) > HLO_NESTING.value:
            message = f"expected brackets nested at most {HLO_NESTING.value} deep. {HLO_NESTING.remedy}"
        if self.lineage.old_spelling and "shape" in message:
            message += OLD_HINT
        raise self.source.error(offset, message)

    def fail(self, expected: str) -> NoReturn:
        found = re.match(r"[\w%.-]{1,40}|.", self.text[self.skip() : self.at + 40])
        problem = f"expected {expected}, found {repr(found[0]) if found else 'the end of the text'}"
        self.refuse(self.at, problem + self.source.hint_of_a_cut(self.at))

    def name(self, expected: str) -> str:
        if not (found := A_WORD.match(self.text, self.at)):
            self.fail(expected)
        self.at = found.end()
        return found[1]

    def shape(self) -> Shape:
        try:
            shape, self.at = shape_at(self.text, self.at)
        except Misfit as misfit:
            self.refuse(misfit.offset, misfit.message)
        return shape

    def shape_number(self, found: re.Match[str], group: int) -> int:
        """The number of the shape in this group of a match, or 0 if none is written."""
        if found[group] not in self.shapes:
            resume = self.at
            self.at = found.start(group)
            self.shapes[found[group]] = self.lineage.shape_number(self.shape())
            self.at = resume
        return self.shapes[found[group]]

    def attributes(self, spans: dict[str, Span] | None = None) -> dict[str, str]:
        """Where a value stands is noted in `spans`, if nothing in it would be respelled."""
        texts: dict[str, str] = {}
        while found := ATTRIBUTE.match(self.text, self.at):
            key, value, number = found.groups("")
            self.at = found.end()
            if not value or self.text.startswith(("{", "(", "[", '"'), self.at):
                problem = f"expected the value of {key}, with its brackets and quotes closed"
                self.refuse(self.at, problem + self.source.hint_of_a_cut(self.at))
            if key in texts and key != "statistics":  # XLA itself prints that one twice on an async start
                self.refuse(found.start(1), f"the attribute {key} is given twice: expected it once")
            value = value.rstrip() + number
            if key in opcodes.CALLEE_KEYS and "=" in value:  # a computation that is written in place
                self.at = found.start(2)
                value = self.unused_name("_", self.anonymous)
                self.anonymous.add(value)
                self.computation(value)
            elif spans is not None and not number and not ODD_SPACE.search(value):
                spans[key] = found.start(2), found.start(2) + len(value)
            is_verbatim = key == "backend_config"  # XLA keeps this as a string, spaces and all
            texts[intern(key)] = value.replace("\r\n", "\n") if is_verbatim else text.one_line(value)
        return texts

    def unused_name(self, stem: str, taken: Container[str]) -> str:
        """A name for what the text leaves unnamed. It must not be one that the text defines further on."""
        names = (f"{stem}.{n}" if n else stem for n in count())
        return next(name for name in names if name not in taken and name not in self.written_names)

    @cached_property
    def written_names(self) -> set[str]:
        return set(re.findall(r"(?<![\w.-])([\w.-]++)\s*+[=({]", self.text))

    # Modules and computations.

    def program(self) -> HloProgram:
        self.module()
        while self.skip() < len(self.text):
            self.assembler.begin_module()
            self.forms.clear()
            self.copies.forget()
            self.module()
        self.repeats.fill()
        del self.repeats, self.copies  # the scanner's tables are larger than the text
        return self.assembler.finish()

    def header(self) -> tuple[dict[str, str], str | None]:
        """A module's attributes, and the landmark that it was saved with."""
        start = self.skip()
        if not self.keyword("HloModule"):
            return {}, None
        try:
            texts = {NAME: text.quote(self.name("the module's name")), **self.attributes()}
        except Misfit as misfit:
            self.refuse(start, misfit.message)
        try:
            return texts, overlay.saved_landmark(texts)
        except InputError as error:
            self.refuse(start, f"{OVERLAY}: {damaged(error.message)}")

    def module(self) -> None:
        start = self.skip()
        texts, landmark = self.header()
        if landmark and self.expected_landmark not in (None, landmark):
            problem = f"this module was saved with the landmark '{landmark}'"
            self.refuse(start, f"{problem}: expected '{self.expected_landmark}', like the first of its group")
        tables = self.at
        while found := TABLE.match(self.text, self.at):
            self.at = found.end()
            texts[TABLES] = self.text[tables : self.at].strip().replace("\r\n", "\n")
        entry = last = ""
        while not last or (self.skip() < len(self.text) and not self.text.startswith("HloModule", self.at)):
            offset = self.skip()
            is_entry = self.keyword("ENTRY")
            if is_entry and entry:
                self.refuse(offset, f"{entry} is already the ENTRY: expected only one in a module")
            last = self.name("a computation, such as 'ENTRY main {'")
            self.computation(last, offset)
            if is_entry:
                entry = last
        if not entry and "entry_computation_layout" in texts:  # XLA writes that, and then always an ENTRY
            self.refuse(start, "this module has an entry_computation_layout: expected an ENTRY too. Is it cut off?")
        self.assembler.end_module(entry or last, {NAME: text.quote(f"module_{entry or last}")} | texts, start)

    def computation(self, name: str, offset: int = -1) -> None:
        """One that is written in place, as an attribute's value, has no offset."""
        home = Body(name, self.assembler.draft.block(), offset, self.repeats.names)
        declared = None
        if end := self.copies.copy(home):
            self.at = end + len("}")
        else:
            declared_at, declared = self.declared_result()
            self.body(home)
        texts = self.attributes() if offset >= 0 else {}
        self.blamed = max(offset, 0)
        actual = self.assembler.close(home, home.root, texts).result
        if declared and not declared.fits(actual):
            self.refuse(declared_at, f"the root of {name} has the shape {actual}: expected {declared}, as this says")

    def declared_result(self) -> tuple[int, Shape | None]:
        """`(parameters) -> shape`, if it is there: where the shape stands, and the shape."""
        if not self.text.startswith("(", self.skip()):
            return self.at, None
        if not (parameters := BODY.match(self.text, self.at)):
            self.refuse(self.at, "expected this list of parameters to be closed")
        self.at = parameters.end()
        if not self.accept("->"):
            self.fail("'->' and the result's shape")
        return self.skip(), self.shape()

    def body(self, home: Body) -> None:
        """The scanner takes the lines that it can, and the others are read here."""
        if not self.accept("{"):
            self.fail(f"'{{' to open the computation {home.name}")
        home.names.enter(isolated=True)
        while True:
            start = self.at = self.repeats.take(self.skip(), home)
            if not (found := HEAD.match(self.text, start)):
                break
            self.at = found.end()
            value = self.instruction(home, found[2], self.shape_number(found, 3), found[4], found.start(2), start)
            if found[1]:
                home.take_root(value, self.source, start)
        if not home.rows or not self.accept("}"):
            self.explain_head(home.name)
        home.names.leave()
        if home.root < 0:
            home.root = len(self.assembler.draft.value_type) - RESULTS
        self.copies.keep(home)

    def explain_head(self, computation: str) -> NoReturn:
        """Read the start of an instruction piece by piece, to find what is wrong with it."""
        self.keyword("ROOT")
        self.name(f"an instruction, or '}}' to close {computation}")
        if not self.accept("="):
            self.fail("'=' after an instruction's name")
        if re.match(r"\w+\[|b?\(", self.text[self.skip() : self.at + 40]):
            self.shape()
        self.name("an opcode")
        self.fail("'(' and the operands")

    # Instructions.

    def instruction(self, home: Body, name: str | None, shape: int, opcode: str, offset: int, start: int = -1) -> int:
        """Read on from the parenthesis after the opcode. One that is nested in an operand has no name and no start."""
        row = self.assembler.draft.size
        written = Written([offset])
        opened = self.at
        inside = self.inside(opcode) if opcode in HAVE_NO_OPERANDS else ""
        if opcode == "parameter":
            written.spans["number"] = opened, self.at - len(")")
        operands = [] if opcode in HAVE_NO_OPERANDS else self.operands(home, written)
        attributes_at = self.at
        texts = self.attributes(written.spans) if name else {}
        waits = texts.pop("control-predecessors", None)
        predecessors = self.predecessors(home, waits, attributes_at) if waits else []
        self.blamed = offset
        key = (opcode, inside, *texts.items())
        form = self.forms.get(key) or self.form(opcode, inside, texts, operands, shape)
        if form.opcode == opcode:  # else it depends on the operands too
            self.forms[key] = form
        name = name or self.unused_name(f"{opcode}.anon", home.names)
        value = self.assembler.add(home, name, form, operands, shape, predecessors, offset)
        if opcode in opcodes.TRANSFERS:
            self.repeats.check_channel(opcode, form.texts.get("channel_id"), value, operands[0])
        if opcode in opcodes.STARTS and len(self.lineage.shapes[shape].elements) == 2:
            self.lineage.old_spelling |= self.assembler.when != "before"
        is_alone = start >= 0 and self.assembler.draft.size == row + 1
        if is_alone and written.is_plain and not waits and form.opcode == opcode and "number" not in texts:
            self.repeats.learn(start, self.skip(), written, form, operands, shape)
        return value

    def inside(self, opcode: str) -> str:
        """What a parameter or a constant has in place of operands."""
        found = BODY.match(self.text, self.at - 1)
        inside = text.one_line(found[0][1:-1]).strip() if found else ""
        if opcode == "parameter" and not PARAMETER_NUMBER.fullmatch(inside):
            self.fail("the parameter's number and ')'")
        if not found:
            self.fail("a constant with its brackets closed")
        self.at = found.end()
        return inside

    def form(self, opcode: str, inside: str, texts: dict[str, str], operands: list[int], shape: int) -> Form:
        if opcode == "parameter":
            texts = {"number": str(int(inside)), **texts}
        elif opcode == "constant":
            texts = {"literal": wellformed.modern_literal(inside), **texts}
        elif opcode in opcodes.RENAMED:
            opcode, implied = opcodes.RENAMED[opcode]
            texts = implied | texts
        elif opcode not in opcodes.OPERANDS:
            wrapped, _, half = opcode.rpartition("-")
            if wrapped not in opcodes.OPERANDS or half not in ("start", "update", "done"):
                raise Misfit(f"expected an opcode, found '{opcode}'.{did_you_mean(opcode, opcodes.OPERANDS)}")
            opcode = f"async-{half}"
            if half == "start":
                texts = self.wrap(wrapped, texts, operands, shape)
        return self.assembler.form(opcode, texts)

    def wrap(self, opcode: str, texts: dict[str, str], operands: list[int], shape: int) -> dict[str, str]:
        """`add-start` is short for an async-start around a computation that holds one add."""
        assembler = self.assembler
        parts = self.lineage.shapes[shape].elements
        if len(parts) < 2 or opcode in HAVE_NO_OPERANDS:
            raise Misfit(f"expected {opcode}-start to have the shape ((operands), result, context)")
        home = assembler.begin(self.unused_name("async_wrapped", assembler.computations))
        for n, operand in enumerate(operands):
            form = assembler.form("parameter", {"number": str(n)})
            assembler.add(home, f"async_param.{n}", form, [], assembler.draft.value_type[operand])
        inner = {key: item for key, item in texts.items() if key in SHARED_WITH_WRAPPED or key not in OF_THE_START}
        result = self.lineage.shape_number(parts[1])
        root = assembler.add(home, f"wrapped_{opcode}", assembler.form(opcode, inner), [*home.values.values()], result)
        thread = texts.get("async_execution_thread")
        assembler.close(home, root, {"execution_thread": thread} if thread else {})
        return {"calls": home.name} | {key: item for key, item in texts.items() if key in OF_THE_START}

    def defined(self, home: Body, name: str, offset: int) -> int:
        value = home.names.get(name)
        if value < 0 and self.skip() == len(self.text):
            self.refuse(offset, f"the text ends at {name}: expected the rest of {home.name}. Is it cut off?")
        if value < 0:
            hint = did_you_mean(name, list(home.names)[-2000:])
            self.refuse(offset, f"{name} is not defined: expected an instruction above this one in {home.name}.{hint}")
        return value

    def predecessors(self, home: Body, written: str, start: int) -> list[int]:
        offset = self.text.find("control-predecessors", start)
        return [self.defined(home, name, offset) for name in dict.fromkeys(wellformed.NAMES.findall(written))]

    def operands(self, home: Body, noted: Written) -> list[int]:
        values = list[int]()
        if self.accept(")"):
            return values
        while found := OPERAND.match(self.text, self.at):
            shape, name, indices, mark = found.groups()
            written = self.shape_number(found, 1)
            self.at = found.end()
            if mark == "(":
                value = self.nested(home, written, name, found.start(2))
                mark = next((mark for mark in ",)" if self.accept(mark)), "")
            else:
                value = self.defined(home, name, found.start(2))
                noted.names.append(found.start(2))
                if indices:
                    noted.is_plain = False
                    value = self.element(home, value, name, indices, found.start(2))
                if shape:
                    noted.has_operand_shapes = True
                    self.check_shape(value, name, self.lineage.shapes[written], found.start(1))
            values.append(value)
            if mark == ")":
                return values
            if not mark:
                self.fail("',' or ')' after an operand")
        self.fail("an operand")

    def check_shape(self, value: int, name: str, written: Shape, offset: int) -> None:
        shape = self.assembler.shape(value)
        if shape is not written and not shape.fits(written):
            self.refuse(offset, f"{name} has the shape {shape}: expected that here, not {written}")

    def nested(self, home: Body, shape: int, opcode: str, offset: int) -> int:
        if self.depth >= NESTING.value:
            self.refuse(offset, f"expected instructions nested at most {NESTING.value} deep. {NESTING.remedy}")
        self.depth += 1
        value = self.instruction(home, None, shape, opcode, offset)
        self.depth -= 1
        return value

    def element(self, home: Body, value: int, name: str, indices: str, offset: int) -> int:
        """`t#0#1` is short for two get-tuple-elements, t_0 and t_0_1, which later uses share."""
        self.blamed = offset
        for index in indices.split("#")[1:]:
            name = f"{name}_{index}"
            if (value, index) not in self.elements:
                is_taken = name in home.names or re.search(rf"\s%?{re.escape(name)}\s*=", self.rest_of(name))
                unused = self.unused_name(name, home.names) if is_taken else name
                form = self.assembler.form("get-tuple-element", {"index": index})
                self.elements[value, index] = self.assembler.add(home, unused, form, [value], 0, (), offset)
            value = self.elements[value, index]
        return value

    def rest_of(self, name: str) -> str:
        """The text from here to the end of the computation, if it may define this name."""
        return self.text[self.at : self.text.find("\n}", self.at)] if name in self.written_names else ""
