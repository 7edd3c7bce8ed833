"""The race finder beside a naive one, which keeps each node's ancestors and looks at every pair of accesses."""

import random
from functools import cached_property
from itertools import product
from unittest.mock import patch

import pytest

import tfcompkit as tk
from tests.systems.execution import brute_force, v1_graphs
from tests.systems.execution.tf import test_collectives, test_shared_buffers
from tfcompkit.ir.op_types import MERGE, SOURCE
from tfcompkit.systems.execution.plans.dependencies import Plans
from tfcompkit.systems.execution.plans.paths import Paths, conflicting
from tfcompkit.systems.execution.plans.reachability import Reachability
from tfcompkit.systems.execution.races.accesses import ANY, visits
from tfcompkit.systems.execution.races.rule import UNTRACED, contended, unordered_pairs


def ancestors(before, node):
    found = set()
    pending = list(before[node])
    for other in pending:
        if other not in found:
            found.add(other)
            pending += before[other]
    return found


class NaivePaths(Paths):
    @cached_property
    def ancestors(self):
        before = {node: self._awaited(node) for node in self.types}
        for node in self.types:
            if self.types[node] == SOURCE:
                before[node] = [other for other in [int(self.program.graph.partner[node])] if other in self.types]
        return {node: ancestors(before, node) for node in before}

    def leads(self, start, end):
        if end in self.met and end not in self.sends:
            return any(start == other or start in self.ancestors[other] for other in self.before[end])
        return start in self.ancestors[end]

    @cached_property
    def _sure_ancestors(self):
        sure = {}
        for node in self.places:
            is_choice = self.types[node] == MERGE and not self.plans.is_loop_head(node)
            sure[node] = set(self.places) if is_choice else set()
            for value in self.plan.inputs[node] if is_choice else ():
                dead = {other for other in sure if conflicting(self.guards[other] | self._guards_of_value(value))}
                source = int(self.structure.definer[value])
                sure[node] &= dead | sure.get(source, set()) | {source}
            for other in self.plan.after[node] if is_choice else self._awaited(node):
                sure[node] |= sure.get(other, set()) | {other}
        return {node: sum(map(self._bit, others)) for node, others in sure.items()}


def naive(plans, block):
    """The unordered pairs, and the contended ops."""
    paths = NaivePaths(plans, int(plans.structure.ops.block[block.paths.plan.end]))
    made = [(node, access) for node, accesses in block.accesses.items() for access in accesses]
    pairs, ops = set(), set()
    for (one, first), (other, second) in product(made, made):
        is_untraced = ANY in (first.variable, second.variable)
        is_same = (first.variable, first.is_reported) == (second.variable, second.is_reported)
        if not first.writes or not (is_same or is_untraced):
            continue
        doubt = paths.doubt(one, other, second.since)
        if doubt is not None:
            is_doubtful = bool(doubt or first.doubt or second.doubt or is_untraced)
            pairs.add((frozenset([first, second]), frozenset([one, other]), is_doubtful, doubt))
        is_alone = one == other and (first.is_per_trip or second.is_per_trip)
        if not is_alone and (doubt is not None or paths.repeats(one) or paths.repeats(other)):
            ops |= {first.op, second.op}
    return pairs, ops


def check(program, fetches=None):
    plans = Plans(program, fetches)
    for block in visits(plans):
        found = set()
        for first, second, nodes, doubt in unordered_pairs(block):
            of_paths = "" if doubt in (first.doubt, second.doubt, UNTRACED) else doubt
            found.add((frozenset([first, second]), frozenset(nodes), bool(doubt), of_paths))
        assert (found, contended([block])) == naive(plans, block)


@pytest.mark.parametrize("seed", range(30))
def test_reachability_with_and_without_cycles(seed):
    rng = random.Random(seed)
    before = {node: [rng.randrange(max(node - 8, 0), node) for _ in range(rng.randint(0, 3))] for node in range(1, 40)}
    before = {0: [], **before}
    for _ in range(seed % 5):
        before[rng.randrange(40)].append(rng.randrange(40))
    paths = Reachability(before)
    for end in before:
        assert {start for start in before if paths.reaches(start, end)} == ancestors(before, end) | {end}


@pytest.mark.parametrize("seed", range(20))
def test_calls_and_branches(seed):
    check(brute_force.random_accesses(random.Random(seed), 25))


@pytest.mark.parametrize("seed", range(15))
def test_loops_and_partitions(seed):
    whole = v1_graphs.random_graph(random.Random(seed), most_accesses=60)
    check(whole)
    check(tk.partition(whole).program)


@pytest.mark.parametrize("seed", range(30))
def test_reference_variables_on_two_devices(seed):
    text, fetches = test_shared_buffers.random_graph(random.Random(seed), ("/cpu:0", "/gpu:0"))
    check(tk.load(text), fetches)


@pytest.mark.parametrize("name", test_collectives.CASES)
def test_collectives_which_may_wait_for_one_another(name):
    check(test_collectives.case(name))


@pytest.mark.parametrize("seed", range(20))
def test_mostly_ordered_accesses_with_untraced_handles(seed):
    rng = random.Random(seed)
    g = tk.Builder()
    v, w = g.variable("v"), g.variable("w")
    handles = [v, w, g.Select(g.arg("which", "bool"), v, w, types="resource")]
    nodes = []
    for _ in range(30):
        after = [node for node in nodes[-3:] if rng.random() < 0.6]
        if rng.random() < 0.5:
            nodes.append(g.ReadVariableOp(rng.choice(handles), types="float32", after=after))
        else:
            nodes.append(g.AssignVariableOp(rng.choice(handles), 1.0, after=after))
    program = g.build(*nodes)
    assert any(race.doubt == UNTRACED for race in tk.races(program).doubtful)
    check(program)


def test_ordered_accesses_are_not_compared_pair_by_pair():
    g = tk.Builder()
    f = g.function("steps")
    handle = f.arg("h", "resource")
    last = []
    for _ in range(200):
        last = [f.AssignVariableOp(handle, f.ReadVariableOp(handle, types="float32", after=last))]
    f.returns(*last)
    program = g.build(g.call(f, g.variable("v")))
    with patch.object(Paths, "doubt", autospec=True, side_effect=Paths.doubt) as doubt:
        assert tk.races(program).rows() == []
    assert 0 < doubt.call_count < 400
