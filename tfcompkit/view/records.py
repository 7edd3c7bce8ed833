"""The work done in a workbench as JSON, and back. A record names edits and steps; nothing in it is run as code."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from tfcompkit.formats import overlay
from tfcompkit.ir import queries
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.program import Program
from tfcompkit.ir.syntax import Raw
from tfcompkit.ir.views import Op, Value
from tfcompkit.systems.execution.run import Pick
from tfcompkit.view.edit import METHODS, TEXT_EDITS, Edit
from tfcompkit.view.exploration import Choices, Exploration
from tfcompkit.view.player import Setup
from tfcompkit.view.scene import found_by_key, key_of

MOST_PICKS = 10_000  # in all the schedules of a record, of which those nearest to the present step come first
UNREADABLE = (ValueError, TypeError, LookupError, AttributeError, RecursionError)  # what a damaged record leads to


class Work(NamedTuple):
    """`steps` has the edits of each step that Undo takes back, and the first `at` of them are in force.

    `choices` has for each step those that differ from what the workbench was opened with.
    """

    steps: list[Any]
    at: int
    choices: list[Any]

    @property
    def edits(self) -> list[Any]:
        """The steps in force that change the program."""
        return [step for step in self.steps[: self.at] if step != []]


class Record(NamedTuple):
    place: str  # which workbench of its cell, or which module of a dump
    start: str  # the fingerprint of the program that the work began on
    work: Work

    def to_json(self) -> str:
        return json.dumps({"place": self.place, "start": self.start, **self.work._asdict()})

    @staticmethod
    def from_json(text: str) -> "Record":
        fields = json.loads(text)
        work = (
            _work_of_first_release(fields) if "schedule" in fields else Work(*(fields[name] for name in Work._fields))
        )
        return Record(fields["place"], fields["start"], work)


def _work_of_first_release(fields: Mapping[str, Any]) -> Work:
    """It has one schedule and one capacity, outside the history. They become its latest step."""
    steps = list(fields["steps"])
    at = fields["at"]
    run = {"picked": fields["schedule"], "at": fields["run_at"]} if fields["schedule"] else {}
    if fields["capacity"] or not (run or steps):
        run["capacity"] = fields["capacity"]
    if run:
        steps.insert(at, [])
        at += 1
    return Work(steps, at, [{"run": run} if number >= at else {} for number in range(1, len(steps) + 1)])


@queries.per_program
def fingerprint(program: Program) -> str:
    """Of the ops, their attributes, wiring and facts. It is far quicker to make than the program's text."""
    structure = program.structure
    lineage = structure.lineage
    digest = hashlib.sha256(structure.uses.tobytes() + structure.ops.type.tobytes() + program.attribute_sets.tobytes())
    names = [*map(lineage.names.__getitem__, structure.ops.id.tolist())]
    types = [lineage.op_types[number] for number in np.unique(structure.ops.type).tolist()]
    attributes = [lineage.attributes[number].texts for number in np.unique(program.attribute_sets).tolist()]
    digest.update(ascii([names, types, attributes, overlay.of_ops(program), overlay.of_module(program)]).encode())
    return digest.hexdigest()[:16]


def _to_data(value: object) -> object:
    if isinstance(value, Op | Value):
        return {"key": key_of(value)}
    if isinstance(value, Raw):
        return {"raw": str(value)}
    if isinstance(value, Mapping):
        return {"dict": {name: _to_data(item) for name, item in value.items()}}
    if isinstance(value, list | tuple):
        return [*map(_to_data, value)]
    return value


def _from_data(data: Any, program: Program) -> Any:
    match data:
        case {"key": key}:
            thing = found_by_key(program, key)
            if thing is None:
                raise InputError(f"the program has no {key.rpartition(':')[2]}")
            return thing
        case {"raw": text}:
            return Raw(text)
        case {"dict": items}:
            return {name: _from_data(item, program) for name, item in items.items()}
        case [*items]:
            return [_from_data(item, program) for item in items]
    return data


def _edit(data: Any, program: Program) -> Edit:
    method, arguments, keywords = _from_data(data, program)
    if method not in (*TEXT_EDITS, *METHODS):
        raise InputError(f"{method!r} is not an edit")
    return Edit(method, tuple(arguments), keywords)


def _differences(setup: Setup, start: Setup) -> dict[str, Any]:
    """Where a run stands matters only along with steps that were picked."""
    found = {name: value for name, value in setup._asdict().items() if name != "at" and value != getattr(start, name)}
    return found | {"at": setup.at} if "picked" in found else found


def _setup(differences: Mapping[str, Any], start: Setup) -> Setup:
    setup = start._replace(**differences)
    picked = tuple(Pick(*pick) for pick in setup.picked)
    numbers = [setup.capacity or 0, setup.at or 0, *(number for pick in picked for number in pick[1:])]
    if not all(type(number) is int and number >= 0 for number in numbers):
        raise InputError("the stored run is damaged")
    typed = {field: str(text) for field, text in setup.typed.items()}
    return setup._replace(typed=typed, picked=picked)


def _stored_choices(exploration: Exploration) -> list[Any]:
    start, *later = [
        exploration.choices if number == exploration.at else version.choices
        for number, version in enumerate(exploration.history)
    ]
    stored: list[Any] = [
        {"run": _differences(run, start.run), "partition": _differences(partition, start.partition), "gates": gates}
        for run, partition, gates in later
    ]
    room = MOST_PICKS
    for number in sorted(range(len(stored)), key=lambda number: abs(number + 1 - exploration.at)):
        for setup in (stored[number]["run"], stored[number]["partition"]):
            if len(setup.get("picked", ())) > room:
                del setup["picked"]
            room -= len(setup.get("picked", ()))
    return [{part: data for part, data in choices.items() if data} for choices in stored]


def work_of(exploration: Exploration) -> Work:
    steps = [[*map(_to_data, version.edits)] for version in exploration.history[1:]]
    return Work(steps, exploration.at, _stored_choices(exploration))


def redo_step(exploration: Exploration, step: Any) -> None:
    try:
        exploration.apply([_edit(data, exploration.program) for data in step])
    except InputError:
        raise
    except UNREADABLE:
        raise InputError("the stored edit is damaged") from None


def restore(exploration: Exploration, work: Work) -> None:
    """Bring an exploration that has not been touched to where the work was left, with its undo and redo."""
    start = exploration.choices
    for step, choices in zip(work.steps, work.choices, strict=True):
        redo_step(exploration, step)
        run = _setup(choices.get("run", {}), start.run)
        partition = _setup(choices.get("partition", {}), start.partition)
        exploration.adopt(Choices(run, partition, choices.get("gates", {})))
    exploration.go_to(work.at)
    exploration.previous = None
