"""What each op of a TensorFlow block must wait for when it runs, and which ops run at all.

In a graph only data and control edges count. In any other block the effect edges count too, since that is the order
which the compiler keeps.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tfcompkit.ir import lookup, queries
from tfcompkit.ir.arrays import Flags, Ragged, row, where
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.graph import Edges
from tfcompkit.ir.op_types import (
    BRANCH_REGIONS,
    BRANCHES,
    ENTER,
    EXIT,
    GRAPH,
    LOOP_COND,
    MERGE,
    SINK,
    SOURCE,
    SWITCH,
    WHILE,
)
from tfcompkit.ir.program import Program
from tfcompkit.ir.structure import CONTROL_NUMBER
from tfcompkit.ir.views import Op, op_at
from tfcompkit.systems.effects import meetings
from tfcompkit.systems.effects.rule import effect_edges
from tfcompkit.systems.pruning.rule import needed, optional_nodes

SWITCHES = (SWITCH, "tf_executor._SwitchN")
CONDITIONALS = (*BRANCHES, *BRANCH_REGIONS)
# The data inputs that control flow cannot do without. TensorFlow imports a main graph whose nodes have too few.
LEAST_INPUTS = dict.fromkeys((ENTER, EXIT, LOOP_COND, MERGE, SINK, *CONDITIONALS), 1) | dict.fromkeys(SWITCHES, 2)
VARIABLES = ("tf.VarHandleOp", "tf.VariableV2", "tf.Variable")
# TensorFlow's names for the nodes that set up, save or show variables: a graph's own, and those under a variable's.
INITIALIZER_OR_SAVER = re.compile(r"init(_\d+)?|save(_\d+)?/.*|(.*/)?ReadVariableOp(_\d+)?")
UNDER_A_VARIABLE = re.compile(r"(.*?)/(?:Assign|read|Read/\w+|IsInitialized/\w+)")


class Plan(NamedTuple):
    """The nodes of a block that run, in order, and what each waits for."""

    nodes: list[int]
    end: int  # the terminator
    inputs: dict[int, list[int]]  # values: a node's own, and those that its regions use
    after: dict[int, list[int]]  # nodes
    returned: list[int]


def data_operands(program: Program, op: int) -> list[int]:
    structure = program.structure
    return [value for value in row(structure.operands, op).tolist() if structure.is_data[value]]


def data_results(program: Program, op: int) -> list[int]:
    structure = program.structure
    return [value for value in row(structure.results, op).tolist() if structure.is_data[value]]


def blocks_run(program: Program, op: int) -> list[int]:
    """An op's regions or its functions' bodies: a loop's condition and then its body, or the branches."""
    structure = program.structure
    blocks = row(structure.op_blocks, op).tolist()
    if any(structure.is_later_block[block] for block in blocks):
        raise Op(program, op).error(f"{Op(program, op)} has a region of several blocks, which tfcompkit cannot run")
    callees = row(program.graph.callees, op).tolist()
    if any(callee < 0 or structure.body(callee) < 0 for callee in callees):
        raise Op(program, op).error(f"{Op(program, op)} calls a function that has no body here, so it cannot be run")
    if structure.type_of(op) == WHILE:
        callees.reverse()
    return [block for callee in callees for block in blocks_run(program, callee)] or blocks


