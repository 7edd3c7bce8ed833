"""TensorFlow's executor as a scheduler sees it: which moves there are, and who waits for whom."""

import re
from collections.abc import Hashable
from typing import Any, Self

import numpy as np

from tfcompkit.ir.facts import facts_today, op_table
from tfcompkit.ir.op_types import MERGE
from tfcompkit.ir.program import Program
from tfcompkit.systems.execution.machine import Move, Stall
from tfcompkit.systems.execution.options import Options
from tfcompkit.systems.execution.plans import variables
from tfcompkit.systems.execution.tf import buffers, state
from tfcompkit.systems.execution.tf.context import Context
from tfcompkit.systems.execution.tf.launch import Launch
from tfcompkit.systems.execution.tf.nodes import Node
from tfcompkit.systems.execution.tf.rule import Copy, Executor, Task, live_inputs
from tfcompkit.systems.execution.values import Skipped, Stop, digest

SELF_CONTAINED = re.compile(r"Random(?!ShuffleQueue)|TruncatedNormal|Multinomial")  # stateful, but share nothing
UNFINISHED = Skipped(-1, "a run that has not finished")


class TfMachine(Executor):
    def __init__(self, program: Program, options: Options) -> None:
        super().__init__(program, options)
        self.lanes = [lane or "default device" for lane in self.setting.lanes]
        self._history = 0

    def copy(self) -> Self:
        other = super().copy()
        other.store = self.store.copy()
        other.inbox = self.inbox.copy()
        other.ready = self.ready.copy()
        other.copies = self.copies.copy()
        other.immediate = self.immediate.copy()
        other.merged = self.merged.copy()
        other.outstanding = self.outstanding.copy()
        other.frames = self.frames.copy()
        other.activations = self.activations.copy()
        return other

    def key(self) -> Hashable:
        parts = self.store.cells, self.inbox, self.copies, self.outstanding, self.frames, self.activations
        return digest(parts), digest(self.returned), frozenset(self.merged), frozenset(self.troubles)

    def history(self) -> Hashable:
        """A hash of the moves made. A search makes them in two orders only if they contend."""
        return self._history

    def hides_state(self, gap: Skipped) -> bool:
        if gap.option != "ops" or SELF_CONTAINED.search(str(gap.name)):
            return False
        op_type = self.program.structure.type_of(gap.op)
        if op_type not in op_table():
            return True
        return facts_today(op_type).stateful and not variables.touched(self.program, gap.op)

    # Moves.

    def moves(self) -> list[Move]:
        found = [Move(copy.users[0].device, copy.users[0].op, copy) for copy in self.copies]
        for context, node in self._admitted():
            if node.type == MERGE:
                live = live_inputs(node, self.inbox[context, node])
                found += [Move(node.device, node.op, (context, node), choice) for choice in live]
            elif self.store.is_possible(self._pending(context, node)):
                found.append(Move(node.device, node.op, (context, node)))
        return found

    def _admitted(self) -> list[Task]:
        """What is ready, in the order of the text. A frame runs at most `parallel_iterations` trips side by side."""
        if len(self.ready) <= 1:
            return list(self.ready)
        oldest: dict[Context, int] = {}
        admitted = []
        for context, node in sorted(self.ready, key=lambda task: [*task[0].place(), task[1].row]):
            trips = [trip for trip in context.nesting() if trip.frame is not None]
            for trip in trips:
                oldest.setdefault(trip.scope, trip.turn)
            if all(trip.turn - oldest[trip.scope] < self._parallel_iterations(trip) for trip in trips):
                admitted.append((context, node))
        return admitted

    def _parallel_iterations(self, trip: Context) -> int:
        return max(self.setting.nodes[trip.node].attributes.get("parallel_iterations", 10), 1)

    def _pending(self, context: Context, node: Node) -> state.Call:
        inputs = self.inbox[context, node]
        return node.call([inputs.get(value) for value in node.operands], context.trips)

    def written(self) -> Move | None:
        return next(iter(self.moves()), None)

    def enough(self) -> list[Move]:
        """A move that nothing contends with commutes with all that could come before it."""
        moves = self.moves()
        if not self.copies:
            for move in moves:
                if move.op not in self.setting.contended and self.program.structure.type_of(move.op) != MERGE:
                    return [move]
        return moves

    def do(self, move: Move) -> None:
        assert isinstance(move.context, tuple)
        self.steps += 1
        self._history = hash((self._history, move))
        with np.errstate(all="ignore"):
            if isinstance(move.context, Copy):
                self._copy_over(move.context)
            else:
                context, node = move.context
                del self.ready[context, node]
                self._attempt(context, node, self.inbox.pop((context, node)), move.choice)
            self._settle()

    def _copy_over(self, copy: Copy) -> None:
        launch = Launch(self, self.setting, self.store, copy.users[0], copy.context.trips, {})
        try:
            contents = launch.read(buffers.share(self.store, self.copies.pop(copy)))
        except Stop as stop:
            self._fail(copy.users[0], stop)
        else:
            self._hand_to(copy.context, copy.users, copy.value, contents)
            self._finish(copy.context)

    # How it stands.

    def stalls(self) -> list[Stall]:
        waiting = [task for task in self.ready if not self.store.is_possible(self._pending(*task))]
        return [self._stall(context, node, waiting) for context, node in waiting]

    def _stall(self, context: Context, node: Node, waiting: list[Task]) -> Stall:
        if state.RECV.fullmatch(node.name):
            name = node.attributes.get("tensor_name", "")
            needs = f"a Send of {name!r}"
            sends = [op for op in self.program.ops if state.SEND.fullmatch(op.type.removeprefix("tf."))]
            givers = [op for op in sends if op.attrs.get("tensor_name", "") == name]
        else:
            needs = f"a batch on embedding queue {state.ordinal(self._pending(context, node))}"
            givers = [op for op in self.program.ops if state.ENQUEUE.fullmatch(op.type.removeprefix("tf."))]
        ancestors = self._ancestors([op.index for op in givers])
        on = [place for place, (_, other) in enumerate(waiting) if other.row in ancestors]
        absent = f"{givers[0]} does not run, or has run already" if givers else "there is none in the program"
        return Stall(node.device, node.op, context.trips, needs, on, "" if on else absent)

    def _ancestors(self, ops: list[int]) -> set[int]:
        """The nodes of some ops, and all that those wait for in their own blocks and the ones around them."""
        structure = self.program.structure
        found = set()
        pending = [structure.node(op) for op in ops]
        while pending:
            node = pending.pop()
            if node not in found and node in self.setting.nodes:
                found.add(node)
                pending += [*self.setting.plans.predecessors(node), structure.node(structure.parent[node])]
        return found

    def results(self) -> list[Any]:
        """A fetch shares a variable's buffer too, so it shows what that holds when all has run."""
        store = self.store
        if self.returned is None:
            return [UNFINISHED] * len(self.setting.code(self.setting.plans.top).end.operands)
        return [store.peek(x) if buffers.is_reference(x) else buffers.contents(store, x) for x in self.returned]

    def state(self) -> dict[str, Any]:
        return self.store.visible()
