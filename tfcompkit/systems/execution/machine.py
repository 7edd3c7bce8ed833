"""What a run and a search need of an executor.

A machine is a program part-way through. Whatever cannot change the outcome, such as an add, it does by itself as soon
as it can. What is left are its moves, and a schedule is a list of those.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

from tfcompkit.ir.program import Program
from tfcompkit.systems.execution.options import Options
from tfcompkit.systems.execution.values import Skipped, Stop, digest

Trips = tuple[tuple[int, int], ...]  # each loop around an op, outermost first: its row, and the trip from 1
Call = tuple[str, tuple[str | None, ...]]  # a method of the program, and its arguments
Change = tuple[Call, ...]


class Move(NamedTuple):
    device: int
    op: int
    context: Hashable = None  # which execution of the op, where several can be ready at once
    choice: int = 0


class Happening(NamedTuple):
    """`kind` is such as send, recv, wait, read or write. Those with one `link` belong together."""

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
    may_be_elsewhere: bool = False  # what is absent could be in a program that runs beside this one


class Trouble(NamedTuple):
    """Why a run cannot go on, other than a deadlock. `verdict` is "invalid", "fails" or "unknown"."""

    verdict: str
    op: int
    message: str
    device: int = 0
    gap: Skipped | None = None  # as for `Stop`


class Machine(ABC):
    lanes: Sequence[str]  # the devices' names

    def __init__(self, program: Program, options: Options) -> None:
        self.program = program
        self.options = options
        self.gaps: set[Skipped] = set()  # the missing data that it has met, together with all its copies
        self.troubles: list[Trouble] = []
        self.warnings: tuple[tuple[int, str], ...] = ()
        self.happenings: list[Happening] | None = None  # None while searching
        self.steps = 0  # moves made
        self.work = 0  # ops carried out

    def copy(self) -> Self:
        other = copy.copy(self)
        other.troubles = self.troubles.copy()
        other.happenings = copy.copy(self.happenings)
        return other

    def meet(self, values: Iterable[Any]) -> None:
        self.gaps.update(data for data in values if type(data) is Skipped)

    def spend(self, work: int = 1) -> None:
        self.work += work
        if self.work > self.options.max_steps:
            limit = self.options.max_steps
            raise Stop("unknown", f"the run has not ended after {limit:,} ops. To go on, raise max_steps")

    def note(self, device: int, op: int, kind: str, trips: Trips, value: Any = None, link: Hashable = None) -> None:
        if self.happenings is not None:
            self.happenings.append(Happening(self.steps, device, op, kind, trips, value, link))

    @abstractmethod
    def moves(self) -> Sequence[Move]:
        """All that can be made now, each device's in the order of the text."""

    def moves_of(self, op: int) -> Sequence[Move]:
        return [move for move in self.moves() if move.op == op]

    def plain_move(self) -> Move | None:
        """One that is a move only so that it can be seen, and cannot change the outcome."""
        return None

    @abstractmethod
    def written(self) -> Move | None:
        """The next move if the program runs as it is written."""

    @abstractmethod
    def enough(self) -> list[Move]:
        """Some of the moves, through which every outcome that can still be reached can be reached."""

    @abstractmethod
    def do(self, move: Move) -> None: ...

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
    def changes(self) -> Iterator[Change]:
        """In a deadlock: edits of the program that may cure it."""

    @abstractmethod
    def sources(self, join: Happening, joins: Sequence[Happening]) -> Sequence[int] | None:
        """The other devices whose data one of the `joins` of a collective gets, or None if they pool it."""

    @abstractmethod
    def results(self) -> list[Any]: ...

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """What else can be seen from outside: variables, queues and what was printed or sent to the host."""

    def as_written(self) -> Self:
        """A copy that has run to its end, without a record of events."""
        machine = self.copy()
        machine.happenings = None
        while move := machine.written():
            machine.do(move)
        return machine

    def verdict(self) -> str:
        if self.troubles and (self.troubles[0].verdict == "invalid" or not self.moves()):
            return min(trouble.verdict for trouble in self.troubles)
        if self.written():
            return "paused"
        return "deadlocks" if self.stalls() else "runs"

    def parts(self) -> Iterator[tuple[tuple[object, ...], Any]]:
        """Each value in the results and the state, with the keys that lead to it."""
        pending: list[tuple[tuple[object, ...], Any]] = [((0,), self.results()), ((1,), self.state())]
        for place, value in pending:
            if isinstance(value, dict | list | tuple):
                inner = value.items() if isinstance(value, dict) else enumerate(value)
                pending += [((*place, key), part) for key, part in inner]
            else:
                yield place, value

    def outcome(self) -> Hashable:
        """Equal for runs that cannot be told apart: they computed the same, or they stop at the same places."""
        verdict = self.verdict()
        if verdict == "runs":
            computed = {place: digest(part) for place, part in self.parts() if not isinstance(part, Skipped)}
            return verdict, frozenset(computed.items())
        if self.troubles:
            return verdict, frozenset((trouble.device, trouble.op) for trouble in self.troubles)
        return verdict, frozenset((stall.device, stall.op, stall.trips) for stall in self.stalls())

    def is_open(self) -> bool:
        """Whether it stopped only at a limit or for lack of data, which says nothing about the program."""
        return bool(self.troubles) and all(trouble.gap or trouble.verdict == "unknown" for trouble in self.troubles)
