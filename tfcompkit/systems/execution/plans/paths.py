"""Within one TensorFlow block: which nodes a path joins, and which are on opposite branches of a Switch."""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import combinations
from typing import NamedTuple

from tfcompkit.ir import queries
from tfcompkit.ir.op_types import ENTER, EXIT, MERGE, SOURCE
from tfcompkit.systems.effects import meetings
from tfcompkit.systems.execution.plans.dependencies import SWITCHES, Plans, data_operands
from tfcompkit.systems.execution.plans.reachability import Reachability

Guards = frozenset[tuple[int, int]]  # pairs of a Switch's selector, and the output that it must choose
NEVER: Guards = frozenset([(-1, 0), (-1, 1)])
ALL = -1  # as a set of bits
THROUGH_A_MERGE = "the only path between them passes a Merge, which may take another input"
IN_OTHER_TRIPS = "only in different trips of their loop, which can run side by side"


class Loop(NamedTuple):
    frame_name: str
    is_parallel: bool  # its trips can overlap


def conflicting(guards: Guards) -> bool:
    return len(dict(guards)) < len(guards)


class Paths:
    def __init__(self, plans: Plans, block: int) -> None:
        self.plans = plans
        self.plan = plans.plan(block)
        self.program = plans.program
        self.structure = plans.structure
        self.types = {node: self.structure.type_of(node) for node in self.plan.nodes}
        self.before = {node: plans.predecessors(node) for node in self.plan.nodes}
        awaited = meetings.awaited(self.program)
        self.met = {node: [*filter(self.types.__contains__, awaited[node])] for node in self.types if node in awaited}
        self.sends = {node: met[0] for node, met in self.met.items() if met and self._is_recv(node)}
        self.order = self._in_order()
        self.has_loops = SOURCE in self.types.values()
        self.has_merges = MERGE in self.types.values()
        self.places = {node: place for place, node in enumerate(self.order or self.plan.nodes)}
        self.guards: dict[int, Guards] = {}
        self.loops: dict[int, tuple[Loop, ...]] = {}
        for node in self.places:
            self.guards[node] = self._guards(node)
            self.loops[node] = self._loops(node)

    def _is_recv(self, node: int) -> bool:
        return self.structure.type_of(self.plans.op_of(node)) in meetings.RECVS

    def _awaited(self, node: int) -> list[int]:
        """What must finish before a node can: its inputs, and what the ops that it meets need."""
        return self.before[node] + self.met.get(node, [])

    def _in_order(self) -> list[int]:
        """Each node after all that it waits for. There is no such order if some wait for one another."""
        if not self.met:
            return self.plan.nodes
        try:
            return [*TopologicalSorter({node: self._awaited(node) for node in self.types}).static_order()]
        except CycleError:
            return []

    def doubt(self, one: int, other: int, since: int = -1) -> str | None:
        """None if two nodes cannot come in either order. Otherwise the empty text, or what speaks against it.

        `other` may do its part at any time after the node `since`, if that is one of this block.
        """
        if one != other and not self.exclusive(one, other):
            if not self.leads(one, other) and not self.leads(other, one):
                return ""
            if since in self.types and one != since and not self.leads(one, since) and not self.leads(other, one):
                return ""
            if not self._is_surely_ordered(one, other):
                return THROUGH_A_MERGE
        return IN_OTHER_TRIPS if self._may_overlap_trips(one, other) else None

    # Branches.

    def can_run(self, node: int) -> bool:
        return not conflicting(self.guards[node])

    def exclusive(self, one: int, other: int) -> bool:
        return conflicting(self.guards[one] | self.guards[other])

    def has_one_live_input(self, merge: int) -> bool:
        inputs = map(self._guards_of_value, data_operands(self.program, merge))
        return all(conflicting(one | other) for one, other in combinations(inputs, 2))

    def _guards(self, node: int) -> Guards:
        """What must hold for a node to be live."""
        inputs = self.plan.inputs[node]
        if self.types[node] == MERGE:
            forward = [value for value in inputs if self.types.get(self.structure.definer[value]) != SOURCE]
            live = [guards for guards in map(self._guards_of_value, forward) if not conflicting(guards)]
            return frozenset.intersection(*live) if live else NEVER
        if self.types[node] == EXIT:  # the loop's own selector has had both values by now
            switches = [other for other in self.before[node] if self.types[other] in SWITCHES]
            return self.guards[switches[0]] if switches else frozenset()
        controls = [self.guards[other] for other in self.plan.after[node]]
        return frozenset().union(*map(self._guards_of_value, inputs), *controls)

    def _guards_of_value(self, value: int) -> Guards:
        node = int(self.structure.definer[value])
        guards = self.guards.get(node, frozenset())
        if node in self.sends:  # its value is dead if its Send is, though it is not dead itself
            return guards | self.guards.get(self.sends[node], frozenset())
        if self.types.get(node) not in SWITCHES:
            return guards
        selector, constant = self._selector(node)
        output = value - int(self.structure.results.lo[node])
        return guards | ({(selector, output)} if constant in (None, output) else NEVER)

    def _selector(self, switch: int) -> tuple[int, int | None]:
        """The value that a Switch goes by, behind any Identity or transfer, and its value if it is a constant."""
        value = data_operands(self.program, switch)[1]
        while self.structure.definer[value] >= 0:
            node = int(self.structure.definer[value])
            op = self.plans.op_of(self.sends.get(node, node) if self.order else node)
            if self.structure.type_of(op) == "tf.Const":
                known = re.match(r"dense<(true|false)>", queries.attribute_texts(self.program, op).get("value", ""))
                return value, int(known[1] == "true") if known else None
            operands = data_operands(self.program, op)
            if self.structure.type_of(op) not in ("tf.Identity", *meetings.SENDS) or not operands:
                break
            value = operands[0]
        return value, None

    # Loops.

    def repeats(self, node: int) -> bool:
        return bool(self.loops[node])

    def _loops(self, node: int) -> tuple[Loop, ...]:
        """Those around a node, outermost first."""
        around = max((self.loops.get(other, ()) for other in self.before[node]), key=len, default=())
        if self.types[node] == ENTER:
            name = queries.attribute(self.program, node, "frame_name", "")
            return (*around, Loop(name, queries.attribute(self.program, node, "parallel_iterations", 10) != 1))
        return around[:-1] if self.types[node] == EXIT else around

    def _may_overlap_trips(self, one: int, other: int) -> bool:
        """Whether a loop can run one of two nodes for a later trip before it has run the other for this one."""
        share_a_loop = any(a == b and a.is_parallel for a, b in zip(self.loops[one], self.loops[other]))
        return share_a_loop and not (self.leads(one, other) and self.leads(other, one))

    # Paths.

    def leads(self, start: int, end: int) -> bool:
        """Whether one must finish before the other starts, by a path that may go round a loop."""
        return self._leads_by(self._all_paths, start, end)

    def precedes(self, start: int, end: int) -> bool:
        """Whether that is so beyond doubt: each runs once, and no Merge can cut the path. This is transitive."""
        if self.places[start] >= self.places[end] or self.repeats(start) or self.repeats(end):
            return False
        return self._leads_by(self._firm_paths, start, end)

    def _leads_by(self, paths: Reachability, start: int, end: int) -> bool:
        if end in self.met and end not in self.sends:  # a collective starts without waiting for its partners
            return any(paths.reaches(start, other) for other in self.before[end])
        if start == end:
            return any(paths.reaches(start, other) for other in self._awaited(end))
        return paths.reaches(start, end)

    @cached_property
    def _all_paths(self) -> Reachability:
        before = {}
        for node in self.places:
            sinks = [int(self.program.graph.partner[node])] if self.types[node] == SOURCE else []
            before[node] = [other for other in self._awaited(node) + sinks if other in self.places]
        return Reachability(before)

    @cached_property
    def _firm_paths(self) -> Reachability:
        if self.order and not self.has_merges and not self.has_loops:
            return self._all_paths
        before: dict[int, list[int]] = {}
        for node in self.places:
            before[node] = [other for other in self._surely_awaited(node) if other in before]
        return Reachability(before)

    # Paths through a Merge, which waits for one input only.

    def _is_choice(self, node: int) -> bool:
        return self.types[node] == MERGE and not self.plans.is_loop_head(node)

    def _surely_awaited(self, node: int) -> list[int]:
        return self.plan.after[node] if self._is_choice(node) else self._awaited(node)

    def _is_surely_ordered(self, one: int, other: int) -> bool:
        """Of two nodes that a path joins."""
        if not self.has_merges or self.repeats(one) or self.repeats(other):
            return True
        return bool(self._sure_ancestors[one] & self._bit(other) or self._sure_ancestors[other] & self._bit(one))

    def _bit(self, node: int) -> int:
        return 1 << self.places[node] if node in self.places else 0

    @cached_property
    def _sure_ancestors(self) -> dict[int, int]:
        """Per node, as the bits of an int: those that, if they run, have finished before it starts."""
        sure: dict[int, int] = {}
        # The nodes so far, by selector and output.
        on_branch = defaultdict[int, dict[int, int]](lambda: defaultdict(int))
        for node in self.places:
            sure[node] = 0
            for selector, output in self.guards[node]:
                on_branch[selector][output] |= self._bit(node)
            if self._is_choice(node):
                sure[node] = ALL
                for value in self.plan.inputs[node]:
                    dead = _on_other_branches(self._guards_of_value(value), on_branch)
                    source = int(self.structure.definer[value])
                    sure[node] &= dead | sure.get(source, 0) | self._bit(source)
            for other in self._surely_awaited(node):
                sure[node] |= sure.get(other, 0) | self._bit(other)
        return sure


def _on_other_branches(guards: Guards, on_branch: Mapping[int, Mapping[int, int]]) -> int:
    """The nodes that are dead if the guards hold."""
    if conflicting(guards):
        return ALL
    dead = 0
    for selector, taken in guards:
        for output, nodes in on_branch[selector].items():
            if output != taken:
                dead |= nodes
    return dead
