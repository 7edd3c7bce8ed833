"""The order that the instructions with side effects must keep."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from tfcompkit.explain.marks import Marks
from tfcompkit.explain.result import Finding, Lazy, Thing
from tfcompkit.explain.why import Why, counted
from tfcompkit.ir.arrays import ints
from tfcompkit.ir.graph import Edges
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.tokens.hlo_result import HloResult
from tfcompkit.systems.tokens.ordering import rule, why
from tfcompkit.systems.tokens.side_effects import has_side_effect


class Edge(NamedTuple):
    before: Op
    after: Op

    def __repr__(self) -> str:
        return f"{self.before} -> {self.after}"


class Ordering(HloResult):
    """Which transfers, and other instructions with side effects, wait for which."""

    name = "ordering"
    title = "Ordering"
    rows_key = "edges"

    @cached_property
    def _edges(self) -> Edges:
        return rule.effect_edges(self.original)

    def _edge(self, number: int) -> Edge:
        return Edge(*(Op(self.original, int(side[number])) for side in self._edges))

    @property
    def edges(self) -> list[Edge]:
        """Each with the nearest ones that it waits for. A done's wait for its own start is left out."""
        return [self._edge(number) for number in range(len(self._edges.before))]

    def ordered(self, first: object, second: object) -> bool:
        """Whether one of the two must wait for the other. Inside a call or a loop, the call or loop stands for it."""
        peers = rule.peers(self.original, self.thing(first).index, self.thing(second).index)
        return bool(peers and rule.path_between(self.original, *peers))

    @cached_property
    def findings(self) -> Sequence[Finding]:
        def finding(number: int) -> Finding:
            edge = self._edge(number)
            return Finding(repr(edge), edge, {"before": edge.before.name, "after": edge.after.name})

        return Lazy(ints(range(len(self._edges.before))), finding)

    @property
    def heading(self) -> str:
        return f"{counted(len(self.findings), 'edge')} between instructions with side effects"

    def explains(self, things: Sequence[Thing]) -> bool:
        return super().explains(things) and (len(things) == 2 or has_side_effect(self.original)[things[0].index])

    def explain(self, *things: Thing) -> Why:
        ops = [Op(self.original, thing.index) for thing in things]
        return why.explain_pair(*ops) if len(ops) == 2 else why.explain_one(ops[0], self._edges)

    def marks(self) -> Marks:
        return Marks(edges={"order": self._edges})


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
    return Ordering(program)
