"""A cure for a deadlock, found by trying edits and running the result."""

from dataclasses import replace
from typing import NamedTuple

from tfcompkit.ir.errors import InputError, printable
from tfcompkit.ir.program import Program
from tfcompkit.systems.execution.hlo.machine import HloMachine
from tfcompkit.systems.execution.hlo.remedies import Call, Change, changes
from tfcompkit.systems.execution.machine import Machine, Options
from tfcompkit.systems.execution.search import Search

MOST_TRIES, MOST_EDITS, MOST_STATES = 40, 3, 300
SEARCH_WEIGHT = 20  # a search counts as so many runs
MOST_WORK = 1_000_000  # ops carried out, over all tries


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


def _as_written(first: Machine) -> Machine:
    machine = first.copy()
    while move := machine.written():
        machine.do(move)
    return machine


def _backwards(first: Machine) -> Machine:
    """Always the last ready op of the text: the order that is most likely to wait too early."""
    machine = first.copy()
    while moves := machine.moves():
        machine.do(max(moves, key=lambda move: move.op))
    return machine


def _worst(first: Machine, any_order: bool) -> tuple[Machine, bool]:
    """A run that does not end well, if one is found. Otherwise one that does, and whether all orders were tried."""
    machine = _as_written(first)
    if machine.verdict() != "runs" or not any_order:
        return machine, False
    search = Search(first, min(MOST_STATES, MOST_WORK // 10 // max(machine.work, 1)))
    others = [*(found for found, _ in search._in_order), *([] if search.deadlock_free else [_backwards(first)])]
    return next((found for found in others if found.verdict() == "deadlocks"), machine), search.deadlock_free


def _silenced(options: Options) -> Options:
    """A trial must not call the user's callbacks."""
    return replace(options, host={key: None if callable(given) else given for key, given in options.host.items()})


def find(first: Machine, stuck: Machine) -> Remedy | None:
    """One after which no order is found to hang, if there is one. Else one that at least cures the order as written."""
    if not isinstance(stuck, HloMachine):
        return None
    found = _find(stuck, _silenced(first.options), any_order=True)
    if found or _as_written(first).verdict() == "runs" or not (found := _find(stuck, _silenced(first.options), False)):
        return found
    return found._replace(text=f"{found.text}. Another order may still hang")


def _find(stuck: HloMachine, options: Options, any_order: bool) -> Remedy | None:
    pending, tries, work = [(stuck, list[Change]())], 0, 0
    for machine, made in pending:
        for change in changes(machine):
            if (tries := tries + 1) > MOST_TRIES or work > MOST_WORK:
                return None
            program = machine.program
            try:
                for method, arguments in change.calls:
                    program = getattr(program, method)(*arguments)
                worst, is_sure = _worst(HloMachine(program, options), any_order)
            except InputError:
                continue
            work += worst.work * (1 + any_order * SEARCH_WEIGHT)
            if worst.verdict() == "runs":
                steps = [*made, change]
                text = "; then ".join(step.text for step in steps) + ". Not every order was tried" * (
                    any_order and not is_sure
                )
                return Remedy(text, program, tuple(call for step in steps for call in step.calls))
            if isinstance(worst, HloMachine) and worst.verdict() == "deadlocks" and len(made) + 1 < MOST_EDITS:
                pending.append((worst, [*made, change]))
    return None
