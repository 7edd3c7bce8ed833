"""Will jit_compile fail for want of a constant? The result, in the user's terms; knowledge.py does the work."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tfcompkit.explain.marks import Marks, flags_of
from tfcompkit.explain.result import Finding, Result, Thing, only
from tfcompkit.explain.unknown_ops import unknown_op_warnings
from tfcompkit.explain.why import Hazard, Step, Why, listed, report
from tfcompkit.ir import lookup, queries
from tfcompkit.ir.errors import printable
from tfcompkit.ir.kernel import flattened, grouped, where
from tfcompkit.ir.program import Program
from tfcompkit.ir.structure import MUST_COMPILE
from tfcompkit.ir.traversal import reach
from tfcompkit.ir.views import Op, Value, thing_at
from tfcompkit.systems.constants import nodes as const_graph
from tfcompkit.systems.constants.result import consts, titled
from tfcompkit.systems.constants.why import input_words
from tfcompkit.systems.jit.rule import Forward, LateInput

# For each cause: what the op to blame is, and what usually helps.
CAUSES = {
    "random": (
        "is random",
        "Draw the value outside the compiled function and pass it in, or keep the shape fixed and mask with it.",
    ),
    "stateful": ("is stateful", "Compute the value outside the compiled function and pass it in."),
    "variable": (
        "reads a variable that is known only at run time",
        "Read the variable before the loop or the update, or pass its value in.",
    ),
    "loop": (
        "is a loop that changes this value in each turn",
        "Use a size that is the same in each turn and mask, or unroll the loop with a Python range.",
    ),
    "unevaluated": (
        "is an op that XLA does not evaluate at compile time",
        "Compute the value outside the compiled function and pass it in.",
    ),
    "size": (
        "is computed only at run time, since its size depends on the data",
        "Keep the full size and mask with a three-argument tf.where, or pass a fixed maximum.",
    ),
}
RULE = "XLA computes a needed input at compile time from constants, shapes and arguments. Anything else is too late."


@dataclass(frozen=True, repr=False)
class Fault:
    """An input that must be constant and is not. `node` and `input` are as in TensorFlow's error message.

    `cause` is "random", "stateful", "variable", "loop", "size" or "unevaluated", and `culprit` is where it arises. If
    the fault is not certain, `doubt` says what a static tool cannot know.
    """

    op: Op
    input: int
    node: str
    culprit: Op | Value
    cause: str
    doubt: str | None
    path: tuple[Op | Value, ...]

    @property
    def fix(self) -> str:
        return CAUSES[self.cause][1]

    def why(self) -> Why:
        """The chain from the culprit to the input."""
        program, steps, previous = self.op.program, list[Step](), self.culprit
        slot = input_words(program, self.op.index, self.input)
        ops = [thing for thing in self.path if isinstance(thing, Op)]
        steps.append(Step(f"{self.culprit} {CAUSES[self.cause][0]}", ops[0]))
        for thing in self.path[1:-1]:
            if isinstance(thing, Op):
                steps.append(
                    Step(f"{thing} {'reads the size of' if thing.facts.metadata else 'takes'} {previous}", thing)
                )
            else:
                steps.append(Step(f"{thing.function} gets it as {thing}", steps[-1].op))
            previous = thing
        steps.append(Step(f"{self.op} needs {slot} at compile time", self.op))
        summary = (
            f"I{slot[1:]} of {self.node} ({self.op.type[3:]}) must be constant, "
            f"but it depends on {self.culprit}, which {CAUSES[self.cause][0]}."
        )
        return Why(
            summary + f" It may work all the same: {self.doubt}." * bool(self.doubt),
            steps,
            f"{RULE} {self.fix}",
            self.path,
            None,
            "consts",
        )

    def __repr__(self) -> str:
        return printable(self.why().summary)


def _fault(program: Program, finding: LateInput) -> Fault:
    nodes, trail = [finding.op], finding.state.trail
    while trail:
        nodes.append(trail.node)
        trail = trail.earlier
    path = tuple(thing_at(program, node) for node in dict.fromkeys(reversed(nodes)))
    name = "/".join(Op(program, op).node for op in (*finding.calls, finding.op))
    return Fault(
        Op(program, finding.op), finding.place, name, path[0], finding.state.cause, finding.doubt or None, path
    )


def _jit_functions(program: Program, entry: int) -> list[int]:
    """The outermost functions with jit_compile=True that running this one reaches."""
    structure, callees, compiled = program.structure, program.graph.callees, const_graph.compiled(program)
    marked = queries.attribute_is(program, MUST_COMPILE, True) | queries.attribute_is(
        program, f"tf.{MUST_COMPILE}", True
    )
    called, callers = flattened(callees, where((callees.hi > callees.lo) & compiled))
    marked[called[marked[callers] & (called >= 0)]] = True
    holders = structure.function[callers]
    followed = (called >= 0) & ~marked[holders]
    reached = reach(entry, grouped(holders[followed], len(structure), called[followed]))[1]
    return reached[marked[reached]].tolist()


class Diagnosis(Result):
    """`verdict` is "will fail", "may fail" or "no fault found", for `functions`. Certain `faults` come first.

    `warnings` has the ops of which nothing is known. With one of those, the best verdict is "may fail".
    """

    name = "diagnose"
    title = "Faults"
    dialects = ("tf",)
    rows_key = "faults"

    def __init__(self, program: Program, function: object = None) -> None:
        super().__init__(program)
        entry = const_graph.chosen_function(program, function)
        functions = _jit_functions(program, entry) if function is None else []
        self.functions = [Op(program, row) for row in functions or [entry]]
        late_inputs: list[LateInput] = []
        self._visited: set[int] = set()
        for compiled in self.functions:
            walk = Forward(program)
            late_inputs += walk.run(compiled.index)
            self._visited |= walk.visited
        self.faults = [_fault(program, late) for late in sorted(late_inputs, key=lambda late: bool(late.doubt))]

    @property
    def verdict(self) -> str:
        if any(not fault.doubt for fault in self.faults):
            return "will fail"
        return "may fail" if self.faults or self.warnings else "no fault found"

    @cached_property
    def warnings(self) -> list[Hazard]:
        is_compiled = np.isin(self.program.structure.function, list(self._visited))
        return unknown_op_warnings(self.program, "it cannot be told whether XLA compiles it", is_compiled)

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
            Finding(repr(fault), [fault.op], _row(fault), "warning" if fault.doubt else "fault")
            for fault in self.faults
        ]

    @property
    def heading(self) -> str:
        return f"{self.verdict}, for jit_compile of {listed(map(titled, self.functions))}"

    def to_dict(self) -> dict[str, Any]:
        faults = [_row(fault) | {"why": fault.why().to_dict()} for fault in self.faults]
        return super().to_dict() | {"verdict": self.verdict, "faults": faults}

    def __repr__(self) -> str:
        lines = []
        if self.faults:
            lines += [repr(self.faults[0]), f"Fix: {self.faults[0].fix}"]
        if others := [f"input {fault.input} of {fault.node}" for fault in self.faults[1:]]:
            lines.append(f"Also at {listed(others)}.")
        if self.recompiles_for:
            lines.append(f"It compiles again for each new value of {listed(self.recompiles_for, 8)}.")
        return report(f"Diagnosis: {self.heading}", lines, len(lines), self.warnings[:5])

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


def _row(fault: Fault) -> dict[str, object]:
    return {
        "node": fault.node,
        "op": fault.op.type.removeprefix("tf."),
        "input": fault.input,
        "culprit": fault.culprit.name,
        "cause": fault.cause,
        "doubt": fault.doubt,
        "fix": fault.fix,
    }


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
