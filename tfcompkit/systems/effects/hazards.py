"""Where TensorFlow's side-effect analysis gives an answer that could surprise: one function for each oddity."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from tfcompkit.explain.why import Hazard
from tfcompkit.ir import queries
from tfcompkit.ir.arrays import Ints, row, where
from tfcompkit.ir.op_types import FUNCTION, GRAPH, IDENTITIES, ISLAND, WHILE
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.effects import aliases
from tfcompkit.systems.effects.accesses import UNKNOWN, accesses, first_handle
from tfcompkit.systems.effects.declared import ALLOC, NONE, READ, declared
from tfcompkit.systems.effects.exemptions import harbours_effects, has_no_side_effect, is_collected, unseen_callees
from tfcompkit.systems.effects.rule import access_log, effect_edges, ops_of, walk

Finder = Callable[[Program], Iterable[int]]
MESSAGES: dict[Finder, str] = {}


def hazard(message: str) -> Callable[[Finder], Finder]:
    def register(finder: Finder) -> Finder:
        MESSAGES[finder] = message
        return finder

    return register


def find(program: Program) -> list[Hazard]:
    found = []
    for finder, message in MESSAGES.items():
        for index in sorted({int(program.structure.wrapped[op]) for op in finder(program)}):
            op = Op(program, index)
            found.append(Hazard(finder.__name__, op, message.format(op=op.name)))
    return found


def is_barrier(program: Program, op: int) -> bool:
    """It writes the unknown resource, so it is ordered whatever else the analysis has missed."""
    ops = ops_of(program)
    first = ops.accesses.lo[op]
    if first == ops.accesses.hi[op]:
        return False
    return bool(ops.resource[first] == UNKNOWN and ops.kinds[first] not in (READ, ALLOC))


@queries.per_program
def accessed_handles(program: Program) -> Ints:
    """The values that introduce a resource which some op reads or writes."""
    is_ordered = walk(program).op != NONE
    return where(np.bincount(ops_of(program).resource[is_ordered])[first_handle(program) :] > 0)


@hazard(
    "TensorFlow makes {op} its own predecessor, since it reads an unknown resource and writes a known one. A pass that "
    "turns its edges into control edges would make a cycle."
)
def own_predecessor(program: Program) -> Iterable[int]:
    (earlier, later), op, _ = walk(program)
    return op[later[op[earlier] == op[later]]]


@hazard(
    "{op} runs a function that reaches a resource by name. TensorFlow counts only the handles that are passed in, "
    "so it does not order the call against other ops on that resource."
)
def callee_variable(program: Program) -> Iterator[int]:
    structure = program.structure
    callees = program.graph.callees
    is_named = queries.facts_mask(program, lambda facts: facts.handle == "named")
    if not len(callees.items):
        return
    makers = structure.definer[accessed_handles(program)]
    reaching = set(structure.function[makers[(makers >= 0) & is_named[makers]]].tolist())
    order = program.graph.callees_first
    for op in order[callees.hi[order] > callees.lo[order]].tolist():
        if not reaching.isdisjoint(row(callees, op)):
            reaching.add(structure.function[op])
            if not is_barrier(program, op):
                yield op


@hazard(
    "{op} declares an effect, but TensorFlow does not collect effects in the region around it, and so does not order "
    "it against its neighbours."
)
def hidden_effect(program: Program) -> Iterator[int]:
    effects = declared(program)
    for op in effects.op[effects.instance != NONE].tolist():
        if not is_collected(program)[op] and not has_no_side_effect(program)[op]:
            yield op


@hazard(
    "{op} takes a handle as an argument of its region. TensorFlow sees a new resource there, so it does not order "
    "what happens inside against the same resource outside."
)
def region_argument(program: Program) -> Iterator[int]:
    structure = program.structure
    handles = accessed_handles(program)
    for handle in handles[structure.definer[handles] < 0].tolist():
        owner = structure.owner[structure.home[handle]]
        if structure.type_of(owner) != FUNCTION and not is_barrier(program, owner):
            yield owner


@hazard("{op} runs ops that have effects. TensorFlow takes it to be stateless, and orders it against nothing.")
def stateless_holder(program: Program) -> Iterable[int]:
    return where(harbours_effects(program))


@hazard("{op} holds a transfer and an op of unknown effect. TensorFlow then does not order it against other transfers.")
def hidden_transfer(program: Program) -> Iterator[int]:
    ops = ops_of(program)
    lo, hi = ops.accesses
    several = where(hi - lo > 1)
    for op in several[ops.resource[lo[several]] == UNKNOWN].tolist():
        is_graph = program.structure.type_of(op) == GRAPH  # which has no neighbours
        if not is_graph and is_barrier(program, op) and ops.is_self_dependent[ops.resource[lo[op] : hi[op]]].any():
            yield op


@hazard("the condition of {op} has effects, and TensorFlow counts only those of a loop's body.")
def loop_condition(program: Program) -> Iterator[int]:
    op_based = accesses(program).op_based
    for loop in where(program.structure.is_a(WHILE)).tolist():
        condition = row(program.graph.callees, loop)[-1]
        has_effects = op_based.hi[condition] > op_based.lo[condition]
        if has_effects and not has_no_side_effect(program)[loop] and not is_barrier(program, loop):
            yield loop


@hazard("{op} yields a handle, so it waits only for that resource and not for the other effects in its island.")
def yielded_handle(program: Program) -> Iterator[int]:
    structure = program.structure
    for island in where(structure.is_a(ISLAND) & (structure.wrapped == structure.rows)).tolist():
        *ops, end = row(structure.children, island).tolist()
        if not is_barrier(program, end) and not unawaited(program).isdisjoint(ops):
            yield end


@queries.per_program
def unawaited(program: Program) -> set[int]:
    """The ops that read or write, and that no other waits for."""
    return set(access_log(program).op.tolist()) - set(effect_edges(program).before.tolist())


@hazard("{op} only makes a handle and reads through it, but TensorFlow orders that mix like a write.")
def alloc_and_read(program: Program) -> Iterable[int]:
    edges = effect_edges(program)
    with_edges = np.append(edges.earlier_access, edges.later_access)
    return walk(program).op[with_edges[ops_of(program).kinds[with_edges] == READ | ALLOC]]


@hazard(
    "{op} gives a handle that may be unknown or a known resource. Whether the known ones count depends on the order "
    "of its operands."
)
def partly_unknown(program: Program) -> Iterator[int]:
    structure = program.structure
    possible = aliases.possible_resources(program)
    for handle in where(possible.hi - possible.lo > 1).tolist():
        op = structure.definer[handle]
        if aliases.UNKNOWN in row(possible, handle) and structure.type_of(op) not in (*aliases.WRAPPERS, *IDENTITIES):
            yield op


@hazard("{op} runs a function that has no body here. TensorFlow takes such a function to have no effects.")
def bodiless_callee(program: Program) -> Iterable[int]:
    called, callers = program.graph.calls
    blocks = program.structure.op_blocks
    return callers[(called >= 0) & (blocks.hi[called] == blocks.lo[called])]


@hazard("{op} is a recursive call, which TensorFlow cannot analyse. To be safe, it is taken to write any resource.")
def recursion(program: Program) -> Iterable[int]:
    called, callers = program.graph.calls
    return callers[(called >= 0) & unseen_callees(program)]


@hazard("{op} has several blocks. The analysis ignores branches and takes the blocks in the order of the text.")
def several_blocks(program: Program) -> Iterable[int]:
    structure = program.structure
    return structure.owner[structure.is_later_block & (structure.owner >= 0)]
