"""How a run stands, in words."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tfcompkit.explain.why import Step, Why, counted, listed
from tfcompkit.ir.errors import printable
from tfcompkit.ir.views import Op
from tfcompkit.systems.execution.machine import Machine, Stall
from tfcompkit.systems.execution.values import DEAD, Skipped, leaves, shown

RULES = {
    "hlo": "A send or a recv only posts its transfer. Its done, like a collective, blocks the device until the other "
    "end has been posted, and a channel buffers nothing unless it is given a capacity.",
    "tf": (
        "A node runs when its inputs have come. A Recv also needs its Send to have run, and an embedding "
        "lookup a batch."
    ),
}
VERBS = {
    "send": "sends",
    "received": "receives",
    "read": "reads",
    "write": "writes",
    "output": "puts out",
    "compute": "gives",
    "join": "brings",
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


def trip_words(trips: Sequence[int]) -> str:
    return f"trip {'.'.join(map(str, trips))}" * bool(trips)


def event_words(op: Op, kind: str, value: Any, trips: Sequence[int] = ()) -> str:
    return f"{op} {STATES.get(kind) or f'{VERBS[kind]} {shown(value)}'}" + f", in {trip_words(trips)}" * bool(trips)


def _stall_words(machine: Machine, stall: Stall) -> str:
    op, trips = Op(machine.program, stall.op), [trip for _, trip in stall.trips]
    place = ", ".join(filter(None, [f"line {op.line}" * bool(op.line), trip_words(trips), op.python_line]))
    who = f"{machine.lanes[stall.device]} waits at {op}" if machine.program.dialect == "hlo" else f"{op} waits"
    return who + f" ({place})" * bool(place) + f" for {stall.needs}" + f", but {stall.absent}" * bool(stall.absent)


def waits(machine: Machine) -> list[Wait]:
    return [
        Wait(
            stall.device,
            Op(machine.program, stall.op),
            tuple(trip for _, trip in stall.trips),
            _stall_words(machine, stall),
        )
        for stall in machine.stalls()
    ]


def core(stalls: Sequence[Stall]) -> list[int]:
    """The stalls that the others follow from: a cycle, or one that waits for what will never come."""
    chain = [next((place for place, stall in enumerate(stalls) if stall.absent), 0)]
    while not stalls[chain[-1]].absent and stalls[chain[-1]].on:
        if (later := stalls[chain[-1]].on[0]) in chain:
            return chain[chain.index(later) :]
        chain.append(later)
    return chain[-1:]


def lines(machine: Machine) -> list[str]:
    """What there is to say, most important first."""
    program, verdict = machine.program, machine.verdict()
    if machine.troubles:
        places = [Op(program, trouble.op) for trouble in machine.troubles]
        return list(
            dict.fromkeys(
                f"{op}" + f" (line {op.line})" * bool(op.line) + f": {t.message}"
                for op, t in zip(places, machine.troubles)
            )
        )
    if verdict != "runs":
        stalls = machine.stalls()
        return [
            _stall_words(machine, stalls[place])
            for place in dict.fromkeys([*(core(stalls) if stalls else ()), *range(len(stalls))])
        ]
    results = machine.results()
    given = (
        [f"{lane}: {shown(result)}" for lane, result in zip(machine.lanes, results)]
        if program.dialect == "hlo"
        else [f"returns {shown(results)[1:-1]}"] * bool(results)
    )
    skipped = [leaf for leaf in leaves(tuple(results)) if isinstance(leaf, Skipped)]
    if skipped and skipped[0].reason.endswith("no branch needs"):
        return ["Only what branches need was computed. For the results, give any inputs and use compute='all'."]
    state = [f"{name} = {shown(value)}" for name, value in machine.state().items()]
    given += ["What is dead was never computed. A Session raises an error if it is fetched."] * any(
        r is DEAD for r in results
    )
    return [*given, *state, *(f"? was not computed: it depends on {leaf.reason}" for leaf in skipped[:1])]


def _success_words(machine: Machine) -> str:
    if trusted := [Op(machine.program, op) for op in machine.taken_on_trust()]:
        return f"All that was run reaches its end. Passed over, and not known to end: {listed(trusted)}."
    return "Everything runs to its end."


def explain(machine: Machine, remedy: str | None) -> Why:
    program, verdict, rule = machine.program, machine.verdict(), RULES[machine.program.dialect]
    if machine.troubles:
        steps = list(
            dict.fromkeys(Step(f"{Op(program, t.op)}: {t.message}", Op(program, t.op)) for t in machine.troubles)
        )
        lead = {
            "invalid": "This program cannot be run",
            "fails": "This run fails",
            "unknown": "It cannot be told how this run ends",
        }
        summary = f"{lead[machine.troubles[0].verdict]}, because of {listed(step.op for step in steps)}."
        return Why(summary, steps[:20], rule, [step.op for step in steps[:20]], None, "run")
    stalls = machine.stalls()
    inner = core(stalls) if stalls else []
    steps = [
        Step(_stall_words(machine, stalls[k]), Op(program, stalls[k].op))
        for k in list(dict.fromkeys([*inner, *range(len(stalls))]))[:24]
    ]
    if verdict != "deadlocks":
        summary = (
            _success_words(machine)
            if verdict == "runs"
            else f"The run is paused, with {counted(len(machine.moves()), 'step')} to choose from."
        )
        return Why(
            summary,
            steps,
            rule,
            [step.op for step in steps] or [Op(program, program.graph.entry)],
            None,
            "run",
        )
    is_hlo = program.dialect == "hlo"
    names = [machine.lanes[stalls[k].device] if is_hlo else Op(program, stalls[k].op).name for k in inner]
    if stalls[inner[0]].absent:
        summary = f"Deadlock: {names[0]} waits for {stalls[inner[0]].needs}, but {stalls[inner[0]].absent}."
    else:
        ring = names if len(names) <= 5 else [*names[:3], f"{len(names) - 4} more in turn", names[-1]]
        summary = (
            f"Deadlock: {names[0]} waits for "
            f"{', which waits for '.join([*ring[1:], names[0] if ring[1:] else 'itself'])}."
        )
    cure = (
        f" Remedy, checked by running it: {remedy}."
        if remedy
        else " No change of order was found that cures it." * is_hlo
    )
    return Why(summary + cure, steps, rule, list(dict.fromkeys(step.op for step in steps)), None, "run")
