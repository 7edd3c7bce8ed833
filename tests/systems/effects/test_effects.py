import random

import pandas as pd
import pytest

import tfcompkit as tk
from tests.programs import CORPUS, edges, function, names, random_text, training_step

READ, WRITE = '"tf.ReadVariableOp"(%v) : (!H) -> !F', '"tf.AssignVariableOp"(%v, %x) : (!H, !F) -> ()'


@pytest.mark.parametrize("form", ["graph", "island", "flat"])
def test_both_toggles_show_in_every_form(form):
    program = training_step(form)
    assert edges(program) == [("first", "second"), ("write", "read")]
    assert edges(program.with_attr("second", device_ordinal=1)) == [("write", "read")]
    method = "unused" if form == "island" else "auto"
    assert tk.prune(program, method=method).keeps("load")
    assert not tk.prune(program.with_facts("load", must_execute=False), method=method).keeps("load")


def test_neighbours_sinks_and_rows():
    result = tk.effects(training_step("flat"))
    assert names(result.predecessors("second")) == ["first"]
    assert names(result.successors("write")) == ["read"]
    assert names(result.sinks()) == ["v", "second", "load", "read"]  # an allocation is an access too
    assert pd.DataFrame(result.rows()).iloc[1].tolist() == ["@step", "write", "read", "variable v", "read after write"]
    assert names(tk.effects(training_step()).predecessors("fetch")) == ["second", "load", "read"]


def test_why_an_edge_names_the_resource_accesses_and_lines():
    why = tk.effects(function(f"{WRITE}\n%r = {READ}")).why("%r", "line 2")
    assert (
        why.summary
        == "ReadVariableOp waits for AssignVariableOp: AssignVariableOp writes resource v, and ReadVariableOp reads it."
    )
    assert (why.resource, names(why.path)) == ("resource v", ["AssignVariableOp", "ReadVariableOp"])
    assert [(step["line"], step["source"][:24]) for step in why.to_dict()["steps"]] == [
        (2, '"tf.AssignVariableOp"(%v'),
        (3, '%r = "tf.ReadVariableOp"'),
    ]


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda g, v: (g.ReadVariableOp(v), g.ReadVariableOp(v)), "both only read variable v"),
        (
            lambda g, v: (g.AssignVariableOp(v, 1.0), g.ReadVariableOp(g.variable("w"))),
            "they access different resources",
        ),
        (lambda g, v: (g.Neg(1.0), g.AssignVariableOp(v, 1.0)), "Neg reads and writes no resource"),
        (lambda g, v: (g._Send(1.0, tensor_name="a"), g.Mystery()), "Send (tensor 'a') is a self-dependent resource"),
        (
            lambda g, v: [g.EnqueueTPUEmbeddingBatch("x", "train", device_ordinal=n) for n in (0, 1)],
            "TPUEmbedding (device ordinal 0) and TPUEmbedding (device ordinal 1) are different resources",
        ),
    ],
)
def test_why_an_edge_is_missing(make, reason):
    g = tk.Builder()
    g.declare_op("Mystery")
    pair = make(g, g.variable("v"))
    assert tk.effects(g.build()).why(*pair).summary.endswith(f"are not ordered: {reason}.")


def test_order_carries_through_data_and_control_edges():
    g = tk.Builder()
    v = g.variable("v")
    write = g.AssignVariableOp(v, 1.0, name="write")
    last = g.NoOp(after=g.Neg(g.ReadVariableOp(v, name="read"), name="use"), name="last")
    why = tk.effects(g.build()).why(last, write)
    assert names(why.path) == ["write", "read", "use", "last"]
    assert [step.text for step in why.steps[1:]] == [
        "use waits for read: it uses the result of read",
        "last waits for use: it has a control edge from use",
    ]


def test_why_says_whether_a_graph_enforces_the_order():
    program = training_step()
    assert "no data or control edge enforces that" in tk.effects(program).why("write", "read").summary
    why = tk.effects(program.with_control_edge("write", "read")).why("write", "read")
    assert "enforces" not in why.summary
    assert "the executor keeps this order" in why.steps[-1].text


def test_why_blames_the_op_inside_a_callee():
    g = tk.Builder()
    inner = g.function("feed")
    inner.EnqueueTPUEmbeddingBatch("x", "train", device_ordinal=2, name="culprit")
    pair = g.call(inner, name="call"), g.EnqueueTPUEmbeddingBatch("x", "train", device_ordinal=2, name="later")
    step = tk.effects(g.build()).why(*pair).steps[0]
    assert step.op.name == "culprit"
    assert "through culprit, in @feed" in step.text


def test_branches_of_one_op_are_not_ordered():
    g = tk.Builder()
    v, regions = g.variable("v"), [g.region(), g.region()]
    pair = [region.AssignVariableOp(v, 1.0) for region in regions]
    g.IfRegion(g.arg("flag"), regions=regions)
    read = g.ReadVariableOp(v)
    result = tk.effects(g.build(form="flat"))
    assert not result.ordered(*pair)
    assert "different regions of IfRegion" in result.why(*pair).summary
    assert result.ordered(pair[0], read)


def test_every_why_agrees_with_its_answer():
    for seed in range(25):
        program, rng = tk.load(random_text(seed)), random.Random(seed)
        result, pruning, ops = tk.effects(program), tk.prune(program), program.module.walk()
        for edge in result.edges[:10]:
            assert result.why(edge.before, edge.after).resource is not None
        for first, second in (rng.sample(ops, 2) for _ in range(10)):
            why = result.why(first, second)
            if len(why.path) == 2 and why.path[0] == why.path[1]:
                continue  # an island and its one op, which may be its own predecessor
            assert (" waits for " in why.summary.partition(":")[0] and "neither" not in why.summary) == result.ordered(
                first, second
            )
            assert (" is kept by " in pruning.why(first).summary) == pruning.keeps(first)


