"""Two accesses race if they are to one variable, one of them writes, both can run, and no path joins them."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from tfcompkit.systems.execution.plans.paths import Paths
from tfcompkit.systems.execution.races.accesses import ANY, Access, Visit

UNTRACED = "the variable behind a handle cannot be told"


class Party(NamedTuple):
    """A node's reads of one variable, or its writes. It makes them itself, or calls what does."""

    place: int  # it sorts a node after those that it waits for
    node: int
    writes: bool
    since: int  # as for `Access`
    accesses: list[Access]


class Pair(NamedTuple):
    """Two accesses that may come in either order, and their nodes. `doubt` says why they may not race after all."""

    first: Access
    second: Access
    nodes: tuple[int, int]
    doubt: str


def unordered_pairs(block: Visit) -> Iterator[Pair]:
    """A node may race with itself, in two trips of a loop."""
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


def rivals(block: Visit) -> Iterator[tuple[Party, Party]]:
    """Two parties to one variable, of which the first writes. Those that are plainly in order are left out."""
    by_variable = _parties(block)
    untraced = by_variable.pop((ANY, True), [])  # these may be to any variable
    for traced in [*by_variable.values(), []]:
        parties = traced + untraced
        for chain in _chains(block.paths, [party for party in parties if party.writes]):
            for other in parties:
                for writer in _beside(block.paths, chain, other):
                    if writer <= other or not other.writes:  # two writers find each other
                        yield writer, other


def _parties(block: Visit) -> dict[tuple[str, bool], list[Party]]:
    """By variable, and by whether that is reported."""
    found = defaultdict[tuple[str, bool], list[Party]](list)
    for node, accesses in block.accesses.items():
        alike = defaultdict[tuple[str, bool, bool, int], list[Access]](list)
        for access in sorted(accesses):
            since = access.since if access.since in block.paths.places else -1
            alike[access.variable, access.is_reported, access.writes, since].append(access)
        for (variable, is_reported, writes, since), some in alike.items():
            found[variable, is_reported].append(Party(block.paths.places[node], node, writes, since, some))
    return found


def _chains(paths: Paths, writers: list[Party]) -> list[list[Party]]:
    """In a chain, each precedes the next. If no two writers race, there is as a rule only one."""
    chains: list[list[Party]] = []
    for writer in sorted(writers):
        for chain in chains:
            if paths.precedes(chain[-1].node, writer.node):
                chain.append(writer)
                break
        else:
            chains.append([writer])
    return chains


def _beside(paths: Paths, chain: list[Party], party: Party) -> list[Party]:
    """The stretch of a chain between the last that precedes the party, and the first that the party precedes."""
    starts = [party.node] if party.since < 0 else [party.node, party.since]
    first = end = bisect(chain, party)
    while first > 0 and not all(paths.precedes(chain[first - 1].node, start) for start in starts):
        first -= 1
    while end < len(chain) and not paths.precedes(party.node, chain[end].node):
        end += 1
    return chain[first:end]
