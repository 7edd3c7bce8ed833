"""The rules for loops, branches and calls. A region sees the values around it, and a computation must be given them."""

from collections.abc import Sequence
from dataclasses import replace

from tfcompkit.formats.stablehlo.lowering import Rule, Scope, captured
from tfcompkit.formats.stablehlo.ops import Op, op_type
from tfcompkit.ir import syntax
from tfcompkit.ir.hlo import text
from tfcompkit.ir.hlo.inference import require

CARRIED = ("mhlo.erf", "mhlo.tan", "mhlo.topk")  # an export has a custom call for an op that StableHLO lacked
API_VERSIONS = {2: "STATUS_RETURNING", 3: "STATUS_RETURNING_UNIFIED", 4: "TYPED_FFI"}


def while_(scope: Scope, op: Op, operands: list[int]) -> Sequence[int]:
    """What the regions capture goes round the loop unchanged, after the loop's own values."""
    extra = captured(*op.regions)
    state = [*operands, *map(scope.value, extra)]
    names = {}
    for place, role in enumerate(("condition", "body")):
        region = op.region(place)
        inner = scope.inner(role)
        inner.take_packed([*region.arguments, *extra])
        results = inner.body(region)
        if role == "body":
            results += map(inner.value, extra)
        names[role] = inner.close(inner.packed(results))
    loop = scope.emit("while", [scope.packed(state)], condition=names["condition"], body=names["body"])
    return [loop] if len(state) == 1 else scope.elements(loop, len(operands))


def conditional(scope: Scope, op: Op, operands: list[int]) -> Sequence[int]:
    """Each branch gets what it captures as its one operand."""
    is_if = op.type == "stablehlo.if"
    require(len(op.regions) == 2 if is_if else op.regions, f"expected a region for each branch of {op.name}")
    names = []
    for region in op.regions:
        taken = captured(region)
        operands.append(scope.packed([*map(scope.value, taken)]))
        inner = scope.inner("branch")
        inner.take_packed(taken)
        names.append(inner.close(inner.packed(inner.body(region))))
    if is_if:
        return scope.instruction("conditional", operands, true_computation=names[0], false_computation=names[1])
    return scope.instruction("conditional", operands, branch_computations="{" + ", ".join(names) + "}")


def call(scope: Scope, op: Op, operands: list[int]) -> Sequence[int]:
    callee = scope.lowering.callee(op.string("callee"))
    return scope.instruction("call", operands, to_apply=callee) if callee else scope.opaque(operands)


def composite(scope: Scope, op: Op, operands: list[int]) -> Sequence[int]:
    """A named op that comes with a function to stand in for it."""
    callee = scope.lowering.callee(op.string("decomposition"))
    if callee is None:
        return scope.opaque(operands)
    described = {
        "composite.attributes": op.attributes.get("composite_attributes", "{}"),
        "composite.name": op.string("name"),
        "composite.version": str(op.number("version", 0)),
    }
    written = text.encode("frontend_attributes", described)
    return scope.instruction("call", operands, to_apply=callee, is_composite="true", frontend_attributes=written)


def custom_call(scope: Scope, op: Op, operands: list[int]) -> Sequence[int]:
    """A configuration that is a dictionary is for a typed call, whatever version the op says."""
    target = op.string("call_target_name")
    if target in CARRIED:
        texts = {key: item for entries in op.dictionaries("mhlo.attributes") for key, item in entries.items()}
        return scope.lowering.rules[op_type(target)](scope, replace(op, attributes=texts), operands)
    called = [scope.lowering.callee(name) for name in syntax.symbol_path(op.attributes.get("called_computations", ""))]
    config = op.attributes.get("mhlo.backend_config") or op.attributes.get("backend_config", '""')
    is_typed = config.startswith("{")
    version = "TYPED_FFI" if is_typed else API_VERSIONS.get(op.number("api_version", 1))
    return scope.instruction(
        "custom-call",
        operands,
        custom_call_target=text.quote(target),
        custom_call_has_side_effect="true" if op.flag("has_side_effect") else None,
        called_computations="{" + ", ".join(filter(None, called)) + "}" if any(called) else None,
        api_version=version and f"API_VERSION_{version}",
        backend_config=None if config == '""' else text.quote(config if is_typed else syntax.unquote(config)),
    )


def optimization_barrier(scope: Scope, op: Op, operands: list[int]) -> Sequence[int]:
    return scope.instruction("opt-barrier", [scope.packed(operands)])


RULES: dict[str, Rule] = {
    "func.call": call,
    "stablehlo.case": conditional,
    "stablehlo.composite": composite,
    "stablehlo.custom_call": custom_call,
    "stablehlo.if": conditional,
    "stablehlo.optimization_barrier": optimization_barrier,
    "stablehlo.while": while_,
}
