"""A search claims only what it proved, and says what has to be given to prove more."""

import json
import random

import pytest

import tfcompkit as tk
from tests.programs import stale_read, swap, threaded_ring
from tests.systems.execution.brute_force import random_accesses
from tfcompkit import cli
from tfcompkit.view.player import Player

PUZZLES = [("free money", ["left", "right"], 3), ("lost count", ["steps", "total"], 2)]


@pytest.mark.parametrize("compute", [None, "control"])
@pytest.mark.parametrize(("name", "variables", "outcomes"), PUZZLES)
def test_a_variable_with_no_value_proves_nothing_about_results(name, variables, outcomes, compute):
    program = tk.puzzle(name).program
    found = tk.search(program, compute=compute)
    assert "1 outcome" not in repr(found)
    assert (found.complete, found.deadlock_free, found.order_matters) == (False, True, None)
    assert found.missing == {"variables": variables}
    given = tk.search(program, variables=dict.fromkeys(variables, 100), compute=compute)
    assert (given.complete, given.order_matters, given.missing, len(given.outcomes)) == (True, True, {}, outcomes)


@pytest.mark.parametrize(("name", "variables", "outcomes"), PUZZLES)
def test_try_all_orders_says_what_to_give(name, variables, outcomes):
    player = Player(tk.puzzle(name).program)
    player.follow(player.program)
    player.act("search")
    summary = player.sections()[0]["summary"]
    assert summary.startswith("No schedule deadlocks. It is not known whether the order changes the results.")
    assert f"give the variables {variables[0]} and {variables[1]} a first value" in summary


def test_all_that_is_missing_is_named_at_once():
    g = tk.Builder()
    v, w = g.variable("v"), g.variable("w")
    g.arg("unused")
    seen = g.ReadVariableOp(v)
    later = g.ReadVariableOp(w, after=seen)
    update = g.AssignVariableOp(v, g.Lgamma(g.AddV2(later, g.arg("x"))), after=later)
    program = g.build(g.ReadVariableOp(v), update, g.AssignVariableOp(g.variable("only_written"), 1.0))
    assert tk.search(program).missing == {"variables": ["v", "w"], "inputs": ["x"], "ops": ["Lgamma"]}
    assert tk.search(program, {"x": 1}, variables={"v": 1, "w": 2}, ops={"Lgamma": abs}).complete


def test_two_inputs_that_were_not_given_are_not_equal():
    g = tk.Builder()
    v, x = g.variable("v"), g.arg("x")
    program = g.build(g.AssignVariableOp(v, g.Neg(x)), g.AssignVariableOp(v, x))
    found = tk.search(program)
    assert (found.complete, found.order_matters, found.missing) == (False, None, {"inputs": ["x"]})
    assert len(tk.search(program, [1]).outcomes) == 2


def test_a_difference_beside_a_missing_value_is_proved():
    g = tk.Builder()
    v = g.variable("v")
    found = tk.search(g.build(g.arg("x"), g.AssignVariableOp(v, 1.0), g.AssignVariableOp(v, 2.0)))
    assert found.order_matters


def test_whether_a_variable_has_a_value_is_not_guessed():
    g = tk.Builder()
    program = g.build(g.VarIsInitializedOp(g.variable("v")))
    assert tk.search(program, compute="control").missing == {"variables": ["v"]}
    assert tk.run(program, compute="control", variables=1).results == [True]


def test_with_no_race_the_order_cannot_matter_whatever_the_values():
    found = tk.search(stale_read("flat"), compute="control")
    assert (found.complete, found.order_matters) == (True, False)


@pytest.mark.parametrize("seed", range(60))
def test_what_is_claimed_without_values_holds_with_them(seed):
    program = random_accesses(random.Random(seed), 3, nested=seed % 2)
    blind, given = tk.search(program, compute="control"), tk.search(program, variables={"v": 0.5, "w": 17})
    assert blind.order_matters in (None, given.order_matters)
    assert not blind.complete or len(blind.outcomes) == len(given.outcomes)


def two_sends_on_one_channel():
    b = tk.HloBuilder()

    def sender():
        x = b.parameter("f32[]", name="x")
        return b.after_all(b.send(x, channel=1), b.send(b.negate(x), channel=1))

    def receiver():
        first, token = b.recv_with_token("f32[]", b.after_all(), channel=1)
        return b.subtract(first, b.recv_with_token("f32[]", token, channel=1)[0])

    return b.build_group(sender, receiver)


def test_hlo_without_inputs():
    found = tk.search(two_sends_on_one_channel())
    assert (found.complete, found.deadlock_free, found.missing) == (False, True, {"inputs": ["x"]})
    assert len(tk.search(two_sends_on_one_channel(), {"x": 1}).outcomes) == 2
    found = tk.search(threaded_ring(3), compute="control")
    assert (found.order_matters, found.missing) == (False, {"compute": ["all"]})


def test_an_op_that_was_passed_over_may_hang():
    g = tk.Builder()
    program = g.build(g.CollectivePermute(g.arg("x"), [[0, 1], [1, 0]]))
    found = tk.search(program, {"x": 1}, compute="control")
    assert (found.complete, found.deadlock_free, found.missing) == (False, False, {"ops": ["CollectivePermute"]})
    assert "not known to end" in found.outcomes[0].why().summary


def test_a_search_that_stopped_early_rules_nothing_out():
    found = tk.search(tk.puzzle("free money").program, variables=100, max_states=1)
    assert (found.complete, found.deadlock_free, found.order_matters) == (False, False, None)
    assert "no deadlock" not in repr(found)
    assert tk.search(swap(), max_states=2).deadlocks


@pytest.mark.parametrize("more", [[], ["--compute", "control"]])
def test_the_command_cannot_tell(tmp_path, capsys, more):
    tk.save(tk.puzzle("free money").program, path := tmp_path / "money.mlir")
    assert cli.main(["run", str(path), "--all", "--json", *more]) == 2
    data = json.loads(capsys.readouterr().out)
    assert (data["complete"], data["deadlock_free"], data["order_matters"]) == (False, True, None)
    assert data["missing"] == {"variables": ["left", "right"]}
    assert cli.main(["run", str(path), "--all", *more]) == 2
    assert "the variables left and right a first value, with --variables." in capsys.readouterr().out
    assert cli.main(["run", str(path), "--all", "--variables", "100", *more]) == 1


def test_the_report_says_that_it_tried_one_order():
    program = tk.puzzle("ring of three").program.with_control_edge("take_start", "give")
    assert "Only the order as written was tried" in repr(tk.report(program))
    assert "Only the order" not in repr(tk.report(tk.example("jax_ring_sum_compiled.hlo")))


def test_a_comparison_says_which_analysis_had_no_answer():
    program = tk.load("func.func @main() {\n  func.call @f() : () -> ()\n  return\n}\nfunc.func private @f()")
    assert "Not compared: races" in repr(tk.compare(program, program, show=["races"]))
