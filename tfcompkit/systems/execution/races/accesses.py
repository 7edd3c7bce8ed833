"""Which variables each node reads and writes. Handles and shared buffers are followed through calls, branches and
loops."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from functools import cache, partial
from typing import NamedTuple

from tfcompkit.ir import nesting
from tfcompkit.ir.arrays import row
from tfcompkit.ir.op_types import LOOPS, MERGE, SINK
from tfcompkit.systems.effects import meetings
from tfcompkit.systems.execution.plans import sharing, variables
from tfcompkit.systems.execution.plans.dependencies import (
    CONDITIONALS,
    SWITCHES,
    VARIABLES,
    Plans,
    blocks_run,
    data_operands,
    data_results,
)
from tfcompkit.systems.execution.plans.paths import Paths

ANY = "?"  # stands for a variable that cannot be told
MAY_BE_A_COPY = "the tensor shares the variable's buffer only if the op that made it found nothing to copy"
MAY_RESIZE = "only if the Assign changes the variable's size, which gives it a new buffer"
OTHER_STATE = re.compile(r"tf\.(?:\w*(TPUEmbedding)\w*|(Print)\w*)")
HOLDS_HANDLES = re.compile("TensorList|Optional|Iterator|Stack|Select")


class Access(NamedTuple):
    """A read or a write. An op on another device reads a copy, which is made at any time after the node `since`."""

    variable: str
    writes: bool
    op: int
    doubt: str = ""  # why it may not happen
    since: int = -1
    is_reported: bool = True  # if not, it is to other state, whose order only a search must know of
    takes_buffer: bool = False  # it is about which buffer the variable has, and not what is in that
    is_per_trip: bool = False  # each trip of a frame has state of its own


class Alias(NamedTuple):
    """A variable that a handle stands for, or in whose buffer a tensor lies."""

    variable: str
    is_sure: bool = True

    def read_by(self, op: int, since: int = -1) -> Access:
        return Access(self.variable, False, op, "" if self.is_sure else MAY_BE_A_COPY, since)


Aliases = frozenset[Alias]
Known = Mapping[int, Aliases]  # by value
NONE: Aliases = frozenset()


class Summary(NamedTuple):
    """Of a node or a block, with all that it calls."""

    results: list[Aliases]
    accesses: frozenset[Access]


class Visit(NamedTuple):
    """A block's accesses by node, for one choice of the variables that it is given."""

    paths: Paths
    accesses: dict[int, frozenset[Access]]


def visits(plans: Plans) -> list[Visit]:
    """Every block that may run, each after those that it calls."""
    tracer = Tracer(plans)
    passed = variables.passed_in(plans.program, plans.main, plans.arguments)
    nesting.finish(tracer.block(plans.top, {value: frozenset([Alias(name)]) for value, name in passed.items()}))
    return tracer.visits


