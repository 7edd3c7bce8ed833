"""Whatever the placer said, the partitioner moves a Switch, an Exit, an Enter or a NextIteration to a neighbour."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from tfcompkit.ir.op_types import ENTER, EXIT, SWITCH
from tfcompkit.systems.distribution.names import DeviceName
from tfcompkit.systems.distribution.nodes import NEXT_ITERATION, Node, Use, is_reference, uses_by_source


class Move(NamedTuple):
    """`outcomes` has every device on which another order of the walk might leave the node."""

    neighbour: Node
    placed_on: DeviceName | None
    outcomes: set[DeviceName | None]


def leaders(node: Node, uses: Sequence[Use]) -> list[Node]:
    """The neighbours whose device a node may take. It takes that of the first."""
    if node.type in (SWITCH, "tf_executor._SwitchN", EXIT):
        return [edge.source for edge in node.data_inputs[:1]]
    if node.type == NEXT_ITERATION or (node.type == ENTER and not is_reference(node.outputs[0])):
        return [use.reader for use in uses if not use.edge.is_control]
    return []


def move_control_flow(nodes: Sequence[Node]) -> dict[Node, Move]:
    """A depth-first walk. A node may move before its neighbour has, so the order matters, and TensorFlow's varies."""
    uses = uses_by_source(nodes)
    leaders_of = {node: found for node in nodes if (found := leaders(node, uses[node]))}
    outcomes = _outcomes(leaders_of)
    moves = {node: Move(found[0], node.device, outcomes[node]) for node, found in leaders_of.items()}
    visited = set()
    stack = [node for node in nodes if not node.inputs]
    while stack:
        node = stack.pop()
        if node not in visited:
            visited.add(node)
            if node in leaders_of:
                node.device = leaders_of[node][0].device
            stack += [use.reader for use in uses[node]]
    return moves


def _is_reached_only_through(node: Node, other: Node) -> bool:
    return all(edge.source is other for edge in node.inputs)


def _outcomes(leaders_of: dict[Node, list[Node]]) -> dict[Node, set[DeviceName | None]]:
    """A node may see its leader before that has moved, or after, unless the edges settle which."""
    followers = defaultdict[Node, list[Node]](list)
    pending = []
    for node, found in leaders_of.items():
        for leader in found:
            if leader not in leaders_of or not _is_reached_only_through(node, leader):
                pending.append((node, leader.device))
            if not _is_reached_only_through(leader, node):
                followers[leader].append(node)
    outcomes: dict[Node, set[DeviceName | None]] = {node: set() for node in leaders_of}
    for node, device in pending:
        if device not in outcomes[node]:
            outcomes[node].add(device)
            pending += [(follower, device) for follower in followers[node]]
    return outcomes
