"""Figures as SVG. Shapes carry classes only; picture.css gives them their look in either theme."""

import html
import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

from tfcompkit.explain.marks import HUES
from tfcompkit.explain.why import listed
from tfcompkit.ir.errors import printable
from tfcompkit.view.analyses import title_of
from tfcompkit.view.figure import Figure, Placed
from tfcompkit.view.geometry import (
    LINE_HEIGHT,
    NOTE_SIZE,
    PORT_HEIGHT,
    PORT_SIZE,
    SMALL,
    SQUEEZE,
    TITLE_SIZE,
    Box,
    Point,
    port_box,
    text_width,
)
from tfcompkit.view.layout import Layout
from tfcompkit.view.scene import Item, Link
from tfcompkit.view.styles import CHANGES, EDGE_BADGES, EDGES, MARKS, UNDIRECTED

MARGIN = 18
CAPTION_HEIGHT = 30
BETWEEN = 48
SAMPLE_EDGE = [(3.0, 10.0), (3.0, 10.0), (23.0, 10.0), (23.0, 10.0), (30.0, 10.0)]


class Drawing(NamedTuple):
    """Each entry of its legend has a sample, 30 wide and 20 high, and words."""

    svg: str
    width: float
    height: float
    legend: list[tuple[str, str]]
    sides: Sequence[dict[str, object]] = ()  # in place of `svg`, for figures that each have a window of their own


def escaped(text: str) -> str:
    return html.escape(printable(text).replace("\ufffe", "\ufffd").replace("\uffff", "\ufffd"))


