"""TensorFlow's ops that move elements about, with the checks that their kernels make and numpy does not."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tfcompkit.ir.tensors import Array


def require(holds: object, expected: str) -> None:
    if not holds:
        raise ValueError(f"expected {expected}")


def one_shape(*arrays: Array) -> tuple[Array, ...]:
    require(len({array.shape for array in arrays}) == 1, "one shape, as this op does not broadcast")
    return arrays


def scalar(array: Array) -> Array:
    require(array.ndim == 0, "a scalar")
    return array


def _vector(array: Array, length: int) -> list[int]:
    require(array.shape == (length,), f"a vector of {length}")
    return array.tolist()


def _sizes(array: Array, least: int = 0) -> list[int]:
    require(array.ndim <= 1 and (array >= least).all(), f"a vector of sizes from {least}")
    return np.ravel(array).tolist()


def declared_sizes(shape: str) -> tuple[int | None, ...] | None:
    """From an attribute such as `#tf_type.shape<2x?>`. None stands for a size or a rank that is left open."""
    return None if "*" in shape else tuple(None if size == "?" else int(size) for size in re.findall(r"\d+|\?", shape))


def _ensure_shape(array: Array, *, shape: str = "*") -> Array:
    if (sizes := declared_sizes(shape)) is not None:
        fits = len(sizes) == array.ndim and all(size in (None, own) for size, own in zip(sizes, array.shape))
        require(fits, f"the shape {list(sizes)}")
    return array


def _reshape(array: Array, sizes: Array) -> Array:
    wanted = _sizes(sizes, least=-1)
    if 0 in wanted and wanted.count(-1) == 1 and not array.size:  # the zeros on both sides are left out of the count
        count = math.prod(size for size in array.shape if size)
        wanted[wanted.index(-1)] = count // math.prod(size for size in wanted if size > 0)
    return array.reshape(wanted)


def _split_by_sizes(array: Array, sizes: Array, axis: Array, *, results: int = 1) -> tuple[Array, ...]:
    wanted = _vector(sizes, results)
    require(axis.size == 1, "one axis")
    along = axis.item()
    require(-array.ndim <= along < array.ndim, "an axis of the input")
    if wanted.count(-1) == 1:
        wanted[wanted.index(-1)] = array.shape[along] - sum(size for size in wanted if size != -1)
    require(min(wanted) >= 0 and sum(wanted) == array.shape[along], f"sizes that add up to {array.shape[along]}")
    return tuple(np.split(array, np.cumsum(wanted[:-1], dtype=int), along))


def _tile(array: Array, counts: Array) -> Array:
    require((counts >= 0).all(), "no negative count")
    return np.tile(array, _vector(counts, array.ndim))


def _transpose(array: Array, order: Array) -> Array:
    return np.transpose(array, _vector(order, array.ndim))


def _concatenate(*operands: Array) -> Array:
    *arrays, axis = operands
    require(axis.ndim <= 1, "one axis")
    return np.concatenate(arrays, axis.item())


def _squeeze(array: Array, *, squeeze_dims: Sequence[int] = ()) -> Array:
    require(all(-array.ndim <= axis < array.ndim for axis in squeeze_dims), "axes that the operand has")
    return np.squeeze(array, tuple({axis % array.ndim for axis in squeeze_dims}) or None)


def _select(which: Array, a: Array, b: Array) -> Array:
    """The condition is a scalar, or has an element for each row, or for each element."""
    one_shape(a, b)
    require(which.shape in ((), a.shape[:1], a.shape), "a condition for the whole, each row or each element")
    return np.where(which.reshape(which.shape + (1,) * (a.ndim - which.ndim)), a, b)


def _slice(array: Array, starts: Array, sizes: Array) -> Array:
    ranges = []
    for start, size, whole in zip(_vector(starts, array.ndim), _vector(sizes, array.ndim), array.shape):
        stop = whole if size == -1 else start + size
        require(0 <= start <= stop <= whole, f"a slice within 0 to {whole}, not {start} to {stop}")
        ranges.append(slice(start, stop))
    return array[tuple(ranges)]


def _strided_slice(
    array: Array,
    starts: Array,
    stops: Array,
    steps: Array,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Array:
    """Python's indexing. Bit k of each mask says what kind of index the k-th is."""
    require(ellipsis_mask.bit_count() <= 1, "one ellipsis at most")
    indices: list[Any] = []
    for k, (start, stop, step) in enumerate(zip(*(_vector(part, steps.size) for part in (starts, stops, steps)))):
        if ellipsis_mask >> k & 1:
            indices.append(...)
        elif new_axis_mask >> k & 1:
            indices.append(None)
        elif shrink_axis_mask >> k & 1:
            require(step > 0, "a stride above 0 where one element is taken")
            indices.append(start)
        else:
            indices.append(slice(None if begin_mask >> k & 1 else start, None if end_mask >> k & 1 else stop, step))
    return array[tuple(indices)]


ARRAYS: dict[str, Callable[..., Any]] = {
    "Shape": lambda a: np.array(a.shape),
    "Size": lambda a: np.array(a.size),
    "Rank": lambda a: np.array(a.ndim),
    "ZerosLike": lambda a: np.full_like(a, "" if a.dtype == object else 0),
    "OnesLike": lambda a: np.ones_like(a),
    "Fill": lambda sizes, a: np.broadcast_to(scalar(a.reshape(()) if a.shape == (1,) else a), _sizes(sizes)),
    "BroadcastTo": lambda a, sizes: np.broadcast_to(a, _vector(sizes, sizes.size)),
    "ExpandDims": lambda a, axis: np.expand_dims(a, axis.item()),
    "Pack": lambda *arrays, axis=0: np.stack(arrays, axis),
    "Unpack": lambda a, *, axis=0: tuple(np.moveaxis(a, axis, 0)),
    "Split": lambda axis, a, *, results=1: tuple(np.split(a, results, scalar(axis).item())),
    "SplitV": _split_by_sizes,
    "SelectV2": lambda which, a, b: np.where(which, a, b),
    "Snapshot": lambda a: a,
    "LoopCond": lambda a: a,
    "EnsureShape": _ensure_shape,
    "Reshape": _reshape,
    "Tile": _tile,
    "Transpose": _transpose,
    "ConcatV2": _concatenate,
    "Squeeze": _squeeze,
    "Select": _select,
    "Slice": _slice,
    "StridedSlice": _strided_slice,
}
