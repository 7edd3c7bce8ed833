"""TensorFlow's executor. (executor.cc and propagator_state.cc)

A node runs once in each context, when all its inputs for that context have come. A Merge needs only one that is live.
A Switch gives a dead value on the side that it does not take. A node with a dead input computes nothing, and gives dead
values in turn. No op blocks another: a Recv simply is not ready until its tensor has been sent.

The scheduler picks among the nodes whose order may matter. Those of TensorFlow 1's control flow are moves too, but
plain ones: they are there to be seen, and a search makes them in one order only.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfcompkit.ir.op_types import ENTER, EXIT, LOOPS, MERGE, SINK
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.effects import meetings
from tfcompkit.systems.execution.machine import Machine, Trouble
from tfcompkit.systems.execution.options import Options
from tfcompkit.systems.execution.plans.dependencies import CONDITIONALS, SWITCHES
from tfcompkit.systems.execution.tf import buffers, collectives, state
from tfcompkit.systems.execution.tf.agenda import Agenda, Copy, Task
from tfcompkit.systems.execution.tf.context import Context
from tfcompkit.systems.execution.tf.launch import Launch
from tfcompkit.systems.execution.tf.nodes import Node, control_output
from tfcompkit.systems.execution.tf.setting import CONTROL_FLOW, Setting
from tfcompkit.systems.execution.tf.state import Store
from tfcompkit.systems.execution.values import DEAD, Dead, Skipped, Stop

Inputs = Mapping[int, Any]  # by value, or by `control_output`


class Frame(NamedTuple):
    """A loop of Enter, NextIteration and Exit nodes that is under way."""

    oldest: int  # how many trips are over
    trips: int  # how many have begun
    deferred: Mapping[Node, Any]  # what each NextIteration has for a trip that may not begin yet
    invariants: Mapping[Node, Any]  # what each constant Enter gives to every trip
    exits: Mapping[Node, bool]  # whether each has had a live value


class Activation(NamedTuple):
    """A function or a region that is under way."""

    captured: Inputs  # the inputs of the node that runs it
    operands: tuple[Any, ...]
    returned: tuple[Any, ...] | None = None


class Executor(Machine):
    def __init__(self, program: Program, options: Options) -> None:
        super().__init__(program, options)
        self.setting = Setting(program, options)
        self.store = Store(self.setting.feeds.initial)
        self.inbox: dict[Task, dict[int, Any]] = {}  # what has come so far
        self.unshared: set[Task] = set()  # whose inboxes no copy of this machine has
        self.ready: dict[Task, bool] = {}  # the scheduler picks among these; true if their order may matter
        self.copies: dict[Copy, Any] = {}  # and among these
        self.takers: dict[Hashable, tuple[Task, ...]] = {}  # those of the ready that take from a queue, by queue
        self.agenda = Agenda()
        self.immediate: list[tuple[Context, Node, Inputs | None]] = []  # these need no pick; None ends a scope
        self.merged: set[Task] = set()
        self.outstanding: dict[Context, int] = {}  # its nodes that are ready or running, and the Enters to come
        self.frames: dict[Context, Frame] = {}
        self.activations: dict[Context, Activation] = {}
        self.returned: Sequence[Any] | None = None
        with np.errstate(all="ignore"):
            self._begin(Context(self.setting.plans.top), Activation({}, ()), self.setting.feeds.arguments())
            self._settle()

    # When a node is ready.

    def _arrive(self, context: Context, node: Node, inputs: Inputs) -> None:
        task = context, node
        if task in self.ready:  # a Merge has got another input
            self._offer(task)
        if not self._is_ready(context, node, inputs):
            return
        self.outstanding[context] += 1
        if node.type == MERGE:
            self.merged.add(task)
        matters = self._order_may_matter(node, inputs)
        if not matters and not is_shown(context, node, inputs):
            self.immediate.append((context, node, self._take_inputs(task)))
            return
        self.ready[task] = matters
        if matters and (queue := state.taken_from(self.pending(*task))):
            self.takers[queue] = (*self.takers.get(queue, ()), task)
        self._offer(task)

    def _offer(self, task: Task) -> None:
        _, node = task
        if not self.ready[task]:
            self.agenda.offer(node, task)
        elif node.type == MERGE:
            self.agenda.offer(node, task, live_inputs(node, self.inbox[task]))
        elif self.store.is_possible(self.pending(*task)):
            self.agenda.offer(node, task)
        else:
            self.agenda.withdraw(node, task)

    def pending(self, context: Context, node: Node) -> state.Call:
        inputs = self.inbox[context, node]
        return node.call([inputs.get(value) for value in node.operands], context)

    def _inputs(self, task: Task) -> dict[int, Any]:
        """A node's inbox, to add to."""
        if task not in self.unshared:
            self.inbox[task] = dict(self.inbox.get(task, {}))
            self.unshared.add(task)
        return self.inbox[task]

    def _take_inputs(self, task: Task) -> Inputs:
        self.unshared.discard(task)
        return self.inbox.pop(task)

    def _is_ready(self, context: Context, node: Node, inputs: Inputs) -> bool:
        if node.type != MERGE:
            return len(inputs) == len(node.awaited)
        missing = node.awaited - inputs.keys()
        if (context, node) in self.merged or not missing.issubset(node.operands):  # it waits for its control inputs
            return False
        if node.is_loop_head:  # each trip brings it one input only
            return not missing.issuperset(node.operands)
        return bool(live_inputs(node, inputs)) or not missing

    def _order_may_matter(self, node: Node, inputs: Inputs) -> bool:
        if node.type == MERGE:
            live = live_inputs(node, inputs)
            has_a_choice = len(live) > 1 or (len(live) == 1 and len(inputs) < len(node.awaited))
            return has_a_choice and self.setting.is_racy_merge(node)
        if is_dead(node, inputs):
            return False
        return node.is_stateful or buffers.reaches_a_buffer(self.program, node, inputs)

    # What it does then.

    def _run(self, context: Context, node: Node, inputs: Inputs, choice: int | None) -> Sequence[Any] | Dead | None:
        """Return what it gives, or None if that comes later. `choice` is the input that was picked for a Merge."""
        launch = Launch(self, self.setting, self.store, node, context, inputs)
        results: Sequence[Any] | Dead = DEAD
        if node.is_end:
            if context.frame is not None:
                raise Stop("fails", f"it takes a value from inside the loop {context.frame}, and not from an Exit")
            returned = tuple(inputs[value] for value in node.operands)
            self.activations[context] = self.activations[context]._replace(returned=returned)
        elif node.type in (ENTER, EXIT, SINK):
            data = DEAD if is_dead(node, inputs) else launch.operands()[0]
            {ENTER: self._enter, EXIT: self._exit, SINK: self._next_iteration}[node.type](context, node, data)
            results = forwarded(data)
        elif node.blocks and not is_dead(node, inputs):
            self._call(context, node, inputs, launch.operands())
            return None  # it stays outstanding until its block returns
        elif node.type in meetings.COLLECTIVES and not is_dead(node, inputs) and node.name not in self.options.ops:
            self._join(context, node, [buffers.contents(self.store, data) for data in launch.operands()])
            return None  # or until its group has met
        else:
            results = self._results(launch, choice)
            self._give(context, node, results)
        self._finish(context)
        return results

    def _results(self, launch: Launch, choice: int | None) -> Sequence[Any] | Dead:
        node = launch.node
        if node.type == MERGE:
            live = live_inputs(node, launch.inputs)
            return launch.merge(live, choice) if live else DEAD
        if is_dead(node, launch.inputs):
            return DEAD
        if node.type in SWITCHES:
            data, selector = launch.operands()[:2]
            taken = buffers.index(self.store, selector, len(node.results))
            return [data if output == taken else DEAD for output in range(len(node.results))]
        return launch.compute()

    def _join(self, context: Context, node: Node, operands: Sequence[Any]) -> None:
        """The last member of a collective to start ends it for all."""
        device = meetings.device_named(self.setting.device(context, node))
        member = collectives.member(self.program, context, node, device, operands)
        if member.gap:
            reason = f"the instance key of {Op(self.program, node.op)}, and so on {member.gap.reason}"
            self.gaps.add(Skipped(node.op, reason, member.gap.option, member.gap.name))
        link = member.instance, self.store.cells.get(("met", member.instance), 0)
        self.note(node.device, node.op, "join", context.trips, member.data, link)
        if members := collectives.join(self.store, member):
            self.store.cells["met", member.instance] = link[1] + 1
            collectives.check(self.program, self.store, members)
            for one, result in zip(members, collectives.results(members)):
                self.note(one.node.device, one.node.op, "received", one.context.trips, result, link)
                self._give(one.context, one.node, [result])
                self._finish(one.context)

    def _give(self, context: Context, node: Node, results: Sequence[Any] | Dead) -> None:
        """A node that is dead is so on its control edges too."""
        outputs = [DEAD] * len(node.results) if isinstance(results, Dead) else results
        self.meet(outputs)
        for value, data in zip(node.results, outputs):
            self._deliver(context, value, data)
        self._deliver(context, control_output(node.row), DEAD if results is DEAD else None)

    def _deliver(self, context: Context, value: int, data: Any) -> None:
        users = self.setting.code(context.block).users.get(value, [])
        if buffers.in_a_buffer(data):
            users, elsewhere = buffers.by_device(self.program, value, data, users)
            for far in elsewhere:
                copy = Copy(context, value, tuple(far))
                self.copies[copy] = data
                self.agenda.offer(far[0], copy)
                self.outstanding[context] += 1
        self._hand_to(context, users, value, data)

    def _hand_to(self, context: Context, users: Sequence[Node], value: int, data: Any) -> None:
        for node in users:
            inputs = self._inputs((context, node))
            inputs[value] = data
            self._arrive(context, node, inputs)

    def _finish(self, context: Context) -> None:
        """A node is over. If it was the last of its block or its trip, that may be over too."""
        self.outstanding[context] -= 1
        if self.outstanding[context]:
            return
        if context.frame is not None:
            self._retire_trips(context.scope)
        else:
            del self.outstanding[context]
            opener = self.setting.nodes[context.node] if context.outer else self.setting.code(context.block).end
            self.immediate.append((context, opener, None))

    def _settle(self) -> None:
        while self.immediate:
            self._attempt(*self.immediate.pop())

    def _attempt(self, context: Context, node: Node, inputs: Inputs | None, choice: int | None = None) -> Any:
        """An op that fails gives nothing, and what does not depend on it goes on."""
        try:
            self.spend()
            if inputs is not None:
                return self._run(context, node, inputs, choice)
            if context.frame is not None:
                self._end_frame(context)
            else:
                self._return(context, node)
        except Stop as stop:
            self._fail(node, stop)
        return None

    def _fail(self, node: Node, stop: Stop) -> None:
        self.troubles.append(Trouble(stop.verdict, node.op, stop.message, node.device, stop.gap))
        if self.work > self.options.max_steps:
            self.immediate.clear()
            self.ready.clear()
            self.copies.clear()
            self.takers.clear()
            self.agenda = Agenda()

    # Frames.

    def _enter(self, context: Context, node: Node, data: Any) -> None:
        """The first Enter opens the frame. A constant one gives its value to every trip, any other to the first."""
        enters = self.setting.code(context.block).enters[node.row]
        last = enters[-1]
        scope = context.inside(context.block, last, 0, node.attributes.get("frame_name", ""), (last, 1))
        if scope not in self.frames:
            self.outstanding[scope] = len(enters)
            self.outstanding[context] += 1
            self.frames[scope] = Frame(0, 1, {}, {}, {})
        if node.attributes.get("is_constant"):
            frame = self.frames[scope]
            self.frames[scope] = frame._replace(invariants={**frame.invariants, node: data})
            for turn in range(frame.trips):
                self._give(scope.sibling(turn), node, forwarded(data))
        else:
            self._give(scope, node, forwarded(data))
        self._finish(scope)

    def _next_iteration(self, context: Context, sink: Node, data: Any) -> None:
        """A dead value goes no further, and that is how a loop ends."""
        around(context)
        if data is DEAD:
            return
        source = self.setting.nodes[int(self.program.graph.partner[sink.row])]
        frame = self.frames[context.scope]
        if context.turn + 1 < frame.trips:
            self._give(context.sibling(context.turn + 1), source, [data])
        else:
            self.frames[context.scope] = frame._replace(deferred={**frame.deferred, source: data})
            self._begin_trip(context.scope)

    def _begin_trip(self, scope: Context) -> None:
        """A frame runs at most `parallel_iterations` trips side by side."""
        frame = self.frames[scope]
        most = max(self.setting.nodes[scope.node].attributes.get("parallel_iterations", 10), 1)
        if frame.deferred and frame.trips - frame.oldest < most:
            trip = scope.sibling(frame.trips)
            self.frames[scope] = frame._replace(trips=frame.trips + 1, deferred={})
            self.outstanding[trip] = 0
            for node, data in (*frame.invariants.items(), *frame.deferred.items()):
                self._give(trip, node, forwarded(data))

    def _retire_trips(self, scope: Context) -> None:
        """A trip is over once it has nothing outstanding, and the one before it is over."""
        frame = self.frames[scope]
        while frame.oldest < frame.trips and not self.outstanding[scope.sibling(frame.oldest)]:
            del self.outstanding[scope.sibling(frame.oldest)]
            self.frames[scope] = frame._replace(oldest=frame.oldest + 1)
            self._begin_trip(scope)
            frame = self.frames[scope]
        if frame.oldest == frame.trips:
            self.immediate.append((scope, self.setting.nodes[scope.node], None))

    def _exit(self, context: Context, node: Node, data: Any) -> None:
        """An Exit gets a dead value in every trip but the last, and holds those back."""
        outer = around(context)
        frame = self.frames[context.scope]
        was_live = frame.exits.get(node, False) or data is not DEAD
        self.frames[context.scope] = frame._replace(exits={**frame.exits, node: was_live})
        if data is not DEAD:
            self._give(outer, node, [data])

    def _end_frame(self, scope: Context) -> None:
        """An Exit that never had a live value now gives a dead one."""
        outer = around(scope)
        for node, was_live in self.frames.pop(scope).exits.items():
            if not was_live:
                self._give(outer, node, DEAD)
        self._finish(outer)

    # Functions and regions.

    def _call(self, context: Context, node: Node, inputs: Inputs, operands: Sequence[Any]) -> None:
        turn = 0
        if node.type in CONDITIONALS:
            selector, *operands = operands
            if "If" in node.type:
                turn = 0 if buffers.is_true(self.store, selector) else 1
            else:
                turn = buffers.index(self.store, selector, len(node.blocks))
        elif node.type == "tf_device.replicate" or (len(node.blocks) > 1 and node.type not in LOOPS):
            op = Op(self.program, node.op)
            raise op.error(f"{op} cannot be run: tfcompkit does not know {node.name}")
        self._run_block(context, node, turn, Activation(inputs, tuple(operands)))

    def _run_block(self, context: Context, node: Node, turn: int, activation: Activation) -> None:
        """A While's even turns run its condition, and the odd ones its body."""
        trip = (node.op, turn // 2 + 1) if node.type in LOOPS else None
        inner = context.inside(node.blocks[turn % len(node.blocks)], node.row, turn, None, trip)
        arguments = self.setting.code(inner.block).arguments
        count = len(activation.operands)
        if count < len(arguments):
            raise Stop("fails", f"it passes {count} operands to a block that takes {len(arguments)}")
        self._begin(inner, activation, {**activation.captured, **dict(zip(arguments, activation.operands))})

    def _begin(self, context: Context, activation: Activation, given: Inputs) -> None:
        code = self.setting.code(context.block)
        self.activations[context] = activation
        self.outstanding[context] = 1
        for node in code.roots:
            self._arrive(context, node, self._inputs((context, node)))
        self.meet(given[value] for value in code.outer)
        for value in code.outer:
            self._deliver(context, value, given[value])
        self._finish(context)

    def _return(self, scope: Context, caller: Node) -> None:
        captured, operands, results = self.activations.pop(scope)
        if results is None:
            raise Stop("fails", "it never gets all the values that it must return")
        if scope.outer is None:
            self.returned = results
            return
        if caller.type in LOOPS:
            was_body = scope.turn % 2 == 1
            if not was_body and not results:
                raise Stop("fails", "its condition returns nothing: expected a scalar")
            goes_on = was_body or buffers.is_true(self.store, results[0])
            if not was_body:
                results = results[1:] or operands
            if goes_on:
                self._run_block(scope.outer, caller, scope.turn + 1, Activation(captured, results))
                return
        self._give(scope.outer, caller, results)
        self._finish(scope.outer)


def is_dead(node: Node, inputs: Inputs) -> bool:
    return not node.runs_when_dead and any(data is DEAD for data in inputs.values())


def is_shown(context: Context, node: Node, inputs: Inputs) -> bool:
    """Whether a node is a plain move: a part of TensorFlow 1's control flow, in one of its loops, or dead."""
    return not node.is_end and (node.type in CONTROL_FLOW or context.frame is not None or is_dead(node, inputs))


def live_inputs(merge: Node, inputs: Inputs) -> list[int]:
    return [place for place, value in enumerate(merge.operands) if inputs.get(value, DEAD) is not DEAD]


def forwarded(data: Any) -> Sequence[Any] | Dead:
    return DEAD if data is DEAD else [data]


def around(context: Context) -> Context:
    """What a trip's frame lies in."""
    if context.outer is None or context.frame is None:
        raise Stop("fails", "it is not inside a loop")
    return context.outer
