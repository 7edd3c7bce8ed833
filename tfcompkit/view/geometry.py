"""Boxes, and how large they must be for their text."""

from functools import lru_cache
from typing import NamedTuple

from tfcompkit.view.scene import Item

Point = tuple[float, float]
TITLE_SIZE = 13
NOTE_SIZE = 11
PORT_SIZE = 11
LINE_HEIGHT = 14
PORT_HEIGHT = 16
WIDEST = 280
NOTE_WIDTH = 215  # a longer note is wrapped
NOTE_LINES = 3
SQUEEZE = 1.35  # a text that is more than this much too wide for its box is cut
SMALL = ("small", "argument", "end")
ARROW = 7.0


class Box(NamedTuple):
    x: float  # of its centre
    y: float
    width: float
    height: float

    @property
    def left(self) -> float:
        return self.x - self.width / 2

    @property
    def right(self) -> float:
        return self.x + self.width / 2

    @property
    def top(self) -> float:
        return self.y - self.height / 2


@lru_cache(4096)
def text_width(text: str, size: float) -> float:
    """A generous guess, since the reader's fonts are not known here."""
    narrow = sum(c in "iljtfr./:,' ()[]" for c in text)
    wide = sum(c.isupper() or c in "mw@" for c in text)
    ideographs = sum(c > "\u2e7f" for c in text)
    return size * (0.6 * len(text) - 0.24 * narrow + 0.14 * wide + 0.45 * ideographs)


def wrapped(note: str) -> str:
    """In a few lines. What is left over joins the last, which will be cut."""
    lines = [""]
    for word in note[:400].split():
        longer = f"{lines[-1]} {word}".lstrip()
        if lines[-1] and len(lines) < NOTE_LINES and text_width(longer, NOTE_SIZE) > NOTE_WIDTH:
            lines.append(word)
        else:
            lines[-1] = longer
    return "\n".join(lines)


def size_of(item: Item, note: str) -> tuple[float, float]:
    notes = note.splitlines()
    if item.kind in SMALL:
        width = max([text_width(item.title, NOTE_SIZE + 1), *(text_width(line, NOTE_SIZE) for line in notes)])
        return min(WIDEST, max(34, width + 20)), 22 + LINE_HEIGHT * len(notes)
    lines = [line for line in (item.detail, *notes) if line]
    width = max([text_width(item.title, TITLE_SIZE) * 1.04, *(text_width(line, NOTE_SIZE) for line in lines)])
    padding = 46 if item.kind == "folded" else 24
    width = min(WIDEST, max(width + padding, 64))
    height = 30 + LINE_HEIGHT * len(lines)
    if not item.ports:
        return width, height
    ports = len(item.ports) * max(text_width(port, PORT_SIZE) + 12 for port in item.ports)
    return max(width, min(ports, 1.5 * WIDEST)), height + PORT_HEIGHT


def has_room(item: Item, note: str, box: Box, *, squeezed: bool) -> bool:
    """Whether a box that was sized for another note can show this one. Squeezed, an op's box takes one more line."""
    width, height = size_of(item, note)
    if not squeezed:
        return width <= box.width + 1 and height <= box.height + 1
    widest = max(text_width(line, NOTE_SIZE) for line in note.splitlines())
    spare = LINE_HEIGHT if item.kind == "op" else 0
    return min(widest, WIDEST) <= (box.width - 6) * SQUEEZE and height <= box.height + spare + 1


def port_box(box: Box, port: int, count: int) -> Box:
    """The ports share the foot of a box equally."""
    width = box.width / count
    return Box(box.x + (port - (count - 1) / 2) * width, box.y + (box.height - PORT_HEIGHT) / 2, width, PORT_HEIGHT)
