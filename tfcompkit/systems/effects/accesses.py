"""Step 3. What does each op access, counting its regions and callees? (TensorFlow's side_effect_analysis.cc)

An effect on a handle is value-based. Any other is op-based, and those are all that a caller learns of its callee.

Resources are numbered: 0 is the unknown one, then come the instances, and then one for each value, of which only those
that introduce a resource are used.
"""

from typing import NamedTuple

import numpy as np

from tfcompkit.ir.arrays import Flags, Ints, Ragged, filled, flattened, grouped, ints, places, row, take, where
from tfcompkit.ir.kernel import NoRoom, filling_kernel, with_room
from tfcompkit.ir.op_types import FETCH, FUNCTION, WHILE, YIELD
from tfcompkit.ir.program import Program
from tfcompkit.ir.queries import per_program
from tfcompkit.systems.effects import aliases
from tfcompkit.systems.effects.blind_spots import outsiders
from tfcompkit.systems.effects.declared import ALL, NONE, READ, WRITE, declared
from tfcompkit.systems.effects.exemptions import (
    TRANSPARENT,
    has_no_side_effect,
    is_collected,
    is_pure_call,
    seen_callees,
)
from tfcompkit.systems.effects.stand_ins import stand_ins

UNKNOWN = 0
SMALL_SET = 8  # TensorFlow keeps a handle's resources in an llvm::SmallSet of this size, which sorts them beyond it

# The ops that the rule tells apart.
OTHER, BODY, WRAPPER, LOOP, ISLAND_END, GRAPH_END = range(6)
ROLES = {
    BODY: (FUNCTION,),
    WRAPPER: TRANSPARENT,
    LOOP: (WHILE,),
    ISLAND_END: (YIELD,),
    GRAPH_END: (FETCH,),
}

# Why an op has a side effect.
DECLARED, HOLDS_HANDLE, SAYS_NOTHING, ENDS_GRAPH, UNSEEN_CALLEE, NOT_PASSED_IN = range(6)


class SideEffect(NamedTuple):
    """All that an op does to one resource. `cause` is the op that really does it, perhaps in a region or a callee."""

    resource: int
    kinds: int
    cause: int
    reason: int
    handle: int  # the value by which `cause` reaches the resource, or NONE


RESOURCE, KINDS, CAUSE, REASON, HANDLE = range(5)  # the same, as lines of a table


class Traits(NamedTuple):
    """Each has an entry for each op."""

    role: Ints
    contents: Ragged  # the ops directly in its regions
    callees: Ragged  # with NONE for one that is missing or recursive
    handles: Ragged  # those that it takes or gives
    declarations: Ragged
    is_terminator: Flags
    says_nothing: Flags
    declares_some: Flags
    has_no_side_effect: Flags  # this and the next two are from exemptions.py
    is_collected: Flags
    is_pure_call: Flags
    outsider: Ints  # from blind_spots.py


class Declarations(NamedTuple):
    """Each has an entry for each declared effect."""

    kind: Ints
    resource: Ints  # if it is op-based, or else NONE
    handle: Ints  # if it is value-based, or else NONE


class Resources(NamedTuple):
    of_handle: Ragged  # per value, from step 2
    itself: Ints  # per resource
    stand_in: Ints  # per resource: what it counts as outside its function (see stand_ins.py)


class Spans(NamedTuple):
    """An op's side effects are the columns `lo[op]:hi[op]` of a table that all ops share."""

    lo: Ints
    hi: Ints


class Accesses(NamedTuple):
    table: Ints  # with a line for each field of SideEffect
    total: Spans  # the unknown resource comes first, if an op accesses that
    op_based: Spans


class Notes(NamedTuple):
    """What the kernels remember as they go."""

    place_of: Ints  # per resource: where in the table it was last put
    declared_by: Ints  # per handle: the latest op with a declared effect on it


# In both kernels, `order` has callees before their callers, and the contents of an op before the op. The table is in
# use up to `end`, and they return where it ends afterwards.


