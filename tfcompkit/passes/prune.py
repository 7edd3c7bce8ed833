"""Pruning: drop the ops that nothing needs. (TensorFlow's graph_pruning.cc, and MLIR's removal of unused ops)

Both are one walk. They differ only in which ops are optional: the nodes of a graph, or the ops that at most read.
"""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from tfcompkit.analysis.declared import ALLOC, READ, declared
from tfcompkit.analysis.reach import reach, uses
from tfcompkit.analysis.stages import Stages, worklist_stages
from tfcompkit.analysis.unknown_ops import qualified, unknown_op_warnings, unknown_ops
from tfcompkit.analysis.why import Hazard, Why, counted, report
from tfcompkit.ir import edits, lookup, queries
from tfcompkit.ir.errors import InputError, one_of
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo.options import known_opcode
from tfcompkit.ir.kernel import Flags, Ints, grouped, where
from tfcompkit.ir.program import Program
from tfcompkit.ir.shown import Shown
from tfcompkit.ir.structure import FETCH, FUNCTION, GRAPH, ISLAND, RETURN, SCAFFOLDING, SINK
from tfcompkit.ir.views import Op
from tfcompkit.passes import prune_why
from tfcompkit.passes.hlo import dead_code

METHODS = ("auto", "graph", "unused")


def is_exempt(program: Program, function: int) -> bool:
    """A `main` function that does not list its inputs and outputs may still be given any as a feed or a fetch."""
    is_entry = isinstance(queries.attribute(program, function, "tf.entry_function"), dict)
    return queries.attribute(program, function, "sym_name") == "main" and not is_entry


def optional_nodes(program: Program, pinned: Flags) -> Flags:
    """Graph pruning: any node but the fetch, unless it is or holds a pinned op."""
    structure = program._structure
    optional = structure.is_a(GRAPH).take(structure.parent) & ~structure.is_a(FETCH)
    holders = where(pinned)
    while len(holders):
        optional[holders] = False
        holders = np.unique(structure.parent[holders[holders < len(structure) - 1]])
    for function in np.unique(structure.function[structure.is_a(GRAPH)]).tolist():
        optional[structure.first[function] : function] &= not is_exempt(program, function)
    return optional


def optional_ops(program: Program, pinned: Flags) -> Flags:
    """Removal of unused ops: any op that declares its effects, and only reads or allocates its own results."""
    effects = declared(program)
    optional = ~effects.says_nothing & ~pinned & ~queries.facts_mask(program, lambda facts: facts.terminator)
    optional[effects.op[(effects.kind != READ) & ~((effects.kind == ALLOC) & effects.on_own_result)]] = False
    return (
        optional & program._structure.is_a(FUNCTION)[program._structure.function] & ~program._structure.is_a(FUNCTION)
    )


