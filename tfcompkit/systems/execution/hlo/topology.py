"""The simulated devices: how many there are, who sends to whom, and who takes part in a collective.

Device `replica * partitions + partition` runs the entry computation. In a group, device k runs module k.
"""

import math
import re
from collections.abc import Iterator, Sequence

import numpy as np

from tfcompkit.explain.why import listed
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo import opcodes, text
from tfcompkit.ir.limits import DEVICES
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.execution.machine import Options

MOST_DEVICES = DEVICES.value
COLLECTIVES = (*opcodes.COLLECTIVES, "collective-broadcast", "collective-reduce", "ragged-all-to-all")
COLLECTIVE_STARTS = tuple(f"{name}-start" for name in opcodes.SPLIT[1:])
AXIS = r"""\\?["']([^"'\\]+)\\?["']"""


def _numbers(written: str) -> list[int]:
    return [int(number[:9]) for number in re.findall(r"\d+", written)]


def _axes(written: str) -> dict[str, int]:
    return {name: int(size) for name, size in re.findall(rf"{AXIS}\s*=\s*(\d{{1,9}})", written)}


def _iota(sizes: Sequence[int], order: Sequence[int]) -> np.ndarray:
    if math.prod(sizes) > MOST_DEVICES:
        raise ValueError
    return np.arange(math.prod(sizes)).reshape(sizes).transpose(order or range(len(sizes)))


def replica_groups(program: Program, op: int) -> list[list[int]]:
    """From a list such as {{0,1},{2,3}}, from [2,2]<=[4], or from the axes of a mesh. An empty list means all."""
    written = hlo.texts(program, op).get("replica_groups", "{}")
    try:
        if counted := re.fullmatch(r"\[([\d, ]+)\]<=\[([\d, ]+)\](?:T\(([\d, ]+)\))?", written):
            return _iota(_numbers(counted[2]), _numbers(counted[3] or "")).reshape(_numbers(counted[1])).tolist()
        if mesh := re.fullmatch(r"mesh\[([^\]]*)\]\s*\{([^}:]*)\}", written):
            axes = _axes(mesh[1])
            inner = [list(axes).index(name) for name in re.findall(AXIS, mesh[2])]
            ids = _iota(list(axes.values()), [axis for axis in range(len(axes)) if axis not in inner] + inner)
            return ids.reshape(-1, math.prod(ids.shape[len(axes) - len(inner) :])).tolist()
        return [[int(number) for number in group] for group in text.numbers(written) if group]
    except (ValueError, TypeError):
        message = f"expected groups such as {{{{0,1}},{{2,3}}}} of at most {MOST_DEVICES} devices in replica_groups"
        raise Op(program, op).error(message) from None


def pairs_of(program: Program, op: int) -> hlo.Route | None:
    """A permute's pairs, or a transfer's route. In 2018 there were no routes."""
    if hlo.opcode(program, op) not in opcodes.STARTS:
        return hlo.pairs_in(hlo.texts(program, op).get("source_target_pairs"))
    return (
        hlo.route(program, op)
        if program.landmark("tokens") == "today" and not hlo.is_host_transfer(program, op)
        else None
    )


