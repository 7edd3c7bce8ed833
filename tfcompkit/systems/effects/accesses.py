"""What each op reads and writes, counting its regions and callees. (TensorFlow's side_effect_analysis.cc)

Resources are numbered: 0 is the unknown one, then come the instances, and then one for each value, of which
only those that introduce a handle are used.
"""

from typing import NamedTuple

import numpy as np

from tfcompkit.ir import queries
from tfcompkit.ir.kernel import Flags, Ints, Ragged, filled, flattened, follow, grouped, ints, kernel, row, where
from tfcompkit.ir.op_types import FETCH, FUNCTION, YIELD
from tfcompkit.ir.program import Program
from tfcompkit.ir.queries import per_program
from tfcompkit.systems.effects import aliases
from tfcompkit.systems.effects.declared import ALL, READ, WRITE, declared

UNKNOWN = 0
MOST_ALIKE = 64  # of resources that no caller can tell apart, a summary lists up to so many, or else just one
TRANSPARENT = (*aliases.WRAPPERS, "tf.IfRegion", "tf.CaseRegion", "tf.WhileRegion")  # they do what their contents do

# Why an op lays claim to a resource.
DECLARED, HOLDS_HANDLE, SAYS_NOTHING, ENDS_GRAPH, UNSEEN_CALLEE = range(5)


class Claims(NamedTuple):
    """Every access starts as one op's claim, and spreads from there to the ops around it and to its callers."""

    op: Ints
    resource: Ints
    kinds: Ints
    reason: Ints
    handle: Ints  # the value through which the resource is reached, or -1


class Sets(NamedTuple):
    """Per op, at most one entry for each resource: all kinds of access to it, and the claim that is most to blame."""

    claims: Ragged
    kinds: Ints

    def of(self, ops: Ints) -> tuple[Ints, Ints]:
        """The numbers of these ops' entries, and beside each its op."""
        return flattened(self.claims._replace(items=np.arange(len(self.kinds), dtype=np.int32)), ops)


class Accesses(NamedTuple):
    claims: Claims
    summaries: Sets  # the part that does not go through handles, which is all that a caller learns
    sets: Sets
    quiet: Flags
    hidden: Flags
    pure_call: Flags
    first_handle: int  # the resource that value 0 would introduce


@kernel
def unite(order: Ints, own: Sets, parts: Ragged, resource_of: Ints, is_function: Flags, resources: int) -> Sets:
    """Give each op the union of its own entries and those of its parts, which come before it in `order`.

    `resource_of` has two rows: each claim's resource, and what that counts as in a function's summary.
    """
    lo, hi = np.zeros(len(parts.lo), np.int32), np.zeros(len(parts.lo), np.int32)
    claims, kinds = list(own.claims.items), list(own.kinds)
    place_of = np.full(resources, -1, np.int32)
    for op in order:
        start, count = len(claims), own.claims.hi[op] - own.claims.lo[op]
        if parts.hi[op] == parts.lo[op] and count == 1:  # nothing to unite
            lo[op], hi[op] = own.claims.lo[op], own.claims.hi[op]
            continue
        if parts.hi[op] == parts.lo[op] + 1 and count == 0:
            lo[op], hi[op] = lo[parts.items[parts.lo[op]]], hi[parts.items[parts.lo[op]]]
            continue
        counts_as = resource_of[1] if is_function[op] else resource_of[0]
        for k in range(-1, parts.hi[op] - parts.lo[op]):
            first, end = own.claims.lo[op], own.claims.hi[op]
            if k >= 0:
                first, end = lo[parts.items[parts.lo[op] + k]], hi[parts.items[parts.lo[op] + k]]
            for entry in range(first, end):
                place = place_of[counts_as[claims[entry]]]
                if place < start:
                    place_of[counts_as[claims[entry]]] = len(claims)
                    claims.append(claims[entry])
                    kinds.append(kinds[entry])
                else:
                    if kinds[entry] & WRITE and not kinds[place] & WRITE:
                        claims[place] = claims[entry]
                    kinds[place] |= kinds[entry]
        lo[op], hi[op] = start, len(claims)
    return Sets(Ragged(lo, hi, np.array(claims, np.int32)), np.array(kinds, np.int32))


def _claims(ops: Ints, resource: Ints | int, kinds: Ints | int, reason: int, handle: Ints | int = -1) -> Claims:
    return Claims(*(ints(np.broadcast_to(column, len(ops))) for column in (ops, resource, kinds, reason, handle)))


def _joined(*tables: Claims) -> Claims:
    return Claims(*map(np.concatenate, zip(*tables)))


