"""Why a tensor has its shape, or why that is not known."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from tfcompkit.explain.result import Reason, Thing
from tfcompkit.explain.why import listed
from tfcompkit.ir.arrays import row
from tfcompkit.ir.op_types import MERGE, SOURCE, SWITCH, WHILE_REGION
from tfcompkit.ir.views import Op, Value
from tfcompkit.systems.shapes import declared
from tfcompkit.systems.shapes.known import Known, shape_text
from tfcompkit.systems.shapes.ops import RULES
from tfcompkit.systems.shapes.rule import Frame, Loop

T = TypeVar("T")
Lookup = Callable[[Value], Known]
ONE_FOR_ONE = ("tf.IdentityN", "tf.ShapeN")  # each result comes from the operand in the same place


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
    """One step back from an argument, from one result of an op, or from all its results."""
    op = thing if isinstance(thing, Op) else thing.op
    if op is None:
        assert isinstance(thing, Value)
        return _of_argument(frames, of, thing)
    results = [thing] if isinstance(thing, Value) else _data(op.results)
    inputs = _data(op.operands)
    if broken := next((frame for frame in frames if op.index in frame.misfits), None):
        return Reason(misfit(broken, op), _source(of, inputs, []))
    if not results:
        return Reason(f"{thing} gives no tensor")
    gives = f"{thing} gives {_all([of(value) for value in results])}"
    frame = next((frame for frame in frames if results[0].index in frame.known), None)
    if frame is None:
        return Reason(f"{gives}, as it was not reached")
    if op.type == MERGE and results[0].position == 1:
        return Reason(f"{gives}, as the number of the input that arrived")
    if op.index in frame.loops:
        entering = inputs if op.type == MERGE else _matching(inputs, results)
        return Reason(f"{gives}: {_trip(frame.loops[op.index], results)}", _source(of, entering, results))
    returned = _returned(frame, op, results)
    if op.index in frame.branches:
        options = listed(_all(_matching(branch, results)) for branch in frame.branches[op.index])
        return Reason(f"{gives}: its branches give {options}", _source(of, returned or inputs, results))
    if returned:
        return Reason(f"{gives}, as returned by what it runs", _source(of, returned, results))
    if op.type not in RULES and op.type not in ("tf.Const", SOURCE):
        return Reason(f"{gives}: there is no shape rule for {_kind(op)}, so only what is declared counts")
    if results[0].index in frame.proved:
        return Reason(f"{gives}, as nothing else fits the ops around it")
    if not inputs or (_are_known(of, results) and _rule_leaves_open(frame, op, results)):
        return Reason(f"{gives}, as declared")
    if op.type in ONE_FOR_ONE:
        inputs = _matching(inputs, results)
    elif op.type == SWITCH:
        inputs = inputs[:1]
    how = f"as {_kind(op)} of {_all([of(value) for value in inputs])}"
    return Reason(f"{gives}, {how}", _source(of, inputs, results))


def _data(values: Sequence[Value]) -> list[Value]:
    return [value for value in values if value.is_data]


def _matching(items: Sequence[T], results: Sequence[Value]) -> list[T]:
    """The items in the same places as these results."""
    return [items[result.position] for result in results if result.position < len(items)]


def _are_known(of: Lookup, values: Sequence[Value]) -> bool:
    """Whether no size is missing from their shapes, nor from a shape that one of them holds as its elements."""
    return bool(values) and all(one.size is not None and None not in (one.values or ()) for one in map(of, values))


def _rule_leaves_open(frame: Frame, op: Op, results: Sequence[Value]) -> bool:
    """Whether the op's rule alone settles the shape of none of these results."""
    if op.type not in RULES or op.facts.metadata:  # what matters of a Shape is its elements, which no type declares
        return False
    answer = declared.applied(RULES[op.type], op.program, op.index, frame.inputs(op.index))
    answers = _matching(answer, results) if isinstance(answer, list) else [answer]
    return all((one if isinstance(one, Known) else Known(one)).size is None for one in answers)


def _trip(loop: Loop, results: Sequence[Value]) -> str:
    variables = _matching(list(zip(loop.entry, loop.after_one_trip)), results)
    changes = [
        f"from {shape_text(before.shape)} to {shape_text(after.shape)}"
        for before, after in variables
        if before.shape != after.shape
    ]
    if changes:
        return f"one trip takes a variable {listed(changes)}"
    return "a trip keeps its shape" if len(variables) < len(loop.entry) else "a trip keeps every shape"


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
    passed = [_data(op.operands)[-count:][argument.position :][:1] for op in ops]
    in_loop = ops[0].type in ("tf.While", WHILE_REGION)
    how = f"in every trip of {listed(ops)}" if in_loop else f"as passed by {listed(ops)}"
    return Reason(f"{words}, {how}", _source(of, [value for values in passed for value in values], [argument]))


def _returned(frame: Frame, op: Op, results: Sequence[Value]) -> list[Value]:
    """What each function or region that the op runs returns for these results."""
    program = frame.program
    ends = [program.structure.terminator[inner.block] for inner in frame.inner.get(op.index, ()) if inner.results]
    values = [value for end in ends for value in _matching(row(program.graph.inputs, end).tolist(), results)]
    return [Value(program, value) for value in values]


def _source(of: Lookup, values: Sequence[Value], results: Sequence[Value]) -> Thing | None:
    """A known shape goes back to a known one, and an unknown size to an unknown one: if possible, to the same shape."""
    is_known = _are_known(of, results)
    if is_known and len(values) > 1 and not _are_known(of, values):  # this op is what settles the shape
        values = [value for value in values if _are_known(of, [value]) and not _is_constant(value)]
    if not values:
        return None
    shapes = {of(result).shape for result in results}

    def unlikeness(value: Value) -> tuple[bool, ...]:
        return _are_known(of, [value]) != is_known, _is_constant(value), of(value).shape not in shapes

    return step_of(min(values, key=unlikeness))


def _is_constant(value: Value) -> bool:
    return value.op is not None and value.op.type == "tf.Const"


def step_of(value: Value) -> Thing:
    """An op stands for its only result. One of several stands for itself, so that the chain keeps to that one."""
    return value.op if value.op and len(_data(value.op.results)) == 1 else value
