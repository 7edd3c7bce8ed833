"""Step 4. Which op must wait for which? (TensorFlow's side_effect_analysis.cc)

Each region is walked in order. A read waits for the last write of its resource. A write waits for the reads since that
write, or if there are none for the write itself. The unknown resource may be any, so it conflicts with all others
except those that are only self-dependent, such as a Send's.
"""

from typing import NamedTuple

import numpy as np

from tfcompkit.ir.arrays import Flags, Ints, Ragged, filled, grouped, places, take, where
from tfcompkit.ir.kernel import NoRoom, filling_kernel, with_room
from tfcompkit.ir.op_types import FETCH
from tfcompkit.ir.program import Program
from tfcompkit.ir.queries import per_program, per_structure
from tfcompkit.systems.effects.accesses import UNKNOWN, Spans, accesses
from tfcompkit.systems.effects.declared import ALLOC, NONE, READ, declared

Stack = Ints  # its first cell says how many of the others are in use


class Ops(NamedTuple):
    """What step 3 found. An access is one op's side effect on one resource, and a later one has a higher number."""

    accesses: Spans  # per op
    is_fetch: Flags  # per op
    resource: Ints  # per access
    kinds: Ints  # per access
    is_self_dependent: Flags  # per resource
    outlasts_barrier: Flags  # per resource: the same, but in TensorFlow a barrier stands even for its own transfers


class Table(NamedTuple):
    """What the analysis remembers as it goes. Entries are accesses, or NONE. (PerResourceAccessInfo)"""

    last_write: Ints  # per resource
    last_read: Ints  # per resource: the latest read since that write
    read_before: Ints  # per read: the one before it, so that these form a list
    ordinary: Stack  # the known resources that have an entry,
    self_dependent: Stack  # of two sorts


class Walk(NamedTuple):
    edges: Ints  # a line of earlier accesses, and a line of the later ones that wait for them
    op: Ints  # per access: its op, or NONE if it was not ordered
    table: Table  # as it stands at the end


@filling_kernel
def order_accesses(regions: Ragged, ops: Ops, table: Table, op_of: Ints, edges: Stack) -> None:
    """Give each access its predecessors, and then enter it in the table. (AnalyzeRegion and AnalyzeOp)"""
    last_write, last_read, read_before, ordinary, self_dependent = table
    for region in range(len(regions.lo)):
        forget(table, ordinary)
        forget(table, self_dependent)
        last_write[UNKNOWN] = last_read[UNKNOWN] = NONE
        for place in places(regions, region):
            op = regions.items[place]
            is_barrier = False
            for access in range(ops.accesses.lo[op], ops.accesses.hi[op]):
                if needs_no_order(ops.resource, ops.kinds, ops.accesses.lo[op], access):
                    continue
                if is_barrier and not ops.outlasts_barrier[ops.resource[access]]:
                    continue
                op_of[access] = op
                resource = ops.resource[access]
                writes = ops.kinds[access] != READ  # whatever is more than a read counts as a write

                # Wait for the known resources that conflict with it.
                is_tracked = False
                if resource == UNKNOWN:
                    is_tracked = wait_for_all(table, ordinary, access, writes, edges)
                    if ops.is_fetch[op]:
                        is_tracked |= wait_for_all(table, self_dependent, access, writes, edges)
                elif last_write[resource] != NONE or last_read[resource] != NONE:
                    add_predecessors(table, resource, access, writes, edges)
                    is_tracked = tracks_unknown(table, resource, writes)
                else:
                    push(self_dependent if ops.is_self_dependent[resource] else ordinary, resource)

                # Wait for the unknown resource, unless one of those already did.
                if not is_tracked and not ops.is_self_dependent[resource]:
                    add_predecessors(table, UNKNOWN, access, writes, edges)

                # Update the table.
                if writes:
                    last_write[resource] = access
                    last_read[resource] = NONE
                else:
                    read_before[access] = last_read[resource]
                    last_read[resource] = access
                if writes and resource == UNKNOWN:  # a barrier, which stands for all before it and for the op's rest
                    forget(table, ordinary)
                    is_barrier = True


def add_predecessors(table: Table, resource: int, access: int, writes: bool, edges: Stack) -> None:
    """A write waits for the reads since the last write. If there are none it waits, as a read does, for that write."""
    read = table.last_read[resource]
    if writes and read != NONE:
        while read != NONE:
            add_edge(edges, read, access)
            read = table.read_before[read]
    elif table.last_write[resource] != NONE:
        add_edge(edges, table.last_write[resource], access)


def wait_for_all(table: Table, resources: Stack, access: int, writes: bool, edges: Stack) -> bool:
    """Add the predecessors on each of these resources, and say whether any of them tracks the unknown one."""
    is_tracked = False
    for cell in range(1, 1 + resources[0]):
        add_predecessors(table, resources[cell], access, writes, edges)
        is_tracked |= tracks_unknown(table, resources[cell], writes)
    return is_tracked


