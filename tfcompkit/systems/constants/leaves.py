"""A short cut for the walk, which changes no answer. A first reading can skip it.

A leaf is a function that opens no other. What it needs is the same wherever it is called from, so all leaves are walked
beforehand, in one go. A call of one is then like any op that has const inputs.
"""

import numpy as np

from tfcompkit.ir.kernel import Flags, Ints, Ragged, flattened, grouped, ints, lengths
from tfcompkit.ir.program import Program
from tfcompkit.systems.constants.inputs import const_inputs, data_inputs


def calls_of_leaves(program: Program, calls: Ints, opens: Flags, left_out: list[int]) -> tuple[Ints, Ints]:
    """Those of the calls that give a leaf all its arguments, and beside each its function."""
    structure = program.structure
    functions, calls = flattened(program.graph.callees, calls)
    is_leaf = (functions >= 0) & (lengths(structure.op_blocks, functions) > 0)
    is_leaf &= ~np.isin(functions, structure.function[opens]) & ~np.isin(functions, left_out)
    calls = calls[is_leaf]
    functions = functions[is_leaf]
    fits = lengths(data_inputs(program), calls) >= lengths(structure.arguments, _bodies(program, functions))
    return calls[fits], functions[fits]


def needs_of(program: Program, functions: Ints, is_marked: Flags) -> Ragged:
    """Per function: the places of its arguments that are marked."""
    structure = program.structure
    arguments, bodies = flattened(structure.arguments, _bodies(program, functions))
    places = arguments - structure.arguments.lo[bodies]
    is_needed = is_marked[len(structure) + arguments]
    return grouped(structure.owner[bodies[is_needed]], len(structure), places[is_needed])


def with_needs(program: Program, calls: Ints, functions: Ints, needs: Ragged) -> Ragged:
    """Each op's const inputs, where those of a call are what its function needs."""
    lo, hi, places = const_inputs(program)
    found = Ragged(lo.copy(), hi.copy(), ints(np.append(places, needs.items)))
    found.lo[calls] = len(places) + needs.lo[functions]
    found.hi[calls] = len(places) + needs.hi[functions]
    return found


def _bodies(program: Program, functions: Ints) -> Ints:
    lo, _, blocks = program.structure.op_blocks
    return blocks[lo[functions]]
