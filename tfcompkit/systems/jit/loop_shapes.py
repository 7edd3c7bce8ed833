"""Loop variables that change shape. XLA compiles a body once, for the shapes with which the loop starts."""

from collections.abc import Iterator

from tfcompkit.explain.why import Step
from tfcompkit.ir.op_types import BRANCHES, LOOPS, WHILE
from tfcompkit.ir.views import Op
from tfcompkit.systems.jit.compiled import Compiled, Site
from tfcompkit.systems.jit.fault import Fault
from tfcompkit.systems.jit.shaped import last_op, shaped_sites
from tfcompkit.systems.jit.sources import inputs_of, result_of
from tfcompkit.systems.jit.used_ops import arguments_of
from tfcompkit.systems.shapes.known import Known, Shape, differ, shape_text
from tfcompkit.systems.shapes.rule import Frame, infer

PROBE = 720_720  # stands in for an unknown size, to see what a loop's body does to it; every small number divides it
FULL_SIZE = "Start it at its final shape, and fill it in with tf.tensor_scatter_nd_update or a mask."
ONE_BOUND = "XLA takes it if the largest possible size is the same, though it may then keep the first size"


def loop_shapes(compiled: Compiled) -> Iterator[Fault]:
    """The loop variables that come back from the body with another shape."""
    for site, frame in shaped_sites(compiled, *LOOPS):
        if loop := frame.loops.get(site.op.index):
            for place, result in enumerate(site.op.results[: len(loop.entry)]):
                traced = frame[result.index].shape  # TensorFlow saw to it that each turn keeps this much
                before = loop.entry[place].refined(traced).shape
                after = loop.after_one_trip[place].refined(traced).shape
                yield from _changed_variable(site, frame, place, before, after)


def _changed_variable(site: Site, frame: Frame, place: int, before: Shape, after: Shape) -> Iterator[Fault]:
    if before is not None and before == after and None not in before:
        return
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
    result = result_of(body.program, body.function, place) if body else None
    last = last_op(body, place)
    if not body or not result or not last:
        return False
    variable = arguments_of(body.program, body.function)[place : place + 1]
    if last.type not in BRANCHES:
        return last.type == "tf.ConcatV2" and any(value.index in variable for value in inputs_of(last))
    position = result.position
    size = body[variable[0]].size if variable else None
    sizes = [results[position].size for results in body.branches.get(last.index, ()) if position < len(results)]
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
    last = last_op(frame.loops[site.op.index].first_trip, place)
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