def _stand_ins(program: Program, claims: Claims, seen: Flags) -> Ints:
    """Per claim: its resource, or one that stands for many. Else a chain of n calls would have n * n / 2 accesses.

    Take resources of one kind, each claimed once and in the same way, in functions that can be reached only through
    one and the same function. Whatever calls that has all of them or none, so any one gives the edges of all.
    """
    structure, (called, callers) = program.structure, program.graph.calls
    private = where((np.bincount(claims.resource)[claims.resource] == 1) & (claims.resource != UNKNOWN))
    if len(private) <= MOST_ALIKE or not seen.any():
        return claims.resource
    called, callers = np.unique(np.stack([called[seen], structure.function[callers[seen]]]), axis=1)
    has_one_caller, through = np.bincount(called)[called] == 1, structure.rows.copy()
    through[called[has_one_caller]] = callers[has_one_caller]
    kind_of = np.unique([instance.kind for instance in declared(program).instances], return_inverse=True)[1]
    ops, resources, kinds = claims.op[private], claims.resource[private], claims.kinds[private]
    traits = np.stack([follow(through)[structure.function[ops]], kind_of[resources - 1], kinds])
    _, first, group, size = np.unique(traits, axis=1, return_index=True, return_inverse=True, return_counts=True)
    stand_ins = claims.resource.copy()
    stand_ins[private] = np.where(size[group.ravel()] > MOST_ALIKE, resources[first[group.ravel()]], resources)
    return stand_ins


def _united(program: Program, resource_of: Ints, own: tuple[Ints, Ints, Ints], parts: Ragged, resources: int) -> Sets:
    ops, numbers, kinds = own
    lo, hi, order = grouped(ops, len(program.structure))
    busy = program.graph.callees_first
    busy = busy.compress(((hi > lo) | (parts.hi > parts.lo)).take(busy))
    given = Sets(Ragged(lo, hi, ints(numbers.take(order))), kinds.take(order))
    return unite(busy, given, parts, resource_of, program.structure.is_a(FUNCTION), resources)


@per_program
def _in_a_function(program: Program) -> Flags:
    is_function = program.structure.is_a(FUNCTION)
    return is_function.take(program.structure.function) & ~is_function


def _quiet(program: Program) -> tuple[Flags, Flags]:
    """Which ops have no effect; and which do not spoil a pure function, a test that TensorFlow makes more leniently."""
    structure, effects = program.structure, declared(program)
    declares_none = ~effects.says_nothing & ~effects.declares_some
    excused = queries.attribute_is(program, "is_stateless", True) | queries.facts_mask(program, lambda f: f.terminator)
    in_tf = structure.lineage.op_types.mask(lambda op_type: op_type.startswith("tf.")).take(structure.ops.type)
    return declares_none | (excused & in_tf), declares_none | excused | structure.is_a("tf.Assert", FUNCTION)


def _pure_calls(program: Program, harmless: Flags) -> Flags:
    structure, callees = program.structure, program.graph.callees
    is_call = queries.facts_mask(program, lambda facts: facts.callee)
    depends = (is_call | structure.is_a("tf.If")) & ~harmless
    may_be_pure = structure.is_a(FUNCTION)
    if not is_call.any():
        return is_call
    may_be_pure[structure.function.compress(~harmless & ~depends)] = False
    called, callers = flattened(callees, where(depends & may_be_pure.take(structure.function)))
    called_by = grouped(structure.function[callers], len(structure), called) if len(called) else None
    order, pure = program.graph.function_order, np.zeros(len(structure) + 1, bool)
    for function in order[may_be_pure[order]].tolist():
        pure[function] = called_by is None or pure[row(called_by, function)].all()
    pure_call = np.zeros(len(structure), bool)
    pure_call[is_call] = pure[callees.items[callees.lo[is_call]]]
    return pure_call


def _hidden(program: Program, closed: Flags) -> Flags:
    """The ops in the regions of `closed` ops, or in a loop's condition: TensorFlow collects no summaries there."""
    structure = program.structure
    is_loop = structure.is_a("tf.WhileRegion")
    blocks, owners = flattened(structure.op_blocks, where((closed | is_loop) & (structure.ops.regions > 0)))
    blocks = blocks[(closed[owners] | (structure.blocks.region[blocks] == 0)) & (structure.terminator[blocks] >= 0)]
    if not len(blocks):
        return np.zeros(len(structure), bool)
    depth = np.zeros(len(structure) + 1, np.int32)
    np.add.at(depth, structure.first[structure.block_ops.items[structure.block_ops.lo[blocks]]], 1)
    np.add.at(depth, structure.terminator[blocks] + 1, -1)
    return np.cumsum(depth[:-1], dtype=np.int32) > 0


def unseen_callees(program: Program) -> Flags:
    """Per item of `callees`: the function is missing, or is still being analysed because the call is recursive."""
    structure, (called, callers), order = program.structure, program.graph.calls, program.graph.function_order
    position = filled(len(structure) + 1, len(structure))
    position[order] = np.arange(len(order))
    return position[called] >= position[structure.function[callers]]


