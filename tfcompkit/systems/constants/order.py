"""The order in which const analysis visits a function's ops. Any that has consumers before producers will do, but for
TensorFlow 1's loops and the cache's defect. There it must be TensorFlow's own.
"""

import numpy as np

from tfcompkit.ir import queries
from tfcompkit.ir.arrays import Flags, Ints, Ragged, flattened, grouped, ints, row, take, where
from tfcompkit.ir.graph import Edges
from tfcompkit.ir.kernel import kernel
from tfcompkit.ir.op_types import SINK
from tfcompkit.ir.program import Program
from tfcompkit.ir.queries import per_program
from tfcompkit.ir.structure import ARGUMENT_CONTROLS, SIGNATURE
from tfcompkit.ir.views import thing_at
from tfcompkit.systems.constants.inputs import data_inputs, node_of, origins
from tfcompkit.systems.pruning.rule import needed_by_fetches

is_compiled = per_program(needed_by_fetches)


@per_program
def backwards(program: Program) -> Ragged:
    """Per function: its ops from last to first."""
    return _by_function(program, ints(where(_is_visited(program))[::-1]))


@per_program
def tensorflows_order(program: Program) -> Ragged:
    """Per function: its ops as TensorFlow visits a graph, depth first by descending name. Any other body, backwards."""
    graph = program.graph
    structure = program.structure
    is_in_its_graph = structure.parent[structure.nodes] == structure.body_graph[structure.function]
    is_in_a_graph = ~np.isin(structure.function, structure.function[graph.is_node & ~is_in_its_graph])
    edges = _edges(program)
    edges = edges.where(is_in_a_graph[edges.after])
    nodes = np.union1d(where(_is_visited(program) & is_in_a_graph), edges.before).tolist()
    by_name = ints(sorted(nodes, key=lambda node: thing_at(program, node).node, reverse=True))
    starts = by_name[~np.isin(by_name, edges.after)]

    count = graph.size + len(structure.value_type)
    edges = edges.where(~np.isin(edges.before, graph.back_edges.after))
    edges = Edges(*flattened(edges.predecessors(count), by_name))
    order = depth_first(starts, edges.successors(count))
    others = where(_is_visited(program) & ~is_in_a_graph)[::-1]
    return _by_function(program, np.append(order[order < graph.size], others))


@kernel
def depth_first(starts: Ints, successors: Ragged) -> Ints:
    """The nodes that can be reached, each after all that can be reached from it."""
    order = []
    is_seen = np.zeros(len(successors.lo), np.bool_)
    next_edge = successors.lo.copy()
    for start in starts:
        stack = [start]
        while stack:
            node = stack[-1]
            if next_edge[node] == successors.hi[node]:
                order.append(stack.pop())
                continue
            successor = successors.items[next_edge[node]]
            next_edge[node] += 1
            if not is_seen[successor]:
                is_seen[successor] = True
                stack.append(successor)
    return np.array(order, np.int32)


def _edges(program: Program) -> Edges:
    """Data and control edges as a GraphDef has them: an argument is a node, and a NextIteration is only one."""
    graph = program.graph
    structure = program.structure
    values, users = flattened(data_inputs(program), graph.nodes)
    parts = [Edges(node_of(program, origins(program).direct[values]), users), graph.control_edges]
    for op in where(queries.has_attribute(program, ARGUMENT_CONTROLS) & graph.is_node).tolist():
        arguments = row(structure.arguments, structure.body(structure.function[op]))
        awaited = arguments[queries.awaited_arguments(program, op)]
        parts.append(Edges(node_of(program, awaited), np.full_like(awaited, op)))
    before, after = Edges.joined(*parts)
    return Edges(before, np.where(structure.is_a(SINK)[after], graph.partner[after], after))


def for_signature(program: Program, order: Ragged) -> Ragged:
    """A SavedModel's main graph holds all its signatures. Leave out the ops that the chosen one does not need."""
    has_signature = queries.has_attribute(program, SIGNATURE)
    if not has_signature.any():
        return order
    is_wanted = is_compiled(program) | ~has_signature[program.structure.function]
    return _by_function(program, order.items[is_wanted[order.items]])


def _is_visited(program: Program) -> Flags:
    return program.graph.is_node & ~program.structure.is_a(SINK)


def _by_function(program: Program, ops: Ints) -> Ragged:
    return grouped(take(program.structure.function, ops), program.graph.size, ops)
