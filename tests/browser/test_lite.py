"""The lessons in the built book's JupyterLite, with every other host blocked."""

import json
import os

import pytest
from playwright.sync_api import expect

from tests.browser.lab import KERNEL_IS_IDLE, Bench
from tests.browser.site import BOOK, served, visit
from tests.course.test_grading import graded

STARTING = 300_000  # milliseconds
NOTEBOOK = "jupyterapp.shell.currentWidget.context"
CELLS = f"[...{NOTEBOOK}.model.cells]"
ANSWER = """def kept(program):
    found = [op for op in program.ops if op.fetched or op.facts.must_execute]
    for op in found:
        found += [one for one in {*op.inputs, *op.control_inputs} if isinstance(one, tk.Op) and one not in found]
    return found

pruning.check(kept)"""


def run_lesson(page):
    """Run all of its cells, and return the workbench of its first puzzle."""
    page.wait_for_function(KERNEL_IS_IDLE, timeout=STARTING)
    page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells').then(() => 0)")
    assert page.evaluate(f"{CELLS}.flatMap(cell => cell.toJSON().outputs ?? []).filter(out => out.ename)") == []
    page.evaluate(f"""jupyterapp.shell.currentWidget.content.scrollToItem(
        {CELLS}.findIndex(cell => cell.sharedModel.source.startsWith("lost =")), "start")""")
    return Bench(page, page.locator(".jp-Cell", has_text='tk.puzzle("lost update")').locator(".tfk"))


@pytest.mark.skipif(not BOOK.exists() and not os.environ.get("CI"), reason="the book is not built")
def test_puzzles_that_are_solved_there_survive_a_reload_and_earn_marks(server, tmp_path):
    with served() as site, visit(server.browser, f"{site.url}/") as page:
        page.set_default_timeout(STARTING)
        page.goto(f"{site.url}/lessons/04_pruning.html")
        page.get_by_role("link", name="Edit and run this lesson").click()
        bench = run_lesson(page)
        bench.click("count")
        bench.press("must_execute")
        expect(bench(".tfk-solved")).to_contain_text("Solved.")
        stub = f"{CELLS}.find(cell => cell.sharedModel.source.startsWith('def kept'))"
        page.evaluate(f"code => {stub}.sharedModel.setSource(code)", ANSWER)
        page.wait_for_function(f"!{NOTEBOOK}.model.dirty")  # it saves by itself

        page.reload()
        bench = run_lesson(page)
        expect(bench(".tfk-kept")).to_contain_text("1 edit came back")
        expect(bench(".tfk-solved")).to_contain_text("Solved.")
        assert "Solved." in json.dumps(page.evaluate(f"{stub}.toJSON().outputs"))
        notebook = page.evaluate(f"{NOTEBOOK}.model.toString()")

    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "mine.ipynb").write_text(notebook, encoding="utf-8")
    assert graded(BOOK / "lite/files/04_pruning.ipynb", tmp_path / "in")["mine.ipynb"]["total"] == "2"
