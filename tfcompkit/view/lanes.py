"""The view of only the ops that have effects: a lane for each resource, with time running to the right."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from tfcompkit.explain.why import counted
from tfcompkit.ir.arrays import Flags, Ints, filled, ints, take, where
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
NEVER = 2**31 - 1  # the turn of an access that is not to be shown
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
        self._boxes_in_lane = defaultdict[int, list[Box]](list)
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
        lanes = self._lanes(accesses, focused)
        shown = self._excerpt(accesses[np.isin(resources[accesses], lanes)], focused, len(lanes))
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

    def _lanes(self, accesses: Ints, focused: Ints) -> list[int]:
        """If there are too many, those that are only read give way, since no edge runs in them."""
        resources = self._log.resource[accesses]
        written = resources[self._log.writes[accesses]]
        wanted = np.concatenate([self._log.resource[focused], resources[resources == UNKNOWN], written, resources])
        return sorted(list(dict.fromkeys(wanted.tolist()))[:MOST_LANES])

    def _excerpt(self, accesses: Ints, focused: Ints, lanes: int) -> Ints:
        """The lanes take turns at the room, each with its next most wanted access. An op's accesses stay together."""
        resources = self._log.resource[accesses]
        if len(accesses) <= MOST_OPS and _chips(resources, lanes).sum() <= MOST_CHIPS:
            return accesses
        is_focused = np.isin(accesses, focused)
        turns = filled(len(accesses))
        for lane in np.unique(resources):
            own = resources == lane
            turns[own] = _turns(self._log.writes[accesses[own]], is_focused[own])
        _, op_numbers = np.unique(self._log.op[accesses], return_inverse=True)
        turn_of_op = filled(len(accesses), NEVER)
        np.minimum.at(turn_of_op, op_numbers, turns)
        turns = turn_of_op[op_numbers]
        order = np.lexsort((turns, ~is_focused))[:MOST_OPS]
        fits = np.cumsum(_chips(resources[order], lanes)) <= MOST_CHIPS
        return np.sort(accesses[order[fits & (turns[order] != NEVER)]])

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
                self._boxes_in_lane[lane].append(self.layout.boxes[key])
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
        shared = [lane for lane in these if lane in those]
        shared.sort(key=lambda lane: "write" not in (these[lane].detail, those[lane].detail))
        source = these[shared[0]] if shared else next(iter(these.values()))
        target = those[shared[0]] if shared else next(iter(those.values()))
        link = Link(kind, source.key, target.key, (source.selects, target.selects), state)
        boxes = self.layout.boxes
        if shared and (path := _along_lane(boxes[source.key], boxes[target.key], self._boxes_in_lane[shared[0]])):
            self.layout.paths[link.key] = path
        return link


def _along_lane(source: Box, target: Box, chips: Sequence[Box]) -> list[Point]:
    """Straight along the lane. Empty if a chip is in the way."""
    y = min(source, target, key=lambda box: box.height).y
    is_blocked = any(source.x < box.x < target.x and abs(box.y - y) < box.height / 2 for box in chips)
    if is_blocked or source.x >= target.x:
        return []
    return [*[(source.right, y)] * 2, *[(target.left - ARROW, y)] * 2, (target.left, y)]


def _chips(resources: Ints, lanes: int) -> Ints:
    """How many each access takes at most."""
    return ints(np.where(resources == UNKNOWN, lanes, 1))


def _turns(writes: Flags, is_focused: Flags) -> Ints:
    """How soon each access of a lane is wanted: outwards from the focus, or else from the first write.

    The writes on either side of the focus come next to it, however far off they are, since its edges go to them.
    Of a run of reads only the last are wanted: with the focus they fill one stack, so their edges run straight.
    """
    places = np.arange(len(writes))
    written = where(writes)
    centre = np.argmax(is_focused if is_focused.any() else writes)
    next_write = np.append(written, len(writes))[np.searchsorted(written, places)]
    wanted = where((next_write - places < MOST_STACKED) | is_focused)
    turns = filled(len(writes), NEVER)
    turns[wanted] = abs(np.arange(len(wanted)) - np.searchsorted(wanted, centre))
    if is_focused.any():
        turns[written[written < centre][-1:]] = 0
        turns[written[written > centre][:1]] = 0
    return turns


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
