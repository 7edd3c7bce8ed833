import pytest

import tfcompkit as tk
from tests.programs import edges, names
from tfcompkit.ir import registry
from tfcompkit.ir.facts import op_table


def test_the_table_has_every_op():
    assert len(op_table()) == 1891


def test_any_registered_op_can_be_built_without_types():
    g, count = tk.Builder(), 0
    for op_type in op_table():
        found = registry.signature(op_type)
        if (
            found.inputs is not None
            and op_type.startswith("tf.")
            and not any("func" in a.type for a in found.attributes.values())
        ):
            g.op(op_type, *[g.arg(f"x{count}_{n}") for n in range(len(found.inputs))])
            count += 1
    assert len(tk.load(tk.to_mlir(g.build())).ops) == count > 1700


def test_result_types_follow_from_the_registry():
    g = tk.Builder()
    ids, v = g.arg("ids", "int64"), g.variable("v", "int32")
    nodes = [
        g.AddV2(ids, 1),
        g.Less(ids, ids),
        g.Shape(ids),
        g.ReadVariableOp(v),
        g.Cast(ids, DstT="float16"),
        g.Neg(ids, types="tensor<2xi64>"),
    ]
    program = g.build()
    assert [program[node].results[0].type for node in nodes] == [
        *(f"tensor<*x{t}>" for t in ("i64", "i1", "i32", "i32", "f16")),
        "tensor<2xi64>",
    ]
    assert program[nodes[0]].operands[1].type == "tensor<i64>"


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda g: g.AsignVariableOp(), "Did you mean AssignVariableOp"),
        (lambda g: g.MatMul(1.0, 1.0, transpose=True), "Did you mean transpose_"),
        (lambda g: g.EnqueueTPUEmbeddingBatch("a", "b", device_ordinal="1"), "expected a value of type int"),
        (lambda g: g.AddV2(1.0), r"expected \(x, y\)"),
        (lambda g: g.Neg(g.NoOp()), "has 0 results"),
        (lambda g: g.ReadVariableOp("v"), "expected a handle"),
        (lambda g: g.Neg(object()), "cannot be an operand"),
        (lambda g: g.arg("x", "flaot32"), "expected a type"),
        (lambda g: g.build(g.Neg(tk.Builder().arg("x"))), "not made before it in the same function"),
        (lambda g: g.build(g.NoOp(after=g.NoOp()), form="flat"), "has a control edge"),
        (lambda g: g.build(form="tree"), "is not a form"),
        (lambda g: g.declare_op("Mine", effects=["write TPUEmbeding"]), "Did you mean TPUEmbedding"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises(tk.InputError, match=message):
        mistake(tk.Builder())


def test_calls_and_functional_control_flow():
    g = tk.Builder()
    v, body, test = g.variable("v"), g.function("body"), g.function("test")
    handle = body.arg("h", "tensor<!tf_type.resource<tensor<*xf32>>>")
    body.AssignAddVariableOp(handle, 1.0)
    body.returns(handle)
    test.arg("h", handle.type)
    test.returns(test.constant(True))
    loop = g.While(v, body=body, cond=test, name="loop")
    again = g.call(body, loop, name="again")
    program = g.build(g.ReadVariableOp(again, name="read"), form="flat")
    assert names(tk.aliases(program).resources(again)) == ["v"]
    assert edges(program) == [("loop", "again"), ("again", "read")]


def test_islands_of_several_ops_and_executor_ops():
    g = tk.Builder()
    x, island = g.arg("x"), g.island()
    inner = island.Abs(island.Neg(x, name="first"), name="second")
    _, taken = g.Switch(inner, g.arg("flag", "tensor<i1>"), name="switch")
    program = g.build(g.Identity(taken, after=island, name="out"))
    assert program["first"].parent == program["second"].parent != program["out"].parent
    assert program["switch"].type == "tf_executor.Switch"
    assert tk.prune(tk.load(tk.to_mlir(program))).pruned == []


def test_names_that_repeat_are_numbered():
    g = tk.Builder()
    nodes = [g.NoOp(name="n"), g.NoOp(name="n"), g.NoOp(name="n_1"), g.NoOp()]
    program = g.build()
    assert len({program[node].name for node in nodes}) == 4
    assert program[nodes[2]].name == "n_1"
