"""Why a position can hold a value, or cannot."""

from itertools import pairwise
from typing import NamedTuple

from tfcompkit.explain.why import Step, Why, counted, listed
from tfcompkit.ir.arrays import Flags
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo.opcodes import CONTROL_FLOW
from tfcompkit.ir.hlo.program import Position
from tfcompkit.ir.views import Op
from tfcompkit.systems.tokens.dataflow.flows import Flows, embedded
from tfcompkit.systems.tokens.dataflow.rule import Holdings

RULES = {
    "value": "A position either defines a value or can hold whatever flows into it: through tuples, from a send's "
    "operand, from a recv to its done, and into and out of calls, loops and branches.",
    "buffer": "A position either defines a buffer or points to that of an operand. Each computation is looked at "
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
ELEMENTS = {
    ("send", 1): "the transfer's context",
    ("recv", 0): "the place where the data will arrive",
    ("recv", 1): "the transfer's context",
    ("recv-done", 1): "the token that says the data has arrived",
}
MOST_ROUTES = 4


class Record(NamedTuple):
    flows: Flows
    defines: Flags  # with the phis, in SSA form
    held: Holdings
    noun: str  # "value" or "buffer"

    def view(self, position: int) -> Position:
        return self.flows.positions.view(position)

    def names(self, positions: list[int]) -> str:
        return listed(self.flows.positions.views(positions)) or "nothing"


def explain(record: Record, position: int, source: int | None = None) -> Why:
    values = record.held.values_at(position)
    if source is not None:
        values = sorted(set(values) & set(record.held.values_at(source)))
        if not values:
            return _explain_apart(record, position, source)
        if position in record.held.route(values[0], source):  # they were given in the order of the flow
            position, source = source, position
    here = record.view(position)
    rule = RULES[record.noun]
    routes = [record.held.route(value, position) for value in values[:MOST_ROUTES]]
    if source is not None and not record.defines[source]:
        summary = f"{here} and {record.view(source)} can both hold the {record.noun} defined at {record.names(values)}."
    elif not values:
        return Why(f"{here} holds nothing: XLA lets no {record.noun} flow there.", [], rule, [here])
    elif record.defines[position]:
        return Why(f"{here} {_origin(record, position)}.", [], rule, [here])
    else:
        holds = "holds" if len(record.held.values_at(position)) == 1 else "can hold"
        what = record.noun if len(values) == 1 else counted(len(values), record.noun)
        summary = f"{here} {holds} the {what} defined at {record.names(values)}."
    steps = dict.fromkeys(step for route in routes for step in _steps(record, route))
    return Why(summary, list(steps), rule, [record.view(passed) for route in routes for passed in route])


def _explain_apart(record: Record, position: int, source: int) -> Why:
    here = record.view(position)
    there = record.view(source)
    steps = [
        Step(f"{view} can hold only {record.names(record.held.values_at(number))}", view)
        for view, number in ((here, position), (there, source))
    ]
    return Why(f"{here} and {there} never hold the same {record.noun}.", steps, RULES[record.noun], [there, here])


def _steps(record: Record, route: list[int]) -> list[Step]:
    views = [record.view(position) for position in route]
    steps = [Step(f"{views[0]} {_origin(record, route[0])}", views[0])]
    for source, target in pairwise(views):
        steps.append(Step(f"{target} takes it from {source}: {_how(source, target)}", target))
    return steps


def _how(source: Position, target: Position) -> str:
    program = target.program
    opcode = hlo.opcode(program, target.index)
    if opcode == "while":
        return "the loop may make no trip" if source.function == target.function else "it is what the last trip returns"
    if opcode != "parameter":
        return HOW.get(opcode, f"{opcode} hands its operand on")
    for user in hlo.users(program, source.index):
        if program.structure.parent[target.index] in hlo.callees(program, user):
            return f"{Op(program, user)} passes it in"
    return "one trip's result is the next one's parameter"


def _origin(record: Record, number: int) -> str:
    """What a defining position is."""
    flows = record.flows
    program = flows.program
    if not flows.defines[number]:
        merged = [value for source in flows.source[flows.target == number] for value in record.held.values_at(source)]
        return f"defines a phi, which merges {record.names([value for value in merged if value != number])}"
    position = record.view(number)
    opcode = hlo.opcode(program, position.index)
    computation = program.structure.parent[position.index]
    if record.noun == "value" and opcode == "parameter" and computation not in hlo.entries(program):
        reason = "its computation is embedded" if embedded(program)[computation] else "nothing calls it"
        return f"defines a value, since {reason}"
    if record.noun == "buffer" and opcode in CONTROL_FLOW:
        return f"defines a buffer, since this analysis does not look into a {opcode}"
    shape = hlo.shape(program, position.index).at(position.path)
    defines = f"defines a {record.noun}"
    if position.path and (opcode, position.path[0]) in ELEMENTS:
        return f"{defines}: {ELEMENTS[opcode, position.path[0]]}"
    if shape.is_tuple:
        return f"{defines}: the table that points to the tuple's elements"
    return f"{defines}: a token" if shape.is_token else defines
