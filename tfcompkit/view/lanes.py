"""The view of only the ops that have effects: a lane for each resource, with time running to the right."""

from collections.abc import Sequence

import numpy as np

from tfcompkit.explain.why import counted
from tfcompkit.ir.kernel import Ints, where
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
MOST_SECTIONS = 8
PITCH = 42
GAP = 26
CHIP_HEIGHT = 22
Touches = dict[Op, dict[int, bool]]  # by op and lane: whether it writes


class Lanes(Scene):
    """An op has a chip in the lane of each resource that it accesses. One of unknown effect has a chip in all."""

    def __init__(self, program: Program, focus: Sequence[int] = ()) -> None:
        super().__init__(program)
        self.layout = Layout(0, 0, {})
        self.chips: dict[int, dict[int, Item]] = {}  # by op and lane
        self._log = log = access_log(program)
        structure = self.structure
        shown = where(has_peers(program) & ~structure.is_a(FETCH, YIELD)[log.op])
        ops = log.op[shown]
        regions = region_of(program)[ops]
        focused = np.isin(structure.wrapped[ops], focus)
        in_entry = structure.function[ops] == program.graph.entry
        sections = list(dict.fromkeys(np.concatenate([regions[in_entry], regions]).tolist()))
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
        if len(focused) and len(shown) > MOST_OPS:
            shown = shown[max(0, int(np.searchsorted(shown, focused[0])) - MOST_OPS // 2) :]
        shown = shown[:MOST_OPS]
        self._heading(str(accesses[0]), self._title(accesses[0], len(accesses) - len(shown)))
        names = {lane: resource_name(self.program, lane) for lane in lanes}
        middles = {lane: self.layout.height + PITCH * (n + 0.5) for n, lane in enumerate(lanes)}
        for lane in lanes:
            key = f"lane:{accesses[0]}:{lane}"
            self.add(Item(key, "lane", names[lane]))
            self.layout.boxes[key] = Box(0, middles[lane], 0, PITCH - 3)
        left = min(280, max(text_width(name, 12) for name in names.values())) + 28
        self._add_chips(self._touches(shown, lanes), left, middles)
        self.layout.height += PITCH * len(lanes) + 8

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

    def _add_chips(self, touches: Touches, left: float, middles: dict[int, float]) -> None:
        """An op stands in the first column that is free in all its lanes."""
        free = dict.fromkeys(middles, 0)
        columns = {}
        for op, lanes in touches.items():
            columns[op] = max(free[lane] for lane in lanes)
            free.update(dict.fromkeys(lanes, columns[op] + 1))
        widths = [0.0] * max(free.values())
        for op, column in columns.items():
            widths[column] = max(widths[column], min(250, text_width(op.name, 12) + 34))
        lefts = np.cumsum([left, *(width + GAP for width in widths)])
        for op, column in columns.items():
            width = widths[column]
            for lane, writes in touches[op].items():
                key = f"{lane}:{key_of(op)}"
                chip = Item(key, "chip", op.name, "write" if writes else "read", "", op.index, key_of(op))
                self.add(chip, [op.index])
                self.chips.setdefault(op.index, {})[lane] = chip
                self.layout.boxes[key] = Box(lefts[column] + width / 2, middles[lane] + 4, width, CHIP_HEIGHT)
        self.layout.width = max(self.layout.width, lefts[-1] - GAP + 10)

    def structure_links(self) -> list[Link]:
        return []

    def links(self, kind: str, before: Ints, after: Ints, state: str = "") -> list[Link]:
        both = np.isin(before, [*self.chips]) & np.isin(after, [*self.chips])
        ends = zip(before[both].tolist(), after[both].tolist())
        return [self._between(kind, self.chips[first], self.chips[second], state) for first, second in ends]

    def _between(self, kind: str, these: dict[int, Item], those: dict[int, Item], state: str) -> Link:
        """In a lane that two ops share, and where one of them writes if there is such a lane."""
        pairs = [(these[lane], those[lane]) for lane in these if lane in those]
        pairs.sort(key=lambda pair: "write" not in (pair[0].detail, pair[1].detail))
        source, target = pairs[0] if pairs else (next(iter(these.values())), next(iter(those.values())))
        link = Link(kind, source.key, target.key, (source.selects, target.selects), state)
        if pairs and source != target:
            self.layout.paths[link.key] = self._along_lane(self.layout.boxes[source.key], self.layout.boxes[target.key])
        return link

    def _along_lane(self, source: Box, target: Box) -> list[Point]:
        """Straight to the next chip, or over those in between."""
        y = source.y
        if not any(box.y == y and source.x < box.x < target.x for box in self.layout.boxes.values()):
            return [*[(source.right, y)] * 2, *[(target.left - ARROW, y)] * 2, (target.left, y)]
        left = source.right - 16
        right = target.left + 16
        high = source.top - 10
        rise = [(left, source.top), (left + 5, high), (left + 8, high), (left + 20, high)]
        level = [(left + 20, high), (right - 20, high), (right - 20, high)]
        fall = [(right - 12, high), (right - 8, high + 2), (right - ARROW * 0.7, source.top - ARROW * 0.7)]
        return [*rise, *level, *fall, (right, source.top)]
