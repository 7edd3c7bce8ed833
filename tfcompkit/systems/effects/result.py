"""The result of side-effect analysis, in the user's terms."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from tfcompkit.explain.stages import Stages
from tfcompkit.explain.unknown_ops import qualified, unknown_op_warnings
from tfcompkit.explain.why import Hazard, Shown, Why, counted, report
from tfcompkit.ir import lookup, queries
from tfcompkit.ir.errors import printable
from tfcompkit.ir.kernel import Ints, where
from tfcompkit.ir.op_types import FETCH, FUNCTION, GRAPH, YIELD
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op, Value, thing_at
from tfcompkit.systems.effects import hazards
from tfcompkit.systems.effects import why as effects_why
from tfcompkit.systems.effects.accesses import accesses
from tfcompkit.systems.effects.resources import Access, accesses_of, resource_name
from tfcompkit.systems.effects.rule import access_log, effect_edges
from tfcompkit.systems.effects.stages import effect_stages


class Edge(NamedTuple):
    """`after` must wait for `before`. `conflict` is such as "read after write"."""

    before: Op
    after: Op
    resource: str
    conflict: str

    def __repr__(self) -> str:
        return printable(f"{self.before} -> {self.after}: {self.conflict} on {self.resource}")


class Effects(Shown):
    """Which ops must keep their order because of what they read and write.

    An island of one op counts as that op, here as in the pictures. Only `unabridged` keeps the two apart.
    """

    def __init__(self, program: Program) -> None:
        self.program, self._edges = program, effect_edges(program)

    def _ops(self, nodes: Ints) -> list[Op]:
        return [Op(self.program, op) for op in self.program.structure.wrapped[nodes].tolist()]

    def _node(self, op: object) -> int:
        return self.program.structure.node(lookup.op_row(self.program, op))

    @cached_property
    def _visible(self) -> Ints:
        structure, (before, after, *_) = self.program.structure, self._edges
        return where(~structure.is_a(FETCH, YIELD)[after] & ~(structure.is_a(GRAPH)[after] & (before == after)))

    def _edge(self, number: int) -> Edge:
        log, (before, after, earlier, later) = access_log(self.program), (column[number] for column in self._edges)
        conflict = " after ".join("write" if log.writes[access] else "read" for access in (later, earlier))
        first, second = self._ops(np.array([before, after]))
        return Edge(
            first, second, resource_name(self.program, int(log.resource[later] or log.resource[earlier])), conflict
        )

    @property
    def edges(self) -> list[Edge]:
        """The direct edges. As in TensorFlow, some of them follow from others.

        Those into a fetch or a yield, which waits for all that comes before it, are left out, and so is one
        from a whole graph to itself. `predecessors` has them.
        """
        return [self._edge(number) for number in self._visible.tolist()]

    def predecessors(self, op: object) -> list[Op]:
        """The ops that this one directly waits for."""
        return self._ops(self._edges.before[self._edges.after == self._node(op)])

    def successors(self, op: object) -> list[Op]:
        """The ops that directly wait for this one."""
        return self._ops(self._edges.after[self._edges.before == self._node(op)])

    def sinks(self, function: object = None) -> list[Op]:
        """The ops directly in a function (by default, in any) that have an effect which no later op waits for."""
        structure, sets = self.program.structure, accesses(self.program).sets.claims
        last = (sets.hi > sets.lo) & structure.is_a(FUNCTION)[structure.parent]
        last[self._edges.before] = False
        if function is not None:
            last &= structure.parent == lookup.op_row(self.program, function)
        return self._ops(where(last))

    def accesses(self, op: object) -> list[Access]:
        """What an op reads and writes, with all that its regions and callees do."""
        return accesses_of(self.program, self._node(op))

    def ordered(self, first: object, second: object) -> bool:
        """Whether one must finish before the other starts, by any chain of effect, data and control edges."""
        return bool(effects_why.path_between(self.program, self._node(first), self._node(second)))

    def why(self, first: object, second: object = None) -> Why:
        """Why two ops are ordered, or are not. Given one op: what it waits for. Given an argument: its accesses."""
        if second is None:
            thing = thing_at(self.program, lookup.node_number(self.program, first, self.program.graph.entry))
            if isinstance(thing, Value):
                return qualified(effects_why.about_handle(self.program, thing))
            return qualified(effects_why.about_op(self.program, self._node(thing)))
        return qualified(effects_why.about_pair(self.program, self._node(first), self._node(second)))

    def stages(self) -> Stages:
        """The analysis op by op, with its table of each resource's last writer and the readers since."""
        return effect_stages(self.program)

    @cached_property
    def warnings(self) -> list[Hazard]:
        """The places where TensorFlow's answer, which this is, leaves out an order or rests on an oddity."""
        return unknown_op_warnings(self.program, "it is taken to write every resource") + hazards.find(self.program)

    def unabridged(self) -> dict[Op, list[Op]]:
        """Each op's predecessors exactly as TensorFlow lists them, with islands and yields as ops of their own."""
        table: dict[Op, list[Op]] = {}
        for before, after in zip(self._edges.before.tolist(), self._edges.after.tolist()):
            table.setdefault(Op(self.program, after), []).append(Op(self.program, before))
        return table

    def rows(self) -> list[dict[str, object]]:
        """One dict per edge, as `pandas.DataFrame` takes them."""
        return [
            {"function": str(edge.after.function), "before": edge.before.name, "after": edge.after.name}
            | {"resource": edge.resource, "conflict": edge.conflict}
            for edge in self.edges
        ]

    def __repr__(self) -> str:
        lines, total = [repr(self._edge(number)) for number in self._visible[:20].tolist()], len(self._visible)
        return report(f"Effects: {counted(total, 'edge')}", lines, total, self.warnings[:5])


def effects(program: Program) -> Effects:
    """Run TensorFlow's side-effect analysis.

    Two ops need an edge if they access the same resource and at least one of them writes it. An op that says nothing
    about its effects is taken to write every resource.

    >>> import tfcompkit as tk
    >>> g = tk.Builder()
    >>> batch = g.arg("batch")
    >>> first = g.EnqueueTPUEmbeddingBatch(batch, "train", device_ordinal=0, name="first")
    >>> second = g.EnqueueTPUEmbeddingBatch(batch, "train", device_ordinal=0, name="second")
    >>> program = g.build(form="flat")
    >>> tk.effects(program).why(first, second).summary
    'second waits for first: both write TPUEmbedding (device ordinal 0).'
    >>> tk.effects(program.with_attr(second, device_ordinal=1)).ordered(first, second)
    False
    """
    return Effects(queries.checked(program))
