"""The main graph as TensorFlow's runtime has it: an argument is a node too, and a NextIteration is a single one."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tfcompkit.ir import queries
from tfcompkit.ir.kernel import row
from tfcompkit.ir.op_types import SINK, SOURCE
from tfcompkit.ir.placement import argument_devices
from tfcompkit.ir.program import Program
from tfcompkit.ir.structure import ARGUMENT_CONTROLS
from tfcompkit.ir.views import Op, Value
from tfcompkit.systems.distribution.graph_form import in_graph_form
from tfcompkit.systems.distribution.names import DeviceName

CONTROL = -1  # stands for an output's number on a control edge
ARGUMENT = "argument"
NEXT_ITERATION = SOURCE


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


def read_nodes(original: Program) -> list[Node]:
    """The main function's arguments, and then its ops in order. A NextIteration stands at its Sink."""
    program = in_graph_form(original)
    structure = program.structure
    main = program.graph.entry
    types = structure.lineage.value_types
    edge_of: dict[int, Edge] = {}  # by value
    arguments = []
    requests = argument_devices(program)
    for value in Op(program, main).regions[0][0].arguments:
        node = Node(value.node, ARGUMENT, [value.type], 0, thing=in_version(value, original))
        node.request = requests.get(value.index, "")
        edge_of[value.index] = Edge(node, 0)
        arguments.append(node)

    members = row(structure.children, structure.body_graph[main])[:-1]
    members = members[~structure.is_a(SOURCE)[members]]
    takers = structure.wrapped[members]  # the ops that have the nodes' inputs
    nodes = []
    for taker, request in zip(takers.tolist(), queries.attribute_column(program, takers, "device")):
        op = Op(program, int(program.graph.partner[taker]) if structure.type_of(taker) == SINK else taker)
        *results, control = row(structure.results, structure.node(op.index)).tolist()
        results = [value for value in results if structure.is_data[value]]
        outputs = [types[structure.value_type[value]] for value in results]
        node = Node(op.node, op.type, outputs, int(program.attribute_sets[op.index]), thing=in_version(op, original))
        node.request = request if isinstance(request, str) else ""
        edge_of.update((value, Edge(node, output)) for output, value in enumerate(results))
        edge_of[control] = Edge(node, CONTROL)
        nodes.append(node)

    for node, member, taker in zip(nodes, members.tolist(), takers.tolist()):
        waits = [edge_of[v] for v in row(structure.operands, member).tolist() if v in edge_of and edge_of[v].is_control]
        places = queries.attribute(program, taker, ARGUMENT_CONTROLS, ())
        if places:
            waits += [Edge(argument, CONTROL) for place, argument in enumerate(arguments) if place in places]
        node.inputs = [edge_of[value] for _, _, value in outside_operands(program, taker)] + [*dict.fromkeys(waits)]
    return arguments + nodes
