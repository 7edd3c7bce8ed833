"""Why something must be constant, or need not be; and the walk, stage by stage."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tfcompkit.explain.stages import TABLE_ROWS, Stage, Stages
from tfcompkit.explain.why import Step, Why, counted, listed
from tfcompkit.ir import queries
from tfcompkit.ir.arrays import Flags, flattened, ints, row, where
from tfcompkit.ir.op_types import BRANCHES, CALLS, DIRECT_CALL, WHILE
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op, Value, thing_at
from tfcompkit.systems.constants.inputs import (
    EXPLICIT,
    const_inputs,
    data_inputs,
    input_names,
    is_invariant,
    node_of,
    origins,
)
from tfcompkit.systems.constants.rule import UNMARKED, Walk, functions_of

RULE = (
    "XLA needs some inputs, such as shapes and axes, at compile time, and so all that they are computed from. "
    "An op that reads only a shape ends the chain."
)


class Record(NamedTuple):
    """A walk may have served other queries too. The rest is what belongs to this one."""

    walk: Walk
    functions: list[Op]  # the one that was asked about, and those that were opened from it
    is_marked: Flags


def input_words(program: Program, op: int, place: int) -> str:
    name = input_names(program, op)[place]
    return f"input {place}" if name.isdigit() else f"input {place} ('{name}')"


def explain(record: Record, node: int) -> Why:
    start = thing_at(record.walk.program, node)
    if not record.is_marked[node]:
        return _not_needed(record, node)
    path, steps, ending = _chain(record, node)
    way = [op.node for op, after in pairwise(path[1:]) if isinstance(op, Op) and isinstance(after, Op)]
    if calls := sum(isinstance(thing, Value) for thing in path[1:]):
        way.insert(0, counted(calls, "call"))
    route = f"by way of {listed(way, 3)}, it reaches" if way else "it is"
    return Why(f"{start} must be constant: {route} {ending}.", steps, RULE, path)


def _chain(record: Record, node: int) -> tuple[list[Op | Value], list[Step], str]:
    """Follow the demands from a marked node. Return the path, its steps, and the input where it ends."""
    program = record.walk.program
    nodes = record.walk.nodes
    marked = record.walk.marked
    path = [thing_at(program, node)]
    steps = []
    seen = set()
    while True:
        seen.add(node)
        user = Op(program, int(marked.by[node]))
        place = int(marked.place[node])
        for copy in _copies_on_the_way(program, user.index, place):
            steps.append(Step(f"{copy} hands {path[-1]} on", copy))
            path.append(copy)
        source = path[-1]
        path.append(user)
        slot = input_words(program, user.index, place)
        if place in const_inputs(program, user.index) and not nodes.opens[user.index]:
            is_explicit = queries.attribute(program, user.index, EXPLICIT)
            reason = f"its attribute {EXPLICIT} names" if is_explicit else f"{user.type} needs"
            steps.append(Step(f"{user} takes {source} as {slot}, which {reason} at compile time", user))
            return path, steps, f"{slot} of {user}"
        arguments = [argument for argument in _marked_arguments(record, user.index, place) if argument not in seen]
        if marked.by[user.index] != UNMARKED and user.index not in seen:
            steps.append(Step(f"{user} is computed from {source}", user))
            node = user.index
        elif arguments:
            node = arguments[0]
            path.append(thing_at(program, node))
            steps.append(Step(f"{user} passes {source} to {path[-1].function} as {path[-1]}", user))
        else:
            steps.append(Step(f"{user} takes {source} as {slot}", user))
            defect = "TensorFlow's cache mixes in another branch's needs"
            return path, steps, f"{slot} of {user}, whose functions do not need it. {defect}"


def _copies_on_the_way(program: Program, op: int, place: int) -> list[Op]:
    """The identities and loops that a demand for this input looks through, from the source to the user."""
    direct, _, assumed = origins(program)
    value = Value(program, int(direct[row(data_inputs(program), op)[place]]))
    copies = []
    while assumed[value.index] != value.index and value.op:
        copies.append(value.op)
        value = Value(program, int(direct[value.op.operands[value.position].index]))
    return copies[::-1]


def _marked_arguments(record: Record, op: int, place: int) -> list[int]:
    """The marked nodes that an input of a call, branch or loop becomes in its functions."""
    program = record.walk.program
    structure = program.structure
    position = place - 1 if structure.type_of(op) in BRANCHES else place
    found = []
    for function in functions_of(program, op):
        if function >= 0 and structure.body(function) >= 0:
            arguments = node_of(program, row(structure.arguments, structure.body(function))).tolist()
            if position in range(len(arguments)) and record.is_marked[arguments[position]]:
                found.append(arguments[position])
    return found


def _not_needed(record: Record, node: int) -> Why:
    program = record.walk.program
    nodes = record.walk.nodes
    start = thing_at(program, node)
    if start.function not in record.functions:
        reason = f"the analysis of {record.functions[0]} never looks into {start.function}"
        return Why(f"{start} is not marked: {reason}.", [], RULE, [start])
    subject = f"{start}"
    if isinstance(start, Op):
        results = row(program.structure.results, node)
        copied = origins(program).assumed[results]
        if sources := node_of(program, copied[copied != results]).tolist():
            reason = "it only hands values on, so the analysis looks through it"
            if marked := listed(thing_at(program, source) for source in sources if record.is_marked[source]):
                reason += f" and marks {marked}"
            return Why(f"{start} is not marked: {reason}.", [], RULE, [start])
        if slots := listed(input_words(program, node, place) for place in const_inputs(program, node)):
            subject = f"{start} needs {slots} at compile time. Its result"
    inputs, users = flattened(nodes.inputs, program.graph.nodes)
    uses = []
    for use in where(inputs == node).tolist():
        uses.append((Op(program, int(users[use])), use - int(np.searchsorted(users, users[use]))))
    steps = [Step(_harmless_use(record, user, place), user) for user, place in uses[:8]]
    if loops := [user for user, place in uses if _is_dropped(record, user, place)]:
        reason = f"{loops[0]} needs it at compile time and changes it in each turn, so no constant would help"
        return Why(f"{start} is not marked: {reason}.", steps, RULE, [start])
    reason = "no input that XLA needs at compile time is traced back to it" if steps else "nothing is computed from it"
    return Why(f"{subject} need not be constant: {reason}.", steps, RULE, [start])


def _is_dropped(record: Record, user: Op, place: int) -> bool:
    """Whether a loop's functions need an input which is not invariant."""
    if user.type != WHILE or is_invariant(user.program, user.index, place):
        return False
    return bool(_marked_arguments(record, user.index, place))


