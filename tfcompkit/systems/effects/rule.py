"""Step 4. Which op must wait for which? (TensorFlow's side_effect_analysis.cc)

Each region is walked in order. A read waits for the last write of its resource. A write waits for the reads since that
write, or if there are none for the write itself. The unknown resource may be any, so it conflicts with all others
except those that are only self-dependent, such as a Send's.
"""

from typing import NamedTuple

import numpy as np

from tfcompkit.ir.kernel import Flags, Ints, Ragged, filled, grouped, ints, kernel, row, take, where
from tfcompkit.ir.op_types import FETCH
from tfcompkit.ir.program import Program
from tfcompkit.ir.queries import per_program
from tfcompkit.systems.effects.accesses import UNKNOWN, Spans, accesses
from tfcompkit.systems.effects.declared import ALLOC, NONE, READ, declared

Pairs = list[tuple[np.int32, np.int32]]


class Ops(NamedTuple):
    """What step 3 found. An access is one op's side effect on one resource, and a later one has a higher number."""

    accesses: Spans  # per op
    is_fetch: Flags  # per op
    resource: Ints  # per access
    kinds: Ints  # per access
    is_self_dependent: Flags  # per resource


class Table(NamedTuple):
    """What the analysis remembers as it goes. Entries are accesses, or NONE. (PerResourceAccessInfo)"""

    last_write: Ints  # per resource
    last_read: Ints  # per resource: the latest read since that write
    read_before: Ints  # per read: the one before it, so that these form a list


class Walk(NamedTuple):
    edges: Ints  # a line of earlier accesses, and a line of the later ones that wait for them
    op: Ints  # per access: its op, or NONE if it was not ordered
    table: Table  # as it stands at the end


@kernel
def order_accesses(regions: Ragged, ops: Ops) -> Walk:
    """Give each access its predecessors, and then enter it in the table. (AnalyzeRegion and AnalyzeOp)"""
    last_write = np.full(len(ops.is_self_dependent), NONE, np.int32)
    last_read = np.full(len(ops.is_self_dependent), NONE, np.int32)
    table = Table(last_write, last_read, np.full(len(ops.resource), NONE, np.int32))
    op_of = np.full(len(ops.resource), NONE, np.int32)
    edges = [(np.int32(0), np.int32(0))][:0]  # empty, and numba knows of what
    ordinary = [0][:0]  # the known resources that are in the table,
    self_dependent = [0][:0]  # in two lists
    for region in range(len(regions.lo)):
        if ordinary or self_dependent:
            forget(table, ordinary)
            forget(table, self_dependent)
        last_write[UNKNOWN] = last_read[UNKNOWN] = NONE
        for op in row(regions, region):
            for access in range(ops.accesses.lo[op], ops.accesses.hi[op]):
                if needs_no_order(ops.resource, ops.kinds, ops.accesses.lo[op], access):
                    continue
                op_of[access] = op
                resource = ops.resource[access]
                writes = ops.kinds[access] != READ  # whatever is more than a read counts as a write

                # Wait for the known resources that conflict with it.
                is_tracked = False
                if resource == UNKNOWN:
                    conflicting = ordinary + self_dependent if ops.is_fetch[op] else ordinary
                    for other in conflicting:
                        add_predecessors(table, other, access, writes, edges)
                        is_tracked |= tracks_unknown(table, other, writes)
                elif last_write[resource] != NONE or last_read[resource] != NONE:
                    add_predecessors(table, resource, access, writes, edges)
                    is_tracked = tracks_unknown(table, resource, writes)
                elif ops.is_self_dependent[resource]:
                    self_dependent.append(resource)
                else:
                    ordinary.append(resource)

                # Wait for the unknown resource, unless one of those already did.
                has_unknown = last_write[UNKNOWN] != NONE or last_read[UNKNOWN] != NONE
                if has_unknown and not is_tracked and not ops.is_self_dependent[resource]:
                    add_predecessors(table, UNKNOWN, access, writes, edges)

                # Update the table.
                if writes:
                    last_write[resource] = access
                    last_read[resource] = NONE
                else:
                    table.read_before[access] = last_read[resource]
                    last_read[resource] = access
                if writes and resource == UNKNOWN:  # a barrier, which stands for all before it and for the op's rest
                    forget(table, ordinary)
                    break
    return Walk(as_lines(edges), op_of, table)


