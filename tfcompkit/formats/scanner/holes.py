"""The holes in a text: names, strings and numbers, for which others could stand with no effect on the grammar.

Each kernel notes the kind, start and end of as many holes as it has room for, and returns how many there are. Its data
ends in `ENDING`, which stops every loop here. A line's end, with the space after it, counts as a hole, and one stands
before the first line.
"""

import re

from tfcompkit.ir.arrays import Ints
from tfcompkit.ir.kernel import filling_kernel

NO_HOLE, LINE_END, NAME, RESULT_NUMBER, IN_ATTRIBUTE, IN_LOCATION = range(6)
ENDING = b"\n" + bytes(8)
NEWLINE, BLANK, QUOTE, BACKSLASH, PERCENT, EQUALS, OPEN, CLOSE = b'\n "\\%=()'
LESS, ZERO, HASH, APOSTROPHE = b"<0#'"
LOC = tuple(b" loc")
ROOT = tuple(b"ROOT ")
PARAMETER = tuple(b"parameter(")
INDEX = tuple(b"index=")
DIRECTION = tuple(b"direction=")
TYPE = tuple(b" type=")

# Classes of bytes, a bit for each. A dull byte starts no hole. In a part, that is in MLIR's location or between HLO's
# parentheses, fewer are dull.
SPACE, DIGIT, LETTER, IN_NAME, IN_STRING, DULL, DULL_IN_PART, ENDS_NO_NAME = (1 << bit for bit in range(8))


def _classes(patterns: dict[int, bytes]) -> bytes:
    """For each byte, the bits of the classes that it is in."""
    patterns = {SPACE: rb"\s", DIGIT: rb"\d", IN_STRING: rb'[^"\\\n\0\x80]', **patterns}
    members = {bit: re.findall(pattern, bytes(range(256))) for bit, pattern in patterns.items()}
    return bytes(sum(bit for bit in members if bytes([byte]) in members[bit]) for byte in range(256))


MLIR_CLASSES = _classes({IN_NAME: rb"[\w$.-]", DULL: rb'[^\n\0"%(]', DULL_IN_PART: rb'[^\n\0"%\d]'})
HLO_CLASSES = _classes(
    {
        LETTER: rb"[A-Za-z_]",
        IN_NAME: rb"[\w.-]",
        DULL: rb'[^\n\0"=(]',
        DULL_IN_PART: rb"[^\n\0()\w.-]",
        ENDS_NO_NAME: rb"[\[(=]",
    }
)


def past(data: bytes, at: int, classes: bytes, wanted: int) -> int:
    """The end of a run of bytes of one class."""
    while classes[data[at]] & wanted:
        at += 1
    return at


def past_string(data: bytes, at: int, classes: bytes, harmless: int) -> tuple[int, bool]:
    """From just inside a string: its end, and whether it is plain: closed, in ASCII, and escaping only `harmless`."""
    is_plain = True
    at = past(data, at, classes, IN_STRING)
    while data[at] != QUOTE:
        if data[at] == NEWLINE:
            return at, False
        is_escape = data[at] == BACKSLASH and data[at + 1] != NEWLINE
        is_plain &= is_escape and data[at + 1] == harmless
        at = past(data, at + 2 if is_escape else at + 1, classes, IN_STRING)
    return at + 1, is_plain


def follows(data: bytes, at: int, word: tuple[int, ...]) -> bool:
    """Whether the word stands just before this place."""
    if at < len(word) or data[at - 2] != word[-2]:  # which settles most cases
        return False
    place = at - len(word)
    for byte in word:
        if data[place] != byte:
            return False
        place += 1
    return True


def note(holes: Ints, count: int, kind: int, start: int, end: int) -> int:
    if count < holes.shape[1]:
        holes[0, count] = kind
        holes[1, count] = start
        holes[2, count] = end
    return count + 1


