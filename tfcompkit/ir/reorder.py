"""After an edit an op may use what is defined below it. Then it and its users move down, as little as need be."""

from __future__ import annotations

import heapq
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from tfcompkit.ir.arrays import Ints, flattened, row, spanned
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.structure import Structure
from tfcompkit.ir.views import op_at

if TYPE_CHECKING:
    from tfcompkit.ir.program import Program

P = TypeVar("P", bound="Program")


def in_order(program: P) -> P:
    """The program with each definition before its uses."""
    structure = program.structure
    values, users = flattened(structure.operands, structure.rows)
    definers = structure.definer[values]
    late = {}  # by block: a definer, and its user above it
    for definer, user in zip(definers[definers >= users].tolist(), users[definers >= users].tolist()):
        block = int(structure.ops.block[definer])
        if structure.first[row(structure.block_ops, block)[0]] <= user:
            late[block] = definer, user
    if not late:
        return program
    rows = structure.rows.copy()
    for block in sorted(late, key=lambda block: structure.owner[block]):  # an inner block before the one around it
        ops = row(structure.block_ops, block)
        order = ops[_sorted_places(structure, block)]
        if len(order) < len(ops):
            definer, user = late[block]
            raise InputError(
                f"that would make a cycle: {op_at(program, definer)} already depends on {op_at(program, user)}"
            )
        firsts = structure.first[order]
        rows[structure.first[ops[0]] : ops[-1] + 1] = rows[spanned(firsts, order + 1 - firsts)]
    return replace(program, structure=structure.take(rows), attribute_sets=program.attribute_sets[rows])


def _sorted_places(structure: Structure, block: int) -> Ints:
    """Kahn's topological sort, always taking the earliest op that is ready. Those in a cycle are left out."""
    ops = row(structure.block_ops, block)
    values, users = flattened(structure.operands, structure.rows[structure.first[ops[0]] : ops[-1] + 1])
    definers = structure.definer[values]
    inside = (structure.home[values] == block) & (definers >= 0)
    waiting = [0] * len(ops)
    followers: list[list[int]] = [[] for _ in ops]
    for earlier, later in zip(ops.searchsorted(definers[inside]).tolist(), ops.searchsorted(users[inside]).tolist()):
        waiting[later] += 1
        followers[earlier].append(later)
    ready = [place for place, count in enumerate(waiting) if not count]
    order = []
    while ready:
        place = heapq.heappop(ready)
        order.append(place)
        for later in followers[place]:
            waiting[later] -= 1
            if not waiting[later]:
                heapq.heappush(ready, later)
    return np.array(order, np.int32)
