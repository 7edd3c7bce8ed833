"""Dataflow: against a naive version, and its explanations."""

import pytest

import tfcompkit as tk
from tests.programs import entry, names, random_module
from tfcompkit.systems.tokens.dataflow.flows import DATAFLOW, Flows


@pytest.mark.parametrize("seed", range(12))
def test_values_are_the_least_fixed_point_of_the_flows(seed, either_mode):
    program = random_module(seed)
    result = tk.dataflow(program)
    flows = Flows(program, DATAFLOW)
    held = [{position} if defines else set() for position, defines in enumerate(flows.defines)]
    size = -1
    while size < (size := sum(map(len, held))):
        for source, target in zip(flows.source, flows.target):
            held[target] |= held[source]
    views = flows.positions.views
    assert [result.sources(position) for position in views(range(len(held)))] == [views(values) for values in held]


def test_why_follows_a_value_through_a_loop():
    b = tk.HloBuilder()
    start = (b.parameter("f32[]", name="kept"), b.parameter("f32[]", name="changed"))
    loop = b.while_loop(lambda _: True, lambda state: (state[0], b.negate(state[1], name="next")), start, name="loop")
    program = b.build(loop)
    plain, ssa = tk.dataflow(program), tk.dataflow(program, ssa=True)
    assert plain.why("loop{1}").summary == "loop{1} can hold the 2 values defined at next{} and changed{}."
    assert "may make no trip" in plain.why("loop{1}", "changed").steps[-1].text
    assert plain.why("loop{0}", "changed").summary == "loop{0} and changed{} never hold the same value."
    assert plain.why("changed", "loop{1}") == plain.why("loop{1}", "changed")
    assert names(ssa.sources("loop{0}")) == ["kept{}"]
    assert ssa.why("loop{1}").summary == "loop{1} defines a phi, which merges next{} and changed{}."


def test_both_operands_reach_a_computation_that_is_two_branches():
    module = entry(
        """c = pred[] parameter(1)
        a = f32[] parameter(2)
        b = f32[] parameter(3)
        ROOT r = f32[] conditional(c, a, b), true_computation=same, false_computation=same""",
        before="same { ROOT q = f32[] parameter(0) }",
    )
    assert names(tk.dataflow(module).sources("r")) == ["a{}", "b{}"]
    assert names(tk.dataflow(module, as_tensorflow=True).sources("r")) == ["a{}"]
    assert [warning.kind for warning in tk.dataflow(module).warnings] == ["shared branch"]
