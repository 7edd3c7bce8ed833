"""TPU device propagation: an op that only hands a value on goes where that value is. (tpu_device_propagation.cc)

TensorFlow sweeps over the whole graph until no loop carries anything new round. So does the kernel, but after the first
sweep it visits only the ops for which there is news. A device is a number, and NONE is no device.
"""

from functools import cached_property
from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from tfcompkit.ir import queries
from tfcompkit.ir.arrays import Flags, Ints, Ragged, filled, flattened, grouped, ints, row, where
from tfcompkit.ir.kernel import kernel
from tfcompkit.ir.op_types import ENTER, EXIT, IDENTITIES, ISLAND, LOOP_COND, MERGE, SINK, SOURCE, SWITCH
from tfcompkit.ir.placement import argument_devices, device_parts
from tfcompkit.ir.program import Program
from tfcompkit.ir.structure import Pool, Structure

NONE = -1
CONTROL_FLOW = (ENTER, EXIT, MERGE, SWITCH, SOURCE, SINK)
FORWARDING = (ENTER, EXIT, MERGE, SWITCH, SINK, *IDENTITIES, "tf.Shape")


class Nodes(NamedTuple):
    """The ops that have no device and only hand a value on, numbered in program order."""

    inputs: Ragged  # the operands that have a say
    outputs: Ragged  # its data results; a NextIteration's Sink has those of its Source
    users: Ragged  # per value: the nodes that have it among their inputs


class Placement(NamedTuple):
    device: Ints  # per node: the one that the pass gives it
    sweep: Ints  # per node: the one in which it does


@kernel
def propagate(nodes: Nodes, value_device: Ints) -> Placement:
    """Some values start on a TPU. A node whose inputs are all on one TPU goes there too, and so do its results."""
    count = len(nodes.inputs.lo)
    placed_on = np.full(count, NONE, np.int32)
    placed_in = np.full(count, 0, np.int32)
    unvisited = 0  # the first sweep visits every node
    visits = [(0, 0)][:0]  # later ones, in a heap: sweep by sweep, and in a sweep from top to bottom
    due_in = np.full(count, 1, np.int32)
    while unvisited < count or visits:
        sweep, node = (1, unvisited) if unvisited < count else heappop(visits)
        unvisited += 1
        device = common_device(nodes.inputs, node, value_device)
        if device == NONE:
            continue
        placed_on[node] = device
        placed_in[node] = sweep
        for value in row(nodes.outputs, node):
            value_device[value] = device
            for user in row(nodes.users, value):
                next_visit = sweep if user > node else sweep + 1  # a Sink's news may be for an op above it
                if due_in[user] != next_visit:
                    due_in[user] = next_visit
                    heappush(visits, (next_visit, np.int64(user)))  # type: ignore[misc]
    return Placement(placed_on, placed_in)


def common_device(inputs: Ragged, node: int, value_device: Ints) -> int:
    """The device of a node's inputs, if it has some and all have the same."""
    lo = inputs.lo[node]
    device = value_device[inputs.items[lo]] if inputs.hi[node] > lo else NONE
    for place in range(lo, inputs.hi[node]):
        if value_device[inputs.items[place]] != device:
            return NONE
    return int(device)


def is_tpu(device: str) -> bool:
    return (device_parts(device) or {}).get("type") == "TPU"


def supported_graphs(structure: Structure) -> Ints:
    """The pass leaves a function alone unless it is one graph, and a return of just that graph's results in order."""
    graphs = []
    for graph in structure.body_graph[structure.body_graph >= 0].tolist():
        if np.array_equal(row(structure.results, graph), row(structure.operands, graph + 1)):
            graphs.append(graph)
    return ints(graphs)


def inputs_with_a_say(structure: Structure, ops: Ints) -> tuple[Ints, Ints]:
    """No control edge, no token, and no loop's condition has one. Beside each value is its user."""
    values, users = flattened(structure.operands, ops)
    is_condition = structure.is_a(SWITCH).take(users) & structure.is_a(LOOP_COND).take(structure.definer.take(values))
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
        self._may_count = structure.is_a(*CONTROL_FLOW) | (structure.nodes != structure.rows)
        self._may_count[sinks[differ]] = False
        self._may_count[sources[differ]] = False

        ops = where(structure.is_a(*FORWARDING))
        self._ops = ops.compress(self.considers(ops) & (self._own_device(ops) == NONE))
        self._inputs = inputs_with_a_say(structure, self._ops)
        values, _ = self._inputs
        self._value_device = filled(len(structure.value_type), NONE)
        self._value_device[values] = self._starting_device(values)
        self._placement = propagate(self._nodes(), self._value_device)

    def _texts(self, ops: Ints) -> Ints:
        return queries.attribute_numbers(self.program, ops, "device")[0]

    def _own_device(self, ops: Ints) -> Ints:
        return self._device_of_text.take(self._texts(ops))

    def considers(self, ops: Ints) -> Flags:
        """The pass looks at the ops of a supported graph that are alone in an island, or that steer the flow."""
        structure = self.structure
        is_supported = np.zeros(len(structure), bool)
        is_supported[self.graphs] = True
        in_graph = is_supported.take(structure.parent.take(structure.nodes.take(ops)))
        return in_graph & self._may_count.take(ops) & ~structure.is_a(ISLAND).take(ops)

    def _starting_device(self, values: Ints) -> Ints:
        """An argument starts on its device, and a result on that of its op, if that is a TPU."""
        definers = self.structure.definer.take(values)
        ops = self.structure.wrapped.take(definers)
        of_op = np.where(self.considers(ops), self._own_device(ops), NONE)
        device = np.where(definers < 0, self.argument_device.take(values), of_op)
        return ints(np.where(self.is_tpu.take(device), device, NONE))

    def _nodes(self) -> Nodes:
        structure = self.structure
        ops = self._ops
        node_of = np.empty(len(structure), np.int32)
        node_of[ops] = np.arange(len(ops))
        values, users = self._inputs
        users = node_of.take(users)
        givers = structure.nodes.take(ops)
        is_sink = structure.is_a(SINK).take(ops)
        if is_sink.any():
            givers[is_sink] = self.program.graph.partner[ops[is_sink]]
        lo, hi, results = structure.results
        not_data = 1 + is_sink  # the last result is a control, and a Source has a token too
        outputs = Ragged(lo.take(givers), ints(hi.take(givers) - not_data), results)
        return Nodes(grouped(users, len(ops), values), outputs, grouped(values, len(structure.value_type), users))

    def _per_op(self, per_node: Ints, default: int) -> Ints:
        """A NextIteration's Source is placed together with its Sink."""
        column = filled(len(self.structure), default)
        column[self._ops] = per_node
        sinks, sources = self.program.graph.back_edges
        column[sources] = column[sinks]
        return column

    @cached_property
    def placed_on(self) -> Ints:
        return self._per_op(self._placement.device, NONE)

    @cached_property
    def placed_in(self) -> Ints:
        """The sweep, or 0."""
        return self._per_op(self._placement.sweep, 0)

    @cached_property
    def value_device(self) -> Ints:
        """Per value: its TPU."""
        at_start = self._starting_device(self.structure.results.items)
        return np.maximum(self._value_device, np.where(self.structure.is_data, at_start, NONE))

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
