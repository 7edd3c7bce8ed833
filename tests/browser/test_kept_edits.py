"""Edits travel in the notebook's file."""

import nbformat
from playwright.sync_api import expect

from tests.browser.lab import Bench

PUZZLE = "import tfcompkit as tk\nlost = tk.puzzle('lost update')\nlost"
STEP = "from tests.programs import training_step\nbench = tk.explore(training_step(){})\nbench"


def test_an_edit_comes_back_after_saving_restarting_and_reopening(lab):
    name = lab.scratch(PUZZLE, "print(lost.check())")
    bench = lab.run_all()
    bench.click("count")
    bench.press("must_execute")
    expect(bench(".tfk-solved")).to_contain_text("Solved.")
    kernel = lab.python("import os; print(os.getpid())")
    lab.command("notebook:clear-all-cell-outputs")
    lab.command("docmanager:save")
    lab.close()
    notebook = nbformat.read(lab.folder / name, 4)
    nbformat.validate(notebook)
    (lab.folder / name).rename(lab.folder / "handed_in.ipynb")

    lab.open("handed_in.ipynb")
    bench = lab.run_all()
    assert lab.python("import os; print(os.getpid())") != kernel
    expect(bench(".tfk-solved")).to_contain_text("Solved.")
    expect(bench(".tfk-kept")).to_contain_text("1 edit came back")
    expect(lab.page.locator(".jp-OutputArea-output").last).to_contain_text("Solved. MustExecute")
    bench.press("reset")
    expect(bench(".tfk-solved")).to_be_hidden()


def test_running_the_cell_again_keeps_edits_and_offers_them_to_a_changed_program(lab):
    bench = lab.explore(STEP.format(""))
    bench.click("load")
    bench.press("must_execute")
    bench = lab.run_all()
    expect(bench(".tfk-kept")).to_contain_text("1 edit came back")
    assert lab.python("print(bench.program['load'].facts.must_execute)") == "False"

    bench = lab.explore(STEP.format(".with_op('NoOp', name='idle')"), afresh=False)
    expect(bench(".tfk-kept")).to_contain_text("1 edit of an earlier program")
    assert lab.python("print(bench.program['load'].facts.must_execute)") == "True"
    bench.press("take-offer")
    expect(bench(".tfk-kept")).to_be_hidden()
    assert lab.python("print(bench.program['load'].facts.must_execute)") == "False"


def test_a_picked_schedule_comes_back(lab):
    bench = lab.explore("money = tk.puzzle('free money')\nmoney")
    for name in ("see_left", "take", "give", "see_right"):
        bench(f'.ready[data-key="op:{name}"]').click()
        bench.settle()
    bench = lab.run_all()
    expect(bench(".tfk-kept")).to_contain_text("schedule")
    expect(bench(".tfk-solved")).to_contain_text("Solved.")


def test_a_workbench_that_has_no_cell_says_that_its_edits_are_not_saved(lab):
    lab.explore("tk.explore()")
    lab.python("from tests.programs import training_step\nelsewhere = tk.explore(training_step())")
    lab.explore("elsewhere")
    bench = Bench(lab.page, lab.page.locator(".tfk").first)
    bench.press("effects:before")
    expect(bench(".tfk-kept")).to_contain_text("not saved with the notebook")
