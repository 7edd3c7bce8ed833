"""A cure for a deadlock. The machine that is stuck proposes edits, and each is tried by running it."""

from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from tfcompkit.explain.why import listed
from tfcompkit.ir.errors import InputError, printable
from tfcompkit.ir.program import Program
from tfcompkit.systems.execution import verdicts
from tfcompkit.systems.execution.machine import Call, Change, Machine
from tfcompkit.systems.execution.options import Options
from tfcompkit.systems.execution.schedules import Schedules

MOST_TRIES = 40
MOST_CHANGES = 3  # in one remedy
MOST_STATES = 300  # in the search that checks one try
MOST_WORK = 1_000_000  # ops carried out, over all tries
SEARCH_WEIGHT = 20  # a search counts as so many runs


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


def find_remedy(first: Machine, stuck: Machine) -> Remedy | None:
    """One after which no order is found to hang, if there is one. Else one that at least cures the order as written."""
    host = {key: None if callable(given) else given for key, given in first.options.host.items()}
    options = replace(first.options, host=host)  # a trial must not call the user's callbacks
    found = _try_changes(stuck, options, any_order=True)
    if found or first.as_written().verdict() == "runs":
        return found
    found = _try_changes(stuck, options, any_order=False)
    return found._replace(text=f"{found.text}. Another order may still hang") if found else None


def _try_changes(stuck: Machine, options: Options, any_order: bool) -> Remedy | None:
    """Breadth first: a change that leads to another deadlock is followed up."""
    pending: list[tuple[Machine, list[Change]]] = [(stuck, [])]
    tries = 0
    work = 0
    for machine, earlier in pending:
        for change in machine.changes():
            tries += 1
            if tries > MOST_TRIES or work > MOST_WORK:
                return None
            try:
                program = changed(machine.program, change)
                worst, is_sure = _worst(type(stuck)(program, options), any_order)
            except InputError:
                continue
            work += worst.work * (1 + SEARCH_WEIGHT if any_order else 1)
            made = [*earlier, change]
            if worst.verdict() == "runs":
                text = "; then ".join(map(in_words, made))
                return Remedy(text if is_sure else f"{text}. Not every order was tried", program, tuple(chain(*made)))
            if worst.verdict() == "deadlocks" and len(made) < MOST_CHANGES:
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


def changed(program: Program, change: Change) -> Program:
    for method, arguments in change:
        program = getattr(program, method)(*arguments)
    return program


def in_words(change: Change) -> str:
    cut = [ends for method, ends in change if method == "without_control_edge"]
    if cut:
        method, (first, second) = change[-1]
        if method == "with_control_edge":
            return f"start {first} before {second}, with a control edge, and no longer after it"
        return f"let {listed(after for _, after in cut)} no longer wait for {first}"
    words = []
    for method, (first, second) in change:
        if method == "with_control_edge":
            words.append(f"move the wait at {second} below {first}, with a control edge")
        else:
            words.append(f"give {first} a fresh token" if second is None else f"give {first} the token of {second}")
    return ", and ".join(words)