def add_predecessors(table: Table, resource: int, access: int, writes: bool, edges: Pairs) -> None:
    """A write waits for the reads since the last write. If there are none it waits, as a read does, for that write."""
    read = table.last_read[resource]
    if writes and read != NONE:
        while read != NONE:
            edges.append((read, np.int32(access)))
            read = table.read_before[read]
    elif table.last_write[resource] != NONE:
        edges.append((table.last_write[resource], np.int32(access)))


def tracks_unknown(table: Table, resource: int, writes: bool) -> bool:
    """Whether to wait for this resource is already to wait for the unknown accesses that must come first.

    (IsUnknownAccessIndirectlyTrackedByResource)
    """
    write = table.last_write[resource]
    if not writes:
        return bool(write > table.last_write[UNKNOWN])
    is_after_unknown_write = max(write, table.last_read[resource]) > table.last_write[UNKNOWN]
    is_after_unknown_reads = table.last_read[UNKNOWN] == NONE or write > table.last_read[UNKNOWN]
    return bool(is_after_unknown_write and is_after_unknown_reads)


def needs_no_order(resource: Ints, kinds: Ints, first: int, access: int) -> bool:
    """An allocation conflicts with nothing. And an op that reads the unknown resource has thereby read every other."""
    has_read_all = access > first and resource[first] == UNKNOWN and kinds[first] == READ
    return bool(kinds[access] == ALLOC or (kinds[access] == READ and has_read_all))


def forget(table: Table, resources: list[int]) -> None:
    while resources:
        resource = resources.pop()
        table.last_write[resource] = table.last_read[resource] = NONE


def as_lines(edges: Pairs) -> Ints:
    lines = np.empty((2, len(edges)), np.int32)
    for place, (earlier, later) in enumerate(edges):
        lines[0, place] = earlier
        lines[1, place] = later
    return lines


# What the kernel is told of a program, and what is made of its answer.


@per_program
def region_of(program: Program) -> Ints:
    """Per op: a number that it shares with the other ops of its region."""
    structure = program.structure
    blocks = structure.op_blocks.items[structure.op_blocks.lo[0] :]
    regions = filled(len(structure.owner))
    regions[blocks] = np.cumsum(~structure.is_later_block.take(blocks), dtype=np.int32) - 1
    return take(regions, structure.ops.block)


@per_program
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
    resource = resource.astype(np.int64)  # as UNKNOWN is, so that numba compiles each helper once
    return Ops(found.total, program.structure.is_a(FETCH), resource, kinds, is_self_dependent)


@per_program
def walk(program: Program) -> Walk:
    return order_accesses(region_ops(program), ops_of(program))


class EffectEdges(NamedTuple):
    """One per pair of ops, sorted by the later op and then the earlier, with the two accesses that caused it."""

    before: Ints
    after: Ints
    earlier_access: Ints
    later_access: Ints


@per_program
def effect_edges(program: Program) -> EffectEdges:
    (earlier, later), op, _ = walk(program)
    _, firsts = np.unique(op[later] * np.int64(len(program.structure)) + op[earlier], return_index=True)
    earlier = earlier[firsts]
    later = later[firsts]
    return EffectEdges(op[earlier], op[later], earlier, later)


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
    return Log(op_of[ordered], ints(ops_of(program).resource[ordered]), kinds, kinds != READ)


def has_peers(program: Program) -> Flags:
    """Per entry of the log: its op is not all there is in an island or a function, which leaves nothing to order."""
    structure = program.structure
    ops = access_log(program).op
    parents = structure.parent[ops]
    return (structure.wrapped[parents] == parents) & (structure.body_graph[parents] != ops)
