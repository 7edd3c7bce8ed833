"""Which loops are sure to end: those that count towards a bound which they do not change."""

from typing import NamedTuple

import numpy as np

from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.program import Program
from tfcompkit.systems.execution.ops.hlo import literals

TOWARDS = {"LT": 1, "LE": 1, "GT": -1, "GE": -1}  # the sign of the step that makes such a comparison false in the end


class Place(NamedTuple):
    """An element of an instruction's result, reached through some `calls` from a loop's body or condition."""

    op: int
    path: tuple[int, ...] = ()
    calls: tuple[int, ...] = ()


def _origin(program: Program, place: Place) -> Place:
    """Where a value is made, seen through tuples, copies, calls and fusions."""
    op, path, calls = place
    while True:
        opcode = hlo.opcode(program, op)
        if opcode == "get-tuple-element":
            path = (hlo.site(program, op).number("index"), *path)
            op = hlo.operands(program, op)[0]
        elif opcode == "tuple" and path:
            op = hlo.operands(program, op)[path[0]]
            path = path[1:]
        elif opcode in ("copy", "opt-barrier"):
            op = hlo.operands(program, op)[0]
        elif opcode in ("call", "fusion"):
            calls = (*calls, op)
            op = hlo.root(program, hlo.callees(program, op)[0])
        elif opcode == "parameter" and calls:
            op = hlo.operands(program, calls[-1])[hlo.site(program, op).number("number")]
            calls = calls[:-1]
        else:
            return Place(op, path, calls)


def _operands(program: Program, place: Place) -> list[Place]:
    return [_origin(program, Place(op, (), place.calls)) for op in hlo.operands(program, place.op)]


def _whole_number(program: Program, place: Place) -> int | None:
    shape = hlo.shape(program, place.op)
    if hlo.opcode(program, place.op) != "constant" or not shape.is_array or literals.dtype(shape).kind not in "iu":
        return None
    return int(literals.constant(hlo.texts(program, place.op)["literal"], shape))


def _step(program: Program, body: int, value: Place) -> int | None:
    """What each trip adds to a value of the condition, if that is fixed."""
    if hlo.opcode(program, value.op) != "parameter":
        return 0 if hlo.opcode(program, value.op) == "constant" else None
    before = Place(hlo.parameters(program, body)[0], value.path)
    after = _origin(program, Place(hlo.root(program, body), value.path))
    opcode = hlo.opcode(program, after.op)
    if opcode not in ("add", "subtract"):
        return 0 if after == before else None
    left, right = _operands(program, after)
    if left == before and (amount := _whole_number(program, right)):
        return amount if opcode == "add" else -amount
    return _whole_number(program, left) if right == before and opcode == "add" else None


def _becomes_false(program: Program, body: int, test: Place) -> bool:
    if hlo.opcode(program, test.op) != "compare":
        return False
    direction = hlo.texts(program, test.op)["direction"]
    left, right = _operands(program, test)
    for counter, bound, sign in ((left, right, 1), (right, left, -1)):
        step = _step(program, body, counter)
        if not step or _step(program, body, bound) != 0 or step * sign * TOWARDS.get(direction, 0) <= 0:
            continue
        if abs(step) == 1 and direction in ("LT", "GT"):
            return True
        last = _whole_number(program, bound)
        if last is not None:  # the counter must not wrap around as it passes the bound
            limits = np.iinfo(literals.dtype(hlo.shape(program, bound.op)))
            return limits.min <= last + step <= limits.max
    return False


def is_counted(program: Program, loop: int) -> bool:
    """XLA's own word is taken for it. Of conditions joined by `and`, one is enough."""
    if "known_trip_count" in hlo.texts(program, loop).get("backend_config", ""):
        return True
    body, condition = hlo.callees(program, loop)
    tests = [_origin(program, Place(hlo.root(program, condition)))]
    for test in tests:
        if hlo.opcode(program, test.op) == "and":
            tests += [part for part in _operands(program, test) if part not in tests]
    return any(_becomes_false(program, body, test) for test in tests)
