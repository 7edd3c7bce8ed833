"""The backward walk that finds what must be constant at compile time. (TensorFlow's tf2xla/const_analysis.cc)

A node is an op, which goes by its row, or an argument, which goes by the number of rows plus its value.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tfcompkit.ir import queries
from tfcompkit.ir.arrays import Flags, Ints, Ragged, filled, flattened, grouped, ints, places, row, take, where
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.kernel import filling_kernel
from tfcompkit.ir.nesting import Nested, finish
from tfcompkit.ir.op_types import BRANCHES, CALLS, DIRECT_CALL, FUNCTION, SOURCE, SWITCH, WHILE
from tfcompkit.ir.program import Program
from tfcompkit.ir.queries import per_program
from tfcompkit.ir.structure import UNBUILT
from tfcompkit.ir.views import Op
from tfcompkit.systems.constants import leaves
from tfcompkit.systems.constants.inputs import EXPLICIT, data_inputs, is_const_input, is_invariant, node_of, origins
from tfcompkit.systems.constants.order import backwards, for_signature, tensorflows_order

DEVICE_ARGUMENT = "tf._device_arg"
UNMARKED = -1
Needs = frozenset[int]  # the places of a function's arguments that must be constant


class Nodes(NamedTuple):
    """What the walk knows of each op."""

    inputs: Ragged  # for each data input, the node that a demand for it marks
    is_const_input: Flags  # for each of those: the op's XLA kernel needs it at compile time
    is_metadata: Flags
    opens: Flags  # it passes on the needs of the functions that it runs


class Marked(NamedTuple):
    """Per node: the op that first demanded it, or UNMARKED, and as which of its inputs."""

    by: Ints
    place: Ints


@filling_kernel
def mark_needs(order: Ints, start: int, stop: int, nodes: Nodes, marked: Marked) -> int:
    """Visit ops, consumers before producers, until one needs its functions looked into. Return where that is."""
    for position in range(start, stop):
        op = order[position]
        if nodes.is_metadata[op]:  # its result depends on a shape alone, and shapes are known
            pass
        elif marked.by[op] != UNMARKED:  # to compute it at compile time, all its inputs are needed
            for use in places(nodes.inputs, op):
                demand(nodes.inputs, marked, op, use)
        elif nodes.opens[op]:
            return position
        else:
            for use in places(nodes.inputs, op):
                if nodes.is_const_input[use]:
                    demand(nodes.inputs, marked, op, use)
    return stop


def demand(inputs: Ragged, marked: Marked, op: int, use: int) -> None:
    source = inputs.items[use]
    if marked.by[source] == UNMARKED:
        marked.by[source] = op
        marked.place[source] = use - inputs.lo[op]


@per_program
def nodes_of(program: Program) -> Nodes:
    lo, hi, values = data_inputs(program)
    sources = node_of(program, take(origins(program).assumed, values))
    calls = () if program.landmark("consts") == "before" else CALLS
    names_its_needs = program.structure.is_a(DIRECT_CALL) & queries.has_attribute(program, EXPLICIT)
    return Nodes(
        inputs=Ragged(lo, hi, sources),
        is_const_input=is_const_input(program),
        is_metadata=queries.facts_mask(program, lambda facts: facts.metadata),
        opens=program.structure.is_a(*calls, *BRANCHES, WHILE) & ~names_its_needs,
    )


class Walk:
    """Runs the kernel on a function, and on each that it opens.

    `caching` is "none", "intended", or "tensorflow" for a cache with TensorFlow's defect. With `as_tensorflow` it
    opens no direct call, and goes round a TensorFlow 1 loop only once.
    """

    def __init__(
        self,
        program: Program,
        caching: str,
        budget: float = np.inf,
        as_tensorflow: bool = False,
        in_order: bool = False,
        leaves_first: bool = False,
    ) -> None:
        self.program = program
        self.caching = caching
        self.budget = budget
        self.as_tensorflow = as_tensorflow
        has_loops = len(program.graph.back_edges.before) > 0
        order_matters = in_order or caching == "tensorflow" or has_loops
        self.order = for_signature(program, tensorflows_order(program) if order_matters else backwards(program))
        self.nodes = nodes_of(program)
        if as_tensorflow:
            self.nodes = self.nodes._replace(opens=self.nodes.opens & ~program.structure.is_a(DIRECT_CALL))
        count = program.graph.size + len(program.structure.value_type)
        self.marked = Marked(filled(count, UNMARKED), filled(count, 0))
        self.cache: dict[int, Needs] = {}
        self.assumed: dict[int, Needs] = {}  # what a recursive call is taken to need
        self.opened: dict[int, list[int]] = {}  # per function, those that its walk asked about
        self.stretches: list[tuple[int, int]] = []  # of `order`, as they were walked
        self.late_visits: list[int] = []  # the ops that were visited again, on the way round a loop
        self.bodies = 0
        self._goes_round = has_loops and not as_tensorflow
        self._active: set[int] = set()
        self._device_arguments = _device_arguments(program)
        self._nodes = self.nodes  # as the kernel is told of them
        self._leaf: Ints | None = None  # per op: the function that it calls, if that was walked beforehand
        has_calls = len(program.graph.callees.items) > 0
        if leaves_first and not order_matters and has_calls:
            self._walk_leaves()
        self._mark_needs: Callable[..., int] = mark_needs
        if has_calls:  # which the kernel returns at, to be called again
            self._mark_needs = mark_needs.bound(self.order.items, 0, 0, self._nodes, self.marked)

    def _walk_leaves(self) -> None:
        """The short cut of leaves.py."""
        program = self.program
        calls = where(self.nodes.opens & program.structure.is_a(*CALLS))
        calls, functions = leaves.calls_of_leaves(program, calls, self.nodes.opens, [*self._device_arguments])
        if not len(calls):
            return
        walked = where(np.bincount(functions) > 0)
        order, _ = flattened(self.order, walked)
        mark_needs(order, 0, len(order), self.nodes, self.marked)
        is_needed = self.marked.by[program.graph.size :] != UNMARKED
        opens = self.nodes.opens.copy()
        opens[calls] = False
        with_needs = leaves.with_needs(program, calls, functions, is_needed)
        self._nodes = self.nodes._replace(is_const_input=with_needs, opens=opens)
        self._leaf = filled(program.graph.size)
        self._leaf[calls] = functions

    def run(self, function: int) -> None:
        """Recursive functions start out needing nothing, and are walked again until their needs stop growing."""
        while function not in self.cache:
            before = dict(self.assumed)
            self._active.clear()
            needs = finish(self.own(function))
            if all(before.get(callee, frozenset()) == found for callee, found in self.assumed.items()):
                self.cache[function] = needs
            else:
                self.cache.clear()
                self.stretches.clear()

    def own(self, function: int) -> Nested[Needs]:
        """Walk one function's body."""
        self.bodies += 1
        if self.bodies > self.budget:
            raise InputError(
                f"with no cache, the budget of {self.budget:,} function bodies has run out: pass a larger budget="
            )
        self.opened[function] = []
        structure = self.program.structure
        if (body := structure.body(function)) < 0:
            if reason := queries.attribute(self.program, function, UNBUILT):
                message = f"const analysis must look into {Op(self.program, function)}, but {reason}"
                raise InputError(message, self.program.file)
            return frozenset()
        start = self.order.lo.item(function)
        stop = self.order.hi.item(function)
        demanders = self.marked.by[len(structure) :][structure.arguments.lo[body] : structure.arguments.hi[body]]
        demanders[:] = self.marked.by[structure.first[function] : function] = UNMARKED
        self._active.add(function)
        while start < stop:
            position = self._mark_needs(self.order.items, start, stop, self._nodes, self.marked)
            self.stretches.append((start, position))
            self.opened[function] += self._leaves_asked(start, position)
            start = position + 1
            if position < stop:
                op = int(self.order.items[position])
                callees = functions_of(self.program, op)
                self.opened[function] += callees
                self.pass_on(op, (yield self.fold(op, callees)))
                self.stretches.append((position, start))
        if self._goes_round:
            self.go_round_loops(function)
        self._active.remove(function)
        needs = frozenset([place for place, op in enumerate(demanders.tolist()) if op != UNMARKED])
        if function in self._device_arguments:
            needs -= self._device_arguments[function]
        if function in self.assumed:
            self.assumed[function] |= needs
        return needs

    def go_round_loops(self, function: int) -> None:
        """A NextIteration is often marked only after its visit. If its value changes, pass that mark on."""
        sources = row(changing_sources(self.program), function)
        visits = sources[self.marked.by[sources] != UNMARKED].tolist()
        for op in visits:
            for use in places(self.nodes.inputs, op):
                node = self.nodes.inputs.items.item(use)
                if self.marked.by[node] == UNMARKED:
                    demand(self.nodes.inputs, self.marked, op, use)
                    if node < self.program.graph.size and not self.nodes.is_metadata[node]:
                        visits.append(node)
        self.late_visits += visits

    def _leaves_asked(self, start: int, stop: int) -> list[int]:
        """In a stretch of the order. A call that is itself marked asks nothing of its function."""
        if self._leaf is None:
            return []
        ops = self.order.items[start:stop]
        functions = self._leaf[ops]
        return functions[(functions >= 0) & (self.marked.by[ops] == UNMARKED)].tolist()

    def fold(self, op: int, functions: list[int]) -> Nested[Needs]:
        """What any of an op's functions needs."""
        found: Needs = frozenset()
        for function in functions:
            if function < 0:
                raise Op(self.program, op).error("const analysis must look into its function, which is not defined")
            if function in self._active:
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
        """Demand the inputs that become these arguments. The need for what a loop changes is dropped."""
        op_type = self.program.structure.type_of(op)
        uses = places(self.nodes.inputs, op)
        for argument in sorted(needs):
            place = argument + 1 if op_type in BRANCHES else argument  # the selector comes first
            if place < len(uses) and (op_type != WHILE or is_invariant(self.program, op, place)):
                demand(self.nodes.inputs, self.marked, op, uses[place])


