"""By default a rewrite keeps a program's results, or refuses."""

import random
from functools import partial

import pytest

import tfcompkit as tk
from tests.systems.bridge.v1_programs import v1_program

REWRITES = {
    "functionalize": lambda program: tk.functionalize(program).program,
    "round trip": lambda program: tk.round_trip(program).program,
    "bridge": lambda program: tk.bridge(program, ["CPU", "TPU"], enable_mlir_bridge=True).program,
    "prune": lambda program: tk.prune(program).program,
    "devices": lambda program: tk.devices(program).program,
    "islands": lambda program: tk.break_up_islands(program).program,
    "export": lambda program: tk.to_graphdef(program).program(),
}


def outcomes(program, inputs):
    """None if there are too many schedules to try."""
    names = [value.name for value in program.functions[0].regions[0][0].arguments]
    found = tk.search(program, {name: inputs[name] for name in names}, variables=1, max_states=400)
    endings = {(run.verdict, repr(run.results), int(run.state.get("v", 1))) for run in found.outcomes}
    return endings if found.complete else None


def changes(rewrite, seed):
    """Whether the rewritten program can end in a way that the original cannot. None if that was not found out."""
    program, chance = v1_program(seed), random.Random(seed)
    try:
        rewritten = rewrite(program)
    except tk.InputError:
        return None
    verdicts = []
    for p, q in ((True, False), (False, True)):
        inputs = {"x": chance.randint(2, 9), "y": chance.randint(10, 19), "p": p, "q": q}
        if (before := outcomes(program, inputs)) and (after := outcomes(rewritten, inputs)):
            verdicts.append(not after <= before)
    return any(verdicts) if verdicts else None


@pytest.mark.parametrize("name", REWRITES)
def test_a_default_rewrite_never_changes_results(name):
    found = {seed: changes(REWRITES[name], seed) for seed in range(30 if name == "functionalize" else 4)}
    assert [seed for seed, has_changed in found.items() if has_changed] == []
    assert list(found.values()).count(False) >= len(found) // 2


def as_tensorflow(program, must_warn):
    result = tk.functionalize(program, as_tensorflow=True)
    if bool(result.warnings) != must_warn:
        raise tk.InputError("not of interest")
    return result.program


def test_tensorflows_own_rewrite_changes_some_and_only_with_a_warning():
    assert any(changes(partial(as_tensorflow, must_warn=True), seed) for seed in range(60))
    assert not any(changes(partial(as_tensorflow, must_warn=False), seed) for seed in range(30, 40))


@pytest.mark.parametrize("name", ["functionalize", "round trip", "bridge"])
def test_a_refusal_names_the_op_and_the_cause(name):
    with pytest.raises(tk.InputError, match=r"node 'count' .* can run more than once.* as_tensorflow=True"):
        REWRITES[name](tk.puzzle("counted twice").program)


HANDLE = "tensor<!tf_type.resource<tensor<f32>>>"
OVERLOOKED = """
func.func @step(%x: tensor<f32>) -> tensor<f32> {{
  {opening}
  %v = "tf.VarHandleOp"() {{container = "", shared_name = "v"}} : () -> {handle}
  {hidden} loc("hidden")
  %seen = "tf.ReadVariableOp"(%v) : ({handle}) -> tensor<f32> loc("seen")
  {closing}
}}
func.func private @writes(%x: tensor<f32>) -> tensor<i1> {{
  %v = "tf.VarHandleOp"() {{container = "", shared_name = "v"}} : () -> {handle}
  "tf.AssignVariableOp"(%v, %x) : ({handle}, tensor<f32>) -> ()
  %other_effect = "tf.RandomShuffle"(%x) : (tensor<f32>) -> tensor<f32>
  %no = "tf.Less"(%x, %x) : (tensor<f32>, tensor<f32>) -> tensor<i1>
  return %no : tensor<i1>
}}
func.func private @idle(%x: tensor<f32>) -> tensor<f32> {{
  %other_effect = "tf.RandomShuffle"(%x) : (tensor<f32>) -> tensor<f32>
  return %x : tensor<f32>
}}"""
HIDDEN = {
    "call": '%h = "tf.StatefulPartitionedCall"(%x) {f = @writes} : (tensor<f32>) -> tensor<i1>',
    "loop": '%h = "tf.While"(%x) {cond = @writes, body = @idle, is_stateless = false} : (tensor<f32>) -> tensor<f32>',
}


@pytest.mark.parametrize("how", HIDDEN)
@pytest.mark.parametrize("name", ["export", "round trip"])
def test_an_implied_order_is_kept_where_tensorflows_analysis_overlooks_it(name, how):
    closing = "return %seen : tensor<f32>"
    program = tk.load(OVERLOOKED.format(opening="", closing=closing, handle=HANDLE, hidden=HIDDEN[how]))
    assert not tk.effects(program, as_tensorflow=True).ordered("hidden", "seen")
    found = tk.search(REWRITES[name](program), [5.0], variables=1, ops={"RandomShuffle": lambda x: x})
    assert [run.results for run in found.outcomes] == [[5]]


def test_and_when_an_island_is_broken_up():
    opening = "%graph = tf_executor.graph { %island, %done = tf_executor.island {"
    closing = "tf_executor.yield %seen : tensor<f32> } tf_executor.fetch %island : tensor<f32> }"
    closing += " return %graph : tensor<f32>"
    text = OVERLOOKED.format(opening=opening, closing=closing, handle=HANDLE, hidden=HIDDEN["call"])
    text = text.partition("func.func private @writes")[0] + "func.func private @writes(tensor<f32>) -> tensor<i1>"
    for as_tensorflow in (False, True):
        program = tk.break_up_islands(tk.load(text), as_tensorflow=as_tensorflow).program
        assert ("^hidden" in map(str, program["seen"].parent.operands)) != as_tensorflow
