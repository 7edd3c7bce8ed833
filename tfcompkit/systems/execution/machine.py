"""What a run and a search need of an executor.

A machine is a program part-way through. Whatever cannot change the outcome, such as an add, it does by itself as soon
as it can. What is left are its moves, and a schedule is a list of those.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from tfcompkit.ir.program import Program
from tfcompkit.systems.execution.values import Skipped

Trips = tuple[
    tuple[int, int], ...
]  # for each loop around an op, outermost first: its row, and the trip counting from 1


@dataclass(frozen=True)
class Options:
    """See `run`."""

    inputs: Any = None
    compute: str | None = None
    ops: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    max_steps: int = 1_000_000
    max_bytes: int = 2**31
    devices: int | None = None
    replicas: int | None = None
    partitions: int | None = None
    capacity: int = 0
    host: Mapping[Any, Any] = field(default_factory=dict)
    fetches: Any = None
    variables: Any = None


class Move(NamedTuple):
    device: int
    op: int
    context: Hashable = None  # which execution of the op, where several can be ready at once
    choice: int = 0


class Happening(NamedTuple):
    """`kind` is send, recv, wait, done, compute, enter, read, write or output. Those with one `link` belong
    together."""

    step: int
    device: int
    op: int
    kind: str
    trips: Trips
    value: Any = None
    link: Hashable = None


class Stall(NamedTuple):
    """An op that waits. `on` lists the other stalls that stand in its way; `absent` says what will never come."""

    device: int
    op: int
    trips: Trips
    needs: str
    on: Sequence[int]
    absent: str = ""


class Trouble(NamedTuple):
    """Why a run cannot go on, other than a deadlock. `verdict` is "invalid", "fails" or "unknown"."""

    verdict: str
    op: int
    message: str
    device: int = 0
    gap: Skipped | None = None  # as for `Stop`


class Stop(Exception):
    """Raised at an op that cannot be carried out. It stops that op's device, or what follows from that op."""

    def __init__(self, verdict: str, message: str, gap: Skipped | None = None) -> None:
        super().__init__(message)
        self.verdict = verdict
        self.message = message
        self.gap = gap  # what the run was not given, if that is the cause


class Machine(ABC):
    program: Program
    options: Options
    lanes: Sequence[str]  # the devices' names
    gaps: set[Skipped]  # the missing data that it has met, together with all its copies
    troubles: tuple[Trouble, ...] = ()
    warnings: tuple[tuple[int, str], ...] = ()
    happenings: list[Happening] | None = None  # None while searching
    steps = 0  # moves made
    work = 0  # ops carried out

    def spend(self, work: int = 1) -> None:
        self.work += work
        if self.work > self.options.max_steps:
            raise Stop(
                "unknown", f"the run has not ended after {self.options.max_steps:,} ops. To go on, raise max_steps"
            )

    def note(self, device: int, op: int, kind: str, trips: Trips, value: Any = None, link: Hashable = None) -> None:
        if self.happenings is not None:
            self.happenings.append(Happening(self.steps, device, op, kind, trips, value, link))

    @abstractmethod
    def moves(self) -> list[Move]:
        """All that can be made now, each device's in the order of the text."""

    @abstractmethod
    def written(self) -> Move | None:
        """The next move if the program runs as it is written."""

    @abstractmethod
    def enough(self) -> list[Move]:
        """Some of the moves, chosen so that every outcome that can still be reached can be reached through one of
        them."""

    @abstractmethod
    def do(self, move: Move) -> None: ...

    @abstractmethod
    def copy(self) -> Self: ...

    @abstractmethod
    def key(self) -> Hashable:
        """Equal for two machines that have the same futures."""

    @abstractmethod
    def history(self) -> Hashable:
        """Equal for two machines with one key only if what they have not computed is equal too, whatever it is."""

    def hides_state(self, gap: Skipped) -> bool:
        """Whether this comes of an op that was passed over, and that may wait for or affect others."""
        return False

    def taken_on_trust(self) -> list[int]:
        """The ops that were passed over, and are only assumed to end."""
        return sorted({gap.op for gap in self.gaps if self.hides_state(gap)})

    @abstractmethod
    def stalls(self) -> list[Stall]: ...

    @abstractmethod
    def results(self) -> list[Any]: ...

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """What else can be seen from outside: variables, queues and what was printed or sent to the host."""

    def verdict(self) -> str:
        if self.troubles and (self.troubles[0].verdict == "invalid" or not self.moves()):
            return min(trouble.verdict for trouble in self.troubles)
        return "paused" if self.written() else "deadlocks" if self.stalls() else "runs"

    def is_open(self) -> bool:
        """Whether it stopped only at a limit or for lack of data, which says nothing about the program."""
        return bool(self.troubles) and all(trouble.gap or trouble.verdict == "unknown" for trouble in self.troubles)
