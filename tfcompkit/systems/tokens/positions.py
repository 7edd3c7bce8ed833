"""Positions, numbered. Those of one instruction are consecutive and depth first, so a nested tuple is a range."""

from typing import NamedTuple

import numpy as np

from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo.program import Position
from tfcompkit.ir.kernel import Flags, Ints, ints
from tfcompkit.ir.program import Program
from tfcompkit.ir.queries import per_program


class Places(NamedTuple):
    """Some positions, with the number of the shape at each."""

    at: Ints
    shape: Ints

    def take(self, chosen: Ints | Flags) -> "Places":
        return Places(self.at[chosen], self.shape[chosen])


class Positions:
    def __init__(self, program: Program) -> None:
        structure, self.program, self.table = program.structure, program, hlo.lineage_of(program).shape_table()
        self.shape = structure.value_type.take(structure.results.lo) * hlo.is_instruction(program)  # per op
        self.start = np.zeros(len(structure) + 1, np.int32)
        np.cumsum(self.table.size.take(self.shape), out=self.start[1:])
        self.count = int(self.start[-1])

    def of(self, ops: Ints) -> Places:
        """The whole result of each."""
        return Places(self.start.take(ops), self.shape.take(ops))

    def op(self, position: int) -> int:
        return int(np.searchsorted(self.start, position, side="right")) - 1

    def all_of(self, op: int) -> range:
        return range(self.start[op], self.start[op + 1])

    def number(self, position: Position) -> int:
        at, shape = self.start[position.index], self.shape[position.index]
        for index in position.path:
            slot = self.table.parts.lo[shape] + index
            at, shape = at + self.table.offsets[slot], self.table.parts.items[slot]
        return int(at)

    def view(self, position: int) -> Position:
        op, path, (lo, hi, parts) = self.op(position), list[int](), self.table.parts
        rest, shape = position - self.start[op], self.shape[op]
        while rest:
            path.append(int(np.searchsorted(self.table.offsets[lo[shape] : hi[shape]], rest, side="right")) - 1)
            rest, shape = rest - self.table.offsets[lo[shape] + path[-1]], parts[lo[shape] + path[-1]]
        return Position(self.program, op, tuple(path))

    def leaves(self, place: int, shape: int) -> Ints:
        """The positions at or under one that are not tuples."""
        walk = hlo.lineage_of(self.program).shapes[shape].walk()
        return ints([place + offset for offset, (_, part) in enumerate(walk) if not part.is_tuple])


@per_program
def positions(program: Program) -> Positions:
    return Positions(program)
