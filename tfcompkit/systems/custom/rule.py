"""The worklist solver behind `tk.rule`. (Kildall's algorithm, as in MLIR's DataFlowSolver)"""

from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from tfcompkit.ir.arrays import Ragged, row

MOST_CHANGES = 1_000  # of one op's fact


class Solution(NamedTuple):
    facts: list[Any]  # per op
    changes: list[tuple[int, Any]]  # an op and its new fact, in the order in which they were found
    unsettled: int | None = None  # the op whose fact would not stop changing


def solve(rule: Callable[[int, list[Any]], Any], start: Any, ops: Iterable[int], readers: Ragged) -> Solution:
    """Apply the rule to each op, and again wherever a neighbour's fact has changed."""
    worklist = deque(ops)
    listed = set(worklist)
    facts = [start] * len(worklist)
    times_changed = [0] * len(worklist)
    changes: list[tuple[int, Any]] = []
    while worklist:
        op = worklist.popleft()
        listed.remove(op)
        fact = rule(op, facts)
        if fact == facts[op]:
            continue
        facts[op] = fact
        changes.append((op, fact))
        times_changed[op] += 1
        if times_changed[op] > MOST_CHANGES:
            return Solution(facts, changes, unsettled=op)
        for reader in row(readers, op).tolist():
            if reader not in listed:
                listed.add(reader)
                worklist.append(reader)
    return Solution(facts, changes)
