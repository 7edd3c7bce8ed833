"""Where each value gets to, and which phis are needed. flows.py says which position flows into which."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tfcompkit.ir.arrays import Flags, Ints, Ragged, filled, flattened, grouped, ints, places, row, where
from tfcompkit.ir.kernel import NoRoom, filling_kernel, kernel, with_room
from tfcompkit.systems.tokens.dataflow.flows import Flows

NONE = -1
POSITION, VALUE, CAME_FROM, EARLIER = range(4)


class Holdings(NamedTuple):
    """Each row of `table` is a holding: its POSITION can hold its VALUE, which CAME_FROM another holding.

    A value goes by the position that defines it. A position's holdings are a chain: its `latest`, then each EARLIER.
    """

    table: Ints
    latest: Ints

    def _at(self, position: int) -> Iterator[int]:
        holding = self.latest[position]
        while holding != NONE:
            yield holding
            holding = self.table[holding, EARLIER]

    def values_at(self, position: int) -> list[int]:
        return sorted(int(self.table[holding, VALUE]) for holding in self._at(position))

    def aliases(self, position: int) -> list[int]:
        """The other positions that can hold one of its values."""
        holders = np.unique(self.table[np.isin(self.table[:, VALUE], self.values_at(position)), POSITION])
        return holders[holders != position].tolist()

    def route(self, value: int, position: int) -> list[int]:
        """The positions that a value passes, from its own to this one."""
        holding = next(holding for holding in self._at(position) if self.table[holding, VALUE] == value)
        positions = []
        while holding != NONE:
            positions.append(int(self.table[holding, POSITION]))
            holding = self.table[holding, CAME_FROM]
        return positions[::-1]


@filling_kernel
def spread(defines: Flags, flows_into: Ragged, table: Ints, latest: Ints) -> int:
    """Flood each value from the position that defines it, and return how many rows that fills."""
    size = 0
    for value in range(len(defines)):
        if not defines[value]:
            continue
        done = size  # the rows from here on are the worklist
        size = hold(table, size, latest, value, value, NONE)
        while done < size:
            for flow in places(flows_into, table[done, POSITION]):
                target = flows_into.items[flow]
                has_it = latest[target] != NONE and table[latest[target], VALUE] == value
                if not has_it and not defines[target]:
                    size = hold(table, size, latest, target, value, done)
            done += 1
    return size


def hold(table: Ints, size: int, latest: Ints, position: int, value: int, came_from: int) -> int:
    """Add a row: this position can hold this value."""
    if size == len(table):
        raise NoRoom
    table[size, POSITION] = position
    table[size, VALUE] = value
    table[size, CAME_FROM] = came_from
    table[size, EARLIER] = latest[position]
    latest[position] = size
    return size + 1


def flood(flows: Flows, defines: Flags) -> Holdings:
    """The work is in proportion to the answer."""
    flows_into = grouped(flows.source, len(defines), flows.target)

    def attempt(room: int) -> Holdings:
        table = np.empty((room, 4), np.int32)
        latest = filled(len(defines), NONE)
        size = spread(defines, flows_into, table, latest)
        return Holdings(table[:size], latest)

    return with_room(attempt, 2 * len(defines))


def needed_phis(flows: Flows, plain: Holdings) -> Flags:
    """Every position at which control flow merges starts as a phi. Those that could only ever be one value go."""
    count = len(flows.defines)
    phis = where(flows.merges)
    # A phi's inputs are the values at the positions that flow into it.
    table = flood(flows, flows.defines | flows.merges).table
    values_at = grouped(ints(table[:, POSITION]), count, ints(table[:, VALUE]))
    into_phi = flows.merges[flows.target]
    sources = flows.source[into_phi]
    takers = np.repeat(flows.target[into_phi], values_at.hi[sources] - values_at.lo[sources])
    inputs = grouped(takers, count, flattened(values_at, sources)[0])
    return flows.merges & (replace_trivial_phis(phis, inputs, plain) == np.arange(count))


@kernel
def replace_trivial_phis(phis: Ints, inputs: Ragged, plain: Holdings) -> Ints:
    """For each position, the value that stands for it: for a phi that is needed, itself."""
    stands_for = np.arange(len(plain.latest), dtype=np.int32)
    for phi in phis:  # one that only one real value can reach is that value
        holding = plain.latest[phi]
        if holding != NONE and plain.table[holding, EARLIER] == NONE:
            stands_for[phi] = plain.table[holding, VALUE]
    changed = True
    while changed:  # so is one whose inputs, itself aside, are all one value. That can make others trivial
        changed = False
        for phi in phis:
            if stands_for[phi] == phi:
                stands_for[phi] = only_input(phi, row(inputs, phi), stands_for)
                changed |= stands_for[phi] != phi
    return stands_for


def only_input(phi: int, inputs: Ints, stands_for: Ints) -> int:
    """The phi itself, if it has several or none."""
    only = phi
    for value in inputs:
        while stands_for[value] != value:
            stands_for[value] = stands_for[stands_for[value]]
            value = stands_for[value]
        if only == phi:
            only = value
        elif value not in (phi, only):
            return phi
    return only
