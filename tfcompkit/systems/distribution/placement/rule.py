"""The placer: each group gets the first device that fits its request, unless a neighbour suggests another.

(TensorFlow's placer.cc)
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from tfcompkit.systems.distribution.names import DeviceName, preference
from tfcompkit.systems.distribution.nodes import Node, Use, is_reference, uses_by_source
from tfcompkit.systems.distribution.placement.groups import Group, Groups


class Choice(NamedTuple):
    """How a group came by its device: `node` was the first of it to be placed, and may have followed a `neighbour`."""

    node: Node
    candidates: Sequence[DeviceName]
    neighbour: Node | None


def is_generator(node: Node) -> bool:
    """It makes one value from nothing, as a constant does."""
    return not node.data_inputs and len(node.outputs) == 1 and not is_reference(node.outputs[0])


def reads_only_metadata(node: Node) -> bool:
    """ShapeN is not among them."""
    return node.type in ("tf.Shape", "tf.Size", "tf.Rank")


def is_identity_between_equals(node: Node, uses: Sequence[Use]) -> bool:
    """It asks for nothing, and its one input and its one reader ask for the same, letter for letter."""
    if node.type not in ("tf.Identity", "tf.RefIdentity") or node.request or len(node.inputs) != 1 or len(uses) > 1:
        return False
    return node.inputs[0].source.request == (uses[0].reader.request if uses else "")


def neighbour_to_follow(node: Node, uses: Sequence[Use]) -> Node | None:
    if is_generator(node) and not node.is_passed_in:
        return uses[0].reader if len({use.reader.device for use in uses}) == 1 else None
    if node.inputs and (reads_only_metadata(node) or is_identity_between_equals(node, uses)):
        return node.inputs[0].source
    return None


def wishes(group: Group, soft: bool) -> list[DeviceName]:
    """Soft placement falls back on where the group's resources are, and then on any device of the host."""
    if not soft:
        return [group.request]
    host = group.request.host
    return [group.request, host.filled_from(group.home), host]


def assign_devices(nodes: Sequence[Node], groups: Groups, devices: Sequence[DeviceName]) -> dict[Group, Choice]:
    """Generators wait until their readers are placed. A group that no device fits is left without one."""
    uses = uses_by_source(nodes)
    fitting = cache(lambda wish: sorted(filter(wish.agrees_with, devices), key=preference))
    choices: dict[Group, Choice] = {}
    for node in sorted(nodes, key=is_generator):
        group = groups.of[node]
        if group in choices:
            node.device = choices[group].node.device
            continue
        candidates: list[DeviceName] = next(filter(None, map(fitting, wishes(group, groups.soft))), [])
        neighbour = neighbour_to_follow(node, uses[node])
        if neighbour and neighbour.device in candidates:
            node.device = neighbour.device
        else:
            neighbour = None
            node.device = candidates[0] if candidates else None
        choices[group] = Choice(node, candidates, neighbour)
    return choices
