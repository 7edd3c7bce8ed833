"""Dataflow and points-to: which values, or buffers, each position of an HLO module can hold."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from tfcompkit.explain.why import Hazard, Shown, Why, counted, listed, report
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo.program import HloProgram, Position, checked_hlo
from tfcompkit.ir.kernel import Flags, flattened, grouped, ints, where
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.tokens import dataflow_why
from tfcompkit.systems.tokens.flows import DATAFLOW, POINTS_TO, XLAS_DATAFLOW, Flows, Rules, is_first_naming, numbered
from tfcompkit.systems.tokens.spread import Holdings, drop_idle_phis, spread

SHOWN = 16


def needed_phis(flows: Flows, plain: Holdings) -> Flags:
    """Every position at which control flow merges starts as a phi. Those that could only ever be one value go."""
    count, phis = len(flows.defines), where(flows.merges)
    held = spread(flows.defines | flows.merges, flows.source, flows.target)
    into = flows.merges[flows.target]
    by_position = grouped(ints(held.position), count, ints(held.value))
    values, _ = flattened(by_position, flows.source[into])
    takers = np.repeat(flows.target[into], (by_position.hi - by_position.lo)[flows.source[into]])
    stands_for, last = ints(np.arange(count)), plain.latest[phis]
    is_single = (last >= 0) & (plain.earlier[last] < 0)
    stands_for[phis[is_single]] = plain.value[last[is_single]]
    return flows.merges & (drop_idle_phis(phis, grouped(takers, count, values), stands_for) == np.arange(count))


class Contents(Shown):
    """What each position can hold. Give one as "s{0,1}" or a `Position`; an instruction stands for its `{}`."""

    _title, _noun, _lens = "Dataflow", "value", "dataflow"

    def __init__(self, program: HloProgram, rules: Rules) -> None:
        self.program, self._flows = program, Flows(program, rules)
        self._positions, self._defines = self._flows.positions, self._flows.defines
        self._held = spread(self._defines, self._flows.source, self._flows.target)

    @property
    def count(self) -> int:
        """How many there are, as XLA counts."""
        return int(self._defines.sum())

    def _number(self, position: object) -> int:
        return self._positions.number(self.program.position(position))

    def _views(self, numbers: object) -> list[Position]:
        return [*map(self._positions.view, np.unique(ints(numbers)).tolist())]  # type: ignore[arg-type]

    def _holdings(self, position: int) -> Iterator[int]:
        holding = int(self._held.latest[position])
        while holding >= 0:
            yield holding
            holding = int(self._held.earlier[holding])

    def _values(self, position: int) -> list[int]:
        return self._held.value[[*self._holdings(position)]].tolist()[::-1]

    def _sharing(self, position: int) -> list[int]:
        holders = np.unique(self._held.position[np.isin(self._held.value, self._values(position))])
        return holders[holders != position].tolist()

    def positions(self, op: object) -> list[Position]:
        """All positions of an instruction, depth first."""
        return self._views(self._positions.all_of(self.program.position(op).index))

    def defines(self, position: object) -> bool:
        return bool(self._defines[self._number(position)])

    def sources(self, position: object) -> list[Position]:
        """The positions that define what this one can hold."""
        return self._views(self._values(self._number(position)))

    def aliases(self, position: object) -> list[Position]:
        """The other positions that can hold something that this one can."""
        return self._views(self._sharing(self._number(position)))

    def why(self, position: object, source: object = None) -> Why:
        """Why a position can hold what `source` holds, or why it cannot. By default: where its contents come from."""
        return dataflow_why.explain(self, self._number(position), None if source is None else self._number(source))

    def _forwarding(self, most: int | None = None) -> Iterator[tuple[Position, list[Position]]]:
        for position in where(~self._defines)[:most].tolist():
            yield self._positions.view(position), self._views(self._values(position))

    def rows(self) -> list[dict[str, Any]]:
        """One dict per position that defines nothing, as `pandas.DataFrame` takes them."""
        return [
            {"position": position.name, "shape": position.shape, "sources": [source.name for source in sources]}
            for position, sources in self._forwarding()
        ]

    def __repr__(self) -> str:
        lines = [f"{position} holds {listed(sources) or 'nothing'}" for position, sources in self._forwarding(SHOWN)]
        heading = f"{self._title}: {counted(self.count, self._noun)} at {counted(self._positions.count, 'position')}"
        return report(heading, lines, int((~self._defines).sum()))


class Dataflow(Contents):
    """The values of a module, followed through calls, loops and conditionals."""

    def __init__(self, program: HloProgram, ssa: bool, as_tensorflow: bool) -> None:
        super().__init__(program, XLAS_DATAFLOW if as_tensorflow else DATAFLOW)
        self._is_phi = needed_phis(self._flows, self._held) if ssa else np.zeros(len(self._defines), bool)
        if self._is_phi.any():
            self._defines = self._defines | self._is_phi
            self._held = spread(self._defines, self._flows.source, self._flows.target)

    @property
    def values(self) -> list[Position]:
        """Each value, as the position that defines it."""
        return self._views(where(self._defines))

    @property
    def phis(self) -> list[Position]:
        return self._views(where(self._is_phi))

    @property
    def live_out(self) -> list[Position]:
        """The values that the entry's root can hold."""
        roots = hlo.roots(self.program, ints(hlo.entries(self.program))).tolist()
        return self._views(
            [v for op in roots for position in self._positions.all_of(op) for v in self._values(position)]
        )

    @cached_property
    def warnings(self) -> list[Hazard]:
        program = self.program
        branches, callers, _ = numbered(program.graph.callees, hlo.rows_of(program, "conditional"))
        again = ~is_first_naming(callers, branches)
        message = (
            "{} names {} for two branches. XLA's own analysis will follow only the first operand, and may miss a value"
        )
        pairs = dict.fromkeys(
            (Op(program, op), Op(program, branch)) for op, branch in zip(callers[again], branches[again])
        )
        return [Hazard("shared branch", op, message.format(op, branch)) for op, branch in pairs]


class PointsTo(Contents):
    """The logical buffers of each computation. Every position points to exactly one."""

    _title, _noun, _lens = "Points-to", "buffer", "buffers"

    @property
    def count(self) -> int:
        """As XLA counts: it also makes an unused buffer at each position of an opt-barrier or async-done."""
        ops, start = hlo.rows_of(self.program, "opt-barrier", "async-done"), self._positions.start
        return super().count + int((start[ops + 1] - start[ops]).sum())

    @property
    def buffers(self) -> list[Position]:
        """Each buffer in use, as the position that defines it."""
        return self._views(where(self._defines))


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
    return Dataflow(checked_hlo(program), ssa, as_tensorflow)


def points_to(program: Program) -> PointsTo:
    """Find the logical buffers of an HLO module. Unlike `dataflow`, this does not look into or out of a computation.

    >>> import tfcompkit as tk
    >>> b = tk.HloBuilder()
    >>> tk.points_to(b.build(b.send(b.parameter("f32[4]", name="x"), channel=1)))
    Points-to: 6 buffers at 7 positions
      send_start{0} holds x{}
    """
    return PointsTo(checked_hlo(program), POINTS_TO)
