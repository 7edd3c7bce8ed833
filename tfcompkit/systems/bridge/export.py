"""From a program back to a GraphDef: a node for each op, and a FunctionDef for each function but the main one."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

from tfcompkit.formats.graphdef import overlay, values, writer
from tfcompkit.formats.graphdef.arguments import IS_ARG
from tfcompkit.formats.graphdef.graphs import Kind, Node, Tensor
from tfcompkit.formats.graphdef.importer import GRADIENT, Ends
from tfcompkit.formats.graphdef.model import GraphDef
from tfcompkit.formats.graphdef.signatures import Fault
from tfcompkit.formats.graphdef.words import NODE_NAME
from tfcompkit.ir import queries, syntax
from tfcompkit.ir.arrays import Ragged, row
from tfcompkit.ir.errors import InputError, Source
from tfcompkit.ir.op_types import DIRECT_CALL, ISLAND, SINK, SOURCE
from tfcompkit.ir.program import Program
from tfcompkit.ir.structure import CONTROL_NUMBER, MUST_COMPILE, RESOURCE_ID, SIGNATURE
from tfcompkit.ir.views import Op, op_at
from tfcompkit.systems.bridge.islands import break_up_islands
from tfcompkit.systems.bridge.node_kinds import OURS, Types, call_kind, op_kind
from tfcompkit.systems.effects.implied_order import implied_order
from tfcompkit.systems.effects.result import effects
from tfcompkit.systems.pruning.rule import is_exempt

CALLS = {DIRECT_CALL: "f", "func.call": "callee"}
NOT_AN_ARG_ATTR = ("tf.device", RESOURCE_ID, "tf._device_arg", IS_ARG)


def _goes_with_function(key: str, text: str) -> bool:
    """Whether a FunctionDef has this attribute of a function or of its argument. It can hold no dictionary."""
    is_nested = text.startswith(("{", "[{", "[["))
    return key.startswith("tf.") and key not in OURS and key != "tf._input_shapes" and not is_nested


def _dtype(value_type: str) -> str:
    return values.dtype_in(value_type).removesuffix("_ref")


@contextmanager
def _refusing(function: Op) -> Iterator[None]:
    try:
        yield
    except Fault as fault:
        raise function.error(f"this function cannot go into a GraphDef: {fault}") from None


class Exporter:
    """`rename` gives a function's name in the library, and is asked once for each that is met."""

    def __init__(self, program: Program, rename: Callable[[str], str] = str) -> None:
        structure = program.structure
        if (structure.is_a(ISLAND) & (structure.wrapped == structure.rows)).any():
            program = break_up_islands(program).program
        self.program = program = overlay.on_nodes(program)
        self.structure = program.structure
        self.main = program.graph.entry
        if self.main < 0:
            raise InputError("there is no function with a body here: expected one to make the graph of", program.file)
        self.targets: list[str] = []  # the nodes of the main graph that must run, besides those that it returns
        self._rename = rename
        self._writer = writer.Writer()
        self._reader = values.Reader(self.structure.lineage, self._function_name)
        self._kind = cache(self._new_kind)
        functions = {function.index for function in program.functions}
        self._symbols = {name: op for (_, name), op in queries.symbols(program).items() if op in functions}
        self._names: dict[str, str] = {}
        self._pending: list[int] = []  # the functions that were met; it grows while they are exported
        self._gradients: dict[str, str] = {}

    def message(self, every_function: bool) -> Any:
        """Unless `every_function`, the library has only those that the main graph can reach."""
        for symbol, op in self._symbols.items():  # first, so that they keep their order
            if every_function and op != self.main:
                self._function_name(symbol)
        with _refusing(Op(self.program, self.main)):
            nodes, self.targets = self._graph(self.main)
        if nodes and nodes[-1].op == "_Retval":
            nodes[-1].control_inputs += self.targets
        message = self._writer.graph_def(nodes, map(self._function_def, self._pending))
        for name, gradient in self._gradients.items():
            message.library.gradient.add(function_name=name, gradient_func=gradient)
        versions = queries.attribute(self.program, len(self.structure) - 1, "tf.versions")
        if isinstance(versions, dict):
            for key in ("producer", "min_consumer"):
                if type(versions.get(key)) is int and 0 < versions[key] < 2**31:
                    setattr(message.versions, key, versions[key])
        return message

    def _function_name(self, symbol: str) -> str:
        if symbol not in self._symbols or self.structure.body(self._symbols[symbol]) < 0:
            return symbol
        if symbol not in self._names:
            self._names[symbol] = self._rename(symbol)
            self._pending.append(self._symbols[symbol])
        return self._names[symbol]

    def _graph(self, function: int) -> tuple[list[Node], list[str]]:
        """A function's nodes, with a _Retval for each result, and the names of those that must run besides."""
        program = self.program
        structure = self.structure
        graph = int(structure.body_graph[function])
        order = implied_order(program) if graph < 0 else None
        *members, end = row(structure.children, function if order else graph).tolist()
        ops = {member: op_at(program, member) for member in members}
        taken: set[str] = set()
        names = {member: _node_name(op.node, taken) for member, op in ops.items() if op.type != SINK}
        arguments = self._arguments(function, taken)
        tensors = {value: (node.name, 0) for value, node in arguments.items()}
        for member, name in names.items():
            tensors.update((value, (name, k)) for k, value in enumerate(row(structure.results, member).tolist()))

        def control_inputs(member: int) -> list[str]:
            operands = row(structure.operands, member).tolist()
            found = [tensors[value][0] for value in operands if structure.value_type[value] == CONTROL_NUMBER]
            if order:
                found += [names[op] for op in row(order, member).tolist() if op in names]
            return found

        nodes = list(arguments.values())  # they come first, so each is at its own place
        for member, op in ops.items():
            if op.type != SOURCE:  # a NextIteration has its Source's name, and its Sink's inputs
                node = self._node(op, names[int(program.graph.partner[member]) if op.type == SINK else member], tensors)
                node.control_inputs = control_inputs(member)
                node.control_inputs += [nodes[place].name for place in queries.awaited_arguments(program, op.index)]
                nodes.append(node)
        targets = control_inputs(end)
        if order:
            targets += [names[op.index] for op in effects(program).sinks(Op(program, function)) if op.index in names]
        fetched = dict(zip(row(structure.results, graph).tolist(), row(structure.operands, end).tolist()))
        returned = row(structure.operands, function - 1).tolist()
        results = [tensors[value if order else fetched.get(value, value)] for value in returned]
        present = {node.name for node in nodes}
        targets = [name for name in targets if name in present]
        return nodes + self._results(function, results, present), targets

    def _arguments(self, function: int, taken: set[str]) -> dict[int, Node]:
        """By value. In the main graph they are Placeholders, which a Session can feed, unless they must be _Args."""
        notes = dict(enumerate(queries.argument_attributes(self.program, function)))
        nodes = {}
        index = 0
        for place, value in enumerate(Op(self.program, function).regions[0][0].arguments):
            entry = notes.get(place, {})
            device = str(entry.get("tf.device", ""))
            dtype = _dtype(value.type)
            name = _node_name(value.node, taken)
            if function != self.main:
                name = _argument_name(name, taken)
            if function != self.main or entry.get(IS_ARG) or (dtype == "resource" and device):
                node = writer.end_node(name, index, dtype)
                index += 1
            else:
                shape = writer.value(shape=values.shape_in(value.type))
                node = writer.new_node(name, "Placeholder", [], dtype=writer.dtype_value(dtype), shape=shape)
            node.device = device
            nodes[value.index] = node
        return nodes

    def _results(self, function: int, results: list[Tensor], taken: set[str]) -> list[Node]:
        """A _Retval has the name that the entry function lists for it, or else one after its input."""
        entry = queries.attribute(self.program, function, "tf.entry_function")
        wanted = str(entry.get("outputs", "")).split(",") if isinstance(entry, dict) else []
        nodes = []
        for index, (tensor, value_type) in enumerate(zip(results, queries.signature(self.program, function)[1])):
            name = wanted[index] if len(wanted) == len(results) and NODE_NAME.fullmatch(wanted[index]) else tensor[0]
            name = _node_name(f"{name}_RetVal" if name in taken else name, taken)
            nodes.append(writer.end_node(name, index, _dtype(value_type), tensor))
        for node, notes in zip(nodes, queries.argument_attributes(self.program, function, "res_attrs")):
            node.device = str(notes.get("tf.device", ""))
        return nodes

    def _node(self, op: Op, name: str, tensors: Mapping[int, Tensor]) -> Node:
        operands = self._data(self.structure.operands, op.index)
        results = operands if op.type == SINK else self._data(self.structure.results, op.index)
        attributes = int(self.program.attribute_sets[op.index])
        try:
            if self.structure.ops.regions[op.index]:
                raise Fault("it has regions, and a GraphDef has only functions. Take a dump from before they were made")
            kind = self._kind(op.type, attributes, self._types(operands), self._types(results))
        except Fault as fault:
            raise op.error(f"{op} ({op.type}) cannot go into a GraphDef: {fault}") from None
        device = str(queries.attribute(self.program, op.index, "device", ""))
        return Node(name, kind, device, inputs=[tensors[value] for value in operands])

    def _data(self, lists: Ragged, op: int) -> list[int]:
        return [value for value in row(lists, op).tolist() if self.structure.is_data[value]]

    def _types(self, found: Sequence[int]) -> Types:
        return tuple(self.structure.lineage.value_types[self.structure.value_type[value]] for value in found)

    def _new_kind(self, op_type: str, attributes: int, operands: Types, results: Types) -> Kind:
        texts = self.structure.lineage.attributes[attributes].texts
        if op_type in CALLS:
            function = self._function_name(syntax.symbol_path(texts[CALLS[op_type]])[0])
            return call_kind(function, texts, operands, results, self._reader)
        return op_kind(op_type, texts, operands, results, self._reader)

    def _function_def(self, function: int) -> Any:
        with _refusing(Op(self.program, function)):
            texts = queries.attribute_texts(self.program, function)
            name = self._function_name(queries.attribute(self.program, function, "sym_name"))
            definition = self._writer.function_def(name, *self._graph(function))
            for key, text in texts.items():
                if key == GRADIENT:
                    self._gradients[name] = self._reader.value(text).func.name
                elif _goes_with_function(key, text):
                    definition.attr.add(key=key.removeprefix("tf."), value=self._reader.value(text))
            self._add_argument_attributes(definition, function, texts.get("arg_attrs", ""))
        return definition

    def _add_argument_attributes(self, definition: Any, function: int, written: str) -> None:
        for place, entry in enumerate(queries.argument_attributes(self.program, function)):
            number = entry.get(RESOURCE_ID)
            if type(number) is int and 0 <= number < 2**32:
                definition.resource_arg_unique_id.add(key=place, value=number)
        aliases = self.structure.lineage.aliases
        items = syntax.item_texts(written, aliases)
        for place, (argument, item) in enumerate(zip(definition.signature.input_arg, items)):
            notes = syntax.Cursor(Source("arg_attrs", aliases.get(item, item)), aliases).entries()
            if notes.get("tf._user_specified_name") == syntax.quote(argument.name):
                del notes["tf._user_specified_name"]
            kept = {
                key.removeprefix("tf."): self._reader.value(text)
                for key, text in notes.items()
                if _goes_with_function(key, text) and key not in NOT_AN_ARG_ATTR
            }
            if kept:
                definition.arg_attr.add(key=place, value={"attr": writer.entries(kept)})


