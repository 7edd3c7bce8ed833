"""The workbench's Run view: where the run stands, and what can be done to it."""

import random
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from tfcompkit.explain.why import listed
from tfcompkit.ir.errors import InputError, one_of
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.execution.options import Options
from tfcompkit.systems.execution.run import Pick, Run, run
from tfcompkit.systems.execution.search import Search, search
from tfcompkit.systems.execution.values import shown
from tfcompkit.view import run_words, svg
from tfcompkit.view.edit import Edit, whole_number
from tfcompkit.view.inspector import section
from tfcompkit.view.recipes import variable_of
from tfcompkit.view.run_fields import Field, fields_of, with_typed
from tfcompkit.view.timeline import Timeline
from tfcompkit.view.typed_values import as_code

SEARCH_SECONDS = 5.0  # a button cannot be interrupted
MOST_OPS = 200_000
MOST_FIELDS = 100


class Setup(NamedTuple):
    """What the user has chosen for a run. After the `picked` steps it goes on as written."""

    typed: Mapping[str, str] = {}  # by the id of the field
    capacity: int | None = None
    picked: Sequence[Pick] = ()
    at: int | None = None  # the steps taken, or None for all

    def is_like(self, other: "Setup") -> bool:
        """Whether it is the same run, wherever that stands."""
        return self._replace(at=None) == other._replace(at=None)


