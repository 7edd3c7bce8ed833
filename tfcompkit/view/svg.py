"""Figures as SVG. Shapes carry classes only; picture.css gives them their look in either theme."""

import html
import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from urllib.parse import quote, unquote

from tfcompkit.explain.marks import HUES
from tfcompkit.ir.errors import printable
from tfcompkit.view.figure import Figure
from tfcompkit.view.geometry import (
    LINE_HEIGHT,
    NOTE_SIZE,
    PORT_HEIGHT,
    PORT_SIZE,
    TITLE_SIZE,
    Box,
    Point,
    port_box,
    text_width,
)
from tfcompkit.view.layout import Layout
from tfcompkit.view.scene import Item, Link

MARGIN, CAPTION_HEIGHT, BETWEEN = 18, 30, 48
# Each style that a picture may use, whether it is on an edge, and its meaning.
LEGEND = {
    "data": (True, "data"),
    "token": (True, "token"),
    "control": (True, "control"),
    "back": (True, "to the next trip"),
    "call": (True, "calls"),
    "effect": (True, "effect order"),
    "order": (True, "must wait"),
    "channel": (True, "channel"),
    "race": (True, "race: either may come first"),
    "domain": (True, "crosses domains"),
    "gained": (True, "gained"),
    "lost": (True, "lost"),
    "read": (False, "reads"),
    "write": (False, "writes"),
    "must-execute": (False, "MustExecute"),
    "pruned": (False, "pruned"),
    "constant": (False, "must be constant"),
    "fault": (False, "fails to compile"),
    "invalid": (False, "invalid"),
    "suspect": (False, "warning"),
    "placed": (False, "placed by the pass"),
    "conflict": (False, "operands disagree"),
    "found": (False, "found by your analysis"),
    "source": (False, "defines it"),
    "alias": (False, "also holds it"),
    "changed": (False, "changed"),
    "added": (False, "added"),
    "removed": (False, "removed"),
    "waiting": (False, "not reached"),
}
MARKS = {
    "must-execute": "!",
    "constant": "C",
    "fault": "F",
    "invalid": "F",
    "suspect": "?",
    "placed": "P",
    "found": "\u2713",
    "conflict": "\u2260",
}
BADGES = MARKS | {"added": "+", "removed": "\u00d7", "changed": "\u0394"}
EDGE_BADGES = {"domain": "D", "gained": "+", "lost": "\u00d7"}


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
    squeezed = f' textLength="{width:.0f}" lengthAdjust="spacingAndGlyphs"' * (1 < excess <= 1.35)
    shown = text if excess <= 1.35 else _fitted(text, width, size)
    return f'<text class="{style}" x="{x:.1f}" y="{y:.1f}"{squeezed}>{escaped(shown)}</text>'


def rect(box: Box, style: str, radius: float, grow: float = 0) -> str:
    x, y, width, height = (
        box.x - box.width / 2 - grow,
        box.y - box.height / 2 - grow,
        box.width + 2 * grow,
        box.height + 2 * grow,
    )
    place = f'x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}"'
    return f'<rect class="{style}" {place} rx="{radius + grow:g}"/>'


def _badge(style: str, sign: str, x: float, y: float) -> str:
    return (
        f'<g class="badge {style}-badge"><circle cx="{x:.1f}" cy="{y:.1f}" r="7"/>{label(sign, x, y + 3.7, "sign")}</g>'
    )


def _ports(item: Item, box: Box, figure: Figure) -> str:
    parts = []
    for n, words in enumerate(item.ports):
        cell, styles = port_box(box, n, len(item.ports)), figure.port_styles.get((item.key, n), [])
        shape = rect(cell._replace(y=cell.y - 1.5, width=cell.width - 4, height=cell.height - 2), "cell", 3.5)
        words_shown = label(words, cell.x, cell.y + 2, "element", cell.width - 7, PORT_SIZE)
        key, about = escaped(item.selects + quote(f"{{{n}}}")), escaped(f"{item.title}{{{n}}}")
        classes = " ".join(["port", *["of-token"] * (words == "token"), *styles])
        parts.append(f'<g class="{classes}" data-key="{key}"><title>{about}</title>{shape}{words_shown}</g>')
    return "".join(parts)


