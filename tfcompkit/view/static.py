"""The page's files, joined, and an exploration as HTML that needs no kernel and no network."""

import json
from pathlib import Path

from tfcompkit.ir.errors import InputError
from tfcompkit.view import sharing, svg
from tfcompkit.view.exploration import Exploration
from tfcompkit.view.messages import sendable
from tfcompkit.view.picture import Picture, image

PAGE = Path(__file__).with_name("page")
PANES = ("canvas.js", "partition.js", "source.js", "panel.js", "drawer.js", "toolbar.js", "player.js", "passes.js")
DOCUMENT = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
{stylesheet}
body {{ max-width: 1400px; margin: 16px auto; padding: 0 16px; font: 13px system-ui, sans-serif; }}
[data-theme="dark"] {{ background: #111; color: #ddd; }}
</style>
<script>
if (matchMedia("(prefers-color-scheme: dark)").matches) document.documentElement.dataset.theme = "dark";
</script>
<body data-shared="{shared}">
<p>{refusal}.</p>
<div class="tfk-saved">{still}</div>
<script>
{script}
host(document.querySelector(".tfk-saved"), {traits}, () => Promise.reject(new Error("{refusal}")));
</script>
</html>
"""


def joined(*names: str) -> str:
    return "\n".join((PAGE / name).read_text(encoding="utf-8") for name in names)


def script(*more: str) -> str:
    return joined("dom.js", "notebook.js", "camera.js", *PANES, "main.js", *more)


def stylesheet() -> str:
    return svg.stylesheet() + (PAGE / "page.css").read_text(encoding="utf-8")


def document(exploration: Exploration) -> str:
    """The present state. The book's playground can go on from it, if the program is small enough for a link."""
    try:
        shared = sharing.packed(exploration)
    except InputError:
        shared = ""
    remedy = "drop this file on the playground of tfcompkit's book" if shared else "open the program in a notebook"
    return DOCUMENT.format(
        title=svg.escaped(repr(exploration.program)),
        stylesheet=stylesheet(),
        shared=shared,
        still=image(Picture(exploration.svg(), repr(exploration.program))),
        script=script("host.js"),
        traits=_literal({"_page": exploration.model(), "_source": exploration.source()}),
        refusal=f"This saved page shows one state. To go on from it, {remedy}",
    )


def _literal(value: object) -> str:
    """JavaScript for it, in which no text can end the script."""
    return json.dumps(sendable(value)).replace("<", "\\u003c")
