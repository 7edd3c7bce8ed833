"""Which instructions talk to other devices, and which values decide whether they run."""

import numpy as np

from tfcompkit.ir import queries
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo import opcodes
from tfcompkit.ir.kernel import Flags, flattened, grouped, ints, where
from tfcompkit.ir.program import Program
from tfcompkit.ir.traversal import reach
from tfcompkit.systems.execution.hlo.evaluator import FROM_SHARDS, target
from tfcompkit.systems.execution.hlo.topology import COLLECTIVE_STARTS, COLLECTIVES
from tfcompkit.systems.tokens.dataflow.flows import DATAFLOW, Flows, embedded

DONES = ("send-done", "recv-done", *(f"{name}-done" for name in opcodes.SPLIT[1:]))


def _is_only_returned(program: Program, op: int) -> bool:
    users = hlo.users(program, op)
    is_plumbing = all(hlo.opcode(program, user) in ("tuple", "get-tuple-element") for user in users)
    return (
        program.structure.parent[op] in hlo.entries(program)
        and is_plumbing
        and all(_is_only_returned(program, user) for user in users)
    )


def gathers_shards(program: Program, op: int) -> bool:
    """The end of a shard_map, where later instructions work on the whole array."""
    return target(program, op) in FROM_SHARDS and not _is_only_returned(program, op)


@queries.per_program
def talks(program: Program) -> Flags:
    """The transfers and collectives, the computations that hold one, and the control flow that runs those."""
    structure, top = program.structure, len(program.structure) - 1
    own = hlo.having(program, *opcodes.STARTS, *DONES, *COLLECTIVES, *COLLECTIVE_STARTS, "infeed", "outfeed")
    own[[op for op in hlo.rows_of(program, "custom-call").tolist() if gathers_shards(program, op)]] = True
    called, callers = flattened(program.graph.callees, hlo.rows_of(program, *opcodes.CONTROL_FLOW))
    work = where(hlo.is_instruction(program))
    causes, effects = [np.full(own.sum(), top), work, called], [where(own), structure.parent[work], callers]
    flags = reach(top, grouped(np.concatenate(causes), top + 1, np.concatenate(effects)))[0] >= 0
    return flags | (hlo.having(program, "async-done") & flags[hlo.rows_of(program, "async-start")].any())


def needed_for_control(program: Program) -> Flags:
    """What the selectors of such control flow depend on, followed through tuples, calls and channels.

    The walk is over positions, then instructions, then one node for all channels, then its start.
    """
    structure, flows = program.structure, Flows(program, DATAFLOW)
    start, count = flows.positions.start, flows.positions.count
    owner = count + np.repeat(structure.rows, np.diff(start))
    network, top = count + len(structure), count + len(structure) + 1
    edges = [(flows.target, flows.source), (np.arange(count), owner)]

    def need(needer: int, ops: list[int]) -> None:
        edges.extend((np.full(start[op + 1] - start[op], needer), np.arange(start[op], start[op + 1])) for op in ops)

    forwards = hlo.having(program, *DATAFLOW, *opcodes.STARTS)
    operands, users = flattened(hlo.operand_lists(program), where(~forwards & hlo.is_instruction(program)))
    sizes = np.diff(start)[operands]
    edges.append(
        (
            count + np.repeat(users, sizes),
            np.repeat(start[operands] - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum()),
        )
    )
    for op in hlo.rows_of(
        program,
        "while",
        "conditional",
        "send",
        "recv",
        "copy",
        "copy-start",
        *DONES,
        "async-done",
        *COLLECTIVE_STARTS[1:],
    ).tolist():
        opcode, operands_of = hlo.opcode(program, op), hlo.operands(program, op)
        if opcode == "recv":
            edges.append(
                (
                    np.arange(start[op] + 1, start[op] + 1 + hlo.payload(program, op).size),
                    np.full(hlo.payload(program, op).size, network),
                )
            )
        elif opcode in ("send-done", "recv-done"):  # its start's context says which transfer it finishes
            context = start[operands_of[0]] + 1 + hlo.shape(program, operands_of[0]).parts[0].size
            edges.append((np.array([top]), np.array([context])))
        elif opcode == "while":
            need(count + op, [hlo.root(program, hlo.callees(program, op)[1])])
        else:
            is_whole = opcode != "copy" or not hlo.shape(program, op).is_tuple
            need(
                network if opcode == "send" else count + op,
                operands_of[: 1 if opcode in ("send", "conditional") else None] * is_whole,
            )
    deciding = where(talks(program) & hlo.having(program, "while", "conditional"))
    edges.append((np.full(len(deciding), top), count + deciding))
    needers, needed = (ints(np.concatenate(side)) for side in zip(*edges))
    flags = reach(top, grouped(needers, top + 1, needed))[0][count:network] >= 0
    return flags | embedded(program)[structure.parent]
