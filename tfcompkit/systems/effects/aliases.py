"""Resource alias analysis: which resources can a handle stand for? (TensorFlow's resource_alias_analysis.cc)

A resource is called after the value that introduced it.
"""

from typing import NamedTuple

import numpy as np

from tfcompkit.explain.unknown_ops import unknown_op_warnings
from tfcompkit.explain.why import counted, report
from tfcompkit.ir import queries, syntax
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.kernel import Flags, Ints, Ragged, filled, flattened, ints, kernel, row, where
from tfcompkit.ir.op_types import FUNCTION, GRAPH, ISLAND
from tfcompkit.ir.program import Program
from tfcompkit.ir.queries import per_program
from tfcompkit.ir.structure import Pool
from tfcompkit.ir.views import Op, Value
from tfcompkit.systems.effects.declared import ALLOC, declared

UNKNOWN = -1
ANONYMOUS = '"cd2c89b7-88b7-44c8-ad83-06c2a9158347"'  # the shared_name by which TensorFlow asks for a new resource
UNIQUE_ID = "tf._resource_arg_unique_id"
WRAPPERS = ("tf_device.launch", "tf_device.cluster", ISLAND, GRAPH)

# Where the resources of an op's result k come from.
NOWHERE, IDENTITY, CAST, ALL_OPERANDS, WRAPPER, REGIONS, CALL, BRANCHES, LOOP = range(9)
RULES = {
    IDENTITY: ("tf.Identity", "tf.IdentityN"),
    CAST: ("tf.Cast",),
    ALL_OPERANDS: ("tf.TPUReplicatedInput",),
    WRAPPER: WRAPPERS,
    REGIONS: ("tf.IfRegion", "tf.CaseRegion"),
    BRANCHES: ("tf.If", "tf.Case"),
    LOOP: ("tf.While", "tf.WhileRegion"),
}


class Flow(NamedTuple):
    """What the kernel needs to know of a program."""

    rule: Ints  # per op
    operands: Ragged
    results: Ragged
    skipped: Ints  # per op: how many of its first operands are not passed on as arguments
    bodies: Ragged  # per op: the blocks that give its results, or -1 for one that cannot be looked into
    arguments: Ragged  # per block
    terminator: Ints


def item(lists: Ragged, i: int, k: int) -> int:
    return int(lists.items[lists.lo[i] + k]) if 0 <= k < lists.hi[i] - lists.lo[i] else -1


def passed_through(flow: Flow, origin: Ints, block: int, k: int) -> int:
    """The argument of a block that its result k leads back to, or -1."""
    value = item(flow.operands, flow.terminator[block], k) if block >= 0 else -1
    if value >= 0 and flow.arguments.lo[block] <= origin[value] < flow.arguments.hi[block]:
        return int(origin[value] - flow.arguments.lo[block])
    return -1


def source(flow: Flow, origin: Ints, op: int, block: int, k: int) -> int:
    """The value that one of an op's bodies hands on as result k, or -1."""
    if flow.rule[op] == REGIONS:
        return item(flow.operands, flow.terminator[block], k)
    argument = passed_through(flow, origin, block, k)
    return item(flow.operands, op, argument + flow.skipped[op]) if argument >= 0 else -1


def sources(flow: Flow, origin: Ints, op: int, k: int) -> list[int]:
    """The values that result k of an op may be, with -1 for one that cannot be told."""
    rule, bodies, values = flow.rule[op], row(flow.bodies, op), [0][:0]
    if rule in (IDENTITY, CAST):
        values.append(item(flow.operands, op, k))
    elif rule == ALL_OPERANDS:
        for operand in row(flow.operands, op):
            values.append(operand)
    elif rule == LOOP:  # each turn may bring round another operand
        for _ in row(flow.results, op):
            values.append(source(flow, origin, op, bodies[0], k))
            k, before = passed_through(flow, origin, bodies[0], k), k
            if k < 0 or k == before:
                break
    else:
        for block in bodies:
            values.append(source(flow, origin, op, block, k))
    return [-1] if len(values) == 0 or (rule == BRANCHES and -1 in values) else values