def _harmless_use(record: Record, user: Op, place: int) -> str:
    program = user.program
    opens = record.walk.nodes.opens[user.index]
    if user.facts.metadata:
        return f"{user} reads only its shape"
    if record.is_marked[user.index]:
        return f"{user} is marked, but only after its visit, and the walk does not go round a loop twice"
    if not opens and user.type in CALLS and user.type != DIRECT_CALL:
        return f"{user} passes it to a function, which was not looked into before March 2020"
    if not opens and user.facts.callee:
        return f"{user} passes it to a function, which is not looked into"
    if opens and (arguments := _marked_arguments(record, user.index, place)):
        argument = thing_at(program, arguments[0])
        if _is_dropped(record, user, place):
            change = f"it changes from one turn of {user} to the next"
            return f"{argument.function} needs it, but {change}, so the need is dropped"
        return f"{argument.function} needs it as {argument}, but that does not reach {user}"
    return f"{user} can take it at run time, as {input_words(program, user.index, place)}"


def stages(walk: Walk) -> Stages:
    """Only the nodes at which something happens. If a body is walked many times, its last walk is shown."""
    program = walk.program
    nodes = walk.nodes
    marked_by = walk.marked.by
    every_visit = [op for start, stop in walk.stretches for op in walk.order.items[start:stop].tolist()]
    every_visit += walk.late_visits
    visits = ints(list(dict.fromkeys(every_visit[::-1]))[::-1])
    before = np.append(0, np.cumsum(nodes.is_const_input))
    demands = nodes.opens | (before[nodes.inputs.hi] > before[nodes.inputs.lo])
    visits = visits[(marked_by[visits] != UNMARKED) | demands[visits]]
    turn = np.full(len(marked_by) + 1, len(visits))  # the extra entry, for UNMARKED, never has its turn
    turn[visits] = np.arange(len(visits))

    def marked_at(number: int) -> Flags:
        return turn[marked_by] <= number

    def waiting(node: int) -> dict[str, str]:
        thing = thing_at(program, node)
        following = "an argument" if isinstance(thing, Value) else "to be visited"
        return {"marked": thing.name, "for": Op(program, int(marked_by[node])).name, "next": following}

    def stage(number: int) -> Stage:
        op = Op(program, int(visits[number]))
        if nodes.is_metadata[op.index]:
            text = f"{op} reads only a shape, so it passes nothing on"
        elif turn[marked_by[op.index]] < number:
            text = f"{op} is marked, so it demands all its inputs"
        elif nodes.opens[op.index]:
            text = f"{op} demands what {listed(Op(program, f) for f in functions_of(program, op.index))} needs"
        else:
            slots = listed(input_words(program, op.index, place) for place in const_inputs(program, op.index))
            text = f"{op} demands {slots or 'nothing yet'}"
        new = listed(thing_at(program, node) for node in where(marked_by == op.index).tolist())
        unvisited = where(marked_at(number) & (turn[:-1] > number))[:TABLE_ROWS].tolist()
        return Stage(op, f"{text}. That marks {new or 'nothing new'}.", list(map(waiting, unvisited)))

    return Stages(visits, stage, lambda number: {"constant": marked_at(number)})
