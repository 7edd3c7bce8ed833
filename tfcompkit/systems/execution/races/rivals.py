"""The accesses that are worth comparing, found without looking at every pair.

A variable's writers are put in chains, in which each precedes the next. Whatever one writer precedes, so do all before
it in its chain. So only the stretch of a chain around an access needs a look.
"""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tfcompkit.systems.execution.plans.paths import Paths
from tfcompkit.systems.execution.races.accesses import ANY, Access, Visit


class Party(NamedTuple):
    """A node's reads of one variable, or its writes. It makes them itself, or calls what does."""

    place: int  # it sorts a node after those that it waits for
    node: int
    writes: bool
    since: int  # as for `Access`
    accesses: list[Access]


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
    """If no two writers race, there is as a rule only one."""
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
