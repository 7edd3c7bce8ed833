"""The reduced search against plain enumeration, and what effect edges guarantee."""

import random

import pytest

import tfcompkit as tk
from tests.programs import ring_of, stale_read, swap, threaded_ring
from tfcompkit.ir import progress
from tfcompkit.systems.execution.run import start


def enumerated(program, remember, **options):
    """Every move in every state. With `remember`, a state that was seen is not walked again."""
    outcomes, seen, pending = set(), set(), [start(program, options)]
    while pending:
        machine = pending.pop()
        if not (moves := machine.moves()):
            outcomes.add(machine.outcome())
        if remember and len(seen) == (seen.add(machine.key()) or len(seen)):
            continue
        for move in moves:
            pending.append(machine.copy())
            pending[-1].do(move)
    return outcomes


def searched(program, **options):
    found = tk.search(program, **options)
    assert found.complete
    for run in found.outcomes:
        assert tk.run(program, schedule=run.schedule, **options).machine.outcome() == run.machine.outcome()
    return {run.machine.outcome() for run in found.outcomes}


def random_transfers(rng, size, devices):
    b = tk.HloBuilder()
    routes = [ring_of(devices), [(0, 1)], [(1, 0)], ring_of(devices)[:-1]]

    def steps(value, count, depth=0):
        values, tokens, route = [value], [], rng.choice(routes)
        for kind in rng.sample(
            ["send", "recv", "send", "recv", "collective", "nested"][: count + 2 * (count > 2)], count
        ):
            token = rng.choice(tokens) if tokens and rng.random() < 0.6 else b.after_all()
            given = b.add(rng.choice(values), len(values))
            if kind == "send":
                tokens.append(b.send_with_token(given, token, route=route))
            elif kind == "recv":
                data, token = b.recv_with_token("u32[]", token, route=route)
                values.append(data)
                tokens.append(token)
            elif kind == "collective" or depth:
                values.append(b.all_reduce(given, to_apply=b.add))
            elif rng.random() < 0.5:
                is_first = b.compare(b.replica_id(), 0, direction="EQ")
                values.append(b.conditional(is_first, [lambda x: steps(x, 2, 1), lambda x: steps(x, 1, 1)], given))
            else:
                more, body = lambda s: b.compare(s[0], 2, direction="LT"), lambda s: (b.add(s[0], 1), steps(s[1], 2, 1))
                values.append(b.while_loop(more, body, (0, given))[1])
        return b.add(b.multiply(values[-1], 10), values[len(values) // 2])

    return b.build(steps(b.replica_id(), size))


def random_accesses(rng, size, form="graph", nested=True):
    top = tk.Builder()

    def fill(g, handles, count, depth=0):
        values, nodes = [g.constant(2.0)], []
        for n in range(count):
            after = [node for node in nodes if form == "graph" and rng.random() < 0.2]
            handle, kind = rng.choice(handles), rng.choice("rrwwa" + "cis" * (nested and not depth))
            value = g.AddV2(rng.choice(values), float(n + 1))
            if kind == "r":
                values.append(node := g.ReadVariableOp(handle, after=after))
            elif kind in "wa":
                node = g.op("AssignVariableOp" if kind == "w" else "AssignAddVariableOp", handle, value, after=after)
            elif kind == "s":
                switch = g.Switch(value, g.Greater(value, 4.0))
                update = g.AssignVariableOp(handle, switch[1], after=after)
                sides = g.Identity(switch[1], after=update), rng.choice([switch[0], values[-1]])
                values.append(node := g.Merge(*sides))
            else:
                callees = [top.function(f"f{n}_{k}") for k in range(1 + (kind == "i"))]
                for callee in callees:
                    inner, ops = fill(callee, [callee.arg("h", "resource")], 2, 1)
                    callee.returns(inner[-1], *(op for op in ops if op not in inner))
                if kind == "c":
                    node = g.call(callees[0], handle, after=after)
                else:
                    node = g.If(
                        g.Greater(value, 4.0), handle, then_branch=callees[0], else_branch=callees[1], after=after
                    )
                values.append(node)
            nodes.append(node)
        return values, nodes

    values, nodes = fill(top, [top.variable("v"), top.variable("w")], size)
    return top.build(*values[1:], *(node for node in nodes if node not in values and form == "graph"), form=form)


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
