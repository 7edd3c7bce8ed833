"""Two programs are called the same only if that is known."""

import numpy as np
import pytest

import tfcompkit as tk
from tests.programs import names
from tfcompkit.course.puzzles.same_work import same_work

MLIR = """{aliases}
func.func @f(%x: tensor<{size}xi32>, %y: tensor<i32>) -> (tensor<2xi32>, tensor<2xi32>) {{
  %a = "tf.Const"() {{value = {value}}} : () -> tensor<2xi32> loc("a")
  %b = "tf.Const"() {{value = {value}}} : () -> tensor<2xi32> loc("b")
  %n = "tf.Neg"(%{negated}) : (tensor<2xi32>) -> tensor<2xi32> loc("n")
  %m = "tf.Abs"(%y) : (tensor<i32>) -> {result} loc("m")
  return {returned} : tensor<2xi32>, tensor<2xi32>
}}
{trailer}"""
USUAL = {"aliases": "", "size": 2, "value": "dense<1> : tensor<2xi32>", "negated": "a", "result": "tensor<i32>"}
USUAL |= {"returned": "%n, %b", "trailer": ""}
HLO = "HloModule m\nENTRY main {{\n  a = f32[{size}] constant({value})\n  ROOT n = f32[{size}] negate(a)\n}}"
NAMED = "dense_resource<w> : tensor<2xi32>"
ELIDED = "dense_resource<__elided__> : tensor<2xi32>"


def mlir(**changes):
    return tk.load(MLIR.format(**USUAL | changes))


def with_blob(digits):
    return mlir(value=NAMED, trailer=f'{{-# dialect_resources: {{ builtin: {{ w: "0x04000000{digits * 8}" }} }} #-}}')


def with_alias(number):
    return mlir(value="#w", aliases=f"#w = dense<{number}> : tensor<2xi32>")


def weights(last):
    g = tk.Builder()
    values = np.append(np.arange(5000), last).tolist()
    return tk.to_graphdef(g.build(g.Neg(g.constant(values, "int32", name="w")))).program()


@pytest.mark.parametrize(
    ("load", "unknown"),
    [
        (lambda: mlir(value=ELIDED), ["a", "b"]),
        (lambda: mlir(value=NAMED), ["a", "b"]),
        (lambda: tk.load(HLO.format(size=99, value="{...}")), ["a"]),
    ],
)
def test_values_that_are_left_out_are_not_equal(load, unknown):
    program = load()
    found = tk.compare(program, load())
    assert (found.same, names(found.unknown)) == (False, unknown)
    assert "may differ" in repr(found)
    assert [row["change"] for row in found.rows()] == ["unknown"] * len(unknown)
    assert tk.compare(program, program).same


@pytest.mark.parametrize(
    ("load", "one", "other"),
    [
        (with_blob, "01", "02"),
        (with_alias, 1, 2),
        (weights, 1, 2),
        (lambda size: mlir(size=size), 2, 3),
        (lambda result: mlir(result=result), "tensor<i32>", "tensor<*xi32>"),
        (lambda returned: mlir(returned=returned), "%n, %b", "%b, %n"),
        (lambda size: tk.load(HLO.format(size=size, value="{1, 1}").replace("constant({1, 1})", "parameter(0)")), 2, 3),
    ],
)
def test_what_the_same_words_stand_for_is_compared(load, one, other):
    assert tk.compare(load(one), load(one)).same
    found = tk.compare(load(one), load(other))
    assert (found.same, found.unknown, bool(found.rows())) == (False, [], True)


def test_an_arguments_device_is_a_difference():
    program = mlir()
    assert "takes or gives otherwise: @f" in repr(tk.compare(program, program.with_device("x", "CPU:1")))


def test_a_pass_that_changes_only_large_constants_has_changed_something():
    statuses = [tk.pipeline(weights(1), lambda _, last=last: weights(last)).steps[0].status for last in (1, 2)]
    assert statuses == ["unchanged", "changed"]


def test_a_puzzle_does_not_take_one_elided_constant_for_another():
    assert list(same_work(mlir(), mlir(negated="b"))) == []
    assert list(same_work(mlir(value=ELIDED), mlir(value=ELIDED, negated="b"))) == ["n must still take a, not b."]


def test_aliases_of_aliases_are_not_written_out_in_full():
    def doubled(first):
        aliases = "".join(f"#a{n + 1} = [#a{n}, #a{n}]\n" for n in range(40))
        return mlir(aliases=f"#a0 = {first}\n{aliases}", value=f"{USUAL['value']}, _note = #a40")

    assert [tk.compare(doubled(1), doubled(other)).same for other in (1, 2)] == [True, False]
