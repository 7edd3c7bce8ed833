"""Changes that are gathered, and made at once."""

import numpy as np
import pytest

import tfcompkit as tk
from tests.programs import names, training_step

FORMS = ["flat", "island", "graph", "islands", "hlo"]
NAMES = {"Neg": "negate", "Abs": "abs", "Exp": "exponential", "Tanh": "tanh", "AddV2": "add"}


def spelled(op_type, form):
    return NAMES[op_type] if form == "hlo" else op_type


def chain(form):
    """It returns exp(-x). `idle` is |x|, and nothing uses it."""
    if form == "hlo":
        b = tk.HloBuilder()
        x = b.parameter("f32[]", name="x")
        b.op("abs", x, name="idle")
        return b.build(b.exponential(b.negate(x, name="a"), name="b"))
    g = tk.Builder()
    x = g.arg("x", "tensor<*xf32>")
    first, second = (g.island(), g.island()) if form == "islands" else (g, g)
    first.Abs(x, name="idle")
    result = second.Exp(first.Neg(x, name="a"), name="b")
    return g.build(result, form="graph" if form == "islands" else form)


def result(program):
    again = tk.load(tk.to_hlo(program) if program.dialect == "hlo" else tk.to_mlir(program))
    return float(tk.run(again, [np.float32(2)]).results[0])


@pytest.mark.parametrize("form", FORMS)
def test_an_operand_is_the_real_ops_result_and_the_return_is_a_user(form):
    program = chain(form)
    assert program["b"].operands == [program.value("a")]
    assert program["b"].operands[0].op == program["a"]
    assert [op.type for op in program.value("b").users] == ["func.return"]
    assert (names(program.value("a").users), program.value("idle").users) == (["b"], [])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("old", "new", "wanted"), [("a", "idle", np.exp(2)), ("b", "idle", 2), ("a", "x", np.exp(2))])
def test_replace_and_erase(form, old, new, wanted):
    program = chain(form)
    rewriter = tk.Rewriter(program)
    rewriter.replace_all_uses(old, new)
    rewriter.erase(old)
    edited = rewriter.apply()
    assert (old in edited, result(edited)) == (False, pytest.approx(wanted))
    assert result(program) == pytest.approx(np.exp(-2))


@pytest.mark.parametrize("form", FORMS)
def test_new_ops_keep_their_use_of_what_they_replace(form):
    rewriter = tk.Rewriter(chain(form))
    squashed = rewriter.insert(spelled("Tanh", form), "a", below="a")
    total = rewriter.insert(spelled("AddV2", form), squashed, "idle", below="a", name="total")
    rewriter.replace_all_uses("a", total)
    assert rewriter.latest(rewriter.program["a"]) is total
    edited = rewriter.apply()
    assert result(edited) == pytest.approx(np.exp(np.tanh(-2) + 2))
    assert names(edited["b"].inputs) == ["total"]


@pytest.mark.parametrize("form", FORMS)
def test_replacements_follow_one_another_and_users_move_down(form):
    rewriter = tk.Rewriter(chain(form))
    late = rewriter.insert(spelled("Tanh", form), "x")
    rewriter.replace_all_uses("a", "idle")
    rewriter.replace_all_uses("idle", late)
    rewriter.erase("a", "idle")
    assert result(rewriter.apply()) == pytest.approx(np.exp(np.tanh(2)))


@pytest.mark.parametrize("form", FORMS)
def test_operands_and_attributes_are_set(form):
    rewriter = tk.Rewriter(chain(form))
    attributes = {"sharding": 0, "metadata": '{op_name="mine"}'} if form == "hlo" else {"device": "/CPU:0", "_note": 1}
    rewriter.set_operands("b", ["idle"])
    for key, value in attributes.items():
        rewriter.set_attrs("idle", **{key: value})
    edited = rewriter.apply()
    assert (names(edited["b"].inputs), set(edited["idle"].attrs)) == (["idle"], set(attributes))


@pytest.mark.parametrize("form", ["graph", "hlo"])
def test_control_edges_go_to_the_stand_in(form):
    rewriter = tk.Rewriter(chain(form).with_control_edge("idle", "b"))
    new = rewriter.insert(spelled("Tanh", form), "x", above="idle", name="new")
    rewriter.set_control_edge("a", new)
    rewriter.replace_all_uses("idle", new)
    rewriter.erase("idle")
    edited = rewriter.apply()
    assert (names(edited["b"].control_inputs), names(edited["new"].control_inputs)) == (["new"], ["a"])


def test_one_result_of_several_is_replaced():
    g = tk.Builder()
    both = g.IdentityN(g.arg("x"), g.arg("y"), name="both")
    rewriter = tk.Rewriter(g.build(g.Sub(both[0], both[1], name="difference")))
    rewriter.replace_all_uses("both:1", rewriter.insert("IdentityN", "y", "x", above="both", name="new")[1])
    assert names(rewriter.apply()["difference"].operands) == ["both", "new:1"]


