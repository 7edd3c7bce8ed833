"""The order that a function's text implies, for the rewrites that must spell it out as control edges."""

from tfcompkit.ir.arrays import Ragged
from tfcompkit.ir.graph import Edges
from tfcompkit.ir.program import Program
from tfcompkit.ir.queries import per_program
from tfcompkit.systems.effects.blind_spots import seen
from tfcompkit.systems.effects.rule import effect_edges


def implied_order(program: Program, *, as_tensorflow: bool = False) -> Ragged:
    """Per op: those that its effects make it wait for."""
    return _predecessors(seen(program, as_tensorflow=as_tensorflow))


@per_program
def _predecessors(program: Program) -> Ragged:
    return Edges(*effect_edges(program)[:2]).predecessors(program.graph.size)
