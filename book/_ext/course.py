"""A Sphinx extension that brings the notebooks into the book, and makes its reference pages from the code."""

from pathlib import Path

import reference_pages
from pygments.lexers.special import TextLexer

BOOK = Path(__file__).resolve().parents[1]


def write(path, text):
    """Sphinx rebuilds whatever is newer, so an unchanged page is left alone."""
    path.parent.mkdir(exist_ok=True)
    if not path.exists() or path.read_text(encoding="utf-8") != text:
        path.write_text(text, encoding="utf-8")


def gather(app, config):
    notebooks = {path.name: path for path in (BOOK.parent / "notebooks").glob("*.ipynb")}
    for copy in (BOOK / "lessons").glob("*.ipynb"):
        if copy.name not in notebooks:
            copy.unlink()
    for name, path in notebooks.items():
        write(BOOK / "lessons" / name, path.read_text(encoding="utf-8"))
    write(BOOK / "generated" / "api.md", reference_pages.api())
    write(BOOK / "generated" / "command_line.md", reference_pages.command_line())


def relink(app, name, source):
    """In the repository a page links to the notebook itself."""
    source[0] = (
        source[0].replace("](../notebooks/)", "](lessons/01_tour.ipynb)").replace("](../notebooks/", "](lessons/")
    )


def drop_thebe(app, name, template, context, tree):
    """Jupyter Book adds the scripts of its remote kernels to every page, twice, though no page uses them."""
    context["script_files"][:] = [
        s for s in context["script_files"] if "thebe" not in f"{s.filename}{s.attributes}".lower()
    ]


def setup(app):
    app.add_lexer("mlir", TextLexer)  # Pygments has none
    app.connect("html-page-context", drop_thebe, priority=900)
    app.connect("config-inited", gather)
    app.connect("source-read", relink)
    return {"parallel_read_safe": True}
