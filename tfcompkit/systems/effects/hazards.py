"""Where TensorFlow's side-effect analysis gives an answer that could surprise: one function for each oddity."""

from collections.abc import Callable

import numpy as np

from tfcompkit.explain.why import Hazard
from tfcompkit.ir import queries
from tfcompkit.ir.kernel import Flags, Ints, flattened, ints, row, where
from tfcompkit.ir.op_types import FUNCTION, YIELD
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.effects import aliases
from tfcompkit.systems.effects.accesses import UNKNOWN, accesses, unseen_callees
from tfcompkit.systems.effects.declared import ALLOC, READ, declared
from tfcompkit.systems.effects.rule import access_log, effect_edges

Finder = Callable[[Program], Ints]
FINDERS: dict[Finder, str] = {}


def hazard(message: str) -> Callable[[Finder], Finder]:
    def register(finder: Finder) -> Finder:
        FINDERS[finder] = message
        return finder

    return register


def find(program: Program) -> list[Hazard]:
    found = []
    for finder, message in FINDERS.items():
        for op in (Op(program, op) for op in np.unique(program.structure.wrapped[finder(program)]).tolist()):
            found.append(Hazard(finder.__name__, op, message.replace("$op", op.name)))
    return found


def _barriers(program: Program) -> Flags:
    log, flags = access_log(program), np.zeros(len(program.structure), bool)
    flags[log.op[(log.resource == UNKNOWN) & log.writes]] = True
    return flags


def _touched_handles(program: Program) -> Ints:
    """The values that introduce a resource which some op reads or writes."""
    resources = access_log(program).resource - accesses(program).first_handle
    return ints(np.unique(resources[resources >= 0]))


@hazard(
    "$op is its own predecessor, since it reads an unknown resource and writes a known one. A pass that turns "
    "these edges into control edges would make a cycle."
)
def own_predecessor(program: Program) -> Ints:
    edges = effect_edges(program)
    return edges.after[edges.before == edges.after]


@hazard(
    "$op runs a function that reaches a resource by name. Only the handles that are passed in count, so it is not "
    "ordered against other ops on that resource."
)
def callee_variable(program: Program) -> Ints:
    structure, callees = program.structure, program.graph.callees
    makers = structure.definer[_touched_handles(program)]
    makers = makers[(makers >= 0) & queries.facts_mask(program, lambda facts: facts.handle == "named")[makers]]
    reaches, order = np.zeros(len(structure) + 1, bool), program.graph.callees_first
    reaches[structure.function[makers]] = True
    callers = order[(callees.hi > callees.lo)[order]]
    for op in callers.tolist():
        reaches[op] = reaches[row(callees, op)].any()
        reaches[structure.function[op]] |= reaches[op]
    return callers[(reaches[:-1] & ~_barriers(program))[callers]]


@hazard(
    "$op declares an effect, but TensorFlow does not collect effects in the region around it, so it is not ordered "
    "against its neighbours."
)
def hidden_effect(program: Program) -> Ints:
    effects, found = declared(program), accesses(program)
    ops = effects.op[effects.instance >= 0]
    return ops[(found.hidden & ~found.quiet)[ops]]


@hazard(
    "$op takes a handle as an argument of its region. TensorFlow sees a new resource there, so what happens to it "
    "inside is not ordered against the same resource outside."
)
def region_argument(program: Program) -> Ints:
    structure, handles = program.structure, _touched_handles(program)
    owners = structure.owner[structure.home[handles[structure.definer[handles] < 0]]]
    return owners[(~structure.is_a(FUNCTION) & ~_barriers(program))[owners]]


@hazard("the condition of $op has effects, and TensorFlow counts only those of a loop's body.")
def loop_condition(program: Program) -> Ints:
    callees, found = program.graph.callees, accesses(program)
    loops = where(program.structure.is_a("tf.While") & ~found.quiet & ~_barriers(program))
    return loops[(found.summaries.claims.hi > found.summaries.claims.lo)[callees.items[callees.hi[loops] - 1]]]


@hazard("$op yields a handle, so it waits only for that resource and not for the other effects in its island.")
def yielded_handle(program: Program) -> Ints:
    structure, log = program.structure, access_log(program)
    unawaited = log.op[~np.isin(log.op, effect_edges(program).before)]
    islands = structure.parent[unawaited[~structure.is_a(YIELD)[unawaited]]]
    islands = islands[structure.wrapped[islands] == islands]
    return ints(islands[(structure.is_a(YIELD) & ~_barriers(program))[islands - 1]] - 1)


@hazard("$op only makes a handle and reads through it, but TensorFlow orders that mix like a write.")
def alloc_and_read(program: Program) -> Ints:
    log, edges = access_log(program), effect_edges(program)
    involved = np.append(edges.earlier_access, edges.later_access)
    return log.op[involved[log.kinds[involved] == READ | ALLOC]]


@hazard(
    "$op gives a handle that may be unknown or a known resource. Whether the known ones count depends on the order "
    "of its operands."
)
def partly_unknown(program: Program) -> Ints:
    sets = aliases.possible_resources(program)
    ops = program.structure.definer[aliases.may_be_unknown(sets) & (sets.hi - sets.lo > 1)]
    return ops[~program.structure.is_a(*aliases.WRAPPERS, "tf.Identity", "tf.IdentityN")[ops]]


def _calls(program: Program) -> tuple[Ints, Ints]:
    callees = program.graph.callees
    return flattened(callees, where(callees.hi > callees.lo))


@hazard("$op runs a function that has no body here. TensorFlow takes such a function to have no effects.")
def bodiless_callee(program: Program) -> Ints:
    (called, callers), blocks = _calls(program), program.structure.op_blocks
    return callers[(called >= 0) & (blocks.hi == blocks.lo)[called]]


@hazard("$op is a recursive call, which TensorFlow cannot analyse. To be safe, it is taken to write any resource.")
def recursion(program: Program) -> Ints:
    called, callers = _calls(program)
    return callers[(called >= 0) & unseen_callees(program)]


@hazard("$op has several blocks. The analysis ignores branches and takes the blocks in the order of the text.")
def several_blocks(program: Program) -> Ints:
    return program.structure.owner[program.structure.is_later_block & (program.structure.owner >= 0)]
