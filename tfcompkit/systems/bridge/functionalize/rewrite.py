"""The whole rewrite: loops, then conditionals, in the main graph and in its functions."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from tfcompkit.explain.why import Shown, counted, report
from tfcompkit.formats.files import read_graphdef
from tfcompkit.formats.graphdef.graphs import Graph, Node
from tfcompkit.formats.graphdef.model import GraphDef
from tfcompkit.ir.program import Program
from tfcompkit.systems.bridge.export import to_graphdef
from tfcompkit.systems.bridge.functionalize.changes import report_changes
from tfcompkit.systems.bridge.functionalize.conditionals import convert_conditionals
from tfcompkit.systems.bridge.functionalize.conversion import Conversion, Notice
from tfcompkit.systems.bridge.functionalize.graph import MutableGraph, copy_of, role
from tfcompkit.systems.bridge.functionalize.loops import convert_loops

V1_OPS = {prefix + op for op in ("Switch", "Merge", "Enter", "Exit") for prefix in ("", "Ref")}


def as_graphdef(graph: object) -> GraphDef:
    """A program is exported, and anything else is read."""
    return to_graphdef(graph) if isinstance(graph, Program) else read_graphdef(graph)


def _has_v1_control_flow(nodes: Iterable[Any]) -> bool:
    return any(node.op in V1_OPS for node in nodes)


class Functionalized(Shown):
    """`graph` is the new GraphDef. With `as_tensorflow`, `warnings` says where it may not do what `original` did.

    `renamed` has the tensor that stands for each Exit that nothing used, and that may have been meant for a fetch.
    """

    def __init__(self, original: GraphDef, functions: bool, as_tensorflow: bool) -> None:
        self.original = self.graph = original
        self.renamed: dict[str, str] = {}
        self._conversion = Conversion(original.library, as_tensorflow)
        reachable = original.reachable_functions if functions else {}
        inner = [name for name, function in reachable.items() if _has_v1_control_flow(function.node_def)]
        if inner or _has_v1_control_flow(original.main.nodes):
            self.graph = GraphDef.from_message(self._message(inner), original.library.source.name, original)
            self.graph.beyond_nodes = original.beyond_nodes.renamed(self.renamed)
        self.warnings: list[Notice] = list(self._conversion.notices.values())

    def _message(self, functions: list[str]) -> Any:
        conversion = self._conversion
        message = conversion.writer.graph_def(self._rewritten(self.original.main), [])
        message.library.CopyFrom(self.original.message.library)
        message.versions.CopyFrom(self.original.message.versions)
        for function in message.library.function:
            if function.signature.name in functions:
                conversion.writer.refill(function, self._rewritten(self.original.function(function.signature.name)))
        message.library.function.extend(conversion.functions.values())
        return message

    def _rewritten(self, old: Graph) -> list[Node]:
        conversion = self._conversion
        conversion.begin(old)
        graph = MutableGraph(map(copy_of, old.nodes))
        unused_exits = [node.name for node in old.nodes if role(node) == "Exit" and not graph.uses(node.name)]
        convert_loops(graph, conversion)
        convert_conditionals(graph, conversion)
        nodes = conversion.in_order(graph)
        report_changes(old.nodes, nodes, conversion)
        if old is self.original.main:
            for name in unused_exits:
                loop, number = conversion.moved.get(name, ("", 0))
                if loop in graph.nodes:
                    self.renamed[name] = f"{loop}:{number}"
        else:
            for node in old.nodes:
                if node.op == "_Retval" and node.name not in graph.nodes:
                    conversion.refuse(node, "this result may be dead, and no Merge takes it")
        return nodes

    @cached_property
    def program(self) -> Program:
        return self.graph.program(feeds=())

    def __repr__(self) -> str:
        loops = sum("_body_" in name for name in self._conversion.functions)
        branches = sum("_then_" in name for name in self._conversion.functions)
        heading = f"Functionalized: {counted(loops, 'While')} and {counted(branches, 'If')} made"
        return report(heading, [], 0, self.warnings[:10])


def functionalize(graph: object, *, functions: bool = True, as_tensorflow: bool = False) -> Functionalized:
    """Turn the loops and conditionals of TensorFlow 1 into While and If nodes, as TensorFlow does before an import.

    `graph` is a program, or anything that `read_graphdef` takes. With `functions=False` only the main graph is
    rewritten. What TensorFlow refuses is refused, with the node, and so is a rewrite that could change results.
    TensorFlow makes those all the same, and with `as_tensorflow=True` so does this, with a warning for each.

    >>> import tfcompkit as tk
    >>> g = tk.Builder()
    >>> switch = g.Switch(g.arg("x"), g.arg("flip", "bool"))
    >>> result = tk.functionalize(g.build(g.Merge(switch[0], g.Neg(switch[1]), name="y")[0]))
    >>> [node.op for node in result.graph.main.nodes]
    ['Placeholder', 'Placeholder', 'If', 'Identity', '_Retval']
    """
    return Functionalized(as_graphdef(graph), functions, as_tensorflow)