def _item(item: Item, box: Box, figure: Figure) -> str:
    styles, note = figure.styles.get(item.key, []), figure.notes.get(item.key, "")
    left, top, right = box.x - box.width / 2, box.y - box.height / 2, box.x + box.width / 2
    radius = {"argument": 11, "end": 11, "small": 4, "chip": 5, "lane": 4}.get(item.kind, 7)
    parts = [rect(box, "ring", radius, 3.5)] * bool({"selected", "lit", "current"} & {*styles})
    if item.kind == "folded":
        parts.append(rect(box._replace(x=box.x + 3, y=box.y + 3), "shape", radius))
    parts += [rect(box, "shape", radius)] * (item.kind != "heading")
    if item.kind in ("open", "lane", "heading"):
        x, y = left + {"open": 26, "lane": 10, "heading": 0}[item.kind], top + 17 if item.kind == "open" else box.y + 4
        room = 285 if item.kind == "lane" else box.width - 30 * (item.kind == "open")
        parts.append(label(f"{item.title}  {item.detail}".strip(), x, y, "label", room, 12))
    elif item.kind == "chip":
        parts.append(f'<circle class="access {item.detail}" cx="{left + 11:.1f}" cy="{box.y:.1f}" r="3.6"/>')
        parts.append(label(item.title, box.x + 7, box.y + 4, "title", box.width - 28, 12))
    elif item.kind in ("small", "argument", "end"):
        parts.append(label(item.title, box.x, box.y + 4, "title", box.width - 10, NOTE_SIZE + 1))
    else:
        foot = PORT_HEIGHT * bool(item.ports)
        room, shift = round((box.height - foot - 30) / LINE_HEIGHT), 9 * (item.kind == "folded")
        lines = [(text, style) for text, style in ((item.detail, "detail"), (note, "note")) if text]
        lines = lines[max(0, len(lines) - max(room, 1)) :]
        y = box.y - foot / 2 + 4.5 - LINE_HEIGHT * len(lines) / 2 * (1 if room else 0.9)
        parts.append(label(item.title, box.x + shift, y, "title", box.width - 12 - 2 * shift, TITLE_SIZE))
        for n, (text, style) in enumerate(lines, 1):
            parts.append(
                label(text, box.x + shift, y + n * (LINE_HEIGHT if room else 11.5), style, box.width - 6, NOTE_SIZE)
            )
    parts.append(_ports(item, box, figure))
    if item.kind in ("open", "folded"):
        x, y = left + 14, top + 13 if item.kind == "open" else box.y
        cross = f"M{x - 3:.1f} {y:.1f}h6" + f"M{x:.1f} {y - 3:.1f}v6" * (item.kind == "folded")
        parts.append(f'<g class="fold">{rect(Box(x, y, 14, 14), "", 3)}<path d="{cross}"/></g>')
    for n, style in enumerate(style for style in MARKS if style in styles):
        parts.append(_badge(style, BADGES[style], right - 3 - 15 * n, top + 1))
    parts += [
        _badge(style, BADGES[style], left + 3, top + 1) for style in ("added", "removed", "changed") if style in styles
    ][:1]
    name = unquote(item.selects.removeprefix("op:")) if item.op >= 0 else item.title
    about = escaped("\n".join(filter(None, [name[:300], item.detail, note, *(s for s in styles if s in LEGEND)])))
    keys = f'data-item="{escaped(item.key)}" data-key="{escaped(item.selects)}"'
    styles = [*styles, f"hue{shade[1] % HUES}"] if (shade := figure.shades.get(item.key)) and not shade[2] else styles
    return f'<g class="item {item.kind} {" ".join(styles)}" {keys}><title>{about}</title>{"".join(parts)}</g>'


def _curve(points: Sequence[Point]) -> str:
    return "M{:.1f} {:.1f}C".format(*points[0]) + " ".join(f"{x:.1f} {y:.1f}" for x, y in points[1:])


