"""From a list of NodeDefs to a graph: inputs resolved, types checked and a topological order found, as TensorFlow does."""

import heapq
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NoReturn

from tfcompkit.formats.graphdef import schema
from tfcompkit.formats.graphdef.attributes import Speller
from tfcompkit.formats.graphdef.schema import DTYPES
from tfcompkit.ir import registry, syntax
from tfcompkit.ir.errors import InputError, Source, did_you_mean
from tfcompkit.ir.facts import RETIRED

NEXT_ITERATIONS, MERGES = ("NextIteration", "RefNextIteration"), ("Merge", "RefMerge", "_XlaMerge")
ARGUMENTS, RESULTS = ("_Arg", "_DeviceArg"), ("_Retval", "_DeviceRetval")
TABLE_DTYPES = {"f32": "float", "f64": "double", "f16": "half", "bf16": "bfloat16", "i1": "bool"}
NODE_NAME = re.compile(r"[A-Za-z0-9._][\w./>-]*", re.ASCII)


class Fault(Exception):
    """Something wrong with one node. Whoever catches it knows where that node is."""


@dataclass(eq=False)
class Kind:
    """What all nodes with the same op and attributes share. `ports` gives each output argument's first tensor and size."""

    op: str
    attributes: dict[str, Any]
    input_sizes: list[int] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    ports: dict[str, tuple[int, int]] = field(default_factory=dict)
    is_known: bool = True  # if not, its outputs are inferred from their uses


@dataclass(eq=False, slots=True)
class Node:
    """A node of a graph. An input is a node's name and the number of one of its outputs."""

    name: str
    _kind: Kind
    device: str = ""
    _offset: int = -1
    inputs: list[tuple[str, int]] = field(default_factory=list)
    control_inputs: list[str] = field(default_factory=list)

    @property
    def op(self) -> str:
        return self._kind.op

    @property
    def attrs(self) -> dict[str, Any]:
        speller = Speller(lambda function: function.name, {})
        return {key: syntax.decode(speller.text(value), {}) for key, value in self._kind.attributes.items()}

    def __repr__(self) -> str:
        return f"Node({self.name!r}, {self.op})"


@dataclass(eq=False, repr=False)
class Graph:
    """The main graph or a function's body. `nodes` is in the order of the file, wherever the edges allow it."""

    name: str
    nodes: list[Node]
    _function: Any = None

    @cached_property
    def _by_name(self) -> dict[str, Node]:
        return {node.name: node for node in self.nodes}

    @property
    def unknown_ops(self) -> list[str]:
        return sorted({node.op for node in self.nodes if not node._kind.is_known})

    def __repr__(self) -> str:
        return f"Graph: {len(self.nodes):,} nodes" + f" in {self.name}" * bool(self.name)


def _from_table(dtype: str) -> str:
    return TABLE_DTYPES.get(dtype) or re.sub(r"^(u?)i(?=\d)", r"\1int", dtype)


def _of_definition(definition: Any) -> tuple[list[registry.Argument], list[registry.Argument], dict[str, Any]]:
    """An OpDef's inputs, outputs and defaults."""
    inputs, outputs = (
        [
            registry.Argument(a.name, a.number_attr, a.type_attr or a.type_list_attr or DTYPES[a.type], a.is_ref)
            for a in side
        ]
        for side in (definition.input_arg, definition.output_arg)
    )
    return (
        inputs,
        outputs,
        {a.name: _plain(a.default_value) if a.HasField("default_value") else None for a in definition.attr},
    )


def _plain(value: Any) -> Any:
    """The dtype, dtypes or number in an attribute; None for any other."""
    kind = value.WhichOneof("value")
    return {"type": DTYPES[value.type], "list": [DTYPES[t] for t in value.list.type], "i": value.i}.get(kind)


