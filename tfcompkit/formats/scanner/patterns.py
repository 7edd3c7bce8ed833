"""A text as lines. Two lines have the same pattern if they differ only in what fills their holes."""

import re
from bisect import bisect_left
from collections.abc import Container
from itertools import count
from typing import NamedTuple

import numpy as np

from tfcompkit.formats import numbering
from tfcompkit.formats.numbering import Numbering
from tfcompkit.formats.scanner.holes import ENDING, LINE_END, NAME, RESULT_NUMBER
from tfcompkit.ir.arrays import Ints, Ragged, filled, ints, where
from tfcompkit.ir.kernel import kernel

BYTES_PER_OP = 100  # roughly, so that a text counts as large where its program does
ALONE = 0  # the pattern of every line that is like no other


class Language(NamedTuple):
    holes: kernel[[bytes, bytes, Ints], int]
    classes: bytes
    fresh_starts: bytes  # a line that starts with one of these cannot be more of the op above it


class Hole(NamedTuple):
    place: int  # within its line
    kind: int
    lo: int
    hi: int


class Lines:
    """Per line: its `start`, `first_hole` and `pattern`. Per hole: its `kind`, `lo` and `hi`.

    A hole that is a name also has a `word`, the number that it shares with all that are spelled the same, and a
    `result`, which is 1 in `%a#1`.
    """

    def __init__(self, text: str, language: Language) -> None:
        self.text = text
        self.is_large = numbering.is_large(len(text) // BYTES_PER_OP)
        one_byte_each = text if text.isascii() else re.sub(r"[^\0-\x7f]", "\x80", text)
        self.data = one_byte_each.encode("latin-1") + ENDING
        self.kind, self.lo, self.hi = self._holes(language, room=len(self.data) // 4)
        ends = where(self.kind == LINE_END)
        self.first_hole = ends + 1
        self.start = self.hi[ends]  # the last is past the end of the text
        self.pattern = self._patterns(language)
        self.name_holes = where(self.kind == NAME)
        self.word = filled(len(self.kind))
        words, firsts = self.numbered(self.lo[self.name_holes], self.hi[self.name_holes])
        self.word[self.name_holes] = words
        self.word_count = len(firsts)
        self.result = self._results()
        self._starts = self.start.data

    def _holes(self, language: Language, room: int) -> Ints:
        holes = np.empty((3, room), np.int32)
        find_holes = language.holes.compiled if self.is_large else language.holes.python
        found = find_holes(self.data, language.classes, holes)
        return holes[:, :found] if found <= room else self._holes(language, found)

    def _patterns(self, language: Language) -> Ints:
        """Number the stretches between the holes, and then the lines by their stretches."""
        ends = self.first_hole - 1
        stretches, _ = self.numbered(self.hi[:-1], self.lo[1:])
        pattern = self.numbered_lists(stretches * 8 + self.kind[1:], ends[:-1], ends[1:])
        is_whole = np.isin(np.frombuffer(self.data, np.uint8)[self.start[1:]], list(language.fresh_starts))
        recurs = np.bincount(pattern)[pattern] > 1
        return ints(np.append(np.where(is_whole & recurs, pattern + 1, ALONE), ALONE))

    def _results(self) -> Ints:
        holes = where(self.kind == RESULT_NUMBER)
        places, numbers = self.texts(self.lo[holes], self.hi[holes])
        result = filled(len(self.kind), 0)
        result[holes - 1] = ints([*map(int, numbers)])[places]
        return result

    def line_at(self, offset: int) -> int:
        """The line that starts just there, or else the empty one at the end."""
        line = bisect_left(self._starts, offset)
        return line if self._starts[line] == offset else len(self._starts) - 1

    def end_of_patterns(self, offset: int, patterns: Container[int]) -> int:
        """From this place on, where the lines that have one of these patterns end."""
        line = first = self.line_at(offset)
        pattern = self.pattern.data
        while pattern[line] in patterns:
            line += 1
        return offset if line == first else self._starts[line]

    def holes(self, line: int) -> list[Hole]:
        own = slice(self.first_hole[line], self.first_hole[line + 1] - 1)
        return [*map(Hole, count(), self.kind[own].tolist(), self.lo[own].tolist(), self.hi[own].tolist())]

    def texts(self, lo: Ints, hi: Ints) -> tuple[Ints, list[str]]:
        """Spans of the text, as places in a list of the distinct ones."""
        numbers, firsts = self.numbered(lo, hi)
        return numbers, self.sliced(lo[firsts], hi[firsts])

    def sliced(self, lo: Ints, hi: Ints) -> list[str]:
        text = self.text
        return [text[start:end] for start, end in zip(lo.data, hi.data)]

    def numbered(self, lo: Ints, hi: Ints) -> Numbering:
        """Spans of the text."""
        return numbering.of_spans(self.data, lo, hi, self.is_large)

    def numbered_lists(self, items: Ints, lo: Ints, hi: Ints) -> Ints:
        return numbering.of_lists(Ragged(lo, hi, ints(items)), self.is_large).numbers
