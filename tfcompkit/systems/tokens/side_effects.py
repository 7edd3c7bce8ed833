"""Which HLO instructions have a side effect, and what gives it to them."""

from tfcompkit.ir import queries
from tfcompkit.ir.graph import Edges
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo import opcodes
from tfcompkit.ir.kernel import Flags, Ints, filled, where
from tfcompkit.ir.program import Program
from tfcompkit.ir.traversal import chain, reach
from tfcompkit.ir.views import Op


def _has_own_effect(program: Program) -> Flags:
    structure = program.structure
    has_channel = queries.attribute_numbers(program, structure.rows, "channel_id")[0] >= 0
    # In a partitioned module a collective's channel_id only says that it runs across partitions.
    is_partitioned = hlo.number_column(program, structure.rows, "num_partitions") > 1
    is_pinned = has_channel & ~is_partitioned[structure.parent[structure.parent]]
    is_pinned |= queries.attribute_is(program, "constrain_layout", True)
    is_declared = queries.attribute_is(program, "custom_call_has_side_effect", True)
    return (
        hlo.having(program, *opcodes.SIDE_EFFECTS)
        | (hlo.having(program, *opcodes.COLLECTIVES) & is_pinned)
        | (hlo.having(program, "custom-call") & is_declared)
    )


@queries.per_program
def _causes(program: Program) -> Ints:
    """A walk from the instructions with an effect of their own, to their computations, to the callers of those."""
    graph = program.graph
    top = graph.size - 1
    own = where(_has_own_effect(program))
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
    texts = hlo.texts(program, op)
    keys = ("custom_call_has_side_effect", "constrain_layout", "channel_id")
    key = next(key for key in keys if texts.get(key, "false") != "false")
    return f"it is {opcodes.with_article(opcode)} with {key}={texts[key]}"
