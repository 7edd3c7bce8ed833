"""Why two ops are ordered, or are not. Ops are given as nodes: an island of one op stands for that op."""

from itertools import pairwise

import numpy as np

from tfcompkit.explain.why import Step, Why, listed
from tfcompkit.ir import syntax
from tfcompkit.ir.kernel import Flags, Ints, Ragged, grouped, where
from tfcompkit.ir.op_types import FETCH, GRAPH, YIELD
from tfcompkit.ir.program import Program
from tfcompkit.ir.queries import per_program
from tfcompkit.ir.structure import CONTROL_NUMBER
from tfcompkit.ir.traversal import chain, reach, uses_among_peers
from tfcompkit.ir.views import Op, Value, op_at
from tfcompkit.systems.effects import accesses as claims
from tfcompkit.systems.effects.accesses import UNKNOWN, accesses
from tfcompkit.systems.effects.declared import ALLOC, READ
from tfcompkit.systems.effects.resources import entries_of, instance_of, resource_name, verb
from tfcompkit.systems.effects.rule import access_log, effect_edges, lone_resources, region_of

CONFLICT = "Two accesses to one resource keep their order, unless both only read."
BARRIER = "An access to an unknown resource may be to any, so it is ordered against all others."
CHAIN = "Order carries along any chain of effect, data and control edges."
INSTANCES = "A resource is a kind and an instance. Ops on different instances do not conflict."
REGIONS = "Each region is analysed alone, so an edge only ever joins two ops of one region."
LONE = "A lone resource is ordered against itself only, and not against ops of unknown effect."


@per_program
def _data_edges(program: Program) -> tuple[Ints, Ints, Ints]:
    return uses_among_peers(program.structure)


@per_program
def _waits(program: Program) -> Ragged:
    (definers, _, users), edges = _data_edges(program), effect_edges(program)
    return grouped(np.append(edges.after, users), len(program.structure), np.append(edges.before, definers))


@per_program
def _binding_waits(program: Program) -> Ragged:
    definers, _, users = _data_edges(program)
    return grouped(users, len(program.structure), definers)


def _enforced(program: Program, late: int) -> Flags | None:
    """In a graph the executor obeys data and control edges only: the nodes that those put first. Elsewhere None."""
    structure = program.structure
    if structure.type_of(structure.parent[late]) != GRAPH or structure.type_of(late) == FETCH:
        return None
    return reach(late, _binding_waits(program))[0] >= 0


def _enforcement(program: Program, early: int, late: int) -> tuple[str, list[Step]]:
    if early == late or (enforced := _enforced(program, late)) is None:
        return "", []
    if enforced[early]:
        first, second = op_at(program, early), op_at(program, late)
        text = f"data or control edges lead from {first} to {second}, so the executor keeps this order"
        return "", [Step(text, second)]
    return " But no data or control edge enforces that, and in a graph only those bind the executor.", []


def _peers(program: Program, first: int, second: int) -> tuple[int, int]:
    """The ops that hold these two and stand side by side, the earlier first; twice the same if one holds the other."""
    structure, (early, late) = program.structure, sorted((first, second))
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
    needed_by, _ = reach(late, _waits(program))
    return chain(needed_by, early) if needed_by[early] >= 0 else []


def access_step(program: Program, node: int, resource: int, kinds: int, claim: int) -> Step:
    """What an op does to a resource, and how that comes about."""
    table, op = accesses(program).claims, op_at(program, node)
    cause, reason, name = Op(program, int(table.op[claim])), table.reason[claim], resource_name(program, resource)
    handle = Value(program, int(table.handle[claim])) if table.handle[claim] >= 0 else None
    subject = "it" if cause == op else cause.name
    if reason == claims.ENDS_GRAPH or (cause.type == YIELD and reason == claims.SAYS_NOTHING):
        return Step(
            f"{op} ends its {'graph' if cause.type == FETCH else 'island'}, so it waits for every effect in it", op
        )
    if reason == claims.SAYS_NOTHING:
        how = f"{subject} ({cause.type}) says nothing about its effects"
    elif reason == claims.UNSEEN_CALLEE:
        how = f"{subject} calls a function that is recursive or missing"
    elif reason == claims.HOLDS_HANDLE:
        how = f"{subject} has the handle {handle} and does not say what it does with it"
    else:
        how = f"{cause.type} declares this effect" + f" on its operand {handle}" * bool(handle and handle.op != cause)
        if table.kinds[claim] != READ and kinds == READ:
            how = f"{cause.type} declares a write, only so as to stay alive, and the analysis takes it for a read"
    if resource == UNKNOWN and handle:
        how += f", and {handle} cannot be traced to a resource"
    place = "inside it" if cause.function == op.function else f"in {cause.function}"
    through = f" through {cause}, {place}" * (cause != op)
    return Step(f"{op} {verb(kinds)} {name}{through}: {how}", cause)


