"""For step 3: the ops that have no effect, those whose effects TensorFlow never looks at, and callees it cannot see."""

import numpy as np

from tfcompkit.ir import queries
from tfcompkit.ir.arrays import Flags, Ragged, filled, flattened, grouped, ints, row, take, where
from tfcompkit.ir.facts import is_built_in
from tfcompkit.ir.op_types import BRANCH_REGIONS, DIRECT_CALL, FUNCTION, MODULE, WHILE_REGION
from tfcompkit.ir.program import Program
from tfcompkit.ir.queries import per_program
from tfcompkit.systems.effects.aliases import WRAPPERS
from tfcompkit.systems.effects.declared import ALLOC, NONE, declared

TRANSPARENT = (*WRAPPERS, *BRANCH_REGIONS, WHILE_REGION)  # these do what their contents do


@per_program
def has_no_side_effect(program: Program) -> Flags:
    """It claims so, and nothing that it runs belies that. TensorFlow takes the claim at its word."""
    return claims_no_side_effect(program) & ~_is_disbelieved(program)


def _is_disbelieved(program: Program) -> Flags:
    return np.zeros(len(program.structure), bool) if program.facts.as_tensorflow else harbours_effects(program)


@per_program
def claims_no_side_effect(program: Program) -> Flags:
    """It declares so, or is a stateless op or a terminator of the tf dialect. (OpIsKnownToHaveNoSideEffect)"""
    structure = program.structure
    effects = declared(program)
    declares_none = ~effects.says_nothing & ~effects.declares_some
    is_tf = take(structure.lineage.op_types.mask(lambda op_type: op_type.startswith("tf.")), structure.ops.type)
    return declares_none | (is_tf & is_stateless_or_terminator(program))


@per_program
def harbours_effects(program: Program) -> Flags:
    """The stateless calls, branches and loops that run an op with an effect all the same."""
    structure = program.structure
    callees = program.graph.callees
    runs_others = (callees.hi > callees.lo) | (structure.ops.regions > 0)
    is_direct = structure.is_a(DIRECT_CALL)  # its type says that it has no effect, whatever it calls
    is_stateless = is_direct | structure.is_a("tf.PartitionedCall") | is_stateless_or_terminator(program)
    suspects = runs_others & is_stateless
    if not suspects.any():
        return suspects
    effects = declared(program)
    is_silent = effects.says_nothing & ~runs_others & ~structure.is_a("tf.Assert")
    has_effect = is_silent & queries.facts_mask(program, lambda facts: facts.stateful)
    has_effect[effects.op[effects.kind != ALLOC]] = True
    has_effect &= ~claims_no_side_effect(program)
    has_effect |= _is_bodiless(program)
    is_unknown = is_silent & ~structure.has_type(is_built_in)
    return (suspects & _leads_to(program, has_effect)) | (is_direct & _leads_to(program, is_unknown))


def _leads_to(program: Program, is_wanted: Flags) -> Flags:
    """These ops, and all that hold or call one."""
    called, calls = program.graph.calls
    callers = grouped(called, len(is_wanted), calls)
    found = is_wanted.copy()
    ops = where(found)
    while len(ops):
        ops = np.union1d(program.structure.parent[ops], flattened(callers, ops)[0])
        ops = ops[(ops >= 0) & ~found[ops]]
        found[ops] = True
    return found


def _is_bodiless(program: Program) -> Flags:
    blocks = program.structure.op_blocks
    return program.structure.is_a(FUNCTION) & (blocks.hi == blocks.lo)


@per_program
def is_stateless_or_terminator(program: Program) -> Flags:
    is_stateless = queries.attribute_is(program, "is_stateless", True)
    return is_stateless | queries.facts_mask(program, lambda facts: facts.terminator)


@per_program
def is_collected(program: Program) -> Flags:
    """TensorFlow collects op-based effects from each function inwards, but there are regions that it never enters."""
    structure = program.structure
    collected = np.ones(len(structure), bool)
    if not program.facts.as_tensorflow:
        return collected
    is_opaque = declared(program).says_nothing & ~structure.is_a(FUNCTION, *TRANSPARENT)
    for op in where((structure.ops.regions > 0) & (is_opaque | has_no_side_effect(program))).tolist():
        if structure.type_of(op) != MODULE:
            collected[structure.first[op] : op] = False
    for loop in where(structure.is_a(WHILE_REGION)).tolist():
        end_of_condition = structure.terminator[structure.body(loop)]
        collected[structure.first[loop] : end_of_condition + 1] = False
    return collected


@per_program
def is_pure_call(program: Program) -> Flags:
    """A function is pure if each op in it has no effect, is an Assert, or is a call or an If of pure functions."""
    structure = program.structure
    is_call = queries.facts_mask(program, lambda facts: facts.callee)
    if not is_call.any():
        return is_call
    is_harmless = (claims_no_side_effect(program) | is_stateless_or_terminator(program)) & ~_is_disbelieved(program)
    is_harmless |= structure.is_a("tf.Assert", FUNCTION)
    is_up_to_callees = is_call | structure.is_a("tf.If")
    impure = {NONE, *np.unique(structure.function[~is_harmless & ~is_up_to_callees]).tolist()}
    callees = seen_callees(program)
    is_pure = np.zeros(len(structure), bool)
    order = program.graph.callees_first
    for op in order[is_up_to_callees[order]].tolist():
        is_pure[op] = impure.isdisjoint(row(callees, op).tolist())
        if not is_pure[op] and not is_harmless[op]:
            impure.add(int(structure.function[op]))
    return is_pure & is_call


@per_program
def runs_an_assert(program: Program) -> Flags:
    return _leads_to(program, program.structure.is_a("tf.Assert"))


def seen_callees(program: Program) -> Ragged:
    callees = program.graph.callees
    is_unseen = unseen_callees(program)
    if len(is_unseen) and not program.facts.as_tensorflow:
        is_unseen = is_unseen | _is_bodiless(program)[callees.items]
    return callees._replace(items=ints(np.where(is_unseen, NONE, callees.items)))


def unseen_callees(program: Program) -> Flags:
    """Per item of `callees`: the function is missing, or is still being analysed because the call is recursive."""
    called, callers = program.graph.calls
    if not len(called):
        return np.zeros(0, bool)
    order = program.graph.function_order
    position = filled(program.graph.size + 1, len(order))
    position[order] = np.arange(len(order))
    return position[called] >= position[program.structure.function[callers]]
