"""All the NodeDefs of a GraphDef as columns, read from its binary form without a Python object for each."""

from typing import NamedTuple

import numpy as np

from tfcompkit.formats import numbering
from tfcompkit.formats.graphdef import wire
from tfcompkit.formats.graphdef.schema import field_number
from tfcompkit.formats.graphdef.words import NO_WORD, is_text, numbered_words, past
from tfcompkit.ir.arrays import Flags, Ints, Ragged, filled, ints, where

NAME, OP, INPUT, DEVICE, ATTR = (field_number("NodeDef", key) for key in ("name", "op", "input", "device", "attr"))
IS_NO_COLON = np.arange(256) != ord(":")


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


class NodeDefs:
    """A row for each: first those of the main graph, then those of each function.

    Strings are numbers in `words`. Attributes are numbers too, and stay bytes until they are asked for.
    An input such as `add:z:0` is two strings: the name is in `inputs`, and `:z:0` stands beside it in `suffix`.
    """

    def __init__(self, encoded: Encoded, sizes: list[int]) -> None:
        """`sizes` has the number of nodes in each graph."""
        self.starts = ints(np.cumsum([0, *sizes]))  # the first row of each graph, and then the end
        count = sum(sizes)
        self._data = data = encoded.data
        is_large = numbering.is_large(count)
        node, number, spans = wire.fields_of(data, _node_spans(encoded, is_large), is_large)

        inputs = where(number == INPUT)
        self.is_control, names, suffixes = _parts_of_inputs(data, spans.take(inputs), is_large)
        spans.lo[inputs], spans.hi[inputs] = names
        suffixed = where(suffixes.lo < suffixes.hi)

        strings = where(number <= DEVICE)
        words, self.words = numbered_words(data, wire.joined(spans.take(strings), suffixes.take(suffixed)), is_large)
        value = filled(len(node))
        value[strings] = words[: len(strings)]
        self.suffix = filled(len(inputs), NO_WORD)
        self.suffix[suffixed] = words[len(strings) :]

        attributes = where(number == ATTR)
        value[attributes], firsts = numbering.of_spans(data, *spans.take(attributes), is_large)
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
        self.attribute_set = numbering.of_lists(self.attributes, is_large).numbers
        self.is_name = self.words.are_names(is_large)  # per word: whether a node of a main graph may be called so
        self.is_text = self.is_name.copy()  # per word: whether it was UTF-8
        others = where(~self.is_name)
        self.is_text[others] = [is_text(self.words[word]) for word in others.tolist()]

    def attribute(self, number: int) -> bytes:
        """Its key and its value."""
        lo, hi = self._attribute_spans
        return self._data[lo[number] : hi[number]]


def _parts_of_inputs(data: bytes, inputs: wire.Spans, is_large: bool) -> tuple[Flags, wire.Spans, wire.Spans]:
    """Whether each starts with ^, its name, and its suffix. A control input is all name, after the ^."""
    lo, hi = inputs
    is_control = (lo < hi) & (np.frombuffer(data, np.uint8).take(lo, mode="clip") == ord("^"))
    name_ends = np.where(is_control, hi, past(IS_NO_COLON, data, inputs, is_large))
    return is_control, wire.Spans(lo + is_control, name_ends), wire.Spans(name_ends, hi)


def _node_spans(encoded: Encoded, is_large: bool) -> wire.Spans:
    def fields_of(messages: wire.Spans) -> wire.Fields:
        return wire.fields_of(encoded.data, messages, is_large)

    graph_def = fields_of(encoded.graph_def())
    in_main = graph_def.numbered(field_number("GraphDef", "node"))
    library = graph_def.numbered(field_number("GraphDef", "library"))
    functions = fields_of(library).numbered(field_number("FunctionDefLibrary", "function"))
    in_functions = fields_of(functions).numbered(field_number("FunctionDef", "node_def"))
    return wire.joined(in_main, in_functions)
