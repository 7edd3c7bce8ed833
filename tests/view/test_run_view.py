"""The Run view: giving it data, stepping a loop, the remedy, and a timeline that can be read."""

import re
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest

import tfcompkit as tk
from tests.programs import pipeline, stale_read, swap, threaded_ring
from tfcompkit.view.timeline_rows import TALLEST, WIDEST
from tfcompkit.view.typed_values import as_code, parsed
from tfcompkit.view.workbench import exploration_of


def running(given):
    return exploration_of(given, view="run")


def boxes(markup):
    """The words, classes and place of each box of a timeline."""

    def within(element, x, y):
        dx, dy = map(float, re.findall(r"[-\d.]+", element.get("transform", "0 0")))
        if element.get("class", "").startswith("item event"):
            left, top, width = (float(element.find("rect").get(key)) for key in ("x", "y", "width"))
            words = tuple(text.text for text in element.iter("text"))
            yield words, element.get("class").split(), (x + left, y + top, width)
        for child in element:
            yield from within(child, x + dx, y + dy)

    return list(within(ElementTree.fromstring(f"<g>{markup}</g>"), 0, 0))


@pytest.mark.parametrize("text", ["2", "-1e-3", "True", "'a, b'", "[[1, 2], [3, -inf]]", "(1, None)", "range(2, 9, 3)"])
def test_what_is_typed_can_be_written_as_code(text):
    value = parsed(text, "x")
    assert eval(as_code(value)) == value


@pytest.mark.parametrize(
    "text",
    ["x", "1 +", "2 ** 99", "print(1)", "range(1.5)", "(1).real", "-'a'", "{1: 2}", "[" * 5000, "-" * 90_000 + "1"],
)
def test_a_text_that_is_no_data_is_refused(text):
    with pytest.raises(tk.InputError, match=r"the input x is .*expected a number"):
        parsed(text, "the input x")


def test_a_huge_range_is_refused():
    with pytest.raises(tk.InputError, match="1,800,000 numbers"):
        parsed("[range(900_000), range(900_000)]", "x")


def test_a_v1_loop_is_given_its_input_and_stepped_through_frames_trips_and_dead_values():
    state = running(tk.example("v1_control_flow.graph"))
    bar = state.model()["run"]
    assert bar["needed"]
    assert [(field["name"], field["type"]) for field in bar["fields"]] == [("Placeholder", "float32")]
    state.play("give", ["inputs:Placeholder", "2"])
    assert state.player.now.verdict == "runs"
    last = next(event for event in state.player.now.events if event.op.name == "AddV2" and event.is_dead)
    state.play("go", last.step)
    page = state.model()
    values = dict(page["panel"]["values"])
    assert (values["Frame"], values["Trip"]) == ("while/while_context", "4")
    assert "AddV2" in values["Dead"]
    assert "trip 4 of while/while_context" in page["picture"]["svg"]
    current = [(words, "dead" in styles) for words, styles, _ in boxes(page["picture"]["svg"]) if "current" in styles]
    assert current == [(("AddV2", "dead"), True)]


def adding():
    g = tk.Builder()
    return g.build(g.AddV2(g.ReadVariableOp(g.variable("v")), g.Mul(g.arg("x"), g.arg("y"))))


def test_typed_values_join_those_that_the_run_came_with():
    state = running(tk.run(adding(), [2, 3], variables=100))
    state.play("give", ["inputs:y", "5"])
    assert state.player.now.results == [110]
    state.play("give", ["variables:v", "1"])
    assert state.player.now.results == [11]
    state.play("give", ["inputs:y", " "])
    assert state.player.now.results == [7]


@pytest.mark.parametrize("field", ["inputs:x", "variables:v"])
@pytest.mark.parametrize("text", ["'two'", "[1, [2]]", "two", "None"])
def test_a_value_that_does_not_fit_is_refused_and_leaves_its_field(field, text):
    state = running(adding())
    with pytest.raises(tk.InputError, match=f"the (input|variable) {field[-1]} "):
        state.play("give", [field, text])
    page = state.model()
    assert [field["text"] for field in page["run"]["fields"]] == ["", "", ""]
    assert not page["can"]["undo"]


def test_a_value_for_an_input_that_is_deleted_does_not_stop_the_run():
    g = tk.Builder()
    g.Placeholder(dtype="f32", name="spare")
    state = running(g.build(g.Neg(g.arg("x"))))
    state.play("samples")
    state.select(["op:spare"])
    state.control("delete")
    assert state.shown_player().now.results == [-1]


