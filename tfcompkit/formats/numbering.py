"""Equal things get equal numbers. That lets a reader do once, in Python, what is the same for many nodes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tfcompkit.ir import kernel as kernels
from tfcompkit.ir.arrays import Ints, Ragged, filled, ints, take, where
from tfcompkit.ir.kernel import filling_kernel

FACTOR = hash(b"numbering") | 1  # another in each process, so that no file can be made to crowd the hash table


class Numbering(NamedTuple):
    """Things are numbered in the order in which they first occur."""

    numbers: Ints  # per thing
    firsts: Ints  # per number: the first thing that has it


def is_large(nodes: int) -> bool:
    """Whether numba is worth loading for so many nodes."""
    return nodes >= kernels.COMPILE_FROM


def runs(keys: Ints, count: int, items: Ints) -> Ragged:
    """As `grouped`, for keys that are in order."""
    sizes = ints(np.bincount(keys, minlength=count))
    ends = sizes.cumsum(dtype=np.int32)
    return Ragged(ends - sizes, ends, items)


def of_spans(data: bytes, lo: Ints, hi: Ints, compiled: bool) -> Numbering:
    """Number each `data[lo:hi]`."""
    return _by_earliest(_first_equal(data, lo, hi, compiled))


def _first_equal(data: bytes, lo: Ints, hi: Ints, compiled: bool) -> Ints:
    if compiled:
        if hi.max(initial=0) + 8 > len(data):
            data += bytes(8)
        eights = np.ndarray(len(data) - 7, "<i8", data, strides=1)
        slots = filled(2 << len(lo).bit_length(), 0)
        earliest = filled(len(lo))
        _find_earliest.compiled(eights, ints(lo), ints(hi), FACTOR, slots, earliest)
    else:  # a dictionary hashes bytes far faster than an uncompiled loop does
        seen: dict[bytes, int] = {}
        spans = enumerate(zip(lo.tolist(), hi.tolist()))
        earliest = ints([seen.setdefault(data[start:stop], place) for place, (start, stop) in spans])
    return earliest


def _by_earliest(earliest: Ints) -> Numbering:
    """Given for each thing the first that equals it."""
    firsts = where(earliest == np.arange(len(earliest), dtype=np.int32))
    numbers = filled(len(earliest), 0)
    numbers[firsts] = np.arange(len(firsts))
    return Numbering(take(numbers, earliest), firsts)


@filling_kernel
def _find_earliest(eights: np.ndarray, lo: Ints, hi: Ints, factor: int, slots: Ints, earliest: Ints) -> None:
    """What `dict.setdefault` does, without an object for each span. `eights` has the eight bytes from each place.

    `slots` is a hash table, never more than half full, that holds a span's number plus one.
    """
    for span in range(len(lo)):
        size = hi[span] - lo[span]
        digest = size
        for done in range(0, size, 8):
            digest = (digest ^ (digest >> 32) ^ _at_most(size - done, eights[lo[span] + done])) * factor
        slot = ((digest ^ (digest >> 32)) * factor) >> 32
        while earliest[span] < 0:
            slot = (slot + 1) & (len(slots) - 1)
            if not slots[slot]:
                slots[slot] = span + 1
            other = slots[slot] - 1
            if hi[other] - lo[other] == size and _are_equal(eights, lo[span], lo[other], size):
                earliest[span] = other


def _are_equal(eights: np.ndarray, this: int, that: int, size: int) -> bool:
    differences = 0
    for done in range(0, size, 8):
        differences |= _at_most(size - done, eights[this + done] ^ eights[that + done])
    return not differences


def _at_most(size: int, eight: int) -> int:
    """Only the first so many of eight bytes."""
    return eight if size >= 8 else eight & ((1 << 8 * size) - 1)


def of_lists(lists: Ragged, compiled: bool) -> Numbering:
    lo, hi, items = lists
    return of_spans(items.tobytes(), lo * items.itemsize, hi * items.itemsize, compiled)


def of_rows(*columns: Ints) -> Numbering:
    """Number each row of a table."""
    return _by_earliest(first_alike(*columns))


def first_alike(*columns: Ints) -> Ints:
    """For each row of a table, the first that equals it."""
    if is_large(len(columns[0]) // 3):  # then hashing is so much quicker than sorting that numba is worth loading
        table = np.stack(columns, axis=1)
        bounds = np.arange(len(table) + 1, dtype=np.int32) * table.strides[0]
        return _first_equal(table.tobytes(), bounds[:-1], bounds[1:], compiled=True)
    order = ints(np.lexsort(columns))  # which keeps equal rows in their order
    starts_run = np.zeros(len(order), bool)
    starts_run[:1] = True
    for column in columns:
        in_order = column.take(order)
        starts_run[1:] |= in_order[1:] != in_order[:-1]
    earliest = np.empty_like(order)
    earliest[order] = order[starts_run].take(starts_run.cumsum() - 1)
    return earliest


def mapped(function: Callable[..., tuple[int, int]], *columns: Ints) -> tuple[Ints, Ints]:
    """The two numbers that a function gives for each row. It is called once for each distinct row, in their order."""
    if not len(columns[0]):
        return filled(0), filled(0)
    numbers, firsts = of_rows(*columns)
    pairs = ints([*map(function, *(column[firsts].tolist() for column in columns))])
    return pairs[:, 0].take(numbers), pairs[:, 1].take(numbers)


def looked_up(wanted: tuple[Ints, Ints], table: tuple[Ints, Ints]) -> Ints:
    """For each wanted pair, the first row of the table that equals it, or -1. Both are given as two columns."""

    def keys(major: Ints, minor: Ints) -> np.ndarray:
        return (major.astype(np.int64) << 32) + minor

    known = np.concatenate([keys(*table), [2**63 - 1]])  # so that every search ends at a row
    order = ints(known.argsort(kind="stable"))
    known = known.take(order)
    sought = keys(*wanted)
    places = known.searchsorted(sought)
    return np.where(known.take(places) == sought, order.take(places), np.int32(-1))
