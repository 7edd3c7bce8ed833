"""The distinct strings of a GraphDef's nodes. Most are names, and stay spans of the file until they are asked for."""

import re
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from tfcompkit.formats import numbering
from tfcompkit.formats.graphdef.wire import Spans, joined
from tfcompkit.ir.arrays import Flags, Ints, filled, ints, spanned, where
from tfcompkit.ir.kernel import filling_kernel
from tfcompkit.ir.structure import Pool

NO_WORD = 0  # the number of ""
NODE_NAME = re.compile(r"[A-Za-z0-9._][\w./>-]*", re.ASCII)
STARTS_A_NAME = np.array([bool(NODE_NAME.fullmatch(chr(code))) for code in range(256)])
IS_IN_A_NAME = np.array([bool(NODE_NAME.fullmatch(f"a{chr(code)}")) for code in range(256)])


class Words:
    """Bytes that are not UTF-8 are kept as surrogates."""

    def __init__(self, data: bytes, spans: Spans) -> None:
        self._data = data
        self._spans = spans

    def __getitem__(self, number: int) -> str:
        lo, hi = self._spans
        return self._data[lo[number] : hi[number]].decode("utf-8", "surrogateescape")

    def __iter__(self) -> Iterator[str]:
        for start, stop in zip(self._spans.lo.tolist(), self._spans.hi.tolist()):
            yield self._data[start:stop].decode("utf-8", "surrogateescape")

    @cached_property
    def pool(self) -> Pool[str]:
        """To look for a word or to add one, all have to be decoded."""
        return Pool(self)

    def are_names(self, compiled: bool) -> Flags:
        """Whether each word of the file matches NODE_NAME."""
        lo, hi = self._spans
        flags = (lo < hi) & (past(IS_IN_A_NAME, self._data, self._spans, compiled) == hi)
        flags[flags] = STARTS_A_NAME[np.frombuffer(self._data, np.uint8)[lo[flags]]]
        return flags


def numbered_words(data: bytes, strings: Spans, compiled: bool) -> tuple[Ints, Words]:
    """The number of each string, and the distinct strings, of which "" is the first."""
    spans = joined(Spans(filled(1, 0), filled(1, 0)), strings)
    numbers, firsts = numbering.of_spans(data, *spans, compiled)
    return numbers[1:], Words(data, spans.take(firsts))


def past(is_passed: Flags, data: bytes, spans: Spans, compiled: bool) -> Ints:
    """Where each span has its first byte that is not passed, or else its end. There is a flag for each code."""
    lo, hi = spans
    if compiled:
        at = lo.copy()
        _move_past.compiled(is_passed, data, at, hi)
        return at
    sizes = hi - lo
    codes = np.frombuffer(data, np.uint8).take(spanned(lo, sizes))  # of all the spans, one after another
    starts = sizes.cumsum() - sizes
    stops = np.append(where(~is_passed.take(codes)), len(codes))
    return ints(np.minimum(lo + stops[stops.searchsorted(starts)] - starts, hi))


@filling_kernel
def _move_past(is_passed: Flags, data: bytes, at: Ints, hi: Ints) -> None:
    for span in range(len(at)):
        place = at[span]
        while place < hi[span] and is_passed[data[place]]:
            place += 1
        at[span] = place


def is_text(word: str) -> bool:
    return word.isascii() or word.encode(errors="ignore").decode() == word
