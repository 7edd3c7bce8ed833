"""Liveness and CSE, as their lesson has them."""

import json
from pathlib import Path

import tfcompkit as tk

LESSON = Path(__file__).parents[2] / "notebooks" / "14b_liveness_and_cse.ipynb"
CELLS = json.loads(LESSON.read_text(encoding="utf-8"))["cells"]
SOURCES = {tag: "".join(cell["source"]) for cell in CELLS for tag in cell["metadata"].get("tags", ())}

names = {"tk": tk, "__name__": __name__}
for source in SOURCES.values():
    exec(source, names)
live, cse = names["live"], names["cse"]