def _effect_link(program: Program, edge: int) -> tuple[str, list[Step], int]:
    """One effect edge: its reason in short, its two accesses, and the resource."""
    log, edges = access_log(program), effect_edges(program)
    pair = int(edges.earlier_access[edge]), int(edges.later_access[edge])
    steps = [
        access_step(program, *(int(column[a]) for column in (log.op, log.resource, log.kinds, log.claim))) for a in pair
    ]
    ops = [op_at(program, int(log.op[access])) for access in pair]
    resources, verbs = [int(log.resource[a]) for a in pair], [verb(int(log.kinds[a])) for a in pair]
    names = [resource_name(program, resource) for resource in resources]
    if resources[0] == resources[1] and verbs[0] == verbs[1] and verbs[0] in ("writes", "may write"):
        reason = f"both {verbs[0].removesuffix('s')} {names[0]}"
    elif ops[1].type in (FETCH, YIELD):
        reason = f"{ops[0]} {verbs[0]} {names[0]}, and a {ops[1].type.partition('.')[2]} waits for all effects"
    else:
        reason = f"{ops[0]} {verbs[0]} {names[0]}, and {ops[1]} {verbs[1]} {'it' if names[0] == names[1] else names[1]}"
    return reason, steps, min(resources) and resources[0]


def _link(program: Program, before: int, after: int) -> tuple[str, list[Step], int | None]:
    """The same for an edge of any kind. Only an effect edge has a resource."""
    edges, (definers, values, users) = effect_edges(program), _data_edges(program)
    if len(found := where((edges.before == before) & (edges.after == after))):
        return _effect_link(program, int(found[0]))
    value = Value(program, int(values[(definers == before) & (users == after)][0]))
    first, second = op_at(program, before), op_at(program, after)
    what = f"has a control edge from {first}" if value.type == syntax.CONTROL else f"uses the result of {first}"
    return f"it {what}", [Step(f"{second} {what}", second)], None


def about_pair(program: Program, first: int, second: int) -> Why:
    structure, edges = program.structure, effect_edges(program)
    one, other = (op_at(program, node) for node in sorted((first, second)))
    early, late = _peers(program, first, second)
    own_predecessor = first == second and ((edges.before == first) & (edges.after == first)).any()
    if early == late and not own_predecessor:
        relation = "is the same op as" if one == other else "is inside"
        return Why(f"{one} {relation} {other}, so neither waits for the other.", [], REGIONS, [one, other])
    if one.function != other.function or region_of(program)[early] != region_of(program)[late]:
        where_ = (
            "functions" if one.function != other.function else f"regions of {Op(program, int(structure.parent[late]))}"
        )
        return Why(f"{one} and {other} are not ordered: they are in different {where_}.", [], REGIONS, [one, other])
    holders = zip((one, other), (op_at(program, early), op_at(program, late)))
    steps = [Step(f"{op} is inside {holder}", op) for op, holder in holders if op != holder]
    nodes = [first, first] if own_predecessor else path_between(program, first, second)
    if not nodes:
        return _unordered(program, early, late, one, other, steps)
    links, path = [_link(program, *pair) for pair in pairwise(nodes)], [op_at(program, node) for node in nodes]
    has_effect_edge = any(link[2] is not None for link in links)
    caveat, enforced = _enforcement(program, early, late) if has_effect_edge else ("", [])
    if len(links) > 1:
        steps += [Step(f"{b} waits for {a}: {link[0]}", b) for (a, b), link in zip(pairwise(path), links)]
        return Why(f"{other} waits for {one}, by way of {listed(path[1:-1])}.{caveat}", steps + enforced, CHAIN, path)
    reason, details, resource = links[0]
    summary, steps = f"{other} waits for {one}: {reason}.{caveat}", steps + details + enforced
    if resource is None:
        return Why(summary, steps, CHAIN, path)
    return Why(summary, steps, BARRIER if resource == UNKNOWN else CONFLICT, path, resource_name(program, resource))


def _no_access(program: Program, node: int) -> str:
    op, found = op_at(program, node), accesses(program)
    if found.pure_call[op.index]:
        return "it calls a function that has none"
    if found.quiet[op.index]:
        return "it says is_stateless = true" if op.facts.effects != () else f"{op.type} declares that it has none"
    if op.regions:
        return "nothing inside it has one"
    if found.hidden[op.index] and op.facts.effects:
        return "TensorFlow does not collect the effects of ops in this region"
    if op.facts.must_execute and not op.facts.effects:
        return "it declares only MustExecute, which keeps an op alive and orders nothing"
    return f"what {op.type} declares has no instance here, so it is dropped"


