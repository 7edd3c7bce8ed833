"""From graphs of nodes to NodeDefs and FunctionDefs: the way back from `library`."""

from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import count
from typing import Any

from tfcompkit.formats.graphdef import schema
from tfcompkit.formats.graphdef.graphs import ARGUMENTS, RESULTS, Kind, Node, end_nodes
from tfcompkit.formats.graphdef.signatures import kind_of
from tfcompkit.ir.facts import facts_today

DTYPE_NUMBERS = {name: number for number, name in schema.DTYPES.items()}


def value(**fields: Any) -> Any:
    return schema.message_class("AttrValue")(**fields)


def dtype_value(dtypes: str | Sequence[str]) -> Any:
    if isinstance(dtypes, str):
        return value(type=DTYPE_NUMBERS[dtypes])
    return value(list={"type": [DTYPE_NUMBERS[dtype] for dtype in dtypes]})


def unused(stem: str, taken: Container[str]) -> str:
    names = (f"{stem}_{n}" if n else stem for n in count())
    return next(name for name in names if name not in taken)


def new_node(name: str, op: str, inputs: Iterable[tuple[str, int]], **attributes: Any) -> Node:
    return Node(name, kind_of(op, attributes, {}, {}), inputs=list(inputs))


def end_node(name: str, index: int, dtype: str, *result: tuple[str, int]) -> Node:
    """An _Arg, or with a tensor a _Retval."""
    return new_node(name, "_Retval" if result else "_Arg", result, T=dtype_value(dtype), index=value(i=index))


def is_stateful(node: Node) -> bool:
    """As the op registry says. An op that it lacks, such as a function's name, may be."""
    if node.op in (*ARGUMENTS, *RESULTS):
        return False
    facts = facts_today(f"tf.{node.op}")
    return facts.stateful or facts == facts_today("")


def entries(values: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [{"key": key, "value": values[key]} for key in sorted(values)]


def signature(name: str, inputs: Mapping[str, str], outputs: Sequence[str]) -> Any:
    taken = {*inputs}
    return schema.message_class("OpDef")(
        name=name,
        input_arg=[{"name": key, "type": DTYPE_NUMBERS[dtype]} for key, dtype in inputs.items()],
        output_arg=[{"name": unused(f"result{n}", taken), "type": DTYPE_NUMBERS[t]} for n, t in enumerate(outputs)],
    )


class Writer:
    """Nodes of one kind share the bytes of their attributes."""

    def __init__(self) -> None:
        self._attributes: dict[Kind, list[bytes]] = {}

    def _add(self, definitions: Any, node: Node, inputs: list[str]) -> None:
        if node.kind not in self._attributes:
            entry = schema.message_class("NodeDef_AttrEntry")
            self._attributes[node.kind] = [entry(**e).SerializeToString() for e in entries(node.kind.attributes)]
        inputs += [f"^{name}" for name in dict.fromkeys(node.control_inputs)]
        definitions.add(
            name=node.name, op=node.op, input=inputs, device=node.device or None, attr=self._attributes[node.kind]
        )

    def graph_def(self, nodes: Iterable[Node], functions: Iterable[Any]) -> Any:
        message = schema.message_class("GraphDef")()
        for node in nodes:
            self._add(message.node, node, [f"{name}:{number}" if number else name for name, number in node.inputs])
        message.library.function.extend(functions)
        return message

    def function_def(self, name: str, nodes: Sequence[Node], targets: Iterable[str] = ()) -> Any:
        """The control inputs of the _Retval nodes are targets too."""
        function = schema.message_class("FunctionDef")()
        arguments = {node.name: node.kind.outputs[0] for node in end_nodes(nodes, ARGUMENTS)}
        results = end_nodes(nodes, RESULTS)
        function.signature.CopyFrom(signature(name, arguments, [node.kind.inputs[0] for node in results]))
        function.signature.is_stateful = any(map(is_stateful, nodes))
        self.refill(function, nodes)
        for target in dict.fromkeys([*targets, *(name for node in results for name in node.control_inputs)]):
            if target not in arguments:
                function.signature.control_output.append(target)
                function.control_ret.add(key=target, value=target)
        return function

    def refill(self, function: Any, nodes: Sequence[Node]) -> None:
        """Give a function this body, for the signature that it has."""
        by_name = {node.name: node for node in nodes}

        def tensor(source: str, number: int) -> str:
            if by_name[source].op in ARGUMENTS:
                return source
            for port, (start, size) in by_name[source].kind.ports.items():
                if start <= number < start + size:
                    return f"{source}:{port}" if ":" in port else f"{source}:{port}:{number - start}"
            return f"{source}:output:{number}"

        del function.node_def[:], function.ret[:]
        for node in nodes:
            if node.op not in (*ARGUMENTS, *RESULTS):
                self._add(function.node_def, node, [tensor(*source) for source in node.inputs])
        for output, node in zip(function.signature.output_arg, end_nodes(nodes, RESULTS)):
            function.ret.add(key=output.name, value=tensor(*node.inputs[0]))
        for target in [entry for entry in function.control_ret if entry.value not in by_name]:
            function.signature.control_output.remove(target.key)
            function.control_ret.remove(target)
