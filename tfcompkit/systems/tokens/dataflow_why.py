"""Why a position can hold a value, or cannot."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING

from tfcompkit.explain.why import Step, Why, counted, listed
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo.opcodes import CONTROL_FLOW
from tfcompkit.ir.hlo.program import Position
from tfcompkit.ir.views import Op
from tfcompkit.systems.tokens.flows import embedded

if TYPE_CHECKING:
    from tfcompkit.systems.tokens.dataflow import Contents

RULES = {
    "dataflow": "A position either defines a value or can hold whatever flows into it: through tuples, from a send's "
    "operand, from a recv to its done, and into and out of calls, loops and branches.",
    "buffers": "A position either defines a buffer or points to that of an operand. Each computation is looked at "
    "alone, so parameters, calls, loops and conditionals define all their buffers.",
}
HOW = {
    "tuple": "a tuple only points to its operands",
    "get-tuple-element": "taking an element copies nothing",
    "send": "a send keeps its operand in place until it is done",
    "recv-done": "the data arrives in the buffer that the recv set aside",
    "copy": "a copy of a tuple makes a new tuple of the same elements",
    "call": "a call gives what its callee returns",
    "conditional": "a conditional gives what one of its branches returns",
    "fusion": "this fusion declares that it writes over an operand",
}
PARTS = {
    "send": ("", "the transfer's context", "a token"),
    "recv": ("the place where the data will arrive", "the transfer's context", "a token"),
    "recv-done": ("", "the token that says the data has arrived"),
}
MOST = 4


def _how(source: Position, target: Position) -> str:
    program, opcode = target.program, hlo.opcode(target.program, target.index)
    if opcode == "while":
        return "the loop may make no trip" if source.function == target.function else "it is what the last trip returns"
    if opcode != "parameter":
        return HOW.get(opcode, f"{opcode} hands its operand on")
    callers = [user for user in hlo.users(program, source.index) if target.op.parent in hlo_callees(Op(program, user))]
    return f"{Op(program, callers[0])} passes it in" if callers else "one trip's result is the next one's parameter"


def hlo_callees(op: Op) -> list[Op]:
    return [Op(op.program, callee) for callee in hlo.callees(op.program, op.index)]


def _origin(result: Contents, number: int) -> str:
    """What a defining position is."""
    position = result._positions.view(number)
    program, opcode, noun = result.program, hlo.opcode(result.program, position.index), result._noun
    home, shape = int(program.structure.parent[position.index]), hlo.shape(program, position.index).at(position.path)
    if not result._flows.defines[number]:
        inputs = result._views(
            [v for s in result._flows.source[result._flows.target == number] for v in result._values(s)]
        )
        return f"defines a phi, which merges {listed(value for value in inputs if value != position)}"
    if opcode == "parameter" and result._lens == "dataflow" and home not in hlo.entries(program):
        return f"defines a {noun}, since " + (
            "its computation is embedded" if embedded(program)[home] else "nothing calls it"
        )
    if opcode in CONTROL_FLOW and result._lens == "buffers":
        return f"defines a buffer, since this analysis does not look into a {opcode}"
    role = PARTS.get(opcode, ())[position.path[0] :][:1] if position.path else ()
    what = role[0] if role and role[0] else "the table that points to the tuple's elements" if shape.is_tuple else ""
    return f"defines a {noun}" + f": {what or 'a token'}" * bool(what or shape.is_token)


def _route(result: Contents, position: int, value: int) -> list[Position]:
    holding, route = next(k for k in result._holdings(position) if result._held.value[k] == value), []
    while holding >= 0:
        route.append(result._positions.view(result._held.position[holding]))
        holding = int(result._held.came_from[holding])
    return route[::-1]


def _steps(result: Contents, route: list[Position], value: int) -> list[Step]:
    steps = [Step(f"{route[0]} {_origin(result, value)}", route[0])]
    return steps + [
        Step(f"{target} takes it from {source}: {_how(source, target)}", target) for source, target in pairwise(route)
    ]


def explain(result: Contents, position: int, source: int | None) -> Why:
    here, values, noun = result._positions.view(position), result._values(position), result._noun
    chosen = values if source is None else [value for value in values if value in result._values(source)]
    routes = [_route(result, position, value) for value in chosen[:MOST]]
    steps = list(dict.fromkeys(step for route, value in zip(routes, chosen) for step in _steps(result, route, value)))
    holds, names = "holds" if len(values) == 1 else "can hold", listed(result._views(chosen))
    if source is not None and not chosen:
        there, theirs = result._positions.view(source), result._values(source)
        summary = f"{here} and {there} never hold the same {noun}."
        sides = ((here, values), (there, theirs))
        steps = [Step(f"{view} can hold only {listed(result._views(some)) or 'nothing'}", view) for view, some in sides]
        routes = [[there, here]]
    elif source is not None and not result._defines[source]:
        summary = f"{here} and {result._positions.view(source)} can both hold the {noun} defined at {names}."
    elif not values:
        summary, routes = f"{here} holds nothing: XLA lets no {noun} flow there.", [[here]]
    elif result._defines[position]:
        summary, steps = f"{here} {_origin(result, position)}.", []
    else:
        summary = f"{here} {holds} the {counted(len(chosen), noun).removeprefix('1 ')} defined at {names}."
    path = [view for route in routes for view in route]
    return Why(summary, steps, RULES[result._lens], path, None, result._lens)