def numbering(program: Program, op: int) -> str:
    """What the numbers in an instruction's route or groups count: replicas, partitions or devices."""
    channel, opcode = hlo.channel(program, op), hlo.opcode(program, op).removesuffix("-start")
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
        self.program, self.entries = program, hlo.entries(program)
        header = hlo.texts(program, program.structure.parent[self.entries[0]])
        modules = program.structure.parent[self.entries].tolist()
        self._scheduled = [hlo.texts(program, module).get("is_scheduled") == "true" for module in modules]
        self.mesh = _axes(header.get("frontend_attributes", "").partition("#sdy.mesh<")[2].partition("]")[0])
        self.is_group, named = len(self.entries) > 1, self._named()
        replicas = max([*_numbers(header.get("replica_count", "")), named["replicas"]])
        partitions = max(
            [*_numbers(header.get("num_partitions", "")), named["partitions"], math.prod(self.mesh.values())]
        )
        partitions = max(partitions, -(-named["devices"] // (options.replicas or replicas)))
        if options.devices and not (options.replicas and options.partitions):
            is_by_partition = options.replicas or (
                not options.partitions and (partitions > 1 or hlo.having(program, "partition-id").any())
            )
            others = (options.replicas or replicas) if is_by_partition else options.partitions or partitions
            share = max(options.devices // others, 1)
            replicas, partitions = (others, share) if is_by_partition else (share, others)
        self.replicas, self.partitions = (
            (1, len(self.entries))
            if self.is_group
            else (options.replicas or replicas, options.partitions or partitions)
        )
        self.count = self.replicas * self.partitions
        if options.devices not in (None, self.count):
            raise InputError(
                f"{options.devices} devices do not fit this program, which has {self.replicas} "
                f"replicas of {self.partitions} partitions"
            )
        if self.count > MOST_DEVICES:
            raise InputError(
                f"this run would have {self.count:,} devices: expected at most {MOST_DEVICES:,}. {DEVICES.remedy}",
                program.file,
            )

    def _named(self) -> dict[str, int]:
        """How many of each the instructions need."""
        program, named = self.program, {"replicas": 1, "partitions": 1, "devices": 1}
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
            count, kind = len(self._devices(op, 0)[1]), numbering(program, op).split()[0]
            if (highest := max((n for pair in pairs_of(program, op) or () for n in pair), default=0)) >= count:
                yield op, f"its route names {highest}, but this run has {count} {kind}, so such pairs are left out"
            named = {n for group in replica_groups(program, op) for n in group}
            if named and (lacking := sorted({*range(count)} - named)):
                yield (
                    op,
                    f"its replica_groups leave out {listed(lacking)} of the {count} {kind}, which each stand alone",
                )

    def entry(self, device: int) -> int:
        return self.entries[device if self.is_group else 0]

    def is_scheduled(self, device: int) -> bool:
        """Whether the device's module has been compiled, so that its text is the one order that it runs in."""
        return self._scheduled[device if self.is_group else 0]

    def _devices(self, op: int, device: int) -> tuple[int, list[list[int]]]:
        """This device's number as the instruction counts, and for each such number the devices that it stands for."""
        (replica, partition), size, kind = divmod(device, self.partitions), self.partitions, numbering(self.program, op)
        if kind == "devices":
            return device, [[other] for other in range(self.count)]
        if kind == "partitions":
            return partition, [[replica * size + other] for other in range(size)]
        inner = [partition] if kind == "replicas" else range(size)
        return replica, [[other * size + k for k in inner] for other in range(self.replicas)]

    def partners(self, op: int, device: int, side: int) -> list[int]:
        """The sources (side 0) or the targets (side 1) that a route gives this device. One that is not there is left
        out."""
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
        if hlo.opcode(self.program, op).startswith(("collective-permute", "custom-call")):
            return tuple(range(self.count))
        own, devices = self._devices(op, device)
        chosen = next(
            (group for group in replica_groups(self.program, op) or [[*range(len(devices))]] if own in group), [own]
        )
        if max(chosen) >= len(devices):
            message = (
                f"its replica_groups name {max(chosen)}, but this run has only {len(devices)} "
                f"{numbering(self.program, op)}"
            )
            raise Op(self.program, op).error(message)
        return tuple(other for n in chosen for other in devices[n])

    def tile(
        self, op: int, operand: int, whole: Sequence[int], part: Sequence[int], device: int
    ) -> tuple[slice, ...] | None:
        """Which part of an array a device has inside a shard_map. None if the annotation cannot be read."""
        counts = [size // max(own, 1) for size, own in zip(whole, part)]
        written = "".join(
            item for key, item in hlo.frontend_attributes(self.program, op).items() if key.endswith("_shardings")
        )
        found = re.findall(r"<@\w+, \[(.*?)\]", written)[operand:][:1]
        names = [re.findall(AXIS, dimension) for dimension in re.findall(r"\{(.*?)\}", "".join(found))]
        if (
            found
            and all(name in self.mesh for some in names for name in some)
            and self.partitions == math.prod(self.mesh.values())
        ):
            place = dict(zip(self.mesh, np.unravel_index(device % self.partitions, list(self.mesh.values()))))
            tiles = [
                int(np.ravel_multi_index([place[n] for n in some], [self.mesh[n] for n in some])) if some else 0
                for some in names
            ]
        elif sorted(counts)[:-1] == [1] * (len(counts) - 1) and math.prod(counts) in (1, self.partitions):
            tiles = [device % count for count in counts]
        else:
            return None
        return tuple(
            slice(tile % count * own, (tile % count + 1) * own) for tile, count, own in zip(tiles, counts, part)
        )