@kernel
def trace_handles(order: Ints, flow: Flow, introduces: Ints, is_resource: Flags) -> Ragged:
    """Per value: the resources that it may be, in the order in which they were found."""
    count = len(is_resource)
    origin = np.empty(count, np.int32)  # where a value leads back to, through identities, wrappers and calls
    lo, hi, found = np.full(count + 1, 0, np.int32), np.full(count + 1, 1, np.int32), [UNKNOWN]  # all start as unknown
    taken_by = np.full(count + 1, -1, np.int32)
    for new in range(count):
        origin[new] = new
        if introduces[new] >= 0:
            lo[new], hi[new] = len(found), len(found) + 1
            found.append(introduces[new])
    for op in order:
        rule = flow.rule[op]
        for k in range(flow.results.hi[op] - flow.results.lo[op] if rule != NOWHERE else 0):
            result = flow.results.lo[op] + k
            if not is_resource[result] or introduces[result] >= 0:
                continue
            if rule == WRAPPER:  # the commonest by far: it has what its last op hands on
                value = flow.operands.items[flow.operands.lo[op - 1] + k]
                origin[result], lo[result], hi[result] = origin[value], lo[value], hi[value]
                continue
            values, start = sources(flow, origin, op, k), len(found)
            if values[0] >= 0 and rule in (IDENTITY, CALL):
                origin[result] = origin[values[0]]
            for value in values:
                for place in range(lo[value], hi[value]):
                    if taken_by[found[place]] != result:
                        taken_by[found[place]] = result
                        found.append(found[place])
                if rule == LOOP and found[lo[value]] == UNKNOWN:  # TensorFlow follows an unknown result no further
                    break
            lo[result], hi[result] = start, len(found)
    return Ragged(lo[:-1], hi[:-1], np.array(found, np.int32))


def _flow(program: Program) -> Flow:
    structure, callees = program.structure, program.graph.callees
    rule = ints(np.where(queries.facts_mask(program, lambda facts: facts.callee), CALL, NOWHERE))
    by_type = {op_type: number for number, op_types in RULES.items() for op_type in op_types}
    rule += ints([by_type.get(op_type, NOWHERE) for op_type in structure.lineage.op_types]).take(structure.ops.type)
    lo, hi, blocks = structure.op_blocks
    only_block = np.append(np.where(hi - lo == 1, blocks.take(lo, mode="clip"), -1), -1)
    runs_functions = callees.hi > callees.lo
    bodies = Ragged(
        ints(np.where(runs_functions, callees.lo + len(blocks), lo + structure.is_a("tf.WhileRegion"))),
        ints(np.where(runs_functions, callees.hi + len(blocks), hi)),
        ints(np.concatenate([blocks, only_block[callees.items]])),
    )
    skipped = ints(structure.is_a("tf.If", "tf.Case", "tf.RemoteCall"))
    return Flow(rule, structure.operands, structure.results, skipped, bodies, structure.arguments, structure.terminator)


def _name_part(program: Program, values: Ints, ops: Ints, key: str) -> tuple[Ints, list[str]]:
    """For each handle, a number for the string in one attribute of its op; and the strings, in quotes."""
    numbers, texts = queries.attribute_numbers(program, ops, key)
    if {text[0] for text in texts} <= {'"'} and "\\" not in "".join(
        texts
    ):  # then equal strings have equal texts, and none needs decoding
        return ints(np.where(numbers < 0, texts.index('""') if '""' in texts else len(texts), numbers)), texts
    places, strings = (values - program.structure.results.lo[ops]).tolist(), Pool[str]()
    given = zip(places, queries.attribute_column(program, ops, key, ""))  # a list has an entry for each result
    parts = [part[k] if isinstance(part, list) and k < len(part) else part for k, part in given]
    return ints([strings.add(syntax.quote(str(part))) for part in parts]), strings


def _argument_ids(program: Program, function: int) -> tuple[Ints, Ints]:
    """The handles among a function's arguments that have a unique id, and a number for each id."""
    structure, notes, ids = program.structure, queries.argument_attributes(program, function), Pool[str]()
    arguments = zip(row(structure.arguments, structure.body(function)).tolist(), notes)
    found = {
        v: ids.add(str(entry[UNIQUE_ID])) for v, entry in arguments if UNIQUE_ID in entry and structure.is_resource[v]
    }
    return ints([*found]), ints([*found.values()])


def _introductions(program: Program) -> Ints:
    """Per value: the first value of its function that names the same resource, or -1 if it introduces none."""
    structure, effects = program.structure, declared(program)
    introduces = filled(len(structure.value_type))

    def share(values: Ints, ops: Ints, *keys: Ints) -> None:
        columns = np.stack([structure.function[ops], *keys])
        order = np.lexsort(columns)
        starts = np.diff(columns[:, order], prepend=-1).any(axis=0)
        introduces[values[order]] = values[order][starts][np.cumsum(starts) - 1]

    allocated = where(
        (effects.kind == ALLOC) & effects.on_own_result & np.append(structure.is_resource, False)[effects.value]
    )
    allocated = allocated[~queries.facts_mask(program, lambda facts: facts.handle)[effects.op[allocated]]]
    allocated = allocated[np.argsort(effects.op[allocated], kind="stable")]
    share(effects.value[allocated], effects.op[allocated], effects.resource_kind[allocated])
    values, ops = flattened(structure.results, where(queries.facts_mask(program, lambda f: f.handle == "named")))
    (containers, _), (devices, _) = (_name_part(program, values, ops, key) for key in ("container", "device"))
    names, strings = _name_part(program, values, ops, "shared_name")
    share(values, ops, containers, names, devices)
    anonymous = values[names == (strings.index(ANONYMOUS) if ANONYMOUS in strings else -1)]
    fresh, _ = flattened(structure.results, where(queries.facts_mask(program, lambda facts: facts.handle == "fresh")))
    arguments, blocks = flattened(structure.arguments, where((structure.owner >= 0) & ~structure.is_later_block))
    for values in (anonymous, fresh, arguments):
        introduces[values] = values
    holders = structure.owner[blocks[structure.is_resource[arguments]]]
    for function in np.unique(holders[structure.is_a(FUNCTION)[holders]]).tolist():
        if UNIQUE_ID in queries.resolved_text(program, function, "arg_attrs"):
            values, ids = _argument_ids(program, function)
            share(values, filled(len(values), function), ids)
    return ints(np.where(structure.is_resource, introduces, -1))


