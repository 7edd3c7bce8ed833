"""What the rewrites of one graph share: the functions that they make, and their refusals and warnings."""

from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple, NoReturn

from tfcompkit.formats.graphdef import writer
from tfcompkit.formats.graphdef.edges import checked
from tfcompkit.formats.graphdef.graphs import Graph, Node, Tensor, refusal
from tfcompkit.formats.graphdef.library import Library
from tfcompkit.ir.errors import printable
from tfcompkit.systems.bridge.functionalize.graph import MutableGraph, has_effect


class Notice(NamedTuple):
    """A place where TensorFlow's rewrite may change what the graph does."""

    kind: str
    node: str
    message: str

    def __repr__(self) -> str:
        return printable(f"warning: {self.message}")


class Conversion:
    """Unless `as_tensorflow`, a warning is a refusal."""

    def __init__(self, library: Library, as_tensorflow: bool) -> None:
        self.library = library
        self.as_tensorflow = as_tensorflow
        self.writer = writer.Writer()
        self.functions: dict[str, Any] = {}
        self.notices: dict[tuple[str, str], Notice] = {}
        self._serials: dict[str, count[int]] = {}

    def begin(self, graph: Graph) -> None:
        """Turn to the main graph, or to a function's body."""
        self.function_name = graph.name
        self.has_results = bool(graph.name) or any(node.op == "_Retval" for node in graph.nodes)  # or any is a fetch
        self.bodies: dict[str, list[list[Node]]] = {}  # by new If or While: the nodes of each of its functions
        self.back_edges: dict[str, list[str]] = {}  # by Exit: its loop's NextIterations
        self.moved: dict[str, Tensor] = {}  # by Exit: the While's output that stands for it

    def in_order(self, graph: MutableGraph) -> list[Node]:
        return checked(list(graph.nodes.values()), self.function_name, self.library.source)

    def function(self, stem: str, nodes: Sequence[Node]) -> Any:
        """Add a function, and return the attribute that names it."""
        names = (f"_functionalize_{stem}_{n}" for n in self._serials.setdefault(stem, count()))
        name = next(name for name in names if name not in self.library.functions)
        self.functions[name] = self.writer.function_def(name, nodes)
        return writer.value(func={"name": name})

    def refuse(self, node: Node, problem: str) -> NoReturn:
        raise refusal(self.library.source, node, self.function_name, f"it cannot be functionalized: {problem}")

    def warn(self, kind: str, node: Node, message: str) -> None:
        if not self.as_tensorflow:
            hint = "To have it done all the same, as TensorFlow does, pass as_tensorflow=True"
            if kind in ("output", "forced") and not self.has_results:
                hint = f"If only some nodes are fetched, load the graph with those as fetches. {hint}"
            self.refuse(node, f"that would change what it does. {message}. {hint}")
        self.notices.setdefault((kind, node.name), Notice(kind, node.name, message))

    def warn_of_deletion(self, node: Node) -> None:
        for lost in self.effects_in(node):
            if lost.op == "_Send":
                self.warn("send", lost, f"{lost.name} is deleted, so the _Recv of its tensor will wait for ever")
            else:
                self.warn("deleted", lost, f"{lost.name} ({lost.op}) is deleted, as no Merge or loop variable needs it")

    def effects_in(self, node: Node) -> list[Node]:
        if node.name in self.bodies and node.op in ("If", "While"):
            return [effect for body in self.bodies[node.name] for inner in body for effect in self.effects_in(inner)]
        return [node] if has_effect(node) else []
