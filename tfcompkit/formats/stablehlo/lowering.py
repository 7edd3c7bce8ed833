"""From the tree of ops to an HLO module. A function or a region becomes a computation, to which each op's rule adds.

A model repeats its layers, so most ops are like an earlier one. Those get the same instructions without their rule.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from tfcompkit.formats.stablehlo.names import Names, hlo_name, name_for
from tfcompkit.formats.stablehlo.ops import TERMINATORS, Op, Region, Value
from tfcompkit.formats.stablehlo.shapes import OPAQUE, one_or_tuple
from tfcompkit.ir import locations, syntax
from tfcompkit.ir.errors import InputError, Source, did_you_mean
from tfcompkit.ir.hlo import opcodes, text
from tfcompkit.ir.hlo.assembly import Assembler, Form
from tfcompkit.ir.hlo.inference import require
from tfcompkit.ir.hlo.lineage import NAME, HloLineage
from tfcompkit.ir.hlo.program import HloProgram
from tfcompkit.ir.hlo.shapes import Shape
from tfcompkit.ir.hlo.sharding import Mesh, from_shardy
from tfcompkit.ir.hlo.text import Misfit
from tfcompkit.ir.op_types import FUNCTION

# A rule adds an op's instructions, given the HLO values of its operands, and gives those of its results.
Rule = Callable[["Scope", Op, list[int]], Sequence[int]]
CALLEE_KEYS = ("callee", "decomposition", "called_computations")
RESULT_SHARDING = {"custom_call_target": '"xla.sdy.FuncResultSharding"', "custom_call_has_side_effect": "true"}
DEVICE_COUNTS = {"mhlo.num_replicas": "replica_count", "mhlo.num_partitions": "num_partitions"}


class Step(NamedTuple):
    """An instruction, less its name, its operands and its location."""

    opcode: str
    texts: tuple[tuple[str, str], ...]
    shape: int  # its number, or 0 if it is inferred


class Emitted(NamedTuple):
    step: Step
    name: str  # "" if it is named after the op's result
    operands: list[int]
    value: int


def is_chain(emitted: Sequence[Emitted], operands: list[int], results: Sequence[int]) -> bool:
    """Whether they lead from an op's operands to its result, each taking just the one before, and none is named."""
    for each in emitted:
        if each.name or each.operands != operands:
            return False
        operands = [each.value]
    return operands == results


def captured(*regions: Region) -> list[Value]:
    """The values from outside that these regions use. Constants do not count: a computation makes its own."""
    inside = {argument for region in regions for argument in region.arguments}
    used = list[Value]()
    for op in (op for region in regions for op in region.walk()):
        inside.update(op.results, *(region.arguments for region in op.regions))
        used += op.operands
    return [value for value in dict.fromkeys(used) if value not in inside and not value.constant]


def hints(op: Op, attributes: Mapping[str, str], meshes: Mapping[str, Mesh]) -> dict[str, str]:
    """What `mhlo.` and `sdy.` attributes say of an op's instruction, or of an argument's."""
    found = {}
    sharding = syntax.unquote(attributes.get("mhlo.sharding", '""'))
    sharding = sharding or from_shardy(attributes.get("sdy.sharding", ""), meshes)
    if sharding.startswith("{") and re.fullmatch(text.VALUE, sharding):
        found["sharding"] = sharding
    if written := attributes.get("mhlo.frontend_attributes"):
        entries = syntax.decode(written, op.lineage.aliases)
        require(isinstance(entries, dict), "expected a dictionary in mhlo.frontend_attributes")
        strings = {hlo_name(key): str(value) for key, value in entries.items()}
        found["frontend_attributes"] = text.encode("frontend_attributes", strings)
    return found


