"""When a transfer completes.

A start only posts its half of a transfer, and never waits. Its done blocks the device until the other half has been
posted. Nothing is ever taken back, so a wait that can end can end at any time.
"""

import copy
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tfcompkit.systems.execution.values import Skipped, digest, leaves

KEPT_UP_TO = 2**16  # bytes; a larger payload is forgotten once it has been received


@dataclass(frozen=True, slots=True, repr=False)
class Ticket:
    """Stands for one posted send, recv or share in a collective. It travels in the tuple that the start returns."""

    kind: str
    op: int
    line: Hashable  # what it was posted on, or None if there is no other end
    number: int  # how many of its kind were posted there before
    peers: tuple[int, ...]  # the devices that may complete it

    @property
    def link(self) -> Hashable:
        """Equal for tickets that meet."""
        return None if self.line is None else (self.line, self.number)

    def __repr__(self) -> str:
        return "context"


class Network:
    """What the devices have posted for one another."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity  # how many sends a line buffers
        self.counts: dict[Hashable, int] = {}  # how many of a kind were posted on a line
        self.data: dict[Hashable, Any] = {}
        self.sent_to_host: dict[tuple[int, Any], tuple[Any, ...]] = {}  # by device and channel
        self.history: dict[tuple[int, Hashable], int] = {}  # per device and line: a hash of who posted there, in order
        self._key: Hashable = None

    def post(self, kind: str, op: int, line: Hashable, peers: tuple[int, ...], payload: Any = None) -> Ticket:
        """The k-th send on a line meets the k-th recv."""
        if line is None:
            return Ticket(kind, op, None, 0, peers)
        ticket = Ticket(kind, op, line, self.next_number(kind, line), peers)
        if kind == "send":
            self.data[ticket.link] = payload
        return ticket

    def join(self, op: int, name: Hashable, group: tuple[int, ...], device: int, share: Any) -> Ticket:
        """A device's k-th execution of a collective meets the k-th of each other device in its group."""
        ticket = Ticket("collective", op, (name, group), self.next_number(device, name, group), group)
        self.data[ticket.link, device] = share
        self.next_number("collective", ticket.link)
        return ticket

    def is_met(self, ticket: Ticket) -> bool:
        """Whether the wait for a send, a recv or a collective is over."""
        if ticket.line is None:  # there is no other end to wait for
            return True
        if ticket.kind == "collective":  # all of its group have joined
            return self.counts["collective", ticket.link] == len(ticket.peers)
        if ticket.kind == "recv":  # its send has started
            return self.counts.get(("send", ticket.line), 0) > ticket.number
        # A send: its recv has started, or the channel has room for it.
        return self.counts.get(("recv", ticket.line), 0) + self.capacity > ticket.number

    def unmet(self, value: Any) -> list[Ticket]:
        """What a done that is given this value has to wait for."""
        return [leaf for leaf in leaves(value) if type(leaf) is Ticket and not self.is_met(leaf)]

    def missing(self, ticket: Ticket) -> list[int]:
        """The devices that an unmet ticket waits for."""
        return [peer for peer in ticket.peers if ticket.kind != "collective" or (ticket.link, peer) not in self.data]

    def take(self, ticket: Ticket) -> Any:
        payload = self.data[ticket.link]
        if sum(leaf.nbytes for leaf in leaves(payload) if isinstance(leaf, np.ndarray)) > KEPT_UP_TO:
            self.data[ticket.link] = Skipped(ticket.op, "a large payload that was received twice")
            self._key = None
        return payload

    def next_number(self, *counter: Hashable) -> int:
        number = self.counts.get(counter, 0)
        self.counts[counter] = number + 1
        self._key = None
        return number

    def copy(self) -> Self:
        other = copy.copy(self)
        other.counts = self.counts.copy()
        other.data = self.data.copy()
        other.sent_to_host = self.sent_to_host.copy()
        other.history = self.history.copy()
        return other

    def key(self) -> Hashable:
        self._key = self._key or (frozenset(self.counts.items()), digest(self.data), digest(self.sent_to_host))
        return self._key
