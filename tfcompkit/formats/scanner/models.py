"""An op that the grammar has read, as the model for the other lines of its pattern."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tfcompkit.formats.scanner.holes import IN_ATTRIBUTE, IN_LOCATION, NAME
from tfcompkit.formats.scanner.patterns import Hole

Span = tuple[int, int]
NO_SPAN = (0, 0)
UNNAMED = -1


class Slot(NamedTuple):
    """An operand or a result."""

    name: int  # which of the line's names, or UNNAMED
    type: int
    result: int = 0  # for a result: which of the values that the name stands for
    size: int = 0  # if the name is defined here, how many it stands for


class Model(NamedTuple):
    type: int
    attributes: int
    location: int
    waits: int
    names: Sequence[int]  # where each starts, in the order of the text
    operands: Sequence[Slot]
    results: Sequence[Slot]
    attribute_spans: Mapping[str, Span]  # of those that may be otherwise in another line
    location_span: Span = NO_SPAN


class Field(NamedTuple):
    """A span that has holes, told in a way that suits all lines of its pattern."""

    first_hole: int  # counted within the line
    before: int  # how many characters it has before that
    last_hole: int
    after: int


class Layout(NamedTuple):
    """Which part of the op each hole of a pattern belongs to."""

    names: list[int]
    attributes: dict[str, Field]
    location: list[Field]  # one at most


def layout_of(model: Model, holes: Sequence[Hole]) -> Layout | None:
    """None if a hole belongs to no part, since what fills it may then matter to the grammar."""
    names = [hole for hole in holes if hole.kind == NAME]
    starts = [hole.lo for hole in holes]
    unexplained = {hole.place for hole in holes if hole.kind in (IN_ATTRIBUTE, IN_LOCATION)}

    def fields(kind: int, lo: int, hi: int) -> list[Field]:
        near = holes[bisect_left(starts, lo) : bisect_left(starts, hi)]
        inside = [hole for hole in near if hole.kind == kind and hole.hi <= hi]
        if not inside:
            return []
        unexplained.difference_update(hole.place for hole in inside)
        return [Field(inside[0].place, inside[0].lo - lo, inside[-1].place, hi - inside[-1].hi)]

    spans = model.attribute_spans
    attributes = {key: field for key in spans for field in fields(IN_ATTRIBUTE, *spans[key])}
    location = fields(IN_LOCATION, *model.location_span)
    if unexplained or [hole.lo for hole in names] != model.names:
        return None
    return Layout([hole.place for hole in names], attributes, location)
