"""TensorFlow's executor. (executor.cc and propagator_state.cc)

A node runs once in each context, when all its inputs for that context have come. A Merge needs only one that is live.
A Switch gives a dead value on the side that it does not take. A node with a dead input computes nothing, and gives dead
values in turn. No op blocks another: a Recv simply is not ready until its tensor has been sent.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfcompkit.ir.op_types import ENTER, EXIT, LOOPS, MERGE, SINK
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.execution.machine import Machine, Trouble
from tfcompkit.systems.execution.options import Options
from tfcompkit.systems.execution.plans.dependencies import CONDITIONALS, SWITCHES
from tfcompkit.systems.execution.tf import buffers
from tfcompkit.systems.execution.tf.context import Context
from tfcompkit.systems.execution.tf.launch import Launch
from tfcompkit.systems.execution.tf.nodes import Node, control_output
from tfcompkit.systems.execution.tf.setting import Setting
from tfcompkit.systems.execution.tf.state import Store
from tfcompkit.systems.execution.values import DEAD, Dead, Stop

Inputs = Mapping[int, Any]  # by value, or by `control_output`
Task = tuple[Context, Node]


class Frame(NamedTuple):
    """A loop of Enter, NextIteration and Exit nodes that is under way."""

    trips: int  # how many have begun
    invariants: Mapping[Node, Any]  # what each constant Enter gives to every trip
    exits: Mapping[Node, bool]  # whether each has had a live value


class Activation(NamedTuple):
    """A function or a region that is under way."""

    captured: Inputs  # the inputs of the node that runs it
    operands: tuple[Any, ...]
    returned: tuple[Any, ...] | None = None


class Copy(NamedTuple):
    """A variable's buffer on its way to the nodes that use it on another device."""

    context: Context
    value: int
    users: tuple[Node, ...]


