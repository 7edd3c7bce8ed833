"""A short cut for the walk, which changes no answer. A first reading can skip it.

A leaf is a function that opens no other. What it needs is the same wherever it is called from, so all leaves are walked
beforehand, in one go. A call of one is then like any op that has const inputs.
"""

import numpy as np

from tfcompkit.ir.arrays import Flags, Ints, flattened, lengths, spanned
from tfcompkit.ir.program import Program
from tfcompkit.systems.constants.inputs import data_inputs, is_const_input


def calls_of_leaves(program: Program, calls: Ints, opens: Flags, left_out: list[int]) -> tuple[Ints, Ints]:
    """Those of the calls that give a leaf just its arguments, and beside each its function."""
    structure = program.structure
    functions, calls = flattened(program.graph.callees, calls)
    is_leaf = (functions >= 0) & (lengths(structure.op_blocks, functions) > 0)
    is_leaf &= ~np.isin(functions, structure.function[opens]) & ~np.isin(functions, left_out)
    calls = calls[is_leaf]
    functions = functions[is_leaf]
    fits = lengths(data_inputs(program), calls) == lengths(structure.arguments, _bodies(program, functions))
    return calls[fits], functions[fits]


def with_needs(program: Program, calls: Ints, functions: Ints, is_needed: Flags) -> Flags:
    """`is_const_input`, where the const inputs of a call are those that become arguments which are needed."""
    arguments = program.structure.arguments
    bodies = _bodies(program, functions)
    uses = spanned(data_inputs(program).lo[calls], lengths(arguments, bodies))
    flags = is_const_input(program).copy()
    flags[uses] = is_needed[flattened(arguments, bodies)[0]]
    return flags


def _bodies(program: Program, functions: Ints) -> Ints:
    lo, _, blocks = program.structure.op_blocks
    return blocks[lo[functions]]