def functions_of(program: Program, op: int) -> list[int]:
    """In the order in which TensorFlow folds them: a loop's condition comes before its body."""
    functions = row(program.graph.callees, op).tolist()
    return functions[::-1] if len(functions) > 1 and program.structure.type_of(op) == WHILE else functions


@per_program
def shares_a_branch(program: Program) -> bool:
    """Whether a function is used twice, once among several. Only then can TensorFlow's cache go wrong."""
    callees = program.graph.callees
    called, callers = flattened(callees, where(nodes_of(program).opens))
    is_shared = np.bincount(called + 1)[called + 1] > 1
    is_among_several = callees.hi[callers] - callees.lo[callers] > 1
    return bool((is_shared & is_among_several).any())


@per_program
def changing_sources(program: Program) -> Ragged:
    """Per function: its NextIterations, but for those that only bring round what their own Merge gave."""
    inputs = nodes_of(program).inputs
    is_switch = np.append(program.structure.is_a(SWITCH), np.zeros(len(program.structure.value_type), bool))

    def is_handed_back(source: int) -> bool:
        merges = [row(inputs, node)[0] for node in row(inputs, source) if is_switch[node]]
        return any(merge < program.graph.size and source in row(inputs, merge) for merge in merges)

    sources = ints([source for source in program.graph.back_edges.after.tolist() if not is_handed_back(source)])
    return grouped(program.structure.function[sources], program.graph.size, sources)


def has_blind_spots(program: Program) -> bool:
    """Whether TensorFlow's walk can miss a need, even with a sound cache."""
    return bool(program.structure.is_a(DIRECT_CALL, SOURCE).any())


def _device_arguments(program: Program) -> dict[int, Needs]:
    """By function. A _DeviceArg can be marked, but its function's callers are not told."""
    lineage = program.structure.lineage
    functions = where(program.structure.is_a(FUNCTION))
    texts = [*queries.attribute_numbers(program, functions, "arg_attrs")[1], *lineage.aliases.values()]
    found = {}
    if any(DEVICE_ARGUMENT in text for text in texts):
        for function in functions.tolist():
            notes = queries.argument_attributes(program, function)
            found[function] = frozenset(place for place, entry in enumerate(notes) if entry.get(DEVICE_ARGUMENT))
    return found
