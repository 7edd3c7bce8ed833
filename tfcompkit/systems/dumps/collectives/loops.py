"""How often each computation runs, and in which loops."""

import re
from typing import NamedTuple

from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.program import Program

KNOWN_TRIP_COUNT = re.compile(r'"known_trip_count\\?":\s*\{(?:\s*\\?"n\\?":\s*\\?"?(\d{1,19})\\?"?)?\s*\}')
ONCE = ("call", "fusion", "async-start", "conditional")  # these run a callee at most once


class Context(NamedTuple):
    times: int | None  # in one run of the module, on one device; None if that is not known
    is_conditional: bool = False  # then `times` is the most
    caller: int | None = None  # of several, one that is in a loop
    loop: int | None = None  # the innermost


def _source(program: Program, op: int) -> int:
    """Through copies, and through tuples that are taken apart again."""
    path = list[int]()
    while True:
        opcode = hlo.opcode(program, op)
        operands = hlo.operands(program, op)
        if opcode == "copy":
            op = operands[0]
        elif opcode == "get-tuple-element":
            path.append(op)
            op = operands[0]
        elif opcode == "tuple" and path and 0 <= _index(program, path[-1]) < len(operands):
            op = operands[_index(program, path.pop())]
        else:
            return path[0] if path else op


def _index(program: Program, op: int) -> int:
    written = hlo.texts(program, op).get("index", "")
    return int(written[:9]) if written.isdecimal() else -1


def _constant(program: Program, op: int) -> int | None:
    op = _source(program, op)
    literal = hlo.texts(program, op).get("literal", "")
    is_whole = hlo.opcode(program, op) == "constant" and hlo.shape(program, op).element[0] in "su"
    return int(literal) if is_whole and re.fullmatch(r"-?\d{1,20}", literal) else None


def _carried(program: Program, op: int) -> int:
    """Which element of the loop's state this is, or -1."""
    op = _source(program, op)
    if hlo.opcode(program, op) != "get-tuple-element":
        return -1
    return _index(program, op) if hlo.opcode(program, hlo.operands(program, op)[0]) == "parameter" else -1


def _counted_trips(program: Program, loop: int) -> int | None:
    """Of `for (i = first; i < limit; i += 1)`, which is what a scan or a fori_loop lowers to."""
    state, test = (hlo.root(program, callee) for callee in hlo.callees(program, loop))
    start = _source(program, hlo.operands(program, loop)[0])
    if hlo.opcode(program, test) != "compare" or hlo.texts(program, test).get("direction") != "LT":
        return None
    counter, bound = hlo.operands(program, test)
    index = _carried(program, counter)
    for op in (start, state):
        if hlo.opcode(program, op) != "tuple" or not 0 <= index < len(hlo.operands(program, op)):
            return None
    following = _source(program, hlo.operands(program, state)[index])
    if hlo.opcode(program, following) != "add":
        return None
    counter, step = hlo.operands(program, following)
    first = _constant(program, hlo.operands(program, start)[index])
    limit = _constant(program, bound)
    if first is None or limit is None or _carried(program, counter) != index or _constant(program, step) != 1:
        return None
    return max(limit - first, 0)


def trip_count(program: Program, loop: int) -> int | None:
    known = KNOWN_TRIP_COUNT.search(hlo.texts(program, loop).get("backend_config", ""))
    return int(known[1] or 0) if known else _counted_trips(program, loop)


def _runs_per_call(program: Program, caller: int) -> list[int | None]:
    """For each of its callees. A loop's condition runs once more than its body."""
    opcode = hlo.opcode(program, caller)
    if opcode == "while":
        trips = trip_count(program, caller)
        return [trips, None if trips is None else trips + 1]
    return [1 if opcode in ONCE else None for _ in hlo.callees(program, caller)]


def _merged(one: Context, other: Context) -> Context:
    times = None if one.times is None or other.times is None else one.times + other.times
    shown = one if one.loop is not None else other
    return shown._replace(times=times, is_conditional=one.is_conditional or other.is_conditional)


def contexts(program: Program) -> dict[int, Context]:
    """By computation, for those that are ever called. Callees stand above their callers, so one sweep upwards does."""
    found = dict.fromkeys(hlo.entries(program), Context(1))
    for caller in sorted(set(program.graph.calls[1].tolist()), reverse=True):
        outer = found.get(int(program.structure.parent[caller]))
        if outer is None:
            continue
        opcode = hlo.opcode(program, caller)
        for callee, runs in zip(hlo.callees(program, caller), _runs_per_call(program, caller)):
            times = None if runs is None or outer.times is None else runs * outer.times
            is_conditional = outer.is_conditional or opcode == "conditional"
            inner = Context(times, is_conditional, caller, caller if opcode == "while" else outer.loop)
            found[callee] = _merged(found[callee], inner) if callee in found else inner
    return found
