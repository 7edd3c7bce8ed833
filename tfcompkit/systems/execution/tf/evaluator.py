"""Evaluates the ops that touch no state."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from tfcompkit.explain.why import counted, listed
from tfcompkit.ir import queries, tensors
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op, Value
from tfcompkit.systems.execution.ops.tf import kernels, table
from tfcompkit.systems.execution.options import Options
from tfcompkit.systems.execution.plans import variables
from tfcompkit.systems.execution.plans.dependencies import VARIABLES
from tfcompkit.systems.execution.tf.feeds import Feeds
from tfcompkit.systems.execution.tf.nodes import Node
from tfcompkit.systems.execution.tf.state import Handle
from tfcompkit.systems.execution.values import Skipped, Stop, Unknown, first_skipped, is_array

HANDING_ON = [
    "Identity",
    "IdentityN",
    "RefIdentity",
    "Snapshot",
    "StopGradient",
    "PreventGradient",
    "LoopCond",
    "EnsureShape",
]
DOING_NOTHING = ("ControlTrigger", "DisableCopyOnRead")
_described = cache(tensors.described)


class Evaluator:
    def __init__(self, program: Program, options: Options, feeds: Feeds) -> None:
        self.program = program
        self.options = options
        self.feeds = feeds
        self._constant = cache(self._read_constant)
        self.dtype = cache(lambda value: _described(Value(program, value).type)[0])

    def cast(self, data: Any, value: int) -> Any:
        dtype = self.dtype(value)
        return data if dtype is None or isinstance(data, Handle) else np.asarray(data).astype(dtype, copy=False)

    def results(self, node: Node, operands: Sequence[Any]) -> Sequence[Any]:
        name = node.name
        if name in self.options.ops:
            return self._all_skipped(node, operands) or self._typed(node, self.options.ops[name](*operands))
        if name in HANDING_ON or name in DOING_NOTHING:
            is_checked = name in table.SEMANTICS and all(map(is_array, operands))
            return self._built_in(node, operands) if is_checked else operands
        if name in table.SEMANTICS:
            return self._built_in(node, operands)
        if name in ("Const", "constant"):
            return [self._constant(node)]
        if node.type in VARIABLES:
            return [self.feeds.handle(variables.made_by(self.program, node.op), name != "VarHandleOp")]
        op = Op(self.program, node.op)
        if name in ("Placeholder", "PlaceholderV2", "PlaceholderWithDefault"):
            is_defaulted = operands and op.name not in self.feeds.inputs
            return operands if is_defaulted else [self.feeds.input(op.name, node.results[0])]
        if self.options.compute == "control":
            return _unknown(node, Skipped(node.op, f"{op}, which tfcompkit cannot compute", "ops", name))
        raise op.error(
            f"{op} cannot be run: tfcompkit does not know what {name} computes. "
            f"Say so with ops={{{name!r}: function}}, or skip it with compute='control'"
        )

    def _read_constant(self, node: Node) -> Any:
        program = self.program
        dtype, sizes = _described(Value(program, node.results[0]).type)
        self._afford(math.prod(sizes or ()) * (dtype.itemsize if dtype else 0))
        value = tensors.constant(queries.attribute_texts(program, node.op).get("value", ""), program.structure.lineage)
        return Skipped(node.op, f"{Op(program, node.op)}, a constant that cannot be read") if value is None else value

    def _built_in(self, node: Node, operands: Sequence[Any]) -> Sequence[Any]:
        kernels.check_dtypes(node.name, node.dtypes)
        if node.name == "Assert":
            operands = operands[:1]  # the others are only for its message
        if skipped := self._all_skipped(node, operands):
            return skipped
        try:
            is_untyped = node.results and node.attributes["result_dtype"] is None
            if is_untyped or any(type(data) is Handle for data in operands):
                raise Unknown("which works on a dtype that tfcompkit does not implement")
            arrays = list(map(self.cast, operands, node.operands))
            self._afford(table.least_bytes(node.name, node.attributes, arrays))
            return self._typed(node, table.compute(node.name, node.attributes, arrays))
        except Unknown as reason:
            return _unknown(node, Skipped(node.op, f"{Op(self.program, node.op)}, {reason}"))
        except MemoryError:
            raise Stop("unknown", "its result does not fit into the memory that this process has") from None
        except (ValueError, IndexError, TypeError, OverflowError) as error:
            shapes = listed((list(operand.shape) if is_array(operand) else operand for operand in operands), 6)
            raise Stop("fails", f"it cannot work on operands of the shapes {shapes}: {error}") from None

    def _all_skipped(self, node: Node, operands: Sequence[Any]) -> list[Skipped]:
        """The results, if an operand is missing."""
        skipped = first_skipped(operands)
        return _unknown(node, skipped) if skipped else []

    def _typed(self, node: Node, found: Any) -> Sequence[Any]:
        results = found if isinstance(found, tuple) else [found][: len(node.results)]
        if len(results) != len(node.results):
            raise Stop("fails", f"it gave {counted(len(results), 'result')}: expected {len(node.results)}")
        self._afford(sum(getattr(result, "nbytes", 0) for result in results))
        return list(map(self.cast, results, node.results))

    def _afford(self, size: float) -> None:
        limit = self.options.max_bytes
        if size > limit:
            raise Stop("unknown", f"its result takes more than {limit:,} bytes. To go on, raise max_bytes")


def _unknown(node: Node, gap: Skipped) -> list[Skipped]:
    """The run must learn of the gap even if the op has no result."""
    return [gap] * max(len(node.results), 1)
