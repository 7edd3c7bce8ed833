"""The partitioner: each edge between two devices becomes a Send and a Recv.

(TensorFlow's replicate_constants_pass.cc and graph_partition.cc)
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from tfcompkit.ir import inference, syntax
from tfcompkit.ir.op_types import ENTER, MERGE, SWITCH
from tfcompkit.ir.program import Program
from tfcompkit.ir.structure import Attributes
from tfcompkit.ir.types import mlir_type
from tfcompkit.systems.distribution.names import FIRST_CPU, DeviceName
from tfcompkit.systems.distribution.nodes import (
    CONTROL,
    NEXT_ITERATION,
    Edge,
    Names,
    Node,
    Use,
    is_reference,
    uses_by_source,
)
from tfcompkit.systems.distribution.partition.frames import Frames, refusal
from tfcompkit.systems.distribution.partition.moves import move_control_flow

MOST_ELEMENTS = 16  # of a constant that is copied rather than sent
EMPTY = "tensor<0xf32>"  # what is sent where there is no data


@dataclass
class Cut:
    """An edge between two devices. `arrival` is what its `readers` take instead."""

    edge: Edge
    frame: str | None
    send: Node
    recv: Node
    arrival: Edge
    added: list[Node]
    readers: list[Node] = field(default_factory=list)


class ControlLoop(NamedTuple):
    """A loop without data, which turns as often as its frame does. `reader` is the first node to need it."""

    merge: Node
    added: list[Node]
    reader: Node


def device_of(node: Node) -> DeviceName:
    assert node.device
    return node.device


def is_worth_copying(node: Node, uses: Sequence[Use]) -> bool:
    """A small constant on a CPU, for which nothing waits."""
    if node.type != "tf.Const" or device_of(node).type != "CPU" or any(use.edge.is_control for use in uses):
        return False
    shape = mlir_type(node.outputs[0]).shape
    return shape is not None and None not in shape and math.prod(size or 0 for size in shape) <= MOST_ELEMENTS


def nearest_cpu(device: DeviceName) -> DeviceName:
    return device if device.type == "CPU" else device.host.filled_from(FIRST_CPU)


def without_reference(value_type: str) -> str:
    """A Send reads the variable."""
    if not is_reference(value_type):
        return value_type
    return value_type.replace(syntax.element_of(value_type), syntax.element_type(inference.plain_dtype(value_type)))


class Partitioner:
    """Works on copies of the placed nodes. In the end `nodes` has no edge between two devices."""

    def __init__(self, program: Program, placed: Sequence[Node]) -> None:
        self.lineage = program.structure.lineage
        self.names = Names([*(op.name for op in program.ops), *(node.name for node in placed)])
        twins = {node: replace(node) for node in placed}
        for twin in twins.values():
            twin.inputs = [Edge(twins[source], output) for source, output in twin.inputs]
        self.nodes = list(twins.values())
        self.copies: dict[Node, Node] = {}  # for a constant that is on several devices, the one that was written
        self.loops: dict[tuple[str, DeviceName], ControlLoop] = {}
        self.cuts: list[Cut] = []

        self.copy_constants()
        self.frames = Frames(self.nodes, self.lineage)
        as_tensorflow_lists_them = [*(node for node in self.nodes if node not in self.copies), *self.copies]
        self.moves = move_control_flow(as_tensorflow_lists_them)
        self.add_control_loops()
        self.cut_edges()

    def add(
        self, op_type: str, name: str, device: DeviceName, inputs: list[Edge], outputs: list[str], **attributes: Any
    ) -> Node:
        texts = {key: syntax.encode(value) for key, value in attributes.items()}
        return Node(
            self.names.new(name), op_type, outputs, self.lineage.add_attributes(Attributes(texts)), inputs, device
        )

    def empty_constant(self, name: str, device: DeviceName, waits: list[Edge]) -> Node:
        return self.add("tf.Const", name, device, waits, [EMPTY], value=syntax.Raw(f"dense<> : {EMPTY}"))

    def copy_constants(self) -> None:
        """Each device that reads a small constant gets its own. The one that was written serves as one of them."""
        uses = uses_by_source(self.nodes)
        nodes = []
        for node in self.nodes:
            nodes.append(node)
            if not is_worth_copying(node, uses[node]):
                continue
            readers = defaultdict[DeviceName, list[Use]](list)
            for use in uses[node]:
                readers[nearest_cpu(device_of(use.reader))].append(use)
            if len(readers) < 2:
                continue
            node.device = node.device if node.device in readers else min(readers)
            for device in sorted(readers):
                copy = node
                if device != node.device:
                    name = self.names.new(f"{node.name}/copy_on_{device.short}")
                    copy = replace(node, name=name, inputs=list(node.inputs), device=device, thing=None)
                    nodes.append(copy)
                for reader, place in readers[device]:
                    reader.inputs[place] = Edge(copy, 0)
                self.copies[copy] = node
        self.nodes = nodes

    def add_control_loops(self) -> None:
        """A Recv has no input, so in a loop something must start it once for each trip."""
        for node in self.nodes:
            if any(edge.source.device != node.device for edge in node.inputs):
                lacking = []
                frame = self.frames.of_inputs[node]
                while frame is not None and (frame, node.device) not in self.loops:
                    lacking.append(frame)
                    frame = self.frames.by_name[frame].parent
                for frame in reversed(lacking):
                    self.loops[frame, device_of(node)] = self.control_loop(frame, node)
        # A control loop's last two nodes need the loop's condition, and so go below it.
        starts = [node for loop in self.loops.values() for node in loop.added[:-2]]
        ends = [node for loop in self.loops.values() for node in loop.added[-2:]]
        self.nodes = [*starts, *self.nodes, *ends]

    def control_loop(self, frame: str, reader: Node) -> ControlLoop:
        """It starts from a constant, or from each trip of the control loop around it."""
        if frame not in self.frames.condition:
            raise refusal(reader, f"{reader} is in the loop {frame}, which spans devices: expected a LoopCond in it")
        _, parent, first_enter = self.frames.by_name[frame]
        device = device_of(reader)
        name = f"{frame}/control_loop_on_{device.short}"
        added = [self.empty_constant(f"{name}/start", device, [])] if parent is None else []
        start = added[0] if parent is None else self.loops[parent, device].merge
        width = self.frames.attribute(first_enter, "parallel_iterations", 10)
        attributes = {"frame_name": frame, "is_constant": False, "parallel_iterations": width}
        enter = self.add(ENTER, f"{name}/Enter", device, [Edge(start, 0)], [EMPTY], **attributes)
        merge = self.add(MERGE, f"{name}/Merge", device, [Edge(enter, 0)], [EMPTY, "tensor<i32>"])
        condition = Edge(self.frames.condition[frame], 0)
        switch = self.add(SWITCH, f"{name}/Switch", device, [Edge(merge, 0), condition], [EMPTY, EMPTY])
        again = self.add(NEXT_ITERATION, f"{name}/NextIteration", device, [Edge(switch, 1)], [EMPTY])
        merge.inputs.append(Edge(again, 0))
        return ControlLoop(merge, [*added, enter, merge, switch, again], reader)

    def cut_edges(self) -> None:
        """A tensor crosses once to each device. A reference crosses for each use, after the reader's other inputs."""
        shared: dict[tuple[Edge, DeviceName | None], Cut] = {}
        nodes = []
        for node in self.nodes:
            reads = []
            others = []
            for place, edge in enumerate(node.inputs):
                if edge.source.device != node.device:
                    cut = shared.get((edge, node.device))
                    if cut is None:
                        cut = self.cut(edge, device_of(node))
                        nodes += cut.added
                    if is_reference(edge.type):
                        reads.append(cut.recv)
                    else:
                        shared[edge, node.device] = cut
                    cut.readers.append(node)
                    node.inputs[place] = cut.arrival
                if not is_reference(edge.type):
                    others.append(Edge(node.inputs[place].source, CONTROL))
            for recv in reads:
                recv.inputs += dict.fromkeys(others)
            nodes.append(node)
        self.nodes = nodes

    def cut(self, edge: Edge, receiver: DeviceName) -> Cut:
        """A control edge has no tensor, so an empty constant that waits for its source is sent instead."""
        source, output = edge
        sender = device_of(source)
        frame = self.frames.of_outputs[source]
        name = source.name + {CONTROL: "/done", 0: ""}.get(output, f"/{output}")
        stand_in = [self.empty_constant(f"{name}_for_{receiver.short}", sender, [edge])] if edge.is_control else []
        sent = Edge(stand_in[0], 0) if stand_in else edge
        received = without_reference(sent.type)
        key = {
            "tensor_name": f"edge_{len(self.cuts)}_{source.name}",
            "send_device": str(sender),
            "send_device_incarnation": 1,
            "recv_device": str(receiver),
            "client_terminated": False,
        }
        trigger = [] if frame is None else [Edge(self.loops[frame, receiver].merge, CONTROL)]
        send = self.add("tf._Send", f"{name}/send_to_{receiver.short}", sender, [sent], [], **key)
        recv = self.add("tf._Recv", f"{name}/recv_on_{receiver.short}", receiver, trigger, [received], **key)
        cut = Cut(edge, frame, send, recv, Edge(recv, 0), [*stand_in, send, recv])
        if edge.is_control:
            cut.added.append(self.add("tf.Identity", f"{name}_on_{receiver.short}", receiver, [cut.arrival], [EMPTY]))
            cut.arrival = Edge(cut.added[-1], CONTROL)
        self.cuts.append(cut)
        return cut
