"""The ops that read or change what outlasts them: variables, rendezvous, the embedding queues and the log."""

import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from tfcompkit.ir.tensors import Array
from tfcompkit.systems.effects.meetings import TRANSFER_KEY
from tfcompkit.systems.execution.ops.tf import kernels
from tfcompkit.systems.execution.ops.tf.arithmetic import calculated
from tfcompkit.systems.execution.ops.tf.arrays import one_shape, require, scalar
from tfcompkit.systems.execution.values import Skipped, Stop, Unknown, first_skipped, is_array, shown

SEND = re.compile(r"_?(Host)?Send")
RECV = re.compile(r"_?(Host)?Recv")
ENQUEUE = re.compile(r"(Dynamic)?EnqueueTPUEmbedding\w+")
DEQUEUE = re.compile(r"(Xla|_)?RecvTPUEmbeddingActivations")


@dataclass(frozen=True, repr=False)
class Handle:
    """Stands for a variable. A reference is TensorFlow 1's kind, which any op that is given it reads.

    `dtype` and `shape` are None if the program does not state them."""

    name: str
    is_reference: bool = False
    dtype: np.dtype[Any] | None = field(default=None, compare=False)
    shape: tuple[int, ...] | None = field(default=None, compare=False)

    def without_value(self) -> Skipped:
        return Skipped(-1, f"{self.name}, a variable whose value was not given", "variables", self.name)

    def __repr__(self) -> str:
        return f"handle of {self.name}"


class Call(NamedTuple):
    """One execution of a stateful op. A Send and its Recv must have the same `iteration`."""

    op: int
    name: str
    attributes: Mapping[str, Any]
    operands: Sequence[Any]
    iteration: Hashable


class Effect(NamedTuple):
    results: tuple[Any, ...]
    kind: str
    value: Any
    link: Hashable = None


class Store:
    """`initial` gives a variable's value before its first write, or None. Values are replaced, never changed."""

    def __init__(self, initial: Callable[[Handle], Any]) -> None:
        self.initial = initial
        self.cells: dict[tuple[Any, ...], Any] = {}

    def copy(self) -> "Store":
        other = Store(self.initial)
        other.cells = self.cells.copy()
        return other

    def peek(self, handle: Any) -> Any:
        if not isinstance(handle, Handle):
            verdict = "unknown" if isinstance(handle, Skipped) else "fails"
            raise Stop(verdict, f"its operand is {shown(handle)}: expected a variable")
        return self.cells["variable", handle.name] if ("variable", handle.name) in self.cells else self.initial(handle)

    def read(self, handle: Any) -> Any:
        value = self.peek(handle)
        if value is None:
            advice = f"Give it one with variables={{{handle.name!r}: ...}}"
            raise Stop("fails", f"the variable {handle.name} has no value yet. {advice}", handle.without_value())
        return value

    def write(self, handle: Handle, value: Any) -> None:
        self.cells["variable", handle.name] = value

    def _read_as(self, handle: Any, dtype: np.dtype[Any] | None, shape: tuple[int, ...] = ()) -> Any:
        """Where the program does not state a variable's type, the user's number takes the one that the op expects."""
        value = self.read(handle)
        if isinstance(value, Skipped) or dtype is None:
            return value
        if ("variable", handle.name) not in self.cells:
            value = value.astype(dtype) if handle.dtype is None else value
            value = np.broadcast_to(value, shape) if handle.shape is None and not value.ndim else value
        require(value.dtype == dtype, f"{value.dtype}, which {handle.name} holds, and not {dtype}")
        return value

    def _assigned(self, handle: Handle, value: Array, *, validate_shape: bool | None = None) -> Array:
        """By default a reference variable keeps its shape, and a resource variable takes any."""
        old: Any = self.cells.get(("variable", handle.name))
        held = old if is_array(old) else handle
        require(held.dtype is None or held.dtype == value.dtype, f"{held.dtype}, which {handle.name} holds")
        is_validated = handle.is_reference if validate_shape is None else validate_shape
        has_shape = held.shape is not None and (handle.is_reference or self.peek(handle) is not None)
        if is_validated and has_shape:
            require(held.shape == value.shape, f"the shape {list(held.shape or ())}, not {list(value.shape)}")
        return value

    def _updated(self, call: Call) -> Any:
        handle, *operands = call.operands
        kernels.check_dtypes(call.name, (None, *(data.dtype if is_array(data) else None for data in operands)))
        old = self.read(handle) if call.name in CHANGES else self.peek(handle)
        keywords = kernels.keywords(call.name, CHANGES.get(call.name, self._assigned), call.attributes)
        if call.name in ASSIGNS:
            return self._assigned(handle, operands[0], **keywords) if is_array(operands[0]) else operands[0]
        if skipped := first_skipped([old, *operands]):
            return skipped
        old = self._read_as(handle, operands[-1].dtype, operands[-1].shape)
        one_shape(old, operands[-1])
        return calculated(CHANGES[call.name], [old, *operands]).astype(old.dtype)

    def _update(self, call: Call) -> Effect:
        handle = call.operands[0]
        try:
            value = self._updated(call)
        except Unknown as reason:
            value = Skipped(call.op, f"the {call.name} of {handle.name}, {reason}")
        self.write(handle, value)
        return Effect((handle,) if handle.is_reference else (), "write", value, handle.name)

    def _look(self, call: Call) -> Any:
        handle = call.operands[0]
        dtype = call.attributes["result_dtype"]
        if call.name == "VarIsInitializedOp":
            value = self.peek(handle)
            is_untold = isinstance(value, Skipped) and ("variable", handle.name) not in self.cells
            return value if is_untold else np.array(value is not None)
        if call.name == "ReadVariableOp":
            return self._read_as(handle, dtype)
        value = self.read(handle)
        return value if isinstance(value, Skipped) else np.array(value.shape, dtype)

    def _push(self, queue: tuple[Any, ...], value: Any) -> Hashable:
        self.cells[queue] = (*self.cells.get(queue, ()), value)
        return queue, len(self.cells[queue]) - 1

    def is_possible(self, call: Call) -> bool:
        queue = taken_from(call)
        return queue is None or len(self.cells.get(queue, ())) > self.cells.get(("taken", queue), 0)

    def do(self, call: Call, results: int) -> Effect:
        name = call.name
        operands = call.operands
        if queue := taken_from(call):
            number = self.cells.get(("taken", queue), 0)
            self.cells["taken", queue] = number + 1
            value = self.cells[queue][number]
            return Effect((value,) * results, "received", value, (queue, number))
        if queue := given_to(call):
            return Effect((), "send", operands[0], self._push(queue, operands[0]))
        if name in UPDATES:
            return self._update(call)
        if name in READS:
            value = self._look(call)
            return Effect((value,), "read", value, operands[0].name)
        table = "table", call.attributes.get("table_id", 0)
        if name.startswith("RetrieveTPUEmbedding"):
            held = self.cells.get(table, ())
            values = (*held, *[Skipped(call.op, "a table that was never loaded")] * results)[:results]
            return Effect(values, "read", values, f"table {table[1]}")
        if name.startswith("LoadTPUEmbedding"):
            self.cells[table] = tuple(operands)
            return Effect((), "write", tuple(operands), f"table {table[1]}")
        if name == "PrintV2" and is_array(operands[0]) and operands[0].ndim:
            raise Stop("fails", f"its operand has the shape {list(operands[0].shape)}: expected a scalar")
        self._push(("log",) if name == "PrintV2" else ("gradients", ordinal(call)), operands[0])
        return Effect((), "output", operands[0])

    def visible(self) -> dict[str, Any]:
        found = {}
        for key, value in self.cells.items():
            if key[0] in ("embedding", "gradients"):
                found[f"{key[0]} queue {key[1]}"] = list(value[self.cells.get(("taken", key), 0) :])
            elif key[0] == "variable":
                found[key[1]] = value
            elif key[0] == "table":
                found[f"table {key[1]}"] = value
            elif key[0] == "log":
                found["log"] = list(value)
        return dict(sorted(found.items()))


