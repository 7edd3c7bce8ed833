"""What one instruction waits for, and why two are ordered or are not."""

from itertools import pairwise

from tfcompkit.explain.why import Step, Why, listed
from tfcompkit.ir.arrays import flattened
from tfcompkit.ir.graph import Edges
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo import opcodes
from tfcompkit.ir.program import Program
from tfcompkit.ir.traversal import reach
from tfcompkit.ir.views import Op
from tfcompkit.systems.tokens.ordering import rule
from tfcompkit.systems.tokens.side_effects import has_side_effect

RULE = (
    "In HLO only operands, tokens and control predecessors order instructions. Where no path of those joins two, a "
    "compiler may run them either way round, whatever their effects and their order in the text."
)


def explain_pair(one: Op, other: Op) -> Why:
    program = one.program
    peers = rule.peers(program, one.index, other.index)
    steps = [
        Step(f"{op} runs inside {Op(program, peer)}", op)
        for op, peer in zip((one, other), peers or ())
        if peer != op.index
    ]
    if not peers or peers[0] == peers[1]:
        reason = "they are in different computations, and no one caller tells their order"
        if one == other:
            reason = "they are one instruction"
        return Why(f"No edge orders {one} and {other}: {reason}.", steps, RULE, [one, other])
    path = [Op(program, op) for op in rule.path_between(program, *peers)]
    if path:
        earlier, later = (one, other) if peers[0] < peers[1] else (other, one)
        means, texts = zip(*(_link(source, user) for source, user in pairwise(path)))
        steps += map(Step, texts, path[1:])
        summary = f"{later} waits for {earlier}: a path of {listed(means)} leads from one to the other."
        return Why(summary, steps, RULE, path)
    summary = f"{one} and {other} are not ordered: no path of operands, tokens or control edges joins them."
    if all(hlo.opcode(program, peer) in opcodes.TRANSFERS for peer in peers):
        remedy = "add a control edge" if hlo.is_old(program) else "give the token of one to the other"
        summary += f" To order them, {remedy}."
    return Why(summary, steps, RULE, [one, other])


def _link(source: Op, user: Op) -> tuple[str, str]:
    """The kind of one edge on a path, and what to say of it."""
    program = user.program
    if source.index not in hlo.operands(program, user.index):
        return "control edges", f"{user} has {source} as a control predecessor"
    if hlo.shape(program, source.index).is_token:
        return "tokens", f"{user} takes the token of {source}"
    if hlo.is_done(program, user.index):
        return "operands", f"{user} finishes {source}"
    if hlo.shape(program, user.index).is_token and hlo.opcode(program, user.index) == "get-tuple-element":
        return "tokens", f"{user} is the token of {source}"
    return "operands", f"{user} uses {source}"


def explain_one(op: Op, edges: Edges) -> Why:
    program = op.program
    if not has_side_effect(program)[op.index]:
        return Why(f"{op} has no side effect, so it waits only for its inputs.", [], RULE, [op])
    start = hlo.halves(program, op.index)[0]
    before = edges.before[(edges.after == op.index) | (edges.after == start)]
    nearest = [Op(program, other) for other in dict.fromkeys(before.tolist())]
    unordered = _unordered_effects(program, op.index)
    summary = f"{op} waits for {listed(nearest) or 'no other instruction with a side effect'}."
    if unordered:
        summary += f" It is not ordered with {listed(unordered)}."
    whys = [explain_pair(other, op) for other in nearest[:3]]
    steps = [step for why in whys for step in why.steps]
    steps += [Step(f"nothing orders it with {other}", other) for other in unordered[:6]]
    path = {op, *(passed for why in whys for passed in why.path)}
    return Why(summary, steps, RULE, sorted(path, key=lambda passed: passed.index))


def _unordered_effects(program: Program, op: int) -> list[Op]:
    waits = rule.waits(program)
    waiters = Edges(*flattened(waits, program.graph.nodes)).successors(program.graph.size)
    is_ordered = (reach(op, waits)[0] >= 0) | (reach(op, waiters)[0] >= 0)
    is_unordered = has_side_effect(program) & ~is_ordered
    return [Op(program, other) for other in hlo.members(program, program.structure.parent[op]) if is_unordered[other]]
