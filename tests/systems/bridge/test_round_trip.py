"""Export, functionalization and pipelines."""

import numpy as np
import pytest

import tfcompkit as tk
from tests.conformance import answer
from tests.conformance.test_recorded import recorded, roughly
from tests.programs import GRAPHS, branching, function, stale_read

REFUSED = {case["file"] for case in recorded("graphdef", "functionalize") if "error" in case}


def wiring(graph):
    return {node.name: (node.op, node.inputs, {*node.control_inputs}, node.device) for node in graph.main.nodes}


@pytest.mark.parametrize("case", recorded("graphdef", "run"), ids=lambda case: case["file"])
def test_a_trip_keeps_tensorflows_results_or_refuses(case, tmp_path):
    original = tk.read_graphdef(GRAPHS / case["file"])
    assert wiring(tk.to_graphdef(original.program())) == wiring(original)
    if case["file"] in REFUSED:
        with pytest.raises(tk.InputError, match=r"node '.+' \(\w+\): it cannot be functionalized"):
            tk.round_trip(original)
        return
    if tk.round_trip(original, as_tensorflow=True).warnings:
        with pytest.raises(tk.InputError, match="that would change what it does"):
            tk.round_trip(original)
        return
    trip = tk.round_trip(original)
    trip.graph.save(tmp_path / "trip.pbtxt")
    assert answer.reply("graphdef", "run", tmp_path / "trip.pbtxt")["answer"] == roughly(case["answer"])
    assert not (trip.again.lost or trip.again.new or trip.again.rewired)


def test_each_trip_copies_the_called_functions():
    g = tk.Builder()
    callee = g.function("Callee")
    trip = tk.round_trip(g.build(g.call(callee.returns(callee.Neg(callee.arg("x"))), g.arg("x"))))
    assert (trip.functions, trip.again.functions) == (["Callee0"], ["Callee00"])
    assert sorted(trip.again.graph.functions) == ["Callee", "Callee0", "Callee00"]
    assert not tk.round_trip(stale_read()).changed


def test_what_tensorflows_rewrite_changes_is_warned_of():
    g = tk.Builder()
    switch = g.Switch(g.arg("x"), g.arg("p", "bool"))
    g.Neg(switch[1], name="maybe")
    g.op("_Send", switch[0], tensor_name="t", name="send")
    g.AssignVariableOp(g.variable("v"), switch[1], name="write")
    found = {(w.kind, w.node) for w in tk.functionalize(g.build(), as_tensorflow=True).warnings}
    assert found == {("output", "maybe"), ("send", "send"), ("deleted", "write")}
    twice = tk.functionalize(tk.puzzle("counted twice").program, as_tensorflow=True)
    assert [(w.kind, w.node) for w in twice.warnings] == [("duplicated", "count")]
    assert not tk.functionalize(branching()).warnings


def test_a_loop_takes_the_name_of_its_condition():
    loop = tk.puzzle("one nudge").program
    result = tk.functionalize(tk.to_graphdef(loop.with_fetch("exit_b", False)))
    assert [node.op for node in result.graph.main.nodes if node.name == "go"] == ["While"]
    assert result.renamed == {"exit_b": "go:1"}
    assert not result.warnings
    assert tk.run(result.program, [1.0, 5.0]).results == tk.run(loop, [1.0, 5.0]).results[:1]
    with pytest.raises(tk.InputError, match="has no LoopCond"):
        tk.functionalize(
            loop.with_operands("switch_a", ["merge_a", "less"])
            .with_operands("switch_b", ["merge_b", "less"])
            .without("go")
        )


def test_a_function_is_functionalized_too():
    g = tk.Builder()
    inner = g.function("inner")
    switch = inner.Switch(inner.arg("x"), inner.arg("p", "bool"))
    program = g.build(
        g.call(inner.returns(inner.Merge(switch[0], inner.Neg(switch[1]))[0]), g.arg("x"), g.arg("p", "bool"))
    )
    result = tk.functionalize(program)
    assert not result.program.find("Merge")
    assert [tk.run(result.program, [2.0, p]).results for p in (False, True)] == [[2], [-2]]
    assert tk.functionalize(program, functions=False).program.find("Merge")


@pytest.mark.parametrize("form", ["flat", "island"])
def test_an_implied_order_becomes_a_control_edge(form):
    assert wiring(tk.to_graphdef(stale_read(form)))["seen"][2] == {"update"}


@pytest.mark.parametrize(
    "name", [name for name in tk.examples() if name.endswith(("graph", "flat", "island", "model"))]
)
def test_real_programs_come_back_from_a_file(name, tmp_path):
    program = tk.example(name)
    if any(op.regions for op in program.ops):
        with pytest.raises(tk.InputError, match="it has regions"):
            tk.to_graphdef(program)
        return
    tk.to_graphdef(program).save(tmp_path / "model.pb")
    types = [
        sorted(op.type for op in one.ops if op.type not in ("tf.NoOp", "tf.Placeholder"))
        for one in (program, tk.load(tmp_path / "model.pb"))
    ]
    assert types[0] == types[1]


@pytest.mark.parametrize(
    "text",
    [
        "dense<[[1.5, -2.0], [0x7F800000, 4.0]]> : tensor<2x2xf32>",
        "dense<7> : tensor<1000x1000xi64>",
        "dense<1.5> : tensor<3xbf16>",
        "dense<[true, false]> : tensor<2xi1>",
        'dense<["a", "\\FF"]> : tensor<2x!tf_type.string>',
        "dense<> : tensor<0x2xf32>",
    ],
)
def test_constants_keep_their_values(text):
    kind = text.rpartition(" : ")[2]
    program = tk.load(
        f'func.func @f() -> {kind} {{\n%0 = "tf.Const"() {{value = {text}}} : () -> {kind}\nreturn %0 : {kind} }}'
    )
    graph = tk.to_graphdef(program)
    assert len(graph.to_bytes()) < 300
    assert np.array_equal(tk.run(graph.program()).results[0], tk.run(program).results[0])


def test_what_a_graphdef_cannot_hold_is_named():
    with pytest.raises(tk.InputError, match=r"2:.*left out of the text"):
        tk.to_graphdef(
            function('%0 = "tf.Const"() {value = dense_resource<__elided__> : tensor<9xf32>} : () -> tensor<9xf32>')
        )


def test_a_pipeline_marks_what_changed():
    result = tk.pipeline(tk.puzzle("lost update").program, tk.devices, tk.prune, tk.prune)
    assert [step.status for step in result.steps] == ["unchanged", "changed", "unchanged"]
    assert "-  unused = Square(x)" in result.steps[1].diff.splitlines()
    with pytest.raises(tk.InputError, match="returned a NoneType"):
        tk.pipeline(result.program, lambda program: None)
