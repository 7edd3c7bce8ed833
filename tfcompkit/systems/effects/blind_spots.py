"""TensorFlow's analysis overlooks some effects. Each step counts them, unless the program's facts say `as_tensorflow`.

aliases.py     A loop may make no turn, and a handle that enters a loop's region is the one outside.
exemptions.py  Effects count in every region, and in what a stateless op runs. A function with no body may do anything.
accesses.py    A loop's condition counts, and so does a resource that a callee reaches by itself.
rule.py        A barrier keeps the order of the transfers inside it, and no op waits for itself.
"""

from dataclasses import replace

import numpy as np

from tfcompkit.ir import queries
from tfcompkit.ir.arrays import Ints, filled, flattened, lengths, where
from tfcompkit.ir.op_types import WHILE
from tfcompkit.ir.program import Program
from tfcompkit.systems.effects import aliases, exemptions
from tfcompkit.systems.effects.declared import NONE


def seen(program: Program, *, as_tensorflow: bool) -> Program:
    """The same program, to be analysed with TensorFlow's blind spots or without."""
    return program if program.facts.as_tensorflow == as_tensorflow else _seen_otherwise(program)


@queries.per_program
def _seen_otherwise(program: Program) -> Program:
    return replace(program, facts=replace(program.facts, as_tensorflow=not program.facts.as_tensorflow))


def may_hide_an_access(program: Program) -> bool:
    """If not, each op has the same accesses either way."""
    structure = program.structure
    if (program.graph.is_node & (structure.ops.regions > 0)).any():
        return True
    if not len(program.graph.callees.items):
        return False
    if structure.is_a(WHILE).any():
        return True
    calls_the_unseen = (exemptions.seen_callees(program).items == NONE).any()
    return bool(calls_the_unseen or exemptions.harbours_effects(program).any() or (outsiders(program) != NONE).any())


@queries.per_program
def outsiders(program: Program) -> Ints:
    """Per function that is called: an op in it that accesses a resource which is neither passed in nor new, or NONE."""
    structure = program.structure
    found = filled(len(structure), NONE)
    called = program.graph.callees.items
    if program.facts.as_tensorflow or not len(called):
        return found
    ops = where(program.graph.is_node & ~exemptions.has_no_side_effect(program) & np.isin(structure.function, called))
    operands, users = flattened(structure.operands, ops)
    is_handle = structure.is_resource[operands]
    possible = aliases.possible_resources(program)
    resources, _ = flattened(possible, operands[is_handle])
    users = users[is_handle].repeat(lengths(possible, operands[is_handle]))
    makers = structure.definer[resources]
    is_own = (makers < 0) | queries.facts_mask(program, lambda facts: facts.handle == "fresh")[makers]
    users = users[(resources == aliases.UNKNOWN) | ~is_own]
    found[structure.function[users]] = users
    return found
