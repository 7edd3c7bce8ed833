"""The result of pruning."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from tfcompkit.explain.marks import Marks
from tfcompkit.explain.result import PRINTED, Finding, Lazy, Result, Thing, only
from tfcompkit.explain.stages import Stages
from tfcompkit.explain.unknown_ops import unknown_op_warnings, unknown_ops
from tfcompkit.explain.why import Hazard, Why, counted
from tfcompkit.ir import edits, lookup, queries
from tfcompkit.ir.arrays import Flags, Ints, take, where
from tfcompkit.ir.errors import InputError, one_of
from tfcompkit.ir.graph import Edges
from tfcompkit.ir.op_types import FUNCTION, GRAPH, ISLAND
from tfcompkit.ir.program import Program
from tfcompkit.ir.traversal import reach
from tfcompkit.ir.views import Op
from tfcompkit.systems.pruning import dead_code, rule, why
from tfcompkit.systems.pruning.rule import PRUNED

METHODS = ("auto", "graph", "unused")


class Pruning(Result):
    """Which ops stay. `original` is the program that was given, and `program` is what is left of it."""

    name = "prune"
    title = "Pruning"
    dialects = ("tf",)
    landmark = "effects"
    rows_key = "ops"

    def __init__(self, program: Program, preserve: Iterable[str] = (), method: str = "auto") -> None:
        super().__init__(program)
        self._record = self._walked(preserve, method)
        self._is_kept = self._record.walk.needed_by != PRUNED

    def _walked(self, preserve: Iterable[str], method: str) -> why.Record:
        program, structure = self.original, self.original.structure
        has_graph = np.zeros(len(structure), bool)
        has_graph[structure.function[structure.is_a(GRAPH)]] = True
        in_graph = (
            take(has_graph, structure.function) if method == "auto" else np.full(len(structure), method == "graph")
        )
        must_stay = queries.facts_mask(program, lambda facts: facts.must_execute)
        named = where(structure.is_a(*(name if "." in name else edits.known_type(program, name) for name in preserve)))
        must_stay[named[structure.is_a(ISLAND)[named] | ~structure.is_a(GRAPH)[structure.parent[named]]]] = True
        is_optional = rule.optional_nodes(program, must_stay) & in_graph
        for function in where(has_graph).tolist():
            if rule.is_exempt(program, function):
                is_optional[structure.first[function] : function] = False
        if not in_graph[structure.is_a(FUNCTION)].all():
            is_optional |= rule.optional_ops(program, must_stay) & ~in_graph
        walk = rule.prune(structure.children, rule.inputs_of(program, in_graph), is_optional)
        return why.Record(program, walk, in_graph, is_optional, must_stay)

    @cached_property
    def program(self) -> Program:
        return edits.keeping(self.original, self._is_kept)

    def _nodes(self, wanted: Flags) -> Ints:
        return where(wanted & self.original.graph.is_node)

    @property
    def kept(self) -> list[Op]:
        return [Op(self.original, op) for op in self._nodes(self._is_kept).tolist()]

    @property
    def pruned(self) -> list[Op]:
        return [Op(self.original, op) for op in self._nodes(~self._is_kept).tolist()]

    def keeps(self, op: object) -> bool:
        return bool(self._is_kept[lookup.op_row(self.original, op)])

    @cached_property
    def findings(self) -> Sequence[Finding]:
        def pruned(row: int) -> Finding:
            op = Op(self.original, row)
            return Finding(f"{op} ({op.type})", [op])

        return Lazy(self._nodes(~self._is_kept), pruned)

    @property
    def heading(self) -> str:
        return f"{len(self.findings):,} of {counted(len(self.original.graph.nodes), 'op')} pruned"

    @cached_property
    def warnings(self) -> list[Hazard]:
        """The ops of unknown type whose facts could change the answer."""
        dropped = unknown_op_warnings(self.original, "it is taken to lack MustExecute, and is pruned", ~self._is_kept)
        kept = unknown_op_warnings(self.original, "it is taken to have effects, and is kept", ~self._record.in_graph)
        return dropped + kept

    def rows(self) -> list[dict[str, object]]:
        """One dict per op, as `pandas.DataFrame` takes them."""
        return [
            {
                "function": str(op.function),
                "op": op.name,
                "type": op.type,
                "kept": bool(self._is_kept[op.index]),
                "method": "graph" if self._record.in_graph[op.index] else "unused",
            }
            for op in self.original.ops
        ]

    def reported(self) -> Sequence[Finding]:
        """Those that write come first, since losing one of them is the surprise."""
        ops = sorted(self.pruned, key=lambda op: not any(effect.kind == "write" for effect in op.facts.effects or ()))
        return [Finding(self.why(op).summary if place < PRINTED else op.name, [op]) for place, op in enumerate(ops)]

    def thing(self, reference: object) -> Op:
        return self.original[reference]

    def explains(self, things: Sequence[Thing]) -> bool:
        return len(things) == 1 and type(things[0]) is Op

    def explain(self, *things: Thing) -> Why:
        return why.explain(self._record, only(things).index)

    def rests_on(self, things: Sequence[Thing]) -> Sequence[Op]:
        """The pruned ops of unknown type that need this one, and so would keep it if they had MustExecute."""
        row = only(things).index
        graph, structure = self.original.graph, self.original.structure
        suspects = unknown_ops(self.original) & ~self._is_kept
        if self._is_kept[row] or not suspects.any():
            return []
        users = Edges(graph.uses.before, structure.nodes[graph.uses.after]).successors(graph.size)
        downstream = structure.wrapped[reach(structure.node(row), users)[1]]
        return [Op(self.original, op) for op in downstream.tolist() if suspects[op]]

    def stages(self) -> Stages:
        """The walk op by op, with its worklist."""
        return why.stages(self._record)

    def marks(self) -> Marks:
        must_execute = queries.facts_mask(self.original, lambda facts: facts.must_execute)
        return Marks({"pruned": ~self._is_kept, "must-execute": must_execute})


class DeadCode(Pruning):
    """The same for HLO, where XLA calls it dead-code elimination."""

    dialects = ("hlo",)
    landmark = ""

    def _walked(self, preserve: Iterable[str], method: str) -> why.Record:
        self._anchors = dead_code.anchors(self.original, preserve)
        return dead_code.walk(self.original, self._anchors)

    @cached_property
    def warnings(self) -> list[Hazard]:
        return unknown_op_warnings(self.original, "it is taken to have a side effect, and is kept")

    def explains(self, things: Sequence[Thing]) -> bool:
        return super().explains(things) and bool(self.original.graph.is_node[things[0].index])

    def explain(self, *things: Thing) -> Why:
        return dead_code.explain(self.original, only(things).index, self._record.walk.needed_by, self._anchors)


def prune(program: Program, *, preserve: Iterable[str] = (), method: str = "auto") -> Pruning:
    """Find the ops that can be dropped. Ops with MustExecute stay, and so do those of the types in `preserve`.

    The method "graph" keeps the nodes of a graph that its fetch needs, whatever their effects. The method "unused"
    drops ops whose results are unused and that at most read or allocate. "auto" takes the first for a function with a
    graph, and the second for any other. For HLO there is only XLA's dead-code elimination.

    >>> import tfcompkit as tk
    >>> g = tk.Builder()
    >>> x = g.arg("x")
    >>> check = g.CheckNumerics(x, message="x", name="check")
    >>> program = g.build(g.Neg(x))
    >>> tk.prune(program).pruned
    []
    >>> tk.prune(program.with_facts(check, must_execute=False)).pruned
    [check]
    """
    one_of(method, METHODS, "a method of pruning")
    queries.checked(program, None)
    names = [preserve] if isinstance(preserve, str) else list(preserve)
    if odd := [name for name in names if not isinstance(name, str)]:
        raise InputError(
            f"preserve takes op types, not {odd[0]!r}. To keep one op, use with_facts(op, must_execute=True)"
        )
    if program.dialect == "hlo":
        one_of(method, ("auto", "unused"), "a method of pruning HLO")
        return DeadCode(program, names)
    return Pruning(program, names, method)
