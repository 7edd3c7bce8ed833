"""Evaluates the instructions and computations that talk to no other device."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from tfcompkit.ir.arrays import Flags
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo import opcodes, wellformed
from tfcompkit.ir.hlo.inference import Site
from tfcompkit.ir.hlo.instructions import target
from tfcompkit.ir.hlo.shapes import UNBOUNDED, Shape, tuple_of
from tfcompkit.ir.hlo.text import Misfit
from tfcompkit.ir.nesting import Nested, finish
from tfcompkit.ir.program import Program
from tfcompkit.ir.tensors import Array, is_float
from tfcompkit.ir.views import Op
from tfcompkit.systems.execution.hlo import callbacks
from tfcompkit.systems.execution.hlo.manual import FROM_SHARDS, TO_SHARD
from tfcompkit.systems.execution.hlo.topology import Topology
from tfcompkit.systems.execution.ops.hlo import literals, table
from tfcompkit.systems.execution.ops.hlo.arrays import Function
from tfcompkit.systems.execution.options import Options
from tfcompkit.systems.execution.values import Skipped, Unknown, first_skipped, given_array, leaves

CONTEXT = np.uint32(0)  # what a start returns beside its data
# These move values about without looking at them, so they work on skipped data too.
PLUMBING: dict[str, Any] = {
    "tuple": lambda *parts: parts,
    "after-all": lambda *_: None,
    "copy-start": lambda value: (value, value, CONTEXT),
    "copy-done": lambda started: element(started, 0),
    "async-done": lambda started: element(started, 1),
    **dict.fromkeys(("copy", "domain", "opt-barrier", "add-dependency", "async-update"), lambda value, *_: value),
}
ANNOTATIONS = (
    "Sharding",
    "xla.sdy.FuncResultSharding",
    "xla.sdy.PropagationBarrier",
    "LayoutConstraint",
    "annotate_device_placement",
    "MoveToHost",
    "MoveToDevice",
)
MARKERS = (*ANNOTATIONS, "xla.sdy.ShardingGroup", *TO_SHARD, *FROM_SHARDS)  # the custom calls that are built in
NESTING = (*opcodes.CONTROL_FLOW, "fusion")
BY_ELEMENT = (*opcodes.ELEMENTWISE, *PLUMBING, "parameter", "constant", "get-tuple-element")
SMALL = 2**20  # bytes: where only control flow is computed, a larger array is skipped even if a branch needs it


def element(value: Any, index: int) -> Any:
    return value[index] if type(value) is tuple else value


def branch_taken(selector: Array, count: int) -> int:
    """True takes the first branch, and an index out of range the last."""
    index = int(not selector) if selector.dtype == bool else int(selector)
    return index if 0 <= index < count else count - 1


def size_in_bytes(shape: Shape) -> int:
    return sum(part.count * (8 if "64" in part.element else 4) for _, part in shape.walk() if part.is_array)


def given_value(data: Any, shape: Shape, what: str) -> Any:
    if UNBOUNDED in shape.dimensions:
        raise InputError(f"{what} has the symbolic shape {shape}: expected a module that is lowered for given sizes")
    if not shape.is_tuple:
        return given_array(data, literals.dtype(shape), shape.dimensions, what) if shape.is_array else None
    if not isinstance(data, list | tuple) or len(data) != len(shape.parts):
        raise InputError(f"{what} does not fit {shape}: expected a tuple of {len(shape.parts)}")
    return tuple(
        given_value(item, part, f"element {k} of {what}") for k, (item, part) in enumerate(zip(data, shape.parts))
    )


def fitted(data: Any, shape: Shape, what: str, op: Op) -> Any:
    try:
        return given_value(data, shape, what)
    except Misfit as fault:
        raise op.error(fault.message) from None


class Evaluator:
    """`needed` flags the instructions to compute, or is None for all. `device` and `spend` are set by the machine."""

    def __init__(self, program: Program, options: Options, topology: Topology, needed: Flags | None) -> None:
        self.program = program
        self.options = options
        self.topology = topology
        self.needed = needed
        self.device = 0
        self.spend: Callable[[int], None] = lambda _: None
        self.action = cache(self._checked_action)
        self._body = cache(self._instructions)
        self._outline = cache(self._find_outline)

    def skipped(self, op: int, reason: str) -> Function:
        value = Skipped(op, f"{Op(self.program, op)}, {reason}")
        return lambda *_: value

    def _checked_action(self, op: int) -> Function:
        """What an instruction does, as a function of its operands."""
        try:
            return self._action(op, hlo.site(self.program, op))
        except Unknown as reason:
            return self.skipped(op, str(reason))
        except Misfit as fault:
            if self.needed is None:
                raise Op(self.program, op).error(f"{Op(self.program, op)} cannot be run: {fault.message}") from None
            return self.skipped(op, "which tfcompkit cannot compute")

    def _action(self, op: int, site: Site) -> Function:
        opcode = site.opcode
        name = target(self.program, op) or opcode
        if name in ANNOTATIONS and not site.operands:
            raise Misfit(f"{name} has no operand: expected one")
        if opcode in PLUMBING or name in ANNOTATIONS:
            return PLUMBING.get(opcode, PLUMBING["copy"])
        if opcode == "get-tuple-element":
            index = site.number("index")
            return lambda value: element(value, index)
        if name == "xla.sdy.ShardingGroup":
            return lambda *_: ()
        if self.needed is not None and not self.needed[op]:
            return self.skipped(op, "which no branch needs")
        if callbacks.is_callback(self.program, op) and name not in self.options.ops:
            return lambda *operands: self._called_back(op, operands, site.written)
        if opcode in NESTING:
            return lambda *operands: finish(self._nested(op, opcode, operands))
        if self.needed is not None and size_in_bytes(site.written) > SMALL:
            return self.skipped(op, "which was skipped for its size")
        function = self._computation(op, site, name)

        def act(*operands: Any) -> Any:
            try:
                return first_skipped(operands) or function(*operands)
            except Unknown as reason:
                return self.skipped(op, str(reason))()
            except (ValueError, IndexError, TypeError, Misfit) as error:
                if isinstance(error, InputError) or name in self.options.ops:
                    raise
                message = f"{Op(self.program, op)} cannot be run, as its attributes do not fit its operands: {error}"
                raise Op(self.program, op).error(message) from None

        return act

    def _computation(self, op: int, site: Site, name: str) -> Function:
        if name in self.options.ops:
            what = f"the result of {name}"
            return lambda *operands: given_value(self.options.ops[name](*operands), site.written, what)
        if name == "constant":
            if wellformed.ELIDED.fullmatch(site.texts["literal"]):
                return self.skipped(op, "a constant that the dump leaves out")
            value = literals.constant(site.texts["literal"], site.written)
            return lambda: value
        if name == "replica-id":
            return lambda: np.uint32(self.device // self.topology.partitions)
        if name == "partition-id":
            return lambda: np.uint32(self.device % self.topology.partitions)
        if name in TO_SHARD:
            return lambda *wholes: self._shards(op, wholes, site.written)
        if name in FROM_SHARDS:  # those that are not just returned are gathered by the machine
            return lambda *shards: shards if site.written.is_tuple else shards[0]
        if name not in table.SEMANTICS:
            raise Misfit(
                f"tfcompkit does not know what {name} computes. Say so with ops={{{name!r}: function}}, "
                "or skip it with compute='control'"
            )
        table.check_types(site)
        table.check_attributes(site)
        callees = hlo.callees(self.program, op)
        if name == "reduce" and self._is_sum(callees[0]) and is_float(literals.dtype(site.written)):
            kind = literals.dtype(site.written)
            axes = tuple(site.numbers("dimensions"))  # XLA's evaluator sums floats in double precision too
            return lambda array, start: (array.astype(np.float64).sum(axes, initial=float(start))).astype(kind)
        return table.SEMANTICS[name](site, lambda place, operands: self.by_element(callees[place], operands))

    def _called_back(self, op: int, operands: Sequence[Any], shape: Shape) -> Any:
        """The function is not in the module, so it returns something only if `ops` has it by the instruction's name."""
        name = Op(self.program, op).name
        parts = shape.parts if shape.is_tuple else [shape]
        arrays = [part for part in parts if part.is_array]
        given = callbacks.arguments(self.program, op, operands)
        gap = first_skipped(given) if name in self.options.ops else callbacks.gap(self.program, op)
        data = None if gap else self.options.ops[name](*given)
        if gap or not arrays:
            returned = iter([gap] * len(arrays))
        else:
            data = [data] if len(arrays) == 1 else data
            returned = iter(given_value(data, tuple_of(*arrays), f"what {name} returns"))
        results = tuple(next(returned) if part.is_array else None for part in parts)
        return results if shape.is_tuple else results[0]

    def _is_sum(self, computation: int) -> bool:
        program = self.program
        root = hlo.root(program, computation)
        is_plain = hlo.texts(program, root).keys() <= table.HARMLESS
        return (
            is_plain
            and hlo.opcode(program, root) == "add"
            and sorted(hlo.operands(program, root)) == sorted(hlo.parameters(program, computation))
        )

    def _shards(self, op: int, wholes: Sequence[Array], shape: Shape) -> Any:
        unknown = self.skipped(op, "whose sharding tfcompkit cannot read")()
        partition = self.device % self.topology.partitions
        tilings = self.topology.tilings(op)
        shards = tuple(
            whole if whole is None else tiling.cut(whole, partition) if tiling else unknown
            for whole, tiling in zip(wholes, tilings)
        )
        return shards if shape.is_tuple else shards[0]

    def _instructions(self, computation: int) -> list[tuple[int, str, list[int], Function]]:
        """All but the parameters, each with its opcode if it is computed, its operands and its action."""
        found = []
        for op in hlo.members(self.program, computation):
            opcode = hlo.opcode(self.program, op)
            is_computed = self.needed is None or self.needed[op]
            if opcode != "parameter":
                found.append((op, opcode if is_computed else "", hlo.operands(self.program, op), self.action(op)))
        return found

    def _run(self, computation: int, arguments: Sequence[Any]) -> Nested[Any]:
        values = dict(zip(hlo.parameters(self.program, computation), arguments))
        body = self._body(computation)
        self.spend(len(body) + 1)
        for op, opcode, sources, action in body:
            operands = [values[source] for source in sources]
            values[op] = (yield self._nested(op, opcode, operands)) if opcode in NESTING else action(*operands)
        return values[hlo.root(self.program, computation)]

    def _nested(self, op: int, opcode: str, operands: Sequence[Any]) -> Nested[Any]:
        """A branch on skipped data gives skipped data, since nothing in here can make another device wait."""
        callees = hlo.callees(self.program, op)
        if opcode == "while":
            state = operands[0]
            while True:
                goes_on = yield self._run(callees[1], [state])
                if isinstance(goes_on, Skipped):
                    return goes_on
                if not goes_on:
                    return state
                state = yield self._run(callees[0], [state])
        if opcode == "conditional":
            if isinstance(operands[0], Skipped):
                return operands[0]
            taken = branch_taken(operands[0], len(callees))
            return (yield self._run(callees[taken], [operands[taken + 1]]))
        result = yield self._run(callees[0], operands)
        return (tuple(operands), result, CONTEXT) if opcode == "async-start" else result

    def _known_results(self, computation: int, operands: Sequence[Array]) -> list[Array]:
        results = [*leaves(finish(self._run(computation, operands)))]
        if skipped := first_skipped(results):
            raise Unknown(f"which calls {skipped.reason}")
        return results

    def _find_outline(self, computation: int) -> tuple[list[np.dtype[Any]], bool]:
        """The dtypes of its results, and whether it is only arithmetic on scalars."""
        result = hlo.signature(self.program, computation).result
        dtypes = [literals.dtype(part) for _, part in result.walk() if part.is_array]
        body = self._body(computation)
        return dtypes, all(opcode in BY_ELEMENT and not hlo.shape(self.program, op).rank for op, opcode, _, _ in body)

    def by_element(self, computation: int, operands: Sequence[Array]) -> list[Array]:
        """Apply a computation of scalars at each place of some arrays: all at once, if it is only arithmetic."""
        sizes = np.broadcast_shapes(*(operand.shape for operand in operands))
        kinds, is_arithmetic = self._outline(computation)
        if is_arithmetic:
            results = self._known_results(computation, operands)
        else:
            spread = [np.broadcast_to(operand, sizes) for operand in operands]
            rows = [self._known_results(computation, [a[place] for a in spread]) for place in np.ndindex(*sizes)]
            results = [np.array([row[k] for row in rows], kind).reshape(sizes) for k, kind in enumerate(kinds)]
        return [np.broadcast_to(result.astype(kind, copy=False), sizes) for result, kind in zip(results, kinds)]
