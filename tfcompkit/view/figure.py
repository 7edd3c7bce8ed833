"""A scene with everything laid over it: the analyses' marks and edges, what changed, and what is selected."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise, product
from typing import Any

import numpy as np

from tfcompkit.explain.marks import Regions
from tfcompkit.explain.stages import Stages
from tfcompkit.explain.why import Why, counted
from tfcompkit.ir.hlo.program import Position
from tfcompkit.ir.kernel import Flags, Ints
from tfcompkit.ir.op_types import SCAFFOLDING
from tfcompkit.ir.views import Op, Value
from tfcompkit.view.comparison import Comparison
from tfcompkit.view.lanes import Lanes
from tfcompkit.view.layout import Layout, lay_out
from tfcompkit.view.lens import Lens, Results
from tfcompkit.view.scene import Link, Scene, key_of, plain

STRUCTURE = ("data", "token", "control", "call")


@dataclass
class Figure:
    scene: Scene
    caption: str = ""
    links: list[Link] = field(default_factory=list)
    styles: dict[str, list[str]] = field(default_factory=dict)  # by item
    notes: dict[str, str] = field(default_factory=dict)
    port_styles: dict[tuple[str, int], list[str]] = field(default_factory=dict)  # by item and port
    shades: dict[str, tuple[int, int, str]] = field(default_factory=dict)  # by item: its region, a hue, and its words
    shade_words: dict[int, str] = field(default_factory=dict)  # by hue, for the legend

    def __post_init__(self) -> None:
        self.links = self.scene.structure_links()
        structure, place = self.scene.structure, self.scene.place[:-1]
        self._work = ~structure.is_a(*SCAFFOLDING) & (place >= 0)
        self._sizes = np.bincount(place[self._work], minlength=len(self.scene.items))
        self.notes = {
            item.key: counted(size, "op")
            for item, size in zip(self.scene.items, self._sizes.tolist())
            if item.kind == "folded"
        }

    def mark(self, style: str, flags: Flags, words: str = "") -> None:
        """A folded group takes a mark that all its ops have. With `words` it also says how many have it."""
        rows = len(self._work)
        counts = np.bincount(self.scene.place[:-1][self._work & flags[:rows]], minlength=len(self._sizes))
        for item, count, size in zip(self.scene.items, counts.tolist(), self._sizes.tolist()):
            node = rows + item.value if item.value >= 0 else item.op
            if item.kind == "folded" and words and 0 < count < size:
                self.notes[item.key] += f", {count:,} {words}"
            elif (item.kind == "folded" and count) or (0 <= node < len(flags) and flags[node]):
                self.styles.setdefault(item.key, []).append(style)

    def mark_ops(self, style: str, nodes: Ints) -> None:
        flags = np.zeros(len(self.scene.structure) + len(self.scene.structure.value_type), bool)
        flags[nodes] = True
        self.mark(style, flags)

    def show(self, results: Results) -> "Figure":
        for lens, result in results:
            for style, (before, after) in lens.edges(result).items():
                self._add_links(self.scene.links(style, before, after))
            for style, flags in lens.marks(result).items():
                self.mark(style, flags, style * (style in ("pruned", "constant", "invalid")))
            self._annotate(lens, result)
            self._shade(lens.regions(result))
        return self

    def _shade(self, regions: Regions | None, hidden: Flags | None = None) -> None:
        for item in self.scene.items if regions else ():
            node = len(self._work) + item.value if item.value >= 0 else item.op
            is_box = item.kind in ("op", "small", "argument") and not (
                hidden is not None and item.value < 0 and hidden[node]
            )
            if regions and is_box and node < len(regions.kind) and (kind := int(regions.kind[node])):
                self.shades[item.key] = int(regions.region[node]), kind, regions.names[kind]
                self.shade_words |= dict(entry for entry in regions.legend if entry[0] == kind)

    def _add_links(self, links: Sequence[Link]) -> None:
        """A domain is a mark on an edge that is there. An order is drawn only where tokens do not show it."""
        crossing = {link[1:3] for link in links if link.kind == "domain"}
        self.links = [
            link._replace(state="domain") if link[1:3] in crossing and link.kind in ("data", "token") else link
            for link in self.links
        ]
        self.links += [link for link in links if link.kind != "domain" and not self._is_evident(link)]

    def _is_evident(self, link: Link) -> bool:
        reached, size = {link.source}, 0
        while link.kind == "order" and size < (size := len(reached)):
            steps = [step for step in self.links if step.source in reached and step.kind in STRUCTURE]
            reached |= {step.target for step in steps if step.kind != "data" or step[1:3] == link[1:3]}
        return link.kind == "order" and link.target in reached

    def _annotate(self, lens: Lens[Any], result: Any) -> None:
        for item in self.scene.items:
            if item.kind == "op" and (note := lens.note(result, Op(self.scene.program, item.op))):
                self.notes.setdefault(item.key, note)

    def show_stage(self, lens: Lens[Any], result: Any, stages: Stages, number: int) -> "Figure":
        """Only what the analysis has found by this stage."""
        structure, seen = self.scene.structure, np.zeros(len(self.scene.structure), bool)
        seen[stages._ops[: number + 1]] = True
        for style, (before, after) in lens.edges(result).items():
            self.links += self.scene.links(style, before[seen[after]], after[seen[after]])
        for style, flags in {**lens.marks(result), **stages._marks(number)}.items():
            self.mark(style, flags)
        reached = np.append(0, np.cumsum(seen))
        waiting = (reached[structure.rows + 1] == reached[structure.first]) & ~seen[structure.parent]
        for flags in stages._marks(number).values():
            waiting &= ~flags[: len(waiting)]
        self.mark("waiting", waiting, "to come")
        self.mark_ops("current", stages._ops[number : number + 1])
        self._annotate(lens, result)
        if regions := lens.regions(result):
            to_come = np.isin(structure.rows, stages._ops[number + 1 :])
            self._shade(regions, to_come)
            for item in self.scene.items:
                if item.kind == "op" and to_come[item.op]:
                    self.notes.pop(item.key, None)
        return self

    def show_changes(self, comparison: Comparison, *, gains: bool, losses: bool) -> None:
        """On the earlier program only losses make sense. On the later, a lost edge is drawn as a ghost."""
        is_later = gains
        for change in comparison._changes:
            if not (gains if change.gained else losses):
                continue
            rows = [
                ops if change.gained or not is_later else comparison._forward[ops]
                for ops in change[2:]
                if ops is not None
            ]
            rows = [ops[np.all([other >= 0 for other in rows], axis=0)] for ops in rows]
            if change.targets is not None and change.style == "data" and gains != losses:
                twins = comparison._backward if gains else comparison._forward  # an op's own mark covers its edges
                rows = [ops[(twins[rows[0]] >= 0) & (twins[rows[1]] >= 0)] for ops in rows]
            if change.targets is None:
                self.mark_ops({"op": change.word}.get(change.style, "changed"), rows[0])
                continue
            present = {link[:3]: place for place, link in enumerate(self.links)}
            for link in self.scene.links(change.style, rows[0], rows[1], "gained" if change.gained else "lost"):
                if link[:3] not in present and change.style not in ("data", "domain") and not self._is_evident(link):
                    self.links.append(link)
                elif link[:3] in present and (change.gained or not is_later):
                    old = self.links[present[link[:3]]]
                    self.links[present[link[:3]]] = link._replace(state=f"{link.state} {old.state}".strip())

    def _style(self, thing: Op, style: str) -> None:
        """A position inside a tuple is shown on the port of its outermost element."""
        if (item := self.scene.item_of(thing)) and isinstance(thing, Position) and thing.path and item.ports:
            self.port_styles.setdefault((item.key, min(thing.path[0], len(item.ports) - 1)), []).append(style)
        elif item:
            self.styles.setdefault(item.key, []).append(style)

    def light(self, selection: Sequence[Op | Value], whys: Sequence[Why], results: Results = ()) -> None:
        """Ring the selection, and light the ops and edges along its explanations."""
        related = [pair for lens, result in results for pair in lens.related(result, selection).items()][:2]
        for style, things in [*related, ("selected", [thing for thing in selection if isinstance(thing, Position)])]:
            for thing in things if sum(len(things) for _, things in related) > 1 or style == "selected" else ():
                self._style(thing, style)
        selection = [thing for thing in selection if not isinstance(thing, Position)]
        chosen, keys = [key_of(thing) for thing in selection], set[str]()
        on_path = {
            (kind, pair) for kind in ("effect", "order", "channel", "race", *STRUCTURE) for pair in pairwise(chosen)
        }
        for why in whys:
            path = [key_of(plain(op)) for op in why.path]
            pairs = [*pairwise(path), *((key, path[-1]) for key in path[:-1] if len(selection) == 1)]
            on_path.update(product((*STRUCTURE, *["effect"] * (why.analysis == "effects")), pairs))
            keys.update(path * (why.analysis not in ("dataflow", "buffers")))  # those have marks of their own
            for call, argument in pairwise(why.path):  # the graph has no edge from a call to its callee's argument
                ends = [item.key for thing in (call, argument) if (item := self.scene.item_of(thing))]
                if isinstance(argument, Value) and len({*ends}) == 2:
                    self.links.append(Link("call", ends[0], ends[1], (key_of(call), key_of(argument)), "passing"))
        hiding = [item.key for thing in selection if (item := self.scene.item_of(thing))]
        for item in self.scene.items:
            if item.selects in chosen or item.key in hiding or item.selects in keys:
                self.styles.setdefault(item.key, []).append(
                    "selected" if item.selects in chosen or item.key in hiding else "lit"
                )
        self.links = [
            link._replace(state=f"{link.state} lit".strip()) if (link.kind, link.ends) in on_path else link
            for link in self.links
        ]


class Layouts:
    """Remembers layouts, so that nothing moves unless the graph's shape leaves no choice."""

    def __init__(self) -> None:
        self._known: dict[object, Layout] = {}
        self._last: tuple[frozenset[object], Layout] | None = None

    def start_afresh(self) -> None:
        """The next figure is another view, which should not be fitted into the last one's layout."""
        self._last = None

    def of(self, figure: Figure, twin: Figure | None = None) -> Layout:
        """A `twin` is to be drawn in the same layout if it can, so room is left for its edges and notes."""
        if isinstance(figure.scene, Lanes):
            return figure.scene.layout
        boxes: frozenset[object] = frozenset(
            (item.key, item.kind, item.parent, len(item.ports), len(item.detail) // 8) for item in figure.scene.items
        )
        fixed = [
            link for link in figure.links if link.kind in STRUCTURE and not {"lost", "passing"} & {*link.state.split()}
        ]
        shape = boxes, frozenset(link[:3] for link in fixed)
        if shape not in self._known:
            if self._last and boxes <= self._last[0] and all(_runs_down(self._last[1], link) for link in fixed):
                return self._last[1]
            keys = {item.key for item in figure.scene.items}
            links = [*figure.links, *(link for link in (twin or figure).links if {link.source, link.target} <= keys)]
            notes = {key: max(figure.notes.get(key, ""), (twin or figure).notes.get(key, ""), key=len) for key in keys}
            self._known = dict([*self._known.items()][-30:]) | {shape: lay_out(figure.scene.items, links, notes)}
        self._last = boxes, self._known[shape]
        return self._known[shape]


def _runs_down(layout: Layout, link: Link) -> bool:
    return link[:3] in layout.paths or link.kind == "call" or layout.boxes[link.source].y < layout.boxes[link.target].y
