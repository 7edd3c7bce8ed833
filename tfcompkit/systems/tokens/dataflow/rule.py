"""Where each value gets to, and which phis are needed. flows.py says which position flows into which."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tfcompkit.ir.kernel import Flags, Ints, Ragged, flattened, grouped, ints, kernel, row, where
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


@kernel
def spread(defines: Flags, flows_into: Ragged) -> Holdings:
    """Flood each value from the position that defines it. The work is in proportion to the answer."""
    table = np.empty((2 * len(defines), 4), np.int32)
    latest = np.full(len(defines), NONE, np.int32)
    size, stopped_at = spread_from(0, defines, flows_into, table, 0, latest)
    while stopped_at != NONE:
        table = np.concatenate((table, np.empty_like(table)))
        size, stopped_at = spread_from(stopped_at, defines, flows_into, table, size, latest)
    return Holdings(table[:size], latest)


def spread_from(
    first: int, defines: Flags, flows_into: Ragged, table: Ints, size: int, latest: Ints
) -> tuple[int, int]:
    """Return how many rows are now filled, and the value for which there may be no room."""
    for value in range(first, len(defines)):
        if not defines[value]:
            continue
        if size + len(defines) > len(table):  # one value may reach every position
            return size, value
        table[size, POSITION] = table[size, VALUE] = value
        table[size, CAME_FROM] = table[size, EARLIER] = NONE
        latest[value] = size
        done = size  # the rows from here on are the worklist
        size += 1
        while done < size:
            position = table[done, POSITION]
            for flow in range(flows_into.lo[position], flows_into.hi[position]):
                target = flows_into.items[flow]
                if defines[target] or (latest[target] != NONE and table[latest[target], VALUE] == value):
                    continue
                table[size, POSITION] = target
                table[size, VALUE] = value
                table[size, CAME_FROM] = done
                table[size, EARLIER] = latest[target]
                latest[target] = size
                size += 1
            done += 1
    return size, NONE


def flood(flows: Flows, defines: Flags) -> Holdings:
    return spread(defines, grouped(flows.source, len(defines), flows.target))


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
