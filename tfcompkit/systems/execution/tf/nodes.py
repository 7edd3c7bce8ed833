"""A block as the executor takes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tfcompkit.systems.execution.tf.context import Context
from tfcompkit.systems.execution.tf.state import Call


def control_output(node: int) -> int:
    """A number for what a node gives to its control edges. It is negative, as no value's is."""
    return -1 - node


@dataclass(eq=False, slots=True)
class Node:
    row: int
    op: int  # for an island of one op, that op
    type: str
    name: str  # its type, without the dialect
    operands: list[int]
    results: list[int]
    awaited: frozenset[int]  # values, and control outputs
    attributes: Mapping[str, Any]
    dtypes: tuple[np.dtype[Any] | None, ...]  # of its operands
    blocks: Sequence[int]  # that it runs
    device: int
    is_stateful: bool
    is_end: bool  # of its block
    is_loop_head: bool
    runs_when_dead: bool

    def call(self, operands: Sequence[Any], context: Context) -> Call:
        return Call(self.op, self.name, self.attributes, operands, context.iteration)


class Code(NamedTuple):
    arguments: list[int]
    outer: list[int]  # the values that no node in it gives
    roots: list[Node]  # those that wait for nothing
    users: dict[int, list[Node]]
    enters: dict[int, list[int]]  # for each Enter, all those of its frame
    end: Node
