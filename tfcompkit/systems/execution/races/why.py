"""Why two ops race, or do not."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tfcompkit.explain.why import Step, Why
from tfcompkit.ir.errors import printable
from tfcompkit.ir.views import Op
from tfcompkit.systems.effects.why import about_pair, path_by_a_meeting
from tfcompkit.systems.execution.races.accesses import Access, Visit

RULE = (
    "TensorFlow's executor orders the nodes of a graph by their data and control edges alone. Two that touch one "
    "variable, of which one writes, race unless a path joins them or they are on opposite branches."
)
ORDERED = "a path orders them"


class Race(NamedTuple):
    """`doubt` is empty, or says why the two may not race after all."""

    first: Op
    second: Op
    variable: str
    conflict: str
    doubt: str = ""

    def __repr__(self) -> str:
        doubt = f" ({self.doubt})" if self.doubt else ""
        return printable(f"{self.first} and {self.second}: {self.conflict} on {self.variable}{doubt}")


def racing(race: Race, nodes: Sequence[Op], others: Sequence[Race]) -> Why:
    """`nodes` are the two that stand side by side: the ops themselves, or calls around them."""
    ops = [race.first, race.second]
    steps = [Step(f"{op} {kind}s {race.variable}", op) for op, kind in zip(ops, race.conflict.split(" and "))]
    no_path = f"no path joins {nodes[0]} and {nodes[1]}; a control edge between them would"
    steps.append(Step(race.doubt or no_path, nodes[1]))
    steps += [Step(f"also: {other}", other.second) for other in others[:5]]
    verb = "may race" if race.doubt else "race"
    summary = f"{race.first} and {race.second} {verb} on {race.variable}: either may come first."
    return Why(summary, steps, RULE, ops, race.variable)


def not_racing(blocks: Sequence[Visit], ops: Sequence[Op]) -> Why:
    if len(ops) == 1:
        return Why(f"{ops[0]} races with nothing.", [], RULE, ops)
    obstacle = _obstacle(blocks, *ops)
    nodes = [op.structure.node(op.index) for op in ops]
    if obstacle == ORDERED and path_by_a_meeting(ops[0].program, *nodes):
        order = about_pair(ops[0].program, *nodes)
        return replace(order, summary=f"{ops[0]} and {ops[1]} do not race: {order.summary}")
    return Why(f"{ops[0]} and {ops[1]} do not race: {obstacle}.", [], RULE, ops)


def _accesses_of(blocks: Sequence[Visit], op: Op) -> set[Access]:
    return {access for block in blocks for some in block.accesses.values() for access in some if access.op == op.index}


def _obstacle(blocks: Sequence[Visit], one: Op, other: Op) -> str:
    accesses = {op: _accesses_of(blocks, op) for op in (one, other)}
    for op in accesses:
        if not accesses[op]:
            return f"{op} touches no variable, or does not run"
    for op in accesses:
        if all(access.takes_buffer for access in accesses[op]):
            return f"{op} only takes the variable's buffer, and does not look at what is in it"
    shared = [(a, b) for a in accesses[one] for b in accesses[other] if a.variable == b.variable]
    if not shared:
        return "they touch different variables"
    if not any(a.writes or b.writes for a, b in shared):
        return "both only read"
    nodes = [op.structure.node(op.index) for op in (one, other)]
    for block in blocks:
        if all(node in block.accesses for node in nodes):
            return "they are on opposite branches" if block.paths.exclusive(*nodes) else ORDERED
    return "the calls around them are ordered, or are on opposite branches"
