"""The reduced search against plain enumeration, and what effect edges guarantee."""

import random

import pytest

import tfcompkit as tk
from tests.programs import stale_read, swap, threaded_ring
from tests.systems.execution.brute_force import enumerated, random_accesses, random_transfers, searched
from tfcompkit.ir import progress


@pytest.mark.parametrize("seed", range(12))
def test_hlo_against_every_single_schedule(seed):
    rng = random.Random(seed)
    program, options = random_transfers(rng, 2, 2), {"capacity": seed % 3 // 2, "devices": 2}
    assert searched(program, **options) == enumerated(program, remember=False, **options)


@pytest.mark.parametrize("seed", range(40))
def test_hlo_against_every_state(seed):
    rng = random.Random(seed)
    devices = 2 + (seed % 5 == 0)
    program, options = random_transfers(rng, 6 - devices, devices), {"capacity": seed % 3 // 2, "devices": devices}
    assert searched(program, **options) == enumerated(program, remember=True, **options)


@pytest.mark.parametrize("seed", range(80))
def test_tensorflow_against_every_single_schedule(seed):
    program = random_accesses(random.Random(seed), 4)
    outcomes = searched(program, variables=1)
    assert outcomes == enumerated(program, remember=False, variables=1)
    found = tk.races(program)
    assert len(outcomes) == 1 or found.races or found.doubtful or program.find("Merge")


@pytest.mark.parametrize("seed", range(40))
def test_explicit_effect_edges_leave_one_outcome(seed):
    island = random_accesses(random.Random(seed), 7, "island", nested=False)
    explicit = tk.break_up_islands(island).program
    ends = [*explicit.find("ReadVariableOp"), *(f"^{op}" for op in explicit.ops)]
    assert len(enumerated(explicit, remember=True, variables=1, fetches=ends)) == 1
    assert not tk.races(explicit, ends).races
    assert tk.run(explicit, variables=1, fetches=ends, seed=seed).state == tk.run(island, variables=1).state


def test_a_false_claim_of_purity_gives_a_second_outcome():
    program = stale_read("flat")
    assert len(tk.search(program, variables=1).outcomes) == 1
    lying = program.with_facts("seen", effects=[])
    assert [run.results for run in tk.search(lying, variables=1).outcomes] == [[1], [10]]
    assert len(tk.races(lying).races) == 1


def test_all_schedules_is_said_only_of_a_finished_search():
    assert "all schedules give 1 outcome, and no deadlock" in repr(tk.search(threaded_ring(4)))
    cut = tk.search(swap(4), max_states=3)
    assert not cut.complete
    assert "all schedules" not in repr(cut)
    assert "3 states" in repr(cut)
    b = tk.HloBuilder()
    b.conditional(b.parameter("pred[]"), [lambda x: b.send(x, route=[(0, 1)]), lambda _: b.after_all()], 1.0)
    assert not tk.search(b.build()).complete


def test_an_interrupt_ends_the_search_with_what_it_has():
    def interrupt(_, outcomes):
        if outcomes:
            raise KeyboardInterrupt

    found = tk.search(swap(3), progress=interrupt)
    assert (found.complete, len(found.outcomes)) == (False, 1)


def test_a_long_search_says_how_far_it_is(monkeypatch, capsys):
    monkeypatch.delenv(progress.QUIET)
    monkeypatch.setattr(progress, "DELAY", 0)
    tk.search(swap(2))
    assert "Searching (interrupt to stop): 0 states" in capsys.readouterr().err
