"""The view of only the ops that have effects: a lane for each resource, with time running to the right."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from tfcompkit.explain.why import counted
from tfcompkit.ir.arrays import Ints, filled, take, where
from tfcompkit.ir.op_types import FETCH, YIELD
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.effects.accesses import UNKNOWN
from tfcompkit.systems.effects.resources import resource_name
from tfcompkit.systems.effects.rule import access_log, has_peers, ops_of, region_of
from tfcompkit.view.geometry import ARROW, Box, Point, text_width
from tfcompkit.view.layout import Layout
from tfcompkit.view.scene import Item, Link, Scene, key_of

MOST_LANES = 40
MOST_OPS = 150
MOST_CHIPS = 400
MOST_SECTIONS = 8
MOST_STACKED = 8
PITCH = 28  # of the chips in a stack
INSET = 6.5  # of a chip from the edge of its lane
GAP = 30
CHIP_HEIGHT = 22
Touches = dict[Op, dict[int, bool]]  # by op and lane: whether it writes


class Lanes(Scene):
    """An op has a chip in the lane of each resource that it accesses. One of unknown effect has a chip in all."""

    def __init__(self, program: Program, focus: Sequence[int] = (), idle: Sequence[int] = ()) -> None:
        """The functions in `idle` come last."""
        super().__init__(program)
        self.layout = Layout(0, 0, {})
        self.chips: dict[int, dict[int, Item]] = {}  # by op and lane
        self._log = log = access_log(program)
        structure = self.structure
        shown = where(has_peers(program) & ~structure.is_a(FETCH, YIELD)[log.op])
        ops = log.op[shown]
        regions = region_of(program)[ops]
        focused = np.isin(structure.wrapped[ops], focus)
        starts = where(np.diff(regions, prepend=-1) != 0)  # the log goes region by region
        functions = structure.function[ops[starts]]
        ranked = np.concatenate([starts[functions == program.graph.entry], starts[~np.isin(functions, idle)], starts])
        sections = list(dict.fromkeys(regions[ranked].tolist()))
        if focused.any() and sections.index(regions[focused][0]) >= MOST_SECTIONS:
            sections.insert(0, regions[focused][0])
        for region in sections[:MOST_SECTIONS]:
            self._section(shown[regions == region], shown[(regions == region) & focused])
        if len(sections) > MOST_SECTIONS or not sections:
            more = f"{counted(len(sections) - MOST_SECTIONS, 'more region')}: select an op to see its lanes"
            self._heading("more", more if sections else "No op here reads or writes a resource.")
        for item in self.items:
            if item.kind == "lane":
                box = self.layout.boxes[item.key]
                self.layout.boxes[item.key] = box._replace(x=self.layout.width / 2, width=self.layout.width)
        self.layout.frames = frozenset(item.key for item in self.items if item.kind != "chip")

    def _heading(self, key: str, text: str) -> None:
        width = text_width(text, 13) + 20
        self.add(Item(f"heading:{key}", "heading", text))
        self.layout.boxes[f"heading:{key}"] = Box(width / 2, self.layout.height + 14, width, 22)
        self.layout.width = max(self.layout.width, width)
        self.layout.height += 30

    def _section(self, accesses: Ints, focused: Ints) -> None:
        """The lanes of one region: the unknown resource, then instances, then handles as they were introduced."""
        resources = self._log.resource
        wanted = dict.fromkeys([*resources[focused].tolist(), *sorted(resources[accesses].tolist(), key=bool)])
        lanes = sorted(list(wanted)[:MOST_LANES])
        shown = accesses[np.isin(resources[accesses], lanes)]
        shown = _around(focused, shown, filled(len(shown), 1), MOST_OPS)
        shown = _around(focused, shown, np.where(resources[shown] == UNKNOWN, len(lanes), 1), MOST_CHIPS)
        self._heading(str(accesses[0]), self._title(accesses[0], len(accesses) - len(shown)))
        names = {lane: resource_name(self.program, lane) for lane in lanes}
        touches = self._touches(shown, lanes)
        columns = _columns(touches)
        stacks = Counter((lane, columns[op]) for op in touches for lane in touches[op])
        bands = {}
        for lane in lanes:
            deepest = max((size for (own, _), size in stacks.items() if own == lane), default=1)
            height = 2 * INSET + CHIP_HEIGHT + PITCH * (deepest - 1)
            key = f"lane:{accesses[0]}:{lane}"
            self.add(Item(key, "lane", names[lane]))
            bands[lane] = self.layout.boxes[key] = Box(0, self.layout.height + height / 2, 0, height)
            self.layout.height += height + 3
        self.layout.height += 8
        left = min(280, max(text_width(name, 12) for name in names.values())) + 28
        self._add_chips(touches, columns, left, bands)

    def _title(self, access: int, left_out: int) -> str:
        holder = Op(self.program, int(self.structure.parent[self._log.op[access]]))
        function = holder.function
        is_body = function and holder.index in (function.index, self.structure.body_graph[function.index])
        title = f"{function}" if is_body else f"{function}, in {holder}"
        return f"{title} ({left_out:,} more accesses are not shown)" if left_out else title

    def _touches(self, accesses: Ints, lanes: Sequence[int]) -> Touches:
        is_self_dependent = ops_of(self.program).is_self_dependent
        touches: Touches = {}
        for access in accesses.tolist():
            op = Op(self.program, int(self.structure.wrapped[self._log.op[access]]))
            touched = [int(self._log.resource[access])]
            if touched == [UNKNOWN]:
                touched += [lane for lane in lanes if not is_self_dependent[lane]]
            touches.setdefault(op, {}).update(dict.fromkeys(touched, bool(self._log.writes[access])))
        return touches

    def _add_chips(self, touches: Touches, columns: dict[Op, int], left: float, bands: dict[int, Box]) -> None:
        """A write is as high as its lane, so that each read's edge runs level to it."""
        stacked = Counter[tuple[int, int]]()
        widths = [0.0] * (max(columns.values()) + 1)
        for op, column in columns.items():
            widths[column] = max(widths[column], min(250, text_width(op.name, 12) + 34))
        lefts = np.cumsum([left, *(width + GAP for width in widths)])
        for op, column in columns.items():
            width = widths[column]
            selects = key_of(op)
            for lane, writes in touches[op].items():
                key = f"{lane}:{selects}"
                chip = Item(key, "chip", op.name, "write" if writes else "read", "", op.index, selects)
                self.add(chip, [op.index])
                self.chips.setdefault(op.index, {})[lane] = chip
                top = bands[lane].top + INSET + PITCH * stacked[lane, column]
                height = bands[lane].height - 2 * INSET if writes else CHIP_HEIGHT
                self.layout.boxes[key] = Box(lefts[column] + width / 2, top + height / 2, width, height)
                stacked[lane, column] += 1
        self.layout.width = max(self.layout.width, lefts[-1] - GAP + 10)

    def structure_links(self) -> list[Link]:
        return []

    def links(self, kind: str, before: Ints, after: Ints, state: str = "") -> list[Link]:
        has_chip = np.zeros(len(self.structure), bool)
        has_chip[[*self.chips]] = True
        both = take(has_chip, before) & take(has_chip, after)
        ends = zip(before[both].tolist(), after[both].tolist())
        return [self._between(kind, self.chips[first], self.chips[second], state) for first, second in ends]

    def _between(self, kind: str, these: dict[int, Item], those: dict[int, Item], state: str) -> Link:
        """In a lane that two ops share, and where one of them writes if there is such a lane."""
        pairs = [(these[lane], those[lane]) for lane in these if lane in those]
        pairs.sort(key=lambda pair: "write" not in (pair[0].detail, pair[1].detail))
        source, target = pairs[0] if pairs else (next(iter(these.values())), next(iter(those.values())))
        link = Link(kind, source.key, target.key, (source.selects, target.selects), state)
        boxes = self.layout.boxes
        if pairs and (path := self._along_lane(boxes[source.key], boxes[target.key])):
            self.layout.paths[link.key] = path
        return link

    def _along_lane(self, source: Box, target: Box) -> list[Point]:
        """Straight along the lane. Empty if a chip is in the way."""
        y = min(source, target, key=lambda box: box.height).y
        chips = (box for key, box in self.layout.boxes.items() if key not in self.layout.frames)
        is_blocked = any(source.x < box.x < target.x and abs(box.y - y) < box.height / 2 for box in chips)
        if is_blocked or source.x >= target.x:
            return []
        return [*[(source.right, y)] * 2, *[(target.left - ARROW, y)] * 2, (target.left, y)]


def _around(focused: Ints, accesses: Ints, sizes: Ints, room: int) -> Ints:
    """As many accesses of these sizes as there is room for: those around the first focused one, or else the first."""
    ends = np.cumsum(sizes)
    start = 0
    if len(focused) and ends[-1] > room:
        start = max(0, sizes[accesses < focused[0]].sum() - room // 2)
    return accesses[(ends - sizes >= start) & (ends <= start + room)]


def _columns(touches: Touches) -> dict[Op, int]:
    """An op stands after those that it conflicts with. Reads do not conflict, so they are stacked in one column."""
    after_write = Counter[int]()  # by lane
    after_all = Counter[int]()
    stacked = Counter[tuple[int, int]]()
    columns = {}
    for op, lanes in touches.items():
        column = max(after_all[lane] if writes else after_write[lane] for lane, writes in lanes.items())
        while any(stacked[lane, column] == MOST_STACKED for lane in lanes):
            column += 1
        columns[op] = column
        for lane, writes in lanes.items():
            stacked[lane, column] += 1
            after_all[lane] = max(after_all[lane], column + 1)
            if writes:
                after_write[lane] = column + 1
    return columns
