"""By default a rewrite keeps a program's results, or refuses."""

import random
from functools import partial

import pytest

import tfcompkit as tk
from tests.passes.v1_programs import v1_program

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
