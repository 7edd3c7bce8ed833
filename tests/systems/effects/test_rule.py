"""The ordering kernel, compiled and not, against TensorFlow's own way of keeping its table."""

import random
from dataclasses import dataclass, field

import numpy as np

from tfcompkit.ir.arrays import ints, ragged
from tfcompkit.systems.effects.accesses import Spans
from tfcompkit.systems.effects.declared import READ, WRITE
from tfcompkit.systems.effects.rule import Ops, walk_regions


@dataclass
class Entry:
    write: int | None = None
    reads: list = field(default_factory=list)
    saw_write: bool = False
    write_saw_write: bool = False
    write_saw_reads: bool = False


def naive_edges(accesses, self_dependent):
    """TensorFlow's own bookkeeping, with three flags per resource where the kernel compares positions."""
    edges, table = set(), {}
    for n, (resource, writes, is_fetch, starts_region) in enumerate(accesses):
        table = {} if starts_region else table
        unknown = table.get(0, Entry())
        others = [r for r in table if (r == resource if resource else r and (is_fetch or not self_dependent[r]))]
        covered = self_dependent[resource]
        for entry in (table[r] for r in others):
            if writes:
                covered |= (unknown.write is None or entry.saw_write) and (not unknown.reads or entry.write_saw_reads)
            else:
                covered |= unknown.write is None or entry.write_saw_write
        for entry in [table[r] for r in others] + [unknown] * (not covered):
            edges.update((m, n) for m in (entry.reads if writes and entry.reads else [entry.write]) if m is not None)
        if not resource and writes:
            table = {r: Entry(entry.write, entry.reads) for r, entry in table.items() if self_dependent[r]}
        elif not resource:
            for entry in table.values():
                entry.write_saw_reads = False
        if writes:
            table[resource] = Entry(n, [], True, True, True)
        else:
            table.setdefault(resource, Entry()).reads.append(n)
            table[resource].saw_write = True
    return edges


def test_order_accesses(either_mode):
    rng, self_dependent = random.Random(1), [False, False, False, False, True, True]
    for _ in range(400):
        accesses = []
        for n in range(rng.randint(1, 25)):
            resource, writes = rng.choice([0, 0, 1, 1, 2, 3, 4, 5]), rng.random() < 0.5
            accesses.append(
                (resource, writes, not resource and writes and rng.random() < 0.3, not n or rng.random() < 0.05)
            )
        resource, writes, is_fetch, starts_region = zip(*accesses)
        numbers = ints(range(len(accesses)))  # each op has one access
        regions = ragged(np.split(numbers, np.flatnonzero(starts_region)[1:]))
        kinds = ints(np.where(writes, WRITE, READ))
        lone = np.array(self_dependent)
        ops = Ops(Spans(numbers, numbers + 1), np.array(is_fetch), ints(resource), kinds, lone, lone)
        edges = walk_regions(regions, ops).edges
        assert set(zip(*edges.tolist())) == naive_edges(accesses, self_dependent), accesses
