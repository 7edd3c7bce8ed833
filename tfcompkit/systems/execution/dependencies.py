"""What each op of a TensorFlow block must wait for when it runs, and which ops run at all.

In a graph only data and control edges count. In any other block the effect edges count too, since that is the order
which the compiler keeps.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from tfcompkit.ir import lookup, queries
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.kernel import grouped, row
from tfcompkit.ir.op_types import GRAPH, SINK, SOURCE
from tfcompkit.ir.program import Program
from tfcompkit.ir.structure import CONTROL_NUMBER
from tfcompkit.ir.views import Op
from tfcompkit.systems.effects.rule import effect_edges

SWITCHES, MERGE = ("tf_executor.Switch", "tf_executor._SwitchN"), "tf_executor.Merge"
ENTER, EXIT = "tf_executor.Enter", "tf_executor.Exit"
LOOPS, BRANCHES = ("tf.While", "tf.WhileRegion"), ("tf.If", "tf.IfRegion", "tf.Case", "tf.CaseRegion")


MAKERS = ("tf.VarHandleOp", "tf.VariableV2", "tf.Variable")
CHORE = re.compile(
    r"init(?:_\d+)?|save(?:_\d+)?/.*|(?:.*/)?ReadVariableOp(?:_\d+)?|(.*?)/(?:Assign|read|Read/\w+|IsInitialized/\w+)"
)


class Plan(NamedTuple):
    """A block's nodes, in order. A node's `inputs` are values, its own and those that its regions use; `after` are
    nodes."""

    nodes: list[int]
    inputs: dict[int, list[int]]
    after: dict[int, list[int]]
    end: int
    returned: list[int]


def data_operands(program: Program, op: int) -> list[int]:
    structure = program.structure
    return [value for value in row(structure.operands, op).tolist() if structure.value_type[value] != CONTROL_NUMBER]


def data_results(program: Program, op: int) -> list[int]:
    structure = program.structure
    return [value for value in row(structure.results, op).tolist() if structure.value_type[value] != CONTROL_NUMBER]


def blocks_run(program: Program, op: int) -> list[int]:
    """An op's regions or its functions' bodies: a loop's condition and then its body, or the branches."""
    structure = program.structure
    if structure.is_later_block[blocks := row(structure.op_blocks, op)].any():
        raise Op(program, op).error(f"{Op(program, op)} has a region of several blocks, which tfcompkit cannot run")
    callees = row(program.graph.callees, op).tolist()[:: -1 if structure.type_of(op) == "tf.While" else 1]
    if any(callee < 0 or structure.body(callee) < 0 for callee in callees):
        raise Op(program, op).error(f"{Op(program, op)} calls a function that has no body here, so it cannot be run")
    return [block for callee in callees for block in blocks_run(program, callee)] or blocks.tolist()


