"""Step 2. Which resources may a handle stand for? (TensorFlow's resource_alias_analysis.cc)

Each function is analysed alone. A handle either introduces a resource, which is then called after that value, or has
the resources of the handles that it comes from. Where the trail is lost it is UNKNOWN, and may be any resource.
"""

from typing import NamedTuple

import numpy as np

from tfcompkit.formats.numbering import first_alike
from tfcompkit.ir import queries, syntax
from tfcompkit.ir.arrays import Flags, Ints, Ragged, filled, flattened, follow, ints, row, take, where
from tfcompkit.ir.kernel import kernel
from tfcompkit.ir.op_types import BRANCH_REGIONS, BRANCHES, FUNCTION, GRAPH, IDENTITIES, ISLAND, LOOPS, WHILE_REGION
from tfcompkit.ir.program import Program
from tfcompkit.ir.queries import per_program
from tfcompkit.ir.structure import RESOURCE_ID, Pool, Structure
from tfcompkit.systems.effects.declared import ALLOC, NONE, declared

UNKNOWN = -1
ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"  # the shared_name that asks for a new resource (resource_handle.h)
WRAPPERS = ("tf_device.launch", "tf_device.cluster", ISLAND, GRAPH)

# What an op's result k may be.
OPAQUE = 0  # anything
IDENTITY = 1  # its operand k
CAST = 2  # the same, but backtracking stops here
REPLICATED = 3  # any of its operands
WRAPPER = 4  # what its region yields
REGION_BRANCH = 5  # what any of its regions yields
CALL = 6  # the operand that passes through its function
BRANCH = 7  # an operand that passes through one of its functions, if each has one
LOOP = 8  # an operand that passes through its body, in one turn or several
ROLES = {
    IDENTITY: IDENTITIES,
    CAST: ("tf.Cast",),
    REPLICATED: ("tf.TPUReplicatedInput",),
    WRAPPER: WRAPPERS,
    REGION_BRANCH: BRANCH_REGIONS,
    BRANCH: BRANCHES,
    LOOP: LOOPS,
}


class Flow(NamedTuple):
    """How values flow through a program. Wrappers are seen through: an operand is the value that was yielded."""

    role: Ints  # per op
    operands: Ragged
    results: Ragged
    first_argument: Ints  # per op: the operand that becomes argument 0 of its function
    blocks: Ragged  # per op: those of its regions
    callee_blocks: Ragged  # per op: those of its functions, with NONE for one that cannot be looked into
    arguments: Ragged  # per block
    terminator: Ints  # per block
    may_skip_loops: bool  # TensorFlow takes each loop to make a turn


@kernel
def trace_handles(order: Ints, flow: Flow, is_traced: Flags, introduced: Ragged) -> Ragged:
    """Per value: the resources that it may be, in the order in which they were found."""
    lo, hi, items = introduced
    resources = list(items)  # value v has resources[lo[v]:hi[v]], and the spare last v stands for NONE
    last_given_to = np.full(len(lo), NONE, np.int32)  # per resource
    backtracked = flow.results.items.copy()  # where a value leads back to, through identities and calls
    for op in order:
        role = flow.role[op]
        for result in range(flow.results.lo[op], flow.results.hi[op]):
            if not is_traced[result]:
                continue
            values = sources(flow, backtracked, op, result - flow.results.lo[op])
            is_invariant = role == LOOP and flow.may_skip_loops and len(values) == 2 and values[0] == values[1]
            if (role in (IDENTITY, CALL) or is_invariant) and values[0] != NONE:
                backtracked[result] = backtracked[values[0]]
            lo[result] = len(resources)
            for source in values:
                for place in range(lo[source], hi[source]):
                    if last_given_to[resources[place]] != result:
                        last_given_to[resources[place]] = result
                        resources.append(resources[place])
                if role == LOOP and resources[lo[source]] == UNKNOWN:  # TensorFlow follows it no further
                    break
            hi[result] = len(resources)
    return Ragged(lo, hi, np.array(resources, np.int32))


