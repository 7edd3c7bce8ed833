"""A short cut for step 3, which changes no edge. A first reading can skip it.

A fresh instance, such as a random op's generator, belongs to one op. Take such ops of one type, in functions that can
be reached only through one and the same function. Whatever calls that has all their instances or none, so any one of
them gives the edges of all. Without this, a chain of n calls has n * n / 2 side effects, as it does in TensorFlow.
"""

import numpy as np

from tfcompkit.formats.numbering import first_alike
from tfcompkit.ir import queries
from tfcompkit.ir.arrays import Ints, follow, where
from tfcompkit.ir.program import Program
from tfcompkit.systems.effects.declared import NONE, declared
from tfcompkit.systems.effects.exemptions import unseen_callees


def stand_ins(program: Program) -> Ints:
    """Per instance: the one that it counts as outside its function."""
    effects = declared(program)
    stand_in = np.arange(len(effects.instances), dtype=np.int32)
    is_fresh = queries.facts_mask(program, lambda facts: facts.instance == "fresh")
    fresh = where(is_fresh[effects.op] & (effects.instance != NONE))
    if len(fresh):
        ops = effects.op[fresh]
        instances = effects.instance[fresh]
        _, facts = queries.facts_column(program)
        gateway = gateways(program)[program.structure.function[ops]]
        stand_in[instances] = instances[first_alike(gateway, facts[ops], effects.resource_kind[fresh])]
    return stand_in


def gateways(program: Program) -> Ints:
    """Per function: the last one that is reached by going from a function to its only caller."""
    called, callers = program.graph.calls
    is_seen = ~unseen_callees(program)
    only_caller: dict[int, int] = {}
    for callee, caller in zip(called[is_seen].tolist(), program.structure.function[callers[is_seen]].tolist()):
        only_caller[callee] = caller if only_caller.get(callee, caller) == caller else callee
    upwards = program.structure.rows.copy()
    upwards[list(only_caller)] = list(only_caller.values())
    return follow(upwards)
