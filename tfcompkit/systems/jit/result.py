"""Will jit_compile fail for want of a constant? The result, in the user's terms; knowledge.py does the work."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tfcompkit.explain.unknown_ops import qualified, unknown_op_warnings
from tfcompkit.explain.why import Shown, Step, Why, listed, report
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
from tfcompkit.systems.jit.rule import Finding, Forward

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
    _path: tuple[Op | Value, ...]

    @property
    def fix(self) -> str:
        return CAUSES[self.cause][1]

    def why(self) -> Why:
        """The chain from the culprit to the input."""
        program, steps, previous = self.op.program, list[Step](), self.culprit
        slot = input_words(program, self.op.index, self.input)
        ops = [thing for thing in self._path if isinstance(thing, Op)]
        steps.append(Step(f"{self.culprit} {CAUSES[self.cause][0]}", ops[0]))
        for thing in self._path[1:-1]:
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
            self._path,
            None,
            "consts",
        )

    def __repr__(self) -> str:
        return printable(self.why().summary)


def _fault(program: Program, finding: Finding) -> Fault:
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


class Diagnosis(Shown):
    """`verdict` is "will fail", "may fail" or "no fault found", for `functions`. Certain `faults` come first.

    `warnings` has the ops of which nothing is known. With one of those, the best verdict is "may fail".
    """

    def __init__(self, program: Program, functions: list[int]) -> None:
        self.program, self.functions = program, [Op(program, function) for function in functions]
        findings: list[Finding] = []
        visited: set[int] = set()
        for function in functions:
            walk = Forward(program)
            findings += walk.run(function)
            visited |= walk.visited
        is_compiled = np.isin(program.structure.function, list(visited))
        self.warnings = unknown_op_warnings(program, "it cannot be told whether XLA compiles it", is_compiled)
        self.faults = [_fault(program, finding) for finding in sorted(findings, key=lambda found: bool(found.doubt))]
        if self.faults and not self.faults[0].doubt:
            self.verdict = "will fail"
        else:
            self.verdict = "may fail" if self.faults or self.warnings else "no fault found"

    @cached_property
    def recompiles_for(self) -> list[Value]:
        """The arguments for which each new value, and not only each new shape, means compiling again."""
        today = self.program.with_landmark("consts", "today")
        return [
            argument for function in self.functions for argument in consts(today, function, intended=False).arguments
        ]

    def why(self, op: object) -> Why:
        """The chain of the first fault that an op has a part in."""
        thing = thing_at(self.program, lookup.node_number(self.program, op))
        clear = Why(f"{thing} has no part in a fault.", [], RULE, [thing], None, "consts")
        return qualified(next((fault.why() for fault in self.faults if thing in fault._path), clear))

    def rows(self) -> list[dict[str, object]]:
        """One dict per fault, as `pandas.DataFrame` takes them."""
        return [
            {
                "node": f.node,
                "op": f.op.type[3:],
                "input": f.input,
                "culprit": f.culprit.name,
                "cause": f.cause,
                "doubt": f.doubt,
                "fix": f.fix,
            }
            for f in self.faults
        ]

    def __repr__(self) -> str:
        lines = [line for fault in self.faults[:1] for line in (repr(fault), f"Fix: {fault.fix}")]
        others = listed(f"input {fault.input} of {fault.node}" for fault in self.faults[1:])
        lines += [f"Also at {others}."] * bool(others)
        lines += [f"It compiles again for each new value of {listed(self.recompiles_for, 8)}."] * bool(
            self.recompiles_for
        )
        heading = f"Diagnosis: {self.verdict}, for jit_compile of {listed(map(titled, self.functions))}"
        return report(heading, lines, len(lines), self.warnings[:5])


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
    entry = const_graph.chosen_function(queries.checked(program), function)
    return Diagnosis(program, (_jit_functions(program, entry) if function is None else []) or [entry])
