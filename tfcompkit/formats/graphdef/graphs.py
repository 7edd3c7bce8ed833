"""Graphs of nodes: as columns, which is how they are read, and as objects for whoever asks."""

import re
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tfcompkit.formats import numbering
from tfcompkit.formats.graphdef.attributes import Speller
from tfcompkit.formats.graphdef.words import is_text
from tfcompkit.ir import syntax
from tfcompkit.ir.arrays import Flags, Ints, Ragged, filled, flattened, ints, ragged, row, where
from tfcompkit.ir.errors import InputError, Source, did_you_mean, printable
from tfcompkit.ir.structure import Pool, Texts

T = TypeVar("T")
NEXT_ITERATIONS = ("NextIteration", "RefNextIteration")
MERGES = ("Merge", "RefMerge", "_XlaMerge")
ARGUMENTS = ("_Arg", "_DeviceArg")
RESULTS = ("_Retval", "_DeviceRetval")
CONTROL = -1  # in place of an output's number
MOST_HINTS = 20_000  # names that are searched for one like a misspelt name
Tensor = tuple[str, int]  # a node's name, and the number of one of its outputs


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

    @property
    def index(self) -> int:
        """Which argument an _Arg is, or which result a _Retval."""
        return self.attributes["index"].i if "index" in self.attributes else 0


@dataclass(eq=False, slots=True)
class Node:
    """A node of a graph. `offset` is where it starts, if it was read from text."""

    name: str
    kind: Kind
    device: str = ""
    offset: int = -1
    inputs: list[Tensor] = field(default_factory=list)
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


def end_nodes(nodes: Iterable[Node], ops: Container[str]) -> list[Node]:
    """The _Arg or the _Retval nodes, in the order of their `index` attributes."""
    return sorted((node for node in nodes if node.kind.op in ops), key=lambda node: node.kind.index)


def refusal(source: Source, node: Node, graph: str, problem: str) -> InputError:
    def shown(word: str) -> str:
        return word if is_text(word) else str(word.encode(errors="surrogateescape"))

    place = f" of the function {graph}" if graph else ""
    message = f"node '{shown(node.name)}' ({shown(node.op)}){place}: {problem}"
    return source.error(node.offset, message) if node.offset >= 0 else InputError(message, source.name)


class NodeColumns(NamedTuple):
    graph: Ints
    name: Ints  # a word
    kind: Ints
    device: Ints  # a word
    offset: Ints


class Edges(NamedTuple):
    """In the order of their users, and for each user in the order of its inputs."""

    user: Ints
    source: Ints  # a node's row; or, until the edges are connected, its name
    number: Ints  # of the source's output, or CONTROL


class Check(NamedTuple):
    """A rule about nodes, or about their inputs."""

    nodes: Ints  # for each thing that is checked, the node that it belongs to
    is_broken: Flags
    problem: Callable[[int], str]  # given the thing's place


