"""Equal things get equal numbers. That lets a reader do once, in Python, what is the same for many nodes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tfcompkit.ir import kernel as kernels
from tfcompkit.ir.kernel import Ints, Ragged, filled, filling_kernel, ints

FNV_PRIME = 0x100000001B3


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
    if compiled:
        slots = filled(2 ** (len(lo).bit_length() + 1))
        earliest = filled(len(lo), 0)
        _find_earliest.compiled(data, ints(lo), ints(hi), slots, earliest)
    else:  # a dictionary hashes bytes far faster than an uncompiled loop does
        seen: dict[bytes, int] = {}
        spans = enumerate(zip(lo.tolist(), hi.tolist()))
        earliest = ints([seen.setdefault(data[start:stop], place) for place, (start, stop) in spans])
    return _by_earliest(earliest)


def _by_earliest(earliest: Ints) -> Numbering:
    """Given for each thing the first that equals it."""
    is_first = earliest == np.arange(len(earliest), dtype=np.int32)
    return Numbering(is_first.cumsum(dtype=np.int32).take(earliest) - 1, ints(is_first.nonzero()[0]))


@filling_kernel
def _find_earliest(data: bytes, lo: Ints, hi: Ints, slots: Ints, earliest: Ints) -> None:
    """For each span, the first with the same bytes. `slots` is an empty hash table, whose size is a power of two."""
    last_slot = len(slots) - 1
    for span in range(len(lo)):
        digest = 0
        for at in range(lo[span], hi[span]):
            digest = (digest ^ data[at]) * FNV_PRIME
        slot = (digest ^ digest >> 32) & last_slot
        while slots[slot] >= 0 and not _are_equal(data, lo[span], hi[span], lo[slots[slot]], hi[slots[slot]]):
            slot = (slot + 1) & last_slot
        if slots[slot] < 0:
            slots[slot] = span
        earliest[span] = slots[slot]


def _are_equal(data: bytes, at: int, end: int, other: int, other_end: int) -> bool:
    if end - at != other_end - other:
        return False
    while at < end and data[at] == data[other]:
        at += 1
        other += 1
    return at == end


def of_lists(lists: Ragged, compiled: bool) -> Numbering:
    lo, hi, items = lists
    return of_spans(items.tobytes(), lo * items.itemsize, hi * items.itemsize, compiled)


def of_rows(*columns: Ints) -> Numbering:
    """Number each row of a table."""
    order = ints(np.lexsort(columns))  # which keeps equal rows in their order
    starts_run = np.zeros(len(order), bool)
    starts_run[:1] = True
    for column in columns:
        in_order = column.take(order)
        starts_run[1:] |= in_order[1:] != in_order[:-1]
    earliest = np.empty_like(order)
    earliest[order] = order[starts_run].take(starts_run.cumsum() - 1)
    return _by_earliest(earliest)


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
