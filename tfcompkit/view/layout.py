"""Where things go. Graphviz places the boxes once; an edge that comes later is routed around them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import graphviz
import numpy as np

from tfcompkit.view import dot
from tfcompkit.view.geometry import ARROW, Box, Point, size_of, text_width
from tfcompkit.view.scene import Item, Link
from tfcompkit.view.styles import OVERLAYS

PANE = 780, 460  # the usual room for a graph in the workbench
BENDS = (0, 25, -25, 60, -60, 110, -110, 170, -170, 250, -250)
BEZIER = np.array([[(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3] for t in np.linspace(0, 1, 31)])


@dataclass(eq=False)
class Layout:
    """A path is a chain of cubic curves, and then the tip of its arrow."""

    width: float
    height: float
    boxes: dict[str, Box]
    paths: dict[tuple[str, str, str], list[Point]] = field(default_factory=dict)
    frames: frozenset[str] = frozenset()

    def path(self, link: Link) -> list[Point]:
        if link.key not in self.paths:
            self.paths[link.key] = self._route(link)
        return self.paths[link.key]

    def beside(self, boxes: Sequence[Box], width: float, links: Sequence[Link]) -> Point:
        """Where a small label can start, at a corner of one of these boxes, clear of other boxes and of edges."""
        wires = [(x, y, 14, 14) for link in links for x, y in _points_along(self.path(link), 2)]
        taken = np.array([*wires, *(box for key, box in self.boxes.items() if key not in self.frames)])
        places = [
            (box.x + side * (box.width / 2 + shift), box.y + rise * (box.height / 2 + 15))
            for box in sorted(boxes, key=lambda box: box.y)[:12]
            for rise in (-1, 1)
            for shift in (4 - width / 2, 4)
            for side in (-1, 1)
        ]

        def cost(place: Point) -> int:
            hits = (abs(taken[:, :2] - place) * 2 < taken[:, 2:] + (width, 12)).all(axis=1).sum()
            is_outside = place[0] < width / 2 - 12 or place[1] < -10
            return hits + 9 if is_outside else hits

        x, y = min(places, key=cost)
        return x - width / 2, y + 3.5

    def _route(self, link: Link) -> list[Point]:
        """Of many curves, the gentlest that keeps clear of the boxes, and where it can of the edges beside it."""
        source = self.boxes[link.source]
        target = self.boxes[link.target]
        if source == target:
            x = source.right
            y = source.y
            return [(x, y - 7), (x + 34, y - 22), (x + 36, y + 20), (x + ARROW, y + 9), (x, y + 7)]
        paths = _curves(source, target)
        points = BEZIER @ paths[:, :4]
        neighbours = [path for key, path in self.paths.items() if link.source in key or link.target in key][-10:]
        wires = [(x, y, 9, 9) for path in neighbours for x, y in _points_along(path, 5)][:112]
        is_outside = ((points < -12) | (points > (self.width + 12, self.height + 12))).any(axis=2)
        is_blocked = _hits(points, self._obstacles(source, target)) | is_outside
        length = np.linalg.norm(np.diff(points, axis=1), axis=2).sum(axis=1)
        cost = 12 * is_blocked.sum(axis=1) + _hits(points, wires).sum(axis=1) + length / 25
        return [(x, y) for x, y in paths[np.argmin(cost)].tolist()]

    def _obstacles(self, source: Box, target: Box) -> list[Box]:
        """The other boxes that a curve between these two could meet, each with a margin."""
        return [
            Box(box.x, box.y, box.width + 12, box.height + 12)
            for key, box in self.boxes.items()
            if key not in self.frames and box not in (source, target)
            if abs(2 * box.x - source.x - target.x) < box.width + abs(source.x - target.x) + 400
            if abs(2 * box.y - source.y - target.y) < box.height + abs(source.y - target.y) + 400
        ]


def _points_along(path: Sequence[Point], stride: int) -> list[Point]:
    return [point for start in range(0, len(path) - 2, 3) for point in BEZIER[::stride] @ path[start : start + 4]]


def _hits(points: np.ndarray, boxes: Sequence[Sequence[float]]) -> np.ndarray:
    """For each point of each curve, whether it lies in any of the boxes."""
    x, y, width, height = np.reshape(boxes, (-1, 4)).T
    return ((abs(points[..., :1] - x) < width / 2) & (abs(points[..., 1:] - y) < height / 2)).any(axis=2)


def _curves(source: Box, target: Box) -> np.ndarray:
    """Paths between two boxes, one for each way of bending at the start and at the end."""

    def border(box: Box, toward: np.ndarray) -> np.ndarray:
        step = toward - box[:2]
        return box[:2] + step / np.maximum((abs(step) / box[2:]).max(axis=1, keepdims=True) * 2, 1e-9)

    def is_outside(points: np.ndarray, box: Box) -> np.ndarray:
        return (abs(points - box[:2]) * 2 > box[2:]).any(axis=1)

    start = border(source, np.array([target[:2]]))
    line = border(target, np.array([source[:2]])) - start
    side = line[:, ::-1] * (1, -1) / (np.hypot(*line[0]) or 1)
    first_bends, second_bends = np.meshgrid(BENDS, BENDS)
    first = start + line * 0.3 + side * first_bends.reshape(-1, 1)
    second = start + line * 0.7 + side * second_bends.reshape(-1, 1)
    tip = border(target, second)
    end = tip + (second - tip) / np.maximum(np.hypot(*(second - tip).T), 1e-9)[:, None] * ARROW
    curves = np.stack([border(source, first), first, second, end, tip], axis=1)
    usable = is_outside(first, source) & is_outside(second, target)
    return curves[usable] if usable.any() else curves


def lay_out(items: Sequence[Item], links: Sequence[Link], notes: Mapping[str, str]) -> Layout:
    """Unconnected parts stand in one row, unless that is so wide that several rows show them larger."""
    whole = _by_graphviz(items, links, notes)
    if whole.width < max(PANE[0] * 1.1, whole.height * PANE[0] / PANE[1]):
        return whole
    parts = _parts(items, links)
    if not 1 < len(parts) <= 50:
        return whole
    layouts = []
    for part in parts:
        inner = [link for link in links if link.source in part and link.target in part]
        layouts.append(_by_graphviz([item for item in items if item.key in part], inner, notes))
    layouts.sort(key=lambda layout: -layout.height)
    widths = np.linspace(max(layout.width for layout in layouts), whole.width, 12).tolist()
    options = [whole, *(_in_rows(layouts, width) for width in widths)]
    return min(options, key=lambda layout: max(layout.width / PANE[0], layout.height / PANE[1]))


def _parts(items: Sequence[Item], links: Sequence[Link]) -> list[set[str]]:
    part_of = {item.key: {item.key} for item in items}
    if sum(item.kind in ("open", "folded") and not item.parent for item in items) > 3:  # too many to stand abreast
        links = [link for link in links if link.kind != "call"]
    for one, other in [*((item.key, item.parent) for item in items if item.parent), *(link.pair for link in links)]:
        if part_of[one] is not part_of[other]:
            joined = part_of[one] | part_of[other]
            part_of.update(dict.fromkeys(joined, joined))
    return list({id(part): part for part in part_of.values()}.values())


def _in_rows(layouts: Sequence[Layout], width: float) -> Layout:
    joined = Layout(0, 0, {})
    x = y = 0.0
    for layout in layouts:
        if x and x + layout.width > width:
            x = 0
            y = joined.height + 28
        joined.boxes |= {key: box._replace(x=box.x + x, y=box.y + y) for key, box in layout.boxes.items()}
        joined.paths |= {key: [(px + x, py + y) for px, py in path] for key, path in layout.paths.items()}
        joined.frames |= layout.frames
        joined.width = max(joined.width, x + layout.width)
        joined.height = max(joined.height, y + layout.height)
        x += layout.width + 28
    return joined


def _by_graphviz(items: Sequence[Item], links: Sequence[Link], notes: Mapping[str, str]) -> Layout:
    """Graphviz is told sizes and numbers only, never a name from the program."""
    names = {item.key: f"cluster_{n}" if item.kind == "open" else f"n{n}" for n, item in enumerate(items)}
    inside: dict[str, list[Item]] = {item.key: [] for item in items if item.kind == "open"} | {"": []}
    for item in items:
        inside[item.parent].append(item)

    def fill(graph: Any, frame: str) -> None:
        for item in inside[frame]:
            if item.kind == "open":
                label = "x" * int((text_width(f"{item.title} {item.detail}"[:44], 12) + 30) / 7)
                with graph.subgraph(name=names[item.key], graph_attr={"label": label, "margin": "12"}) as cluster:
                    fill(cluster, item.key)
            else:
                graph.node(names[item.key], **_node_attributes(item, notes.get(item.key, "")))

    def anchor(key: str, which: int) -> str:
        return anchor(inside[key][which].key, which) if key in inside else names[key]

    graph = graphviz.Digraph(node_attr={"shape": "box", "fixedsize": "true", "label": ""})
    graph.attr(compound="true", newrank="true", nodesep="0.2", fontname="Courier", fontsize="12")
    graph.attr(ranksep="0.32" if any(item.ports for item in items) else "0.4")
    graph.edge_attr["arrowsize"] = f"{ARROW / 10}"
    fill(graph, "")
    ends = [names[item.key] for item in inside[""] if item.kind == "end"]
    if len(ends) == 1:
        graph.body.append(f"{{rank=sink; {ends[0]}}}")
    edges = _shaping(items, links)
    sources = {link.source for link in edges}
    for end in items:
        if end.kind == "end" and end.parent:  # keep it at the foot of its frame
            lasts = [item for item in inside[end.parent] if item.kind in ("op", "folded") and item.key not in sources]
            graph.edges((names[last.key], names[end.key]) for last in lasts[:8])
    for number, link in enumerate(edges):
        attributes = {side: names[key] for side, key in zip(("ltail", "lhead"), link.pair) if key in inside}
        if link.port >= 0:
            attributes["tailport"] = f"p{link.port}:s"
        weight = "2" if link.kind == "effect" else "1"
        graph.edge(anchor(link.source, -1), anchor(link.target, 0), id=str(number), weight=weight, **attributes)
    layout = _read(dot.lay_out(graph.source), names, edges)
    layout.frames = frozenset(inside)
    return layout


def _node_attributes(item: Item, note: str) -> dict[str, str]:
    width, height = size_of(item, note)
    size = {"width": f"{width / 72:.3f}", "height": f"{height / 72:.3f}"}
    if not item.ports:
        return size
    cells = "|".join(f"<p{port}>" for port in range(len(item.ports)))
    return size | {"shape": "record", "label": f"{{|{{{cells}}}}}", "margin": "0", "fontsize": "1"}


def _shaping(items: Sequence[Item], links: Sequence[Link]) -> list[Link]:
    """The edges that Graphviz is given. A call to an open function is not one, so that functions stand abreast."""
    framed = {item.key for item in items if item.parent or item.kind == "open"}
    distinct = {link.key: link for link in links if link.kind not in OVERLAYS and link.source != link.target}
    return [link for link in distinct.values() if link.kind != "call" or link.target not in framed]


def _read(placed: dict[str, Any], names: Mapping[str, str], edges: Sequence[Link]) -> Layout:
    """Graphviz measures from the foot of the page, and sizes in inches."""
    width, height = map(float, placed["bb"].split(",")[2:])

    def point(text: str) -> Point:
        *_, x, y = text.split(",")
        return float(x), height - float(y)

    boxes = {}
    for found in placed.get("objects", []):
        if "pos" in found:
            boxes[found["name"]] = Box(*point(found["pos"]), float(found["width"]) * 72, float(found["height"]) * 72)
        elif "bb" in found:
            left, low, right, high = map(float, found["bb"].split(","))
            boxes[found["name"]] = Box((left + right) / 2, height - (low + high) / 2, right - left, high - low)
    layout = Layout(width, height, {key: boxes[name] for key, name in names.items()})
    for edge in placed.get("edges", []):
        if edge.get("id") and edge.get("pos", "").startswith("e,"):
            tip, *curve = map(point, edge["pos"].split())
            layout.paths[edges[int(edge["id"])].key] = [*curve, tip]
    return layout
