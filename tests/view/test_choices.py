"""Gates, schedules and inputs are undone, copied as code and kept, as edits are."""

import json
import random

import pytest

import tfcompkit as tk
from tests.programs import stale_read, swap
from tests.view.test_kept_edits import Notebook
from tfcompkit.view import records
from tfcompkit.view.workbench import exploration_of


def pasted(state, start):
    start.cache["recipe"] = "start"
    scope = {"tk": tk, "start": start}
    exec(state.code(), scope)
    return scope


def seen(state):
    run = state.shown_player().now
    return run.schedule, repr(run), state.passes.situation[:3], state.program.landmark("effects")


def two_devices():
    g = tk.Builder()
    v = g.variable("v")
    g.AssignVariableOp(v, g.arg("x"), name="write")
    return g.build(g.Neg(g.ReadVariableOp(v, name="read"), device="/device:CPU:1"), g.Neg(g.arg("y")))


def choose_something(notebook, chance):
    actions = [
        [("play", "go", 0), ("play", "pick", chance.randrange(2))],
        [("play", "shuffle")],
        [("play", "give", [chance.choice(["inputs:x", "variables:v"]), str(chance.random())])],
        [("staged", "flag", chance.choice([True, False, None]))],
        [("staged", "devices", chance.choice(["CPU", "none"]))],
        [("landmark", "effects", chance.choice(["after", "today"]))],
    ]
    for action in chance.choice(actions):
        assert "error" not in notebook.ask(*action)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("view", ["run", "partition"])
def test_choices_are_undone_redone_kept_and_copied(view, seed):
    notebook, chance = Notebook(), random.Random(seed)
    state = notebook.run(start := two_devices(), view=view)._exploration
    notebook.ask("split", "mode", "step")
    left = {0: seen(state)}
    for _ in range(12):
        choose_something(notebook, chance)
        left[state.at] = seen(state)
    assert state.at > 3
    copied = pasted(state, start)["partition_run" if view == "partition" else "run"]
    assert (copied.schedule, repr(copied)) == seen(state)[:2]
    again = notebook.run(two_devices(), view=view)._exploration
    again.split("mode", "step")
    assert again.choices.gates == state.choices.gates
    assert again.shown_player().whole.schedule == state.shown_player().whole.schedule
    wholes = []
    for one in (state, again):
        wholes.append([])
        while one.at:
            one.undo()
            wholes[-1].append((repr(one.shown_player().whole), one.shown_player().whole.schedule))
            assert seen(one)[2:] == left[one.at][2:]
    assert wholes[0] == wholes[1]


def test_undo_takes_back_one_picked_step_and_reset_takes_back_all():
    state = exploration_of(tk.run(swap(), schedule=[]))
    schedules = [[]]
    for _ in range(3):
        state.play("pick", len(state.player.now.ready) - 1)
        schedules.append(state.player.now.schedule)
    state.play("capacity", "1")
    state.undo()
    assert state.model()["run"]["capacity"] == 0
    state.undo()
    assert state.shown_player().now.schedule == schedules[2]
    state.reset()
    assert state.shown_player().now.schedule == []
    assert not state.model()["can"]["undo"]
    state.redo()
    assert state.shown_player().now.schedule == schedules[1]


def test_the_code_of_a_run_has_the_options_that_it_came_with():
    state = exploration_of(tk.run(start := two_devices(), [1, float("inf")], variables=3))
    state.play("give", ["variables:v", "5"])
    assert pasted(state, start)["run"].results == state.player.now.results == [-5, -float("inf")]


def test_the_code_of_the_gates_makes_the_same_decision():
    state = exploration_of(start := tk.example("v1_control_flow.graph"), view="passes")
    for gate in (("devices", "CPU"), ("session", True), ("flag", False), ("enable_mlir_graph_optimization", True)):
        state.staged(*gate)
        assert repr(pasted(state, start)["decision"]) == repr(state.passes.result)
    state.reset()
    assert state.model()["passes"]["bridge"]["devices"] == "CPU,TPU"
    assert "bridge" not in state.code()


def test_a_record_of_the_first_release_comes_back_with_its_edits_and_its_schedule():
    steps = [[["with_landmark", ["effects", when], {"dict": {}}]] for when in ("after", "before")]
    schedule = tk.run(stale_read(), seed=1).schedule[:1]
    record = {"place": "1", "start": records.fingerprint(stale_read()), "steps": steps, "at": 1}
    notebook = Notebook()
    notebook.metadata = {"1": json.dumps(record | {"schedule": schedule, "run_at": 1, "capacity": 0})}
    bench = notebook.run(stale_read(), view="run")
    assert (bench.program.landmark("effects"), bench.run.schedule) == ("after", schedule)
    notebook.ask("redo")
    assert bench.program.landmark("effects") == "before"


def test_of_many_schedules_the_nearest_are_kept(monkeypatch):
    state = exploration_of(swap(), view="run")
    for _ in range(3):
        state.play("go", 0)
        state.play("pick", 0)
        state.play("written")
    state.undo()
    monkeypatch.setattr(records, "MOST_PICKS", 1)
    kept = ["picked" in choices.get("run", {}) for choices in records.work_of(state).choices]
    assert kept == [False, False, False, False, True, False]


def test_a_schedule_puzzle_is_judged_on_what_redo_brings_back_in_any_view():
    puzzle = tk.puzzle("first hang")
    state = puzzle._exploration()
    state.play("pick", 0)
    picked = puzzle._answer_in(state)
    state.set_view("graph")
    state.undo()
    assert puzzle._answer_in(state) == ()
    state.redo()
    assert puzzle._answer_in(state) == picked != ()
