"""The Run view, in JupyterLab and Chromium."""

from playwright.sync_api import expect

ASKING = """
b = tk.HloBuilder()
def asker():
    b.send(1.0, channel=1, name="question")
    return b.recv("f32[]", channel=2, name="answer")
program = b.build_group(asker, lambda: b.send(b.add(b.recv("f32[]", channel=1), 1), channel=2))
bench = tk.explore(tk.run(program, schedule=[]))
bench"""


def take(bench, name):
    bench(f'.tfk-canvas .ready[data-key="op:{name}"]').click()
    bench.settle()


def test_step_into_a_deadlock_add_the_token_and_run_to_the_end(lab):
    bench = lab.explore(ASKING)
    for name in ("answer_start", "answer_done", "recv_start", "recv_done"):
        take(bench, name)
    verdict = bench('.tfk-section[data-title="Verdict"]')
    expect(verdict).to_contain_text("Deadlock: device 0 waits for device 1, which waits for device 0")
    expect(bench(".tfk-canvas .stuck")).to_have_count(2)
    expect(bench(".tfk-canvas .link.waits-for")).to_have_count(2)
    bench.click("answer_start")
    bench.choose("token", "question")
    expect(bench(".tfk-canvas .ready")).to_have_count(2)
    bench.press("run:play")
    expect(verdict).to_contain_text("Everything runs to its end")
    expect(bench(".tfk-canvas .link.message")).to_have_count(2)
    bench.press("run:search")
    expect(bench('.tfk-section[data-title="Search"]')).to_contain_text("All schedules give 1 outcome, and no deadlock")
    assert lab.python("print(bench.run.results[0])") == "2.0"


def test_scrubbing_buffers_and_the_remedy(lab):
    bench = lab.explore("from tests.programs import swap\ntk.explore(swap(), view='run')")
    expect(bench(".tfk-values")).to_contain_text("out_start of device 1: 1")
    bench.control("run:at").focus()
    bench.page.keyboard.press("ArrowLeft")
    expect(bench(".tfk-count")).to_have_text("3 of 4")
    bench.press("run:end")
    bench.press("remedy")
    expect(bench(".tfk-values")).to_contain_text("device 0: 1")
    bench.press("undo")
    expect(bench(".tfk-canvas .stuck")).to_have_count(2)
    bench.control("run:capacity").click(click_count=3)
    bench.page.keyboard.type("1\n")
    expect(bench(".tfk-canvas .stuck")).to_have_count(0)


def test_try_all_orders_proves_nothing_of_variables_with_no_value(lab):
    bench = lab.explore('tk.explore(tk.puzzle("free money").program, view="run")')
    bench.press("run:search")
    found = bench('.tfk-section[data-title="Search"]')
    expect(found).to_contain_text("It is not known whether the order changes the results")
    expect(found).to_contain_text("give the variables left and right a first value")
    expect(found).not_to_contain_text("1 outcome")


SEEN = """canvas => {
    const pane = canvas.getBoundingClientRect();
    const inside = box =>
        box.left >= pane.left && box.right <= pane.right && box.top >= pane.top && box.bottom <= pane.bottom;
    const pixels = text => parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().a;
    return {
        least: Math.min(...[...canvas.querySelectorAll("text")].map(pixels)),
        current: [...canvas.querySelectorAll(".current > .shape")].some(shape => inside(shape.getBoundingClientRect())),
    };
}"""


def give(bench, field, text):
    bench.control(f"run:{field}").fill(text)
    bench.page.keyboard.press("Enter")
    bench.settle()


def test_a_v1_loop_is_given_an_input_and_each_step_can_be_read_on_a_laptop(lab):
    lab.page.set_viewport_size({"width": 1280, "height": 720})
    bench = lab.explore('tk.explore(tk.example("v1_control_flow.graph"), view="run")')
    give(bench, "inputs:Placeholder", "2")
    expect(bench('.tfk-section[data-title="Verdict"]')).to_contain_text("Everything runs to its end")
    for step in (66, 3, 40):
        bench.control("run:at").fill(str(step))
        expect(bench(".tfk-count")).to_have_text(f"{step} of 73")
        seen = bench(".tfk-canvas").evaluate(SEEN)
        assert seen["least"] >= 10
        assert seen["current"]
    expect(bench(".tfk-values")).to_contain_text("while/while_context")
    bench.press("undo")
    expect(bench.control("run:inputs:Placeholder")).to_have_value("")
    bench = lab.explore('tk.explore(tk.example("jax_ring_sum_compiled.hlo"), view="run")')
    for step in (29, 5, 43):
        bench.control("run:at").fill(str(step))
        expect(bench(".tfk-count")).to_have_text(f"{step} of 56")
        assert bench(".tfk-canvas").evaluate(SEEN)["current"]
    lab.page.set_viewport_size({"width": 1280, "height": 1000})


def test_a_refused_value_leaves_its_field(lab):
    bench = lab.explore('tk.explore(tk.example("jax_ring_sum_compiled.hlo"), view="run")')
    bench.press("run:samples")
    for field, wrong, reason, kept in (
        ("inputs:param.3", "[1, 2, 3]", "has the shape [3]", "range(8)"),
        ("capacity", "many", "not a whole number", "0"),
    ):
        give(bench, field, wrong)
        expect(bench(".tfk-error")).to_contain_text(reason)
        expect(bench.control(f"run:{field}")).to_have_value(kept)
