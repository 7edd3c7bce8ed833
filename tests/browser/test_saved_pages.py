"""A saved workbench, opened from disk with no kernel."""

from playwright.sync_api import expect

import tfcompkit as tk
from tests.browser.lab import Bench
from tests.browser.site import visit
from tests.programs import training_step


def test_it_shows_its_state_and_says_how_to_go_on(server, tmp_path):
    tk.explore(training_step(), select="second").save(saved := tmp_path / "step.html")
    with visit(server.browser, saved.as_uri()) as page:
        page.goto(saved.as_uri())
        bench = Bench(page, page.locator(".tfk"))
        expect(bench(".tfk-why h4")).to_contain_text("second")
        bench.click("first")
        expect(bench.root).to_contain_text("drop this file on the playground")
        expect(bench.edge("first", "second")).to_have_count(1)
