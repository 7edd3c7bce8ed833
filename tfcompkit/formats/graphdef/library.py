"""From the NodeDefs of a main graph or a function to a graph, with inputs resolved as TensorFlow does."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from sys import intern
from typing import Any, NoReturn

from tfcompkit.formats.graphdef import schema
from tfcompkit.formats.graphdef.graphs import ARGUMENTS, RESULTS, Graph, Kind, Node, Tensor, checked
from tfcompkit.formats.graphdef.overlay import held, is_holder
from tfcompkit.formats.graphdef.signatures import Fault, dtypes_of, kind_of
from tfcompkit.ir.errors import InputError, Source, did_you_mean

NODE_NAME = re.compile(r"[A-Za-z0-9._][\w./>-]*", re.ASCII)


class Library:
    """A GraphDef's functions, and the means to build them and the main graph. `offsets` are those of `to_wire`."""

    def __init__(self, graph_def: Any, op_definitions: Iterable[Any], source: Source, offsets: Sequence[int]) -> None:
        self.graph_def = graph_def
        self.source = source
        self.functions = {f.signature.name: f for f in graph_def.library.function if not is_holder(f)}
        self.facts, self.saved_main = held(graph_def, source.name)
        self.gradients = {entry.function_name: entry.gradient_func for entry in graph_def.library.gradient}
        self.custom_ops = {definition.name: definition for definition in op_definitions}
        for name in (*self.functions, *self.gradients, *self.gradients.values()):
            if not isinstance(name, str):  # protobuf gives bytes for a string that is not UTF-8
                raise InputError(f"the function {name!r}: expected its name as UTF-8 text", source.name)
        self._offsets = _offsets_by_graph(graph_def, source.text, offsets)
        self._kinds: dict[tuple[Any, ...], Kind] = {}

    def refuse(self, node: Node, graph: str, problem: str) -> NoReturn:
        where = f" of the function {graph}" if graph else ""
        message = f"node '{node.name}' ({node.op}){where}: {problem}"
        raise self.source.error(node.offset, message) if node.offset >= 0 else InputError(message, self.source.name)

    def main(self) -> Graph:
        """An input is `node`, `node:number` or `^node`."""
        nodes = []
        for node, inputs in self._nodes(self.graph_def.node, "", {}):
            if not NODE_NAME.fullmatch(node.name):
                self.refuse(node, "", "expected a name made of letters, digits and _ . / > -")
            for text in inputs:
                name, _, number = text.partition(":")
                node.inputs.append((name, int(number)) if _is_index(number) else (text, 0))
            nodes.append(node)
        return Graph("", checked(nodes, "", self.refuse))

    def function(self, name: str, given: Mapping[str, Any]) -> Graph:
        """A function's body, for these values of its attributes."""
        if name not in self.functions:
            hint = did_you_mean(name, self.functions)
            raise InputError(f"there is no function '{name}' in the library.{hint}", self.source.name)
        function = self.functions[name]
        values = dict(given)
        for attribute in function.signature.attr:
            if attribute.HasField("default_value"):
                values.setdefault(attribute.name, attribute.default_value)
            elif attribute.name not in values:
                problem = f"the function {name} needs a value for its attribute '{attribute.name}'"
                raise InputError(problem, self.source.name)

        arguments = self._ends(function, ARGUMENTS, values)
        body = list(self._nodes(function.node_def, name, values))
        results = self._ends(function, RESULTS, values)
        kinds = {node.name: node.kind for node, _ in body}
        nodes = [node for group in arguments.values() for node in group]
        for node, inputs in body:
            for text in inputs:
                tensors = _named_tensors(text, arguments, kinds)
                if tensors is None:
                    problem = f"its input '{text}' is not defined: expected an argument, or node:output:number."
                    self.refuse(node, name, problem + did_you_mean(text, [*arguments, *kinds][:20_000]))
                node.inputs += tensors
            if len(node.inputs) < len(node.kind.inputs):
                self.refuse(node, name, f"it has {len(node.inputs)} inputs: expected {len(node.kind.inputs)}")
            if node.control_inputs:
                node.control_inputs = _named_controls(node.control_inputs, arguments)
            nodes.append(node)
        returned = schema.as_dict(function.ret)
        for output, group in results.items():
            tensors = _named_tensors(str(returned.get(output, "")), arguments, kinds) or []
            if group and len(tensors) != len(group):
                self.refuse(group[0], name, f"expected `ret` to name {len(group)} tensors for the output '{output}'")
            for node, tensor in zip(group, tensors):
                node.inputs.append(tensor)
                nodes.append(node)
        return Graph(name, checked(nodes, name, self.refuse), function)

    def _nodes(self, definitions: Any, graph: str, given: Mapping[str, Any]) -> Iterator[tuple[Node, list[str]]]:
        """Each node with its control inputs, and its data inputs as they are spelt."""
        kinds = {} if given else self._kinds
        for definition, offset in zip(definitions, self._offsets.get(graph) or [-1] * len(definitions)):
            key = (definition.op, *definition.attr[:])
            kind = kinds.get(key)
            if kind is None:
                kind = self._kind(definition, graph, offset, given)
                if kind.is_known:
                    kinds[key] = kind
            name = definition.name
            device = definition.device
            inputs = definition.input[:]
            if bytes in map(type, (name, device, *inputs)):  # protobuf gives bytes for a string that is not UTF-8
                problem = "expected its name, device and inputs as UTF-8 text"
                self.refuse(Node(str(name), kind, "", offset), graph, problem)
            node = Node(name, kind, intern(device), offset, [], [])
            data_inputs = []
            for text in inputs:
                if text.startswith("^"):
                    node.control_inputs.append(text[1:])
                elif node.control_inputs:
                    problem = f"the data input '{text}' follows a control input: expected control inputs last"
                    self.refuse(node, graph, problem)
                else:
                    data_inputs.append(text)
            yield node, data_inputs

    def _kind(self, definition: Any, graph: str, offset: int, given: Mapping[str, Any]) -> Kind:
        try:
            if not isinstance(definition.op, str) or not definition.op:
                raise Fault("expected a name and an op")
            attributes = dict(map(_attribute, definition.attr))
            if graph:
                attributes = {key: _filled_in(value, given) for key, value in attributes.items()}
            return kind_of(definition.op, attributes, self.functions, self.custom_ops)
        except Fault as fault:
            self.refuse(Node(str(definition.name), Kind(str(definition.op), {}), "", offset), graph, str(fault))

    def _ends(self, function: Any, ops: Sequence[str], given: Mapping[str, Any]) -> dict[str, list[Node]]:
        """For each argument of a function, or each result, a node for each of its tensors."""
        signature = function.signature
        ints_on_device = any(entry.key == "experimental_ints_on_device" and entry.value.b for entry in function.attr)
        host_op, device_op = ops
        groups: dict[str, list[Node]] = {}
        index = 0
        for argument in signature.output_arg if ops is RESULTS else signature.input_arg:
            try:
                dtypes = dtypes_of(argument, signature, given)
            except Fault as fault:
                raise InputError(f"the function {signature.name}: {fault}", self.source.name) from None
            stem = f"{argument.name}_RetVal" if ops is RESULTS else str(argument.name)
            group = groups.setdefault(str(argument.name), [])
            for place, dtype in enumerate(dtypes):
                op = device_op if ints_on_device and dtype == "int32" else host_op
                group.append(Node(f"{stem}_{place}" if len(dtypes) > 1 else stem, self._end_kind(op, index, dtype)))
                index += 1
        return groups

    def _end_kind(self, op: str, index: int, dtype: str) -> Kind:
        if (op, index, dtype) not in self._kinds:
            kind = self._kinds[op, index, dtype] = Kind(op, {"index": schema.message_class("AttrValue")(i=index)})
            (kind.outputs if op in ARGUMENTS else kind.inputs).append(dtype)
        return self._kinds[op, index, dtype]

    @cached_property
    def plainly_named(self) -> set[str]:
        """What is named, as an op or by an attribute, without being given attributes."""
        nodes = [*self.graph_def.node, *(node for function in self.functions.values() for node in function.node_def)]
        references = _references({data for node in nodes for data in node.attr})
        return {node.op for node in nodes} | {function.name for function in references if not function.attr}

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


