"""Edits that might end a deadlock. Each makes a device post something before it waits. The caller tries them."""

from collections.abc import Iterator
from typing import NamedTuple

from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo import opcodes
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.execution.hlo.machine import HloMachine

MOST_PAIRS = 8
Call = tuple[str, tuple[str | None, ...]]  # a method of the program, and its arguments


class Change(NamedTuple):
    calls: tuple[Call, ...]

    @property
    def text(self) -> str:
        return ", and ".join(_words(method, *arguments) for method, arguments in self.calls)


def _words(method: str, first: str | None, second: str | None) -> str:
    if method == "with_control_edge":
        return f"move the wait at {second} below {first}, with a control edge"
    return f"give {first} a fresh token" if second is None else f"give {first} the token of {second}"


def _token_of(program: Program, start: int) -> str | None:
    """None for a fresh one."""
    token = hlo.operands(program, start)[-1]
    return (
        None
        if hlo.opcode(program, token) == "after-all" and not hlo.operands(program, token)
        else Op(program, token).name
    )


def changes(machine: HloMachine) -> Iterator[Change]:
    program = machine.program
    pairs = dict.fromkeys(pair for stall in machine.stalls() for pair in machine.still_to_post(stall.device)[:4])
    for at, later in list(pairs)[:MOST_PAIRS]:
        wait, post = Op(program, at).name, Op(program, later).name
        start = hlo.halves(program, at)[0]
        move_wait: Call = ("with_control_edge", (post, wait))
        if hlo.opcode(program, later) not in opcodes.STARTS or hlo.opcode(program, start) not in opcodes.STARTS:
            yield Change((move_wait,))
            continue
        first, done = Op(program, start).name, Op(program, hlo.halves(program, later)[-1]).name
        # If the later transfer follows this one by a token, it must first be given this one's place in the chain.
        token = _token_of(program, start)
        take_over: list[Call] = [] if token == _token_of(program, later) else [("with_token", (post, token))]
        yield Change((*take_over, ("with_token", (first, done))))
        yield Change((move_wait,))
        if take_over:
            yield Change((*take_over, move_wait))
