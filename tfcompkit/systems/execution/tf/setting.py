"""All that is fixed for the runs of one TensorFlow program with one set of options."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from tfcompkit.explain.why import counted, listed
from tfcompkit.ir import queries, tensors
from tfcompkit.ir.errors import InputError, did_you_mean
from tfcompkit.ir.op_types import SOURCE
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op, Value
from tfcompkit.systems.execution import variables
from tfcompkit.systems.execution.dependencies import (
    ENTER,
    MAKERS,
    MERGE,
    Plan,
    Plans,
    blocks_run,
    data_operands,
    data_results,
)
from tfcompkit.systems.execution.machine import Options, Stop
from tfcompkit.systems.execution.paths import Paths
from tfcompkit.systems.execution.races.accesses import visits
from tfcompkit.systems.execution.races.rule import contended
from tfcompkit.systems.execution.tf import arrays, kernels, ops, state
from tfcompkit.systems.execution.tf.state import Handle
from tfcompkit.systems.execution.values import Skipped, Unknown, first_skipped, given_array, is_array

HANDING_ON = (
    "Identity",
    "IdentityN",
    "RefIdentity",
    "Snapshot",
    "StopGradient",
    "PreventGradient",
    "LoopCond",
    "EnsureShape",
)
DOING_NOTHING = ("ControlTrigger", "DisableCopyOnRead")
Held = tuple[np.dtype[Any] | None, tuple[Any, ...] | None]  # the dtype and the shape of a variable, if they are stated


class Node(NamedTuple):
    """A node, and the op that it stands for. What it waits for are values, and nodes as the negative of their row."""

    op: int
    type: str
    name: str
    operands: list[int]
    results: list[int]
    waits: int
    attributes: Mapping[str, Any]
    blocks: Sequence[int]
    device: int
    is_stateful: bool
    dtypes: tuple[np.dtype[Any] | None, ...]  # of its operands


class Code(NamedTuple):
    plan: Plan
    users: dict[int, list[int]]
    outer: list[int]  # the values that come from outside the block
    starters: list[int]
    enters: Counter[str]


class Setting:
    def __init__(self, program: Program, options: Options) -> None:
        self.program, self.options, self.plans = program, options, Plans(program, options.fetches)
        structure = program.structure
        self._devices = queries.attribute_column(program, structure.rows, "device", "")
        self.lanes = self._lanes()
        self.nodes: dict[int, Node] = {}
        self._codes: dict[int, Code] = {}
        self._paths: dict[int, Paths] = {}
        self._constants: dict[int, Any] = {}
        self._passed = variables.passed_in(program, self.plans.main, self.plans.arguments)
        self._types = {name: _held(Value(program, value).type) for value, name in self._passed.items()}
        self._types |= {
            variables.made_by(program, op): _declared(Op(program, op))
            for op in structure.rows[structure.is_a(*MAKERS)].tolist()
        }
        self._inputs = self._named_inputs()
        if isinstance(options.variables, Mapping):
            _check_names(options.variables, self._types, "variable")

    def _lanes(self) -> list[str]:
        """The devices of the stateful ops that may run."""
        program, blocks, devices = self.program, [self.plans.top], set[str]()
        seen = {*blocks}
        for block in blocks:
            for op in map(self.plans.op_of, self.plans.plan(block).nodes):
                devices.update([str(self._devices[op])] * state.is_stateful(_short(program.structure.type_of(op))))
                blocks += (new := [inner for inner in dict.fromkeys(blocks_run(program, op)) if inner not in seen])
                seen.update(new)
        return sorted(devices or {""})

    @cached_property
    def contended(self) -> set[int]:
        return contended(visits(self.plans))

    def _named_inputs(self) -> Mapping[str, Any]:
        program, given = self.program, self.options.inputs
        names = [Value(program, value).name for value in self.plans.arguments if value not in self._passed]
        names += [op.name for kind in ("Placeholder", "PlaceholderWithDefault") for op in program.find(kind)]
        if given is not None and not isinstance(given, Mapping):
            plan = self.plans.plan(self.plans.top)
            used = {value for node in (*plan.nodes, plan.end) for value in plan.inputs[node]}
            idle = {Value(program, value).name for value in self.plans.arguments if value not in used}
            if isinstance(given, list | tuple) and len(given) < len(names):  # such as a SavedModel's saver_filename
                names = [name for name in names if name not in idle]
            if not isinstance(given, list | tuple) or len(given) != len(names):
                raise InputError(
                    f"expected a list of {counted(len(names), 'input')} ({listed(names)}), or a dict of them by name"
                )
            return dict(zip(names, given))
        _check_names(given or {}, names, "input")
        return given or {}

    def input(self, name: str, value: int) -> Any:
        if name not in self._inputs:
            return Skipped(self.plans.main, f"{name}, an input that was not given", "inputs", name)
        return given_array(self._inputs[name], *tensors.described(Value(self.program, value).type), f"the input {name}")

    def arguments(self) -> dict[int, Any]:
        program, passed = self.program, self._passed
        return {
            value: self._handle(passed[value], variables.is_reference(program, value))
            if value in passed
            else self.input(Value(program, value).name, value)
            for value in self.plans.arguments
        }

    def _handle(self, name: str, is_reference: bool) -> Handle:
        return Handle(name, is_reference, *self._types[name])

    def initial(self, handle: Handle) -> Any:
        given = self.options.variables
        given = given.get(handle.name) if isinstance(given, Mapping) else given
        if given is None:
            is_outside = handle.name in self._passed.values() or self.options.compute == "control"
            return handle.without_value() if is_outside else None
        kind, sizes = self._types[handle.name]
        return given_array(given, kind, sizes if np.ndim(given) == 0 else None, f"the variable {handle.name}")

    def code(self, block: int) -> Code:
        if block not in self._codes:
            plan, users, structure = self.plans.plan(block), defaultdict[int, list[int]](list), self.program.structure
            for node in (*plan.nodes, plan.end):
                waits = dict.fromkeys([*plan.inputs[node], *(-other - 1 for other in plan.after[node])])
                self.nodes[node] = self._node(node, len(waits), node == plan.end)
                for wait in waits:
                    users[wait].append(node)
            outer = [value for value in users if value >= 0 and not self.plans.sources(plan.end, [value])]
            starters = [
                node
                for node in (*plan.nodes, plan.end)
                if not self.nodes[node].waits and structure.type_of(node) != SOURCE
            ]
            enters = Counter(
                self.nodes[node].attributes.get("frame_name", "")
                for node in plan.nodes
                if self.nodes[node].type == ENTER
            )
            self._codes[block] = Code(plan, dict(users), outer, starters, enters)
        return self._codes[block]

    def _node(self, node: int, waits: int, is_end: bool) -> Node:
        program, op = self.program, self.plans.op_of(node)
        op_type, results = program.structure.type_of(op), data_results(program, node)
        name, device = _short(op_type), str(self._devices[op])
        texts = queries.attribute_texts(program, op) if name != "Const" else {}
        attributes = {key: program.structure.lineage.decode(text) for key, text in texts.items()}
        attributes |= {"results": len(results), "result_dtype": self._dtype(results[0]) if results else None}
        blocks = [] if is_end or name in self.options.ops else blocks_run(program, op)
        handles = [value for value, _ in variables.touched(program, op) if program.structure.is_resource[value]]
        is_stateful = state.is_stateful(name) or bool(handles and not blocks)
        lane = self.lanes.index(device) if device in self.lanes else 0
        operands = data_operands(program, op)
        dtypes = tuple(map(self._dtype, operands))
        return Node(op, op_type, name, operands, results, waits, attributes, blocks, lane, is_stateful, dtypes)

    def is_racy_merge(self, node: int) -> bool:
        block = int(self.program.structure.ops.block[node])
        if self.nodes[node].type != MERGE or self.plans.is_loop_head(node):
            return False
        if block not in self._paths:
            self._paths[block] = Paths(self.plans, block)
        return not self._paths[block].has_one_live_input(node)

    def compute(self, node: Node, operands: Sequence[Any]) -> Sequence[Any]:
        """The results of an op that touches no state."""
        program, name = self.program, node.name
        if name in self.options.ops:
            return self._typed(node, self.options.ops[name], operands)
        if name in HANDING_ON or name in DOING_NOTHING:
            is_checked = name in ops.SEMANTICS and all(map(is_array, operands))
            return self._built_in(node, operands) if is_checked else operands
        if node.type in MAKERS:
            return [self._handle(variables.made_by(program, node.op), name != "VarHandleOp")]
        if name in ("Placeholder", "PlaceholderV2", "PlaceholderWithDefault"):
            is_defaulted = operands and Op(program, node.op).name not in self._inputs
            return operands if is_defaulted else [self.input(Op(program, node.op).name, node.results[0])]
        if name in ("Const", "constant"):
            if node.op not in self._constants:
                kind, sizes = tensors.described(Value(program, node.results[0]).type)
                self._afford(math.prod(sizes or ()) * (kind.itemsize if kind else 0))
                value = tensors.constant(
                    queries.attribute_texts(program, node.op).get("value", ""), program.structure.lineage
                )
                self._constants[node.op] = (
                    Skipped(node.op, f"{Op(program, node.op)}, a constant that cannot be read")
                    if value is None
                    else value
                )
            return [self._constants[node.op]]
        if name in ops.SEMANTICS:
            return self._built_in(node, operands)
        if self.options.compute == "control":
            unknown = Skipped(node.op, f"{Op(program, node.op)}, which tfcompkit cannot compute", "ops", name)
            return [unknown] * max(len(node.results), 1)  # the run must learn of it even if it has no result
        raise Op(program, node.op).error(
            f"{Op(program, node.op)} cannot be run: tfcompkit does not know what {name} computes. "
            f"Say so with ops={{{name!r}: function}}, or skip it with compute='control'"
        )

    def _built_in(self, node: Node, operands: Sequence[Any]) -> Sequence[Any]:
        kernels.check_dtypes(node.name, node.dtypes)
        operands = operands[:1] if node.name == "Assert" else operands  # the others are only for its message

        def compute(*given: Any) -> Any:
            is_untyped = node.results and node.attributes["result_dtype"] is None
            if is_untyped or any(type(data) is Handle for data in given):
                raise Unknown("which works on a dtype that tfcompkit does not implement")
            typed = [*map(self.cast, given, node.operands)]
            self._afford(ops.least_bytes(node.name, node.attributes, typed))
            return ops.compute(node.name, node.attributes, typed)

        try:
            return self._typed(node, compute, operands)
        except Unknown as reason:
            return [Skipped(node.op, f"{Op(self.program, node.op)}, {reason}")] * max(len(node.results), 1)
        except MemoryError:
            raise Stop("unknown", "its result does not fit into the memory that this process has") from None
        except (ValueError, IndexError, TypeError, OverflowError) as error:
            shapes = listed((list(operand.shape) if is_array(operand) else operand for operand in operands), 6)
            raise Stop("fails", f"it cannot work on operands of the shapes {shapes}: {error}") from None

    def _typed(self, node: Node, function: Callable[..., Any], operands: Sequence[Any]) -> Sequence[Any]:
        if skipped := first_skipped(operands):
            return [skipped] * len(node.results)
        found = function(*operands)
        results = found if isinstance(found, tuple) else [found][: len(node.results)]
        if len(results) != len(node.results):
            raise Stop("fails", f"it gave {counted(len(results), 'result')}: expected {len(node.results)}")
        self._afford(sum(getattr(result, "nbytes", 0) for result in results))
        return [self.cast(result, value) for result, value in zip(results, node.results)]

    def _afford(self, size: float) -> None:
        if size > self.options.max_bytes:
            raise Stop(
                "unknown", f"its result takes more than {self.options.max_bytes:,} bytes. To go on, raise max_bytes"
            )

    def _dtype(self, value: int) -> np.dtype[Any] | None:
        return _dtype_in(Value(self.program, value).type)

    def cast(self, data: Any, value: int) -> Any:
        kind = self._dtype(value)
        return np.asarray(data).astype(kind, copy=False) if kind is not None and not isinstance(data, Handle) else data


@cache
def _dtype_in(value_type: str) -> np.dtype[Any] | None:
    return tensors.described(value_type)[0]


def _held(value_type: str) -> Held:
    _, resource, inside = value_type.partition("!tf_type.resource")
    return tensors.described(inside[1:-2] if resource else value_type)


def _declared(maker: Op) -> Held:
    """A reference variable's shape is in its attribute, and need not be in its type."""
    dtype, sizes = _held(maker.results[0].type)
    written = arrays.declared_sizes(maker.attrs.get("shape", "<*>"))
    return dtype, written if sizes is None and written is not None and None not in written else sizes


def _short(op_type: str) -> str:
    return op_type.partition(".")[2]


def _check_names(given: Mapping[Any, Any], known: Any, what: str) -> None:
    for name in given.keys() - {*known}:
        raise InputError(
            f"there is no {what} {name!r}: expected {listed(known) or 'none'}.{did_you_mean(str(name), known)}"
        )
