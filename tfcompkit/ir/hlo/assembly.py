"""From instructions to columns, for the reader and the builder."""

from array import array
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from tfcompkit.ir.arrays import ints
from tfcompkit.ir.draft import BARE, ROW, Draft
from tfcompkit.ir.errors import did_you_mean
from tfcompkit.ir.facts import Facts
from tfcompkit.ir.hlo import opcodes, text, wellformed
from tfcompkit.ir.hlo.inference import DERIVED, Signature, Site, relevant
from tfcompkit.ir.hlo.lineage import IS_ENTRY, NAME, HloLineage
from tfcompkit.ir.hlo.program import HloProgram
from tfcompkit.ir.hlo.shapes import Shape
from tfcompkit.ir.hlo.text import Misfit
from tfcompkit.ir.op_types import FUNCTION, MODULE, RETURN
from tfcompkit.ir.structure import CONTROL_NUMBER, Attributes

TYPE_NAMES = {opcode: opcodes.PREFIX + opcode for opcode in opcodes.OPERANDS}


class Computation:
    def __init__(self, name: str, block: int, offset: int) -> None:
        self.name = name
        self.block = block
        self.offset = offset
        self.suffix = f"@{name}"
        self.rows: list[int] = []
        self.values: dict[str, int] = {}  # by name; an instruction's control value is the next
        self.parameters: dict[int, Shape] = {}  # by number

    def define(self, name: str, value: int) -> bool:
        """Name a value, and say whether the name was free."""
        return self.values.setdefault(name, value) == value

    def take_parameter(self, number: int, shape: Shape) -> None:
        if number in self.parameters:
            raise Misfit(f"there is already a parameter {number}")
        self.parameters[number] = shape


class Closed(NamedTuple):
    """A computation. Its return is in the row above its function's, and both are blank until the last step."""

    signature: Signature
    texts: Mapping[str, str]  # but for its name
    block: int
    module_block: int
    row: int
    root_use: int
    offset: int


class Form:
    """An opcode with its attributes. Instructions that agree in both share one."""

    __slots__ = ("attributes", "callees", "is_checked", "opcode", "operands", "parameter", "shapes", "texts", "type")

    def __init__(self, opcode: str, op_type: int, attributes: int, texts: Mapping[str, str]) -> None:
        self.opcode = opcode
        self.type = op_type
        self.attributes = attributes
        self.texts = texts
        self.operands = opcodes.OPERANDS[opcode][0]
        self.is_checked = opcode in DERIVED or opcode in wellformed.CHECKED  # even if it has a written shape
        self.parameter = int(texts["number"]) if opcode == "parameter" else -1
        self.callees: Sequence[Signature] = ()
        self.shapes: dict[tuple[int, ...], int] | None = None  # what `shape_number` has worked out so far


