"""Which functions can be inlined, and which device requests lie inside the ops that stay whole."""

from collections import defaultdict
from typing import NamedTuple

from tfcompkit.ir import queries
from tfcompkit.ir.arrays import row
from tfcompkit.ir.placement import argument_devices
from tfcompkit.ir.program import Program
from tfcompkit.ir.queries import per_program
from tfcompkit.ir.views import Op

DEEPEST = 100  # calls within calls
MOST_OPS = 1_000_000  # of a function, with all that it calls inlined


class Extent(NamedTuple):
    """Of a function with all that it calls."""

    ops: int
    depth: int


def requests(program: Program) -> list[tuple[int, str]]:
    """Each op that asks for a device, as a row, with what it asks for."""
    nodes = program.graph.nodes
    return [pair for pair in zip(nodes.tolist(), queries.attribute_column(program, nodes, "device")) if pair[1]]


def _callees(program: Program) -> dict[int, list[int]]:
    found = defaultdict[int, list[int]](list)
    functions, callers = program.graph.calls
    for function, caller in zip(functions.tolist(), program.structure.function[callers].tolist()):
        found[caller].append(function)
    return found


def _can_be_copied(program: Program, function: int) -> bool:
    """It is one block whose ops have no regions, and it is not to be compiled whole."""
    structure = program.structure
    if len(row(structure.op_blocks, function)) != 1:
        return False
    if any(queries.attribute(program, function, key) for key in ("tf._noinline", "tf._XlaMustCompile")):
        return False
    inside = slice(structure.first[function], function)
    return not (program.graph.is_node[inside] & (structure.first[inside] < structure.rows[inside])).any()


@per_program
def spreadable_functions(program: Program) -> dict[int, bool]:
    """Those that can be inlined, each with whether an op asks for a device in it, or in one of them that it calls.

    There are none if nothing at all asks for a device.
    """
    callees = _callees(program)
    asking = {int(program.structure.function[op]) for op, _ in requests(program)}
    if not callees[program.graph.entry] or not (asking or argument_devices(program)):
        return {}
    extents: dict[int, Extent] = {}
    found: dict[int, bool] = {}
    for function in program.graph.function_order.tolist():
        if not all(callee in extents or callee < 0 for callee in callees[function]):
            continue  # it leads to a recursion
        inner = [extents[callee] for callee in callees[function] if callee in found]
        ops = function - int(program.structure.first[function]) + sum(one.ops for one in inner)
        extents[function] = Extent(ops, 1 + max((one.depth for one in inner), default=0))
        if ops <= MOST_OPS and extents[function].depth <= DEEPEST and _can_be_copied(program, function):
            found[function] = function in asking or any(map(found.get, callees[function]))
    return found


def reachable_requests(program: Program) -> list[tuple[Op, str]]:
    """Those in the main function, and in what it calls."""
    callees = _callees(program)
    pending = [program.graph.entry]
    reached = set(pending)
    for function in pending:
        pending += set(callees[function]) - reached
        reached.update(callees[function])
    return [
        (Op(program, op), request) for op, request in requests(program) if program.structure.function[op] in reached
    ]
