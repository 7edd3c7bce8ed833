"""Graphs of nodes, and the rules that their edges must keep."""

import heapq
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, chain, count, pairwise, repeat
from operator import lt
from typing import Any, NoReturn

from tfcompkit.formats.graphdef.attributes import Speller
from tfcompkit.ir import syntax
from tfcompkit.ir.errors import did_you_mean, printable

NEXT_ITERATIONS, MERGES = ("NextIteration", "RefNextIteration"), ("Merge", "RefMerge", "_XlaMerge")
ARGUMENTS, RESULTS = ("_Arg", "_DeviceArg"), ("_Retval", "_DeviceRetval")


@dataclass(eq=False)
class Kind:
    """What nodes with the same op and attributes share. `ports` has each output argument's first tensor and size."""

    op: str
    attributes: dict[str, Any]
    input_sizes: list[int] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    ports: dict[str, tuple[int, int]] = field(default_factory=dict)
    is_known: bool = True  # if not, its outputs are inferred from their uses

    @cached_property
    def first_output(self) -> str:
        """What follows a node's name where a function's body uses its first output."""
        return next((f":{port}:0" for port, (_, size) in self.ports.items() if size and self.is_known), "")


@dataclass(eq=False, slots=True)
class Node:
    """A node of a graph. An input is a node's name and the number of one of its outputs."""

    name: str
    kind: Kind
    device: str = ""
    offset: int = -1
    inputs: list[tuple[str, int]] = field(default_factory=list)
    control_inputs: list[str] = field(default_factory=list)

    @property
    def op(self) -> str:
        return self.kind.op

    @property
    def attrs(self) -> dict[str, Any]:
        speller = Speller(lambda function: function.name, {})
        return {key: syntax.decode(speller.text(value), {}) for key, value in self.kind.attributes.items()}

    def __repr__(self) -> str:
        return printable(f"Node({self.name!r}, {self.op})")


def index_of(kind: Kind) -> int:
    """Which argument or result an _Arg or a _Retval is."""
    return kind.attributes["index"].i if "index" in kind.attributes else 0


@dataclass(slots=True)
class Columns:
    """Nodes, column by column. A node is known by its place."""

    names: list[str] = field(default_factory=list)
    kinds: list[Kind] = field(default_factory=list)
    devices: list[str] = field(default_factory=list)
    offsets: list[int] = field(default_factory=list)
    bounds: list[int] = field(default_factory=lambda: [0])  # node n has the inputs from bounds[n] to bounds[n + 1]
    sources: list[int] = field(default_factory=list)  # per input: a node,
    outputs: list[int] = field(default_factory=list)  # and which of its outputs
    controls: dict[int, list[int]] = field(default_factory=dict)

    @staticmethod
    def of(nodes: Sequence[Node]) -> "Columns":
        places = {node.name: place for place, node in enumerate(nodes)}
        return Columns(
            [node.name for node in nodes],
            [node.kind for node in nodes],
            [node.device for node in nodes],
            [node.offset for node in nodes],
            [*accumulate((len(node.inputs) for node in nodes), initial=0)],
            [places[name] for node in nodes for name, _ in node.inputs],
            [number for node in nodes for _, number in node.inputs],
            {n: [places[name] for name in node.control_inputs] for n, node in enumerate(nodes) if node.control_inputs},
        )

    def bare_node(self, place: int) -> Node:
        return Node(self.names[place], self.kinds[place], self.devices[place], self.offsets[place])

    def nodes(self) -> list[Node]:
        tensors = [*zip(map(self.names.__getitem__, self.sources), self.outputs)]
        inputs = [tensors[start:stop] for start, stop in pairwise(self.bounds)]
        nodes = [*map(Node, self.names, self.kinds, self.devices, self.offsets, inputs)]
        for place, controls in self.controls.items():
            nodes[place].control_inputs = [self.names[control] for control in controls]
        return nodes

    def is_plain(self) -> bool:
        """Whether each node follows its inputs, and has just those that its op takes. Most graphs are so."""
        kinds, expected = self.kinds, [kind.inputs for kind in self.kinds]
        try:
            given = [kinds[source].outputs[output] for source, output in zip(self.sources, self.outputs)]
        except IndexError:
            return False
        users = chain.from_iterable(map(repeat, count(), map(len, expected)))
        return (
            [*accumulate(map(len, expected), initial=0)] == self.bounds
            and given == [*chain.from_iterable(expected)]
            and all(map(lt, self.sources, users))
            and all(max(controls) < place for place, controls in self.controls.items())
        )


