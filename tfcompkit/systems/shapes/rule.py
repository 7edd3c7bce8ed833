"""The rule: go through a function in order, and give each op's shape rule what is known of its inputs.

A function's shapes depend on its call, so it has a `Frame` for each set of arguments that reaches it:

    frame = infer(program)                  the main function; or infer(program, row, [Known((2, 3)), ...])
    frames_of(program, row)                 a function as the main one calls it, such as one that is compiled
    frame[value]                            a `Known`: .shape, .numbers, .number, .element_shape, .length
    frame.inputs(row)                       the same for each data input of an op
    frame.inner[row]                        the frames of what an op runs: a callee, the branches, or body and condition
    frame.reached()                         this frame and all within it
    frame.loops[row]                        a `Loop`: its variables on `entry`, `after_one_trip`, and in `any_trip`
    frame.branches[row]                     per branch, its results before they are joined
    frame.misfits[row]                      why an op's inputs cannot fit

Values go by their `index` and ops by their row. `known.differ` tells a proved conflict from a mere unknown.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from tfcompkit.ir.arrays import Flags, Ragged, follow, grouped, row
from tfcompkit.ir.nesting import Nested, finish
from tfcompkit.ir.op_types import (
    BRANCH_REGIONS,
    BRANCHES,
    CALLS,
    GRAPH,
    ISLAND,
    LOOPS,
    MERGE,
    REGION_YIELDS,
    RETURN,
    SINK,
    SOURCE,
    SWITCH,
)
from tfcompkit.ir.program import Program
from tfcompkit.ir.queries import per_program
from tfcompkit.systems.constants.inputs import DEVICE_WRAPPERS, is_invariant
from tfcompkit.systems.pruning.rule import needed_by_fetches
from tfcompkit.systems.shapes import declared, variables
from tfcompkit.systems.shapes.known import UNKNOWN, Known, Misfit, Shape, join
from tfcompkit.systems.shapes.ops import RULES

RUN_ONCE = {*CALLS, *DEVICE_WRAPPERS}  # what they hold or call
MOST_TRIPS = 12  # in search of a loop's fixed point; after that its variables are unknown
MOST_FRAMES = 64  # of one function or region; after that its arguments are unknown, which keeps the work linear
MOST_OPS_BACKWARDS = 10_000  # in a function whose variables are worked out from their uses


class Loop(NamedTuple):
    """Per loop variable. The first trip is made as XLA compiles it: with the shapes on entry, and no varying value."""

    entry: Sequence[Known]
    after_one_trip: Sequence[Known]
    any_trip: Sequence[Known]
    first_trip: Frame | None = None


@dataclass(eq=False)
class Frame:
    """One function or region, for one set of arguments."""

    program: Program
    block: int
    outer: Frame | None = None  # that around a region, whose values it may use
    proved: Mapping[int, Shape] = field(default_factory=dict)  # by the uses of its variables
    known: dict[int, Known] = field(default_factory=dict)
    results: list[Known] = field(default_factory=list)
    inner: dict[int, list[Frame]] = field(default_factory=dict)
    loops: dict[int, Loop] = field(default_factory=dict)  # a TensorFlow 1 loop has one at each Merge
    branches: dict[int, list[list[Known]]] = field(default_factory=dict)
    misfits: dict[int, str] = field(default_factory=dict)

    @property
    def function(self) -> int:
        structure = self.program.structure
        return int(structure.function[structure.owner[self.block]])

    def __getitem__(self, value: int) -> Known:
        value = int(self.program.graph.origin[value])
        frame: Frame | None = self
        while frame and value not in frame.known:
            frame = frame.outer
        return frame.known[value] if frame else declared.typed(UNKNOWN, _type_of(self.program, value))

    def inputs(self, op: int) -> list[Known]:
        return [self[value] for value in row(self.program.graph.inputs, op).tolist()]

    def reached(self) -> list[Frame]:
        """Not by way of an op that the main graph's fetches do not need, such as the call of another signature."""
        found = [self]
        seen = {self}
        for frame in found:
            run = [frames for op, frames in frame.inner.items() if not _is_pruned_from_main(self.program)[op]]
            fresh = dict.fromkeys(inner for frames in run for inner in frames if inner not in seen)
            seen.update(fresh)
            found += fresh
        return found

    def note(self, values: Sequence[int], found: Sequence[Known]) -> None:
        for value, known in zip(values, _padded(found, len(values))):
            known = declared.noted(declared.typed(known, _type_of(self.program, value)), self.program, value)
            if value in self.proved and self.program.structure.is_resource[value]:
                known = replace(known, item=(known.item or UNKNOWN).refined(self.proved[value]))
            elif value in self.proved:
                known = known.refined(self.proved[value])
            self.known[value] = known


def infer(program: Program, function: int | None = None, arguments: Sequence[Known] = ()) -> Frame:
    """Of the function in this row, by default the main one. Its arguments also have what their types say."""
    block = program.structure.body(program.graph.entry if function is None else function)
    return finish(_walker(program).frame(block, arguments))


