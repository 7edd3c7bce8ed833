"""How a run stands, in words."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tfcompkit.explain.unknown_ops import unknown_op_warnings
from tfcompkit.explain.why import Hazard, Step, Why, counted, listed
from tfcompkit.ir import queries
from tfcompkit.ir.errors import printable
from tfcompkit.ir.op_types import ENTER
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.effects.meetings import COLLECTIVES
from tfcompkit.systems.execution.machine import Machine, Stall, Trips
from tfcompkit.systems.execution.values import DEAD, first_skipped, leaves, shown

RULES = {
    "hlo": "A send or a recv only posts its transfer. Its done, like a collective, blocks the device until the other "
    "end has been posted, and a channel buffers nothing unless it is given a capacity.",
    "tf": "A node runs when its inputs have come. A Recv also needs its Send to have run in the same trip, and an "
    "embedding lookup a batch. A collective ends once every device of its group has started it.",
}
OF_UNKNOWN_OP = {"hlo": "it is taken to wait for no other device", "tf": "in a graph it runs only if a result needs it"}
TROUBLES = {
    "invalid": "This program cannot be run",
    "fails": "This run fails",
    "unknown": "It cannot be told how this run ends",
}
VERBS = {
    "send": "sends",
    "received": "receives",
    "read": "reads",
    "write": "writes",
    "output": "puts out",
    "compute": "gives",
    "join": "brings",
    "callback": "calls Python with",
}
STATES = {"recv": "is posted", "wait": "waits", "done": "is done", "enter": "begins"}


class Wait(NamedTuple):
    """A device that stands at an op. `trips` counts, from 1, the trip of each loop around that op."""

    device: int
    op: Op
    trips: tuple[int, ...]
    text: str

    def __repr__(self) -> str:
        return printable(self.text)


def trip_numbers(trips: Trips) -> tuple[int, ...]:
    return tuple(trip for _, trip in trips)


def trip_words(trips: Sequence[int]) -> str:
    return f"trip {'.'.join(map(str, trips))}" if trips else ""


def frame_name(program: Program, trips: Trips) -> str:
    """Of the innermost loop, if that is one of TensorFlow 1's."""
    is_in_frame = trips and program.structure.type_of(trips[-1][0]) == ENTER
    return str(queries.attribute(program, trips[-1][0], "frame_name", "")) if is_in_frame else ""


def event_words(op: Op, kind: str, value: Any, trips: Sequence[int] = (), frame: str = "") -> str:
    words = STATES.get(kind) or f"{VERBS[kind]} {shown(value)}"
    if kind == "compute" and value is DEAD:
        words = "is dead"
    if kind == "join" and value is None:
        words = "joins"
    if trips:
        words += f", in {trip_words(trips)}"
    return f"{op} {words} of {frame}" if frame else f"{op} {words}"


def warnings(machine: Machine) -> list[Hazard]:
    ops = [(Op(machine.program, row), text) for row, text in machine.warnings]
    unknown = unknown_op_warnings(machine.program, OF_UNKNOWN_OP[machine.program.dialect])
    return unknown + [Hazard("run", op, f"{op}: {text}") for op, text in ops]


def waits(machine: Machine) -> list[Wait]:
    return [_wait(machine, stall) for stall in machine.stalls()]


def _wait(machine: Machine, stall: Stall) -> Wait:
    op = Op(machine.program, stall.op)
    trips = trip_numbers(stall.trips)
    has_devices = machine.program.dialect == "hlo" or len(machine.lanes) > 1
    text = f"{machine.lanes[stall.device]} waits at {op}" if has_devices else f"{op} waits"
    line = f"line {op.line}" if op.line else ""
    if place := ", ".join(filter(None, [line, trip_words(trips), op.python_line])):
        text += f" ({place})"
    text += f" for {stall.needs}"
    if stall.absent:
        text += f", but {stall.absent}"
    return Wait(stall.device, op, trips, text)


def core(stalls: Sequence[Stall]) -> list[int]:
    """The stalls that the others follow from: a cycle, or one that waits for what will never come."""
    chain = [next((place for place, stall in enumerate(stalls) if stall.absent), 0)]
    while not stalls[chain[-1]].absent and stalls[chain[-1]].on:
        later = stalls[chain[-1]].on[0]
        if later in chain:
            return chain[chain.index(later) :]
        chain.append(later)
    return chain[-1:]


