import random

import numpy as np
import pandas as pd
import pytest

import tfcompkit as tk
from tests.programs import GRAPHS, diamond, names
from tfcompkit.ir.arrays import ints, ragged
from tfcompkit.systems.constants.order import depth_first
from tfcompkit.systems.constants.rule import Walk


def needed(program, **options):
    return names(tk.consts(program, **options).arguments)


def integers(g, count):
    return [g.arg(f"a{n}", "int32") for n in range(count)]


# The seven tests of TensorFlow's that came with the March 2020 change.


def test_basics():
    g = tk.Builder()
    a0, a1, a2, a3 = integers(g, 4)
    g.Mul(g.Reshape(a2, g.Add(g.Shape(a0), a1)), g.Sum(a3, a3))
    result = tk.consts(g.build())
    assert names(result.arguments) == ["a1", "a3"]
    assert [result.needs(argument) for argument in (a0, a1, a2, a3)] == [False, True, False, True]


@pytest.mark.parametrize("swapped", [False, True])
def test_topological_order(swapped):
    g = tk.Builder()
    a0, a1, a2 = integers(g, 3)
    first = g.Reshape(a0, a1)
    pair = first, g.Reshape(a2, first)
    g.Add(*(pair[::-1] if swapped else pair))
    assert needed(g.build()) == ["a0", "a1"]


def calling(op_type):
    g = tk.Builder()
    callee = g.function("Callee")
    callee.returns(callee.Reshape(callee.arg("t"), callee.arg("shape", "int32")))
    g.op(op_type, g.arg("tensor"), g.arg("shape", "int32"), f=callee)
    return g.build()


def test_partitioned_call():
    assert needed(calling("PartitionedCall")) == ["shape"]


def test_stateful_partitioned_call():
    assert needed(calling("StatefulPartitionedCall")) == ["shape"]


def test_control_edges_carry_no_marks():
    g = tk.Builder()
    a0, a1 = integers(g, 2)
    one = g.Const(value=[1], after=g.Identity(a0))  # only an op can be waited for
    g.Reshape(a1, g.Add(a1, one))
    assert needed(g.build()) == ["a1"]


@pytest.mark.parametrize(("explicit", "expected"), [([], []), (["x"], ["a0"])])
def test_an_explicit_attribute_replaces_the_table(explicit, expected):
    g = tk.Builder()
    a0, a1 = integers(g, 2)
    if explicit:
        g.Add(a0, g.Const(value=[1], after=g.Identity(a1)), _XlaCompileTimeConstantInputs=explicit)
    else:
        g.Reshape(a1, g.Add(a1, g.Const(value=[1], after=g.Identity(a0))), _XlaCompileTimeConstantInputs=explicit)
    assert needed(g.build()) == expected


# The landmark.


@pytest.mark.parametrize("op_type", ["PartitionedCall", "StatefulPartitionedCall"])
@pytest.mark.parametrize(
    ("when", "expected"), [("before", []), ("naive", ["shape"]), ("cached", ["shape"]), ("today", ["shape"])]
)
def test_whether_a_callee_is_opened(op_type, when, expected):
    assert needed(calling(op_type).with_landmark("consts", when)) == expected


@pytest.mark.parametrize(("when", "bodies"), [("before", 3), ("naive", 3), ("cached", 2), ("today", 2)])
def test_whether_a_body_is_analysed_again(when, bodies):
    g = tk.Builder()
    branch = g.function("branch")
    branch.returns(branch.Reshape(1.0, branch.arg("size", "int32")))
    g.If(g.arg("flag"), g.arg("size", "int32"), then_branch=branch, else_branch=branch)
    result = tk.consts(g.build().with_landmark("consts", when))
    assert (result.bodies_analysed, names(result.arguments)) == (bodies, ["size"])


def test_the_diamond_is_exponential_without_a_cache_and_linear_with_one():
    assert [tk.consts(diamond(depth).with_landmark("consts", "naive")).bodies_analysed for depth in (1, 4, 8)] == [
        3,
        31,
        511,
    ]
    assert tk.consts(diamond(200)).bodies_analysed == 201
    with pytest.raises(tk.InputError, match="budget of 1,000"):
        tk.consts(diamond(200).with_landmark("consts", "naive"), budget=1000)


