import json

import pytest

import tfcompkit as tk
from tests.programs import GRAPHS, names


@pytest.mark.parametrize(("name", "verdict"), json.loads((GRAPHS / "jit/verdicts.json").read_text()).items())
def test_diagnosis_agrees_with_jit_compile(name, verdict):
    found = tk.diagnose(tk.load(GRAPHS / f"jit/{name}.pb.gz"))
    assert found.verdict == ("will fail" if verdict else "no fault found")
    assert [{key: row[key] for key in verdict} for row in found.rows()[:1]] == [verdict] * bool(verdict)


@pytest.mark.parametrize(
    ("name", "cause", "culprit"),
    [
        ("random_into_call", "random", "tf.RandomUniformInt"),
        ("variable_in_loop", "variable", "tf.ReadVariableOp"),
        ("loop_varying", "loop", "tf.StatelessWhile tf.While"),
        ("where_size", "size", "tf.Where"),
    ],
)
def test_diagnosis_names_the_culprit(name, cause, culprit):
    fault = tk.diagnose(tk.load(GRAPHS / f"reports/probe_{name}.pbtxt.gz")).faults[0]
    assert (fault.cause, fault.why().path[0], fault.why().path[-1]) == (cause, fault.culprit, fault.op)
    assert fault.culprit.type in culprit.split()


def test_what_a_static_tool_cannot_know_may_fail():
    g = tk.Builder()
    size, then, otherwise = g.Size(g.Where(g.arg("mask", "bool"))), g.function("then"), g.function("otherwise")
    then.returns(then.Fill(then.RandomUniformInt([1], 1, 5), 0.0, name="in_branch"))
    otherwise.returns(otherwise.Fill([1], 0.0))
    padded = g.Pad([0], g.Fill([1, 2], size), name="bounded")
    found = tk.diagnose(g.build(padded, g.Case(g.arg("index", "int32"), branches=[then, otherwise])))
    assert (found.verdict, sorted(fault.node for fault in found.faults)) == ("may fail", ["bounded", "in_branch"])


def test_arguments_that_force_a_recompile():
    assert names(tk.diagnose(tk.load(GRAPHS / "jit/argument_as_axis.pb.gz")).recompiles_for) == ["k"]


def late(g):
    return g.RandomUniformInt(g.constant([], "int32"), 1, 4)


def overwritten(g, n):
    v = g.variable("v", "int32")
    g.AssignVariableOp(v, late(g)), g.AssignVariableOp(v, n)
    return g.ReadVariableOp(v)


def same_in_both_branches(g, n):
    branches = [g.function(name) for name in ("then", "otherwise")]
    for branch in branches:
        branch.returns(branch.arg("n", "int32"))
    return g.If(g.Greater(late(g), 1), n, then_branch=branches[0], else_branch=branches[1])


@pytest.mark.parametrize(
    ("limit", "verdict"),
    [
        (lambda g, n: g.StridedSlice(g.Pack([late(g), n]), [1], [2], [1], shrink_axis_mask=1), "may fail"),
        (lambda g, n: g.SelectV2(True, n, late(g)), "may fail"),
        (overwritten, "may fail"),
        (same_in_both_branches, "may fail"),
        (lambda g, n: g.ZerosLike(late(g)), "no fault found"),
    ],
)
def test_programs_that_xla_simplifies_are_not_said_to_fail(limit, verdict):
    g = tk.Builder()
    g.Range(0, limit(g, g.arg("n", "int32")), 1)
    assert tk.diagnose(g.build(form="flat")).verdict == verdict


def test_only_what_is_marked_for_compiling_is_judged():
    g = tk.Builder()
    inner = g.function("inner")
    inner.returns(inner.Range(0, inner.arg("n", "int32"), 1, name="range"))
    program = g.build(g.call(inner, late(g), _XlaMustCompile=True))
    found = tk.diagnose(program)
    assert (found.verdict, names(found.functions), names(found.recompiles_for)) == ("no fault found", ["@inner"], ["n"])
    assert "which is random" in tk.diagnose(program, "step").why("range").summary


def test_a_certain_fault_is_a_fault_and_a_doubtful_one_a_warning():
    g = tk.Builder()
    doubtful = g.Range(0, g.SelectV2(True, g.arg("n", "int32"), late(g)), 1, name="doubtful")
    found = tk.diagnose(g.build(doubtful, g.Range(0, late(g), 1, name="certain")))
    assert [(finding.things[0].name, finding.status) for finding in found.reported() if finding.things] == [
        ("certain", "fault"),
        ("doubtful", "warning"),
    ]
    data = json.loads(json.dumps(found.to_dict()))
    assert (data["verdict"], data["faults"][0]["why"]["path"][-1]) == ("will fail", "certain")


LOOP_BESIDE_A_RESULT = """
func.func @main(%n: tensor<i32>) -> tensor<i32> {
  %result = tf_executor.graph {
    %next, %token, %c0 = tf_executor.NextIteration.Source : tensor<i32>
    %entered, %c1 = tf_executor.Enter %n frame "loop" : tensor<i32>
    %turn, %which, %c2 = tf_executor.Merge %entered, %next : tensor<i32>
    %sum, %c3 = tf_executor.island wraps "tf.Sum"(%turn, %turn) : (tensor<i32>, tensor<i32>) -> tensor<i32>
    tf_executor.NextIteration.Sink [%token] %sum : tensor<i32>
    %other, %c4 = tf_executor.island wraps "tf.Neg"(%n) : (tensor<i32>) -> tensor<i32>
    tf_executor.fetch FETCHED : tensor<i32>
  }
  return %result : tensor<i32>
}"""


@pytest.mark.parametrize(("fetched", "verdict"), [("%sum", "will fail"), ("%other", "no fault found")])
def test_an_axis_that_a_v1_loop_changes_counts_only_if_the_fetch_needs_it(fetched, verdict):
    found = tk.diagnose(tk.load(LOOP_BESIDE_A_RESULT.replace("FETCHED", fetched)))
    assert found.verdict == verdict
