"""What a picture should show of a result, as data. Each style has its look in view/picture.css."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tfcompkit.ir.arrays import Flags, Ints
from tfcompkit.ir.graph import Edges
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op, Value

HUES = 6  # how many colours regions have


class Regions(NamedTuple):
    """Per op, and perhaps then per value: its region, and that region's kind as a place in `names`.

    Kind 0 is not shaded. The kinds in `legend` are named there, rather than in the picture.
    """

    region: Ints
    kind: Ints
    names: Sequence[str]
    legend: Sequence[tuple[int, str]] = ()


@dataclass(frozen=True)
class Marks:
    """By style. A mark in `ops` has a flag for each op, and after those it may have one for each value.

    >>> import tfcompkit as tk
    >>> class Wiring(tk.Result):
    ...     def marks(self):
    ...         fetched = [op for op in self.program.ops if op.fetched]
    ...         return tk.Marks({"found": tk.flags_of(self.program, fetched)})
    >>> "found" in tk.draw(Wiring(tk.example("tpu_embedding.flat"))).svg
    True
    """

    ops: Mapping[str, Flags] = field(default_factory=dict)
    edges: Mapping[str, Edges] = field(default_factory=dict)
    regions: Regions | None = None


def flags_of(program: Program, things: Iterable[Op | Value]) -> Flags:
    """A mark on these ops and arguments.

    >>> import tfcompkit as tk
    >>> program = tk.example("tpu_embedding.flat")
    >>> int(tk.flags_of(program, program.find("Identity")).sum())
    2
    """
    size = program.graph.size
    flags = np.zeros(size + len(program.structure.value_type), bool)
    flags[[thing.index if isinstance(thing, Op) else size + thing.index for thing in things]] = True
    return flags
