"""The simulated devices: how many there are, who sends to whom, and who takes part in a collective.

Device `replica * partitions + partition` runs the entry computation. In a group, device k runs module k.
"""

import math
import re
from collections.abc import Iterator, Mapping
from functools import cache, partial

from tfcompkit.explain.why import listed
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo import opcodes, text
from tfcompkit.ir.hlo.sharding import IOTA, Mesh, counted_out, numbers_in
from tfcompkit.ir.limits import DEVICES
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.execution.hlo import manual
from tfcompkit.systems.execution.options import Options

MOST_DEVICES = DEVICES.value
COLLECTIVES = (*opcodes.COLLECTIVES, "collective-broadcast", "collective-reduce", "ragged-all-to-all")
COLLECTIVE_STARTS = tuple(f"{name}-start" for name in opcodes.SPLIT[1:])


def replica_groups(program: Program, op: int) -> list[list[int]]:
    """From a list such as {{0,1},{2,3}}, from [2,2]<=[4], or from the axes of a mesh. An empty list means all."""
    texts = hlo.texts(program, op)
    written = texts.get("replica_groups", "{}")
    if "device_ids" in texts:  # a comma parts them from their mesh, so they were read as another attribute
        written += f", device_ids={texts['device_ids']}"
    try:
        if counted := re.fullmatch(IOTA, written):
            return counted_out(counted).tolist()
        if mesh := re.fullmatch(r"(mesh\[.*?)\s*\{([^}]*)\}", written):
            return Mesh.read(mesh[1]).groups(mesh[2]).tolist()
        if "-" in written:
            raise ValueError
        return [[int(number) for number in group] for group in text.numbers(written) if group]
    except (ValueError, TypeError, LookupError):
        message = f"expected groups such as {{{{0,1}},{{2,3}}}} of at most {MOST_DEVICES} devices in replica_groups"
        raise Op(program, op).error(message) from None


def pairs_of(program: Program, op: int) -> hlo.Route | None:
    """A permute's pairs, or a transfer's route. In 2018 there were no routes."""
    if hlo.opcode(program, op) not in opcodes.STARTS:
        return hlo.pairs_in(hlo.texts(program, op).get("source_target_pairs"))
    if program.landmark("tokens") != "today" or hlo.is_host_transfer(program, op):
        return None
    return hlo.route(program, op)


def numbering(program: Program, op: int) -> str:
    """What the numbers in an instruction's route or groups count: replicas, partitions or devices."""
    channel = hlo.channel(program, op)
    opcode = hlo.opcode(program, op).removesuffix("-start")
    if len(hlo.entries(program)) > 1 or hlo.texts(program, op).get("use_global_device_ids") == "true":
        return "devices"
    if channel is None or (opcode in opcodes.STARTS and not channel):
        return "replicas"
    return "replicas of all partitions" if opcode in ("all-reduce", "all-gather", "reduce-scatter") else "partitions"


def placed_on(program: Program, op: int) -> int | None:
    """The device of a transfer that has no route, in the style of 2018."""
    devices = [hlo.device_in(part) for part in hlo.sharding_parts(hlo.texts(program, op).get("sharding", "{}"))]
    return max(devices[0], 0) if devices and devices[0] is not None else None


def by_channel(program: Program) -> list[int]:
    """The sends and recvs between devices that have no route, so that only a channel_id can pair them."""
    starts = hlo.rows_of(program, *opcodes.STARTS).tolist()
    return [op for op in starts if not hlo.is_host_transfer(program, op) and pairs_of(program, op) is None]


