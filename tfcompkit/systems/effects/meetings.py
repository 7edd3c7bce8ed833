"""Ops that meet at run time, with no edge between them: a Send and its Recv, and the members of one collective.

TensorFlow's analysis knows nothing of this order, but its executor keeps it.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from tfcompkit.ir import queries, registry, tensors
from tfcompkit.ir.arrays import row, where
from tfcompkit.ir.graph import Edges
from tfcompkit.ir.op_types import ENTER, tf_types
from tfcompkit.ir.program import Program

SENDS = tf_types("Send _Send _HostSend")
RECVS = tf_types("Recv _Recv _HostRecv")
COLLECTIVES = tf_types(
    """CollectiveReduce CollectiveGather CollectiveBcastSend CollectiveBcastRecv CollectiveReduceV2 CollectiveGatherV2
    CollectiveBcastSendV2 CollectiveBcastRecvV2 CollectiveAllToAllV2 CollectiveReduceScatterV2
    CollectiveInitializeCommunicator CollectiveReduceV3 CollectiveAllToAllV3"""
)
TRANSFER_KEY = ("tensor_name", "send_device", "recv_device")


class Keys(NamedTuple):
    """What a collective says of itself. None is for a number that only a run can tell."""

    group_size: int | None
    group_key: int | None
    instance_key: int | None


class Device(NamedTuple):
    """These sort as the members of a group do."""

    job: str = "localhost"
    replica: int = 0
    task: int = 0
    type: str = "CPU"
    number: int = 0


def device_named(name: str) -> Device:
    """What the name leaves open is as for the first CPU."""
    job = re.search(r"/job:([^/*]+)", name)
    numbers = {field: int(number) for field, number in re.findall(r"/(replica|task):(\d{1,9})", name)}
    own = re.search(r"(?:^|/|device:)(?!JOB|REPLICA|TASK|DEVICE)([A-Z]\w*):(\d{1,9})$", name.upper(), re.IGNORECASE)
    device = Device(job[1] if job else "localhost", numbers.get("replica", 0), numbers.get("task", 0))
    return device._replace(type=own[1], number=int(own[2])) if own else device


def device_of(program: Program, op: int) -> Device:
    return device_named(str(queries.attribute(program, op, "device", "")))


def _ops(program: Program, types: frozenset[str]) -> list[int]:
    return [int(op) for op in where(program.structure.is_a(*types))]


def _are_side_by_side(program: Program, ops: Sequence[int]) -> bool:
    structure = program.structure
    return len({int(structure.ops.block[structure.node(op)]) for op in ops}) == 1


# Send and Recv.


def transfer_key(program: Program, op: int) -> tuple[str, ...]:
    return tuple(str(queries.attribute(program, op, name, "")) for name in TRANSFER_KEY)


@queries.per_program
def sends(program: Program) -> dict[tuple[str, ...], list[int]]:
    """By their key."""
    found: dict[tuple[str, ...], list[int]] = {}
    for op in _ops(program, SENDS):
        found.setdefault(transfer_key(program, op), []).append(op)
    return found


@queries.per_program
def senders(program: Program) -> dict[int, int]:
    """The Send of each Recv that has just one, in its own block."""
    found = {recv: sends(program).get(transfer_key(program, recv), []) for recv in _ops(program, RECVS)}
    return {recv: ops[0] for recv, ops in found.items() if len(ops) == 1 and _are_side_by_side(program, [recv, *ops])}


# Collectives.


@queries.per_program
def collectives(program: Program) -> dict[int, Keys]:
    return {op: Keys(*(_key(program, op, name) for name in Keys._fields)) for op in _ops(program, COLLECTIVES)}


def operand_names(op_type: str) -> list[str]:
    signature = registry.signature(op_type)
    return [argument.name for argument in signature.inputs or []] if signature else []


def _key(program: Program, op: int, name: str) -> int | None:
    """An attribute in the first form of a collective, and an operand in the second."""
    structure = program.structure
    operands = dict(zip(operand_names(structure.type_of(op)), row(program.graph.inputs, op).tolist()))
    if name not in operands:
        given = queries.attribute(program, op, name)
        return given if isinstance(given, int) else None
    source = int(structure.definer[operands[name]])
    while (
        source >= 0 and structure.type_of(source) in ("tf.Identity", ENTER) and len(row(program.graph.inputs, source))
    ):
        source = int(structure.definer[row(program.graph.inputs, source)[0]])
    if source < 0 or structure.type_of(source) != "tf.Const":
        return None
    value = tensors.constant(queries.attribute_texts(program, source).get("value", ""), structure.lineage)
    return int(value.item()) if value is not None and value.size == 1 and value.dtype.kind == "i" else None


@queries.per_program
def rivals(program: Program) -> dict[int, Hashable]:
    """Per collective: a key that it shares with all that it might meet."""
    found = collectives(program)
    if any(keys.group_key is None for keys in found.values()):
        return dict.fromkeys(found)
    untold = {keys.group_key for keys in found.values() if keys.instance_key is None}
    return {op: (group, None if group in untold else instance) for op, (_, group, instance) in found.items()}


@queries.per_program
def partners(program: Program) -> dict[int, tuple[int, ...]]:
    """For each collective that can only meet certain others, or else hang: all of those, itself included."""
    by_key: dict[Hashable, list[int]] = defaultdict(list)
    for op, key in rivals(program).items():
        by_key[key].append(op)
    return {op: members for ops in by_key.values() for members in _meetings(program, ops) for op in members}


def _meetings(program: Program, ops: list[int]) -> Iterator[tuple[int, ...]]:
    """If each device of a group makes its calls one after another, the first meets the first, and so on."""
    calls: dict[Device, list[int]] = defaultdict(list)
    for op in ops:
        calls[device_of(program, op)].append(op)
    is_whole_group = {collectives(program)[op].group_size for op in ops} == {len(calls)}
    is_even = len({len(own) for own in calls.values()}) == 1
    is_in_turn = all(_waits_for(program, later, earlier) for own in calls.values() for earlier, later in pairwise(own))
    if is_whole_group and is_even and is_in_turn and _are_side_by_side(program, ops):
        yield from zip(*calls.values())


def _waits_for(program: Program, later: int, earlier: int) -> bool:
    return program.structure.node(earlier) in _given_by(program, later)


def _given_by(program: Program, op: int) -> list[int]:
    """The nodes beside an op's own that give it an operand or a control input."""
    structure = program.structure
    node = structure.node(op)
    values = [*row(structure.operands, node).tolist(), *row(structure.operands, op).tolist()]
    block = structure.ops.block[node]
    return [int(structure.definer[v]) for v in values if structure.definer[v] >= 0 and structure.home[v] == block]


# The order that follows.


@queries.per_program
def awaited(program: Program) -> dict[int, dict[int, int]]:
    """Per node that meets others: the nodes that must finish before it can, each with the op that it is for.

    A Recv waits for its Send, and a collective for all that the other members need in order to start.
    """
    node = program.structure.node
    found = {node(recv): {node(send): send} for recv, send in senders(program).items()}
    for op, members in partners(program).items():
        found[node(op)] = {source: other for other in members if other != op for source in _given_by(program, other)}
    return found


def edges(program: Program) -> Edges:
    return Edges.of([(before, node) for node, sources in awaited(program).items() for before in sources])