def _node_name(wanted: str, taken: set[str]) -> str:
    plain = wanted if NODE_NAME.fullmatch(wanted) else re.sub(r"^(?![A-Za-z0-9.])|[^\w./>-]", "n", wanted, flags=re.A)
    name = writer.unused(plain, taken)
    taken.add(name)
    return name


def _argument_name(node_name: str, taken: set[str]) -> str:
    """A FunctionDef allows fewer names for its arguments than for its nodes."""
    taken.remove(node_name)
    name = writer.unused(re.sub(r"^(?![a-z])|\W", "a", node_name.lower()), taken)
    taken.update((node_name, name))
    return name


def _beyond_nodes(program: Program, targets: list[str], nodes: Sequence[str]) -> overlay.Main:
    """`nodes` are those that the main function's arguments became."""
    main = program.graph.entry
    has_results = bool(queries.signature(program, main)[1])
    is_open = is_exempt(program, main) and program.structure.body_graph[main] >= 0
    implied = has_results or (is_open and not targets)
    signature = str(queries.attribute(program, main, SIGNATURE, ""))
    notes = dict(zip(nodes, queries.argument_attributes(program, main)))
    feeds = {str(notes.get(node, {}).get("tf._user_specified_name", node)): node for node in nodes}
    ids = {node: entry.get(RESOURCE_ID) for node, entry in notes.items()}
    return overlay.Main(
        targets=None if implied else targets,
        is_open=bool(is_open and (has_results or targets)),
        signature=signature,
        feeds=feeds if len(feeds) == len(nodes) and [*feeds] != nodes else {},
        resource_ids={node: number for node, number in ids.items() if type(number) is int},
        must_compile=any(queries.attribute(program, main, key) is True for key in (MUST_COMPILE, f"tf.{MUST_COMPILE}")),
    )


def to_graphdef(program: Program) -> GraphDef:
    """The main function as a GraphDef's graph, and the other functions as its library. It has a `save`.

    Effect edges become control edges where the order was implied: in a flat function, or an island of several ops.
    Landmarks and changed facts go into attributes. Facts that no node can hold are refused.

    >>> import tfcompkit as tk
    >>> g = tk.Builder()
    >>> tk.to_graphdef(g.build(g.Neg(g.arg("x"), name="y"))).main.nodes
    [Node('x', Placeholder), Node('y', Neg), Node('y_RetVal', _Retval)]
    """
    exporter = Exporter(queries.checked(program))
    message = exporter.message(every_function=True)
    arguments = [node.name for node in message.node[: len(queries.signature(program, program.graph.entry)[0])]]
    overlay.add_holder(message, program, _beyond_nodes(program, exporter.targets, arguments))
    graph = GraphDef.from_message(message, program.file or "<program>")
    if overlay.changed_ops(program):
        overlay.refuse_lost_facts(program, graph.imported(Ends(), graph.functions))
    return graph
