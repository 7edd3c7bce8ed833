"""All that is fixed for the runs of one module with one set of options."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

from tfcompkit.ir.errors import InputError
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo import opcodes
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.execution.hlo import callbacks, needs
from tfcompkit.systems.execution.hlo.channels import Channels
from tfcompkit.systems.execution.hlo.evaluator import MARKERS, Evaluator, fitted, size_in_bytes
from tfcompkit.systems.execution.hlo.host import TRANSFERS, Host
from tfcompkit.systems.execution.hlo.loops import is_counted
from tfcompkit.systems.execution.hlo.topology import COLLECTIVES, Topology
from tfcompkit.systems.execution.hlo.whole import Wholes
from tfcompkit.systems.execution.machine import Trouble
from tfcompkit.systems.execution.ops.hlo.arrays import Function
from tfcompkit.systems.execution.ops.hlo.table import SEMANTICS
from tfcompkit.systems.execution.options import Options, by_name, check_names
from tfcompkit.systems.execution.values import Skipped
from tfcompkit.systems.tokens.verifier.result import verify

# These take time, so they are steps of a run, though their order changes nothing.
HEAVY = ("dot", "convolution", "fusion", "custom-call", "call", "while", "conditional", "sort", "scatter")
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


class Setting:
    def __init__(self, program: Program, options: Options) -> None:
        self.program = program
        self.options = options
        self.topology = Topology(program, options)
        self.channels = Channels(self.topology)
        self.host = Host(program, options.host)
        self.wholes = Wholes(self.topology)
        self.code = cache(self._code)
        self.group = cache(self.topology.group)
        names = [op_type.removeprefix(opcodes.PREFIX) for op_type in program.structure.lineage.op_types]
        self.opcodes = [names[number] for number in program.structure.ops.type.tolist()]
        self.talks: list[bool] = needs.talks(program).tolist()
        # Whether all devices go through the same collectives and nothing else. None until a machine has tried it.
        has_transfers = hlo.having(program, *TRANSFERS).any()
        self.is_in_step: bool | None = False if has_transfers or self.topology.is_group else None

    @cached_property
    def evaluator(self) -> Evaluator:
        program = self.program
        options = self.options
        total = self._total_bytes()
        is_for_verdict = options.compute is None and options.inputs is None and (self._takes_data() or total > LARGE)
        if options.compute == "control" or is_for_verdict:
            return Evaluator(program, options, self.topology, needs.needed_for_control(program))
        if total > options.max_bytes:
            advice = "For the verdict alone use compute='control', or else raise max_bytes"
            raise InputError(f"this run could take {total / 2**30:,.1f} GiB. {advice}", program.file)
        return Evaluator(program, options, self.topology, None)

    def _parameters(self) -> list[int]:
        return [op for entry in self.topology.entries for op in hlo.parameters(self.program, entry)]

    def _takes_data(self) -> bool:
        return any(part.is_array for op in self._parameters() for _, part in hlo.shape(self.program, op).walk())

    def _total_bytes(self) -> int:
        structure = self.program.structure
        sizes = [size_in_bytes(shape) if shape.is_array else 0 for shape in hlo.lineage_of(self.program).shapes]
        types = structure.value_type[structure.results.lo[hlo.is_instruction(self.program)]].tolist()
        return sum(sizes[number] for number in types) * self.topology.count // len(self.topology.entries)

    def faults(self) -> Iterator[Trouble]:
        """What makes the verdict "invalid"."""
        for found in verify(self.program).faults:
            yield Trouble("invalid", found.op.index, found.message)
        yield from self.channels.faults(self.options.host)

    def skipped_loops(self) -> list[int]:
        """Those that are not run, nor sure to end."""
        needed = self.evaluator.needed
        if needed is None:
            return []
        loops = hlo.rows_of(self.program, "while").tolist()
        return [op for op in loops if not (needed[op] or self.talks[op] or is_counted(self.program, op))]

    def cautions(self) -> Iterator[tuple[int, str]]:
        """Where the verdict rests on something that the user may not expect."""
        for op in self.skipped_loops():
            yield op, "this loop is taken to end, but was not run. To run it, give the inputs and use compute='all'"
        yield from self.topology.misfits()

    def gaps(self, arguments: Sequence[Sequence[Any]]) -> Iterator[Skipped]:
        """What would have to be given, beside each device's arguments, for every value to be computed."""
        program = self.program
        options = self.options
        inputs = [data for some in arguments for data in some if isinstance(data, Skipped)]
        yield from inputs
        yield from callbacks.gaps(program, options.ops)
        if self.evaluator.needed is None:
            return
        if options.compute == "control" or not inputs:
            yield Skipped(-1, "what no branch needs", "compute", "all")
        for op in hlo.rows_of(program, "custom-call").tolist():
            name = hlo.target(program, op)
            if name not in (*options.ops, *SEMANTICS, *MARKERS) and not callbacks.is_callback(program, op):
                yield Skipped(op, f"{Op(program, op)}, which tfcompkit cannot compute", "ops", name)

    def is_move(self, op: int) -> bool:
        return self.talks[op] or (self.opcodes[op] in HEAVY and hlo.target(self.program, op) not in MARKERS)

    def _code(self, computation: int) -> Code:
        program = self.program
        members = hlo.members(program, computation)
        first = members.start
        parameters = [op - first for op in hlo.parameters(program, computation)]
        code = Code(first, [], [[] for _ in members], [], [], parameters, hlo.root(program, computation) - first)
        for op in members:
            operands = [source - first for source in hlo.operands(program, op)]
            inputs = {*operands, *(source - first for source in hlo.predecessors(program, op))}
            for source in inputs:
                code.followers[source].append(op - first)
            code.operands.append(operands)
            code.inputs.append(len(inputs))
            has_action = not self.is_move(op) and self.opcodes[op] != "parameter"
            code.actions.append(self.evaluator.action(op) if has_action else None)
        return code

    def posts_all(self, op: int) -> bool:
        """Whether an async-start only posts transfers and collectives, rather than running a computation that waits."""
        program = self.program
        talking = [inner for inner in hlo.members(program, hlo.callees(program, op)[0]) if self.talks[inner]]
        posts = all(self.opcodes[inner] in (*opcodes.STARTS, *COLLECTIVES) for inner in talking)
        return posts and all(self.opcodes[user] == "tuple" for inner in talking for user in hlo.users(program, inner))

    def arguments(self, device: int) -> list[Any]:
        program = self.program
        given = self.options.inputs
        if callable(given):
            given = given(device)
        taken = {hlo.written_name(program, op): op for op in hlo.parameters(program, self.topology.entry(device))}
        if isinstance(given, Mapping):
            check_names(given, [hlo.written_name(program, op) for op in self._parameters()], "parameter")
        else:
            arrays = [name for name, op in taken.items() if not hlo.shape(program, op).is_token]
            has_no_tokens = isinstance(given, Sequence) and len(given) == len(arrays)
            given = {} if given is None else by_name(given, arrays if has_no_tokens else list(taken))
        found = []
        for name, op in taken.items():
            shape = hlo.shape(program, op)
            if name in given:
                data = given[name] if callable(self.options.inputs) else self.wholes.share(given[name], op, device)
                found.append(fitted(data, shape, f"the input {name}", Op(program, op)))
            elif shape.is_token:
                found.append(None)
            else:
                found.append(Skipped(op, f"{Op(program, op)}, an input that was not given", "inputs", name))
        return found
