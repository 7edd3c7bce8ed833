"""A graph of nodes that can be rewritten in place, and what the rewrites ask of a node."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from dataclasses import replace
from typing import Any

from tfcompkit.formats.graphdef import writer
from tfcompkit.formats.graphdef.graphs import Node, Tensor

CONTROL = -1  # stands for an output's number on a control edge
HANDED_DOWN = ("_tpu_replicate", "_xla_outside_compilation")
READS = ("ReadVariableOp", "ResourceGather", "ResourceGatherNd", "VarIsInitializedOp", "VariableShape")
HANDLES = ("VarHandleOp", "Variable", "VariableV2")


def role(node: Node) -> str:
    """Its op, without what marks a variant for references."""
    return node.op.removeprefix("Ref")


def dtype_of(node: Node) -> str:
    return node.kind.outputs[0].removesuffix("_ref")


def has_effect(node: Node) -> bool:
    """An update of a reference variable has one too, though the op registry does not call it stateful."""
    is_update = role(node) == node.op and any(dtype.endswith("_ref") for dtype in node.kind.inputs)
    return is_update or (writer.is_stateful(node) and node.op not in READS + HANDLES)


def handed_down(node: Node) -> dict[str, Any]:
    """The attributes that a new If or While takes from its predicate."""
    return {key: value for key, value in node.kind.attributes.items() if key in HANDED_DOWN}


def edges_into(node: Node) -> list[Tensor]:
    return [*node.inputs, *((name, CONTROL) for name in node.control_inputs)]


def sources_of(node: Node) -> list[str]:
    return [name for name, _ in edges_into(node)]


def copy_of(node: Node) -> Node:
    return replace(node, inputs=[*node.inputs], control_inputs=[*node.control_inputs])


class MutableGraph:
    def __init__(self, nodes: Iterable[Node]) -> None:
        self.nodes: dict[str, Node] = {}
        self._users: defaultdict[str, dict[str, None]] = defaultdict(dict)  # may hold some that no longer are
        for node in nodes:
            self.add(node)

    def add(self, node: Node) -> Node:
        """It takes the place of any node of its name."""
        self.nodes[node.name] = node
        for name in sources_of(node):
            self._users[name][node.name] = None
        return node

    def uses(self, name: str) -> list[tuple[Node, int]]:
        """Each edge out of a node, as its user and the output."""
        users = [self.nodes[user] for user in self._users[name] if user in self.nodes]
        return [(user, number) for user in users for source, number in edges_into(user) if source == name]

    def reroute(self, name: str, to: Mapping[int, Tensor]) -> None:
        """Let the users of these outputs take others."""
        for user in dict.fromkeys(user for user, _ in self.uses(name)):
            user.inputs = [to.get(edge[1], edge) if edge[0] == name else edge for edge in user.inputs]
            if CONTROL in to:
                user.control_inputs = [to[CONTROL][0] if other == name else other for other in user.control_inputs]
            self.add(user)

    def through_identities(self, tensor: Tensor) -> Tensor:
        node = self.nodes[tensor[0]]
        while role(node) == "Identity" and node.inputs:
            tensor = node.inputs[0]
            node = self.nodes[tensor[0]]
        return tensor

    def downstream(self, names: Iterable[str], ends: Container[str] = ()) -> set[str]:
        """These and all that depends on them, other than by way of the `ends`."""
        found = set()
        pending = list(names)
        while pending:
            name = pending.pop()
            if name not in found and name not in ends:
                pending += [user.name for user, _ in self.uses(name)]
            found.add(name)
        return found
