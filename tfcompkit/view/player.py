"""The workbench's Run view: where the run stands, what can be done to it, and what is said about it."""

import random
import time
from contextlib import suppress
from typing import Any

from tfcompkit.explain.why import counted
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.execution import gaps
from tfcompkit.systems.execution.run import Pick, Run, run
from tfcompkit.systems.execution.search import Search, search
from tfcompkit.systems.execution.values import shown
from tfcompkit.view.edit import Edit, whole_number
from tfcompkit.view.inspector import entry, link, section

SEARCH_SECONDS = 5.0  # a button cannot be interrupted
MOST_OPS = 200_000
NOT_BEGUN = "Nothing has happened yet. Click a ready op to be the scheduler."


class Player:
    """`whole` is a run to its end, and `now` is that after some steps. The first `picked` steps were not as written."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.options: dict[str, Any] = {"max_steps": MOST_OPS}
        if program.dialect == "tf":
            self.options["compute"] = "control"
        self.picked: list[Pick] = []
        self.refusal = ""
        self.found: Search | None = None
        self.whole: Run | None = None
        self.now: Run | None = None

    def show(self, given: Run) -> None:
        self.now = given
        self.whole = given.finish()
        is_as_written = self.whole.schedule == given.at(0).finish().schedule
        self.picked = [] if is_as_written else given.schedule

    def follow(self, program: Program) -> None:
        """After an edit, keep as many of the picked steps as still can be taken."""
        if program is self.program and (self.whole or self.refusal):
            return
        at_end = self.now is None or (self.now.verdict != "paused" and not self.picked)
        steps = len(self.now or ())
        self.program = program
        self.found = self.whole = self.now = None
        for options in (self.options, self.options | {"compute": "control"}):
            try:
                self._rerun(options, steps, at_end)
                return
            except InputError as error:
                self.refusal = error.message

    def resume(self, program: Program, schedule: list[Pick], steps: int, capacity: int) -> None:
        """Take up a run that was left after so many steps of this schedule."""
        if program.dialect == "hlo":
            self.options["capacity"] = capacity
        self.program = program
        self.picked = schedule
        with suppress(InputError):  # `follow` will say why it cannot be run
            self.whole = self.now = None
            self._rerun(self.options, len(schedule), at_end=True)
            if schedule and self.whole:
                self.now = self.whole.at(min(steps, len(self.whole)))

    def _rerun(self, options: dict[str, Any], steps: int, at_end: bool) -> None:
        begun = run(self.program, schedule=[], **options)
        for pick in self.picked[:steps]:
            if pick not in begun.ready:
                steps = len(begun)
                break
            begun = begun.pick(pick)
        self.whole = begun.finish()
        self.picked = begun.schedule
        self.options = options
        self.refusal = ""
        self.now = self.whole if at_end else self.whole.at(min(steps, len(self.whole)))

    def act(self, name: str, value: Any = None) -> list[Edit]:
        """Return the edits to make, if the action is one."""
        if name == "capacity":
            capacity = whole_number(value)
            if capacity < 0:
                raise InputError("a channel's capacity cannot be below 0")
            self.options["capacity"] = capacity
            self.whole = None
            self.refusal = ""
            self.follow(self.program)
        if not self.whole or not self.now:
            return []
        if name == "go":
            base = self.now if value >= len(self.now) and self.now.was_taken_back else self.whole
            self.now = base.at(min(max(value, 0), len(self.whole)))
        elif name == "pick" and value < len(self.now.ready):
            taken = self.now.pick(self.now.ready[value])
            self.picked = taken.schedule
            self.whole = taken.finish()
            self.now = self.whole.at(len(taken))
        elif name == "written":
            self.now = self.whole = self.whole.at(0).finish()
            self.picked = []
        elif name == "shuffle":
            self.now = self.whole = self.whole.at(0).finish(random.randrange(2**32))
            self.picked = self.whole.schedule
        elif name == "search":
            self.found = search(self.program, progress=_deadline(), **self.options)
        elif name == "outcome" and self.found:
            self.now = self.whole = self.found.outcome(value)
            self.picked = self.whole.schedule
        elif name == "remedy" and self.now.remedy:
            return [Edit(method, arguments) for method, arguments in self.now.remedy.calls]
        return []

    def bar(self) -> dict[str, Any]:
        capacity = self.options.get("capacity", 0) if self.program.dialect == "hlo" else None
        return {
            "at": len(self.now or ()),
            "count": len(self.whole or ()),
            "written": not self.picked,
            "capacity": capacity,
        }

    def sections(self) -> list[dict[str, Any]]:
        if not self.now:
            return [section("Run", f"This cannot be run here: {self.refusal}", [])]
        found = [_verdict(self.now)]
        if self.found:
            outcomes = [entry(line, act=["outcome", n]) for n, line in enumerate(self.found.lines(12))]
            found.insert(0, section("Search", _search_words(self.found), outcomes))
        return found

    def values(self) -> list[tuple[str, str]]:
        now = self.now
        if not now:
            return []
        flying = [f"{event.op} of {now.devices[event.device]}: {shown(event.value)}" for event in now.in_flight]
        if len(flying) > 8:
            flying[8:] = [f"and {counted(len(flying) - 8, 'other')}"]
        found = [("In flight", "\n".join(flying))] if flying else []
        found += [(name, shown(value)) for name, value in list(now.state.items())[:12]]
        results = now.lines()[: len(now.devices) if now.program.dialect == "hlo" else bool(now.results)]
        if now.verdict == "runs" and results:
            found.append(("Result", "\n".join(results[:16])))
        return found

    def focus(self) -> list[Op]:
        return [event.op for event in self.now.events if event.step == len(self.now)][:1] if self.now else []


def _verdict(now: Run) -> dict[str, Any]:
    why = now.why()
    steps = [entry("Apply this remedy", act=["remedy"])] if now.remedy else []
    steps += [link(*step) for step in why.steps]
    steps += [link(hazard.message, hazard.op) for hazard in now.warnings]
    title = "Verdict"
    summary = why.summary
    if now.verdict == "paused":
        title = f"Step {len(now)}"
        last = [repr(event).partition(". ")[2] for event in now.events if event.step == len(now)]
        summary = "; ".join(last[:3]) + "." if last else NOT_BEGUN
    return section(title, summary[0].upper() + summary[1:], steps)


def _search_words(found: Search) -> str:
    summary = found.summary.replace("it was interrupted", "its time here was up; tfcompkit.search goes on")
    sentences = [f"{summary[0].upper()}{summary[1:]}.", *gaps.advice(found.missing)]
    if found.missing.keys() - {"unknown"}:
        sentences.append("To use such options here, explore a run: tfcompkit.explore(tfcompkit.run(program, ...)).")
    return " ".join(sentences)


def _deadline() -> Any:
    end = time.monotonic() + SEARCH_SECONDS

    def check(*_: int) -> None:
        if time.monotonic() > end:
            raise KeyboardInterrupt

    return check