def _fitted(text: str, width: float, size: float) -> str:
    """Cut the middle out of a text that is too wide: names tend to differ at their ends."""
    keep = min(len(text), 120)
    short = text if keep == len(text) else ""
    while keep > 2 and (not short or text_width(short, size) > width):
        keep -= 1
        short = text[: keep - keep // 3] + "\u2026" + text[len(text) - keep // 3 :]
    return short


def label(text: str, x: float, y: float, style: str, width: float = math.inf, size: float = NOTE_SIZE) -> str:
    excess = float(text_width(text, size) / max(width, 1))
    squeezed = f' textLength="{width:.0f}" lengthAdjust="spacingAndGlyphs"' if 1 < excess <= SQUEEZE else ""
    shown = text if excess <= SQUEEZE else _fitted(text, width, size)
    return f'<text class="{style}" x="{x:.1f}" y="{y:.1f}"{squeezed}>{escaped(shown)}</text>'


def rect(box: Box, style: str, radius: float, grow: float = 0) -> str:
    box = Box(box.x, box.y, box.width + 2 * grow, box.height + 2 * grow)
    place = f'x="{box.left:.1f}" y="{box.top:.1f}" width="{box.width:.1f}" height="{box.height:.1f}"'
    return f'<rect class="{style}" {place} rx="{radius + grow:g}"/>'


def _dot(style: str, x: float, y: float, radius: float) -> str:
    return f'<circle class="{style}" cx="{x:.1f}" cy="{y:.1f}" r="{radius}"/>'


def _badge(style: str, sign: str, x: float, y: float) -> str:
    return f'<g class="badge {style}-badge">{_dot("", x, y, 7)}{label(sign, x, y + 3.7, "sign")}</g>'


def _badges(box: Box, styles: Sequence[str]) -> list[str]:
    present = [style for style, mark in MARKS.items() if mark.badge and style in styles]
    on_right = [style for style in present if style not in CHANGES]
    places = {style: box.right - 3 - 15 * n for n, style in enumerate(on_right)}
    for style in [style for style in CHANGES if style in styles][:1]:
        places[style] = box.left + 3
    return [_badge(style, MARKS[style].badge, x, box.top + 1) for style, x in places.items()]


def _port(item: Item, box: Box, number: int, styles: Sequence[str]) -> str:
    words = item.ports[number]
    cell = port_box(box, number, len(item.ports))
    shape = rect(Box(cell.x, cell.y - 1.5, cell.width - 4, cell.height - 2), "cell", 3.5)
    text = label(words, cell.x, cell.y + 2, "element", cell.width - 7, PORT_SIZE)
    key = escaped(item.selects + quote(f"{{{number}}}"))
    about = escaped(f"{item.title}{{{number}}}")
    classes = " ".join(["port of-token" if words == "token" else "port", *styles])
    return f'<g class="{classes}" data-key="{key}"><title>{about}</title>{shape}{text}</g>'


def _fold_button(item: Item, box: Box) -> str:
    x = box.left + 14
    y = box.top + 13 if item.kind == "open" else box.y
    sign = f"M{x - 3:.1f} {y:.1f}h6"
    if item.kind == "folded":
        sign += f"M{x:.1f} {y - 3:.1f}v6"
    return f'<g class="fold">{rect(Box(x, y, 14, 14), "", 3)}<path d="{sign}"/></g>'


def _words(item: Item, box: Box, note: str) -> str:
    heading = f"{item.title}  {item.detail}".strip()
    match item.kind:
        case "open":
            return label(heading, box.left + 26, box.top + 17, "label", box.width - 30, 12)
        case "lane":
            return label(heading, box.left + 10, box.y + 4, "label", 285, 12)
        case "heading":
            return label(heading, box.left, box.y + 4, "label", box.width, 12)
        case "chip":
            access = _dot(f"access {item.detail}", box.left + 11, box.y, 3.6)
            return access + label(item.title, box.x + 7, box.y + 4, "title", box.width - 28, 12)
    return _lines(item, box, note)


def _lines(item: Item, box: Box, note: str) -> str:
    """A note may come after the box has got its size. It then takes the detail's place, or is squeezed in."""
    foot = PORT_HEIGHT if item.ports else 0
    shift = 9 if item.kind == "folded" else 0
    is_small = item.kind in SMALL
    room = round((box.height - foot - (22 if is_small else 30)) / LINE_HEIGHT)
    lines = [(line, "note") for line in note.splitlines()]
    if item.detail and not is_small and len(lines) < max(room, 1):
        lines.insert(0, (item.detail, "detail"))
    pitch = LINE_HEIGHT if room >= len(lines) else 12
    y = box.y - foot / 2 + 4.3 - pitch * len(lines) / 2
    size = NOTE_SIZE + 1 if is_small else TITLE_SIZE
    parts = [label(item.title, box.x + shift, y, "title", box.width - 10 - 2 * shift, size)]
    for n, (text, style) in enumerate(lines, 1):
        parts.append(label(text, box.x + shift, y + n * pitch, style, box.width - 6))
    return "".join(parts)


def _item(item: Item, box: Box, figure: Figure) -> str:
    styles = figure.styles.get(item.key, [])
    note = figure.notes.get(item.key, "")
    radius = {"argument": 11, "end": 11, "small": 4, "chip": 5, "lane": 4}.get(item.kind, 7)
    parts = []
    if {"selected", "lit", "current"} & {*styles}:
        parts.append(rect(box, "ring", radius, 3.5))
    if item.kind == "folded":
        parts.append(rect(box._replace(x=box.x + 3, y=box.y + 3), "shape", radius))
    if item.kind != "heading":
        parts.append(rect(box, "shape", radius))
    parts.append(_words(item, box, note))
    parts += [_port(item, box, n, figure.port_styles.get((item.key, n), [])) for n in range(len(item.ports))]
    if item.kind in ("open", "folded"):
        parts.append(_fold_button(item, box))
    parts += _badges(box, styles)
    name = unquote(item.selects.removeprefix("op:")) if item.op >= 0 else item.title
    about = escaped("\n".join(filter(None, [name[:300], item.detail, note, *(s for s in styles if s in MARKS)])))
    keys = f'data-item="{escaped(item.key)}" data-key="{escaped(item.selects)}"'
    if item.key in figure.picks:
        keys += f' data-pick="{figure.picks[item.key]}"'
    shade = figure.shades.get(item.key)
    if shade and not shade[2]:  # the note names the region
        styles = [*styles, f"hue{shade[1] % HUES}"]
    return f'<g class="item {item.kind} {" ".join(styles)}" {keys}><title>{about}</title>{"".join(parts)}</g>'


def _curve(points: Sequence[Point]) -> str:
    return "M{:.1f} {:.1f}C".format(*points[0]) + " ".join(f"{x:.1f} {y:.1f}" for x, y in points[1:])


def _reversed(path: Sequence[Point]) -> list[Point]:
    """MLIR's edge runs from a Source down to its Sink, and the value the other way."""
    x, y = path[0]
    towards_x, towards_y = next((point for point in path if point != path[0]), path[0])
    share = 7 / (math.dist((x, y), (towards_x, towards_y)) or 1)
    return [path[-1], *path[-3:0:-1], (x + (towards_x - x) * share, y + (towards_y - y) * share), (x, y)]


def link_markup(link: Link, path: Sequence[Point]) -> str:
    *curve, (x, y) = _reversed(path) if "back" in link.state else path
    d = _curve(curve)
    bx, by = curve[-1]
    parts = [f'<path class="halo" d="{d}"/><path class="line" d="{d}"/>']
    if link.kind in UNDIRECTED:
        parts.append(_dot("head", (x + bx) / 2, (y + by) / 2, 2.8))
    else:
        spread = 0.42 if link.kind in ("data", "control", "call", "again") else 0.56
        dx = (y - by) * spread
        dy = (bx - x) * spread
        head = f"M{x:.1f} {y:.1f}L{bx + dx:.1f} {by + dy:.1f}L{bx - dx:.1f} {by - dy:.1f}Z"
        parts.append(f'<path class="head" d="{head}"/>')
    if link.kind == "token":
        parts.insert(1, f'<path class="core" d="{d}"/>')
    if link.kind in ("effect", "order", "channel", *UNDIRECTED):
        parts.append(_dot("head", *curve[0], 2.8))
    for state, sign in EDGE_BADGES.items():
        if state in link.state:
            a, b, c, e = curve[(len(curve) - 1) // 6 * 3 :][:4]
            middle = [(a[k] + 3 * b[k] + 3 * c[k] + e[k]) / 8 for k in (0, 1)]
            aside = 13 if link.source and math.dist(curve[0], (x, y)) < 42 else 0  # or it would hide a short edge
            parts.append(_badge(state, sign, middle[0] + (-aside if state == "lost" else aside), middle[1]))
    ends = f'data-from="{escaped(link.ends[0])}" data-to="{escaped(link.ends[1])}"'
    return f'<g class="link {link.kind} {link.state}" {ends}>{"".join(parts)}</g>'


def _shades(figure: Figure, layout: Layout) -> list[str]:
    """A region is a wash behind its boxes and along the edges between them, so that it never moves a box."""
    parts = []
    for shade in dict.fromkeys(figure.shades.values()):
        keys = [key for key, own in figure.shades.items() if own == shade]
        inner = [link for link in figure.links if link.kind in ("data", "token") and {*link.pair} <= {*keys}]
        shapes = [rect(layout.boxes[key], "", 7, 8) for key in keys]
        shapes += [f'<path d="{_curve(layout.path(link)[:-1])}"/>' for link in inner]
        width = min(text_width(shade[2], PORT_SIZE), 150)
        x, y = layout.beside([layout.boxes[key] for key in keys], width, figure.links)
        words_shown = label(shade[2], x, y, "place", 150, PORT_SIZE) if shade[2] else ""
        parts.append(f'<g class="hue{shade[1] % HUES}"><g class="shade">{"".join(shapes)}</g>{words_shown}</g>')
    return parts


def _figure(figure: Figure, layout: Layout) -> str:
    def items(frames: bool) -> list[str]:
        chosen = [item for item in figure.scene.items if (item.key in layout.frames) == frames]
        return [_item(item, layout.boxes[item.key], figure) for item in chosen]

    dim = {key for key, styles in figure.styles.items() if "pruned" in styles or "waiting" in styles}
    links = sorted(figure.links, key=lambda link: (bool(link.state), link.kind == "effect"))
    links = [link.also("faint") if dim & {*link.pair} else link for link in links]
    wires = [link_markup(link, layout.path(link)) for link in links]
    return "".join([*items(True), *_shades(figure, layout), *wires, *items(False)])


def drawing(figures: Sequence[Placed]) -> Drawing:
    """Figures side by side."""
    top = MARGIN + CAPTION_HEIGHT if any(figure.caption for figure, _ in figures) else MARGIN
    height = top + max(layout.height for _, layout in figures) + MARGIN
    x: float = MARGIN
    parts = []
    for figure, layout in figures:
        width = max(layout.width, min(text_width(figure.caption, 15), 420))
        if x > MARGIN:
            parts.append(f'<path class="divider" d="M{x - BETWEEN / 2:.1f} {MARGIN}V{height - MARGIN:.1f}"/>')
        if figure.caption:
            parts.append(label(figure.caption, x + width / 2, MARGIN + 12, "caption", width, 14))
        shift = f"translate({x + (width - layout.width) / 2:.1f} {top})"
        parts.append(f'<g class="figure" transform="{shift}">{_figure(figure, layout)}</g>')
        x += width + BETWEEN
    return Drawing("".join(parts), x - BETWEEN + MARGIN, height, _legend([figure for figure, _ in figures]))


def in_windows(figures: Sequence[Placed]) -> Drawing:
    """For the workbench, where figures that are too large to stand side by side are each seen in part."""
    if len(figures) == 1 and not figures[0][0].caption:
        return drawing(figures)
    sides = [
        {
            "svg": f'<g class="figure" transform="translate({MARGIN} {MARGIN})">{_figure(figure, layout)}</g>',
            "caption": figure.caption,
            "width": layout.width + 2 * MARGIN,
            "height": layout.height + 2 * MARGIN,
        }
        for figure, layout in figures
    ]
    return Drawing("", 0, 0, _legend([figure for figure, _ in figures]), sides)


def _sample(style: str) -> str:
    if style in EDGE_BADGES:
        return link_markup(Link("data" if style == "domain" else "effect", "", "", state=style), SAMPLE_EDGE)
    if style in EDGES:
        return link_markup(Link(style, "", ""), SAMPLE_EDGE)
    if MARKS[style].badge:
        return _badge(style, MARKS[style].badge, 21, 10)
    if style in ("read", "write"):
        return _dot(f"access {style}", 24, 10, 3.6)
    return f'<g class="item op {style}">{rect(Box(17, 10, 24, 13), "shape", 4)}</g>'


def _legend(figures: Sequence[Figure]) -> list[tuple[str, str]]:
    used = set[str]()
    meanings = EDGES | {style: mark.words for style, mark in MARKS.items()}
    for figure in figures:
        used.update(word for link in figure.links for word in (link.kind, *link.state.split()))
        used.update(*figure.styles.values(), *figure.port_styles.values())
        used.update(item.detail for item in figure.scene.items if item.kind == "chip")
        meanings |= {style: listed(words) for style, words in figure.own_words.items()}
    entries = [(f'<g class="sample">{_sample(style)}</g>', words) for style, words in meanings.items() if style in used]
    noted_by = [result for figure in figures for result in figure.noted_by]
    if any(result.name != "effects" for result in noted_by):  # whose notes speak for themselves
        entries.append((label("abc", 19, 14, "note"), listed(dict.fromkeys(map(title_of, noted_by)))))
    for hue, words in sorted({pair for figure in figures for pair in figure.shade_words.items()})[:12]:
        entries.append((f'<g class="hue{hue % HUES} swatch">{rect(Box(19, 10, 20, 13), "", 4)}</g>', words))
    if figures[-1].scene.remark:
        entries.append(("", figures[-1].scene.remark))
    return entries


@cache
def stylesheet() -> str:
    return Path(__file__).with_name("picture.css").read_text(encoding="utf-8")


def document(drawn: Drawing, dark: bool = False) -> str:
    """A picture that stands alone, with its styles and legend."""
    width = max(drawn.width, 400)
    x: float = MARGIN
    y = drawn.height
    parts = []
    for sample, words in drawn.legend:
        room = 50 + text_width(words, NOTE_SIZE)
        if x + room > width:
            x = MARGIN
            y += 22
        parts.append(f'<g transform="translate({x:.0f} {y - 4:.0f})">{sample}{label(words, 35, 14, "key")}</g>')
        x += room
    classes = "tfk-picture tfk-dark" if dark else "tfk-picture"
    size = f'width="{width:.0f}" height="{y + 26:.0f}" viewBox="0 0 {width:.0f} {y + 26:.0f}"'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" class="{classes}" {size}>'
        f'<style>{" ".join(stylesheet().split())}</style><rect class="paper" width="100%" height="100%" rx="8"/>'
        f'<g transform="translate({(width - drawn.width) / 2:.0f} 0)">{drawn.svg}</g>{"".join(parts)}</svg>\n'
    )
