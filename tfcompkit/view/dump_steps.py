"""The Passes view of a dump: its modules in a row, each beside the one before it."""

import re
from itertools import pairwise
from typing import Any

from tfcompkit.formats.modules import Modules
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.program import Program
from tfcompkit.systems.bridge.pipeline import Step
from tfcompkit.view.inspector import plain_panel, section
from tfcompkit.view.passes import Passes, changes, diff_lines

# Where XLA, TensorFlow and MLIR have the pass in the name of a dump, and what the list calls it then.
LABELS = {
    r"\.([^.]+)\.after_pipeline-start\.": r"start of \1",
    r"^module_.*\.\d{4}\.[^.]+\.after_([^.]+)": r"\1",
    r"^module_(\d+)\..*\.(\w*(?:before|after)_optimizations)": r"module \1 \2",
    r"_phase_\d+_(\w+?)(?:Pass)?\.": r"\1",
    r"\.\d{4}\.\w+\.(\w+)": r"\1",
    r"^((?:After|Before) [^\s,]+)": r"\1",
    r"^(.+?)\.(?:pbtxt|pb|mlir|hlo|txt)\b": r"\1",
}
LONGEST_LABEL = 40


class DumpSteps(Passes):
    """A module is read when it is chosen, and `program` is then that module, or if it is faulty the last good one."""

    def __init__(self, modules: Modules) -> None:
        super().__init__()
        self.modules = modules
        self.functions = ()
        self.faults: dict[int, InputError] = {}
        prints = [part.fingerprint() for part in modules.parts]
        # A dump leaves large constants out, so equal texts do not prove that a pass changed nothing.
        self.statuses = ["first", *("same-text" if a == b else "changed" for a, b in pairwise(prints))]
        first = next(filter(self._read, range(len(modules))), None)
        if first is None:
            raise self.faults[0]
        self.act("step", first)

    def _read(self, number: int) -> Program | None:
        if number in self.faults:
            return None
        try:
            module = self.modules[number]
            if module.functions:
                return module
            self.faults[number] = InputError("there is no function in it. Is it empty?", self.modules.names[number])
        except InputError as error:
            self.faults[number] = error
        return None

    def follow(self, program: Program) -> None:
        """Edits change nothing here, since no pass is run."""

    def act(self, name: str, value: Any) -> None:
        self._number = max(int(value), 0)
        self.program = self._read(self.number) or self.program
        assert self.program
        if self.number not in self.faults:
            self.module_name = f"{self.number} {self.modules.names[self.number]}"
        before = self._read(self.number - 1) if self.number and self.number not in self.faults else None
        before = before if before and before.dialect == self.program.dialect else self.program
        self._step = Step(self.modules.names[self.number], before, self.program)

    @property
    def number(self) -> int:
        return self._number

    @property
    def step(self) -> Step:
        return self._step

    def bar(self) -> dict[str, Any]:
        steps = [
            {"number": n, "name": _label(name), "title": name, "status": "failed" if n in self.faults else status}
            for n, (name, status) in enumerate(zip(self.modules.names, self.statuses))
        ]
        return {"number": self.number, "steps": steps, "diff": diff_lines(self.step), "bridge": None}

    def panel(self) -> dict[str, Any]:
        if fault := self.faults.get(self.number):
            words = f"This module cannot be read, so the last good one is shown. {str(fault).splitlines()[0]}"
        else:
            beside = "is shown beside the one before it" if self.step.changed else "is shown alone"
            words = f"Module {self.number} of 0 to {len(self.modules) - 1} {beside}. The other views analyse it."
        return plain_panel(self.step.name, [section("Dump", words, changes(self.step))]) | {"values": []}


def _label(name: str) -> str:
    found = ((re.search(pattern, name), words) for pattern, words in LABELS.items())
    label = next((parts.expand(words) for parts, words in found if parts), name).replace("_", " ").strip()
    label = label if len(label) <= LONGEST_LABEL else f"\u2026{label[-LONGEST_LABEL:]}"
    return re.sub("(?<=[a-z])(?=[A-Z])", "\u200b", label)  # where a line may break
