"""The distinct strings of a GraphDef's nodes. Most are names, and stay spans of the file until they are asked for."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from tfcompkit.formats.graphdef import numbering
from tfcompkit.formats.graphdef.wire import Spans
from tfcompkit.ir.kernel import Flags, Ints, filling_kernel
from tfcompkit.ir.structure import Pool

NO_WORD = 0  # the number of ""
NODE_NAME = re.compile(r"[A-Za-z0-9._][\w./>-]*", re.ASCII)
STARTS_A_NAME = np.array([bool(NODE_NAME.fullmatch(chr(code))) for code in range(256)])
IS_IN_A_NAME = np.array([bool(NODE_NAME.fullmatch(f"a{chr(code)}")) for code in range(256)])


class Words(Pool[str]):
    """Bytes that are not UTF-8 are kept as surrogates."""

    def __init__(self, data: bytes, spans: Spans) -> None:
        undecoded: list[Any] = [None] * len(spans.lo)
        self.extend(undecoded)
        self._data = data
        self._spans = spans

    def __getitem__(self, number: Any) -> Any:
        word: str | None = list.__getitem__(self, number)
        if word is None:
            lo, hi = self._spans
            word = self[number] = self._data[lo[number] : hi[number]].decode("utf-8", "surrogateescape")
        return word

    def __iter__(self) -> Iterator[str]:
        return map(self.__getitem__, range(len(self)))

    @cached_property
    def numbers(self) -> dict[str, int]:  # type: ignore[override]
        """To look for one word, all have to be decoded."""
        spans = zip(self._spans.lo.tolist(), self._spans.hi.tolist())
        self[:] = words = [self._data[start:stop].decode("utf-8", "surrogateescape") for start, stop in spans]
        return dict(zip(words, range(len(words))))

    def are_names(self) -> Flags:
        """Whether each word of the file matches NODE_NAME."""
        lo, hi = self._spans
        if not numbering.is_large(len(lo) // numbering.SPANS_PER_NODE):
            matches = map(re.compile(NODE_NAME.pattern.encode()).fullmatch, repeat(self._data), lo.data, hi.data)
            return np.array([*map(bool, matches)])
        flags = lo < hi
        _keep_names.compiled(self._data, lo, hi, flags)
        return flags


@filling_kernel
def _keep_names(data: bytes, lo: Ints, hi: Ints, flags: Flags) -> None:
    for word in range(len(lo)):
        for at in range(lo[word], hi[word]):
            if not (STARTS_A_NAME[data[at]] if at == lo[word] else IS_IN_A_NAME[data[at]]):
                flags[word] = False


def numbered_words(data: bytes, strings: Spans) -> tuple[Ints, Words]:
    """The number of each string, and the distinct strings, of which "" is the first."""
    spans = Spans(*(np.append(np.int32(0), bounds) for bounds in strings))
    numbers, firsts = numbering.of_spans(data, *spans)
    return numbers[1:], Words(data, spans.take(firsts))


def is_text(word: str) -> bool:
    return word.isascii() or word.encode(errors="ignore").decode() == word
