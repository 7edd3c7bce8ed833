"""The result of partitioning."""

import os
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from tfcompkit.explain.marks import Marks
from tfcompkit.explain.result import Finding, Result, Thing, only
from tfcompkit.explain.why import Hazard, Why, counted, listed
from tfcompkit.formats import disk
from tfcompkit.ir import lookup, queries
from tfcompkit.ir.draft import without_collection
from tfcompkit.ir.errors import InputError, one_of, printable
from tfcompkit.ir.op_types import EXIT
from tfcompkit.ir.placement import long_name
from tfcompkit.ir.program import Program
from tfcompkit.ir.types import array_bytes, mlir_type
from tfcompkit.ir.views import Op, Value, thing_at
from tfcompkit.systems.bridge.export import to_graphdef
from tfcompkit.systems.distribution.names import FIRST_CPU, GivenDevices, parsed
from tfcompkit.systems.distribution.nodes import ARGUMENT, Node, needed, node_at
from tfcompkit.systems.distribution.partition.frames import Frames
from tfcompkit.systems.distribution.partition.hazards import hazards
from tfcompkit.systems.distribution.partition.parts import part
from tfcompkit.systems.distribution.partition.rule import Cut, Partitioner
from tfcompkit.systems.distribution.partition.why import Explainer, tensor_name
from tfcompkit.systems.distribution.pictures import regions, with_options
from tfcompkit.systems.distribution.placement.result import Placement
from tfcompkit.systems.distribution.placement.why import where
from tfcompkit.systems.distribution.writing import Writer
from tfcompkit.systems.shapes.result import Shapes


class Transfer(NamedTuple):
    """One `_Send` and its `_Recv`. `tensor` is "node:0", or "^node" for a control edge, and `source` is that node.

    `bytes` is None if it is not known. In a `loop`, which is a frame's name, they cross in each trip.
    """

    tensor: str
    sender: str
    receiver: str
    bytes: int | None
    loop: str | None
    source: Thing
    send: Op
    recv: Op

    def __repr__(self) -> str:
        often = "" if self.loop is None else f", in each trip of {self.loop}"
        return printable(f"{self.tensor} from {self.sender} to {self.receiver}: {total_size([self])}{often}")


def total_size(transfers: Sequence[Transfer]) -> str:
    """Such as "32 bytes", "at least 32 bytes" or "size unknown"."""
    sizes = [transfer.bytes for transfer in transfers]
    known = counted(sum(filter(None, sizes)), "byte")
    if None not in sizes:
        return known
    return f"at least {known}" if any(sizes) else "size unknown"


class Programs(dict[str, Program]):
    """By each device's short name. Its full name finds it too."""

    def __missing__(self, device: object) -> Program:
        name = parsed(long_name(device)) if isinstance(device, str) else None
        short = name.filled_from(FIRST_CPU).short if name and name.type else ""
        if short not in self:
            raise InputError(f"there is no program for {device!r}: expected one of {listed(self, 8)}")
        return self[short]


def _nodes_that_run(placement: Placement) -> list[Node]:
    """All, unless the graph was loaded with fetches. A Session then drops what those do not need."""
    program = placement.original
    if not placement.fetched or queries.attribute(program, program.graph.entry, "tf.entry_function") is None:
        return placement.nodes
    kept = needed([*placement.fetched, *(node for node in placement.nodes if node.type in (ARGUMENT, "tf._Send"))])
    return [node for node in placement.nodes if node in kept]


