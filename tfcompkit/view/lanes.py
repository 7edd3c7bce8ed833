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

MOST_LANES, MOST_OPS, MOST_SECTIONS = 40, 150, 8
PITCH, GAP, CHIP_HEIGHT = 42, 26, 22


class Lanes(Scene):
    """An op has a chip in the lane of each resource that it accesses. One of unknown effect has a chip in all."""

    def __init__(self, program: Program, focus: Sequence[int] = ()) -> None:
        super().__init__(program)
        self.layout, self.chips = Layout(0, 0, {}), dict[int, dict[int, Item]]()
        structure, log = self.structure, access_log(program)
        shown = where(has_peers(program) & ~structure.is_a(FETCH, YIELD)[log.op])
        regions, focused = region_of(program)[log.op[shown]], np.isin(structure.wrapped[log.op[shown]], focus)
        in_entry = structure.function[log.op[shown]] == program.graph.entry
        sections = list(dict.fromkeys(np.concatenate([regions[in_entry], regions]).tolist()))
        if focused.any() and sections.index(regions[focused][0]) >= MOST_SECTIONS:
            sections.insert(0, regions[focused][0])
        for region in sections[:MOST_SECTIONS]:
            self.section(shown[regions == region], shown[(regions == region) & focused])
        if len(sections) > MOST_SECTIONS or not sections:
            more = f"{counted(len(sections) - MOST_SECTIONS, 'more region')}: select an op to see its lanes"
            self.heading("more", more if sections else "No op here reads or writes a resource.")
        for item in self.items:
            if item.kind == "lane":
                box = self.layout.boxes[item.key]
                self.layout.boxes[item.key] = box._replace(x=self.layout.width / 2, width=self.layout.width)
        self.layout.frames = frozenset(item.key for item in self.items if item.kind != "chip")

    def heading(self, key: str, text: str) -> None:
        width = text_width(text, 13) + 20
        self.add(Item(f"heading:{key}", "heading", text))
        self.layout.boxes[f"heading:{key}"] = Box(width / 2, self.layout.height + 14, width, 22)
        self.layout.width, self.layout.height = max(self.layout.width, width), self.layout.height + 30

    def section(self, accesses: Ints, focused: Ints) -> None:
        program, log, lone = self.program, access_log(self.program), ops_of(self.program).is_self_dependent
        every = list(dict.fromkeys(log.resource[accesses].tolist()))
        chosen = set(list(dict.fromkeys([*log.resource[focused].tolist(), *sorted(every, key=bool)]))[:MOST_LANES])
        lanes = sorted(chosen)  # the unknown resource, then instances, then handles as they were introduced
        fitting = accesses[np.isin(log.resource[accesses], lanes)]
        start = (
            max(0, int(np.searchsorted(fitting, focused[0])) - MOST_OPS // 2)
            if len(focused) and len(fitting) > MOST_OPS
            else 0
        )
        writes: dict[int, dict[int, bool]] = {}
        for access in fitting[start : start + MOST_OPS].tolist():
            resource, op = int(log.resource[access]), int(self.structure.wrapped[log.op[access]])
            spread = [lane for lane in lanes if not lone[lane]] if resource == UNKNOWN else []
            writes.setdefault(op, {}).update(dict.fromkeys([resource, *spread], bool(log.writes[access])))
        reached, columns = dict.fromkeys(lanes, 0), dict[int, int]()
        for op, touched in writes.items():
            columns[op] = max(reached[lane] for lane in touched)
            reached.update(dict.fromkeys(touched, columns[op] + 1))
        ops, widths = {op: Op(program, op) for op in writes}, [0.0] * max(reached.values())
        for op, column in columns.items():
            widths[column] = max(widths[column], min(250, text_width(ops[op].name, 12) + 34))
        holder = Op(program, int(self.structure.parent[log.op[accesses[0]]]))
        is_body = holder.function is not None and holder.index in (
            holder.function.index,
            self.structure.body_graph[holder.function.index],
        )
        left_out = len(accesses) - len(fitting[start : start + MOST_OPS])
        title = (
            f"{holder.function}"
            + f", in {holder}" * (not is_body)
            + f" ({left_out:,} more accesses are not shown)" * bool(left_out)
        )
        self.heading(str(accesses[0]), title)
        names = {lane: resource_name(program, lane) for lane in lanes}
        lefts = np.cumsum(
            [min(280, max(text_width(name, 12) for name in names.values())) + 28, *(width + GAP for width in widths)]
        )
        middles = {lane: self.layout.height + PITCH * (n + 0.5) for n, lane in enumerate(lanes)}
        for lane, middle in middles.items():
            self.add(Item(f"lane:{accesses[0]}:{lane}", "lane", names[lane]))
            self.layout.boxes[self.items[-1].key] = Box(0, middle, 0, PITCH - 3)
        for op, touched in writes.items():
            for lane, is_write in touched.items():
                key, column = key_of(ops[op]), columns[op]
                self.add(
                    Item(f"{lane}:{key}", "chip", ops[op].name, "write" if is_write else "read", "", op, key), [op]
                )
                self.chips.setdefault(op, {})[lane] = self.items[-1]
                self.layout.boxes[f"{lane}:{key}"] = Box(
                    lefts[column] + widths[column] / 2, middles[lane] + 4, widths[column], CHIP_HEIGHT
                )
        self.layout.width, self.layout.height = (
            max(self.layout.width, lefts[-1] - GAP + 10),
            self.layout.height + PITCH * len(lanes) + 8,
        )

    def structure_links(self) -> list[Link]:
        return []

    def links(self, kind: str, before: Ints, after: Ints, state: str = "") -> list[Link]:
        links, both = [], np.isin(before, [*self.chips]) & np.isin(after, [*self.chips])
        for these, those in (
            (self.chips[a], self.chips[b]) for a, b in zip(before[both].tolist(), after[both].tolist())
        ):
            pairs = [(these[lane], those[lane]) for lane in these if lane in those]
            pairs.sort(key=lambda pair: "write" not in (pair[0].detail, pair[1].detail))
            source, target = pairs[0] if pairs else (next(iter(these.values())), next(iter(those.values())))
            links.append(Link(kind, source.key, target.key, (source.selects, target.selects), state))
            if pairs and source != target:
                self.layout.paths[links[-1][:3]] = self._along_lane(
                    self.layout.boxes[source.key], self.layout.boxes[target.key]
                )
        return links

    def _along_lane(self, source: Box, target: Box) -> list[Point]:
        """Straight to the next chip, or over those in between."""
        y, left, right = source.y, source.x + source.width / 2, target.x - target.width / 2
        if not any(box.y == y and source.x < box.x < target.x for box in self.layout.boxes.values()):
            return [(left, y), (left, y), (right - ARROW, y), (right - ARROW, y), (right, y)]
        top, left, right = y - CHIP_HEIGHT / 2, left - 16, right + 16
        high, end = top - 10, (right - ARROW * 0.7, top - ARROW * 0.7)
        rise = [(left, top), (left + 5, high), (left + 8, high), (left + 20, high)]
        return [
            *rise,
            (left + 20, high),
            (right - 20, high),
            (right - 20, high),
            (right - 12, high),
            (right - 8, high + 2),
            end,
            (right, top),
        ]
