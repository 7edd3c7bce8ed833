"""Where a node runs: one execution of a function or region, or one trip of a frame, which is TensorFlow 1's loop."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from tfcompkit.systems.execution.machine import Trips

Iteration = tuple[tuple[str | None, int], ...]  # each loop around a node: its frame's name if it has one, and the trip


@dataclass(eq=False, repr=False)
class Context:
    """Each is made once, and shared by all copies of a machine."""

    block: int
    outer: Context | None = None
    node: int = -1  # the one that runs the block; for a frame, its last Enter
    turn: int = 0  # which trip of the frame, which branch, or how many conditions and bodies came before
    frame: str | None = None
    trips: Trips = ()
    iteration: Iteration = ()  # the same in words that all devices share
    place: tuple[int, ...] = ()  # sorts contexts by the text
    inner: dict[tuple[int, int], Context] = field(default_factory=dict)

    @property
    def scope(self) -> Context:
        """What ends as a whole: a block, or all trips of a frame, for which the first stands."""
        return self.sibling(0) if self.frame is not None else self

    def sibling(self, turn: int) -> Context:
        """Another trip of this frame."""
        assert self.outer
        return self.outer.inside(self.block, self.node, turn, self.frame, (self.node, turn + 1))

    def inside(self, block: int, node: int, turn: int, frame: str | None, trip: tuple[int, int] | None) -> Context:
        """`trip` is given for a loop: its op, and the trip's number."""
        if (node, turn) not in self.inner:
            trips = (*self.trips, trip) if trip else self.trips
            iteration = (*self.iteration, (frame, trip[1])) if trip else self.iteration
            place = (*self.place, node, turn)
            self.inner[node, turn] = Context(block, self, node, turn, frame, trips, iteration, place)
        return self.inner[node, turn]

    def nesting(self) -> Iterator[Context]:
        """Itself and those around it, up to but without the main block."""
        context = self
        while context.outer:
            yield context
            context = context.outer
