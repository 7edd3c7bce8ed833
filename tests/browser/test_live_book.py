"""The built book, with the package running in the browser and every other host blocked."""

import gzip
import os

import pytest
from playwright.sync_api import expect

import tfcompkit as tk
from tests.browser.lab import Bench
from tests.browser.site import BOOK, served, visit
from tests.programs import odd_program, training_step
from tfcompkit.course.examples import example_file

STARTING = 120_000  # milliseconds
STABLEHLO = """module @jit_f {
  func.func public @main(%arg0: tensor<4xf32>) -> tensor<4xf32> {
    %0 = stablehlo.multiply %arg0, %arg0 : tensor<4xf32>
    %1 = stablehlo.negate %arg0 : tensor<4xf32>
    return %0 : tensor<4xf32>
  }
}
"""
DROP = """files => {
    const dataTransfer = new DataTransfer();
    for (const [name, bytes] of files) dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
    document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
}"""


@pytest.fixture(scope="module")
def site():
    if not BOOK.exists() and not os.environ.get("CI"):
        pytest.skip("the book is not built")
    with served() as site:
        yield site


@pytest.fixture
def page(server, site):
    with visit(server.browser, f"{site.url}/") as page:
        yield page


@pytest.fixture(scope="module")
def playground(server, site):
    """With Python started, once for all tests."""
    with visit(server.browser, f"{site.url}/") as page:
        page.goto(f"{site.url}/playground.html")
        page.locator("[data-id=example]").select_option("tf_send_recv.hlo")
        opened(page)
        yield page


def opened(page):
    expect(page.locator(".tfk-status > :is(b, .tfk-refusal)")).to_be_visible(timeout=STARTING)
    return Bench(page, page.locator(".tfk"))


def drop(page, files):
    page.evaluate(DROP, [(name, list(data)) for name, data in files.items()])
    return opened(page)


def shows_report(page, program):
    headings = [row["summary"] for row in tk.report(program).rows()]
    expect(page.locator(".tfk-report b")).to_have_text(headings)


def test_a_reader_edits_solves_a_puzzle_and_shares(page, site, playground):
    site.requests.clear()
    page.goto(f"{site.url}/lessons/01_tour.html")
    bench = Bench(page, page.locator(".tfk").nth(2))
    expect(bench(".tfk-canvas .item").first).to_be_visible()
    assert [request for request in site.requests if "pyodide" in request or ".zip" in request] == []
    bench(".tfk-menu > button", has_text="Analyses").click()
    bench.control("show:consts").click()
    expect(page.locator(".tfk-starting")).to_be_visible()
    expect(bench.root).to_have_attribute("aria-busy", "false", timeout=STARTING)
    expect(page.locator(".tfk-starting")).to_have_count(0)

    installed = tk.explore(tk.example("mlp_adam.flat"))._exploration
    installed.show("consts", True)
    installed.select(["op:AssignSubVariableOp_1"], True)
    installed.add("tf.PrintV2")
    bench.pick("search", "AssignSubVariableOp_1", "AssignSubVariableOp_1")
    bench.pick("add", "PrintV2", "PrintV2")
    steps = [step["text"] for section in installed.model()["panel"]["sections"] for step in section["steps"]]
    assert steps
    for step in steps:
        expect(bench.root).to_contain_text(step)

    puzzle = Bench(page, page.locator(".tfk").nth(1))
    puzzle.press("attr:device_ordinal:more")
    expect(puzzle(".tfk-solved")).to_be_empty()
    puzzle.click("right_2")
    puzzle.press("attr:device_ordinal:more")
    expect(puzzle(".tfk-solved")).to_contain_text("Each core has its own queue")

    page.locator("[data-id=link]").nth(2).click()
    expect(link := page.locator(".tfk-share input").nth(2)).to_be_visible()
    playground.goto(link.input_value())
    expect(playground.locator(".tfk-status")).to_have_text("The shared program")
    shared = opened(playground)
    shows_report(playground, installed.program)
    expect(shared.control("show:consts")).to_be_checked()
    expect(shared.op("PrintV2")).to_have_count(1)
    shared.press("undo")
    expect(shared.op("PrintV2")).to_have_count(0)


