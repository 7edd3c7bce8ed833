"""TPU device propagation: an op that only hands a value on goes where that value is. (tpu_device_propagation.cc)

TensorFlow sweeps over the whole graph until no loop carries anything new round. Here each op is visited once, when its
last operand gets a device, and the sweep in which TensorFlow would find it is worked out along the way.
"""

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
from tfcompkit.ir.kernel import Flags, Ints, Ragged, filled, flattened, grouped, ints, kernel, paired, row, where
from tfcompkit.ir.op_types import ISLAND, SCAFFOLDING, SINK, SOURCE
from tfcompkit.ir.placement import argument_devices, device_parts, short_name, with_notes
from tfcompkit.ir.program import Program
from tfcompkit.ir.structure import CONTROL_NUMBER, Pool, Structure
from tfcompkit.ir.views import Op
from tfcompkit.systems.devices import why as devices_why

SWITCH, LOOP_COND = "tf_executor.Switch", "tf_executor.LoopCond"
FLOW = (*(f"tf_executor.{name}" for name in ("Enter", "Exit", "Merge")), SWITCH)
FORWARDING = (*FLOW, SINK, "tf.Identity", "tf.IdentityN", "tf.Shape")
MOST_COMPARED = 500  # placed ops that a comparison lists


@kernel
def propagate(device: Ints, known_at: Ints, inputs: Ragged, users: Ragged, outputs: Ragged) -> tuple[Ints, Ints]:
    """Fill in `device`, per value. Return, per op, the device that it gets (or -1) and the sweep in which it does."""
    placed, sweep = np.full(len(inputs.lo), -1, np.int32), np.zeros(len(inputs.lo), np.int32)
    known_in, lacking = np.ones(len(device), np.int32), inputs.hi - inputs.lo
    worklist = [value for value in range(len(device)) if device[value] >= 0]
    while worklist:
        value = worklist.pop()
        for op in row(users, value):
            lacking[op] -= 1
            if lacking[op]:
                continue
            agree = True
            for operand in row(inputs, op):
                agree &= device[operand] == device[value]
                sweep[op] = max(sweep[op], known_in[operand] + (known_at[operand] > op))  # from below: the next sweep
            if agree:
                placed[op] = device[value]
                for result in row(outputs, op):
                    device[result], known_in[result], known_at[result] = device[value], sweep[op], op
                    worklist.append(int(result))
    return placed, sweep


def is_tpu(device: str) -> bool:
    return (device_parts(device) or {}).get("type") == "TPU"


def whole_graphs(structure: Structure) -> Ints:
    """The graphs whose function returns just their results, in order. The pass leaves any other function alone."""
    graphs = structure.body_graph[where(structure.body_graph >= 0)]
    counts = structure.results.hi[graphs] - structure.results.lo[graphs]
    graphs = graphs[counts == structure.operands.hi[graphs + 1] - structure.operands.lo[graphs + 1]]
    (made, makers), (returned, _) = flattened(structure.results, graphs), flattened(structure.operands, graphs + 1)
    return ints(np.setdiff1d(graphs, makers[made != returned]))


def counted_operands(structure: Structure, ops: Ints) -> tuple[Ints, Ints]:
    """The operands that have a say, and their users: no control edge, no token, and no loop's condition."""
    values, users = flattened(structure.operands, ops)
    is_condition = structure.is_a(SWITCH).take(users) & structure.is_a(LOOP_COND).take(structure.definer.take(values))
    counts = structure.is_data.take(values) & ~is_condition
    return values.compress(counts), users.compress(counts)


