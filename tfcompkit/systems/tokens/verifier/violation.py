"""What the checks of an HLO module report."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tfcompkit.ir.errors import printable
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op

RULES = {
    "unknown_op": "An op of StableHLO text that is not known stays as a custom call, which may have any shape.",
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


class Violation(NamedTuple):
    """A fault or a warning: the `kind` of rule, the instruction that breaks it, and any `others` that take part."""

    kind: str
    op: Op
    message: str
    others: Sequence[Op] = ()

    def to_dict(self) -> dict[str, Any]:
        return {"kind": self.kind, "op": self.op.name, "line": self.op.line, "message": self.message}

    def __repr__(self) -> str:
        place = f" (line {self.op.line})" if self.op.line else ""
        return printable(f"{self.op}{place}: {self.message}")


def violation(program: Program, kind: str, op: int, message: str, *others: int) -> Violation:
    return Violation(kind, Op(program, op), message, [Op(program, other) for other in others])
