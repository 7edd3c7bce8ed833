"""A graph that is being rewritten, and what its rewrites share."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple, NoReturn

from tfcompkit.formats.graphdef import writer
from tfcompkit.formats.graphdef.graphs import Graph, Node, checked
from tfcompkit.formats.graphdef.importer import Tensor
from tfcompkit.formats.graphdef.library import Library
from tfcompkit.ir.errors import printable

CONTROL = -1  # stands for an output's number on a control edge
HANDED_DOWN = ("_tpu_replicate", "_xla_outside_compilation")
READS = ("ReadVariableOp", "ResourceGather", "ResourceGatherNd", "VarIsInitializedOp", "VariableShape")
HANDLES = ("VarHandleOp", "Variable", "VariableV2")
BY_NAME = "To have it done all the same, as TensorFlow does, pass as_tensorflow=True"


class Notice(NamedTuple):
    """A place where TensorFlow's rewrite may change what the graph does."""

    kind: str
    node: str
    message: str

    def __repr__(self) -> str:
        return printable(f"warning: {self.message}")


def role(node: Node) -> str:
    """Its op, without what marks a variant for references."""
    return node.op.removeprefix("Ref")


def has_effect(node: Node) -> bool:
    """An update of a reference variable has one too, though the op registry does not call it stateful."""
    is_update = role(node) == node.op and any(dtype.endswith("_ref") for dtype in node.kind.inputs)
    return is_update or (writer.is_stateful(node) and node.op not in READS + HANDLES)


def edges_into(node: Node) -> list[Tensor]:
    return [*node.inputs, *((name, CONTROL) for name in node.control_inputs)]


def copy_of(node: Node) -> Node:
    return replace(node, inputs=[*node.inputs], control_inputs=[*node.control_inputs])


class Workshop:
    """The functions that have been made, and the warnings so far. Unless `as_tensorflow`, a warning is a refusal."""

    def __init__(self, library: Library, as_tensorflow: bool) -> None:
        self.as_tensorflow = as_tensorflow
        self.library, self.writer, self.graph = library, writer.Writer(), ""
        self.functions: dict[str, Any] = {}
        self.notices: dict[tuple[str, str], Notice] = {}
        self.parts: dict[str, list[list[Node]]] = {}  # by new If or While: the nodes of each of its functions
        self.loop_ends: list[tuple[list[str], list[str]]] = []  # each loop's NextIterations, and its Exits
        self.has_results = False  # so no other node is fetched
        self.moved: dict[str, Tensor] = {}  # by Exit
        self.renamed: dict[str, str] = {}
        self._serials: defaultdict[str, Iterator[int]] = defaultdict(count)

    def begin(self, graph: Graph) -> None:
        self.graph, self.parts, self.loop_ends, self.moved = graph.name, {}, [], {}
        self.has_results = bool(graph.name) or any(node.op == "_Retval" for node in graph.nodes)

    def refuse(self, node: Node, problem: str) -> NoReturn:
        self.library.refuse(node, self.graph, f"it cannot be functionalized: {problem}")

    def warn(self, kind: str, node: Node, message: str) -> None:
        if not self.as_tensorflow:
            hint = " If only some nodes are fetched, load the graph with those as fetches."
            hint = hint if kind in ("output", "forced") and not self.has_results else ""
            self.refuse(node, f"that would change what it does. {message}.{hint} {BY_NAME}")
        self.notices.setdefault((kind, node.name), Notice(kind, node.name, message))

    def effects_in(self, node: Node) -> list[Node]:
        if node.name in self.parts and node.op in ("If", "While"):
            return [effect for part in self.parts[node.name] for inner in part for effect in self.effects_in(inner)]
        return [node] if has_effect(node) else []

    def function(self, stem: str, nodes: Sequence[Node]) -> Any:
        """Add a function, and return the attribute that names it."""
        names = (f"_functionalize_{stem}_{n}" for n in self._serials[stem])
        name = next(name for name in names if name not in self.library.functions)
        self.functions[name] = self.writer.function_def(name, nodes)
        return writer.value(func={"name": name})

    def delete_uncopied(self, node: Node) -> None:
        for lost in self.effects_in(node):
            if lost.op == "_Send":
                self.warn("send", lost, f"{lost.name} is deleted, so the _Recv of its tensor will wait for ever")
            else:
                self.warn("deleted", lost, f"{lost.name} ({lost.op}) is deleted, as no Merge or loop variable needs it")


class Sheet:
    def __init__(self, nodes: Iterable[Node]) -> None:
        self.nodes: dict[str, Node] = {}
        self._users: defaultdict[str, dict[str, None]] = defaultdict(dict)  # may hold some that no longer are
        for node in nodes:
            self.add(node)

    def add(self, node: Node) -> Node:
        """It takes the place of any node of its name."""
        self.nodes[node.name] = node
        for name, _ in edges_into(node):
            self._users[name][node.name] = None
        return node

    def uses(self, name: str) -> list[tuple[Node, int]]:
        """Each edge out of a node, as its user and the output."""
        users = [self.nodes[user] for user in self._users[name] if user in self.nodes]
        return [(user, number) for user in users for source, number in edges_into(user) if source == name]

    def reroute(self, name: str, to: Mapping[int, Tensor]) -> None:
        """Let the users of these outputs take others."""
        for user in dict.fromkeys(user for user, _ in self.uses(name)):
            user.inputs = [to.get(edge[1], edge) if edge[0] == name else edge for edge in user.inputs]
            if CONTROL in to:
                user.control_inputs = [to[CONTROL][0] if other == name else other for other in user.control_inputs]
            self.add(user)

    def through_identities(self, tensor: Tensor) -> Tensor:
        while role(node := self.nodes[tensor[0]]) == "Identity" and node.inputs:
            tensor = node.inputs[0]
        return tensor

    def downstream(self, names: Iterable[str], ends: Container[str] = ()) -> list[str]:
        """These and all that depends on them, other than by way of the `ends`."""
        found = list(seen := dict.fromkeys(names))
        for name in found:
            for user, _ in self.uses(name) if name not in ends else ():
                found += [user.name] * (user.name not in seen)
                seen[user.name] = None
        return found

    def in_order(self, shop: Workshop) -> list[Node]:
        return checked([*self.nodes.values()], shop.graph, shop.library.refuse)


def handed_down(node: Node) -> dict[str, Any]:
    return {key: value for key, value in node.kind.attributes.items() if key in HANDED_DOWN}