def taken_from(call: Call) -> tuple[Any, ...] | None:
    """The queue that an op takes from, if it does."""
    if RECV.fullmatch(call.name):
        return _rendezvous(call)
    return ("embedding", ordinal(call)) if DEQUEUE.fullmatch(call.name) else None


def given_to(call: Call) -> tuple[Any, ...] | None:
    if SEND.fullmatch(call.name):
        return _rendezvous(call)
    return ("embedding", ordinal(call)) if ENQUEUE.fullmatch(call.name) else None


def _rendezvous(call: Call) -> tuple[Any, ...]:
    """TensorFlow's key: the tensor's name, the two devices, and the frame with its trip."""
    return "tensor", tuple(str(call.attributes.get(name, "")) for name in TRANSFER_KEY), call.iteration


def ordinal(call: Call) -> int:
    """An embedding op's core: its attribute, or the operand that gives it, or its device. Otherwise core 0."""
    if call.name.startswith("Dynamic") and not isinstance(call.operands[-1], Skipped):
        return int(call.operands[-1])
    placed = re.search(r"TPU(?:_REPLICATED_CORE)?:(\d{1,9})$", str(call.attributes.get("device", "")))
    given = call.attributes.get("device_ordinal", -1)
    if isinstance(given, int) and given >= 0:
        return given
    return int(placed[1]) if placed else 0


ASSIGNS = ("AssignVariableOp", "Assign")
CHANGES: dict[str, Callable[..., Array]] = {
    **dict.fromkeys(("AssignAddVariableOp", "AssignAdd"), np.add),
    **dict.fromkeys(("AssignSubVariableOp", "AssignSub"), np.subtract),
    **dict.fromkeys(
        ("ResourceApplyGradientDescent", "ApplyGradientDescent"), lambda old, rate, delta: old - scalar(rate) * delta
    ),
}
UPDATES = (*ASSIGNS, *CHANGES)
READS = ("ReadVariableOp", "VarIsInitializedOp", "VariableShape")
OTHERS = re.compile(r"PrintV2|(Load|Retrieve)TPUEmbedding\w+|(Xla|_)?SendTPUEmbeddingGradients")


@cache
def is_stateful(name: str) -> bool:
    return name in (*UPDATES, *READS) or any(kind.fullmatch(name) for kind in (SEND, RECV, ENQUEUE, DEQUEUE, OTHERS))
