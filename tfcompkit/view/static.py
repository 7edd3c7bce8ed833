"""An exploration as HTML that needs no kernel and no network."""

import base64
import gzip
from pathlib import Path

from tfcompkit.view import svg
from tfcompkit.view.exploration import Exploration
from tfcompkit.view.picture import Picture, image
from tfcompkit.view.recording import Recording

PAGE = Path(__file__).with_name("page")
PANES = ("canvas.js", "partition.js", "source.js", "panel.js", "drawer.js", "toolbar.js", "player.js", "passes.js")
STATES, SMALL = 400, 60  # so many states are recorded of a program of so many ops, and fewer of a larger one
DOCUMENT = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
body {{ max-width: 1400px; margin: 16px auto; padding: 0 16px; }}
[data-theme="dark"] {{ background: #111; }}
</style>
<script>
if (matchMedia("(prefers-color-scheme: dark)").matches) document.documentElement.dataset.theme = "dark";
</script>
<body>
{body}
</html>
"""


def joined(*names: str) -> str:
    return "\n".join((PAGE / name).read_text(encoding="utf-8") for name in names)


def script(*more: str) -> str:
    return joined("dom.js", "notebook.js", "camera.js", *PANES, "main.js", *more)


def stylesheet() -> str:
    return svg.stylesheet() + (PAGE / "page.css").read_text(encoding="utf-8")


def fragment(exploration: Exploration, states: int | None = None) -> str:
    """Without JavaScript it is a still picture."""
    usual = max(20, STATES * SMALL // max(SMALL, len(exploration.program.ops)))
    recording = Recording(exploration, usual if states is None else states)
    packed = base64.b64encode(gzip.compress(recording.to_json().encode(), mtime=0)).decode()
    still = image(Picture(exploration.svg(), repr(exploration.program)))
    code = f'{script("replay.js")}\nreplay(document.currentScript.previousElementSibling, "{packed}");'
    return f"<style>{stylesheet()}</style><div>{still}</div><script>(() => {{\n{code}\n}})();</script>"


def document(exploration: Exploration, states: int | None = None) -> str:
    return DOCUMENT.format(title=svg.escaped(repr(exploration.program)), body=fragment(exploration, states))
