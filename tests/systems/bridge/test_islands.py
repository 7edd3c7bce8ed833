import pytest

import tfcompkit as tk
from tests.programs import CORPUS, training_step


def test_effect_edges_become_control_edges_that_keep_ops_alive():
    original = tk.example("mlp_adam.island")
    broken = tk.break_up_islands(original).program
    assert tk.load(tk.to_mlir(broken)).find("MatMul")
    for edge in tk.effects(original).edges:
        assert broken[edge.before].parent.results[-1] in broken[edge.after].parent.operands
    assert all(tk.prune(broken).keeps(op) for op in original.find("AssignSubVariableOp"))


def test_ops_keep_their_identity_and_added_ones_name_their_island():
    original = training_step("island")
    result = tk.break_up_islands(original)
    assert result.origin("write") == original["write"]
    assert result.origin("NoOp") == original["write"].parent


def test_a_function_without_a_graph_is_refused_at_its_line():
    with pytest.raises(tk.InputError, match=r"own_predecessor\.mlir:1:1: .* expected its body to be one graph"):
        tk.break_up_islands(tk.load(CORPUS / "quirks/own_predecessor.mlir"))
