"""Whether an edited program still does the work of the first, for puzzles that are about order, facts or placement.

Each op must be what it was and take the values that it took. That holds for all inputs, and needs no op to be run.
"""

from collections.abc import Collection, Iterator

from tfcompkit.course.puzzles.puzzle import INCIDENTAL
from tfcompkit.explain.why import listed
from tfcompkit.ir.facts import facts_today
from tfcompkit.ir.program import Program
from tfcompkit.ir.purity import is_elided
from tfcompkit.ir.syntax import CONTROL
from tfcompkit.ir.views import Op, Value
from tfcompkit.systems.pruning.result import prune

PLACEMENT = ("device", "sharding", "metadata")  # attributes that change no value
CONSTANTS = ("tf.Const", "hlo.constant")
HANDING_ON = ("tf.Identity", "hlo.copy", "hlo.add-dependency")
HARMLESS = (*CONSTANTS, *HANDING_ON, "tf.Placeholder", "tf.NoOp", "hlo.after-all", "hlo.get-tuple-element", "hlo.tuple")


def _attributes(op: Op, free: Collection[str]) -> dict[str, object]:
    return {key: value for key, value in op.attrs.items() if key not in (*PLACEMENT, *free)}


def _source(value: Value) -> str:
    """Where a value comes from, past the ops that only hand it on. A constant goes by what it holds, if known."""
    value = Value(value.program, int(value.program.graph.origin[value.index]))
    if value.op and value.op.type in HANDING_ON:
        return _source(value.op.operands[0])
    if value.op and value.op.type in CONSTANTS and not is_elided(value.program)[value.op.index]:
        return " ".join(map(str, _attributes(value.op, ()).values()))
    return value.name


def _sources(values: list[Value]) -> list[str]:
    return [_source(value) for value in values if value.type not in (CONTROL, "token[]")]


def _results(program: Program) -> list[str]:
    if program.dialect == "hlo":
        return _sources([op.results[0] for op in program.ops if op.fetched])
    ends = [op for op in program.module.walk() if op.type == "tf_executor.fetch"] or program.find("func.return")
    return _sources([value for op in ends for value in op.operands])


def same_op(old: Op, new: Op, free: Collection[str] = ()) -> Iterator[str]:
    """`free` are the attributes that may differ."""
    if new.type != old.type:
        yield f"{old} must stay a {old.type.partition('.')[2]}."
    elif (taken := _sources(new.operands)) != _sources(old.operands):
        yield f"{old} must still take {listed(_sources(old.operands)) or 'no data'}, not {listed(taken) or 'none'}."
    elif (given := _attributes(new, free)) != (wanted := _attributes(old, free)):
        changed = [key for key in wanted | given if wanted.get(key) != given.get(key)]
        yield f"leave {listed(changed)} of {old} alone."
    elif [value.type for value in new.results] != [value.type for value in old.results]:
        yield f"leave the type of {old} alone."


def same_work(start: Program, program: Program, free: Collection[str] = ()) -> Iterator[str]:
    needed = [op for op in start.ops if op.type not in (*INCIDENTAL, *CONSTANTS)]
    for op in needed:
        yield from same_op(op, program[op.name], free)
    if _results(program) != _results(start):
        wanted = listed(_results(start)) or "nothing"
        yield f"the program must still return {wanted}, not {listed(_results(program)) or 'nothing'}."
    before, after = prune(start), prune(program)
    for op in needed:
        if op.type not in HARMLESS and before.keeps(op) and not after.keeps(op.name):
            yield after.why(op.name).summary
    names = {op.name for op in needed}
    for op in after.kept:
        if op.name not in names and op.type not in HARMLESS and facts_today(op.type).effects != ():
            yield f"{op} does work that the first program did not."
