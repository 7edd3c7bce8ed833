"""XLA's own check for deadlocks, with the order of the text as the schedule. (hlo_verifier.cc)"""

from collections import Counter
from typing import NamedTuple

from tfcompkit.ir import nesting
from tfcompkit.ir.arrays import where
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.tokens.verifier.violation import Violation, violation

# An all-reduce or a reduce-scatter blocks just as well, but XLA walks its reducer and forgets the instruction.
BLOCKING = ("all-gather", "all-to-all", "ragged-all-to-all", "collective-permute", "collective-broadcast")
OTHER = {"send": "recv", "recv": "send"}


class State(NamedTuple):
    open: str = ""  # the kind of transfer that is waiting for its counterparts
    pending: tuple[int, ...] = ()


def check_order(program: Program) -> list[Violation]:
    walk = Walk(program)
    for entry in hlo.entries(program):
        walk.end(nesting.finish(walk.computation(entry, State())))
    return list(walk.faults.values())


class Walk:
    def __init__(self, program: Program) -> None:
        self.program = program
        callees = program.graph.callees
        self.matters = hlo.having(program, *OTHER, *BLOCKING) | (callees.hi > callees.lo)
        self.faults: dict[int, Violation] = {}
        self.known: dict[tuple[int, State], State] = {}

    def computation(self, computation: int, given: State) -> nesting.Nested[State]:
        """The state after a computation. Each `yield` is a recursive call."""
        if (computation, given) in self.known:
            return self.known[computation, given]
        state = given
        members = hlo.members(self.program, computation)
        for op in (members.start + where(self.matters[members.start : members.stop])).tolist():
            callees = hlo.callees(self.program, op)
            if self.is_group(op):
                inner = yield self.computation(callees[0], State())
                if state.open:
                    self.end(inner)
            elif callees:
                for callee in callees:
                    state = yield self.computation(callee, state)
            elif hlo.opcode(self.program, op) in OTHER:
                if not self.is_skipped(op):
                    state = self.transfer(op, state)
            elif state.open:
                waiting = self.pending(state, state.open)[0]
                message = f"it blocks while {Op(self.program, waiting)} still waits for its {OTHER[state.open]}"
                self.fail(op, message, waiting)
        self.known[computation, given] = state
        return state

    def transfer(self, op: int, state: State) -> State:
        program = self.program
        route = hlo.route(program, op)
        if route is None:
            self.fail(op, "it has no route: expected pairs such as {{0,1}} in _xla_send_recv_source_target_pairs")
            return state
        if fault := route_fault(route):
            self.fail(op, f"its route {fault}")
            return state
        kind = hlo.opcode(program, op)
        waiting = self.pending(state, state.open)
        for other in waiting:
            if state.open == kind:
                if fault := route_fault(route + (hlo.route(program, other) or [])):
                    message = f"its route, with that of {Op(program, other)}, which is still waiting, {fault}"
                    self.fail(op, message, other)
            elif hlo.route_text(program, other) == hlo.route_text(program, op):
                rest = tuple(pending for pending in state.pending if pending != other)
                return State(state.open if len(waiting) > 1 else "", rest)
        return State(state.open or kind, state.pending if op in state.pending else (*state.pending, op))

    def end(self, state: State) -> None:
        """What is still pending must pair off by route."""
        if not state.open:
            return
        for kind, other_kind in OTHER.items():
            routes = Counter(hlo.route_text(self.program, other) for other in self.pending(state, other_kind))
            for op in self.pending(state, kind):
                route = hlo.route_text(self.program, op)
                routes[route] -= 1
                if routes[route] < 0:
                    self.fail(op, f"XLA's check, which sees one module only, finds no {other_kind} for {route}")

    def fail(self, op: int, message: str, *others: int) -> None:
        self.faults.setdefault(op, violation(self.program, "order", op, message, *others))

    def pending(self, state: State, kind: str) -> list[int]:
        return [op for op in state.pending if hlo.opcode(self.program, op) == kind]

    def is_skipped(self, op: int) -> bool:
        is_pipelined = "_xla_send_recv_pipeline" in hlo.frontend_attributes(self.program, op)
        return is_pipelined or hlo.is_host_transfer(self.program, op)

    def is_group(self, op: int) -> bool:
        """An async computation with several operations."""
        if hlo.opcode(self.program, op) != "async-start":
            return False
        (callee,) = hlo.callees(self.program, op)
        return len(hlo.members(self.program, callee)) - len(hlo.parameters(self.program, callee)) > 1


def repeated_devices(route: hlo.Route) -> dict[str, int]:
    """The first device that is a "source" twice, and the first that is a "target" twice, if there are such."""
    found: dict[str, int] = {}
    for role, devices in zip(("source", "target"), zip(*route)):
        for device, count in Counter(devices).items():
            if count > 1:
                found.setdefault(role, device)
    return found


def route_fault(route: hlo.Route) -> str | None:
    for role, device in repeated_devices(route).items():
        return f"has device {device} twice as a {role}"
    targets = dict(route)
    for device in targets.keys() - targets.values():  # what no chain from such a device covers is a cycle
        while device in targets:
            device = targets.pop(device)
    return f"has a cycle through device {min(targets)}" if targets else None
