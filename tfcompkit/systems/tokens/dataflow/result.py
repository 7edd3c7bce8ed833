"""The results of dataflow and of points-to."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

from tfcompkit.explain.marks import Marks
from tfcompkit.explain.result import Finding, Lazy, Thing
from tfcompkit.explain.unknown_ops import unknown_op_warnings
from tfcompkit.explain.why import Hazard, Why, counted, listed
from tfcompkit.ir.arrays import where
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo.program import Position
from tfcompkit.ir.hlo.shapes import path_text
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.tokens.dataflow import rule, why
from tfcompkit.systems.tokens.dataflow.flows import DATAFLOW, POINTS_TO, XLAS_DATAFLOW, Flows, Rules
from tfcompkit.systems.tokens.hlo_result import HloResult

MOST_MARKED = 200  # aliases of a selection
MOST_LISTED = 24  # positions of a selected tuple


class Contents(HloResult):
    """What each position can hold. Give one as "s{0,1}" or a `Position`; an instruction stands for its `{}`."""

    noun: ClassVar[str]
    rows_key = "positions"
    may_refuse = True

    def __init__(self, program: Program, rules: Rules, ssa: bool = False) -> None:
        super().__init__(program)
        self._flows = Flows(program, rules)
        self._positions = self._flows.positions
        self._defines = self._flows.defines
        self._held = rule.flood(self._flows, self._defines)
        if ssa and self._flows.merges.any():
            self._defines = self._defines | rule.needed_phis(self._flows, self._held)
            self._held = rule.flood(self._flows, self._defines)

    @property
    def count(self) -> int:
        """How many there are, as XLA counts."""
        return int(self._defines.sum())

    def _number(self, position: object) -> int:
        return self._positions.number(self.original.position(position))

    def _sources(self, number: int) -> list[Position]:
        return self._positions.views(self._held.values_at(number))

    def positions(self, op: object) -> list[Position]:
        """All positions of an instruction, depth first."""
        return self._positions.views(self._positions.all_of(self.thing(op).index))

    def defines(self, position: object) -> bool:
        return bool(self._defines[self._number(position)])

    def sources(self, position: object) -> list[Position]:
        """The positions that define what this one can hold."""
        return self._sources(self._number(position))

    def aliases(self, position: object) -> list[Position]:
        """The other positions that can hold something that this one can."""
        return self._positions.views(self._held.aliases(self._number(position)))

    @cached_property
    def findings(self) -> Sequence[Finding]:
        """One for each position that defines nothing."""

        def finding(number: int) -> Finding:
            position = self._positions.view(number)
            sources = self._sources(number)
            row = {"position": position.name, "shape": position.shape, "sources": [source.name for source in sources]}
            return Finding(f"{position} holds {listed(sources) or 'nothing'}", [position], row)

        return Lazy(where(~self._defines), finding)

    @property
    def heading(self) -> str:
        return f"{counted(self.count, self.noun)} at {counted(self._positions.count, 'position')}"

    def reported(self) -> Sequence[Finding]:
        return []

    def to_dict(self) -> dict[str, Any]:
        return {"count": self.count, "live_out": [], "phis": [], **super().to_dict()}

    def thing(self, reference: object) -> Position:
        return self.original.position(reference)

    def why(self, position: object, source: object = None) -> Why:
        """Why a position can hold what `source` holds, or why it cannot. By default: where its contents come from."""
        return super().why(position, source)

    def explain(self, *things: Thing) -> Why:
        record = why.Record(self._flows, self._defines, self._held, self.noun)
        return why.explain(record, *map(self._number, things))

    def explains(self, things: Sequence[Thing]) -> bool:
        """Two whole instructions that share nothing were most likely selected to ask about their order."""
        if len(things) == 2 and super().explains(things):
            return bool(set(self.sources(things[0])) & set(self.sources(things[1])))
        return self._are_instructions(things)

    def marks(self) -> Marks:
        return Marks()

    def figures(self) -> dict[str, str]:
        return {f"{self.noun}s": f"{self.count:,}"}

    def related(self, things: Sequence[Thing]) -> dict[str, list[Position]]:
        if len(things) != 1 or not self._are_instructions(things):
            return {}
        number = self._number(things[0])
        sources = self._held.values_at(number)[:MOST_MARKED]
        aliases = set(self._held.aliases(number)[:MOST_MARKED]) - set(sources)
        return {"source": self._positions.views(sources), "alias": self._positions.views(aliases)}

    def details(self, things: Sequence[Thing]) -> list[Finding]:
        """The aliases, and for a tuple its positions, also the nested ones that have no port."""
        if len(things) != 1 or not self._are_instructions(things):
            return []
        found = []
        if aliases := self._held.aliases(self._number(things[0]))[:MOST_MARKED]:
            found.append(Finding(f"Its aliases: {listed(self._positions.views(aliases))}", things))
        if not isinstance(things[0], Position):
            found += map(self._element, self._positions.all_of(things[0].index)[1 : MOST_LISTED + 1])
        return found

    def _element(self, number: int) -> Finding:
        position = self._positions.view(number)
        path = path_text(position.path)
        if self._defines[number]:
            return Finding(f"{path} defines a {self.noun}", [position])
        return Finding(f"{path} from {listed(self._sources(number), 2) or 'nothing'}", [position])


class Dataflow(Contents):
    """The values of a module, followed through calls, loops and conditionals."""

    name = "dataflow"
    title = "Dataflow"
    label = "Values"
    noun = "value"

    def __init__(self, program: Program, ssa: bool = False, as_tensorflow: bool = False) -> None:
        super().__init__(program, XLAS_DATAFLOW if as_tensorflow else DATAFLOW, ssa)

    @property
    def values(self) -> list[Position]:
        """Each value, as the position that defines it."""
        return self._positions.views(where(self._defines).tolist())

    @property
    def phis(self) -> list[Position]:
        return self._positions.views(where(self._defines & self._flows.merges).tolist())

    @property
    def live_out(self) -> list[Position]:
        """The values that the entry's root can hold."""
        roots = [hlo.root(self.original, entry) for entry in hlo.entries(self.original)]
        results = [position for root in roots for position in self._positions.all_of(root)]
        return self._positions.views(value for position in results for value in self._held.values_at(position))

    @cached_property
    def warnings(self) -> list[Hazard]:
        found = unknown_op_warnings(self.original, self.of_unknown_op)
        for op in self.original.find("conditional"):
            for branch, times in Counter(hlo.callees(self.original, op.index)).items():
                if times > 1:
                    message = (
                        f"{op} names {Op(self.original, branch)} for two branches. "
                        "XLA's own analysis will follow only the first operand, and may miss a value"
                    )
                    found.append(Hazard("shared branch", op, message))
        return found

    def to_dict(self) -> dict[str, Any]:
        live_out = [value.name for value in self.live_out]
        return super().to_dict() | {"live_out": live_out, "phis": [phi.name for phi in self.phis]}