class Topology:
    def __init__(self, program: Program, options: Options) -> None:
        self.program = program
        self.entries = hlo.entries(program)
        self.is_group = len(self.entries) > 1
        headers = [hlo.texts(program, module) for module in program.structure.parent[self.entries].tolist()]
        self._scheduled = [header.get("is_scheduled") == "true" for header in headers]
        self.replicas, self.partitions = self._counts(headers[0], options)
        self.count = self.replicas * self.partitions
        self.tilings = cache(partial(manual.tilings, program, partitions=self.partitions))
        if options.devices not in (None, self.count):
            has = f"{self.replicas} replicas of {self.partitions} partitions"
            raise InputError(f"{options.devices} devices do not fit this program, which has {has}")
        if self.count > MOST_DEVICES:
            expected = f"expected at most {MOST_DEVICES:,}. {DEVICES.remedy}"
            raise InputError(f"this run would have {self.count:,} devices: {expected}", program.file)

    def _counts(self, header: Mapping[str, str], options: Options) -> tuple[int, int]:
        """The replicas and the partitions: as many as are asked for, or else as the module needs."""
        named = self._named()
        if self.is_group:
            return 1, len(self.entries)
        replicas = options.replicas or max([*numbers_in(header.get("replica_count", "")), named["replicas"]])
        needed = [named["partitions"], manual.partitions_needed(self.program), math.ceil(named["devices"] / replicas)]
        partitions = options.partitions or max([*numbers_in(header.get("num_partitions", "")), *needed])
        if not options.devices or (options.replicas and options.partitions):
            return replicas, partitions
        is_partitioned = partitions > 1 or hlo.having(self.program, "partition-id").any()
        if options.replicas or (is_partitioned and not options.partitions):
            return replicas, max(options.devices // replicas, 1)
        return max(options.devices // partitions, 1), partitions

    def _named(self) -> dict[str, int]:
        """How many of each the instructions need."""
        program = self.program
        named = {"replicas": 1, "partitions": 1, "devices": 1}
        for op in hlo.rows_of(program, *opcodes.STARTS, *COLLECTIVES, *COLLECTIVE_STARTS).tolist():
            ids = [n for group in [*(pairs_of(program, op) or ()), *replica_groups(program, op)] for n in group]
            kind = numbering(program, op).split()[0]
            named[kind] = max([named[kind], *(n + 1 for n in ids)])
        named["devices"] = max([named["devices"], *((placed_on(program, op) or 0) + 1 for op in by_channel(program))])
        return named

    def misfits(self) -> Iterator[tuple[int, str]]:
        """The routes and groups that do not fit the devices of this run."""
        program = self.program
        for op in hlo.rows_of(program, *opcodes.STARTS, *COLLECTIVES, *COLLECTIVE_STARTS).tolist():
            count = len(self._devices(op, 0)[1])
            kind = numbering(program, op).split()[0]
            highest = max((n for pair in pairs_of(program, op) or () for n in pair), default=0)
            if highest >= count:
                yield op, f"its route names {highest}, but this run has {count} {kind}, so such pairs are left out"
            named = {n for group in replica_groups(program, op) for n in group}
            lacking = listed(sorted({*range(count)} - named))
            if named and lacking:
                yield op, f"its replica_groups leave out {lacking} of the {count} {kind}, which each stand alone"

    def entry(self, device: int) -> int:
        return self.entries[device if self.is_group else 0]

    def is_scheduled(self, device: int) -> bool:
        """Whether the device's module has been compiled, so that its text is the one order that it runs in."""
        return self._scheduled[device if self.is_group else 0]

    def _devices(self, op: int, device: int) -> tuple[int, list[list[int]]]:
        """This device's number as the instruction counts, and for each such number the devices that it stands for."""
        size = self.partitions
        replica, partition = divmod(device, size)
        kind = numbering(self.program, op)
        if kind == "devices":
            return device, [[other] for other in range(self.count)]
        if kind == "partitions":
            return partition, [[replica * size + other] for other in range(size)]
        inner = [partition] if kind == "replicas" else range(size)
        return replica, [[other * size + k for k in inner] for other in range(self.replicas)]

    def partners(self, op: int, device: int, side: int) -> list[int]:
        """The sources (side 0) or the targets (side 1) that a route gives this device, as far as they exist."""
        own, devices = self._devices(op, device)
        return [
            devices[pair[side]][0]
            for pair in pairs_of(self.program, op) or ()
            if pair[1 - side] == own and 0 <= pair[side] < len(devices)
        ]

    def is_in_a_group(self, op: int, device: int) -> bool:
        groups = replica_groups(self.program, op)
        return not groups or any(self._devices(op, device)[0] in group for group in groups)

    def group(self, op: int, device: int) -> tuple[int, ...]:
        if hlo.opcode(self.program, op) == "custom-call":
            return self._sharing(op, device)
        if hlo.opcode(self.program, op).startswith("collective-permute"):
            return tuple(range(self.count))
        own, devices = self._devices(op, device)
        groups = replica_groups(self.program, op) or [list(range(len(devices)))]
        chosen = next((group for group in groups if own in group), [own])
        if max(chosen) >= len(devices):
            there_are = f"{len(devices)} {numbering(self.program, op)}"
            raise Op(self.program, op).error(
                f"its replica_groups name {max(chosen)}, but this run has only {there_are}"
            )
        return tuple(other for n in chosen for other in devices[n])

    def _sharing(self, op: int, device: int) -> tuple[int, ...]:
        """The devices whose tiles this one needs at the end of a shard_map."""
        replica, partition = divmod(device, self.partitions)
        found = {partition}
        for tiling in filter(None, self.tilings(op)):
            found = {peer for other in found for peer in tiling.peers(other)}
        return tuple(replica * self.partitions + other for other in sorted(found))
