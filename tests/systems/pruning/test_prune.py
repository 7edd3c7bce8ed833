import pandas as pd
import pytest

import tfcompkit as tk
from tests.programs import names, random_text, training_step


def test_auto_takes_the_method_that_fits_and_says_which():
    graph, flat = tk.prune(training_step()), tk.prune(training_step("flat"))
    assert names(graph.pruned) == ["one", "write"]
    assert graph.why("write").summary.startswith("write is dropped by graph pruning")
    assert flat.pruned == []
    assert flat.why("write").summary.startswith("write is kept by the removal of unused ops")
    assert pd.DataFrame(graph.rows()).set_index("op").loc["write", ["kept", "method"]].tolist() == [False, "graph"]


def test_why_kept_gives_the_chain_to_what_must_stay():
    pruning = tk.prune(training_step().with_facts("write", must_execute=True))
    assert pruning.why("one").summary == "one is kept by graph pruning: write, which has MustExecute, needs it."
    assert names(pruning.why("mode").path) == ["mode", "first", "fetch"]
    assert "type to preserve" in tk.prune(training_step(), preserve="AssignVariableOp").why("write").summary


def test_why_pruned_names_the_users_that_went_too():
    assert "only write, pruned as well, needs it" in tk.prune(training_step()).why("one").summary


def test_an_island_is_kept_whole():
    assert "is inside island" in tk.prune(training_step("island")).why("write").summary


def test_main_is_left_alone_unless_it_lists_its_outputs():
    g = tk.Builder("main")
    op = g.NoOp()
    assert not tk.prune(g.build()).keeps(op)
    bare = tk.prune(g.build().with_attr("@main", **{"tf.entry_function": None}))
    assert "main without tf.entry_function" in bare.why(op).summary


@pytest.mark.parametrize("method", ["auto", "graph", "unused"])
def test_what_is_left_is_a_valid_program_with_nothing_more_to_prune(method):
    for seed in range(20):
        pruning = tk.prune(tk.load(random_text(seed)), method=method)
        assert pruning.program.ops == pruning.kept
        assert tk.prune(tk.load(tk.to_mlir(pruning.program)), method=method).pruned == []


def test_stages_visit_exactly_the_kept_ops():
    pruning = tk.prune(training_step())
    stages = pruning.stages()
    assert sorted(stage.op.name for stage in stages) == sorted([*names(pruning.kept), "fetch"])
    assert [entry["worklist"] for entry in stages[1].table] == ["read", "first", "second"]
    assert stages[-1].table == []


@pytest.mark.parametrize(
    ("options", "message"), [({"preserve": ["AsignVariableOp"]}, "Did you mean"), ({"method": "dce"}, "'graph'")]
)
def test_bad_options(options, message):
    with pytest.raises(tk.InputError, match=message):
        tk.prune(training_step(), **options)
