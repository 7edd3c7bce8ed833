"""Which of a lesson's cells a browser runs for a workbench. The book's build runs them for every lesson."""

import runpy
from pathlib import Path

recipe = runpy.run_path(Path(__file__).parents[1] / "book/_ext/recipes.py")["recipe"]


def recipe_of_last(*sources):
    return recipe({"cells": [{"cell_type": "code", "source": source} for source in sources]}, len(sources) - 1)


def test_only_what_the_cell_depends_on_is_run():
    cells = ["import tk", "a = 0", "a = 1\nshow(a)", "slow = search(a)", "a += 1", "b = 2\ntk.explore(a, b)"]
    assert recipe_of_last(*cells) == ("import tk\na = 1\na += 1\nb = 2", "tk.explore(a, b)")


def test_a_local_name_hides_no_earlier_cell():
    cells = ["a = 1", "b = [a for a in 'xy']\ndef f():\n    a = 2", "explore(a, b, f)"]
    assert recipe_of_last(*cells)[0].startswith("a = 1\n")