@pytest.mark.parametrize(
    ("name", "kind", "line"),
    [
        ("alloc_and_read_is_a_write", "alloc_and_read", 4),
        ("callee_variable_is_lost", "callee_variable", 6),
        ("hidden_in_replicate", "hidden_effect", 3),
        ("loop_arguments_are_new_resources", "region_argument", 3),
        ("loop_condition_is_ignored", "loop_condition", 3),
        ("own_predecessor", "own_predecessor", 3),
        ("unknown_first_or_second", "partly_unknown", 7),
        ("yield_of_a_handle", "yielded_handle", 6),
    ],
)
def test_each_oddity_gets_a_warning(name, kind, line):
    result = tk.effects(tk.load(CORPUS / f"quirks/{name}.mlir"))
    assert (kind, line) in [(warning.kind, warning.op.line) for warning in result.warnings]
    assert "warning: " in repr(result)


@pytest.mark.parametrize(
    "name", ["mlp_adam.flat", "mlp_adam.graph", "mlp_adam.island", "lstm_sgd.graph", "tpu_embedding.graph"]
)
def test_ordinary_models_get_no_warning(name):
    assert tk.effects(tk.example(name)).warnings == []


def test_parallel_execution_ids_do_not_affect_the_analysis():
    # Only tf-executor-update-control-dependencies reads them; TensorFlow 2.22 gives this edge too.
    branch = WRITE.replace(" : ", ' {{_parallel_execution_ids = "r0:{}"}} : ')
    assert len(edges(function(f"{branch.format(0)}\n{branch.format(1)}"))) == 1


def test_a_recursive_call_is_a_barrier():
    program = function(
        f"%r = {READ}\n func.call @g() : () -> ()",
        more="func.func @g() { func.call @h() : () -> ()\n return }\n"
        "func.func @h() { func.call @g() : () -> ()\n return }",
    )
    assert edges(program) == [("ReadVariableOp", "call_1")]
    assert [warning.kind for warning in tk.effects(program).warnings] == ["recursion"]


def test_a_function_without_a_body():
    program = function(f"%h = func.call @g(%v) : (!H) -> !H\n%r = {READ}", more="func.func private @g(!H) -> !H")
    assert tk.aliases(program).resources("%h") is None
    assert [warning.kind for warning in tk.effects(program).warnings] == ["bodiless_callee"]


def test_several_blocks_are_taken_in_text_order_with_a_warning():
    program = function(f"{WRITE}\n cf.br ^next\n^next:\n%r = {READ}")
    assert edges(program) == [("AssignVariableOp", "ReadVariableOp")]
    assert [warning.kind for warning in tk.effects(program).warnings] == ["several_blocks"]


def test_overlays_on_a_type_an_op_and_a_new_kind():
    g = tk.Builder()
    g.declare_resource_kind("Log")
    g.declare_op("WriteLog", effects=["write Log"], instance="attribute:file")
    a, b, c = (g.WriteLog(file=file, name=name) for name, file in zip("abc", "xyx"))
    program = g.build()
    assert edges(program) == [("a", "c")]
    assert edges(program.with_facts("WriteLog", instance="shared")) == [("a", "b"), ("b", "c")]
    assert edges(program.with_facts(b, effects="unknown")) == [("a", "b"), ("b", "c")]
    assert edges(program.with_facts(b, effects="unknown").with_resource_kind("Log", lone=True)) == [("a", "c")]
    assert edges(program.with_facts(a, effects=["read Log"]).with_facts(c, effects=["read Log"])) == []
    assert edges(program) == [("a", "c")]


def test_stages_follow_the_table():
    g = tk.Builder()
    v = g.variable("v")
    g.AssignVariableOp(v, 0.0, name="w1")
    g.ReadVariableOp(v, name="r1")
    g.ReadVariableOp(v, name="r2")
    g.AssignVariableOp(v, 1.0, name="w2")
    stages = tk.effects(g.build(form="flat")).stages()
    assert [tuple(stage.table[0].values())[1:] for stage in stages] == [
        ("w1", ""),
        ("w1", "r1"),
        ("w1", "r1 and r2"),
        ("w2", ""),
    ]
    assert stages[-1].text == "w2 writes variable v, so it waits for r2 and r1."


def test_what_is_not_a_program_is_refused():
    with pytest.raises(tk.InputError, match=r"call its build\(\)"):
        tk.effects(tk.Builder())
    with pytest.raises(tk.InputError, match=r"take its \.program"):
        tk.to_mlir(tk.prune(training_step()))
    with pytest.raises(tk.InputError, match=r"tfcompkit\.load"):
        tk.prune("model.mlir")


def test_a_whole_graph_is_not_listed_as_waiting_for_itself():
    g = tk.Builder()
    g.AssignAddVariableOp(g.variable("v"), 1.0, name="add")
    g.ReadVariableOp(g.Placeholder(dtype="resource"), name="read")
    assert [(edge.before.name, edge.after.name) for edge in tk.effects(g.build()).edges] == [("add", "read")]


def test_a_call_whose_only_effect_is_an_assert_moves_freely_in_flat_form_alone():
    flat = tk.example("nested_calls.flat")
    assert "whose only effect is an Assert" in str(tk.effects(flat).why("StatefulPartitionedCall_2"))
    assert not tk.effects(flat).ordered("StatefulPartitionedCall_1", "StatefulPartitionedCall_2")
    graph = tk.to_graphdef(flat).program()
    assert tk.effects(graph).ordered("StatefulPartitionedCall_1", "StatefulPartitionedCall_2")
