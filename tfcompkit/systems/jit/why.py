"""A fault in the user's terms: the chain from its cause to the input, and what usually helps."""

from dataclasses import dataclass
from itertools import pairwise

from tfcompkit.explain.why import Step, Why
from tfcompkit.ir.errors import printable
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op, Value, thing_at
from tfcompkit.systems.constants.why import input_words
from tfcompkit.systems.jit.walk import LateInput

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
        slot = input_words(self.op.program, self.op.index, self.input)
        cause = CAUSES[self.cause][0]
        steps = [Step(f"{self.culprit} {cause}", next(thing for thing in self.path if isinstance(thing, Op)))]
        for source, thing in pairwise(self.path[:-1]):
            if isinstance(thing, Op):
                verb = "reads the size of" if thing.facts.metadata else "takes"
                steps.append(Step(f"{thing} {verb} {source}", thing))
            else:
                steps.append(Step(f"{thing.function} gets it as {thing}", steps[-1].op))
        steps.append(Step(f"{self.op} needs {slot} at compile time", self.op))
        needed = f"I{slot[1:]} of {self.node} ({self.op.type.removeprefix('tf.')})"
        summary = f"{needed} must be constant, but it depends on {self.culprit}, which {cause}."
        if self.doubt:
            summary += f" It may work all the same: {self.doubt}."
        return Why(summary, steps, f"{RULE} {self.fix}", self.path, analysis="consts")

    def to_dict(self) -> dict[str, object]:
        return {
            "node": self.node,
            "op": self.op.type.removeprefix("tf."),
            "input": self.input,
            "culprit": self.culprit.name,
            "cause": self.cause,
            "doubt": self.doubt,
            "fix": self.fix,
        }

    def __repr__(self) -> str:
        return printable(self.why().summary)


def fault_of(program: Program, late: LateInput) -> Fault:
    nodes = [late.op]
    trail = late.state.trail
    while trail:
        nodes.append(trail.node)
        trail = trail.earlier
    path = tuple(thing_at(program, node) for node in dict.fromkeys(reversed(nodes)))
    name = "/".join(Op(program, op).node for op in (*late.calls, late.op))
    return Fault(Op(program, late.op), late.place, name, path[0], late.state.cause, late.doubt or None, path)
