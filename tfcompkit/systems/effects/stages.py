"""Side-effect analysis op by op, with its table of each resource's last writer and the readers since."""

import numpy as np

from tfcompkit.explain.stages import TABLE_ROWS, Stage, Stages
from tfcompkit.explain.why import listed
from tfcompkit.ir.kernel import where
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import op_at
from tfcompkit.systems.effects.resources import resource_name, verb
from tfcompkit.systems.effects.rule import Log, access_log, has_peers, lone_resources, order_accesses


def effect_stages(program: Program) -> Stages:
    """One stage for each op with an access, leaving out regions that hold nothing to order."""
    structure, log = program.structure, access_log(program)
    ends = where((np.diff(log.op, append=-1) != 0) & has_peers(program))

    def name(access: int) -> str:
        return op_at(program, log.op[access]).name

    def stage(number: int) -> Stage:
        end = int(ends[number]) + 1
        start = int(where(log.starts_region[:end])[-1])
        edges, table = order_accesses(Log._make(column[start:end] for column in log), lone_resources(program))
        own = where(log.op[start:end] == log.op[end - 1])
        does = listed(
            f"{verb(int(log.kinds[start + a]))} {resource_name(program, int(log.resource[start + a]))}"
            for a in own[:50]
        )
        waits = listed(name(start + earlier) for earlier in edges[edges[:, 1] >= own[0], 0].tolist())
        latest = np.maximum(table.last_write, table.last_read)
        held = where(latest >= 0)
        entries = []
        for resource in np.sort(held[np.argsort(-latest[held])[:TABLE_ROWS]]).tolist():
            reads, read, write = list[str](), int(table.last_read[resource]), int(table.last_write[resource])
            while read >= 0:
                reads.append(name(start + read))
                read = int(table.read_before[read])
            writer = name(start + write) if write >= 0 else ""
            entries.append(
                {
                    "resource": resource_name(program, resource),
                    "last writer": writer,
                    "readers since": listed(reads[::-1]),
                }
            )
        op = op_at(program, log.op[end - 1])
        return Stage(
            op, f"{op} {does}, " + (f"so it waits for {waits}." if waits else "and has nothing to wait for."), entries
        )

    return Stages(structure.wrapped[log.op[ends]], stage)
