"""Which instructions talk to other devices, and which values decide whether they run."""

import numpy as np

from tfcompkit.ir import queries
from tfcompkit.ir.arrays import Flags, Ints, filled, flattened, ints, spanned, where
from tfcompkit.ir.graph import Edges
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo import opcodes
from tfcompkit.ir.program import Program
from tfcompkit.ir.traversal import reach
from tfcompkit.systems.execution.hlo import callbacks
from tfcompkit.systems.execution.hlo.manual import FROM_SHARDS
from tfcompkit.systems.execution.hlo.topology import COLLECTIVE_STARTS, COLLECTIVES
from tfcompkit.systems.tokens.dataflow.flows import DATAFLOW, Flows, embedded

DONES = ("send-done", "recv-done", *(f"{name}-done" for name in opcodes.SPLIT[1:]))
# Dataflow follows what these hand on, but not what else they look at.
PARTLY_FORWARDING = (
    *("while", "conditional", "copy", "copy-start", "async-done"),
    *(*opcodes.STARTS, *DONES, *COLLECTIVE_STARTS[1:]),
)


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
    return hlo.target(program, op) in FROM_SHARDS and not _is_only_returned(program, op)


def _with_holders(program: Program, own: Ints) -> Flags:
    """These instructions, the computations that hold one, and the control flow that runs those."""
    structure = program.structure
    top = len(structure) - 1
    called, callers = flattened(program.graph.callees, hlo.rows_of(program, *opcodes.CONTROL_FLOW))
    work = where(hlo.is_instruction(program))
    from_top = Edges(filled(len(own), top), own)
    edges = Edges.joined(from_top, Edges(work, structure.parent[work]), Edges(called, callers))
    return reach(top, edges.successors(top + 1))[0] >= 0


@queries.per_program
def calls_back(program: Program) -> Flags:
    """The callbacks that have an effect, and all that holds one."""
    return _with_holders(program, ints(callbacks.with_effects(program)))


@queries.per_program
def talks(program: Program) -> Flags:
    """The transfers, collectives and callbacks, and all that holds one."""
    own = hlo.having(program, *opcodes.STARTS, *DONES, *COLLECTIVES, *COLLECTIVE_STARTS, "infeed", "outfeed")
    own[[op for op in hlo.rows_of(program, "custom-call").tolist() if gathers_shards(program, op)]] = True
    flags = _with_holders(program, where(own)) | calls_back(program)
    return flags | (hlo.having(program, "async-done") & flags[hlo.rows_of(program, "async-start")].any())


def needed_for_control(program: Program) -> Flags:
    """What the selectors of such control flow depend on, followed through tuples, calls and channels.

    The walk is over positions, then instructions, then one node for all channels, then its start. An edge leads from
    what needs to what is needed.
    """
    structure = program.structure
    flows = Flows(program, DATAFLOW)
    start = flows.positions.start
    count = flows.positions.count
    sizes = np.diff(start)
    network = count + len(structure)
    top = network + 1
    edges = [Edges(flows.target, flows.source), Edges(ints(np.arange(count)), count + np.repeat(structure.rows, sizes))]

    def need(node: int, op: int) -> None:
        edges.append(Edges(filled(sizes[op], node), np.arange(start[op], start[op + 1])))

    computing = where(~hlo.having(program, *DATAFLOW, *opcodes.STARTS) & hlo.is_instruction(program))
    operands, users = flattened(hlo.operand_lists(program), computing)
    edges.append(Edges(count + np.repeat(users, sizes[operands]), spanned(start[operands], sizes[operands])))
    for op in hlo.rows_of(program, *PARTLY_FORWARDING).tolist():
        opcode = hlo.opcode(program, op)
        inputs = hlo.operands(program, op)
        if opcode == "send":
            need(network, inputs[0])
        elif opcode == "recv":
            size = hlo.payload(program, op).size
            edges.append(Edges(start[op] + 1 + np.arange(size), filled(size, network)))
        elif opcode in ("send-done", "recv-done"):  # its start's context says which transfer it finishes
            context = start[inputs[0]] + 1 + hlo.shape(program, inputs[0]).parts[0].size
            edges.append(Edges(ints([top]), ints([context])))
        elif opcode == "while":
            need(count + op, hlo.root(program, hlo.callees(program, op)[1]))
        elif opcode == "conditional":
            need(count + op, inputs[0])
        elif opcode != "copy" or not hlo.shape(program, op).is_tuple:
            for operand in inputs:
                need(count + op, operand)
    deciding = where(talks(program) & hlo.having(program, "while", "conditional"))
    edges.append(Edges(filled(len(deciding), top), count + deciding))
    is_needed = reach(top, Edges.joined(*edges).successors(top + 1))[0][count:network] >= 0
    return is_needed | embedded(program)[structure.parent]
