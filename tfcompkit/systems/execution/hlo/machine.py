"""HLO on simulated devices: which moves there are, and what each does.

A compiler puts each computation in one order, which holds for every device that runs it and for every trip of a loop.
A scheduled module has it in its text. For any other, the first device to get somewhere picks for all.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

import numpy as np

from tfcompkit.explain.why import listed
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo import opcodes
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.execution.hlo import callbacks
from tfcompkit.systems.execution.hlo.changes import changes
from tfcompkit.systems.execution.hlo.device import Blocked, Device, Frame, Site
from tfcompkit.systems.execution.hlo.evaluator import CONTEXT, branch_taken
from tfcompkit.systems.execution.hlo.host import TRANSFERS
from tfcompkit.systems.execution.hlo.needs import DONES, calls_back
from tfcompkit.systems.execution.hlo.rule import Network, Ticket
from tfcompkit.systems.execution.hlo.setting import Setting
from tfcompkit.systems.execution.hlo.topology import COLLECTIVE_STARTS
from tfcompkit.systems.execution.hlo.transfers import Endpoint
from tfcompkit.systems.execution.machine import Change, Happening, Machine, Move, Stall, Trouble
from tfcompkit.systems.execution.options import Options
from tfcompkit.systems.execution.values import Skipped, Stop, known, mapped

WAITS = (*DONES, "async-done")


class HloMachine(Machine):
    def __init__(self, program: Program, options: Options) -> None:
        super().__init__(program, options)
        self.setting = setting = Setting(program, options)
        numbers = range(setting.topology.count)
        self.lanes = [f"device {n}" for n in numbers]
        self.devices = [Device(setting) for _ in numbers]
        self.network = Network(options.capacity)
        self._orders: dict[Site, tuple[int, ...]] = {}  # the instructions that talk, as far as they have been picked
        self._next = 0  # the device whose turn it is
        self._owned = set(numbers)  # the other devices are shared with a copy
        self.troubles = list(setting.faults())
        if self.troubles:
            return
        self.warnings = tuple(setting.cautions())
        arguments = [setting.arguments(n) for n in numbers]
        self.gaps.update(setting.gaps(arguments))
        for n in numbers:
            with self._acting(n, setting.topology.entry(n)) as device:
                device.call(setting.topology.entry(n), arguments[n], -1, 0, ())

    # What a move does.

    def do(self, move: Move) -> None:
        self.steps += 1
        self._next = move.device + 1
        with self._acting(move.device, move.op) as device:
            endpoint = self._endpoint(move.device)
            self._begin(move.op, device, endpoint)
        for peer in endpoint.woken:
            blocked = self.devices[peer].blocked
            if blocked and not self.network.unmet(blocked.value):
                with self._acting(peer, blocked.op) as device:
                    self._wait(blocked.op, blocked.value, device, self._endpoint(peer))

    def _begin(self, op: int, device: Device, endpoint: Endpoint) -> None:
        frame = device.frames[-1]
        frame.ready.remove(op)
        operands = frame.operands(op)
        opcode = self.setting.opcodes[op]
        if not self.setting.talks[op]:
            value = self.setting.evaluator.action(op)(*operands)
            self.note(endpoint.device, op, "compute", frame.trips, value)
            device.complete(op, value)
            return
        self._keep_order(endpoint.device, frame, op)
        if opcode in (*TRANSFERS, *COLLECTIVE_STARTS):
            device.complete(op, endpoint.post(op, operands))
        elif callbacks.is_callback(self.program, op):
            device.complete(op, endpoint.call_back(op, operands))
        elif opcode in WAITS:
            self._wait(op, operands[0], device, endpoint)
        elif opcode == "async-start" and self.setting.posts_all(op):
            device.complete(op, endpoint.post_all(op, operands))
        elif opcode in opcodes.CONTROL_FLOW:
            self._enter(op, operands, device, endpoint.device)
        else:  # a collective that is its own start and done
            self._wait(op, endpoint.post(op, operands), device, endpoint)

    def _wait(self, op: int, value: Any, device: Device, endpoint: Endpoint) -> None:
        if self.network.unmet(value):
            device.blocked = Blocked(op, value)
            self.note(endpoint.device, op, "wait", endpoint.frame.trips)
        else:
            device.blocked = None
            device.complete(op, endpoint.finish(op, value))

    def _enter(self, op: int, operands: Sequence[Any], device: Device, n: int) -> None:
        callees = hlo.callees(self.program, op)
        trips = device.frames[-1].trips
        place = len(callees) - 1  # for a while, its condition
        if self.setting.opcodes[op] == "conditional":
            place = branch_taken(self.decide(n, op, operands[0], device.frames[-1]), len(callees))
            operands = [operands[place + 1]]
        self.note(n, op, "enter", trips)
        if self.setting.opcodes[op] == "while":
            device.call(callees[place], operands, op, 0, (*trips, (op, 1)))
        else:
            device.call(callees[place], operands, op, place, trips)

    def decide(self, device: int, op: int, selector: Any, frame: Frame) -> Any:
        """What a branch or a loop that talks goes by."""
        return known(selector)

    def _endpoint(self, n: int) -> Endpoint:
        return Endpoint(self, self.setting, self.network, n, self.devices[n].frames[-1])

    @contextmanager
    def _acting(self, n: int, op: int) -> Iterator[Device]:
        """Gives a device to change. If it cannot go on, the others still do."""
        if n not in self._owned:
            self.devices[n] = self.devices[n].copy()
            self._owned.add(n)
        device = self.devices[n]
        device.known_key = None
        device.at = op
        device.decide = partial(self.decide, n)
        self.setting.evaluator.device = n
        self.setting.evaluator.spend = self.spend
        try:
            with np.errstate(all="ignore"):
                yield device
        except Stop as stop:
            self.troubles.append(Trouble(stop.verdict, device.at, stop.message, n, stop.gap))
            self.devices[n] = Device(self.setting)

    # Which moves there are.

    def moves(self) -> list[Move]:
        return [move for n in range(len(self.devices)) for move in self._moves_of(n)]

    def written(self) -> Move | None:
        """The devices take turns."""
        for n in range(self._next, self._next + len(self.devices)):
            if moves := self._moves_of(n % len(self.devices)):
                return moves[0]
        return None

    def _moves_of(self, n: int) -> list[Move]:
        device = self.devices[n]
        if device.blocked or not device.frames:
            return []
        frame = device.frames[-1]
        ready = frame.ready
        order = self._orders.get(frame.site, ())
        if self.setting.topology.is_scheduled(n):
            ready = ready[:1]
        elif frame.talked < len(order):
            ready = [op for op in ready if op == order[frame.talked] or not self.setting.talks[op]]
        return [Move(n, op) for op in ready]

    def _keep_order(self, n: int, frame: Frame, op: int) -> None:
        if self._runs_once(frame) or self.setting.topology.is_scheduled(n):
            return
        order = self._orders.get(frame.site, ())
        if frame.talked == len(order):
            self._orders[frame.site] = (*order, op)
        frame.talked += 1

    def _runs_once(self, frame: Frame) -> bool:
        """Whether no other device or trip has to keep to the order that is picked here."""
        return not frame.trips and (self.setting.topology.is_group or len(self.devices) == 1)

    # For a search.

    def enough(self) -> list[Move]:
        """The orders alone decide the outcome, and not who picks them, so one device's moves are enough. Of those, one
        that can neither block nor post is enough by itself: whatever could be done without it can be done after it."""
        choices = []
        for moves in filter(None, map(self._moves_of, range(len(self.devices)))):
            for move in moves:
                if len(moves) == 1 or self._is_harmless(move):
                    return [move]
            choices.append(moves)
        fewest = min(choices, key=len, default=[])
        unseen = [move for move in fewest if not calls_back(self.program)[move.op]]
        return unseen[:1] if unseen and self._is_in_step() else fewest

    def _is_harmless(self, move: Move) -> bool:
        frame = self.devices[move.device].frames[-1]
        if self.setting.opcodes[move.op] in WAITS and self._runs_once(frame):
            return not self.network.unmet(frame.operands(move.op)[0])
        return not self.setting.talks[move.op]

    def _is_in_step(self) -> bool:
        """Whether all devices go through the same collectives and no transfer, which they then do in any order."""
        if self.setting.is_in_step is None:
            trial = self.as_written()
            posts = Counter((line, order) for (_, line), order in trial.network.history.items())
            self.setting.is_in_step = trial.verdict() == "runs" and set(posts.values()) <= {len(self.devices)}
        return self.setting.is_in_step

    def copy(self) -> Self:
        other = super().copy()
        other.devices = self.devices.copy()
        other.network = self.network.copy()
        other._orders = self._orders.copy()
        other._owned = set()
        self._owned = set()
        return other

    def key(self) -> Hashable:
        devices = tuple(device.key() for device in self.devices)
        return devices, self.network.key(), frozenset(self.troubles), frozenset(self._binding_orders())

    def _binding_orders(self) -> Iterator[tuple[Site, tuple[int, ...]]]:
        """What was picked, as far as some device may still have to follow it."""
        running = [device.frames[0] for device in self.devices if device.frames]
        to_come = {op for top in running for op in top.unfinished()} if self._orders else set()
        for site, order in self._orders.items():
            if len(site) == 1:
                yield site, order[min((top.talked for top in running), default=len(order)) :]
            elif site[0] in to_come:
                yield site, order

    def history(self) -> Hashable:
        """Values depend on the order only through which send meets which recv."""
        return frozenset(self.network.history.items())

    # How it stands.

    def stalls(self) -> list[Stall]:
        blocked = {n: device.blocked for n, device in enumerate(self.devices) if device.blocked}
        places = {n: place for place, n in enumerate(blocked)}
        found = []
        for n, (op, value) in blocked.items():
            tickets = self.network.unmet(value)
            peers = sorted({peer for ticket in tickets for peer in self.network.missing(ticket)})
            verbs = {"send": "receive", "recv": "send", "collective": f"reach {Op(self.program, tickets[0].op)}"}
            needs = f"{named_devices(peers)} to {verbs[tickets[0].kind]}"
            on = [places[peer] for peer in peers if peer in places]
            gone = [peer for peer in peers if not self.devices[peer].frames]
            absent = f"{named_devices(gone)} {'has' if len(gone) == 1 else 'have'} finished" if gone else ""
            found.append(Stall(n, op, self.devices[n].frames[-1].trips, needs, on, absent))
        return found

    def changes(self) -> Iterator[Change]:
        return changes(self.program, self.devices)

    def sources(self, join: Happening, joins: Sequence[Happening]) -> Sequence[int] | None:
        opcode = self.setting.opcodes[join.op]
        if opcode.startswith("collective-permute"):
            return self.setting.topology.partners(join.op, join.device, 0)
        if opcode == "collective-broadcast":
            return [root for root in self.setting.group(join.op, join.device)[:1] if root != join.device]
        return None

    def hides_state(self, gap: Skipped) -> bool:
        return gap.option == "ops" and bool(hlo.is_opaque(self.program)[gap.op])

    def taken_on_trust(self) -> list[int]:
        return [*self.setting.skipped_loops(), *super().taken_on_trust()]

    def results(self) -> list[Any]:
        return [mapped(lambda leaf: CONTEXT if type(leaf) is Ticket else leaf, one.result) for one in self.devices]

    def state(self) -> dict[str, Any]:
        found = {}
        for device, key in sorted(self.network.sent_to_host, key=str):
            name = f"channel {key}" if isinstance(key, int) else key or "the host"
            found[f"{name} from device {device}"] = list(self.network.sent_to_host[device, key])
        return found


def named_devices(numbers: Sequence[int]) -> str:
    return f"{'devices' if len(numbers) > 1 else 'device'} {listed(numbers)}"