def _core_first(machine: Machine) -> list[Wait]:
    stalls = machine.stalls()
    places = dict.fromkeys([*core(stalls), *range(len(stalls))]) if stalls else ()
    return [_wait(machine, stalls[place]) for place in places]


def lines(machine: Machine) -> list[str]:
    """What there is to say, most important first."""
    if machine.troubles:
        found = []
        for trouble in machine.troubles:
            op = Op(machine.program, trouble.op)
            found.append(f"{op} (line {op.line}): {trouble.message}" if op.line else f"{op}: {trouble.message}")
        return list(dict.fromkeys(found))
    if machine.verdict() != "runs":
        return [wait.text for wait in _core_first(machine)]
    results = machine.results()
    skipped = first_skipped(leaves(tuple(results)))
    if skipped and skipped.reason.endswith("no branch needs"):
        return ["Only what branches need was computed. For the results, give any inputs and use compute='all'."]
    if machine.program.dialect == "hlo":
        found = [f"{lane}: {shown(result)}" for lane, result in zip(machine.lanes, results)]
    else:
        found = [f"returns {shown(results)[1:-1]}"] if results else []
    if any(result is DEAD for result in results):
        found.append("What is dead was never computed. A Session raises an error if it is fetched.")
    found += [f"{name} = {shown(value)}" for name, value in machine.state().items()]
    if skipped:
        found.append(f"? was not computed: it depends on {skipped.reason}")
    return found


def explain(machine: Machine, remedy: str | None) -> Why:
    program = machine.program
    if machine.troubles:
        ops = [Op(program, trouble.op) for trouble in machine.troubles]
        steps = [Step(f"{op}: {trouble.message}", op) for op, trouble in zip(ops, machine.troubles)]
        steps = list(dict.fromkeys(steps))[:20]
        summary = f"{TROUBLES[machine.troubles[0].verdict]}, because of {listed(ops)}."
    else:
        steps = [Step(wait.text, wait.op) for wait in _core_first(machine)[:24]]
        summary = _summary(machine, remedy)
    path = list(dict.fromkeys(step.op for step in steps)) or [Op(program, program.graph.entry)]
    return Why(summary, steps, RULES[program.dialect], path, None, "run")


def _summary(machine: Machine, remedy: str | None) -> str:
    verdict = machine.verdict()
    if verdict == "paused":
        return f"The run is paused, with {counted(len(machine.moves()), 'step')} to choose from."
    if verdict == "runs":
        return _assumed(machine) or "Everything runs to its end."
    if remedy:
        return f"{_deadlock(machine)} Remedy, checked by running it: {remedy}."
    if machine.program.dialect == "hlo":
        return f"{_deadlock(machine)} No change of order was found that cures it."
    return _deadlock(machine)


def _assumed(machine: Machine) -> str:
    """What a run that has ended rests on."""
    trusted = [Op(machine.program, op) for op in machine.taken_on_trust()]
    keyless = [op for op in trusted if op.type in COLLECTIVES]
    sentences = ["All that was run reaches its end."] if trusted else []
    if passed_over := [op for op in trusted if op not in keyless]:
        sentences.append(f"Passed over, and not known to end: {listed(passed_over)}.")
    if keyless:
        sentences.append(f"The instance keys of {listed(keyless)} were not given, and are taken to pair them in turn.")
    return " ".join(sentences)


def _deadlock(machine: Machine) -> str:
    stalls = machine.stalls()
    ring = [stalls[place] for place in core(stalls)]
    if machine.program.dialect == "hlo":
        first, *others = [machine.lanes[stall.device] for stall in ring]
    else:
        first, *others = [Op(machine.program, stall.op).name for stall in ring]
    if ring[0].absent:
        return f"Deadlock: {first} waits for {ring[0].needs}, but {ring[0].absent}."
    if len(others) > 4:
        others[2:-1] = [f"{len(others) - 3} more in turn"]
    awaited = [*others, first] if others else ["itself"]
    return f"Deadlock: {first} waits for {', which waits for '.join(awaited)}."
