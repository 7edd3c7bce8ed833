"""Boxes, and how large they must be for their text."""

from typing import NamedTuple

from tfcompkit.view.scene import Item

Point = tuple[float, float]
TITLE_SIZE = 13
NOTE_SIZE = 11
PORT_SIZE = 11
LINE_HEIGHT = 14
PORT_HEIGHT = 16
WIDEST = 280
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


def text_width(text: str, size: float) -> float:
    """A generous guess, since the reader's fonts are not known here."""
    narrow = sum(c in "iljtfr./:,' ()[]" for c in text)
    wide = sum(c.isupper() or c in "mw@" for c in text)
    ideographs = sum(c > "\u2e7f" for c in text)
    return size * (0.6 * len(text) - 0.24 * narrow + 0.14 * wide + 0.45 * ideographs)


def size_of(item: Item, note: str) -> tuple[float, float]:
    if item.kind in ("small", "argument", "end"):
        return min(WIDEST, max(34, text_width(item.title, NOTE_SIZE + 1) + 20)), 22
    lines = [line for line in (item.detail, note) if line]
    width = max([text_width(item.title, TITLE_SIZE) * 1.04, *(text_width(line, NOTE_SIZE) for line in lines)])
    padding = 46 if item.kind == "folded" else 24
    width = min(WIDEST, max(width + padding, 64))
    height = 30 + LINE_HEIGHT * len(lines)
    if not item.ports:
        return width, height
    ports = len(item.ports) * max(text_width(port, PORT_SIZE) + 12 for port in item.ports)
    return max(width, min(ports, 1.5 * WIDEST)), height + PORT_HEIGHT


def port_box(box: Box, port: int, count: int) -> Box:
    """The ports share the foot of a box equally."""
    width = box.width / count
    return Box(box.x + (port - (count - 1) / 2) * width, box.y + (box.height - PORT_HEIGHT) / 2, width, PORT_HEIGHT)
