"""From the NodeDefs of a main graph or a function to a graph, with inputs resolved as TensorFlow does."""

import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain, count, filterfalse, pairwise
from typing import Any, NamedTuple, NoReturn, cast

from tfcompkit.formats.graphdef import schema
from tfcompkit.formats.graphdef.graphs import ARGUMENTS, RESULTS, Columns, Graph, Kind, Node, checked
from tfcompkit.formats.graphdef.overlay import held, is_holder
from tfcompkit.formats.graphdef.signatures import Fault, dtypes_of, kind_of
from tfcompkit.ir.errors import InputError, Source, did_you_mean

Tensor = tuple[int, int]  # a node's place, and the number of one of its outputs
NODE_NAME = re.compile(r"[A-Za-z0-9._][\w./>-]*", re.ASCII)


class Inputs(NamedTuple):
    """As the nodes spell them, one after another, and where those of each node end."""

    texts: list[str]
    ends: list[int]


def _filled_in(value: Any, given: Mapping[str, Any]) -> Any:
    """A function's attribute, with the caller's values in place of its placeholders."""
    if value.HasField("placeholder"):
        if value.placeholder not in given:
            raise Fault(f"no value is given for its placeholder ${value.placeholder}")
        return given[value.placeholder]
    for function in [value.func] if value.HasField("func") else value.list.func:
        for entry in function.attr:
            if (filled := _filled_in(entry.value, given)) is not entry.value:
                entry.value.CopyFrom(filled)
    return value


