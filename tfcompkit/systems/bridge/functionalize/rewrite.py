"""The whole rewrite: loops, then conditionals, in the main graph and in its functions."""

from functools import cached_property

from tfcompkit.explain.why import Shown, counted, report
from tfcompkit.formats.files import read_graphdef
from tfcompkit.formats.graphdef.graphs import Graph, Node
from tfcompkit.formats.graphdef.model import GraphDef
from tfcompkit.ir.program import Program
from tfcompkit.systems.bridge.export import to_graphdef
from tfcompkit.systems.bridge.functionalize.changes import report_changes
from tfcompkit.systems.bridge.functionalize.conditionals import convert_conditionals
from tfcompkit.systems.bridge.functionalize.conversion import Notice, Sheet, Workshop, copy_of
from tfcompkit.systems.bridge.functionalize.loops import convert_loops

V1_OPS = {prefix + op for op in ("Switch", "Merge", "Enter", "Exit") for prefix in ("", "Ref")}


def as_graphdef(graph: object) -> GraphDef:
    """A program is exported, and anything else is read."""
    return to_graphdef(graph) if isinstance(graph, Program) else read_graphdef(graph)


def _rewritten(graph: Graph, shop: Workshop) -> list[Node]:
    sheet = Sheet(map(copy_of, graph.nodes))
    shop.begin(graph)
    outputs = [node for node in graph.nodes if node.op in ("Exit", "RefExit") and not sheet.uses(node.name)]
    convert_loops(sheet, shop)
    convert_conditionals(sheet, shop)
    for node in outputs:
        if (moved := shop.moved.get(node.name)) and moved[0] in sheet.nodes and not graph.name:
            shop.renamed[node.name] = f"{moved[0]}:{moved[1]}"
    nodes = sheet.in_order(shop)
    report_changes(graph.nodes, nodes, shop)
    return nodes


class Functionalized(Shown):
    """`graph` is the new GraphDef. With `as_tensorflow`, `warnings` says where it may not do what `original` did.

    `renamed` has the tensor that stands for each Exit that nothing used, and that may have been meant for a fetch.
    """

    def __init__(self, original: GraphDef, functions: bool, as_tensorflow: bool) -> None:
        self.original, library = original, original.library
        shop = Workshop(library, as_tensorflow)
        old = original.message
        inner = [
            name
            for name in original.reachable_functions
            if any(n.op in V1_OPS for n in library.functions[name].node_def)
        ]
        inner *= functions
        self.graph = original
        if inner or any(node.op in V1_OPS for node in original.main.nodes):
            message = shop.writer.graph_def(_rewritten(original.main, shop), [])
            message.library.CopyFrom(old.library)
            message.versions.CopyFrom(old.versions)
            for function in (f for f in message.library.function if f.signature.name in inner):
                nodes = _rewritten(body := original.function(function.signature.name), shop)
                if lost := [n for n in body.nodes if n.op == "_Retval" and n.name not in {m.name for m in nodes}]:
                    shop.refuse(lost[0], "this result may be dead, and no Merge takes it")
                shop.writer.refill(function, nodes)
            message.library.function.extend(shop.functions.values())
            self.graph = GraphDef.from_message(message, library.source.name, original)
        self.warnings: list[Notice] = [*shop.notices.values()]
        self.renamed, self._made = shop.renamed, [*shop.functions]

    @cached_property
    def program(self) -> Program:
        return self.graph.program(feeds=())

    def __repr__(self) -> str:
        loops, branches = (sum(stem in name for name in self._made) for stem in ("_body_", "_then_"))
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
