"""The check of shapes that change: XLA gives each loop variable, branch result and variable one shape for good."""

from collections.abc import Iterator
from itertools import combinations

from tfcompkit.explain.why import Step
from tfcompkit.ir.op_types import BRANCH_REGIONS, BRANCHES
from tfcompkit.ir.views import Op, Value
from tfcompkit.systems.jit.compiled import Compiled, Site
from tfcompkit.systems.jit.fault import Fault
from tfcompkit.systems.jit.loop_shapes import loop_shapes
from tfcompkit.systems.jit.shaped import distinct, last_op, shaped_sites
from tfcompkit.systems.jit.sources import input_of, inputs_of
from tfcompkit.systems.jit.state import DROPPED_BRANCH
from tfcompkit.systems.shapes.known import differ, shape_text
from tfcompkit.systems.shapes.rule import Frame

SAME_SHAPE = "Give the branches' results one shape, with tf.broadcast_to or tf.pad, or choose with a Python if."


def changing_shapes(compiled: Compiled) -> list[Fault]:
    """The loop variables, branch results and variables that do not keep to one shape."""
    return distinct(loop_shapes(compiled), _branch_shapes(compiled), _variable_shapes(compiled))


def _branch_shapes(compiled: Compiled) -> Iterator[Fault]:
    """The results to which two branches give different ranks. XLA pads different sizes, but not in a gradient."""
    selectors_of_gradients = {_selector(site.op) for site in compiled.sites(*BRANCHES) if _is_gradient(site.op)}
    entered = (context.chain.node for context in compiled.walk.reached.values() if context.chain and not context.doubt)
    surely_entered = set(entered)
    for site, frame in shaped_sites(compiled, *BRANCHES, *BRANCH_REGIONS):
        is_case = site.op.type.startswith("tf.Case")  # of an If, XLA compiles both sides whatever the selector
        if not site.op.operands or (is_case and frame.inputs(site.op.index)[0].number is not None):
            continue
        has_gradient = _selector(site.op) in selectors_of_gradients and not _is_gradient(site.op)
        for place, options in enumerate(zip(*frame.branches.get(site.op.index, ()))):
            shapes = list(dict.fromkeys(known.shape for known in options if known.shape is not None))
            if len({len(shape) for shape in shapes}) > 1:
                doubt = DROPPED_BRANCH if is_case and site.op.index not in surely_entered else ""
                yield _branch_fault(site, frame, place, "ranks", doubt)
            elif has_gradient and any(differ(*two) for two in combinations(shapes, 2)):
                yield _branch_fault(site, frame, place, "sizes", "its gradient may not need this result")


def _selector(branch: Op) -> Value | None:
    return input_of(branch, 0)


def _is_gradient(branch: Op) -> bool:
    return any(scope.startswith("gradient") for scope in branch.node.split("/")[:-1])


def _branch_fault(site: Site, frame: Frame, place: int, what: str, doubt: str) -> Fault:
    shapes = [shape_text(results[place].shape) for results in frame.branches[site.op.index]]
    lasts = [last_op(inner, place) for inner in frame.inner[site.op.index]]
    steps = [Step(f"{last or 'a branch'} gives {shape}", last or site.op) for shape, last in zip(shapes, lasts)]
    return site.fault(
        "shape",
        f"The branches of {site.node} give result {place} different {what}: {' and '.join(dict.fromkeys(shapes))}.",
        SAME_SHAPE,
        doubt,
        rule="XLA compiles every branch, and they must agree in rank; if a gradient goes through them, in size too.",
        steps=steps,
        path=(*filter(None, lasts), site.op),
        cause="branches",
    )


def _variable_shapes(compiled: Compiled) -> Iterator[Fault]:
    """The assignments that give a variable another shape."""
    for site, frame in shaped_sites(compiled, "tf.AssignVariableOp"):
        known = frame.inputs(site.op.index)
        if len(known) != 2:
            continue
        handle, value = known
        if differ(handle.element_shape, value.shape) or _appends(site.op):
            doubt = ""
        elif handle.item and handle.item.size is None and value.size is not None:
            doubt = "the variable may have that shape already"
        else:
            continue
        yield site.fault(
            "shape",
            f"{site.node} gives a variable another shape.",
            "Make the variable at its final shape, and write into it with scatter_nd_update.",
            doubt,
            rule="Under XLA a variable keeps the shape that it had when the function was called.",
            cause="variable",
        )


def _appends(assignment: Op) -> bool:
    handle, value = inputs_of(assignment)
    parts = inputs_of(value.op) if value.op and value.op.type == "tf.ConcatV2" else []
    return any(part.op and part.op.type == "tf.ReadVariableOp" and handle in inputs_of(part.op) for part in parts)
