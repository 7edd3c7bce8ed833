"""The rules that a graph's edges must keep, as TensorFlow checks them, and the order that they give its nodes."""

import heapq
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfcompkit.formats import numbering
from tfcompkit.formats.graphdef.graphs import CONTROL, MERGES, MOST_HINTS, NEXT_ITERATIONS, Check, Edges, Graphs, Node
from tfcompkit.ir.arrays import Ints, Ragged, grouped, ints, ragged, row, where
from tfcompkit.ir.errors import Source, did_you_mean
from tfcompkit.ir.kernel import kernel
from tfcompkit.ir.structure import Pool

ANY_DTYPE = 0  # the number of "", which stands for a dtype that is not known


def connect(graphs: Graphs, named: Edges) -> None:
    """Find the node that each edge names, check the edges, and put the nodes in order."""
    graph, name, *_ = graphs.columns
    nodes = np.arange(len(graph), dtype=np.int32)
    # Each node looks for its own name too, and if it finds another node, that has the same.
    found = numbering.looked_up((np.append(graph, graph[named.user]), np.append(name, named.source)), (graph, name))
    is_second = found[: len(nodes)] != nodes
    graphs.refuse(Check(nodes, is_second, lambda _: "another node has this name: expected each name once"))
    graphs.edges = named._replace(source=found[len(nodes) :])
    _check_inputs(graphs, named.source)

    order = _order(graphs)
    graphs.order = grouped(graph[order], len(graphs.names), order)
    is_stuck = np.bincount(order, minlength=len(nodes)) == 0
    problem = "it is in a cycle, or after one: expected each cycle to go from a NextIteration to a Merge"
    graphs.refuse(Check(nodes, is_stuck, lambda _: problem))


def checked(nodes: Sequence[Node], name: str, source: Source) -> list[Node]:
    """The same for one graph whose nodes are objects. It returns them in order."""
    words = Pool[str]()
    graphs = Graphs(source, words, [name])
    word = words.add
    rows = [(0, word(node.name), graphs.kinds.add(node.kind), word(node.device), node.offset) for node in nodes]
    graphs.add(ints(rows).reshape(-1, 5).T)
    edges = []
    for user, node in enumerate(nodes):
        edges += [(user, word(named), number) for named, number in node.inputs]
        edges += [(user, word(named), CONTROL) for named in node.control_inputs]
    connect(graphs, Edges(*ints(edges).reshape(-1, 3).T))
    if graphs.errors:
        raise graphs.errors[0]
    return [nodes[place] for place in row(graphs.order, 0).tolist()]


def _check_inputs(graphs: Graphs, names: Ints) -> None:
    """A node has no more inputs than its op takes, and each is an output that exists, of the dtype that it wants."""
    user, source, number = graphs.edges
    graph, _, kind, *_ = graphs.columns
    dtypes = Pool([""])
    inputs = ragged([[*map(dtypes.add, each.inputs)] for each in graphs.kinds])
    outputs = ragged([[*map(dtypes.add, each.outputs)] for each in graphs.kinds])
    is_known = graphs.has_kind(lambda each: each.is_known)
    is_data = number != CONTROL
    place = np.arange(len(user), dtype=np.int32) - graphs.inputs.lo.take(user)
    wanted = _item(inputs, kind.take(user), place, ANY_DTYPE)
    given = _item(outputs, kind.take(source), number, -1)
    referents = ints([*(dtypes.numbers.get(dtype.removesuffix("_ref"), -1) for dtype in dtypes), -1])
    is_mistyped = (wanted != ANY_DTYPE) & (given != wanted) & (referents.take(given) != wanted)
    is_wrong = (source < 0) | (is_data & is_known.take(source) & ((given < 0) | is_mistyped))
    counts = np.bincount(user[is_data], minlength=len(kind))
    most = (inputs.hi - inputs.lo).take(kind)

    def wrong_input(edge: int) -> str:
        name = graphs.words[names[edge]]
        if source[edge] < 0:
            hint = did_you_mean(name, graphs.names_of(where(graph == graph[user[edge]])[:MOST_HINTS]))
            return f"its input '{name}' is not defined: expected a node's name.{hint}"
        if given[edge] < 0:
            return f"it uses output {number[edge]} of '{name}', which has {len(graphs.kind_of(source[edge]).outputs)}"
        return f"input {place[edge]} is {dtypes[given[edge]]}, from '{name}': expected {dtypes[wanted[edge]]}"

    def too_many(node: int) -> str:
        return f"it has {counts[node]} inputs: expected {most[node]}"

    nodes = np.arange(len(kind), dtype=np.int32)
    graphs.refuse(Check(nodes, is_known & (counts > most), too_many), Check(user, is_wrong, wrong_input))

    # An op that is not known has the outputs that are used, with the dtypes that their first users want.
    for edge in where(is_data & (source >= 0) & ~is_known.take(source)).tolist():
        inferred = graphs.kind_of(source[edge]).outputs
        inferred += [""] * (int(number[edge]) + 1 - len(inferred))
        inferred[number[edge]] = inferred[number[edge]] or dtypes[wanted[edge]]


def _item(lists: Ragged, which: Ints, places: Ints, default: int) -> Ints:
    """From each of the chosen lists the item at a place, or the default if the list is shorter."""
    at = lists.lo.take(which) + places
    return np.append(lists.items, np.int32(default)).take(np.where(at < lists.hi.take(which), at, -1))


def _order(graphs: Graphs) -> Ints:
    """A Merge does not wait for a NextIteration. Nodes that wait for ever are left out."""
    user, source, _ = graphs.edges
    count = len(graphs.columns.graph)
    if (source < user).all():
        return np.arange(count, dtype=np.int32)
    is_back_edge = graphs.is_a(*MERGES)[user] & graphs.is_a(*NEXT_ITERATIONS)[source]
    waits = (source >= 0) & ~is_back_edge
    arrays: list[np.ndarray] = [*grouped(source[waits], count, user[waits]), np.bincount(user[waits], minlength=count)]
    if numbering.is_large(count):
        return _sorted.compiled(*(array.astype(np.int64) for array in arrays))
    return _sorted.python(*(array.tolist() for array in arrays))


@kernel
def _sorted(lo: Any, hi: Any, followers: Any, waiting: Any) -> Ints:
    """Always the earliest node of the file whose inputs are done. The first three arguments are those of a Ragged."""
    ready = [node for node in range(len(waiting)) if not waiting[node]]
    order = []
    while ready:
        earliest = heapq.heappop(ready)
        order.append(earliest)
        for follower in followers[lo[earliest] : hi[earliest]]:
            waiting[follower] -= 1
            if not waiting[follower]:
                heapq.heappush(ready, follower)
    return np.array(order, np.int32)
