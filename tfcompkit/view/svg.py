"""Figures as SVG. Shapes carry classes only; picture.css gives them their look in either theme."""

import html
import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from urllib.parse import unquote

from tfcompkit.ir.errors import printable
from tfcompkit.view.figure import Figure
from tfcompkit.view.layout import LINE_HEIGHT, NOTE_SIZE, TITLE_SIZE, Box, Layout, Point, text_width
from tfcompkit.view.scene import Item, Link

MARGIN, CAPTION_HEIGHT, BETWEEN = 18, 30, 48
# Each style that a picture may use, whether it is on an edge, and its meaning.
LEGEND = {
    "data": (True, "data"),
    "control": (True, "control"),
    "call": (True, "calls"),
    "effect": (True, "effect order"),
    "gained": (True, "gained"),
    "lost": (True, "lost"),
    "read": (False, "reads"),
    "write": (False, "writes"),
    "must-execute": (False, "MustExecute"),
    "pruned": (False, "pruned"),
    "constant": (False, "must be constant"),
    "fault": (False, "fails to compile"),
    "changed": (False, "changed"),
    "added": (False, "added"),
    "removed": (False, "removed"),
    "waiting": (False, "not reached"),
}
BADGES = {"must-execute": "!", "constant": "C", "fault": "F", "added": "+", "removed": "\u00d7", "changed": "\u0394"}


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


def _text(text: str, x: float, y: float, style: str, width: float = math.inf, size: float = NOTE_SIZE) -> str:
    excess = float(text_width(text, size) / max(width, 1))
    squeezed = f' textLength="{width:.0f}" lengthAdjust="spacingAndGlyphs"' * (1 < excess <= 1.35)
    shown = text if excess <= 1.35 else _fitted(text, width, size)
    return f'<text class="{style}" x="{x:.1f}" y="{y:.1f}"{squeezed}>{escaped(shown)}</text>'


def _rect(box: Box, style: str, radius: float, grow: float = 0) -> str:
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
        f'<g class="badge {style}-badge"><circle cx="{x:.1f}" cy="{y:.1f}" r="7"/>{_text(sign, x, y + 3.7, "sign")}</g>'
    )


def _item(item: Item, box: Box, styles: Sequence[str], note: str) -> str:
    left, top, right = box.x - box.width / 2, box.y - box.height / 2, box.x + box.width / 2
    radius = {"argument": 11, "end": 11, "small": 4, "chip": 5, "lane": 4}.get(item.kind, 7)
    parts = [_rect(box, "ring", radius, 3.5)] * bool({"selected", "lit", "current"} & {*styles})
    if item.kind == "folded":
        parts.append(_rect(box._replace(x=box.x + 3, y=box.y + 3), "shape", radius))
    parts += [_rect(box, "shape", radius)] * (item.kind != "heading")
    if item.kind in ("open", "lane", "heading"):
        x, y = left + {"open": 26, "lane": 10, "heading": 0}[item.kind], top + 17 if item.kind == "open" else box.y + 4
        room = 285 if item.kind == "lane" else box.width - 30 * (item.kind == "open")
        parts.append(_text(f"{item.title}  {item.detail}".strip(), x, y, "label", room, 12))
    elif item.kind == "chip":
        parts.append(f'<circle class="access {item.detail}" cx="{left + 11:.1f}" cy="{box.y:.1f}" r="3.6"/>')
        parts.append(_text(item.title, box.x + 7, box.y + 4, "title", box.width - 28, 12))
    elif item.kind in ("small", "argument", "end"):
        parts.append(_text(item.title, box.x, box.y + 4, "title", box.width - 10, NOTE_SIZE + 1))
    else:
        room, shift = round((box.height - 30) / LINE_HEIGHT), 9 * (item.kind == "folded")
        lines = [(text, style) for text, style in ((item.detail, "detail"), (note, "note")) if text]
        lines = lines[max(0, len(lines) - max(room, 1)) :]
        y = box.y + 4.5 - LINE_HEIGHT * len(lines) / 2 * (1 if room else 0.9)
        parts.append(_text(item.title, box.x + shift, y, "title", box.width - 12 - 2 * shift, TITLE_SIZE))
        for n, (text, style) in enumerate(lines, 1):
            parts.append(
                _text(text, box.x + shift, y + n * (LINE_HEIGHT if room else 11.5), style, box.width - 6, NOTE_SIZE)
            )
    if item.kind in ("open", "folded"):
        x, y = left + 14, top + 13 if item.kind == "open" else box.y
        cross = f"M{x - 3:.1f} {y:.1f}h6" + f"M{x:.1f} {y - 3:.1f}v6" * (item.kind == "folded")
        parts.append(f'<g class="fold">{_rect(Box(x, y, 14, 14), "", 3)}<path d="{cross}"/></g>')
    for n, style in enumerate(style for style in ("must-execute", "constant", "fault") if style in styles):
        parts.append(_badge(style, BADGES[style], right - 3 - 15 * n, top + 1))
    parts += [
        _badge(style, BADGES[style], left + 3, top + 1) for style in ("added", "removed", "changed") if style in styles
    ][:1]
    name = unquote(item.selects.removeprefix("op:")) if item.op >= 0 else item.title
    about = escaped("\n".join(filter(None, [name[:300], item.detail, note, *(s for s in styles if s in LEGEND)])))
    keys = f'data-item="{escaped(item.key)}" data-key="{escaped(item.selects)}"'
    return f'<g class="item {item.kind} {" ".join(styles)}" {keys}><title>{about}</title>{"".join(parts)}</g>'


