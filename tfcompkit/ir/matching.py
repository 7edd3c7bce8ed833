"""Which op of one program is which op of another."""

from dataclasses import replace
from difflib import SequenceMatcher

import numpy as np

from tfcompkit.ir.arrays import Ints, filled, where
from tfcompkit.ir.op_types import ISLAND, SCAFFOLDING, YIELD
from tfcompkit.ir.program import Program

ALIGN_UP_TO = 4_000  # aligning takes quadratic time; past this many differing ops, equal names must do


def matching(before: Program, after: Program) -> Ints:
    """Per row of `before`: its row in `after`, or -1.

    Versions of one program share op ids. Other programs are aligned like two texts, by each op's type and node name.
    Of those that are left, two of the same name are one op.
    """
    old = before.structure
    new = after.structure
    related = old.lineage is new.lineage
    rows = np.append(new.row_of_id, filled(old.lineage.op_count))[old.ops.id] if related else _aligned(before, after)
    taken = np.zeros(len(new) + 1, bool)
    taken[rows] = True
    these = where(rows < 0)
    those = where(~taken[:-1])
    if len(these) and len(those):  # ops that moved, changed their type, or were added to both versions
        free = dict(zip(_names(after, those), those.tolist()))
        rows[these] = [free.pop(name, -1) for name in _names(before, these)]
    return rows


def _names(program: Program, ops: Ints) -> list[tuple[str, bool]]:
    """With whether each is scaffolding, which is never taken for an op that does work."""
    structure = program.structure
    names = [structure.lineage.names[op_id] for op_id in structure.ops.id[ops].tolist()]
    return list(zip(names, structure.is_a(*SCAFFOLDING)[ops].tolist()))


def _aligned(before: Program, after: Program) -> Ints:
    these, old_keys = _keys(before)
    those, new_keys = _keys(after)
    start = 0
    shortest = min(len(these), len(those))
    while start < shortest and old_keys[start] == new_keys[start]:
        start += 1
    end = 0
    while start + end < shortest and old_keys[-1 - end] == new_keys[-1 - end]:
        end += 1
    runs = [(0, 0, start), (len(these) - end, len(those) - end, end)]
    middles = old_keys[start : len(these) - end], new_keys[start : len(those) - end]
    if max(map(len, middles)) <= ALIGN_UP_TO:
        matches = SequenceMatcher(None, *middles, False).get_matching_blocks()
        runs += [(a + start, b + start, size) for a, b, size in matches]
    rows = filled(len(before.structure))
    for a, b, size in runs:
        rows[these[a : a + size]] = those[b : b + size]
    return rows


def _keys(program: Program) -> tuple[Ints, list[tuple[str, str]]]:
    structure = program.structure
    alone = structure.wrapped != structure.rows
    rows = where(~(alone & structure.is_a(ISLAND)) & ~(alone[structure.parent] & structure.is_a(YIELD)))
    columns = structure.ops.type[rows], program.attribute_sets[rows], structure.ops.location[rows]
    ops = zip(*(column.tolist() for column in columns))
    return rows, [(structure.lineage.op_types[op[0]], structure.lineage.wanted_name(*op)) for op in ops]


def with_facts_of(program: Program, other: Program) -> Program:
    """Carry over another program's landmarks and overlays; those on single ops go to their counterparts."""
    by_op = {}
    old = other.structure
    new = program.structure
    rows = matching(other, program) if other.facts.by_op else filled(0)
    for op_id, changes in other.facts.by_op.items():
        if (op := old.row_of_id[op_id]) >= 0 and rows[op] >= 0:
            by_op[int(new.ops.id[rows[op]])] = changes
    return replace(program, facts=replace(other.facts, by_op=by_op))
