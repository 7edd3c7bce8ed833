"""The holes in a text: names, strings and numbers, for which others could stand with no effect on the grammar.

Each kernel gives three numbers for a hole: its kind, its start and its end. Its data ends in `ENDING`, which stops
every loop here. A line's end, with the space after it, counts as a hole, and one stands before the first line.
"""

import re

import numpy as np

from tfcompkit.ir.kernel import Ints, kernel

NO_HOLE, LINE_END, NAME, IN_ATTRIBUTE, IN_LOCATION = range(5)
ENDING = b"\n" + bytes(8)
NEWLINE, BLANK, QUOTE, BACKSLASH, PERCENT, EQUALS, OPEN, CLOSE = b'\n "\\%=()'
LOC = tuple(b" loc")

# Classes of bytes, a bit for each.
SPACE, DIGIT, IN_NAME, IN_STRING, DULL, DULL_IN_LOCATION = (1 << bit for bit in range(6))


def _classes(patterns: dict[int, bytes]) -> bytes:
    """For each byte, the bits of the classes that it is in."""
    patterns = {SPACE: rb"\s", DIGIT: rb"\d", IN_STRING: rb'[^"\\\n\0\x80]', **patterns}
    members = {bit: re.findall(pattern, bytes(range(256))) for bit, pattern in patterns.items()}
    return bytes(sum(bit for bit in members if bytes([byte]) in members[bit]) for byte in range(256))


MLIR_CLASSES = _classes({IN_NAME: rb"[\w$.-]", DULL: rb'[^\n\0"%(]', DULL_IN_LOCATION: rb'[^\n\0"%\d]'})


def past(data: bytes, at: int, classes: bytes, wanted: int) -> int:
    """The end of a run of bytes of one class."""
    while classes[data[at]] & wanted:
        at += 1
    return at


def past_string(data: bytes, at: int, classes: bytes) -> tuple[int, bool]:
    """From just inside a string: its end, and whether it is plain, that is closed, in ASCII and without escapes."""
    at = past(data, at, classes, IN_STRING)
    is_plain = data[at] == QUOTE
    while data[at] != QUOTE:
        if data[at] == NEWLINE:
            return at, False
        at += 2 if data[at] == BACKSLASH and data[at + 1] != NEWLINE else 1
    return at + 1, is_plain


def follows(data: bytes, at: int, word: tuple[int, ...]) -> bool:
    """Whether the word stands just before this place."""
    place = at - len(word)
    for byte in word:
        if place < 0 or data[place] != byte:
            return False
        place += 1
    return True


@kernel
def mlir_holes(data: bytes, classes: bytes) -> Ints:
    """The names of values, the strings that follow `= `, and the strings and numbers in a location."""
    at = past(data, 0, classes, SPACE)
    holes = [LINE_END, 0, at]
    in_location = False
    while at <= len(data) - len(ENDING):
        start = at
        at += 1
        kind = NO_HOLE
        if data[start] == NEWLINE:
            at = past(data, at, classes, SPACE)
            kind = LINE_END
            in_location = False
        elif data[start] == PERCENT and classes[data[at]] & IN_NAME:
            at = past(data, at, classes, DIGIT if classes[data[at]] & DIGIT else IN_NAME)
            kind = NAME
        elif data[start] == QUOTE:
            at, is_plain = past_string(data, at, classes)
            if is_plain and in_location:
                kind = IN_LOCATION
            elif is_plain and follows(data, start, (EQUALS, BLANK)) and data[at] != OPEN:  # else it is the op's name
                kind = IN_ATTRIBUTE
        elif data[start] == OPEN and follows(data, start, LOC):
            in_location = True
        elif in_location and classes[data[start]] & DIGIT:
            at = past(data, at, classes, DIGIT)
            kind = IN_LOCATION
        if kind != NO_HOLE:
            for number in (kind, start, at):
                holes.append(number)  # numba takes far longer to compile `extend`
        if kind != LINE_END:
            at = past(data, at, classes, DULL_IN_LOCATION if in_location else DULL)
    return np.array(holes, np.int32)
