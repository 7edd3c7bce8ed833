"""Where a node runs: one execution of a function or region, or one trip of a loop of the old kind."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from tfcompkit.systems.execution.machine import Trips


@dataclass(eq=False, repr=False)
class Context:
    """Each is made once, and shared by all copies of a machine. `scope` stands for its block, or for all trips of its
    loop."""

    block: int
    outer: Context | None = None
    node: int = -1  # the one that runs the block; for a loop of the old kind, its first Enter
    turn: int = 0
    frame: str | None = None
    trips: Trips = ()
    inner: dict[Hashable, Context] = field(default_factory=dict)

    @property
    def scope(self) -> Context:
        return self.outer.inner[self.frame, 0] if self.outer and self.frame is not None else self

    def frames(self) -> Iterator[Context]:
        """The trips of loops of the old kind that it lies in."""
        context = self
        while context.outer:
            if context.frame is not None:
                yield context
            context = context.outer

    def place(self) -> list[int]:
        """Sorts contexts by the text."""
        context, place = self, list[int]()
        while context.outer:
            place, context = [context.node, context.turn, *place], context.outer
        return place


class Copy(NamedTuple):
    """A value on its way to the nodes that use it on one device."""

    context: Context
    value: int
    users: tuple[int, ...]