class PointsTo(Contents):
    """The logical buffers of each computation. Every position points to exactly one."""

    name = "buffers"
    title = "Points-to"
    label = "Buffers"
    noun = "buffer"
    in_report = False

    def __init__(self, program: Program) -> None:
        super().__init__(program, POINTS_TO)

    @property
    def count(self) -> int:
        """As XLA counts: it also makes an unused buffer at each position of an opt-barrier or async-done."""
        ops = hlo.rows_of(self.original, "opt-barrier", "async-done").tolist()
        return super().count + sum(len(self._positions.all_of(op)) for op in ops)

    @property
    def buffers(self) -> list[Position]:
        """Each buffer in use, as the position that defines it."""
        return self._positions.views(where(self._defines).tolist())


def dataflow(program: Program, *, ssa: bool = False, as_tensorflow: bool = False) -> Dataflow:
    """Find the values of an HLO module, and which of them each position can hold.

    With `ssa`, where a loop or conditional merges several values they become one new value, a phi. Where a
    conditional names one computation twice, XLA follows only the first operand; with `as_tensorflow`, so does this.

    >>> import tfcompkit as tk
    >>> b = tk.HloBuilder()
    >>> flow = tk.dataflow(b.build(b.recv("f32[4]", channel=1, name="data")))
    >>> flow
    Dataflow: 7 values at 9 positions
      data_done{0} holds data_start{0}
      data{} holds data_start{0}
    >>> flow.aliases("data")
    [data_start{0}, data_done{0}]
    """
    return Dataflow(program, ssa, as_tensorflow)


def points_to(program: Program) -> PointsTo:
    """Find the logical buffers of an HLO module. Unlike `dataflow`, this does not look into or out of a computation.

    >>> import tfcompkit as tk
    >>> b = tk.HloBuilder()
    >>> tk.points_to(b.build(b.send(b.parameter("f32[4]", name="x"), channel=1)))
    Points-to: 6 buffers at 7 positions
      send_start{0} holds x{}
    """
    return PointsTo(program)
