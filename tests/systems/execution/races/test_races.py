"""The race finder."""

import pytest

import tfcompkit as tk
from tests.programs import GRAPHS, names
from tests.systems.execution.tf.test_runs import node


def test_races_are_found_through_calls_and_only_for_the_variable_passed():
    g = tk.Builder()
    f = g.function("bump")
    f.returns(f.AssignAddVariableOp(f.arg("h", "resource"), 1.0, name="add"))
    v, w = g.variable("v"), g.variable("w")
    calls = g.call(f, v, name="first"), g.call(f, w)
    found = tk.races(
        g.build(g.ReadVariableOp(v, name="early"), g.ReadVariableOp(w, after=calls[1], name="late"), *calls)
    )
    assert [sorted(names(race[:2])) for race in found.races] == [["add", "early"]]
    assert "no path joins first and early" in repr(found.why("add", "early"))
    assert "do not race" in found.why("add", "late").summary


@pytest.mark.parametrize(
    ("case", "pair", "reason"),
    [
        ("fetch_after_update", ("seen", "update"), "a path orders them"),
        ("readers_only", ("a", "b"), "both only read"),
        ("readers_only", ("a", "update"), "different variables"),
        ("writes_on_opposite_branches", ("if_true", "if_false"), "does not run"),
    ],
)
def test_why_two_ops_do_not_race(case, pair, reason):
    assert reason in tk.races(tk.load(GRAPHS / f"reports/race_{case}.pbtxt")).why(*pair).summary


def test_a_path_through_a_merge_is_no_sure_order():
    g = tk.Builder()
    v, switch = g.variable("v"), g.Switch(1.0, g.arg("go", "bool"))
    taken = g.Identity(switch[1], after=g.AssignVariableOp(v, 10.0))
    program = g.build(g.ReadVariableOp(v, after=g.Merge(taken, switch[0])))
    assert (len(tk.races(program).races), len(tk.races(program).doubtful)) == (0, 1)
    assert [len(tk.search(program, [go], variables=1).outcomes) for go in (True, False)] == [1, 2]


@pytest.mark.parametrize(
    "name", [name for name in tk.examples() if not name.startswith("v1_") and not name.endswith("hlo")]
)
def test_no_alarm_on_what_tf_function_made(name):
    assert tk.races(tk.example(name)).rows() == []


@pytest.mark.parametrize("name", ["v", "#v", "~v", "the buffer of v"])
def test_a_race_is_found_whatever_the_variable_is_called(name):
    g = tk.Builder()
    v = g.VarHandleOp(shared_name=name, types="resource")
    found = tk.races(g.build(g.ReadVariableOp(v, types="float32"), g.AssignVariableOp(v, 1.0)))
    assert [(race.variable, race.doubt) for race in found.races] == [(name, "")]


def test_a_race_is_a_fault_only_if_the_fetches_are_known():
    text = (
        node("x", "Placeholder") + node("v", "VariableV2") + node("set", "Assign", "v", "x") + node("use", "Neg", "v")
    )
    program = tk.load(text)
    guessed = tk.races(program)
    assert [finding.status for finding in guessed.findings] == ["warning", "warning"]
    assert "names no fetches" in repr(guessed)
    assert [finding.status for finding in tk.races(program, ["use", "set"]).findings] == ["fault"]
