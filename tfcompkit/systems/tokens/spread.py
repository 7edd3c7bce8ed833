"""The kernels of dataflow and points-to: where each value gets to, and which phis are needed."""

from typing import NamedTuple

import numpy as np

from tfcompkit.ir.kernel import Flags, Ints, Ragged, kernel, row


class Holdings(NamedTuple):
    """Holding k says that `position[k]` can hold `value[k]`, which came there from `came_from[k]`, another holding.

    A value goes by the position that defines it. A position's holdings are a chain: its `latest`, then `earlier`.
    """

    position: Ints
    value: Ints
    came_from: Ints
    earlier: Ints
    latest: Ints


@kernel
def spread(defines: Flags, source: Ints, target: Ints) -> Holdings:
    """Flood each value from its position along the flows. The work is in proportion to the answer."""
    first_flow, next_flow = np.full(len(defines), -1, np.int32), np.empty(len(source), np.int32)
    for flow in range(len(source)):
        next_flow[flow], first_flow[source[flow]] = first_flow[source[flow]], flow
    held = np.empty((2 * len(defines) + 1, 4), np.int32)  # the first four columns of Holdings; also the worklist
    latest, size, next_value = np.full(len(defines), -1, np.int32), 0, 0
    while next_value < len(defines):
        if size + len(defines) > len(held):
            held = np.concatenate((held, np.empty_like(held)))
        while next_value < len(defines) and size + len(defines) <= len(held):  # while a flood is sure to have room
            value, next_value = next_value, next_value + 1
            if not defines[value]:
                continue
            held[size, 0], held[size, 1], held[size, 2], held[size, 3] = value, value, -1, -1
            latest[value], done, size = size, size, size + 1
            while done < size:
                flow = first_flow[held[done, 0]]
                while flow >= 0:
                    there = target[flow]
                    if not defines[there] and (latest[there] < 0 or held[latest[there], 1] != value):
                        held[size, 0], held[size, 1], held[size, 2], held[size, 3] = there, value, done, latest[there]
                        latest[there], size = size, size + 1
                    flow = next_flow[flow]
                done += 1
    return Holdings(held[:size, 0], held[:size, 1], held[:size, 2], held[:size, 3], latest)


@kernel
def drop_idle_phis(phis: Ints, inputs: Ragged, stands_for: Ints) -> Ints:
    """A phi whose inputs, itself aside, are all one value stands for that value. That can make other phis idle."""
    changed = True
    while changed:
        changed = False
        for phi in phis:
            if stands_for[phi] != phi:
                continue
            only, several = -1, False
            for value in row(inputs, phi):
                while stands_for[value] != value:
                    stands_for[value] = stands_for[stands_for[value]]
                    value = stands_for[value]
                if value != phi:
                    several, only = several or (only >= 0 and only != value), value
            if only >= 0 and not several:
                stands_for[phi], changed = only, True
    return stands_for
