"""The result of placement."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from tfcompkit.explain.marks import Marks, flags_of
from tfcompkit.explain.result import PRINTED, Finding, Result, Thing, only
from tfcompkit.explain.why import Hazard, Why, counted, listed
from tfcompkit.ir import lookup
from tfcompkit.ir.draft import without_collection
from tfcompkit.ir.op_types import SINK
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op, thing_at
from tfcompkit.systems.distribution.callees import reachable_requests
from tfcompkit.systems.distribution.lowering import lowered
from tfcompkit.systems.distribution.names import GivenDevices, device_set, parsed
from tfcompkit.systems.distribution.nodes import Node, in_version, node_at, read_main
from tfcompkit.systems.distribution.pictures import regions, with_options
from tfcompkit.systems.distribution.placement import why
from tfcompkit.systems.distribution.placement.groups import Groups, is_resource, request_of
from tfcompkit.systems.distribution.placement.rule import assign_devices
from tfcompkit.systems.distribution.writing import Writer


class Placement(Result):
    """A device for every op of the main function. `program` has them as attributes.

    Devices go by short names, such as "CPU:1"; `devices` gives the full name for each. If calls had to be inlined,
    `original` is the program after that.
    """

    name = "place"
    title = "Placement"
    dialects = ("tf",)
    rows_key = "ops"
    in_report = False
    may_refuse = True

    @without_collection()
    def __init__(self, program: Program, devices: GivenDevices = None, soft: bool = False) -> None:
        super().__init__(program)
        self._given = program
        self.original = program = lowered(program)
        main = read_main(program)
        self.nodes = main.arguments + main.nodes
        self.fetched = [edge.source for edge in main.fetched]
        available = device_set(devices, map(request_of, self.nodes))
        self.devices = {device.short: str(device) for device in available}
        self.options = {"devices": None if devices is None else list(self.devices.values()), "soft": soft}
        groups = Groups(self.nodes, program.structure.lineage, soft)
        self._record = why.Record(groups, assign_devices(self.nodes, groups, available), available)

    @cached_property
    def program(self) -> Program:
        return Writer(self.original, self.nodes).program

    @cached_property
    def _node_of(self) -> dict[Thing, Node]:
        return {node.thing: node for node in self.nodes if node.thing}

    def thing(self, reference: object) -> Thing:
        """An op or an argument of `original`, or else a call that was inlined."""
        program = self.original if reference in self.original or reference not in self._given else self._given
        return thing_at(program, lookup.node_number(program, reference, program.graph.entry))

    def _device(self, thing: Thing) -> str:
        node = node_at(thing, self._node_of)
        return node.device.short if node and node.device else ""

    def device(self, thing: object) -> str:
        """That of an op or an argument; "" if none fits, or if it is in another function."""
        return self._device(self.thing(thing))

    def group(self, thing: object) -> list[Thing]:
        """The ops and arguments that must share a device with this one, itself among them."""
        node = node_at(self.thing(thing), self._node_of)
        return [member.thing for member in self._record.groups.of[node].members if member.thing] if node else []

    @cached_property
    def faults(self) -> list[Why]:
        """What makes TensorFlow refuse the program: conflicts, and requests that no device fits. The first 20."""
        record = self._record
        unread = [node for node in self.nodes if parsed(node.request) is None]
        unplaced = [next(iter(group.askers.values())) for group, one in record.choices.items() if not one.candidates]
        found = [why.unreadable(node) for node in unread[:PRINTED]]
        found += [why.conflict(record.groups, conflict) for conflict in record.groups.conflicts[:PRINTED]]
        unplaced = [*{record.groups.of[node].request: node for node in reversed(unplaced)}.values()][::-1]
        found += [why.no_device(record, node) for node in unplaced[:PRINTED]]
        return [replace(fault, analysis=self.analysis) for fault in found[:PRINTED]]

    @cached_property
    def findings(self) -> Sequence[Finding]:
        """The faults, or else a line for each device."""
        if self.faults:
            return [Finding(fault.summary, fault.path, status="fault") for fault in self.faults]
        members: dict[str, list[Thing]] = {device: [] for device in self.devices}
        for node in self.nodes:
            if node.thing and node.device:
                members[node.device.short].append(node.thing)
        return [Finding(f"{device}: {listed(things, 8)}", things) for device, things in members.items() if things]

    @property
    def heading(self) -> str:
        if self.faults:
            return "TensorFlow refuses this program"
        used = Counter(node.device for node in self.nodes if isinstance(node.thing, Op))
        return f"{counted(used.total(), 'op')} on {counted(len(used), 'device')}"

    @cached_property
    def warnings(self) -> list[Hazard]:
        """What is assumed, once for each kind."""
        found = {}
        for node in self.nodes:
            op = node.thing
            if not isinstance(op, Op):
                continue
            if "kernel" not in found and node.device and node.device.type != "CPU":
                found["kernel"] = op, f"{op}, like every op, is taken to have a kernel for a {node.device.type}"
            if node.type.endswith("PartitionedCall") and any(map(is_resource, node.outputs)):
                message = f"{op} returns a resource, which is taken to be on its device; TensorFlow looks into the call"
                found["returned resource"] = op, message
        for op, request in reachable_requests(self.original):
            if op not in self._node_of and op.type != SINK:
                message = f"{op} asks for {request}, but is inside an op that stays whole, and is placed with that"
                found["inner request"] = op, message
                break
        return [Hazard(kind, op, message) for kind, (op, message) in found.items()]

    def rows(self) -> list[dict[str, object]]:
        """One dict per op or argument, as `pandas.DataFrame` takes them."""
        return [
            {"op": node.thing.name, "type": node.type, "requested": node.request, "device": self._device(node.thing)}
            for node in self.nodes
            if node.thing
        ]

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"devices": self.devices, "faults": [fault.to_dict() for fault in self.faults]}

    def explain(self, *things: Thing) -> Why:
        thing = only(things)
        node = node_at(thing, self._node_of)
        if isinstance(thing, Op) and thing not in self.original:
            return Why(f"{thing} was inlined: the ops in its place have names that start with {thing}/.", [], why.RULE)
        if node is None:
            return Why(
                f"{thing} is not placed: only the main function's ops are, with the copies inlined into it.",
                [],
                why.RULE,
                [thing],
            )
        return why.explain(self._record, node)

    @cached_property
    def analysis(self) -> type[Result]:
        return with_options(type(self), self.options)

    def marks(self) -> Marks:
        faulty = (thing for fault in self.faults for thing in fault.path if thing in self._given)
        shaded = regions(self._given, list(self.devices), self._device)
        return Marks(
            {"conflict": flags_of(self._given, (in_version(one, self._given) for one in faulty))}, regions=shaded
        )

    def note(self, op: Op) -> str:
        return self._device(op)

    def figures(self) -> dict[str, str]:
        return {thing.name: self._device(thing) for thing in self._node_of}


def place(program: Program, devices: GivenDevices = None, *, soft: bool = False) -> Placement:
    """Give each op of the main function a device, as TensorFlow's placer does.

    `devices` is a number of CPUs, or names such as "GPU:0" and "/job:ps/task:1/device:CPU:0". By default it is those
    that the program asks for, and a CPU. Every op is taken to have a kernel for every device. `soft` is TensorFlow's
    `allow_soft_placement`. A program that TensorFlow would refuse has `faults`.

    >>> import tfcompkit as tk
    >>> g = tk.Builder()
    >>> v = g.VarHandleOp(name="v", device="/device:CPU:1")
    >>> placement = tk.place(g.build(g.ReadVariableOp(v, name="read", device="/device:CPU:0")))
    >>> placement.device("read")
    'CPU:1'
    >>> placement.why("read").summary
    'read is on CPU:1: it must be with v.'
    """
    return Placement(program, devices, soft)
