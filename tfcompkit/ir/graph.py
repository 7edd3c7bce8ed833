"""A program as a graph, whatever form it came in: flat, `tf_executor`, GraphDef or HLO. This is what analyses read.

A node is an op that does work, and goes by its row. Islands, graphs and their terminators are seen through. Each part
is worked out when it is first asked for.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from tfcompkit.ir import queries
from tfcompkit.ir.arrays import (
    Flags,
    Ints,
    Ragged,
    filled,
    flattened,
    follow,
    grouped,
    ints,
    is_among,
    lengths,
    paired,
    row,
    spanned,
    take,
    where,
)
from tfcompkit.ir.op_types import FETCH, FUNCTION, GRAPH, ISLAND, REGION_YIELDS, RETURN, SCAFFOLDING, SINK, YIELD
from tfcompkit.ir.structure import CONTROL_NUMBER

if TYPE_CHECKING:
    from tfcompkit.ir.program import Program

T = TypeVar("T")


class Edges(NamedTuple):
    """Edge k leads from the op in row `before[k]` to that in row `after[k]`. An op's row is its `index`.

    >>> import tfcompkit as tk
    >>> tk.Edges.of([(0, 2), (1, 2)]).after.tolist()
    [2, 2]
    """

    before: Ints
    after: Ints

    @staticmethod
    def of(pairs: Sequence[tuple[int, int]]) -> Edges:
        return Edges(ints([before for before, _ in pairs]), ints([after for _, after in pairs]))

    @staticmethod
    def joined(*parts: Edges) -> Edges:
        return Edges(*(ints(np.concatenate(side)) for side in zip(Edges(ints([]), ints([])), *parts)))

    def where(self, wanted: Flags) -> Edges:
        wanted = np.asarray(wanted, bool)
        return Edges(self.before[wanted], self.after[wanted])

    def predecessors(self, size: int) -> Ragged:
        return grouped(self.after, size, self.before)

    def successors(self, size: int) -> Ragged:
        return grouped(self.before, size, self.after)


def structural(compute: Callable[[Graph], T]) -> cached_property[T]:
    """A part that is worked out once for all the programs that share a structure."""
    return cached_property(queries.per_structure(compute))


class Graph:
    """`program.graph`: its nodes and edges as arrays, whatever its form. `tk.Op(program, row)` is the op in a row.

    Arrays have an entry for each of the program's `size` rows, or where they say so, for each value.

    >>> import tfcompkit as tk
    >>> g = tk.Builder()
    >>> program = g.build(g.Neg(g.Abs(g.arg("x"))))
    >>> [(tk.Op(program, a), tk.Op(program, b)) for a, b in zip(*program.graph.data_edges)]
    [(Abs, Neg)]
    """

    def __init__(self, program: Program) -> None:
        self.program = program
        self.structure = program.structure
        self.size = len(program.structure)

    @structural
    def is_node(self) -> Flags:
        return ~self.structure.is_a(*SCAFFOLDING)

    @structural
    def nodes(self) -> Ints:
        """The rows of `Program.ops`, in program order."""
        return where(self.is_node)

    @structural
    def origin(self) -> Ints:
        """Per value: itself, or for a result of an island or a graph, the value inside that it stands for."""
        structure = self.structure
        holders = where(structure.is_a(ISLAND, GRAPH))
        results, yielded = paired(structure.results, holders, structure.operands, holders - 1)
        origin = structure.results.items.copy()
        origin.put(results, yielded)
        return follow(origin)

    @structural
    def inputs(self) -> Ragged:
        """The values that an op takes as data, each as its origin. A function's return has inputs too."""
        lo, hi, values = self.structure.operands
        is_data = take(self.structure.is_data, values)
        if is_data.all():  # there is no control edge, as in most graphs for inference
            return Ragged(lo, hi, take(self.origin, values))
        data_before = np.zeros(len(values) + 1, np.int32)
        np.cumsum(is_data, out=data_before[1:])
        return Ragged(take(data_before, lo), take(data_before, hi), take(self.origin, values.compress(is_data)))

    @structural
    def uses(self) -> Edges:
        """Each use of an op's result just as it is written, so with islands, control values and tokens."""
        return self._from_definers(self.structure.operands)

    @structural
    def back_edges(self) -> Edges:
        """From each NextIteration's Sink to its Source, whose token is the Sink's first operand."""
        structure = self.structure
        sinks = where(structure.is_a(SINK))
        return Edges(sinks, structure.definer[structure.uses[structure.operands.lo[sinks]]])

    @structural
    def partner(self) -> Ints:
        """The other half of a NextIteration; -1 for any other op."""
        sinks, sources = self.back_edges
        partner = filled(self.size)
        partner[sinks] = sources
        partner[sources] = sinks
        return partner

    def _from_definers(self, operands: Ragged) -> Edges:
        values, users = flattened(operands, self.structure.rows)
        definers = take(self.structure.definer, values)
        return Edges(definers, users).where(definers >= 0)

    @structural
    def _data_uses(self) -> Edges:
        return self._from_definers(self.inputs)

    @structural
    def _control_uses(self) -> Edges:
        values, users = flattened(self.structure.operands, self.structure.rows)
        definers = take(self.structure.definer, values)
        return Edges(definers, users).where((definers >= 0) & (self.structure.value_type[values] == CONTROL_NUMBER))

    @structural
    def data_edges(self) -> Edges:
        """Between nodes, with the back edges. What a region yields feeds the op that holds it."""
        before, after = self._data_uses
        after = ints(np.where(self.structure.is_a(*REGION_YIELDS)[after], self.structure.parent[after], after))
        return Edges.joined(Edges(before, after).where(self.is_node[after]), self.back_edges)

    @structural
    def control_edges(self) -> Edges:
        return self.between_nodes(self._control_uses)

    @cached_property
    def order_edges(self) -> Edges:
        """From each node to the next in its function or region, as the text has them."""
        return self.in_program_order(self.nodes)

    def in_program_order(self, members: Ints) -> Edges:
        """Chain these rows block by block, and follow branches. An argument is given as `size` plus its value."""
        structure = self.structure
        outermost = follow(np.where(structure.is_a(ISLAND, GRAPH)[structure.parent], structure.parent, structure.rows))
        block_of = np.append(structure.ops.block[outermost], structure.home)
        members = members[np.lexsort((members, members < self.size, block_of[members]))]
        blocks = block_of[members]
        chains = Edges(members[:-1], members[1:]).where(blocks[:-1] == blocks[1:])
        if not structure.is_later_block.any():
            return chains
        first_of = dict(zip(blocks[::-1].tolist(), members[::-1].tolist()))
        branches = [(op, first_of.get(block)) for op in members.tolist() for block in self._successors(op)]
        return Edges.joined(chains, Edges.of([(op, first) for op, first in branches if first is not None]))

    def _successors(self, op: int) -> list[int]:
        """The blocks that a branch goes to."""
        structure = self.structure
        labels = structure.lineage.attributes[self.program.attribute_sets[op]].successors if op < self.size else ()
        if not labels:
            return []
        peers = row(structure.op_blocks, structure.parent[op])
        peers = peers[structure.blocks.region[peers] == structure.blocks.region[structure.ops.block[op]]]
        return [block for block in peers.tolist() if structure.block_label.get(block) in labels]

    @structural
    def users(self) -> Ragged:
        return self.data_edges.successors(self.size)

    @structural
    def value_users(self) -> Ragged:
        """Per value: the nodes and returns that have it among their `inputs`."""
        values, users = flattened(self.inputs, where(~self.structure.is_a(YIELD, FETCH)))
        return grouped(values, len(self.origin), users)

    @structural
    def control_inputs(self) -> Ragged:
        return self.control_edges.predecessors(self.size)

    @structural
    def is_fetched(self) -> Flags:
        """Whether an op's function returns one of its results, or waits for it."""
        structure = self.structure
        definers, users = Edges.joined(self._data_uses, self._control_uses)
        flags = np.zeros(self.size, bool)
        flags[definers[structure.is_a(FETCH, RETURN)[users]]] = True
        is_in_fetched_island = (flags & structure.is_a(ISLAND))[structure.parent]
        return (flags | is_in_fetched_island) & self.is_node

    def between_nodes(self, edges: Edges) -> Edges:
        """An edge at an island becomes one at each op in it."""
        parents = self.structure.parent[self.nodes]
        holders = ints(np.where(self.structure.is_a(ISLAND)[parents], parents, self.nodes))
        members = grouped(holders, self.size, self.nodes)
        sizes = members.hi - members.lo
        before = flattened(members, edges.before)[0]
        after = np.repeat(edges.after, sizes[edges.before])
        return Edges(np.repeat(before, sizes[after]), flattened(members, after)[0])

    @cached_property
    def callees(self) -> Ragged:
        """The functions that an op runs (a loop's body, then its condition), with -1 for one that is missing."""
        return self.program.find_callees()

    @cached_property
    def calls(self) -> tuple[Ints, Ints]:
        """The items of `callees`, and beside each the op that runs it."""
        lo, hi, items = self.callees
        return flattened(self.callees, where(hi > lo)) if len(items) else (ints([]), ints([]))

    @cached_property
    def function_order(self) -> Ints:
        """All functions, each after those that it runs (recursion aside)."""
        called, callers = self.calls
        runs: dict[int, list[int]] = {function: [] for function in where(self.structure.is_a(FUNCTION)).tolist()}
        for function, callee in zip(self.structure.function[callers].tolist(), called.tolist()):
            runs.get(function, []).append(callee)
        order = []
        seen = {-1}
        stack = [(-1, iter(runs))]
        while stack:
            for callee in stack[-1][1]:
                if callee not in seen:
                    seen.add(callee)
                    stack.append((callee, iter(runs[callee])))
                    break
            else:
                order.append(stack.pop()[0])
        return ints(order[:-1])

    @cached_property
    def callees_first(self) -> Ints:
        """The same, with each function's contents before it."""
        firsts = self.structure.first[self.function_order]
        return spanned(firsts, self.function_order + 1 - firsts)

    @cached_property
    def entry(self) -> int:
        """The first public function with a body that nothing calls, or the nearest to that. -1 if none has a body."""
        program = self.program
        structure = self.structure
        if program.dialect == "hlo":
            return int(queries.attribute_is(program, "_entry", True).argmax())
        functions = where(structure.is_a(FUNCTION))
        functions = functions[lengths(structure.op_blocks, functions) > 0]
        if not len(functions):
            return -1
        is_private = np.array(queries.attribute_column(program, functions, "sym_visibility"), object) == "private"
        is_called = is_among(functions, self.callees.items)
        return int(functions[np.argmin(2 * is_called + is_private)])
