"""What the lanes show of a program that has more accesses than there is room for."""

import tfcompkit as tk
from tfcompkit.view.lanes import MOST_LANES, MOST_OPS, MOST_STACKED, Lanes


def crowded():
    """Variables that are only read, then one that is read very often, then many that are read and written once."""
    g = tk.Builder()
    for number in range(MOST_LANES):
        g.ReadVariableOp(g.variable(f"frozen{number}"))
    steps = g.variable("steps")
    for number in range(3 * MOST_OPS):
        g.ReadVariableOp(steps, name=f"step{number}")
    for number in range(MOST_LANES - 1):
        v = g.variable(f"v{number}")
        g.AssignVariableOp(v, g.ReadVariableOp(v))
    g.AssignVariableOp(steps, 1.0, name="count")
    return g.build(form="flat")


def edges(lanes):
    return lanes.links("effect", *tk.effects(lanes.program).marks().edges["effect"])


def test_every_lane_has_a_write_and_an_edge():
    lanes = Lanes(crowded())
    assert len(lanes.chips) == 2 * (MOST_LANES - 1) + MOST_STACKED
    writes = {chip.key for chips in lanes.chips.values() for chip in chips.values() if chip.detail == "write"}
    assert len(writes) == MOST_LANES
    assert {link.target for link in edges(lanes)} == writes


def test_a_selected_read_comes_with_the_write_that_waits_for_it():
    program = crowded()
    lanes = Lanes(program, [program["step7"].index])
    assert ("op:step7", "op:count") in [link.ends for link in edges(lanes)]
