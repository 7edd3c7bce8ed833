"""What a workbench stores in its cell, and what comes back from there."""

import json
import random

import pytest

import tfcompkit as tk
from tests.programs import exchange, training_step, with_weights
from tfcompkit.formats.text import to_text
from tfcompkit.view import inspector, text_edits
from tfcompkit.view.keeping import Cell, Keeper
from tfcompkit.view.scene import key_of
from tfcompkit.view.workbench import Workbench, exploration_of


class Notebook:
    """One cell, with the page's part played as notebook.js plays it."""

    def __init__(self):
        self.metadata = {}

    def run(self, program, **options):
        self.bench = Workbench(exploration_of(program, **options), Keeper(Cell("cell", dict(self.metadata))))
        return self.bench

    def ask(self, name, *arguments):
        replies = []
        self.bench.send = replies.append
        self.bench._receive({"id": 1, "name": name, "arguments": arguments})
        self.metadata = {key: text for key, text in (self.metadata | self.bench._kept["records"]).items() if text}
        return replies[0]


def state(program):
    return to_text(program), [(op.name, op.facts) for op in program.ops], dict(program.facts.landmarks)


def fiddle(notebook, chance):
    now = notebook.bench._exploration
    arguments = [value for op in now.program.ops for value in op.inputs if isinstance(value, tk.Value)]
    things = chance.sample([*now.program.ops, *arguments[:2]], chance.choice([1, 1, 2]))
    notebook.ask("select", [*map(key_of, things)])
    controls = [c for group in inspector.controls(now.selection, now.results).values() for c in group]
    luck = chance.random()
    if luck < 0.15:
        notebook.ask("undo")
    elif luck < 0.22:
        notebook.ask("rewrite", notebook.ask("text")["answer"] + "\n")
    elif luck < 0.35 or not controls:
        notebook.ask("add", chance.choice(inspector.op_types(now.program)[:10])["name"])
    elif (control := chance.choice(controls)).kind == "pair":
        notebook.ask("control", control.id, ["_note", chance.choice(["1.0", "3", "dense<1.0> : tensor<f32>"])])
    else:
        notebook.ask("control", control.id, chance.choice(control.options or ["1", "0->1", ""]))


@pytest.mark.parametrize("seed", range(8))
def test_any_run_of_edits_comes_back_with_its_undo(seed):
    make, notebook, chance = [training_step, exchange][seed % 2], Notebook(), random.Random(seed)
    first = notebook.run(start := make(), show=["devices", "prune"] if make is training_step else None)
    for _ in range(25):
        fiddle(notebook, chance)
    history = [state(version.program) for version in first._exploration.history]
    assert len(history) > 3
    for program in (make(), start):  # after a restart, and in the same kernel
        again = notebook.run(program)
        assert [state(version.program) for version in again._exploration.history] == history
        assert state(again.program) == state(first.program)


def test_a_look_around_stores_nothing():
    notebook = Notebook()
    notebook.run(tk.run(exchange(), seed=3))
    for action in (("select", ["op:sum"]), ("set_view", "graph"), ("show", "prune", True)):
        assert "error" not in notebook.ask(*action)
    assert notebook.metadata == {}


def test_edits_that_no_longer_fit_are_named_and_stay_stored_until_discarded():
    notebook = Notebook()
    notebook.run(training_step(), select="write")
    notebook.ask("control", "must_execute", True)
    notebook.ask("landmark", "effects", "after")
    bench = notebook.run(training_step().without("write"))
    assert bench.program.landmark("effects") == "today"
    notebook.ask("take_offer")
    assert bench.program.landmark("effects") == "after"
    assert bench._kept["note"] == "1 of 2 edits cannot be made here: the program has no write."
    assert notebook.run(training_step()).program["write"].facts.must_execute
    notebook.run(training_step().without("write"))
    notebook.ask("discard_offer")
    assert not notebook.run(training_step()).program["write"].facts.must_execute


