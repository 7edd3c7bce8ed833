"""Each group of Merges becomes an If. (TensorFlow's functionalize_cond.cc)

A branch is a copy of what the Merges depend on, back to the Switches.
"""

from collections.abc import Sequence

from tfcompkit.explain.why import listed
from tfcompkit.formats.graphdef import writer
from tfcompkit.formats.graphdef.graphs import Node, Tensor
from tfcompkit.systems.bridge.functionalize.conversion import Conversion
from tfcompkit.systems.bridge.functionalize.graph import (
    CONTROL,
    MutableGraph,
    copy_of,
    dtype_of,
    edges_into,
    handed_down,
    role,
)
from tfcompkit.systems.bridge.functionalize.states import DEAD, States, in_words, without


def convert_conditionals(graph: MutableGraph, conversion: Conversion) -> None:
    converted = {name for name, node in graph.nodes.items() if role(node) == "Merge"}
    dead = []
    if converted:
        states = States(graph, conversion)
        replaced: dict[Tensor, Tensor] = {}
        for merges in states.groups():
            conditional = Conditional(states, merges)
            conditional.convert(replaced)
            converted |= conditional.copied
        dead = [name for name, state in states.of.items() if state == DEAD]
    _delete_the_rest(graph, conversion, dead, converted)


class Conditional:
    """The If for a group of Merges."""

    def __init__(self, states: States, merges: Sequence[Node]) -> None:
        self.states = states
        self.graph = states.graph
        self.conversion = states.conversion
        self.merges = merges
        self.predicate = states.predicates[merges[0].name]
        self.inputs: dict[Tensor, str] = {}  # what the If takes, and the name of the argument for each
        self.switched: dict[Tensor, Node] = {}  # the predicates of the Switches at which the branches begin
        self.waits: list[str] = []
        self.copied: set[str] = set()

    def argument(self, tensor: Tensor, user: Node) -> Tensor:
        if self._dtype(tensor).endswith("_ref"):
            problem = f"it brings the reference {tensor[0]} into a branch"
            self.conversion.refuse(user, f"{problem}: expected a value or a resource")
        return self.inputs.setdefault(tensor, writer.unused(f"arg{len(self.inputs)}", self.graph.nodes)), 0

    def _dtype(self, tensor: Tensor) -> str:
        return self.graph.nodes[tensor[0]].kind.outputs[tensor[1]]

    def through(self, switch: Node) -> Tensor:
        self.switched.setdefault(self.states.predicates[switch.name], switch)
        if len(self.switched) > 1:
            names = listed(node.name for node in self.switched.values())
            self.conversion.refuse(self.merges[0], f"its branches begin at {names}, which have different predicates")
        if not self.conversion.as_tensorflow:  # which drops them
            self.waits += switch.control_inputs
        return self.argument(switch.inputs[0], switch)

    def branch(self, side: int) -> list[Node]:
        nodes = self.graph.nodes
        copies: dict[str, Node] = {}
        ends = []
        for n, merge in enumerate(self.merges):
            edge = next((edge for edge in merge.inputs if (self.predicate, side) in self.states.along(*edge)), None)
            if edge is None:
                self.conversion.refuse(merge, f"it has no input {in_words(frozenset({(self.predicate, side)}))}")
            source = nodes[edge[0]]
            if role(source) == "Switch":
                edge = self.through(source)
            else:
                copies[source.name] = copy_of(source)
            ends.append(writer.end_node(writer.unused(f"result{n}", nodes), n, dtype_of(merge), edge))
        pending = list(copies.values())
        for node in pending:
            self.copied.add(node.name)
            pending += self._rewire(node, copies)
        return [*reversed(copies.values()), *ends]

    def _rewire(self, node: Node, copies: dict[str, Node]) -> list[Node]:
        """Give a copy its inputs inside the branch. Return the further copies that must be rewired."""
        state = self.states.of[node.name]
        outside = without(state, self.predicate)
        edges = edges_into(node)
        node.inputs = []
        node.control_inputs = []
        further = []
        for name, number in edges:
            source = self.graph.nodes[name]
            source_state = self.states.of[name]
            if role(source) == "Switch":
                if number != CONTROL:
                    node.inputs.append(self.through(source))
            elif source_state == state:
                if name not in copies:
                    copies[name] = copy_of(source)
                    further.append(copies[name])
                if number == CONTROL:
                    node.control_inputs.append(name)
                else:
                    node.inputs.append((name, number))
            elif number == CONTROL:
                if source_state != outside | {(self.predicate, CONTROL)}:  # the If waits for its predicate anyway
                    self.waits.append(name)
            elif source.op == "Const":
                copies.setdefault(name, Node(name, source.kind, source.device, source.offset))
                node.inputs.append((name, number))
            elif source_state == outside:
                node.inputs.append(self.argument((name, number), node))
            else:
                found = f"it runs {in_words(state)}, and its input {name} {in_words(source_state)}"
                self.conversion.refuse(node, f"{found}: expected a Switch for each predicate between them")
        return further

    def convert(self, replaced: dict[Tensor, Tensor]) -> None:
        """`replaced` has the output of an If for each Merge that is done."""
        graph = self.graph
        conversion = self.conversion
        states = self.states
        for merge in self.merges:
            if users := listed(user.name for user, number in graph.uses(merge.name) if number > 0):
                conversion.refuse(merge, f"{users} takes its output 1, and an If does not say which branch ran")
            if merge.op == "RefMerge":
                conversion.refuse(merge, "it gives a reference: expected a value or a resource")
        branches = {"else_branch": self.branch(0), "then_branch": self.branch(1)}
        arguments = [writer.end_node(name, n, self._dtype(t)) for n, (t, name) in enumerate(self.inputs.items())]
        bodies = {key: conversion.in_order(MutableGraph(arguments + body)) for key, body in branches.items()}
        node = writer.new_node(
            writer.unused(f"{self.merges[0].name}_if", graph.nodes),
            "If",
            [replaced.get(self.predicate, self.predicate), *self.inputs],
            Tcond=writer.dtype_value("bool"),
            Tin=writer.dtype_value([*map(self._dtype, self.inputs)]),
            Tout=writer.dtype_value([merge.kind.outputs[0] for merge in self.merges]),
            **{key: conversion.function(f"if_{key}", nodes) for key, nodes in bodies.items()},
            **handed_down(graph.nodes[self.predicate[0]]),
        )
        node.control_inputs = list(dict.fromkeys(self.waits))
        node.offset = self.merges[0].offset
        graph.add(node)
        conversion.bodies[node.name] = list(bodies.values())
        state = states.of[self.merges[0].name]
        states.of[node.name] = without(state, self.predicate)
        for n, merge in enumerate(self.merges):
            graph.reroute(merge.name, {0: (node.name, n), CONTROL: (node.name, CONTROL)})
            graph.add(writer.new_node(merge.name, "Identity", [(node.name, n)], T=merge.kind.attributes["T"]))
            replaced[merge.name, 0] = node.name, n
            states.of[merge.name] = states.of[node.name]
        if state != states.of[node.name]:
            states.refresh(node.name)


