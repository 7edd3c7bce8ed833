"""The order that a function's text implies, for the rewrites that must spell it out as control edges."""

from typing import NamedTuple

import numpy as np

from tfcompkit.ir.graph import Edges
from tfcompkit.ir.kernel import Flags, Ragged, grouped, ints, row, where
from tfcompkit.ir.op_types import GRAPH, MODULE
from tfcompkit.ir.program import Program
from tfcompkit.ir.queries import per_program
from tfcompkit.systems.effects import hazards
from tfcompkit.systems.effects.accesses import accesses
from tfcompkit.systems.effects.rule import effect_edges

# Where TensorFlow's side-effect analysis overlooks an effect.
OVERLOOKED = (
    hazards.callee_variable,
    hazards.hidden_effect,
    hazards.region_argument,
    hazards.loop_condition,
    hazards.partly_unknown,
    hazards.bodiless_callee,
)


class Order(NamedTuple):
    predecessors: Ragged
    overlooked: Flags


def _overlooked(program: Program) -> Flags:
    """The ops with an effect that the analysis overlooks, and those that hold or call one."""
    size = program.graph.size
    called, calls = program.graph.calls
    callers = grouped(called, size, calls)
    is_overlooked = np.zeros(size, bool)
    worklist = [op for finder in OVERLOOKED for op in finder(program)]
    while worklist:
        op = worklist.pop()
        if op >= 0 and not is_overlooked[op]:
            is_overlooked[op] = True
            worklist += [program.structure.parent[op], *row(callers, op)]
    return is_overlooked


def tensorflows_order(program: Program) -> Order:
    size = program.graph.size
    return Order(Edges(*effect_edges(program)[:2]).predecessors(size), np.zeros(size, bool))


@per_program
def implied_order(program: Program) -> Order:
    """TensorFlow's effect edges. An op whose effects it overlooks also keeps its place among all that have any."""
    structure = program.structure
    overlooked = _overlooked(program)
    spans = accesses(program).total
    pairs = []
    for holder in where(overlooked & ~structure.is_a(GRAPH, MODULE)).tolist():
        barrier: list[int] = []
        since: list[int] = []
        for op in row(structure.children, holder).tolist():
            if overlooked[op]:
                pairs += [(earlier, op) for earlier in barrier + since]
                barrier = [op]
                since = []
            elif spans.hi[op] > spans.lo[op]:
                pairs += [(earlier, op) for earlier in barrier]
                since.append(op)
    edges = Edges.joined(Edges(*effect_edges(program)[:2]), Edges(*ints(pairs).reshape(-1, 2).T))
    return Order(edges.predecessors(program.graph.size), overlooked)
