"""The moves that a scheduler can pick from."""

from bisect import bisect_left, insort
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from tfcompkit.systems.execution.machine import Move
from tfcompkit.systems.execution.tf.context import Context
from tfcompkit.systems.execution.tf.nodes import Node

Task = tuple[Context, Node]


class Copy(NamedTuple):
    """A variable's buffer on its way to the nodes that use it on another device."""

    context: Context
    value: int
    users: tuple[Node, ...]


class Agenda:
    """It keeps them in the order of the text, copies first, so that no step has to look at them all."""

    def __init__(self) -> None:
        self.moves: list[Move] = []
        self.by_op: dict[int, list[Move]] = {}

    def copy(self) -> "Agenda":
        other = Agenda()
        other.moves = self.moves.copy()
        other.by_op = self.by_op.copy()
        return other

    def offer(self, node: Node, work: Hashable, choices: Sequence[int] = (0,)) -> None:
        """Let there be a move for each of these choices of a task or a copy, and no other."""
        alike = []
        for move in self.by_op.pop(node.op, ()):
            if move.context == work:
                del self.moves[bisect_left(self.moves, _place(move), key=_place)]
            else:
                alike.append(move)
        for choice in choices:
            move = Move(node.device, node.op, work, choice)
            insort(self.moves, move, key=_place)
            insort(alike, move, key=_place)
        if alike:
            self.by_op[node.op] = alike

    def withdraw(self, node: Node, work: Hashable) -> None:
        self.offer(node, work, ())


def _place(move: Move) -> tuple[int, ...]:
    work = move.context
    if isinstance(work, Copy):
        return 0, *work.context.place, work.value, move.op
    assert isinstance(work, tuple)
    context, node = work
    return 1, *context.place, node.row, move.choice