def test_a_use_in_a_region_is_replaced_but_none_can_reach_into_one():
    program = tk.example("loop_and_branch.regions")
    user, value = next(
        (op, value) for op in program.ops for value in op.operands if value.op and value.op.block != op.block
    )
    rewriter = tk.Rewriter(program)
    rewriter.replace_all_uses(value, rewriter.insert("Identity", value, below=value.op, name="copy"))
    assert "copy" in names(rewriter.apply()[user].operands)
    rewriter = tk.Rewriter(program)
    rewriter.insert("Identity", user, above=value.op)
    with pytest.raises(tk.InputError, match="not defined at this point"):
        rewriter.apply()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda r: r.erase("a"), "a is an operand of"),
        (lambda r: r.erase("b"), "b is (fetched|an operand of)"),
        (lambda r: r.set_operands("a", ["b"]), "cycle"),
        (lambda r: r.set_operands("a", ["x", "x"]), "operand"),
        (lambda r: (r.replace_all_uses("a", "idle"), r.replace_all_uses("idle", "a")), "which has replaced it"),
        (lambda r: r.replace_all_uses("a", "nothing"), "no op is called"),
        (lambda r: r.apply(), "has been applied"),
    ],
)
def test_mistakes_are_explained(form, mistake, message):
    rewriter = tk.Rewriter(chain(form))
    with pytest.raises(tk.InputError, match=message):
        mistake(rewriter)
        rewriter.apply()


def test_a_stand_in_must_fit_and_be_this_rewriters():
    rewriter = tk.Rewriter(training_step())
    with pytest.raises(tk.InputError, match="v cannot replace read: expected the type"):
        rewriter.replace_all_uses("read", "v")
    with pytest.raises(tk.InputError, match="expected 1 results, but it gives 0"):
        rewriter.replace_all_uses("read", "write")
    with pytest.raises(tk.InputError, match="another rewriter"):
        rewriter.replace_all_uses("read", tk.Rewriter(rewriter.program).insert("Const"))
    with pytest.raises(tk.InputError, match="expected a Program"):
        tk.Rewriter(tk.Builder())
    rewriter = tk.Rewriter(chain("hlo"))
    rewriter.set_operands("b", [rewriter.insert("broadcast", "x", shape="f32[2]", dimensions=[], above="a")])
    with pytest.raises(tk.InputError, match=r"b: its shape is f32\[\]: expected f32\[2\]"):
        rewriter.apply()


@pytest.mark.parametrize(
    ("text", "dtype", "shape", "nbytes"),
    [
        ("tensor<2x3xbf16>", "bfloat16", (2, 3), 12),
        ("tensor<i1>", "bool", (), 1),
        ("tensor<0x4xcomplex<f32>>", "complex64", (0, 4), 0),
        ("tensor<?x3xui8>", "uint8", (None, 3), None),
        ("tensor<*xf32>", "float32", None, None),
        ("tensor<2x!tf_type.f64ref>", "float64", (2,), 16),
        ("tensor<2x!tf_type.string>", "object", (2,), None),
        ("tensor<!tf_type.resource<tensor<2xf32>>>", "None", (), None),
        ("f32[2,3]{0,1}", "float32", (2, 3), 24),
        ("f8e4m3fn[<=4]", "float8_e4m3fn", (None,), None),
        ("(s64[2], token[], (pred[]))", "None", None, 17),
    ],
)
def test_a_type_is_its_text_and_knows_its_size(text, dtype, shape, nbytes):
    is_mlir = text.startswith("tensor")
    program = tk.load(f"func.func @f(%x: {text}) {{ return }}" if is_mlir else f"ENTRY e {{ x = {text} parameter(0) }}")
    found = program.value("x").type
    assert (found, str(found.dtype), found.shape, found.nbytes) == (text, dtype, shape, nbytes)


def test_a_second_replacement_of_one_op_is_refused():
    g = tk.Builder()
    rewriter = tk.Rewriter(g.build(g.Exp(g.arg("x"), name="e")))
    rewriter.replace_all_uses("e", rewriter.insert("Neg", "e"))
    with pytest.raises(tk.InputError, match="has been replaced already"):
        rewriter.replace_all_uses("e", rewriter.insert("Square", "e"))


def test_an_inserted_op_waits_for_what_the_one_that_it_replaces_did():
    g = tk.Builder()
    v = g.variable("v")
    rewriter = tk.Rewriter(g.build(g.ReadVariableOp(v, name="old", after=g.AssignVariableOp(v, 1.0))))
    rewriter.replace_all_uses("old", rewriter.insert("ReadVariableOp", "v", below="old"))
    rewriter.erase("old")
    assert tk.run(rewriter.apply(), variables=0).results == [1]
