"""The reader of HLO text. Line breaks mean nothing, so it goes by patterns: one for each part of an instruction."""

import re
from collections.abc import Container
from functools import cached_property
from itertools import accumulate, count
from sys import intern
from typing import NoReturn

from tfcompkit.formats.hlo import overlay
from tfcompkit.formats.overlay import OVERLAY, damaged
from tfcompkit.ir.draft import without_collection
from tfcompkit.ir.errors import InputError, Source, did_you_mean
from tfcompkit.ir.hlo import opcodes, text, wellformed
from tfcompkit.ir.hlo.assembly import Assembler, Computation, Form
from tfcompkit.ir.hlo.lineage import NAME, TABLE_NAMES, TABLES, HloLineage
from tfcompkit.ir.hlo.program import HloProgram
from tfcompkit.ir.hlo.shapes import LAYOUT, Shape, shape_at, shape_of
from tfcompkit.ir.hlo.text import BRACKETED, SPACE, VALUE, Misfit
from tfcompkit.ir.limits import HLO_NESTING, NESTING

A_NAME = r"%?+([A-Za-z_][\w.-]*+|(?<=%)[\w.-]++)"
A_SHAPE = rf"\w++\[[^\]\[]*+\](?:{LAYOUT.replace('([^', '(?:[^')})?|b?(?=\(){BRACKETED}"
CALL = rf"(?:({A_SHAPE}){SPACE})?+([\w-]++){SPACE}\("


def _token(pattern: str) -> re.Pattern[str]:
    return re.compile(SPACE + pattern, re.ASCII)


NOTHING, A_WORD = _token(""), _token(f"{A_NAME}:?")
HEAD = _token(rf"(ROOT\s{SPACE})?{A_NAME}{SPACE}={SPACE}{CALL}")
PLAIN_OPERANDS = re.compile(r"([\w%., -]*+)\)", re.ASCII)
OPERAND = _token(rf"(?:({A_SHAPE}){SPACE})?+{A_NAME}((?:#\d{{1,9}})*+){SPACE}([,)(]?)")
ATTRIBUTE = _token(rf",{SPACE}({text.NAME}){SPACE}={SPACE}(?:({VALUE})((?<=[\]}}]) +(?:{wellformed.NUMBER})\b)?)?")
# An instruction as XLA prints it, on a line of its own: ROOT, name, shape, opcode, operands and attributes.
USUAL_LINE = re.compile(
    r"\n *+(ROOT )?+%?+([A-Za-z_][\w.-]*+) = ([^ \n(]++|\([^\n=]{0,4000}?\)(?= )) ([\w-]++)\(([\w%., -]*+)\)"
    r"([^\n]{0,4000}+)(?=\n\s*+[\w%}])",
    re.ASCII,
)
USUAL_ATTRIBUTE = re.compile(rf", (\w++)=({VALUE})(?=, |$)|(?s:.++)", re.ASCII)
MOST_FORMS = 4096  # that are remembered: those with metadata or a channel seldom come again
HAVE_NO_OPERANDS = ("parameter", "constant")
BODY = re.compile(BRACKETED)
TABLE = _token(rf"(?:{'|'.join(TABLE_NAMES)})\b(?!{SPACE}[({{])(?:{SPACE}\d++{SPACE}{VALUE})*+")
SHARED_WITH_WRAPPED = ("metadata", "backend_config", "frontend_attributes", "statistics")
OF_THE_START = (*SHARED_WITH_WRAPPED, "sharding", "origin", "async_execution_thread", "output_to_operand_aliasing")
WITH_TOKEN, WITHOUT_TOKEN = (rf"{last}\[\](\{{[^}}]*\}})?\)\s*(send|recv)\(" for last in ("token", "u32"))
OLD_HINT = ". This looks like HLO from before July 2018, when transfers got tokens: load it with the landmark 'before'"


