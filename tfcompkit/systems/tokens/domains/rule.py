"""The isolator puts a `domain` instruction on each edge whose two ends are sharded differently, so that no pass merges
them. (XLA's hlo_domain_isolator.cc)
"""

import numpy as np

from tfcompkit.ir.arrays import Flags, Ints, flattened, follow, ints
from tfcompkit.ir.graph import Edges
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo.program import HloProgram
from tfcompkit.ir.hlo.rewrite import Rewrite
from tfcompkit.ir.kernel import kernel
from tfcompkit.ir.program import Program
from tfcompkit.ir.queries import per_program


@per_program
def behind_domains(program: Program) -> Ints:
    """Per instruction: itself, or for a domain instruction, the one whose result it hands on."""
    source = program.structure.rows.copy()
    for op in hlo.rows_of(program, "domain").tolist():
        source[op] = hlo.operands(program, op)[0]
    return follow(source)


def _operand_edges(program: Program) -> Edges:
    return Edges(*flattened(hlo.operand_lists(program), program.graph.nodes))


def _crosses(program: Program, edges: Edges) -> Flags:
    sharding, _ = hlo.shardings(program)
    differs = sharding[behind_domains(program)[edges.before]] != sharding[edges.after]
    return differs & ~hlo.having(program, "domain")[edges.after]


def boundaries(program: Program) -> Edges:
    """The edges that get a domain instruction, each once, in the order of their users."""
    edges = _operand_edges(program)
    operands, users = edges.where(_crosses(program, edges))
    users, operands = ints(np.unique([users, operands], axis=1))
    return Edges(operands, users)


def isolate(program: HloProgram, edges: Edges) -> HloProgram:
    rewrite = Rewrite(program)
    made: dict[tuple[int, str], int] = {}  # users of one sharding share an operand's domain instruction
    new_operands: dict[int, list[int]] = {}
    for operand, user in zip(edges.before.tolist(), edges.after.tolist()):
        entry = hlo.sharding(program, user) or "{}"
        if (operand, entry) not in made:
            exit = hlo.sharding(program, behind_domains(program)[operand]) or "{}"
            name = f"{hlo.written_name(program, operand)}_domain"
            texts = {"domain": f'{{kind="sharding", entry={entry}, exit={exit}}}'}
            made[operand, entry] = rewrite.add(name, "domain", [operand], hlo.shape(program, operand), texts, at=user)
        operands = new_operands.get(user) or hlo.operands(program, user)
        new_operands[user] = [made[operand, entry] if op == operand else op for op in operands]
    for user, operands in new_operands.items():
        rewrite.set_inputs(user, operands)
    return rewrite.finish()


def domains(program: Program, are_isolated: bool) -> Ints:
    """Per instruction: the first of those that data edges join it to, without passing a domain instruction.

    `are_isolated` also counts those that the isolator would add.
    """
    edges = _operand_edges(program)
    is_domain = hlo.having(program, "domain")
    is_border = is_domain[edges.before] | is_domain[edges.after]
    if are_isolated:
        is_border |= _crosses(program, edges)
    return components(program.graph.size, *edges.where(~is_border))


@kernel
def components(size: int, before: Ints, after: Ints) -> Ints:
    """For each of `size` nodes, the first of those that the edges join it to."""
    leader = np.arange(size, dtype=np.int32)
    for edge in range(len(before)):
        one = _leader_of(leader, before[edge])
        other = _leader_of(leader, after[edge])
        leader[max(one, other)] = min(one, other)
    for node in range(size):
        leader[node] = leader[leader[node]]
    return leader


def _leader_of(leader: Ints, node: int) -> int:
    while leader[node] != node:
        leader[node] = leader[leader[node]]
        node = leader[node]
    return node
