"""TensorFlow's executor: a node runs once in each context, when all its inputs for that context have come.

No op blocks another: a Recv simply is not ready until its tensor has been sent.
"""

from __future__ import annotations

import copy
import re
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from tfcompkit.ir.errors import InputError
from tfcompkit.ir.facts import facts_today, op_table
from tfcompkit.ir.kernel import row
from tfcompkit.ir.op_types import SINK
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.execution import sharing, variables
from tfcompkit.systems.execution.dependencies import BRANCHES, ENTER, EXIT, LOOPS, MERGE, SWITCHES
from tfcompkit.systems.execution.machine import Machine, Move, Options, Stall, Stop, Trouble
from tfcompkit.systems.execution.tf import buffers, kernels, state
from tfcompkit.systems.execution.tf.buffers import Shared, in_a_buffer, is_reference
from tfcompkit.systems.execution.tf.context import Context, Copy
from tfcompkit.systems.execution.tf.setting import Node, Setting
from tfcompkit.systems.execution.tf.state import Call, Handle, Store
from tfcompkit.systems.execution.values import DEAD, Skipped, digest, is_array

Inputs = Mapping[int, Any]
ENDED = -(2**40)  # in place of a node's inputs: its block or loop is over
SELF_CONTAINED = re.compile(r"Random(?!ShuffleQueue)|TruncatedNormal|Multinomial")  # stateful, but share nothing