@filling_kernel
def mlir_holes(data: bytes, classes: bytes, holes: Ints) -> int:
    """Values such as `%a#1`, the strings that follow `= `, and the strings and numbers in a location or an alias."""
    at = past(data, 0, classes, SPACE)
    count = note(holes, 0, LINE_END, 0, at)
    in_location = data[at] == HASH
    while at <= len(data) - len(ENDING):
        start = at
        at += 1
        kind = NO_HOLE
        if data[start] == NEWLINE:
            at = past(data, at, classes, SPACE)
            kind = LINE_END
            in_location = data[at] == HASH
        elif data[start] == PERCENT and classes[data[at]] & IN_NAME:
            at = past(data, at, classes, DIGIT if classes[data[at]] & DIGIT else IN_NAME)
            kind = NAME
            if data[at] == HASH and is_plain_number(data, at + 1, past(data, at + 1, classes, DIGIT), classes):
                count = note(holes, count, NAME, start, at)
                start = at + 1
                at = past(data, start, classes, DIGIT)
                kind = RESULT_NUMBER
        elif data[start] == QUOTE:
            at, is_plain = past_string(data, at, classes, BACKSLASH)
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
            count = note(holes, count, kind, start, at)
        if kind != LINE_END:
            at = past(data, at, classes, DULL_IN_PART if in_location else DULL)
    return count


@filling_kernel
def hlo_holes(data: bytes, classes: bytes, holes: Ints) -> int:
    """The names of instructions, a parameter's number, and most words and strings that follow `=`."""
    at = past(data, 0, classes, SPACE)
    count = note(holes, 0, LINE_END, 0, at)
    last_end = at
    is_line_start = True
    depth = 0  # of parentheses, from the one after an opcode or after a computation's name
    while at <= len(data) - len(ENDING):
        if is_line_start:
            at += len(ROOT) if follows(data, at + len(ROOT), ROOT) else 0
            at += 1 if data[at] == PERCENT else 0
        start = at
        at += 1
        kind = NO_HOLE
        if data[start] == NEWLINE:
            at = past(data, at, classes, SPACE)
            kind = LINE_END
            depth = 0
        elif classes[data[start]] & IN_NAME:
            at = past(data, at, classes, IN_NAME)
            if classes[data[start]] & LETTER and not classes[data[at]] & ENDS_NO_NAME:
                kind = NAME
            elif follows(data, start, PARAMETER) and is_plain_number(data, start, at, classes):
                kind = IN_ATTRIBUTE
        elif data[start] == OPEN and (depth or classes[data[start - 1]] & IN_NAME or start == last_end + 1):
            depth += 1
        elif data[start] == CLOSE and depth:
            depth -= 1
        elif data[start] == QUOTE:
            at, is_plain = past_string(data, at, classes, APOSTROPHE)  # JAX's names are full of them
            if is_plain and data[start - 1] == EQUALS:
                kind = IN_ATTRIBUTE
        elif data[start] == EQUALS and data[start - 1] != LESS and not bears_on_shape(data, at):
            start = at + 1 if data[at] == PERCENT else at
            at = past(data, start, classes, IN_NAME)
            if at > start:
                kind = IN_ATTRIBUTE
        if kind != NO_HOLE:
            count = note(holes, count, kind, start, at)
            last_end = at
        is_line_start = kind == LINE_END
        if not is_line_start:
            at = past(data, at, classes, DULL_IN_PART if depth else DULL)
    return count


def is_plain_number(data: bytes, start: int, end: int, classes: bytes) -> bool:
    is_padded = data[start] == ZERO and end > start + 1
    return past(data, start, classes, DIGIT) == end and 0 < end - start <= 9 and not is_padded


def bears_on_shape(data: bytes, at: int) -> bool:
    """Whether the value here is a get-tuple-element's or a compare's, and so is checked with the shape."""
    return follows(data, at, INDEX) or follows(data, at, DIRECTION) or follows(data, at, TYPE)
