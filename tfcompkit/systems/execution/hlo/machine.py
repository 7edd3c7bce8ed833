"""HLO on simulated devices. A start only posts its transfer. A done blocks its device until the other end is posted.

A compiler puts each computation in one order, which holds for every device that runs it and for every trip of a loop.
A scheduled module has it in its text. For any other, the first device to get somewhere picks for all.
"""

from __future__ import annotations

import copy
from bisect import insort
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from tfcompkit.explain.why import listed
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo import opcodes
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.execution.hlo import arrays, collectives
from tfcompkit.systems.execution.hlo.evaluator import branch_taken, element
from tfcompkit.systems.execution.hlo.needs import DONES
from tfcompkit.systems.execution.hlo.network import Network, Ticket
from tfcompkit.systems.execution.hlo.setting import HOST, Code, Setting
from tfcompkit.systems.execution.hlo.topology import COLLECTIVE_STARTS
from tfcompkit.systems.execution.machine import Machine, Move, Options, Stall, Stop, Trips, Trouble
from tfcompkit.systems.execution.values import Skipped, digest, is_array, leaves, mapped

Site = tuple[int, ...]
ZERO = np.uint32(0)
UNFINISHED = Skipped(-1, "a device that has not finished")


@dataclass(slots=True)
class Frame:
    """One execution of a computation. `caller` is the row that runs it, and `turn` counts a loop's conditions and
    bodies. `site` has the rows of all calls that lead here, and its own first row: each site is compiled by itself."""

    code: Code
    values: list[Any]
    missing: list[int]  # per instruction: how many inputs are still to come, or -1 once it is done
    left: int
    caller: int
    turn: int
    trips: Trips
    site: Site
    ready: list[int] = field(default_factory=list)
    talked: int = 0  # how many instructions that talk it has begun

    def copy(self) -> Frame:
        return replace(self, values=self.values.copy(), missing=self.missing.copy(), ready=self.ready.copy())


@dataclass(slots=True)
class Device:
    frames: list[Frame]
    blocked: tuple[int, Any] | None = None  # the row that it waits at, and the value that holds the tickets
    result: Any = UNFINISHED
    key: Hashable = None


