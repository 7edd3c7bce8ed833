"""A GraphDef's functions and NodeDefs, and what kind of node each NodeDef is."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tfcompkit.formats.graphdef import schema
from tfcompkit.formats.graphdef.containers import MetaGraph
from tfcompkit.formats.graphdef.graphs import Kind
from tfcompkit.formats.graphdef.node_defs import NodeDefs
from tfcompkit.formats.graphdef.overlay import held, is_holder
from tfcompkit.formats.graphdef.signatures import Fault, kind_of
from tfcompkit.formats.graphdef.words import is_text
from tfcompkit.ir.arrays import Ints, filled, flattened, ints, row, spanned
from tfcompkit.ir.errors import InputError, Source

Given = Mapping[str, Any]  # values for a function's attributes


class Library:
    def __init__(self, meta_graph: MetaGraph, source: Source) -> None:
        graph_def = meta_graph.graph_def
        self.meta_graph = meta_graph
        self.versions = graph_def.versions
        self.source = source
        listed = graph_def.library.function[:]
        self.places = {f.signature.name: place for place, f in enumerate(listed) if not is_holder(f)}
        self.functions = {name: listed[place] for name, place in self.places.items()}
        self.facts, self.saved_main = held(graph_def, source.name)
        self.gradients = {entry.function_name: entry.gradient_func for entry in graph_def.library.gradient}
        self.custom_ops = {definition.name: definition for definition in meta_graph.op_definitions}
        for name in (*self.functions, *self.gradients, *self.gradients.values()):
            if not isinstance(name, str):  # protobuf gives bytes for a string that is not UTF-8
                raise InputError(f"the function {name!r}: expected its name as UTF-8 text", source.name)
        sizes = [len(graph_def.node) + meta_graph.left_out, *(len(function.node_def) for function in listed)]
        self.definitions = NodeDefs(meta_graph.encoded, sizes)
        self.offsets = _offsets_by_row(self.definitions, source.text, meta_graph.offsets)
        self._kinds: dict[tuple[object, ...], Kind] = {}
        self._attributes: dict[int, tuple[str, Any]] = {}

    @cached_property
    def graph_def(self) -> Any:
        return self.meta_graph.whole()

    def rows(self, functions: Iterable[str | None]) -> tuple[Ints, Ints]:
        """The NodeDefs of these functions, one after another, and how many each has. None is the main graph."""
        graphs = ints([0 if name is None else self.places[name] + 1 for name in functions])
        starts = self.definitions.starts
        sizes = starts[graphs + 1] - starts[graphs]
        return spanned(starts[graphs], sizes), sizes

    def kind(self, definition: int, given: Given | None) -> Kind:
        """That of a NodeDef. In a function, `given` has the values for placeholders. It may raise a `Fault`."""
        definitions = self.definitions
        op = definitions.words[definitions.op[definition]]
        entries = row(definitions.attributes, definition).tolist()
        key = op, *entries
        if key in self._kinds and not given:
            return self._kinds[key]
        if not op or not is_text(op):
            raise Fault("expected a name and an op")
        if given:  # filling in changes a value, so these are decoded afresh
            attributes = dict(_attribute(definitions.attribute(entry)) for entry in entries)
        else:
            attributes = dict(map(self._shared_attribute, entries))
        if given is not None:
            attributes = {name: _filled_in(value, given) for name, value in attributes.items()}
        kind = kind_of(op, attributes, self.functions, self.custom_ops)
        if kind.is_known and not given:
            self._kinds[key] = kind
        return kind

    def _shared_attribute(self, entry: int) -> tuple[str, Any]:
        if entry not in self._attributes:
            self._attributes[entry] = _attribute(self.definitions.attribute(entry))
        return self._attributes[entry]

    @cached_property
    def plainly_named(self) -> set[str]:
        """What is named, as an op or by an attribute, without being given attributes."""
        definitions = self.definitions
        rows, _ = self.rows([None, *self.functions])
        entries, _ = flattened(definitions.attributes, rows)
        references = _references(map(definitions.attribute, np.unique(entries).tolist()))
        ops = {definitions.words[op] for op in np.unique(definitions.op[rows]).tolist()}
        return ops | {function.name for function in references if not function.attr}

    def reachable_functions(self) -> dict[str, Any]:
        """The functions that the main graph can come to: by any op or attribute, as a gradient, or as another
        implementation of one interface."""
        implementations = defaultdict[bytes, list[str]](list)
        for name, function in self.functions.items():
            if interface := _interface(function):
                implementations[interface].append(name)
        seen = set[bytes]()

        def named_by(definitions: Any) -> list[str]:
            attributes = {data for node in definitions for data in node.attr} - seen
            seen.update(attributes)
            return [node.op for node in definitions] + [function.name for function in _references(attributes)]

        reached = set[str]()
        worklist = named_by(self.graph_def.node)
        while worklist:
            name = worklist.pop()
            if name in self.functions and name not in reached:
                reached.add(name)
                worklist += named_by(self.functions[name].node_def)
                worklist += implementations.pop(_interface(self.functions[name]), [])
                if name in self.gradients:
                    worklist.append(self.gradients[name])
        return {name: function for name, function in self.functions.items() if name in reached}


def _offsets_by_row(definitions: NodeDefs, text: str, offsets: Sequence[int]) -> Ints:
    """The text has the nodes of the main graph and of the library in either order, or even mixed."""
    in_main = [offset for offset in offsets if not text.startswith("node_def", offset)]
    in_library = [offset for offset in offsets if text.startswith("node_def", offset)]
    found = filled(len(definitions.name))
    if len(in_main) == definitions.starts[1]:
        found[: len(offsets)] = (in_main + in_library)[: len(found)]
    return found


def _attribute(data: bytes) -> tuple[str, Any]:
    entry = schema.decoded("NodeDef_AttrEntry", data)
    if entry is None or not isinstance(entry.key, str):
        raise Fault("one of its attributes is damaged, or nests deeper than the 100 levels that protobuf allows")
    return entry.key, entry.value


def _filled_in(value: Any, given: Given) -> Any:
    """A function's attribute, with the caller's values in place of its placeholders."""
    if value.HasField("placeholder"):
        if value.placeholder not in given:
            raise Fault(f"no value is given for its placeholder ${value.placeholder}")
        return given[value.placeholder]
    for function in [value.func] if value.HasField("func") else value.list.func[:]:
        for entry in function.attr[:]:
            filled = _filled_in(entry.value, given)
            if filled is not entry.value:
                entry.value.CopyFrom(filled)
    return value


def _references(attributes: Iterable[bytes]) -> Iterator[Any]:
    """The functions that these attributes name."""
    for data in attributes:
        if entry := schema.decoded("NodeDef_AttrEntry", data):
            yield entry.value.func
            yield from entry.value.list.func[:]


def _interface(function: Any) -> bytes:
    value = schema.as_dict(function.attr).get("api_implements")
    return value.s if value else b""
