"""The workbench as its user meets it: in JupyterLab, in Chromium."""

import re
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from tests.browser.lab import Bench

BUILT = "from tests.programs import training_step\nprogram = training_step()\nbench = tk.explore(program)\nbench"
ENQUEUE = "EnqueueTPUEmbeddingIntegerBatch"


def having(style):
    return re.compile(rf"\b{style}\b")


@pytest.mark.parametrize(
    ("code", "first", "second", "load", "method"),
    [
        (BUILT, "first", "second", "load", "graph pruning"),
        (
            "tk.explore(tk.example('tpu_embedding.flat'))",
            f"{ENQUEUE}_1",
            f"{ENQUEUE}_3",
            "LoadTPUEmbeddingAdagradParameters",
            "the removal of unused ops",
        ),
    ],
    ids=["built", "real"],
)
def test_toggles_change_the_answer_and_move_no_node(lab, code, first, second, load, method):
    bench = lab.explore(code)
    positions = bench.positions()
    expect(bench.edge(first, second)).to_have_count(1)
    bench.click(second)
    bench.press("attr:device_ordinal:more")
    expect(bench.edge(first, second)).to_have_count(0)
    expect(bench(f'.tfk-canvas .link.lost[data-from="op:{first}"]')).to_have_count(1)
    expect(bench(".tfk-news")).to_contain_text(f"lost: {first} \u2192 {second}")
    bench.click(load)
    expect(bench.op(load)).not_to_have_class(having("pruned"))
    bench.press("must_execute")
    expect(bench.op(load)).to_have_class(having("pruned"))
    expect(bench(".tfk-why")).to_contain_text(f"dropped by {method}")
    assert bench.positions() == positions


def test_landmark_effects_undo_redo_and_reset(lab):
    bench = lab.explore(BUILT)
    bench.press("effects:before")
    expect(bench.edge("first", "second")).to_have_count(0)
    bench.press("effects:after")
    expect(bench.edge("first", "second")).to_have_class(having("gained"))
    bench.press("effects:today")
    expect(bench(".tfk-news")).to_contain_text("Nothing changed")
    bench.click("load")
    bench.choose("effects", "unknown")
    expect(bench.edge("load", "write")).to_have_count(1)
    bench.press("undo")
    expect(bench.edge("load", "write")).to_have_count(0)
    bench.press("redo")
    expect(bench.edge("load", "write")).to_have_count(1)
    bench.press("reset")
    assert lab.python("print(bench.program is program)") == "True"


def test_one_selection_in_graph_and_text_with_its_why(lab):
    bench = lab.explore(BUILT)
    bench(".tfk-line", has_text="tf.ReadVariableOp").click()
    expect(bench.op("read")).to_have_class(having("selected"))
    expect(bench.edge("write", "read")).to_have_class(having("lit"))
    expect(bench(".tfk-properties")).to_contain_text("tensor<*xf32>")
    bench.click("first")
    expect(bench(".tfk-chosen")).to_contain_text("%first.done =")
    bench.click("load", modifiers=["Shift"])
    expect(bench(".tfk-why")).to_contain_text("first and load are not ordered")
    bench.edge("first", "second").locator("path.head").click()
    expect(bench(".tfk-why")).to_contain_text("both write TPUEmbedding (device ordinal 0)")
    expect(bench(".tfk-chosen")).to_have_count(2)


def test_four_ops_with_the_mouse_alone_and_their_code(lab):
    bench = lab.explore("bench = tk.explore()\nbench")
    bench.pick("add", "VarHandleOp")
    bench.pick("add", "AssignAddVariableOp")
    bench.pick("add", "Const")
    bench.drag("Const", "AssignAddVariableOp")
    bench.root.get_by_role("button", name="Use Const as operand 1").click()
    bench.settle()
    bench.click("v")
    bench.pick("add", "ReadVariableOp")
    bench.press("fetched")
    expect(bench.op("AssignAddVariableOp")).to_have_class(having("pruned"))
    bench.drag("AssignAddVariableOp", "ReadVariableOp")
    bench.press("control edge")
    expect(bench(".tfk-canvas .pruned")).to_have_count(0)
    bench.press("code")
    code = bench(".tfk-sheet pre").inner_text()
    same = "tk.compare(edited, bench.program).same, tk.to_mlir(edited) == tk.to_mlir(bench.program)"
    assert (
        lab.python(f"{code}\nprint({same}, len(edited.ops), bool(tk.puzzle('counter').check(edited)))")
        == "True True 4 True"
    )


def test_removing_edges_and_ops_and_changing_attributes(lab):
    bench = lab.explore(BUILT.replace("training_step()", "training_step().with_control_edge('write', 'read')"))
    bench.drag("write", "read")
    bench.press("control edge")
    expect(bench.edge("write", "read", "control")).to_have_count(0)
    bench.drag("one", "write")
    bench.press("disconnect:1")
    expect(bench.edge("input", "write", "data")).to_have_count(1)
    bench.click("load")
    bench.press("delete")
    expect(bench.op("load")).to_have_count(0)
    bench.click("second")
    bench.control("attr:device").fill("/job:other")
    bench.control("attr:device").press("Enter")
    expect(bench.edge("first", "second")).to_have_count(0)
    bench.control("new attribute:name").fill("colour")
    bench.press("new attribute")
    expect(bench(".tfk-error")).to_contain_text("has no attribute 'colour'")


