"""The backward walk that finds what must be constant at compile time. (TensorFlow's tf2xla/const_analysis.cc)"""

from typing import NamedTuple

import numpy as np

from tfcompkit.ir import queries
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.kernel import Ints, Ragged, filled, flattened, kernel, row, where
from tfcompkit.ir.nesting import Nested, finish
from tfcompkit.ir.op_types import FUNCTION, SOURCE
from tfcompkit.ir.program import Program
from tfcompkit.ir.queries import per_program
from tfcompkit.ir.structure import UNBUILT
from tfcompkit.ir.views import Op
from tfcompkit.systems.constants import nodes as const_graph
from tfcompkit.systems.constants.nodes import BRANCHES, Nodes

DEVICE_ARGUMENT = "tf._device_arg"
Needs = frozenset[int]  # the places of a function's arguments that must be constant


class Marks(NamedTuple):
    """Per node: the op that first demanded it, or -1, and as which of its inputs."""

    by: Ints
    place: Ints


def demand(nodes: Nodes, marks: Marks, op: int, place: int) -> None:
    source = nodes.inputs.items[nodes.inputs.lo[op] + place]
    if marks.by[source] < 0:
        marks.by[source], marks.place[source] = op, place


@kernel
def mark_needs(order: Ints, position: int, stop: int, nodes: Nodes, marks: Marks) -> int:
    """Visit ops, consumers before producers, until one needs its functions looked into. Return where that is."""
    while position < stop:
        op = order[position]
        if nodes.is_metadata[op]:  # its result depends on a shape alone, and shapes are known
            pass
        elif marks.by[op] >= 0:  # to compute it at compile time, all its inputs are needed
            for place in range(nodes.inputs.hi[op] - nodes.inputs.lo[op]):
                demand(nodes, marks, op, place)
        elif nodes.opens[op]:
            break
        else:
            for k in range(nodes.needs.lo[op], nodes.needs.hi[op]):
                demand(nodes, marks, op, nodes.needs.items[k])
        position += 1
    return position


def functions_of(program: Program, op: int) -> list[int]:
    """In the order in which TensorFlow folds them: a loop's condition comes before its body."""
    functions = row(program.graph.callees, op).tolist()
    return functions[::-1] if len(functions) > 1 and program.structure.type_of(op) == "tf.While" else functions


@per_program
def shares_a_branch(program: Program) -> bool:
    """Whether a function is used twice, once among several. Only then can TensorFlow's cache go wrong."""
    callees = program.graph.callees
    called, callers = flattened(callees, where(const_graph.nodes(program).opens))
    return bool((np.bincount(called + 1)[called + 1] > 1)[(callees.hi - callees.lo)[callers] > 1].any())


def _extents(program: Program, order: Ragged) -> dict[int, list[int]]:
    """Per function with a body: its first row, its stretch of `order`, and the range of its arguments' nodes."""
    structure, (lo, hi, blocks) = program.structure, program.structure.op_blocks
    functions = where(structure.is_a(FUNCTION) & (hi > lo))
    arguments = (len(structure) + side[blocks[lo[functions]]] for side in structure.arguments[:2])
    columns = structure.first[functions], order.lo[functions], order.hi[functions], *arguments
    return dict(zip(functions.tolist(), np.stack(columns, axis=1).tolist()))


