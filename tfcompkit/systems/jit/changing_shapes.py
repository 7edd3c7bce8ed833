"""The check of shapes that change: XLA gives each loop variable, branch result and variable one shape for good."""

from collections.abc import Iterator
from itertools import combinations

from tfcompkit.explain.why import Step
from tfcompkit.ir.op_types import BRANCH_REGIONS, BRANCHES, LOOPS, WHILE
from tfcompkit.ir.views import Op, Value
from tfcompkit.systems.jit.compiled import Compiled, Site
from tfcompkit.systems.jit.fault import Fault
from tfcompkit.systems.jit.shaped import distinct, shaped_sites
from tfcompkit.systems.jit.sources import inputs_of, results_of
from tfcompkit.systems.jit.state import DROPPED_BRANCH
from tfcompkit.systems.jit.used_ops import arguments_of
from tfcompkit.systems.shapes.known import Known, Shape, differ, shape_text
from tfcompkit.systems.shapes.rule import Frame, infer

PROBE = 1_000_003  # stands in for an unknown size, to see what a loop's body does to it
FULL_SIZE = "Start it at its final shape, and fill it in with tf.tensor_scatter_nd_update or a mask."
SAME_SHAPE = "Give the branches' results one shape, with tf.broadcast_to or tf.pad, or choose with a Python if."
ONE_BOUND = "XLA takes it if the largest possible size is the same, though it may then keep the first size"


def changing_shapes(compiled: Compiled) -> list[Fault]:
    """The loop variables, branch results and variables that do not keep to one shape."""
    return distinct(_loop_shapes(compiled), _branch_shapes(compiled), _variable_shapes(compiled))


def _loop_shapes(compiled: Compiled) -> Iterator[Fault]:
    """The loop variables that come back from the body with another shape."""
    for site, frame in shaped_sites(compiled, *LOOPS):
        if loop := frame.loops.get(site.op.index):
            for place, result in enumerate(site.op.results[: len(loop.entry)]):
                traced = frame[result.index].shape  # TensorFlow saw to it that each turn keeps this much
                before = loop.entry[place].refined(traced).shape
                after = loop.after_one_trip[place].refined(traced).shape
                yield from _changed_variable(site, frame, place, before, after)


def _changed_variable(site: Site, frame: Frame, place: int, before: Shape, after: Shape) -> Iterator[Fault]:
    change = f"enters as {shape_text(before)} and comes back as {shape_text(after)}"
    if differ(before, after):
        yield _loop_fault(site, frame, place, change)
    elif _is_extended(frame.loops[site.op.index].first_trip, place):
        yield _loop_fault(site, frame, place, "grows")
    elif size := _probed_size(site.op, frame, place, before):
        doubt = "" if size > PROBE // 100 else "it may start at the size to which the body cuts it"
        yield _loop_fault(site, frame, place, "grows" if size > PROBE else "shrinks", doubt)
    elif before is not None and before != after:
        yield _loop_fault(site, frame, place, change, ONE_BOUND)


def _is_extended(body: Frame | None, place: int) -> bool:
    """Whether the body gives the variable back with something joined on, if only in one branch."""
    last = _last_op(body, place)
    if not body or not last:
        return False
    variable = arguments_of(body.program, body.function)[place : place + 1]
    taken = [value.index for value in inputs_of(last)]
    if last.type not in BRANCHES:
        return last.type == "tf.ConcatV2" and not set(variable).isdisjoint(taken)
    result = results_of(Op(body.program, body.function))[place].position
    size = body[variable[0]].size if variable else None
    sizes = [known.size for results in body.branches.get(last.index, ()) for known in results[result : result + 1]]
    return size is not None and any(other is not None and other > size for other in sizes)


def _probed_size(op: Op, frame: Frame, place: int, shape: Shape) -> int | None:
    """What the body makes of a size that is unknown, if it changes it."""
    loop = frame.loops[op.index]
    if op.type != WHILE or shape is None or None not in shape or not loop.first_trip or loop.first_trip.block < 0:
        return None
    arguments = [Known(known.shape, item=known.item) for known in loop.entry]
    arguments[place] = Known(tuple(PROBE if size is None else size for size in shape))
    results = infer(op.program, loop.first_trip.function, arguments).results
    probed = results[place].shape if place < len(results) else None
    sizes = zip(shape, loop.after_one_trip[place].shape or (), probed or ())
    return next((size for before, after, size in sizes if before is after is None and size not in (None, PROBE)), None)


def _loop_fault(site: Site, frame: Frame, place: int, change: str, doubt: str = "") -> Fault:
    last = _last_op(frame.loops[site.op.index].first_trip, place)
    start = inputs_of(site.op)[place]
    steps = [Step(f"{site.op} starts a variable with {start.op or start}", start.op or site.op)]
    if last:
        steps.append(Step(f"{last} computes it for the next turn", last))
    return site.fault(
        "shape",
        f"In the loop {site.node}, {f'the variable that {last} computes' if last else 'a variable'} {change}.",
        FULL_SIZE,
        doubt,
        rule="XLA compiles a loop's body once, so each variable must come back with the shape that it had.",
        steps=(*steps, Step(f"so it {change}", site.op)),
        path=(last, site.op) if last else (),
        cause="loop variable",
    )


def _last_op(frame: Frame | None, place: int) -> Op | None:
    """The one that computes a result of a function."""
    if not frame or frame.block < 0 or frame.block != frame.program.structure.body(frame.function):
        return None
    results = results_of(Op(frame.program, frame.function))
    return results[place].op if place < len(results) else None


def _branch_shapes(compiled: Compiled) -> Iterator[Fault]:
    """The results to which two branches give different ranks. XLA pads different sizes, but not in a gradient."""
    selectors_of_gradients = {_selector(site.op) for site in compiled.sites(*BRANCHES) if _is_gradient(site.op)}
    entered = (context.chain[-1] for context in compiled.walk.reached.values() if context.chain and not context.doubt)
    surely_entered = set(entered)
    for site, frame in shaped_sites(compiled, *BRANCHES, *BRANCH_REGIONS):
        is_case = site.op.type.startswith("tf.Case")  # of an If, XLA compiles both sides whatever the selector
        if not site.op.operands or (is_case and frame.inputs(site.op.index)[0].number is not None):
            continue
        for place, options in enumerate(zip(*frame.branches.get(site.op.index, ()))):
            shapes = list(dict.fromkeys(known.shape for known in options if known.shape is not None))
            if len({len(shape) for shape in shapes}) > 1:
                doubt = DROPPED_BRANCH if is_case and site.op.index not in surely_entered else ""
                yield _branch_fault(site, frame, place, "ranks", doubt)
            elif _selector(site.op) in selectors_of_gradients and any(differ(*two) for two in combinations(shapes, 2)):
                yield _branch_fault(site, frame, place, "sizes", "its gradient may not need this result")


def _selector(branch: Op) -> Value | None:
    return next(iter(inputs_of(branch)), None)


def _is_gradient(branch: Op) -> bool:
    return any(scope.startswith("gradient") for scope in branch.node.split("/")[:-1])


def _branch_fault(site: Site, frame: Frame, place: int, what: str, doubt: str) -> Fault:
    shapes = [shape_text(results[place].shape) for results in frame.branches[site.op.index]]
    lasts = [_last_op(inner, place) for inner in frame.inner[site.op.index]]
    steps = [Step(f"branch {n} gives {shape}", last or site.op) for n, (shape, last) in enumerate(zip(shapes, lasts))]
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
