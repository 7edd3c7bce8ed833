"""The graphs of several devices or workers as one program, so that they can be run together."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from tfcompkit.formats.graphdef import overlay, schema
from tfcompkit.formats.graphdef.graphs import ARGUMENTS, RESULTS, end_nodes
from tfcompkit.formats.graphdef.model import GraphDef
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import op_at
from tfcompkit.systems.bridge.export import to_graphdef
from tfcompkit.systems.execution.plans.dependencies import VARIABLES, Plans


def joined(programs: Sequence[Program]) -> Program:
    """It takes all their inputs, and returns all their results. A node of graph N that names no device is on task N.

    If two graphs have a node of one name, they are workers with variables of their own, and all names in graph N get
    the prefix taskN/.
    """
    graphs = [to_graphdef(program) for program in programs]
    names = Counter(node.name for graph in graphs for node in graph.main.nodes)
    are_workers = any(count > 1 for count in names.values())
    whole = schema.decoded("GraphDef", b"", whole=True)
    whole.versions.producer = graphs[0].message.versions.producer
    targets = []
    ends: dict[tuple[str, ...], list[str]] = {ARGUMENTS: [], RESULTS: []}
    for number, graph in enumerate(graphs):
        prefix = f"task{number}/" if are_workers else ""
        own = schema.decoded("GraphDef", graph.to_bytes(), whole=True)
        for node in own.node:
            _relocate(node, prefix, f"/task:{number}")
        whole.node.extend(own.node)
        _add_functions(whole.library, own.library)
        targets += [f"^{prefix}{name}" for name in _targets(graph)]
        for ops, found in ends.items():
            found += [prefix + node.name for node in end_nodes(graph.main.nodes, ops)]
    by_name = {node.name: node for node in whole.node}
    for found in ends.values():
        for index, name in enumerate(found):
            _attribute(by_name[name], "index").i = index
    name = " + ".join(program.file or "<built>" for program in programs)
    return GraphDef.from_content(whole.SerializeToString(), name).program(fetches=targets)


def _attribute(node: Any, key: str) -> Any:
    return schema.as_dict(node.attr).get(key)


def _relocate(node: Any, prefix: str, task: str) -> None:
    node.name = prefix + node.name
    node.input[:] = [f"^{prefix}{text[1:]}" if text.startswith("^") else prefix + text for text in node.input]
    node.device = node.device or task
    shared_name = _attribute(node, "shared_name")
    if f"tf.{node.op}" in VARIABLES and shared_name and shared_name.s:
        shared_name.s = prefix.encode() + shared_name.s


def _add_functions(library: Any, more: Any) -> None:
    known = {function.signature.name: function for function in library.function}
    for function in more.function:
        name = function.signature.name
        if overlay.is_holder(function):
            continue
        if name not in known:
            library.function.append(function)
        elif known[name] != function:
            raise InputError(f"two of these graphs have a function {name}, and they differ: expected other names")


def _targets(graph: GraphDef) -> list[str]:
    """The nodes that a step of this graph runs, beside those that give its results."""
    program = graph.program()
    plans = Plans(program)
    plan = plans.plan(plans.top)
    return [op_at(program, node).node for node in plan.after[plan.end]]
