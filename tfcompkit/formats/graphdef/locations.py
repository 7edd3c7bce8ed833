"""The MLIR locations of imported nodes: each has its node's name, and inside that the line of Python that made it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tfcompkit.formats.graphdef.ops import Instance
from tfcompkit.ir import syntax
from tfcompkit.ir.arrays import Ints
from tfcompkit.ir.structure import Texts


class NodeLocations(NamedTuple):
    words: Texts
    name: Ints  # per location: a word
    graph: Ints  # per location: one of the instances
    instances: Sequence[Instance]
    sinks: Sequence[int]  # the places of those that are the second half of a NextIteration
    frames: Mapping[str, str]  # the MLIR location of a line of Python, for "node" or "node@function"

    def spell(self) -> list[str]:
        names = [self.words[word] for word in self.name.tolist()]
        for sink in self.sinks:
            names[sink] += ":sink"
        homes = [self.instances[graph] for graph in self.graph.tolist()]
        texts = [syntax.quote(f"{name}@{home.symbol}" if home.name else name) for name, home in zip(names, homes)]
        for place, (name, home) in enumerate(zip(names, homes) if self.frames else ()):
            if frame := self.frames.get(f"{name}@{home.name}" if home.name else name):
                texts[place] += f"({frame})"
        return texts
