"""Why an op was kept or pruned."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tfcompkit.explain.stages import TABLE_ROWS, Stage, Stages
from tfcompkit.explain.why import Step, Why, listed
from tfcompkit.ir.arrays import Flags, Ints, flattened, ints, spanned, where
from tfcompkit.ir.op_types import FETCH, FUNCTION, GRAPH, ISLAND, RETURN, SINK
from tfcompkit.ir.program import Program
from tfcompkit.ir.structure import CONTROL_NUMBER
from tfcompkit.ir.traversal import chain
from tfcompkit.ir.views import Op, op_at
from tfcompkit.systems.pruning.rule import Walk

GRAPH_RULE = (
    "Graph pruning keeps the fetch, every island that holds a MustExecute op or an op to preserve, and whatever those "
    "need through data or control edges. No other effect keeps a node."
)
UNUSED_RULE = (
    "The removal of unused ops drops an op if nothing uses its results and it declares no more than reads and "
    "allocations. MustExecute counts as a write."
)


class Record(NamedTuple):
    """The walk, and for each op what it was told."""

    program: Program
    walk: Walk
    in_graph: Flags  # it was judged by graph pruning, and not by the removal of unused ops
    is_optional: Flags
    must_stay: Flags


def explain(record: Record, row: int) -> Why:
    program = record.program
    op, by_graph = op_at(program, row), record.in_graph[row]
    op = op if (record.walk.needed_by[op.index] >= 0) == (record.walk.needed_by[row] >= 0) else Op(program, row)
    method, rule = ("graph pruning", GRAPH_RULE) if by_graph else ("the removal of unused ops", UNUSED_RULE)
    if record.walk.needed_by[op.index] >= 0:
        reason, steps, path = _kept(record, op)
        return Why(f"{op} is kept by {method}: {reason}.", steps, rule, path, None, "prune")
    reason, steps, path = _pruned(record, op)
    return Why(f"{op} is dropped by {method}: {reason}.", steps, rule, path, None, "prune")


def _unit(record: Record, row: int) -> int:
    """What is kept or dropped as a whole with this op: under graph pruning, the node that holds it."""
    structure, node = record.program.structure, row
    while record.in_graph[row] and node >= 0 and structure.type_of(structure.parent[node]) != GRAPH:
        node = int(structure.parent[node])
    return node if node >= 0 else row


def _kept(record: Record, op: Op) -> tuple[str, list[Step], list[Op]]:
    program = record.program
    units = list(dict.fromkeys(_unit(record, row) for row in chain(record.walk.needed_by, _unit(record, op.index))))
    units = units[: next(place for place, unit in enumerate(units) if not record.is_optional[unit]) + 1]
    path = [op_at(program, unit) for unit in units]
    steps = [Step(f"{op} is inside {path[0]}, which is kept or dropped as a whole", op)] * (path[0] != op)
    for (needed, user), gives_data in zip(pairwise(path), _gives_data(record, ints(units[:-1]))):
        if needed.type == SINK:
            steps.append(Step(f"{needed} feeds {user} in the loop's next turn", user))
        elif gives_data:
            steps.append(Step(f"{user} uses the result of {needed}", user))
        else:
            steps.append(Step(f"{user} has a control edge from {needed}", user))
    anchor, cause = _anchor(record, units[-1])
    steps.append(Step(f"{path[-1]} {anchor}", cause))
    if len(path) > 1:
        reason = f"{path[-1]}, which {anchor}, needs it" + f" by way of {listed(path[1:-1], 3)}" * (len(path) > 2)
    else:
        reason = (
            f"it {anchor}" if op in (path[0], cause) and path[0] == op else f"it is inside {path[0]}, which {anchor}"
        )
    return reason, steps, [op] * (path[0] != op) + path


def _gives_data(record: Record, units: Ints) -> Flags:
    """For each: whether the op that first needed it, or one inside that, takes more from it than a control edge."""
    structure = record.program.structure
    needed_by = record.walk.needed_by
    needers = np.unique(needed_by[units])
    firsts = structure.first[needers]
    values, users = flattened(structure.operands, spanned(firsts, needers + 1 - firsts))
    givers = structure.definer[values]
    is_in_needer = (structure.first[needed_by[givers]] <= users) & (users <= needed_by[givers])
    return np.isin(units, givers[is_in_needer & (structure.value_type[values] != CONTROL_NUMBER)])


def _anchor(record: Record, unit: int) -> tuple[str, Op]:
    """Why a unit stays though nothing may need it, and the op that makes it so."""
    program, structure = record.program, record.program.structure
    op, by_graph = op_at(program, unit), record.in_graph[unit]
    start = int(structure.first[unit]) if by_graph else unit
    if len(pinned := where(record.must_stay[start : unit + 1])):
        cause = Op(program, start + int(pinned[-1]))
        trait = "has MustExecute" if cause.facts.must_execute else "is of a type to preserve"
        return (trait if cause == op else f"holds {cause}, an op that {trait}"), cause
    if op.type in (FETCH, RETURN) or op.facts.terminator:
        return f"ends {'the graph' if op.type == FETCH else 'the function' if op.type == RETURN else 'its region'}", op
    if op.type == FUNCTION or op.function is None:
        return "is outside every function", op
    if by_graph and structure.type_of(structure.parent[unit]) == GRAPH:
        return "is in a function called main without tf.entry_function, where nothing is pruned", op
    if by_graph:
        return "is not a node of a graph", op
    if op.facts.effects is None:
        return "says nothing about its effects", op
    return f"declares {listed(repr(effect) for effect in op.facts.effects if effect.kind != 'read')}", op


def _pruned(record: Record, op: Op) -> tuple[str, list[Step], list[Op]]:
    program, structure = record.program, record.program.structure
    unit = op.index
    while record.walk.needed_by[structure.parent[unit]] < 0:
        unit = int(structure.parent[unit])
    whole = op_at(program, unit)
    definers, users = program.graph.uses
    steps = [Step(f"{op} is inside {whole}, and goes with it", op)] * (whole != op)
    rows = dict.fromkeys(_unit(record, user) for user in users[definers == unit].tolist())
    others = [op_at(program, user) for user in rows]
    needs = (
        f"only {listed(others)}, pruned as well, {'needs' if len(others) == 1 else 'need'} it"
        if others
        else "nothing needs it"
    )
    steps += [Step(f"{other} needs it, but is pruned too", other) for other in others[:6]]
    effects = listed(map(repr, whole.facts.effects or ()))
    declares = (
        f"declares {effects or 'no effect'}" if whole.facts.effects is not None else "says nothing about its effects"
    )
    if not record.in_graph[unit]:
        trait = "it at most reads or allocates, without MustExecute" if effects else "it has no effect"
        steps.append(Step(f"{whole} {declares}", whole))
    elif whole.type == ISLAND:
        trait = "no op in it has MustExecute"
    else:
        trait, matters = "it does not have MustExecute", whole.facts.effects != ()
        steps.append(Step(f"{whole} {declares}" + ", but in a graph that keeps nothing alive" * matters, whole))
    reason = f"{needs}, and {trait}" if whole == op else f"it is inside {whole}; {needs}, and {trait}"
    return reason, steps, [op, *others[:12]]


def stages(record: Record) -> Stages:
    """One stage for each node that the walk took from its worklist."""
    program, structure = record.program, record.program.structure
    needed_by, worklist = record.walk
    is_step = program.graph.is_node | structure.is_a(RETURN)
    shown = np.where(record.in_graph, structure.is_a(GRAPH)[structure.parent], is_step)
    position = np.zeros(len(needed_by), np.int32)
    position[worklist] = np.arange(len(worklist))
    taken, wrapped = worklist[shown[worklist]], program.structure.wrapped
    added_at = position[needed_by[taken]]

    def stage(number: int) -> Stage:
        now, op = position[taken[number]], op_at(program, taken[number])
        waiting = taken[number + 1 :][added_at[number + 1 :] <= now]
        added = listed(op_at(program, other) for other in waiting[needed_by[waiting] == taken[number]])
        text = f"{op} is kept. " + (f"It needs {added}, so the worklist grows." if added else "It needs nothing new.")
        entries = [
            {"worklist": op_at(program, other).name}
            | {"needed by": op_at(program, needed_by[other]).name if shown[needed_by[other]] else "(it must stay)"}
            for other in waiting[:TABLE_ROWS].tolist()
        ]
        return Stage(
            op, text + " The walk is over: what it did not reach is pruned." * (number == len(taken) - 1), entries
        )

    return Stages(wrapped[taken], stage, lambda number: {"pruned": (needed_by < 0) & (number == len(taken) - 1)})
