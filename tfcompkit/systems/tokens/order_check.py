"""XLA's own check for deadlocks, with the order of the text as the schedule. (hlo_verifier.cc)"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from tfcompkit.ir import nesting
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.kernel import where
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.tokens.findings import Finding, finding

# An all-reduce or a reduce-scatter blocks just as well, but XLA walks its reducer and forgets the instruction.
BLOCKING = ("all-gather", "all-to-all", "ragged-all-to-all", "collective-permute", "collective-broadcast")
OTHER = {"send": "recv", "recv": "send"}


class State(NamedTuple):
    open: str = ""  # the kind of transfer that is waiting for its counterparts
    pending: tuple[int, ...] = ()


def route_fault(pairs: Sequence[tuple[int, int]]) -> str | None:
    for side, word in enumerate(("source", "target")):
        for device, count in Counter(pair[side] for pair in pairs).items():
            if count > 1:
                return f"has device {device} twice as a {word}"
    targets = dict(pairs)
    for device in targets.keys() - targets.values():  # what no chain from such a device covers is a cycle
        while device in targets:
            device = targets.pop(device)
    return f"has a cycle through device {min(targets)}" if targets else None


class Walk:
    def __init__(self, program: Program) -> None:
        callees, self.program = program.graph.callees, program
        self.matters = hlo.having(program, *OTHER, *BLOCKING) | (callees.hi > callees.lo)
        self.faults: dict[int, Finding] = {}
        self.known: dict[tuple[int, State], State] = {}

    def fail(self, op: int, message: str, *others: int) -> None:
        self.faults.setdefault(op, finding(self.program, "order", op, message, *others))

    def of_kind(self, state: State, kind: str) -> list[int]:
        return [op for op in state.pending if hlo.opcode(self.program, op) == kind]

    def is_skipped(self, op: int) -> bool:
        pipelined = "_xla_send_recv_pipeline" in hlo.frontend_attributes(self.program, op)
        return pipelined or hlo.is_host_transfer(self.program, op)

    def is_group(self, op: int) -> bool:
        """An async computation with several operations."""
        program = self.program
        inside = hlo.members(program, hlo.callees(program, op)[0]) if hlo.opcode(program, op) == "async-start" else ()
        return sum(hlo.opcode(program, inner) != "parameter" for inner in inside) > 1

    def computation(self, computation: int, given: State) -> nesting.Nested[State]:
        if (computation, given) in self.known:
            return self.known[computation, given]
        program, state, members = self.program, given, hlo.members(self.program, computation)
        for op in (members.start + where(self.matters[members.start : members.stop])).tolist():
            if self.is_group(op):
                inner = yield self.computation(hlo.callees(program, op)[0], State())
                self.end(inner if state.open else State())
            elif callees := hlo.callees(program, op):
                for callee in callees:
                    state = yield self.computation(callee, state)
            elif hlo.opcode(program, op) in OTHER:
                state = state if self.is_skipped(op) else self.transfer(op, state)
            elif state.open:
                waiting = self.of_kind(state, state.open)[0]
                self.fail(
                    op, f"it blocks while {Op(program, waiting)} still waits for its {OTHER[state.open]}", waiting
                )
        self.known[computation, given] = state
        return state

    def transfer(self, op: int, state: State) -> State:
        program, kind, route = self.program, hlo.opcode(self.program, op), hlo.route(self.program, op)
        if route is None or route_fault(route):
            missing = "it has no route: expected pairs such as {{0,1}} in _xla_send_recv_source_target_pairs"
            self.fail(op, missing if route is None else f"its route {route_fault(route)}")
            return state
        waiting = self.of_kind(state, state.open)
        for other in waiting:
            if state.open == kind and (fault := route_fault([*route, *(hlo.route(program, other) or ())])):
                self.fail(op, f"its route, with that of {Op(program, other)}, which is still waiting, {fault}", other)
            elif state.open != kind and hlo.route_text(program, other) == hlo.route_text(program, op):
                rest = list(state.pending)
                rest.remove(other)
                return State(state.open * (len(waiting) > 1), tuple(rest))
        return State(state.open or kind, tuple(dict.fromkeys((*state.pending, op))))

    def end(self, state: State) -> None:
        sends, recvs = (self.of_kind(state, kind) if state.open else [] for kind in OTHER)
        for ops, others in ((sends, recvs), (recvs, sends)):
            routes = Counter(hlo.route_text(self.program, other) for other in others)
            for op in ops:
                routes[route := hlo.route_text(self.program, op)] -= 1
                if routes[route] < 0:
                    self.fail(
                        op,
                        "XLA's check, which sees one module only, finds no "
                        f"{OTHER[hlo.opcode(self.program, op)]} for {route}",
                    )


def order_faults(program: Program) -> list[Finding]:
    walk = Walk(program)
    for entry in hlo.entries(program):
        walk.end(nesting.finish(walk.computation(entry, State())))
    return list(walk.faults.values())