class Plans:
    """`fetches` replace what the main function returns. For a graph that fetches nothing, see `_ends`."""

    def __init__(self, program: Program, fetches: object = None) -> None:
        structure, self.program, self.main = program.structure, program, program.graph.entry
        if self.main < 0:
            raise InputError("this program has no function to run")
        graph = int(structure.body_graph[self.main])
        self.top = blocks_run(program, graph if graph >= 0 else self.main)[0]
        self.is_guess = False  # nothing says what one step fetches
        self.arguments = row(structure.arguments, structure.body(self.main)).tolist()
        wanted = None if fetches is None else list(fetches) if isinstance(fetches, list | tuple) else [fetches]
        self.fetched = None if wanted is None else [self._fetched(fetch) for fetch in wanted]
        edges, self._plans = effect_edges(program), dict[int, Plan]()
        self._earlier = grouped(edges.after, len(structure), edges.before)
        self._stays = queries.facts_mask(program, lambda facts: facts.must_execute)
        self._stateful = self._stays | queries.facts_mask(program, lambda facts: facts.stateful)
        sinks = structure.rows[structure.is_a(SINK)].tolist()
        self.sink_of = {int(structure.definer[row(structure.operands, sink)[0]]): sink for sink in sinks}

    def _fetched(self, fetch: object) -> int:
        """A value of the main block, or for an op without one, the negative of its node less one."""
        program, structure = self.program, self.program.structure
        name = fetch.removeprefix("^") if isinstance(fetch, str) else fetch
        if name in program and (name != fetch or not data_results(program, lookup.op_row(program, name))):
            node, found = structure.node(lookup.op_row(program, name)), None
        else:
            found = lookup.value_number(program, name, self.main)
            if (op := int(structure.definer[found])) < 0 and found in self.arguments:
                return found
            node = structure.node(op)
            found += int(structure.results.lo[node] - structure.results.lo[op])
        if structure.ops.block[node] != self.top:
            raise InputError(f"{fetch} cannot be fetched: expected an op directly in the main function or its graph")
        return -1 - node if found is None else found

    def op_of(self, node: int) -> int:
        return int(self.program.structure.wrapped[node])

    def plan(self, block: int) -> Plan:
        if block not in self._plans:
            self._plans[block] = self._plan(block)
        return self._plans[block]

    def _plan(self, block: int) -> Plan:
        program, structure = self.program, self.program.structure
        *nodes, end = row(structure.block_ops, block).tolist()
        is_graph = structure.type_of(structure.owner[block]) == GRAPH
        inputs, after = dict[int, list[int]](), dict[int, list[int]]()
        for node in (*nodes, end):
            used = [
                v for inner in range(structure.first[node], node + 1) for v in row(structure.operands, inner).tolist()
            ]
            outer = [v for v in dict.fromkeys(used) if not structure.holds(node, structure.owner[structure.home[v]])]
            outer = outer[structure.type_of(node) == SINK :]
            inputs[node] = [value for value in outer if structure.value_type[value] != CONTROL_NUMBER]
            after[node] = [
                int(structure.definer[v])
                for v in outer
                if structure.value_type[v] == CONTROL_NUMBER and structure.home[v] == block
            ]
            after[node] += [
                op for op in row(self._earlier, node).tolist() if op != node and not is_graph and op in after
            ]
        returned = data_operands(program, end)
        if block == self.top and self.fetched is not None:
            returned = [value for value in self.fetched if value >= 0]
            inputs[end], after[end] = list(dict.fromkeys(returned)), [-1 - value for value in self.fetched if value < 0]
        if is_graph and block == self.top and not (inputs[end] or after[end] or self.fetched is not None):
            after[end], self.is_guess = self._ends(nodes, inputs, after), True
        if is_graph:
            nodes = self._needed(block, nodes, end, inputs, after)
        return Plan(nodes, inputs, after, end, returned)

    def _ends(self, nodes: list[int], inputs: dict[int, list[int]], after: dict[int, list[int]]) -> list[int]:
        """The nodes that nothing waits for, less those that only set up or save variables, which get steps of their
        own."""
        awaited = {other for node in nodes for other in (*self.sources(node, inputs[node]), *after[node])}
        names = {node: Op(self.program, self.op_of(node)).node for node in nodes}
        made = {names[node] for node in nodes if self.program.structure.type_of(self.op_of(node)) in MAKERS}
        ends = [node for node in nodes if node not in awaited and self.program.structure.type_of(node) != SINK]
        chores = {node for node in ends if (found := CHORE.fullmatch(names[node])) and found[1] in (None, *made)}
        return [node for node in ends if node not in chores] or ends

    def _needed(
        self, block: int, nodes: Sequence[int], end: int, inputs: dict[int, list[int]], after: dict[int, list[int]]
    ) -> list[int]:
        """As in TensorFlow, a function also runs its stateful ops, and a session only what is fetched."""
        structure = self.program.structure
        stays = self._stateful if block != self.top else self._stays & (self.fetched is None)
        pending, needed = [end, *(node for node in nodes if stays[structure.first[node] : node + 1].any())], set[int]()
        while pending:
            if (node := pending.pop()) not in needed:
                needed.add(node)
                pending += [*self.sources(node, inputs[node]), *after[node], *[self.sink_of.get(node, node)]]
        return [node for node in nodes if node in needed]

    def sources(self, node: int, values: Sequence[int]) -> list[int]:
        """The nodes beside this one that give these values."""
        structure = self.program.structure
        return [
            int(structure.definer[v])
            for v in values
            if structure.definer[v] >= 0 and structure.home[v] == structure.ops.block[node]
        ]

    def is_loop_head(self, merge: int) -> bool:
        structure = self.program.structure
        return any(structure.type_of(op) == SOURCE for op in self.sources(merge, data_operands(self.program, merge)))
