"""Will jit_compile fail, and what will it change? The result of the diagnosis."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tfcompkit.explain.marks import Marks, flags_of
from tfcompkit.explain.result import Finding, Result, Thing, only
from tfcompkit.explain.unknown_ops import unknown_op_warnings
from tfcompkit.explain.why import Hazard, Why, listed, report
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

DEVICES = ("CPU", "GPU")
RULE = f"Diagnosis checks {listed(CHECKS, len(CHECKS))}."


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

    @property
    def heading(self) -> str:
        return f"{self.verdict}, for jit_compile of {listed(map(titled, self.functions))}"

    def to_dict(self) -> dict[str, Any]:
        faults = [fault.to_dict() | {"why": fault.why().to_dict()} for fault in self.faults]
        changes = [change.to_dict() | {"why": change.why().to_dict()} for change in self.changes]
        return super().to_dict() | {"verdict": self.verdict, "faults": faults, "changes": changes}

    def __repr__(self) -> str:
        lines = []
        if self.faults:
            lines += [repr(self.faults[0]), f"Fix: {self.faults[0].fix}"]
        if others := [
            fault.node if fault.input is None else f"input {fault.input} of {fault.node}" for fault in self.faults[1:]
        ]:
            lines.append(f"Also at {listed(others)}.")
        lines += [f"Silent change: {change!r} Fix: {change.fix}" for change in self.changes[:5]]
        if self.recompiles_for:
            lines.append(f"It compiles again for each new value of {listed(self.recompiles_for, 8)}.")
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
        return Why(f"{thing} has no part in a fault.", [], RULE, [thing])

    def marks(self) -> Marks:
        return Marks({"fault": flags_of(self.program, [fault.op for fault in self.faults])})


def diagnose(program: Program, function: object = None, device: str = "CPU") -> Diagnosis:
    """Tell whether compiling a function with XLA on a CPU will fail with "must be a compile-time constant", and why.

    By default it looks at the functions with jit_compile=True that the main function reaches. If there is none, or a
    `function` is given, it asks what compiling that one would do. Other failures, such as an op that XLA
    cannot compile at all, are not looked for.

    >>> import tfcompkit as tk
    >>> g = tk.Builder()
    >>> length = g.RandomUniformInt(g.constant([], "int32"), 1, 9, name="length")
    >>> found = tk.diagnose(g.build(g.Range(0, length, 1, name="steps")))
    >>> found.verdict, found.faults
    ('will fail', [Input 1 ('limit') of steps (Range) must be constant, but it depends on length, which is random.])
    """
    return Diagnosis(program, function, device)