class Player:
    """`whole` is a run to its end, and `now` is that after some steps. `options` are those that it was opened with."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.options: Mapping[str, Any] = {"max_steps": MOST_OPS}
        if program.dialect == "tf":
            self.options = {**self.options, "compute": "control"}
        self.setup = Setup()
        self.fields: list[Field] = []
        self.refusal = ""
        self.found: Search | None = None
        self.whole: Run | None = None
        self.now: Run | None = None

    def show(self, given: Run) -> None:
        self.options = given.options
        self.fields = fields_of(self.program, self.options)
        self.whole = given.finish()
        is_as_written = self.whole.schedule == given.at(0).finish().schedule
        self.setup = Setup(picked=() if is_as_written else tuple(given.schedule))
        self._stand_at(given)

    def adopt(self, setup: Setup) -> None:
        """The run is made when it is next shown."""
        if setup != self.setup:
            self.setup = setup
            self.refusal = ""
            self.found = self.whole = self.now = None

    def follow(self, program: Program) -> None:
        """After an edit, keep as many of the picked steps as still can be taken."""
        if program is self.program and (self.whole or self.refusal):
            return
        self.program = program
        self.found = self.whole = self.now = None
        try:
            self._rerun(self.setup, pauses=True)
        except InputError as error:
            self.refusal = error.message

    def _rerun(self, setup: Setup, pauses: bool = False) -> None:
        """If it `pauses`, it stands at the first picked step that can no longer be taken."""
        self.fields = fields_of(self.program, self.options)
        options = with_typed(self.options, self.fields, setup.typed)
        if setup.capacity is not None:
            options["capacity"] = setup.capacity
        try:
            begun = _as_far_as_possible(self.program, setup.picked, options)
            self.whole = begun.finish()
        except InputError:  # such as for an op that cannot be computed
            begun = _as_far_as_possible(self.program, setup.picked, options | {"compute": "control"})
            self.whole = begun.finish()
        self.setup = setup._replace(picked=tuple(begun.schedule))
        self.refusal = ""
        self.found = None
        steps = len(self.whole) if setup.at is None else min(setup.at, len(self.whole))
        if pauses and len(begun) < len(setup.picked):
            steps = min(steps, len(begun))
        self._stand_at(self.whole if steps == len(self.whole) else self.whole.at(steps))

    def _stand_at(self, now: Run) -> None:
        """A run that has ended stays at its end through edits, so that its verdict can be watched."""
        self.now = now
        self.setup = self.setup._replace(at=len(now) if now.verdict == "paused" else None)

    def _take(self, picked: Run, whole: Run) -> None:
        self.whole = whole
        self.setup = self.setup._replace(picked=tuple(picked.schedule))
        self._stand_at(picked)

    def _set_capacity(self, text: str) -> None:
        capacity = whole_number(text)
        if capacity < 0:
            raise InputError("a channel's capacity cannot be below 0")
        self.adopt(self.setup._replace(capacity=capacity))
        self.follow(self.program)

    def _give(self, field: str, text: str) -> None:
        """A value that the run cannot take is refused. An empty text takes the value back."""
        one_of(field, [one.id for one in self.fields], "an input or a variable")
        others = {key: old for key, old in self.setup.typed.items() if key != field}
        if text.strip():
            self._rerun(self.setup._replace(typed=others | {field: text.strip()}))
        else:
            self.adopt(self.setup._replace(typed=others))
            self.follow(self.program)

    def _empty_fields(self) -> list[Field]:
        return [field for field in self.fields if field.preset is None and field.id not in self.setup.typed]

    def _give_samples(self) -> None:
        """Where no shape is stated, a single number is tried. If the run then fails, that guess is to blame."""
        setup = self.setup
        empty = self._empty_fields()
        for fields in (empty, [field for field in empty if field.has_shape]):
            self._rerun(setup._replace(typed={**setup.typed, **{field.id: field.sample for field in fields}}))
            if self.whole and self.whole.verdict != "fails":
                break
        if self.setup.typed == setup.typed:
            raise InputError(f"no shape is stated for {listed(field.name for field in empty)}, so there is no sample")

    def act(self, name: str, value: Any = None) -> list[Edit]:
        """Return the edits to make, if the action is one."""
        if name == "capacity":
            self._set_capacity(value)
        elif name == "give":
            self._give(*value)
        elif name == "samples":
            self._give_samples()
        if not self.whole or not self.now:
            return []
        if name == "go":
            base = self.now if value >= len(self.now) and self.now.was_taken_back else self.whole
            self._stand_at(base.at(min(max(value, 0), len(self.whole))))
        elif name == "end":
            self._stand_at(self.whole)
        elif name == "pick" and value < len(self.now.ready):
            taken = self.now.pick(self.now.ready[value])
            self._take(taken, taken.finish())
        elif name == "written":
            self.whole = self.whole.at(0).finish()
            self.setup = self.setup._replace(picked=())
            self._stand_at(self.whole)
        elif name == "shuffle":
            shuffled = self.whole.at(0).finish(random.randrange(2**32))
            self._take(shuffled, shuffled)
        elif name == "search":
            self.found = search(self.program, progress=_deadline(), **self.whole.options)
        elif name == "outcome" and self.found:
            outcome = self.found.outcome(value)
            self._take(outcome, outcome)
        elif name == "remedy" and self.now.remedy:
            return [Edit(method, arguments) for method, arguments in self.now.remedy.calls]
        return []

    def code(self, runnable: str) -> str:
        """An expression that gives `now`."""
        if not self.whole or not self.now:
            return f"None  # it cannot be run: {self.refusal!r}"
        usual = vars(Options())
        options = {
            name: (variable_of(value) if name in ("inputs", "variables", "host", "ops") else None) or as_code(value)
            for name, value in self.whole.options.items()
            if type(value) is not type(usual[name]) or value != usual[name]
        }
        call = ", ".join([runnable, *(f"{name}={text}" for name, text in options.items())])
        if self.setup.picked:
            code = f"tk.run({call}, schedule={list(self.setup.picked)}).finish()"
        else:
            code = f"tk.run({call})"
        return f"{code}.at({len(self.now)})" if len(self.now) < len(self.whole) else code

    def drawing(self, keys: Sequence[str]) -> svg.Drawing:
        """The timeline so far, with room for all of it, so that nothing moves while stepping."""
        if not self.now or not self.whole:
            return svg.Drawing("", 100.0, 100.0, [])
        drawn = Timeline(self.now, self.whole, frozenset(keys)).drawing()
        at_the_end = Timeline(self.whole, self.whole).drawing() if self.now is not self.whole else drawn
        return drawn._replace(width=max(drawn.width, at_the_end.width), height=max(drawn.height, at_the_end.height))

    def bar(self) -> dict[str, Any]:
        capacity = self.options.get("capacity", 0) if self.setup.capacity is None else self.setup.capacity
        return {
            "at": len(self.now or ()),
            "count": len(self.whole or ()),
            "written": not self.setup.picked,
            "capacity": capacity if self.program.dialect == "hlo" else None,
            "fields": [self._field(field) for field in self.fields[:MOST_FIELDS]],
            "unlisted": len(self.fields[MOST_FIELDS:]),
            "samples": bool(self._empty_fields()),
            "needed": bool(self.whole and self.whole.is_open),
        }

    def _field(self, field: Field) -> dict[str, str]:
        hint = (field.type or field.kind) if field.preset is None else shown(field.preset)
        text = self.setup.typed.get(field.id, "")
        return {"id": field.id, "name": field.name, "kind": field.kind, "type": field.type, "text": text, "hint": hint}

    def sections(self) -> list[dict[str, Any]]:
        if not self.now:
            return [section("Run", f"This cannot be run here: {self.refusal}", [])]
        verdict = run_words.verdict(self.now)
        return [run_words.outcomes(self.found), verdict] if self.found else [verdict]

    def values(self) -> list[tuple[str, str]]:
        return run_words.values(self.now) if self.now else []

    def focus(self) -> list[Op]:
        return [event.op for event in self.now.events if event.step == len(self.now)][:1] if self.now else []


def _as_far_as_possible(program: Program, picks: Sequence[Pick], options: Mapping[str, Any]) -> Run:
    """The run after the picks, or up to the first that cannot be taken."""
    with suppress(InputError):
        begun = run(program, schedule=picks, **options)
        if len(begun) == len(picks):
            return begun
    begun = run(program, schedule=[], **options)
    for pick in picks:
        if pick not in begun.ready:
            break
        begun = begun.pick(pick)
    return begun


def _deadline() -> Any:
    end = time.monotonic() + SEARCH_SECONDS

    def check(*_: int) -> None:
        if time.monotonic() > end:
            raise KeyboardInterrupt

    return check