class Executor(Machine):
    def __init__(self, program: Program, options: Options) -> None:
        super().__init__(program, options)
        self.setting = Setting(program, options)
        self.store = Store(self.setting.feeds.initial)
        self.inbox: dict[Task, Inputs] = {}  # what has come so far
        self.ready: dict[Task, None] = {}  # the scheduler picks among these
        self.copies: dict[Copy, Any] = {}  # and these
        self.immediate: list[tuple[Context, Node, Inputs | None]] = []  # these need no pick; None ends a scope
        self.merged: set[Task] = set()
        self.outstanding: dict[Context, int] = {}  # per scope: its nodes that are ready or running, and Enters to come
        self.frames: dict[Context, Frame] = {}
        self.activations: dict[Context, Activation] = {}
        self.returned: Sequence[Any] | None = None
        with np.errstate(all="ignore"):
            self._begin(Context(self.setting.plans.top), Activation({}, ()), self.setting.feeds.arguments())
            self._settle()

    # When a node is ready.

    def _arrive(self, context: Context, node: Node, inputs: Inputs) -> None:
        self.inbox[context, node] = inputs
        if not self._is_ready(context, node, inputs):
            return
        self.outstanding[context.scope] += 1
        if node.type == MERGE:
            self.merged.add((context, node))
        if self._order_may_matter(node, inputs):
            self.ready[context, node] = None
        else:
            self.immediate.append((context, node, self.inbox.pop((context, node))))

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

    def _run(self, context: Context, node: Node, inputs: Inputs, choice: int | None) -> None:
        """`choice` is the input that the scheduler picked for a Merge."""
        launch = Launch(self, self.setting, self.store, node, context.trips, inputs)
        if node.is_end:
            returned = tuple(inputs[value] for value in node.operands)
            self.activations[context] = self.activations[context]._replace(returned=returned)
        elif node.type == MERGE:
            live = live_inputs(node, inputs)
            self._give(context, node, launch.merge(live, choice) if live else DEAD)
        elif node.type in (ENTER, EXIT, SINK):
            cross = {ENTER: self._enter, EXIT: self._exit, SINK: self._next_iteration}[node.type]
            cross(context, node, DEAD if is_dead(node, inputs) else launch.operands()[0])
        elif is_dead(node, inputs):
            self._give(context, node, DEAD)
        elif node.type in SWITCHES:
            data, selector = launch.operands()[:2]
            taken = buffers.index(self.store, selector, len(node.results))
            self._give(context, node, [data if output == taken else DEAD for output in range(len(node.results))])
        elif node.blocks:
            self._call(context, node, inputs, launch.operands())
            return  # it stays outstanding until its block returns
        else:
            self._give(context, node, launch.compute())
        self._finish(context)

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
                self.copies[Copy(context, value, tuple(far))] = data
                self.outstanding[context.scope] += 1
        self._hand_to(context, users, value, data)

    def _hand_to(self, context: Context, users: Sequence[Node], value: int, data: Any) -> None:
        for node in users:
            self._arrive(context, node, {**self.inbox.get((context, node), {}), value: data})

    def _finish(self, context: Context) -> None:
        """A node is over. If it was the last of its scope, the frame or the block is over too."""
        scope = context.scope
        self.outstanding[scope] -= 1
        if not self.outstanding[scope]:
            del self.outstanding[scope]
            opener = self.setting.nodes[scope.node] if scope.outer else self.setting.code(scope.block).end
            self.immediate.append((scope, opener, None))

    def _settle(self) -> None:
        while self.immediate:
            self._attempt(*self.immediate.pop())

    def _attempt(self, context: Context, node: Node, inputs: Inputs | None, choice: int | None = None) -> None:
        """An op that fails gives nothing, and what does not depend on it goes on."""
        try:
            self.spend()
            if inputs is not None:
                self._run(context, node, inputs, choice)
            elif context.frame is not None:
                self._end_frame(context)
            else:
                self._return(context, node)
        except Stop as stop:
            self._fail(node, stop)

    def _fail(self, node: Node, stop: Stop) -> None:
        self.troubles += (Trouble(stop.verdict, node.op, stop.message, node.device, stop.gap),)
        if self.work > self.options.max_steps:
            self.immediate.clear()
            self.ready.clear()
            self.copies.clear()

    # Frames.

    def _enter(self, context: Context, node: Node, data: Any) -> None:
        """The first Enter opens the frame. A constant one gives its value to every trip, any other to the first."""
        name = node.attributes.get("frame_name", "")
        scope = context.trip(name, 0, node.row)
        if scope not in self.outstanding:
            self.outstanding[scope] = self.setting.code(context.block).enters[name]
            self.outstanding[context.scope] += 1
            self.frames[scope] = Frame(1, {}, {})
        if node.attributes.get("is_constant"):
            frame = self.frames[scope]
            self.frames[scope] = frame._replace(invariants={**frame.invariants, node: data})
            for turn in range(frame.trips):
                self._give(context.trip(name, turn, scope.node), node, forwarded(data))
        else:
            self._give(scope, node, forwarded(data))
        self._finish(scope)

    def _next_iteration(self, context: Context, sink: Node, data: Any) -> None:
        """A dead value goes no further, and that is how a loop ends."""
        outer, name = around(context)
        if data is DEAD:
            return
        later = outer.trip(name, context.turn + 1, context.node)
        frame = self.frames[context.scope]
        if frame.trips == later.turn:
            self.frames[context.scope] = frame._replace(trips=frame.trips + 1)
            for enter, invariant in frame.invariants.items():
                self._give(later, enter, forwarded(invariant))
        self._give(later, self.setting.nodes[int(self.program.graph.partner[sink.row])], [data])

    def _exit(self, context: Context, node: Node, data: Any) -> None:
        """An Exit gets a dead value in every trip but the last, and holds those back."""
        outer, _ = around(context)
        frame = self.frames[context.scope]
        was_live = frame.exits.get(node, False) or data is not DEAD
        self.frames[context.scope] = frame._replace(exits={**frame.exits, node: was_live})
        if data is not DEAD:
            self._give(outer, node, [data])

    def _end_frame(self, scope: Context) -> None:
        """An Exit that never had a live value now gives a dead one."""
        outer, _ = around(scope)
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
        trips = (*context.trips, (node.op, turn // 2 + 1)) if node.type in LOOPS else context.trips
        inner = context.call(node.blocks[turn % len(node.blocks)], node.row, turn, trips)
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
            self._arrive(context, node, {})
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


def live_inputs(merge: Node, inputs: Inputs) -> list[int]:
    return [place for place, value in enumerate(merge.operands) if inputs.get(value, DEAD) is not DEAD]


def forwarded(data: Any) -> Sequence[Any] | Dead:
    return DEAD if data is DEAD else [data]


def around(context: Context) -> tuple[Context, str]:
    """What a trip's frame lies in, and the frame's name."""
    if context.outer is None or context.frame is None:
        raise Stop("fails", "it is not inside a loop")
    return context.outer, context.frame
