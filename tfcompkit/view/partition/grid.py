"""Where the boxes of a partition go: in a lane per device, and in columns, so that every value flows to the right.

A Send and its Recv have a column to themselves, so their arrow runs straight across and meets no other box. Within a
lane a box keeps its row until its last user, as a value keeps a register, so no edge meets a box either.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import count

from tfcompkit.view.geometry import ARROW, Box, Point
from tfcompkit.view.layout import Layout
from tfcompkit.view.scene import Link

HEIGHT = 32  # of a box
PITCH = 40  # of the rows
GAP = 22  # between columns
GUTTER = 18  # between lanes
PADDING = 5
TRACK = 6  # the room for an edge that runs back, along the foot of its lane
LEAST_WIDTH = 480


def is_back(link: Link) -> bool:
    return link.kind == "again"


def columns_of(keys: Sequence[str], links: Sequence[Link]) -> dict[str, int]:
    """An op stands right after its last input, or if it has none, right before its first user."""
    sends = {link.target: link.source for link in links if link.kind == "channel"}  # a Recv goes by its Send
    inputs: dict[str, list[str]] = {key: [] for key in keys if key not in sends}
    users = defaultdict[str, list[str]](list)
    for link in links:
        source, target = (sends.get(key, key) for key in link.pair)
        if source != target and not is_back(link):
            inputs[target].append(source)
            users[source].append(target)
    order = list(TopologicalSorter(inputs).static_order())
    transfers = {*sends.values()}
    steps = {key: 0 if key in transfers else 1 for key in order}  # so that a move leaves the ops in their order
    ranks: dict[str, int] = {}
    for key in order:
        ranks[key] = max((ranks[source] for source in inputs[key]), default=0) + steps[key]
    for key in order:
        if not inputs[key] and users[key]:
            ranks[key] = min(ranks[user] - steps[user] for user in users[key])
    places = {key: (ranks[key], number if key in transfers else -1) for number, key in enumerate(order)}
    numbers = {place: number for number, place in enumerate(sorted({*places.values()}))}
    return {key: numbers[places[sends.get(key, key)]] for key in keys}


def rows_of(keys: Sequence[str], links: Sequence[Link], columns: Mapping[str, int]) -> dict[str, int]:
    """For the boxes of one lane. Each takes the row of an input if that is free, and else the first that is."""
    inner = [link for link in links if link.source in keys and link.target in keys and not is_back(link)]
    inner.sort(key=lambda link: link.kind != "data")
    rows: dict[str, int] = {}
    free_from = defaultdict[int, int](int)  # by row: a column

    def wanted(key: str) -> list[int]:
        return [rows[link.source] for link in inner if link.target == key and link.source in rows]

    def last_use(key: str) -> int:
        return max((columns[link.target] for link in links if link.source == key), default=0)

    for column in sorted({columns[key] for key in keys}):
        boxes = [key for key in keys if columns[key] == column]
        for key in sorted(boxes, key=lambda key: (not wanted(key), -last_use(key))):
            first_free = next(row for row in count() if free_from[row] <= column)
            free = [row for row in [*wanted(key), first_free] if free_from[row] <= column]
            rows[key] = free[0]
            free_from[rows[key]] = max(last_use(key), column + 1)
    return rows


class Grid:
    """`lanes` has the keys of each lane's boxes, by the lane's own key. The first column begins at `left`."""

    def __init__(
        self, lanes: Mapping[str, Sequence[str]], widths: Mapping[str, float], links: Sequence[Link], left: float
    ) -> None:
        everything = [key for keys in lanes.values() for key in keys]
        try:
            self.columns = columns_of(everything, links)
        except CycleError:  # Sends and Recvs that wait for one another; the layout finds a way for their arrows
            links = [link for link in links if link.kind != "channel"]
            self.columns = columns_of(everything, links)
        self.lefts = [left]
        for column in range(len({*self.columns.values()})):
            widest = max(widths[key] for key, own in self.columns.items() if own == column)
            self.lefts.append(self.lefts[-1] + widest + GAP)
        self.layout = Layout(max(self.lefts[-1], LEAST_WIDTH), -GUTTER, {}, frames=frozenset(lanes))
        self.tracks: dict[Link, float] = {}
        for lane, keys in lanes.items():
            self._add_lane(lane, {key: widths[key] for key in keys}, links)
        self.layout.paths = {link.key: self._path(link) for link in links}

    def _add_lane(self, lane: str, widths: Mapping[str, float], links: Sequence[Link]) -> None:
        layout = self.layout
        top = layout.height + GUTTER
        rows = rows_of([*widths], links, self.columns)
        for key, row in rows.items():
            column = self.columns[key]
            x = (self.lefts[column] + self.lefts[column + 1] - GAP) / 2
            layout.boxes[key] = Box(x, top + PADDING + PITCH * (row + 0.5), widths[key], HEIGHT)
        foot = top + PADDING + PITCH * (max(rows.values(), default=0) + 1)
        for link in links:
            if is_back(link) and link.source in widths:
                self.tracks[link] = foot + TRACK / 2
                foot += TRACK
        layout.height = foot + PADDING
        layout.boxes[lane] = Box(layout.width / 2, (top + layout.height) / 2, layout.width, layout.height - top)

    def _path(self, link: Link) -> list[Point]:
        source, target = (self.layout.boxes[key] for key in link.pair)
        if link.kind == "channel":
            down = 1 if target.y > source.y else -1
            start = source.x, source.y + down * HEIGHT / 2
            tip = target.y - down * HEIGHT / 2
            return [start, *_line(start, (target.x, tip - down * ARROW)), (target.x, tip)]
        start = source.right, source.y
        end = target.left - ARROW, target.y
        before_target = self.lefts[self.columns[link.target]] - GAP
        if link in self.tracks:
            after_source = self.lefts[self.columns[link.source] + 1] - GAP / 2
            track = self.tracks[link]
            rise = before_target + 3 * ([*self.tracks].index(link) % 3 + 1)
            corners = [(after_source, source.y), (after_source, track), (rise, track), (rise, target.y)]
            return [*_rounded([start, *corners, end]), (target.left, target.y)]
        turn = max(before_target - 8, source.right), source.y
        middle = (turn[0] + end[0]) / 2
        bend = [(middle + 3, source.y), (middle - 3, target.y), end]
        return [start, *_line(start, turn), *bend, (target.left, target.y)]


def _line(start: Point, end: Point) -> list[Point]:
    """As the rest of a cubic curve."""
    return [start, end, end]


def _towards(corner: Point, other: Point) -> Point:
    """Where a rounded corner meets a level or upright line."""
    x, y = (own + min(max(far - own, -6), 6) for own, far in zip(corner, other))
    return x, y


def _rounded(points: Sequence[Point]) -> list[Point]:
    path = [points[0]]
    for before, corner, after in zip(points, points[1:], points[2:]):
        path += [*_line(path[-1], _towards(corner, before)), corner, corner, _towards(corner, after)]
    return path + _line(path[-1], points[-1])
