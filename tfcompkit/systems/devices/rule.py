"""TPU device propagation: an op that only hands a value on goes where that value is. (tpu_device_propagation.cc)

TensorFlow sweeps over the whole graph until no loop carries anything new round. So does the kernel, but after the first
sweep it visits only the ops for which there is news. A device is a number, and NONE is no device.
"""

from functools import cached_property
from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from tfcompkit.formats import numbering
from tfcompkit.ir import queries
from tfcompkit.ir.arrays import Flags, Ints, Ragged, filled, flattened, grouped, ints, is_among, row, where
from tfcompkit.ir.kernel import kernel
from tfcompkit.ir.op_types import ENTER, EXIT, FUNCTION, IDENTITIES, ISLAND, LOOP_COND, MERGE, SINK, SOURCE, SWITCH
from tfcompkit.ir.placement import argument_devices, device_parts
from tfcompkit.ir.program import Program
from tfcompkit.ir.structure import Pool, Structure

NONE = -1
CONTROL_FLOW = (ENTER, EXIT, MERGE, SWITCH, SOURCE, SINK)
FORWARDING = (ENTER, EXIT, MERGE, SWITCH, SINK, *IDENTITIES, "tf.Shape")


class Nodes(NamedTuple):
    """The ops that have no device and only hand a value on, numbered in program order.

    Any other op, and any argument, stays where it is. Its number as an input comes after those of the nodes.
    """

    inputs: Ragged  # what makes each operand that has a say; a NextIteration's Sink counts for its Source
    users: Ragged  # the nodes that have this one among their inputs


@kernel
def propagate(nodes: Nodes, device_of: Ints) -> Ints:
    """Some inputs start on a TPU. A node whose inputs are all on one goes there too. Return in which sweep it does."""
    count = len(nodes.inputs.lo)
    placed_in = np.full(count, 0, np.int32)
    unvisited = 0  # the first sweep visits every node
    visits = [(0, 0)][:0]  # later ones, in a heap: sweep by sweep, and in a sweep from top to bottom
    due_in = np.full(count, 1, np.int32)
    while unvisited < count or visits:
        sweep, node = (1, unvisited) if unvisited < count else heappop(visits)
        unvisited += 1
        device = common_device(nodes.inputs, node, device_of)
        if device == NONE:
            continue
        device_of[node] = device
        placed_in[node] = sweep
        for user in row(nodes.users, node):
            next_visit = sweep if user > node else sweep + 1  # a Sink's news may be for an op above it
            if due_in[user] != next_visit:
                due_in[user] = next_visit
                heappush(visits, (next_visit, np.int64(user)))  # type: ignore[misc]
    return placed_in


def common_device(inputs: Ragged, node: int, device_of: Ints) -> int:
    """The device of a node's inputs, if it has some and all have the same."""
    lo = inputs.lo[node]
    device = device_of[inputs.items[lo]] if inputs.hi[node] > lo else NONE
    for place in range(lo, inputs.hi[node]):
        if device_of[inputs.items[place]] != device:
            return NONE
    return int(device)


def is_tpu(device: str) -> bool:
    return (device_parts(device) or {}).get("type") == "TPU"


def supported_graphs(structure: Structure) -> Ints:
    """The pass leaves a function alone unless it is one graph, and a return of just that graph's results in order."""
    graphs = []
    for graph in structure.body_graph[structure.is_a(FUNCTION)].tolist():
        if graph >= 0 and np.array_equal(row(structure.results, graph), row(structure.operands, graph + 1)):
            graphs.append(graph)
    return ints(graphs)


def inputs_with_a_say(structure: Structure, ops: Ints) -> tuple[Ints, Ints]:
    """No control edge, no token, and no loop's condition has one. Beside each value is its user."""
    values, users = flattened(structure.operands, ops)
    is_condition = structure.are(users, SWITCH) & structure.are(structure.definer.take(values), LOOP_COND)
    has_say = structure.is_data.take(values) & ~is_condition
    return values.compress(has_say), users.compress(has_say)


