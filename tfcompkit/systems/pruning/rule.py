"""Pruning drops the ops that nothing needs. (TensorFlow's graph_pruning.cc, and MLIR's removal of unused ops)

Both are one walk, as is XLA's dead-code elimination. They differ in which ops are optional: the nodes of a graph, or
the ops that at most read.
"""

from typing import NamedTuple

import numpy as np

from tfcompkit.ir import queries
from tfcompkit.ir.arrays import Flags, Ints, Ragged, row, take, where
from tfcompkit.ir.graph import Edges
from tfcompkit.ir.kernel import kernel
from tfcompkit.ir.op_types import FETCH, FUNCTION, GRAPH
from tfcompkit.ir.program import Program
from tfcompkit.systems.effects.declared import ALLOC, READ, declared

PRUNED = -1


class Walk(NamedTuple):
    needed_by: Ints  # per op: the op that first needed it, or PRUNED
    worklist: Ints  # the ops that are kept, in the order in which they were found


@kernel
def prune(contents: Ragged, inputs: Ragged, is_optional: Flags) -> Walk:
    """Start at the module. An op that is kept needs its inputs, and those of its contents that are not optional."""
    module = len(is_optional) - 1
    needed_by = np.full(len(is_optional), PRUNED, np.int32)
    needed_by[module] = module
    worklist = np.full(len(is_optional), module, np.int32)
    done = 0
    size = 1
    while done < size:
        op = worklist[done]
        done += 1
        for inner in row(contents, op):
            if not is_optional[inner] and needed_by[inner] == PRUNED:
                needed_by[inner] = op
                worklist[size] = inner
                size += 1
        for source in row(inputs, op):
            if needed_by[source] == PRUNED:
                needed_by[source] = op
                worklist[size] = source
                size += 1
    return Walk(needed_by, worklist[:size])


def inputs_of(program: Program, in_graph: Flags) -> Ragged:
    """In a graph, an island of one op takes that op's inputs as its own. A loop's Source needs its Sink."""
    graph = program.graph
    structure = program.structure
    users = take(np.where(in_graph, structure.nodes, structure.rows), graph.uses.after)
    return Edges.joined(Edges(graph.uses.before, users), graph.back_edges).predecessors(graph.size)


def optional_nodes(program: Program, must_stay: Flags) -> Flags:
    """Graph pruning may drop any node but the fetch, unless it is or holds an op that must stay."""
    structure = program.structure
    is_optional = take(structure.is_a(GRAPH), structure.parent) & ~structure.is_a(FETCH)
    holders = where(must_stay)
    while len(holders):
        is_optional[holders] = False
        holders = np.unique(structure.parent[holders[holders < len(structure) - 1]])
    return is_optional


def is_exempt(program: Program, function: int) -> bool:
    """A `main` function that does not list its inputs and outputs may still be given any as a feed or a fetch."""
    is_entry = isinstance(queries.attribute(program, function, "tf.entry_function"), dict)
    return queries.attribute(program, function, "sym_name") == "main" and not is_entry


def optional_ops(program: Program, must_stay: Flags) -> Flags:
    """The removal of unused ops may drop one that declares its effects, and only reads or allocates its own results."""
    structure = program.structure
    effects = declared(program)
    is_optional = ~effects.says_nothing & ~must_stay & ~queries.facts_mask(program, lambda facts: facts.terminator)
    is_harmless = (effects.kind == READ) | ((effects.kind == ALLOC) & effects.on_own_result)
    is_optional[effects.op[~is_harmless]] = False
    is_function = structure.is_a(FUNCTION)
    return is_optional & is_function[structure.function] & ~is_function


def needed(program: Program, is_optional: Flags, uses: Edges) -> Flags:
    """Per op: whether it is left, if ops need one another by these edges and by those that close a loop."""
    inputs = Edges.joined(uses, program.graph.back_edges).predecessors(program.graph.size)
    return prune(program.structure.children, inputs, is_optional).needed_by != PRUNED


def needed_by_fetches(program: Program, must_stay: Flags | None = None) -> Flags:
    """Per op: whether it is left when each graph is cut down to what its fetch needs, and the ops that must stay.

    This is what is run or compiled. A graph that fetches nothing is taken whole.
    """
    graph = program.graph
    structure = program.structure
    is_optional = optional_nodes(program, np.zeros(graph.size, bool) if must_stay is None else must_stay)
    for fetch in where(structure.is_a(FETCH) & (structure.operands.hi == structure.operands.lo)).tolist():
        is_optional[row(structure.children, structure.parent[fetch])] = False
    return needed(program, is_optional, graph.uses)
