"""The ops that XLA is sure to compile. TensorFlow first inlines calls, and then drops whatever no result needs."""

from typing import NamedTuple

from tfcompkit.ir import queries
from tfcompkit.ir.kernel import row
from tfcompkit.ir.nesting import Nested, finish
from tfcompkit.ir.program import Program
from tfcompkit.systems.constants import nodes as const_graph
from tfcompkit.systems.constants.nodes import CALLS

INLINED = (*CALLS, "tf.LegacyCall")
Places = frozenset[int] | None  # some of a function's results; None is all


class Used(NamedTuple):
    ops: set[int]
    values: set[int]


class UsedOps:
    def __init__(self, program: Program) -> None:
        self.program, self.structure = program, program.structure
        self.inputs, self.direct = const_graph.data_inputs(program), const_graph.origins(program).direct
        self.stateful = queries.facts_mask(program, lambda facts: facts.stateful)
        self.known: dict[tuple[int, Places], Used] = {}

    def of(self, function: int, results: Places) -> Used:
        """What a function needs to give these results, and to have its effects."""
        return finish(self._walk(function, results))

    def results_of(self, call: int, used: Used) -> Places:
        values = row(self.structure.results, call).tolist()
        return frozenset(place for place, value in enumerate(values) if value in used.values)

    def _walk(self, function: int, results: Places) -> Nested[Used]:
        if (function, results) in self.known:
            return self.known[function, results]
        structure = self.structure
        used = self.known[function, results] = Used(set(), set())
        returned = row(structure.operands, function - 1).tolist()
        used.values.update(int(self.direct[v]) for k, v in enumerate(returned) if results is None or k in results)
        is_taken_whole = results is None and not returned
        for op in row(const_graph.tensorflows_order(self.program), function).tolist():
            has_used_result = not used.values.isdisjoint(row(structure.results, op).tolist())
            is_in_region = structure.parent[structure.node(op)] not in (function, structure.body_graph[function])
            if not (has_used_result or self.stateful[op] or is_taken_whole or is_in_region):
                continue
            used.ops.add(op)
            operands = row(self.inputs, op).tolist()
            callee = int(row(self.program.graph.callees, op)[0]) if structure.type_of(op) in INLINED else -1
            if callee >= 0 and structure.body(callee) >= 0:
                inner = yield self._walk(callee, self.results_of(op, used))
                arguments = row(structure.arguments, structure.body(callee)).tolist()
                operands = [value for value, argument in zip(operands, arguments) if argument in inner.values]
            used.values.update(self.direct[operands].tolist())
        return used
