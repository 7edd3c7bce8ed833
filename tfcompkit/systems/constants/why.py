"""Why something must be constant, or need not be; and the walk, stage by stage."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from tfcompkit.explain.stages import TABLE_ROWS, Stage, Stages
from tfcompkit.explain.why import Step, Why, counted, listed
from tfcompkit.ir import queries
from tfcompkit.ir.kernel import Flags, flattened, ints, row, where
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op, Value, thing_at
from tfcompkit.systems.constants import nodes as const_graph
from tfcompkit.systems.constants.nodes import BRANCHES, CALLS, EXPLICIT
from tfcompkit.systems.constants.rule import Walk, functions_of, is_invariant

if TYPE_CHECKING:
    from tfcompkit.systems.constants.result import Consts

RULE = (
    "XLA needs some inputs, such as shapes and axes, at compile time, and so all that they are computed from. "
    "An op that reads only a shape ends the chain."
)


def input_words(program: Program, op: int, place: int) -> str:
    name = const_graph.input_names(program, op)[place]
    return f"input {place}" + f" ('{name}')" * (not name.isdigit())


def copies_on_the_way(program: Program, op: int, place: int) -> list[Op]:
    """The identities and loops that a demand for this input looks through, from the source to the user."""
    structure, origins = program.structure, const_graph.origins(program)
    value, ops = origins.direct[row(const_graph.data_inputs(program), op)[place]], list[Op]()
    while origins.assumed[value] != value and (copy := int(structure.definer[value])) >= 0:
        ops.append(Op(program, copy))
        value = origins.direct[row(structure.operands, copy)[value - structure.results.lo[copy]]]
    return ops[::-1]


def callee_arguments(program: Program, op: int, place: int) -> list[int]:
    """The nodes that an input of a call, branch or loop becomes in its functions."""
    structure, position = program.structure, place - (program.structure.type_of(op) in BRANCHES)
    bodies = [body for f in functions_of(program, op) if f >= 0 and (body := structure.body(f)) >= 0 and position >= 0]
    return [
        len(structure) + value
        for body in bodies
        for value in row(structure.arguments, body)[position : position + 1].tolist()
    ]


def explain(result: Consts, node: int) -> Why:
    program, marks, nodes = result.program, result._walk.marks, result._walk.nodes
    start = thing_at(program, node)
    if not result._marked[node]:
        return _not_needed(result, node)
    path, steps, seen = [start], list[Step](), {node}
    while True:
        user, place = Op(program, int(marks.by[node])), int(marks.place[node])
        for copy in copies_on_the_way(program, user.index, place):
            steps.append(Step(f"{copy} hands {path[-1]} on", copy))
            path.append(copy)
        source, slot = path[-1], input_words(program, user.index, place)
        path.append(user)
        inner = [n for n in callee_arguments(program, user.index, place) if result._marked[n] and n not in seen]
        if place in row(nodes.needs, user.index) and not nodes.opens[user.index]:
            reason = (
                f"its attribute {EXPLICIT} names"
                if queries.attribute(program, user.index, EXPLICIT)
                else f"{user.type} needs"
            )
            steps.append(Step(f"{user} takes {source} as {slot}, which {reason} at compile time", user))
            ending = f"{slot} of {user}"
            break
        if marks.by[user.index] >= 0 and user.index not in seen:
            steps.append(Step(f"{user} is computed from {source}", user))
            node = user.index
        elif inner:
            path.append(argument := thing_at(program, node := inner[0]))
            steps.append(Step(f"{user} passes {source} to {argument.function} as {argument}", user))
        else:
            ending = (
                f"{slot} of {user}, whose functions do not need it. TensorFlow's cache mixes in another branch's needs"
            )
            steps.append(Step(f"{user} takes {source} as {slot}", user))
            break
        seen.add(node)
    calls = sum(isinstance(thing, Value) for thing in path[1:])
    between = [op.node for op, after in pairwise(path[1:]) if isinstance(op, Op) and isinstance(after, Op)]
    way = [*[counted(calls, "call")] * bool(calls), *between]
    route = f"by way of {listed(way, 3)}, it reaches" if way else "it is"
    return Why(f"{start} must be constant: {route} {ending}.", steps, RULE, path, None, "consts")


def _not_needed(result: Consts, node: int) -> Why:
    program, nodes, start = result.program, result._walk.nodes, thing_at(result.program, node)
    if start.function not in result.functions:
        reason = f"the analysis of {result.function} never looks into {start.function}"
        return Why(f"{start} is not marked: {reason}.", [], RULE, [start], None, "consts")
    if isinstance(start, Op) and (
        values := [v.index for v in start.results if const_graph.origins(program).assumed[v.index] != v.index]
    ):
        sources = const_graph.node_of(program, const_graph.origins(program).assumed[values]).tolist()
        marked = listed(thing_at(program, source) for source in sources if result._marked[source])
        reason = "it only hands values on, so the analysis looks through it" + f" and marks {marked}" * bool(marked)
        return Why(f"{start} is not marked: {reason}.", [], RULE, [start], None, "consts")
    sources, users = flattened(nodes.inputs, program.structure.rows)
    uses = [(int(users[n]), int(n - np.searchsorted(users, users[n]))) for n in where(sources == node)[:8]]
    steps = [Step(_harmless_use(result, op, place), Op(program, op)) for op, place in uses]
    reason = "no input that XLA needs at compile time is traced back to it" if uses else "nothing is computed from it"
    places: list[int] = row(nodes.needs, node).tolist() if isinstance(start, Op) else []
    own = f"{start} needs {listed(input_words(program, node, place) for place in places)} at compile time. Its result"
    return Why(f"{own if len(places) else start} need not be constant: {reason}.", steps, RULE, [start], None, "consts")


def _harmless_use(result: Consts, op: int, place: int) -> str:
    program, user, nodes = result.program, Op(result.program, op), result._walk.nodes
    inside = [thing_at(program, n) for n in callee_arguments(program, op, place) if result._marked[n]]
    if nodes.is_metadata[op]:
        return f"{user} reads only its shape"
    if result._marked[op]:
        return f"{user} is marked, but only after its visit, and the walk does not go round a loop twice"
    if not nodes.opens[op] and (user.type in CALLS or user.facts.callee):
        return f"{user} passes it to a function, which " + (
            "was not looked into before March 2020" if user.type in CALLS else "is not looked into"
        )
    if inside and user.type == "tf.While" and not is_invariant(program, op, place):
        return (
            f"{inside[0].function} needs it, but it changes from one turn of {user} to the next, so the need is dropped"
        )
    if inside and nodes.opens[op]:
        return f"{inside[0].function} needs it as {inside[0]}, but that does not reach {user}"
    return f"{user} can take it at run time, as {input_words(program, op, place)}"


def stages(walk: Walk) -> Stages:
    """Only the nodes at which something happens. If a body is walked many times, its last walk is shown."""
    program, marks, nodes = walk.program, walk.marks, walk.nodes
    visits = np.concatenate([ints([]), *(walk.order.items[start:stop] for start, stop in walk.stretches)])
    visits = visits[np.sort(len(visits) - 1 - np.unique(visits[::-1], return_index=True)[1])]
    visits = visits[(marks.by[visits] >= 0) | nodes.opens[visits] | (nodes.needs.hi > nodes.needs.lo)[visits]]
    turn = np.full(len(marks.by) + 1, len(visits))
    turn[visits] = np.arange(len(visits))

    def marked_by(number: int) -> Flags:
        return turn[marks.by] <= number

    def stage(number: int) -> Stage:
        op, waiting = Op(program, int(visits[number])), where(marked_by(number) & (turn[:-1] > number))
        new = listed(thing_at(program, node) for node in where(marks.by == op.index).tolist())
        if nodes.is_metadata[op.index]:
            text = f"{op} reads only a shape, so it passes nothing on"
        elif marks.by[op.index] >= 0 and turn[marks.by[op.index]] < number:
            text = f"{op} is marked, so it demands all its inputs"
        elif nodes.opens[op.index]:
            text = f"{op} demands what {listed(Op(program, f) for f in functions_of(program, op.index))} needs"
        else:
            slots = listed(input_words(program, op.index, place) for place in row(nodes.needs, op.index))
            text = f"{op} demands {slots or 'nothing yet'}"
        entries = [
            {
                "marked": thing.name,
                "for": Op(program, int(marks.by[node])).name,
                "next": "an argument" if isinstance(thing, Value) else "to be visited",
            }
            for node, thing in ((node, thing_at(program, node)) for node in waiting[:TABLE_ROWS].tolist())
        ]
        return Stage(op, f"{text}. " + (f"That marks {new}." if new else "That marks nothing new."), entries)

    return Stages(visits, stage, lambda number: {"constant": marked_by(number)})