def _summaries(program: Program, quiet: Flags, resources: int) -> tuple[Claims, Sets, Flags]:
    structure, effects, callees = program.structure, declared(program), program.graph.callees
    runs_functions = callees.hi > callees.lo
    delegates = runs_functions | structure.is_a(*TRANSPARENT, FUNCTION)
    opaque = effects.says_nothing & ~delegates & ~structure.is_a(YIELD, FETCH)
    hidden = _hidden(program, (quiet | opaque) & _in_a_function(program))
    counts = ~quiet & ~hidden
    callees = callees._replace(hi=ints(callees.hi - structure.is_a("tf.While")))  # its condition is passed over
    is_unseen = unseen_callees(program)
    unseen, callers = flattened(callees._replace(items=ints(is_unseen)), where(runs_functions & counts))
    plain = where((effects.instance >= 0) & (counts & ~delegates)[effects.op])
    claims = _joined(
        _claims(effects.op[plain], effects.instance[plain] + 1, effects.kind[plain], DECLARED),
        _claims(where(opaque & counts), UNKNOWN, ALL, SAYS_NOTHING),
        _claims(callers[unseen > 0], UNKNOWN, ALL, UNSEEN_CALLEE),
    )
    lo, hi, children = structure.children
    lo = np.where(runs_functions, callees.lo + len(children), lo)
    hi = np.where(counts & ~opaque, np.where(runs_functions, callees.hi + len(children), hi), lo)
    parts = Ragged(ints(lo), ints(hi), np.concatenate([children, callees.items]))
    own = claims.op, ints(np.arange(len(claims.op))), claims.kinds
    resource_of = np.stack([claims.resource, _stand_ins(program, claims, ~is_unseen)])
    return claims, _united(program, resource_of, own, parts, resources), hidden


def _through_handles(program: Program, ops: Flags, first_handle: int) -> Claims:
    """The declared effects on handles, and every kind of effect on each other handle that these ops take or give."""
    structure, effects = program.structure, declared(program)
    on_handle = where((effects.value >= 0) & np.append(structure.is_resource, False)[effects.value] & ops[effects.op])
    handles, holders = map(
        np.concatenate, zip(*(flattened(side, where(ops)) for side in (structure.operands, structure.results)))
    )
    are_handles = where(structure.is_resource.take(handles))
    handles, holders = handles.take(are_handles), holders.take(are_handles)
    width = np.int64(len(structure.is_resource))
    pairs, covered = holders * width + handles, np.sort(effects.op[on_handle] * width + effects.value[on_handle])
    bare = np.append(covered, -1)[np.searchsorted(covered, pairs)] != pairs
    claims = _joined(
        _claims(effects.op[on_handle], UNKNOWN, effects.kind[on_handle], DECLARED, effects.value[on_handle]),
        _claims(holders[bare], UNKNOWN, ALL, HOLDS_HANDLE, handles[bare]),
    )
    lo, hi, items = aliases.possible_resources(program)
    sets = aliases.as_effects_see_them(Ragged(lo.take(claims.handle), hi.take(claims.handle), items))
    found, which = flattened(sets, np.arange(len(claims.op), dtype=np.int32))
    resource = ints(np.where(found == aliases.UNKNOWN, UNKNOWN, found + first_handle))
    return Claims(*(column.take(which) for column in claims))._replace(resource=resource)


@per_program
def accesses(program: Program) -> Accesses:
    structure, effects = program.structure, declared(program)
    first_handle = 1 + len(effects.instances)
    resources = first_handle + len(structure.value_type)
    quiet, harmless = _quiet(program)
    pure_call = _pure_calls(program, harmless)
    summarised, summaries, hidden = _summaries(program, quiet, resources)
    active = ~quiet & ~pure_call & _in_a_function(program)
    transparent, fetch = active & structure.is_a(*TRANSPARENT), active & structure.is_a(FETCH)
    ordinary = active & ~transparent & ~fetch
    inherited, heirs = summaries.of(where(ordinary))
    handled = _through_handles(program, ordinary, first_handle)
    silent = ordinary & ~effects.declares_some
    silent[heirs] = silent[handled.op] = False
    direct = _joined(
        handled, _claims(where(silent), UNKNOWN, ALL, SAYS_NOTHING), _claims(where(fetch), UNKNOWN, ALL, ENDS_GRAPH)
    )
    claims = _joined(summarised, direct)
    own = (
        np.concatenate([heirs, direct.op]),
        np.concatenate([summaries.claims.items[inherited], np.arange(len(summarised.op), len(claims.op))]),
        np.concatenate([summaries.kinds[inherited], direct.kinds]),
    )
    members = where(
        transparent.take(structure.parent) & (structure.terminator.take(structure.ops.block) != structure.rows)
    )
    parts = grouped(structure.parent.take(members), len(structure), members)
    sets = _united(program, np.stack([claims.resource] * 2), own, parts, resources)
    return Accesses(claims, summaries, sets, quiet, hidden, pure_call, first_handle)


def analysed_kinds(program: Program, resources: Ints, kinds: Ints) -> Ints:
    """Until December 2021, a write to the embedding resource was only there to keep its op alive."""
    as_read = [program.facts.kind(instance.kind).analysed_as_read for instance in declared(program).instances]
    return ints(np.where(np.isin(resources, np.flatnonzero(as_read) + 1), READ, kinds)) if any(as_read) else kinds
