"""A module is compiled once, so all devices that run it, and all trips of a loop, keep to one order."""

import random
from itertools import pairwise, permutations

import numpy as np
import pytest

import tfcompkit as tk
from tests.programs import MODULES, ring_of, swap
from tests.systems.execution.brute_force import random_transfers

SUM_AND_PERMUTE = MODULES / "reported/sum_and_permute.hlo"
TALKING = ("send", "recv", "send-done", "recv-done", "all-reduce")


def scheduled(program):
    header, rest = tk.to_hlo(program).split("\n", 1)
    return tk.load(f"{header}, is_scheduled=true\n{rest}")


@pytest.mark.parametrize("header", ["is_scheduled=true, ", ""])
def test_compiled_and_lowered_jax_does_not_deadlock(header):
    program = tk.load(SUM_AND_PERMUTE.read_text().replace("is_scheduled=true, ", header))
    found = tk.search(program, lambda device: [[device, 1]])
    assert [run.verdict for run in found.outcomes] == ["runs"]
    assert [result.tolist() for result in found.outcomes[0].results] == [[9, 5], [6, 5], [7, 5], [8, 5]]
    assert {tk.run(program, seed=seed).verdict for seed in range(20)} == {"runs"}


def test_a_sum_that_only_some_devices_reach_still_hangs():
    program = tk.load(MODULES / "reported/sum_in_one_branch.hlo")
    assert tk.search(program, lambda device: [device]).deadlocks
    assert tk.search(program, lambda _: [1]).deadlock_free
    found = tk.search(program)
    assert (found.deadlocks, found.deadlock_free, found.missing) == (False, False, {"inputs": ["param.3"]})


def test_sums_on_one_channel_meet_across_branches():
    """JAX gives these values on four CPUs."""
    rows = np.arange(16).reshape(4, 4)
    (outcome,) = tk.search(tk.load(MODULES / "reported/sum_in_both_branches.hlo"), [rows]).outcomes
    assert [result.tolist() for result in outcome.results] == [[[24, 29, 34, 39]]] + [[[25, 30, 35, 40]]] * 3


def test_a_scheduled_module_runs_in_the_order_of_its_text():
    assert [run.verdict for run in tk.search(scheduled(swap())).outcomes] == ["deadlocks"]
    with pytest.raises(tk.InputError, match="back_start is not ready"):
        tk.run(scheduled(swap()), schedule=["back_start"])
    cured = tk.run(scheduled(swap())).remedy.program
    assert [run.verdict for run in tk.search(cured).outcomes] == ["runs"]


def test_the_first_device_picks_for_all():
    assert tk.run(swap(), schedule=[("back_start", 0)]).ready[-1:] == [("back_start", 1, 0)]
    with pytest.raises(tk.InputError, match="out_start is not ready on device 1"):
        tk.run(swap(), schedule=[("back_start", 0), ("out_start", 1)])


def test_many_sums_are_not_tried_in_every_order():
    b = tk.HloBuilder()
    program = b.build(b.tuple(*(b.all_reduce(b.add(b.replica_id(), n), to_apply=b.add) for n in range(30))))
    found = tk.search(program, devices=4, max_states=10)
    assert (found.complete, len(found.outcomes)) == (True, 1)


def test_every_trip_of_a_loop_keeps_to_one_order():
    b = tk.HloBuilder()

    def sender():
        def trip(count):
            b.send(1, channel=1)
            b.send(2, channel=1)
            return b.add(count, 1)

        return b.while_loop(lambda count: b.compare(count, 2, direction="LT"), trip, 0)

    def receiver():
        token, heard = b.after_all(), []
        for _ in range(4):
            data, token = b.recv_with_token("s32[]", token, channel=1)
            heard.append(data)
        return b.tuple(*heard)

    found = tk.search(b.build_group(sender, receiver))
    assert sorted(run.results[1] for run in found.outcomes) == [(1, 2, 1, 2), (2, 1, 2, 1)]


def in_every_order(program, **options):
    """Each order that the edges allow is fixed by control edges, and run as written."""
    talking = [op.name for op in program.ops if op.type.removeprefix("hlo.") in TALKING]
    for order in permutations(talking):
        if any(
            order.index(done) < order.index(program[done].inputs[0].name)
            for done in order
            if "done" in program[done].type
        ):
            continue
        fixed = program
        try:
            for before, after in pairwise(order):
                fixed = fixed.with_control_edge(before, after)
        except tk.InputError:
            continue
        yield tk.run(fixed, **options)


def ending(run):
    if run.verdict == "runs":
        return run.machine.outcome()
    return frozenset((wait.device, wait.op.name) for wait in run.waits)


@pytest.mark.parametrize("seed", range(10))
def test_the_search_finds_what_the_possible_compilations_give(seed):
    program, options = random_transfers(random.Random(seed), 2, 3), {"devices": 3, "capacity": seed % 2}
    assert {*map(ending, tk.search(program, **options).outcomes)} == {*map(ending, in_every_order(program, **options))}


def test_a_wait_before_a_sum_hangs_in_one_order_of_all_devices():
    b = tk.HloBuilder()
    route = ring_of(2)[:1]
    b.send(1.0, route=route)
    program = b.build(b.add(b.recv("f32[]", route=route), b.all_reduce(1.0, to_apply=b.add)))
    found = tk.search(program)
    assert found.deadlocks
    assert {*map(ending, found.outcomes)} == {*map(ending, in_every_order(program))}


def test_a_comparison_sees_a_schedule():
    assert "is_scheduled: false -> true" in repr(tk.compare(tk.load(tk.to_hlo(swap())), scheduled(swap())))
    lines = SUM_AND_PERMUTE.read_text().splitlines()
    first = next(n for n, line in enumerate(lines) if " all-reduce(" in line)
    lines[first : first + 2] = lines[first + 1], lines[first]
    assert not tk.compare(tk.load(SUM_AND_PERMUTE), tk.load("\n".join(lines))).same