def test_a_sharded_module_takes_a_whole_array_and_its_boxes_show_op_and_value():
    program = tk.example("jax_ring_sum_compiled.hlo")
    state = running(program)
    (field,) = state.model()["run"]["fields"]
    with pytest.raises(tk.InputError, match="has the shape"):
        state.play("give", [field["id"], "[1, 2, 3]"])
    state.play("samples")
    whole = parsed(state.model()["run"]["fields"][0]["text"], "it")
    assert whole == range(8)
    assert np.array_equal(state.player.now.results, tk.run(program, [whole]).results)
    shown = [words for words, *_ in boxes(state.model()["picture"]["svg"])]
    assert all(name in program and "?" not in value for name, value in shown)
    assert ("wrapped_compare", "False") in shown


@pytest.mark.parametrize("name", ["jax_mlp_step.hlo", "jax_while_cond.hlo", "v1_training.graph"])
def test_samples_fit_every_field(name):
    state = running(tk.example(name))
    state.play("samples")
    assert all(field["text"] for field in state.model()["run"]["fields"])
    assert not [gap for gap in state.player.now.machine.gaps if gap.option in ("inputs", "variables")]


def test_no_sample_is_made_up_for_a_variable_of_unknown_shape():
    state = running(tk.example("mlp_adam.flat"))
    state.play("samples")
    assert {"inputs:x", "inputs:y"} <= state.player.setup.typed.keys()
    assert state.player.now.verdict == "runs"
    with pytest.raises(tk.InputError, match="no shape is stated for arg2"):
        state.play("samples")


@pytest.mark.parametrize("picks", range(5))
def test_a_remedy_ends_on_the_new_verdict(picks):
    state = running(tk.run(swap(), schedule=[]))
    for pick in sorted(tk.run(swap()).schedule, key=lambda pick: -pick.device)[:picks]:
        state.play("pick", state.player.now.ready.index(pick))
    state.play("end")
    assert state.player.now.verdict == "deadlocks"
    state.play("remedy")
    verdict = state.model()["panel"]["sections"][0]
    assert (verdict["title"], verdict["summary"]) == ("Verdict", "Everything runs to its end.")


RUNS = {
    "v1": lambda: tk.run(tk.example("v1_control_flow.graph"), [2], seed=1),
    "ring sum": lambda: tk.run(tk.example("jax_ring_sum_compiled.hlo")),
    "pipeline": lambda: tk.run(pipeline(4, 30)),
    "ring": lambda: tk.run(threaded_ring(3, 6), capacity=1, seed=2),
    "short": lambda: tk.run(stale_read()),
}


@pytest.mark.parametrize("name", RUNS)
def test_a_timeline_of_any_length_fits_a_page_and_shows_the_current_step(name):
    state = running(RUNS[name]())
    for step in (len(state.player.whole) // 2, len(state.player.whole)):
        state.play("go", step)
        picture = state.model()["picture"]
        assert picture["width"] <= WIDEST
        assert picture["height"] <= 1.2 * TALLEST
        drawn = boxes(picture["svg"])
        assert any({"current", "ready"} & {*styles} for _, styles, _ in drawn) or state.player.now.verdict != "paused"
        places = [place for *_, place in drawn]
        assert all(0 < x < x + width < picture["width"] and 0 < y < picture["height"] for x, y, width in places)
        for (x, y, width), (other_x, other_y, _) in combinations(sorted(places), 2):
            assert abs(y - other_y) > 20 or x + width <= other_x + 0.2


SENDING = """a = s32[7] parameter(0)
 b = f16[2,3] parameter(1)
 t = token[] after-all()
 s = (f16[2,3], u32[], token[]) send(b, t), channel_id=1
 d = token[] send-done(s), channel_id=1"""


@pytest.mark.parametrize(
    ("body", "selected", "shape"),
    [
        (SENDING, (), "f16[2,3]"),
        (SENDING, "d", "f16[2,3]"),
        (SENDING, "t", "f16[2,3]"),
        (SENDING, "a", "s32[7]"),
        ("a = s32[7] parameter(0)", (), "s32[7]"),
        ("t = token[] after-all()", (), "f32[4]"),
    ],
)
def test_an_added_recv_takes_the_shape_of_the_selection_or_of_what_is_sent(body, selected, shape):
    state = exploration_of(tk.load(f"ENTRY e {{\n{body}\n}}"), select=selected)
    state.add("recv")
    assert state.program.position("data").shape == shape