class Walk:
    """`caching` is "none", "intended", or "tensorflow" for a cache with TensorFlow's defect."""

    def __init__(self, program: Program, caching: str, budget: float = np.inf, order: Ragged | None = None) -> None:
        structure, self.program, self.caching, self.budget = program.structure, program, caching, budget
        order_matters = caching == "tensorflow" or structure.is_a(SOURCE).any()
        order = order or (const_graph.tensorflows_order if order_matters else const_graph.backwards)(program)
        self.order = const_graph.for_signature(program, order)
        self.nodes, size = const_graph.nodes(program), len(structure) + len(structure.value_type)
        self.marks = Marks(filled(size), filled(size))
        self.kernel = mark_needs.bound(self.order.items, 0, 0, self.nodes, self.marks)
        notes = [*structure.lineage.indexed()["arg_attrs"].texts, *structure.lineage.aliases.values()]
        self.has_device_arguments = any(DEVICE_ARGUMENT in text for text in notes)
        self.cache: dict[int, Needs] = {}
        self.opened: dict[int, list[int]] = {}  # per function, those that its walk asked about
        self.stretches: list[tuple[int, int]] = []  # of `order`, as they were walked
        self.bodies, self.extents = 0, _extents(program, self.order)
        self.active: set[int] = set()
        self.assumed: dict[int, Needs] = {}  # what a recursive call is taken to need

    def run(self, function: int) -> None:
        """Recursive functions start out needing nothing, and are walked again until their needs stop growing."""
        while function not in self.cache:
            before = dict(self.assumed)
            self.active.clear()
            needs = finish(self.own(function))
            if all(before.get(callee, frozenset()) == found for callee, found in self.assumed.items()):
                self.cache[function] = needs
            else:
                self.cache.clear()
                self.stretches.clear()

    def own(self, function: int) -> Nested[Needs]:
        """Walk one function's body."""
        marks = self.marks
        self.bodies += 1
        if self.bodies > self.budget:
            raise InputError(
                f"with no cache, the budget of {self.budget:,} function bodies has run out: pass a larger budget="
            )
        self.opened[function] = []
        if (extent := self.extents.get(function)) is None:
            if reason := queries.attribute(self.program, function, UNBUILT):
                raise InputError(
                    f"const analysis must look into {Op(self.program, function)}, but {reason}", self.program.file
                )
            return frozenset()
        first, position, stop, arguments = *extent[:3], slice(*extent[3:])
        marks.by[first:function] = marks.by[arguments] = -1
        self.active.add(function)
        while position < stop:
            start, position = position, self.kernel(self.order.items, position, stop, self.nodes, marks)
            self.stretches.append((start, position))
            if position < stop:
                op = int(self.order.items[position])
                self.opened[function] += (functions := functions_of(self.program, op))
                self.pass_on(op, (yield self.fold(op, functions)))
                self.stretches.append((position, position := position + 1))
        self.active.remove(function)
        needs = frozenset([place for place, by in enumerate(marks.by[arguments].tolist()) if by >= 0])
        if self.has_device_arguments:
            needs -= device_arguments(self.program, function)
        if function in self.assumed:
            self.assumed[function] |= needs
        return needs

    def fold(self, op: int, functions: list[int]) -> Nested[Needs]:
        """What any of an op's functions needs."""
        found: Needs = frozenset()
        for function in functions:
            if function < 0:
                raise Op(self.program, op).error("const analysis must look into its function, which is not defined")
            if function in self.active:
                found |= self.assumed.setdefault(function, frozenset())
            elif self.caching == "none":
                found |= yield self.own(function)
            elif self.caching == "intended":
                if function not in self.cache:
                    self.cache[function] = yield self.own(function)
                found |= self.cache[function]
            else:  # TensorFlow stores the earlier branches' needs with this one's, and drops them on a hit
                if function not in self.cache:
                    self.cache[function] = found | (yield self.own(function))
                found = self.cache[function]
        return found

    def pass_on(self, op: int, needs: Needs) -> None:
        op_type, count = self.program.structure.type_of(op), len(row(self.nodes.inputs, op))
        for place in sorted(needs):
            place += op_type in BRANCHES  # the selector comes first
            if place < count and (op_type != "tf.While" or is_invariant(self.program, op, place)):
                demand(self.nodes, self.marks, op, place)


def is_invariant(program: Program, loop: int, place: int) -> bool:
    results, certain = row(program.structure.results, loop), const_graph.origins(program).certain
    return place < len(results) and bool(certain[results[place]] != results[place])


def device_arguments(program: Program, function: int) -> Needs:
    """A _DeviceArg can be marked, but its function's callers are not told."""
    return frozenset(
        n for n, entry in enumerate(queries.argument_attributes(program, function)) if entry.get(DEVICE_ARGUMENT)
    )
