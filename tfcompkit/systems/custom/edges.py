"""What a user's analysis runs over: its points, and the edges that make them neighbours.

A point is an op's row, or for an argument the number of rows plus its value, as `thing_at` has it.
"""

from collections.abc import Callable, Iterable

import numpy as np

from tfcompkit.ir import lookup, queries
from tfcompkit.ir.arrays import Ints, flattened, ints, where
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.graph import Edges
from tfcompkit.ir.op_types import FETCH, REGION_YIELDS, RETURN
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import thing_at
from tfcompkit.systems.effects.rule import effect_edges

OwnEdges = Callable[[Program], Iterable[tuple[object, object]]]


def points_of(program: Program, arguments: bool, returns: bool) -> Ints:
    """The ops in program order, after the arguments."""
    graph, structure = program.graph, program.structure
    ops = where(graph.is_node | structure.is_a(RETURN, *REGION_YIELDS)) if returns else graph.nodes
    if not arguments:
        return ops
    values, _ = flattened(structure.arguments, where(structure.owner >= 0))
    return ints(np.append(graph.size + values, ops))


def data_edges(program: Program, points: Ints) -> Edges:
    """Those between ops, and those from an argument or to a return."""
    graph, structure = program.graph, program.structure
    values, users = flattened(graph.inputs, structure.rows)
    definers = structure.definer[values]
    uses = Edges(ints(np.where(definers < 0, graph.size + values, definers)), users)
    return Edges.joined(graph.data_edges, uses.where((definers < 0) | ~graph.is_node[users]))


def control_edges(program: Program, points: Ints) -> Edges:
    """Those between ops, and from each op that a graph waits for to the return of its function."""
    graph, structure = program.graph, program.structure
    values, fetches = flattened(structure.operands, where(structure.is_a(FETCH)))
    waits = Edges(structure.definer[values], fetches).where(~structure.is_data[values])
    ends = structure.terminator[structure.ops.block[structure.parent[waits.after]]]
    to_returns = [
        (op, end)
        for node, end in zip(waits.before.tolist(), ends.tolist())
        for op in range(structure.first[node], node + 1)
        if graph.is_node[op]
    ]
    return Edges.joined(graph.control_edges, Edges.of(to_returns))


def effects_edges(program: Program, points: Ints) -> Edges:
    return program.graph.between_nodes(Edges(*effect_edges(queries.checked(program))[:2]))


def order_edges(program: Program, points: Ints) -> Edges:
    return program.graph.in_program_order(points)


def own_edges(program: Program, points: Ints, find: OwnEdges) -> Edges:
    known = set(points.tolist())
    pairs = []
    for pair in find(program):
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise InputError(f"{pair!r} is not an edge: expected a pair of ops, the earlier one first")
        before, after = (lookup.node_number(program, end) for end in pair)
        for end in {before, after} - known:
            raise InputError(not_a_point(program, end))
        pairs.append((before, after))
    return Edges.of(pairs)


def not_a_point(program: Program, number: int) -> str:
    thing = thing_at(program, number)
    if number >= program.graph.size:
        return f"{thing} is an argument: expected an op, or a rule with arguments=True"
    if thing.type in (RETURN, *REGION_YIELDS):
        return f"{thing} ends a block: expected one of the program's ops, or a rule with returns=True"
    return f"{thing} only holds other ops: expected one of the program's ops"


KINDS = {"data": data_edges, "control": control_edges, "effects": effects_edges, "order": order_edges}


def edges_of(program: Program, points: Ints, kinds: Iterable[str | OwnEdges]) -> Edges:
    """The edges of these kinds that join two points, with each end as its place in `points`."""
    parts = [own_edges(program, points, kind) if callable(kind) else KINDS[kind](program, points) for kind in kinds]
    before, after = Edges.joined(*parts)
    place = np.full(program.graph.size + len(program.structure.value_type), -1, np.int32)
    place[points] = np.arange(len(points))
    return Edges(place[before], place[after]).where((place[before] >= 0) & (place[after] >= 0))
