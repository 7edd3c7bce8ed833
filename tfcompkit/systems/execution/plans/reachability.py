"""Whether a path leads from one node to another, without keeping each node's ancestors.

The graph is cut into chains, each of which is a path. A node notes where it can get on to a chain, and where one can
get off a chain to come to it, unless the notes so far already show that. Programs have a few long chains that most
paths touch, so with those taken first, a node needs only a few notes. This is known as pruned path labelling.
"""

import random
from collections.abc import Mapping, Sequence

Neighbours = Mapping[int, Sequence[int]]
Notes = dict[int, dict[int, int]]  # by node, and then by chain: a place on that chain


class Reachability:
    """`before` has each node's predecessors. There may be cycles, but it is quickest with the nodes in order."""

    def __init__(self, before: Neighbours) -> None:
        after: dict[int, list[int]] = {node: [] for node in before}
        for node, others in before.items():
            for other in others:
                after[other].append(node)
        self.gets_on: Notes = {node: {} for node in before}  # the first place that the node leads to
        self.gets_off: Notes = {node: {} for node in before}  # the last place that leads to the node
        for number, chain in enumerate(_chains(before, after)):
            stops = list(enumerate(chain))
            for place, stop in stops:
                self.gets_on[stop][number] = self.gets_off[stop][number] = place
            for place, stop in stops:
                pending = list(before[stop])
                for node in pending:
                    if not self.reaches(node, stop):
                        self.gets_on[node][number] = place
                        pending += before[node]
            for place, stop in reversed(stops):
                pending = list(after[stop])
                for node in pending:
                    if not self.reaches(stop, node):
                        self.gets_off[node][number] = place
                        pending += after[node]

    def reaches(self, start: int, end: int) -> bool:
        """A node reaches itself."""
        on = self.gets_on[start]
        off = self.gets_off[end]
        return any(on[chain] <= off[chain] for chain in on.keys() & off.keys())


def _chains(before: Neighbours, after: Neighbours) -> list[list[int]]:
    """Paths that have each node once between them. Those that touch the most edges come first."""
    edges = {node: len(before[node]) + len(after[node]) for node in before}
    weight = dict.fromkeys(before, 0)  # of the heaviest path that ends at a node
    for node, others in before.items():
        weight[node] = edges[node] + max(map(weight.__getitem__, others), default=0)
    chains = []
    free = set(before)
    for last in sorted(before, key=weight.__getitem__, reverse=True):
        chain = []
        choices = [last]
        while choices := [node for node in choices if node in free]:
            chain.append(max(choices, key=weight.__getitem__))
            free.remove(chain[-1])
            choices = list(before[chain[-1]])
        if chain:
            chains.append(chain[::-1])
    random.Random(0).shuffle(chains)  # as in quicksort: a row of like chains is best cut in the middle, not at its end
    return sorted(chains, key=lambda chain: sum(map(edges.__getitem__, chain)).bit_length(), reverse=True)
