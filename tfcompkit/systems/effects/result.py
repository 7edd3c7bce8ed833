"""The result of side-effect analysis, in the user's terms."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from tfcompkit.explain.marks import Marks
from tfcompkit.explain.result import Finding, Lazy, Result, Thing
from tfcompkit.explain.stages import Stages
from tfcompkit.explain.unknown_ops import unknown_op_warnings
from tfcompkit.explain.why import Hazard, Why, counted
from tfcompkit.ir import lookup, queries
from tfcompkit.ir.arrays import Ints, where
from tfcompkit.ir.errors import printable
from tfcompkit.ir.graph import Edges
from tfcompkit.ir.op_types import FETCH, FUNCTION, GRAPH, YIELD
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op, Value, op_at
from tfcompkit.systems.effects import hazards, why
from tfcompkit.systems.effects.accesses import UNKNOWN, accesses, side_effect_at
from tfcompkit.systems.effects.blind_spots import may_hide_an_access, seen
from tfcompkit.systems.effects.declared import READ, WRITE
from tfcompkit.systems.effects.resources import Access, accesses_of, all_side_effects, described, resource_name
from tfcompkit.systems.effects.rule import effect_edges
from tfcompkit.systems.effects.stages import effect_stages


class Edge(NamedTuple):
    """`after` must wait for `before`. `conflict` is such as "read after write"."""

    before: Op
    after: Op
    resource: str
    conflict: str

    def __repr__(self) -> str:
        return printable(f"{self.before} -> {self.after}: {self.conflict} on {self.resource}")


class Effects(Result):
    """Which ops must keep their order because of what they read and write.

    An island of one op counts as that op, here as in the pictures. Only `unabridged` keeps the two apart.
    """

    name = "effects"
    label = "Ordering"
    dialects = ("tf",)
    landmark = "effects"
    of_unknown_op = "it is taken to write every resource"
    rows_key = "edges"
    _is_tensorflows = False

    def __init__(self, program: Program) -> None:
        super().__init__(seen(queries.checked(program), as_tensorflow=self._is_tensorflows))
        self._edges = effect_edges(self.program)

    @cached_property
    def as_tensorflow(self) -> "Effects":
        """What TensorFlow 2.22 concludes. Where that may differ, `warnings` says so."""
        return TensorFlowsEffects(self.program)

    def _ops(self, nodes: Ints) -> list[Op]:
        return [Op(self.program, op) for op in self.program.structure.wrapped[nodes].tolist()]

    def _node(self, op: object) -> int:
        return self.program.structure.node(lookup.op_row(self.program, op))

    @cached_property
    def _visible(self) -> Ints:
        structure = self.program.structure
        before, after, _, _ = self._edges
        is_graph_to_itself = structure.is_a(GRAPH)[after] & (before == after)
        return where(~structure.is_a(FETCH, YIELD)[after] & ~is_graph_to_itself)

    def _edge(self, number: int) -> Edge:
        program = self.program
        earlier = side_effect_at(program, self._edges.earlier_access[number])
        later = side_effect_at(program, self._edges.later_access[number])
        resource = earlier.resource if later.resource == UNKNOWN else later.resource
        conflict = " after ".join("read" if effect.kinds == READ else "write" for effect in (later, earlier))
        before = op_at(program, self._edges.before[number])
        after = op_at(program, self._edges.after[number])
        return Edge(before, after, resource_name(program, resource), conflict)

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
        structure = self.program.structure
        spans = accesses(self.program).total
        last = (spans.hi > spans.lo) & structure.is_a(FUNCTION)[structure.parent]
        last[self._edges.before] = False
        if function is not None:
            last &= structure.parent == lookup.op_row(self.program, function)
        return self._ops(where(last))

    def accesses(self, op: object) -> list[Access]:
        """What an op reads and writes, with all that its regions and callees do."""
        return accesses_of(self.program, self._node(op))

    def ordered(self, first: object, second: object) -> bool:
        """Whether one must finish before the other starts, by any chain of effect, data and control edges. The chain
        may cross between devices where a Send meets its Recv, or a collective its partners."""
        nodes = self._node(first), self._node(second)
        return bool(why.path_between(self.program, *nodes) or why.path_by_a_meeting(self.program, *nodes))

    def explain(self, *things: Thing) -> Why:
        """Why two ops are ordered, or are not. Given one op: what it waits for. Given an argument: its accesses."""
        if len(things) == 2:
            found = why.about_pair(self.program, self._node(things[0]), self._node(things[1]))
            if self._is_lost(*things):
                return replace(found, summary=f"{found.summary} TensorFlow 2.22 overlooks this order.")
            return found
        if isinstance(things[0], Value):
            return why.about_handle(self.program, things[0])
        return why.about_op(self.program, self._node(things[0]))

    def _is_lost(self, first: Thing, second: Thing) -> bool:
        may_be = may_hide_an_access(self.program) or any(hazard.kind == "hidden_transfer" for hazard in self.warnings)
        return may_be and self.ordered(first, second) and not self.as_tensorflow.ordered(first, second)

    def explains(self, things: Sequence[Thing]) -> bool:
        if len(things) == 1 and isinstance(things[0], Value):
            return bool(self.program.structure.is_resource[things[0].index])
        return all(isinstance(thing, Op) for thing in things)

    def stages(self) -> Stages:
        """The analysis op by op, with its table of each resource's last writer and the readers since."""
        return effect_stages(self.program)

    @cached_property
    def warnings(self) -> list[Hazard]:
        """The places where TensorFlow's answer leaves out an order, or rests on an oddity."""
        program = seen(self.program, as_tensorflow=True) if may_hide_an_access(self.program) else self.program
        found = [hazard._replace(op=Op(self.program, hazard.op.index)) for hazard in hazards.find(program)]
        return unknown_op_warnings(self.program, self.of_unknown_op) + found

    def unabridged(self) -> dict[Op, list[Op]]:
        """Each op's predecessors in TensorFlow's form, with islands and yields as ops of their own."""
        table: dict[Op, list[Op]] = {}
        for before, after in zip(self._edges.before.tolist(), self._edges.after.tolist()):
            table.setdefault(Op(self.program, after), []).append(Op(self.program, before))
        return table

    @cached_property
    def findings(self) -> Sequence[Finding]:
        def finding(number: int) -> Finding:
            edge = self._edge(number)
            row = {
                "function": str(edge.after.function),
                "before": edge.before.name,
                "after": edge.after.name,
                "resource": edge.resource,
                "conflict": edge.conflict,
            }
            return Finding(repr(edge), [edge.before, edge.after], row)

        return Lazy(self._visible, finding)

    @property
    def heading(self) -> str:
        return counted(len(self.findings), "edge")

    def reported(self) -> Sequence[Finding]:
        """An edge is nothing to report."""
        return []

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"sinks": [op.name for op in self.sinks()]}

    def leads(self) -> Sequence[Finding]:
        def lead(number: int) -> Finding:
            before, after, resource, conflict = self._edge(number)
            return Finding(f"{before} \u2192 {after}: {conflict} on {resource}", [before, after])

        return Lazy(self._visible, lead)

    def marks(self) -> Marks:
        wrapped = self.program.structure.wrapped
        before = wrapped[self._edges.before[self._visible]]
        after = wrapped[self._edges.after[self._visible]]
        return Marks(edges={"effect": Edges(before, after)})

    def note(self, op: Op) -> str:
        effects = all_side_effects(self.program, self._node(op)) if self.program.graph.is_node[op.index] else []
        if not effects:
            return ""
        if len(effects) == 1 or effects[0].resource == UNKNOWN:
            return described(self.program, effects[0]).replace("device ordinal", "ordinal").removeprefix("allocates ")
        if writes := sum(1 for effect in effects if effect.kinds & WRITE):
            return f"may write {counted(writes, 'resource')}"
        return f"reads {sum(1 for effect in effects if effect.kinds & READ)} resources"


class TensorFlowsEffects(Effects):
    _is_tensorflows = True


def effects(program: Program, *, as_tensorflow: bool = False) -> Effects:
    """Run TensorFlow's side-effect analysis.

    Two ops need an edge if they access the same resource and at least one of them writes it. An op that says nothing
    about its effects is taken to write every resource. An effect that TensorFlow overlooks is counted too, and
    `warnings` says where; with `as_tensorflow`, the answer is TensorFlow's own.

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
    return TensorFlowsEffects(program) if as_tensorflow else Effects(program)