def _tensors(argument: registry.Argument, attributes: Mapping[str, Any], defaults: Mapping[str, Any]) -> list[str]:
    def value(name: str, *kinds: type) -> Any:
        found = _plain(attributes[name]) if name in attributes else defaults.get(name)
        if not isinstance(found, kinds) or (isinstance(found, int) and not 0 <= found < 2**20):
            what = "counts" if int in kinds else "gives the type of"
            raise Fault(f"it lacks a usable attribute '{name}', which {what} '{argument.name}'")
        return found

    dtypes = value(argument.type, str, list) if argument.type in defaults else _from_table(argument.type)
    dtypes = dtypes if isinstance(dtypes, list) else [dtypes] * (value(argument.number, int) if argument.number else 1)
    return [dtype + "_ref" * (argument.is_reference and not dtype.endswith("_ref")) for dtype in dtypes]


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
        self.functions = {function.signature.name: function for function in graph_def.library.function}
        self.custom_ops = {definition.name: definition for definition in op_definitions}
        self.kinds: dict[tuple[Any, ...], Kind] = {}
        self.entries: dict[bytes, tuple[str, Any]] = {}

    def refuse(self, node: Node, graph: str, problem: str) -> NoReturn:
        message = f"node '{node.name}' ({node.op})" + f" of the function {graph}" * bool(graph) + f": {problem}"
        raise self.source.error(node._offset, message) if node._offset >= 0 else InputError(message, self.source.name)

    def _entry(self, data: bytes) -> tuple[str, Any]:
        if (entry := schema.decoded("NodeDef_AttrEntry", data)) is None or not isinstance(entry.key, str):
            raise Fault("one of its attributes is damaged")
        return entry.key, entry.value

    def kind(self, op: str, attributes: dict[str, Any]) -> Kind:
        found = registry.signature(f"tf.{op}") if f"tf.{op}" not in RETIRED else None
        if op in self.functions:
            inputs, outputs, defaults = _of_definition(self.functions[op].signature)
        elif found and found.inputs is not None and found.outputs is not None:
            inputs, outputs = found.inputs, found.outputs
            examples = {name: a.example if a.optional else None for name, a in found.attributes.items()}
            defaults = {
                name: _from_table(v) if isinstance(v, str) else [*map(_from_table, v)] if isinstance(v, list) else v
                for name, v in examples.items()
            }
        elif op in self.custom_ops:
            inputs, outputs, defaults = _of_definition(self.custom_ops[op])
        else:
            return Kind(op, attributes, is_known=False)
        kind = Kind(op, attributes)
        for argument in inputs:
            kind.input_sizes.append(len(dtypes := _tensors(argument, attributes, defaults)))
            kind.inputs += dtypes
        for argument in outputs:
            kind.ports[argument.name] = len(kind.outputs), len(dtypes := _tensors(argument, attributes, defaults))
            kind.outputs += dtypes
        return kind

    def nodes(self, definitions: Any, graph: str, offsets: Sequence[int], given: Mapping[str, Any]) -> list[Node]:
        nodes = []
        for number, definition in enumerate(definitions):
            key, offset = (definition.op, *definition.attr), offsets[number] if offsets else -1
            if (kind := None if given else self.kinds.get(key)) is None:
                try:
                    if not all(isinstance(text, str) for text in (definition.name, definition.op)) or not definition.op:
                        raise Fault("expected a name and an op")
                    entries = dict(map(self._entry, key[1:]))
                    kind = self.kind(
                        key[0], {k: _filled_in(v, given) for k, v in entries.items()} if graph else entries
                    )
                except Fault as fault:
                    self.refuse(Node(str(definition.name), Kind(str(key[0]), {}), "", offset), graph, str(fault))
                if kind.is_known and not given:
                    self.kinds[key] = kind
            nodes.append(Node(str(definition.name), kind, str(definition.device), offset))
        return nodes

    @cached_property
    def _offsets_by_graph(self) -> dict[str, Sequence[int]]:
        """The text has the nodes of the main graph and of the library in either order, or even mixed."""
        starts = [self.source.text.startswith("node_def", offset) for offset in self.offsets]
        inner = iter([offset for offset, in_function in zip(self.offsets, starts) if in_function])
        found = {f.signature.name: [next(inner, -1) for _ in f.node_def] for f in self.graph_def.library.function}
        outer = [offset for offset, in_function in zip(self.offsets, starts) if not in_function]
        return {**found, "": outer} if len(outer) == len(self.graph_def.node) else {}

    def main(self) -> Graph:
        nodes = self.nodes(self.graph_def.node, "", self._offsets_by_graph.get("", ()), {})
        for node, definition in zip(nodes, self.graph_def.node):
            if not NODE_NAME.fullmatch(node.name):
                self.refuse(node, "", "expected a name made of letters, digits and _ . / > -")
            for text in map(str, definition.input):
                if text[:1] == "^":
                    node.control_inputs.append(text[1:])
                    continue
                if node.control_inputs:
                    self.refuse(
                        node, "", f"the data input '{text}' follows a control input: expected control inputs last"
                    )
                name, colon, number = text.rpartition(":")
                node.inputs.append(
                    (name, int(number)) if colon and number.isdecimal() and len(number) < 7 else (text, 0)
                )
        return self.checked(Graph("", nodes))

    def function(self, name: str, given: Mapping[str, Any]) -> Graph:
        """A function's body, for these values of its attributes."""
        if name not in self.functions:
            raise InputError(
                f"there is no function '{name}' in the library.{did_you_mean(name, self.functions)}", self.source.name
            )
        function = self.functions[name]
        inputs, outputs, defaults = _of_definition(function.signature)
        given = {a.name: a.default_value for a in function.signature.attr if a.HasField("default_value")} | dict(given)
        if lacking := [key for key in defaults if key not in given]:
            raise InputError(f"the function {name} needs a value for its attribute '{lacking[0]}'", self.source.name)
        on_device = schema.as_dict(function.attr).get("experimental_ints_on_device")

        def ends(arguments: Sequence[registry.Argument], ops: Sequence[str], suffix: str) -> dict[str, list[Node]]:
            made, index = dict[str, list[Node]](), 0
            for argument in arguments:
                try:
                    dtypes = _tensors(argument, given, defaults)
                except Fault as fault:
                    raise InputError(f"the function {name}: {fault}", self.source.name) from None
                made[argument.name] = []
                for k, dtype in enumerate(dtypes):
                    op = ops[bool(on_device and on_device.b and dtype == "int32")]
                    kind = Kind(
                        op,
                        {"index": schema.message_class("AttrValue")(i=index)},
                        [],
                        *(([dtype], []) if suffix else ([], [dtype])),
                    )
                    made[argument.name].append(Node(f"{argument.name}{suffix}" + f"_{k}" * (len(dtypes) > 1), kind))
                    index += 1
            return made

        arguments, results = ends(inputs, ARGUMENTS, ""), ends(outputs, RESULTS, "_RetVal")
        body = self.nodes(function.node_def, name, self._offsets_by_graph.get(name, ()), given)
        by_name, returned = {node.name: node for node in body}, schema.as_dict(function.ret)
        for node, definition in zip(body, function.node_def):
            for text in map(str, definition.input):
                if text[:1] == "^":
                    node.control_inputs += (
                        [n.name for n in arguments[text[1:]][:1]] if text[1:] in arguments else [text[1:]]
                    )
                elif node.control_inputs:
                    self.refuse(
                        node, name, f"the data input '{text}' follows a control input: expected control inputs last"
                    )
                else:
                    node.inputs += _named_tensors(text, arguments, by_name) or self._no_tensors(
                        node, name, text, arguments, by_name
                    )
        for output, nodes in results.items():
            tensors = _named_tensors(str(returned.get(output, "")), arguments, by_name)
            for k, node in enumerate(nodes):
                if len(tensors) != len(nodes):
                    self.refuse(node, name, f"expected `ret` to name {len(nodes)} tensors for the output '{output}'")
                node.inputs.append(tensors[k])
        for node in body:
            if len(node.inputs) < len(node._kind.inputs):
                self.refuse(node, name, f"it has {len(node.inputs)} inputs: expected {len(node._kind.inputs)}")
        every = [node for nodes in (*arguments.values(), body, *results.values()) for node in nodes]
        return self.checked(Graph(name, every, function))

    def _no_tensors(
        self, node: Node, graph: str, text: str, arguments: Mapping[str, Any], nodes: Mapping[str, Node]
    ) -> list[Any]:
        """A list of no tensors is a fine input; a name that stands for nothing is not."""
        name, _, port = text.partition(":")
        if text not in arguments and not (name in nodes and port in nodes[name]._kind.ports):
            self.refuse(node, graph, f"its input '{text}' is not defined: expected an argument, or node:output:number")
        return []

    def checked(self, graph: Graph) -> Graph:
        by_name, seen, in_order = graph._by_name, set[str](), True
        for node in graph.nodes:
            if node.name in seen:
                self.refuse(node, graph.name, "another node has this name: expected each name once")
            expected = node._kind.inputs
            if len(node.inputs) > len(expected) and node._kind.is_known:
                self.refuse(node, graph.name, f"it has {len(node.inputs)} inputs: expected {len(expected)}")
            for name in [*(name for name, _ in node.inputs), *node.control_inputs]:
                if name not in seen:
                    in_order = False
                    if name not in by_name:
                        hint = did_you_mean(name, list(by_name)[:20_000])
                        self.refuse(
                            node, graph.name, f"its input '{name}' is not defined: expected a node's name.{hint}"
                        )
            for place, (name, number) in enumerate(node.inputs):
                source, wanted = by_name[name]._kind, expected[place] if place < len(expected) else ""
                if not source.is_known:
                    source.outputs += [""] * (number + 1 - len(source.outputs))
                    source.outputs[number] = source.outputs[number] or wanted
                elif number >= len(source.outputs):
                    self.refuse(
                        node, graph.name, f"it uses output {number} of '{name}', which has {len(source.outputs)}"
                    )
                elif wanted and source.outputs[number] not in (wanted, f"{wanted}_ref"):
                    given = source.outputs[number]
                    self.refuse(node, graph.name, f"input {place} is {given}, from '{name}': expected {wanted}")
            seen.add(node.name)
        graph.nodes = graph.nodes if in_order else self._sorted(graph)
        return graph

    def _sorted(self, graph: Graph) -> list[Node]:
        """Always the earliest node of the file whose inputs are done. A Merge does not wait for a NextIteration."""
        places = {node.name: place for place, node in enumerate(graph.nodes)}
        waiting, followers = [0] * len(places), [list[int]() for _ in places]
        for place, node in enumerate(graph.nodes):
            for name in [*(name for name, _ in node.inputs), *node.control_inputs]:
                if not (node.op in MERGES and graph._by_name[name].op in NEXT_ITERATIONS):
                    waiting[place] += 1
                    followers[places[name]].append(place)
        ready, order = [place for place, count in enumerate(waiting) if not count], []
        while ready:
            order.append(graph.nodes[place := heapq.heappop(ready)])
            for follower in followers[place]:
                waiting[follower] -= 1
                if not waiting[follower]:
                    heapq.heappush(ready, follower)
        for node, count in zip(graph.nodes, waiting):
            if count:
                self.refuse(
                    node,
                    graph.name,
                    "it is in a cycle, or after one: expected each cycle to go from a NextIteration to a Merge",
                )
        return order


def _named_tensors(text: str, arguments: Mapping[str, list[Node]], nodes: Mapping[str, Node]) -> list[tuple[str, int]]:
    """In a function: `argument`, `node:output` for all of that output's tensors, or either with `:number`."""
    name, *rest = text.split(":")
    if name in arguments:
        tensors = [(node.name, 0) for node in arguments[name]]
    elif name in nodes and rest:
        kind, port = nodes[name]._kind, rest.pop(0)
        if not kind.is_known:  # all that is known of its outputs is how they are used
            number = kind.ports.setdefault(f"{port}:{''.join(rest) or 0}", (len(kind.ports), 1))[0]
            return [(name, number)]
        start, size = kind.ports.get(port, (0, 0))
        tensors = [(name, number) for number in range(start, start + size)]
    else:
        return []
    if rest and (len(rest) > 1 or not rest[0].isdecimal() or len(rest[0]) > 6):
        return []
    return tensors[int(rest[0]) :][:1] if rest else tensors
