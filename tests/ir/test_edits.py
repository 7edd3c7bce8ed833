import subprocess
import sys

import pytest

import tfcompkit as tk
from tests.programs import edges, names, training_step


def test_an_edit_leaves_the_original_and_keeps_each_op_itself():
    program = training_step()
    text, read = tk.to_mlir(program), program["read"]
    edited = program.without("load").with_op("Neg", read, name="minus").with_attr("first", device_ordinal=3)
    assert tk.to_mlir(program) == text
    assert edited[read] == read
    assert names(edited["minus"].operands) == ["read"]
    assert ("load" in program, "load" in edited, "minus" in program) == (True, False, False)


def test_two_branches_of_edits_do_not_mix():
    program = training_step()
    left, right = program.with_op("Const", name="c"), program.with_op("Const", name="d")
    again = program.with_op("Const", name="c")
    assert left.value("c") != right.value("d")
    assert ("c" in again, "c_1" in again, tk.compare(left, again).same) == (True, False, True)
    with pytest.raises(tk.InputError, match="not in this version"):
        right.value(left.value("c"))


def test_an_attribute_edit_shares_the_structure():
    program = training_step()
    assert program.with_attr("first", device_ordinal=1).structure is program.structure


def test_ways_to_point_at_an_op():
    program = tk.example("tpu_embedding.flat")
    assert program["%0"] == program["line 9"] == program["9"] == program["tf.RecvTPUEmbeddingActivations"]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda p: p["secnd"], "Did you mean second"),
        (lambda p: p["EnqueueTPUEmbeddingBatch"], "fits 2 ops"),
        (lambda p: p[training_step()["read"]], "another program"),
        (lambda p: p.without("load")[p["load"]], "not in this version"),
        (lambda p: p.without("v"), "is an operand of write"),
        (lambda p: p.with_attr("first", ordinal=1), "device_ordinal"),
        (lambda p: p.with_facts("first", must_exec=True), "Did you mean must_execute"),
        (lambda p: p.with_facts("frist", must_execute=True), "Did you mean first"),
        (lambda p: p.with_facts("first", effects=["scribble"]), "is not an effect"),
        (lambda p: p.with_landmark("effects", "2021"), "'before', 'after', 'today'"),
        (lambda p: p.with_control_edge("read", "v"), "cycle"),
        (lambda p: p.without_control_edge("write", "read"), "no control edge"),
        (lambda p: p.with_op("NoOp", name="new", above="read"), "expected near="),
        (lambda p: p.with_op("NoOp", name="read"), "cannot name the new op"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises(tk.InputError, match=message):
        mistake(training_step())


def test_a_control_edge_against_the_text_reorders_it():
    program = training_step().with_control_edge("second", "first")
    assert ("second", "first") in edges(program)
    assert tk.compare(program, tk.load(tk.to_mlir(program))).same


def test_control_edges_and_fetches_decide_what_is_kept():
    program = training_step()
    joined = program.with_control_edge("write", "read")
    assert tk.prune(joined).keeps("write")
    assert not tk.prune(joined.without_control_edge("write", "read")).keeps("write")
    assert tk.prune(program.with_fetch("write")).keeps("write")
    assert not tk.prune(program.with_fetch("read", False)).keeps("read")


@pytest.mark.parametrize("form", ["graph", "flat"])
def test_operands_and_results_can_change(form):
    program = training_step(form).with_op("Const", value=2.0, name="two").with_operands("write", ["v", "two"])
    program = program.with_fetch("read", False).without("one", "read").with_fetch("two")
    again = tk.load(tk.to_mlir(program))
    assert names(again["write"].operands) == ["v", "two"]
    assert again["@step"].attrs["function_type"].endswith("-> tensor<f32>")


def test_an_integer_attribute_keeps_its_width():
    program = tk.load('func.func @f() { "tf.Odd"() {n = 2 : i32} : () -> ()  return }')
    assert "n = 3 : i32" in tk.to_mlir(program.with_attr("Odd", n=3))


def test_facts_follow_their_ops_into_edited_text():
    program = training_step().with_facts("write", must_execute=True).with_landmark("effects", "after")
    text = tk.to_mlir(program).replace(
        "tf_executor.graph {", 'tf_executor.graph {\n%new = tf_executor.island wraps "tf.NoOp"() : () -> ()'
    )
    again = tk.load(text, facts_from=program)
    assert [op.name for op in again.ops if op.facts.must_execute] == ["load", "write"]
    assert again.landmark("effects") == "after"


def test_a_lesson_needs_neither_numba_nor_widgets():
    code = "import sys, tfcompkit as tk; tk.effects(tk.example('mlp_adam.graph')); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numba", "anywidget", "graphviz", "tensorflow"} & {*loaded}
