"""Shardy's ops: their syntax, and the custom calls that stand for them in HLO."""

from collections.abc import Sequence

from tfcompkit.formats.mlir import custom
from tfcompkit.formats.mlir.generic import GenericReader, Parsed
from tfcompkit.formats.stablehlo import syntax
from tfcompkit.formats.stablehlo.lowering import Rule, Scope, hints
from tfcompkit.formats.stablehlo.ops import Op
from tfcompkit.formats.stablehlo.shapes import one_or_tuple
from tfcompkit.ir.hlo import text
from tfcompkit.ir.hlo.inference import require
from tfcompkit.ir.hlo.shapes import Shape, tuple_of
from tfcompkit.ir.syntax import quote, symbol_path

# Syntax.


def read_mesh(r: GenericReader, op: Parsed) -> None:
    """`@mesh = <["a"=2, "b"=4]>`"""
    op.properties["sym_name"] = quote("".join(symbol_path(syntax.clause_value(r))))
    r.expect("=")
    op.properties["mesh"] = "#sdy.mesh" + _bracketed(r, "<")
    op.attributes = r.optional_entries()


def read_manual_computation(r: GenericReader, op: Parsed) -> None:
    op.operands = r.operand_list()
    for key in ("in_shardings", "out_shardings"):
        op.properties[key] = f"#sdy.sharding_per_value<{_clause(r, key, '[')}>"
    op.properties["manual_axes"] = f"#sdy<manual_axes{_clause(r, 'manual_axes', '{')}>"
    _read_body(r, op)


def _bracketed(r: GenericReader, opener: str) -> str:
    if r.peek() != opener:
        r.expect(opener)
    return r.bracketed(opener)


def _clause(r: GenericReader, key: str, opener: str) -> str:
    r.expect(key)
    r.expect("=")
    return _bracketed(r, opener)


def _read_body(r: GenericReader, op: Parsed) -> None:
    arguments = r.listed("(", r.block_argument)
    op.regions = [r.region(0, r.block_arguments(arguments), isolated=True)]
    op.attributes = r.optional_entries()
    syntax.read_types(r, op)


def read_sharding_group(r: GenericReader, op: Parsed) -> None:
    syntax.plain(r, op)
    op.results = []


SYNTAX: dict[str, syntax.Syntax] = {
    "sdy.constant": syntax.constant,
    "sdy.manual_computation": read_manual_computation,
    "sdy.mesh": read_mesh,
    "sdy.reshard": syntax.clauses("sharding"),
    "sdy.return": custom.terminator,
    "sdy.sharding_constraint": syntax.clauses("sharding"),
    "sdy.sharding_group": read_sharding_group,
}


# Rules.


def manual_computation(scope: Scope, op: Op, operands: list[int]) -> Sequence[int]:
    """A shard_map. Its body is called with each device's tiles, between a way in and a way out."""
    body = op.region(0)
    require(len(body.arguments) == len(operands), f"expected the body of {op.name} to take {len(operands)} arguments")
    taken = [argument.shape for argument in body.arguments]
    given = [value.shape for value in body.terminator.operands]
    tiles = _border(scope, "GlobalToLocalShape", "in_shardings", operands, taken)
    call = scope.emit("call", tiles, to_apply=scope.computation(body, "shard_map"))
    tiles = [call] if len(given) == 1 else scope.elements(call, len(given))
    return _border(scope, "LocalToGlobalShape", "out_shardings", tiles, [result.shape for result in op.results])


def _border(scope: Scope, target: str, side: str, operands: list[int], shapes: list[Shape]) -> list[int]:
    require(len(operands) == len(shapes), f"expected the body of {scope.op.name} to return {len(shapes)} values")
    if not operands:
        return []
    described = {f"xla.sdy.{key}": scope.op.text(key) for key in (side, "manual_axes")}
    value = scope.emit(
        "custom-call",
        operands,
        one_or_tuple(shapes),
        "tiles" if side == "in_shardings" else "whole",
        custom_call_target=f'"xla.sdy.{target}"',
        custom_call_has_side_effect="true",
        frontend_attributes=text.encode("frontend_attributes", described),
    )
    return [value] if len(shapes) == 1 else scope.elements(value, len(shapes))


def sharding_constraint(scope: Scope, op: Op, operands: list[int]) -> Sequence[int]:
    texts = hints(op, {"sdy.sharding": op.text("sharding")}, scope.lowering.meshes)
    return scope.instruction("custom-call", operands, custom_call_target='"Sharding"', **texts)


def propagation_barrier(scope: Scope, op: Op, operands: list[int]) -> Sequence[int]:
    return scope.instruction("custom-call", operands, custom_call_target='"xla.sdy.PropagationBarrier"')


def sharding_group(scope: Scope, op: Op, operands: list[int]) -> Sequence[int]:
    target = '"xla.sdy.ShardingGroup"'
    scope.emit("custom-call", operands, tuple_of(), custom_call_target=target, custom_call_has_side_effect="true")
    return []


RULES: dict[str, Rule] = {
    "sdy.manual_computation": manual_computation,
    "sdy.propagation_barrier": propagation_barrier,
    "sdy.reshard": sharding_constraint,
    "sdy.sharding_constraint": sharding_constraint,
    "sdy.sharding_group": sharding_group,
}