def tracks_unknown(table: Table, resource: int, writes: bool) -> bool:
    """Whether to wait for this resource is already to wait for the unknown accesses that must come first.

    (IsUnknownAccessIndirectlyTrackedByResource)
    """
    write = table.last_write[resource]
    barrier = table.last_write[UNKNOWN]
    if not writes:
        return bool(write > barrier)
    is_after_unknown_write = write > barrier or table.last_read[resource] > barrier
    is_after_unknown_reads = table.last_read[UNKNOWN] == NONE or write > table.last_read[UNKNOWN]
    return bool(is_after_unknown_write and is_after_unknown_reads)


def needs_no_order(resource: Ints, kinds: Ints, first: int, access: int) -> bool:
    """An allocation conflicts with nothing. And an op that reads the unknown resource has thereby read every other."""
    has_read_all = access > first and resource[first] == UNKNOWN and kinds[first] == READ
    return bool(kinds[access] == ALLOC or (kinds[access] == READ and has_read_all))


def forget(table: Table, resources: Stack) -> None:
    while resources[0]:
        resource = resources[resources[0]]
        resources[0] -= 1
        table.last_write[resource] = table.last_read[resource] = NONE


def add_edge(edges: Stack, earlier: int, later: int) -> None:
    push(edges, earlier)
    push(edges, later)


def push(stack: Stack, item: int) -> None:
    stack[0] += 1
    if stack[0] == len(stack):
        raise NoRoom
    stack[stack[0]] = item


# What the kernel is told of a program, and what is made of its answer.


@per_structure
def region_of(program: Program) -> Ints:
    """Per op: a number that it shares with the other ops of its region."""
    structure = program.structure
    blocks = structure.op_blocks.items[structure.op_blocks.lo[0] :]
    regions = filled(len(structure.owner))
    regions[blocks] = np.cumsum(~structure.is_later_block.take(blocks), dtype=np.int32) - 1
    return take(regions, structure.ops.block)


@per_structure
def region_ops(program: Program) -> Ragged:
    """Per region: its ops in order."""
    return grouped(region_of(program)[:-1], len(program.structure.owner))


@per_program
def ops_of(program: Program) -> Ops:
    found = accesses(program)
    resource, kinds = found.table[:2]
    instances = declared(program).instances
    is_self_dependent = np.zeros(1 + len(instances) + len(program.structure.value_type), bool)
    self_dependent = {name for name in program.facts.kind_names() if program.facts.kind(name).lone}
    is_self_dependent[1 : 1 + len(instances)] = [instance.kind in self_dependent for instance in instances]
    outlasts_barrier = np.zeros_like(is_self_dependent) if program.facts.as_tensorflow else is_self_dependent
    return Ops(found.total, program.structure.is_a(FETCH), resource, kinds, is_self_dependent, outlasts_barrier)


def walk_regions(regions: Ragged, ops: Ops) -> Walk:
    resources = len(ops.is_self_dependent)
    count = len(ops.resource)

    def attempt(room: int) -> Walk:
        stacks = filled(1 + resources, 0), filled(1 + resources, 0)
        table = Table(filled(resources, NONE), filled(resources, NONE), filled(count, NONE), *stacks)
        op_of = filled(count, NONE)
        edges = filled(1 + room, 0)
        order_accesses(regions, ops, table, op_of, edges)
        return Walk(edges[1 : 1 + edges[0]].reshape(-1, 2).T, op_of, table)

    return with_room(attempt, 8 * count)


@per_program
def walk(program: Program) -> Walk:
    return walk_regions(region_ops(program), ops_of(program))


class EffectEdges(NamedTuple):
    """One per pair of ops, sorted by the later op and then the earlier, with the two accesses that caused it."""

    before: Ints
    after: Ints
    earlier_access: Ints
    later_access: Ints


@per_program
def effect_edges(program: Program) -> EffectEdges:
    (earlier, later), op, _ = walk(program)
    found = EffectEdges(op.take(earlier), op.take(later), earlier, later)
    _, firsts = np.unique(found.after * np.int64(len(program.structure)) + found.before, return_index=True)
    if not program.facts.as_tensorflow:  # in which an op can be its own predecessor
        firsts = firsts.compress((found.before != found.after).take(firsts))
    return EffectEdges(*(column.take(firsts) for column in found))


class Log(NamedTuple):
    """The accesses that were ordered, region after region and in program order."""

    op: Ints
    resource: Ints
    kinds: Ints
    writes: Flags


@per_program
def access_log(program: Program) -> Log:
    op_of = walk(program).op
    ordered = where(op_of != NONE)
    ordered = ordered[np.argsort(region_of(program)[op_of[ordered]], kind="stable")]
    kinds = ops_of(program).kinds[ordered]
    return Log(op_of[ordered], ops_of(program).resource[ordered], kinds, kinds != READ)


def has_peers(program: Program) -> Flags:
    """Per entry of the log: its op is not all there is in an island or a function, which leaves nothing to order."""
    structure = program.structure
    ops = access_log(program).op
    parents = structure.parent[ops]
    return (structure.wrapped[parents] == parents) & (structure.body_graph[parents] != ops)