class Assembler:
    def __init__(self, lineage: HloLineage, when: str) -> None:
        self.lineage = lineage
        self.draft = Draft(lineage)
        self.when = when
        self.order = array("i")  # a computation may be closed while another is open, so rows come out of order
        self.modules: list[int] = []
        self.closed: list[Closed] = []  # of all modules
        self.shapes: dict[object, dict[tuple[int, ...], int]] = {}
        self.begin_module()

    def begin_module(self) -> None:
        self.block = self.draft.block()
        self.computations: dict[str, Closed] = {}

    def begin(self, name: str, offset: int = -1) -> Computation:
        return Computation(name, self.draft.block(), offset)

    def shape(self, value: int) -> Shape:
        return self.lineage.shapes[self.draft.value_type[value]]

    def form(self, opcode: str, texts: Mapping[str, str]) -> Form:
        number = self.lineage.add_attributes(Attributes(texts))
        form = Form(opcode, self.lineage.op_types.add(TYPE_NAMES[opcode]), number, texts)
        if opcode in opcodes.CALLS or not opcodes.CALLEE_KEYS.isdisjoint(texts):
            form.callees = []
            for name in wellformed.callee_names(opcode, texts):
                callee = self.callee(name)
                form.callees.append(callee.signature)
                self.lineage.calls.extend((number, callee.block))
        return form

    def callee(self, name: str) -> Closed:
        if name not in self.computations:
            hint = did_you_mean(name, self.computations)
            raise Misfit(f"the computation {name} is not defined: expected it above its caller.{hint}")
        return self.computations[name]

    def shape_number(self, form: Form, operands: Sequence[int], written: int) -> int:
        """The shape that an instruction gets, given the one that was written for it, or 0."""
        if form.shapes is None:
            is_own = form.callees or form.opcode == "parameter"
            form.shapes = {} if is_own else self.shapes.setdefault((form.opcode, relevant(form.texts)), {})
        types = self.draft.value_type
        key = (written, *[types[value] for value in operands])
        if key not in form.shapes:
            shapes = self.lineage.shapes
            given = shapes[written] if written else None
            taken = [shapes[number] for number in key[1:]]
            site = Site(form.opcode, taken, form.texts, form.callees, given, self.when == "before")
            form.shapes[key] = self.lineage.shape_number(wellformed.settled(site))
        return form.shapes[key]

    def add(
        self,
        home: Computation,
        name: str,
        form: Form,
        operands: list[int],
        shape: int,
        after: Sequence[int] = (),
        offset: int = -1,
    ) -> int:
        """Add an instruction, and return its value. `after` holds the values of its control predecessors."""
        draft = self.draft
        locations = self.lineage.locations
        if len(operands) != form.operands:
            wellformed.check_operand_count(form.opcode, len(operands))
        if form.is_checked or not shape:
            shape = self.shape_number(form, operands, shape)
        types = draft.value_type
        uses = draft.uses
        value = len(types)
        start = len(uses)
        if not home.define(name, value):
            raise Misfit(f"{name} is defined twice: expected each name once in a computation")
        if form.parameter >= 0:
            home.take_parameter(form.parameter, self.lineage.shapes[shape])
        uses.fromlist([*operands, *(other + 1 for other in after)] if after else operands)
        types.append(shape)
        types.append(CONTROL_NUMBER)
        draft.cells += ROW.pack(
            form.type, home.block, start, len(uses), value, value + 2, 0, len(locations), offset, form.attributes, BARE
        )
        locations.append(name + home.suffix)
        home.rows.append(draft.size)
        draft.size += 1
        return value

    def close(self, home: Computation, root: int, texts: Mapping[str, str]) -> Signature:
        draft = self.draft
        if home.name in self.computations:
            raise Misfit(f"the computation {home.name} is defined twice: expected it once")
        try:
            taken = [home.parameters[number] for number in range(len(home.parameters))]
        except KeyError as gap:
            raise Misfit(f"{home.name} has no parameter {gap}: expected them numbered from 0, with no gap") from None
        signature = Signature(home.name, taken, self.shape(root))
        draft.reserve(2, [root], ())
        row = draft.size - 1
        draft.give(home.block, row)
        self.order.fromlist([*home.rows, row - 1, row])
        closed = Closed(signature, texts, home.block, self.block, row, len(draft.uses) - 1, home.offset)
        self.computations[home.name] = closed
        self.closed.append(closed)
        if texts:
            self._describe(closed, texts)
        return signature

    def _describe(self, closed: Closed, texts: Mapping[str, str]) -> None:
        self.draft.set_attributes(closed.row, self.draft.attributes({NAME: text.quote(closed.signature.name), **texts}))

    def end_module(self, entry: str, texts: Mapping[str, str], offset: int = -1) -> None:
        draft = self.draft
        closed = self.computations[entry]
        self._describe(closed, {**closed.texts, IS_ENTRY: "true"})
        self.modules.append(draft.op(MODULE, -1, (), range(0), draft.attributes(texts), 0, offset, [[self.block]]))
        self.order.append(self.modules[-1])

    def _fill_computations(self) -> None:
        """A dump has one for every few instructions, so their returns and functions are made a column at a time."""
        draft = self.draft
        lineage = self.lineage
        signatures, _, *numbers = zip(*self.closed)
        block, module_block, row, use, offset = map(ints, numbers)
        names = [signature.name for signature in signatures]
        quoted = [*map(text.quote, names)]
        named = lineage.attributes.add_variants(draft.attributes({NAME: quoted[0]}), {NAME: quoted}, len(names))
        roots = lineage.locations.add_unspelt(len(names), partial(_roots, names))
        returns = lineage.op_types.add(RETURN)
        functions = lineage.op_types.add(FUNCTION)
        draft.fill(row - 1, type=returns, block=block, operand_lo=use, operand_hi=use + 1, location=roots, offset=-1)
        draft.fill(row, type=functions, block=module_block, regions=1, attributes=ints(named), offset=offset)
        draft.fill(np.append(row - 1, row), waits=BARE)

    def finish(self) -> HloProgram:
        self._fill_computations()
        if len(self.modules) > 1:
            group = self.draft.block()
            for module in self.modules:
                self.draft.move(module, group)
            self.order.append(self.draft.op(MODULE, -1, regions=[[group]]))
        self.draft.value_name = [""] * len(self.draft.value_type)
        return HloProgram(*self.draft.finish(self.order), Facts().with_landmark("tokens", self.when))


def _roots(names: Sequence[str]) -> list[str]:
    return [f"ROOT@{name}" for name in names]
