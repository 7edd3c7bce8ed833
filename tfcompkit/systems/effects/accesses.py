"""Step 3. What does each op access, counting its regions and callees? (TensorFlow's side_effect_analysis.cc)

An effect on a handle is value-based. Any other is op-based, and those are all that a caller learns of its callee.

Resources are numbered: 0 is the unknown one, then come the instances, and then one for each value, of which only those
that introduce a resource are used.
"""

from typing import Any, NamedTuple

import numpy as np

from tfcompkit.ir.kernel import Flags, Ints, Ragged, flattened, grouped, ints, kernel, row, where
from tfcompkit.ir.op_types import FETCH, FUNCTION, WHILE, YIELD
from tfcompkit.ir.program import Program
from tfcompkit.ir.queries import per_program
from tfcompkit.systems.effects import aliases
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
DECLARED, HOLDS_HANDLE, SAYS_NOTHING, ENDS_GRAPH, UNSEEN_CALLEE = range(5)


class SideEffect(NamedTuple):
    """All that an op does to one resource. `cause` is the op that really does it, perhaps in a region or a callee."""

    resource: int
    kinds: int
    cause: int
    reason: int
    handle: int  # the value by which `cause` reaches the resource, or NONE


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
    """An op's side effects are `effects[lo[op]:hi[op]]`, in a list that all ops share."""

    lo: Ints
    hi: Ints


class Accesses(NamedTuple):
    table: Ints  # the shared list, with a line for each field of SideEffect
    total: Spans  # the unknown resource comes first, if an op accesses that
    op_based: Spans


@kernel
def collect_side_effects(order: Ints, ops: Traits, declarations: Declarations, resources: Resources) -> Accesses:
    """`order` has callees before their callers, and the contents of an op before the op."""
    effects = [side_effect(NONE, NONE, NONE, NONE, NONE)]  # a blank, which tells numba what the list holds
    op_based = op_based_effects(effects, order, ops, declarations, resources)
    total = total_effects(effects, order, ops, declarations, resources, op_based)
    return Accesses(as_table(effects), total, op_based)


def op_based_effects(
    effects: list[SideEffect], order: Ints, ops: Traits, declarations: Declarations, resources: Resources
) -> Spans:
    """The effects that go through no handle. (OpSideEffectCollector)"""
    found = Spans(np.full(len(ops.role), 0, np.int32), np.full(len(ops.role), 0, np.int32))
    place_of = np.full(len(resources.itself), NONE, np.int32)
    for op in order:
        role = ops.role[op]
        if ops.has_no_side_effect[op] or role in (ISLAND_END, GRAPH_END) or not ops.is_collected[op]:
            continue
        found.lo[op] = len(effects)
        if ops.callees.hi[op] > ops.callees.lo[op]:
            for callee in row(ops.callees, op):
                if callee == NONE:
                    add(effects, UNKNOWN, ALL, op, UNSEEN_CALLEE, NONE)
                else:
                    inherit(effects, found.lo[callee], found.hi[callee])
                if role == LOOP:  # its body counts, but not its condition
                    break
        elif role in (BODY, WRAPPER):
            for inner in row(ops.contents, op):
                inherit(effects, found.lo[inner], found.hi[inner])
        elif ops.says_nothing[op]:
            add(effects, UNKNOWN, ALL, op, SAYS_NOTHING, NONE)
        else:
            for effect in row(ops.declarations, op):
                resource = declarations.resource[effect]
                if resource != NONE:
                    add(effects, resource, declarations.kind[effect], op, DECLARED, NONE)
            for inner in row(ops.contents, op):
                inherit(effects, found.lo[inner], found.hi[inner])
        if len(effects) > found.lo[op] + 1:
            unite(effects, found.lo[op], resources.stand_in if role == BODY else resources.itself, place_of)
        found.hi[op] = len(effects)
    return found