def _reversed(path: Sequence[Point]) -> list[Point]:
    """MLIR's edge runs from a Source down to its Sink, and the value the other way."""
    (x, y), (towards_x, towards_y) = path[0], next((point for point in path if point != path[0]), path[0])
    share = 7 / (math.dist((x, y), (towards_x, towards_y)) or 1)
    return [path[-1], *path[-3:0:-1], (x + (towards_x - x) * share, y + (towards_y - y) * share), (x, y)]


def link_markup(link: Link, path: Sequence[Point], faint: bool = False) -> str:
    *curve, (x, y) = _reversed(path) if "back" in link.state else path
    d, (bx, by), spread = _curve(curve), curve[-1], 0.42 if link.kind in ("data", "control", "call") else 0.56
    dx, dy = (y - by) * spread, (bx - x) * spread
    parts = [f'<path class="halo" d="{d}"/><path class="line" d="{d}"/>']
    head = f'<path class="head" d="M{x:.1f} {y:.1f}L{bx + dx:.1f} {by + dy:.1f}L{bx - dx:.1f} {by - dy:.1f}Z"/>'
    parts.append(
        f'<circle class="head" cx="{(x + bx) / 2:.1f}" cy="{(y + by) / 2:.1f}" r="2.8"/>'
        if link.kind == "race"
        else head
    )
    if link.kind == "token":
        parts.insert(1, f'<path class="core" d="{d}"/>')
    if link.kind in ("effect", "order", "channel", "race"):
        parts.append('<circle class="head" cx="{:.1f}" cy="{:.1f}" r="2.8"/>'.format(*curve[0]))
    for state, sign in EDGE_BADGES.items():
        if state in link.state:
            a, b, c, e = curve[(len(curve) - 1) // 6 * 3 :][:4]
            middle = [(a[k] + 3 * b[k] + 3 * c[k] + e[k]) / 8 for k in (0, 1)]
            aside = 13 * (bool(link.source) and math.dist(curve[0], (x, y)) < 42)  # or it would hide a short edge
            parts.append(_badge(state, sign, middle[0] + (-aside if state == "lost" else aside), middle[1]))
    ends = f'data-from="{escaped(link.ends[0])}" data-to="{escaped(link.ends[1])}"'
    return f'<g class="link {link.kind} {link.state}{" faint" * faint}" {ends}>{"".join(parts)}</g>'


def _shades(figure: Figure, layout: Layout) -> list[str]:
    """A region is a wash behind its boxes and along the edges between them, so that it never moves a box."""
    parts = []
    for shade in dict.fromkeys(figure.shades.values()):
        keys = [key for key, own in figure.shades.items() if own == shade]
        inner = [
            link for link in figure.links if link.kind in ("data", "token") and {link.source, link.target} <= {*keys}
        ]
        shapes = [rect(layout.boxes[key], "", 7, 8) for key in keys]
        shapes += [f'<path d="{_curve(layout.path(link)[:-1])}"/>' for link in inner]
        width = min(text_width(shade[2], PORT_SIZE), 150)
        x, y = layout.beside([layout.boxes[key] for key in keys], width, figure.links)
        words_shown = label(shade[2], x, y, "place", 150, PORT_SIZE) * bool(shade[2])
        parts.append(f'<g class="hue{shade[1] % HUES}"><g class="shade">{"".join(shapes)}</g>{words_shown}</g>')
    return parts


def _figure(figure: Figure, layout: Layout) -> str:
    def items(frames: bool) -> list[str]:
        chosen = [item for item in figure.scene.items if (item.key in layout.frames) == frames]
        return [_item(item, layout.boxes[item.key], figure) for item in chosen]

    dim = {key for key, styles in figure.styles.items() if "pruned" in styles or "waiting" in styles}
    links = sorted(figure.links, key=lambda link: (bool(link.state), link.kind == "effect"))
    faint = [bool(dim & {link.source, link.target}) for link in links]
    wires = [link_markup(link, layout.path(link), is_faint) for link, is_faint in zip(links, faint)]
    return "".join([*items(True), *_shades(figure, layout), *wires, *items(False)])


def drawing(figures: Sequence[tuple[Figure, Layout]]) -> tuple[str, float, float]:
    """Figures side by side, and the width and height that they take."""
    parts, x, top = [], float(MARGIN), MARGIN + CAPTION_HEIGHT * any(figure.caption for figure, _ in figures)
    height = top + max(layout.height for _, layout in figures) + MARGIN
    for figure, layout in figures:
        width = max(layout.width, min(text_width(figure.caption, 15), 420))
        if x > MARGIN:
            parts.append(f'<path class="divider" d="M{x - BETWEEN / 2:.1f} {MARGIN}V{height - MARGIN:.1f}"/>')
        parts += [label(figure.caption, x + width / 2, MARGIN + 12, "caption", width, 14)] * bool(figure.caption)
        shift = f"translate({x + (width - layout.width) / 2:.1f} {top})"
        parts.append(f'<g class="figure" transform="{shift}">{_figure(figure, layout)}</g>')
        x += width + BETWEEN
    return "".join(parts), x - BETWEEN + MARGIN, height


def legend(placed: Sequence[tuple[Figure, Layout]]) -> list[tuple[str, str]]:
    """A sample, 30 wide and 20 high, and the words for each style in use."""
    figures = [figure for figure, _ in placed]
    used = {word for figure in figures for link in figure.links for word in (link.kind, *link.state.split())}
    used |= {style for figure in figures for styles in figure.styles.values() for style in styles}
    used |= {style for figure in figures for styles in figure.port_styles.values() for style in styles}
    used |= {item.detail for figure in figures for item in figure.scene.items if item.kind == "chip"}
    entries = []
    for style, (is_edge, words) in LEGEND.items():
        if is_edge:
            link = (
                Link("data" if style == "domain" else "effect", "", "", state=style)
                if style in EDGE_BADGES
                else Link(style, "", "")
            )
            sample = link_markup(link, [(3, 10), (3, 10), (23, 10), (23, 10), (30, 10)])
        elif style in BADGES:
            sample = _badge(style, BADGES[style], 21, 10)
        elif style in ("read", "write"):
            sample = f'<circle class="access {style}" cx="24" cy="10" r="3.6"/>'
        else:
            sample = f'<g class="item op {style}">{rect(Box(17, 10, 24, 13), "shape", 4)}</g>'
        entries += [(f'<g class="sample">{sample}</g>', words)] * (style in used)
    for hue, words in sorted({pair for figure in figures for pair in figure.shade_words.items()})[:12]:
        entries.append((f'<g class="hue{hue % HUES} swatch">{rect(Box(19, 10, 20, 13), "", 4)}</g>', words))
    if figures[-1].scene.remark:
        entries.append(("", figures[-1].scene.remark))
    return entries


@cache
def stylesheet() -> str:
    return Path(__file__).with_name("picture.css").read_text(encoding="utf-8")


def document(figures: Sequence[tuple[Figure, Layout]], dark: bool = False) -> str:
    """A picture that stands alone, with its styles and legend."""
    return framed(*drawing(figures), legend(figures), dark)


def framed(body: str, drawn_width: float, height: float, entries: Sequence[tuple[str, str]], dark: bool) -> str:
    width, x, parts = max(drawn_width, 400), float(MARGIN), []
    for sample, words in entries:
        room = 50 + text_width(words, NOTE_SIZE)
        x, height = (MARGIN, height + 22) if x + room > width else (x, height)
        parts.append(f'<g transform="translate({x:.0f} {height - 4:.0f})">{sample}{label(words, 35, 14, "key")}</g>')
        x += room
    size = f'width="{width:.0f}" height="{height + 26:.0f}" viewBox="0 0 {width:.0f} {height + 26:.0f}"'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" class="tfk-picture{" tfk-dark" * dark}" {size}>'
        f'<style>{" ".join(stylesheet().split())}</style><rect class="paper" width="100%" height="100%" rx="8"/>'
        f'<g transform="translate({(width - drawn_width) / 2:.0f} 0)">{body}</g>{"".join(parts)}</svg>\n'
    )
