"""The placer works on a graph with one op to a node. A main function of another form is first made into one."""

from tfcompkit.ir import edits
from tfcompkit.ir.arrays import Flags, row, where
from tfcompkit.ir.draft import Draft
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.op_types import FETCH, FUNCTION, GRAPH, ISLAND, YIELD
from tfcompkit.ir.program import Program
from tfcompkit.ir.queries import per_program
from tfcompkit.ir.structure import CONTROL_NUMBER
from tfcompkit.ir.views import Op
from tfcompkit.systems.bridge.islands import break_up_islands
from tfcompkit.systems.effects.implied_order import implied_order
from tfcompkit.systems.effects.result import effects


@per_program
def in_graph_form(program: Program) -> Program:
    """Ops keep their ids, and the order that their effects need becomes control edges."""
    structure = program.structure
    main = program.graph.entry
    if main < 0:
        raise InputError("there is no function with a body here: expected one to place", program.file)
    if len(row(structure.op_blocks, main)) > 1:
        raise Op(program, main).error("this function has several blocks, and only a graph is placed: expected one")
    graph = int(structure.body_graph[main])
    if graph < 0:
        return _with_islands(program, [main])
    return all_in_graph_form(program) if (_is_crowded(program) & (structure.parent == graph)).any() else program


def all_in_graph_form(program: Program) -> Program:
    """The same for every function of one block."""
    structure = program.structure
    flat = where(structure.is_a(FUNCTION) & (structure.body_graph < 0)).tolist()
    flat = [function for function in flat if len(row(structure.op_blocks, function)) == 1]
    graphs = _with_islands(program, flat) if flat else program
    return break_up_islands(graphs).program if _is_crowded(program).any() else graphs


def _is_crowded(program: Program) -> Flags:
    structure = program.structure
    return structure.is_a(ISLAND) & (structure.wrapped == structure.rows)


def _with_islands(program: Program, functions: list[int]) -> Program:
    structure = program.structure
    draft = edits.draft_of(program)
    order: list[int] = []
    rest = 0
    for function in functions:
        order += [*range(rest, structure.first[function]), *_graph_rows(program, draft, function)]
        rest = function - 1  # its return
    return edits.finished(program, draft, [*order, *range(rest, len(structure))])


def _graph_rows(program: Program, draft: Draft, function: int) -> list[int]:
    """Put a flat function's ops into a graph. The result is the order of their rows."""
    structure = program.structure
    implied = implied_order(program)
    block = draft.block()
    outer: dict[int, int] = {}  # for an op's result, that of its island
    controls: dict[int, int] = {}  # by op
    order = []

    def operands(op: int) -> list[int]:
        return [outer.get(value, value) for value in row(structure.operands, op).tolist()]

    *ops, end = row(structure.children, function).tolist()
    for op in ops:
        for inner in range(structure.first[op], op + 1):
            draft.set_operands(inner, operands(inner))
            order.append(inner)
        body = draft.block()
        draft.move(op, body)
        results = row(structure.results, op).tolist()
        made = draft.values([*structure.value_type[results].tolist(), CONTROL_NUMBER])
        waits = [controls[earlier] for earlier in row(implied, op).tolist() if earlier in controls]
        order.append(draft.op(YIELD, body, results))
        order.append(draft.op(ISLAND, block, [*dict.fromkeys(waits)], made, regions=[[body]]))
        outer.update(zip(results, made))
        controls[op] = made[-1]

    sinks = {op.index for op in effects(program).sinks(Op(program, function))}
    awaited = [controls[op] for op in ops if op in sinks]
    returned = draft.values([draft.value_type[value] for value in operands(end)])
    order.append(draft.op(FETCH, block, operands(end) + awaited))
    order.append(draft.op(GRAPH, structure.body(function), results=returned, regions=[[block]]))
    draft.set_operands(end, returned)
    return order
