"""Uniformity analysis: which devices are sure to agree on each value, and so on each branch.

All devices run the collectives in one order. So if each collective stands only under conditions on which its whole
group agrees, then the earliest one that is not done has all of its group on the way to it, and no device waits forever.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache, reduce
from typing import Any

import numpy as np

from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo import opcodes, sharding
from tfcompkit.ir.hlo.shapes import Shape
from tfcompkit.ir.hlo.sharding import Tiling
from tfcompkit.ir.nesting import Nested, finish
from tfcompkit.systems.execution.hlo.evaluator import ANNOTATIONS, PLUMBING, element
from tfcompkit.systems.execution.hlo.manual import FROM_SHARDS, TO_SHARD
from tfcompkit.systems.execution.hlo.setting import Setting
from tfcompkit.systems.execution.hlo.topology import COLLECTIVE_STARTS, COLLECTIVES, numbering
from tfcompkit.systems.execution.ops.hlo.table import SEMANTICS
from tfcompkit.systems.execution.values import digest, is_array, leaves

Groups = tuple[tuple[int, ...], ...]  # for each device, those that it meets in a collective
MOST_FOLDED = 4_096  # elements
FORWARDING = ("tuple", "copy", "domain", "opt-barrier", "add-dependency", "async-update")
# Their results follow from their operands, as do those of all that `SEMANTICS` computes.
DETERMINED = (*PLUMBING, *opcodes.DONES, *ANNOTATIONS, "constant", "ragged-dot", "scaled-dot")


@dataclass(frozen=True)
class Agreement:
    """`leaders` has for each device the first that is sure to have the same value. `cause` is an op that parts them.

    That of a tuple is a tuple of agreements, or one that holds for all its elements.
    """

    leaders: tuple[int, ...]
    cause: int = field(default=-1, compare=False)
    known: Sequence[Any] = field(default=(), compare=False)  # each device's value, if no input bears on it
    fingerprint: Hashable = ()  # of those

    @staticmethod
    def by(labels: Iterable[Hashable], cause: int = -1) -> "Agreement":
        """Among the devices with equal labels."""
        firsts: dict[Hashable, int] = {}
        return Agreement(tuple(firsts.setdefault(label, device) for device, label in enumerate(labels)), cause)

    def dissenters(self, groups: Groups) -> tuple[int, int] | None:
        """Two devices of one group that may differ."""
        pairs = ((device, peer) for device, group in enumerate(groups) for peer in group)
        return next(((a, b) for a, b in pairs if self.leaders[a] != self.leaders[b]), None)


def meet(first: Any, second: Any) -> Any:
    """Devices agree on what follows from two values if they agree on both."""
    if type(first) is tuple or type(second) is tuple:
        size = len(first if type(first) is tuple else second)
        return tuple(meet(element(first, k), element(second, k)) for k in range(size))
    if first == second:
        return first
    leaders = _common(first.leaders, second.leaders)
    return Agreement(leaders, first.cause if leaders == first.leaders else second.cause)


@lru_cache(256)
def _common(first: tuple[int, ...], second: tuple[int, ...]) -> tuple[int, ...]:
    return Agreement.by(zip(first, second)).leaders


class Uniformity:
    """`values` has the agreement on each instruction, and `conditions` on the way that each branch or loop goes."""

    def __init__(self, setting: Setting) -> None:
        self.program = setting.program
        self.setting = setting
        self.topology = topology = setting.topology
        self.devices = range(topology.count)
        self.everywhere = Agreement((0,) * topology.count)
        self.is_from_partitioner = "_spmd" in hlo.written_name(self.program, topology.entry(0))
        self.values: dict[int, Any] = {}
        self.conditions: dict[int, Agreement] = {}
        self._collectives: dict[int, dict[Groups, int]] = {}  # by computation: one for each kind of groups within it
        self._results: dict[Hashable, Any] = {}
        self._groups: dict[Hashable, Groups] = {}
        self._pooled = cache(self._pool)
        for entry in topology.entries:
            finish(self._through(entry, [self._input(op) for op in hlo.parameters(self.program, entry)]))

    def at_risk(self, op: int) -> tuple[int, tuple[int, int]] | None:
        """A collective under this branch or loop, and two devices of one of its groups that may go different ways."""
        for callee in hlo.callees(self.program, op):
            for groups, collective in self._collectives[callee].items():
                if pair := self.conditions[op].dissenters(groups):
                    return collective, pair
        return None

    def is_unstated(self, parameter: int) -> bool:
        """Whether the module leaves out how an input was sharded, as recent releases of XLA do once it is cut."""
        is_apart = any(self.on_all(self.values[parameter]).leaders)
        return self.is_from_partitioner and is_apart and not hlo.sharding(self.program, parameter)

    def on_all(self, value: Any) -> Agreement:
        return reduce(meet, leaves(value), self.everywhere)

    # Where devices begin to differ.

    def _apart(self, op: int) -> Agreement:
        return Agreement(tuple(self.devices), op)

    def _by_partition(self, op: int, label: Callable[[int], Hashable]) -> Agreement:
        return Agreement.by((label(device % self.topology.partitions) for device in self.devices), op)

    def _by_replica(self, op: int) -> Agreement:
        return Agreement.by((device // self.topology.partitions for device in self.devices), op)

    def _by_tile(self, op: int, tiling: Tiling | None) -> Agreement:
        if tiling is None or tiling.devices.size != self.topology.partitions:
            return self._by_partition(op, int)
        copies = tiling.devices.reshape(-1, tiling.devices.shape[-1]).tolist()
        tiles = {partition: tile for tile, partitions in enumerate(copies) for partition in partitions}
        return self._by_partition(op, tiles.get)

    def _input(self, op: int) -> Any:
        """Replicas agree only if the parameter says so. Partitions do if they have it whole, or the same tile."""
        if self.topology.is_group:
            return self._apart(op)
        shardings = hlo.sharding_parts(hlo.sharding(self.program, op) or "{}")

        def of(shape: Shape) -> Any:
            if shape.elements:
                return tuple(map(of, shape.parts))
            written = shardings.pop(0) if len(shardings) > 1 else "".join(shardings)
            is_uncut = not written and not shape.rank and self.is_from_partitioner
            if written == "{replicated}" or is_uncut or not self.setting.wholes.is_partitioned:
                return self.everywhere
            return self._by_tile(op, None if "manual" in written else sharding.tiling_in(written, shape.rank))

        is_replicated = "false" not in hlo.texts(self.program, op).get("parameter_replication", "false")
        return meet(of(hlo.shape(self.program, op)), self.everywhere if is_replicated else self._by_replica(op))

    # Where they come to agree again.

    def groups_of(self, op: int) -> Groups:
        kind = self.setting.opcodes[op], numbering(self.program, op), hlo.texts(self.program, op).get("replica_groups")
        if kind not in self._groups:
            self._groups[kind] = tuple(self.topology.group(op, device) for device in self.devices)
        return self._groups[kind]

    def _pool(self, groups: Groups, given: Agreement) -> tuple[int, ...]:
        """Two groups get the same if their members bring the same."""
        return Agreement.by(tuple(given.leaders[peer] for peer in group) for group in groups).leaders

    def _exchanged(self, op: int, opcode: str, given: Agreement) -> Agreement:
        if opcode == "collective-permute":
            sources = (self.topology.partners(op, device, 0) for device in self.devices)
            return Agreement.by((tuple(given.leaders[source] for source in some) for some in sources), op)
        groups = self.groups_of(op)
        pooled = Agreement(self._pooled(groups, given), given.cause)
        if opcode in ("all-reduce", "all-gather"):
            return pooled
        if opcode == "collective-broadcast":  # one that its groups leave out gets zeros
            return meet(pooled, Agreement.by((self.topology.is_in_a_group(op, n) for n in self.devices), op))
        if opcode in ("reduce-scatter", "all-to-all"):  # each place in a group gets a part of its own
            return meet(pooled, Agreement.by((group.index(device) for device, group in enumerate(groups)), op))
        return self._apart(op)

    def _across_border(self, op: int, operands: Sequence[Any]) -> Any:
        """Into a shard_map or out of one."""
        size = self.topology.partitions
        found = []
        for given, tiling in zip(map(self.on_all, operands), self.topology.tilings(op)):
            if tiling is None or hlo.target(self.program, op) in TO_SHARD:
                found.append(meet(given, self._by_tile(op, tiling)))
            else:
                groups = tuple(tuple(n - n % size + peer for peer in tiling.peers(n % size)) for n in self.devices)
                found.append(Agreement(self._pooled(groups, given), given.cause))
        return tuple(found) if hlo.shape(self.program, op).is_tuple else found[0]

    # The walk.

    def _through(self, computation: int, arguments: Sequence[Any]) -> Nested[Any]:
        program = self.program
        call = computation, *arguments
        if call in self._results:
            return self._results[call]
        values = dict(zip(hlo.parameters(program, computation), arguments))
        collectives = self._collectives.setdefault(computation, {})
        for op in hlo.members(program, computation):
            if op not in values:
                values[op] = yield self._of(op, [values[source] for source in hlo.operands(program, op)])
            self.values[op] = meet(self.values.get(op, values[op]), values[op])
            if self.setting.opcodes[op] in (*COLLECTIVES, *COLLECTIVE_STARTS):
                collectives.setdefault(self.groups_of(op), op)
            for callee in hlo.callees(program, op):
                collectives |= self._collectives[callee]
        self._results[call] = values[hlo.root(program, computation)]
        return self._results[call]

    def _of(self, op: int, operands: Sequence[Any]) -> Nested[Any]:
        opcode = self.setting.opcodes[op]
        callees = hlo.callees(self.program, op)
        if opcode in ("call", "fusion", "async-start"):
            result = yield self._through(callees[0], operands)
            return (tuple(operands), result, self.everywhere) if opcode == "async-start" else result
        if opcode == "conditional":
            result = self._condition(op, operands[0])
            for branch, operand in zip(callees, operands[1:]):
                result = meet((yield self._through(branch, [operand])), result)
            return result
        if opcode == "while":  # `state` is the agreement at any one trip, among the devices that make that trip
            body, condition = callees
            state = operands[0]
            while (after := meet(state, (yield self._through(body, [state])))) != state:
                state = after
            return meet(state, self._condition(op, (yield self._through(condition, [state]))))
        result = self._computed(op, operands)
        for callee in callees:
            arguments = [self.everywhere for _ in hlo.parameters(self.program, callee)]
            result = meet(result, self.on_all((yield self._through(callee, arguments))))
        return result

    def _condition(self, op: int, selector: Agreement) -> Agreement:
        self.conditions[op] = meet(self.conditions.get(op, selector), selector)
        return selector

    def _computed(self, op: int, operands: Sequence[Any]) -> Any:
        name = hlo.target(self.program, op) or self.setting.opcodes[op]
        if name in FORWARDING:
            return PLUMBING[name](*operands)
        if name == "get-tuple-element":
            return element(operands[0], int(hlo.texts(self.program, op)["index"]))
        if name in ("async-done", "all-gather-done", "collective-permute-done"):
            return element(operands[0], 1)
        if name in (*TO_SHARD, *FROM_SHARDS):
            return self._across_border(op, operands)
        given = self.on_all(tuple(operands))
        if name in (*COLLECTIVES, *COLLECTIVE_STARTS):
            result = self._exchanged(op, name.removesuffix("-start"), given)
            return (given, result, given, given) if name in COLLECTIVE_STARTS[1:] else result
        if name in SEMANTICS or name in DETERMINED:
            return self._folded(op, operands, given) or given
        if name in ("replica-id", "partition-id"):
            return self._folded(op, operands, self._apart(op)) or self._apart(op)
        return self._apart(op)

    def _folded(self, op: int, operands: Sequence[Any], given: Agreement) -> Agreement | None:
        """What follows from constants and a device's number alone, such as its place in a mesh, is computed."""
        evaluator = self.setting.evaluator
        if not all(type(operand) is Agreement and operand.known for operand in operands):
            return None
        if evaluator.needed is None or not evaluator.needed[op] or hlo.shape(self.program, op).count > MOST_FOLDED:
            return None
        results = {}
        with np.errstate(all="ignore"):
            for device in set(given.leaders):
                evaluator.device = device
                results[device] = evaluator.action(op)(*(operand.known[device] for operand in operands))
        if not all(map(is_array, results.values())):
            return None
        known = [results[leader] for leader in given.leaders]
        return replace(Agreement.by(map(digest, known), given.cause), known=known, fingerprint=digest(known))
