"""The edges of side-effect analysis: which op must wait for which. (TensorFlow's side_effect_analysis.cc)"""

from typing import NamedTuple

import numpy as np

from tfcompkit.ir.kernel import Flags, Ints, filled, kernel, where
from tfcompkit.ir.op_types import FETCH
from tfcompkit.ir.program import Program
from tfcompkit.ir.queries import per_program
from tfcompkit.systems.effects.accesses import UNKNOWN, accesses, analysed_kinds
from tfcompkit.systems.effects.declared import ALLOC, READ, declared


class Log(NamedTuple):
    """The accesses that count, region after region and in program order. A later access has a higher number."""

    op: Ints
    resource: Ints
    writes: Flags
    is_fetch: Flags
    starts_region: Flags
    claim: Ints
    kinds: Ints


class Table(NamedTuple):
    """What the analysis remembers as it goes. Entries are numbers of accesses, or -1."""

    last_write: Ints  # per resource
    last_read: Ints  # per resource: the latest read since that write
    read_before: Ints  # per read: the one before it, so that these form a list


def wait(table: Table, resource: int, access: int, writes: bool, edges: list[tuple[int, int]]) -> None:
    """A write waits for the reads since the last write. If there are none it waits, as a read does, for that write."""
    read = table.last_read[resource] if writes else -1
    if read < 0 and table.last_write[resource] >= 0:
        edges.append((int(table.last_write[resource]), access))
    while read >= 0:
        edges.append((int(read), access))
        read = table.read_before[read]


def covers_unknown(table: Table, resource: int, writes: bool) -> bool:
    """Whether waiting for this resource already puts an access after the unknown accesses that it must follow."""
    write, read = table.last_write[resource], table.last_read[resource]
    if not writes:
        return bool(write > table.last_write[UNKNOWN])
    after_unknown_reads = table.last_read[UNKNOWN] < 0 or write > table.last_read[UNKNOWN]
    return bool(max(write, read) > table.last_write[UNKNOWN] and after_unknown_reads)


@kernel
def order_accesses(log: Log, lone: Flags) -> tuple[Ints, Table]:
    """Return the edges, as pairs of accesses, and the table as it stands after the last access."""
    last_write, last_read = np.full(len(lone), -1, np.int32), np.full(len(lone), -1, np.int32)
    table = Table(last_write, last_read, np.full(len(log.op), -1, np.int32))
    edges, shared, apart = [(0, 0)][:0], [0][:0], [0][:0]  # the last two list the resources in the table
    for access in range(len(log.op)):
        resource, writes = int(log.resource[access]), log.writes[access]
        if log.starts_region[access]:
            while shared or apart:
                other = shared.pop() if shared else apart.pop()
                last_write[other] = last_read[other] = -1
            last_write[UNKNOWN] = last_read[UNKNOWN] = -1
        if resource != UNKNOWN:
            covered = lone[resource]
            if max(last_write[resource], last_read[resource]) >= 0:
                wait(table, resource, access, writes, edges)
                covered = covered or covers_unknown(table, resource, writes)
            elif lone[resource]:
                apart.append(resource)
            else:
                shared.append(resource)
        else:  # it could be any resource, though only a fetch also waits for the lone ones
            covered = False
            for other in shared + apart if log.is_fetch[access] else shared:
                wait(table, other, access, writes, edges)
                covered = covered or covers_unknown(table, other, writes)
            while writes and shared:
                other = shared.pop()
                last_write[other] = last_read[other] = -1
        if not covered and max(last_write[UNKNOWN], last_read[UNKNOWN]) >= 0:
            wait(table, UNKNOWN, access, writes, edges)
        if writes:
            last_write[resource], last_read[resource] = access, -1
        else:
            table.read_before[access], last_read[resource] = last_read[resource], access
    pairs = np.empty((len(edges), 2), np.int32)
    for place, edge in enumerate(edges):
        pairs[place, 0], pairs[place, 1] = edge
    return pairs, table


def region_of(program: Program) -> Ints:
    """Per op: a number that it shares with the other ops of its region."""
    structure = program.structure
    blocks = structure.op_blocks.items[structure.op_blocks.lo[0] :]
    regions = filled(len(structure.owner))
    regions[blocks] = np.cumsum(~structure.is_later_block.take(blocks), dtype=np.int32)
    return regions.take(structure.ops.block)


@per_program
def access_log(program: Program) -> Log:
    structure, found = program.structure, accesses(program)
    entries, ops = found.sets.of(where(found.sets.claims.hi > found.sets.claims.lo))
    claims = found.sets.claims.items.take(entries)
    resources = found.claims.resource.take(claims)
    kinds = analysed_kinds(program, resources, found.sets.kinds.take(entries))
    known, on_unknown = resources != UNKNOWN, filled(len(structure), ALLOC)
    on_unknown[ops.compress(~known)] = kinds.compress(~known)
    on_unknown = on_unknown.take(ops)
    implied = known & (on_unknown != ALLOC) & ((on_unknown != READ) | (kinds == READ))
    counted, regions = where((kinds != ALLOC) & ~implied), region_of(program).take(ops)
    keys = ((regions * np.int64(len(structure)) + ops) * 2 + known).take(counted)
    order = counted.take(np.argsort(keys, kind="stable"))
    ops, resources, claims, kinds, regions = (c.take(order) for c in (ops, resources, claims, kinds, regions))
    starts = np.diff(regions, prepend=-1) != 0
    return Log(ops, resources, kinds != READ, structure.is_a(FETCH).take(ops), starts, claims, kinds)


def has_peers(program: Program) -> Flags:
    """Per access: its op is not all there is in an island or a function, where there would be nothing to order."""
    structure, ops = program.structure, access_log(program).op
    parents = structure.parent[ops]
    return (structure.wrapped[parents] == parents) & (structure.body_graph[parents] != ops)


def lone_resources(program: Program) -> Flags:
    lone = [program.facts.kind(instance.kind).lone for instance in declared(program).instances]
    return np.concatenate([[False], np.array(lone, bool), np.zeros(len(program.structure.value_type), bool)])


class Edges(NamedTuple):
    """One per pair of ops, sorted by the later op and then the earlier, with the two accesses that caused it."""

    before: Ints
    after: Ints
    earlier_access: Ints
    later_access: Ints


@per_program
def effect_edges(program: Program) -> Edges:
    log = access_log(program)
    earlier, later = order_accesses(log, lone_resources(program))[0].T
    _, firsts = np.unique(log.op[later] * np.int64(len(program.structure)) + log.op[earlier], return_index=True)
    return Edges(log.op[earlier[firsts]], log.op[later[firsts]], earlier[firsts], later[firsts])
