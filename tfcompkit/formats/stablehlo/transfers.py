"""The rules for tokens and transfers. StableHLO's send is one op, and HLO's a start and a done."""

from collections.abc import Sequence

from tfcompkit.formats.stablehlo.arrays import braced, instruction
from tfcompkit.formats.stablehlo.collectives import pairs
from tfcompkit.formats.stablehlo.lowering import Rule, Scope, hints
from tfcompkit.formats.stablehlo.ops import Op, Value
from tfcompkit.formats.stablehlo.shapes import one_or_tuple
from tfcompkit.ir.hlo import opcodes
from tfcompkit.ir.hlo.inference import require
from tfcompkit.ir.hlo.shapes import TOKEN, Shape, tuple_of

CONTEXT = Shape("u32")


def _check_token_is_last(op: Op, values: Sequence[Value], what: str) -> None:
    require(values and values[-1].shape.is_token, f"expected a token as the last {what} of {op.name}")


def _start_and_done(scope: Scope, op: Op, opcode: str, operands: list[int], data: Shape) -> int:
    texts: dict[str, str | None] = {**hints(op, op.attributes, scope.lowering.meshes)}
    texts["channel_id"] = str(op.number("handle"))
    texts["is_host_transfer"] = "true" if op.flag("is_host_transfer") else None
    if op.numbers("source_target_pairs"):
        texts["frontend_attributes"] = braced([f"{opcodes.ROUTE}={pairs(op)}"])
    start = scope.emit(opcode, operands, tuple_of(data, CONTEXT, TOKEN), "", **texts)
    return scope.emit(f"{opcode}-done", [start], None, "", **texts)


def send(scope: Scope, op: Op, operands: list[int]) -> Sequence[int]:
    _check_token_is_last(op, op.operands, "operand")
    data = scope.packed(operands[:-1])
    return [_start_and_done(scope, op, "send", [data, operands[-1]], scope.shape(data))]


def recv(scope: Scope, op: Op, operands: list[int]) -> Sequence[int]:
    _check_token_is_last(op, op.results, "result")
    shapes = [result.shape for result in op.results[:-1]]
    data, token = scope.elements(_start_and_done(scope, op, "recv", operands, one_or_tuple(shapes)), 2)
    return [data, token] if len(shapes) == 1 else [*scope.elements(data, len(shapes)), token]


def infeed(scope: Scope, op: Op, operands: list[int]) -> Sequence[int]:
    """What is fed is a tuple, even of one array."""
    _check_token_is_last(op, op.results, "result")
    shapes = [result.shape for result in op.results[:-1]]
    data, token = scope.elements(scope.emit("infeed", operands, tuple_of(tuple_of(*shapes), TOKEN)), 2)
    return [*scope.elements(data, len(shapes)), token]


def outfeed(scope: Scope, op: Op, operands: list[int]) -> Sequence[int]:
    _check_token_is_last(op, op.operands, "operand")
    data = scope.emit("tuple", operands[:-1])
    return [scope.emit("outfeed", [data, operands[-1]], TOKEN, outfeed_shape=scope.shape(data).text)]


RULES: dict[str, Rule] = {
    "stablehlo.add_dependency": instruction("add-dependency"),
    "stablehlo.after_all": instruction("after-all"),
    "stablehlo.create_token": instruction("after-all"),
    "stablehlo.infeed": infeed,
    "stablehlo.outfeed": outfeed,
    "stablehlo.recv": recv,
    "stablehlo.send": send,
}
