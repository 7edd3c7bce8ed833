import gzip
import json
from pathlib import Path

import numpy as np
import pytest

import tfcompkit as tk

RECORDED = json.loads(gzip.decompress((Path(__file__).parents[2] / "corpus/lowerings.json.gz").read_bytes()))
CPU0, CPU1 = "/device:CPU:0", "/device:CPU:1"


def calling(form="graph", device=CPU1, **attributes):
    g = tk.Builder()
    f = g.function("f")
    f.returns(f.Neg(f.arg("y", "tensor<2xf32>"), name="inner", **({"device": device} if device else {})))
    first = g.Abs(g.arg("x", "tensor<2xf32>"), name="first", device=CPU0)
    return g.build(g.Square(g.call(f, first, name="call", **attributes), name="last"), form=form)


@pytest.mark.parametrize("name", RECORDED)
def test_a_lowered_function_computes_what_tensorflow_does(name):
    split = tk.partition(tk.load(RECORDED[name]["mlir"]))
    assert (len(split.programs), split.warnings) == (2, [])
    state = {"variables": [1.0, 2.0]} if "VariableOp" in RECORDED[name]["mlir"] else {}
    for seed in range(2):
        run = tk.run(split, [[0.1, 0.2]], seed=seed, **state)
        np.testing.assert_allclose(run.results[0], RECORDED[name]["result"], rtol=1e-5)


@pytest.mark.parametrize("name", ["call", "twice", "variable", "loop", "branch"])
def test_it_has_as_many_transfers_as_in_tensorflow(name):
    assert len(tk.partition(tk.load(RECORDED[name]["mlir"])).transfers) == RECORDED[name]["sends"]


def test_a_while_gets_control_loops_and_can_be_saved(tmp_path):
    split = tk.partition(tk.load(RECORDED["loop"]["mlir"]))
    assert split.control_loops == {"CPU:0": ["while"], "CPU:1": ["while"]}
    run = tk.run([tk.load(path) for path in split.save(tmp_path)], [[0.1, 0.2]])
    np.testing.assert_allclose(run.results[0], RECORDED["loop"]["result"], rtol=1e-5)


@pytest.mark.parametrize("form", ["graph", "flat", "island"])
def test_a_call_is_inlined_in_any_form(form):
    split = tk.partition(calling(form))
    assert [(one.sender, one.bytes) for one in split.transfers if one.bytes] == [("CPU:0", 8), ("CPU:1", 8)]
    assert split.device("call/inner") == "CPU:1"
    assert "was inlined" in split.why("call").summary
    assert tk.run(split, [[1, -2]]).results[0].tolist() == [1, 4]


def test_a_call_with_no_request_inside_stays_whole():
    program = calling(device=None)
    assert tk.place(program).original is program


def test_the_callers_request_fills_in_what_is_open():
    assert tk.place(calling().with_device("call", "/job:ps")).device("call/inner") == "ps/0/CPU:1"


def test_a_compiled_call_stays_whole_and_is_warned_of():
    assert [hazard.kind for hazard in tk.place(calling(_XlaMustCompile=True)).warnings] == ["inner request"]


def test_a_recursion_stays_whole():
    program = tk.load("""
    func.func @main(%x: tensor<f32>) -> tensor<f32> {
      %0 = "tf.PartitionedCall"(%x) {f = @f} : (tensor<f32>) -> tensor<f32>
      return %0 : tensor<f32>
    }
    func.func private @f(%x: tensor<f32>) -> tensor<f32> {
      %0 = "tf.PartitionedCall"(%x) {f = @f, device = "/device:CPU:1"} : (tensor<f32>) -> tensor<f32>
      return %0 : tensor<f32>
    }""")
    assert [hazard.kind for hazard in tk.place(program).warnings] == ["inner request"]


def test_islands_are_broken_up_beside_a_flat_function():
    flat = "func.func private @other(%x: tensor<f32>) -> tensor<f32> {\n return %x : tensor<f32>\n}\n"
    g = tk.Builder()
    text = tk.to_mlir(g.build(g.Neg(g.Abs(g.arg("x"), device=CPU0), device=CPU1), form="island"))
    end = text.rindex("}")
    assert len(tk.partition(tk.load(text[:end] + flat + text[end:])).transfers) == 1


@pytest.mark.parametrize("analysis", ["place", "partition"])
def test_a_program_with_inlined_calls_is_drawn(analysis):
    assert "CPU:0" in tk.draw(calling(), show="place").svg
    assert "inner" in tk.draw(getattr(tk, analysis)(calling())).svg


def test_what_the_given_fetches_do_not_need_is_dropped():
    graph = """
    node { name: "near" op: "NoOp" device: "/cpu:0" }
    node { name: "far" op: "NoOp" device: "/cpu:1" input: "^near" }
    """
    assert len(tk.partition(tk.load(graph)).transfers) == 1
    split = tk.partition(tk.load(graph, fetches=["^near"]))
    assert (split.transfers, split.device("far")) == ([], "")
    assert split.why("far").summary == "far is on no device: no fetch needs it."


def test_a_missing_device_is_one_fault():
    g = tk.Builder()
    assert len(tk.place(g.build(g.Neg(g.Abs(g.arg("x"), device=CPU1), device=CPU1)), devices=1).faults) == 1


def test_devices_may_be_one_text_and_a_transfer_is_explained():
    split = tk.partition(calling(), "CPU:0, CPU:1")
    assert split.why(split.transfers[0]).summary == split.why("first/send_to_CPU_1").summary


def test_an_op_that_names_no_device_runs_on_the_first_cpu():
    assert "on 2 devices" in repr(tk.run(tk.puzzle("second trip").program))


def test_split_by_sizes_is_run():
    g = tk.Builder()
    parts = g.SplitV(g.arg("x", "tensor<3xf32>"), g.constant([-1, 1]), g.constant(0), types=["tensor<*xf32>"] * 2)
    assert [part.tolist() for part in tk.run(g.build(parts[0], parts[1]), [[1, 2, 3]]).results] == [[1, 2], [3]]
