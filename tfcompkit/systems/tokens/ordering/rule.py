"""HLO has no ordering by effect. One instruction waits for another only if a path of operands, tokens and control
edges leads to it, and a compiler may schedule the rest as it likes.
"""

from collections.abc import Iterator

from tfcompkit.ir import queries
from tfcompkit.ir.arrays import Flags, Ragged, row
from tfcompkit.ir.graph import Edges
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo import opcodes
from tfcompkit.ir.hlo.inference import misfit
from tfcompkit.ir.program import Program
from tfcompkit.ir.traversal import chain, reach
from tfcompkit.systems.tokens.side_effects import has_side_effect


@queries.per_program
def waits(program: Program) -> Ragged:
    """Per instruction: its inputs. Before July 2018 a done gave no token, so a use of one as that orders nothing."""
    inputs = hlo.inputs(program)
    if not hlo.is_old(program):
        return inputs
    items = inputs.items.copy()
    for op in hlo.rows_of(program, *opcodes.STARTS, "after-all", "get-tuple-element").tolist():
        opcode = hlo.opcode(program, op)
        if opcode == "get-tuple-element" and not misfit(hlo.site(program, op)):
            continue  # it takes a part of the data, not the token
        first_token = inputs.lo[op] + opcodes.TOKEN_OPERAND.get(opcode, 0)
        for slot in range(first_token, hlo.operand_lists(program).hi[op]):
            if hlo.opcode(program, items[slot]) in opcodes.TRANSFERS:
                items[slot] = op
    return inputs._replace(items=items)


def path_between(program: Program, one: int, other: int) -> list[int]:
    """From the earlier of two instructions of one computation to the later. Empty if they are not ordered."""
    earlier, later = sorted((one, other))
    needed_by, _ = reach(later, waits(program))
    if earlier == later or needed_by[earlier] < 0:
        return []
    return chain(needed_by, earlier)


def peers(program: Program, one: int, other: int) -> tuple[int, int] | None:
    """The two, or the calls and loops around them, in the innermost computation that runs both."""
    around_other = _enclosing(program, other)
    for computation, op in _enclosing(program, one).items():
        if computation in around_other:
            return op, around_other[computation]
    return None


def _enclosing(program: Program, op: int) -> dict[int, int]:
    """By computation: the instruction, and the calls around it for as long as each computation has just one."""
    found = {}
    callers = [op]
    while len(callers) == 1:
        computation = int(program.structure.parent[callers[0]])
        found[computation] = callers[0]
        callers = hlo.callers(program, computation)
    return found


def effect_edges(program: Program) -> Edges:
    """To each instruction with a side effect from the nearest ones that it waits for, a done's own start aside."""
    flags = has_side_effect(program)
    given = flags.tobytes(), waits(program).items.tobytes()
    last_given, edges = program.structure.cache.get(effect_edges, (None, None))
    if given != last_given:  # most toggles change neither
        edges = _effect_edges(program, flags)
        program.structure.cache[effect_edges] = given, edges
    return edges


def _effect_edges(program: Program, flags: Flags) -> Edges:
    has_effect = flags.tolist()
    pairs: list[tuple[int, int]] = []
    for computation in set(program.structure.parent[flags].tolist()):
        pairs += _nearest_effects(hlo.members(program, computation), waits(program), has_effect)
    edges = Edges.of(sorted(pairs))
    inputs = hlo.inputs(program)
    finishes = hlo.having(program, *opcodes.DONES)[edges.after] & (inputs.items[inputs.lo[edges.after]] == edges.before)
    return edges.where(~finishes)


def _nearest_effects(ops: range, inputs: Ragged, has_effect: list[bool]) -> Iterator[tuple[int, int]]:
    """Pairs of instructions with effects, where a path joins them and none passes a third."""
    effects: list[int] = []  # a set of these is an int, with bit k for effects[k]
    upstream: dict[int, int] = {}  # per instruction: the effects at or above it
    covered: dict[int, int] = {}  # those of them that are above another of them
    for op in ops:
        for source in row(inputs, op).tolist():
            if source in upstream and op in upstream:
                upstream[op] |= upstream[source]
                covered[op] |= covered[source]
            elif source in upstream:
                upstream[op] = upstream[source]
                covered[op] = covered[source]
        if has_effect[op]:
            above = upstream.get(op, 0)
            nearest = above & ~covered.get(op, 0)
            while nearest:
                bit = nearest.bit_length() - 1
                yield effects[bit], op
                nearest ^= 1 << bit
            covered[op] = above
            upstream[op] = above | 1 << len(effects)
            effects.append(op)
