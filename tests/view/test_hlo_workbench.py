import random
from xml.etree import ElementTree

import pytest

import tfcompkit as tk
from tests.programs import entry, exchange, random_module
from tfcompkit.view import inspector
from tfcompkit.view.analyses import offered
from tfcompkit.view.scene import key_of


def classes(picture):
    return [element.get("class", "").split() for element in ElementTree.fromstring(picture.svg).iter()]


@pytest.mark.parametrize("name", [name for name in tk.examples() if name.endswith(".hlo")])
def test_each_example_opens_with_every_analysis(name):
    program = tk.example(name)
    bench = tk.explore(program, show=list(offered("hlo")))
    for op in program.ops[::9]:
        bench.select(op)
        assert any("selected" in words for words in classes(bench.picture()))


def test_every_result_has_a_picture():
    program = exchange().with_channel("back_start", 1).with_sharding("sum", 1)
    wanted = {tk.verify: "channel", tk.isolate_domains: "shade", tk.prune: "token", tk.assign_layouts: "port"}
    wanted |= {tk.ordering: "item", tk.points_to: "item", lambda p: tk.dataflow(p).why("back"): "source"}
    for analysis, style in wanted.items():
        assert any(style in words for words in classes(tk.draw(analysis(program))))


def test_a_module_that_dataflow_refuses_still_opens():
    bench = tk.explore(entry("g = f32[2] get-tuple-element(p), index=0"))
    sections = {section["title"]: section["summary"] for section in bench._page["panel"]["sections"]}
    assert sections["Verifier"].startswith("invalid")
    assert "cannot be followed" in sections["Values"]


def test_text_from_the_file_stays_text():
    picture = tk.draw(entry('c = f32[2] custom-call(p), custom_call_target="<script>&"'))
    assert "<script>&" in "".join(ElementTree.fromstring(picture.svg).itertext())


@pytest.mark.parametrize("seed", range(6))
def test_any_run_of_controls_can_be_repeated_as_code(seed):
    rng = random.Random(seed)
    state = tk.explore(exchange() if seed % 2 else random_module(seed, "order"), show=list(offered("hlo")))._exploration
    for _ in range(25):
        state.select([key_of(op) for op in rng.sample(state.program.ops, rng.choice([1, 1, 2]))])
        controls = [c for group in inspector.controls(state.selection, state.results).values() for c in group]
        try:
            if rng.random() < 0.1:
                state.landmark("tokens", rng.choice(["before", "after", "today"]))
            elif rng.random() < 0.2 or not controls:
                state.add(rng.choice(inspector.op_types(state.program)[:10])["name"])
            elif (control := rng.choice(controls)).kind != "pair":
                state.control(control.id, rng.choice(control.options or ["1", "0->1", ""]))
        except tk.InputError:
            continue
        state.model()
    scope = {"tk": tk}
    exec(state.code(), scope)
    assert state.at > 3
    assert tk.to_hlo(scope["edited"]) == tk.to_hlo(state.program)
