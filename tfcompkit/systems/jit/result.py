"""Will jit_compile fail, and what will it change? The result of the diagnosis."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tfcompkit.explain.marks import Marks, flags_of
from tfcompkit.explain.result import Finding, Result, Thing, only
from tfcompkit.explain.unknown_ops import unknown_op_warnings
from tfcompkit.explain.why import Hazard, Why, counted, listed, report
from tfcompkit.ir import lookup, queries
from tfcompkit.ir.errors import one_of
from tfcompkit.ir.graph import Edges
from tfcompkit.ir.program import Program
from tfcompkit.ir.structure import MUST_COMPILE
from tfcompkit.ir.traversal import reach
from tfcompkit.ir.views import Op, Value, thing_at
from tfcompkit.systems.constants.order import is_compiled
from tfcompkit.systems.constants.result import chosen_function, consts, titled
from tfcompkit.systems.jit.checks import CHECKS
from tfcompkit.systems.jit.compiled import Compiled
from tfcompkit.systems.jit.fault import Fault

DEVICES = ("CPU", "GPU")
CHECKED = listed(CHECKS, len(CHECKS))
SHOWN = 8  # groups of findings in the text


def jit_functions(program: Program, entry: int) -> list[Op]:
    """The outermost functions that running this one reaches with jit_compile=True, on themselves or on a call."""
    must_compile = queries.attribute_is(program, MUST_COMPILE, True)
    must_compile |= queries.attribute_is(program, f"tf.{MUST_COMPILE}", True)
    callees, calls = program.graph.calls
    edges = Edges(calls, callees).where(is_compiled(program)[calls] & (callees >= 0))
    must_compile[edges.after[must_compile[edges.before]]] = True
    edges = Edges(program.structure.function[edges.before], edges.after)
    _, reached = reach(entry, edges.where(~must_compile[edges.before]).successors(program.graph.size))
    return [Op(program, function) for function in reached.tolist() if must_compile[function]]


class Diagnosis(Result):
    """Whether `jit_compile` will fail, and where.

    `verdict` is "will fail", "may fail" or "no fault found", for `functions`. Certain `faults` come first.
    `changes` has what compiles and then behaves differently.

    `warnings` has the ops of which nothing is known. With one of those, the best verdict is "may fail".
    """

    name = "diagnose"
    title = "Diagnosis"
    label = "Faults"
    dialects = ("tf",)
    rows_key = "faults"

    def __init__(self, program: Program, function: object = None, device: str = "CPU") -> None:
        super().__init__(program)
        one_of(device, DEVICES, "a device")
        self.device = device
        entry = chosen_function(program, function)
        marked = jit_functions(program, entry.index) if function is None else []
        self.functions = marked or [entry]
        self._is_asked_for = bool(marked) or function is not None
        compiled = [Compiled(function, device) for function in self.functions]
        self._visited = [visited for one in compiled for visited in one.walk.visited]
        found = [fault for one in compiled for check in CHECKS.values() for fault in check(one)]
        found.sort(key=lambda fault: bool(fault.doubt))
        self.faults = [fault for fault in found if not fault.silent]
        self.changes = [fault for fault in found if fault.silent]

    @property
    def verdict(self) -> str:
        if any(not fault.doubt for fault in self.faults):
            return "will fail"
        return "may fail" if self.faults or self.warnings else "no fault found"

    @cached_property
    def warnings(self) -> list[Hazard]:
        is_visited = np.isin(self.program.structure.function, self._visited)
        return unknown_op_warnings(self.program, "it cannot be told whether XLA compiles it", is_visited)

    @cached_property
    def recompiles_for(self) -> list[Value]:
        """The arguments for which each new value, and not only each new shape, means compiling again."""
        today = self.program.with_landmark("consts", "today")
        return [
            argument for function in self.functions for argument in consts(today, function, intended=False).arguments
        ]

    @cached_property
    def findings(self) -> Sequence[Finding]:
        return [
            Finding(repr(fault), [fault.op], fault.to_dict(), "warning" if fault.doubt or fault.silent else "fault")
            for fault in self.faults + self.changes
        ]

    def reported(self) -> Sequence[Finding]:
        """Where nothing is to be compiled, it is no fault of a program that it does what XLA cannot."""
        findings = []
        for finding, fault in zip(self.findings, self.faults + self.changes):
            status = finding.status if self._is_asked_for or fault.kind == "constant" else "warning"
            findings.append(finding._replace(text=_with_place(fault), status=status))
        return [*findings, *map(Finding, self._notes())]

    def _notes(self) -> list[str]:
        notes = []
        if self.recompiles_for and self.verdict != "will fail":
            notes.append(f"It compiles again for each new value of {listed(self.recompiles_for, 8)}.")
        notes.append(f"Checked: {CHECKED}.")
        if self.device == "GPU":
            notes.append("For a GPU only the kernels are known. The other rules were tried on a CPU.")
        return notes

    @property
    def heading(self) -> str:
        heading = f"{self.verdict}, for jit_compile of {listed(map(titled, self.functions))}"
        return f"{heading} on a GPU" if self.device == "GPU" else heading

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {
            "verdict": self.verdict,
            "device": self.device,
            "checked": list(CHECKS),
            "faults": [fault.to_dict() | {"why": fault.why().to_dict()} for fault in self.faults],
            "changes": [change.to_dict() | {"why": change.why().to_dict()} for change in self.changes],
            "recompiles_for": [argument.name for argument in self.recompiles_for],
        }

    def __repr__(self) -> str:
        """Findings that have one fix are told together."""
        by_fix: dict[str, list[Fault]] = {}
        for fault in self.faults + self.changes:
            by_fix.setdefault(fault.fix, []).append(fault)
        lines = []
        for first, *others in list(by_fix.values())[:SHOWN]:
            lines += [_with_place(first), f"Fix: {first.fix}"]
            if elsewhere := dict.fromkeys(_short(other) for other in others if _short(other) != _short(first)):
                lines.append(f"Also at {listed(elsewhere)}.")
        if len(by_fix) > SHOWN:
            lines.append(f"There are {counted(len(by_fix) - SHOWN, 'more kind')} of finding.")
        lines += self._notes()
        return report(f"{self.title}: {self.heading}", lines, len(lines), self.warnings[:5])

    @property
    def analysis(self) -> str:
        """The picture of a fault shows what must be constant."""
        return "consts"

    def thing(self, reference: object) -> Thing:
        return thing_at(self.program, lookup.node_number(self.program, reference))

    def explains(self, things: Sequence[Thing]) -> bool:
        return len(things) == 1 and any(things[0] in (fault.op, *fault.path) for fault in self.faults + self.changes)

    def explain(self, *things: Thing) -> Why:
        """The chain of the first fault that an op has a part in."""
        thing = only(things)
        for fault in self.faults + self.changes:
            if thing in (fault.op, *fault.path):
                return fault.why()
        return Why(f"{thing} has no part in a fault.", [], f"Diagnosis checks {CHECKED}.", [thing])

    def marks(self) -> Marks:
        certain = flags_of(self.program, [fault.op for fault in self.faults if not fault.doubt])
        suspect = flags_of(self.program, [fault.op for fault in self.faults + self.changes])
        return Marks({"fault": certain, "suspect": suspect & ~certain})


def _with_place(fault: Fault) -> str:
    text = f"Silent change: {fault!r}" if fault.silent else repr(fault)
    if not fault.python_line:
        return text
    if isinstance(fault.culprit, Op) and fault.culprit.python_line not in (None, fault.python_line):
        return f"{text} {fault.culprit} is made at {fault.culprit.python_line}, and {fault.op} at {fault.python_line}."
    return f"{text} It is made at {fault.python_line}."


def _short(fault: Fault) -> str:
    return fault.node if fault.input is None else f"input {fault.input} of {fault.node}"


def diagnose(program: Program, function: object = None, device: str = "CPU") -> Diagnosis:
    """List all that stands between a function and XLA, each with a fix, and what XLA will silently change.

    By default it looks at the functions with jit_compile=True that the main function reaches. If there is none, or a
    `function` is given, it asks what compiling that one would do. `device` is "CPU" or "GPU".

    >>> import tfcompkit as tk
    >>> g = tk.Builder()
    >>> length = g.RandomUniformInt(g.constant([], "int32"), 1, 9, name="length")
    >>> found = tk.diagnose(g.build(g.Range(0, length, 1, name="steps")))
    >>> found.verdict, found.faults
    ('will fail', [Input 1 ('limit') of steps (Range) must be constant, but it depends on length, which is random.])
    """
    return Diagnosis(program, function, device)
