"""Where the parts of a message lie in its binary form.

A field is a tag and a value. The tag is 8 times the field's number, plus a code for how long the value is. A message or
a string has its length before it. Tags and lengths are varints: 7 bits in each byte, lowest first, and the top bit is
set in all but the last.

Only bytes that protobuf has accepted come here, so nothing here refuses any. Still no length is taken on trust.
"""

from typing import NamedTuple

import numpy as np

from tfcompkit.ir.arrays import Ints, ints, where
from tfcompkit.ir.kernel import NoRoom, filling_kernel, with_room

VARINT, FIXED_64, WITH_LENGTH, GROUP_START, GROUP_END, FIXED_32 = range(6)
USUAL_BYTES = 8  # few files have fields that are shorter on average


class Spans(NamedTuple):
    """Messages or strings: each is `data[lo:hi]`."""

    lo: Ints
    hi: Ints

    def take(self, which: Ints) -> "Spans":
        return Spans(self.lo.take(which), self.hi.take(which))


class Fields(NamedTuple):
    """Those fields of some messages that are messages or strings, in the order of the bytes."""

    owner: Ints  # which of the messages
    number: Ints
    spans: Spans

    def numbered(self, number: int) -> Spans:
        return self.spans.take(where(self.number == number))


def joined(*parts: Spans) -> Spans:
    return Spans(*map(np.concatenate, zip(*parts)))


def whole(data: bytes) -> Spans:
    return Spans(ints([0]), ints([len(data)]))


def fields_of(data: bytes, messages: Spans, compiled: bool = False) -> Fields:
    """Only the caller knows if numba is worth loading: one message may have a million fields, or one long field."""
    walk = _walk.compiled if compiled else _walk.python

    def attempt(room: int) -> Fields:
        columns = np.empty((4, room), np.int32)
        owner, number, lo, hi = columns[:, : walk(data, *messages, columns)]
        return Fields(owner, number, Spans(lo, hi))

    return with_room(attempt, int((messages.hi - messages.lo).sum()) // USUAL_BYTES + 16)


@filling_kernel
def _walk(data: bytes, lo: Ints, hi: Ints, columns: Ints) -> int:
    """Note each field's message, number, start and end. Return how many fields there are."""
    count = 0
    for message in range(len(lo)):
        at = int(lo[message])
        end = int(hi[message])
        groups = 0  # a group is an old way to nest. What is in one is no field of this message
        while at < end:
            tag, at = _varint(data, at, end)
            code = tag & 7
            if code == WITH_LENGTH:
                length, at = _varint(data, at, end)
                if not 0 <= length <= end - at:
                    break
                if not groups:
                    if count == columns.shape[1]:
                        raise NoRoom
                    columns[0, count] = message
                    columns[1, count] = tag >> 3
                    columns[2, count] = at
                    columns[3, count] = at + length
                    count += 1
                at += length
            elif code == VARINT:
                _, at = _varint(data, at, end)
            elif code in (FIXED_32, FIXED_64):
                at += 4 if code == FIXED_32 else 8
            else:
                groups += 1 if code == GROUP_START else -1
    return count


def _varint(data: bytes, at: int, end: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    if at < end and data[at] < 128:
        return data[at], at + 1
    value = 0
    for place in range(min(end - at, 10)):
        value |= (data[at + place] & 127) << 7 * place
        if data[at + place] < 128:
            return value, at + place + 1
    return 0, end
