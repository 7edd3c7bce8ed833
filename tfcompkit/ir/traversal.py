"""Reachability, with a witness for each op that is reached. Pruning and "are these two ordered" both rest on it."""

import numpy as np

from tfcompkit.ir.arrays import Ints, Ragged, flattened, row
from tfcompkit.ir.kernel import kernel
from tfcompkit.ir.structure import Structure


@kernel
def reach(start: int, needs: Ragged) -> tuple[Ints, Ints]:
    """Walk from `start`. Return, per op, the op that first needed it (-1 if none did), and the worklist."""
    needed_by = np.full(len(needs.lo), -1, np.int32)
    worklist = np.empty(len(needs.lo), np.int32)
    needed_by[start] = start
    worklist[0] = start
    done = 0
    size = 1
    while done < size:
        op = worklist[done]
        done += 1
        for other in row(needs, op):
            if needed_by[other] < 0:
                needed_by[other] = op
                worklist[size] = other
                size += 1
    return needed_by, worklist[:size]


def chain(needed_by: Ints, op: int) -> list[int]:
    """From a reached op back to the start."""
    ops = [op]
    while needed_by[ops[-1]] != ops[-1]:
        ops.append(int(needed_by[ops[-1]]))
    return ops


def uses(structure: Structure) -> tuple[Ints, Ints, Ints]:
    """Each use of an op's result: the op, the value and the user."""
    values, users = flattened(structure.operands, structure.rows)
    definers = structure.definer.take(values)
    made = definers >= 0
    return definers.compress(made), values.compress(made), users.compress(made)


def uses_among_peers(structure: Structure) -> tuple[Ints, Ints, Ints]:
    """The same, but a use inside a region counts as a use by the op that stands beside the definer."""
    definers, values, users = uses(structure)
    while (deeper := structure.parent[users] != structure.parent[definers]).any():
        users[deeper] = structure.parent[users[deeper]]
    return definers, values, users