class Library:
    """A GraphDef's functions, and the means to build them and the main graph."""

    def __init__(self, graph_def: Any, op_definitions: Iterable[Any], source: Source, offsets: Sequence[int]) -> None:
        self.graph_def, self.source, self.offsets = graph_def, source, offsets
        self.functions = {f.signature.name: f for f in graph_def.library.function if not is_holder(f)}
        self.facts, self.saved_main = held(graph_def, source.name)
        self.gradients = {entry.function_name: entry.gradient_func for entry in graph_def.library.gradient}
        self.custom_ops = {definition.name: definition for definition in op_definitions}
        for name in (*self.functions, *self.gradients, *self.gradients.values()):
            if not isinstance(name, str):  # protobuf gives bytes for a string that is not UTF-8
                raise InputError(f"the function {name!r}: expected its name as UTF-8 text", source.name)
        self.kinds: dict[tuple[Any, ...], Kind] = {}

    def refuse(self, node: Node, graph: str, problem: str) -> NoReturn:
        message = f"node '{node.name}' ({node.op})" + f" of the function {graph}" * bool(graph) + f": {problem}"
        raise self.source.error(node.offset, message) if node.offset >= 0 else InputError(message, self.source.name)

    def _entry(self, data: bytes) -> tuple[str, Any]:
        if (entry := schema.decoded("NodeDef_AttrEntry", data)) is None or not isinstance(entry.key, str):
            raise Fault("one of its attributes is damaged, or nests deeper than the 100 levels that protobuf allows")
        return entry.key, entry.value

    def _add_nodes(self, columns: Columns, definitions: Any, graph: str, given: Mapping[str, Any]) -> Inputs:
        """Add all but their edges."""
        known, offsets = {} if given else self.kinds, self._offsets_by_graph.get(graph) or [-1] * len(definitions)
        names, kinds, devices, texts, ends = (
            list[str](),
            list[Kind](),
            list[str](),
            list[str](),
            [0] * len(columns.names),
        )
        for node in definitions:
            if (kind := known.get(key := (node.op, *node.attr[:]))) is None:
                kind = self._kind(
                    Node(str(node.name), Kind(str(node.op), {}), "", offsets[len(kinds)]), key, graph, given
                )
                known |= {key: kind} if kind.is_known else {}
            names.append(node.name)
            kinds.append(kind)
            devices.append(node.device)
            texts += node.input[:]
            ends.append(len(texts))
        try:
            "".join(chain(names, devices, texts))
        except TypeError:  # protobuf gives bytes for a string that is not UTF-8
            place = next(n for n, d in enumerate(definitions) if bytes in map(type, [d.name, d.device, *d.input]))
            node = Node(str(names[place]), kinds[place], "", offsets[place])
            self.refuse(node, graph, "expected its name, device and inputs as UTF-8 text")
        columns.names += names
        columns.kinds += kinds
        columns.devices += [*map(sys.intern, devices)]
        columns.offsets += offsets
        return Inputs(texts, ends)

    def _kind(self, node: Node, key: tuple[Any, ...], graph: str, given: Mapping[str, Any]) -> Kind:
        try:
            if not isinstance(key[0], str) or not key[0]:
                raise Fault("expected a name and an op")
            entries = dict(map(self._entry, key[1:]))
            entries = {name: _filled_in(value, given) for name, value in entries.items()} if graph else entries
            return kind_of(key[0], entries, self.functions, self.custom_ops)
        except Fault as fault:
            self.refuse(node, graph, str(fault))

    def _add_edges(
        self,
        columns: Columns,
        graph: str,
        inputs: Inputs,
        usual: Mapping[str, int],
        tensors: Callable[[str], Sequence[Tensor] | None],
        control: Callable[[str], Sequence[int] | None],
    ) -> None:
        """`usual` has the usual spelling of each node's first output. The two functions resolve any other input."""
        sources, bounds, others = columns.sources, columns.bounds, list[tuple[int, int]]()

        def refuse(problem: str) -> NoReturn:
            self.refuse(columns.bare_node(len(bounds) - 1), graph, problem)

        def undefined(name: str, expected: str) -> NoReturn:
            refuse(
                f"its input '{name}' is not defined: expected {expected}.{did_you_mean(name, columns.names[:20_000])}"
            )

        if None not in (plain := [*map(usual.get, inputs.texts)]):
            columns.sources, columns.bounds, columns.outputs = (
                cast(list[int], plain),
                [0, *inputs.ends],
                [0] * len(plain),
            )
            return
        for start, stop in pairwise([0, *inputs.ends]):
            for text in (texts := inputs.texts[start:stop]):
                if (source := usual.get(text)) is not None:
                    sources.append(source)
                elif text[:1] == "^":
                    waits = columns.controls.setdefault(len(bounds) - 1, [])
                    if not waits and (late := [t for t in texts[texts.index(text) :] if t[:1] != "^"]):
                        refuse(f"the data input '{late[0]}' follows a control input: expected control inputs last")
                    waits += undefined(text[1:], "a node's name") if (found := control(text[1:])) is None else found
                elif (named := tensors(text)) is None:
                    undefined(text, "an argument, or node:output:number" if graph else "a node's name")
                else:
                    others += enumerate([output for _, output in named], len(sources))
                    sources += [source for source, _ in named]
            bounds.append(len(sources))
        columns.outputs = [0] * len(sources)
        for place, output in others:
            columns.outputs[place] = output

    def _graph(self, name: str, columns: Columns, function: Any = None) -> Graph:
        if len({*columns.names}) < len(columns.names) or not columns.is_plain():
            nodes = columns.nodes()
            for node in nodes if name else ():
                if len(node.inputs) < len(node.kind.inputs):
                    self.refuse(node, name, f"it has {len(node.inputs)} inputs: expected {len(node.kind.inputs)}")
            columns = Columns.of(checked(nodes, name, self.refuse))
        return Graph(name, columns, function)

    @cached_property
    def _offsets_by_graph(self) -> dict[str, Sequence[int]]:
        """The text has the nodes of the main graph and of the library in either order, or even mixed."""
        if not self.offsets:
            return {}
        starts = [self.source.text.startswith("node_def", offset) for offset in self.offsets]
        inner = iter([offset for offset, in_function in zip(self.offsets, starts) if in_function])
        found = {f.signature.name: [next(inner, -1) for _ in f.node_def] for f in self.graph_def.library.function}
        outer = [offset for offset, in_function in zip(self.offsets, starts) if not in_function]
        return {**found, "": outer} if len(outer) == len(self.graph_def.node) else {}

    @cached_property
    def plainly_named(self) -> set[str]:
        """What is named, as an op or by an attribute, without being given attributes."""
        nodes = [*chain(self.graph_def.node, *(function.node_def for function in self.functions.values()))]
        distinct = {data for node in nodes for data in node.attr}
        entries = filter(None, (schema.decoded("NodeDef_AttrEntry", data) for data in distinct))
        references = [function for entry in entries for function in (entry.value.func, *entry.value.list.func)]
        return {node.op for node in nodes} | {function.name for function in references if not function.attr}

    def reachable_functions(self) -> dict[str, Any]:
        """The functions that the main graph can come to: by any op or attribute, as a gradient, or as another
        implementation of one interface."""
        interfaces = {name: schema.as_dict(f.attr).get("api_implements") for name, f in self.functions.items()}
        alike: dict[bytes, list[str]] = {}
        for name, interface in interfaces.items():
            alike.setdefault(interface.s if interface else b"", []).append(name)
        found, pending, seen = {}, [self.graph_def.node], set[bytes]()
        for definitions in pending:
            names = [node.op for node in definitions]
            for data in {data for node in definitions for data in node.attr} - seen:
                seen.add(data)
                if (entry := schema.decoded("NodeDef_AttrEntry", data)) is not None:
                    names += [function.name for function in (entry.value.func, *entry.value.list.func)]
            for name in names:  # which grows as it goes
                if name in self.functions and name not in found:
                    found[name] = self.functions[name]
                    pending.append(found[name].node_def)
                    interface = interfaces[name]
                    names += [self.gradients.get(name), *(alike[interface.s] if interface and interface.s else ())]
        return {name: function for name, function in self.functions.items() if name in found}

    def main(self) -> Graph:
        inputs = self._add_nodes(columns := Columns(), self.graph_def.node, "", {})
        for name in filterfalse(NODE_NAME.fullmatch, columns.names):
            node = columns.bare_node(columns.names.index(name))
            self.refuse(node, "", "expected a name made of letters, digits and _ . / > -")
        places = dict(zip(columns.names, count()))

        def tensors(text: str) -> list[Tensor] | None:
            name, _, number = text.rpartition(":")
            return [(places[name], int(number))] if name in places and number.isdecimal() and len(number) < 7 else None

        self._add_edges(columns, "", inputs, places, tensors, lambda name: [places[name]] if name in places else None)
        del inputs
        return self._graph("", columns)

    def _end(self, op: str, index: int, dtype: str) -> Kind:
        if (op, index, dtype) not in self.kinds:
            sides = ([], [dtype]) if op in ARGUMENTS else ([dtype], [])
            self.kinds[op, index, dtype] = Kind(op, {"index": schema.message_class("AttrValue")(i=index)}, [], *sides)
        return self.kinds[op, index, dtype]

    def _add_ends(
        self, columns: Columns, function: Any, ops: Sequence[str], given: Mapping[str, Any]
    ) -> dict[str, range]:
        """Add a node for each tensor of a function's arguments, or of its results. Return the places of each's."""
        is_result, signature = ops is RESULTS, function.signature
        on_device = any(entry.key == "experimental_ints_on_device" and entry.value.b for entry in function.attr)
        first, made = len(columns.names), dict[str, range]()
        for argument in (signature.output_arg if is_result else signature.input_arg)[:]:
            try:
                dtypes = dtypes_of(argument, signature, given)
            except Fault as fault:
                raise InputError(f"the function {signature.name}: {fault}", self.source.name) from None
            name, start = str(argument.name), len(columns.names)
            for k, dtype in enumerate(dtypes):
                columns.names.append(name + "_RetVal" * is_result + f"_{k}" * (len(dtypes) > 1))
                columns.kinds.append(self._end(ops[on_device and dtype == "int32"], start + k - first, dtype))
            made[name] = range(start, len(columns.names))
        columns.devices += [""] * (len(columns.names) - first)
        columns.offsets += [-1] * (len(columns.names) - first)
        return made

    def function(self, name: str, given: Mapping[str, Any]) -> Graph:
        """A function's body, for these values of its attributes."""
        if name not in self.functions:
            raise InputError(
                f"there is no function '{name}' in the library.{did_you_mean(name, self.functions)}", self.source.name
            )
        function, columns = self.functions[name], Columns()
        declared = function.signature.attr[:]
        given = {a.name: a.default_value for a in declared if a.HasField("default_value")} | dict(given)
        if lacking := [a.name for a in declared if a.name not in given]:
            raise InputError(f"the function {name} needs a value for its attribute '{lacking[0]}'", self.source.name)
        arguments, first = self._add_ends(columns, function, ARGUMENTS, given), len(columns.names)
        inputs = self._add_nodes(columns, function.node_def, name, given)
        names, kinds = columns.names[first:], columns.kinds[first:]
        places = dict(zip(names, count(first)))
        usual = {
            node + kind.first_output: place
            for node, kind, place in zip(names, kinds, count(first))
            if kind.first_output and node not in arguments
        }
        usual |= {argument: nodes[0] for argument, nodes in arguments.items() if len(nodes) == 1}

        def tensors(text: str) -> Sequence[Tensor] | None:
            return _named_tensors(text, arguments, places, columns.kinds)

        def control(text: str) -> Sequence[int] | None:
            return arguments[text][:1] if text in arguments else [places[text]] if text in places else None

        self._add_edges(columns, name, inputs, usual, tensors, control)
        returned = schema.as_dict(function.ret)
        for output, nodes in self._add_ends(columns, function, RESULTS, given).items():
            if len(found := tensors(str(returned.get(output, ""))) or ()) != len(nodes) and nodes:
                problem = f"expected `ret` to name {len(nodes)} tensors for the output '{output}'"
                self.refuse(columns.bare_node(nodes[0]), name, problem)
            for _, (source, number) in zip(nodes, found):
                columns.sources.append(source)
                columns.outputs.append(number)
                columns.bounds.append(len(columns.sources))
        return self._graph(name, columns, function)


def _named_tensors(
    text: str, arguments: Mapping[str, range], places: Mapping[str, int], kinds: Sequence[Kind]
) -> list[Tensor] | None:
    """In a function: `argument`, `node:output` for all of that output's tensors, or either with `:number`.

    A list of no tensors is a fine input; a name that stands for nothing gives None."""
    name, *rest = text.split(":")
    if name in arguments:
        tensors = [(place, 0) for place in arguments[name]]
    elif name in places and rest:
        kind, port = kinds[places[name]], rest.pop(0)
        if not kind.is_known:  # all that is known of its outputs is how they are used
            return [(places[name], kind.ports.setdefault(f"{port}:{''.join(rest) or 0}", (len(kind.ports), 1))[0])]
        if port not in kind.ports:
            return None
        tensors = [(places[name], number) for number in range(kind.ports[port][0], sum(kind.ports[port]))]
    else:
        return None
    if rest and (len(rest) > 1 or not rest[0].isdecimal() or len(rest[0]) > 6):
        return None
    return (tensors[int(rest[0]) :][:1] or None) if rest else tensors
