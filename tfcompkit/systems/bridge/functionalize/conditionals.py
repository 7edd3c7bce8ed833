"""Each group of Merges becomes an If. (TensorFlow's functionalize_cond.cc)

A node's state says on which side of each predicate it runs. A branch is a copy of the nodes that have one state.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from tfcompkit.explain.why import listed
from tfcompkit.formats.graphdef import writer
from tfcompkit.formats.graphdef.graphs import Node
from tfcompkit.formats.graphdef.importer import Tensor
from tfcompkit.systems.bridge.functionalize.conversion import (
    CONTROL,
    Sheet,
    Workshop,
    copy_of,
    edges_into,
    handed_down,
    role,
)

State = frozenset[tuple[Tensor, int]]  # predicates and their sides; after a Switch's control edge the side is CONTROL
OUTSIDE: State = frozenset()
DEAD: State = frozenset({(("", 0), 0)})


def _words(state: State) -> str:
    sides = {0: "is false", 1: "is true", CONTROL: "is known"}
    return f"when {listed(f'{name} {sides[side]}' for (name, _), side in sorted(state))}" if state else "always"


def _without(state: State, predicate: Tensor) -> State:
    return frozenset(entry for entry in state if entry[0] != predicate)


class States:
    """Works out each node's state, and bypasses the Switches and Merges whose choice is already made."""

    def __init__(self, sheet: Sheet, shop: Workshop) -> None:
        self.sheet, self.shop = sheet, shop
        self.of: dict[str, State] = {}
        self.predicates: dict[str, Tensor] = {}  # of Switches and Merges
        self.bypassed: set[str] = set()  # Switches; what still uses one is on the side that is never taken
        self.ancestors: dict[str, frozenset[Hashable]] = {}
        for node in sheet.in_order(shop):
            if role(node) == "Switch":
                if len(node.inputs) != 2:
                    shop.refuse(node, f"it has {len(node.inputs)} inputs: expected 2")
                self.predicates[node.name] = sheet.through_identities(node.inputs[1])
            self.of[node.name], self.ancestors[node.name] = self.state(node), self._ancestors(node)
            if role(node) == "Switch" and self.of[node.name] != DEAD:
                self._bypass_switch(node)
            elif role(node) == "Merge" and self.of[node.name] == DEAD:
                self._bypass_merge(node)

    def along(self, name: str, number: int) -> State:
        state = self.of.get(name, OUTSIDE)
        if state == DEAD or role(self.sheet.nodes[name]) != "Switch":
            return state
        return _without(state, self.predicates[name]) | {(self.predicates[name], number)}

    def state(self, node: Node) -> State:
        if any(name in self.bypassed for name, _ in node.inputs):
            return DEAD
        if role(node) == "Merge" and len(node.inputs) != 2:
            self.shop.refuse(node, f"it has {len(node.inputs)} data inputs: expected 2")
        state, join = OUTSIDE, self._merged if role(node) == "Merge" else self._united
        for edge in edges_into(node):
            other = self.along(*edge)
            state = other if not state else DEAD if DEAD in (state, other) else join(node, state, other)
        return state

    def _united(self, node: Node, first: State, second: State) -> State:
        sides = {entry for entry in first | second if entry[1] != CONTROL}
        if len(known := dict(sides)) < len(sides):
            self.shop.refuse(node, f"it can never run: one input is there {_words(first)}, and one {_words(second)}")
        return frozenset(sides | {entry for entry in first | second if entry[0] not in known})

    def _merged(self, node: Node, first: State, second: State) -> State:
        differences = sorted(first ^ second)
        if [side for _, side in differences] != [0, 1] or differences[0][0] != differences[1][0]:
            found = f"one input is there {_words(first)}, and one {_words(second)}"
            self.shop.refuse(node, f"{found}: expected them to differ in the side of one predicate, and nothing else")
        self.predicates[node.name] = differences[0][0]
        return first & second

    def _ancestors(self, node: Node) -> frozenset[Hashable]:
        found = frozenset[Hashable]()
        for name in dict(edges_into(node)):
            own = {"Merge": name, "Switch": self.predicates.get(name)}.get(role(self.sheet.nodes[name]))
            other = self.ancestors.get(name, found) | {own} if own else self.ancestors.get(name, found)
            found = found if other <= found else other if found <= other else found | other
        return found

    def _bypass_switch(self, node: Node) -> None:
        sides = dict(self.of[node.name])
        if (side := sides.get(self.predicates[node.name], CONTROL)) == CONTROL:
            side = sides.get(self.sheet.through_identities(node.inputs[0]), CONTROL)
            if side == CONTROL or not self.shop.as_tensorflow:
                return
            what = (
                f"{node.name} is taken always to go the way of its data, which is the predicate of a branch around it"
            )
            self.shop.warn("bypassed", node, what)
        self.sheet.reroute(node.name, {side: node.inputs[0], CONTROL: node.inputs[0]})
        self.of[node.name] = DEAD
        self.bypassed.add(node.name)

    def _bypass_merge(self, node: Node) -> None:
        live = [edge for edge in node.inputs if self.of.get(edge[0]) != DEAD]
        if not live:
            self.shop.refuse(node, "both its inputs are dead, since each is on a side that is never taken")
        self.sheet.reroute(node.name, dict.fromkeys((0, 1, CONTROL), live[0]))

    def refresh(self, name: str) -> None:
        """Work out again the states of all that depends on a node."""
        later = {*self.sheet.downstream([name])[1:]}
        for node in self.sheet.in_order(self.shop):
            if node.name in later and self.of[node.name] != DEAD:
                self.of[node.name] = self.state(node)