class Plans:
    """The plan of each block, made when it is first asked for. `fetches` replace what the main function returns."""

    def __init__(self, program: Program, fetches: object = None) -> None:
        self.program = program
        self.structure = structure = program.structure
        self.main = program.graph.entry
        if self.main < 0:
            raise InputError("this program has no function to run")
        graph = int(structure.body_graph[self.main])
        self.top = blocks_run(program, graph if graph >= 0 else self.main)[0]
        self.arguments = row(structure.arguments, structure.body(self.main)).tolist()
        self.is_guess = False  # nothing says what one step fetches
        self._has_fetches = fetches is not None
        top = self._whole(self.top)
        if fetches is not None:
            top = self._fetching(top, fetches if isinstance(fetches, list | tuple) else [fetches])
        elif graph >= 0 and not (top.inputs[top.end] or top.after[top.end]):
            self.is_guess = True
            top.after[top.end] = self._last_nodes(top)
        self._targets = self._waited_for(top, top.end)
        self._plans = {self.top: self._checked(self._pruned(top))}

    def plan(self, block: int) -> Plan:
        if block not in self._plans:
            self._plans[block] = self._checked(self._pruned(self._whole(block)))
        return self._plans[block]

    def _checked(self, plan: Plan) -> Plan:
        for op in map(self.op_of, plan.nodes):
            least = LEAST_INPUTS.get(self.structure.type_of(op))
            if least and (count := len(data_operands(self.program, op))) < least:
                node = Op(self.program, op)
                raise node.error(f"{node} has {count} of the {least} inputs that it needs, so it cannot be run")
        return plan

    def op_of(self, node: int) -> int:
        return int(self.structure.wrapped[node])

    def sources(self, node: int, values: Sequence[int]) -> list[int]:
        """The nodes beside this one that give these values."""
        structure = self.structure
        block = structure.ops.block[node]
        return [int(structure.definer[v]) for v in values if structure.definer[v] >= 0 and structure.home[v] == block]

    def predecessors(self, node: int) -> list[int]:
        return self._waited_for(self.plan(int(self.structure.ops.block[node])), node)

    def is_loop_head(self, merge: int) -> bool:
        sources = self.sources(merge, data_operands(self.program, merge))
        return any(self.structure.type_of(op) == SOURCE for op in sources)

    # What a node waits for.

    def _waited_for(self, plan: Plan, node: int) -> list[int]:
        return [*self.sources(node, plan.inputs[node]), *plan.after[node]]

    def _whole(self, block: int) -> Plan:
        structure = self.structure
        *nodes, end = row(structure.block_ops, block).tolist()
        plan = Plan(nodes, end, {}, {}, data_operands(self.program, end))
        is_graph = structure.type_of(structure.owner[block]) == GRAPH
        for node in (*nodes, end):
            used = self._used_from_outside(node)
            controls = [value for value in used if structure.value_type[value] == CONTROL_NUMBER]
            after = self.sources(node, controls)
            if not is_graph:
                after += [other for other in row(self._effect_inputs, node).tolist() if other in plan.after]
            plan.inputs[node] = [value for value in used if structure.is_data[value]]
            plan.after[node] = after
        return plan

    def _used_from_outside(self, node: int) -> list[int]:
        structure = self.structure
        inside = range(structure.first[node], node + 1)
        used = dict.fromkeys(value for op in inside for value in row(structure.operands, op).tolist())
        return [value for value in used if int(structure.owner[structure.home[value]]) not in inside]

    @cached_property
    def _effect_inputs(self) -> Ragged:
        edges = effect_edges(self.program)
        return Edges(edges.before, edges.after).predecessors(len(self.structure))

    # What one step asks for.

    def _fetching(self, top: Plan, fetches: Sequence[object]) -> Plan:
        """An op that has no result, or is written as ^name, is only waited for."""
        program = self.program
        values = []
        nodes = []
        for fetch in fetches:
            name = fetch.removeprefix("^") if isinstance(fetch, str) else fetch
            if name in program and (name != fetch or not data_results(program, lookup.op_row(program, name))):
                nodes.append(self._top_node(lookup.op_row(program, name), fetch))
                continue
            value = lookup.value_number(program, name, self.main)
            if value not in self.arguments:  # the island's result stands for that of its op
                op = int(self.structure.definer[value])
                value += int(self.structure.results.lo[self._top_node(op, fetch)] - self.structure.results.lo[op])
            values.append(value)
        top.inputs[top.end] = list(dict.fromkeys(values))
        top.after[top.end] = nodes
        return top._replace(returned=values)

    def _top_node(self, op: int, fetch: object) -> int:
        node = self.structure.node(op)
        if self.structure.ops.block[node] != self.top:
            raise InputError(f"{fetch} cannot be fetched: expected an op directly in the main function or its graph")
        return node

    def _last_nodes(self, top: Plan) -> list[int]:
        """Those that nothing waits for, less the initializers and savers, which get steps of their own."""
        awaited = {other for node in top.nodes for other in self._waited_for(top, node)}
        awaited.update(self._partition_edges.before.tolist())
        last = [node for node in top.nodes if node not in awaited and self.structure.type_of(node) != SINK]
        ops = [op_at(self.program, node) for node in top.nodes]
        variables = {op.node for op in ops if op.type in VARIABLES}
        return [node for node in last if not _has_own_step(op_at(self.program, node).node, variables)] or last

    # Which nodes run.

    def _pruned(self, plan: Plan) -> Plan:
        if self.structure.type_of(self.structure.parent[plan.end]) != GRAPH:
            return plan
        return plan._replace(nodes=[node for node in plan.nodes if self._is_needed[node]])

    @cached_property
    def _is_needed(self) -> Flags:
        """As in TensorFlow, a function also runs its stateful ops, and a session only what is fetched."""
        program = self.program
        structure = self.structure
        is_stateful = queries.facts_mask(program, lambda facts: facts.must_execute or facts.stateful)
        is_target = queries.facts_mask(program, lambda facts: facts.must_execute and not self._has_fetches).copy()
        is_target[self._targets] = True
        in_top = structure.ops.block == self.top
        is_optional = np.where(in_top, optional_nodes(program, is_target), optional_nodes(program, is_stateful))
        uses = program.graph.uses
        uses = uses.where(uses.after != row(structure.block_ops, self.top)[-1])  # the targets take the fetch's place
        return needed(program, is_optional, Edges.joined(uses, self._partition_edges))

    @cached_property
    def _partition_edges(self) -> Edges:
        """A graph is pruned before it is partitioned, so what the partitioner adds runs with what it stands in for: a
        _Recv needs its _Send, and an Enter the control loop of its frame on its device."""
        program = self.program
        structure = self.structure
        transfers = [pair for pair in meetings.senders(program).items() if structure.type_of(pair[0]) != "tf.Recv"]
        edges = [(structure.node(send), structure.node(recv)) for recv, send in transfers]
        if transfers:
            enters = where(structure.is_a(ENTER)).tolist()
            sinks = {self._frame(enter): sink for sink, enter in self._control_loops()}
            edges += [(sinks[self._frame(enter)], enter) for enter in enters if self._frame(enter) in sinks]
        return Edges.of(edges)

    def _frame(self, enter: int) -> tuple[object, ...]:
        names = (queries.attribute(self.program, enter, name) for name in ("frame_name", "device"))
        return int(self.structure.ops.block[enter]), *names

    def _control_loops(self) -> Iterator[tuple[int, int]]:
        """The Sink and the Enter of each loop that is only a Merge and a Switch."""
        for sink in where(self.structure.is_a(SINK)).tolist():
            node = sink
            for op_type in (SWITCH, MERGE, ENTER):
                sources = self.sources(node, data_operands(self.program, node))
                node = next((other for other in sources if self.structure.type_of(other) == op_type), -1)
                if node < 0:
                    break
            else:
                yield sink, node


def _has_own_step(name: str, variables: set[str]) -> bool:
    under = UNDER_A_VARIABLE.fullmatch(name)
    return bool(INITIALIZER_OR_SAVER.fullmatch(name) or (under and under[1] in variables))
