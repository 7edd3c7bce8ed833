"""Which HLO instructions must keep their order.

HLO has no ordering by effect. One instruction waits for another only if a path of operands, tokens and control edges
leads to it, and a compiler may schedule the rest as it likes.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from tfcompkit.explain.why import Shown, Step, Why, counted, listed, report
from tfcompkit.ir import queries
from tfcompkit.ir.hlo import edits, opcodes
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo.inference import misfit
from tfcompkit.ir.hlo.program import HloProgram, checked_hlo
from tfcompkit.ir.kernel import Ints, Ragged, flattened, ints, row, where
from tfcompkit.ir.program import Program
from tfcompkit.ir.traversal import chain, reach
from tfcompkit.ir.views import Op
from tfcompkit.systems.tokens.side_effects import has_side_effect

RULE = (
    "In HLO only operands, tokens and control predecessors order instructions. Where no path of those joins two, a "
    "compiler may run them either way round, whatever their effects and their order in the text."
)


class Edge(NamedTuple):
    before: Op
    after: Op

    def __repr__(self) -> str:
        return f"{self.before} -> {self.after}"


@queries.per_program
def waits(program: Program) -> Ragged:
    """Per instruction: its inputs. Before July 2018 a done gave no token, so a use of one as that orders nothing."""
    lists = hlo.inputs(program)
    items = lists.items.copy() if hlo.is_old(program) else lists.items
    for op in hlo.rows_of(program, *opcodes.STARTS, "after-all", "get-tuple-element") if hlo.is_old(program) else ():
        opcode, is_unsound = hlo.opcode(program, op), bool(misfit(hlo.site(program, op)))
        for slot in range(lists.lo[op] + (opcode == "send"), hlo.operand_lists(program).hi[op]):
            if hlo.opcode(program, items[slot]) in opcodes.TRANSFERS and (is_unsound or opcode != "get-tuple-element"):
                items[slot] = op
    return lists._replace(items=items)


def _nearest_effects(program: Program, computation: int, flags: list[bool]) -> Iterator[tuple[int, int]]:
    """Pairs of instructions with effects, where a path joins them and none passes a third. Sets are bits of an int."""
    effects, lists = list[int](), waits(program)
    reached: dict[int, tuple[int, int]] = {}  # the effects above an instruction, and those that are above one of those
    for op in hlo.members(program, computation):
        above, hidden = 0, 0
        for source in row(lists, op).tolist():
            if source in reached:
                above, hidden = (above | reached[source][0], hidden | reached[source][1]) if above else reached[source]
        if flags[op]:
            nearest = above & ~hidden
            while nearest:
                yield effects[bit := nearest.bit_length() - 1], op
                nearest ^= 1 << bit
            above, hidden = above | 1 << len(effects), above
            effects.append(op)
        if above:
            reached[op] = above, hidden


class Ordering(Shown):
    """The order that the instructions with side effects must keep."""

    def __init__(self, program: HloProgram) -> None:
        self.program = program

    @cached_property
    def _edges(self) -> tuple[Ints, Ints]:
        program, flags = self.program, has_side_effect(self.program)
        as_list, homes = flags.tolist(), dict.fromkeys(program.structure.parent[flags].tolist())
        pairs = [pair for home in homes for pair in _nearest_effects(program, home, as_list)]
        own_start = {op: hlo.operands(program, op)[0] for _, op in pairs if hlo.opcode(program, op).endswith("-done")}
        before, after = ints(sorted(pair for pair in pairs if own_start.get(pair[1]) != pair[0])).reshape(-1, 2).T
        return before, after

    @property
    def edges(self) -> list[Edge]:
        """Each with the nearest ones that it waits for. A done's wait for its own start is left out."""
        return [Edge(Op(self.program, a), Op(self.program, b)) for a, b in zip(*map(list, self._edges))]

    def _callers(self, op: int) -> list[int]:
        """The instruction, and the calls around it for as long as each computation has just one."""
        callees, ops = self.program.graph.callees, [op]
        called, callers = flattened(callees, where(callees.hi > callees.lo))
        while len(found := {*callers[called == self.program.structure.parent[ops[-1]]].tolist()}) == 1:
            ops.append(int(*found))
        return ops

    def _peers(self, first: int, second: int) -> tuple[int, int] | None:
        parent = self.program.structure.parent
        others = {parent[op]: op for op in self._callers(second)}
        return next(((op, others[parent[op]]) for op in self._callers(first) if parent[op] in others), None)

    def _path(self, first: int, second: int) -> list[int]:
        needed_by, _ = reach(max(first, second), waits(self.program))
        return chain(needed_by, min(first, second)) if first != second and needed_by[min(first, second)] >= 0 else []

    def ordered(self, first: object, second: object) -> bool:
        """Whether one of the two must wait for the other. Inside a call or a loop, the call or loop stands for it."""
        peers = self._peers(*(edits.instruction(self.program, op) for op in (first, second)))
        return bool(peers and self._path(*peers))

    def why(self, first: object, second: object = None) -> Why:
        """What one instruction waits for, or why two are ordered or are not."""
        program, one = self.program, edits.instruction(self.program, first)
        if second is None:
            return self._why_one(one)
        views = [Op(program, op) for op in (one, edits.instruction(program, second))]
        peers = self._peers(one, views[1].index)
        steps = [
            Step(f"{view} runs inside {Op(program, op)}", view)
            for view, op in zip(views, peers or ())
            if op != view.index
        ]
        if peers and (path := self._path(*peers)):
            earlier, later = views if peers[0] < peers[1] else views[::-1]
            links = [self._link(*pair) for pair in pairwise(path)]
            means = listed(kind for kind, _ in links)
            summary = f"{later} waits for {earlier}: a path of {means} leads from one to the other."
            return self._why(summary, steps + [step for _, step in links], [Op(program, op) for op in path])
        if not peers or peers[0] == peers[1]:
            apart = (
                "they are one instruction"
                if views[0] == views[1]
                else "they are in different computations, and no one caller tells their order"
            )
            return self._why(f"No edge orders {views[0]} and {views[1]}: {apart}.", steps, views)
        remedy = "a control edge" if hlo.is_old(program) else "the token of one to the other"
        transfers = all(hlo.opcode(program, op) in opcodes.TRANSFERS for op in peers)
        hint = f" To order them, {'add' if hlo.is_old(program) else 'give'} {remedy}." * transfers
        summary = f"{views[0]} and {views[1]} are not ordered: no path of operands, tokens or control edges joins them."
        return self._why(summary + hint, steps, views)

    def _why(self, summary: str, steps: list[Step], path: list[Op]) -> Why:
        return Why(summary, steps, RULE, path, None, "ordering")

    def _link(self, source: int, user: int) -> tuple[str, Step]:
        program, names = self.program, [Op(self.program, op) for op in (source, user)]
        if source not in hlo.operands(program, user):
            return "control edges", Step(f"{names[1]} has {names[0]} as a control predecessor", names[1])
        if hlo.shape(program, source).is_token:
            return "tokens", Step(f"{names[1]} takes the token of {names[0]}", names[1])
        if hlo.opcode(program, user).endswith("-done"):
            return "operands", Step(f"{names[1]} finishes {names[0]}", names[1])
        if hlo.shape(program, user).is_token and hlo.opcode(program, user) == "get-tuple-element":
            return "tokens", Step(f"{names[1]} is the token of {names[0]}", names[1])
        return "operands", Step(f"{names[1]} uses {names[0]}", names[1])

    def _why_one(self, op: int) -> Why:
        program, view, flags = self.program, Op(self.program, op), has_side_effect(self.program)
        above = reach(op, waits(program))[0] >= 0
        start = hlo.halves(program, op)[0] if hlo.opcode(program, op) in opcodes.TRANSFERS else op
        if not flags[op]:
            return self._why(f"{view} has no side effect, so it waits only for its inputs.", [], [view])
        nearest = [
            Op(program, other)
            for other in dict.fromkeys(self._edges[0][(self._edges[1] == op) | (self._edges[1] == start)].tolist())
        ]
        below = {op}
        for other in range(op + 1, program.structure.parent[op] - 1):
            below.update([other] * (not below.isdisjoint(row(waits(program), other).tolist())))
        home = hlo.members(program, program.structure.parent[op])
        free = [Op(program, other) for other in home if flags[other] and not above[other] and other not in below]
        steps = [step for other in nearest[:3] for step in self.why(other, view).steps]
        steps += [Step(f"nothing orders it with {other}", other) for other in free[:6]]
        does = f"waits for {listed(nearest)}" if nearest else "waits for no other instruction with a side effect"
        path = [*(inner for other in nearest[:3] for inner in self.why(other, view).path), view]
        summary = f"{view} {does}." + f" It is not ordered with {listed(free)}." * bool(free)
        return Why(summary, steps, RULE, list(dict.fromkeys(path[::-1]))[::-1], None, "ordering")

    def rows(self) -> list[dict[str, object]]:
        """One dict per edge, as `pandas.DataFrame` takes them."""
        return [{"before": edge.before.name, "after": edge.after.name} for edge in self.edges]

    def __repr__(self) -> str:
        count = len(self._edges[0])
        lines = [
            f"{Op(self.program, a)} -> {Op(self.program, b)}" for a, b in zip(*(side[:20] for side in self._edges))
        ]
        return report(f"Ordering: {counted(count, 'edge')} between instructions with side effects", lines, count)


def ordering(program: Program) -> Ordering:
    """Find which transfers, and other HLO instructions with side effects, must wait for which.

    >>> import tfcompkit as tk
    >>> b = tk.HloBuilder()
    >>> sent = b.send(b.parameter("f32[4]"), channel=1, name="out")
    >>> data, token = b.recv_with_token("f32[4]", sent, channel=2, name="back")
    >>> tk.ordering(b.build(data))
    Ordering: 1 edge between instructions with side effects
      out -> back_start
    """
    return Ordering(checked_hlo(program))
