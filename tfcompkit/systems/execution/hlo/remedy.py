"""A cure for a deadlock. Each edit that is tried makes a device post something before it waits."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from tfcompkit.ir.errors import InputError, printable
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo import opcodes
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.execution import verdicts
from tfcompkit.systems.execution.hlo.device import Device
from tfcompkit.systems.execution.hlo.machine import HloMachine
from tfcompkit.systems.execution.machine import Machine
from tfcompkit.systems.execution.options import Options
from tfcompkit.systems.execution.schedules import Schedules

MOST_TRIES = 40
MOST_CHANGES = 3  # in one remedy
MOST_PAIRS = 8  # of a wait and a later post, in one deadlock
MOST_STATES = 300  # in the search that checks one try
MOST_WORK = 1_000_000  # ops carried out, over all tries
SEARCH_WEIGHT = 20  # a search counts as so many runs
Call = tuple[str, tuple[str | None, ...]]  # a method of the program, and its arguments
Change = tuple[Call, ...]


class Remedy(NamedTuple):
    """`program` is the edited program, and `code` the calls that make it from the old one."""

    text: str
    program: Program
    calls: tuple[Call, ...]

    @property
    def code(self) -> str:
        return "program" + "".join(f".{method}({', '.join(map(repr, arguments))})" for method, arguments in self.calls)

    def __repr__(self) -> str:
        return printable(f"Remedy: {self.text}")


def find_remedy(first: Machine, stuck: HloMachine) -> Remedy | None:
    """One after which no order is found to hang, if there is one. Else one that at least cures the order as written."""
    host = {key: None if callable(given) else given for key, given in first.options.host.items()}
    options = replace(first.options, host=host)  # a trial must not call the user's callbacks
    found = _try_changes(stuck, options, any_order=True)
    if found or first.as_written().verdict() == "runs":
        return found
    found = _try_changes(stuck, options, any_order=False)
    return found._replace(text=f"{found.text}. Another order may still hang") if found else None


def _try_changes(stuck: HloMachine, options: Options, any_order: bool) -> Remedy | None:
    """Breadth first: a change that leads to another deadlock is followed up."""
    pending: list[tuple[HloMachine, list[Change]]] = [(stuck, [])]
    tries = 0
    work = 0
    for machine, earlier in pending:
        for change in changes(machine):
            tries += 1
            if tries > MOST_TRIES or work > MOST_WORK:
                return None
            try:
                program = changed(machine.program, change)
                worst, is_sure = _worst(HloMachine(program, options), any_order)
            except InputError:
                continue
            work += worst.work * (1 + SEARCH_WEIGHT if any_order else 1)
            made = [*earlier, change]
            if worst.verdict() == "runs":
                text = "; then ".join(map(in_words, made))
                return Remedy(text if is_sure else f"{text}. Not every order was tried", program, tuple(chain(*made)))
            if isinstance(worst, HloMachine) and worst.verdict() == "deadlocks" and len(made) < MOST_CHANGES:
                pending.append((worst, made))
    return None


def _worst(first: Machine, any_order: bool) -> tuple[Machine, bool]:
    """A run that does not end well, if one is found, or else one that does; and whether all orders in question were
    tried."""
    written = first.as_written()
    if written.verdict() != "runs" or not any_order:
        return written, True
    search = Schedules(first, min(MOST_STATES, MOST_WORK // 10 // max(written.work, 1)), lambda *_: None)
    if search.deadlock_free:
        return written, True
    stuck = [machine for machine in search.machines if machine.verdict() == "deadlocks"]
    if stuck:
        return min(stuck, key=lambda machine: (machine.steps, verdicts.lines(machine))), True
    backwards = first.copy()  # the order that is most likely to wait too early
    while moves := backwards.moves():
        backwards.do(max(moves, key=lambda move: move.op))
    return backwards if backwards.verdict() == "deadlocks" else written, False


def changes(machine: HloMachine) -> Iterator[Change]:
    program = machine.program
    pairs = dict.fromkeys(pair for device in machine.devices for pair in _still_to_post(device)[:4])
    for at, later in list(pairs)[:MOST_PAIRS]:
        post = Op(program, later).name
        start = hlo.halves(program, at)[0]
        move_wait: Call = ("with_control_edge", (post, Op(program, at).name))
        if hlo.opcode(program, later) not in opcodes.STARTS or hlo.opcode(program, start) not in opcodes.STARTS:
            yield (move_wait,)
            continue
        # If the later transfer follows this one by a token, it must first be given this one's place in the chain.
        token = _token_of(program, start)
        take_over: Change = () if token == _token_of(program, later) else (("with_token", (post, token)),)
        done = Op(program, hlo.halves(program, later)[-1]).name
        yield *take_over, ("with_token", (Op(program, start).name, done))
        yield (move_wait,)
        if take_over:
            yield *take_over, move_wait


def _still_to_post(device: Device) -> Sequence[tuple[int, int]]:
    """Pairs of where a blocked device stands, and a move of the same computation that it has yet to make."""
    if not device.blocked:
        return []
    setting = device.setting
    places = [*(frame.caller for frame in device.frames[1:]), device.blocked.op]
    return [
        (at, op)
        for frame, at in zip(reversed(device.frames), reversed(places))
        for op in frame.unfinished()
        if op != at and setting.talks[op] and not setting.opcodes[op].endswith("-done")
    ]


def _token_of(program: Program, start: int) -> str | None:
    """None for a fresh one."""
    token = hlo.operands(program, start)[-1]
    is_fresh = hlo.opcode(program, token) == "after-all" and not hlo.operands(program, token)
    return None if is_fresh else Op(program, token).name


def changed(program: Program, change: Change) -> Program:
    for method, arguments in change:
        program = getattr(program, method)(*arguments)
    return program


def in_words(change: Change) -> str:
    words = []
    for method, (first, second) in change:
        if method == "with_control_edge":
            words.append(f"move the wait at {second} below {first}, with a control edge")
        else:
            words.append(f"give {first} a fresh token" if second is None else f"give {first} the token of {second}")
    return ", and ".join(words)