def total_effects(
    effects: list[SideEffect],
    order: Ints,
    ops: Traits,
    declarations: Declarations,
    resources: Resources,
    op_based: Spans,
) -> Spans:
    """The op-based effects and the value-based ones together. (CollectSideEffectsByResourceId)"""
    found = Spans(np.full(len(ops.role), 0, np.int32), np.full(len(ops.role), 0, np.int32))
    place_of = np.full(len(resources.itself), NONE, np.int32)
    declared_by = np.full(len(resources.of_handle.lo), NONE, np.int32)  # per handle: the latest op with an effect on it
    for op in order:
        role = ops.role[op]
        if ops.has_no_side_effect[op] or role == BODY or ops.is_pure_call[op]:
            continue
        found.lo[op] = len(effects)
        if role == GRAPH_END:
            add(effects, UNKNOWN, ALL, op, ENDS_GRAPH, NONE)
        elif role == WRAPPER:
            for inner in row(ops.contents, op):
                if not ops.is_terminator[inner]:
                    inherit(effects, found.lo[inner], found.hi[inner])
        else:  # a handle without a declared effect has every kind, and an op that tells nothing is a barrier
            inherit(effects, op_based.lo[op], op_based.hi[op])
            for effect in row(ops.declarations, op):
                handle = declarations.handle[effect]
                if handle != NONE:
                    declared_by[handle] = op
                    for resource in row(resources.of_handle, handle):
                        add(effects, resource, declarations.kind[effect], op, DECLARED, handle)
            for handle in row(ops.handles, op):
                if declared_by[handle] != op:
                    for resource in row(resources.of_handle, handle):
                        add(effects, resource, ALL, op, HOLDS_HANDLE, handle)
            if len(effects) == found.lo[op] and not ops.declares_some[op]:
                add(effects, UNKNOWN, ALL, op, SAYS_NOTHING, NONE)
        if len(effects) > found.lo[op] + 1:
            unite(effects, found.lo[op], resources.itself, place_of)
        found.hi[op] = len(effects)
    return found


# The shared list. An op's side effects are put at its end, and then united.


def add(effects: list[SideEffect], resource: int, kinds: int, cause: int, reason: int, handle: int) -> None:
    effects.append(side_effect(resource, kinds, cause, reason, handle))


def side_effect(resource: int, kinds: int, cause: int, reason: int, handle: int) -> SideEffect:
    int32: Any = np.int32  # numba wants all items of a list to be of just one type
    return SideEffect(int32(resource), int32(kinds), int32(cause), int32(reason), int32(handle))


def inherit(effects: list[SideEffect], lo: int, hi: int) -> None:
    for place in range(lo, hi):
        effects.append(effects[place])


def unite(effects: list[SideEffect], start: int, counts_as: Ints, place_of: Ints) -> None:
    """From `start` on, leave one side effect for each resource, and a writer as its cause if there is one."""
    end = start
    for place in range(start, len(effects)):
        effect = effects[place]
        resource = counts_as[effect.resource]
        if place_of[resource] < start:
            place_of[resource] = end
            effects[end] = effect
            end += 1
        else:
            earlier = effects[place_of[resource]]
            kinds = earlier.kinds | effect.kinds
            kept = effect if effect.kinds & WRITE and not earlier.kinds & WRITE else earlier
            effects[place_of[resource]] = side_effect(kept.resource, kinds, kept.cause, kept.reason, kept.handle)
    while len(effects) > end:
        effects.pop()
    for place in range(place_of[UNKNOWN], start, -1):  # the unknown resource goes first
        effects[place - 1], effects[place] = effects[place], effects[place - 1]


def as_table(effects: list[SideEffect]) -> Ints:
    table = np.empty((5, len(effects)), np.int32)
    for place, effect in enumerate(effects):
        for field, number in enumerate(effect):
            table[field, place] = number
    return table


# What the kernel is told of a program.


def handles_of(program: Program) -> Ragged:
    structure = program.structure
    operands, users = flattened(structure.operands, where(~has_no_side_effect(program)))
    taken = where(structure.is_resource.take(operands))
    given = where(structure.is_resource)
    holders = np.append(users[taken], structure.definer[given])
    return grouped(holders, len(structure), np.append(operands[taken], given))


def traits_of(program: Program) -> Traits:
    structure = program.structure
    effects = declared(program)
    is_terminator = np.zeros(len(structure), bool)
    is_terminator[structure.terminator[structure.terminator >= 0]] = True
    return Traits(
        role=aliases.roles(program, ROLES),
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
    return collect_side_effects(order, traits_of(program), declarations_of(program), resources_of(program))


def side_effect_at(program: Program, place: int) -> SideEffect:
    return SideEffect(*accesses(program).table[:, place].tolist())


def side_effects(program: Program, op: int, spans: Spans | None = None) -> list[SideEffect]:
    lo, hi = spans or accesses(program).total
    return [side_effect_at(program, place) for place in range(lo[op], hi[op])]
