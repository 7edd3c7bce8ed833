"""The main graph as TensorFlow's runtime has it: an argument is a node too, and a NextIteration is a single one."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tfcompkit.ir import queries
from tfcompkit.ir.arrays import row
from tfcompkit.ir.op_types import SINK, SOURCE
from tfcompkit.ir.placement import argument_devices
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op, Value
from tfcompkit.systems.distribution.graph_form import in_graph_form
from tfcompkit.systems.distribution.names import DeviceName

CONTROL = -1  # stands for an output's number on a control edge
ARGUMENT = "argument"
NEXT_ITERATION = SOURCE
_argument_devices = queries.per_program(argument_devices)


class Edge(NamedTuple):
    """An input of a node."""

    source: Node
    output: int

    @property
    def is_control(self) -> bool:
        return self.output == CONTROL

    @property
    def type(self) -> str:
        return "" if self.is_control else self.source.outputs[self.output]


@dataclass(eq=False, repr=False, slots=True)
class Node:
    """`thing` is None for a node that the partitioner adds. Control edges come last among the `inputs`."""

    name: str
    type: str
    outputs: Sequence[str]  # their types
    attributes: int  # a set of the program's lineage
    inputs: list[Edge] = field(default_factory=list)
    device: DeviceName | None = None
    thing: Op | Value | None = None
    request: str = ""
    is_passed_in: bool = False  # an argument of a tf.function, whose tensor its caller has made already

    @property
    def data_inputs(self) -> list[Edge]:
        return [edge for edge in self.inputs if not edge.is_control]

    def __repr__(self) -> str:
        return repr(self.thing) if self.thing else self.name


class Use(NamedTuple):
    """An edge, seen from its source: it is input number `place` of `reader`."""

    reader: Node
    place: int

    @property
    def edge(self) -> Edge:
        return self.reader.inputs[self.place]


def is_reference(value_type: str) -> bool:
    return value_type.endswith("ref>")


def all_uses(nodes: Sequence[Node]) -> list[Use]:
    """Every edge, in the order in which TensorFlow makes them: reader by reader, and back edges last."""
    uses = [Use(node, place) for node in nodes for place in range(len(node.inputs))]
    return sorted(uses, key=lambda use: use.edge.source.type == NEXT_ITERATION)


def uses_by_source(nodes: Sequence[Node]) -> dict[Node, list[Use]]:
    uses: dict[Node, list[Use]] = {node: [] for node in nodes}
    for use in all_uses(nodes):
        uses[use.edge.source].append(use)
    return uses


def needed(fetched: Iterable[Node]) -> set[Node]:
    """These nodes, and all that they depend on."""
    found = set(fetched)
    pending = list(found)
    for node in pending:
        sources = {edge.source for edge in node.inputs} - found
        found |= sources
        pending += sources
    return found


def node_at(thing: Op | Value, node_of: Mapping[Op | Value, Node]) -> Node | None:
    """A NextIteration's Sink goes with its Source, and an op in a region with the op that holds it."""
    holder: Op | Value | None = thing
    if isinstance(thing, Op) and thing.type == SINK:
        holder = Op(thing.program, int(thing.program.graph.partner[thing.index]))
    while isinstance(holder, Op) and holder not in node_of:
        holder = holder.parent
    return node_of.get(holder) if holder else None


def in_version(thing: Op | Value, program: Program) -> Op | Value:
    """The same op or argument in another version of its program, if that has it."""
    if isinstance(thing, Value):
        return Value(program, thing.index)
    if thing not in program:
        return thing
    return program[thing]


def outside_operands(program: Program, op: int) -> Iterator[tuple[int, int, int]]:
    """The data that an op takes, and that ops in its regions take from outside it: as a row, a place and a value."""
    structure = program.structure
    for inner in [op, *range(structure.first[op], op)]:
        for place, value in enumerate(row(structure.operands, inner).tolist()):
            if structure.is_data[value] and (inner == op or not structure.holds(op, Value(program, value).owner.index)):
                yield inner, place, value


class Names:
    """Gives names that no node has yet."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = set(taken)
        self._serials = Counter[str]()

    def new(self, wanted: str) -> str:
        name = stem = re.sub(r"[^\w./-]", "_", wanted, flags=re.ASCII)
        while name in self._taken:
            self._serials[stem] += 1
            name = f"{stem}_{self._serials[stem]}"
        self._taken.add(name)
        return name


class Body(NamedTuple):
    """A function's graph. `fetched` has its results, and control edges from what it waits for."""

    arguments: list[Node]
    nodes: list[Node]
    fetched: list[Edge]

    @property
    def results(self) -> list[Edge]:
        return [edge for edge in self.fetched if not edge.is_control]


def read_main(original: Program) -> Body:
    """The main function in any form. Each node's `thing` is of `original`."""
    program = in_graph_form(original)
    body = read_body(program, program.graph.entry)
    if program is not original:
        for node in body.arguments + body.nodes:
            node.thing = node.thing and in_version(node.thing, original)
    return body


def read_body(program: Program, function: int) -> Body:
    """A function in graph form, with its ops in order. A NextIteration stands at its Sink."""
    structure = program.structure
    types = structure.lineage.value_types
    edge_of: dict[int, Edge] = {}  # by value
    arguments: list[Node] = []
    requests = _argument_devices(program)
    notes = dict(enumerate(queries.argument_attributes(program, function)))
    for value in Op(program, function).regions[0][0].arguments:
        node = Node(value.node, ARGUMENT, [value.type], 0, thing=value)
        node.request = requests.get(value.index, "")
        node.is_passed_in = "tf._user_specified_name" in notes.get(len(arguments), ())
        edge_of[value.index] = Edge(node, 0)
        arguments.append(node)

    graph = int(structure.body_graph[function])
    members = row(structure.children, graph)[:-1]
    members = members[~structure.is_a(SOURCE)[members]]
    takers = structure.wrapped[members]  # the ops that have the nodes' inputs
    nodes = []
    for taker, request in zip(takers.tolist(), queries.attribute_column(program, takers, "device")):
        op = Op(program, int(program.graph.partner[taker]) if structure.type_of(taker) == SINK else taker)
        *results, control = row(structure.results, structure.node(op.index)).tolist()
        results = [value for value in results if structure.is_data[value]]
        outputs = [types[structure.value_type[value]] for value in results]
        node = Node(op.node, op.type, outputs, int(program.attribute_sets[op.index]), thing=op)
        node.request = request if isinstance(request, str) else ""
        edge_of.update((value, Edge(node, output)) for output, value in enumerate(results))
        edge_of[control] = Edge(node, CONTROL)
        nodes.append(node)

    for node, member, taker in zip(nodes, members.tolist(), takers.tolist()):
        waits = [edge_of[v] for v in row(structure.operands, member).tolist() if v in edge_of and edge_of[v].is_control]
        waits += [Edge(arguments[place], CONTROL) for place in queries.awaited_arguments(program, taker)]
        node.inputs = [edge_of[value] for _, _, value in outside_operands(program, taker)] + [*dict.fromkeys(waits)]
    return Body(arguments, nodes, [edge_of[value] for value in row(structure.operands, graph - 1).tolist()])