def test_editing_the_text_shows_an_error_at_its_line(lab):
    bench = lab.explore(BUILT)
    bench.press("edit-text")
    editor = bench(".tfk-editor")
    text = editor.input_value()
    editor.fill(text.replace('"tf.ReadVariableOp"(%v)', '"tf.ReadVariableOp"(%w)'))
    bench.press("apply")
    line = text[: text.index("tf.ReadVariableOp")].count("\n") + 1
    expect(bench(".tfk-fault")).to_contain_text(re.compile(rf"Line {line}, .*%w is not defined"))
    expect(bench(".tfk-faulty")).to_have_text(str(line))
    expect(bench(".tfk-drawing")).to_have_attribute("inert", "")  # an edit there would be lost on Apply
    editor.fill(text.replace("device_ordinal = 0", "device_ordinal = 7", 1))
    bench.press("apply")
    expect(editor).to_be_hidden()
    expect(bench(".tfk-news")).to_contain_text("lost: first \u2192 second")


def test_stepping(lab):
    bench = lab.explore(BUILT)
    positions = bench.positions()
    bench.press("step:effects")
    expect(bench(".tfk-table td")).to_have_text(["TPUEmbedding (device ordinal 0)", "first", "\u2013"])
    expect(bench.edge("first", "second")).to_have_count(0)
    bench.press("next")
    expect(bench.edge("first", "second")).to_have_count(1)
    expect(bench.op("second")).to_have_class(having("current"))
    bench.press("step:prune")
    bench.press("next")
    expect(bench(".tfk-table td:first-child")).to_have_text(["read", "first", "second"])
    bench.control("stage").press("End")
    expect(bench.op("write")).to_have_class(having("pruned"))
    assert bench.positions() == positions


@pytest.mark.parametrize(
    ("name", "waits_for"), [("lstm_sgd.graph", "VariableShape_1"), ("mlp_adam.flat", "ReadVariableOp_12")]
)
def test_what_must_finish_before_an_update_takes_two_clicks_and_a_search(lab, name, waits_for):
    bench = lab.explore(f"tk.explore(tk.example('{name}'))")
    bench.pick("search", "AssignSubVariableOp_1", "update")
    expect(bench(".tfk-why")).to_contain_text(f"it waits for {waits_for}, which reads resource")
    expect(bench.control("view:nearby")).to_have_attribute("aria-pressed", "true")
    expect(bench.edge(waits_for, "AssignSubVariableOp_1")).to_have_class(having("lit"))
    expect(bench.op(waits_for)).to_be_in_viewport()


def test_folding_by_function_region_and_scope(lab):
    bench = lab.explore("""
g = tk.Builder()
helper, body = g.function("helper"), g.region()
helper.NoOp(name="in_function")
body.NoOp(name="in_region")
g.op("tf_device.cluster", regions=[body], name="cluster")
g.Neg(g.Neg(1.0, name="layer/a"), name="layer/b")
tk.explore(g.build(g.call(helper)))""")
    for frame, inner in (
        ("op:@helper", "in_function"),
        ("op:cluster", "in_region"),
        ("scope:layer:op:@step", "layer/a"),
    ):
        for count in (0, 1):
            bench(f'.item[data-item="{frame}"] .fold').click()
            expect(bench.op(inner)).to_have_count(count)


def test_toggling_a_const_input_moves_the_marks_through_calls(lab):
    bench = lab.explore(
        "from tests.programs import GRAPHS\ntk.explore(GRAPHS / 'two_calls', show=['consts'], select='Reshape')"
    )
    marked, positions = bench(".tfk-canvas .item.constant > .title"), bench.positions()
    assert sorted(marked.all_text_contents()) == ["Cast", "shape", "size", "wanted"]
    bench.press("const:tensor")
    bench.press("const:shape")
    assert sorted(marked.all_text_contents()) == ["images", "pixels", "x"]
    expect(bench(".tfk-news")).to_contain_text("Need no longer be constant")
    assert bench.positions() == positions
    bench.press("consts:before")
    expect(marked).to_have_count(0)
    bench.press("reset")
    bench.click("outer_call")
    bench.root.get_by_text("Step into @outer").click()
    expect(bench(".tfk-why h4")).to_contain_text("pixels")
    bench.press("step:consts")
    expect(marked).to_have_text(["shape"])


def test_lanes(lab):
    bench = lab.explore(BUILT)
    bench.press("view:lanes")
    expect(bench(".lane .label")).to_have_text(["TPUEmbedding (device ordinal 0)", "TPUEmbedding", "variable v"])
    bench.click("second")
    bench.press("attr:device_ordinal:more")
    expect(bench(".lane")).to_have_count(4)