@without_collection()
def read_hlo(source: Source, when: str | None = None, otherwise: str = "today") -> HloProgram:
    """Without `when`, the landmark is the one that the text was saved with, or else `otherwise`.

    Text that is wanted in another spelling than its own is read as it is, and then respelled.
    """
    saved = Reader(source, "today").header()[1]
    wanted = when or saved or otherwise
    has_tokens = wanted == "before" and re.search(WITH_TOKEN, source.text) and not re.search(WITHOUT_TOKEN, source.text)
    reader = Reader(source, "after" if has_tokens else saved or wanted)
    reader.expected_landmark = None if when else wanted
    try:
        program = reader.program().with_landmark("tokens", wanted)
    except Misfit as misfit:
        raise source.error(reader.blamed, misfit.message) from None
    del reader
    program.structure.link("definer", "parent")
    return program


class Reader:
    def __init__(self, source: Source, when: str) -> None:
        self.source, self.text, self.at = source, source.text, 0
        self.lineage = HloLineage(source)
        self.assembler = Assembler(self.lineage, when)
        self.expected_landmark: str | None = None  # of every module that was saved with one
        self.blamed = 0  # where a Misfit is reported
        self.depth, self.anonymous = 0, set[str]()
        self.shapes: dict[str | None, int] = {None: 0}
        self.forms: dict[tuple[object, ...], Form] = {}  # by opcode, what is in the parentheses, and the attributes
        self.channels: dict[int, tuple[str, str | None]] = {}  # the opcode and channel of each send and recv
        self.elements: dict[tuple[int, str], int] = {}

    def skip(self) -> int:
        found = NOTHING.match(self.text, self.at)
        self.at = found.end() if found else self.at
        return self.at

    def accept(self, mark: str) -> bool:
        found = self.text.startswith(mark, self.skip())
        self.at += len(mark) * found
        return found

    def keyword(self, word: str) -> bool:
        found = A_WORD.match(self.text, self.at)
        return found is not None and found[1] == word and self.accept(word)

    def refuse(self, offset: int, message: str) -> NoReturn:
        line = self.text[self.text.rfind("\n", 0, offset) + 1 : offset + 4000].partition("\n")[0]
        depths = accumulate(1 if mark in "{([" else -1 for mark in re.findall(r"[{(\[\])}]", line))
        if "nested at most" not in message and max(depths, default=0) > HLO_NESTING.value:
            message = f"expected brackets nested at most {HLO_NESTING.value} deep. {HLO_NESTING.remedy}"
        old = self.lineage.old_spelling and "shape" in message
        raise self.source.error(offset, message + OLD_HINT * old)

    def fail(self, expected: str) -> NoReturn:
        found = re.match(r"[\w%.-]{1,40}|.", self.text[self.skip() : self.at + 40])
        self.refuse(self.at, f"expected {expected}, found {repr(found[0]) if found else 'the end of the text'}")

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
        if found[group] not in self.shapes:
            resume, self.at = self.at, found.start(group)
            self.shapes[found[group]], self.at = self.lineage.shape_number(self.shape()), resume
        return self.shapes[found[group]]

    def attributes(self) -> dict[str, str]:
        texts: dict[str, str] = {}
        while found := ATTRIBUTE.match(self.text, self.at):
            key, value, self.at = found[1], found[2], found.end()
            if not value or self.text[self.at : self.at + 1] in ("{", "(", "[", '"'):
                self.refuse(self.at, f"expected the value of {key}, with its brackets and quotes closed")
            if key in texts and key != "statistics":  # XLA itself prints that one twice on an async start
                self.refuse(found.start(1), f"the attribute {key} is given twice: expected it once")
            value = value.rstrip() + (found[3] or "")
            if key in opcodes.CALLEE_KEYS and "=" in value:
                self.at, name = found.start(2), self.unused_name("_", self.anonymous)
                self.anonymous.add(name)
                value = self.computation(name)
            is_verbatim = key == "backend_config"  # XLA keeps this as a string, spaces and all
            texts[key] = value.replace("\r\n", "\n") if is_verbatim else text.one_line(value)
        return texts

    def unused_name(self, stem: str, taken: Container[str], suffix: str = "") -> str:
        """A name for what the text leaves unnamed. It must not be one that the text defines further on."""
        names = (stem + suffix + f".{n}" * bool(n) for n in count())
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
            self.module()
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
        start, entry, last = self.skip(), "", ""
        texts, landmark = self.header()
        if landmark and self.expected_landmark not in (None, landmark):
            problem = f"this module was saved with the landmark '{landmark}'"
            self.refuse(start, f"{problem}: expected '{self.expected_landmark}', like the first of its group")
        tables = self.at
        while found := TABLE.match(self.text, self.at):
            self.at = found.end()
            texts[TABLES] = self.text[tables : self.at].strip().replace("\r\n", "\n")
        while not last or (self.skip() < len(self.text) and not self.text.startswith("HloModule", self.at)):
            offset, is_entry = self.skip(), self.keyword("ENTRY")
            if is_entry and entry:
                self.refuse(offset, f"{entry} is already the ENTRY: expected only one in a module")
            last = self.computation(self.name("a computation, such as 'ENTRY main {'"), offset)
            entry = last if is_entry else entry
        if not entry and "entry_computation_layout" in texts:  # XLA writes that, and then always an ENTRY
            self.refuse(start, "this module has an entry_computation_layout: expected an ENTRY too. Is it cut off?")
        self.assembler.end_module(entry or last, {NAME: text.quote(f"module_{entry or last}")} | texts, start)

    def computation(self, name: str, offset: int = -1) -> str:
        home, result = self.assembler.begin(name, offset), None
        if self.text.startswith("(", self.skip()):
            if not (parameters := BODY.match(self.text, self.at)):
                self.refuse(self.at, "expected this list of parameters to be closed")
            self.at = parameters.end()
            if not self.accept("->"):
                self.fail("'->' and the result's shape")
            result = self.skip(), self.shape()
        if not self.accept("{"):
            self.fail(f"'{{' to open the computation {name}")
        root = self.usual_lines(home, -1)
        while not self.text.startswith("\n}", self.at) and (found := HEAD.match(self.text, self.at)):
            self.at = found.end()
            value = self.instruction(home, found[2], self.shape_number(found, 3), found[4], found.start(2))
            if found[1] and root >= 0:
                self.refuse(found.start(1), f"{name} already has a ROOT: expected only one")
            root = self.usual_lines(home, value if found[1] else root)
        if not home.rows or not self.accept("}"):
            self.explain_head(name)
        texts, self.blamed = self.attributes() if offset >= 0 else {}, max(offset, 0)
        found_shape = self.assembler.close(
            home, next(reversed(home.values.values())) if root < 0 else root, texts
        ).result
        if result and not result[1].fits(found_shape):
            self.refuse(
                result[0], f"the root of {name} has the shape {found_shape}: expected {result[1]}, as this says"
            )
        return name

    def usual_lines(self, home: Computation, root: int) -> int:
        """Read on while the lines are as XLA prints them, and return the root so far. Any other line, and any fault,
        is left to `instruction`."""
        source, at, match, add = self.text, self.at, USUAL_LINE.match, self.assembler.add
        shapes, forms, value_of = self.shapes, self.forms, home.values.__getitem__
        try:
            while found := match(source, at):
                is_root, name, shape, opcode, inside, rest = found.groups()
                if opcode in HAVE_NO_OPERANDS:
                    operands, key = [], (opcode, inside, rest)
                else:
                    operands = [*map(value_of, inside.replace("%", "").split(", "))] if inside else []
                    key = opcode, "", rest
                number, self.blamed = shapes.get(shape) or self.usual_shape(shape), found.start(2)
                if not (form := forms.get(key) or self.usual_form(*key)) or (is_root and root >= 0):
                    break
                value, at = add(home, name, form, operands, number, (), self.blamed), found.end()
                if is_root:
                    root = value
                if opcode in opcodes.TRANSFERS:
                    self.transfer(form, value, operands, number)
        except KeyError:
            pass
        self.at = at
        return root

    def usual_shape(self, written: str) -> int:
        try:
            self.shapes[written] = self.lineage.shape_number(shape_of(written))
        except Misfit:
            raise KeyError(written) from None
        return self.shapes[written]

    def usual_form(self, opcode: str, inside: str, rest: str) -> Form | None:
        if opcode not in opcodes.OPERANDS or (opcode == "parameter" and not (inside.isdecimal() and len(inside) < 10)):
            return None
        pairs = USUAL_ATTRIBUTE.findall(rest.removesuffix("\r"))
        if "" in (texts := {intern(key): value for key, value in pairs}) or len(texts) < len(pairs) or "/*" in rest:
            return None
        for key in opcodes.CALLEE_KEYS.intersection(texts):
            if "=" in texts[key]:
                return None
        if len(self.forms) > MOST_FORMS:
            self.forms.clear()
        form = self.forms[opcode, inside, rest] = self.form(opcode, inside.strip(), texts, [], 0)
        return form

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

    def instruction(self, home: Computation, name: str | None, shape: int, opcode: str, offset: int) -> int:
        """Read on from the parenthesis after the opcode. One that is nested in an operand has no name."""
        inside, operands = "", list[int]()
        if opcode in HAVE_NO_OPERANDS:
            inside = self.inside(opcode)
        else:
            operands = self.operands(home)
        start, texts, after = self.at, self.attributes() if name else {}, list[int]()
        if written := texts.pop("control-predecessors", None):
            after = self.predecessors(home, written, start)
        self.blamed = offset
        if not (form := self.forms.get(key := (opcode, inside, *texts.items()))):
            form = self.form(opcode, inside, texts, operands, shape)
            self.forms |= {key: form} if form.opcode == opcode else {}
        name = name or self.unused_name(opcode, home.values, ".anon")
        value = self.assembler.add(home, name, form, operands, shape, after, offset)
        if opcode in opcodes.TRANSFERS:
            self.transfer(form, value, operands, shape)
        return value

    def inside(self, opcode: str) -> str:
        found = BODY.match(self.text, self.at - 1)
        inside = text.one_line(found[0][1:-1]).strip() if found else ""
        if not found or (opcode == "parameter" and not re.fullmatch(r"\d{1,9}", inside, re.ASCII)):
            self.fail(
                "the parameter's number and ')'" if opcode == "parameter" else "a constant with its brackets closed"
            )
        self.at = found.end()
        return inside

    def form(self, opcode: str, inside: str, texts: dict[str, str], operands: list[int], shape: int) -> Form:
        if opcode == "parameter":
            texts = {"number": str(int(inside)), **texts}
        elif opcode == "constant":
            texts = {"literal": wellformed.modern_literal(inside), **texts}
        elif opcode in opcodes.RENAMED:
            opcode, texts = opcodes.RENAMED[opcode][0], opcodes.RENAMED[opcode][1] | texts
        elif opcode not in opcodes.OPERANDS:
            wrapped, _, half = opcode.rpartition("-")
            if wrapped not in opcodes.OPERANDS or half not in ("start", "update", "done"):
                raise Misfit(f"expected an opcode, found '{opcode}'.{did_you_mean(opcode, opcodes.OPERANDS)}")
            opcode = f"async-{half}"
            texts = self.wrap(wrapped, texts, operands, shape) if half == "start" else texts
        return self.assembler.form(opcode, texts)

    def wrap(self, opcode: str, texts: dict[str, str], operands: list[int], shape: int) -> dict[str, str]:
        """`add-start` is short for an async-start around a computation that holds one add."""
        assembler, parts = self.assembler, self.lineage.shapes[shape].elements
        if len(parts) < 2 or opcode in ("parameter", "constant"):
            raise Misfit(f"expected {opcode}-start to have the shape ((operands), result, context)")
        home = assembler.begin(self.unused_name("async_wrapped", assembler.computations))
        for n, operand in enumerate(operands):
            form = assembler.form("parameter", {"number": str(n)})
            assembler.add(home, f"async_param.{n}", form, [], assembler.draft.value_type[operand])
        inner = {key: item for key, item in texts.items() if key in SHARED_WITH_WRAPPED or key not in OF_THE_START}
        form, result = assembler.form(opcode, inner), self.lineage.shape_number(parts[1])
        thread = {key.removeprefix("async_"): item for key, item in texts.items() if key == "async_execution_thread"}
        assembler.close(home, assembler.add(home, f"wrapped_{opcode}", form, [*home.values.values()], result), thread)
        return {"calls": home.name} | {key: item for key, item in texts.items() if key in OF_THE_START}

    def transfer(self, form: Form, value: int, operands: list[int], written: int) -> None:
        channel = form.texts.get("channel_id")
        if form.opcode in opcodes.STARTS:
            self.channels[value] = form.opcode, channel
            self.lineage.old_spelling |= (
                len(self.lineage.shapes[written].elements) == 2 and self.assembler.when != "before"
            )
        elif (start := self.channels.get(operands[0])) and form.opcode == f"{start[0]}-done" and channel != start[1]:
            said, wanted = (f"channel_id={number}" if number else "no channel_id" for number in (channel, start[1]))
            raise Misfit(f"this {form.opcode} has {said}: expected {wanted}, like its {start[0]}")

    def defined(self, home: Computation, name: str, offset: int) -> int:
        if name not in home.values:
            hint = did_you_mean(name, list(home.values)[-2000:])
            self.refuse(offset, f"{name} is not defined: expected an instruction above this one in {home.name}.{hint}")
        return home.values[name]

    def predecessors(self, home: Computation, written: str, start: int) -> list[int]:
        offset, names = self.text.find("control-predecessors", start), wellformed.NAMES.findall(written)
        return [self.defined(home, name, offset) for name in dict.fromkeys(names)]

    def operands(self, home: Computation) -> list[int]:
        if plain := PLAIN_OPERANDS.match(self.text, self.at):
            names = plain[1].replace("%", "").split(", ") if plain[1] else []
            try:
                values, self.at = [home.values[name] for name in names], plain.end()
                return values
            except KeyError:
                pass
        values = []
        closed = self.accept(")")
        while not closed:
            if not (found := OPERAND.match(self.text, self.at)):
                self.fail("an operand")
            written, self.at, closed = self.shape_number(found, 1), found.end(), found[4] == ")"
            if found[4] == "(":
                values.append(self.nested(home, written, found[2], found.start(2)))
                closed = self.accept(")")
            else:
                values.append(self.element(home, found))
                shape, wanted = self.assembler.shape(values[-1]), self.lineage.shapes[written]
                if written and shape is not wanted and not shape.fits(wanted):
                    self.refuse(found.start(1), f"{found[2]} has the shape {shape}: expected that here, not {wanted}")
            if not closed and found[4] != "," and not self.accept(","):
                self.fail("',' or ')' after an operand")
        return values

    def nested(self, home: Computation, shape: int, opcode: str, offset: int) -> int:
        if (depth := self.depth + 1) > NESTING.value:
            self.refuse(offset, f"expected instructions nested at most {NESTING.value} deep. {NESTING.remedy}")
        self.depth = depth
        value, self.depth = self.instruction(home, None, shape, opcode, offset), depth - 1
        return value

    def element(self, home: Computation, found: re.Match[str]) -> int:
        """`t#0#1` is short for two get-tuple-elements, t_0 and t_0_1, which later uses share."""
        name = found[2]
        value = self.defined(home, name, found.start(2))
        for index in found[3].split("#")[1:]:
            name, self.blamed = f"{name}_{index}", found.start(2)
            if (value, index) not in self.elements:
                is_taken = name in home.values or re.search(rf"\s%?{re.escape(name)}\s*=", self.rest_of(name))
                form, unused = (
                    self.assembler.form("get-tuple-element", {"index": index}),
                    self.unused_name(name, home.values) if is_taken else name,
                )
                self.elements[value, index] = self.assembler.add(home, unused, form, [value], 0, (), self.blamed)
            value = self.elements[value, index]
        return value

    def rest_of(self, name: str) -> str:
        """The text from here to the end of the computation, if it may define this name."""
        return self.text[self.at : self.text.find("\n}", self.at)] if name in self.written_names else ""
