"""Analyses that users write, and the wiring that they see."""

import numpy as np
import pytest

import tfcompkit as tk
from tests.programs import names, random_text, training_step


@tk.rule("backward", start=False, edges=["data", "control"])
def needed(op, after):
    """An op is needed if it is fetched, must execute, or feeds one that is needed."""
    return op.fetched or op.facts.must_execute or any(after.values())


@tk.rule("forward", start=0, edges=["data", "effects"])
def depth(op, before):
    return max((fact + 1 for fact in before.values()), default=0)


@tk.kernel("forward", start=0, edges=["data", "effects"])
def depth_in_arrays(offsets, neighbours, facts, because):
    for op in range(len(facts)):
        for other in neighbours[offsets[op] : offsets[op + 1]]:
            if facts[other] + 1 > facts[op]:
                facts[op], because[op] = facts[other] + 1, other


@pytest.mark.parametrize("example", ["mlp_adam.graph", "cnn_sgd.graph", "prints_and_random.graph"])
def test_a_rule_of_one_line_finds_what_pruning_keeps(example):
    program = tk.example(example)
    last = program.ops[-1]
    program = program.with_fetch(last, False).without(last) if not last.users else program
    in_graphs = [op for op in program.ops if op.function == program.ops[0].function]
    assert names(op for op in in_graphs if not needed(program)[op]) == names(
        op for op in tk.prune(program).pruned if op in in_graphs
    )


def test_a_kernel_and_a_rule_agree(either_mode):
    program = tk.example("mlp_adam.flat")
    assert depth_in_arrays(program).rows() == depth(program).rows()
    last = max(program.ops, key=depth(program).__getitem__)
    assert (
        len(depth_in_arrays(program).why(last).steps) == len(depth(program).why(last).steps) == depth(program)[last] + 1
    )


def test_facts_go_round_a_v1_loop():
    @tk.rule("forward", start=False)
    def after_the_body(op, before):
        return op.type.endswith("Sink") or any(before.values())

    found = after_the_body(tk.example("v1_control_flow.graph")).found
    assert {"tf_executor.Merge", "tf_executor.Exit"} <= {op.type for op in found}
    assert "tf_executor.Enter" not in {op.type for op in found}


def test_a_rule_that_never_settles_or_raises_is_named():
    with pytest.raises(tk.InputError, match="depth has changed this op's fact 1,000 times"):
        depth(tk.example("v1_control_flow.graph"))
    with pytest.raises(tk.InputError, match=r"tpu_embedding.*lambda raised ZeroDivisionError"):
        tk.rule("forward", start=0)(lambda op, before: 1 / 0)(tk.example("tpu_embedding.flat"))
    with pytest.raises(tk.InputError, match="needs its options"):
        tk.rule(lambda op, before: 0, start=0)


def test_it_gets_the_picture_the_workbench_and_the_pipeline():
    g = tk.Builder()
    x = g.arg("x")
    g.Abs(x, name="idle")
    program = g.build(g.Neg(g.Exp(x, name="inner"), name="result"))
    assert needed(program).why("inner").summary == "needed gives inner True, which goes back to result."
    assert tk.draw(program, show=[needed]).svg != tk.draw(program, show=[]).svg
    bench = tk.explore(program, show=[needed], select="inner")
    assert "goes back to result" in str(bench._page["panel"]["sections"])
    bench._exploration.step("needed", 1)
    assert bench._exploration.model()["stage"]["text"] == "inner now has True."
    assert [step.name for step in tk.pipeline(program, needed, tk.prune).steps][-2:] == ["needed", "prune"]


def test_users_and_inputs_mirror_each_other():
    for seed in range(20):
        program = tk.load(random_text(seed))
        plain = [op for op in program.ops if not op.regions and "NextIteration" not in op.type]
        forward = {(op, user) for op in plain for user in op.users if user in plain}
        assert forward == {(given, op) for op in plain for given in op.inputs if given in plain}


def test_a_rule_takes_edges_of_the_users_own():
    def same_variable(program):
        return [(a, b) for a in program.find("AssignVariableOp") for b in program.find("ReadVariableOp")]

    @tk.rule("forward", start=False, edges=["data", same_variable])
    def written(op, before):
        return op.type == "tf.AssignVariableOp" or any(before.values())

    assert written(training_step()).why("read").summary == "written gives read True, which goes back to write."
    for edges, message in [(lambda _: ["read"], "not an edge"), (lambda p: [(p.module, "read")], "only holds")]:
        with pytest.raises(tk.InputError, match=message):
            tk.rule("forward", start=0, edges=edges)(lambda op, before: 0)(training_step())


@pytest.mark.parametrize("form", ["flat", "island", "graph"])
@pytest.mark.parametrize("edges", ["data", "order"])
def test_a_rule_can_see_arguments_and_the_return(form, edges):
    @tk.rule("forward", start=False, edges=edges, arguments=True, returns=True)
    def secret(op, before):
        return op.name == "x" or any(before.values())

    g = tk.Builder()
    program = g.build(g.Neg(g.Abs(g.arg("x"))), form=form)
    assert names(secret(program).why("return").path) == ["x", "Abs", "Neg", "return"]
    assert "x" in tk.draw(secret(program).why("return")).svg
    assert len(secret(program).stages()) == 4
    with pytest.raises(tk.InputError, match="arguments=True"):
        depth(program)["x"]


def test_the_return_waits_for_what_a_graph_does():
    @tk.rule("backward", start=False, edges=["data", "control"], returns=True)
    def needed(op, after):
        return op.type == "func.return" or any(after.values())

    program = training_step()
    assert (needed(program)["write"], needed(program.with_fetch("write"))["write"]) == (False, True)


def test_a_rule_cannot_change_a_neighbours_fact():
    @tk.rule("forward", start=set())
    def upstream(op, before):
        names = next(iter(before.values()), set())
        names.add(op.name)
        return names

    g = tk.Builder()
    facts = upstream(g.build(g.Exp(g.Neg(g.arg("x")))))
    assert (facts["Neg"], facts["Exp"]) == ({"Neg"}, {"Neg", "Exp"})


def test_an_array_is_refused_as_a_fact():
    g = tk.Builder()
    with pytest.raises(tk.InputError, match="an array for a fact"):
        tk.rule("forward", start=0)(lambda op, before: np.ones(2))(g.build(g.Neg(g.arg("x"))))
