"""Two accesses race if they are to one variable, one of them writes, both can run, and no path joins them."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, combinations_with_replacement, product
from typing import NamedTuple

from tfcompkit.systems.execution.races.accesses import ANY, Access, Visit

UNTRACED = "the variable behind a handle cannot be told"
Made = tuple[int, Access]  # an access, after the node that makes it or calls what does


class Pair(NamedTuple):
    """Two accesses that may come in either order, and their nodes. `doubt` says why they may not race after all."""

    first: Access
    second: Access
    nodes: tuple[int, int]
    doubt: str


def unordered_pairs(block: Visit) -> Iterator[Pair]:
    """A node may race with itself, in two trips of a loop."""
    for (one, first), (other, second) in conflicts(block):
        doubt = block.paths.doubt(one, other, second.since)
        if doubt is None:  # a path joins them, or they are on opposite branches
            continue
        doubt = doubt or first.doubt or second.doubt
        if not doubt and ANY in (first.variable, second.variable):
            doubt = UNTRACED
        if (first.op, one) < (second.op, other):
            yield Pair(first, second, (one, other), doubt)
        else:
            yield Pair(second, first, (one, other), doubt)


def conflicts(block: Visit) -> Iterator[tuple[Made, Made]]:
    """The accesses to one variable of which the first writes. A handle that was not traced may be to any variable."""
    by_variable: dict[tuple[str, bool], list[Made]] = defaultdict(list)
    for node, accesses in block.accesses.items():
        for access in sorted(accesses):
            by_variable[access.variable, access.is_reported].append((node, access))
    untraced = by_variable.pop((ANY, True), [])
    for traced in [*by_variable.values(), []]:
        writes = [(node, access) for node, access in traced + untraced if access.writes]
        reads = [(node, access) for node, access in traced + untraced if not access.writes]
        yield from chain(combinations_with_replacement(writes, 2), product(writes, reads))


def contended(blocks: list[Visit]) -> set[int]:
    """The ops whose order against some other op may matter. A search tries the rest in one order only."""
    ops: set[int] = set()
    for block in blocks:
        paths = block.paths
        for (one, first), (other, second) in conflicts(block):
            if first.is_per_trip and one == other:
                continue
            if paths.repeats(one) or paths.repeats(other) or paths.doubt(one, other, second.since) is not None:
                ops.update((first.op, second.op))
    return ops
