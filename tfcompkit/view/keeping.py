"""Keeping a workbench's edits in its notebook.

The page writes records into the metadata of the cell that made the workbench, so they are saved with the notebook
and outlast its outputs. JupyterLab sends that metadata along whenever the cell is run, and so they come back.
"""

import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from IPython.core.getipython import get_ipython

from tfcompkit.explain.why import counted
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.program import Program
from tfcompkit.view import records
from tfcompkit.view.dump_steps import DumpSteps
from tfcompkit.view.exploration import Exploration
from tfcompkit.view.records import UNREADABLE, Record, Work, fingerprint

MOST_CHARACTERS = 2_000_000  # of one cell's records, which travel in one message each time that it is run


@dataclass
class Cell:
    """One run of a notebook's cell. Its `id` is empty if no notebook has named one."""

    id: str = ""
    stored: dict[str, str] = field(default_factory=dict)  # records as JSON, by the time when each was begun
    workbenches: int = 0

    def records(self) -> dict[str, Record]:
        """Newest first. One that cannot be read stays in the notebook as it is."""
        found = {}
        for name in sorted(self.stored, reverse=True):
            with suppress(*UNREADABLE):
                found[name] = Record.from_json(self.stored[name])
        return found


_running: dict[str, Cell] = {}  # by the request to run it


def running_cell() -> Cell:
    kernel = getattr(get_ipython(), "kernel", None)
    request = kernel.get_parent() if kernel else {}
    metadata = request.get("metadata", {})
    if "cellId" not in metadata:
        return Cell()
    number = request["header"]["msg_id"]
    if number not in _running:
        stored = metadata.get("tfcompkit")
        _running.clear()
        _running[number] = Cell(metadata["cellId"], dict(stored) if isinstance(stored, dict) else {})
    return _running[number]


@dataclass
class Slot:
    """Where the work on one starting program is kept."""

    name: str
    place: str
    start: str  # the program's fingerprint, made at once so that the first edit need not wait for it
    untouched: Work


class Keeper:
    """Work on the same program in the same place comes back by itself. Other work of that place is offered."""

    def __init__(self, cell: Cell, place: str | None = None) -> None:
        cell.workbenches += 1
        self.cell = cell
        self.place = place or str(cell.workbenches)
        self.warning = ""
        self._notes: dict[Program, str] = {}  # each is shown while its version is
        self._slots: dict[Program, Slot] = {}
        self._written: dict[str, str | None] = {}  # None takes a record out of the notebook

    def welcome(self, exploration: Exploration) -> None:
        """Restore the work on a program when it is first seen."""
        start = exploration.history[0].program
        if start not in self._slots:
            self._slots[start] = self._opened(exploration)

    def keep(self, exploration: Exploration) -> dict[str, Any]:
        """Record the work. Return what the page is to write into the cell, and to say about that."""
        slot = self._slots[exploration.history[0].program]
        work = records.work_of(exploration)
        if work != slot.untouched:
            self._write(slot.name, Record(slot.place, slot.start, work).to_json())
        elif slot.name in self.cell.stored:
            self._write(slot.name, None)
        offered = self._offered(exploration)
        offer = f"This cell holds {counted(len(offered[1]), 'edit')} of an earlier program." if offered else ""
        note = self.warning or self._notes.get(exploration.program, "")
        return {"cell": self.cell.id, "records": dict(self._written), "note": note, "offer": offer}

    def _opened(self, exploration: Exploration) -> Slot:
        passes = exploration.passes
        place = f"{self.place}: {passes.module_name}" if isinstance(passes, DumpSteps) else self.place
        slot = Slot(str(time.time_ns()), place, fingerprint(exploration.program), records.work_of(exploration))
        for name, record in self.cell.records().items():
            if record.place == place and record.start == slot.start:
                trial = exploration.copy()
                with suppress(*UNREADABLE):  # then it is offered, and can be taken as far as it goes
                    records.restore(trial, record.work)
                    vars(exploration).update(vars(trial))
                    self._notes[exploration.program] = _came_back(record.work)
                    return replace(slot, name=name)
        return slot

    def _write(self, name: str, text: str | None) -> None:
        others = sum(len(str(other)) for key, other in self.cell.stored.items() if key != name)
        if text and others + len(text) > MOST_CHARACTERS:
            self.warning = (
                f"The latest edits are not kept in the notebook, which holds {MOST_CHARACTERS // 10**6} MB of them "
                "for a cell. Keep them with tk.save(workbench.program, path)."
            )
            return
        self.warning = ""
        self._written[name] = text
        if text:
            self.cell.stored[name] = text
        else:
            del self.cell.stored[name]

    def _offered(self, exploration: Exploration) -> tuple[str, list[Any]] | None:
        """The edits that were made here to a program that has since changed, or to this one elsewhere in the cell."""
        slot = self._slots[exploration.history[0].program]
        own = {other.name for other in self._slots.values()}
        for name, record in self.cell.records().items():
            if name not in own and (record.place == slot.place or record.start == slot.start):
                with suppress(*UNREADABLE):
                    if steps := record.work.edits:
                        return name, steps
        return None

    def take_offer(self, exploration: Exploration) -> None:
        """Make each edit that still fits. The old record goes only if all did."""
        name, steps = self._offered(exploration) or ("", [])
        refusals = []
        for step in steps:
            try:
                records.redo_step(exploration, step)
            except InputError as error:
                refusals.append(error.message)
        if refusals:
            share = f"{len(refusals)} of {counted(len(steps), 'edit')}"
            self._notes[exploration.program] = f"{share} cannot be made here: {refusals[0]}."
        elif name:
            self._write(name, None)

    def discard_offer(self, exploration: Exploration) -> None:
        if offered := self._offered(exploration):
            self._write(offered[0], None)


def _came_back(work: Work) -> str:
    if work.edits:
        return f"{counted(len(work.edits), 'edit')} came back from the notebook. Reset goes to the start."
    if not work.at:
        return ""
    is_schedule = any("picked" in data for data in work.choices[work.at - 1].values())
    return f"{'The schedule that you picked' if is_schedule else 'What you chose'} came back from the notebook."
