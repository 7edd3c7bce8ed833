"""Which HLO instructions have a side effect, and what gives it to them."""

import numpy as np

from tfcompkit.ir import queries
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo import opcodes
from tfcompkit.ir.kernel import Flags, Ints, flattened, grouped, where
from tfcompkit.ir.program import Program
from tfcompkit.ir.traversal import chain, reach
from tfcompkit.ir.views import Op


def _own(program: Program) -> Flags:
    """In a partitioned module a collective's channel_id only says that it runs across partitions."""
    structure, has_channel = (
        program.structure,
        queries.attribute_numbers(program, program.structure.rows, "channel_id"),
    )
    partitioned = hlo.number_column(program, structure.rows, "num_partitions") > 1
    by_channel = (has_channel[0] >= 0) & ~partitioned[structure.parent[structure.parent]]
    collective = hlo.having(program, *opcodes.COLLECTIVES) & (
        by_channel | queries.attribute_is(program, "constrain_layout", True)
    )
    custom = hlo.having(program, "custom-call") & queries.attribute_is(program, "custom_call_has_side_effect", True)
    return hlo.having(program, *opcodes.SIDE_EFFECTS) | collective | custom


@queries.per_program
def _causes(program: Program) -> Ints:
    """A walk from the instructions with an effect of their own, to their computations, to the callers of those."""
    structure, callees, top = program.structure, program.graph.callees, len(program.structure) - 1
    own, (called, callers) = where(_own(program)), flattened(callees, where(callees.hi > callees.lo))
    later = hlo.rows_of(program, "async-update", "async-done")
    starts = hlo.inputs(program).items[hlo.inputs(program).lo[later]]
    is_async = hlo.having(program, "async-start", "async-update")[starts]
    work = where(hlo.is_instruction(program))
    causes = np.concatenate([np.full(len(own), top), work, called, starts[is_async]])
    effects = np.concatenate([own, structure.parent[work], callers, later[is_async]])
    return reach(top, grouped(causes, top + 1, effects))[0]


def has_side_effect(program: Program) -> Flags:
    return (_causes(program) >= 0) & hlo.is_instruction(program)


def reason(program: Program, op: int) -> str:
    """Completes "It has a side effect: ..."."""
    source = chain(_causes(program), op)[-2]
    opcode = hlo.opcode(program, source)
    if source != op:
        return f"it runs {Op(program, source)}, which is a {opcode}"
    if opcode in opcodes.SIDE_EFFECTS:
        return f"every {opcode} has one"
    key = next(
        key
        for key in ("custom_call_has_side_effect", "constrain_layout", "channel_id")
        if hlo.texts(program, op).get(key, "false") != "false"
    )
    return f"it is a {opcode} with {key}={hlo.texts(program, op)[key]}".replace("a all", "an all")