@pytest.mark.parametrize("name", ["cache_forgets", "cache_invents"])
def test_the_true_need_is_given_with_tensorflows_beside_it(name):
    program = tk.load(GRAPHS / f"rules/{name}.pbtxt")
    true, concluded = tk.consts(program), tk.consts(program, intended=False)
    assert concluded.arguments != true.arguments == tk.consts(program.with_landmark("consts", "naive")).arguments
    assert [warning.kind for warning in true.warnings] == [warning.kind for warning in concluded.warnings] == [name]
    for argument in {*true.arguments} ^ {*concluded.arguments}:
        assert true.needs(argument) == (name == "cache_forgets")
        assert "but TensorFlow 2.22 will" in true.why(argument).summary
    for function in program.functions:  # no answer depends on an earlier one
        tk.consts(program, function, intended=False)
    assert true.as_tensorflow.arguments == concluded.arguments == tk.diagnose(program).recompiles_for
    assert ("cache mixes in" in repr(concluded)) == (name == "cache_invents")


def test_a_kept_result_does_not_leak_into_another_query():
    program = calling("PartitionedCall")
    tk.consts(program)
    inner = tk.consts(program, "Callee")
    assert (names(inner.functions), inner.bodies_analysed, len(inner.marked())) == (["@Callee"], 1, 1)


def test_recursion_reaches_a_fixed_point():
    program = tk.load("""
        func.func @f(%a: tensor<i32>, %b: tensor<i32>, %c: tensor<i32>, %x: tensor<i32>) {
          %0 = "tf.Reshape"(%x, %a) : (tensor<i32>, tensor<i32>) -> tensor<i32>
          func.call @f(%b, %c, %c, %x) : (tensor<i32>, tensor<i32>, tensor<i32>, tensor<i32>) -> ()
          return
        }""")
    result = tk.consts(program)
    assert (names(result.arguments), result.warnings[0].kind) == (["a", "b", "c"], "recursion")
    assert "input 1 ('shape') of Reshape" in result.why("c").summary
    assert tk.diagnose(program).verdict == "no fault found"


def test_a_long_chain_of_calls_needs_no_stack():
    program = diamond(1200, width=1)
    assert len(tk.consts(program).why("size").steps) == 1201
    assert tk.diagnose(program).verdict == "no fault found"


def test_why_follows_a_signature_input_through_two_calls():
    model = tk.load(GRAPHS / "two_calls", signature="resize")
    why = tk.consts(model).why("size")
    assert (
        why.summary
        == "size must be constant: by way of 2 calls, Cast and copy, it reaches input 1 ('shape') of Reshape."
    )
    assert [step.text for step in why.steps] == [
        "outer_call passes size to @outer as wanted",
        "Cast is computed from wanted",
        "inner_call passes Cast to @inner as shape",
        "copy hands shape on",
        "Reshape takes copy as input 1 ('shape'), which tf.Reshape needs at compile time",
    ]
    assert names(why.path) == ["size", "outer_call", "wanted", "Cast", "inner_call", "shape", "copy", "Reshape"]
    assert why.steps[-1].op.python_line == "model.py:12"
    assert sorted(pd.DataFrame(tk.consts(model).rows())["name"]) == ["Cast", "shape", "size", "wanted"]


@pytest.mark.parametrize(
    ("file", "words"),
    [
        ("while_varying", "changes from one turn"),
        ("direct_call_is_opaque", "is not looked into"),
        ("cache_forgets", "does not reach"),
    ],
)
def test_why_not(file, words):
    result = tk.consts(tk.load(GRAPHS / f"rules/{file}.pbtxt")).as_tensorflow
    assert any(words in repr(result.why(value)) for value in result.function.regions[0][0].arguments)


def test_toggling_const_inputs_and_metadata():
    g = tk.Builder()
    g.Reshape(g.arg("x"), g.Shape(g.arg("like"), name="shape"), name="reshape")
    program = g.build()
    assert needed(program) == []
    assert needed(program.with_facts("shape", metadata=False)) == ["like"]
    assert needed(program.with_facts("reshape", const_inputs=["tensor"])) == ["x"]
    with pytest.raises(tk.InputError, match="Did you mean tensor"):
        program.with_facts("reshape", const_inputs=["tenser"])


