"""Malformed literals, operands of the wrong type and the removal of a returned op are refused at their place."""

import pytest

import tfcompkit as tk
from tests.programs import training_step


def with_value(text):
    return tk.load(f'func.func @f() {{\n"tf.NoOp"() {{_v =\n{text}}} : () -> ()\nreturn\n}}')


@pytest.mark.parametrize(
    ("text", "at"),
    [
        ("dense<2.o> : tensor<f32>", "2.o"),
        ("dense<[1.0, 2..0]> : tensor<2xf32>", "2..0"),
        ("dense<1e> : tensor<f32>", "1e"),
        ("dense<nan> : tensor<f32>", "nan"),
        ("dense<1,5> : tensor<f32>", ",5"),
        ("dense<[1 2]> : tensor<2xi32>", "2]"),
        ("dense<[1, 2,]> : tensor<2xi32>", "]>"),
        ("dense<2.5> : tensor<i32>", "2.5"),
        ("dense<1O> : tensor<i32>", "1O"),
        ("dense<300> : tensor<i8>", "300"),
        ("dense<-1> : tensor<ui8>", "-1"),
        ("dense<True> : tensor<i1>", "True"),
        ("dense<2> : tensor<i1>", "2"),
        ("dense<true> : tensor<f32>", "true"),
        ("dense<0x1FFFF> : tensor<f16>", "0x"),
        ("dense<1> : tensor<!tf_type.string>", "1"),
        ('dense<"a"> : tensor<f32>', '"a'),
        ('dense<"0x0000"> : tensor<2xf32>', '"0x'),
        ("dense<[1, 2]> : tensor<3xi32>", "["),
        ("dense<[[1, 2], [3]]> : tensor<2x2xi32>", "[["),
        ("dense<[1, 2, 3, 4]> : tensor<2x2xi32>", "["),
        ("dense<> : tensor<2xi32>", ">"),
        ("dense<1> : tensor<?xi32>", "1"),
        ("dense<(1.0)> : tensor<complex<f32>>", "("),
        ("sparse<[[0]], [1.o]> : tensor<2xf32>", "1.o"),
        ("array<i32: 1, 2o>", "2o"),
        ("#tf_type.shape<2xo>", "2xo"),
        ("2.5 : i64", "2.5"),
    ],
)
def test_a_malformed_literal(text, at):
    with pytest.raises(tk.InputError, match="expected") as caught:
        with_value(text)
    assert (caught.value.line, caught.value.column) == (3, text.index(at) + 1)
    with pytest.raises(tk.InputError, match="expected"):
        training_step().with_attr("read", _v=tk.Raw(text))


@pytest.mark.parametrize(
    "text",
    [
        "dense<[2., -1.5e-3, 0x7FC00000]> : tensor<3xf32>",
        "dense<[255, -128, 0x7F]> : tensor<3xi8>",
        "dense<[[], []]> : tensor<2x0xi32>",
        "dense<> : tensor<0x3xf32>",
        'dense<"0x05"> : tensor<3xi1>',
        'dense<["0x", "]"]> : tensor<2x!tf_type.string>',
        "dense<[(1.0, -2.0)]> : tensor<1xcomplex<f64>>",
        "dense<[1, 0]> : vector<2xindex>",
        "sparse<[[0, 1]], [1.5]> : tensor<2x2xf32>",
        "array<i1: true, false>",
        "array<i64>",
        "#tf_type.shape<?x3>",
    ],
)
def test_an_unusual_literal_is_kept(text):
    assert with_value(text).ops[0].attrs["_v"] == text


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda g, x, n, v: g.AddV2(x, n), "n, of the type i32, for its input 'y': expected f32, like x"),
        (lambda g, x, n, v: g.AddN([x, x, n]), "expected f32, like x"),
        (lambda g, x, n, v: g.AddV2(n, 1.5), "of the type f32, for its input 'y': expected i32"),
        (lambda g, x, n, v: g.AddV2(x, "one"), "of the type string"),
        (lambda g, x, n, v: g.Neg(v), "v, of the type resource.*Read the variable first"),
        (lambda g, x, n, v: g.ReadVariableOp(x), "for its input 'resource': expected resource"),
        (lambda g, x, n, v: g.AssignVariableOp(v, n), "expected f32, like the value of v"),
        (lambda g, x, n, v: g.Reshape(x, x), "for its input 'shape': expected i32 or i64"),
        (lambda g, x, n, v: g.Sqrt(n), "n, of the type i32"),
        (lambda g, x, n, v: g.Switch(x, n), "for its input 'pred': expected i1"),
    ],
)
def test_an_operand_of_the_wrong_type(build, message):
    g = tk.Builder()
    with pytest.raises(tk.InputError, match=message):
        build(g, g.arg("x", "float32"), g.arg("n", "int32"), g.variable("v"))
    assert [op.name for op in g.build().ops] == ["v"]


def test_a_python_number_takes_the_type_that_its_op_needs():
    g = tk.Builder()
    g.AssignVariableOp(g.variable("count", "int64"), 1)
    g.AssignVariableOp(g.variable("weight"), 1)
    g.AddV2(g.arg("small", "uint8"), 1)
    g.Sqrt(4)
    g.Neg(2**40)
    g.Reshape(1.0, [1])
    types = [op.results[0].type for op in g.build().find("Const")]
    assert types == [f"tensor<{kind}>" for kind in ("i64", "f32", "ui8", "f32", "i64", "f32", "1xi32")]


def test_an_edit_checks_its_operands_too():
    with pytest.raises(tk.InputError, match="of the type resource"):
        training_step().with_op("Neg", "v", name="minus")
    with pytest.raises(tk.InputError, match="expected resource"):
        training_step().with_operands("read", ["one"])


@pytest.mark.parametrize("form", ["graph", "flat", "island"])
def test_a_returned_op_cannot_be_removed(form):
    g = tk.Builder()
    program = g.build(g.Neg(g.arg("x"), name="a"), g.Abs(g.arg("y"), name="b"), form=form)
    with pytest.raises(tk.InputError, match="a is fetched" if form != "island" else "is an operand"):
        program.without("a")


def test_an_op_that_is_only_waited_for_goes_with_its_control_edge():
    assert "first" not in training_step().without("first")
