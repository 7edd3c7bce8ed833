"""What the checks of an HLO module report."""

from collections.abc import Sequence
from typing import NamedTuple

from tfcompkit.ir.errors import printable
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op

RULES = {
    "shape": "Each instruction has the shape that follows from its operands, attributes and callees. Layouts aside.",
    "pairing": "A start has one user, its done. Today it may instead be put in a tuple, so that a loop can carry it.",
    "token": "A send, a recv and an after-all take tokens. XLA checked that in 2018; 2.22 does not.",
    "host": "A channel to the host names one callback, so all transfers on it must be alike.",
    "permute": "In a collective-permute each device sends to at most one other, and receives from at most one.",
    "channel": "A transfer needs a send and a recv of one shape. In 2018 XLA checked that across a group of modules, "
    "by channel_id. Today routes pair the ends, and nothing checks them.",
    "order": "XLA's order check walks the schedule once, and wants sends and recvs on one route to come together. It "
    "misses some hangs, and refuses some sound programs.",
}


class Finding(NamedTuple):
    """A fault or a warning: the `kind` of rule, the instruction that breaks it, and any `others` that take part."""

    kind: str
    op: Op
    message: str
    others: Sequence[Op] = ()

    def __repr__(self) -> str:
        return printable(f"{self.op}" + f" (line {self.op.line})" * bool(self.op.line) + f": {self.message}")


def finding(program: Program, kind: str, op: int, message: str, *others: int) -> Finding:
    return Finding(kind, Op(program, op), message, [Op(program, other) for other in others])
