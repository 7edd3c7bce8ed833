"""Why a tensor has its shape, or why that is not known."""

from collections.abc import Callable, Sequence

from tfcompkit.explain.result import Reason, Thing
from tfcompkit.explain.why import listed
from tfcompkit.ir.arrays import row
from tfcompkit.ir.op_types import SOURCE, WHILE_REGION
from tfcompkit.ir.views import Op, Value
from tfcompkit.systems.shapes.known import Known, shape_text
from tfcompkit.systems.shapes.ops import RULES
from tfcompkit.systems.shapes.rule import Frame

Lookup = Callable[[Value], Known]


def described(known: Known) -> str:
    """Such as "[8, ?]", "[2] = (8, ?)" or "holds [4, 3]"."""
    if known.element_shape is not None:
        return f"holds {shape_text(known.element_shape)}"
    if known.values is None or len(known.values) > 6:
        return shape_text(known.shape)
    values = ", ".join("?" if value is None else str(value) for value in known.values)
    return f"{shape_text(known.shape)} = {values if known.shape == () else f'({values})'}"


def _all(knowns: Sequence[Known]) -> str:
    words = [described(known) for known in knowns]
    return " and ".join(words) if len(words) <= 2 else ", ".join(words[:6]) + (", ..." if words[6:] else "")


def _kind(op: Op) -> str:
    return op.type.partition(".")[2]


def misfit(frame: Frame, op: Op) -> str:
    return f"{op} ({_kind(op)}) cannot take {_all(frame.inputs(op.index))}: {frame.misfits[op.index]}"


def because(frames: Sequence[Frame], of: Lookup, thing: Thing) -> Reason:
    """One step back: to an input that is not fully known if there is one, since that is where to look."""
    if isinstance(thing, Value):
        return _of_argument(frames, of, thing)
    results = [value for value in thing.results if value.is_data]
    inputs = [value for value in thing.operands if value.is_data]
    if broken := next((frame for frame in frames if thing.index in frame.misfits), None):
        return Reason(misfit(broken, thing), _source(of, inputs))
    if not results:
        return Reason(f"{thing} gives no tensor")
    gives = f"{thing} gives {_all([of(value) for value in results])}"
    frame = next((frame for frame in frames if results[0].index in frame.known), None)
    if frame is None:
        return Reason(f"{gives}, as it was not reached")
    if thing.index in frame.loops:
        loop = frame.loops[thing.index]
        changes = [
            f"from {shape_text(before.shape)} to {shape_text(after.shape)}"
            for before, after in zip(loop.entry, loop.after_one_trip)
            if before.shape != after.shape
        ]
        trip = f"one trip takes a variable {listed(changes)}" if changes else "a trip keeps every shape"
        return Reason(f"{gives}: {trip}", _source(of, inputs))
    if thing.index in frame.branches:
        options = listed(_all(branch) for branch in frame.branches[thing.index])
        return Reason(f"{gives}: its branches give {options}", _source(of, _returned(frame, thing) or inputs))
    if returned := _returned(frame, thing):
        return Reason(f"{gives}, as returned by what it runs", _source(of, returned))
    if thing.type not in RULES and thing.type not in ("tf.Const", SOURCE):
        return Reason(f"{gives}: there is no shape rule for {_kind(thing)}, so only what is declared counts")
    if results[0].index in frame.proved:
        return Reason(f"{gives}, as nothing else fits the ops around it")
    if not inputs:
        return Reason(f"{gives}, as declared")
    return Reason(f"{gives}, as {_kind(thing)} of {_all([of(value) for value in inputs])}", _source(of, inputs))


def _of_argument(frames: Sequence[Frame], of: Lookup, argument: Value) -> Reason:
    known = of(argument)
    words = f"{argument} {described(known)}" if known.element_shape is not None else f"{argument} is {described(known)}"
    block = argument.structure.home[argument.index]
    if any(argument.index in frame.proved for frame in frames):
        return Reason(f"{words}, as nothing else fits the ops that use it")
    callers = {op: None for frame in frames for op, inner in frame.inner.items() for one in inner if one.block == block}
    if not callers:
        if argument.structure.is_resource[argument.index] and known.element_shape is None:
            return Reason(f"{argument} is a handle, and the program does not say what shape it holds")
        return Reason(f"{words}, as declared or given")
    ops = [Op(argument.program, caller) for caller in callers]
    count = len(row(argument.structure.arguments, block))
    passed = [[value for value in op.operands if value.is_data][-count:][argument.position :][:1] for op in ops]
    in_loop = ops[0].type in ("tf.While", WHILE_REGION)
    how = f"in every trip of {listed(ops)}" if in_loop else f"as passed by {listed(ops)}"
    return Reason(f"{words}, {how}", _source(of, [value for values in passed for value in values]))


def _returned(frame: Frame, op: Op) -> list[Value]:
    program = frame.program
    ends = [program.structure.terminator[inner.block] for inner in frame.inner.get(op.index, ()) if inner.results]
    return [Value(program, value) for end in ends for value in row(program.graph.inputs, end).tolist()]


def _source(of: Lookup, values: Sequence[Value]) -> Thing | None:
    if not values:
        return None
    value = min(values, key=lambda one: (of(one).size is not None, one.op is not None and one.op.type == "tf.Const"))
    return value.op or value