def sources(flow: Flow, backtracked: Ints, op: int, k: int) -> list[int]:
    """The values that result k of an op may be, with NONE for one that cannot be told."""
    role = flow.role[op]
    values = [NONE][:0]  # empty, and numba knows of what
    if role in (IDENTITY, CAST):
        values.append(item(flow.operands, op, k))
    elif role == REPLICATED:
        for operand in row(flow.operands, op):
            values.append(operand)
    elif role == REGION_BRANCH:
        for block in row(flow.blocks, op):
            values.append(item(flow.operands, flow.terminator[block], k))
    elif role == LOOP:
        has_regions = flow.blocks.hi[op] > flow.blocks.lo[op]
        body = item(flow.blocks, op, 1) if has_regions else item(flow.callee_blocks, op, 0)
        if flow.may_skip_loops:
            values.append(item(flow.operands, op, k))
        for _ in range(flow.results.lo[op], flow.results.hi[op]):  # each turn may bring round another operand
            argument = passthrough_argument(flow, backtracked, body, k)
            values.append(item(flow.operands, op, argument))
            if argument in (NONE, k):
                break
            k = argument
    else:
        for block in row(flow.callee_blocks, op):
            argument = passthrough_argument(flow, backtracked, block, k)
            if argument == NONE:
                return [NONE]
            values.append(item(flow.operands, op, flow.first_argument[op] + argument))
    return values if values else [NONE]


def passthrough_argument(flow: Flow, backtracked: Ints, block: int, k: int) -> int:
    """The place of the block's own argument that its result k leads back to, or NONE."""
    if block == NONE:
        return NONE
    value = item(flow.operands, flow.terminator[block], k)
    if value != NONE and flow.arguments.lo[block] <= backtracked[value] < flow.arguments.hi[block]:
        return int(backtracked[value] - flow.arguments.lo[block])
    return NONE


def item(lists: Ragged, i: int, k: int) -> int:
    return int(lists.items[lists.lo[i] + k]) if 0 <= k < lists.hi[i] - lists.lo[i] else NONE


def introduced_resources(program: Program) -> Ints:
    """Per handle: the resource that it introduces, or NONE. In one function, handles of one name introduce the same."""
    structure = program.structure
    effects = declared(program)
    introduced = filled(len(structure.value_type), NONE)

    # An op that only says that it allocates a handle names its kind, so all hash tables are one resource.
    allocs = where((effects.kind == ALLOC) & effects.on_own_result & (effects.handle != NONE))
    allocs = allocs[np.argsort(effects.op[allocs], kind="stable")]
    allocs = allocs[~queries.facts_mask(program, lambda facts: facts.handle)[effects.op[allocs]]]
    handles = effects.handle[allocs]
    introduced[handles] = handles[first_alike(structure.function[effects.op[allocs]], effects.resource_kind[allocs])]

    # A VarHandleOp and its like name a container, a shared name and a device.
    handles, ops = flattened(structure.results, where(queries.facts_mask(program, lambda op: op.handle == "named")))
    container, name, device = (name_part(program, handles, ops, key) for key in ("container", "shared_name", "device"))
    introduced[handles] = handles[first_alike(structure.function[ops], container, name, device)]

    # Some ops make a new resource each time.
    handles, _ = flattened(structure.results, where(queries.facts_mask(program, lambda op: op.handle == "fresh")))
    introduced[handles] = handles

    # An argument is a new resource too, even that of a region, unless it has the unique id of another.
    arguments, blocks = flattened(structure.arguments, where((structure.owner >= 0) & ~structure.is_later_block))
    introduced[arguments] = arguments
    for owner in np.unique(structure.owner[blocks[structure.is_resource[arguments]]]).tolist():
        if structure.type_of(owner) == FUNCTION and RESOURCE_ID in queries.resolved_text(program, owner, "arg_attrs"):
            by_id: dict[str, int] = {}
            arguments = row(structure.arguments, structure.body(owner))
            for argument, notes in zip(arguments, queries.argument_attributes(program, owner)):
                if RESOURCE_ID in notes and structure.is_resource[argument]:
                    introduced[argument] = by_id.setdefault(str(notes[RESOURCE_ID]), argument)

    return introduced


def name_part(program: Program, handles: Ints, ops: Ints, key: str) -> Ints:
    """For each handle, a number for the string in one attribute of its op. No two anonymous names are equal."""
    numbers, _ = queries.attribute_numbers(program, ops, key)
    texts = program.structure.lineage.indexed()[key].texts
    others = Pool[str]()

    def number_of(string: str) -> int:
        text = syntax.quote(string)
        return texts.numbers[text] if text in texts.numbers else len(texts) + others.add(text)

    numbers[numbers == NONE] = number_of("")
    for place in where(np.isin(numbers, oddly_spelt(texts))).tolist():
        part = queries.attribute(program, ops[place], key)
        k = handles[place] - program.structure.results.lo[ops[place]]
        if isinstance(part, list) and k < len(part):  # an entry for each result
            part = part[k]
        numbers[place] = number_of(str(part))
    if key == "shared_name":
        is_anonymous = numbers == number_of(ANONYMOUS)
        numbers[is_anonymous] = len(texts) + len(others) + handles[is_anonymous]
    return numbers


