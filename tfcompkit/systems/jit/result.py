"""Will jit_compile fail for want of a constant? The result of the diagnosis."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tfcompkit.explain.marks import Marks, flags_of
from tfcompkit.explain.result import Finding, Result, Thing, only
from tfcompkit.explain.unknown_ops import unknown_op_warnings
from tfcompkit.explain.why import Hazard, Why, listed, report
from tfcompkit.ir import lookup, queries
from tfcompkit.ir.graph import Edges
from tfcompkit.ir.program import Program
from tfcompkit.ir.structure import MUST_COMPILE
from tfcompkit.ir.traversal import reach
from tfcompkit.ir.views import Op, Value, thing_at
from tfcompkit.systems.constants.order import is_compiled
from tfcompkit.systems.constants.result import chosen_function, consts, titled
from tfcompkit.systems.jit.walk import Forward
from tfcompkit.systems.jit.why import RULE, fault_of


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

    `warnings` has the ops of which nothing is known. With one of those, the best verdict is "may fail".
    """

    name = "diagnose"
    title = "Diagnosis"
    label = "Faults"
    dialects = ("tf",)
    rows_key = "faults"

    def __init__(self, program: Program, function: object = None) -> None:
        super().__init__(program)
        entry = chosen_function(program, function)
        marked = jit_functions(program, entry.index) if function is None else []
        self.functions = marked or [entry]
        walks = [Forward(program, compiled.index) for compiled in self.functions]
        self._visited = [visited for walk in walks for visited in walk.visited]
        faults = [fault_of(program, late) for walk in walks for late in walk.late_inputs.values()]
        self.faults = sorted(faults, key=lambda fault: bool(fault.doubt))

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
            Finding(repr(fault), [fault.op], fault.to_dict(), "warning" if fault.doubt else "fault")
            for fault in self.faults
        ]

    @property
    def heading(self) -> str:
        return f"{self.verdict}, for jit_compile of {listed(map(titled, self.functions))}"

    def to_dict(self) -> dict[str, Any]:
        faults = [fault.to_dict() | {"why": fault.why().to_dict()} for fault in self.faults]
        return super().to_dict() | {"verdict": self.verdict, "faults": faults}

    def __repr__(self) -> str:
        lines = []
        if self.faults:
            lines += [repr(self.faults[0]), f"Fix: {self.faults[0].fix}"]
        if others := [f"input {fault.input} of {fault.node}" for fault in self.faults[1:]]:
            lines.append(f"Also at {listed(others)}.")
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
        return len(things) == 1 and any(things[0] in fault.path for fault in self.faults)

    def explain(self, *things: Thing) -> Why:
        """The chain of the first fault that an op has a part in."""
        thing = only(things)
        for fault in self.faults:
            if thing in fault.path:
                return fault.why()
        return Why(f"{thing} has no part in a fault.", [], RULE, [thing])

    def marks(self) -> Marks:
        return Marks({"fault": flags_of(self.program, [fault.op for fault in self.faults])})


def diagnose(program: Program, function: object = None) -> Diagnosis:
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
    return Diagnosis(program, function)
