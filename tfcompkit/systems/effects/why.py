"""Why two ops are ordered, or are not. Ops are given as nodes: an island of one op stands for that op."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tfcompkit.explain.why import Step, Why, listed
from tfcompkit.ir.arrays import Flags, Ints, Ragged, grouped, row, where
from tfcompkit.ir.graph import Edges
from tfcompkit.ir.op_types import FETCH, GRAPH, YIELD
from tfcompkit.ir.program import Program
from tfcompkit.ir.queries import per_program, per_structure
from tfcompkit.ir.structure import CONTROL_NUMBER
from tfcompkit.ir.traversal import chain, reach, uses_among_peers
from tfcompkit.ir.views import Op, Value, op_at
from tfcompkit.systems.effects import accesses, exemptions, meetings
from tfcompkit.systems.effects.accesses import UNKNOWN, SideEffect, side_effect_at, side_effects
from tfcompkit.systems.effects.declared import ALLOC, NONE, READ
from tfcompkit.systems.effects.resources import all_side_effects, described, instance_of, resource_name, verb
from tfcompkit.systems.effects.rule import access_log, effect_edges, ops_of, region_of

CONFLICT = "Two accesses to one resource keep their order, unless both only read."
BARRIER = "An access to an unknown resource may be to any, so it is ordered against all others."
CHAIN = "Order carries along any chain of effect, data and control edges."
INSTANCES = "A resource is a kind and an instance. Ops on different instances do not conflict."
MEETING = "A Recv waits for its Send, and a collective ends only once every device of its group has started it."
REGIONS = "Each region is analysed alone, so an edge only ever joins two ops of one region."
SELF_DEPENDENT = "A self-dependent resource is ordered against itself only, and not against ops of unknown effect."


# Chains of edges.


@per_structure
def _uses(program: Program) -> tuple[Ints, Ints, Ints]:
    return uses_among_peers(program.structure)


@per_structure
def _inputs(program: Program) -> Ragged:
    """Per op: those that it waits for by data and control edges."""
    definers, _, users = _uses(program)
    return grouped(users, program.graph.size, definers)


@per_program
def _awaited(program: Program) -> Ragged:
    """The same, with the effect edges."""
    definers, _, users = _uses(program)
    edges = effect_edges(program)
    return grouped(np.append(edges.after, users), program.graph.size, np.append(edges.before, definers))


def _enforced(program: Program, late: int) -> Flags | None:
    """In a graph the executor obeys data and control edges only: the nodes that those put first. Elsewhere None."""
    structure = program.structure
    if structure.type_of(structure.parent[late]) != GRAPH or structure.type_of(late) == FETCH:
        return None
    needed_by, _ = reach(late, _inputs(program))
    return needed_by >= 0


def _peers(program: Program, first: int, second: int) -> tuple[int, int]:
    """The ops that hold these two and stand side by side, the earlier first; twice the same if one holds the other."""
    structure = program.structure
    early, late = sorted((first, second))
    if structure.holds(late, early):
        return late, late
    while not structure.holds(int(structure.parent[late]), early):
        late = int(structure.parent[late])
    while structure.parent[early] != structure.parent[late]:
        early = int(structure.parent[early])
    return early, late


def path_between(program: Program, first: int, second: int) -> list[int]:
    """A shortest chain of edges from the earlier of two ops to the later, or none."""
    early, late = _peers(program, first, second)
    if early == late:
        return []
    needed_by, _ = reach(late, _awaited(program))
    return chain(needed_by, early) if needed_by[early] >= 0 else []


def path_by_a_meeting(program: Program, first: int, second: int) -> list[int]:
    """A shortest chain between two ops, either way, if they are ordered only because ops on two devices meet."""
    structure = program.structure
    early, late = _peers(program, first, second)
    if early == late or not meetings.awaited(program):
        return []
    definers, _, users = _uses(program)
    own = Edges(definers, users)
    if structure.type_of(structure.parent[late]) != GRAPH:
        own = Edges.joined(own, Edges(*effect_edges(program)[:2]))
    if reach(late, own.predecessors(program.graph.size))[0][early] >= 0:
        return []
    for start, end in ((early, late), (late, early)):
        met = meetings.edges(program)
        if structure.wrapped[end] in meetings.collectives(program):  # it starts without waiting for its partners
            met = met.where(met.after != end)
        needed_by, _ = reach(end, Edges.joined(own, met).predecessors(program.graph.size))
        if needed_by[start] >= 0:
            return chain(needed_by, start)
    return []


# What an op accesses.


def _how(op: Op, effect: SideEffect) -> str:
    program = op.program
    cause = Op(program, effect.cause)
    subject = "it" if cause == op else cause.name
    if effect.reason == accesses.SAYS_NOTHING:
        return f"{subject} ({cause.type}) says nothing about its effects"
    if effect.reason == accesses.UNSEEN_CALLEE:
        return f"{subject} calls a function that is recursive, missing or without a body"
    if effect.reason == accesses.NOT_PASSED_IN:
        return f"{subject} accesses a resource that is not passed in, which may be any of the caller's"
    if effect.handle == NONE:
        instance = instance_of(program, effect.resource)
        kinds = {one.kind for one in cause.facts.effects or () if instance and one.resource == instance.kind}
        if effect.kinds == READ and kinds != {"read"}:
            return f"{cause.type} declares a write, only so as to stay alive, and the analysis takes it for a read"
        return f"{cause.type} declares this effect"
    handle = Value(program, effect.handle)
    if effect.reason == accesses.HOLDS_HANDLE:
        how = f"{subject} has the handle {handle} and does not say what it does with it"
    elif handle.op == cause:
        how = f"{cause.type} declares this effect"
    else:
        how = f"{cause.type} declares this effect on its operand {handle}"
    return f"{how}, and {handle} cannot be traced to a resource" if effect.resource == UNKNOWN else how


def _access_step(op: Op, effect: SideEffect) -> Step:
    """What an op does to a resource, and how that comes about."""
    cause = Op(op.program, effect.cause)
    if effect.reason == accesses.ENDS_GRAPH:
        return Step(f"{op} ends its graph, so it waits for every effect in it", op)
    if effect.reason == accesses.SAYS_NOTHING and cause.type == YIELD:
        return Step(f"{op} ends its island, so it waits for every effect in it", op)
    text = f"{op} {described(op.program, effect)}"
    if cause.function != op.function:
        text += f" through {cause}, in {cause.function}"
    elif cause != op:
        text += f" through {cause}, inside it"
    return Step(f"{text}: {_how(op, effect)}", cause)


def _no_access(op: Op) -> str:
    if exemptions.is_pure_call(op.program)[op.index]:
        if exemptions.runs_an_assert(op.program)[op.index]:
            return "it calls a function whose only effect is an Assert, and TensorFlow lets such a call move"
        return "it calls a function that has none"
    if exemptions.has_no_side_effect(op.program)[op.index]:
        return "it says is_stateless = true" if op.facts.effects != () else f"{op.type} declares that it has none"
    if op.regions:
        return "nothing inside it has one"
    if not exemptions.is_collected(op.program)[op.index] and op.facts.effects:
        return "TensorFlow does not collect the effects of ops in this region"
    if op.facts.must_execute and not op.facts.effects:
        return "it declares only MustExecute, which keeps an op alive and orders nothing"
    return f"what {op.type} declares has no instance here, so it is dropped"


def _access_steps(program: Program, node: int, focus: Sequence[int] = ()) -> list[Step]:
    """Those on the resources in `focus`, or else all."""
    op = op_at(program, node)
    effects = all_side_effects(program, node)
    if not effects:
        return [Step(f"{op} has no effect to order: {_no_access(op)}", op)]
    by_resource = {effect.resource: effect for effect in effects}
    chosen = [by_resource[resource] for resource in focus if resource in by_resource] or effects
    steps = [_access_step(op, effect) for effect in chosen[:6]]
    if len(chosen) > 6:
        steps.append(Step(f"{op} accesses {len(chosen) - 6:,} more resources", op))
    return steps


# Two ops.


class Link(NamedTuple):
    """Why one edge is there. Only an effect edge has a resource."""

    reason: str
    steps: list[Step]
    resource: int | None = None


def _link(program: Program, before: int, after: int) -> Link:
    first = op_at(program, before)
    second = op_at(program, after)
    edges = effect_edges(program)
    found = where((edges.before == before) & (edges.after == after))
    if (met := meetings.awaited(program).get(after, {}).get(before)) is not None:
        return _meeting_link(first, Op(program, met), second)
    if not len(found):
        definers, values, users = _uses(program)
        is_control = program.structure.value_type[values[(definers == before) & (users == after)][0]] == CONTROL_NUMBER
        what = f"has a control edge from {first}" if is_control else f"uses the result of {first}"
        return Link(f"it {what}", [Step(f"{second} {what}", second)])
    earlier = side_effect_at(program, edges.earlier_access[found[0]])
    later = side_effect_at(program, edges.later_access[found[0]])
    does = described(program, earlier)
    name = resource_name(program, later.resource)
    if does == described(program, later) and verb(later.kinds) in ("writes", "may write"):
        reason = f"both {verb(later.kinds).removesuffix('s')} {name}"
    elif second.type in (FETCH, YIELD):
        reason = f"{first} {does}, and a {second.type.partition('.')[2]} waits for all effects"
    elif resource_name(program, earlier.resource) == name:
        reason = f"{first} {does}, and {second} {verb(later.kinds)} it"
    else:
        reason = f"{first} {does}, and {second} {described(program, later)}"
    resource = later.resource if later.resource == earlier.resource else UNKNOWN
    return Link(reason, [_access_step(first, earlier), _access_step(second, later)], resource)


def _meeting_link(first: Op, met: Op, second: Op) -> Link:
    if met == first:
        reason = f"it receives what {first} sends"
    else:
        reason = f"it cannot end before its partner {met} has started, which needs {first}"
    return Link(reason, [Step(f"{second} waits for {first}: {reason}", second)])


def about_pair(program: Program, first: int, second: int) -> Why:
    one, other = (op_at(program, node) for node in sorted((first, second)))
    early, late = _peers(program, first, second)
    edges = effect_edges(program)
    if first == second and first in edges.before[edges.after == first]:
        return _ordered(program, [first, first], one, other, [])
    if early == late:
        relation = "is the same op as" if one == other else "is inside"
        return Why(f"{one} {relation} {other}, so neither waits for the other.", [], REGIONS, [one, other])
    if one.function != other.function:
        return Why(f"{one} and {other} are not ordered: they are in different functions.", [], REGIONS, [one, other])
    if region_of(program)[early] != region_of(program)[late]:
        reason = f"they are in different regions of {Op(program, late).parent}"
        return Why(f"{one} and {other} are not ordered: {reason}.", [], REGIONS, [one, other])
    holders = {one: op_at(program, early), other: op_at(program, late)}
    steps = [Step(f"{op} is inside {holder}", op) for op, holder in holders.items() if op != holder]
    if nodes := path_by_a_meeting(program, first, second):
        return _ordered_by_a_meeting(program, nodes, steps)
    if nodes := path_between(program, first, second):
        return _ordered(program, nodes, one, other, steps)
    reason, rule, focus = _no_conflict(program, early, late)
    steps += _access_steps(program, early, focus) + _access_steps(program, late, focus)
    return Why(f"{one} and {other} are not ordered: {reason}.", steps, rule, [one, other])


def _ordered(program: Program, nodes: list[int], one: Op, other: Op, steps: list[Step]) -> Why:
    path = [op_at(program, node) for node in nodes]
    links = [_link(program, before, after) for before, after in pairwise(nodes)]
    resource = None
    if len(links) > 1:
        summary = f"{other} waits for {one}, by way of {listed(path[1:-1])}."
        steps += [Step(f"{b} waits for {a}: {link.reason}", b) for (a, b), link in zip(pairwise(path), links)]
    else:
        summary = f"{other} waits for {one}: {links[0].reason}."
        steps += links[0].steps
        resource = links[0].resource
    enforced = _enforced(program, nodes[-1])
    if enforced is not None and one != other and any(link.resource is not None for link in links):
        if enforced[nodes[0]]:
            text = f"data or control edges lead from {path[0]} to {path[-1]}, so the executor keeps this order"
            steps.append(Step(text, path[-1]))
        else:
            summary += " But no data or control edge enforces that, and in a graph only those bind the executor."
    if resource is None:
        return Why(summary, steps, CHAIN, path)
    return Why(summary, steps, BARRIER if resource == UNKNOWN else CONFLICT, path, resource_name(program, resource))


def _ordered_by_a_meeting(program: Program, nodes: list[int], steps: list[Step]) -> Why:
    path = [op_at(program, node) for node in nodes]
    awaited = meetings.awaited(program)
    met = []
    for (before, after), (first, second) in zip(pairwise(nodes), pairwise(path)):
        steps.append(Step(f"{second} waits for {first}: {_link(program, before, after).reason}", second))
        if before in awaited.get(after, {}):
            met.append(f"{Op(program, awaited[after][before])} meets {second}")
    summary = f"{path[-1]} waits for {path[0]}, though no edge joins them, because {listed(met)}."
    return Why(summary, steps, MEETING, path)


def _no_conflict(program: Program, early: int, late: int) -> tuple[str, str, list[int]]:
    """Why there is no edge between two peers: the reason, the rule, and the resources that it is about."""
    these, those = (
        {effect.resource: effect.kinds for effect in all_side_effects(program, node) if effect.kinds != ALLOC}
        for node in (early, late)
    )
    if not these and not those:
        return "neither reads or writes a resource", CONFLICT, []
    if not these or not those:
        return f"{op_at(program, late if these else early)} reads and writes no resource", CONFLICT, []
    common = [resource for resource in these if resource in those]
    if common and all(these[resource] == those[resource] == READ for resource in common):
        return f"both only read {listed(resource_name(program, resource) for resource in common)}", CONFLICT, common
    if UNKNOWN in these or UNKNOWN in those:
        for resource in these | those:
            if ops_of(program).is_self_dependent[resource]:
                return f"{resource_name(program, resource)} is a self-dependent resource", SELF_DEPENDENT, common
        if {*these.values(), *those.values()} == {READ}:
            return "both only read", CONFLICT, common
    if common or UNKNOWN in these or UNKNOWN in those:
        return "their accesses conflict, but TensorFlow adds no edge that orders them", BARRIER, common
    by_kind = {}
    for resource in these:
        if instance := instance_of(program, resource):
            by_kind[instance.kind] = resource
    for resource in those:
        instance = instance_of(program, resource)
        if instance and instance.kind in by_kind:
            pair = [by_kind[instance.kind], resource]
            return f"{listed(resource_name(program, one) for one in pair)} are different resources", INSTANCES, pair
    return "they access different resources", CONFLICT, []


# One op, or one handle.


def about_op(program: Program, node: int) -> Why:
    op = op_at(program, node)
    edges = effect_edges(program)
    incoming = where(edges.after == node).tolist()
    before = [op_at(program, edges.before[edge]) for edge in incoming]
    steps = _access_steps(program, node)
    for other, edge in zip(before[:12], incoming):
        does = described(program, side_effect_at(program, edges.earlier_access[edge]))
        steps.append(Step(f"it waits for {other}, which {does} earlier", other))
    if len(before) > 12:
        steps.append(Step(f"it waits for {len(before) - 12:,} more ops", op))
    definers, values, users = _uses(program)
    is_control = program.structure.value_type[values] == CONTROL_NUMBER
    for what, wanted in (("it needs an operand from", ~is_control), ("it has a control edge from", is_control)):
        inputs = [op_at(program, other) for other in dict.fromkeys(definers[wanted & (users == node)].tolist())]
        steps += [Step(f"{what} {other}", other) for other in inputs[:4]]
        if len(inputs) > 4:
            steps.append(Step(f"{what} {len(inputs) - 4:,} more ops", op))
    enforced = _enforced(program, node) if before else None
    for other, edge in zip(before[:12], incoming):
        if enforced is not None and not enforced[edges.before[edge]]:
            steps.append(Step(f"but no data or control edge from {other} makes the executor wait", other))
    rule = BARRIER if any(effect.resource == UNKNOWN for effect in side_effects(program, node)) else CONFLICT
    if not before:
        return Why(f"No effect makes {op} wait for another op.", steps, rule, [op])
    return Why(f"Effects make {op} wait for {listed(before)}.", steps, rule, [*before, op])


def about_handle(program: Program, handle: Value) -> Why:
    """Everything that happens to the resource that an argument introduces, in order."""
    log = access_log(program)
    resource = int(row(accesses.resources_of(program).of_handle, handle.index)[0])
    entries = where((log.resource == resource) & (program.structure.ops.regions[log.op] == 0))
    steps = []
    for entry in entries[np.argsort(log.op[entries])][:60].tolist():
        op = Op(program, int(log.op[entry]))
        steps.append(Step(f"{op} {verb(log.kinds[entry])} it", op))
    if not steps:
        return Why(f"No op reads or writes a resource through {handle}.", [], CONFLICT, [handle])
    ops = [step.op for step in steps]
    name = resource_name(program, resource)
    return Why(f"{handle} is accessed by {listed(ops)}.", steps, CONFLICT, [handle, *ops], name)
