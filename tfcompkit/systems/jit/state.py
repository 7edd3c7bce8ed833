"""When XLA can know a value: at compile time, only an upper bound then, or at run time. And how sure that is."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

KNOWN, BOUNDED, RUN_TIME = range(3)

# Doubts: why a value that looks late may be known all the same.
SIMPLIFIED = "XLA may see that the late value is not the one that is used"
OTHER_DIMENSION = "XLA may find that the size which is used is fixed"
SEEN_THROUGH = "XLA may see through this op"
MAY_BE_BOUNDED = "XLA may find an upper bound for it"
DROPPED_BRANCH = "XLA drops a branch if it can work out the selector"


class Trail(NamedTuple):
    node: int
    earlier: Trail | None


def nodes_on(trail: Trail | None) -> list[int]:
    """From its start to its end."""
    nodes = []
    while trail:
        nodes.append(trail.node)
        trail = trail.earlier
    return list(dict.fromkeys(reversed(nodes)))


class State(NamedTuple):
    """When a value is known. If not at compile time, `trail` leads back to the `cause`."""

    level: int = KNOWN
    doubt: str = ""
    cause: str = ""
    trail: Trail | None = None
    size: State | None = None  # the state of its size, if that varies
    mixed: bool = False  # some of its elements may be known earlier
    known_rows: int = 0  # if it is mixed only in its first rows: how many
    from_argument: bool = False  # so constant folding cannot compute it
    variable: int = -1  # for a handle, the node that introduced it
    sizer: int = -1  # if its size is a value that XLA knows and shape inference does not: the op that took the value

    def at(self, node: int) -> State:
        if not self.trail and not self.size:
            return self
        return self._replace(trail=self.trail and Trail(node, self.trail), size=self.size and self.size.at(node))

    def doubted(self, doubt: str) -> State:
        """The first doubt stays."""
        return self._replace(doubt=self.doubt or doubt) if self.level > KNOWN else self

    def is_surely(self, level: int) -> bool:
        """Whether it is later than this, or as late beyond doubt and in every element."""
        return self.level > level or (self.level == level and not self.doubt and not self.mixed)

    def without_trails(self) -> State:
        return self._replace(trail=None, cause="", size=self.size and self.size.without_trails())


def arising(node: int, cause: str, level: int = RUN_TIME, doubt: str = "") -> State:
    return State(level, doubt, cause, Trail(node, None))


def lateness(state: State) -> tuple[int, bool, bool]:
    """Sorts the state that is most surely late to the end."""
    return state.level, not state.doubt, not state.mixed


def worst(states: Sequence[State]) -> State:
    """The latest known of some values, with a size that varies if any of theirs does."""
    sizes = [state.size for state in states if state.size]
    return max(states, key=lateness, default=State())._replace(
        size=worst(sizes) if sizes else None,
        known_rows=0,
        from_argument=any(state.from_argument for state in states),
        variable=-1,
        sizer=max((state.sizer for state in states), default=-1),
    )


class Context(NamedTuple):
    """Where an op stands."""

    in_loop: bool = False
    doubt: str = ""  # why this code may not be compiled at all
    selector: State = State()  # the worst of those of the branches around it
    chain: Trail | None = None  # the calls, branches and loops around it
