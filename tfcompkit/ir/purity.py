"""Pure ops: their results follow from their operands and attributes alone, and they do nothing else."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from tfcompkit.ir import queries
from tfcompkit.ir.arrays import Flags, flattened, row
from tfcompkit.ir.hlo import opcodes

if TYPE_CHECKING:
    from tfcompkit.ir.program import Program

# These declare no effect, but take a value from outside, or steer control.
NOT_PURE = ("tf.Placeholder", "tf._Arg", "tf._Retval", "tf.FakeParam", "tf_executor.")
# Beside those with a side effect: what talks to other devices, is opaque, or is there to keep things apart.
NOT_PURE_IN_HLO = (
    *opcodes.SIDE_EFFECTS,
    *("all-", "collective-", "ragged-all-to-all", "reduce-scatter", "async-", "copy-", "custom-call"),
    *("after-all", "domain", "opt-barrier"),
)


@queries.per_program
def pure_ops(program: Program) -> Flags:
    is_pure = _in_hlo(program) if program.dialect == "hlo" else _in_tensorflow(program)
    return is_pure & program.graph.is_node


@queries.per_program
def is_elided(program: Program) -> Flags:
    """A dump may leave out a large constant's elements. Two such need not be equal."""
    key, sign = ("literal", "...") if program.dialect == "hlo" else ("value", "elided")
    numbers, texts = queries.attribute_numbers(program, program.structure.rows, key)
    aliases = program.structure.lineage.aliases
    return np.isin(numbers, [number for number, text in enumerate(texts) if sign in aliases.get(text, text)])


def _in_tensorflow(program: Program) -> Flags:
    structure = program.structure
    is_pure = queries.facts_mask(program, lambda facts: facts.effects == () and not facts.stateful)
    is_pure &= ~queries.facts_mask(program, lambda facts: facts.must_execute or facts.terminator)
    is_pure &= ~structure.has_type(lambda name: name.startswith(NOT_PURE))
    is_pure &= ~is_elided(program)
    is_pure &= structure.ops.regions == 0
    is_pure[program.graph.calls[1]] = False
    # An op that takes a reference reads a variable of TensorFlow 1.
    values, users = flattened(structure.operands, structure.rows)
    is_reference = structure.lineage.value_types.mask(lambda text: text.endswith("ref>"))
    is_pure[users[is_reference[structure.value_type[values]]]] = False
    return is_pure


def _in_hlo(program: Program) -> Flags:
    structure = program.structure
    graph = program.graph
    is_impure = structure.has_type(lambda name: name.removeprefix(opcodes.PREFIX).startswith(NOT_PURE_IN_HLO))
    is_impure |= is_elided(program) | queries.facts_mask(program, lambda facts: facts.must_execute)
    for op in graph.callees_first.tolist():
        if is_impure[op] or is_impure[row(graph.callees, op)].any():
            is_impure[[op, structure.function[op]]] = True
    return ~is_impure & ~structure.is_a("hlo.parameter")
