"""The order that a function's text implies, for the rewrites that must spell it out as control edges."""

from typing import NamedTuple

import numpy as np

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
    structure, (called, callers) = program.structure, program.graph.calls
    flags = np.zeros(len(structure), bool)
    pending = np.concatenate([finder(program) for finder in OVERLOOKED])
    while len(pending := np.unique(pending[pending >= 0])):
        flags[pending] = True
        pending = np.concatenate([structure.parent[pending], callers[np.isin(called, pending)]])
        pending = pending[~flags[pending]]
    return flags


def tensorflows_order(program: Program) -> Order:
    edges, size = effect_edges(program), len(program.structure)
    return Order(grouped(edges.after, size, edges.before), np.zeros(size, bool))


@per_program
def implied_order(program: Program) -> Order:
    """TensorFlow's effect edges. An op whose effects it overlooks also keeps its place among all that have any."""
    structure, edges, overlooked = program.structure, effect_edges(program), _overlooked(program)
    claims = accesses(program).sets.claims
    has_effect = (claims.hi > claims.lo) | overlooked
    pairs = []
    for holder in where(overlooked & ~structure.is_a(GRAPH, MODULE)).tolist():
        barrier: list[int] = []
        since: list[int] = []
        for op in row(structure.children, holder).tolist():
            if overlooked[op]:
                pairs += [(earlier, op) for earlier in barrier + since]
                barrier, since = [op], []
            elif has_effect[op]:
                pairs += [(earlier, op) for earlier in barrier]
                since.append(op)
    before, after = ints(pairs).reshape(-1, 2).T
    return Order(grouped(np.append(edges.after, after), len(structure), np.append(edges.before, before)), overlooked)
