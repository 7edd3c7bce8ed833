"""A program's text as the editor has it, with its weights folded away, and an edit of a long text as splices."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import accumulate

from tfcompkit.ir.errors import InputError

LONGEST_TEXT = 32_000_000  # characters, once folded
# The digits of a large constant, or bytes that are not UTF-8, which no message can carry.
DATA = r"(?<![\w\\.,+\-\[\]{} ])[\w\\.,+\-\[\]{} ]{20000,}|[\ud800-\udfff]+"
FOLD = re.compile(r"«data \d+: [\d,]+ characters»")
Splice = tuple[int, int, str]  # a range of the old text, and what takes its place


class FoldedText:
    """`text` has a short mark in place of each long run of data. Marks may be moved, copied or deleted."""

    def __init__(self, whole: str) -> None:
        self._data: dict[str, str] = {}
        self.text = re.sub(DATA, self._fold, whole)
        refuse_if_too_long(self.text)

    def _fold(self, data: re.Match[str]) -> str:
        mark = f"«data {len(self._data) + 1}: {len(data[0]):,} characters»"
        self._data[mark] = data[0]
        return mark

    def unfolded(self, edited: str) -> str:
        return FOLD.sub(lambda mark: self._data.get(mark[0], mark[0]), edited)

    def column_in(self, line: str, column: int) -> int:
        """Where a column of the unfolded line lies in the line as it was typed."""
        for mark in FOLD.finditer(line):
            if column - 1 > mark.start():
                column = max(column - len(self.unfolded(mark[0])) + len(mark[0]), mark.start() + 1)
        return column


def refuse_if_too_long(text: str) -> None:
    if len(text) > LONGEST_TEXT:
        raise InputError(
            f"the text has {len(text):,} characters, and at most {LONGEST_TEXT:,} can be edited here: "
            "use tfcompkit.save, an editor and tfcompkit.load"
        )


def _pieces(text: str) -> list[str]:
    """Lines, cut again at both ends of each run of data."""
    return [piece for line in text.splitlines(keepends=True) for piece in re.split(f"({DATA})", line)]


def splices(old: str, new: str) -> list[Splice]:
    """What turns one text into the other. The last comes first, so that none moves the place of the next."""
    these = _pieces(old)
    those = _pieces(new)
    starts = [0, *accumulate(map(len, these))]
    return [
        (starts[first], starts[last], "".join(those[low:high]))
        for change, first, last, low, high in reversed(SequenceMatcher(None, these, those).get_opcodes())
        if change != "equal"
    ]


def spliced(text: str, changes: Sequence[Splice]) -> str:
    pieces = []
    rest = len(text)
    for start, end, new in changes:
        if not 0 <= start <= end <= rest:
            raise InputError("the parts of this edit overlap")
        pieces += [text[end:rest], new]
        rest = start
    return text[:rest] + "".join(reversed(pieces))