@per_program
def possible_resources(program: Program) -> Ragged:
    structure, order = program.structure, program.graph.callees_first
    gives_handle = np.zeros(len(structure) + 1, bool)
    gives_handle[structure.definer.compress(structure.is_resource)] = True
    order = order.compress(gives_handle.take(order))
    return trace_handles(order, _flow(program), _introductions(program), structure.is_resource)


def may_be_unknown(sets: Ragged) -> Flags:
    unknowns = np.append(0, np.cumsum(sets.items == UNKNOWN))
    return unknowns[sets.hi] > unknowns[sets.lo]


def as_effects_see_them(sets: Ragged) -> Ragged:
    """TensorFlow looks for "unknown" at the front of a set only, and its sets sort themselves once they pass eight."""
    stands_alone = sets.items.take(sets.lo) == UNKNOWN
    if (is_long := sets.hi - sets.lo > 8).any():
        stands_alone |= may_be_unknown(sets) & is_long
    return Ragged(ints(np.where(stands_alone, 0, sets.lo)), ints(np.where(stands_alone, 1, sets.hi)), sets.items)


class Aliases:
    """The resources that each handle of a program may stand for."""

    def __init__(self, program: Program) -> None:
        self.program, self._sets = program, possible_resources(program)

    @property
    def handles(self) -> list[Value]:
        """Every value of resource type inside a function."""
        structure = self.program.structure
        values = where(structure.is_resource & (structure.home >= 0))
        inside = structure.is_a(FUNCTION)[structure.function[structure.owner[structure.home[values]]]]
        return [Value(self.program, value) for value in values[inside].tolist()]

    def resources(self, handle: object) -> list[Value] | None:
        """The values that introduced the resources which this one may be; None if it may be any."""
        value = self.program.value(handle)
        if not self.program.structure.is_resource[value.index]:
            raise InputError(f"{value} has the type {value.type}: expected a resource handle")
        found = row(self._sets, value.index).tolist()
        return None if UNKNOWN in found else [Value(self.program, resource) for resource in found]

    def may_alias(self, first: object, second: object) -> bool:
        these, those = self.resources(first), self.resources(second)
        return these is None or those is None or not set(these).isdisjoint(those)

    def rows(self) -> list[dict[str, object]]:
        """One dict per handle, as `pandas.DataFrame` takes them."""
        return [self._row(value) for value in self._distinct_handles()]

    def _row(self, value: Value) -> dict[str, object]:
        structure, found = self.program.structure, self.resources(value)
        function = Op(self.program, int(structure.function[structure.owner[structure.home[value.index]]]))
        names = "unknown" if found is None else " or ".join(resource.name for resource in found)
        return {"function": function.name, "handle": value.name, "resources": names}

    def _distinct_handles(self) -> list[Value]:
        """Leave out the result of an island of one op, which repeats that op's."""
        wrapped = self.program.structure.wrapped
        return [value for value in self.handles if not value.op or wrapped[value.op.index] == value.op.index]

    def __repr__(self) -> str:
        handles = self._distinct_handles()
        lines = [f"{entry['handle']} is {entry['resources']}" for entry in map(self._row, handles[:20])]
        warnings = unknown_op_warnings(self.program, "a handle that it gives may be any resource")
        return report(f"Aliases: {counted(len(handles), 'handle')}", lines, len(handles), warnings[:5])


def aliases(program: Program) -> Aliases:
    """Find the resources that each handle may stand for. Each function is analysed alone.

    >>> import tfcompkit as tk
    >>> g = tk.Builder()
    >>> v, w = g.variable("v"), g.variable("w")
    >>> copy = g.Identity(v, name="copy")
    >>> found = tk.aliases(g.build())
    >>> found.resources(copy), found.may_alias(copy, w)
    ([v], False)
    """
    return Aliases(queries.checked(program))