class Propagation:
    """The pass, run on a program. Arrays have an entry for each op, or where they say so, for each value."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.structure = structure = program.structure
        self.names = Pool[str]()  # of the devices
        decoded = map(structure.lineage.decode, structure.lineage.indexed()["device"].texts)
        attributes = [*(name if type(name) is str else None for name in decoded), None]
        self._device_of_text = ints([self.names.add(name) if name else NONE for name in attributes])
        self.argument_device = filled(len(structure.value_type), NONE)  # per value
        for value, name in argument_devices(program).items():
            self.argument_device[value] = self.names.add(name)
        self.is_tpu = np.append(self.names.mask(is_tpu), False)  # per device
        self.graphs = supported_graphs(structure)

        # The halves of a NextIteration count only if their devices are the same, where "" differs from none at all.
        sinks, sources = program.graph.back_edges
        spelling = ints(Pool[str | None]().add_all(attributes))
        differ = spelling.take(self._texts(sinks)) != spelling.take(self._texts(sources))
        self._unlike_halves = np.append(sinks[differ], sources[differ])

        ops = where(structure.is_a(*FORWARDING))
        self._ops = ops.compress(self.considers(ops) & (self._own_device(ops) == NONE))
        self._inputs = inputs_with_a_say(structure, self._ops)
        values, _ = self._inputs
        makers = self._makers(values)
        self._device_of = np.append(filled(len(self._ops), NONE), self._starting_device(values, makers))
        self._sweep = propagate(self._nodes(makers), self._device_of)

    def _texts(self, ops: Ints) -> Ints:
        return queries.attribute_numbers(self.program, ops, "device")[0]

    def _own_device(self, ops: Ints) -> Ints:
        return self._device_of_text.take(self._texts(ops))

    def considers(self, ops: Ints) -> Flags:
        """The pass looks at the ops of a supported graph that are alone in an island, or that steer the flow."""
        structure = self.structure
        nodes = structure.nodes.take(ops)
        is_supported = np.zeros(len(structure), bool)
        is_supported[self.graphs] = True
        may_count = ((nodes != ops) | structure.are(ops, *CONTROL_FLOW)) & ~structure.are(ops, ISLAND)
        return may_count & is_supported.take(structure.parent.take(nodes)) & ~is_among(ops, self._unlike_halves)

    def _makers(self, values: Ints) -> Ints:
        """The op that makes each, within its island. For an argument it is the module."""
        return self.structure.wrapped.take(self.structure.definer.take(values))

    def _starting_device(self, values: Ints, makers: Ints) -> Ints:
        """An argument starts on its device, and a result on that of its op, if that is a TPU."""
        of_op = np.where(self.considers(makers), self._own_device(makers), NONE)
        device = np.maximum(of_op, self.argument_device.take(values))
        return ints(np.where(self.is_tpu.take(device), device, NONE))

    def _nodes(self, makers: Ints) -> Nodes:
        structure = self.structure
        count = len(self._ops)
        node_of = filled(len(structure))
        node_of[self._ops] = np.arange(count)
        sinks, sources = self.program.graph.back_edges
        node_of[sources] = node_of[sinks]
        users = node_of.take(self._inputs[1])
        makers = node_of.take(makers)
        inputs = np.where(makers >= 0, makers, count + np.arange(len(makers)))
        return Nodes(numbering.runs(users, count, ints(inputs)), grouped(makers, count, users))

    def _per_op(self, per_node: Ints, default: int) -> Ints:
        """A NextIteration's Source is placed together with its Sink."""
        column = filled(len(self.structure), default)
        column[self._ops] = per_node
        sinks, sources = self.program.graph.back_edges
        column[sources] = column[sinks]
        return column

    @cached_property
    def placed_on(self) -> Ints:
        return self._per_op(self._device_of[: len(self._ops)], NONE)

    @cached_property
    def placed_in(self) -> Ints:
        """The sweep, or 0."""
        return self._per_op(self._sweep, 0)

    @cached_property
    def value_device(self) -> Ints:
        """Per value: its TPU."""
        values = self.structure.results.items
        makers = self._makers(values)
        device = np.maximum(self._starting_device(values, makers), self.placed_on[makers])
        return ints(np.where(self.structure.is_data, device, NONE))

    @cached_property
    def inputs(self) -> Ragged:
        """The operands that have a say, for the ops that may get a device."""
        values, users = self._inputs
        return grouped(users, len(self.structure), values)

    @cached_property
    def own_device(self) -> Ints:
        return self._own_device(self.structure.rows)

    @cached_property
    def device(self) -> Ints:
        """After the pass."""
        return np.maximum(self.own_device, self.placed_on)

    @cached_property
    def placed(self) -> Ints:
        """The rows of the ops that the pass gave a device."""
        return where(self.placed_on != NONE)

    @cached_property
    def has_conflict(self) -> Flags:
        """It stays unplaced because two of its operands are on different TPUs."""
        flags = np.zeros(len(self.structure), bool)
        for op in where(self.inputs.hi - self.inputs.lo > 1).tolist():
            flags[op] = len(set(self.value_device[row(self.inputs, op)].tolist()) - {NONE}) > 1
        return flags

    @property
    def sweeps(self) -> int:
        sinks, _ = self.program.graph.back_edges
        return 1 + int(self.placed_in[sinks].max(initial=0))

    def name(self, device: int) -> str:
        return "" if device == NONE else self.names[device]