class Lowering:
    """One module. `symbols` are its functions and meshes, by name."""

    def __init__(self, lineage: HloLineage, source: Source, module: Op, rules: Mapping[str, Rule]) -> None:
        self.source = source
        self.module = module
        self.rules = rules
        self.lineage = lineage
        self.assembler = Assembler(lineage, "today")
        self.names = Names()  # of computations
        self.symbols: dict[str, Op] = {}
        self.meshes: dict[str, Mesh] = {}
        self.computations: dict[str, str] = {}  # by the function's name
        self.callback_numbers = itertools.count()
        self.value_names: dict[int, str] = {}
        self.forms: dict[tuple[object, ...], Form] = {}
        self.chains: dict[tuple[int, ...], list[Step]] = {}  # by an op's kind and the shapes of its operands
        self.metadata: dict[str, str] = {}  # by location

    @contextmanager
    def blaming(self, op: Op) -> Iterator[None]:
        try:
            yield
        except Misfit as misfit:
            raise self.refusal(op, misfit) from None

    def refusal(self, op: Op, misfit: Misfit) -> InputError:
        return self.source.error(max(op.offset, 0), misfit.message)

    def program(self) -> HloProgram:
        module = self.module
        with self.blaming(module):
            self.find_symbols(module.region(0).ops)
            functions = {name: op for name, op in self.symbols.items() if op.type == FUNCTION and op.regions}
            require(functions, "there is no function here: expected a func.func, such as @main")
            public = [name for name, op in functions.items() if op.attributes.get("sym_visibility") != '"private"']
            entry = "main" if "main" in functions else (public or [*functions])[0]
            for name in self.callees_first(functions):
                self.function(name, functions[name], is_entry=name == entry)
            texts = {
                NAME: text.quote(hlo_name(module.string("sym_name") if "sym_name" in module.attributes else entry))
            }
            for key, hlo_key in DEVICE_COUNTS.items():
                if module.number(key, 1) > 1:
                    texts[hlo_key] = str(module.number(key))
            if self.has_shard_map:  # as in JAX's HLO: until it is partitioned, a collective counts as a side effect
                texts.pop("num_partitions", None)
            if meshes := ", ".join(f"{name} = {self.symbols[name].text('mesh')}" for name in self.meshes):
                texts["frontend_attributes"] = text.encode("frontend_attributes", {"xla.sdy.meshes": f"{{{meshes}}}"})
        self.assembler.end_module(self.computations[entry], texts, module.offset)
        program = self.assembler.finish()
        for value, name in self.value_names.items():
            self.assembler.draft.value_name[value] = name  # the structure has the same list
        return program

    @property
    def has_shard_map(self) -> bool:
        return any(
            op.type == "sdy.manual_computation" or "SPMDShardToFullShape" in op.attributes.get("call_target_name", "")
            for op in self.module.region(0).walk()
        )

    def find_symbols(self, ops: Sequence[Op]) -> None:
        for op in ops:
            with self.blaming(op):
                require(not op.results and not op.operands, f"{op.name} is out of place: expected it in a function")
                if "sym_name" in op.attributes:
                    name = op.string("sym_name")
                    require(name not in self.symbols, f"@{name} is defined twice: expected each name once")
                    self.symbols[name] = op
                if op.type == "sdy.mesh":
                    self.meshes[op.string("sym_name")] = Mesh.read(op.text("mesh"))

    def callees_first(self, functions: Mapping[str, Op]) -> list[str]:
        def callees(function: Op) -> list[str]:
            texts = [op.attributes.get(key, "") for op in function.region(0).walk() for key in CALLEE_KEYS]
            return [name for written in texts if written for name in syntax.symbol_path(written) if name in functions]

        try:
            return [*TopologicalSorter({name: callees(op) for name, op in functions.items()}).static_order()]
        except CycleError as error:
            name = error.args[1][0]
            raise self.source.error(functions[name].offset, f"@{name} calls itself: expected no recursion") from None

    def function(self, name: str, function: Op, is_entry: bool) -> None:
        """The entry's parameters have the names that they have in Python, if the locations give those."""
        with self.blaming(function):
            require(len(function.regions) == 1, f"@{name} has several blocks: expected one, as StableHLO has no jumps")
            scope = Scope(self, function, name)
            body = function.region(0)
            written = dict(enumerate(function.dictionaries("arg_attrs")))
            for number, argument in enumerate(body.arguments):
                stem = is_entry and locations.node_name(argument.location, function.lineage.aliases)
                texts = hints(function, written.get(number, {}), self.meshes)
                scope.bind([argument], [scope.parameter(argument.shape, stem or argument.name, **texts)])
            results = scope.body(body)
            for number, attributes in enumerate(function.dictionaries("res_attrs")[: len(results)]):
                if "sdy.sharding" in attributes:
                    texts = hints(function, attributes, self.meshes) | RESULT_SHARDING
                    result = results[number]
                    results[number] = scope.emit("custom-call", [result], scope.shape(result), "result", **texts)
            self.computations[name] = scope.close(scope.packed(results))

    def callee(self, name: str) -> str | None:
        """A function's computation, or None if the function is only declared."""
        if name not in self.symbols:
            hint = did_you_mean(name, self.symbols)
            raise Misfit(f"@{name} is not defined: expected a function of this module.{hint}")
        return self.computations.get(name)

    def form(self, step: Step, op: Op) -> Form:
        metadata = self.metadata_of(op)
        key = step.opcode, step.texts, metadata
        form = self.forms.get(key)
        if form is None:
            texts = dict(step.texts) | ({"metadata": metadata} if metadata else {})
            form = self.forms[key] = self.assembler.form(step.opcode, texts)
        return form

    def metadata_of(self, op: Op) -> str:
        """Its location, as XLA keeps one."""
        if op.location not in self.metadata:
            parts = []
            if name := locations.node_name(op.location, op.lineage.aliases, in_full=True):
                parts.append(f"op_name={text.quote(name)}")
            if place := locations.python_line(op.location, op.lineage.aliases):
                file, _, line = place.rpartition(":")
                parts.append(f"source_file={text.quote(file)} source_line={line}")
            self.metadata[op.location] = "{" + " ".join(parts) + "}" if parts else ""
        return self.metadata[op.location]


