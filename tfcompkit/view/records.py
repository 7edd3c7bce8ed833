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
from tfcompkit.view.edit import TEXT_EDITS, Edit
from tfcompkit.view.exploration import Exploration
from tfcompkit.view.scene import found_by_key, key_of

MOST_PICKS = 5_000  # a longer schedule was shuffled or found by a search, and not picked by hand
UNREADABLE = (ValueError, TypeError, LookupError, AttributeError, RecursionError)  # what a damaged record leads to


class Work(NamedTuple):
    """`steps` has the edits of each step that Undo takes back, and the first `at` of them are in force."""

    steps: list[Any]
    at: int
    schedule: list[Any]  # of the Run view
    run_at: int
    capacity: int


class Record(NamedTuple):
    place: str  # which workbench of its cell, or which module of a dump
    start: str  # the fingerprint of the program that the work began on
    work: Work

    def to_json(self) -> str:
        return json.dumps({"place": self.place, "start": self.start, **self.work._asdict()})

    @staticmethod
    def from_json(text: str) -> "Record":
        fields = json.loads(text)
        return Record(fields["place"], fields["start"], Work(*(fields[name] for name in Work._fields)))


@queries.per_program
def fingerprint(program: Program) -> str:
    """Of the ops, their attributes, wiring and facts. It is far quicker to make than the program's text."""
    structure = program.structure
    lineage = structure.lineage
    digest = hashlib.sha256(structure.uses.tobytes() + structure.ops.type.tobytes() + program.attribute_sets.tobytes())
    names = [lineage.names[op_id] for op_id in structure.ops.id.tolist()]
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
    if method not in TEXT_EDITS and not (method.startswith("with") and hasattr(program, method)):
        raise InputError(f"{method!r} is not an edit")
    return Edit(method, tuple(arguments), keywords)


def work_of(exploration: Exploration) -> Work:
    player = exploration.player
    steps = [[*map(_to_data, version.edits)] for version in exploration.history[1:]]
    schedule = [[*pick] for pick in player.picked] if len(player.picked) <= MOST_PICKS else []
    run_at = len(player.now or ()) if schedule else 0
    return Work(steps, exploration.at, schedule, run_at, player.options.get("capacity", 0))


def redo_step(exploration: Exploration, step: Any) -> None:
    try:
        exploration.apply([_edit(data, exploration.program) for data in step])
    except InputError:
        raise
    except UNREADABLE:
        raise InputError("the stored edit is damaged") from None


def restore(exploration: Exploration, work: Work) -> None:
    """Bring an exploration that has not been touched to where the work was left, with its undo and redo."""
    for step in work.steps:
        redo_step(exploration, step)
    exploration.go_to(work.at)
    exploration.previous = None
    if work[2:] != work_of(exploration)[2:]:
        schedule = [Pick(*pick) for pick in work.schedule]
        exploration.player.resume(exploration.program, schedule, work.run_at, work.capacity)
