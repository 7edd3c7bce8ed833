"""Where a node runs: one execution of a function or region, or one trip of a frame, which is TensorFlow 1's loop."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from tfcompkit.systems.execution.machine import Trips


@dataclass(eq=False, repr=False)
class Context:
    """Each is made once, and shared by all copies of a machine."""

    block: int
    outer: Context | None = None
    node: int = -1  # the one that runs the block; for a frame, its first Enter
    turn: int = 0  # which trip of the frame, which branch, or how many conditions and bodies came before
    frame: str | None = None
    trips: Trips = ()
    inner: dict[Hashable, Context] = field(default_factory=dict)

    @property
    def scope(self) -> Context:
        """What ends as a whole: a block, or all trips of a frame, for which the first stands."""
        return self.outer.inner[self.frame, 0] if self.outer and self.frame is not None else self

    def trip(self, frame: str, turn: int, enter: int) -> Context:
        if (frame, turn) not in self.inner:
            self.inner[frame, turn] = Context(self.block, self, enter, turn, frame, (*self.trips, (enter, turn + 1)))
        return self.inner[frame, turn]

    def call(self, block: int, node: int, turn: int, trips: Trips) -> Context:
        if (node, turn) not in self.inner:
            self.inner[node, turn] = Context(block, self, node, turn, None, trips)
        return self.inner[node, turn]

    def nesting(self) -> Iterator[Context]:
        """Itself and those around it, up to but without the main block."""
        context = self
        while context.outer:
            yield context
            context = context.outer

    def place(self) -> list[int]:
        """Sorts contexts by the text."""
        return [number for context in reversed([*self.nesting()]) for number in (context.node, context.turn)]
