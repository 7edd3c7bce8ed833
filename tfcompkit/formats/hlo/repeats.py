"""HLO's part in the scanner: which instructions can be models, and what else a line that repeats one must be told."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from string import ascii_letters
from typing import NamedTuple

import numpy as np

from tfcompkit.formats.scanner.filling import Run
from tfcompkit.formats.scanner.holes import HLO_CLASSES, hlo_holes
from tfcompkit.formats.scanner.models import Model, Slot, Span
from tfcompkit.formats.scanner.names import Names
from tfcompkit.formats.scanner.patterns import Language
from tfcompkit.formats.scanner.repeats import Repeats
from tfcompkit.formats.scanner.rule import ANY_TYPE
from tfcompkit.ir.arrays import Ints, ints
from tfcompkit.ir.draft import BARE
from tfcompkit.ir.errors import Source
from tfcompkit.ir.hlo import opcodes
from tfcompkit.ir.hlo.assembly import Assembler, Computation, Form
from tfcompkit.ir.hlo.inference import IGNORED
from tfcompkit.ir.hlo.text import Misfit
from tfcompkit.ir.structure import CONTROL_NUMBER

HLO = Language(hlo_holes, HLO_CLASSES, fresh_starts=(ascii_letters + "%_}").encode())
COMMENT = re.compile(r"//|/\*(?!index=\d++\*/)")  # the scanner knows none, and XLA's own are harmless
ONE_NAME = re.compile(r"%?[\w.-]+")
RESULTS = 2  # an instruction's value, and its control value


class Body(Computation):
    """A computation of the text. Its names are kept where the scanner can see them."""

    def __init__(self, name: str, block: int, offset: int, names: Names) -> None:
        super().__init__(name, block, offset)
        self.names = names
        self.root = -1

    def define(self, name: str, value: int) -> bool:
        return self.names.define(name, value)

    def take_root(self, value: int, source: Source, offset: int) -> None:
        if self.root >= 0:
            raise source.error(offset, f"{self.name} already has a ROOT: expected only one")
        self.root = value


@dataclass
class Written:
    """What the grammar notes of an instruction as it reads it."""

    names: list[int]  # where its own starts, and its operands'
    spans: dict[str, Span] = field(default_factory=dict)
    is_plain: bool = True  # no operand is short for a get-tuple-element
    has_operand_shapes: bool = False


class Duties(NamedTuple):
    """What there is to check or to note for each line of a model, beyond its names."""

    is_root: bool
    is_parameter: bool
    transfer: str  # the opcode, if it is one
    callee_keys: Sequence[str]


class HloRepeats:
    def __init__(self, source: Source, assembler: Assembler) -> None:
        self.source = source
        self.assembler = assembler
        self.repeats = Repeats(source.text, HLO, assembler.draft)
        self.names = self.repeats.names
        self.duties: list[Duties | None] = []  # per model
        self.channels: dict[int, tuple[str, str | None]] = {}  # the opcode and channel of each send and recv
        self.callees: dict[int, list[int]] = {}  # by line
        self.suffixes: dict[int, str] = {}  # by block

    def learn(self, start: int, end: int, written: Written, form: Form, operands: list[int], shape: int) -> None:
        """From the instruction that was added last. `shape` is the one that was written for it, or 0."""
        text = self.source.text
        if not self.repeats.recurs(start, end) or COMMENT.search(text, start, end):
            return
        is_inferred = form.is_checked or not shape
        keys = _callee_keys(form)
        if form.callees and (is_inferred or not keys):
            return
        types = self.assembler.draft.value_type
        are_typed = is_inferred or written.has_operand_shapes
        slots = [Slot(name, types[value] if are_typed else ANY_TYPE) for name, value in enumerate(operands, 1)]
        results = [Slot(0, types[-RESULTS], size=1), Slot(0, CONTROL_NUMBER, result=1)]
        spans = {
            key: (lo, hi)
            for key, (lo, hi) in written.spans.items()
            if (key in IGNORED or not is_inferred) and text[lo:hi] == form.texts.get(key)
        }
        if self.repeats.learn(start, Model(form.type, form.attributes, 0, BARE, written.names, slots, results, spans)):
            is_root = written.names[0] > start + len("%")
            transfer = form.opcode if form.opcode in opcodes.TRANSFERS else ""
            duties = Duties(is_root, form.parameter >= 0, transfer, keys)
            self.duties.append(duties if any(duties) else None)

    def take(self, at: int, home: Body) -> int:
        """Add the instructions from here on that have a model, and return where they end."""
        repeats = self.repeats
        done = len(repeats.runs)
        at = repeats.take(at, home.block)
        for run in repeats.runs[done:]:
            self.house(run, home)
            for step, model in enumerate(repeats.models_of(run)):
                if duties := self.duties[model]:
                    self.discharge(duties, home, run.line + step, run.value + RESULTS * step)
        return at

    def house(self, run: Run, home: Body) -> None:
        self.suffixes[home.block] = home.suffix
        home.rows += range(run.row, run.row + run.length)

    def discharge(self, duties: Duties, home: Body, line: int, value: int) -> None:
        repeats = self.repeats
        try:
            if duties.callee_keys:
                self.callees[line] = blocks = []
                for key in duties.callee_keys:
                    name = repeats.attribute(line, key) or ""
                    blocks.append(self.assembler.callee(name.removeprefix("%")).block)
            elif duties.is_parameter:
                home.take_parameter(int(repeats.attribute(line, "number") or 0), self.assembler.shape(value))
            elif duties.transfer:
                channel = repeats.attribute(line, "channel_id")
                self.check_channel(duties.transfer, channel, value, repeats.value_named(line, 1))
        except Misfit as misfit:
            name_offset = repeats.lines.lo.item(repeats.lines.first_hole[line])
            raise self.source.error(name_offset, misfit.message) from None
        if duties.is_root:
            home.take_root(value, self.source, repeats.lines.start.item(line))

    def check_channel(self, opcode: str, channel: str | None, value: int, operand: int) -> None:
        """A send-done or a recv-done must name the channel of its start."""
        if opcode in opcodes.STARTS:
            self.channels[value] = opcode, channel
            return
        start, started = self.channels.get(operand, ("", None))
        if channel != started and opcode == f"{start}-done":
            said, wanted = (f"channel_id={number}" if number else "no channel_id" for number in (channel, started))
            raise Misfit(f"this {opcode} has {said}: expected {wanted}, like its {start}")

    def fill(self) -> None:
        """As the last step, complete the rows of the lines that were taken."""
        lineage = self.assembler.lineage
        taken = self.repeats.taken()
        known_sets = len(lineage.attributes)
        sets = taken.attributes(lineage)
        callers = sets[np.searchsorted(taken.line, ints(list(self.callees)))].tolist()
        for number, blocks in dict(zip(callers, self.callees.values())).items():
            if number >= known_sets:  # else it is the model's own
                for block in blocks:
                    lineage.calls.extend((number, block))
        lo = taken.lines.lo.take(taken.first_hole)  # of each instruction's name
        hi = taken.lines.hi.take(taken.first_hole)
        spell = partial(_locations, self.source.text, lo, hi, taken.block, self.suffixes)
        taken.fill(self.assembler.draft, sets, lineage.locations.add_unspelt(len(lo), spell), lo)


def _locations(text: str, lo: Ints, hi: Ints, blocks: Ints, suffixes: Mapping[int, str]) -> list[str]:
    return [text[start:end] + suffixes[block] for start, end, block in zip(lo.data, hi.data, blocks.data)]


def _callee_keys(form: Form) -> Sequence[str]:
    """The attributes that name its computations, in their order, if each is a name and no more."""
    for keys in opcodes.CALLS.get(form.opcode, ()):
        if keys and all(ONE_NAME.fullmatch(form.texts.get(key, "")) for key in keys):
            return keys
    return ()