class Graphs:
    """Graphs that are built together, with a row for each node of any of them.

    A graph that breaks a rule gets an entry in `errors`, and the others are built all the same.
    """

    def __init__(self, source: Source, words: Texts, names: Sequence[str]) -> None:
        self.source = source
        self.words = words
        self.names = names  # "" for a main graph
        self.kinds = Pool[Kind]()
        self.columns = NodeColumns(*[filled(0)] * 5)
        self.errors: dict[int, InputError] = {}
        # `edges.connect` fills these in.
        self.edges = Edges(*[filled(0)] * 3)
        self.order = ragged([])  # per graph: its nodes, in the order of the file wherever the edges allow it

    def add(self, columns: Iterable[Ints]) -> Ints:
        """Add nodes, and return their rows."""
        start = len(self.columns.graph)
        self.columns = NodeColumns(*map(np.concatenate, zip(self.columns, columns)))
        return np.arange(start, len(self.columns.graph), dtype=np.int32)

    def names_of(self, nodes: Ints) -> list[str]:
        return [*map(self.words.__getitem__, self.columns.name[nodes].tolist())]

    def kind_of(self, node: int) -> Kind:
        return self.kinds[self.columns.kind[node]]

    def kinds_of(self, nodes: Ints) -> list[Kind]:
        return [*map(self.kinds.__getitem__, self.columns.kind[nodes].tolist())]

    def devices_of(self, nodes: Ints) -> list[str]:
        return [*map(self.words.__getitem__, self.columns.device[nodes].tolist())]

    def has_kind(self, test: Callable[[Kind], object]) -> Flags:
        return self.kinds.mask(test).take(self.columns.kind)

    def is_a(self, *ops: str) -> Flags:
        return self.has_kind(lambda kind: kind.op in ops)

    def sound(self) -> list[int]:
        """The graphs that have no error."""
        return [graph for graph in range(len(self.names)) if graph not in self.errors]

    def sound_nodes(self) -> Ints:
        """Their nodes, graph after graph and in order."""
        is_sound = np.ones(len(self.names), bool)
        is_sound[list(self.errors)] = False
        nodes = self.order.items
        return nodes[is_sound.take(self.columns.graph.take(nodes))]

    def end_nodes(self, ops: Sequence[str]) -> Ints:
        """Of those the _Arg or the _Retval nodes, each graph's in the order of their `index` attributes."""
        nodes = self.sound_nodes()
        nodes = nodes[self.is_a(*ops).take(nodes)]
        index = np.array([kind.index if kind.op in ops else 0 for kind in self.kinds])
        return nodes[np.lexsort((index[self.columns.kind[nodes]], self.columns.graph[nodes]))]

    def split(self, nodes: Ints, items: Iterable[T]) -> list[list[T]]:
        """Each graph's items, given one for each of some nodes that come graph after graph."""
        listed = list(items)
        bounds = self.columns.graph.take(nodes).searchsorted(np.arange(len(self.names) + 1, dtype=np.int32))
        return [listed[start:stop] for start, stop in pairwise(bounds.tolist())]

    def unknown_ops(self, nodes: Ints) -> list[str]:
        kinds = (self.kinds[kind] for kind in np.bincount(self.columns.kind.take(nodes)).nonzero()[0].tolist())
        return sorted({kind.op for kind in kinds if not kind.is_known})

    def refuse_whole(self, graph: int, problem: str) -> None:
        self.errors[graph] = InputError(problem, self.source.name)

    def refuse(self, *checks: Check) -> None:
        """Each graph is refused for its first node that breaks one of these rules, unless it has been already."""
        faults = []
        for rank, check in enumerate(checks):
            if check.is_broken.any():
                places = where(check.is_broken)
                _, firsts = np.unique(self.columns.graph[check.nodes[places]], return_index=True)
                faults += [(check.nodes[place], rank, place) for place in places[firsts].tolist()]
        for faulty, rank, place in sorted(faults):
            graph = int(self.columns.graph[faulty])
            if graph not in self.errors:
                node = self.unconnected(ints([faulty]))[0]
                self.errors[graph] = refusal(self.source, node, self.names[graph], checks[rank].problem(place))

    @cached_property
    def inputs(self) -> Ragged:
        """Per node: the edges that lead to it."""
        user = self.edges.user
        return numbering.runs(user, len(self.columns.graph), np.arange(len(user), dtype=np.int32))

    def unconnected(self, rows: Ints) -> list[Node]:
        """These rows as objects, less their inputs."""
        offsets = self.columns.offset[rows].tolist()
        return [*map(Node, self.names_of(rows), self.kinds_of(rows), self.devices_of(rows), offsets)]

    def nodes(self, rows: Ints) -> list[Node]:
        """These rows as objects."""
        nodes = dict(zip(rows.tolist(), self.unconnected(rows)))
        edges, users = flattened(self.inputs, rows)
        sources = self.names_of(self.edges.source[edges])
        for user, source, number in zip(users.tolist(), sources, self.edges.number[edges].tolist()):
            if number == CONTROL:
                nodes[user].control_inputs.append(source)
            else:
                nodes[user].inputs.append((source, number))
        return list(nodes.values())


@dataclass(eq=False, repr=False)
class Graph:
    """The main graph or a function's body. Its nodes are in the order of the file, wherever the edges allow it."""

    graphs: Graphs
    number: int  # among those
    definition: Any = None  # the FunctionDef

    @property
    def name(self) -> str:
        return self.graphs.names[self.number]

    @property
    def rows(self) -> Ints:
        return row(self.graphs.order, self.number)

    @cached_property
    def nodes(self) -> list[Node]:
        return self.graphs.nodes(self.rows)

    @cached_property
    def by_name(self) -> dict[str, Node]:
        return {node.name: node for node in self.nodes}

    @cached_property
    def row_of(self) -> dict[str, int]:
        """By name. This is much quicker to make than `by_name`."""
        rows = self.rows
        return dict(zip(self.graphs.names_of(rows), rows.tolist()))

    def node(self, name: str) -> Node:
        return self.graphs.nodes(ints([self.row_of[name]]))[0]

    @property
    def unknown_ops(self) -> list[str]:
        return self.graphs.unknown_ops(self.rows)

    def __repr__(self) -> str:
        place = f" in {self.name}" if self.name else ""
        return printable(f"Graph: {len(self.rows):,} nodes{place}")


def tensor_named(graph: Graph, text: object, file: str) -> tuple[Node, int | None]:
    """The node and output for "name", "name:1" or "^name". The last, and a node with no outputs, give None."""
    parts = re.fullmatch(r"(\^?)(.*?)(?::(\d{1,6}))?", str(text), re.DOTALL)
    assert parts
    is_control, name, output = parts.groups()
    if name not in graph.row_of:
        hint = did_you_mean(name, list(graph.row_of)[:MOST_HINTS])
        raise InputError(f"there is no node '{name}' in the main graph.{hint}", file)
    node = graph.node(name)
    outputs = node.kind.outputs
    number = int(output or 0)
    if not node.kind.is_known and not is_control:
        outputs += [""] * (number + 1 - len(outputs))
    if output and number >= len(outputs):
        raise InputError(f"'{node.name}' has {len(outputs)} outputs, so there is no '{text}'", file)
    return node, None if is_control or not outputs else number
