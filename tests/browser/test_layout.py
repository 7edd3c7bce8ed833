"""The graph, the control just touched and the answer are on screen together, and can be read."""

import pytest
from playwright.sync_api import expect

import tfcompkit as tk

ENQUEUE = "EnqueueTPUEmbeddingIntegerBatch"
AT_ONCE = 5  # a browser slows down with many workbenches on one page
SELECT_IN_EACH = "for bench in benches: bench.select(bench.program.ops[len(bench.program.ops) // 2])"
# What is wrong with each workbench, once it is scrolled to. `wanted` are selectors of what must be wholly in view.
FLAWS = """(roots, wanted) => roots.map(root => {
    root.scrollIntoView({block: "center"});
    const isSeen = element => {
        const part = element.querySelector(element.matches(".open") ? ".label" : ".shape, .line");
        const box = (element.matches("g") ? part : element).getBoundingClientRect();
        let seen = box.width + box.height > 0;
        for (let outer = element.parentElement; outer !== document.body; outer = outer.parentElement) {
            const {display, overflow} = getComputedStyle(outer);
            if (overflow === "visible" || display === "contents") continue;
            const frame = outer.getBoundingClientRect();
            seen &&= box.left > frame.left - 1 && box.right < frame.right + 1;
            seen &&= box.top > frame.top - 1 && box.bottom < frame.bottom + 1;
        }
        return seen;
    };
    const size = label => parseFloat(getComputedStyle(label).fontSize) * label.getScreenCTM().a;
    const least = Math.min(...[...root.querySelectorAll(".tfk-canvas text")].map(size));
    const unseen = wanted.filter(selector => ![...root.querySelectorAll(selector)].some(isSeen));
    return least >= 10 ? unseen : [...unseen, `labels of ${least} px`];
})"""
# A pane fits itself to its room when the browser next draws a frame, which on a busy machine may be much later.
PAINTED = "new Promise(resolve => requestAnimationFrame(() => requestAnimationFrame(() => resolve())))"
FRAME = [".tfk-toolbar", ".tfk-foot", ".tfk-canvas .item:not(.lane, .heading, .open)"]
ANSWER = [".tfk-canvas .item.selected", ".tfk-why h4", ".tfk-section:first-of-type .tfk-summary"]


def flaws(roots, *wanted):
    roots.page.evaluate(PAINTED)
    return roots.evaluate_all(FLAWS, [*FRAME, *wanted])


@pytest.fixture
def laptop(lab):
    size = lab.page.viewport_size
    lab.page.set_viewport_size({"width": 1280, "height": 720})
    yield lab
    lab.page.set_viewport_size(size)


@pytest.mark.parametrize(("width", "height"), [(1280, 720), (1920, 1080)])
def test_every_example_is_readable_with_its_selection_and_answer_in_view(laptop, width, height):
    laptop.page.set_viewport_size({"width": width, "height": height})
    roots = laptop.page.locator(".tfk")
    found = {}
    for start in range(0, len(tk.examples()), AT_ONCE):
        names = tk.examples()[start : start + AT_ONCE]
        laptop.explore(f"benches = [tk.explore(tk.example(name)) for name in {names}]\ndisplay(*benches)")
        expect(roots.locator(".tfk-frame:first-child .tfk-picture[viewBox]")).to_have_count(len(names))
        at_first = flaws(roots)
        assert laptop.python(SELECT_IN_EACH) == ""
        for root, name in zip(roots.all(), names, strict=True):
            expect(root.locator(".item.selected").first, name).to_be_attached()
        found |= {name: one + other for name, one, other in zip(names, at_first, flaws(roots, *ANSWER), strict=True)}
    assert found == {name: [] for name in tk.examples()}


def test_an_analysis_that_is_switched_on_comes_first_and_its_notes_are_whole(laptop):
    bench = laptop.explore("tk.explore(tk.example('mask_random_lengths.graphdef'), select='SequenceMask/Range')")
    bench.press("show:consts")
    expect(bench(".tfk-section").first).to_have_attribute("data-title", "Constants")
    expect(bench.op("SequenceMask/Range").locator(".note")).to_have_text("needs delta, limit, start")
    expect(bench(".tfk-canvas .note[textLength]")).to_have_count(0)
    assert flaws(bench.root, *ANSWER, '[data-id="const:limit"]') == [[]]


def test_side_by_side_is_readable_and_a_name_in_the_news_selects(laptop):
    bench = laptop.explore("tk.explore(tk.example('tpu_embedding.graph'))")
    bench.press("compare:effects:before")
    assert flaws(bench.root, ".tfk-frame:first-child .item.op", ".tfk-frame:last-child .link.gained") == [[]]
    bench(".tfk-news").get_by_role("button", name=f"{ENQUEUE}_4").click()
    expect(bench(".tfk-why h4")).to_contain_text(f"{ENQUEUE}_4")
    assert flaws(bench.root, *ANSWER) == [[]]


def test_a_large_comparison_opens_on_its_change(laptop):
    bench = laptop.explore("p = tk.example('mlp_adam.flat')\ntk.explore(p.without('AssignSubVariableOp_3'), against=p)")
    assert flaws(bench.root, ".tfk-frame:first-child .item.removed", ".tfk-frame:last-child .item.op") == [[]]


def test_a_menu_works_by_keyboard(laptop):
    bench = laptop.explore("tk.explore(tk.example('tpu_embedding.flat'))")
    bench.control("show").focus()
    for key in ("ArrowDown", "ArrowDown", " "):
        laptop.page.keyboard.press(key)
    expect(bench.control("show:prune")).not_to_be_checked()
    expect(bench.control("show:prune")).to_be_hidden()
    expect(bench.control("show")).to_be_focused()
    laptop.page.keyboard.press("Enter")
    expect(bench.control("show:prune")).to_be_visible()
    laptop.page.keyboard.press("Escape")
    expect(bench.control("show:prune")).to_be_hidden()


def test_lanes_keep_their_names_when_they_are_scrolled(laptop):
    bench = laptop.explore("tk.explore(tk.example('mlp_adam.flat'), view='lanes')")
    expect(bench(".tfk-pinned").first).to_be_hidden()
    box = bench(".tfk-window").first.bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + 4
    laptop.page.mouse.move(x + 200, y)
    laptop.page.mouse.down()
    laptop.page.mouse.move(x - 200, y, steps=3)
    laptop.page.mouse.up()
    assert flaws(bench.root, ".tfk-pinned") == [[]]