class HloMachine(Machine):
    def __init__(self, program: Program, options: Options) -> None:
        self.program, self.options, self.setting = program, options, Setting(program, options)
        self.network, self.turn = Network(options.capacity), 0
        self.devices = [Device([]) for _ in range(self.setting.topology.count)]
        self.lanes = [f"device {n}" for n in range(len(self.devices))]
        self.owned = {*range(len(self.devices))}  # the others are shared with a copy
        self.sent_to_host: dict[tuple[int, Any], tuple[Any, ...]] = {}
        self.orders: dict[Site, tuple[int, ...]] = {}  # the instructions that talk, as far as they have been picked
        self.posted: dict[tuple[int, Hashable], int] = {}  # per device and line: a hash of who posted there, in order
        self.troubles = tuple(self.setting.faults())
        self.setting.check_host()
        self.warnings = () if self.troubles else tuple(self.setting.cautions())
        self.gaps = set()
        if self.troubles:
            return
        arguments = [self.setting.arguments(n) for n in range(len(self.devices))]
        self.gaps.update(self.setting.gaps(arguments))
        for n, given in enumerate(arguments):
            self._guarded(n, self.setting.topology.entry(n), self._start, given)

    def copy(self) -> Self:
        other = copy.copy(self)
        other.devices, other.network, other.sent_to_host = (
            self.devices.copy(),
            self.network.copy(),
            self.sent_to_host.copy(),
        )
        other.orders = self.orders.copy()
        other.posted = self.posted.copy()
        other.happenings = None if self.happenings is None else list(self.happenings)
        self.owned, other.owned = set(), set()
        return other

    def _device(self, n: int) -> Device:
        """For changing."""
        if n not in self.owned:
            self.devices[n] = replace(self.devices[n], frames=[frame.copy() for frame in self.devices[n].frames])
            self.owned.add(n)
        self.devices[n].key = None
        return self.devices[n]

    def key(self) -> Hashable:
        for device in self.devices:
            if device.key is None:
                frames = [(f.caller, f.turn, tuple(f.missing), digest(f.values)) for f in device.frames]
                device.key = frozenset([(*frames, digest(device.blocked), digest(device.result))])  # it keeps its hash
        return (
            *(device.key for device in self.devices),
            self.network.key(),
            digest(self.sent_to_host),
            frozenset(self.troubles),
            frozenset(self._binding_orders()),
        )

    def _binding_orders(self) -> Iterator[tuple[Site, tuple[int, ...]]]:
        """What was picked, as far as some device may still have to follow it."""
        running = [device.frames[0] for device in self.devices if device.frames]
        to_come = {op for top in running for op in self._unfinished(top)} if self.orders else set()
        for site, order in self.orders.items():
            if len(site) == 1:
                yield site, order[min((top.talked for top in running), default=len(order)) :]
            elif site[0] in to_come:
                yield site, order

    def _unfinished(self, frame: Frame) -> list[int]:
        return [op for op, count in enumerate(frame.missing, frame.code.first) if count >= 0]

    def history(self) -> Hashable:
        """Values depend on the order only through which send meets which recv."""
        return frozenset(self.posted.items())

    # What can be done.

    def _moves_of(self, n: int) -> list[Move]:
        device = self.devices[n]
        if device.blocked or not device.frames:
            return []
        frame = device.frames[-1]
        ready = [frame.code.first + place for place in frame.ready]
        if self.setting.topology.is_scheduled(n):
            ready = ready[:1]
        elif frame.talked < len(order := self.orders.get(frame.site, ())):
            ready = [op for op in ready if op == order[frame.talked] or not self.setting.talks[op]]
        return [Move(n, op) for op in ready]

    def _runs_once(self, frame: Frame) -> bool:
        """Whether no other device or trip has to keep to the order that is picked here."""
        return not frame.trips and (self.setting.topology.is_group or len(self.devices) == 1)

    def moves(self) -> list[Move]:
        return [move for n in range(len(self.devices)) for move in self._moves_of(n)]

    def written(self) -> Move | None:
        """The devices take turns."""
        for n in range(self.turn, self.turn + len(self.devices)):
            if moves := self._moves_of(n % len(self.devices)):
                return moves[0]
        return None

    def enough(self) -> list[Move]:
        """The orders alone decide the outcome, and not who picks them, so one device's moves are enough. Of those, one
        that can neither block nor post is enough by itself: whatever could be done without it can be done after it."""
        fewest: list[Move] = []
        for n in range(len(self.devices)):
            moves = self._moves_of(n)
            for move in moves:
                if len(moves) == 1 or self._is_harmless(move):
                    return [move]
            fewest = moves if moves and not 0 < len(fewest) <= len(moves) else fewest
        return fewest[:1] if fewest and self._is_in_step() else fewest

    def _is_in_step(self) -> bool:
        """Whether all devices go through the same collectives and no transfer, which they then do in any order."""
        if self.setting.is_in_step is None:
            trial = self.copy()
            trial.happenings = None
            while move := trial.written():
                trial.do(move)
            posts = Counter((line, order) for (_, line), order in trial.posted.items())
            self.setting.is_in_step = trial.verdict() == "runs" and {*posts.values()} <= {len(self.devices)}
        return self.setting.is_in_step

    def _is_harmless(self, move: Move) -> bool:
        frame = self.devices[move.device].frames[-1]
        if self.setting.opcodes[move.op] in (*DONES, "async-done") and self._runs_once(frame):
            return self._is_met(self._operands(frame, move.op)[0])
        return not self.setting.talks[move.op]

    def _is_met(self, value: Any) -> bool:
        return all(self.network.is_met(leaf) for leaf in leaves(value) if type(leaf) is Ticket)

    # Doing it.

    def do(self, move: Move) -> None:
        self.steps, self.turn = self.steps + 1, move.device + 1
        self._woken: list[int] = []
        self._guarded(move.device, move.op, self._begin, None)
        for peer in self._woken:
            if (blocked := self.devices[peer].blocked) and self._is_met(blocked[1]):
                self._guarded(peer, blocked[0], self._end_wait, blocked[1])

    def _guarded(self, n: int, op: int, act: Any, argument: Any) -> None:
        self.setting.evaluator.device, self.setting.evaluator.spend, self._at = n, self.spend, op
        try:
            with np.errstate(all="ignore"):
                act(n, op, argument)
        except Stop as stop:
            self.troubles += (Trouble(stop.verdict, self._at, stop.message, n, stop.gap),)
            self.devices[n] = Device([])

    def _operands(self, frame: Frame, op: int) -> list[Any]:
        return [frame.values[source] for source in frame.code.operands[op - frame.code.first]]

    def _start(self, n: int, entry: int, arguments: Sequence[Any]) -> None:
        self._settle(n, self._push(n, entry, arguments, -1, 0, ()))

    def _push(
        self, n: int, computation: int, arguments: Sequence[Any], caller: int, turn: int, trips: Trips
    ) -> list[int]:
        code = self.setting.code(computation)
        outer = self.devices[n].frames
        site = (*outer[-1].site[:-1], caller, code.first) if outer else (code.first,)
        frame = Frame(code, [None] * len(code.inputs), code.inputs.copy(), len(code.inputs), caller, turn, trips, site)
        for place, argument in zip(code.parameters, arguments):
            frame.values[place] = argument
        self._device(n).frames.append(frame)
        self.spend(frame.left)
        return [place for place, count in enumerate(code.inputs) if not count]

    def _finished(self, frame: Frame, place: int) -> list[int]:
        missing, freed = frame.missing, []
        missing[place], frame.left = -1, frame.left - 1
        for follower in frame.code.followers[place]:
            missing[follower] -= 1
            if not missing[follower]:
                freed.append(follower)
        return freed

    def _settle(self, n: int, freed: list[int]) -> None:
        """Carry out all that is no move, and leave each computation that is finished."""
        device = self._device(n)
        while device.frames:
            frame = device.frames[-1]
            code, values = frame.code, frame.values
            for place in freed:
                if action := code.actions[place]:
                    values[place] = action(*[values[source] for source in code.operands[place]])
                elif place not in code.parameters:
                    insort(frame.ready, place)
                    continue
                freed += self._finished(frame, place)
            if frame.left:
                return
            freed = self._leave(n, device.frames.pop())

    def _leave(self, n: int, frame: Frame) -> list[int]:
        device, result, op = self.devices[n], frame.values[frame.code.root], frame.caller
        if op < 0:
            device.result = result
            return []
        outer, self._at = device.frames[-1], op
        if self.setting.opcodes[op] == "while":
            (body, condition), trip = hlo.callees(self.program, op), frame.turn // 2 + 1
            if frame.turn % 2:
                return self._push(n, condition, [result], op, frame.turn + 1, (*outer.trips, (op, trip + 1)))
            goes_on, result = self._known(result), frame.values[frame.code.parameters[0]]
            if goes_on:
                return self._push(n, body, [result], op, frame.turn + 1, frame.trips)
        elif self.setting.opcodes[op] == "async-start":
            result = (tuple(self._operands(outer, op)), result, ZERO)
        outer.values[op - outer.code.first] = result
        return self._finished(outer, op - outer.code.first)

    def _known(self, selector: Any) -> Any:
        if isinstance(selector, Skipped):
            raise Stop("unknown", f"which way it goes depends on {selector.reason}", selector)
        return selector

    def _complete(self, n: int, op: int, value: Any) -> None:
        frame = self._device(n).frames[-1]
        frame.values[op - frame.code.first] = value
        self._settle(n, self._finished(frame, op - frame.code.first))

    def _begin(self, n: int, op: int, _: None) -> None:
        frame, opcode = self._device(n).frames[-1], self.setting.opcodes[op]
        operands, trips = self._operands(frame, op), frame.trips
        frame.ready.remove(op - frame.code.first)
        if self.setting.talks[op]:
            self._keep_order(n, frame, op)
        if not self.setting.talks[op]:
            value = self.setting.evaluator.action(op)(*operands)
            self.note(n, op, "compute", trips, value)
            self._complete(n, op, value)
        elif opcode in (*DONES, "async-done"):
            self._wait(n, op, operands[0])
        elif opcode == "async-start" and self.setting.posts_all(op):
            self._complete(n, op, (tuple(operands), self._post_all(n, op, operands, trips), ZERO))
        elif opcode in opcodes.CONTROL_FLOW:
            callees = hlo.callees(self.program, op)
            place = (
                branch_taken(self._known(operands[0]), len(callees)) if opcode == "conditional" else len(callees) - 1
            )
            self.note(n, op, "enter", trips)
            arguments = [operands[place + 1]] if opcode == "conditional" else operands
            turn, inner = (0, (*trips, (op, 1))) if opcode == "while" else (place, trips)
            self._settle(n, self._push(n, callees[place], arguments, op, turn, inner))
        elif opcode in (*opcodes.STARTS, *COLLECTIVE_STARTS, "infeed", "outfeed"):
            self._complete(n, op, self._post(n, op, operands, trips))
        else:
            self._wait(n, op, self._post(n, op, operands, trips))

    def _keep_order(self, n: int, frame: Frame, op: int) -> None:
        if self._runs_once(frame) or self.setting.topology.is_scheduled(n):
            return
        if frame.talked == len(order := self.orders.get(frame.site, ())):
            self.orders[frame.site] = (*order, op)
        frame.talked += 1

    def _record(self, n: int, line: Hashable, op: int) -> None:
        frame = self.devices[n].frames[-1]
        self.posted[n, line] = hash((self.posted.get((n, line), 0), op, frame.site, frame.trips))

    def _post_all(self, n: int, op: int, arguments: Sequence[Any], trips: Trips) -> Any:
        program, (callee,) = self.program, hlo.callees(self.program, op)
        values = dict(zip(hlo.parameters(program, callee), arguments))
        for inner in (inner for inner in hlo.members(program, callee) if inner not in values):
            operands = [values[source] for source in hlo.operands(program, inner)]
            values[inner] = (
                self._post(n, inner, operands, trips)
                if self.setting.talks[inner]
                else self.setting.evaluator.action(inner)(*operands)
            )
        return values[hlo.root(program, callee)]

    def _post(self, n: int, op: int, operands: Sequence[Any], trips: Trips) -> Any:
        """What a start returns."""
        setting, opcode = self.setting, self.setting.opcodes[op]
        if opcode not in (*opcodes.STARTS, "infeed", "outfeed"):
            name = setting.meeting(op, self.devices[n].frames[-1].site[:-1])
            self._record(n, name, op)
            ticket = self.network.join(op, name, setting.group(op, n), n, tuple(operands))
            self._woken += ticket.peers if self.network.is_met(ticket) else ()
            self.note(n, op, "join", trips, operands[0], ticket.link)
            return (
                (operands[0] if len(operands) == 1 else tuple(operands), ticket, ZERO, ZERO)
                if opcode in COLLECTIVE_STARTS[1:]
                else ticket
            )
        kind = "send" if opcode in ("send", "outfeed") else "recv"
        line, peers, is_elsewhere = setting.end(op, n) if opcode in opcodes.STARTS else (HOST, (), False)
        data = operands[0] if kind == "send" else arrays.zeros(hlo.payload(self.program, op)) if line is None else None
        if line is not None:
            self._record(n, (kind, line, setting.host_key(op) if line == HOST else None), op)
        if line == HOST:
            data, line = self._with_host(n, op, kind, data), None
        elif is_elsewhere and kind == "recv":
            data = Skipped(op, f"{Op(self.program, op)}, which is on another device")
        ticket = self.network.post(kind, op, line, peers, data)
        self._woken += peers
        self.note(n, op, "elsewhere" if is_elsewhere else kind, trips, data, ticket.link)
        if opcode in opcodes.STARTS:
            return (data, ticket) if hlo.is_old(self.program) else (data, ticket, None)
        return (data, None) if opcode == "infeed" else None

    def _with_host(self, n: int, op: int, kind: str, data: Any) -> Any:
        key = self.setting.host_key(op)
        number = self.network.next_number(HOST, n, key)
        if kind == "recv":
            data = self.setting.from_host(op, n, number)
            self.gaps.update([data] if isinstance(data, Skipped) else [])
            return data
        self.sent_to_host[n, key] = (*self.sent_to_host.get((n, key), ()), data)
        if self.happenings is not None:
            self.setting.to_host(op, n, number, data)
        return data

    def _wait(self, n: int, op: int, value: Any) -> None:
        if self._is_met(value):
            self._end_wait(n, op, value)
        else:
            self._device(n).blocked = op, value
            self.note(n, op, "wait", self.devices[n].frames[-1].trips)

    def _end_wait(self, n: int, op: int, value: Any) -> None:
        opcode, device, old = self.setting.opcodes[op], self._device(n), hlo.is_old(self.program)
        device.blocked, trips = None, device.frames[-1].trips
        if opcode in ("send-done", "recv-done"):
            if type(ticket := element(value, 1)) is not Ticket or f"{ticket.kind}-done" != opcode:
                raise Stop("fails", f"its operand stands for no {opcode[:4]} that was posted")
            data = self._redeemed(n, op, value, trips)[0]
            result = (() if old else None) if opcode == "send-done" else data if old else (data, None)
        else:
            has_context = opcode in ("async-done", "all-gather-done", "collective-permute-done")
            result = self._redeemed(n, op, element(value, 1) if has_context else value, trips)
        self._complete(n, op, result)

    def _redeemed(self, n: int, op: int, value: Any, trips: Trips) -> Any:
        """A value with what each of its tickets stands for."""
        if type(value) is Ticket:
            shares = {peer: self.network.data[value.link, peer] for peer in value.peers}
            result = collectives.outcome(self.setting.evaluator, value.op, n, shares)
            self.note(n, op, "done", trips, result, value.link)
            return result
        if type(value) is not tuple:
            return value
        if len(value) < 2 or type(ticket := value[1]) is not Ticket or ticket.kind == "collective":
            return tuple(self._redeemed(n, op, part, trips) for part in value)
        data = self._received(ticket) if ticket.kind == "recv" and ticket.line is not None else value[0]
        if not self.setting.end(ticket.op, n).is_elsewhere:
            self.note(n, op, "done" if ticket.kind == "send" else "received", trips, data, ticket.link)
        return (data, ZERO, *value[2:])

    def _received(self, ticket: Ticket) -> Any:
        data, shape = self.network.take(ticket), hlo.payload(self.program, ticket.op)
        pairs = list(zip(leaves(data), leaves(wanted := arrays.zeros(shape))))
        if isinstance(data, Skipped) or (
            len(pairs) == len([*leaves(wanted)]) == len([*leaves(data)])
            and all(not is_array(a) or (is_array(b) and (a.shape, a.dtype) == (b.shape, b.dtype)) for a, b in pairs)
        ):
            return data
        self.warnings = (
            *dict.fromkeys((*self.warnings, (ticket.op, f"it expects {shape}, but was sent another shape"))),
        )
        return Skipped(ticket.op, f"{Op(self.program, ticket.op)}, which was sent another shape")

    # How it stands.

    def stalls(self) -> list[Stall]:
        blocked = [n for n, device in enumerate(self.devices) if device.blocked]
        return [self._stall(n, blocked) for n in blocked]

    def _stall(self, n: int, blocked: list[int]) -> Stall:
        device = self.devices[n]
        assert device.blocked
        tickets = [t for t in leaves(device.blocked[1]) if type(t) is Ticket and not self.network.is_met(t)]
        peers = sorted({peer for ticket in tickets for peer in self.network.missing(ticket)})
        verb = {"send": "receive", "recv": "send", "collective": f"reach {Op(self.program, tickets[0].op)}"}[
            tickets[0].kind
        ]
        gone = [peer for peer in peers if not self.devices[peer].frames]
        absent = f"{_devices(gone)} {'has' if len(gone) == 1 else 'have'} finished" * bool(gone)
        on = [blocked.index(peer) for peer in peers if self.devices[peer].blocked]
        return Stall(n, device.blocked[0], device.frames[-1].trips, f"{_devices(peers)} to {verb}", on, absent)

    def still_to_post(self, n: int) -> list[tuple[int, int]]:
        """Pairs of where a device stands, and a move of the same computation that it has yet to make."""
        device = self.devices[n]
        places = [*(frame.caller for frame in device.frames[1:]), device.blocked[0]] if device.blocked else []
        return [
            (at, op)
            for frame, at in reversed(list(zip(device.frames, places)))
            for op in self._unfinished(frame)
            if op != at and self.setting.talks[op] and not self.setting.opcodes[op].endswith("-done")
        ]

    def taken_on_trust(self) -> list[int]:
        return self.setting.skipped_loops()

    def results(self) -> list[Any]:
        return [mapped(lambda leaf: ZERO if type(leaf) is Ticket else leaf, device.result) for device in self.devices]

    def state(self) -> dict[str, Any]:
        names = {
            key: f"channel {key[1]}" if isinstance(key[1], int) else str(key[1] or "the host")
            for key in self.sent_to_host
        }
        return {f"{names[key]} from device {key[0]}": list(self.sent_to_host[key]) for key in sorted(names, key=str)}


def _devices(numbers: Sequence[int]) -> str:
    return f"device{'s' * (len(numbers) > 1)} {listed(numbers)}"
