"""TensorFlow's executor as a scheduler sees it: which moves there are, and what each does."""

import re
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from tfcompkit.ir.facts import facts_today, op_table
from tfcompkit.ir.op_types import MERGE
from tfcompkit.ir.program import Program
from tfcompkit.systems.effects import meetings
from tfcompkit.systems.execution import verdicts
from tfcompkit.systems.execution.machine import Change, Happening, Move, Stall
from tfcompkit.systems.execution.options import Options
from tfcompkit.systems.execution.plans import variables
from tfcompkit.systems.execution.tf import buffers, state
from tfcompkit.systems.execution.tf.agenda import Copy, Task
from tfcompkit.systems.execution.tf.launch import Launch
from tfcompkit.systems.execution.tf.rule import Executor
from tfcompkit.systems.execution.tf.stalls import Waiting
from tfcompkit.systems.execution.values import DEAD, Skipped, Stop, digest

SELF_CONTAINED = re.compile(r"Random(?!ShuffleQueue)|TruncatedNormal|Multinomial")  # stateful, but share nothing
LOCAL = "/job:localhost/replica:0/task:0/device:"
UNFINISHED = Skipped(-1, "a run that has not finished")


class TfMachine(Executor):
    def __init__(self, program: Program, options: Options) -> None:
        super().__init__(program, options)
        self.lanes = [lane.removeprefix(LOCAL) or "default device" for lane in self.setting.lanes]
        self._history = 0

    def copy(self) -> Self:
        other = super().copy()
        other.store = self.store.copy()
        other.inbox = self.inbox.copy()
        other.unshared = set()
        self.unshared = set()
        other.takers = self.takers.copy()
        other.agenda = self.agenda.copy()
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
        if gap.op in meetings.collectives(self.program):  # it was taken to have the key of its partners
            return True
        if gap.option != "ops" or SELF_CONTAINED.search(str(gap.name)):
            return False
        op_type = self.program.structure.type_of(gap.op)
        if op_type not in op_table():
            return True
        return facts_today(op_type).stateful and not variables.touched(self.program, gap.op)

    # Moves.

    def moves(self) -> Sequence[Move]:
        return self.agenda.moves

    def moves_of(self, op: int) -> Sequence[Move]:
        return self.agenda.by_op.get(op, ())

    def written(self) -> Move | None:
        return next(iter(self.moves()), None)

    def plain_move(self) -> Move | None:
        return next(filter(self._is_plain, self.moves()), None)

    def _is_plain(self, move: Move) -> bool:
        work: Any = move.context
        return not self.ready.get(work, True)

    def enough(self) -> list[Move]:
        """A move that nothing contends with commutes with all that could come before it."""
        for move in self.moves():
            if self._is_plain(move) or not (self.copies or self._is_contended(move.op)):
                return [move]
        return list(self.moves())

    def _is_contended(self, op: int) -> bool:
        return op in self.setting.contended or self.program.structure.type_of(op) == MERGE

    def do(self, move: Move) -> None:
        work: Any = move.context
        self.steps += 1
        if not self._is_plain(move):
            self._history = hash((self._history, move))
        with np.errstate(all="ignore"):
            if isinstance(work, Copy):
                self._copy_over(work)
            elif self.ready.pop(work):
                self._launch(work, move.choice)
            else:
                self._show(work)
            self._settle()

    def _launch(self, task: Task, choice: int) -> None:
        """An op that uses a queue changes whether those that take from it can go."""
        context, node = task
        call = self.pending(context, node)
        queue = state.taken_from(call) or state.given_to(call)
        takers = tuple(other for other in self.takers.pop(queue, ()) if other != task)
        if takers:
            self.takers[queue] = takers
        self.agenda.withdraw(node, task)
        self._attempt(context, node, self._take_inputs(task), choice)
        for other in self.takers.get(queue, ()):
            self._offer(other)

    def _show(self, task: Task) -> None:
        context, node = task
        self.agenda.withdraw(node, task)
        results = self._attempt(context, node, self._take_inputs(task))
        if results is DEAD:
            self.note(node.device, node.op, "compute", context.trips, DEAD)
        elif results:
            values = tuple(buffers.contents(self.store, data) for data in results)
            is_one = len(values) == 1 or node.type == MERGE
            self.note(node.device, node.op, "compute", context.trips, values[0] if is_one else values)
        elif results is not None or node.blocks:
            self.note(node.device, node.op, "enter" if node.blocks else "done", context.trips)

    def _copy_over(self, copy: Copy) -> None:
        self.agenda.withdraw(copy.users[0], copy)
        launch = Launch(self, self.setting, self.store, copy.users[0], copy.context, {})
        try:
            contents = launch.read(buffers.share(self.store, self.copies.pop(copy)))
        except Stop as stop:
            self._fail(copy.users[0], stop)
        else:
            self._hand_to(copy.context, copy.users, copy.value, contents)
            self._finish(copy.context)

    # How it stands.

    def stalls(self) -> list[Stall]:
        return Waiting(self).stalls()

    def changes(self) -> Iterator[Change]:
        waiting = Waiting(self)
        for place in reversed(verdicts.core(waiting.stalls())):
            yield from waiting.changes(place)

    def sources(self, join: Happening, joins: Sequence[Happening]) -> Sequence[int] | None:
        senders = [other.device for other in joins if "BcastSend" in self.program.structure.type_of(other.op)]
        return [device for device in senders if device != join.device] if senders else None

    def results(self) -> list[Any]:
        """A fetch shares a variable's buffer too, so it shows what that holds when all has run."""
        store = self.store
        if self.returned is None:
            return [UNFINISHED] * len(self.setting.code(self.setting.plans.top).end.operands)
        return [store.peek(x) if buffers.is_reference(x) else buffers.contents(store, x) for x in self.returned]

    def state(self) -> dict[str, Any]:
        return self.store.visible()
