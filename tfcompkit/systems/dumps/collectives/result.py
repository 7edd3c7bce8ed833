"""The table of collectives, and the explanation of each line."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from tfcompkit.explain.result import PRINTED, Finding, Thing, only
from tfcompkit.explain.why import Hazard, Step, Why, counted, listed, report
from tfcompkit.formats.files import as_program, load
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.dumps import folder
from tfcompkit.systems.dumps.collectives.loops import contexts, trip_count
from tfcompkit.systems.dumps.collectives.rule import Collective, awaits_partitioning, find_collectives
from tfcompkit.systems.dumps.table import aligned, short_line
from tfcompkit.systems.execution.hlo.topology import COLLECTIVE_STARTS, COLLECTIVES
from tfcompkit.systems.tokens.hlo_result import HloResult

RULE = (
    "A collective moves data within each of its groups. Its bytes are those of its operands or of its result, "
    "whichever is larger, on one device. It runs once for each trip of the loops around it."
)
UNPARTITIONED = (
    "this module has shardings that are not yet partitioned, so the compiler may add collectives. "
    "For all of them, ask of the compiled module or of its dump folder"
)


class Collectives(HloResult):
    """List the collectives of a module, with their groups, bytes, loops and lines of Python."""

    name = rows_key = "collectives"
    title = "Collectives"
    in_workbench = False

    @classmethod
    def bears_on(cls, program: Program) -> bool:
        return bool(hlo.having(program, *COLLECTIVES, *COLLECTIVE_STARTS).any() or awaits_partitioning(program))

    def __init__(self, program: Program, choice: folder.Choice | None = None) -> None:
        super().__init__(program)
        self._choice = choice
        self._found = {one.op.index: one for one in find_collectives(self.original)}

    @cached_property
    def findings(self) -> list[Finding]:
        return [Finding(f"{one.op}: {_summary(one)}", [one.op], _row(one)) for one in self._found.values()]

    @property
    def heading(self) -> str:
        none = "none before partitioning" if self.warnings else "none"
        kinds = Counter(one.kind for one in self._found.values())
        return listed((f"{count:,} {kind}" for kind, count in kinds.most_common()), most=8) or none

    @cached_property
    def warnings(self) -> list[Hazard]:
        sharded = awaits_partitioning(self.original)
        return [Hazard("unpartitioned", sharded, UNPARTITIONED)] if sharded else []

    def note(self, op: Op) -> str:
        return _size(self._found[op.index].bytes) if op.index in self._found else ""

    def to_dict(self) -> dict[str, Any]:
        others = [other.name for other in self._choice.others] if self._choice else []
        return {"file": self.original.file, "other_modules": others, **super().to_dict()}

    def table(self, most: int | None = None) -> str:
        """As text, with a line for each collective or for the first few."""
        cells = [
            (
                one.op.name,
                f"{one.kind} (async)" if one.is_async else one.kind,
                _groups(one),
                "?" if one.bytes is None else f"{one.bytes:,}",
                _times(one),
                one.loop.name if one.loop else "",
                short_line(one.op),
            )
            for one in list(self._found.values())[:most]
        ]
        lines = aligned(("op", "kind", "groups", "bytes", "times", "loop", "Python"), cells)
        notes = [self._choice.note] if self._choice else []
        return report(f"{self.title}: {self.heading}", lines, len(self._found) + bool(lines), notes)

    def __repr__(self) -> str:
        return "\n".join([self.table(PRINTED), *map(repr, self.warnings)])

    def _meant(self, op: int) -> Collective | None:
        """A done stands for its start, and an async-start for the collective that it wraps."""
        program = self.original
        while hlo.opcode(program, op).endswith(("-done", "-update")):
            op = hlo.operands(program, op)[0]
        if hlo.opcode(program, op) in ("async-start", "fusion"):
            return next((one for one in self._found.values() if one.context.caller == op), None)
        return self._found.get(op)

    def explain(self, *things: Thing) -> Why:
        op = self.thing(only(things))
        one = self._meant(op.index)
        if one is None:
            step = Step(f"its opcode is {hlo.opcode(op.program, op.index)}", op)
            return Why(f"{op} is no collective.", [step], RULE, [op])
        sizes = f"on each device it takes {_size(one.bytes_in)} and gives {_size(one.bytes_out)}"
        steps = [Step(f"{sizes}; its groups count {one.numbering}", one.op), *self._callers(one.op)]
        return Why(f"{one.op}: {_summary(one)}.", steps, RULE, [one.op])

    def _callers(self, op: Op) -> Sequence[Step]:
        """From the innermost outwards."""
        program = self.original
        context_of = contexts(program)
        steps = []
        while (context := context_of.get(int(program.structure.parent[op.index]))) and context.caller is not None:
            others = len(hlo.callers(program, int(program.structure.parent[op.index]))) - 1
            op = Op(program, context.caller)
            said = f"it is inside the {hlo.opcode(program, op.index)} {op}"
            if hlo.opcode(program, op.index) == "while":
                trips = trip_count(program, op.index)
                said += ", whose trip count is unknown" if trips is None else f", which makes {counted(trips, 'trip')}"
            steps.append(Step(f"{said}, and is called from {counted(others, 'other place')}" if others else said, op))
        return steps


def _size(count: int | None) -> str:
    return "an unknown number of bytes" if count is None else counted(count, "byte")


def _groups(one: Collective) -> str:
    """The first few, in short."""
    if one.kind == "collective-permute":
        words = [f"{source}>{target}" for source, target in one.groups]
    elif not one.groups:
        return "all"
    else:
        words = [_group(group) for group in one.groups]
    return " ".join(words) if len(words) <= 4 else f"{words[0]} {words[1]} ... ({len(words):,})"


def _group(group: list[int]) -> str:
    shown = group if len(group) <= 4 else [group[0], group[1], "...", group[-1]]
    return "{" + ",".join(map(str, shown)) + "}"


def _times(one: Collective) -> str:
    times = one.context.times
    if times is None:
        return "?"
    return f"at most {times:,}" if one.context.is_conditional else f"{times:,}"


def _summary(one: Collective) -> str:
    times = "an unknown number of" if one.context.times is None else _times(one)
    often = times.replace("1", "once") if one.context.times == 1 else f"{times} times"
    loop = f", in the loop {one.loop}" if one.loop else ""
    return f"{one.kind} of {_size(one.bytes)} among {_groups(one)}, run {often}{loop}"


def _row(one: Collective) -> dict[str, object]:
    return {
        "op": one.op.name,
        "kind": one.kind,
        "async": one.is_async,
        "groups": one.groups,
        "numbering": one.numbering,
        "bytes": one.bytes,
        "bytes_in": one.bytes_in,
        "bytes_out": one.bytes_out,
        "loop": one.loop.name if one.loop else None,
        "trips": one.trips,
        "times": one.context.times,
        "conditional": one.context.is_conditional,
        "line": one.op.line,
        "python_line": one.op.python_line,
    }


def collectives(source: object, module: int | str | None = None) -> Collectives:
    """List the collectives of a dump folder, or of any HLO or StableHLO that `load` takes.

    Of a folder it takes the compiled form of the largest module that has any, unless `module` has a part of
    another's name.

    >>> import tfcompkit as tk
    >>> tk.collectives('''ENTRY main {
    ...   x = f32[4] parameter(0)
    ...   whole = f32[8] all-gather(x), dimensions={0}, replica_groups=[2,2]<=[4]
    ... }''')
    Collectives: 1 all-gather
      op     kind        groups       bytes  times
      whole  all-gather  {0,1} {2,3}  32     1
    """
    path = folder.as_path(source)
    if path and path.is_dir() and (choice := folder.choose(path, module)):
        return Collectives(load(choice.path), choice)
    return Collectives(as_program(source) if module is None else load(source, module=module))
