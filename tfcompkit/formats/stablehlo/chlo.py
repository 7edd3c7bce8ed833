"""The rules for CHLO, the dialect of conveniences that JAX prints beside StableHLO."""

from tfcompkit.formats.stablehlo.arrays import instruction, number
from tfcompkit.formats.stablehlo.lowering import Rule

OPCODES = "acos acosh asin asinh atanh cosh erf mulhi sinh tan"
TOP_K = instruction("topk", k=number("k"), largest=lambda op: op.attributes.get("largest", "true"))

RULES: dict[str, Rule] = {
    **{f"chlo.{opcode}": instruction(opcode) for opcode in OPCODES.split()},
    "chlo.top_k": TOP_K,
    "stablehlo.topk": TOP_K,
}