def _is_pivot(graph: MutableGraph, node: Node) -> bool:
    """What tf.cond makes for a branch's constants to wait for, whether or not there are any."""
    source = graph.nodes[node.inputs[0][0]] if node.op == "Identity" and node.inputs else node
    return role(source) == "Switch" and len({*map(graph.through_identities, source.inputs)}) == 1


def _may_be_fetched(graph: MutableGraph, conversion: Conversion, node: Node) -> bool:
    if conversion.has_results:
        return node.op == "_Retval"
    is_plumbing = role(node) == "Switch" or _is_pivot(graph, node)
    return not (graph.uses(node.name) or is_plumbing or conversion.effects_in(node))


def _delete_the_rest(graph: MutableGraph, conversion: Conversion, dead: list[str], converted: set[str]) -> None:
    """Every Switch that is left goes, with all that depends on it. Warn of what has no copy in an If."""
    switches = {name for name, node in graph.nodes.items() if role(node) == "Switch"}
    users = [user.name for name in switches for user, number in graph.uses(name) if number != CONTROL]
    never_run = graph.downstream(dead)
    deleted = graph.downstream(users + dead, switches) | switches
    for name, node in graph.nodes.items():
        if name in deleted and name not in converted:
            if name not in never_run:
                conversion.warn_of_deletion(node)
            if _may_be_fetched(graph, conversion, node):
                conversion.warn("output", node, f"{name} is deleted, since it may be dead and no Merge takes it")
    for name in deleted:
        del graph.nodes[name]
    for node in graph.nodes.values():
        node.control_inputs = [name for name in node.control_inputs if name not in deleted]
