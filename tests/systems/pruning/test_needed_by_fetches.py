import tfcompkit as tk
from tests.programs import names
from tfcompkit.systems.pruning.rule import needed_by_fetches


def needed(program, must_stay=None):
    flags = needed_by_fetches(program, must_stay)
    return names(op for op in program.ops if flags[op.index])


def test_only_a_graph_with_a_fetch_is_cut_down():
    g = tk.Builder()
    x = g.arg("x")
    g.CheckNumerics(x, message="x", name="check")
    result = g.Neg(g.Abs(x))
    program = g.build(result, form="graph")
    assert needed(program) == ["Abs", "Neg"]
    assert needed(program, program.structure.is_a("tf.CheckNumerics")) == ["check", "Abs", "Neg"]
    assert needed(program.with_fetch("Neg", False)) == ["check", "Abs", "Neg"]
    assert needed(g.build(result, form="flat")) == ["check", "Abs", "Neg"]