def _offsets_by_graph(graph_def: Any, text: str, offsets: Sequence[int]) -> dict[str, list[int]]:
    """The text has the nodes of the main graph and of the library in either order, or even mixed."""
    in_main = [offset for offset in offsets if not text.startswith("node_def", offset)]
    if not offsets or len(in_main) != len(graph_def.node):
        return {}
    in_library = (offset for offset in offsets if text.startswith("node_def", offset))
    found = {f.signature.name: [next(in_library, -1) for _ in f.node_def] for f in graph_def.library.function}
    return found | {"": in_main}


def _attribute(data: bytes) -> tuple[str, Any]:
    entry = schema.decoded("NodeDef_AttrEntry", data)
    if entry is None or not isinstance(entry.key, str):
        raise Fault("one of its attributes is damaged, or nests deeper than the 100 levels that protobuf allows")
    return entry.key, entry.value


def _filled_in(value: Any, given: Mapping[str, Any]) -> Any:
    """A function's attribute, with the caller's values in place of its placeholders."""
    if value.HasField("placeholder"):
        if value.placeholder not in given:
            raise Fault(f"no value is given for its placeholder ${value.placeholder}")
        return given[value.placeholder]
    for function in [value.func] if value.HasField("func") else value.list.func:
        for entry in function.attr:
            filled = _filled_in(entry.value, given)
            if filled is not entry.value:
                entry.value.CopyFrom(filled)
    return value


def _references(attributes: Iterable[bytes]) -> Iterator[Any]:
    """The functions that these attributes name."""
    for data in attributes:
        if entry := schema.decoded("NodeDef_AttrEntry", data):
            yield entry.value.func
            yield from entry.value.list.func


def _interface(function: Any) -> bytes:
    value = schema.as_dict(function.attr).get("api_implements")
    return value.s if value else b""


def _is_index(text: str) -> bool:
    return text.isdecimal() and len(text) < 7


def _named_controls(names: list[str], arguments: Mapping[str, list[Node]]) -> list[str]:
    """A control edge from an argument comes from its first tensor, if it has any."""
    found = []
    for name in names:
        found += [node.name for node in arguments[name][:1]] if name in arguments else [name]
    return found


def _named_tensors(text: str, arguments: Mapping[str, list[Node]], kinds: Mapping[str, Kind]) -> list[Tensor] | None:
    """In a function: `argument`, `node:output` for all of that output's tensors, or either with `:number`.

    A list of no tensors is a fine input; a name that stands for nothing gives None."""
    name, *rest = text.split(":")
    if name in arguments:
        tensors = [(node.name, 0) for node in arguments[name]]
    elif name in kinds and rest:
        ports = kinds[name].ports
        port = rest.pop(0)
        if not kinds[name].is_known:  # all that is known of its outputs is how they are used
            first, _ = ports.setdefault(f"{port}:{''.join(rest) or 0}", (len(ports), 1))
            return [(name, first)]
        if port not in ports:
            return None
        first, size = ports[port]
        tensors = [(name, number) for number in range(first, first + size)]
    else:
        return None
    if not rest:
        return tensors
    if len(rest) == 1 and _is_index(rest[0]) and int(rest[0]) < len(tensors):
        return [tensors[int(rest[0])]]
    return None
