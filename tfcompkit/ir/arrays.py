"""Arrays of numbers, lists of lists in such arrays, and the few things that every analysis does with them."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tfcompkit.ir import kernel as kernels
from tfcompkit.ir.kernel import NoRoom, filling_kernel, with_room

Ints = NDArray[np.int32]
Flags = NDArray[np.bool_]
T = TypeVar("T", bound=np.generic)


class Ragged(NamedTuple):
    """A list of lists in three arrays: list i is `items[lo[i]:hi[i]]`."""

    lo: Ints
    hi: Ints
    items: Ints


def row(lists: Ragged, i: int) -> Ints:
    return lists.items[lists.lo[i] : lists.hi[i]]


def places(lists: Ragged, i: int) -> range:
    """Where the items of a row are."""
    return range(lists.lo[i], lists.hi[i])


def lengths(lists: Ragged, which: Ints) -> Ints:
    return take(lists.hi, which) - take(lists.lo, which)


def ints(values: ArrayLike) -> Ints:
    return np.ascontiguousarray(values, dtype=np.int32)


def filled(size: int, value: int = -1) -> Ints:
    return np.full(size, value, np.int32) if value else np.zeros(size, np.int32)  # zeros cost nothing until written


def ragged(lists: Sequence[Sequence[int]]) -> Ragged:
    sizes = ints([len(items) for items in lists])
    hi = ints(np.cumsum(sizes))
    return Ragged(hi - sizes, hi, ints([item for items in lists for item in items]))


def grouped(keys: Ints, count: int, items: Ints | None = None) -> Ragged:
    """List k holds the items (by default the positions) whose key is k, in order. Key -1 is left out."""
    if _is_large(max(len(keys), count)):
        ends = filled(count + 2, 0)
        placed = np.empty(len(keys), np.int32)
        items = np.arange(len(keys), dtype=np.int32) if items is None else ints(items)
        _grouped.compiled(ints(keys), items, ends, placed)
        return Ragged(ends[:-2], ends[1:-1], placed)
    sizes = np.bincount(keys + 1, minlength=count + 1)
    ends = ints(np.cumsum(sizes))
    order = np.argsort(keys, kind="stable")
    return Ragged(ends[:-1], ends[1:], ints(order if items is None else items[order]))


def take(column: NDArray[T], places: Ints) -> NDArray[T]:
    """`column[places]`, for which numpy would first make a copy of the places in 64 bits."""
    if not _is_large(len(places)):
        return column.take(places)
    taken = np.empty(len(places), column.dtype)
    _take.compiled(column, places, taken)
    return taken


def spanned(starts: Ints, sizes: Ints) -> Ints:
    """The ranges that start there and have those sizes, one after another."""
    if _is_large(len(starts)):
        numbers = np.empty(sizes.sum(), np.int32)
        _spanned.compiled(ints(starts), ints(sizes), numbers)
        return numbers
    numbers = np.repeat(ints(starts - np.cumsum(sizes, dtype=np.int32) + sizes), sizes)
    return numbers + np.arange(len(numbers), dtype=np.int32)


def flattened(lists: Ragged, which: Ints) -> tuple[Ints, Ints]:
    """The items of the chosen lists, one after another, and beside each the number of its list."""
    if _is_large(len(which)) and lists.items.dtype == np.int32:

        def attempt(room: int) -> tuple[Ints, Ints]:
            found = np.empty(room, np.int32)
            owners = np.empty(room, np.int32)
            size = _flattened.compiled(ints(lists.lo), ints(lists.hi), ints(lists.items), ints(which), found, owners)
            return found[:size], owners[:size]

        return with_room(attempt, len(lists.items))
    sizes = lengths(lists, which)
    return lists.items[spanned(lists.lo[which], sizes)], ints(np.repeat(which, sizes))


def paired(first: Ragged, these: Ints, second: Ragged, those: Ints) -> tuple[Ints, Ints]:
    """The items of two sets of lists, side by side as far as both go."""
    if _is_large(len(these)):

        def attempt(room: int) -> tuple[Ints, Ints]:
            lefts, rights = np.empty((2, room), np.int32)
            size = _paired.compiled(first, ints(these), second, ints(those), lefts, rights)
            return lefts[:size], rights[:size]

        return with_room(attempt, len(first.items))
    left = take(first.lo, these)
    right = take(second.lo, those)
    sizes = np.minimum(take(first.hi, these) - left, take(second.hi, those) - right)
    return take(first.items, spanned(left, sizes)), take(second.items, spanned(right, sizes))


def follow(pointers: np.ndarray) -> Ints:
    """Follow each pointer to the end of its chain. The array that is given may be written over."""
    if _is_large(len(pointers)):
        ends = ints(pointers)
        _follow.compiled(ends)
        return ends
    while not np.array_equal(further := pointers[pointers], pointers):
        pointers = further
    return ints(pointers)


def where(flags: Flags) -> Ints:
    return ints(np.flatnonzero(flags))


def is_among(numbers: NDArray[np.integer], others: NDArray[np.integer]) -> Flags:
    """`np.isin`, which for numbers that lie far apart takes many times as long."""
    if not len(others):
        return np.zeros(len(numbers), bool)
    others = np.sort(others)
    return others.take(others.searchsorted(numbers), mode="clip") == numbers


def _is_large(length: int) -> bool:
    """numpy makes several passes for each of the jobs below. From here on, one compiled loop is worth loading."""
    return length >= 3 * kernels.COMPILE_FROM


@filling_kernel
def _take(column: np.ndarray, places: Ints, taken: np.ndarray) -> None:
    for k in range(len(places)):
        taken[k] = column[places[k]]


@filling_kernel
def _grouped(keys: Ints, items: Ints, ends: Ints, placed: Ints) -> None:
    for key in keys:
        ends[key + 2] += 1
    total = 0
    for key in range(len(ends)):
        total += ends[key]
        ends[key] = total
    for k in range(len(keys)):
        placed[ends[keys[k] + 1]] = items[k]
        ends[keys[k] + 1] += 1


@filling_kernel
def _spanned(starts: Ints, sizes: Ints, numbers: Ints) -> None:
    size = 0
    for k in range(len(starts)):
        for step in range(sizes[k]):
            numbers[size] = starts[k] + step
            size += 1


@filling_kernel
def _flattened(lo: Ints, hi: Ints, items: Ints, which: Ints, found: Ints, owners: Ints) -> int:
    size = 0
    for i in which:
        for place in range(lo[i], hi[i]):
            if size == len(found):
                raise NoRoom
            found[size] = items[place]
            owners[size] = i
            size += 1
    return size


@filling_kernel
def _paired(first: Ragged, these: Ints, second: Ragged, those: Ints, lefts: Ints, rights: Ints) -> int:
    size = 0
    for k in range(len(these)):
        left = first.lo[these[k]]
        right = second.lo[those[k]]
        for step in range(min(first.hi[these[k]] - left, second.hi[those[k]] - right)):
            if size == len(lefts):
                raise NoRoom
            lefts[size] = first.items[left + step]
            rights[size] = second.items[right + step]
            size += 1
    return size


@filling_kernel
def _follow(pointers: Ints) -> None:
    for start in range(len(pointers)):
        end = pointers[start]
        while pointers[end] != end:
            end = pointers[end]
        while pointers[start] != end:
            following = pointers[start]
            pointers[start] = end
            start = following
