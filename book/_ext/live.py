"""A Sphinx extension that makes the workbenches live. What runs in the reader's browser is in ../_live."""

import json
import shutil
import subprocess
from html import escape
from pathlib import Path

import parts
import recipes
from sphinx.errors import ExtensionError

import tfcompkit as tk
from tfcompkit.view import static

BOOK = Path(__file__).resolve().parents[1]
SOURCES = BOOK / "_live"
OUT = BOOK / "_build" / "live"
OF_PYODIDE = ("pyodide.mjs", "pyodide.asm.mjs", "pyodide.asm.wasm", "pyodide-lock.json")
UPLOAD = '<p>In a notebook, a button here opens a file of your own. Here, use the <a href="{}">playground</a>.</p>'
_workbenches = {}  # by lesson and cell: the code that opens it, and how it first looks


def prepare(app):
    site = OUT / "site"
    site.mkdir(parents=True, exist_ok=True)
    _workbenches.update(_open_workbenches())
    for file in (SOURCES / "worker.js", *(parts.npm_package(parts.PYODIDE) / name for name in OF_PYODIDE)):
        shutil.copy(file, site)
    (site / "workbench.css").write_text(static.stylesheet(), encoding="utf-8")
    (site / "workbench.js").write_text(_script(), encoding="utf-8")
    app.add_css_file("../live/workbench.css")
    app.add_js_file("../live/workbench.js", loading_method="defer")


def _script():
    """One plain script, since a page that is opened from disk may load no module."""
    own = [(SOURCES / name).read_text(encoding="utf-8") for name in ("python.js", "lessons.js", "playground.js")]
    examples = f"const EXAMPLES = {json.dumps(tk.examples())};"
    return "\n".join(["(() => {", static.script("host.js"), examples, *own, "})();"])


def _open_workbenches():
    """This is done on Pyodide, so a workbench that would fail in a browser, or differ from the notebook, fails here."""
    code = {}
    stored = {}
    for path in sorted((BOOK / "lessons").glob("*.ipynb")):
        notebook = json.loads(path.read_text(encoding="utf-8"))
        for place, data in recipes.workbenches(notebook):
            key = f"lessons/{path.stem}, cell {place}"
            code[key] = recipes.recipe(notebook, place)
            stored[key] = "".join(data["text/plain"])
    opened = _pack(code)
    for key, reply in opened.items():
        found = reply.get("error") or reply["answer"]["summary"]
        if found != stored[key]:
            raise ExtensionError(f"{key} has stored:\n{stored[key]}\nbut in a browser it gives:\n{found}")
    return {key: {"recipe": code[key], "traits": opened[key]["answer"]["traits"]} for key in code}


def _pack(code):
    pyodide = parts.npm_package(parts.PYODIDE)
    job = {"wheels": [wheel.name for wheel in parts.wheels()], "recipes": code}
    (OUT / "job.json").write_text(json.dumps(job))
    subprocess.run(["node", SOURCES / "pack.mjs", pyodide, BOOK.parent, parts.CACHE, OUT], check=True)
    return json.loads((OUT / "opened.json").read_text())


def lessons(app, env, added, changed, removed):
    """They are read at every build, since how a workbench looks depends on the package."""
    return [name for name in env.found_docs if name.startswith("lessons/")]


def embed(app, name, source):
    """Each workbench's stored picture gets what lessons.js needs. Without JavaScript the picture stays."""
    if not name.startswith("lessons/"):
        return
    notebook = json.loads(source[0])
    for place, data in recipes.workbenches(notebook):
        workbench = escape(json.dumps(_workbenches[f"{name}, cell {place}"]), quote=False).replace("'", "&#39;")
        data["text/html"] = f"<div class='tfk-live' data-workbench='{workbench}'>{''.join(data['text/html'])}</div>"
    for cell in notebook["cells"]:
        if "tk.upload()" in "".join(cell["source"]) and cell.get("outputs"):
            cell["outputs"][-1]["data"]["text/html"] = UPLOAD.format("../playground.html")
    source[0] = json.dumps(notebook)


def publish(app, error):
    if not error:
        shutil.copytree(OUT / "site", Path(app.outdir, "live"), dirs_exist_ok=True)


def setup(app):
    app.connect("builder-inited", prepare)
    app.connect("env-get-outdated", lessons)
    app.connect("source-read", embed)
    app.connect("build-finished", publish)
    return {"parallel_read_safe": True}
