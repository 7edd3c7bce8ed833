"""A scene with everything laid over it: the analyses' marks and edges, what changed, and what is selected."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise, product

import numpy as np

from tfcompkit.explain.marks import Regions
from tfcompkit.explain.result import Result, Thing
from tfcompkit.explain.stages import Stages
from tfcompkit.explain.why import Why, counted
from tfcompkit.ir.arrays import Flags, Ints, ints, take, where
from tfcompkit.ir.hlo.program import Position
from tfcompkit.ir.views import Op, Value
from tfcompkit.view.analyses import marks_of, title_of
from tfcompkit.view.comparison import Change, Comparison
from tfcompkit.view.geometry import has_room, wrapped
from tfcompkit.view.lanes import Lanes
from tfcompkit.view.layout import Layout, lay_out
from tfcompkit.view.scene import Item, Link, Scene, found_by_key, key_of, plain
from tfcompkit.view.styles import EDGES, MARKS, STRUCTURE

TALLIES = {"pruned": "pruned", "constant": "constant", "invalid": "invalid", "waiting": "to come"}  # on a folded group


class Figure:
    def __init__(self, scene: Scene, caption: str = "") -> None:
        self.scene = scene
        self.caption = caption
        self.links = scene.structure_links()
        self.styles = defaultdict[str, list[str]](list)  # by item
        self.port_styles = defaultdict[tuple[str, int], list[str]](list)  # by item and port
        self.shades: dict[str, tuple[int, int, str]] = {}  # by item: its region, a hue, and its words
        self.shade_words: dict[int, str] = {}  # by hue, for the legend
        self.own_words = defaultdict[str, list[str]](list)  # by style: the users' own styles that it stands for
        self.noted_by: list[Result] = []  # the analyses that have a line in some box
        self.picks: dict[str, int] = {}  # by item: the step of a run that a click on it takes
        self._rows = scene.program.graph.size
        self._shown = where(scene.program.graph.is_node & (scene.place[:-1] >= 0))  # in a box, or folded into one
        self._sizes = self._counts(np.ones(self._rows, bool))
        folded = [(item, size) for item, size in zip(scene.items, self._sizes) if item.kind == "folded"]
        self.notes = {item.key: counted(size, "op") for item, size in folded}

    def _counts(self, flags: Flags) -> list[int]:
        """Per item: how many of its ops are flagged."""
        flagged = self._shown[take(flags, self._shown)]
        return np.bincount(take(self.scene.place, flagged), minlength=len(self.scene.items)).tolist()

    def _node(self, item: Item) -> int:
        """Its place in a mark."""
        return self._rows + item.value if item.value >= 0 else item.op

    def _drawn_as(self, style: str, is_edge: bool) -> str:
        """A style that has no look of its own takes a common one, and the legend names it."""
        if style in (EDGES if is_edge else MARKS):
            return style
        common = "related" if is_edge else "found"
        self.own_words[common].append(style)
        return common

    def mark(self, style: str, flags: Flags) -> None:
        """A folded group takes a mark that any of its ops has, or for some styles says how many have it."""
        for item, count, size in zip(self.scene.items, self._counts(flags), self._sizes):
            node = self._node(item)
            if item.kind == "folded" and style in TALLIES and 0 < count < size:
                self.notes[item.key] += f", {count:,} {TALLIES[style]}"
            elif (item.kind == "folded" and count) or (0 <= node < len(flags) and flags[node]):
                self.styles[item.key].append(style)

    def mark_ops(self, style: str, nodes: Ints) -> None:
        flags = np.zeros(self._rows + len(self.scene.structure.value_type), bool)
        flags[nodes] = True
        self.mark(style, flags)

    def show(self, results: Sequence[Result]) -> "Figure":
        for result in results:
            marks = marks_of(result)
            for style, (before, after) in marks.edges.items():
                self._add_edges(style, before, after)
            for style, flags in marks.ops.items():
                self.mark(self._drawn_as(style, is_edge=False), flags)
            if "found" in marks.ops:
                self.own_words["found"].append(f"found by {title_of(result)}")
        for result in results:  # after the marks, whose tallies end the first line of a folded group
            self._annotate(result, marks_of(result).regions, np.zeros(self._rows, bool))
        return self

    def _add_edges(self, style: str, before: Ints, after: Ints) -> None:
        """A domain is a mark on an edge that is there."""
        links = self.scene.links(self._drawn_as(style, is_edge=True), before, after)
        if style != "domain":
            self.links += [link for link in links if not self._is_evident(link)]
            return
        crossing = {link.pair for link in links}
        for place, link in enumerate(self.links):
            if link.pair in crossing and link.kind in ("data", "token"):
                self.links[place] = link._replace(state="domain")

    def _is_evident(self, link: Link) -> bool:
        """An order is drawn only where tokens do not show it."""
        if link.kind != "order":
            return False
        steps = [step for step in self.links if step.kind in STRUCTURE]
        steps = [step for step in steps if step.kind != "data" or step.pair == link.pair]
        reached = {link.source}
        while new := {step.target for step in steps if step.source in reached} - reached:
            reached |= new
        return link.target in reached

    def _note(self, result: Result, item: Item) -> str:
        program = self.scene.program
        if item.kind in ("op", "small"):
            return result.note(Op(program, item.op))
        if item.kind == "argument" and item.value >= 0:
            return result.argument_note(Value(program, item.value))
        if item.kind != "folded" or not result.notes_results:
            return ""
        outputs = [link.ends[0] for link in self.links if link.kind == "data" and link.source == item.key]
        givers = [op for op in (found_by_key(program, key) for key in outputs) if isinstance(op, Op)]
        note = result.note(max(givers, key=lambda op: op.index)) if givers else ""
        return note and f"gives {note}"

    def _annotate(self, result: Result, regions: Regions | None, to_come: Flags) -> None:
        """Notes and shades, except on the ops that are still to come."""
        for item in self.scene.items:
            if item.op >= 0 and to_come[item.op]:
                continue
            if note := wrapped(self._note(result, item)):
                lines = [*self.notes.get(item.key, "").splitlines(), *note.splitlines()]
                self.notes[item.key] = "\n".join(dict.fromkeys(lines))
                self.noted_by.append(result)
            if item.kind not in ("op", "small", "argument"):
                continue
            node = self._node(item)
            if regions and 0 <= node < len(regions.kind) and regions.kind[node]:
                kind = int(regions.kind[node])
                self.shades[item.key] = int(regions.region[node]), kind, regions.names[kind]
                self.shade_words |= {hue: words for hue, words in regions.legend if hue == kind}

    def show_stage(self, result: Result, stages: Stages, number: int) -> "Figure":
        """Only what the analysis has found by this stage."""
        structure = self.scene.structure
        marks = marks_of(result)
        so_far = stages.marks(number)
        seen = np.isin(structure.rows, stages.rows[: number + 1])
        for style, (before, after) in marks.edges.items():
            self._add_edges(style, before[seen[after]], after[seen[after]])
        for style, flags in {**marks.ops, **so_far}.items():
            self.mark(self._drawn_as(style, is_edge=False), flags)
        seen_before = np.append(0, np.cumsum(seen))
        holds_none = seen_before[structure.rows + 1] == seen_before[structure.first]
        waiting = holds_none & ~seen[structure.parent]
        for flags in so_far.values():
            waiting &= ~flags[: self._rows]
        self.mark("waiting", waiting)
        self.mark_ops("current", stages.rows[number : number + 1])
        to_come = stages.rows[number + 1 :] if marks.regions else ints([])
        self._annotate(result, marks.regions, np.isin(structure.rows, to_come))
        return self

    def show_changes(self, comparison: Comparison, *, gains: bool, losses: bool) -> None:
        """On the earlier program only losses make sense. On the later, a lost edge is drawn as a ghost."""
        for change in comparison.changes:
            if not (gains if change.gained else losses):
                continue
            is_ghost = gains and not change.gained
            ends = np.stack(change.columns)
            if is_ghost:
                ends = comparison.forward[ends]
                ends = ends[:, (ends >= 0).all(axis=0)]
            if change.targets is None:
                self.mark_ops(change.word if change.style == "op" else "changed", ends[0])
                continue
            if change.style == "data" and gains != losses:  # an added or removed op's own mark covers its edges
                twins = comparison.backward if gains else comparison.forward
                ends = ends[:, (twins[ends] >= 0).all(axis=0)]
            self._show_changed_edges(change, ends[0], ends[1], is_ghost)

    def _show_changed_edges(self, change: Change, before: Ints, after: Ints, is_ghost: bool) -> None:
        present = {link.key: place for place, link in enumerate(self.links)}
        style = self._drawn_as(change.style, is_edge=True)
        for link in self.scene.links(style, before, after, "gained" if change.gained else "lost"):
            place = present.get(link.key)
            if place is None and style not in ("data", "domain") and not self._is_evident(link):
                self.links.append(link)
            elif place is not None and not is_ghost:
                self.links[place] = link.also(self.links[place].state)

    def _style(self, thing: Op, style: str) -> None:
        """A position inside a tuple is shown on the port of its outermost element."""
        item = self.scene.item_of(thing)
        if item and item.ports and isinstance(thing, Position) and thing.path:
            self.port_styles[item.key, min(thing.path[0], len(item.ports) - 1)].append(style)
        elif item:
            self.styles[item.key].append(style)

    def light(self, selection: Sequence[Thing], whys: Sequence[Why] = (), results: Sequence[Result] = ()) -> None:
        """Ring the selection, and light the ops and edges along its explanations."""
        related = next(filter(None, (result.related(selection) for result in results if selection)), {})
        if sum(map(len, related.values())) > 1:  # not just the selection itself
            for style, ops in related.items():
                for op in ops:
                    self._style(op, self._drawn_as(style, is_edge=False))
        for thing in selection:
            if isinstance(thing, Position):
                self._style(thing, "selected")
        selection = [thing for thing in selection if not isinstance(thing, Position)]
        selected = [key_of(thing) for thing in selection]
        lit_edges = set[object](product(EDGES, pairwise(selected)))
        lit_ops = set[str | None]()
        for why in whys:
            path = [key_of(plain(op)) if self.scene.item_of(op) else None for op in why.path]  # it may be very long
            pairs = set(pairwise(path))
            if len(selection) == 1:
                pairs.update((key, path[-1]) for key in path[:-1])
            name = getattr(why.analysis, "name", why.analysis)
            lit_edges.update(product([*STRUCTURE, "effect" if name == "effects" else "related"], pairs))
            if name not in ("dataflow", "buffers"):  # those have marks of their own
                lit_ops.update(path)
            self._link_arguments(why)
        holders = [self.scene.item_of(thing) for thing in selection]
        for item in self.scene.items:
            if item.selects in selected or item in holders:
                self.styles[item.key].append("selected")
            elif item.selects in lit_ops:
                self.styles[item.key].append("lit")
        self.links = [link.also("lit") if (link.kind, link.ends) in lit_edges else link for link in self.links]

    def _link_arguments(self, why: Why) -> None:
        """The graph has no edge from a call to its callee's argument."""
        for call, argument in pairwise(why.path):
            if not isinstance(argument, Value):
                continue
            source = self.scene.item_of(call)
            target = self.scene.item_of(argument)
            if source and target and source != target:
                self.links.append(Link("call", source.key, target.key, (key_of(call), key_of(argument)), "passing"))


