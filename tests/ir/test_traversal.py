"""Reachability, compiled and not, against a slow and obvious version."""

import random

import numpy as np

from tfcompkit.ir.arrays import ragged
from tfcompkit.ir.traversal import chain, reach


def test_reach(either_mode):
    rng = random.Random(3)
    for _ in range(200):
        count = rng.randint(1, 30)
        needs = [[rng.randrange(count) for _ in range(rng.randint(0, 2))] for _ in range(count)]
        distance = {0: 0}
        for step in range(count):
            distance = {other: step + 1 for op in distance for other in needs[op]} | distance
        needed_by, worklist = reach(0, ragged(needs))
        assert sorted(worklist) == sorted(distance) == np.flatnonzero(needed_by >= 0).tolist()
        assert all(len(chain(needed_by, op)) == distance[op] + 1 for op in distance)
        assert all(op in needs[needed_by[op]] for op in distance if op)