def oddly_spelt(texts: list[str]) -> list[int]:
    """The places of those that are no strings, or have an escape. Most programs have none, which is quickly seen."""
    lines = "\n" + "\n".join(texts)
    if "\\" not in lines and lines.count('\n"') == lines.count("\n"):
        return []
    return [place for place, text in enumerate(texts) if text[0] != '"' or "\\" in text]


def roles(program: Program, types_by_role: dict[int, tuple[str, ...]]) -> Ints:
    """Per op: the role that its type has, or else 0."""
    by_type = {op_type: role for role, op_types in types_by_role.items() for op_type in op_types}
    structure = program.structure
    return take(ints([by_type.get(op_type, 0) for op_type in structure.lineage.op_types]), structure.ops.type)


def flow_of(program: Program, role: Ints, yielded: Ints) -> Flow:
    structure = program.structure
    callees = program.graph.callees
    called = callees.items
    lo, hi, blocks = structure.op_blocks
    bodies = np.where((called >= 0) & (hi[called] - lo[called] == 1), blocks.take(lo[called], mode="clip"), NONE)
    return Flow(
        role,
        structure.operands._replace(items=yielded.take(structure.uses)),
        structure.results,
        ints(structure.is_a(*BRANCHES, "tf.RemoteCall")),
        structure.op_blocks,
        callees._replace(items=ints(bodies)),
        structure.arguments,
        structure.terminator,
        not program.facts.as_tensorflow,
    )


def through_wrappers(structure: Structure, results: Ints) -> Ints:
    """Per value: itself, or for these results of wrappers, the value that is yielded inside."""
    wrappers = structure.definer[results]
    terminators = wrappers - 1
    places = structure.operands.lo[terminators] + results - structure.results.lo[wrappers]
    is_yielded = places < structure.operands.hi[terminators]
    yielded = structure.results.items.copy()
    yielded[results[is_yielded]] = structure.uses[places[is_yielded]]
    return follow(yielded)


def at_first(count: int, handles: Ints, resources: Ints) -> Ragged:
    """These handles have the resources that they introduce. Any other value, and a spare one, is UNKNOWN."""
    lo = filled(count + 1, 0)
    lo[handles] = np.arange(1, 1 + len(handles))
    return Ragged(lo, lo + 1, ints(np.append(UNKNOWN, resources)))


@per_program
def possible_resources(program: Program) -> Ragged:
    """Per value."""
    structure = program.structure
    role = roles(program, ROLES)
    role[queries.facts_mask(program, lambda facts: facts.callee)] = CALL
    handles = where(structure.is_resource)
    introduced = introduced_resources(program)[handles]
    is_new = introduced != NONE
    found = at_first(len(structure.value_type), handles[is_new], introduced[is_new])
    handles = handles[~is_new]
    ops = structure.definer[handles]
    wrapped = handles[role[ops] == WRAPPER]
    yielded = through_wrappers(structure, wrapped)
    traced = handles[(role[ops] != OPAQUE) & (role[ops] != WRAPPER)]
    if len(traced):
        is_traced = np.zeros(len(yielded), bool)
        is_traced[traced] = True
        order = program.graph.callees_first
        order = order[np.isin(order, structure.definer[traced])]
        found = trace_handles.for_visits(len(traced))(order, flow_of(program, role, yielded), is_traced, found)
    found.lo[wrapped] = found.lo[yielded[wrapped]]
    found.hi[wrapped] = found.hi[yielded[wrapped]]
    found = Ragged(found.lo[:-1], found.hi[:-1], found.items)
    return found if program.facts.as_tensorflow else into_loop_regions(structure, found)


def into_loop_regions(structure: Structure, found: Ragged) -> Ragged:
    """An argument of a loop's region is no new resource, but the one that the loop gives in its place, or unknown."""
    loops = where(structure.is_a(WHILE_REGION))
    if not len(loops):
        return found
    stands_for = ints([*range(len(found.lo)), UNKNOWN])
    for loop in loops[::-1].tolist():  # the outer ones first
        for block in row(structure.op_blocks, loop):
            for argument, result in zip(row(structure.arguments, block), row(structure.results, loop)):
                resources = {*stands_for[row(found, result)].tolist()}
                stands_for[argument] = resources.pop() if len(resources) == 1 else UNKNOWN
    return found._replace(items=stands_for[found.items])
