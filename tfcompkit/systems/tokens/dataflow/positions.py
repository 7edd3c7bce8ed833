"""Positions, numbered. Those of one instruction are consecutive and depth first, so a nested tuple is a range."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tfcompkit.ir.arrays import Flags, Ints, ints, row, take
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo.program import Position
from tfcompkit.ir.program import Program
from tfcompkit.ir.queries import per_program


class Places(NamedTuple):
    """Some positions, with the number of the shape at each."""

    at: Ints
    shape: Ints

    def take(self, chosen: Ints | Flags) -> "Places":
        return Places(self.at[chosen], self.shape[chosen])


class Positions:
    """`start` has the first position of each op."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.table = hlo.lineage_of(program).shape_table()
        self.shape = hlo.shape_numbers(program)
        self.start = np.zeros(len(self.shape) + 1, np.int32)
        np.cumsum(take(self.table.size, self.shape), out=self.start[1:])
        self.count = int(self.start[-1])

    def of(self, ops: Ints) -> Places:
        """The whole result of each."""
        return Places(take(self.start, ops), take(self.shape, ops))

    def op(self, position: int) -> int:
        return int(np.searchsorted(self.start, position, side="right")) - 1

    def all_of(self, op: int) -> range:
        return range(self.start[op], self.start[op + 1])

    def number(self, position: Position) -> int:
        at = self.start[position.index]
        shape = self.shape[position.index]
        for index in position.path:
            at += self._offsets(shape)[index]
            shape = row(self.table.parts, shape)[index]
        return int(at)

    def view(self, position: int) -> Position:
        op = self.op(position)
        rest = position - self.start[op]
        shape = self.shape[op]
        path = []
        while rest:
            index = int(np.searchsorted(self._offsets(shape), rest, side="right")) - 1
            path.append(index)
            rest -= self._offsets(shape)[index]
            shape = row(self.table.parts, shape)[index]
        return Position(self.program, op, tuple(path))

    def views(self, positions: Iterable[int]) -> list[Position]:
        return [self.view(position) for position in sorted(set(positions))]

    def _offsets(self, shape: int) -> Ints:
        """How many positions after a tuple's own each of its elements starts."""
        return self.table.offsets[self.table.parts.lo[shape] : self.table.parts.hi[shape]]

    def leaves(self, place: int, shape: int) -> Ints:
        """The positions at or under one that are not tuples."""
        walk = hlo.lineage_of(self.program).shapes[shape].walk()
        return ints([place + offset for offset, (_, part) in enumerate(walk) if not part.is_tuple])


@per_program
def positions(program: Program) -> Positions:
    return Positions(program)