class TfMachine(Machine):
    def __init__(self, program: Program, options: Options) -> None:
        self.program, self.options, self.setting = program, options, Setting(program, options)
        self.lanes, self.store = [lane or "default device" for lane in self.setting.lanes], Store(self.setting.initial)
        self.inbox: dict[tuple[Context, int], Inputs] = {}  # for nodes that lack some input, or that are moves
        self.ready: dict[tuple[Context, int], None] = {}
        self.copies: dict[Copy, Any] = {}  # variables' buffers that are yet to be copied to another device
        self.busy: dict[Context, int] = {}  # per scope: its nodes that are ready or running, and Enters still to come
        self.notes: dict[tuple[Context, Hashable], Any] = {}  # per scope: loop constants, exits, and what was returned
        self.returned: Sequence[Any] | None = None
        self.gaps = set()
        self._history = 0
        self._quiet: list[tuple[Context, int, Inputs]] = []
        with np.errstate(all="ignore"):
            self._open(Context(self.setting.plans.top), self.setting.arguments())
            self._settle()

    def copy(self) -> Self:
        other = copy.copy(self)
        other.inbox, other.ready, other.busy, other.notes = (
            self.inbox.copy(),
            self.ready.copy(),
            self.busy.copy(),
            self.notes.copy(),
        )
        other.copies = self.copies.copy()
        other.store, other._quiet = self.store.copy(), []
        other.happenings = None if self.happenings is None else list(self.happenings)
        return other

    def key(self) -> Hashable:
        parts = self.inbox, self.copies, self.busy, self.notes, self.store.cells, self.returned
        return digest(parts), frozenset(self.troubles)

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

    def _meet(self, values: Iterable[Any]) -> None:
        self.gaps.update(data for data in values if type(data) is Skipped)

    # What can be done.

    def _call(self, context: Context, node: int) -> Call:
        found, inputs = self.setting.nodes[node], self.inbox[context, node]
        place = tuple(trip for _, trip in context.trips)
        return Call(found.op, found.name, found.attributes, [inputs.get(value) for value in found.operands], place)

    def _live_inputs(self, context: Context, node: int) -> list[int]:
        inputs = self.inbox[context, node]
        return [k for k, value in enumerate(self.setting.nodes[node].operands) if inputs.get(value, DEAD) is not DEAD]

    def _admitted(self) -> list[tuple[Context, int]]:
        """What is ready, in the order of the text. A loop runs at most `parallel_iterations` trips side by side."""
        if len(self.ready) <= 1:
            return list(self.ready)
        oldest: dict[Context, int] = {}
        admitted = []
        for context, node in sorted(self.ready, key=lambda key: [*key[0].place(), key[1]]):
            leads = {trip: trip.turn - oldest.setdefault(trip.scope, trip.turn) for trip in context.frames()}
            if all(lead < self._parallel_trips(trip) for trip, lead in leads.items()):
                admitted.append((context, node))
        return admitted

    def _parallel_trips(self, trip: Context) -> int:
        return max(self.setting.nodes[trip.node].attributes.get("parallel_iterations", 10), 1)

    def moves(self) -> list[Move]:
        users = {pending: self.setting.nodes[pending.users[0]] for pending in self.copies}
        found = [Move(user.device, user.op, pending) for pending, user in users.items()]
        for context, node in self._admitted():
            known = self.setting.nodes[node]
            choices = (
                self._live_inputs(context, node)
                if known.type == MERGE
                else [0] * self.store.is_possible(self._call(context, node))
            )
            found += [Move(known.device, known.op, (context, node), choice) for choice in choices]
        return found

    def written(self) -> Move | None:
        return next(iter(self.moves()), None)

    def enough(self) -> list[Move]:
        """A move that nothing contends with commutes with all that could come before it."""
        moves, contended = self.moves(), self.setting.contended
        alone = [m for m in moves if m.op not in contended and self.program.structure.type_of(m.op) != MERGE]
        return moves if self.copies else alone[:1] or moves

    def do(self, move: Move) -> None:
        assert isinstance(move.context, tuple)
        self.steps += 1
        self._history = hash((self._history, move))
        with np.errstate(all="ignore"):
            if isinstance(move.context, Copy):
                self._copy_over(move.context)
            else:
                del self.ready[move.context]
                self._guarded(move.context[0], move.context[1], self.inbox[move.context], move.choice)
            self._settle()

    def _settle(self) -> None:
        while self._quiet:
            self._guarded(*self._quiet.pop(), None)

    def _guarded(self, context: Context, node: int, inputs: Inputs, choice: int | None) -> None:
        """An op that fails gives nothing, and what does not depend on it goes on."""
        try:
            self.spend()
            self._run(context, node, inputs, choice)
        except Stop as stop:
            self._fail(self.setting.nodes[node], stop)

    def _fail(self, known: Node, stop: Stop) -> None:
        self.troubles += (Trouble(stop.verdict, known.op, stop.message, known.device, stop.gap),)
        if self.work > self.options.max_steps:
            self._quiet, self.ready, self.copies = [], {}, {}

    # Passing values on.

    def _open(self, context: Context, given: Inputs) -> None:
        code = self.setting.code(context.block)
        self.busy[context] = 1
        for node in code.starters:
            self._arrive(context, node, {})
        self._meet(given[value] for value in code.outer)
        for value in code.outer:
            self._deliver(context, value, given[value])
        self._release(context)

    def _deliver(self, context: Context, wait: int, data: Any) -> None:
        users = self.setting.code(context.block).users.get(wait, [])
        if in_a_buffer(data):
            users = self._send_afar(context, wait, data, users)
        self._hand(context, wait, data, users)

    def _hand(self, context: Context, wait: int, data: Any, users: Sequence[int]) -> None:
        for node in users:
            self._arrive(context, node, {**self.inbox.get((context, node), {}), wait: data})

    def _send_afar(self, context: Context, value: int, data: Any, users: list[int]) -> list[int]:
        """Each device that cannot reach a variable's buffer gets one copy, made at any time. Gives the other users."""
        home = sharing.homes(self.program).get((data.variable if type(data) is Shared else data).name, "")
        by_device: dict[str, list[int]] = {}
        for node in users:
            known = self.setting.nodes[node]
            device = sharing.device_of(self.program, known.op)
            is_far = sharing.are_apart(home, device) and (type(data) is Shared or value in self._read_by(known))
            by_device.setdefault(device if is_far else "", []).append(node)
        near = by_device.pop("", [])
        for far in by_device.values():
            self.copies[Copy(context, value, tuple(far))] = data
            self.busy[context.scope] += 1
        return near

    def _copy_over(self, pending: Copy) -> None:
        data, known = self.copies.pop(pending), self.setting.nodes[pending.users[0]]
        try:
            shared = data if type(data) is Shared else buffers.share(self.store, data)
        except Stop as stop:
            return self._fail(known, stop)
        self._hand(pending.context, pending.value, self._read(pending.context, known, shared), pending.users)
        return self._release(pending.context)

    def _arrive(self, context: Context, node: int, inputs: Inputs) -> None:
        known, key = self.setting.nodes[node], (context, node)
        self.inbox[key] = inputs
        if known.type == MERGE:
            return self._arrive_at_merge(context, node, inputs)
        if len(inputs) == known.waits:
            self.busy[context.scope] += 1
            reads = self._reaches_a_buffer(known, inputs)
            is_live = all(data is not DEAD for data in inputs.values()) or state.SEND.fullmatch(known.name)
            if is_live and (known.is_stateful or (reads and node != self.setting.code(context.block).plan.end)):
                self.ready[key] = None
            else:
                self._quiet.append((context, node, self.inbox.pop(key)))
        return None

    def _reaches_a_buffer(self, known: Node, inputs: Inputs) -> bool:
        if not any(in_a_buffer(data) for data in inputs.values()):
            return False
        operands = [inputs.get(value) for value in known.operands]
        if any(map(is_reference, operands)) and variables.touched(self.program, known.op):
            return True
        return any(type(operands[place]) is Shared for place in sharing.looked_at(self.program, known.op))

    def _arrive_at_merge(self, context: Context, node: int, inputs: Inputs) -> None:
        """A Merge runs once, with the first live input. Where two may be live, which is first is a move."""
        known, key = self.setting.nodes[node], (context, node)
        data = {*known.operands}
        is_head, arrived = self.setting.plans.is_loop_head(node), data & inputs.keys()
        if (
            key in self.ready
            or (context, ("merged", node)) in self.notes
            or len(inputs) - len(arrived) < known.waits - len(data)
        ):
            return
        live = self._live_inputs(context, node)
        if live or arrived == data or (is_head and arrived):
            self.busy[context.scope] += 1
            if live and self.setting.is_racy_merge(node) and (len(live) > 1 or arrived != data):
                self.ready[key] = None
            else:
                self.notes[context, ("merged", node)] = True
                self._quiet.append((context, node, inputs))

    def _give(self, context: Context, node: int, results: Sequence[Any], is_dead: bool = False) -> None:
        known = self.setting.nodes[node]
        self._meet(results)
        for value, data in zip(known.results, [DEAD] * len(known.results) if is_dead else results):
            self._deliver(context, value, data)
        self._deliver(context, -node - 1, DEAD if is_dead else None)

    def _release(self, context: Context) -> None:
        """A node of this context is over. If it was its scope's last, the loop or the block is over too."""
        scope = context.scope
        self.busy[scope] -= 1
        if self.busy[scope] == 0:
            del self.busy[scope]
            self._quiet.append(
                (scope, scope.node if scope.outer else self.setting.code(scope.block).plan.end, {ENDED: True})
            )

    # Running a node.

    def _run(self, context: Context, node: int, inputs: Inputs, choice: int | None) -> None:
        if ENDED in inputs:
            return self._end(context)
        known, plan = self.setting.nodes[node], self.setting.code(context.block).plan
        is_dead, operands = (
            any(data is DEAD for data in inputs.values()),
            [inputs.get(value, DEAD) for value in known.operands],
        )
        if choice is not None:
            del self.inbox[context, node]
        if node == plan.end:
            self.notes[context, "returned"] = tuple(inputs[value] for value in plan.returned)
        elif known.type == MERGE:
            live = [k for k, data in enumerate(operands) if data is not DEAD] if choice is None else [choice]
            self.notes[context, ("merged", node)] = True
            operands = self._looked_up(context, known, operands)
            if choice is not None:
                taken = buffers.contents(self.store, operands[choice])
                self.note(known.device, known.op, "read", context.trips, taken, f"input {choice}")
            self._give(context, node, [operands[live[0]], np.int32(live[0])] if live else [], not live)
        elif known.type in (ENTER, EXIT, SINK):
            data = DEAD if is_dead else self._looked_up(context, known, operands)[-1]
            self._cross(context, node, data)
        elif is_dead and not (known.is_stateful and choice is not None) and known.name != "ControlTrigger":
            self._give(context, node, [], is_dead=True)
        elif known.blocks:
            return self._enter(context, node, self._looked_up(context, known, operands), inputs)
        else:
            self._compute(context, node, [DEAD] if is_dead else self._looked_up(context, known, operands))
        return self._release(context)

    def _looked_up(self, context: Context, known: Node, operands: list[Any]) -> list[Any]:
        """An op that is given a reference where it wants a tensor gets the variable's buffer. Those whose elements it
        looks at are read now."""
        if not any(in_a_buffer(data) for data in operands):
            return operands
        found, read = list(operands), self._read_by(known)
        for place, (value, data) in enumerate(zip(known.operands, operands)):
            if value in read and is_reference(data) and place not in variables.written_references(known.type):
                found[place] = buffers.share(self.store, data)
        for place in sharing.looked_at(self.program, known.op):
            if type(found[place]) is Shared:
                self._read(context, known, found[place])
        return found

    def _read_by(self, known: Node) -> list[int]:
        return [value for value, writes in variables.touched(self.program, known.op) if not writes]

    def _read(self, context: Context, known: Node, shared: Shared) -> Any:
        value = buffers.contents(self.store, shared)
        self._meet([value])
        self.note(known.device, known.op, "read", context.trips, value, shared.variable.name)
        return value

    def _compute(self, context: Context, node: int, operands: list[Any]) -> None:
        known = self.setting.nodes[node]
        if known.type in SWITCHES:
            taken = self._chosen(operands[1], len(known.results), by_truth=False)
            return self._give(context, node, [operands[0] if k == taken else DEAD for k in range(len(known.results))])
        given, operands = operands, [buffers.contents(self.store, data) for data in operands]
        updates = any(map(is_reference, operands)) and variables.touched(self.program, known.op)
        if not known.is_stateful and not updates:
            results = self.setting.compute(known, operands)
            if any(type(data) is Shared for data in given) and known.name not in self.options.ops:
                results = buffers.forwarded(self.program, known, given, operands, results)
            return self._give(context, node, results)
        if known.name in self.options.ops or not state.is_stateful(known.name):
            return self._give(context, node, self._with_variables(context, known, operands))
        call = Call(known.op, known.name, known.attributes, operands, tuple(trip for _, trip in context.trips))
        try:
            old = self.store.peek(operands[0]) if known.name == "Assign" else None
            results, kind, value, link = self.store.do(call, len(known.results))
        except IndexError:  # a GraphDef's main graph may leave inputs out
            raise Stop("fails", "it has too few operands") from None
        except (ValueError, TypeError) as error:
            if isinstance(error, InputError):
                raise
            raise Stop("fails", f"its operands do not fit its variable: {error}") from None
        if known.name == "Assign":
            buffers.note_assign(self.store, operands[0], old, sharing.may_replace_buffer(self.program, known.op))
        self._meet([*operands, value])
        self.note(known.device, known.op, kind, context.trips, value, link)
        typed = [
            self.setting.cast(data, v) if is_array(data) and kind == "received" else data
            for data, v in zip(results, known.results)
        ]
        return self._give(context, node, typed, is_dead=value is DEAD)

    def _with_variables(self, context: Context, known: Node, operands: Sequence[Any]) -> Sequence[Any]:
        """An op with no semantics of ours gets its variables' values. What it may have written is no longer known."""
        values = [self.store.read(data) if type(data) is Handle else data for data in operands]
        results = self.setting.compute(known, values)
        self._meet([*values, *results])
        written = {value for value, writes in variables.touched(self.program, known.op) if writes}
        for value, data in zip(known.operands, operands):
            if type(data) is Handle:
                if value in written:
                    self.store.cells["variable", data.name] = Skipped(
                        known.op, f"what {Op(self.program, known.op)} wrote"
                    )
                self.note(
                    known.device,
                    known.op,
                    "write" if value in written else "read",
                    context.trips,
                    self.store.peek(data),
                    data.name,
                )
        updated = [data for value, data in zip(known.operands, operands) if value in written and is_reference(data)]
        if updated and known.results and variables.is_reference(self.program, known.results[0]):
            return [updated[0], *results[1:]]
        return results

    def _chosen(self, selector: Any, count: int, by_truth: bool) -> int:
        """An index out of range takes the last. By truth, a scalar that is not zero takes the first, as does any other
        tensor that is not empty."""
        selector = buffers.contents(self.store, selector)
        if isinstance(selector, Skipped):
            raise Stop("unknown", f"which way it goes depends on {selector.reason}", selector)
        if by_truth:
            return int(not kernels.is_true(selector))
        if selector.ndim:
            raise Stop("fails", f"its selector has the shape {list(selector.shape)}: expected a scalar")
        index = int(selector.item())
        return index if 0 <= index < count else count - 1

    # Functions and regions.

    def _enter(self, context: Context, node: int, operands: Sequence[Any], inputs: Inputs) -> None:
        known, turn = self.setting.nodes[node], 0
        if known.type in BRANCHES:
            turn, operands = self._chosen(operands[0], len(known.blocks), "If" in known.type), operands[1:]
        elif len(known.blocks) > 1 and known.type not in LOOPS:
            raise Op(self.program, known.op).error(
                f"{Op(self.program, known.op)} cannot be run: tfcompkit does not know {known.name}"
            )
        self.notes[context, ("given", node)] = dict(inputs)
        self._run_block(context, node, turn, operands)

    def _run_block(self, context: Context, node: int, turn: int, operands: Sequence[Any]) -> None:
        known = self.setting.nodes[node]
        if (node, turn) not in context.inner:
            trips = (*context.trips, (known.op, turn // 2 + 1)) if known.type in LOOPS else context.trips
            context.inner[node, turn] = Context(
                known.blocks[turn % len(known.blocks)], context, node, turn, None, trips
            )
        inner = context.inner[node, turn]
        self.notes[inner, "operands"] = tuple(operands)
        arguments = row(self.program.structure.arguments, inner.block).tolist()
        if len(arguments) > len(operands):
            raise Stop("fails", f"it passes {len(operands)} operands to a block that takes {len(arguments)}")
        self._open(inner, {**self.notes[context, ("given", node)], **dict(zip(arguments, operands))})

    def _end(self, scope: Context) -> None:
        if scope.frame is not None:
            return self._end_loop(scope)
        results, operands = self.notes.pop((scope, "returned"), None), self.notes.pop((scope, "operands"), ())
        if results is None:
            raise Stop("fails", "it never gets all the values that it must return")
        if scope.outer is None:
            self.returned = results
            return None
        outer, node, known = scope.outer, scope.node, self.setting.nodes[scope.node]
        if known.type in LOOPS:
            if scope.turn % 2:
                return self._run_block(outer, node, scope.turn + 1, results)
            if not self._chosen(results[0], 2, by_truth=True):
                return self._run_block(outer, node, scope.turn + 1, results[1:] or operands)
            results = results[1:] or operands
        del self.notes[outer, ("given", node)]
        self._give(outer, node, results)
        return self._release(outer)

    # Loops of the old kind.

    def _trip(self, outer: Context, frame: str, number: int, enter: int) -> Context:
        if (frame, number) not in outer.inner:
            first = outer.inner.get((frame, 0))
            node = first.node if first else enter
            outer.inner[frame, number] = Context(
                outer.block, outer, node, number, frame, (*outer.trips, (node, number + 1))
            )
        return outer.inner[frame, number]

    def _cross(self, context: Context, node: int, data: Any) -> None:
        known, scope = self.setting.nodes[node], context.scope
        if known.type == ENTER:
            return self._enter_loop(context, node, data)
        if context.outer is None or context.frame is None:
            raise Stop("fails", "it is not inside a loop")
        if known.type == EXIT:
            exits = self.notes[scope, "exits"]
            self.notes[scope, "exits"] = {**exits, node: exits.get(node, False) or data is not DEAD}
            return None if data is DEAD else self._give(context.outer, node, [data])
        if data is not DEAD:
            later = self._trip(context.outer, context.frame, context.turn + 1, node)
            if self.notes[scope, "trips"] == later.turn:
                self.notes[scope, "trips"] += 1
                for enter, constant in self.notes[scope, "constants"].items():
                    self._give(later, enter, [constant], constant is DEAD)
            source = int(self.program.structure.definer[known.operands[0]])
            self._give(later, source, [data, None])
        return None

    def _enter_loop(self, context: Context, node: int, data: Any) -> None:
        attributes = self.setting.nodes[node].attributes
        frame = attributes.get("frame_name", "")
        scope = self._trip(context, frame, 0, node)
        if scope not in self.busy:
            self.busy[scope], self.busy[context.scope] = (
                self.setting.code(context.block).enters[frame],
                self.busy[context.scope] + 1,
            )
            self.notes |= {(scope, "trips"): 1, (scope, "constants"): {}, (scope, "exits"): {}}
        if attributes.get("is_constant"):
            self.notes[scope, "constants"] = {**self.notes[scope, "constants"], node: data}
        for number in range(self.notes[scope, "trips"] if attributes.get("is_constant") else 1):
            self._give(self._trip(context, frame, number, node), node, [data], data is DEAD)
        self._release(scope)

    def _end_loop(self, scope: Context) -> None:
        """An Exit that never had a live value now gives a dead one."""
        assert scope.outer
        for node, was_live in self.notes.pop((scope, "exits")).items():
            if not was_live:
                self._give(scope.outer, node, [], is_dead=True)
        del self.notes[scope, "trips"], self.notes[scope, "constants"]
        self._release(scope.outer)

    # How it stands.

    def stalls(self) -> list[Stall]:
        waiting = [key for key in self.ready if not self.store.is_possible(self._call(*key))]
        return [self._stall(context, node, [other for _, other in waiting]) for context, node in waiting]

    def _stall(self, context: Context, node: int, waiting: list[int]) -> Stall:
        known, call = self.setting.nodes[node], self._call(context, node)
        is_recv, name = bool(state.RECV.fullmatch(known.name)), known.attributes.get("tensor_name", "")
        givers = [op for op in self.program.ops if (state.SEND if is_recv else state.ENQUEUE).fullmatch(op.type[3:])]
        givers = [op for op in givers if not is_recv or op.attrs.get("tensor_name", "") == name]
        above = {other for op in givers for other in self._ancestors(op.index)}
        on = [place for place, other in enumerate(waiting) if other in above]
        what = (
            f"a Send of {name!r}"
            if is_recv
            else f"a batch on embedding queue {(self.store.awaited(call) or (0, 0))[1]}"
        )
        absent = (
            "" if on else f"{givers[0]} does not run, or has run already" if givers else "there is none in the program"
        )
        return Stall(known.device, known.op, context.trips, what, on, absent)

    def _ancestors(self, op: int) -> Iterator[int]:
        """The nodes that an op waits for, in its own block and those around it."""
        structure, plans, seen = self.program.structure, self.setting.plans, set[int]()
        pending = [structure.node(op)]
        while pending:
            if (node := pending.pop()) not in seen and node in self.setting.nodes:
                seen.add(node)
                plan = plans.plan(structure.ops.block[node])
                pending += [
                    *plans.sources(node, plan.inputs[node]),
                    *plan.after[node],
                    structure.node(structure.parent[node]),
                ]
                yield node

    def results(self) -> list[Any]:
        unfinished = [Skipped(-1, "a run that has not finished")] * len(
            self.setting.code(self.setting.plans.top).plan.returned
        )
        found = unfinished if self.returned is None else self.returned
        # A fetch shares the buffer too, so it shows what the variable holds when all has run.
        return [self.store.peek(data) if is_reference(data) else buffers.contents(self.store, data) for data in found]

    def state(self) -> dict[str, Any]:
        return self.store.visible()
