"""Where a list or a variable comes from: the way back from a use of it, through calls, branches and loops."""

from collections.abc import Iterator

from tfcompkit.ir.arrays import row
from tfcompkit.ir.op_types import BRANCHES, CALLS, WHILE, tf_types
from tfcompkit.ir.views import Op, Value
from tfcompkit.systems.constants.inputs import data_inputs
from tfcompkit.systems.constants.rule import functions_of
from tfcompkit.systems.jit.elements import source_of
from tfcompkit.systems.jit.used_ops import arguments_of

UPDATES = tf_types("TensorListPopBack TensorListPushBack TensorListSetItem")  # each hands on the list that it takes


def inputs_of(op: Op) -> list[Value]:
    return [source_of(Value(op.program, value)) for value in row(data_inputs(op.program), op.index).tolist()]


def results_of(function: Op) -> list[Value]:
    returned = row(function.structure.operands, function.index - 1).tolist()
    return [source_of(Value(function.program, value)) for value in returned]


def way_back(value: Value, chain: tuple[Op, ...]) -> Iterator[Value]:
    """The values that this one was before, ending with the first. `chain` has the ops that lead to its function."""
    outer = list(chain)
    earlier: list[Value] = [value]
    while earlier:
        value = earlier[0]
        yield value
        op = value.op
        if op is None:
            earlier = _passed_for(value, outer.pop()) if outer else []
        elif op.type in (WHILE, *BRANCHES, *CALLS) and op not in outer:
            outer.append(op)
            earlier = _returned_for(value, op)
        else:
            earlier = inputs_of(op) if op.type in UPDATES and value.position == 0 else []


def _passed_for(argument: Value, caller: Op) -> list[Value]:
    if not argument.function or argument.index not in arguments_of(argument.program, argument.function.index):
        return []
    passed = inputs_of(caller)[1:] if caller.type in BRANCHES else inputs_of(caller)
    return passed[argument.position :]


def _returned_for(result: Value, op: Op) -> list[Value]:
    """By the callee, the loop's body, or the last branch."""
    functions = functions_of(op.program, op.index)
    if not functions or functions[-1] < 0 or op.structure.body(functions[-1]) < 0:
        return []
    return results_of(Op(op.program, functions[-1]))[result.position :]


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
