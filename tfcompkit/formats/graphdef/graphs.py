"""Graphs of nodes, and the rules that their edges must keep."""

import heapq
import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NoReturn

from tfcompkit.formats.graphdef.attributes import Speller
from tfcompkit.ir import syntax
from tfcompkit.ir.errors import InputError, did_you_mean, printable

NEXT_ITERATIONS = ("NextIteration", "RefNextIteration")
MERGES = ("Merge", "RefMerge", "_XlaMerge")
ARGUMENTS = ("_Arg", "_DeviceArg")
RESULTS = ("_Retval", "_DeviceRetval")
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

    def index(node: Node) -> int:
        return node.kind.attributes["index"].i if "index" in node.kind.attributes else 0

    return sorted((node for node in nodes if node.kind.op in ops), key=index)


@dataclass(eq=False, repr=False)
class Graph:
    """The main graph or a function's body. Its nodes are in the order of the file, wherever the edges allow it."""

    name: str
    nodes: list[Node]
    definition: Any = None  # the FunctionDef

    @cached_property
    def by_name(self) -> dict[str, Node]:
        return {node.name: node for node in self.nodes}

    @property
    def unknown_ops(self) -> list[str]:
        return sorted({node.op for node in self.nodes if not node.kind.is_known})

    def __repr__(self) -> str:
        where = f" in {self.name}" if self.name else ""
        return printable(f"Graph: {len(self.nodes):,} nodes{where}")


Refuse = Callable[[Node, str, str], NoReturn]  # given a node, its graph's name and the problem


def checked(nodes: list[Node], graph: str, refuse: Refuse) -> list[Node]:
    """Check the edges as TensorFlow does, and put the nodes in order."""
    kinds: dict[str, Kind] = {}
    for node in nodes:
        if node.name in kinds:
            refuse(node, graph, "another node has this name: expected each name once")
        kinds[node.name] = node.kind

    def undefined(node: Node, name: str) -> NoReturn:
        hint = did_you_mean(name, list(kinds)[:20_000])
        refuse(node, graph, f"its input '{name}' is not defined: expected a node's name.{hint}")

    for node in nodes:
        expected = node.kind.inputs
        if len(node.inputs) > len(expected) and node.kind.is_known:
            refuse(node, graph, f"it has {len(node.inputs)} inputs: expected {len(expected)}")
        for place, (name, number) in enumerate(node.inputs):
            source = kinds.get(name) or undefined(node, name)
            wanted = expected[place] if place < len(expected) else ""
            if not source.is_known:
                source.outputs += [""] * (number + 1 - len(source.outputs))
                source.outputs[number] = source.outputs[number] or wanted
            elif number >= len(source.outputs):
                refuse(node, graph, f"it uses output {number} of '{name}', which has {len(source.outputs)}")
            elif wanted and source.outputs[number] != wanted and source.outputs[number] != f"{wanted}_ref":
                refuse(node, graph, f"input {place} is {source.outputs[number]}, from '{name}': expected {wanted}")
        for name in node.control_inputs:
            if name not in kinds:
                undefined(node, name)

    order = _sorted(nodes, kinds)
    if len(order) < len(nodes):
        stuck = next(node for node in nodes if node.name not in order)
        refuse(
            stuck, graph, "it is in a cycle, or after one: expected each cycle to go from a NextIteration to a Merge"
        )
    return list(order.values())


def _sorted(nodes: list[Node], kinds: dict[str, Kind]) -> dict[str, Node]:
    """Always the earliest node of the file whose inputs are done. A Merge does not wait for a NextIteration."""
    done: dict[str, Node] = {}
    followers = defaultdict[str, list[int]](list)
    waiting = [0] * len(nodes)
    for place, node in enumerate(nodes):
        for name in [name for name, _ in node.inputs] + node.control_inputs:
            if name not in done and not (node.op in MERGES and kinds[name].op in NEXT_ITERATIONS):
                waiting[place] += 1
                followers[name].append(place)
        ready = [] if waiting[place] else [place]
        while ready:
            earliest = nodes[heapq.heappop(ready)]
            done[earliest.name] = earliest
            for follower in followers.pop(earliest.name, ()):
                waiting[follower] -= 1
                if not waiting[follower]:
                    heapq.heappush(ready, follower)
    return done


def tensor_named(graph: Graph, text: object, file: str) -> tuple[Node, int | None]:
    """The node and output for "name", "name:1" or "^name". The last, and a node with no outputs, give None."""
    parts = re.fullmatch(r"(\^?)(.*?)(?::(\d{1,6}))?", str(text), re.DOTALL)
    assert parts
    is_control, name, output = parts.groups()
    if name not in graph.by_name:
        hint = did_you_mean(name, list(graph.by_name)[:20_000])
        raise InputError(f"there is no node '{name}' in the main graph.{hint}", file)
    node = graph.by_name[name]
    outputs = node.kind.outputs
    number = int(output or 0)
    if not node.kind.is_known and not is_control:
        outputs += [""] * (number + 1 - len(outputs))
    if output and number >= len(outputs):
        raise InputError(f"'{node.name}' has {len(outputs)} outputs, so there is no '{text}'", file)
    return node, None if is_control or not outputs else number
