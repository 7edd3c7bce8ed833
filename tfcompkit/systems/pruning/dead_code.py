"""Dead-code elimination for HLO. (XLA's hlo_dce.cc)"""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from tfcompkit.explain.why import Step, Why, listed
from tfcompkit.ir import queries
from tfcompkit.ir.graph import Edges
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo.options import known_opcode
from tfcompkit.ir.kernel import Flags, flattened, where
from tfcompkit.ir.op_types import FUNCTION, MODULE, RETURN
from tfcompkit.ir.program import Program
from tfcompkit.ir.traversal import chain
from tfcompkit.ir.views import Op
from tfcompkit.systems.pruning.rule import prune
from tfcompkit.systems.pruning.why import Record
from tfcompkit.systems.tokens import side_effects

RULE = (
    "Starting at the entry, a computation keeps its root, its parameters, whatever has a side effect, both ends of "
    "each control edge, and the operands and callees of what it keeps."
)
ANCHORS = {
    "effect": "has a side effect",
    "parameter": "is a parameter",
    "control": "is at one end of a control edge",
    "after-all": "is an unused after-all on the token of something with a side effect",
    "sharding": "is an unused Sharding annotation on a value that stays",
    "pinned": "was given MustExecute, or is of a type to preserve",
}


def _unused(program: Program, flags: Flags) -> list[int]:
    """XLA spares these only if they have no user at all; one with a dead user goes with that user."""
    users = hlo.user_lists(program)
    return where(flags & (users.hi == users.lo)).tolist()


def _follows_effect(program: Program, op: int, effects: Flags) -> bool:
    operands = hlo.operands(program, op)
    tuples = [hlo.operands(program, o)[0] for o in operands if hlo.opcode(program, o) == "get-tuple-element"]
    return bool(effects[operands + tuples].any())


def _annotates_live_value(program: Program, op: int) -> bool:
    sources = hlo.operands(program, op)[:1] * (hlo.texts(program, op).get("custom_call_target") == '"Sharding"')
    return any(
        hlo.is_root(program, s) or hlo.opcode(program, s) == "parameter" or len(hlo.users(program, s)) > 1
        for s in sources
    )


def anchors(program: Program, preserve: Iterable[str]) -> dict[str, Flags]:
    """What stays in a live computation though nothing may use it, by reason."""
    effects = side_effects.has_side_effect(program)
    pinned = hlo.having(program, *map(known_opcode, preserve))
    if program.facts.by_op:
        pinned |= queries.facts_mask(program, lambda facts: facts.must_execute)
    found = {key: np.zeros(len(effects), bool) for key in ANCHORS}
    found |= {"effect": effects, "parameter": hlo.having(program, "parameter"), "pinned": pinned}
    found["control"][np.concatenate(flattened(hlo.control_lists(program), program.structure.rows))] = True
    tokens, calls = (_unused(program, hlo.having(program, opcode)) for opcode in ("after-all", "custom-call"))
    found["after-all"][[op for op in tokens if _follows_effect(program, op, effects)]] = True
    found["sharding"][[op for op in calls if _annotates_live_value(program, op)]] = True
    return found


def walk(program: Program, stays: dict[str, Flags]) -> Record:
    graph, structure = program.graph, program.structure
    must_stay = np.logical_or.reduce([structure.is_a(RETURN, MODULE), *stays.values()])
    must_stay[hlo.entries(program)] = True
    operands = Edges(*flattened(hlo.operand_lists(program), structure.rows))
    inputs = Edges.joined(operands, Edges(*graph.calls)).predecessors(graph.size)
    return Record(
        program, prune(structure.children, inputs, ~must_stay), np.zeros(graph.size, bool), ~must_stay, must_stay
    )


def explain(program: Program, op: int, needed_by: np.ndarray, stays: dict[str, Flags]) -> Why:
    view, structure = Op(program, op), program.structure
    if needed_by[op] < 0:
        reason, steps, path = _dropped(program, op, needed_by)
        return Why(f"{view} is dropped: {reason}.", steps, RULE, path, None, "prune")
    if structure.type_of(op) in (FUNCTION, MODULE, RETURN):
        caller = Op(program, int(needed_by[op]))
        reason = (
            f"{caller} calls it" if hlo.is_instruction(program)[caller.index] else "the module cannot do without it"
        )
        return Why(f"{view} is kept: {reason}.", [], RULE, [view], None, "prune")
    rows = chain(needed_by, op)
    rows = rows[: next(place for place, other in enumerate(rows) if not hlo.is_instruction(program)[other])]
    path, last = [Op(program, other) for other in rows], rows[-1]
    kind = next((kind for kind, flags in stays.items() if flags[last]), None)
    anchor = ANCHORS[kind] if kind else f"is the root of {hlo.written_name(program, structure.parent[last])}"
    steps = [Step(f"{user} uses {needed}", user) for needed, user in pairwise(path)]
    steps.append(
        Step(f"{path[-1]} {anchor}" + (f": {side_effects.reason(program, last)}" if kind == "effect" else ""), path[-1])
    )
    if hlo.is_instruction(program)[caller_row := int(needed_by[structure.parent[op]])]:
        steps.append(Step(f"{Op(program, caller_row)}, which is kept, calls {view.function}", Op(program, caller_row)))
    way = f" by way of {listed(path[1:-1], 3)}" * (len(path) > 2)
    reason = f"{path[-1]}, which {anchor}, needs it{way}" if len(path) > 1 else f"it {anchor}"
    return Why(f"{view} is kept: {reason}.", steps, RULE, path, None, "prune")


def _dropped(program: Program, op: int, needed_by: np.ndarray) -> tuple[str, list[Step], list[Op]]:
    structure, view = program.structure, Op(program, op)
    if needed_by[home := int(structure.function[op])] < 0:
        called, callers = flattened(program.graph.callees, structure.rows)
        others = [Op(program, caller) for caller in np.unique(callers[called == home]).tolist()]
        steps = [Step(f"{other} calls it, but is dropped too", other) for other in others[:6]]
        return f"nothing that is kept calls {Op(program, home)}", steps, [view]
    others = [Op(program, user) for user in hlo.users(program, op)]
    uses = (
        f"only {listed(others)}, dropped as well, {'uses' if len(others) == 1 else 'use'} it"
        if others
        else "nothing uses it"
    )
    steps = [Step(f"{other} uses it, but is dropped too", other) for other in others[:6]]
    return f"{uses}, and it has no side effect", steps, [view, *others[:12]]
