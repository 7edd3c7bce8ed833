"""Tensors that lie in a reference variable's buffer, and so change with it. See also `plans/sharing.py`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tfcompkit.ir.program import Program
from tfcompkit.ir.tensors import Array
from tfcompkit.systems.execution.ops.tf import kernels, table
from tfcompkit.systems.execution.plans import sharing, variables
from tfcompkit.systems.execution.tf.nodes import Node
from tfcompkit.systems.execution.tf.state import Handle, Store
from tfcompkit.systems.execution.values import Skipped, Stop, is_array, known

ALIGNMENT = 64  # bytes; a slice that does not keep to it is copied


@dataclass(frozen=True)
class Shared:
    """Some consecutive elements of a variable's buffer. `buffer` counts how often that had been replaced before.
    With no `shape` it is all of a buffer whose size was not known."""

    variable: Handle
    buffer: int
    start: int
    shape: tuple[int, ...] | None


def is_reference(data: Any) -> bool:
    return type(data) is Handle and data.is_reference


def in_a_buffer(data: Any) -> bool:
    return type(data) is Shared or is_reference(data)


def reaches_a_buffer(program: Program, node: Node, inputs: Mapping[int, Any]) -> bool:
    """Whether a node will read or write a reference variable, given these inputs."""
    if node.is_end or not any(map(in_a_buffer, inputs.values())):
        return False
    operands = [inputs.get(value) for value in node.operands]
    if any(map(is_reference, operands)) and variables.touched(program, node.op):
        return True
    return any(type(operands[place]) is Shared for place in sharing.looked_at(program, node.op))


def by_device(program: Program, value: int, data: Any, users: list[Node]) -> tuple[list[Node], list[list[Node]]]:
    """The users that can reach a buffer, and for each other device those that need a copy of it there."""
    variable = data.variable if type(data) is Shared else data
    near = []
    far: dict[str, list[Node]] = {}
    for node in users:
        if sharing.is_copied_to(program, variable.name, node.op) and (
            type(data) is Shared or (value, False) in variables.touched(program, node.op)
        ):
            far.setdefault(sharing.device_of(program, node.op), []).append(node)
        else:
            near.append(node)
    return near, list(far.values())


def share(store: Store, variable: Handle | Shared) -> Shared:
    if isinstance(variable, Shared):
        return variable
    value = store.read(variable)
    return Shared(variable, len(_replaced(store, variable)), 0, value.shape if is_array(value) else None)


def _replaced(store: Store, variable: Handle) -> tuple[Any, ...]:
    """What each of a variable's earlier buffers held last."""
    return store.cells.get(("replaced", variable.name), ())


def contents(store: Store, data: Any) -> Any:
    """What a tensor holds now."""
    if type(data) is not Shared:
        return data
    replaced = _replaced(store, data.variable)
    whole = replaced[data.buffer] if data.buffer < len(replaced) else store.peek(data.variable)
    if data.shape is None or not is_array(whole):
        return whole
    return np.ravel(whole)[data.start : data.start + math.prod(data.shape)].reshape(data.shape)


def is_true(store: Store, condition: Any) -> bool:
    return kernels.is_true(known(contents(store, condition)))


def index(store: Store, selector: Any, count: int) -> int:
    """Which output or branch a selector picks. One that is out of range picks the last."""
    selector = known(contents(store, selector))
    if selector.ndim:
        raise Stop("fails", f"its selector has the shape {list(selector.shape)}: expected a scalar")
    number = selector.item()
    if not isinstance(number, int):
        raise Stop("fails", f"its selector is {number!r}: expected a bool or a whole number")
    return int(number) if 0 <= number < count else count - 1


def note_assign(store: Store, variable: Handle, old: Any, may_replace: bool) -> None:
    """After an Assign. If the size changed, tensors that share the old buffer keep it."""
    new = store.peek(variable)
    if is_array(old) and is_array(new):
        kept = old if old.size != new.size else None
    else:
        unknown = old if isinstance(old, Skipped) else new
        kept = unknown if may_replace and old is not None else None
    if kept is not None:
        store.cells["replaced", variable.name] = (*_replaced(store, variable), kept)


def forwarded(
    program: Program, node: Node, given: Sequence[Any], operands: Sequence[Any], results: Sequence[Any]
) -> list[Any]:
    """An op's results, with those that TensorFlow's kernel does not copy left in their buffer. `operands` are the
    contents of what it was `given`."""
    found = list(results)
    for number, result in enumerate(results):
        place = _source(node, number, operands)
        if place >= len(given) or type(given[place]) is not Shared:
            continue
        if node.type in sharing.IDENTITIES and (result is operands[place] or node.name == "EnsureShape"):
            found[number] = given[place]
        elif is_array(result):
            start = _start(program, node, operands, place, number, result)
            if start is not None:
                found[number] = replace(given[place], start=given[place].start + start, shape=result.shape)
    return found


def _source(node: Node, number: int, operands: Sequence[Any]) -> int:
    """The place of the operand whose buffer a result may lie in."""
    if node.name == "IdentityN":
        return number
    if node.name == "Select" and is_array(operands[0]) and not operands[0].ndim:
        return 1 if operands[0] else 2
    return 1 if node.name == "Split" else 0


def _start(program: Program, node: Node, operands: Sequence[Any], place: int, number: int, result: Array) -> int | None:
    """Where a result begins in its operand, or None if it is a copy."""
    whole = operands[place]
    if not is_array(whole) or whole.dtype != result.dtype or not result.size:
        return None
    if node.type in sharing.IDENTITIES:  # a PlaceholderWithDefault that was fed
        return None
    if sharing.hands_on(program, node.op) or node.name == "CheckNumerics" or (node.name == "Select" and place):
        return 0
    if node.type in sharing.REDUCTIONS:
        return 0 if result.size == whole.size else None
    if node.type in sharing.SAME_SHAPE:
        return 0 if result.shape == whole.shape else None
    if node.type not in sharing.SOMETIMES or node.name not in table.SEMANTICS:
        return None
    # Doing the same to the elements' numbers shows which of them it takes.
    numbers = np.arange(whole.size).reshape(whole.shape)
    moved = table.compute(node.name, node.attributes, [*operands[:place], numbers, *operands[place + 1 :]])
    taken = np.ravel(moved[number] if isinstance(moved, tuple) else moved)
    is_shared = (np.diff(taken) == 1).all() and _is_aligned(node, whole, int(taken[0]), taken.size)
    return int(taken[0]) if is_shared else None


def _is_aligned(node: Node, whole: Array, start: int, size: int) -> bool:
    """Whether a slice of consecutive elements is all of them, or whole rows on boundaries that TensorFlow accepts."""
    if size == whole.size and node.name != "Unpack":
        return node.name != "ReverseV2" or not whole.ndim
    if whole.ndim == 1:
        is_range = node.name in ("Slice", "StridedSlice")
        return is_range and not start * whole.itemsize % ALIGNMENT and not size * whole.itemsize % ALIGNMENT
    row = whole[0].size
    return not (start % row or size % row or row * whole.itemsize % ALIGNMENT)
