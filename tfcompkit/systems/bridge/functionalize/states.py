"""A node's state says on which side of each predicate it runs. (TensorFlow's functionalize_cond.cc)"""

from collections import defaultdict
from collections.abc import Hashable

from tfcompkit.explain.why import listed
from tfcompkit.formats.graphdef.graphs import Node, Tensor
from tfcompkit.systems.bridge.functionalize.conversion import Conversion
from tfcompkit.systems.bridge.functionalize.graph import (
    CONTROL,
    MutableGraph,
    edges_into,
    role,
    sources_of,
)

State = frozenset[tuple[Tensor, int]]  # predicates and their sides; after a Switch's control edge the side is CONTROL
OUTSIDE: State = frozenset()
DEAD: State = frozenset({(("", 0), 0)})


def in_words(state: State) -> str:
    sides = {0: "is false", 1: "is true", CONTROL: "is known"}
    return f"when {listed(f'{name} {sides[side]}' for (name, _), side in sorted(state))}" if state else "always"


def without(state: State, predicate: Tensor) -> State:
    return frozenset(entry for entry in state if entry[0] != predicate)


class States:
    """Works out each node's state, and bypasses the Switches and Merges whose choice is already made."""

    def __init__(self, graph: MutableGraph, conversion: Conversion) -> None:
        self.graph = graph
        self.conversion = conversion
        self.of: dict[str, State] = {}
        self.predicates: dict[str, Tensor] = {}  # of Switches and Merges
        self.bypassed: set[str] = set()  # Switches; what still uses one is on the side that is never taken
        self.ancestors: dict[str, frozenset[Hashable]] = {}
        for node in conversion.in_order(graph):
            if role(node) == "Switch":
                if len(node.inputs) != 2:
                    conversion.refuse(node, f"it has {len(node.inputs)} inputs: expected 2")
                self.predicates[node.name] = graph.through_identities(node.inputs[1])
            self.of[node.name] = self.state(node)
            self.ancestors[node.name] = self._ancestors(node)
            if role(node) == "Switch" and self.of[node.name] != DEAD:
                self._bypass_switch(node)
            elif role(node) == "Merge" and self.of[node.name] == DEAD:
                self._bypass_merge(node)

    def along(self, name: str, number: int) -> State:
        """The state that an edge carries. One from a Switch adds its predicate."""
        state = self.of.get(name, OUTSIDE)
        if state == DEAD or role(self.graph.nodes[name]) != "Switch":
            return state
        return without(state, self.predicates[name]) | {(self.predicates[name], number)}

    def state(self, node: Node) -> State:
        if any(name in self.bypassed for name, _ in node.inputs):
            return DEAD
        if role(node) == "Merge" and len(node.inputs) != 2:
            self.conversion.refuse(node, f"it has {len(node.inputs)} data inputs: expected 2")
        join = self._merged if role(node) == "Merge" else self._united
        state = OUTSIDE
        for edge in edges_into(node):
            other = self.along(*edge)
            if DEAD in (state, other):
                return DEAD
            state = other if state == OUTSIDE else join(node, state, other)
        return state

    def _united(self, node: Node, first: State, second: State) -> State:
        sides = {entry for entry in first | second if entry[1] != CONTROL}
        known = dict(sides)
        if len(known) < len(sides):
            found = f"one input is there {in_words(first)}, and one {in_words(second)}"
            self.conversion.refuse(node, f"it can never run: {found}")
        return frozenset(sides | {entry for entry in first | second if entry[0] not in known})

    def _merged(self, node: Node, first: State, second: State) -> State:
        differences = sorted(first ^ second)
        if [side for _, side in differences] != [0, 1] or differences[0][0] != differences[1][0]:
            found = f"one input is there {in_words(first)}, and one {in_words(second)}"
            expected = "them to differ in the side of one predicate, and nothing else"
            self.conversion.refuse(node, f"{found}: expected {expected}")
        self.predicates[node.name] = differences[0][0]
        return first & second

    def _ancestors(self, node: Node) -> frozenset[Hashable]:
        """The Merges, and the predicates of the Switches, that a node depends on."""
        found: frozenset[Hashable] = frozenset()
        for name in sources_of(node):
            others = self.ancestors.get(name, frozenset())
            if role(self.graph.nodes[name]) == "Merge":
                others |= {name}
            elif name in self.predicates:
                others |= {self.predicates[name]}
            if found <= others:  # most nodes can share one set with an input
                found = others
            elif not others <= found:
                found |= others
        return found

    def _bypass_switch(self, node: Node) -> None:
        sides = dict(self.of[node.name])
        side = sides.get(self.predicates[node.name], CONTROL)
        if side == CONTROL and self.conversion.as_tensorflow:
            side = sides.get(self.graph.through_identities(node.inputs[0]), CONTROL)
            if side != CONTROL:
                what = f"{node.name} is taken always to go the way of its data"
                self.conversion.warn("bypassed", node, f"{what}, which is the predicate of a branch around it")
        if side == CONTROL:
            return
        self.graph.reroute(node.name, {side: node.inputs[0], CONTROL: node.inputs[0]})
        self.of[node.name] = DEAD
        self.bypassed.add(node.name)

    def _bypass_merge(self, node: Node) -> None:
        live = [edge for edge in node.inputs if self.of.get(edge[0]) != DEAD]
        if not live:
            self.conversion.refuse(node, "both its inputs are dead, since each is on a side that is never taken")
        self.graph.reroute(node.name, dict.fromkeys((0, 1, CONTROL), live[0]))

    def refresh(self, name: str) -> None:
        """Work out again the states of all that depends on a node."""
        later = self.graph.downstream([name]) - {name}
        for node in self.conversion.in_order(self.graph):
            if node.name in later and self.of[node.name] != DEAD:
                self.of[node.name] = self.state(node)

    def groups(self) -> list[list[Node]]:
        """The live Merges that make one If each, innermost first."""
        groups: defaultdict[Hashable, list[Node]] = defaultdict(list)
        live = [name for name, state in self.of.items() if state != DEAD and role(self.graph.nodes[name]) == "Merge"]
        for name in sorted(live, key=lambda name: -len(self.of[name])):
            merge = self.graph.nodes[name]
            if name not in self.predicates:
                self.conversion.refuse(merge, "one of its inputs is there always: expected each to come after a Switch")
            groups[self.of[name], self.ancestors[name], self.predicates[name]].append(merge)
        return list(groups.values())