def test_a_saved_model_and_stablehlo_are_dropped_and_stay_in_the_browser(playground, site):
    site.requests.clear()
    model = gzip.decompress(example_file("windows.saved_model").read_bytes())
    bench = drop(playground, {"saved_model.pb": model})
    shows_report(playground, tk.load(model))
    expect(bench(".tfk-canvas .item").first).to_be_visible()
    bench = drop(playground, {"f.mlir.gz": gzip.compress(STABLEHLO.encode())})
    shows_report(playground, tk.load(STABLEHLO))
    expect(bench.root).to_contain_text("stablehlo.negate")
    assert site.requests == []


def test_several_files_are_the_steps_of_a_dump(playground):
    before = training_step()
    after = before.with_attr("second", device_ordinal=1)
    bench = drop(playground, {"0_start.mlir": tk.to_mlir(before).encode(), "1_moved.mlir": tk.to_mlir(after).encode()})
    expect(bench.root).to_contain_text("1 moved")


def test_a_folder_is_picked(playground, tmp_path):
    (tmp_path / "variables").mkdir()
    (tmp_path / "variables/variables.index").write_bytes(b"\0")
    (tmp_path / "saved_model.pb").write_bytes(gzip.decompress(example_file("mlp.saved_model").read_bytes()))
    playground.locator("[data-id=folder]").set_input_files(tmp_path)
    expect(playground.locator(".tfk-status")).to_contain_text(tmp_path.name)
    opened(playground)
    shows_report(playground, tk.load(tmp_path))


def test_a_saved_page_goes_on(playground, tmp_path):
    tk.explore(training_step(), select="second").save(saved := tmp_path / "step.html")
    bench = drop(playground, {"step.html": saved.read_bytes()})
    bench.press("attr:device_ordinal:more")
    expect(bench.edge("first", "second")).to_have_count(0)


def test_pasted_text_stays_text(playground):
    playground.locator("[data-id=text]").fill(tk.to_mlir(odd_program("flat")))
    playground.locator("[data-id=open-text]").click()
    expect(opened(playground).root).to_contain_text("marquee")
    expect(playground.locator("marquee")).to_have_count(0)


def test_what_cannot_be_done_is_said(playground):
    bench = drop(playground, {"<marquee>.mlir": b"func.func @f() { return %x : tensor<f32> }"})
    expect(playground.locator(".tfk-refusal")).to_contain_text("<marquee>.mlir:1:25")
    expect(bench.root).to_have_count(0)
    g = tk.Builder()
    narrow = g.build(g.Neg(g.Cast(g.constant(1.1), types="tensor<bf16>")))
    bench = drop(playground, {"narrow.mlir": tk.to_mlir(narrow).encode()})
    expect(playground.locator(".tfk-report")).to_contain_text("bfloat16, which a browser does not have")
    expect(bench.op("Neg")).to_have_count(1)


def test_from_disk_a_lesson_shows_its_workbenches_and_says_how_to_make_them_live(server, site):
    pages = [BOOK / "index.html", BOOK / "generated/api.html", *sorted(BOOK.glob("lessons/*.html"))]
    assert len(pages) > 15
    with visit(server.browser, BOOK.as_uri()) as page:
        for path in pages:
            page.goto(path.as_uri())
            count = path.read_text(encoding="utf-8").count("data-workbench=")
            expect(page.locator(".tfk-live .tfk")).to_have_count(count)
            expect(page.locator(".tfk-share", has_text="python -m http.server")).to_have_count(count)
            expect(page.locator(".stderr, .traceback")).to_have_count(0)
        page.goto((BOOK / "lessons/01_tour.html").as_uri())
        bench = Bench(page, page.locator(".tfk").first)
        bench.click("first")
        expect(bench.root).to_contain_text("opened from disk")
