"""Shape inference through calls, branches, loops and variables, and its result."""

import json

import pytest

import tfcompkit as tk
from tests.programs import GRAPHS, diamond
from tfcompkit import cli
from tfcompkit.systems.shapes.known import Known
from tfcompkit.systems.shapes.rule import infer
from tfcompkit.view import inspector

ANY = "tensor<*xf32>"
DOUBLED = f"""
    %axis = "tf.Const"() {{value = dense<0> : tensor<i32>}} : () -> tensor<i32>
    %more = "tf.ConcatV2"(%a, %a, %axis) : ({ANY}, {ANY}, tensor<i32>) -> {ANY} loc("more")"""
HELPERS = f"""
func.func private @double(%a: {ANY}) -> {ANY} {{ {DOUBLED}
    return %more : {ANY}
}}
func.func private @keep(%a: {ANY}) -> {ANY} {{ return %a : {ANY} }}
func.func private @test(%a: {ANY}) -> tensor<i1> {{
    %go = "tf.Const"() {{value = dense<true> : tensor<i1>}} : () -> tensor<i1>
    return %go : tensor<i1>
}}"""
OPTIONS = {"config": '""', "config_proto": '""', "executor_type": '""'}
CALL = "{f = @double, " + ", ".join(f"{key} = {text}" for key, text in OPTIONS.items()) + "}"


def module(body):
    return tk.load(f"func.func @main(%x: tensor<2x3xf32>, %p: tensor<i1>) {{\n{body}\nreturn\n}}{HELPERS}")


def product(x="tensor<?x4xf32>", w="tensor<4x3xf32>", form="graph"):
    g = tk.Builder()
    return g.build(g.Relu(g.MatMul(g.arg("x", x), g.arg("w", w), name="y"), name="out"), form=form)


@pytest.mark.parametrize("form", ["graph", "island", "flat"])
def test_a_built_value_has_its_shape_and_keeps_its_type(form):
    value = product(form=form).value("out")
    assert (value.shape, value.type) == ((None, 3), ANY)


def test_small_tensors_are_worked_out_in_part():
    g = tk.Builder()
    x = g.arg("x", "tensor<?x4x5xf32>")
    sizes = g.Shape(x, name="sizes")
    first, last = (g.StridedSlice(sizes, [k], [k + 1], [1], shrink_axis_mask=1) for k in (0, 2))
    flat = g.Reshape(x, g.Pack(first, g.Mul(last, 4)))
    result = tk.shapes(g.build(flat))
    assert (result.constant(sizes), result[flat], result.constant(x)) == ([None, 4, 5], (None, 20), None)


def test_a_size_that_overflows_is_unknown():
    g = tk.Builder()
    large = g.Mul(g.constant(2**20), 2**20)
    assert tk.shapes(g.build(large)).constant(large) is None


def test_each_call_has_its_own_shapes():
    result = tk.shapes(
        module(f"""
        %a = "tf.PartitionedCall"(%x) {CALL} : (tensor<2x3xf32>) -> {ANY} loc("once")
        %b = "tf.PartitionedCall"(%a) {CALL} : ({ANY}) -> {ANY} loc("twice")""")
    )
    assert [result[name] for name in ("once", "twice", "more")] == [(4, 3), (8, 3), (None, 3)]
    assert result.why("twice").path[-1].name == "twice"


def test_branches_keep_what_they_share():
    attributes = "{then_branch = @double, else_branch = @keep, is_stateless = true}"
    program = module(f'%a = "tf.If"(%p, %x) {attributes} : (tensor<i1>, tensor<2x3xf32>) -> {ANY} loc("choice")')
    assert infer(program).branches[program["choice"].index] == [[Known((4, 3))], [Known((2, 3))]]
    assert "gives [?, 3]: its branches give [4, 3] and [2, 3]" in tk.shapes(program).why("choice").summary


FUNCTIONAL = f'"tf.While"(%x) {{body = @double, cond = @test, is_stateless = true}} : (tensor<2x3xf32>) -> {ANY}'
INLINE = f""""tf.WhileRegion"(%x) ({{
    ^bb0(%a: {ANY}): "tf.Yield"(%p) : (tensor<i1>) -> ()
}}, {{
    ^bb0(%a: {ANY}): {DOUBLED.replace('"more"', '"inline"')}
    "tf.Yield"(%more) : ({ANY}) -> ()
}}) {{is_stateless = true}} : (tensor<2x3xf32>) -> {ANY}"""


@pytest.mark.parametrize("text", [FUNCTIONAL, INLINE])
def test_a_growing_loop_variable(text):
    program = module(f'%r = {text} loc("loop")')
    loop = infer(program).loops[program["loop"].index]
    assert [trip[0].shape for trip in loop[:3]] == [(2, 3), (4, 3), (None, 3)]
    assert "from [2, 3] to [4, 3]" in tk.shapes(program).why("loop").summary


