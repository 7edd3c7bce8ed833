"""What is known of a tensor, and the two ways to combine it: `merge` when both hold, `join` when either may."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

Size = int | None  # None is unknown
Sizes = tuple[Size, ...]
Shape = Sizes | None  # None if even the rank is unknown
SMALL = 64  # the most elements whose values are followed, and the highest rank that is worked out


class Misfit(Exception):
    """An op's inputs cannot have the shapes that they are known to have."""


@dataclass(frozen=True, slots=True)
class Known:
    """What holds for a tensor in every run. None always stands for unknown."""

    shape: Shape = None
    values: tuple[Any, ...] | None = None  # of a small tensor, flat; each may be None
    item: Known | None = None  # what a variable holds, or each element of a TensorList
    length: Size = None  # of a TensorList
    is_blank: bool = False  # a TensorList with nothing written to it, so `item` is only what was declared

    @staticmethod
    def of(values: Any) -> Known:
        """From a number, or from nested sequences of numbers and None."""
        array = np.array(values, object)
        flat = tuple(array.flat) if array.size <= SMALL else ()
        return Known(array.shape, flat if any(value is not None for value in flat) else None)

    @property
    def rank(self) -> Size:
        return None if self.shape is None else len(self.shape)

    @property
    def size(self) -> Size:
        return product(self.shape)

    @property
    def element_shape(self) -> Shape:
        """Of a TensorList's elements, or of a variable."""
        return self.item.shape if self.item else None

    @property
    def array(self) -> NDArray[Any] | None:
        """The elements of a small tensor, with None for each unknown one."""
        size = self.size
        if size is None or size > SMALL:
            return None
        return np.array(self.values or [None] * size, object).reshape(cast(tuple[int, ...], self.shape))

    @property
    def numbers(self) -> tuple[Any, ...] | None:
        """All its elements, flat, if all are known."""
        if self.size == 0:
            return ()
        return self.values if self.values and None not in self.values else None

    @property
    def number(self) -> Any:
        """Its only element."""
        return self.values[0] if self.values and len(self.values) == 1 else None

    @property
    def as_shape(self) -> Shape:
        """The shape that this vector spells. A negative size is an unknown one."""
        array = self.array
        if array is None or array.ndim != 1:
            return None
        return tuple(None if size is None or size < 0 else size for size in array)

    def sizes(self, rank: int) -> Sizes:
        """Its shape, which must have this rank."""
        if self.shape is None:
            return unknown(rank)
        if len(self.shape) != rank:
            raise Misfit(f"{shape_text(self.shape)} has rank {len(self.shape)}, where rank {rank} is needed")
        return self.shape

    def refined(self, shape: Shape) -> Known:
        """With what a declared shape adds. If the two disagree, the declaration stands."""
        if shape is None or shape == self.shape:
            return self
        return Known(shape) if differ(self.shape, shape) else replace(self, shape=merge(self.shape, shape))


UNKNOWN = Known()


def unknown(rank: Size) -> Sizes:
    return (None,) * (rank or 0)


def of_rank(rank: Size) -> Shape:
    return None if rank is None else unknown(rank)


def product(sizes: Iterable[Any] | None) -> Size:
    if sizes is None:
        return None
    factors = list(sizes)
    if 0 in factors:
        return 0
    return None if None in factors else int(math.prod(factors))


def total(sizes: Iterable[Any]) -> Size:
    terms = list(sizes)
    return None if None in terms else int(sum(terms))


def shape_text(shape: Shape) -> str:
    if shape is None:
        return "unknown"
    return "[" + ", ".join("?" if size is None else str(size) for size in shape) + "]"


def differ(one: Shape, other: Shape) -> bool:
    """Whether no tensor can have both shapes."""
    if one is None or other is None:
        return False
    return len(one) != len(other) or any(a != b and None not in (a, b) for a, b in zip(one, other))


def same(*sizes: Size) -> Size:
    """The one size that all of these are."""
    known = list(dict.fromkeys(size for size in sizes if size is not None))
    if len(known) > 1:
        raise Misfit(f"the sizes {known[0]} and {known[1]} must be equal")
    return known[0] if known else None


def merge(*shapes: Shape) -> Shape:
    """The one shape that all of these are."""
    ranked = [shape for shape in shapes if shape is not None]
    for shape in ranked:
        if len(shape) != len(ranked[0]):
            raise Misfit(f"the ranks {len(ranked[0])} and {len(shape)} must be equal")
    return tuple(same(*sizes) for sizes in zip(*ranked)) if ranked else None


def broadcast(*shapes: Shape) -> Shape:
    ranked = [shape for shape in shapes if shape is not None]
    if len(ranked) < len(shapes):
        return None
    rank = max(map(len, ranked))
    padded = [(1,) * (rank - len(shape)) + shape for shape in ranked]
    return tuple(_broadcast_size(sizes) for sizes in zip(*padded))


def _broadcast_size(sizes: Sizes) -> Size:
    stretched = [size for size in sizes if size != 1]
    return same(*stretched) if stretched else 1


def axis_in(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise Misfit(f"there is no axis {axis} at rank {rank}")
    return axis % rank


def spliced(shape: Sizes, axis: int, *sizes: Size) -> Sizes:
    """With these sizes, or none, in the place of one axis."""
    axis = axis_in(axis, len(shape))
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def inserted(shape: Sizes, axis: int, size: Size) -> Sizes:
    axis = axis_in(axis, len(shape) + 1)
    return (*shape[:axis], size, *shape[axis:])


def chained(*parts: Shape) -> Shape:
    """The sizes of one shape after those of another."""
    ranked = [part for part in parts if part is not None]
    return sum(ranked, ()) if len(ranked) == len(parts) else None


def join(options: Iterable[Known]) -> Known:
    """What holds whichever of these a tensor is."""
    return reduce(_join_two, options)


def _join_two(one: Known, other: Known) -> Known:
    if one == other:
        return one
    values = _common(one.values, other.values) if one.shape == other.shape else None
    if one.is_blank != other.is_blank:
        item = other.item if one.is_blank else one.item
    else:
        item = _join_two(one.item, other.item) if one.item and other.item else None
    return Known(
        _common(one.shape, other.shape),
        values if values and set(values) != {None} else None,
        item,
        one.length if one.length == other.length else None,
        one.is_blank and other.is_blank,
    )


def _common(one: tuple[Any, ...] | None, other: tuple[Any, ...] | None) -> tuple[Any, ...] | None:
    if one is None or other is None or len(one) != len(other):
        return None
    return tuple(a if a == b else None for a, b in zip(one, other))
