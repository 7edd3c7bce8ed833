"""A timeline is laid out as one long strip, and then cut into rows as a musical score is, so that it stays readable."""

from collections import defaultdict
from collections.abc import Sequence

from tfcompkit.view import svg
from tfcompkit.view.geometry import Box, Point, text_width

LANE = 78  # the height of one, and of its band
BAND = 50
TOP = 10
BETWEEN = 14  # two rows
WIDEST = 808  # what a laptop's workbench shows with labels of 10 pixels
NARROWEST = 440
TALLEST = 1500  # beyond this, the earliest rows are left out
LONGEST_NAME = 150


class Rows:
    """Places along the strip count from 0. No box may lie across the end of a row: see `place`."""

    def __init__(self, lanes: Sequence[str]) -> None:
        self.lanes = lanes
        self.left = 20 + min(max(text_width(name, 12) for name in lanes), LONGEST_NAME) + 14
        self.length = int(WIDEST - self.left - 20)
        self._marks = defaultdict[tuple[int, int], list[str]](list)  # by row and lane
        self._wires = defaultdict[int, list[str]](list)  # by row

    def y(self, lane: int) -> float:
        return LANE * (lane + 0.5)

    def row(self, x: float) -> int:
        return int(x // self.length)

    def place(self, x: float, width: float) -> float:
        """Where something of this width begins: at `x`, or else on the next row."""
        return max(x, self.row(x + width) * self.length)

    def add(self, x: float, lane: int, markup: str) -> None:
        self._marks[self.row(x), lane].append(markup)

    def add_bar(self, start: float, end: float, lane: int, style: str) -> None:
        for row in range(self.row(start), self.row(end) + 1):
            left = max(start, row * self.length)
            right = min(end, (row + 1) * self.length)
            if right - left > 4:
                self.add(left, lane, svg.rect(Box((left + right) / 2, self.y(lane), right - left, 10), style, 5))

    def add_wire(self, start: Point, end: Point, markup: str) -> None:
        """One that leaves its row is cut at the edge, and comes in again on the row where it ends."""
        rows = {self.row(x) for x, _ in (start, end)}
        for row in rows:
            for _, y in (start, end):
                self._marks.setdefault((row, int(y // LANE)), [])
            frame = f'x="{row * self.length - 8}" width="{self.length + 16}" height="{LANE * len(self.lanes)}"'
            window = f'viewBox="{row * self.length - 8} 0 {self.length + 16} {LANE * len(self.lanes)}"'
            self._wires[row].append(markup if len(rows) == 1 else f"<svg {frame} {window}>{markup}</svg>")

    def _shown_lanes(self, row: int) -> Sequence[int]:
        """After the first, a row does without its empty lanes, but for those that arrows may pass."""
        used = [lane for lane in range(len(self.lanes)) if (row, lane) in self._marks]
        if not row or not used:
            return range(len(self.lanes))
        return range(used[0], used[-1] + 1) if row in self._wires else used

    def _markup(self, row: int, lanes: Sequence[int], width: float, top: float) -> str:
        shift = self.left - row * self.length
        bands = []
        marks = []
        for place, lane in enumerate(lanes):
            band = svg.rect(Box(width / 2, top + self.y(place), width - 20, BAND), "shape", 7)
            name = svg.label(self.lanes[lane], 20, top + self.y(place) + 4, "label", LONGEST_NAME, 12)
            bands.append(f'<g class="item lane">{band}{name}</g>')
            marks.append(_moved("".join(self._marks.get((row, lane), ())), shift, top + LANE * (place - lane)))
        return "".join([*bands, *marks, _moved("".join(self._wires.get(row, ())), shift, top - LANE * lanes[0])])

    def drawing(self, end: float) -> svg.Drawing:
        """Of the strip up to `end`."""
        last = max((row for row, _ in self._marks), default=0)
        width = WIDEST if last else min(max(self.left + end + 20, NARROWEST), WIDEST)
        rows: dict[int, Sequence[int]] = {}
        for row in range(last, -1, -1):
            lanes = self._shown_lanes(row)
            if len(rows) > 1 and LANE * (len(lanes) + sum(map(len, rows.values()))) > TALLEST:
                break
            rows[row] = lanes
        parts: list[str] = []
        y = TOP
        for row in sorted(rows):
            if parts:
                parts.append(f'<path class="divider" d="M10 {y - BETWEEN / 2}H{width - 10}"/>')
            parts.append(self._markup(row, rows[row], width, y))
            y += LANE * len(rows[row]) + BETWEEN
        legend = [("", "Time goes on in the next row.")] if last else []
        if min(rows):
            legend.append(("", "The earliest steps are left out."))
        return svg.Drawing("".join(parts), width, y - BETWEEN + TOP, legend)


def _moved(markup: str, x: float, y: float) -> str:
    return f'<g transform="translate({x:.1f} {y:.1f})">{markup}</g>' if markup else ""
