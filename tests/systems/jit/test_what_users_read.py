"""Diagnosis and shapes of a saved model with several signatures, and the words of a diagnosis."""

import tfcompkit as tk
from tfcompkit.cli import main

TWO_CALLS = """
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
node { name: "other" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
node { name: "file" op: "Placeholder" attr { key: "dtype" value { type: DT_STRING } } }
node { name: "length" op: "StringLength" input: "file" }
node { name: "y" op: "negated" input: "x" }
node { name: "z" op: "negated" input: "other" }
library { function {
  signature { name: "negated" input_arg { name: "a" type: DT_FLOAT } output_arg { name: "b" type: DT_FLOAT } }
  node_def { name: "minus" op: "Neg" input: "a" attr { key: "T" value { type: DT_FLOAT } } }
  ret { key: "b" value: "minus:y:0" }
} }
"""


def test_the_savers_file_name_is_no_argument_of_a_signature():
    program = tk.example("windows.saved_model")
    assert "string" in program.value("saver_filename").type
    assert [fault for fault in tk.diagnose(program, "main").faults if fault.kind == "dtype"] == []


def test_a_string_that_only_pruned_ops_take_may_not_be_fed():
    assert tk.diagnose(tk.load(TWO_CALLS, fetches=["y"])).verdict == "may fail"
    assert tk.diagnose(tk.load(TWO_CALLS, fetches=["length"])).verdict == "will fail"


def test_a_call_that_is_not_fetched_blurs_no_shape():
    assert tk.shapes(tk.load(TWO_CALLS, fetches=["y"]), {"x": (3, 5)})["minus"] == (3, 5)
    assert tk.shapes(tk.load(TWO_CALLS, fetches=["y", "z"]), {"x": (3, 5)})["minus"] is None


def test_the_command_lists_what_a_variable_holds(capsys):
    main(["shapes", "example:distant_variable.saved_model"])
    assert "gain: holds []" in capsys.readouterr().out


def test_what_never_compiles_is_not_said_to_compile_again():
    g = tk.Builder()
    found = tk.diagnose(g.build(g.Range(0, g.Cumsum(g.arg("counts", "int32"), 0), 1)))
    assert found.verdict == "will fail"
    assert "compiles again" not in repr(found)


def test_an_op_of_the_same_name_is_not_named_again():
    function = """func.func private @NAME(%x: tensor<*xf32>) -> tensor<*xf32> attributes {tf._XlaMustCompile = true} {
      %r = "tf.MatrixSquareRoot"(%x) : (tensor<*xf32>) -> tensor<*xf32> loc("root")
      return %r : tensor<*xf32>
    }"""
    both = """func.func @main(%x: tensor<*xf32>) -> tensor<*xf32> {
      %p = "tf.PartitionedCall"(%x) {f = @predict} : (tensor<*xf32>) -> tensor<*xf32>
      %t = "tf.PartitionedCall"(%p) {f = @train} : (tensor<*xf32>) -> tensor<*xf32>
      return %t : tensor<*xf32>
    }"""
    found = tk.diagnose(tk.load(both + function.replace("NAME", "predict") + function.replace("NAME", "train")))
    assert len(found.faults) == 2
    assert "Also at" not in repr(found)


def test_both_the_culprits_line_and_the_ops_are_cited():
    program = tk.load("""func.func @f(%x: tensor<i32>) -> tensor<?xi32> {
      %n = "tf.Cumsum"(%x, %x) : (tensor<i32>, tensor<i32>) -> tensor<i32> loc("sum"("model.py":3:1))
      %r = "tf.Range"(%x, %n, %x) : (tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<?xi32>
        loc("steps"("model.py":8:1))
      return %r : tensor<?xi32>
    }""")
    assert "sum is made at model.py:3, and steps at model.py:8." in repr(tk.diagnose(program))
