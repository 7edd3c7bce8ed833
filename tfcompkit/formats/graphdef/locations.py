"""The MLIR locations of imported nodes: each has its node's name, and inside that the line of Python that made it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tfcompkit.formats.graphdef.graphs import Graphs
from tfcompkit.formats.graphdef.ops import Instance
from tfcompkit.ir import syntax
from tfcompkit.ir.kernel import Ints
from tfcompkit.ir.structure import Pool, Texts


class Unspelt(NamedTuple):
    """The locations from number `first` on."""

    first: int
    words: Texts
    name: Ints  # per location: a word
    graph: Ints  # per location: one of the instances
    instances: Sequence[Instance]
    sinks: Sequence[int]  # the places of those that are the second half of a NextIteration


class Locations(Pool[str]):
    """Those that were added together are spelt together, when one of them is first asked for.

    `frames` has the MLIR location of a line of Python, for "node" or "node@function".
    """

    def __init__(self, frames: Mapping[str, str]) -> None:
        super().__init__([""])
        self.frames = frames

    def add_nodes(self, graphs: Graphs, instances: Sequence[Instance], nodes: Ints, sinks: Sequence[int] = ()) -> range:
        graph, name, *_ = graphs.columns
        unspelt: Any = Unspelt(len(self), graphs.words, name[nodes], graph[nodes], instances, sinks)
        self.extend([unspelt] * len(nodes))
        return range(unspelt.first, len(self))

    def __getitem__(self, number: Any) -> Any:
        found = super().__getitem__(number)
        if not isinstance(found, Unspelt):
            return found
        self[found.first : found.first + len(found.name)] = self._spelt(found)
        return self[number]

    def __iter__(self) -> Iterator[str]:
        return map(self.__getitem__, range(len(self)))

    def _spelt(self, unspelt: Unspelt) -> list[str]:
        names = [unspelt.words[word] for word in unspelt.name.tolist()]
        for sink in unspelt.sinks:
            names[sink] += ":sink"
        homes = [unspelt.instances[graph] for graph in unspelt.graph.tolist()]
        texts = [syntax.quote(f"{name}@{home.symbol}" if home.name else name) for name, home in zip(names, homes)]
        for place, (name, home) in enumerate(zip(names, homes) if self.frames else ()):
            if frame := self.frames.get(f"{name}@{home.name}" if home.name else name):
                texts[place] += f"({frame})"
        return texts