Placed = tuple[Figure, Layout]


class Layouts:
    """Remembers layouts, so that nothing moves unless the graph's shape leaves no choice."""

    def __init__(self) -> None:
        self._known: dict[object, Layout] = {}
        self._last: Layout | None = None
        self._last_boxes = frozenset[object]()
        self._may_squeeze = True

    def start_afresh(self) -> None:
        """The next figure is another view, which should not be fitted into the last one's layout."""
        self._last = None

    def make_room(self) -> None:
        """The next figure has notes of another kind, for which boxes may grow and move."""
        self._may_squeeze = False

    def of(self, figure: Figure, twin: Figure | None = None) -> Layout:
        """A `twin` is to be drawn in the same layout if it can, so room is left for its edges and notes."""
        if isinstance(figure.scene, Lanes):
            return figure.scene.layout
        items = figure.scene.items
        boxes = frozenset((item.key, item.kind, item.parent, len(item.ports), len(item.detail) // 8) for item in items)
        fixed = [link for link in figure.links if link.kind in STRUCTURE]
        fixed = [link for link in fixed if not {"lost", "passing"} & {*link.state.split()}]
        shape = boxes, frozenset(link.key for link in fixed)
        layout = self._known.get(shape)
        if (
            not layout
            and self._last
            and boxes <= self._last_boxes
            and all(_runs_down(self._last, link) for link in fixed)
        ):
            layout = self._last
        if not layout or not self._holds_notes(layout, figure):
            layout = _fresh_layout(figure, twin or figure)
            self._known = dict([*self._known.items()][-30:]) | {shape: layout}
        if layout is not self._last:
            self._last = layout
            self._last_boxes = boxes
        self._may_squeeze = True
        return layout

    def _holds_notes(self, layout: Layout, figure: Figure) -> bool:
        return all(
            has_room(item, figure.notes[item.key], layout.boxes[item.key], squeezed=self._may_squeeze)
            for item in figure.scene.items
            if item.key in figure.notes
        )


def _fresh_layout(figure: Figure, twin: Figure) -> Layout:
    keys = {item.key for item in figure.scene.items}
    links = [*figure.links, *(link for link in twin.links if {*link.pair} <= keys)]
    notes = {key: max(figure.notes.get(key, ""), twin.notes.get(key, ""), key=len) for key in keys}
    return lay_out(figure.scene.items, links, notes)


def _runs_down(layout: Layout, link: Link) -> bool:
    return link.key in layout.paths or link.kind == "call" or layout.boxes[link.source].y < layout.boxes[link.target].y
