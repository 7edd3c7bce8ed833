"""The result of device propagation."""

from collections.abc import Sequence
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np

from tfcompkit.explain.marks import HUES, Marks, Regions
from tfcompkit.explain.result import Finding, Lazy, Result, Thing, only
from tfcompkit.explain.stages import Stages
from tfcompkit.explain.unknown_ops import unknown_op_warnings
from tfcompkit.explain.why import Hazard, Why, counted
from tfcompkit.ir import edits, lookup, queries, syntax
from tfcompkit.ir.arrays import ints, row, where
from tfcompkit.ir.op_types import FUNCTION
from tfcompkit.ir.placement import short_name, with_notes
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.devices import why
from tfcompkit.systems.devices.rule import NONE, Propagation, is_tpu


class Devices(Result):
    """Where each op is after the pass. `original` is the program that was given, and `program` has the new devices."""

    name = "devices"
    dialects = ("tf",)
    rows_key = "ops"

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self._run = Propagation(program)

    @cached_property
    def program(self) -> Program:
        program = self.original
        lineage = program.structure.lineage
        draft = edits.draft_of(program)
        with_device: dict[tuple[int, int], int] = {}  # ops that had the same attributes go on sharing them
        placed = self._run.placed
        keys = zip(program.attribute_sets[placed].tolist(), self._run.placed_on[placed].tolist())
        for op, (attributes, device) in zip(placed.tolist(), keys):
            if (attributes, device) not in with_device:
                old = lineage.attributes[attributes]
                texts = {**old.texts, "device": syntax.quote(self._run.name(device))}
                with_device[attributes, device] = lineage.add_attributes(old._replace(texts=texts))
            draft.set_attributes(op, with_device[attributes, device])
        for function in program.structure.parent[self._run.graphs].tolist():
            if new := self._new_results(function):
                draft.set_attributes(function, with_notes(program, function, "res_attrs", new))
        return edits.finished(program, draft) if draft.changes else program

    def _old_results(self, function: int) -> dict[int, str]:
        notes = queries.argument_attributes(self.original, function, "res_attrs")
        names = [entry.get("tf.device") for entry in notes]
        return {place: name for place, name in enumerate(names) if name and isinstance(name, str)}

    def _new_results(self, function: int) -> dict[int, str]:
        """By place: the results that had no device, and take that of their fetched value."""
        structure = self.original.structure
        graph = structure.body_graph[function]
        if graph not in self._run.graphs:
            return {}
        fetched = row(structure.operands, graph - 1)[: len(row(structure.results, graph))]
        old = self._old_results(function)
        devices = enumerate(self._run.value_device[fetched].tolist())
        return {place: self._run.name(device) for place, device in devices if device != NONE and place not in old}

    @property
    def placed(self) -> list[Op]:
        """The ops that the pass gave a device."""
        return [Op(self.original, op) for op in self._run.placed.tolist()]

    @property
    def sweeps(self) -> int:
        """How many times TensorFlow goes over the graph: once, and again after each sweep that places a loop's Sink."""
        return self._run.sweeps

    def device(self, thing: object) -> str:
        """The device of an op or an argument after the pass; "" if it has none."""
        found = self.thing(thing)
        devices = self._run.device if isinstance(found, Op) else self._run.argument_device
        return self._run.name(devices[found.index])

    def results(self, function: object = None) -> list[str]:
        """The device of each result of a function, by default the main one."""
        program = self.original
        op = program.graph.entry if function is None else lookup.op_row(program, function)
        if program.structure.type_of(op) != FUNCTION:
            raise Op(program, op).error("this is not a function: expected one such as '@main'")
        devices = self._old_results(op) | self._new_results(op)
        _, types = queries.signature(program, op)
        return [devices.get(place, "") for place in range(len(types))]

    @cached_property
    def findings(self) -> Sequence[Finding]:
        def placed(index: int) -> Finding:
            op = Op(self.original, index)
            return Finding(f"{op} on {self._run.name(self._run.device[index])}", [op])

        return Lazy(self._run.placed, placed)

    @property
    def heading(self) -> str:
        nodes = self.original.graph.nodes
        heading = f"the pass gave {counted(len(self.findings), 'op')} a TPU, in {counted(self.sweeps, 'sweep')}"
        if had := np.count_nonzero(self._run.own_device[nodes] != NONE):
            heading += f"; {had:,} had a device already"
        if left := np.count_nonzero(self._run.device[nodes] == NONE):
            heading += f"; {left:,} left with none"
        if not len(self._run.graphs):
            heading += ". The pass works only on a program in graph form, and this has no graph"
        return heading

    @cached_property
    def warnings(self) -> list[Hazard]:
        """The unplaced ops of unknown type."""
        return unknown_op_warnings(self.original, "it is taken to hand no device on", self._run.own_device == NONE)

    def rows(self) -> list[dict[str, object]]:
        """One dict per op, as `pandas.DataFrame` takes them. `sweep` is None unless the pass placed it."""
        return [
            {
                "function": str(op.function),
                "op": op.name,
                "type": op.type,
                "device": self._run.name(self._run.device[op.index]),
                "sweep": int(self._run.placed_in[op.index]) or None,
            }
            for op in self.original.ops
        ]

    def to_dict(self) -> dict[str, Any]:
        results = {str(function): self.results(function) for function in self.original.functions}
        return super().to_dict() | {"results": results, "sweeps": self.sweeps}

    def reported(self) -> Sequence[Finding]:
        """A placed op is nothing to report."""
        return []

    def explain(self, *things: Thing) -> Why:
        """Where the device of an op or an argument came from, or what keeps it from having one."""
        return why.explain(self._run, only(things))

    def explains(self, things: Sequence[Thing]) -> bool:
        return len(things) == 1

    def stages(self) -> Stages:
        """Each op that has or gets a TPU, sweep by sweep."""
        return why.stages(self._run)

    def leads(self) -> Sequence[Finding]:
        def lead(index: int) -> Finding:
            op = Op(self.original, index)
            return Finding(self.why(op).summary, [op])

        return Lazy(np.append(where(self._run.has_conflict), self._run.placed), lead)

    def marks(self) -> Marks:
        flags = {"placed": self._run.placed_on != NONE, "conflict": self._run.has_conflict}
        return Marks(flags, regions=self._regions())

    def _regions(self) -> Regions:
        """A TPU's colour follows from its number, so that it outlasts edits. Any other device is grey."""
        kinds: list[int] = []
        for name in self._run.names:
            number = name.rpartition(":")[2][:6]
            core = int(number) if number.isdecimal() else 0
            hue = 1 + core % (HUES - 1) if is_tpu(name) else HUES
            kinds.append(next(kind for kind in count(hue, HUES) if kind not in kinds))
        kind = ints([*kinds, 0])[np.concatenate([self._run.device, self._run.argument_device])]
        legend = list(zip(kinds, map(short_name, self._run.names)))
        return Regions(kind, kind, [""] * (max(kinds, default=0) + 1), legend)

    def note(self, op: Op) -> str:
        return short_name(self._run.name(self._run.device[op.index]))

    def figures(self) -> dict[str, str]:
        structure = self.original.structure
        names = structure.lineage.names
        devices = [*map(short_name, self._run.names)]
        placed = zip(structure.ops.id[self._run.placed].tolist(), self._run.device[self._run.placed].tolist())
        return {"sweeps": str(self.sweeps)} | {names[op_id]: devices[device] for op_id, device in placed}


def devices(program: Program) -> Devices:
    """Spread TPU devices from arguments and placed ops, through the ops that only hand a value on.

    >>> import tfcompkit as tk
    >>> g = tk.Builder()
    >>> copy = g.Identity(g.arg("x", device="/device:TPU:1"), name="copy")
    >>> result = tk.devices(g.build(g.Neg(copy, name="negated")))
    >>> result.device("copy"), result.device("negated")
    ('/device:TPU:1', '')
    >>> result.why("negated").summary
    'negated gets no device: it is a Neg, which does not hand a device on.'
    """
    return Devices(program)
