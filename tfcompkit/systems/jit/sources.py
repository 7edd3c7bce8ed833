"""Where a list or a variable comes from: the way back from a use of it, through calls, branches and loops."""

from collections.abc import Iterator

from tfcompkit.ir.arrays import row
from tfcompkit.ir.op_types import BRANCHES, CALLS, WHILE, tf_types
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op, Value
from tfcompkit.systems.constants.inputs import data_inputs
from tfcompkit.systems.constants.rule import functions_of
from tfcompkit.systems.jit.elements import source_of

UPDATES = tf_types("TensorListPopBack TensorListPushBack TensorListSetItem")  # each hands on the list that it takes


def inputs_of(op: Op) -> list[Value]:
    return [source_of(Value(op.program, value)) for value in row(data_inputs(op.program), op.index).tolist()]


def results_of(function: Op) -> list[Value]:
    returned = row(function.structure.operands, function.index - 1).tolist()
    return [source_of(Value(function.program, value)) for value in returned]


def input_of(op: Op, place: int) -> Value | None:
    values = row(data_inputs(op.program), op.index)
    return source_of(Value(op.program, int(values[place]))) if place < len(values) else None


def result_of(program: Program, function: int, place: int) -> Value | None:
    if function < 0 or program.structure.body(function) < 0:
        return None
    values = row(program.structure.operands, function - 1)
    return source_of(Value(program, int(values[place]))) if place < len(values) else None


def is_argument(value: Value) -> bool:
    """Of a function, and not of a region."""
    structure = value.structure
    function = value.function
    return not value.op and function is not None and int(structure.home[value.index]) == structure.body(function.index)


def way_back(value: Value, chain: tuple[Op, ...]) -> Iterator[Value]:
    """The values that this one was before, ending with the first. `chain` has the ops that lead to its function."""
    outer = list(chain)
    earlier: Value | None = value
    while earlier:
        value = earlier
        yield value
        op = value.op
        if op is None:
            earlier = _passed_for(value, outer.pop()) if outer else None
        elif op.type in (WHILE, *BRANCHES, *CALLS) and op not in outer:
            outer.append(op)
            earlier = _returned_for(value, op)
        else:
            earlier = input_of(op, 0) if op.type in UPDATES and value.position == 0 else None


def _passed_for(argument: Value, caller: Op) -> Value | None:
    if not is_argument(argument):
        return None
    return input_of(caller, argument.position + 1 if caller.type in BRANCHES else argument.position)


def _returned_for(result: Value, op: Op) -> Value | None:
    """By the callee, the loop's body, or the last branch."""
    functions = functions_of(op.program, op.index)
    return result_of(op.program, functions[-1], result.position) if functions else None


class Makers:
    """The op that made a list or a variable. Answers are kept, so that a long row of writes is walked once."""

    def __init__(self) -> None:
        self._known: dict[tuple[Op | None, Value], Op | None] = {}

    def of(self, value: Value, chain: tuple[Op, ...]) -> Op | None:
        caller = chain[-1] if chain else None
        for earlier in way_back(value, chain):
            maker = self._known.get((caller, earlier), earlier.op)
            if (caller, earlier) in self._known:
                break
        self._known[caller, value] = maker
        return maker
