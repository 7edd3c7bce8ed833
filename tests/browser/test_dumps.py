"""A dump of several modules, hostile names, and Notebook 7."""

from playwright.sync_api import expect

from tests.browser.lab import Bench


def test_step_through_a_pass_log_and_analyse_one_module(lab):
    bench = lab.explore("from tests.formats.test_modules import PASS_LOG\ntk.explore(PASS_LOG)")
    bench(".tfk-entry", has_text="Canonicalizer").click()
    expect(bench(".tfk-went")).to_contain_text("NoOp")
    bench(".tfk-entry", has_text="Legalize").click()
    expect(bench(".tfk-panel")).to_contain_text("this is StableHLO")
    bench.press("view:graph")
    expect(bench(".tfk-canvas .link.effect")).to_have_count(1)


def test_names_from_a_file_are_text_on_the_page(lab):
    bench = lab.explore("from tests.programs import *\np = odd_program('mlir')\ntk.explore(p, select=p.ops[2])")
    for view in ("graph", "lanes", "nearby", "run", "passes"):
        bench.press(f"view:{view}")
        expect(bench.root).to_contain_text("<marquee")
        expect(lab.page.locator("marquee")).to_have_count(0)


def test_the_tour_in_notebook_7(lab):
    page = lab.browser.new_page(viewport={"width": 1280, "height": 1000})
    page.goto(f"{lab.url}/notebooks/01_tour.ipynb?token={lab.token}", timeout=120_000)
    expect(page.locator("body")).to_have_attribute("data-notebook", "notebooks")
    expect(page.locator(".jp-Notebook-ExecutionIndicator[data-status=idle]")).to_be_attached(timeout=120_000)
    page.locator(".jp-CodeCell .cm-content").first.click()
    page.keyboard.press("Control+Enter")
    bench = Bench(page, page.locator(".tfk").first)
    expect(bench(".tfk-canvas .link.effect").first).to_be_attached(timeout=60_000)
    bench.press("attr:device_ordinal:more")
    expect(bench(".tfk-canvas .link.effect.lost")).to_have_count(1)
    page.locator(".jp-CodeCell .cm-content").first.click()
    page.keyboard.press("Control+Enter")
    expect(bench(".tfk-kept")).to_contain_text("1 edit came back")
    page.close()