def frames_of(program: Program, function: int) -> list[Frame]:
    """A function's frames as the main one reaches it; if it does not, one with only its declared types."""
    block = program.structure.body(function)
    return [frame for frame in infer(program).reached() if frame.block == block] or [infer(program, function)]


class Walker:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.structure = program.structure
        self._nodes = _nodes_by_block(program)
        self._is_switch = self.structure.is_a(SWITCH, "tf_executor._SwitchN")
        self._is_read = self.structure.is_a("tf.ReadVariableOp")
        self._frames: dict[tuple[int, tuple[Known, ...]], Frame] = {}
        self._answers: dict[Hashable, list[Known]] = {}
        self._walks = Counter[int]()
        self._active: set[int] = set()

    def frame(self, block: int, arguments: Sequence[Known], outer: Frame | None = None) -> Nested[Frame]:
        if block < 0 or block in self._active:  # a function that is missing, or recursive
            return Frame(self.program, block)
        key = block, tuple(arguments)
        if key not in self._frames and self._walks[block] >= MOST_FRAMES and self._active:
            key = block, ()
            outer = None
        if outer is None and key in self._frames:
            return self._frames[key]
        frame = Frame(self.program, block, outer)
        self._walks[block] += 1
        self._active.add(block)
        yield self._walk(frame, key[1])
        if self._has_open_variables(frame):
            frame = yield self._with_variables(frame, key[1])
        self._active.remove(block)
        end = int(self.structure.terminator[block])
        if end >= 0 and self.structure.type_of(end) in (RETURN, *REGION_YIELDS):
            frame.results = frame.inputs(end)
        if outer is None:
            self._frames[key] = frame
        return frame

    def _has_open_variables(self, frame: Frame) -> bool:
        """Whether it reads a variable of unknown shape, and all its ops are sure to run, so that each is evidence."""
        ops = row(self._nodes, frame.block)
        if len(ops) > MOST_OPS_BACKWARDS or self._is_switch[ops].any() or frame.misfits:
            return False
        reads = ops[self._is_read[ops]]
        is_open = any(frame[value].size is None for value in self.structure.results.lo[reads].tolist())
        return is_open and variables.keep_their_shapes(self.program)

    def _with_variables(self, frame: Frame, arguments: Sequence[Known]) -> Nested[Frame]:
        """Go backwards and forwards in turn. If the uses contradict each other, none of them is believed."""
        latest = frame
        for _ in range(MOST_TRIPS):
            try:
                news = variables.proved(self.program, row(self._nodes, frame.block).tolist(), latest.__getitem__)
            except Misfit:
                return frame
            if not news:
                break
            latest = Frame(self.program, frame.block, frame.outer, {**latest.proved, **news})
            yield self._walk(latest, arguments)
            if latest.misfits:
                return frame
        return latest

    def _walk(self, frame: Frame, arguments: Sequence[Known]) -> Nested[None]:
        """Once, or with TensorFlow 1's loops until what their back edges bring round stays the same."""
        frame.note(row(self.structure.arguments, frame.block).tolist(), arguments)
        ops = row(self._nodes, frame.block).tolist()
        brought: dict[int, Known] = {}  # by a NextIteration's Source
        for trip in range(MOST_TRIPS + 1):
            frame.misfits.clear()
            before = dict(brought)
            for op in ops:
                op_type = self.structure.type_of(op)
                inputs = frame.inputs(op)
                results = [value for value in row(self.structure.results, op).tolist() if self.structure.is_data[value]]
                if op_type == "tf.Const" and results:
                    frame.known[results[0]] = declared.constant(self.program, op, _type_of(self.program, results[0]))
                elif op_type == SINK:
                    source = int(self.program.graph.partner[op])
                    brought[source] = join([*inputs, brought.get(source, inputs[0])])
                elif op_type == SOURCE:
                    frame.note(results, [brought.get(op, UNKNOWN)])
                elif op_type == MERGE:
                    frame.note(results, [self._merge(frame, op, before), Known(())])
                elif op_type in RULES:
                    frame.note(results, self._by_rule(frame, op, inputs, results))
                else:
                    frame.note(results, (yield self._through(frame, op, inputs)))
            if brought == before:
                return
            if trip == MOST_TRIPS - 1:
                brought = dict.fromkeys(brought, UNKNOWN)

    def _merge(self, frame: Frame, op: int, brought: dict[int, Known]) -> Known:
        """The end of a TensorFlow 1 branch, or the head of a loop, where the back edge is at first left out."""
        definers = self.structure.definer[row(self.program.graph.inputs, op)].tolist()
        sources = [one for one in definers if one >= 0 and self.structure.type_of(one) == SOURCE]
        options = [known for one, known in zip(definers, frame.inputs(op)) if one not in sources] or [UNKNOWN]
        if not sources:
            frame.branches[op] = [[option] for option in options]
            return join(options)
        returning = [brought[source] for source in sources if source in brought]
        merged = replace(join([*options, *returning]), values=None)
        if returning:
            frame.loops[op] = frame.loops.get(op, Loop(options[:1], returning[:1], ()))._replace(any_trip=[merged])
        return merged

    def _by_rule(self, frame: Frame, op: int, inputs: list[Known], results: list[int]) -> list[Known]:
        """A model repeats its layers, so a rule is asked each question only once."""
        op_type = self.structure.type_of(op)
        types = [self.structure.value_type[value] for value in row(self.program.graph.inputs, op).tolist() + results]
        question = op_type, self.program.attribute_sets[op], tuple(inputs), tuple(types)
        if (answers := self._answers.get(question)) is None:
            try:
                answer = declared.applied(RULES[op_type], self.program, op, inputs)
            except Misfit as misfit:
                frame.misfits[op] = str(misfit)
                return []
            given = answer if isinstance(answer, list) else [answer] * len(results)
            answers = self._answers[question] = [one if isinstance(one, Known) else Known(one) for one in given]
        return answers

    def _through(self, frame: Frame, op: int, inputs: list[Known]) -> Nested[list[Known]]:
        """The results of a call, a branch or a loop. Of any other op without a rule, only those that it declares."""
        op_type = self.structure.type_of(op)
        regions = [
            block for block in row(self.structure.op_blocks, op).tolist() if not self.structure.is_later_block[block]
        ]
        functions = row(self.program.graph.callees, op).tolist()
        blocks = regions or [self.structure.body(function) if function >= 0 else -1 for function in functions]
        outer = frame if regions else None
        found: list[Known] = []
        if op_type in LOOPS and len(blocks) == 2:
            body, condition = blocks[::-1] if regions else blocks
            frame.loops[op] = yield self._loop(op, body, inputs, outer)
            found = self._as_declared(op, frame.loops[op].any_trip)
            frame.inner[op] = yield self._frames_for([body, condition], found, outer)
        elif op_type in (*BRANCHES, *BRANCH_REGIONS):
            frame.inner[op] = yield self._frames_for(blocks, inputs[1:], outer)
            frame.branches[op] = [branch.results for branch in frame.inner[op]]
            found = [join(options) for options in zip(*frame.branches[op])]
        elif op_type in RUN_ONCE and blocks:
            frame.inner[op] = yield self._frames_for(blocks, inputs, outer)
            found = frame.inner[op][0].results
        elif blocks:
            frame.inner[op] = yield self._frames_for(blocks, (), outer)
        return self._as_declared(op, found) if op_type in (*BRANCHES, *LOOPS) else found

    def _frames_for(self, blocks: list[int], arguments: Sequence[Known], outer: Frame | None) -> Nested[list[Frame]]:
        frames = []
        for block in blocks:
            frames.append((yield self.frame(block, arguments, outer)))
        return frames

    def _loop(self, op: int, body: int, entry: list[Known], outer: Frame | None) -> Nested[Loop]:
        """Join what the body gives with what it was given, until that changes nothing."""
        stays = [is_invariant(self.program, op, place) for place in range(len(entry))]
        variables = [known if kept else replace(known, values=None) for known, kept in zip(entry, stays)]
        first = trip = yield self.frame(body, variables, outer)
        for _ in range(MOST_TRIPS):
            joined = [join(pair) for pair in zip(variables, _padded(trip.results, len(entry)))]
            if joined == variables:
                break
            variables = joined
            trip = yield self.frame(body, variables, outer)
        else:
            variables = [UNKNOWN] * len(entry)
        return Loop(entry, _padded(first.results, len(entry)), variables, first)

    def _as_declared(self, op: int, found: Sequence[Known]) -> list[Known]:
        shapes = declared.attribute(self.program, op, "output_shapes")
        if not isinstance(shapes, list) or not all(isinstance(shape, tuple | None) for shape in shapes) or not shapes:
            return list(found)
        return [known.refined(shape) for known, shape in zip(_padded(found, len(shapes)), shapes)]


_walker = per_program(Walker)


@per_program
def _is_pruned_from_main(program: Program) -> Flags:
    is_pruned: Flags = ~needed_by_fetches(program) & (program.structure.function == program.graph.entry)
    return is_pruned


def _nodes_by_block(program: Program) -> Ragged:
    """The ops of each function or region, with graphs and islands seen through."""
    structure = program.structure
    outermost = follow(np.where(structure.is_a(ISLAND, GRAPH)[structure.parent], structure.parent, structure.rows))
    nodes = program.graph.nodes
    return grouped(structure.ops.block[outermost[nodes]], len(structure.terminator), nodes)


def _type_of(program: Program, value: int) -> str:
    return program.structure.lineage.value_types[program.structure.value_type[value]]


def _padded(found: Sequence[Known], count: int) -> list[Known]:
    return [*found[:count], *[UNKNOWN] * (count - len(found))]