class Conditional:
    """The If for a group of Merges."""

    def __init__(self, states: States, merges: Sequence[Node]) -> None:
        self.states, self.sheet, self.shop, self.merges = states, states.sheet, states.shop, merges
        self.predicate = states.predicates[merges[0].name]
        self.inputs: dict[Tensor, str] = {}  # what the If takes, and the name of the argument for each
        self.switched: dict[Tensor, Node] = {}  # the predicates of the Switches at which the branches begin
        self.waits: list[str] = []
        self.copied: list[Node] = []

    def argument(self, tensor: Tensor, user: Node) -> Tensor:
        if self._dtype(tensor).endswith("_ref"):
            self.shop.refuse(user, f"it brings the reference {tensor[0]} into a branch: expected a value or a resource")
        return self.inputs.setdefault(tensor, writer.unused(f"arg{len(self.inputs)}", self.sheet.nodes)), 0

    def _dtype(self, tensor: Tensor) -> str:
        return self.sheet.nodes[tensor[0]].kind.outputs[tensor[1]]

    def through(self, switch: Node) -> Tensor:
        self.switched.setdefault(self.states.predicates[switch.name], switch)
        if len(self.switched) > 1:
            names = listed(node.name for node in self.switched.values())
            self.shop.refuse(self.merges[0], f"its branches begin at {names}, which have different predicates")
        if not self.shop.as_tensorflow:  # which drops them
            self.waits += switch.control_inputs
        return self.argument(switch.inputs[0], switch)

    def branch(self, side: int) -> list[Node]:
        states, nodes, copies, ends = self.states, self.sheet.nodes, dict[str, Node](), list[Node]()
        for n, merge in enumerate(self.merges):
            edges = [edge for edge in merge.inputs if (self.predicate, side) in states.along(*edge)]
            if not edges:
                self.shop.refuse(merge, f"it has no input {_words(frozenset({(self.predicate, side)}))}")
            if role(source := nodes[edges[0][0]]) == "Switch":
                edges = [self.through(source)]
            else:
                copies[source.name] = copy_of(source)
            name = writer.unused(f"result{n}", nodes)
            ends.append(writer.end_node(name, n, merge.kind.outputs[0].removesuffix("_ref"), edges[0]))
        pending = [*copies.values()]
        for node in pending:
            old, node.inputs, node.control_inputs = edges_into(node), [], []
            for name, number in old:
                source, is_control = nodes[name], number == CONTROL
                if role(source) == "Switch":
                    node.inputs += [self.through(source)] * (not is_control)
                elif states.of[name] == states.of[node.name] or (source.op == "Const" and not is_control):
                    node.inputs += [(name, number)] * (not is_control)
                    node.control_inputs += [name] * is_control
                    if name not in copies and states.of[name] == states.of[node.name]:
                        pending.append(copies.setdefault(name, copy_of(source)))
                    elif name not in copies:
                        copies[name] = Node(name, source.kind, source.device, source.offset)
                elif is_control:
                    is_pivot = states.of[name] == _without(states.of[node.name], self.predicate) | {
                        (self.predicate, CONTROL)
                    }
                    self.waits += [name] * (not is_pivot)
                elif states.of[name] == _without(states.of[node.name], self.predicate):
                    node.inputs.append(self.argument((name, number), node))
                else:
                    found = f"it runs {_words(states.of[node.name])}, and its input {name} {_words(states.of[name])}"
                    self.shop.refuse(node, f"{found}: expected a Switch for each predicate between them")
        self.copied += [nodes[node.name] for node in pending]
        return [*reversed(copies.values()), *ends]

    def convert(self, replaced: dict[Tensor, Tensor]) -> None:
        sheet, shop, states = self.sheet, self.shop, self.states
        for merge in self.merges:
            if users := [user.name for user, number in sheet.uses(merge.name) if number > 0]:
                shop.refuse(merge, f"{listed(users)} takes its output 1, and an If does not say which branch ran")
            if merge.op == "RefMerge":
                shop.refuse(merge, "it gives a reference: expected a value or a resource")
        branches = {key: self.branch(side) for side, key in enumerate(("else_branch", "then_branch"))}
        arguments = [writer.end_node(name, n, self._dtype(t)) for n, (t, name) in enumerate(self.inputs.items())]
        parts = {key: Sheet([*arguments, *body]).in_order(shop) for key, body in branches.items()}
        node = writer.new_node(
            writer.unused(f"{self.merges[0].name}_if", sheet.nodes),
            "If",
            [replaced.get(self.predicate, self.predicate), *self.inputs],
            Tcond=writer.dtype_value("bool"),
            Tin=writer.dtype_value([*map(self._dtype, self.inputs)]),
            Tout=writer.dtype_value([merge.kind.outputs[0] for merge in self.merges]),
            **{key: shop.function(f"if_{key}", nodes) for key, nodes in parts.items()},
            **handed_down(sheet.nodes[self.predicate[0]]),
        )
        node.control_inputs, node.offset = list(dict.fromkeys(self.waits)), self.merges[0].offset
        shop.parts[node.name] = [*parts.values()]
        before = states.of[self.merges[0].name]
        states.of[sheet.add(node).name] = _without(before, self.predicate)
        for n, merge in enumerate(self.merges):
            sheet.reroute(merge.name, {0: (node.name, n), CONTROL: (node.name, CONTROL)})
            dtype, replaced[merge.name, 0] = merge.kind.attributes["T"], (node.name, n)
            sheet.add(writer.new_node(merge.name, "Identity", [(node.name, n)], T=dtype))
            states.of[merge.name] = states.of[node.name]
        if before != states.of[node.name]:
            states.refresh(node.name)


