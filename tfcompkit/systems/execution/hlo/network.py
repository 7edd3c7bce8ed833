"""What devices have posted for one another. Nothing is ever taken back, so a wait that can end can end at any time."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tfcompkit.systems.execution.values import Skipped, digest, leaves

KEPT_UP_TO = 2**16  # bytes; a larger payload is forgotten once it has been received


@dataclass(frozen=True, slots=True, repr=False)
class Ticket:
    """Stands for one posted send, recv or share in a collective. It travels in the tuple that the start returns.

    `line` is what it was posted on, or None if there is no other end. `peers` are the devices that may complete it.
    """

    kind: str
    op: int
    line: Hashable
    number: int
    peers: tuple[int, ...]

    @property
    def link(self) -> Hashable:
        return None if self.line is None else (self.line, self.number)

    def __repr__(self) -> str:
        return "context"


class Network:
    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.counts: dict[Hashable, int] = {}  # how many of a kind were posted on a line
        self.data: dict[Hashable, Any] = {}
        self._key: Hashable = None

    def copy(self) -> Self:
        other = type(self)(self.capacity)
        other.counts, other.data, other._key = self.counts.copy(), self.data.copy(), self._key
        return other

    def key(self) -> Hashable:
        self._key = self._key or (frozenset(self.counts.items()), digest(self.data))
        return self._key

    def next_number(self, *counter: Hashable) -> int:
        number = self.counts.get(counter, 0)
        self.counts[counter], self._key = number + 1, None
        return number

    def post(self, kind: str, op: int, line: Hashable, peers: tuple[int, ...], payload: Any = None) -> Ticket:
        """The k-th send on a line meets the k-th recv."""
        ticket = Ticket(kind, op, line, 0 if line is None else self.next_number(kind, line), peers)
        if kind == "send" and line is not None:
            self.data[ticket.link] = payload
        return ticket

    def join(self, op: int, name: Hashable, group: tuple[int, ...], device: int, share: Any) -> Ticket:
        """A device's k-th execution of a collective meets the k-th of each other device in its group."""
        ticket = Ticket("collective", op, (name, group), self.next_number(device, name), group)
        self.data[ticket.link, device] = share
        self.next_number("collective", ticket.link)
        return ticket

    def is_met(self, ticket: Ticket) -> bool:
        if ticket.line is None:
            return True
        if ticket.kind == "collective":
            return self.counts["collective", ticket.link] == len(ticket.peers)
        other, slack = ("recv", self.capacity) if ticket.kind == "send" else ("send", 0)
        return self.counts.get((other, ticket.line), 0) + slack > ticket.number

    def missing(self, ticket: Ticket) -> list[int]:
        return [peer for peer in ticket.peers if ticket.kind != "collective" or (ticket.link, peer) not in self.data]

    def take(self, ticket: Ticket) -> Any:
        payload = self.data[ticket.link]
        if sum(leaf.nbytes for leaf in leaves(payload) if isinstance(leaf, np.ndarray)) > KEPT_UP_TO:
            self.data[ticket.link], self._key = Skipped(ticket.op, "a large payload that was received twice"), None
        return payload
