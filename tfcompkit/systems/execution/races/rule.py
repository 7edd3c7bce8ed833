"""Two accesses race if they are to one variable, one of them writes, both can run, and no path joins them."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from tfcompkit.systems.execution.races.accesses import ANY, Access, Visit
from tfcompkit.systems.execution.races.rivals import rivals

UNTRACED = "the variable behind a handle cannot be told"


class Pair(NamedTuple):
    """Two accesses that may come in either order, and their nodes. `doubt` says why they may not race after all."""

    first: Access
    second: Access
    nodes: tuple[int, int]
    doubt: str


def unordered_pairs(block: Visit) -> Iterator[Pair]:
    """`rivals` are two nodes that touch one variable. A node may race with itself, in two trips of a loop."""
    for writer, other in rivals(block):
        doubt = block.paths.doubt(writer.node, other.node, other.since)
        if doubt is None:  # a path joins them, or they are on opposite branches
            continue
        nodes = writer.node, other.node
        for first, second in product(writer.accesses, other.accesses):
            untraced = UNTRACED if ANY in (first.variable, second.variable) else ""
            reason = doubt or first.doubt or second.doubt or untraced
            if (first.op, writer.node) < (second.op, other.node):
                yield Pair(first, second, nodes, reason)
            else:
                yield Pair(second, first, nodes, reason)


def contended(blocks: list[Visit]) -> set[int]:
    """The ops whose order against some other op may matter. A search tries the rest in one order only."""
    ops: set[int] = set()
    for block in blocks:
        paths = block.paths
        for writer, other in rivals(block):
            accesses = writer.accesses + other.accesses
            if writer.node == other.node and any(access.is_per_trip for access in accesses):
                continue
            repeats = paths.repeats(writer.node) or paths.repeats(other.node)
            if repeats or paths.doubt(writer.node, other.node, other.since) is not None:
                ops.update(access.op for access in accesses)
    return ops
