"""The rules for CHLO, the dialect of conveniences that JAX prints beside StableHLO."""

from collections.abc import Sequence
from functools import partial

from tfcompkit.formats.stablehlo.arrays import (
    COMPARE,
    DOT_DIMENSIONS,
    filled,
    flag,
    instruction,
    number,
    numbers,
    stretched,
)
from tfcompkit.formats.stablehlo.lowering import Rule, Scope
from tfcompkit.formats.stablehlo.ops import Op
from tfcompkit.ir.hlo import opcodes, text
from tfcompkit.ir.hlo.shapes import Shape

OPCODES = "acos acosh asin asinh atanh cosh erf mulhi sinh tan"
# XLA writes these out as long approximations. Here each stays one call, of a function that has no side effect.
SPECIAL = "bessel_i1e digamma erf_inv erfc lgamma next_after polygamma zeta"
TOP_K = instruction("topk", k=number("k"), largest=lambda op: op.attributes.get("largest", "true"))


def special(scope: Scope, op: Op, operands: list[int]) -> Sequence[int]:
    return scope.instruction("custom-call", operands, custom_call_target=text.quote(op.type.replace("broadcast_", "")))


def atan(scope: Scope, op: Op, operands: list[int]) -> Sequence[int]:
    one = "(1, 0)" if op.shape.element.startswith("c") else "1"
    return scope.instruction("atan2", [*operands, filled(scope, one, op.shape)])


def conj(scope: Scope, op: Op, operands: list[int]) -> Sequence[int]:
    if not op.shape.element.startswith("c"):
        return operands
    real = scope.emit("real", operands)
    return scope.instruction("complex", [real, scope.emit("negate", [scope.emit("imag", operands)])])


def equals(written: str, scope: Scope, op: Op, operands: list[int]) -> Sequence[int]:
    return scope.instruction("compare", [*operands, filled(scope, written, op.operand(0).shape)], direction="EQ")


def is_inf(scope: Scope, op: Op, operands: list[int]) -> Sequence[int]:
    return equals("inf", scope, op, [scope.emit("abs", operands)])


def broadcasting(rule: Rule, scope: Scope, op: Op, operands: list[int]) -> Sequence[int]:
    """As in numpy, an operand's dimensions are the result's last, unless the op says which they are."""

    def spread(value: int) -> int:
        given = scope.shape(value)
        if given.dimensions == op.shape.dimensions:
            return value
        missing = op.shape.rank - given.rank
        axes = (missing and given.rank and op.numbers("broadcast_dimensions")) or range(missing, op.shape.rank)
        return stretched(scope, value, axes, Shape(given.element, op.shape.dimensions))

    return rule(scope, op, [*map(spread, operands)])


BINARY = {opcode.replace("-", "_"): instruction(opcode) for opcode in (*opcodes.BINARY, "select")}
BINARY |= {"compare": COMPARE, "next_after": special, "polygamma": special, "zeta": special}

CHLO: dict[str, Rule] = {
    **{opcode: instruction(opcode) for opcode in OPCODES.split()},
    **dict.fromkeys(SPECIAL.split(), special),
    **{f"broadcast_{name}": partial(broadcasting, rule) for name, rule in BINARY.items()},
    "atan": atan,
    "conj": conj,
    "is_inf": is_inf,
    "is_neg_inf": partial(equals, "-inf"),
    "is_pos_inf": partial(equals, "inf"),
    "ragged_dot": instruction(
        "ragged-dot",
        **DOT_DIMENSIONS,
        lhs_ragged_dims=numbers("lhs_ragged_dimensions"),
        rhs_group_dims=numbers("rhs_group_dimensions"),
    ),
    "scan": instruction(
        "scan",
        "to_apply",
        dimensions=numbers("dimension"),
        num_carries=lambda op: str(sum(op.numbers("operandSegmentSizes")[1:])),
        is_reverse=flag("is_reverse"),
        is_associative=flag("is_associative"),
    ),
    "square": lambda scope, _, operands: scope.instruction("multiply", [*operands, *operands]),
    "top_k": TOP_K,
}
RULES = {f"chlo.{name}": rule for name, rule in CHLO.items()} | {"stablehlo.topk": TOP_K}
