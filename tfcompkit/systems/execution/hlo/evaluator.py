"""Evaluates the instructions and computations that talk to no other device."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tfcompkit.ir.errors import InputError
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo import opcodes, text, wellformed
from tfcompkit.ir.hlo.inference import Site
from tfcompkit.ir.hlo.shapes import Shape
from tfcompkit.ir.hlo.text import Misfit
from tfcompkit.ir.kernel import Flags
from tfcompkit.ir.nesting import Nested, finish
from tfcompkit.ir.program import Program
from tfcompkit.ir.tensors import Array, is_float
from tfcompkit.ir.views import Op
from tfcompkit.systems.execution.hlo import arrays, support
from tfcompkit.systems.execution.hlo.arrays import SEMANTICS, Function
from tfcompkit.systems.execution.hlo.topology import Topology
from tfcompkit.systems.execution.machine import Options
from tfcompkit.systems.execution.values import Skipped, Unknown, first_skipped, given_array, leaves

# These move values about without looking at them, so they work on skipped data too.
PLUMBING: dict[str, Any] = {
    "tuple": lambda *parts: parts,
    "after-all": lambda *_: None,
    "copy-start": lambda value: (value, value, np.uint32(0)),
    "copy-done": lambda started: element(started, 0),
    "async-done": lambda started: element(started, 1),
    **dict.fromkeys(("copy", "domain", "opt-barrier", "add-dependency", "async-update"), lambda value, *_: value),
}
ANNOTATIONS = (
    "Sharding",
    "xla.sdy.FuncResultSharding",
    "LayoutConstraint",
    "annotate_device_placement",
    "MoveToHost",
    "MoveToDevice",
)
TO_SHARD = ("xla.sdy.GlobalToLocalShape", "SPMDFullToShardShape")
FROM_SHARDS = ("xla.sdy.LocalToGlobalShape", "SPMDShardToFullShape")
NESTING = (*opcodes.CONTROL_FLOW, "fusion")
BY_ELEMENT = (*opcodes.ELEMENTWISE, *PLUMBING, "parameter", "constant", "get-tuple-element")
SMALL = 2**20  # bytes: where only control flow is computed, a larger array is skipped even if a branch needs it


def element(value: Any, index: int) -> Any:
    return value[index] if type(value) is tuple else value


def branch_taken(selector: Array, count: int) -> int:
    """True takes the first branch, and an index out of range the last."""
    index = int(not selector) if selector.dtype == bool else int(selector)
    return index if 0 <= index < count else count - 1


def target(program: Program, op: int) -> str:
    return str(text.decode(hlo.texts(program, op).get("custom_call_target", '""')))


def size_in_bytes(shape: Shape) -> int:
    return sum(part.count * (8 if "64" in part.element else 4) for _, part in shape.walk() if part.is_array)


def given_value(data: Any, shape: Shape, what: str) -> Any:
    if not shape.is_tuple:
        return given_array(data, arrays.dtype(shape), shape.dimensions, what) if shape.is_array else None
    if not isinstance(data, list | tuple) or len(data) != len(shape.parts):
        raise InputError(f"{what} does not fit {shape}: expected a tuple of {len(shape.parts)}")
    return tuple(
        given_value(item, part, f"element {k} of {what}") for k, (item, part) in enumerate(zip(data, shape.parts))
    )


class Evaluator:
    """`needed` flags the instructions to compute, or is None for all. `device` and `spend` are set by the machine."""

    def __init__(self, program: Program, options: Options, topology: Topology, needed: Flags | None) -> None:
        self.program, self.options, self.topology, self.needed = program, options, topology, needed
        self.device = 0
        self.spend: Callable[[int], None] = lambda _: None
        self._actions: dict[int, Function] = {}
        self._bodies: dict[int, list[tuple[int, str, list[int], Function]]] = {}

    def skipped(self, op: int, reason: str) -> Function:
        value = Skipped(op, f"{Op(self.program, op)}, {reason}")
        return lambda *_: value

    def action(self, op: int) -> Function:
        """What an instruction does, as a function of its operands."""
        if op not in self._actions:
            try:
                self._actions[op] = self._action(op, hlo.site(self.program, op))
            except Unknown as reason:
                self._actions[op] = self.skipped(op, str(reason))
            except Misfit as fault:
                if self.needed is None:
                    raise Op(self.program, op).error(f"{Op(self.program, op)} cannot be run: {fault.message}") from None
                self._actions[op] = self.skipped(op, "which tfcompkit cannot compute")
        return self._actions[op]

    def _action(self, op: int, site: Site) -> Function:
        opcode, name = site.opcode, target(self.program, op) or site.opcode
        if opcode in PLUMBING or name in ANNOTATIONS:
            return PLUMBING.get(opcode, PLUMBING["copy"])
        if opcode == "get-tuple-element":
            index = site.number("index")
            return lambda value: value[index] if type(value) is tuple else value
        if self.needed is not None and not self.needed[op]:
            return self.skipped(op, "which no branch needs")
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
        what, topology = f"the result of {name}", self.topology
        if name in self.options.ops:
            return lambda *operands: given_value(self.options.ops[name](*operands), site.written, what)
        if name == "constant":
            if wellformed.ELIDED.fullmatch(site.texts["literal"]):
                return self.skipped(op, "a constant that the dump leaves out")
            value = arrays.constant(site.texts["literal"], site.written)
            return lambda: value
        if name in ("replica-id", "partition-id"):
            return lambda: np.uint32(divmod(self.device, topology.partitions)[name == "partition-id"])
        if name in TO_SHARD:
            return lambda *wholes: self._shards(op, wholes, site.written)
        if name in FROM_SHARDS:  # those that are not just returned are gathered by the machine
            return lambda *shards: shards if site.written.is_tuple else shards[0]
        if name not in SEMANTICS:
            raise Misfit(
                f"tfcompkit does not know what {name} computes. Say so with ops={{{name!r}: function}}, "
                "or skip it with compute='control'"
            )
        support.check_types(site)
        support.check_attributes(site)
        callees = hlo.callees(self.program, op)
        if name == "reduce" and self._is_sum(callees[0]) and is_float(kind := arrays.dtype(site.written)):
            axes = tuple(site.numbers("dimensions"))  # XLA's evaluator sums floats in double precision too
            return lambda array, start: (array.astype(np.float64).sum(axes, initial=float(start))).astype(kind)
        return SEMANTICS[name](site, lambda place, operands: self.by_element(callees[place], operands))

    def _is_sum(self, computation: int) -> bool:
        program, root = self.program, hlo.root(self.program, computation)
        is_plain = hlo.texts(program, root).keys() <= support.HARMLESS
        return (
            is_plain
            and hlo.opcode(program, root) == "add"
            and sorted(hlo.operands(program, root)) == sorted(hlo.parameters(program, computation))
        )

    def _shards(self, op: int, wholes: Sequence[Array], shape: Shape) -> Any:
        unknown = self.skipped(op, "whose sharding tfcompkit cannot read")()
        places = [
            self.topology.tile(op, k, whole.shape, part.dimensions, self.device)
            for k, (whole, part) in enumerate(zip(wholes, shape.elements or [shape]))
        ]
        shards = tuple(unknown if place is None else whole[place] for whole, place in zip(wholes, places))
        return shards if shape.is_tuple else shards[0]

    def _body(self, computation: int) -> list[tuple[int, str, list[int], Function]]:
        if computation not in self._bodies:
            program = self.program
            opcodes_of = {op: hlo.opcode(program, op) for op in hlo.members(program, computation)}
            is_skipped = {op for op in opcodes_of if self.needed is not None and not self.needed[op]}
            self._bodies[computation] = [
                (op, "" if op in is_skipped else opcode, hlo.operands(program, op), self.action(op))
                for op, opcode in opcodes_of.items()
                if opcode != "parameter"
            ]
        return self._bodies[computation]

    def _run(self, computation: int, arguments: Sequence[Any]) -> Nested[Any]:
        values, body = dict(zip(hlo.parameters(self.program, computation), arguments)), self._body(computation)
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
            while not isinstance(goes_on := (yield self._run(callees[1], [state])), Skipped) and goes_on:
                state = yield self._run(callees[0], [state])
            return first_skipped([goes_on]) or state
        if opcode == "conditional":
            if isinstance(operands[0], Skipped):
                return operands[0]
            taken = branch_taken(operands[0], len(callees))
            return (yield self._run(callees[taken], [operands[taken + 1]]))
        result = yield self._run(callees[0], operands)
        return (tuple(operands), result, np.uint32(0)) if opcode == "async-start" else result

    def _known_results(self, computation: int, operands: Sequence[Array]) -> list[Array]:
        results = [*leaves(finish(self._run(computation, operands)))]
        if skipped := first_skipped(results):
            raise Unknown(f"which calls {skipped.reason}")
        return results

    def by_element(self, computation: int, operands: Sequence[Array]) -> list[Array]:
        """Apply a computation of scalars at each place of some arrays: all at once, if it is only arithmetic."""
        program, sizes = self.program, np.broadcast_shapes(*(operand.shape for operand in operands))
        kinds = [arrays.dtype(part) for _, part in hlo.signature(program, computation).result.walk() if part.is_array]
        if all(
            opcode in BY_ELEMENT and not hlo.shape(program, op).rank for op, opcode, _, _ in self._body(computation)
        ):
            results = self._known_results(computation, operands)
        else:
            spread = [np.broadcast_to(operand, sizes) for operand in operands]
            rows = [self._known_results(computation, [a[place] for a in spread]) for place in np.ndindex(*sizes)]
            results = [np.array([row[k] for row in rows], kind).reshape(sizes) for k, kind in enumerate(kinds)]
        return [np.broadcast_to(result.astype(kind, copy=False), sizes) for result, kind in zip(results, kinds)]