@filling_kernel
def op_based_effects(
    order: Ints, ops: Traits, declared: Declarations, resources: Resources, found: Accesses, notes: Notes, end: int
) -> int:
    """The effects that go through no handle. (OpSideEffectCollector)"""
    table, _, op_based = found
    for op in order:
        role = ops.role[op]
        if ops.has_no_side_effect[op] or role in (ISLAND_END, GRAPH_END) or not ops.is_collected[op]:
            continue
        start = end
        if ops.callees.hi[op] > ops.callees.lo[op]:
            for k in places(ops.callees, op):
                callee = ops.callees.items[k]
                if callee == NONE:
                    end = add(table, end, UNKNOWN, ALL, op, UNSEEN_CALLEE, NONE)
                else:
                    end = inherit(table, end, op_based.lo[callee], op_based.hi[callee])
                if role == LOOP:  # TensorFlow counts its body, but not its condition
                    break
        elif role in (BODY, WRAPPER):
            if ops.outsider[op] != NONE:
                end = add(table, end, UNKNOWN, ALL, ops.outsider[op], NOT_PASSED_IN, NONE)
            for k in places(ops.contents, op):
                inner = ops.contents.items[k]
                end = inherit(table, end, op_based.lo[inner], op_based.hi[inner])
        elif ops.says_nothing[op]:
            end = add(table, end, UNKNOWN, ALL, op, SAYS_NOTHING, NONE)
        else:
            for k in places(ops.declarations, op):
                effect = ops.declarations.items[k]
                if declared.resource[effect] != NONE:
                    end = add(table, end, declared.resource[effect], declared.kind[effect], op, DECLARED, NONE)
            for k in places(ops.contents, op):
                inner = ops.contents.items[k]
                end = inherit(table, end, op_based.lo[inner], op_based.hi[inner])
        if end > start + 1:
            end = unite(table, start, end, resources.stand_in if role == BODY else resources.itself, notes.place_of)
        op_based.lo[op] = start
        op_based.hi[op] = end
    return end


@filling_kernel
def total_effects(
    order: Ints, ops: Traits, declared: Declarations, resources: Resources, found: Accesses, notes: Notes, end: int
) -> int:
    """The op-based effects and the value-based ones together. (CollectSideEffectsByResourceId)"""
    table, total, op_based = found
    for op in order:
        role = ops.role[op]
        if ops.has_no_side_effect[op] or role == BODY or ops.is_pure_call[op]:
            continue
        start = end
        if role == GRAPH_END:
            end = add(table, end, UNKNOWN, ALL, op, ENDS_GRAPH, NONE)
        elif role == WRAPPER:
            for k in places(ops.contents, op):
                inner = ops.contents.items[k]
                if not ops.is_terminator[inner]:
                    end = inherit(table, end, total.lo[inner], total.hi[inner])
        else:  # a handle without a declared effect has every kind, and an op that tells nothing is a barrier
            end = inherit(table, end, op_based.lo[op], op_based.hi[op])
            for k in places(ops.declarations, op):
                effect = ops.declarations.items[k]
                handle = declared.handle[effect]
                if handle != NONE:
                    notes.declared_by[handle] = op
                    for j in places(resources.of_handle, handle):
                        resource = resources.of_handle.items[j]
                        end = add(table, end, resource, declared.kind[effect], op, DECLARED, handle)
            for k in places(ops.handles, op):
                handle = ops.handles.items[k]
                if notes.declared_by[handle] != op:
                    for j in places(resources.of_handle, handle):
                        resource = resources.of_handle.items[j]
                        end = add(table, end, resource, ALL, op, HOLDS_HANDLE, handle)
            if end == start and not ops.declares_some[op]:
                end = add(table, end, UNKNOWN, ALL, op, SAYS_NOTHING, NONE)
        if end > start + 1:
            end = unite(table, start, end, resources.itself, notes.place_of)
        total.lo[op] = start
        total.hi[op] = end
    return end


# The table. An op's side effects are put at its end, and then united. Each of these returns the new end.


def add(table: Ints, end: int, resource: int, kinds: int, cause: int, reason: int, handle: int) -> int:
    if end == table.shape[1]:
        raise NoRoom
    table[RESOURCE, end] = resource
    table[KINDS, end] = kinds
    table[CAUSE, end] = cause
    table[REASON, end] = reason
    table[HANDLE, end] = handle
    return end + 1


def inherit(table: Ints, end: int, lo: int, hi: int) -> int:
    if end + hi - lo > table.shape[1]:
        raise NoRoom
    for place in range(lo, hi):
        for line in range(5):
            table[line, end] = table[line, place]
        end += 1
    return end


