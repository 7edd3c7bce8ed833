"""The ops that XLA is sure to compile. TensorFlow first inlines calls, and then drops whatever no result needs."""

from typing import NamedTuple

from tfcompkit.ir import queries
from tfcompkit.ir.arrays import Flags, row
from tfcompkit.ir.nesting import Nested, finish
from tfcompkit.ir.op_types import CALLS
from tfcompkit.ir.program import Program
from tfcompkit.ir.queries import per_program
from tfcompkit.systems.constants.inputs import data_inputs, origins
from tfcompkit.systems.constants.order import tensorflows_order
from tfcompkit.systems.pruning.rule import needed_by_fetches

Places = frozenset[int] | None  # some of a function's results; None is all


class Used(NamedTuple):
    ops: set[int]
    values: set[int]


@per_program
def is_stateful(program: Program) -> Flags:
    flags = queries.facts_mask(program, lambda facts: facts.stateful)
    return flags & ~queries.attribute_is(program, "is_stateless", True)


@per_program
def is_kept(program: Program) -> Flags:
    """A function keeps its stateful ops, though nothing waits for them. The main graph has only what is fetched."""
    return needed_by_fetches(program, is_stateful(program) & (program.structure.function != program.graph.entry))


def arguments_of(program: Program, function: int) -> list[int]:
    body = program.structure.body(function)
    return row(program.structure.arguments, body).tolist() if body >= 0 else []


class UsedOps:
    def __init__(self, program: Program) -> None:
        self.program = program
        self._known: dict[tuple[int, Places], Used] = {}

    def of(self, function: int, wanted: Places) -> Used:
        """What a function needs to give these results, and to have its effects."""
        return finish(self._walk(function, wanted))

    def results_of(self, call: int, used: Used) -> Places:
        values = row(self.program.structure.results, call).tolist()
        return frozenset(place for place, value in enumerate(values) if value in used.values)

    def _walk(self, function: int, wanted: Places) -> Nested[Used]:
        if (function, wanted) in self._known:
            return self._known[function, wanted]
        program = self.program
        structure = program.structure
        all_inputs = data_inputs(program)
        direct = origins(program).direct
        used = self._known[function, wanted] = Used(set(), set())
        returned = direct[row(structure.operands, function - 1)].tolist()
        used.values.update(value for place, value in enumerate(returned) if wanted is None or place in wanted)
        is_taken_whole = wanted is None and not returned
        awaited = set[int]()
        for op in row(tensorflows_order(program), function).tolist():
            has_used_result = not used.values.isdisjoint(row(structure.results, op).tolist())
            is_in_region = structure.parent[structure.node(op)] not in (function, structure.body_graph[function])
            if not (has_used_result or op in awaited or is_stateful(program)[op] or is_taken_whole or is_in_region):
                continue
            used.ops.add(op)
            awaited.update(row(program.graph.control_inputs, op).tolist())
            inputs = direct[row(all_inputs, op)].tolist()
            callee = int(row(program.graph.callees, op)[0]) if structure.type_of(op) in CALLS else -1
            if callee >= 0 and structure.body(callee) >= 0:
                inner = yield self._walk(callee, self.results_of(op, used))
                arguments = arguments_of(program, callee)
                inputs = [value for value, argument in zip(inputs, arguments) if argument in inner.values]
            used.values.update(inputs)
        return used