def access_steps(program: Program, node: int, only: list[int] | None = None) -> list[Step]:
    op, entries = op_at(program, node), entries_of(program, node)
    if not entries:
        return [Step(f"{op} has no effect to order: {_no_access(program, node)}", op)]
    chosen = [resource for resource in only or entries if resource in entries] or list(entries)
    more = [Step(f"{op} accesses {len(chosen) - 6:,} more resources", op)] * (len(chosen) > 6)
    return [access_step(program, node, resource, *entries[resource]) for resource in chosen[:6]] + more


def _unordered(program: Program, early: int, late: int, one: Op, other: Op, steps: list[Step]) -> Why:
    these, those = ({r: k for r, (k, _) in entries_of(program, node).items() if k != ALLOC} for node in (early, late))
    common, lone = [resource for resource in these if resource in those], lone_resources(program)
    by_kind = {instance.kind: r for r in these if (instance := instance_of(program, r))}
    split = [[by_kind[i.kind], r] for r in those if (i := instance_of(program, r)) and i.kind in by_kind]
    names, focus, rule = [op_at(program, node).name for node in (early, late)], common, CONFLICT
    if not these or not those:
        idle = [name for name, found in zip(names, (these, those)) if not found]
        reason = "neither reads or writes a resource" if len(idle) == 2 else f"{idle[0]} reads and writes no resource"
    elif common and all(these[resource] == those[resource] == READ for resource in common):
        reason = f"both only read {listed(resource_name(program, resource) for resource in common)}"
    elif UNKNOWN in {*these, *those} and (apart := [resource for resource in {**these, **those} if lone[resource]]):
        reason, rule = f"{resource_name(program, apart[0])} is a lone resource", LONE
    elif all(kinds == READ for kinds in [*these.values(), *those.values()]) and UNKNOWN in {*these, *those}:
        reason = "both only read"
    elif common or UNKNOWN in {*these, *those}:
        reason, rule = "their accesses conflict, but TensorFlow adds no edge that orders them", BARRIER
    elif split:
        focus, rule = split[0], INSTANCES
        reason = f"{' and '.join(resource_name(program, resource) for resource in focus)} are different resources"
    else:
        reason = "they access different resources"
    steps = steps + access_steps(program, early, focus) + access_steps(program, late, focus)
    return Why(f"{one} and {other} are not ordered: {reason}.", steps, rule, [one, other])


def about_op(program: Program, node: int) -> Why:
    op, edges, log = op_at(program, node), effect_edges(program), access_log(program)
    numbers, steps = where(edges.after == node).tolist(), access_steps(program, node)
    before = [op_at(program, int(edges.before[edge])) for edge in numbers]
    for other, access in zip(before, edges.earlier_access[numbers[:12]].tolist()):
        does = f"{verb(int(log.kinds[access]))} {resource_name(program, int(log.resource[access]))}"
        steps.append(Step(f"it waits for {other}, which {does} earlier", other))
    steps += [Step(f"it waits for {len(before) - 12:,} more ops", op)] * (len(before) > 12)
    definers, values, users = _data_edges(program)
    is_control = program.structure.value_type[values] == CONTROL_NUMBER
    for what, mask in (("it needs an operand from", ~is_control), ("it has a control edge from", is_control)):
        inputs = [op_at(program, other) for other in dict.fromkeys(definers[mask & (users == node)].tolist())]
        steps += [Step(f"{what} {other}", other) for other in inputs[:4]]
        steps += [Step(f"{what} {len(inputs) - 4:,} more ops", op)] * (len(inputs) > 4)
    enforced = _enforced(program, node) if before else None
    for other, edge in zip(before[:12], numbers):
        if enforced is not None and not enforced[edges.before[edge]]:
            steps.append(Step(f"but no data or control edge from {other} makes the executor wait", other))
    summary = (
        f"Effects make {op} wait for {listed(before)}." if before else f"No effect makes {op} wait for another op."
    )
    return Why(summary, steps, BARRIER if UNKNOWN in entries_of(program, node) else CONFLICT, [*before, op])


def about_handle(program: Program, handle: Value) -> Why:
    """Everything that happens to the resource that an argument introduces, in order."""
    log, resource = access_log(program), accesses(program).first_handle + handle.index
    found, structure = where(log.resource == resource), program.structure
    found = found[structure.op_blocks.hi[log.op[found]] == structure.op_blocks.lo[log.op[found]]]
    found = found[np.argsort(log.op[found], kind="stable")][:60]
    ops = [Op(program, op) for op in log.op[found].tolist()]
    steps = [Step(f"{op} {verb(kinds)} it", op) for op, kinds in zip(ops, log.kinds[found].tolist())]
    if not ops:
        return Why(f"No op reads or writes a resource through {handle}.", [], CONFLICT, [handle])
    return Why(
        f"{handle} is accessed by {listed(ops)}.", steps, CONFLICT, [handle, *ops], resource_name(program, resource)
    )
