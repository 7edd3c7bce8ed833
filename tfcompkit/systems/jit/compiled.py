"""What a check looks at: one function, and the ops that XLA gets when it is compiled."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from tfcompkit.ir.views import Op
from tfcompkit.systems.jit.fault import Fault
from tfcompkit.systems.jit.walk import Forward


class Site(NamedTuple):
    """An op that XLA compiles."""

    op: Op
    chain: tuple[Op, ...]  # the calls, branches and loops that lead to it, outermost first
    node: str  # its name once the calls are inlined, which is the one in TensorFlow's errors
    doubt: str  # why XLA may not get it after all; "" if it will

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

    def sites(self, *op_types: str) -> Iterator[Site]:
        """The ops of these types, or of any, that TensorFlow neither prunes nor folds. Each comes once, in order."""
        type_of = self.program.structure.type_of
        return (self.site(op) for op in self.walk.reached if not op_types or type_of(op) in op_types)

    def site(self, op: int) -> Site:
        context = self.walk.reached[op]
        chain = tuple(Op(self.program, outer) for outer in context.chain)
        return Site(Op(self.program, op), chain, context.node_name(Op(self.program, op)), context.doubt)
