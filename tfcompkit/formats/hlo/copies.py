"""Computations that are alike. A dump has thousands of small ones, of few kinds, so they are copied whole."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfcompkit.formats.hlo.repeats import COMMENT, RESULTS, Body, Duties, HloRepeats
from tfcompkit.formats.scanner.filling import Run
from tfcompkit.formats.scanner.holes import IN_ATTRIBUTE, OPEN
from tfcompkit.formats.scanner.patterns import ALONE, Lines
from tfcompkit.ir.arrays import Ints, filled, grouped, ints, where
from tfcompkit.ir.hlo.shapes import Shape


class Original(NamedTuple):
    """A computation that was taken in one run, for those that are like it. Values are counted from its first."""

    run: Run
    uses: Sequence[int]
    types: Sequence[int]
    parameters: dict[int, Shape]
    root: int
    callers: Sequence[tuple[int, Duties]]  # the lines that name computations


class Copies:
    def __init__(self, instructions: HloRepeats) -> None:
        self.instructions = instructions
        self.repeats = instructions.repeats
        self.lines = self.repeats.lines
        self.outlines = _outlines(self.lines)
        self.originals: dict[int, Original] = {}  # by outline

    def forget(self) -> None:
        """In another module the same names are those of other computations."""
        self.repeats.forget()
        self.originals.clear()

    def keep(self, home: Body) -> None:
        """Note a computation that has just been read, if others are like it and all below its head was one run."""
        if home.offset not in self.outlines or not self.repeats.runs:
            return
        outline, head, closing = self.outlines[home.offset]
        run = self.repeats.runs[-1]
        is_one_run = run.line == head + 1 and run.line + run.length == closing and run.length == len(home.rows)
        if not is_one_run or COMMENT.search(self.lines.text, home.offset, self.lines.start.item(run.line)):
            return
        duties = [self.instructions.duties[model] for model in self.repeats.models_of(run)]
        if any(own and own.transfer for own in duties):
            return
        draft = self.repeats.draft
        self.originals[outline] = Original(
            run,
            uses=[value - run.value for value in draft.uses[run.use :]],
            types=draft.value_type[run.value :],
            parameters=home.parameters,
            root=home.root - run.value,
            callers=[(step, own) for step, own in enumerate(duties) if own and own.callee_keys],
        )

    def copy(self, home: Body) -> int | None:
        """If a computation is like one that was kept, give it its instructions, and return where they end."""
        outline, head, closing = self.outlines.get(home.offset, (-1, 0, 0))
        original = self.originals.get(outline)
        if original is None:
            return None
        run = self.repeats.copy(original.run, original.uses, original.types, head + 1, home.block)
        self.instructions.house(run, home)
        for step, duties in original.callers:
            self.instructions.discharge(duties, home, run.line + step, run.value + RESULTS * step)
        home.parameters = original.parameters
        home.root = run.value + original.root
        return self.lines.start.item(closing)


def _outlines(lines: Lines) -> dict[int, tuple[int, int, int]]:
    """By the offset of each computation that is like another: its outline's number, its head and its last line.

    Those with one outline have lines of the same patterns, with the same parameter numbers, and their names recur in
    the same places. A computation is taken to be what stands between two lines that start with `}`.
    """
    data = np.frombuffer(lines.data, np.uint8)
    closing = where(data.take(lines.start) == ord("}"))
    first = closing[:-1] + 1
    closing = closing[1:]
    lo = lines.first_hole[first]
    hi = lines.first_hole[closing]
    marks = _distances(lines, lo)  # per hole, what must be equal
    marks[lines.first_hole[1:] - 1] = lines.pattern[:-1]
    numbers = where((lines.kind == IN_ATTRIBUTE) & (data.take(lines.lo - 1) == OPEN))
    marks[numbers] = lines.numbered(lines.lo[numbers], lines.hi[numbers]).numbers
    outline = lines.numbered_lists(marks * 8 + lines.kind, lo, hi)
    alone = np.append(0, np.cumsum(lines.pattern == ALONE))
    alike = (np.bincount(outline)[outline] > 1) & (alone[first] == alone[closing])
    found = zip(outline[alike].tolist(), first[alike].tolist(), closing[alike].tolist())
    return dict(zip(lines.start[first[alike]].tolist(), found))


def _distances(lines: Lines, starts: Ints) -> Ints:
    """Per hole: how many holes back its name last stood in its computation, or 0. `starts` are their first holes."""
    is_start = filled(len(lines.word) + 1, 0)
    is_start[starts] = 1
    computation = np.cumsum(is_start, dtype=np.int32)
    holes = grouped(lines.word.take(lines.name_holes), lines.word_count, lines.name_holes).items
    recurs = (np.diff(lines.word.take(holes)) == 0) & (np.diff(computation.take(holes)) == 0)
    distances = filled(len(lines.word), 0)
    distances[holes[1:]] = ints(np.where(recurs, np.diff(holes), 0))
    return distances
