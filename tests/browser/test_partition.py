"""The Partition view, in JupyterLab and Chromium."""

from playwright.sync_api import expect

CHAIN = """
g = tk.Builder()
a = g.Neg(g.constant(3.0, name="three"), name="a")
b = g.Square(a, name="b")
program = g.build(g.Abs(b, name="c", colocate_with=b))
bench = tk.explore(tk.partition(program))
bench"""
SMALLEST_LABEL = """labels => Math.min(...labels.map(label =>
    parseFloat(getComputedStyle(label).fontSize) * label.getScreenCTM().a))"""


def drag_to_lane(bench, name, device):
    bench.op(name).locator(".title").drag_to(bench(f'[data-item="lane:{device}"]'))
    bench.settle()


def test_drag_an_op_see_its_transfer_and_step_a_value_across(lab):
    bench = lab.explore(CHAIN)
    expect(bench(".tfk-traffic")).to_have_text("No transfers")
    drag_to_lane(bench, "b", "CPU:1")
    expect(bench(".tfk-traffic")).to_have_text("1 transfer, 4 bytes")
    expect(bench.edge("a/send_to_CPU_1", "a/recv_on_CPU_1", "channel")).to_have_count(1)
    expect(bench(".tfk-news")).to_contain_text("c is on CPU:1: it must be with b")
    assert lab.python("print(bench.code)").endswith("edited.with_device('b', '/device:CPU:1')")

    bench.press("mode:step")
    bench(".tfk-canvas .ready").click()
    expect(bench(".tfk-canvas .flying > .title")).to_have_text("-3")
    bench.press("run:step")
    expect(bench(".tfk-canvas .flying")).to_have_count(0)
    expect(bench.op("a/recv_on_CPU_1").locator(".note")).to_have_text("-3")
    expect(bench(".tfk-values")).to_contain_text("9")


def test_move_by_keyboard_to_a_new_device_into_a_conflict_and_back(lab):
    bench = lab.explore(CHAIN)
    bench.press("add-device")
    bench.click("b")
    for device in ("CPU:1", "CPU:2"):
        bench.page.keyboard.press("Shift+ArrowDown")
        expect(bench(".tfk-news")).to_contain_text(f"b moved to {device}")
    expect(bench.edge("a/send_to_CPU_2", "a/recv_on_CPU_2", "channel")).to_have_count(1)
    bench.click("c")
    bench.page.keyboard.press("Shift+ArrowUp")
    expect(bench('.tfk-section[data-title="Refused"]')).to_contain_text("c is colocated with b")
    expect(bench(".tfk-canvas .refused")).to_have_count(2)
    bench.page.keyboard.press("Control+z")
    expect(bench(".tfk-traffic")).to_have_text("1 transfer, 4 bytes")
    bench.press("reset")
    expect(bench(".tfk-canvas .transfer")).to_have_count(0)


def test_a_loop_is_readable_and_sends_a_dead_value_in_its_last_trip(lab):
    bench = lab.explore('tk.explore(tk.partition(tk.puzzle("quiet loop").program))')
    expect(bench(".tfk-canvas .control-loop")).to_have_count(10)
    assert bench(".tfk-canvas text").evaluate_all(SMALLEST_LABEL) >= 10
    bench.press("mode:step")
    bench.press("run:end")
    expect(bench(".tfk-canvas .heading", has_text="trip 5")).to_have_count(2)
    expect(bench.op("switch/1/recv_on_CPU_1").locator(".note")).to_have_text("dead")
