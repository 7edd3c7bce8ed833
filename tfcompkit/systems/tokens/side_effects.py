"""Which HLO instructions have a side effect, and what gives it to them."""

import numpy as np

from tfcompkit.ir import queries
from tfcompkit.ir.arrays import Flags, Ints, filled, ints
from tfcompkit.ir.graph import Edges
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo import opcodes
from tfcompkit.ir.program import Program
from tfcompkit.ir.traversal import chain, reach
from tfcompkit.ir.views import Op


def _effect_attribute(program: Program, op: int) -> str | None:
    """The attribute that gives a custom-call or a collective a side effect, if it has one."""
    texts = hlo.texts(program, op)
    key = "custom_call_has_side_effect" if hlo.opcode(program, op) == "custom-call" else "constrain_layout"
    if texts.get(key) == "true":
        return key
    if hlo.opcode(program, op) in opcodes.COLLECTIVES and "channel_id" in texts and not _is_partitioned(program, op):
        return "channel_id"
    return None


def _is_partitioned(program: Program, op: int) -> bool:
    """In such a module a collective's channel_id only says that it runs across partitions."""
    parent = program.structure.parent
    partitions = queries.attribute(program, parent[parent[op]], "num_partitions")
    return isinstance(partitions, int) and partitions > 1


@queries.per_program
def _causes(program: Program) -> Ints:
    """A walk from the instructions with an effect of their own, to their computations, to the callers of those."""
    graph = program.graph
    top = graph.size - 1
    candidates = hlo.rows_of(program, "custom-call", *opcodes.COLLECTIVES).tolist()
    by_attribute = ints([op for op in candidates if _effect_attribute(program, op)])
    own = np.sort(np.append(hlo.rows_of(program, *opcodes.SIDE_EFFECTS), by_attribute))
    later = hlo.rows_of(program, "async-update", "async-done")
    earlier = hlo.inputs(program).items[hlo.inputs(program).lo[later]]
    edges = Edges.joined(
        Edges(filled(len(own), top), own),
        Edges(graph.nodes, program.structure.parent[graph.nodes]),
        Edges(*graph.calls),
        Edges(earlier, later).where(hlo.having(program, "async-start", "async-update")[earlier]),
    )
    return reach(top, edges.successors(graph.size))[0]


def has_side_effect(program: Program) -> Flags:
    return (_causes(program) >= 0) & hlo.is_instruction(program)


def reason(program: Program, op: int) -> str:
    """Completes "It has a side effect: ..."."""
    source = chain(_causes(program), op)[-2]
    opcode = hlo.opcode(program, source)
    if source != op:
        return f"it runs {Op(program, source)}, which is {opcodes.with_article(opcode)}"
    if opcode in opcodes.SIDE_EFFECTS:
        return f"every {opcode} has one"
    key = str(_effect_attribute(program, op))
    return f"it is {opcodes.with_article(opcode)} with {key}={hlo.texts(program, op)[key]}"