class Pruning(Shown):
    """Which ops stay. `original` is the program that was given, and `program` is what is left of it."""

    def __init__(self, program: Program, method: str, preserve: frozenset[str]) -> None:
        structure, self.original = program._structure, program
        has_graph = np.zeros(len(structure), bool)
        has_graph[structure.function[structure.is_a(GRAPH)]] = True
        self._by_graph = (
            has_graph.take(structure.function) if method == "auto" else np.full_like(has_graph, method == "graph")
        )
        named, self._pinned = where(structure.is_a(*preserve)), queries.facts_mask(program, lambda f: f.must_execute)
        self._pinned[named[structure.is_a(ISLAND)[named] | ~structure.is_a(GRAPH)[structure.parent[named]]]] = True
        self._optional = optional_nodes(program, self._pinned) & self._by_graph
        if not self._by_graph[structure.is_a(FUNCTION)].all():
            self._optional |= optional_ops(program, self._pinned) & ~self._by_graph
        definers, _, users = uses(structure)
        users = np.where(self._by_graph, structure.nodes, structure.rows).take(users)
        required, sinks = where(~self._optional[:-1]), where(structure.is_a(SINK))
        sources = structure.definer[structure.uses[structure.operands.lo[sinks]]]
        # An op needs what it holds and cannot do without, and its operands. A loop's Source needs its Sink.
        needers, needed = (
            np.concatenate([structure.parent.take(required), users, sources]),
            np.concatenate([required, definers, sinks]),
        )
        self._needed_by, self._worklist = reach(len(structure) - 1, grouped(needers, len(structure), needed))

    @cached_property
    def program(self) -> Program:
        return edits.keeping(self.original, self._needed_by >= 0)

    def _rows(self, kept: bool) -> Ints:
        return where(((self._needed_by >= 0) == kept) & ~self.original._structure.is_a(*SCAFFOLDING))

    @property
    def kept(self) -> list[Op]:
        return [Op(self.original, op) for op in self._rows(True).tolist()]

    @property
    def pruned(self) -> list[Op]:
        return [Op(self.original, op) for op in self._rows(False).tolist()]

    def keeps(self, op: object) -> bool:
        return bool(self._needed_by[lookup.op_row(self.original, op)] >= 0)

    def why(self, op: object) -> Why:
        """Why an op was kept or pruned, and by which of the two methods."""
        row = lookup.op_row(self.original, op)
        return qualified(prune_why.explain(self, row), self._unknown_users(row))

    def _unknown_users(self, row: int) -> list[Op]:
        """The pruned ops of unknown type that need this one, and so would keep it if they had MustExecute."""
        structure = self.original._structure
        suspects = unknown_ops(self.original) & (self._needed_by < 0)
        if self._needed_by[row] >= 0 or not suspects.any():
            return []
        definers, _, users = uses(structure)
        downstream = reach(structure.node(row), grouped(definers, len(structure), structure.nodes[users]))[1]
        return [Op(self.original, op) for op in structure.wrapped[downstream].tolist() if suspects[op]]

    @cached_property
    def warnings(self) -> list[Hazard]:
        """The ops of unknown type whose facts could change the answer."""
        program = self.original
        dropped = unknown_op_warnings(program, "it is taken to lack MustExecute, and is pruned", self._needed_by < 0)
        kept = unknown_op_warnings(program, "it is taken to have effects, and is kept", ~self._by_graph)
        return dropped + kept

    def stages(self) -> Stages:
        """The walk op by op, with its worklist."""
        structure = self.original._structure
        is_step = ~structure.is_a(*SCAFFOLDING) | structure.is_a(RETURN)
        shown = np.where(self._by_graph, structure.is_a(GRAPH)[structure.parent], is_step)
        return worklist_stages(self.original, self._needed_by, self._worklist, shown)

    def rows(self) -> list[dict[str, object]]:
        """One dict per op, as `pandas.DataFrame` takes them."""
        return [
            {
                "function": str(op.function),
                "op": op.name,
                "type": op.type,
                "kept": bool(self._needed_by[op._index] >= 0),
            }
            | {"method": "graph" if self._by_graph[op._index] else "unused"}
            for op in self.original.ops
        ]

    def __repr__(self) -> str:
        pruned, total = self._rows(False), len(self._rows(False)) + len(self._rows(True))
        lines = [f"{op} ({op.type})" for op in (Op(self.original, op) for op in pruned[:20].tolist())]
        heading = f"Pruning: {len(pruned):,} of {counted(total, 'op')} pruned"
        return report(heading, lines, len(pruned), self.warnings[:5])


class HloPruning(Pruning):
    """The same for HLO, where XLA calls it dead-code elimination."""

    def __init__(self, program: Program, preserve: Iterable[str]) -> None:
        pinned = hlo.having(program, *map(known_opcode, preserve))
        if program._facts.by_op:
            pinned |= queries.facts_mask(program, lambda facts: facts.must_execute)
        self.original, self._by_graph = program, np.zeros(len(pinned), bool)
        self._stays = dead_code.anchors(program, pinned)
        self._needed_by, self._worklist = dead_code.walk(program, self._stays)

    def why(self, op: object) -> Why:
        """Why an instruction or a computation was kept or dropped."""
        return dead_code.explain(self.original, lookup.op_row(self.original, op), self._needed_by, self._stays)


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
        return HloPruning(program, names)
    return Pruning(
        program, method, frozenset(name if "." in name else edits.known_type(program, name) for name in names)
    )