def node(name, op, *inputs, **attributes):
    texts = [f'input: "{source}"' for source in inputs]
    texts += [f'attr {{ key: "{key}" value {{ {value} }} }}' for key, value in attributes.items()]
    return f'node {{ name: "{name}" op: "{op}" {" ".join(texts)} }}\n'


def test_a_loop_of_tensorflow_1():
    floats = {"T": "type: DT_FLOAT"}
    text = node("x", "Placeholder", dtype="type: DT_FLOAT", shape="shape { dim { size: 2 } dim { size: 3 } }")
    text += node("p", "Placeholder", dtype="type: DT_BOOL")
    text += node("enter", "Enter", "x", frame_name='s: "f"', **floats)
    text += node("merge", "Merge", "enter", "next", N="i: 2", **floats)
    text += node("switch", "Switch", "merge", "p", **floats)
    text += node("axis", "Const", dtype="type: DT_INT32", value="tensor { dtype: DT_INT32 int_val: 0 }")
    text += node("more", "ConcatV2", "switch:1", "switch:1", "axis", N="i: 2", **floats)
    text += node("next", "NextIteration", "more", **floats) + node("exit", "Exit", "switch", **floats)
    program = tk.load(text)
    assert tk.shapes(program)["exit"] == (None, 3)
    assert infer(program).loops[program["merge"].index].after_one_trip == [Known((4, 3))]


def test_noted_shapes_add_to_the_rules_and_yield_to_them():
    noted = {"T": "type: DT_FLOAT", "_output_shapes": "list { shape { dim { size: 7 } } }"}
    program = tk.load(node("x", "Placeholder", dtype="type: DT_FLOAT") + node("y", "Neg", "x", **noted))
    assert (tk.shapes(program)["y"], tk.shapes(program, {"x": (2,)})["y"]) == ((7,), (2,))


@pytest.mark.parametrize(("may_change", "shape"), [(False, (4, None)), (True, None)])
def test_a_variable_is_known_from_its_uses_unless_it_may_change_shape(may_change, shape):
    g = tk.Builder()
    w = g.arg("w", "resource")
    y = g.MatMul(g.arg("x", "tensor<8x4xf32>"), g.ReadVariableOp(w))
    write = g.AssignVariableOp(w, g.arg("new"), validate_shape=not may_change)
    assert tk.shapes(g.build(y, write)).element_shape(w) == shape


def test_broadcasting_alone_proves_nothing_of_a_variable():
    g = tk.Builder()
    v = g.arg("v", "resource")
    write = g.AssignAddVariableOp(v, g.Mul(g.ReadVariableOp(v), g.arg("x", "tensor<4xf32>")))
    assert tk.shapes(g.build(write)).element_shape(v) is None


def test_inputs_that_cannot_fit_are_a_fault():
    result = tk.shapes(product(w="tensor<5x3xf32>"))
    (finding,) = result.findings
    assert finding.text == "y (MatMul) cannot take [?, 4] and [5, 3]: the sizes 4 and 5 must be equal"
    assert (finding.status, result["out"]) == ("fault", None)


def test_in_a_branch_they_are_a_warning():
    attributes = "{then_branch = @double, else_branch = @keep, is_stateless = true}"
    text = f"""func.func @main(%x: {ANY}, %p: tensor<i1>) {{
        %a = "tf.If"(%p, %x) {attributes} : (tensor<i1>, {ANY}) -> {ANY}
        return
    }}"""
    program = tk.load(text + HELPERS.replace("dense<0>", "dense<1>"))
    assert [finding.status for finding in tk.shapes(program, {"x": (2,)}).findings] == ["warning"]


def test_why_leads_to_where_a_size_is_lost():
    assert tk.shapes(product()).why("out").summary == "out gives [?, 3], as Relu of [?, 3], which goes back to x."


@pytest.mark.parametrize(
    ("given", "words"),
    [({"x": (8, 5)}, "its type is"), ({"x": (-1, 4)}, "is no shape"), ({"y": (1,)}, "an argument of"), ([8], "a dict")],
)
def test_a_bad_given_shape_is_refused(given, words):
    with pytest.raises(tk.InputError, match=words):
        tk.shapes(product(), given)


def test_calls_that_fan_out_are_walked_once_for_each_shape():
    assert tk.shapes(diamond(60)).misfits == []


def test_the_inspector_shows_shapes():
    program = product()
    assert ("Results", f"{ANY}, shape [?, 3]") in inspector.panel(program, [program["y"]], [], {})["properties"]


def test_the_command(tmp_path, capsys):
    tk.save(product(), tmp_path / "p.mlir")
    assert cli.main(["shapes", str(tmp_path / "p.mlir"), "--given", "x=8,?", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["tensors"][-1]["shape"] == [8, 3]
    assert cli.main(["shapes", str(tmp_path / "p.mlir"), "--given", "x=eight"]) == 2


def test_a_real_graph_has_no_misfit():
    assert [file.name for file in sorted((GRAPHS / "real").glob("run_*")) if tk.shapes(tk.load(file)).misfits] == []
