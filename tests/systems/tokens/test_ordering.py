"""The order of HLO instructions, against a naive version."""

from itertools import combinations

import pytest

import tfcompkit as tk
from tests.programs import random_module
from tfcompkit.systems.tokens.side_effects import has_side_effect


def ancestors(program):
    found = {}
    for op in program.ops:
        found[op] = {other for value in op.operands for other in (value.op, *found[value.op])}
    return found


@pytest.mark.parametrize("seed", range(12))
def test_order_edges_are_the_nearest_effects(seed):
    program = random_module(seed, "effects")
    above, effects = ancestors(program), [op for op in program.ops if has_side_effect(program)[op.index]]
    pairs = {(a, b) for a, b in combinations(effects, 2) if a in above[b]}
    nearest = {(a, b) for a, b in pairs if not any((a, c) in pairs and (c, b) in pairs for c in effects)}
    order = tk.ordering(program)
    assert {*order.edges} == {(a, b) for a, b in nearest if not (b.type.endswith("-done") and b.operands[0].op == a)}
    for a, b in combinations(effects[-8:], 2):
        assert a.function != b.function or order.ordered(a, b) == ((a, b) in pairs)
