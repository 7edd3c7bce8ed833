"""What a check looks at: one function, and the ops that XLA gets when it is compiled."""

from collections.abc import Iterator
from itertools import takewhile
from typing import Any, NamedTuple

from tfcompkit.ir.arrays import ints
from tfcompkit.ir.op_types import CALLS
from tfcompkit.ir.views import Op
from tfcompkit.systems.jit.fault import Fault
from tfcompkit.systems.jit.state import Trail, nodes_on
from tfcompkit.systems.jit.walk import Forward


class Site(NamedTuple):
    """An op that XLA compiles."""

    op: Op
    way_in: Trail | None = None
    doubt: str = ""  # why XLA may not get it after all

    @property
    def chain(self) -> tuple[Op, ...]:
        """The calls, branches and loops that lead to it, outermost first."""
        return tuple(Op(self.op.program, outer) for outer in nodes_on(self.way_in))

    @property
    def node(self) -> str:
        """Its name once the calls around it are inlined, which is the one in TensorFlow's errors."""
        calls = list(takewhile(lambda outer: outer.type in CALLS, reversed(self.chain)))
        return "/".join(op.node for op in [*reversed(calls), self.op])

    @property
    def title(self) -> str:
        return f"{self.node} ({self.op.type.removeprefix('tf.')})"

    def fault(self, kind: str, problem: str, fix: str, doubt: str = "", **more: Any) -> Fault:
        """A finding here. It is certain only if the site is too."""
        doubt = self.doubt or doubt
        return Fault(kind, self.op, self.node, problem, fix, chain=self.chain, doubt=doubt or None, **more)


class Compiled:
    """A function that is compiled for a `device`, "CPU" or "GPU"."""

    def __init__(self, function: Op, device: str) -> None:
        self.program = function.program
        self.function = function
        self.device = device
        self.walk = Forward(self.program, function.index)
        self._reached = ints(list(self.walk.reached))

    def sites(self, *op_types: str) -> Iterator[Site]:
        """The ops of these types, or of any, that TensorFlow neither prunes nor folds. Each comes once, in order."""
        ops = self._reached
        if op_types:
            ops = ops[self.program.structure.is_a(*op_types)[ops]]
        return map(self.site, ops.tolist())

    def site(self, op: int) -> Site:
        context = self.walk.reached[op]
        return Site(Op(self.program, op), context.chain, context.doubt)
