"""What a start posts and returns, and what its done gives once the wait is over."""

from collections.abc import Hashable, Sequence
from itertools import zip_longest
from typing import Any

from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo import opcodes
from tfcompkit.ir.views import Op
from tfcompkit.systems.execution.hlo import callbacks, collectives
from tfcompkit.systems.execution.hlo.channels import HOST, End
from tfcompkit.systems.execution.hlo.device import Frame
from tfcompkit.systems.execution.hlo.evaluator import CONTEXT, element
from tfcompkit.systems.execution.hlo.host import TRANSFERS
from tfcompkit.systems.execution.hlo.rule import Network, Ticket
from tfcompkit.systems.execution.hlo.setting import Setting
from tfcompkit.systems.execution.hlo.topology import COLLECTIVE_STARTS, placed_on
from tfcompkit.systems.execution.machine import Machine
from tfcompkit.systems.execution.ops.hlo.literals import zeros
from tfcompkit.systems.execution.values import Skipped, Stop, is_array, leaves

CALLBACKS = "callbacks"


class Endpoint:
    """A device's dealings with the network, in one step."""

    def __init__(self, machine: Machine, setting: Setting, network: Network, device: int, frame: Frame) -> None:
        self.machine = machine
        self.program = machine.program
        self.setting = setting
        self.network = network
        self.device = device
        self.frame = frame
        self.woken: list[int] = []  # the devices whose wait may be over now

    # Starts.

    def post(self, op: int, operands: Sequence[Any]) -> Any:
        return self._transfer(op, operands) if self.setting.opcodes[op] in TRANSFERS else self._join(op, operands)

    def post_all(self, start: int, arguments: Sequence[Any]) -> Any:
        """For an async-start whose computation only posts."""
        program = self.program
        (callee,) = hlo.callees(program, start)
        values = dict(zip(hlo.parameters(program, callee), arguments))
        for op in hlo.members(program, callee):
            operands = [values[source] for source in hlo.operands(program, op)]
            if self.setting.talks[op]:
                values[op] = self.post(op, operands)
            elif op not in values:
                values[op] = self.setting.evaluator.action(op)(*operands)
        return tuple(arguments), values[hlo.root(program, callee)], CONTEXT

    def _join(self, op: int, operands: Sequence[Any]) -> Any:
        name = self.setting.channels.meeting(op, self.frame.site[:-1])
        self._record(name, op)
        ticket = self.network.join(op, name, self.setting.group(op, self.device), self.device, tuple(operands))
        if self.network.is_met(ticket):
            self.woken += ticket.peers
        self._note(op, "join", operands[0], ticket.link)
        if self.setting.opcodes[op] in COLLECTIVE_STARTS[1:]:
            return operands[0] if len(operands) == 1 else tuple(operands), ticket, CONTEXT, CONTEXT
        return ticket

    def _transfer(self, op: int, operands: Sequence[Any]) -> Any:
        opcode = self.setting.opcodes[op]
        kind = "send" if opcode in ("send", "outfeed") else "recv"
        end = self.setting.channels.end(op, self.device) if opcode in opcodes.STARTS else End(HOST)
        data = operands[0] if kind == "send" else None
        if end.line == HOST:
            data = self._with_host(op, kind, data)
        elif end.line is not None:
            self._record((kind, end.line), op)
        elif kind == "recv" and end.is_elsewhere:
            data = Skipped(op, f"{Op(self.program, op)}, which is on another device")
        elif kind == "recv":  # nobody sends to this device
            data = zeros(hlo.payload(self.program, op))
        ticket = self.network.post(kind, op, None if end.line == HOST else end.line, end.peers, data)
        self.woken += end.peers
        self._note(op, "elsewhere" if end.is_elsewhere else kind, data, ticket.link)
        if opcode in opcodes.STARTS:
            return (data, ticket) if hlo.is_old(self.program) else (data, ticket, None)
        return (data, None) if opcode == "infeed" else None

    def _with_host(self, op: int, kind: str, data: Any) -> Any:
        host = self.setting.host
        key = host.key(op)
        self._record((kind, HOST, key), op)
        number = self.network.next_number(HOST, self.device, key)
        if kind == "recv":
            data = host.give(op, self.device, number, is_needed=self.setting.evaluator.needed is None)
            self.machine.meet([data])
            return data
        self._tell_host(key, data)
        if self.machine.happenings is not None:  # a search calls no callback
            host.take(op, self.device, number, data)
        return data

    def call_back(self, op: int, operands: Sequence[Any]) -> Any:
        """All of a device's callbacks reach one host, which sees their order."""
        self._record(CALLBACKS, op)
        if placed_on(self.program, op) in (None, self.device):
            given = tuple(callbacks.arguments(self.program, op, operands))
            name = Op(self.program, op).name
            data = given[0] if len(given) == 1 else given
            self._tell_host(CALLBACKS, name)
            if given:
                self._tell_host(name, data)
            self._note(op, "callback", data, None)
        return self.setting.evaluator.action(op)(*operands)

    def _tell_host(self, key: Any, data: Any) -> None:
        sent = self.network.sent_to_host
        sent[self.device, key] = (*sent.get((self.device, key), ()), data)

    def _record(self, line: Hashable, op: int) -> None:
        history = self.network.history
        history[self.device, line] = hash((history.get((self.device, line), 0), op, self.frame.site, self.frame.trips))

    # Dones.

    def finish(self, op: int, value: Any) -> Any:
        """The result of a done or a collective, once all tickets in `value` are met."""
        opcode = self.setting.opcodes[op]
        if opcode in ("async-done", "all-gather-done", "collective-permute-done"):
            return self._redeemed(op, element(value, 1))
        if opcode not in ("send-done", "recv-done"):
            return self._redeemed(op, value)
        ticket = element(value, 1)
        kind = opcode.removesuffix("-done")
        if type(ticket) is not Ticket or ticket.kind != kind:
            raise Stop("fails", f"its operand stands for no {kind} that was posted")
        data = self._redeemed(op, value)[0]
        if hlo.is_old(self.program):  # before transfers gave tokens
            return () if kind == "send" else data
        return None if kind == "send" else (data, None)

    def _redeemed(self, op: int, value: Any) -> Any:
        """A value with what each of its tickets stands for."""
        if type(value) is Ticket:
            shares = {peer: self.network.data[value.link, peer] for peer in value.peers}
            result = collectives.outcome(self.setting.evaluator, value.op, self.device, shares)
            self._note(op, "done", result, value.link)
            return result
        if type(value) is not tuple:
            return value
        ticket = value[1] if len(value) > 1 else None
        if type(ticket) is not Ticket or ticket.kind == "collective":
            return tuple(self._redeemed(op, part) for part in value)
        data = self._received(ticket) if ticket.kind == "recv" and ticket.line is not None else value[0]
        if not self.setting.channels.end(ticket.op, self.device).is_elsewhere:
            self._note(op, "done" if ticket.kind == "send" else "received", data, ticket.link)
        return data, CONTEXT, *value[2:]

    def _received(self, ticket: Ticket) -> Any:
        data = self.network.take(ticket)
        shape = hlo.payload(self.program, ticket.op)
        if isinstance(data, Skipped) or _fits(data, zeros(shape)):
            return data
        warning = ticket.op, f"it expects {shape}, but was sent another shape"
        if warning not in self.machine.warnings:
            self.machine.warnings += (warning,)
        return Skipped(ticket.op, f"{Op(self.program, ticket.op)}, which was sent another shape")

    def _note(self, op: int, kind: str, value: Any, link: Hashable) -> None:
        self.machine.note(self.device, op, kind, self.frame.trips, value, link)


def _fits(sent: Any, expected: Any) -> bool:
    for given, wanted in zip_longest(leaves(sent), leaves(expected), fillvalue=...):
        if given is ... or wanted is ...:
            return False
        if is_array(given) and not (is_array(wanted) and (given.shape, given.dtype) == (wanted.shape, wanted.dtype)):
            return False
    return True
