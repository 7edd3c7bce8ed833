"""Devices and the Passes view, in JupyterLab and Chromium."""

from playwright.sync_api import expect

MERGING = """
g = tk.Builder()
left, right = (g.arg(name, device="/device:TPU:0") for name in ("left", "right"))
program = g.build(g.Merge(left, right, name="joined")[0])
bench = tk.explore(program, show=["devices"])
bench"""


def test_remove_the_tpu_and_the_round_trip_is_skipped(lab):
    bench = lab.explore(
        "from tests.programs import branching\ntk.explore(tk.bridge(branching(), 'CPU,TPU', enable_mlir_bridge=True))"
    )
    decision = bench('.tfk-section[data-title="Decision"]')
    expect(decision).to_contain_text("The graph goes through MLIR")
    expect(bench(".tfk-came").first).to_contain_text("y_if = If(flip, x)")
    bench.press("pass:bridge: devices")
    expect(bench(".tfk-diff")).to_have_text("No line differs.")
    bench.press("devices:CPU")
    expect(decision).to_contain_text("The graph is left untouched")
    expect(bench.control("pass:functionalize and import")).to_contain_text("skipped")
    expect(bench.op("y_if")).to_have_count(0)
    bench.press("bridge:before")
    expect(bench.op("y_if")).to_have_count(1)
    bench.choose("config:flag", "false")
    expect(decision).to_contain_text("the process-wide flag turns it off")


def test_move_an_argument_and_a_merge_loses_its_device(lab):
    bench = lab.explore(MERGING)
    expect(bench.op("joined").locator(".note")).to_have_text("TPU:0")
    bench(".tfk-canvas .argument", has_text="right").click()
    bench.choose("device", "TPU:1")
    expect(bench.op("joined").locator(".note")).to_have_count(0)
    expect(bench(".tfk-canvas .conflict")).to_have_count(1)
    expect(bench(".tfk-news")).to_contain_text("No longer placed by the pass: joined")
    assert lab.python("exec(bench.code); print(tk.devices(edited).device('right'))") == "/device:TPU:1"
    bench.press("undo")
    bench.press("step:devices")
    expect(bench(".tfk-summary")).to_contain_text("Sweep 1: joined takes TPU:0 from left and right")
