"""From a program back to a GraphDef: a node for each op, with the attributes that MLIR leaves to the types."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from tfcompkit.formats.graphdef import overlay, schema, values, writer
from tfcompkit.formats.graphdef.graphs import Kind, Node, Tensor
from tfcompkit.formats.graphdef.importer import GRADIENT, IS_ARG, Ends
from tfcompkit.formats.graphdef.library import NODE_NAME
from tfcompkit.formats.graphdef.model import GraphDef
from tfcompkit.formats.graphdef.ops import CONTROL_FLOW
from tfcompkit.formats.graphdef.signatures import Fault, kind_of
from tfcompkit.ir import inference, queries, registry, syntax
from tfcompkit.ir.errors import InputError, Source
from tfcompkit.ir.kernel import row
from tfcompkit.ir.op_types import ISLAND, SINK, SOURCE
from tfcompkit.ir.program import Program
from tfcompkit.ir.structure import ARGUMENT_CONTROLS, CONTROL_NUMBER, SIGNATURE, UNBUILT
from tfcompkit.ir.views import Op, Value
from tfcompkit.systems.bridge.islands import break_up_islands
from tfcompkit.systems.effects.implied_order import implied_order
from tfcompkit.systems.effects.result import effects
from tfcompkit.systems.pruning.rule import is_exempt

CALLS = {"tf.LegacyCall": "f", "func.call": "callee"}
RENAMED = {"arith.constant": "Const", SOURCE: "NextIteration", SINK: "NextIteration"}
OURS = ("tf.entry_function", SIGNATURE, UNBUILT, GRADIENT, ARGUMENT_CONTROLS, "_disable_call_shape_inference")
NOT_AN_ARG_ATTR = ("tf.device", "tf._resource_arg_unique_id", "tf._device_arg", IS_ARG)


def _goes_with_function(key: str, text: str) -> bool:
    """Whether a FunctionDef has this attribute of a function or of its argument. It can hold no dictionary."""
    is_nested = text.startswith(("{", "[{", "[["))
    return key.startswith("tf.") and key not in OURS and key != "tf._input_shapes" and not is_nested


def _base(dtype: str) -> str:
    return dtype.removesuffix("_ref")


def _sizes(arguments: Sequence[registry.Argument], count: int, given: Mapping[str, Any], segments: str) -> list[int]:
    """How many of `count` tensors each argument stands for: as the attributes say, or else shared out evenly."""

    def stated(argument: registry.Argument) -> int:
        found = given.get(argument.number or argument.type)
        return 1 if found is None else found.i if argument.number else len(found.list.type) + found.HasField("type")

    for sizes in ([*map(int, re.findall(r"\d+", segments.partition(":")[2]))], [*map(stated, arguments)]):
        if len(sizes) == len(arguments) and sum(sizes) == count:
            return sizes
    return []


def _derived(op: str, inputs: Sequence[str], outputs: Sequence[str], texts: Mapping[str, str], given: Any) -> Any:
    """The attributes that count and type an op's arguments."""
    found, derived = registry.signature(f"tf.{op}"), {}
    if found is None or found.inputs is None or found.outputs is None:
        return {}
    for arguments, dtypes, key in ((found.outputs, outputs, "result"), (found.inputs, inputs, "operand")):
        sizes = _sizes(arguments, len(dtypes), given, texts.get(f"{key}SegmentSizes", ""))
        if not sizes and key == "result":
            lists = [argument for argument in arguments if found.is_list(argument)]
            sizes = [(len(dtypes) - len(arguments)) // len(lists) + 1 if a in lists else 1 for a in arguments]
        elif not sizes and len(dtypes) >= sum(not found.is_list(argument) for argument in arguments):
            sizes = [*map(inference.input_arguments(f"tf.{op}", len(dtypes)).count, arguments)]
        rest = [*map(_base, dtypes)]
        for argument, size in zip(arguments, sizes):
            own, rest = rest[:size], rest[size:]
            if argument.number:
                derived[argument.number] = writer.value(i=size)
            if (attribute := found.attributes.get(argument.type)) and (own or "list" in attribute.type):
                derived[argument.type] = writer.dtype_value(own if "list" in attribute.type else own[0])
    return derived


class Exporter:
    """`rename` gives a function's name in the library, and is asked once for each that is met."""

    def __init__(self, program: Program, rename: Callable[[str], str] = str) -> None:
        structure = program.structure
        if (structure.is_a(ISLAND) & (structure.wrapped == structure.rows)).any():
            program = break_up_islands(program).program
        program = overlay.on_nodes(program)
        self.program, self.structure, self.rename = program, program.structure, rename
        self.main, self.writer = program.graph.entry, writer.Writer()
        if self.main < 0:
            raise InputError("there is no function with a body here: expected one to make the graph of", program.file)
        self.reader = values.Reader(self.structure.lineage, self.function_name)
        functions = {function.index for function in program.functions}
        self.symbols = {name: op for (_, name), op in queries.symbols(program).items() if op in functions}
        self.names: dict[str, str] = {}
        self.pending: list[int] = []
        self.targets: list[str] = []  # of the main graph
        self.kind = cache(self._kind)

    def function_name(self, symbol: str) -> str:
        if symbol not in self.names:
            has_body = symbol in self.symbols and self.structure.body(self.symbols[symbol]) >= 0
            self.names[symbol] = self.rename(symbol) if has_body else symbol
            self.pending += [self.symbols[symbol]] if has_body else []
        return self.names[symbol]

    def types(self, found: Sequence[int]) -> tuple[str, ...]:
        return tuple(self.structure.lineage.value_types[self.structure.value_type[value]] for value in found)

    def _kind(self, op_type: str, attributes: int, operands: tuple[str, ...], results: tuple[str, ...]) -> Kind:
        lineage = self.structure.lineage
        texts, (dialect, _, op) = lineage.attributes[attributes].texts, op_type.partition(".")
        inputs, outputs = [*map(values.dtype_in, operands)], [*map(values.dtype_in, results)]
        if op_type in CALLS:
            op = self.function_name(syntax.symbol_path(texts[CALLS[op_type]])[0])
        elif dialect not in ("tf", "tf_executor") and op_type not in RENAMED:
            raise Fault("it is not an op of TensorFlow's runtime")
        op = RENAMED.get(op_type, op)
        op = "Ref" * (dialect == "tf_executor" and "".join(outputs[:1]).endswith("_ref")) + op
        op = "Stateless" * (op in CONTROL_FLOW and lineage.decode(texts.get("is_stateless", "false"))) + op
        found = registry.signature(f"tf.{op}") if op_type not in CALLS else None
        known = {key: a.type for key, a in found.attributes.items() if a.type != "any"} if found else {}
        is_free = op_type not in CALLS and (found is None or found.inputs is None)
        given = {
            key: self.reader.attribute(key, texts, known.get(key, ""))
            for key in texts
            if (key in known or key[:1] == "_" or is_free)
            and key not in (*OURS, "device")
            and ("." not in key or key.partition(".")[0] not in texts)
        }
        given |= _derived(op, inputs, outputs, texts, given)
        if op == "VarHandleOp" and (held := results[0].partition("resource<")[2][:-2]):
            given = {"dtype": writer.dtype_value(values.dtype_in(held))} | given
            given.setdefault("shape", writer.value(shape=values.shape_in(held)))
        if "element_dtype" in known and (
            listed := re.search(r"variant<(tensor<[^<>]*>)", " ".join(results + operands))
        ):
            given.setdefault("element_dtype", writer.dtype_value(values.dtype_in(listed[1])))
        if op_type in CALLS:
            return Kind(op, given, [], inputs, outputs, {f"result{n}": (n, 1) for n in range(len(outputs))})
        return kind_of(op, given, {}, {})

    def data(self, found: Sequence[int]) -> list[int]:
        return [v for v, text in zip(found, self.types(found)) if text not in (syntax.CONTROL, syntax.TOKEN)]

    def arguments(self, function: int, taken: set[str]) -> Iterator[tuple[int, Node]]:
        """In the main graph they are Placeholders, which a Session can feed, unless they must be _Arg nodes."""
        found = row(self.structure.arguments, self.structure.body(function)).tolist()
        notes, count = [*queries.argument_attributes(self.program, function), *[dict[str, Any]()] * len(found)], 0
        for number, entry in zip(found, notes):
            value, device = Value(self.program, number), str(entry.get("tf.device", ""))
            dtype, name = values.dtype_in(value.type), _node_name(value.node, taken)
            if function != self.main:
                taken.add(name := writer.unused(re.sub(r"^(?![a-z])|\W", "a", name.lower()), taken - {name}))
            if function != self.main or entry.get(IS_ARG) or (dtype == "resource" and device):
                node, count = writer.end_node(name, count, _base(dtype)), count + 1
            else:
                shape = writer.value(shape=values.shape_in(value.type))
                node = writer.new_node(name, "Placeholder", [], dtype=writer.dtype_value(_base(dtype)), shape=shape)
            node.device = device
            yield number, node

    def graph(self, function: int) -> tuple[list[Node], list[Tensor], list[str]]:
        """A function's nodes, what it returns, and the nodes that must run besides."""
        program, structure, graph = self.program, self.structure, int(self.structure.body_graph[function])
        *members, end = row(structure.children, graph if graph >= 0 else function).tolist()
        ops = [Op(program, int(structure.wrapped[member])) for member in members]
        taken = set[str]()
        names = {m: _node_name(op.node, taken) for m, op in zip(members, ops) if op.type != SINK}
        arguments = dict(self.arguments(function, taken))
        nodes = {node.name: node for node in arguments.values()}
        tensors = {value: (node.name, 0) for value, node in arguments.items()}
        for member, name in names.items():
            tensors.update((value, (name, k)) for k, value in enumerate(row(structure.results, member).tolist()))
        order = implied_order(program) if graph < 0 else None

        def waits(member: int) -> list[str]:
            used = row(structure.operands, member).tolist()
            found = [tensors[value][0] for value in used if structure.value_type[value] == CONTROL_NUMBER]
            return found + [
                names[op] for op in (row(order.predecessors, member).tolist() if order else ()) if op in names
            ]

        for member, op in zip(members, ops):
            if op.type == SOURCE:
                continue
            used = row(structure.operands, op.index).tolist()
            name = tensors[used[0]][0] if op.type == SINK else names[member]
            nodes[name] = node = self.node(op, name, self.data(used), tensors)
            places = queries.attribute(program, op.index, ARGUMENT_CONTROLS, [])
            node.control_inputs = waits(member) + [n.name for k, n in enumerate(arguments.values()) if k in places]
        returned = row(structure.operands, function - 1).tolist()
        fetched = dict(zip(row(structure.results, graph).tolist(), row(structure.operands, end).tolist()))
        targets = waits(end)
        if order:
            targets += [names[op.index] for op in effects(program).sinks(Op(program, function)) if op.index in names]
            targets += [name for member, name in names.items() if order.overlooked[member] and name not in targets]
        results = [tensors[fetched.get(value, value) if graph >= 0 else value] for value in returned]
        return [*nodes.values()], results, [name for name in targets if name in nodes]

    def node(self, op: Op, name: str, operands: list[int], tensors: Mapping[int, Tensor]) -> Node:
        made = operands if op.type == SINK else self.data(row(self.structure.results, op.index).tolist())
        try:
            if self.structure.ops.regions[op.index]:
                raise Fault("it has regions, and a GraphDef has only functions. Take a dump from before they were made")
            kind = self.kind(
                op.type, int(self.program.attribute_sets[op.index]), self.types(operands), self.types(made)
            )
        except Fault as fault:
            raise op.error(f"{op} ({op.type}) cannot go into a GraphDef: {fault}") from None
        device = str(queries.attribute(self.program, op.index, "device", ""))
        return Node(name, kind, device, inputs=[tensors[value] for value in operands])

    def closed(self, function: int) -> tuple[list[Node], list[str]]:
        """The nodes with a _Retval for each result, and the targets."""
        try:
            nodes, results, targets = self.graph(function)
            dtypes = [_base(values.dtype_in(text)) for text in queries.signature(self.program, function)[1]]
        except Fault as fault:
            raise Op(self.program, function).error(f"this function cannot go into a GraphDef: {fault}") from None
        entry, taken = queries.attribute(self.program, function, "tf.entry_function"), {node.name for node in nodes}
        wanted = str(entry.get("outputs", "")).split(",") if isinstance(entry, dict) else []
        for index, (tensor, dtype) in enumerate(zip(results, dtypes)):
            name = wanted[index] if len(wanted) == len(results) and NODE_NAME.fullmatch(wanted[index]) else tensor[0]
            name = _node_name(name + "_RetVal" * (name in taken), taken)
            nodes.append(writer.end_node(name, index, dtype, tensor))
        for node, notes in zip(
            nodes[len(nodes) - len(results) :], queries.argument_attributes(self.program, function, "res_attrs")
        ):
            node.device = str(notes.get("tf.device", ""))
        return nodes, targets

    def function_def(self, function: int, gradients: list[dict[str, str]]) -> Any:
        try:
            return self._function_def(function, gradients)
        except Fault as fault:
            raise Op(self.program, function).error(f"this function cannot go into a GraphDef: {fault}") from None

    def _function_def(self, function: int, gradients: list[dict[str, str]]) -> Any:
        texts = queries.attribute_texts(self.program, function)
        name = self.function_name(queries.attribute(self.program, function, "sym_name"))
        found = self.writer.function_def(name, *self.closed(function))
        arguments = found.signature.input_arg
        for key, text in texts.items():
            if key == GRADIENT:
                gradients.append({"function_name": name, "gradient_func": self.reader.value(text).func.name})
            elif _goes_with_function(key, text):
                found.attr.add(key=key[3:], value=self.reader.value(text))
        for place, entry in enumerate(queries.argument_attributes(self.program, function)):
            if type(number := entry.get("tf._resource_arg_unique_id")) is int and 0 <= number < 2**32:
                found.resource_arg_unique_id.add(key=place, value=number)
        aliases = self.structure.lineage.aliases
        for place, written in enumerate(syntax.item_texts(texts.get("arg_attrs", ""), aliases)[: len(arguments)]):
            notes = syntax.Cursor(Source("arg_attrs", aliases.get(written, written)), aliases).entries()
            if notes.get("tf._user_specified_name") == syntax.quote(arguments[place].name):
                del notes["tf._user_specified_name"]
            kept = {
                key[3:]: self.reader.value(text)
                for key, text in notes.items()
                if _goes_with_function(key, text) and key not in NOT_AN_ARG_ATTR
            }
            if kept:
                found.arg_attr.add(key=place, value={"attr": writer.entries(kept)})
        return found

    def message(self, every_function: bool) -> Any:
        """Unless `every_function`, the library has only those that the main graph can reach."""
        nodes, self.targets = self.closed(self.main)
        for node in nodes[-1:]:
            node.control_inputs += self.targets * (node.op == "_Retval")
        for symbol, op in self.symbols.items():
            if every_function and op != self.main:
                self.function_name(symbol)
        gradients: list[dict[str, str]] = []
        message = self.writer.graph_def(nodes, (self.function_def(op, gradients) for op in self.pending))
        message.library.gradient.extend(schema.message_class("GradientDef")(**entry) for entry in gradients)
        versions = queries.attribute(self.program, len(self.structure) - 1, "tf.versions")
        for key in ("producer", "min_consumer") if isinstance(versions, dict) else ():
            if type(number := versions.get(key)) is int and 0 < number < 2**31:
                setattr(message.versions, key, number)
        return message


def _node_name(wanted: str, taken: set[str]) -> str:
    plain = wanted if NODE_NAME.fullmatch(wanted) else re.sub(r"^(?![A-Za-z0-9.])|[^\w./>-]", "n", wanted, flags=re.A)
    taken.add(name := writer.unused(plain, taken))
    return name


def _beyond_nodes(program: Program, targets: list[str]) -> overlay.Main:
    main = program.graph.entry
    has_results = bool(queries.signature(program, main)[1])
    is_open = is_exempt(program, main) and program.structure.body_graph[main] >= 0
    implied = has_results or (is_open and not targets)
    signature = str(queries.attribute(program, main, SIGNATURE, ""))
    return overlay.Main(None if implied else targets, bool(is_open and (has_results or targets)), signature)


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
    overlay.add_holder(message, program, _beyond_nodes(program, exporter.targets))
    graph = GraphDef.from_message(message, program.file or "<program>")
    if overlay.changed_ops(program):
        overlay.refuse_lost_facts(program, graph.imported(Ends(), graph.functions))
    return graph