def test_comparing_landmarks_and_programs(lab):
    bench = lab.explore(BUILT)
    bench.press("compare:effects:before")
    expect(bench(".tfk-caption")).to_have_text(["Before December 2021", "TensorFlow 2.22"])
    expect(bench(".figure").last.locator(".link.gained")).to_have_count(1)
    bench = lab.explore(BUILT.replace("explore(program)", "explore(program.without('load'), against=training_step())"))
    expect(bench(".figure").first.locator(".item.removed")).to_have_attribute("data-key", "op:load")


def test_the_keyboard_alone(lab):
    bench, keys = lab.explore(BUILT), lab.page.keyboard
    bench(".tfk-canvas").focus()
    keys.press("/")
    keys.type("first")
    keys.press("Enter")
    expect(bench.op("first")).to_have_class(having("selected"))
    keys.press("ArrowDown")
    keys.press(" ")
    expect(bench(".tfk-why")).to_contain_text("second waits for first")
    keys.press("Enter")
    expect(bench(".tfk-why h4")).to_contain_text("tf.EnqueueTPUEmbeddingBatch")
    for _ in range(12):
        keys.press("Shift+Tab")
        if lab.page.evaluate("document.activeElement.dataset.id") == "must_execute":
            break
    keys.press(" ")
    expect(bench.op("second")).to_have_class(having("must-execute"))
    expect(bench.control("must_execute")).to_be_focused()
    keys.press("Control+z")
    expect(bench.op("second")).not_to_have_class(having("must-execute"))


def test_every_field_takes_real_keystrokes(lab):
    bench, keys = lab.explore(BUILT), lab.page.keyboard
    bench.click("second")
    for name, text in [("attr:device_ordinal", "3"), ("attr:device", "/job:a"), ("new attribute:name", "_note")]:
        bench.control(name).select_text()
        keys.type(text)
        keys.press("Enter")
        bench.settle()
    keys.press("Tab")
    keys.type("a b")
    keys.press("Enter")
    bench.settle()
    assert lab.python("print(bench.program['second'].attrs)") == str(
        {"device_ordinal": 3, "device": "/job:a", "_note": "a b"}
    )
    bench.press("edit-text")
    keys.type("oops m y d d 1xx")  # all of them shortcuts of the notebook's
    keys.press("Backspace")
    keys.press("Enter")
    expect(bench(".tfk-editor")).to_have_value(re.compile("^oops m y d d 1x\nmodule"))
    keys.press("Control+Enter")
    expect(bench(".tfk-fault")).to_contain_text(re.compile("Line 1, .*'oops'"))


def test_both_themes_have_contrast_and_a_legend(lab):
    def brightness(selector, style):
        colour = bench(selector).first.evaluate(f"element => getComputedStyle(element).{style}")
        return sum(map(int, re.findall(r"\d+", colour)[:3])) / 3

    bench = lab.explore(BUILT)
    expect(bench(".tfk-legend")).to_have_text(re.compile("data.*control.*effect order.*MustExecute.*pruned"))
    for theme, sign in (("Dark", 1), ("Light", -1)):
        lab.theme(theme)
        assert (
            sign * (brightness(".op:not(.pruned) > .title", "fill") - brightness(".tfk-drawing", "backgroundColor"))
            > 150
        )


def test_nothing_spills_out_at_700_pixels(lab):
    lab.page.set_viewport_size({"width": 880, "height": 1000})
    bench = lab.explore(BUILT)
    bench.click("second")
    frame = bench.root.bounding_box()
    assert 680 < frame["width"] < 720
    assert bench(".tfk-toolbar").bounding_box()["height"] < 45
    for control in bench("button:visible, input:visible, select:visible").all():
        box = control.bounding_box()
        assert frame["x"] <= box["x"] and box["x"] + box["width"] <= frame["x"] + frame["width"]
    expect(bench.control("show:devices")).to_be_hidden()
    bench.press("show:devices")
    expect(bench.control("show:devices")).to_be_checked()


def test_svg_export(lab):
    bench = lab.explore(BUILT)
    with lab.page.expect_download() as download:
        bench.press("svg")
    assert "second" in [text.text for text in ElementTree.parse(download.value.path()).iterfind(".//{*}text")]


def test_names_from_a_program_stay_text(lab):
    name = "<img src=x onerror=window.broken=1>"
    bench = lab.explore(f"g = tk.Builder()\nv = g.variable('{name}')\ntk.explore(g.build(v), select=v)")
    expect(bench(".tfk-why h4")).to_contain_text(name)
    expect(bench("img")).to_have_count(0)


def test_the_tour_shows_pictures_untrusted_and_is_live_once_run(lab):
    lab.open("01_tour.ipynb")
    image = lab.page.locator(".jp-OutputArea img").first
    expect(image).to_be_visible()
    assert image.evaluate("image => image.naturalWidth") > 300
    lab.command("notebook:run-all-cells")
    expect(lab.page.locator(".tfk")).to_have_count(3)
    bench = Bench(lab.page, lab.page.locator(".tfk").first)
    bench.press("attr:device_ordinal:more")
    expect(bench.edge("first", "second")).to_have_count(0)
