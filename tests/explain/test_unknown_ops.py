"""An op of which nothing is known is never taken in silence."""

import pytest

import tfcompkit as tk

TEXT = """
func.func @step(%v: tensor<!tf_type.resource<tensor<f32>>>, %x: tensor<f32>) -> tensor<f32> {
  %graph = tf_executor.graph {
    %a, %c0 = tf_executor.island wraps "tf.Neg"(%x) : (tensor<f32>) -> tensor<f32> loc("first")
    %b, %c1 = tf_executor.island wraps "tf.Neg"(%a) : (tensor<f32>) -> tensor<f32> loc("second")
    %c2 = tf_executor.island wraps "tf.AssignAddVaribleOp"(%v, %b)
        : (tensor<!tf_type.resource<tensor<f32>>>, tensor<f32>) -> () loc("update")
    %r, %c3 = tf_executor.island wraps "tf.ReadVariableOp"(%v)
        : (tensor<!tf_type.resource<tensor<f32>>>) -> tensor<f32> loc("seen")
    tf_executor.fetch %r : tensor<f32>
  }
  return %graph : tensor<f32>
}"""
ANALYSES = [tk.effects, tk.prune, tk.consts, tk.diagnose, tk.devices, tk.aliases, tk.races, tk.report]


@pytest.mark.parametrize("analysis", ANALYSES)
def test_each_result_names_the_op_and_the_nearest_known_one(analysis):
    text = repr(analysis(tk.load(TEXT)))
    assert "nothing is known of tf.AssignAddVaribleOp" in text
    assert "Did you mean AssignAddVariableOp" in text
    assert "nothing is known" not in repr(analysis(tk.load(TEXT.replace("Varible", "Variable"))))


@pytest.mark.parametrize("analysis", [tk.effects, tk.prune, tk.consts, tk.diagnose, tk.devices, tk.races])
def test_so_does_each_explanation_of_it(analysis):
    assert "Did you mean AssignAddVariableOp" in analysis(tk.load(TEXT)).why("update").summary


def test_and_of_what_is_pruned_with_it_however_far_back():
    result = tk.prune(tk.load(TEXT))
    assert "This rests on update" in result.why("first").summary
    assert "This rests on" not in result.why("seen").summary


def test_it_is_not_called_fine():
    program = tk.load(TEXT.replace("fetch %r : tensor<f32>", "fetch %r, %c2 : tensor<f32>, !tf_executor.control"))
    assert tk.diagnose(program).verdict == "may fail"
    assert [row["analysis"] for row in tk.report(program).rows() if row["status"] == "fine"] == [
        "prune"
    ]  # it is fetched


def test_an_op_that_was_declared_is_known():
    program = tk.load(TEXT)
    for known in (program.with_facts("update", effects=[]), program.with_facts("tf.AssignAddVaribleOp", effects=[])):
        assert tk.effects(known).warnings == tk.prune(known).warnings == []


def test_it_is_said_once():
    assert tk.prune(tk.load(TEXT)).why("update").summary.count("This rests on") == 1


@pytest.mark.parametrize("execute", [tk.run, tk.search])
def test_a_run_that_leaves_it_out_says_so(execute):
    assert "Did you mean AssignAddVariableOp" in repr(execute(tk.load(TEXT), {"x": 1.0}, variables=0))