def _link(link: Link, path: Sequence[Point], faint: bool = False) -> str:
    *curve, (x, y) = path
    d = "M{:.1f} {:.1f}C".format(*curve[0]) + " ".join(f"{px:.1f} {py:.1f}" for px, py in curve[1:])
    (bx, by), spread = curve[-1], 0.56 if link.kind == "effect" else 0.42
    dx, dy = (y - by) * spread, (bx - x) * spread
    parts = [f'<path class="halo" d="{d}"/><path class="line" d="{d}"/>']
    parts.append(f'<path class="head" d="M{x:.1f} {y:.1f}L{bx + dx:.1f} {by + dy:.1f}L{bx - dx:.1f} {by - dy:.1f}Z"/>')
    if link.kind == "effect":
        parts.append('<circle class="head" cx="{:.1f}" cy="{:.1f}" r="2.8"/>'.format(*curve[0]))
    for state, sign in (("gained", "+"), ("lost", "\u00d7")):
        if state in link.state:
            a, b, c, e = curve[(len(curve) - 1) // 6 * 3 :][:4]
            parts.append(_badge(state, sign, *((a[k] + 3 * b[k] + 3 * c[k] + e[k]) / 8 for k in (0, 1))))
    ends = f'data-from="{escaped(link.ends[0])}" data-to="{escaped(link.ends[1])}"'
    return f'<g class="link {link.kind} {link.state}{" faint" * faint}" {ends}>{"".join(parts)}</g>'


def _figure(figure: Figure, layout: Layout) -> str:
    def items(frames: bool) -> list[str]:
        chosen = [item for item in figure.scene.items if (item.key in layout.frames) == frames]
        return [
            _item(item, layout.boxes[item.key], figure.styles.get(item.key, []), figure.notes.get(item.key, ""))
            for item in chosen
        ]

    dim = {key for key, styles in figure.styles.items() if "pruned" in styles or "waiting" in styles}
    links = sorted(figure.links, key=lambda link: (bool(link.state), link.kind == "effect"))
    faint = [bool(dim & {link.source, link.target}) for link in links]
    return "".join([*items(True), *(_link(link, layout.path(link), f) for link, f in zip(links, faint)), *items(False)])


def drawing(figures: Sequence[tuple[Figure, Layout]]) -> tuple[str, float, float]:
    """Figures side by side, and the width and height that they take."""
    parts, x, top = [], float(MARGIN), MARGIN + CAPTION_HEIGHT * any(figure.caption for figure, _ in figures)
    height = top + max(layout.height for _, layout in figures) + MARGIN
    for figure, layout in figures:
        width = max(layout.width, min(text_width(figure.caption, 15), 420))
        if x > MARGIN:
            parts.append(f'<path class="divider" d="M{x - BETWEEN / 2:.1f} {MARGIN}V{height - MARGIN:.1f}"/>')
        parts += [_text(figure.caption, x + width / 2, MARGIN + 12, "caption", width, 14)] * bool(figure.caption)
        shift = f"translate({x + (width - layout.width) / 2:.1f} {top})"
        parts.append(f'<g class="figure" transform="{shift}">{_figure(figure, layout)}</g>')
        x += width + BETWEEN
    return "".join(parts), x - BETWEEN + MARGIN, height


def legend(placed: Sequence[tuple[Figure, Layout]]) -> list[tuple[str, str]]:
    """A sample, 30 wide and 20 high, and the words for each style in use."""
    figures, remarks = [figure for figure, _ in placed], (placed[-1][0].scene.remark, placed[-1][1].remark)
    used = {word for figure in figures for link in figure.links for word in (link.kind, *link.state.split())}
    used |= {style for figure in figures for styles in figure.styles.values() for style in styles}
    used |= {item.detail for figure in figures for item in figure.scene.items if item.kind == "chip"}
    entries = []
    for style, (is_edge, words) in LEGEND.items():
        if is_edge:
            link = Link("effect", "", "", state=style) if style in ("gained", "lost") else Link(style, "", "")
            sample = _link(link, [(3, 10), (3, 10), (23, 10), (23, 10), (30, 10)])
        elif style in BADGES:
            sample = _badge(style, BADGES[style], 21, 10)
        elif style in ("read", "write"):
            sample = f'<circle class="access {style}" cx="24" cy="10" r="3.6"/>'
        else:
            sample = f'<g class="item op {style}">{_rect(Box(17, 10, 24, 13), "shape", 4)}</g>'
        entries += [(f'<g class="sample">{sample}</g>', words)] * (style in used)
    return entries + [("", remark) for remark in remarks if remark]


@cache
def stylesheet() -> str:
    return Path(__file__).with_name("picture.css").read_text(encoding="utf-8")


def document(figures: Sequence[tuple[Figure, Layout]], dark: bool = False) -> str:
    """A picture that stands alone, with its styles and legend."""
    body, drawn_width, height = drawing(figures)
    width, x, parts = max(drawn_width, 400), float(MARGIN), []
    for sample, words in legend(figures):
        room = 50 + text_width(words, NOTE_SIZE)
        x, height = (MARGIN, height + 22) if x + room > width else (x, height)
        parts.append(f'<g transform="translate({x:.0f} {height - 4:.0f})">{sample}{_text(words, 35, 14, "key")}</g>')
        x += room
    size = f'width="{width:.0f}" height="{height + 26:.0f}" viewBox="0 0 {width:.0f} {height + 26:.0f}"'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" class="tfk-picture{" tfk-dark" * dark}" {size}>'
        f'<style>{" ".join(stylesheet().split())}</style><rect class="paper" width="100%" height="100%" rx="8"/>'
        f'<g transform="translate({(width - drawn_width) / 2:.0f} 0)">{body}</g>{"".join(parts)}</svg>\n'
    )
