"""All the NodeDefs of a GraphDef as columns, read from its binary form without a Python object for each."""

import re
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tfcompkit.formats.graphdef import numbering, wire
from tfcompkit.formats.graphdef.schema import field_number
from tfcompkit.ir.kernel import Flags, Ints, Ragged, filled, ints, where
from tfcompkit.ir.structure import Pool

NAME, OP, INPUT, DEVICE, ATTR = (field_number("NodeDef", key) for key in ("name", "op", "input", "device", "attr"))
NO_WORD = 0  # the number of ""
NODE_NAME = re.compile(r"[A-Za-z0-9._][\w./>-]*", re.ASCII)
STARTS_A_NAME = np.array([bool(NODE_NAME.fullmatch(chr(code))) for code in range(128)])
IS_IN_A_NAME = np.array([bool(NODE_NAME.fullmatch(f"a{chr(code)}")) for code in range(128)])


class Encoded(NamedTuple):
    """The bytes that a GraphDef came from."""

    data: bytes
    container: str = "GraphDef"
    place: int = 0  # among the meta graphs of a SavedModel

    def graph_def(self) -> wire.Spans:
        """It may come in several pieces, which protobuf merges."""
        spans = wire.whole(self.data)
        if self.container == "SavedModel":
            meta_graphs = wire.fields_of(self.data, spans).numbered(field_number("SavedModel", "meta_graphs"))
            spans = meta_graphs.take(ints([self.place]))
        if self.container != "GraphDef":
            spans = wire.fields_of(self.data, spans).numbered(field_number("MetaGraphDef", "graph_def"))
        return spans


class Words(Pool[str]):
    """Distinct strings, whose index is made only if one is looked for."""

    def __init__(self, words: list[str]) -> None:
        self.extend(words)

    @cached_property
    def numbers(self) -> dict[str, int]:  # type: ignore[override]
        return dict(zip(self, range(len(self))))


class NodeDefs:
    """A row for each: first those of the main graph, then those of each function.

    Strings are numbers in `words`. Attributes are numbers too, and stay bytes until they are asked for.
    """

    def __init__(self, encoded: Encoded, sizes: list[int]) -> None:
        """`sizes` has the number of nodes in each graph."""
        self.starts = ints(np.cumsum([0, *sizes]))  # the first row of each graph, and then the end
        count = sum(sizes)
        self._data = data = encoded.data
        is_large = numbering.is_large(count)
        node, number, spans = wire.fields_of(data, _node_spans(encoded, is_large), is_large)

        inputs = where(number == INPUT)
        lo, hi = spans.take(inputs)
        self.is_control = (lo < hi) & (np.frombuffer(data, np.uint8).take(lo, mode="clip") == ord("^"))  # per input
        spans.lo[inputs] += self.is_control  # the word is what follows the ^

        value = filled(len(node))
        strings = where(number <= DEVICE)
        value[strings], self.words = _words(data, spans.take(strings))
        attributes = where(number == ATTR)
        value[attributes], firsts = numbering.of_spans(data, *spans.take(attributes))
        self._attribute_spans = spans.take(attributes[firsts])

        def single(wanted: int) -> Ints:
            fields = where(number == wanted)
            column = filled(count, NO_WORD)
            column[node[fields]] = value[fields]  # of several, the last counts
            return column

        def repeated(wanted: int) -> Ragged:
            fields = where(number == wanted)
            return numbering.runs(node[fields], count, value[fields])

        self.name = single(NAME)
        self.op = single(OP)
        self.device = single(DEVICE)
        self.inputs = repeated(INPUT)
        self.attributes = repeated(ATTR)
        self.attribute_set = numbering.of_lists(self.attributes).numbers
        self.is_name = _are_names(self.words)  # per word: whether a node of a main graph may be called so
        self.is_text = self.is_name.copy()  # per word: whether it was UTF-8
        others = where(~self.is_name)
        self.is_text[others] = [is_text(self.words[word]) for word in others.tolist()]

    def attribute(self, number: int) -> bytes:
        """Its key and its value."""
        lo, hi = self._attribute_spans
        return self._data[lo[number] : hi[number]]


def _node_spans(encoded: Encoded, is_large: bool) -> wire.Spans:
    def fields_of(messages: wire.Spans) -> wire.Fields:
        return wire.fields_of(encoded.data, messages, is_large)

    graph_def = fields_of(encoded.graph_def())
    in_main = graph_def.numbered(field_number("GraphDef", "node"))
    library = graph_def.numbered(field_number("GraphDef", "library"))
    functions = fields_of(library).numbered(field_number("FunctionDefLibrary", "function"))
    in_functions = fields_of(functions).numbered(field_number("FunctionDef", "node_def"))
    return wire.Spans(*map(np.concatenate, zip(in_main, in_functions)))


def _words(data: bytes, strings: wire.Spans) -> tuple[Ints, Words]:
    """The number of each string, and the distinct strings, of which "" is the first."""
    lo, hi = (np.append(np.int32(0), bounds) for bounds in strings)
    numbers, firsts = numbering.of_spans(data, lo, hi)
    spans = zip(lo[firsts].data, hi[firsts].data)
    return numbers[1:], Words([data[start:stop].decode("utf-8", "surrogateescape") for start, stop in spans])


def is_text(word: str) -> bool:
    return word.isascii() or word.encode(errors="ignore").decode() == word


def _are_names(words: list[str]) -> Flags:
    """Whether each matches NODE_NAME."""
    characters = np.frombuffer("".join(words).encode("ascii", "replace"), np.uint8)
    sizes = ints([*map(len, words)])
    ends = np.cumsum(sizes)
    flags = sizes > 0
    flags[flags] = STARTS_A_NAME[characters[(ends - sizes)[flags]]]
    flags[ends.searchsorted(where(~IS_IN_A_NAME.take(characters)), "right")] = False
    return flags
