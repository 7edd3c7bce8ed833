"""TensorFlow's collectives. (collective_ops.cc and collective_param_resolver_local.cc)

A group is the first `group_size` devices that use its key. A collective ends once every device of its group has started
one with the same instance key, in the same trip of the same frame. Until then it holds up only what depends on it. Its
ordering tokens are never looked at: they are there so that tracing and the compiler add control edges.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from tfcompkit.explain.why import counted, listed
from tfcompkit.ir.program import Program
from tfcompkit.ir.tensors import Array
from tfcompkit.ir.views import Op
from tfcompkit.systems.effects import meetings
from tfcompkit.systems.effects.meetings import Device
from tfcompkit.systems.execution.ops.tf.arrays import declared_sizes
from tfcompkit.systems.execution.tf.context import Context, Iteration
from tfcompkit.systems.execution.tf.nodes import Node
from tfcompkit.systems.execution.tf.state import Store
from tfcompkit.systems.execution.values import Skipped, Stop, first_skipped, is_array

MERGES: dict[str, np.ufunc] = {"Add": np.add, "Mul": np.multiply, "Min": np.minimum, "Max": np.maximum}
KINDS = {
    "ReduceScatter": "a reduce-scatter",
    "Reduce": "a reduction",
    "Gather": "a gather",
    "Bcast": "a broadcast",
    "AllToAll": "an all-to-all",
    "Initialize": "the setting up of a communicator",
}


@dataclass(frozen=True, repr=False)
class Communicator:
    """What the third form of a collective takes in place of keys."""

    group: int
    size: int
    rank: int

    def __repr__(self) -> str:
        return f"rank {self.rank} in group {self.group}"


class Instance(NamedTuple):
    """Where members meet. With no number for a `key`, each device's calls are taken in turn."""

    group: int
    key: Hashable
    frames: Iteration

    def __str__(self) -> str:
        return f"instance {self.key} of group {self.group}" if isinstance(self.key, int) else f"group {self.group}"


class Form(NamedTuple):
    """What all members must agree on. None is for what is not known."""

    kind: str
    dtype: np.dtype[Any] | None
    shape: tuple[Any, ...] | None


class Member(NamedTuple):
    device: Device
    context: Context
    node: Node
    instance: Instance
    size: int
    rank: int
    form: Form
    data: Any
    gap: Skipped | None  # its instance key, if that was not given


def member(program: Program, context: Context, node: Node, device: Device, operands: Sequence[Any]) -> Member:
    given = {**node.attributes, **dict(zip(meetings.operand_names(node.type), operands))}
    kind = next(kind for kind in KINDS if kind in node.name)
    data = given.get("input")
    gap = None
    key: Hashable
    if "communicator" in given:
        group, size, rank = _communicator(given["communicator"])
    else:
        group = _number(given, "group_key")
        size = _number(given, "group_size")
        rank = _number(given, "rank") if kind == "Initialize" else 0
    if kind == "Initialize" or "communicator" in given:
        key = "start" if kind == "Initialize" else "in turn"
    elif isinstance(given.get("instance_key"), Skipped) and node.op in meetings.partners(program):
        gap = given["instance_key"]
        key = meetings.partners(program)[node.op]
    else:
        key = _number(given, "instance_key")
    if size < 1:
        raise Stop("fails", f"its group_size is {size}: expected 1 or more")
    if kind == "ReduceScatter" and device.type == "CPU":
        raise Stop("fails", "TensorFlow has it only through NCCL: expected a GPU for its device")
    frames = tuple(loop for loop in context.iteration if loop[0] is not None)
    form = Form(kind, node.attributes["result_dtype"], _shape(given))
    return Member(device, context, node, Instance(group, key, frames), size, rank, form, data, gap)


def _number(given: dict[str, Any], name: str) -> int:
    value: Any = given.get(name)
    if isinstance(value, Skipped):
        raise Stop("unknown", f"its {name} depends on {value.reason}", value)
    if not (isinstance(value, int) or is_array(value)) or np.ndim(value):
        raise Stop("fails", f"its {name} is not a number: expected a scalar")
    return int(value)


def _communicator(given: Any) -> tuple[int, int, int]:
    if not isinstance(given, Communicator):
        raise Stop("unknown", "its communicator was set up outside this program")
    return given.group, given.size, given.rank