def test_stored_edits_do_not_override_facts_that_the_cell_now_sets():
    notebook = Notebook()
    notebook.run(training_step())
    notebook.ask("landmark", "effects", "after")
    bench = notebook.run(training_step().with_landmark("effects", "before"))
    assert bench.program.landmark("effects") == "before"
    assert bench._kept["offer"] == "This cell holds 1 edit of an earlier program."


def test_each_module_of_a_dump_gets_its_own_edits_back(tmp_path):
    for form in ("flat", "graph"):
        tk.save(training_step(form), tmp_path / f"{form}.mlir")
    notebook = Notebook()
    notebook.run(tmp_path)
    for number, when in enumerate(("before", "after")):
        notebook.ask("staged", "step", number)
        notebook.ask("landmark", "effects", when)
    bench = notebook.run(tmp_path)
    assert bench.program.landmark("effects") == "before"
    notebook.ask("staged", "step", 1)
    assert (bench.program.landmark("effects"), bench._kept["offer"]) == ("after", "")


@pytest.mark.parametrize(
    "damage",
    [
        {"steps": [[["__setattr__", ["_facts", None], {"dict": {}}]]]},
        {"steps": [[["find", ["Neg"], {"dict": {}}]]]},
        {"steps": [[["with_attr", [], {"dict": {}}]]]},
        {"steps": [[["load", [__file__], {"dict": {}}]]]},
        {"steps": [7]},
        {"steps": None},
        {"at": "one"},
        {"choices": [{"run": {"picked": [[]]}}]},
        {"choices": [{"run": {"picked": [["write", 0, "first"]]}}]},
        {"choices": [{"run": {"at": "one"}}]},
        {"choices": [{"gates": {"no_such_gate": True}}]},
        {"choices": []},
        {"schedule": [[]], "run_at": 0, "capacity": 0},
    ],
)
def test_a_damaged_record_opens_the_program_as_it_is_and_is_not_overwritten(damage):
    notebook = Notebook()
    notebook.run(training_step())
    notebook.ask("landmark", "effects", "after")
    damaged = {name: json.dumps(json.loads(text) | damage) for name, text in notebook.metadata.items()}
    notebook.metadata = damaged = damaged | {"0": "{", "1": 5}
    assert notebook.run(start := training_step()).program is start
    if "steps" in damage:
        notebook.ask("take_offer")
        assert notebook.bench.program is start
    notebook.ask("landmark", "effects", "before")
    assert damaged.items() < notebook.metadata.items()


def test_weights_stay_out_of_the_editor_the_notebook_and_the_code():
    notebook = Notebook()
    start = with_weights(100_000)
    start.cache["recipe"] = "start"
    bench = notebook.run(start)
    text = notebook.ask("text")["answer"]
    edited = text.replace("tf.Neg", "tf.Abs").replace("{value", "{_before = 1, value").replace('"weights"', '"w"')
    assert "error" not in notebook.ask("rewrite", edited)
    assert max(len(text), len(str(notebook.metadata)), len(bench.code)) < 1_500
    assert bench.program["w"].attrs["value"] == start["weights"].attrs["value"]
    scope = {"tk": tk, "start": start}
    exec(bench.code, scope)
    assert state(scope["edited"]) == state(bench.program) == state(notebook.run(with_weights(100_000)).program)


def test_an_error_behind_folded_weights_is_pointed_at_where_it_was_typed():
    notebook = Notebook()
    notebook.run(with_weights(100_000))
    text = notebook.ask("text")["answer"].replace("} : () ->", "} ? () ->")
    error = notebook.ask("rewrite", text)["error"]
    assert text.split("\n")[error["line"] - 1][error["column"] - 1] == "?"


def test_a_text_beyond_the_limit_is_refused(monkeypatch):
    notebook = Notebook()
    notebook.run(training_step())
    monkeypatch.setattr(text_edits, "LONGEST_TEXT", 100)
    assert "at most 100 can be edited" in notebook.ask("text")["error"]["message"]