def _groups(states: States) -> list[list[Node]]:
    """The live Merges that make one If each, innermost first."""
    groups: defaultdict[Hashable, list[Node]] = defaultdict(list)
    merges = [node for name in states.of if role(node := states.sheet.nodes[name]) == "Merge"]
    for merge in sorted(merges, key=lambda merge: -len(states.of[merge.name])):
        if states.of[merge.name] != DEAD:
            if merge.name not in states.predicates:
                states.shop.refuse(merge, "one of its inputs is there always: expected each to come after a Switch")
            groups[states.of[merge.name], states.ancestors[merge.name], states.predicates[merge.name]].append(merge)
    return [*groups.values()]


def _is_pivot(sheet: Sheet, node: Node) -> bool:
    """What tf.cond makes for a branch's constants to wait for, whether or not there are any."""
    source = sheet.nodes[node.inputs[0][0]] if node.op == "Identity" and node.inputs else node
    return role(source) == "Switch" and len({*map(sheet.through_identities, source.inputs)}) == 1


def _may_be_fetched(sheet: Sheet, shop: Workshop, node: Node) -> bool:
    if shop.has_results:
        return node.op == "_Retval"
    return not (sheet.uses(node.name) or role(node) == "Switch" or _is_pivot(sheet, node) or shop.effects_in(node))


def _delete_the_rest(sheet: Sheet, shop: Workshop, dead: Sequence[str], copies: set[str], merges: set[str]) -> None:
    switches = {name for name, node in sheet.nodes.items() if role(node) == "Switch"}
    users = [user.name for name in switches for user, number in sheet.uses(name) if number != CONTROL]
    never_run = {*sheet.downstream(dead)}
    doomed = {*sheet.downstream([*users, *dead], switches), *switches}
    for name, node in sheet.nodes.items():
        if name in doomed and name not in copies and name not in merges:
            if name not in never_run:
                shop.delete_uncopied(node)
            if _may_be_fetched(sheet, shop, node):
                shop.warn("output", node, f"{name} is deleted, since it may be dead and no Merge takes it")
    for name in doomed:
        del sheet.nodes[name]
    for node in sheet.nodes.values():
        node.control_inputs = [name for name in node.control_inputs if name not in doomed]


def convert_conditionals(sheet: Sheet, shop: Workshop) -> None:
    merges = {name for name, node in sheet.nodes.items() if role(node) == "Merge"}
    dead, copies, replaced = list[str](), set[str](), dict[Tensor, Tensor]()
    if merges:
        states = States(sheet, shop)
        for group in _groups(states):
            (conditional := Conditional(states, group)).convert(replaced)
            copies.update(node.name for node in conditional.copied)
        dead = [name for name, state in states.of.items() if state == DEAD]
    _delete_the_rest(sheet, shop, dead, copies, merges)