def _shape(given: dict[str, Any]) -> tuple[Any, ...] | None:
    """That of its input. A receiver has none, and states what it expects."""
    if "input" in given:
        return given["input"].shape if is_array(given["input"]) else None
    stated = given.get("shape", "<*>")
    if isinstance(stated, Skipped):
        return None
    return tuple(np.ravel(stated).tolist()) if is_array(stated) else declared_sizes(stated)


# Meeting.


def join(store: Store, new: Member) -> list[Member]:
    """If this member is the last one: all of them, by device. They then wait no longer."""
    _join_group(store, new)
    cell = "joined", new.instance
    joined = sorted([*store.cells.pop(cell, ()), new], key=lambda one: one.device)
    firsts: dict[Device, Member] = {}
    for one in joined:
        firsts.setdefault(one.device, one)
    met = list(firsts.values()) if len(firsts) == new.size else []
    if left := tuple(one for one in joined if not met or one is not firsts[one.device]):
        store.cells[cell] = left
    return met


def _join_group(store: Store, new: Member) -> None:
    group = new.instance.group
    size, devices = store.cells.get(("group", group), (new.size, frozenset()))
    if size != new.size:
        raise Stop("fails", f"its group_size is {new.size}: expected {size}, which group {group} has already")
    if new.device not in devices and len(devices) == size:
        raise Stop("fails", f"group {group} has its {counted(size, 'device')} already, and this op is on another")
    store.cells["group", group] = size, devices | {new.device}


def waiting(store: Store) -> list[Member]:
    return [one for cell, members in store.cells.items() if cell[0] == "joined" for one in members]


def check(program: Program, store: Store, members: Sequence[Member]) -> None:
    """An instance keeps the form that it first had, unless its ops say that they are stateless."""
    first = members[0]
    cell = "form", first.instance.group, first.instance.key
    earlier, form = store.cells.get(cell, (first.node.op, first.form))
    for one in members:
        for own, other in zip(one.form, form):
            if own is not None and other is not None and own != other:
                ops = Op(program, one.node.op), Op(program, earlier)
                difference = f"{ops[0]} has {_in_words(own)}, and {ops[1]} {_in_words(other)}"
                raise Stop("fails", f"the ops of {first.instance} do not agree: {difference}")
    if isinstance(first.instance.key, int) and not first.node.attributes.get("is_stateless"):
        store.cells[cell] = earlier, form
    sources = [Op(program, one.node.op) for one in members if "BcastSend" in one.node.name]
    if first.form.kind == "Bcast" and len(sources) != 1:
        raise Stop("fails", f"{first.instance} is sent by {listed(sources) or 'no device'}: expected one sender")


def _in_words(part: Any) -> str:
    if isinstance(part, tuple):
        return f"the shape {list(part)}"
    return KINDS[part] if isinstance(part, str) else f"the dtype {part}"


# What each member gets.


def results(members: Sequence[Member]) -> list[Any]:
    kind = members[0].form.kind
    size = len(members)
    if kind == "Initialize":
        return [Communicator(one.instance.group, size, one.rank) for one in members]
    if kind == "Bcast":
        return [next(one.data for one in members if "BcastSend" in one.node.name)] * size
    shares = [one.data for one in sorted(members, key=lambda one: one.rank)]
    if skipped := first_skipped(shares):
        return [skipped] * size
    if kind == "Reduce":
        return [_reduced(shares, one.node) for one in members]
    shape = list(shares[0].shape)
    if not shape or (kind == "AllToAll" and shape[0] != size) or (kind == "ReduceScatter" and shape[0] % size):
        rows = "at least one dimension" if kind == "Gather" else f"rows for each of its {counted(size, 'device')}"
        raise Stop("fails", f"its input has the shape {shape}: expected {rows}")
    if kind == "Gather":
        return [np.concatenate(shares)] * size
    if kind == "AllToAll":
        return [np.stack([share[place] for share in shares]) for place in range(size)]
    return [np.split(_reduced(shares, one.node), size)[place] for place, one in enumerate(members)]


def _reduced(shares: Sequence[Array], node: Node) -> Array:
    name = node.attributes.get("merge_op", node.attributes.get("reduction"))
    if name not in MERGES:
        raise Stop("fails", f"it reduces by {name}: expected {' or '.join(MERGES)}")
    total = np.asarray(reduce(MERGES[name], shares))
    if node.attributes.get("final_op") != "Div":
        return total
    if total.dtype.kind == "i":  # towards zero
        total = total - np.fmod(total, len(shares))
        return np.asarray(total // len(shares))
    return np.asarray(total / len(shares)).astype(total.dtype)