class Tracer:
    def __init__(self, plans: Plans) -> None:
        self.plans = plans
        self.program = plans.program
        self.structure = plans.program.structure
        self.visits: list[Visit] = []
        self._summaries: dict[Hashable, Summary] = {}
        self._paths = cache(partial(Paths, plans))

    def block(self, block: int, given: Known) -> nesting.Nested[Summary]:
        key = block, frozenset(given.items())
        if key in self._summaries:
            return self._summaries[key]
        self._summaries[key] = Summary([], frozenset())  # what a recursive call sees
        paths = self._paths(block)
        plan = self.plans.plan(block)
        known = dict(given)
        accesses = {}
        while True:
            before = dict(known)
            for node in filter(paths.can_run, paths.order or plan.nodes):
                inputs = {value: known[value] for value in plan.inputs[node] if value in known}
                results, accesses[node] = yield self._node(node, inputs)
                if self.structure.type_of(node) == SINK:  # its value comes out of its Source
                    values = data_results(self.program, self.program.graph.partner[node])
                    results = [known.get(data_operands(self.program, node)[0], NONE)]
                else:
                    values = data_results(self.program, node)
                if node in paths.sends:
                    results = [self._sent(self.plans.op_of(paths.sends[node]), known)]
                known.update((value, aliases) for value, aliases in zip(values, results) if aliases)
            if known == before or not paths.has_loops:
                break
        self.visits.append(Visit(paths, accesses))
        returned = [known.get(value, NONE) for value in plan.returned]
        self._summaries[key] = Summary(returned, frozenset().union(*accesses.values()))
        return self._summaries[key]

    def _node(self, node: int, given: Known) -> nesting.Nested[Summary]:
        op = self.plans.op_of(node)
        given, copied = self._on_its_device(node, given)
        own = frozenset([*copied, *self._other_state(op), *self._accesses(op, given)])
        if blocks := blocks_run(self.program, op):
            results, inner = yield self._call(op, blocks, given)
            return Summary(results, own | inner)
        results = [
            self._handle(op, number, given) if self._is_handle(value) else self._buffers(op, number, given)
            for number, value in enumerate(data_results(self.program, op))
        ]
        return Summary(results, own)

    def _call(self, op: int, blocks: list[int], given: Known) -> nesting.Nested[Summary]:
        """A loop is gone round until its values stand for no more variables."""
        op_type = self.structure.type_of(op)
        passed = [given.get(value, NONE) for value in data_operands(self.program, op)]
        if op_type in CONDITIONALS:
            passed = passed[1:]
        captured = given if self.structure.ops.regions[op] else {}
        results: dict[int, Aliases] = defaultdict(frozenset)
        accesses: frozenset[Access] = frozenset()
        while True:
            for block in blocks:
                arguments = zip(row(self.structure.arguments, block).tolist(), passed)
                summary = yield self.block(block, {**captured, **{value: some for value, some in arguments if some}})
                accesses |= summary.accesses
                if op_type not in LOOPS or block == blocks[-1]:
                    for place, aliases in enumerate(summary.results):
                        results[place] |= aliases
            if op_type not in LOOPS:
                return Summary(list(results.values()), accesses)
            carried = [aliases | results[place] for place, aliases in enumerate(passed)]
            if carried == passed:
                return Summary(carried, accesses)
            passed = carried

    # What an op's results stand for.

    def _is_handle(self, value: int) -> bool:
        return bool(self.structure.is_resource[value]) or variables.is_reference(self.program, value)

    def _handle(self, op: int, number: int, given: Known) -> Aliases:
        op_type = self.structure.type_of(op)
        operands = [given.get(value, NONE) for value in data_operands(self.program, op)]
        if op_type in VARIABLES:
            return frozenset([Alias(variables.made_by(self.program, op))])
        if op_type == MERGE:
            return NONE.union(*operands)
        if op_type in SWITCHES or variables.gives_reference(self.program, op):
            return operands[0] if operands else NONE
        if op_type in (*variables.HANDING_ON, "tf.TPUReplicatedInput", "tf.StopGradient"):
            return operands[number] if number < len(operands) else NONE
        if HOLDS_HANDLES.search(op_type) and not op_type.endswith("V2"):
            return frozenset([Alias(ANY)])
        return NONE  # a resource of another kind

    def _sent(self, send: int, known: Known) -> Aliases:
        """A handle stays one on any device, and a tensor stays in its buffer between CPUs."""
        aliases = NONE
        for value in data_operands(self.program, send):
            if self.structure.is_resource[value] or send in sharing.near_sends(self.program):
                aliases |= known.get(value, NONE)
        return aliases

    def _buffers(self, op: int, number: int, given: Known) -> Aliases:
        """The reference variables in whose buffer a result lies."""
        if not given:
            return NONE
        operands = data_operands(self.program, op)
        places, is_sure = sharing.sources(self.program, op, number)
        tensors = [operands[place] for place in places if place < len(operands)]
        return frozenset(
            Alias(alias.variable, alias.is_sure and is_sure)
            for value in tensors
            if not self.structure.is_resource[value]
            for alias in given.get(value, NONE)
        )

    # What an op reads and writes.

    def _is_taken_as_tensor(self, op: int, value: int) -> bool:
        if variables.is_reference(self.program, value):
            return (value, False) in variables.touched(self.program, op)
        return not self.structure.is_resource[value]

    def _on_its_device(self, node: int, given: Known) -> tuple[Known, list[Access]]:
        """The variables that a node reaches where they are, and its reads of those that are copied to its device."""
        op = self.plans.op_of(node)
        near = dict(given)
        reads = []
        for value, aliases in given.items():
            if self._is_taken_as_tensor(op, value):
                far = {alias for alias in aliases if sharing.is_copied_to(self.program, alias.variable, op)}
                since = max(self.plans.sources(node, [value]), default=-1)
                reads += [alias.read_by(op, since) for alias in far]
                near[value] = aliases - far
        return near, reads

    def _other_state(self, op: int) -> Iterator[Access]:
        program = self.program
        op_type = self.structure.type_of(op)
        if found := OTHER_STATE.fullmatch(op_type):
            yield Access(found[found.lastindex or 0], True, op, is_reported=False)
        elif op_type in meetings.SENDS or op_type in meetings.RECVS:
            end = "the Send" if op_type in meetings.SENDS else "the Recv"
            yield Access(
                f"{end} of {meetings.transfer_key(program, op)}", True, op, is_reported=False, is_per_trip=True
            )
        elif op_type in meetings.COLLECTIVES:  # a device's calls with one key are met in the order in which they start
            calls = f"the calls of {meetings.device_of(program, op)} to {meetings.rivals(program)[op]}"
            yield Access(calls, True, op, is_reported=False, is_per_trip=True)

    def _accesses(self, op: int, given: Known) -> Iterator[Access]:
        if not given:
            return
        program = self.program
        for value, writes in variables.touched(program, op):
            for variable, _ in given.get(value, NONE):
                if writes or self.structure.is_resource[value]:
                    yield Access(variable, writes, op)
                if variables.is_reference(program, value) and (not writes or self.structure.type_of(op) == "tf.Assign"):
                    # Taking the buffer contends with an Assign, which may be the first or may replace it.
                    buffer = Access(f"the buffer of {variable}", writes, op, takes_buffer=True)
                    yield buffer._replace(is_reported=False)
                    if not writes or sharing.may_replace_buffer(program, op):
                        yield buffer._replace(doubt=MAY_RESIZE)
        operands = data_operands(program, op)
        for place in sharing.looked_at(program, op):
            if self._is_taken_as_tensor(op, operands[place]):
                yield from (alias.read_by(op) for alias in given.get(operands[place], NONE))
