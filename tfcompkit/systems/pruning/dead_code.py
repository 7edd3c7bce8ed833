"""Dead-code elimination for HLO. (XLA's hlo_dce.cc)"""

from collections.abc import Iterable
from itertools import pairwise, takewhile

import numpy as np

from tfcompkit.explain.why import Step, Why, listed
from tfcompkit.ir import queries
from tfcompkit.ir.arrays import Flags, Ints, where
from tfcompkit.ir.graph import Edges
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo.options import known_opcode
from tfcompkit.ir.op_types import MODULE, RETURN
from tfcompkit.ir.program import Program
from tfcompkit.ir.traversal import chain
from tfcompkit.ir.views import Op
from tfcompkit.systems.pruning.rule import PRUNED, prune
from tfcompkit.systems.pruning.why import Record
from tfcompkit.systems.tokens import side_effects

RULE = (
    "Starting at the entry, a computation keeps its root, its parameters, whatever has a side effect, both ends of "
    "each control edge, and the operands and callees of what it keeps."
)
HAS_EFFECT = "has a side effect"


def anchors(program: Program, preserve: Iterable[str]) -> dict[str, Flags]:
    """What stays in a live computation though nothing may use it, by reason."""
    graph = program.graph
    has_effect = side_effects.has_side_effect(program)
    has_control_edge = np.zeros(graph.size, bool)
    has_control_edge[np.concatenate(graph.control_edges)] = True
    is_pinned = hlo.having(program, *map(known_opcode, preserve))
    if program.facts.by_op:
        is_pinned = is_pinned | queries.facts_mask(program, lambda facts: facts.must_execute)
    # XLA spares the next two kinds only if they have no user at all. One with a dead user goes with that user.
    is_unused = np.ones(graph.size, bool)
    is_unused[graph.uses.before] = False
    is_last_token = is_unused & hlo.having(program, "after-all")
    for op in where(is_last_token).tolist():
        is_last_token[op] = _follows_effect(program, op, has_effect)
    is_annotation = is_unused & hlo.having(program, "custom-call")
    for op in where(is_annotation).tolist():
        is_annotation[op] = _annotates_live_value(program, op)
    return {
        HAS_EFFECT: has_effect,
        "is a parameter": hlo.having(program, "parameter"),
        "is at one end of a control edge": has_control_edge,
        "is an unused after-all on the token of something with a side effect": is_last_token,
        "is an unused Sharding annotation on a value that stays": is_annotation,
        "was given MustExecute, or is of a type to preserve": is_pinned,
    }


def _follows_effect(program: Program, op: int, has_effect: Flags) -> bool:
    operands = hlo.operands(program, op)
    elements = [operand for operand in operands if hlo.opcode(program, operand) == "get-tuple-element"]
    tuples = [hlo.operands(program, element)[0] for element in elements]
    return bool(has_effect[operands + tuples].any())


def _annotates_live_value(program: Program, op: int) -> bool:
    if not hlo.is_annotation(program, op) or not hlo.operands(program, op):
        return False
    value = hlo.operands(program, op)[0]
    return (
        hlo.is_root(program, value) or hlo.opcode(program, value) == "parameter" or len(hlo.users(program, value)) > 1
    )


def walk(program: Program, stays: dict[str, Flags]) -> Record:
    graph = program.graph
    must_stay = np.logical_or.reduce([program.structure.is_a(RETURN, MODULE), *stays.values()])
    must_stay[hlo.entries(program)] = True
    inputs = Edges.joined(graph.uses, Edges(*graph.calls)).predecessors(graph.size)
    walked = prune(program.structure.children, inputs, ~must_stay)
    return Record(program, walked, np.zeros(graph.size, bool), ~must_stay, must_stay)


def explain(program: Program, row: int, needed_by: Ints, stays: dict[str, Flags]) -> Why:
    op = Op(program, row)
    if needed_by[row] == PRUNED:
        return _explain_dropped(op, needed_by)
    is_instruction = hlo.is_instruction(program)
    if not is_instruction[row]:
        caller = Op(program, int(needed_by[row]))
        reason = f"{caller} calls it" if is_instruction[caller.index] else "the module cannot do without it"
        return Why(f"{op} is kept: {reason}.", [], RULE, [op])
    path = [Op(program, user) for user in takewhile(is_instruction.__getitem__, chain(needed_by, row))]
    anchor = path[-1]
    computation = program.structure.parent[row]
    is_root = f"is the root of {hlo.written_name(program, computation)}"
    fact = next((reason for reason, flags in stays.items() if flags[anchor.index]), is_root)
    detail = f": {side_effects.reason(program, anchor.index)}" if fact == HAS_EFFECT else ""
    steps = [Step(f"{user} uses {needed}", user) for needed, user in pairwise(path)]
    steps.append(Step(f"{anchor} {fact}{detail}", anchor))
    caller = Op(program, int(needed_by[computation]))
    if is_instruction[caller.index]:
        steps.append(Step(f"{caller}, which is kept, calls {op.function}", caller))
    reason = f"it {fact}" if anchor == op else f"{anchor}, which {fact}, needs it"
    if len(path) > 2:
        reason += f" by way of {listed(path[1:-1], 3)}"
    return Why(f"{op} is kept: {reason}.", steps, RULE, path)


def _explain_dropped(op: Op, needed_by: Ints) -> Why:
    program = op.program
    computation = int(program.structure.function[op.index])
    if needed_by[computation] == PRUNED:
        callers = [Op(program, caller) for caller in hlo.callers(program, computation)]
        steps = [Step(f"{caller} calls it, but is dropped too", caller) for caller in callers[:6]]
        return Why(f"{op} is dropped: nothing that is kept calls {Op(program, computation)}.", steps, RULE, [op])
    users = [Op(program, user) for user in hlo.users(program, op.index)]
    verb = "uses" if len(users) == 1 else "use"
    reason = f"only {listed(users)}, dropped as well, {verb} it" if users else "nothing uses it"
    steps = [Step(f"{user} uses it, but is dropped too", user) for user in users[:6]]
    return Why(f"{op} is dropped: {reason}, and it has no side effect.", steps, RULE, [op, *users[:12]])