class Scope:
    """A computation that is being made. HLO values are numbers, and an instruction's attributes are HLO text."""

    def __init__(self, lowering: Lowering, op: Op, name: str) -> None:
        self.lowering = lowering
        self.op = op  # which the next instruction is made for
        self.home = lowering.assembler.begin(lowering.names.new(hlo_name(name)), op.offset)
        self.names = Names()
        self.values: dict[Value, int] = {}
        self.emitted: list[Emitted] = []  # for the op at hand

    # Instructions.

    def emit(
        self,
        opcode: str,
        operands: Sequence[int] = (),
        shape: Shape | None = None,
        name: str = "",
        /,
        **texts: str | None,
    ) -> int:
        """Add an instruction. Its shape is inferred unless it is given, and an attribute that is None is left out."""
        lowering = self.lowering
        given = tuple((key, written) for key, written in texts.items() if written)
        step = Step(opcode, given, lowering.lineage.shape_number(shape) if shape else 0)
        if opcodes.CALLBACK.search(texts.get("custom_call_target") or ""):
            name = f"callback.{next(lowering.callback_numbers)}"
        operands = list(operands)
        value = self.add(step, operands, name)
        self.emitted.append(Emitted(step, name, operands, value))
        return value

    def add(self, step: Step, operands: list[int], name: str = "") -> int:
        lowering = self.lowering
        op = self.op
        name = self.names.new(name or name_for(step.opcode, op.results))
        return lowering.assembler.add(self.home, name, lowering.form(step, op), operands, step.shape, (), op.offset)

    def instruction(self, opcode: str, operands: Sequence[int], /, **texts: str | None) -> list[int]:
        """Add the one instruction that the op is, and give its results."""
        op = self.op
        value = self.emit(opcode, operands, op.shape, **hints(op, op.attributes, self.lowering.meshes) | texts)
        return [value] if len(op.results) == 1 else self.elements(value, len(op.results))

    def opaque(self, operands: Sequence[int]) -> list[int]:
        """Keep the op as a custom-call. It may do anything, so it has a side effect, and needs all that it names."""
        op = self.op
        written = ", ".join(f"{key} = {value}" for key, value in op.attributes.items())
        return self.instruction(
            "custom-call",
            [*operands, *map(self.value, captured(*op.regions))],
            custom_call_target=text.quote(op.name),
            custom_call_has_side_effect="true",
            frontend_attributes=f'{{{opcodes.OPAQUE}="true"}}',
            backend_config=text.quote(written) if written else None,
        )

    def parameter(self, shape: Shape, name: str, **texts: str) -> int:
        return self.emit("parameter", (), shape, hlo_name(name), number=str(len(self.home.parameters)), **texts)

    def shape(self, value: int) -> Shape:
        return self.lowering.assembler.shape(value)

    def elements(self, value: int, count: int, named_after: Sequence[Value] = ()) -> list[int]:
        """The first elements of a tuple, which by default stand for the op's results."""
        opcode = "get-tuple-element"
        values = named_after or self.op.results
        names = [name_for(opcode, values[index : index + 1]) for index in range(count)]
        return [self.emit(opcode, [value], None, name, index=str(index)) for index, name in enumerate(names)]

    def packed(self, values: Sequence[int]) -> int:
        """One value as it is, and none or several as a tuple."""
        return values[0] if len(values) == 1 else self.emit("tuple", values)

    # Ops and regions.

    def bind(self, values: Sequence[Value], lowered: Sequence[int]) -> None:
        require(len(values) == len(lowered), f"there are {len(values)} values here: expected {len(lowered)}")
        for value, number in zip(values, lowered):
            if not self.shape(number).fits(value.shape):
                raise Misfit(f"{value.name or 'the result'} has the shape {value.shape}: expected {self.shape(number)}")
            self.define(value, number)

    def define(self, value: Value, number: int) -> None:
        self.values[value] = number
        self.lowering.value_names.setdefault(number, value.name)

    def value(self, value: Value) -> int:
        if value not in self.values:
            if not value.constant:
                raise Misfit(f"{value.name} is not defined: expected a value from above this op")
            self.lower(value.constant)
        return self.values[value]

    def lower(self, op: Op) -> None:
        outer = self.op
        try:  # as `blaming`, which is too slow to enter for every op
            if op.type in TERMINATORS:
                raise Misfit(f"{op.name} ends its region: expected no op after it")
            operands = [*map(self.value, op.operands)]
            self.op = op
            if op.regions:
                self.apply_rule(operands)
            else:
                self.apply_rule_once(operands)
        except Misfit as misfit:
            raise self.lowering.refusal(op, misfit) from None
        self.op = outer

    def apply_rule(self, operands: list[int]) -> Sequence[int]:
        op = self.op
        rule = self.lowering.rules.get(op.type)
        has_hlo_shapes = all(value.shape is not OPAQUE for value in (*op.operands, *op.results))
        if rule and (has_hlo_shapes or op.type == "func.call"):
            results = rule(self, op, operands)
        else:
            results = self.opaque(operands)
        self.bind(op.results, results)
        return results

    def apply_rule_once(self, operands: list[int]) -> None:
        """If an op becomes a chain of instructions, the next op of its kind gets the same chain."""
        chains = self.lowering.chains
        shapes = self.lowering.assembler.draft.value_type
        key = self.op.kind, *map(shapes.__getitem__, operands)
        if key in chains:
            values = operands
            for step in chains[key]:
                values = [self.add(step, values)]
            for result, value in zip(self.op.results, values):
                self.define(result, value)
        else:
            self.emitted = []
            results = self.apply_rule(operands)
            if is_chain(self.emitted, operands, results):
                chains[key] = [each.step for each in self.emitted]

    def body(self, region: Region) -> list[int]:
        """Add the ops of a region whose arguments are bound, and give what it returns."""
        end = region.terminator
        for op in region.ops[:-1]:
            self.lower(op)
        self.op = end
        with self.lowering.blaming(end):
            return [*map(self.value, end.operands)]

    def close(self, root: int) -> str:
        self.lowering.assembler.close(self.home, root, {})
        return self.home.name

    def inner(self, role: str) -> Scope:
        """A new computation for a region of the op."""
        return Scope(self.lowering, self.op, name_for(role, self.op.results))

    def computation(self, region: Region, role: str, extra: Sequence[Value] = ()) -> str:
        """A region with a parameter for each argument, and one for each `extra` value that it captures."""
        inner = self.inner(role)
        taken = [*region.arguments, *extra]
        inner.bind(taken, [inner.parameter(value.shape, name_for("parameter", [value])) for value in taken])
        return inner.close(inner.packed(inner.body(region)))

    def take_packed(self, values: Sequence[Value]) -> None:
        """Let one parameter hold all these values."""
        name = name_for("parameter", values) if len(values) == 1 else "state"
        state = self.parameter(one_or_tuple([value.shape for value in values]), name)
        self.bind(values, [state] if len(values) == 1 else self.elements(state, len(values), values))
