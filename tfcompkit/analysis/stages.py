"""An analysis, stage by stage. Each stage is read from what the kernel itself recorded."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from tfcompkit.analysis.ordering import Log, access_log, has_peers, lone_resources, order_accesses
from tfcompkit.analysis.resources import resource_name, verb
from tfcompkit.analysis.why import counted, listed, report
from tfcompkit.ir.kernel import Flags, Ints, where
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op, op_at

TABLE_ROWS = 40


class Stage(NamedTuple):
    """The state after one op: what happened in `text`, and the analysis's own bookkeeping in `table`."""

    op: Op
    text: str
    table: list[dict[str, str]]

    def __repr__(self) -> str:
        lines = ["; ".join(f"{key}: {value or '-'}" for key, value in entry.items()) for entry in self.table]
        return report(self.text, lines, len(lines))


class Stages:
    """The stages in order. Each is worked out when it is asked for."""

    def __init__(
        self, ops: Ints, stage: Callable[[int], Stage], marks: Callable[[int], Mapping[str, Flags]] = lambda _: {}
    ) -> None:
        self._ops, self._stage = ops, stage
        self._marks = marks  # those of the final result's marks that stand otherwise at a stage

    def __len__(self) -> int:
        return len(self._ops)

    def __getitem__(self, number: int) -> Stage:
        return self._stage(range(len(self))[number])

    def __iter__(self) -> Iterator[Stage]:
        return map(self._stage, range(len(self)))

    def __repr__(self) -> str:
        return report(counted(len(self), "stage"), [self[n].text for n in range(min(len(self), 20))], len(self))


def effect_stages(program: Program) -> Stages:
    """One stage for each op with an access, leaving out regions that hold nothing to order."""
    structure, log = program._structure, access_log(program)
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


def worklist_stages(program: Program, needed_by: Ints, worklist: Ints, shown: np.ndarray) -> Stages:
    """One stage for each `shown` op that a walk took from its worklist."""
    position = np.zeros(len(needed_by), np.int32)
    position[worklist] = np.arange(len(worklist))
    taken, wrapped = worklist[shown[worklist]], program._structure.wrapped
    added_at = position[needed_by[taken]]

    def stage(number: int) -> Stage:
        now, op = position[taken[number]], op_at(program, taken[number])
        waiting = taken[number + 1 :][added_at[number + 1 :] <= now]
        added = listed(op_at(program, other) for other in waiting[needed_by[waiting] == taken[number]])
        text = f"{op} is kept. " + (f"It needs {added}, so the worklist grows." if added else "It needs nothing new.")
        entries = [
            {"worklist": op_at(program, other).name}
            | {"needed by": op_at(program, needed_by[other]).name if shown[needed_by[other]] else "(it must stay)"}
            for other in waiting[:TABLE_ROWS].tolist()
        ]
        return Stage(
            op, text + " The walk is over: what it did not reach is pruned." * (number == len(taken) - 1), entries
        )

    return Stages(wrapped[taken], stage, lambda number: {"pruned": (needed_by < 0) & (number == len(taken) - 1)})