def unite(table: Ints, start: int, stop: int, counts_as: Ints, place_of: Ints) -> int:
    """Leave one side effect for each resource, and a writer as its cause if there is one."""
    end = start
    for place in range(start, stop):
        resource = counts_as[table[RESOURCE, place]]
        kinds = table[KINDS, place]
        if place_of[resource] < start:
            place_of[resource] = end
            swap(table, place, end)
            end += 1
        else:
            earlier = place_of[resource]
            earlier_kinds = table[KINDS, earlier]
            if kinds & WRITE and not earlier_kinds & WRITE:
                swap(table, place, earlier)
            table[KINDS, earlier] = kinds | earlier_kinds
    for place in range(place_of[UNKNOWN], start, -1):  # the unknown resource goes first
        swap(table, place, place - 1)
    return end


def swap(table: Ints, this: int, that: int) -> None:
    for line in range(5):
        table[line, this], table[line, that] = table[line, that], table[line, this]


# What the kernels are told of a program.


def handles_of(program: Program) -> Ragged:
    structure = program.structure
    operands, users = flattened(structure.operands, where(~has_no_side_effect(program)))
    taken = where(take(structure.is_resource, operands))
    given = where(structure.is_resource)
    holders = np.append(users[taken], structure.definer[given])
    return grouped(holders, len(structure), np.append(operands[taken], given))


def traits_of(program: Program) -> Traits:
    structure = program.structure
    effects = declared(program)
    is_terminator = np.zeros(len(structure), bool)
    is_terminator[structure.terminator[structure.terminator >= 0]] = True
    return Traits(
        role=aliases.roles(program, ROLES if program.facts.as_tensorflow else ROLES | {LOOP: ()}),
        contents=structure.children,
        callees=seen_callees(program),
        handles=handles_of(program),
        declarations=grouped(effects.op, len(structure)),
        is_terminator=is_terminator,
        says_nothing=effects.says_nothing,
        declares_some=effects.declares_some,
        has_no_side_effect=has_no_side_effect(program),
        is_collected=is_collected(program),
        is_pure_call=is_pure_call(program),
        outsider=outsiders(program),
    )


def declarations_of(program: Program) -> Declarations:
    """Until December 2021, a write to the embedding resource was only there to keep its op alive."""
    effects = declared(program)
    as_read = np.array([program.facts.kind(name).analysed_as_read for name in program.facts.kind_names()])
    is_op_based = effects.instance != NONE
    kind = np.where(is_op_based & as_read[effects.resource_kind], READ, effects.kind)
    resource = np.where(is_op_based, 1 + effects.instance, NONE)
    return Declarations(ints(kind), ints(resource), effects.handle)


def first_handle(program: Program) -> int:
    return 1 + len(declared(program).instances)


def resources_of_handles(program: Program) -> Ragged:
    """TensorFlow looks for "unknown" only at the front of a handle's resources. If it is there, no other counts."""
    possible = aliases.possible_resources(program)
    lo = possible.lo.copy()
    hi = possible.hi.copy()
    for handle in where(hi - lo > 1).tolist():
        found = row(possible, handle)
        front = found.argmin() if len(found) > SMALL_SET else 0
        if found[front] == aliases.UNKNOWN:
            lo[handle] += front
            hi[handle] = lo[handle] + 1
    resources = np.where(possible.items == aliases.UNKNOWN, UNKNOWN, first_handle(program) + possible.items)
    return Ragged(lo, hi, ints(resources))


@per_program
def resources_of(program: Program) -> Resources:
    itself = np.arange(first_handle(program) + len(program.structure.value_type), dtype=np.int32)
    stand_in = itself.copy()
    stand_in[1 : first_handle(program)] = 1 + stand_ins(program)
    return Resources(resources_of_handles(program), itself, stand_in)


@per_program
def accesses(program: Program) -> Accesses:
    order = program.graph.callees_first
    resources = resources_of(program)
    told = (order, traits_of(program), declarations_of(program), resources)
    size = len(program.structure)

    def attempt(room: int) -> Accesses:
        total = Spans(filled(size, 0), filled(size, 0))
        op_based = Spans(filled(size, 0), filled(size, 0))
        found = Accesses(np.empty((5, room), np.int32), total, op_based)
        notes = Notes(filled(len(resources.itself), NONE), filled(len(resources.itself), NONE))
        end = op_based_effects(*told, found, notes, 0)
        end = total_effects(*told, found, notes, end)
        return found._replace(table=found.table[:, :end])

    return with_room(attempt, 2 * size)


def side_effect_at(program: Program, place: int) -> SideEffect:
    return SideEffect(*accesses(program).table[:, place].tolist())


def side_effects(program: Program, op: int, spans: Spans | None = None) -> list[SideEffect]:
    lo, hi = spans or accesses(program).total
    return [side_effect_at(program, place) for place in range(lo[op], hi[op])]
