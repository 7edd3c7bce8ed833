"""A partitioned graph on its devices."""

import gzip
import json
import random

import numpy as np
import pytest

import tfcompkit as tk
from tests.programs import GRAPHS
from tests.systems.execution.brute_force import searched
from tests.systems.execution.v1_graphs import V1, random_graph
from tfcompkit import cli
from tfcompkit.systems.execution.values import digest

SESSIONS = json.loads(gzip.decompress((GRAPHS.parent / "partition_runs.json.gz").read_bytes()))


def ending(run):
    return run.verdict, digest(run.results), digest(run.state)


def endings(program, **options):
    found = tk.search(program, **options)
    assert found.complete
    return {ending(run) for run in found.outcomes}


@pytest.mark.parametrize("seed", range(25))
def test_a_partition_computes_what_the_whole_graph_does_under_every_schedule(seed):
    whole = random_graph(random.Random(seed))
    split = tk.partition(whole)
    assert not split.warnings
    expected = endings(whole, variables=1)
    assert {verdict for verdict, _, _ in expected} == {"runs"}
    assert endings(split, variables=1) == expected
    assert ending(tk.run(split, variables=1, seed=seed)) in expected
    assert ending(tk.run(split.programs, variables=1, seed=seed)) in expected
    assert racing(split) == racing(split.programs) == racing(whole)


@pytest.mark.parametrize("name", SESSIONS)
def test_the_partitions_of_a_session_give_what_it_gave(name):
    (run,) = tk.search([tk.load(graph) for graph in SESSIONS[name]["graphs"]]).outcomes
    assert run.verdict == "runs"
    np.testing.assert_allclose(run.results, SESSIONS[name]["results"], rtol=1e-6)


def racing(program):
    return {frozenset([race.first.name, race.second.name]) for race in tk.races(program).races}


def negating_loop(trips=2, width=10):
    g = V1()
    loop = g.loop(g.constant(2), trips, lambda x, _: g.node("Neg", x, name="neg", on=1), width=width, frame="w")
    return g.program(loop)


@pytest.mark.parametrize("width", [1, 2])
def test_the_search_misses_no_outcome_of_a_loop(width):
    g = V1()

    def body(x, handles):
        write = g.access("AssignAddVariableOp", handles[0], x)
        return g.node("AddV2", x, g.access("ReadVariableOp", handles[0], f"^{x}"), f"^{write}")

    program = g.program(g.loop(g.constant(2), 1, body, [g.variable("v")], width=width))
    found = searched(program, variables=1)
    assert len(found) == 2
    assert {tk.run(program, variables=1, seed=seed).machine.outcome() for seed in range(12)} == found


def test_each_op_of_a_loop_is_a_step_with_its_frame_trip_and_deadness():
    for program in (negating_loop(), tk.partition(negating_loop())):
        run = tk.run(program)
        events = [event for event in run.events if event.op.name == "neg"]
        assert [(e.frame, e.trips, e.is_dead) for e in events] == [("w", (n,), n == 3) for n in (1, 2, 3)]
        assert repr(events[-1]).endswith("device 1: neg is dead, in trip 3 of w")
        assert tk.run(program, schedule=run.schedule[:20]).ready == run.at(20).ready
        assert tk.search(program).states == 0


def test_no_trip_begins_before_its_frame_has_room():
    for seed in range(5):
        trips = [event.trips for event in tk.run(negating_loop(3, width=1), seed=seed).events if event.trips]
        assert trips == sorted(trips)


def test_a_schedule_may_name_only_the_steps_that_matter():
    g = V1()
    loop = g.loop(
        g.constant(2), 2, lambda x, handles: g.access("ReadVariableOp", handles[0], f"^{x}"), [g.variable("v")]
    )
    program = g.program(loop)
    read = program.find("ReadVariableOp")[0]
    assert tk.run(program, variables=5, schedule=[read, read]).results == [5]


def test_a_recv_without_its_control_loop_waits_outside_the_frame():
    split = tk.partition(negating_loop())
    recv = split.program["neg"].inputs[0]
    run = tk.run(split.program.without_control_edge(recv.control_inputs[0], recv))
    assert run.verdict == "deadlocks"
    assert run.why().summary.endswith("sent it in the frame 'w', and the Recv is outside any loop.")


def test_a_recv_takes_nothing_that_is_meant_for_another_device():
    split = tk.partition(negating_loop())
    run = tk.run(split.program.with_attr(split.transfers[0].recv, recv_device="/device:CPU:7"))
    assert run.why().summary.endswith("names other devices.")


def test_a_reference_variable_is_shared_between_cpus():
    g = V1()
    v = g.variable("v", "VariableV2")
    snapshot = g.node("Identity", v)
    bump = g.node("AssignAdd", v, g.constant(10), f"^{snapshot}")
    whole = g.program(g.node("Neg", snapshot, on=1), f"^{bump}")
    assert len(endings(whole, variables=1)) == 2
    assert endings(tk.partition(whole), variables=1) == endings(whole, variables=1)


def test_the_command_runs_a_partition_and_its_files(tmp_path, capsys):
    tk.save(negating_loop(3), tmp_path / "whole.mlir")
    first, second = tk.partition(negating_loop(3)).save(tmp_path)
    for arguments in ([tmp_path / "whole.mlir", "--partition"], [first, "--peer", second, "--all"]):
        assert cli.main(["run", *map(str, arguments)]) == 0
        assert "returns -2" in capsys.readouterr().out
