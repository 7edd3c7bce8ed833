"""The check of compile-time constants: for each late input, the chain from its cause, and what usually helps."""

from collections.abc import Iterator
from itertools import pairwise

from tfcompkit.explain.why import Step
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op, Value, thing_at
from tfcompkit.systems.constants.why import input_words
from tfcompkit.systems.jit.compiled import Compiled, Site
from tfcompkit.systems.jit.fault import Fault
from tfcompkit.systems.jit.state import nodes_on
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
    "overlooked": (
        "is an argument whose need TensorFlow's analysis misses, behind a direct call or a shared branch function",
        "Call a tf.function in place of a Defun, or give each branch a function of its own.",
    ),
    "size": (
        "is computed only at run time, since its size depends on the data",
        "Keep the full size and mask with a three-argument tf.where, or pass a fixed maximum.",
    ),
}
RULE = "XLA computes a needed input at compile time from constants, shapes and arguments. Anything else is too late."


def late_constants(compiled: Compiled) -> Iterator[Fault]:
    """The inputs that must be constant and are not."""
    return (_fault(compiled.program, late) for late in compiled.walk.late_inputs.values())


def _fault(program: Program, late: LateInput) -> Fault:
    op = Op(program, late.op)
    site = Site(op, late.context.chain, late.doubt)
    path = tuple(thing_at(program, node) for node in nodes_on(late.state.at(late.op).trail))
    slot = input_words(program, late.op, late.place)
    cause, fix = CAUSES[late.state.cause]
    needed = f"I{slot[1:]} of {site.title}"
    return site.fault(
        "constant",
        f"{needed} must be constant, but it depends on {path[0]}, which {cause}.",
        fix,
        rule=RULE,
        steps=(*_steps(path, cause), Step(f"{op} needs {slot} at compile time", op)),
        path=path,
        input=late.place,
        cause=late.state.cause,
    )


def _steps(path: tuple[Op | Value, ...], cause: str) -> list[Step]:
    steps = [Step(f"{path[0]} {cause}", next(thing for thing in path if isinstance(thing, Op)))]
    for source, thing in pairwise(path[:-1]):
        if isinstance(thing, Op):
            verb = "reads the size of" if thing.facts.metadata else "takes"
            steps.append(Step(f"{thing} {verb} {source}", thing))
        else:
            steps.append(Step(f"{thing.function} gets it as {thing}", steps[-1].op))
    return steps