@dataclass(eq=False, repr=False)
class Graph:
    """The main graph or a function's body."""

    name: str
    columns: Columns
    definition: Any = None

    @cached_property
    def nodes(self) -> list[Node]:
        """In the order of the file, wherever the edges allow it."""
        return self.columns.nodes()

    @cached_property
    def by_name(self) -> dict[str, Node]:
        return {node.name: node for node in self.nodes}

    @cached_property
    def places(self) -> dict[str, int]:
        return dict(zip(self.columns.names, count()))

    @property
    def unknown_ops(self) -> list[str]:
        return sorted({kind.op for kind in {*self.columns.kinds} if not kind.is_known})

    def __repr__(self) -> str:
        return printable(f"Graph: {len(self.columns.names):,} nodes" + f" in {self.name}" * bool(self.name))


def checked(nodes: list[Node], graph: str, refuse: Callable[[Node, str, str], NoReturn]) -> list[Node]:
    """Check the edges as TensorFlow does, and put the nodes in order."""
    by_name, seen, in_order = {node.name: node for node in nodes}, set[str](), True
    for node in nodes:
        if node.name in seen:
            refuse(node, graph, "another node has this name: expected each name once")
        expected = node.kind.inputs
        if len(node.inputs) > len(expected) and node.kind.is_known:
            refuse(node, graph, f"it has {len(node.inputs)} inputs: expected {len(expected)}")
        for name in [*(name for name, _ in node.inputs), *node.control_inputs]:
            if name not in seen:
                in_order = False
                if name not in by_name:
                    hint = did_you_mean(name, list(by_name)[:20_000])
                    refuse(node, graph, f"its input '{name}' is not defined: expected a node's name.{hint}")
        for place, (name, number) in enumerate(node.inputs):
            source, wanted = by_name[name].kind, expected[place] if place < len(expected) else ""
            if not source.is_known:
                source.outputs += [""] * (number + 1 - len(source.outputs))
                source.outputs[number] = source.outputs[number] or wanted
            elif number >= len(source.outputs):
                refuse(node, graph, f"it uses output {number} of '{name}', which has {len(source.outputs)}")
            elif wanted and source.outputs[number] not in (wanted, f"{wanted}_ref"):
                given = source.outputs[number]
                refuse(node, graph, f"input {place} is {given}, from '{name}': expected {wanted}")
        seen.add(node.name)
    return nodes if in_order else _sorted(nodes, graph, refuse)


def _sorted(nodes: list[Node], graph: str, refuse: Callable[[Node, str, str], NoReturn]) -> list[Node]:
    """Always the earliest node of the file whose inputs are done. A Merge does not wait for a NextIteration."""
    places = {node.name: place for place, node in enumerate(nodes)}
    waiting, followers = [0] * len(places), [list[int]() for _ in places]
    for place, node in enumerate(nodes):
        for name in [*(name for name, _ in node.inputs), *node.control_inputs]:
            if not (node.op in MERGES and nodes[places[name]].op in NEXT_ITERATIONS):
                waiting[place] += 1
                followers[places[name]].append(place)
    ready, order = [place for place, left in enumerate(waiting) if not left], []
    while ready:
        order.append(nodes[place := heapq.heappop(ready)])
        for follower in followers[place]:
            waiting[follower] -= 1
            if not waiting[follower]:
                heapq.heappush(ready, follower)
    for node, left in zip(nodes, waiting):
        if left:
            refuse(
                node,
                graph,
                "it is in a cycle, or after one: expected each cycle to go from a NextIteration to a Merge",
            )
    return order
