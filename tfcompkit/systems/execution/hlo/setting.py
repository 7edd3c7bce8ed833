"""All that is fixed for the runs of one module with one set of options."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from tfcompkit.explain.why import counted, listed
from tfcompkit.ir.errors import InputError, did_you_mean
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo import opcodes
from tfcompkit.ir.hlo.text import Misfit
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.execution.hlo import needs, topology
from tfcompkit.systems.execution.hlo.arrays import SEMANTICS, Function
from tfcompkit.systems.execution.hlo.evaluator import (
    ANNOTATIONS,
    FROM_SHARDS,
    TO_SHARD,
    Evaluator,
    given_value,
    size_in_bytes,
    target,
)
from tfcompkit.systems.execution.hlo.topology import Topology
from tfcompkit.systems.execution.machine import Options, Stop, Trouble
from tfcompkit.systems.execution.values import Skipped
from tfcompkit.systems.tokens.verifier.result import verify

# These take time, so they are steps of a run, though their order changes nothing.
HEAVY = ("dot", "convolution", "fusion", "custom-call", "call", "while", "conditional", "sort", "scatter")
HOST = "host"
LARGE = 2**24  # bytes: of a larger module with no inputs, only the verdict is computed unless more is asked for


class Code(NamedTuple):
    """A computation, with its instructions numbered from 0. Those with no action are moves."""

    first: int
    operands: list[list[int]]
    followers: list[list[int]]
    inputs: list[int]  # how many each waits for
    actions: list[Function | None]
    parameters: list[int]
    root: int


class End(NamedTuple):
    """Where a send or recv leads. The `line` is a pair of devices, a channel, HOST, or None if there is no other
    end."""

    line: Hashable
    peers: tuple[int, ...] = ()
    is_elsewhere: bool = False  # its sharding puts it on another device


class Setting:
    def __init__(self, program: Program, options: Options) -> None:
        self.program, self.options, self.topology = program, options, Topology(program, options)
        self._codes: dict[int, Code] = {}
        self._ends: dict[tuple[int, int], End] = {}
        self._groups: dict[tuple[int, int], tuple[int, ...]] = {}
        self._from_host: dict[Hashable, Any] = {}
        self.delivered: set[Hashable] = set()  # what the host's callbacks have been given, so that a replay is silent
        self.opcodes = [
            name.removeprefix(opcodes.PREFIX)
            for name in map(program.structure.lineage.op_types.__getitem__, program.structure.ops.type.tolist())
        ]
        self.talks: list[bool] = needs.talks(program).tolist()
        # Whether all devices go through the same collectives and nothing else. None until a machine has tried it.
        has_ends = hlo.having(program, *opcodes.STARTS, "infeed", "outfeed").any()
        self.is_in_step: bool | None = False if has_ends or self.topology.is_group else None

    @cached_property
    def evaluator(self) -> Evaluator:
        program, options = self.program, self.options
        taken = [hlo.shape(program, op) for entry in self.topology.entries for op in hlo.parameters(program, entry)]
        lacks_inputs = options.inputs is None and any(part.is_array for shape in taken for _, part in shape.walk())
        sizes = [size_in_bytes(shape) * shape.is_array for shape in hlo.lineage_of(program).shapes]
        types = program.structure.value_type[program.structure.results.lo[hlo.is_instruction(program)]].tolist()
        total = sum(map(sizes.__getitem__, types)) * self.topology.count // len(self.topology.entries)
        is_for_verdict = options.compute is None and (lacks_inputs or (options.inputs is None and total > LARGE))
        if options.compute == "control" or is_for_verdict:
            return Evaluator(program, options, self.topology, needs.needed_for_control(program))
        if total > options.max_bytes:
            raise InputError(
                f"this run could take {total / 2**30:,.1f} GiB. For the verdict alone use "
                "compute='control', or else raise max_bytes",
                program.file,
            )
        return Evaluator(program, options, self.topology, None)

    def faults(self) -> Iterator[Trouble]:
        """What makes the verdict "invalid"."""
        program = self.program
        for found in verify(program).faults:
            yield Trouble("invalid", found.op.index, found.message)
        for op in topology.by_channel(program):
            kind, channel = self.opcodes[op], hlo.channel(program, op)
            other = "recv" if kind == "send" else "send"
            if channel in self.options.host:
                continue
            if channel is not None and not self._others(op):
                given = "data" if kind == "recv" else "None"
                yield Trouble(
                    "invalid",
                    op,
                    f"this {kind} on channel {channel} has no route, and no {other} in the program. Load the other "
                    f"device's module with it, as a group, or stand in for that with host={{{channel}: {given}}}",
                )
            elif channel is None or not (
                self.topology.is_group
                or topology.placed_on(program, op) is not None
                or program.landmark("tokens") != "today"
            ):
                yield Trouble(
                    "invalid", op, f"this {kind} has no route. Give it one, or give both ends a channel and a sharding"
                )

    def skipped_loops(self) -> list[int]:
        if (needed := self.evaluator.needed) is None:
            return []
        return [op for op in hlo.rows_of(self.program, "while").tolist() if not needed[op] and not self.talks[op]]

    def cautions(self) -> Iterator[tuple[int, str]]:
        """Where the verdict rests on something that the user may not expect."""
        for op in self.skipped_loops():
            yield op, "this loop is taken to end. It has no transfer and no branch needs it, so it was not run"
        yield from self.topology.misfits()

    def gaps(self, arguments: Sequence[Sequence[Any]]) -> Iterator[Skipped]:
        """What would have to be given, beside each device's arguments, for every value to be computed."""
        program, options = self.program, self.options
        inputs = [data for some in arguments for data in some if isinstance(data, Skipped)]
        yield from inputs
        if self.evaluator.needed is None:
            return
        if options.compute == "control" or not inputs:
            yield Skipped(-1, "what no branch needs", "compute", "all")
        for op in hlo.rows_of(program, "custom-call").tolist():
            if (name := target(program, op)) not in (*options.ops, *SEMANTICS, *ANNOTATIONS, *TO_SHARD, *FROM_SHARDS):
                yield Skipped(op, f"{Op(program, op)}, which tfcompkit cannot compute", "ops", name)

    def check_host(self) -> None:
        starts = hlo.rows_of(self.program, *opcodes.STARTS, "infeed", "outfeed").tolist()
        known = [*dict.fromkeys(key for op in starts if (key := self.host_key(op)) is not None)]
        for key in self.options.host.keys() - known:
            raise InputError(
                f"the host has nothing to do for {key!r}: expected {listed(map(repr, known)) or 'no host'}"
            )

    @cached_property
    def _by_channel(self) -> dict[tuple[str, int | None], list[int]]:
        found: dict[tuple[str, int | None], list[int]] = {}
        for op in topology.by_channel(self.program):
            found.setdefault((self.opcodes[op], hlo.channel(self.program, op)), []).append(op)
        return found

    def _others(self, op: int) -> list[int]:
        return self._by_channel.get(
            ("recv" if self.opcodes[op] == "send" else "send", hlo.channel(self.program, op)), []
        )

    def _home(self, op: int) -> int:
        parent = self.program.structure.parent
        if self.topology.is_group:
            return parent[self.topology.entries].tolist().index(parent[parent[op]])
        return topology.placed_on(self.program, op) or 0

    def end(self, op: int, device: int) -> End:
        if (op, device) not in self._ends:
            self._ends[op, device] = self._end(op, device)
        return self._ends[op, device]

    def _end(self, op: int, device: int) -> End:
        program, is_send = self.program, self.opcodes[op] == "send"
        if topology.pairs_of(program, op) is not None:
            peers = tuple(self.topology.partners(op, device, int(is_send))[:1])
            return End(((device, *peers) if is_send else (*peers, device)) if peers else None, peers)
        if hlo.is_host_transfer(program, op) or not self._others(op):
            return End(HOST)
        if self._home(op) != device:
            return End(None, (), is_elsewhere=True)
        return End(hlo.channel(program, op), tuple({self._home(other) for other in self._others(op)}))

    def group(self, op: int, device: int) -> tuple[int, ...]:
        if (op, device) not in self._groups:
            self._groups[op, device] = self.topology.group(op, device)
        return self._groups[op, device]

    def meeting(self, op: int, callers: Sequence[int]) -> Hashable:
        """Equal for collectives that meet. Each meets itself on the other devices, but those in the branches of one
        conditional also meet one another, if they have the same channel and are alike."""
        program, channel = self.program, hlo.channel(self.program, op)
        if self.topology.is_group:
            return channel
        conditionals = [caller for caller in callers if self.opcodes[caller] == "conditional"]
        if channel is None or not conditionals:
            return op
        texts = [hlo.texts(program, op).get(key) for key in ("source_target_pairs", "dimensions")]
        reducers = [self.opcodes[hlo.root(program, callee)] for callee in hlo.callees(program, op)]
        shapes = [(part.element, part.dimensions) for _, part in hlo.shape(program, op).walk()]
        return conditionals[0], channel, self.opcodes[op], *texts, *reducers, *shapes

    def is_move(self, op: int) -> bool:
        is_heavy = self.opcodes[op] in HEAVY and target(self.program, op) not in (*ANNOTATIONS, *TO_SHARD, *FROM_SHARDS)
        return self.talks[op] or is_heavy

    def code(self, computation: int) -> Code:
        if computation not in self._codes:
            program, members = self.program, hlo.members(self.program, computation)
            first, followers = members.start, [list[int]() for _ in members]
            operands = [[source - first for source in hlo.operands(program, op)] for op in members]
            inputs = [{*own, *(p - first for p in hlo.predecessors(program, op))} for op, own in zip(members, operands)]
            for place, sources in enumerate(inputs):
                for source in sources:
                    followers[source].append(place)
            actions = [
                None if self.is_move(op) or self.opcodes[op] == "parameter" else self.evaluator.action(op)
                for op in members
            ]
            taken, root = (
                [op - first for op in hlo.parameters(program, computation)],
                hlo.root(program, computation) - first,
            )
            self._codes[computation] = Code(first, operands, followers, [*map(len, inputs)], actions, taken, root)
        return self._codes[computation]

    def posts_all(self, op: int) -> bool:
        """Whether an async-start only posts transfers and collectives, rather than running a computation that waits."""
        program = self.program
        talking = [inner for inner in hlo.members(program, hlo.callees(program, op)[0]) if self.talks[inner]]
        posts = all(self.opcodes[inner] in (*opcodes.STARTS, *topology.COLLECTIVES) for inner in talking)
        return posts and all(self.opcodes[user] == "tuple" for inner in talking for user in hlo.users(program, inner))

    def arguments(self, device: int) -> list[Any]:
        program, given = self.program, self.options.inputs
        given = given(device) if callable(given) else given
        taken = {hlo.written_name(program, op): op for op in hlo.parameters(program, self.topology.entry(device))}
        if isinstance(given, Mapping):
            known = [hlo.written_name(program, op) for e in self.topology.entries for op in hlo.parameters(program, e)]
            for name in given.keys() - known:
                raise InputError(
                    f"there is no parameter {name!r}: expected "
                    f"{listed(known) or 'none'}.{did_you_mean(str(name), known)}"
                )
        elif given is not None and (not isinstance(given, list | tuple) or len(given) != len(taken)):
            raise InputError(
                f"expected a list of {counted(len(taken), 'input')} ({listed(taken)}), or a dict of them by name"
            )
        named = given if isinstance(given, Mapping) else dict(zip(taken, given or ()))
        return [
            self._fitted(named[name], op, hlo.shape(program, op), f"the input {name}")
            if name in named
            else None
            if hlo.shape(program, op).is_token
            else Skipped(op, f"{Op(program, op)}, an input that was not given", "inputs", name)
            for name, op in taken.items()
        ]

    def _fitted(self, data: Any, op: int, shape: Any, what: str) -> Any:
        try:
            return given_value(data, shape, what)
        except Misfit as fault:
            raise Op(self.program, op).error(fault.message) from None

    def host_key(self, op: int) -> Any:
        return hlo.channel(self.program, op) if self.opcodes[op] in opcodes.STARTS else self.opcodes[op]

    def from_host(self, op: int, device: int, number: int) -> Any:
        """A callback is asked once for each receipt, however often that is replayed."""
        key, shape = self.host_key(op), hlo.payload(self.program, op)
        if key not in self.options.host:
            gap = Skipped(op, f"{Op(self.program, op)}, for which the host was given no data", "host", key)
            if self.evaluator.needed is None:
                raise Stop("unknown", f"it needs data from the host. Give that with host={{{key!r}: data}}", gap)
            return gap
        if (key, device, number) not in self._from_host:
            data = self.options.host[key]() if callable(self.options.host[key]) else self.options.host[key]
            fitted = (
                Skipped(op, f"{Op(self.program, op)}, whose data was left open", "host", key)
                if data is None
                else self._fitted(data, op, shape, f"the host's data for {key}")
            )
            self._from_host[key, device, number] = fitted
        return self._from_host[key, device, number]

    def to_host(self, op: int, device: int, number: int, payload: Any) -> None:
        callback = self.options.host.get(key := self.host_key(op))
        if callable(callback) and (key, device, number) not in self.delivered:
            self.delivered.add((key, device, number))
            callback(payload)
