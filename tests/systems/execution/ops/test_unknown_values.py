"""A run gives the right value, or fails as TensorFlow does, or says why it cannot tell."""

import numpy as np
import pytest

import tfcompkit as tk
from tests.programs import entry, function
from tests.recorded_values import FOLDER


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("biasadd_nchw", [10, 11, 12, 13, 24, 25, 26, 27]),
        ("TruncateDiv_float32", [-3, np.nan, 0, np.inf, np.nan, np.inf, -np.inf, 1000, 10, 3]),
        ("FloorDiv_float32", [-4, np.nan, -1, np.inf, np.nan, np.inf, -np.inf, 1000, 10, 3]),
        ("max_empty", [-np.inf]),
    ],
)
def test_a_stored_graph_gives_tensorflows_value(name, expected):
    run = tk.run(tk.load(FOLDER / f"{name}.pbtxt"), fetches=["out"])
    np.testing.assert_array_equal(run.results[0].ravel(), expected)


def test_a_slice_out_of_bounds_fails():
    run = tk.run(tk.load(FOLDER / "slice_oob.pbtxt"), fetches=["out"])
    assert run.verdict == "fails"
    assert "expected a slice within" in repr(run)


def test_a_cast_truncates_if_it_is_told_to():
    program = function('%y = "tf.Cast"(%x) {Truncate = true} : (!F) -> tensor<bf16>')
    assert tk.run(program, [1.999], fetches=["Cast"]).results == [1.9921875]


def test_the_mean_of_integers_keeps_its_digits():
    body = '%y = "tf.Mean"(%x, %axis) : (tensor<2xi64>, tensor<i32>) -> tensor<i64>'
    program = function(body, "%x: tensor<2xi64>, %axis: tensor<i32>")
    assert tk.run(program, [[2**60 + 1, 2**60 + 5], 0], fetches=["Mean"]).results[0].item() == 2**60 + 3


@pytest.mark.parametrize(
    ("body", "fetch"),
    [
        ('%y = "tf.Neg"(%x) {saturate = true} : (!F) -> !F', "Neg"),
        (
            '"tf.AssignAddVariableOp"(%v, %x) {saturate = true} : (!H, !F) -> ()\n'
            '%y = "tf.ReadVariableOp"(%v) : (!H) -> !F',
            "ReadVariableOp",
        ),
    ],
)
def test_an_attribute_that_is_not_implemented_leaves_the_value_unknown(body, fetch):
    run = tk.run(function(body), [1], variables=2, fetches=[fetch])
    assert repr(run.results) == "[?]"
    assert "whose attribute saturate tfcompkit does not implement" in repr(run)


def test_a_note_for_a_pass_changes_no_value():
    program = function('%y = "tf.Neg"(%x) {_xla_outside_compilation = "a", device = "/CPU:0"} : (!F) -> !F')
    assert tk.run(program, [1], fetches=["Neg"]).results == [-1]


ADDER = "f {{\na = f32[] parameter(0)\nb = f32[] parameter(1)\nROOT c = f32[] add(a, b){}\n}}"


@pytest.mark.parametrize(
    ("body", "before"),
    [
        ("ROOT r = f32[2] negate(p), rounding=up", ""),
        ("ROOT r = f32[2] all-reduce(p), to_apply=f, rounding=up", ADDER.format("")),
        ("ROOT r = f32[2] map(p, p), dimensions={0}, to_apply=f", ADDER.format(", rounding=up")),
        (
            "z = f32[] constant(0)\nr = f32[] reduce(p, z), dimensions={0}, to_apply=f",
            ADDER.format(", rounding=up"),
        ),
        ("ROOT r = f32[2] all-reduce(p), to_apply=f", ADDER.format(", rounding=up")),
    ],
)
def test_so_does_one_of_an_instruction_or_of_its_callee(body, before):
    run = tk.run(entry(body, before), [[1, 2]], devices=2)
    assert repr(run.results) == "[?, ?]"
    assert "whose attribute rounding=up tfcompkit does not implement" in repr(run)


def test_a_cast_that_the_machine_decides_is_unknown():
    run = tk.run(function('%y = "tf.Cast"(%x) : (!F) -> tensor<i8>'), [300], fetches=["Cast"])
    assert "casts a number that int8 cannot hold" in repr(run)


def test_a_dtype_with_no_kernel_is_named():
    program = function('%y = "tf.Sqrt"(%x) : (tensor<i32>) -> tensor<i32>', "%x: tensor<i32>")
    assert "no CPU kernel for it on int32" in repr(tk.run(program, [4], fetches=["Sqrt"]))


def test_an_assertion_fails_whatever_its_message_needs():
    program = function('"tf.Assert"(%ok, %x) : (tensor<i1>, !F) -> ()', "%ok: tensor<i1>, %x: !F")
    assert tk.run(program, {"ok": False}, fetches=["^Assert"]).verdict == "fails"


def test_a_number_takes_the_type_of_a_variable_that_states_none():
    program = function(
        '"tf.AssignAddVariableOp"(%v, %x) : (tensor<!tf_type.resource>, tensor<2xf64>) -> ()',
        "%x: tensor<2xf64>, %v: tensor<!tf_type.resource>",
    )
    run = tk.run(program, [[1, 2]], variables=0.1, fetches=["^AssignAddVariableOp"])
    assert run.state["v"].tolist() == [1.1, 2.1]


def test_a_broadcast_gives_zeros_to_a_device_outside_its_groups():
    program = entry("ROOT r = f32[2] collective-broadcast(p), replica_groups={{2,0}}")
    run = tk.run(program, lambda device: [[device + 1, 0]], devices=3)
    assert [result[0] for result in run.results] == [3, 0, 3]


def test_a_format_follows_the_template_of_the_graph_it_was_imported_from():
    run = tk.run(tk.example("prints_and_random.flat"), variables=1, compute="control")
    assert str(run.state["log"][0]) == "before 1"
