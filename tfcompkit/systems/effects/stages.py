"""Side-effect analysis op by op, with its table of each resource's last writer and the readers since."""

import numpy as np

from tfcompkit.explain.stages import TABLE_ROWS, Stage, Stages
from tfcompkit.explain.why import listed
from tfcompkit.ir.arrays import ragged, row, where
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import op_at
from tfcompkit.systems.effects import rule
from tfcompkit.systems.effects.accesses import side_effect_at
from tfcompkit.systems.effects.declared import NONE
from tfcompkit.systems.effects.resources import described, resource_name


def effect_stages(program: Program) -> Stages:
    """One stage for each op with an access, leaving out regions that hold nothing to order."""
    ops = rule.access_log(program).op[rule.has_peers(program)]
    ops = ops[np.diff(ops, append=NONE) != 0]
    return Stages(program.structure.wrapped[ops], lambda number: stage(program, int(ops[number])))


def stage(program: Program, node: int) -> Stage:
    """The kernel is run on the op's region, as far as that op."""
    region = row(rule.region_ops(program), rule.region_of(program)[node])
    walk = rule.walk_regions(ragged([region[region <= node].tolist()]), rule.ops_of(program))
    op = op_at(program, node)
    does = listed(described(program, side_effect_at(program, access)) for access in where(walk.op == node)[:50])
    earlier, later = walk.edges
    awaited = listed(op_at(program, other) for other in walk.op[earlier[walk.op[later] == node]])
    outcome = f"so it waits for {awaited}" if awaited else "and has nothing to wait for"
    latest = np.maximum(walk.table.last_write, walk.table.last_read)
    held = where(latest != NONE)
    recent = held[np.argsort(-latest[held])[:TABLE_ROWS]]
    return Stage(op, f"{op} {does}, {outcome}.", [entry(program, walk, one) for one in sorted(recent.tolist())])


def entry(program: Program, walk: rule.Walk, resource: int) -> dict[str, str]:
    readers = []
    read = walk.table.last_read[resource]
    while read != NONE:
        readers.append(op_at(program, walk.op[read]))
        read = walk.table.read_before[read]
    write = walk.table.last_write[resource]
    return {
        "resource": resource_name(program, resource),
        "last writer": "" if write == NONE else op_at(program, walk.op[write]).name,
        "readers since": listed(reversed(readers)),
    }
