"""A value that is made in an island is used outside it by another number: the island's result that yields it."""

from functools import cached_property

import numpy as np

from tfcompkit.ir.arrays import Ints, paired, row, where
from tfcompkit.ir.draft import Draft
from tfcompkit.ir.op_types import GRAPH, ISLAND
from tfcompkit.ir.structure import Structure


class IslandResults:
    """Finds those results for a rewriter, and gives an island more if it does not yet yield what is wanted."""

    def __init__(self, structure: Structure, draft: Draft) -> None:
        self._structure = structure
        self._draft = draft
        self._new_holders: dict[int, int] = {}  # for a new value, the op in whose region it is
        self._results: dict[int, dict[int, int]] = {}  # by island or graph: the result for each value that it yields
        self._added: dict[int, list[int]] = {}  # by island: what else it must yield

    @cached_property
    def _outer(self) -> Ints:
        structure = self._structure
        islands = where(structure.wrapped != structure.rows)
        inner, outer = paired(structure.results, islands - 2, structure.results, islands)
        numbers = structure.results.items.copy()
        numbers[inner] = outer
        return numbers

    def outer(self, value: int) -> int:
        """The value itself, or if its op is alone in an island, the island's result."""
        return int(self._outer[value])

    def add(self, value: int, holder: int) -> None:
        self._new_holders[value] = holder

    def _holder(self, value: int) -> int:
        if value in self._new_holders:
            return self._new_holders[value]
        return int(self._structure.owner[self._structure.home[value]])

    def _results_of(self, holder: int) -> dict[int, int]:
        if holder not in self._results:
            yielded = row(self._structure.operands, holder - 1).tolist()
            self._results[holder] = dict(zip(yielded, row(self._structure.results, holder).tolist()))
        return self._results[holder]

    def seen_from(self, value: int, scope: int) -> int:
        """The number by which an op in the region of `scope` can use this value, if there is one."""
        structure = self._structure
        while not structure.holds(holder := self._holder(value), scope):
            holder_type = structure.type_of(holder)
            if holder_type == ISLAND and value not in self._results_of(holder):
                (result,) = self._draft.values([self._draft.value_type[value]])
                self.add(result, int(structure.parent[holder]))
                self._results[holder][value] = result
                self._added.setdefault(holder, []).append(value)
            if holder_type not in (ISLAND, GRAPH) or value not in self._results_of(holder):
                break
            value = self._results[holder][value]
        return value

    def finish(self, operands: dict[int, list[int]]) -> None:
        """Write these operands, by row, into the draft. Results are a range, so a grown island gets new ones."""
        structure = self._structure
        draft = self._draft
        renumbered: dict[int, int] = {}
        for island, added in self._added.items():
            operands.setdefault(island - 1, row(structure.operands, island - 1).tolist()).extend(added)
            *data, control = row(structure.results, island).tolist()
            old = [*data, *(self._results[island][value] for value in added), control]
            new = draft.values([draft.value_type[value] for value in old])
            draft.set_results(island, new)
            renumbered.update(zip(old, new))
        for op, values in operands.items():
            draft.set_operands(op, values)
        if renumbered:
            for place in np.flatnonzero(np.isin(draft.uses, list(renumbered))).tolist():
                draft.uses[place] = renumbered[draft.uses[place]]