class Partition(Result):
    """A graph cut into one for each device. `program` holds them all, and the ops of `original` keep their ids in it.

    Devices go by short names, such as "CPU:1"; `devices` gives the full name for each.
    """

    dialects = ("tf",)
    rows_key = "transfers"
    in_report = False
    in_workbench = False  # which draws it as lanes
    may_refuse = True

    @without_collection()
    def __init__(self, program: Program, devices: GivenDevices = None, soft: bool = False) -> None:
        super().__init__(program)
        self.placement = Placement(program, devices, soft)
        for fault in self.placement.faults:
            chain = "".join(f"; {step.text}" for step in fault.steps[1:-1][:8])
            raise InputError(f"{fault.summary.removesuffix('.')}{chain}", program.file)
        self.devices = self.placement.devices
        self._given = program
        self.original = program = self.placement.original
        self._partitioner = Partitioner(program, _nodes_that_run(self.placement))
        # Colocation has done its work, and would name ops that are now on other devices.
        self._writer = Writer(program, self._partitioner.nodes, dropped=["_class"])
        self._explainer = Explainer(self._partitioner, self._thing_of)

    @property
    def program(self) -> Program:
        return self._writer.program

    def _thing_of(self, node: Node) -> Thing:
        return Value(self.program, node.thing.index) if isinstance(node.thing, Value) else self._writer.op(node)

    @cached_property
    def _node_of(self) -> dict[Thing, Node]:
        return {self._thing_of(node): node for node in self._partitioner.nodes}

    def thing(self, reference: object) -> Thing:
        """An op or an argument of `program`, or one that was inlined or dropped. A transfer stands for its Send."""
        if isinstance(reference, Transfer):
            return reference.send
        if reference not in self.program and (reference in self.original or reference in self._given):
            return self.placement.thing(reference)
        return thing_at(self.program, lookup.node_number(self.program, reference, self.program.graph.entry))

    def device(self, thing: object) -> str:
        """That of an op or an argument, which for control flow may not be the placer's; "" in another function."""
        node = node_at(self.thing(thing), self._node_of)
        return where(node) if node else ""

    def origin(self, thing: object) -> Thing | None:
        """An op of the user's is its own origin, and that of its copies. Any other that was added has none."""
        found = self.thing(thing)
        node = node_at(found, self._node_of)
        if node in self._partitioner.copies:
            return self._thing_of(self._partitioner.copies[node])
        return found if node is None or node.thing else None

    @cached_property
    def _frames(self) -> Frames:
        return Frames(self._partitioner.nodes, self.program.structure.lineage)

    def frame(self, thing: object) -> str | None:
        """The name of the innermost of TensorFlow 1's loops that an op is in, or that it enters or leaves."""
        node = node_at(self.thing(thing), self._node_of)
        if node is None:
            return None
        return (self._frames.of_inputs if node.type == EXIT else self._frames.of_outputs)[node]

    @cached_property
    def _members(self) -> dict[str, list[Thing]]:
        members: dict[str, list[Thing]] = {device: [] for device in self.devices}
        for thing, node in self._node_of.items():
            members[where(node)].append(thing)
        return {device: things for device, things in members.items() if things}

    @cached_property
    def programs(self) -> dict[str, Program]:
        """For each device that has anything to do: its ops, its arguments, and the results that it makes."""
        return Programs({device: part(self.program, things) for device, things in self._members.items()})

    @cached_property
    def _shapes(self) -> Shapes:
        return Shapes(self.original)

    def _bytes(self, cut: Cut) -> int | None:
        if cut.edge.is_control:
            return 0
        source = self._partitioner.copies.get(cut.edge.source, cut.edge.source).thing
        shape = self._shapes[source.results[cut.edge.output] if isinstance(source, Op) else source]
        return array_bytes(mlir_type(cut.edge.type).dtype, shape)

    def _transfer(self, cut: Cut) -> Transfer:
        route = tensor_name(cut.edge), where(cut.send), where(cut.recv)
        ends = self._writer.op(cut.send), self._writer.op(cut.recv)
        return Transfer(*route, self._bytes(cut), cut.frame, self._thing_of(cut.edge.source), *ends)

    @cached_property
    def transfers(self) -> list[Transfer]:
        return [self._transfer(cut) for cut in self._partitioner.cuts]

    @property
    def control_loops(self) -> dict[str, list[str]]:
        """For each device that has any: the frames' names."""
        loops: dict[str, list[str]] = {}
        for frame, device in sorted(self._partitioner.loops, key=lambda key: key[::-1]):
            loops.setdefault(device.short, []).append(frame)
        return loops

    def files(self, folder: str | os.PathLike[str], suffix: str = ".pbtxt") -> dict[str, Path]:
        """Where `save` writes each device's GraphDef."""
        base = Path(disk.name_of(folder)).expanduser()
        return {device: base / (re.sub(r"\W", "-", device) + suffix) for device in self._members}

    def save(self, folder: str | os.PathLike[str], suffix: str = ".pbtxt") -> list[Path]:
        """Write a GraphDef for each device, such as CPU-1.pbtxt, or CPU-1.pb. A file that is there is replaced."""
        one_of(suffix, (".pbtxt", ".pb"), "the suffix of a GraphDef")
        files = self.files(folder, suffix)
        graphs = {files[device]: to_graphdef(program) for device, program in self.programs.items()}
        try:
            Path(folder).expanduser().mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot make this folder: {error.strerror}", os.fspath(folder)) from None
        for path, graph in graphs.items():
            graph.save(path)
        return list(graphs)

    @cached_property
    def findings(self) -> Sequence[Finding]:
        found = [Finding(repr(transfer), [transfer.send, transfer.recv]) for transfer in self.transfers]
        for (frame, device), loop in self._partitioner.loops.items():
            found.append(Finding(f"a control loop for {frame} on {device.short}", [self._writer.op(loop.merge)]))
        return found

    @property
    def heading(self) -> str:
        heading = f"{counted(len(self._members), 'device')}, {counted(len(self.transfers), 'transfer')}"
        if any(transfer.bytes for transfer in self.transfers):
            heading += f" of {total_size(self.transfers)}"
        if self._partitioner.loops:
            heading += f", {counted(len(self._partitioner.loops), 'control loop')}"
        return heading

    @cached_property
    def warnings(self) -> list[Hazard]:
        """Where TensorFlow's partition hangs or fails, and what the placement assumes."""
        found = []
        for cut, kind, problem in hazards(self._partitioner):
            message = f"{tensor_name(cut.edge)}, from {where(cut.send)} to {where(cut.recv)}, {problem}"
            found.append(Hazard(kind, self._writer.op(cut.recv), message))
        return found + self.placement.warnings

    def rows(self) -> list[dict[str, object]]:
        """One dict per transfer, as `pandas.DataFrame` takes them."""
        return [dict(zip(Transfer._fields[:5], transfer)) for transfer in self.transfers]

    def to_dict(self) -> dict[str, Any]:
        members = {device: [thing.name for thing in things] for device, things in self._members.items()}
        return {"devices": members, "control_loops": self.control_loops} | super().to_dict()

    def explain(self, *things: Thing) -> Why:
        """Why an op was added or moved, or else why the placer put it where it is."""
        thing = only(things)
        node = node_at(thing, self._node_of)
        if node is None and self.placement.device(thing):
            return Why(f"{thing} is on no device: no fetch needs it.", [], "A Session runs only what its fetches need.")
        found = self._explainer.explain(node) if node else None
        return found or self.placement.explain(thing)

    @cached_property
    def analysis(self) -> type[Result]:
        return with_options(type(self), self.placement.options)

    def marks(self) -> Marks:
        return Marks(regions=regions(self._given, list(self.devices), self.device))

    def note(self, op: Op) -> str:
        return self.device(op)


def partition(program: Program, devices: GivenDevices = None, *, soft: bool = False) -> Partition:
    """Place the main function as `place` does, and cut it into a graph for each device, as TensorFlow would.

    A program that cannot be placed is refused; `place` explains its faults.

    >>> import tfcompkit as tk
    >>> g = tk.Builder()
    >>> a = g.Neg(g.arg("x", "tensor<8xf32>"), name="a", device="/device:CPU:0")
    >>> result = tk.partition(g.build(g.Exp(a, name="b", device="/device:CPU:1")))
    >>> result
    Partition: 2 devices, 1 transfer of 32 bytes
      a:0 from CPU:0 to CPU:1: 32 bytes
    >>> result.programs["CPU:1"].ops
    [a/recv_on_CPU_1, b]
    """
    return Partition(program, devices, soft)
