"""Which sends, recvs and collectives meet one another."""

from collections.abc import Container, Hashable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.systems.execution.hlo.topology import Topology, by_channel, pairs_of, placed_on
from tfcompkit.systems.execution.machine import Trouble

HOST = "host"
OPPOSITE = {"send": "recv", "recv": "send"}


class End(NamedTuple):
    """Where a send or a recv leads."""

    line: Hashable  # a pair of devices, a channel, HOST, or None if there is no other end
    peers: tuple[int, ...] = ()
    is_elsewhere: bool = False  # its sharding puts it on another device


class Channels:
    def __init__(self, topology: Topology) -> None:
        self.topology = topology
        self.program = program = topology.program
        self.end = cache(self._end)
        self._unrouted: dict[tuple[str, int | None], list[int]] = {}
        for op in by_channel(program):
            self._unrouted.setdefault((hlo.opcode(program, op), hlo.channel(program, op)), []).append(op)

    def _end(self, op: int, device: int) -> End:
        program = self.program
        if pairs_of(program, op) is not None:
            is_send = hlo.opcode(program, op) == "send"
            peers = self.topology.partners(op, device, int(is_send))
            if not peers:
                return End(None)
            return End((device, peers[0]) if is_send else (peers[0], device), (peers[0],))
        if hlo.is_host_transfer(program, op) or not self._other_ends(op):
            return End(HOST)
        if self._home(op) != device:
            return End(None, is_elsewhere=True)
        return End(hlo.channel(program, op), tuple({self._home(other) for other in self._other_ends(op)}))

    def _other_ends(self, op: int) -> list[int]:
        return self._unrouted.get((OPPOSITE[hlo.opcode(self.program, op)], hlo.channel(self.program, op)), [])

    def _home(self, op: int) -> int:
        parent = self.program.structure.parent
        if self.topology.is_group:
            return parent[self.topology.entries].tolist().index(parent[parent[op]])
        return placed_on(self.program, op) or 0

    def meeting(self, op: int, callers: Sequence[int]) -> Hashable:
        """Equal for collectives that meet. Each meets itself on the other devices, but those in the branches of one
        conditional also meet one another, if they have the same channel and are alike."""
        program = self.program
        channel = hlo.channel(program, op)
        if self.topology.is_group:
            return channel
        conditionals = [caller for caller in callers if hlo.opcode(program, caller) == "conditional"]
        if channel is None or not conditionals:
            return op
        texts = [hlo.texts(program, op).get(key) for key in ("source_target_pairs", "dimensions")]
        reducers = [hlo.opcode(program, hlo.root(program, callee)) for callee in hlo.callees(program, op)]
        shapes = [(part.element, part.dimensions) for _, part in hlo.shape(program, op).walk()]
        return conditionals[0], channel, hlo.opcode(program, op), *texts, *reducers, *shapes

    def faults(self, hosted: Container[Any]) -> Iterator[Trouble]:
        """The transfers of which it cannot be told where they lead. The host stands in on the `hosted` channels."""
        program = self.program
        for op in by_channel(program):
            kind = hlo.opcode(program, op)
            channel = hlo.channel(program, op)
            if channel in hosted:
                continue
            has_home = self.topology.is_group or placed_on(program, op) is not None
            if channel is not None and not self._other_ends(op):
                given = "data" if kind == "recv" else "None"
                message = (
                    f"this {kind} on channel {channel} has no route, and no {OPPOSITE[kind]} in the program. Load the "
                    f"other device's module with it, as a group, or stand in for that with host={{{channel}: {given}}}"
                )
                yield Trouble("invalid", op, message)
            elif channel is None or (not has_home and program.landmark("tokens") == "today"):
                message = f"this {kind} has no route. Give it one, or give both ends a channel and a sharding"
                yield Trouble("invalid", op, message)