class Devices(Result):
    """Where each op is after the pass. `original` is the program that was given, and `program` has the new devices."""

    name = "devices"
    dialects = ("tf",)
    rows_key = "ops"

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        structure = program.structure
        texts = structure.lineage.indexed()["device"].texts
        decoded = [found if type(found := structure.lineage.decode(text)) is str else None for text in texts]
        self._names = Pool[str]()
        self._name_of_text = ints([*(self._names.add(name) if name else -1 for name in decoded), -1])
        self._given = filled(len(structure.value_type))
        for value, name in argument_devices(program).items():
            self._given[value] = self._names.add(name)
        self._is_tpu, self._graphs = np.append(self._names.mask(is_tpu), False), whole_graphs(structure)
        self._sinks = sinks = where(structure.is_a(SINK))
        self._sources = sources = structure.definer[structure.uses[structure.operands.lo[sinks]]]
        spelled = Pool[str | None]([None])  # to a Source and its Sink, a missing device differs from an empty one
        spelling = ints([*map(spelled.add, decoded), 0])
        differ = spelling[self._texts(sinks)] != spelling[self._texts(sources)]
        self._may_be_seen = structure.is_a(*FLOW, SOURCE, SINK) | (structure.nodes != structure.rows)
        self._may_be_seen[sinks[differ]] = self._may_be_seen[sources[differ]] = False
        self._run()

    def _texts(self, ops: Ints) -> Ints:
        return queries.attribute_numbers(self.original, ops, "device")[0]

    def _are_seen(self, ops: Ints) -> Flags:
        """The pass looks at the ops of those graphs that are alone in an island, or that steer the flow."""
        structure, is_whole = self.original.structure, np.zeros(len(self._may_be_seen), bool)
        is_whole[self._graphs] = True
        in_whole = is_whole.take(structure.parent.take(structure.nodes.take(ops)))
        return in_whole & (self._may_be_seen & ~structure.is_a(ISLAND)).take(ops)

    def _at_the_start(self, values: Ints) -> Ints:
        """The TPU of each value before the pass, or -1."""
        definers = self.original.structure.definer.take(values)
        ops = self.original.structure.wrapped.take(definers)
        own = np.where(self._are_seen(ops), self._name_of_text.take(self._texts(ops)), -1)
        found = np.where(definers < 0, self._given.take(values), own)
        return ints(np.where(self._is_tpu.take(found), found, -1))

    def _run(self) -> None:
        """Only the ops that may get a device, and their operands, are looked at."""
        structure, size, sinks, sources = self.original.structure, len(self._may_be_seen), self._sinks, self._sources
        ops = where(structure.is_a(*FORWARDING))
        self._open = ops = ops.compress(self._are_seen(ops) & (self._name_of_text.take(self._texts(ops)) < 0))
        lo, hi, nodes = np.zeros(size, np.int32), np.zeros(size, np.int32), structure.nodes.take(ops)
        lo[ops], hi[ops] = structure.results.lo.take(nodes), structure.results.hi.take(nodes) - 1
        lo[sinks], hi[sinks] = structure.results.lo[sources], structure.results.lo[sources] + 1  # as its Source gives
        values, users = counted_operands(structure, ops)
        self._reached = filled(len(self._given))
        self._reached[values] = self._at_the_start(values)
        self._inputs, users_of = grouped(users, size, values), grouped(values, len(self._given), users)
        self._placed, self._sweep = propagate(
            self._reached, filled(len(self._given)), self._inputs, users_of, Ragged(lo, hi, structure.results.items)
        )
        self._placed[sources], self._sweep[sources] = self._placed[sinks], self._sweep[sinks]

    @cached_property
    def _own(self) -> Ints:
        return self._name_of_text[self._texts(self.original.structure.rows)]

    @cached_property
    def _seen(self) -> Flags:
        return self._are_seen(self.original.structure.rows)

    @cached_property
    def _device(self) -> Ints:
        """Per value."""
        structure = self.original.structure
        return np.maximum(self._reached, np.where(structure.is_data, self._at_the_start(structure.results.items), -1))

    @cached_property
    def _partner(self) -> Ints:
        partner = self.original.structure.rows.copy()
        partner[self._sinks], partner[self._sources] = self._sources, self._sinks
        return partner

    @cached_property
    def _starts(self) -> Ints:
        return where(self._seen & self._is_tpu[self._own] & ~self.original.structure.is_a(SINK))

    @cached_property
    def _final(self) -> Ints:
        return np.maximum(self._own, self._placed)

    @cached_property
    def _conflicts(self) -> Flags:
        """The ops that stay unplaced because two of their operands are on different TPUs."""
        values, ops = flattened(self._inputs, self._open)
        known = self._device[values] >= 0
        highest, flags = filled(len(self._own)), np.zeros(len(self._own), bool)
        np.maximum.at(highest, ops, self._device[values])
        flags[ops[known & (self._device[values] != highest[ops])]] = True
        return flags

    def _name(self, number: int) -> str:
        return self._names[number] if number >= 0 else ""

    @cached_property
    def _new_results(self) -> dict[int, dict[int, str]]:
        """By function and place: the results that had no device, and take that of their fetched value."""
        structure, found = self.original.structure, dict[int, dict[int, str]]()
        results, fetched = paired(structure.results, self._graphs, structure.operands, self._graphs - 1)
        placed = (self._device[fetched] >= 0) & (structure.value_type[fetched] != CONTROL_NUMBER)
        for result, value in zip(results[placed].tolist(), fetched[placed].tolist()):
            graph = int(structure.definer[result])
            function, place = int(structure.parent[graph]), result - int(structure.results.lo[graph])
            notes = queries.argument_attributes(self.original, function, "res_attrs")
            if place >= len(notes) or not isinstance(old := notes[place].get("tf.device"), str) or not old:
                found.setdefault(function, {})[place] = self._name(self._device[value])
        return found

    @cached_property
    def program(self) -> Program:
        program, lineage = self.original, self.original.structure.lineage
        ops, draft = where(self._placed >= 0), edits.draft_of(program)
        made: dict[tuple[int, int], int] = {}
        for op, key in zip(ops.tolist(), zip(program.attribute_sets[ops].tolist(), self._placed[ops].tolist())):
            if key not in made:
                old = lineage.attributes[key[0]]
                texts = {**old.texts, "device": syntax.quote(self._names[key[1]])}
                made[key] = lineage.add_attributes(old._replace(texts=texts))
            draft.set_attributes(op, made[key])
        for function, devices in self._new_results.items():
            draft.set_attributes(function, with_notes(program, function, "res_attrs", devices))
        return edits.finished(program, draft) if draft.changes else program

    @property
    def placed(self) -> list[Op]:
        """The ops that the pass gave a device."""
        return [Op(self.original, op) for op in where(self._placed >= 0).tolist()]

    @property
    def sweeps(self) -> int:
        """How many times TensorFlow goes over the graph: once, and again after each sweep that places a loop's Sink."""
        return 1 + int(self._sweep[(self._placed >= 0) & self.original.structure.is_a(SINK)].max(initial=0))

    def _number(self, thing: object) -> int:
        return lookup.node_number(self.original, thing, self.original.graph.entry)

    def device(self, thing: object) -> str:
        """The device of an op or an argument after the pass; "" if it has none."""
        return self._name(np.concatenate([self._final, self._given])[self._number(thing)])

    def results(self, function: object = None) -> list[str]:
        """The device of each result of a function, by default the main one."""
        op = self.original.graph.entry if function is None else lookup.op_row(self.original, function)
        if op not in (f.index for f in self.original.functions):
            raise Op(self.original, op).error("this is not a function: expected one such as '@main'")
        notes, new = queries.argument_attributes(self.original, op, "res_attrs"), self._new_results.get(op, {})
        old = [name if isinstance(name := entry.get("tf.device"), str) else "" for entry in notes]
        size = len(queries.signature(self.original, op)[1])
        return [new.get(place) or "".join(old[place : place + 1]) for place in range(size)]

    def explain(self, *things: Thing) -> Why:
        """Where the device of an op or an argument came from, or what keeps it from having one."""
        return devices_why.explain(self, self._number(only(things)))

    def explains(self, things: Sequence[Thing]) -> bool:
        return len(things) == 1

    @cached_property
    def warnings(self) -> list[Hazard]:
        """The unplaced ops of unknown type."""
        return unknown_op_warnings(self.original, "it is taken to hand no device on", self._own < 0)

    def stages(self) -> Stages:
        """Each op that has or gets a TPU, sweep by sweep."""
        return devices_why.stages(self)

    def rows(self) -> list[dict[str, object]]:
        """One dict per op, as `pandas.DataFrame` takes them. `sweep` is None unless the pass placed it."""
        return [
            {"function": str(op.function), "op": op.name, "type": op.type, "device": self._name(self._final[op.index])}
            | {"sweep": int(self._sweep[op.index]) if self._placed[op.index] >= 0 else None}
            for op in self.original.ops
        ]

    def to_dict(self) -> dict[str, Any]:
        results = {str(function): self.results(function) for function in self.original.functions}
        return super().to_dict() | {"results": results, "sweeps": self.sweeps}

    @cached_property
    def findings(self) -> Sequence[Finding]:
        def placed(row: int) -> Finding:
            op = Op(self.original, row)
            return Finding(f"{op} on {self._name(self._placed[row])}", [op])

        return Lazy(where(self._placed >= 0), placed)

    def reported(self) -> Sequence[Finding]:
        """A placed op is nothing to report."""
        return []

    def leads(self) -> Sequence[Finding]:
        def lead(row: int) -> Finding:
            op = Op(self.original, row)
            return Finding(self.why(op).summary, [op])

        return Lazy(np.append(where(self._conflicts), where(self._placed >= 0)), lead)

    def marks(self) -> Marks:
        return Marks({"placed": self._placed >= 0, "conflict": self._conflicts}, regions=self._regions())

    def _regions(self) -> Regions:
        """A TPU's colour follows from its number, so that it outlasts edits. Any other device is grey."""
        kinds: list[int] = []
        for name in self._names:
            number = name.rpartition(":")[2][:6]
            core = int(number) if number.isdecimal() else 0
            hue = 1 + core % (HUES - 1) if is_tpu(name) else HUES
            kinds.append(next(kind for kind in count(hue, HUES) if kind not in kinds))
        kind = ints([*kinds, 0])[np.concatenate([self._final, self._given])]
        legend = list(zip(kinds, map(short_name, self._names)))
        return Regions(kind, kind, [""] * (max(kinds, default=0) + 1), legend)

    def note(self, op: Op) -> str:
        return short_name(self._name(self._final[op.index]))

    def figures(self) -> dict[str, str]:
        ops = [Op(self.original, row) for row in where(self._placed >= 0)[:MOST_COMPARED].tolist()]
        return {"sweeps": str(self.sweeps)} | {op.name: self.note(op) for op in ops}

    @property
    def heading(self) -> str:
        placed = where(self._placed >= 0)
        is_op = ~self.original.structure.is_a(*SCAFFOLDING)
        heading = f"the pass gave {counted(len(placed), 'op')} a TPU, in {counted(self.sweeps, 'sweep')}"
        if had := np.count_nonzero(is_op & (self._own >= 0)):
            heading += f"; {had:,} had a device already"
        if left := np.count_nonzero(is_op & (self._final < 0)):
            heading += f"; {left:,} left with none"
        if not len(self._graphs):
            heading += ". The pass works only on a program in graph form, and this has no graph"
        return heading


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