@pytest.mark.parametrize("form", ["graph", "island", "flat"])
def test_loops_written_as_regions(form):
    g = tk.Builder()
    fixed, growing, test, body = g.arg("fixed", "int32"), g.arg("growing", "int32"), g.region(), g.region()
    test.arg("f", "int32"), test.arg("g", "int32")
    same, other = body.arg("same", "int32"), body.arg("other", "int32")
    filled = [body.Fill(size, 0, name=f"fill_{size}") for size in (same, other)]
    body.returns(same, body.AddN([other, *filled]))
    program = g.build(g.WhileRegion(fixed, growing, regions=[test.returns(test.constant(True)), body]), form=form)
    assert needed(program) == ["fixed"]
    assert [(fault.node, fault.cause) for fault in tk.diagnose(program).faults] == [("fill_other", "loop")]


def test_stages_show_the_marks_spreading():
    stages = tk.consts(tk.load(GRAPHS / "two_calls")).stages()
    assert [stage.text for stage in stages] == [
        "Reshape demands input 1 ('shape'). That marks shape.",
        "inner_call demands what @inner needs. That marks Cast.",
        "Cast is marked, so it demands all its inputs. That marks wanted.",
        "outer_call demands what @outer needs. That marks size.",
    ]


def naive_marks(function):
    """Everything that a needed input is computed from, for a function with no loops."""

    def cone(value):
        op = value.op
        if op and op.type == "tf.Identity":
            return cone(op.operands[0])
        return {op or value} | {n for v in (op.operands if op and not op.facts.metadata else ()) for n in cone(v)}

    marks = set()
    for op in function.regions[0][0].ops[::-1]:
        places = {"tf.Reshape": [1], "tf.Range": [0, 1, 2]}.get(op.type, [])
        if op.facts.callee:
            callee = op.program[str(op.attrs["f"])]
            places = [n for n, value in enumerate(callee.regions[0][0].arguments) if value in naive_marks(callee)]
        marks |= {thing for place in places for thing in cone(op.operands[place])}
    return marks


def test_mark_needs_against_an_oracle(either_mode):
    rng = random.Random(5)
    for _ in range(60):
        top, done = tk.Builder(), []
        for g in [top.function(f"f{n}") for n in range(2)] + [top]:
            values = integers(g, 3)
            for _ in range(rng.randint(1, 7)):
                name, count = rng.choice(
                    [("Reshape", 2), ("Range", 3), ("AddV2", 2), ("Shape", 1), ("Identity", 1), ("call", 3)]
                )
                operands = rng.choices(values, k=count)
                if name != "call" or done:
                    values.append(g.call(rng.choice(done), *operands) if name == "call" else g.op(name, *operands))
            done.append(g.returns(values[-1]))
        program = top.build(form="flat")
        assert set(tk.consts(program).marked("step")) == naive_marks(program["@step"])


def test_depth_first_against_an_oracle(either_mode):
    rng = random.Random(6)
    for _ in range(100):
        count, expected = rng.randint(2, 15), []
        successors = [
            rng.sample(range(max(n + 1, 2), count), rng.randint(0, count - max(n + 1, 2))) for n in range(count)
        ]

        def visit(node, successors=successors, expected=expected):
            if node not in expected:
                for successor in successors[node]:
                    visit(successor)
                expected.append(node)

        visit(1), visit(0)
        assert np.array_equal(depth_first(ints([1, 0]), ragged(successors)), expected)


def test_signatures_do_not_leak_into_one_another():
    cut, padded = (tk.example("windows.saved_model", signature=name) for name in ("cut", "padded"))
    assert (needed(cut), needed(padded)) == (["size", "start"], ["start"])
    assert "(signature cut)" in repr(tk.consts(cut))
    assert tk.diagnose(padded).functions[0].name.startswith("@__inference_padded")
    with pytest.raises(tk.InputError, match="Did you mean @__inference_"):
        tk.consts(cut, "cut")


def test_walking_leaves_first_changes_nothing():
    calls_of_leaves = 0
    for file in sorted(GRAPHS.rglob("consts_*"))[:40]:
        program = tk.load(file)
        quick, plain = tk.consts(program), tk.consts(program)
        plain._walk = Walk(program, "intended")
        plain._walk.run(plain.function.index)
        assert (quick.functions, quick.rows()) == (plain.functions, plain.rows()), file
        calls_of_leaves += quick._walk._leaf is not None
    assert calls_of_leaves > 5
