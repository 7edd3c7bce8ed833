"""Which constraint put an op where it is, and the chain on both sides of a conflict."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tfcompkit.explain.why import Step, Why, listed
from tfcompkit.ir.views import Op
from tfcompkit.systems.distribution.names import DeviceName, parsed
from tfcompkit.systems.distribution.nodes import Node
from tfcompkit.systems.distribution.placement.groups import Conflict, Group, Groups, Link, request_of
from tfcompkit.systems.distribution.placement.rule import Choice, is_generator, reads_only_metadata

RULE = (
    "Ops that are colocated, or joined by a resource or a reference, share a device that fits all their requests; a "
    "resource's request overrules its users'. Where that leaves a choice, a tf.function's argument is on the default "
    "device, an op without inputs follows its readers, Shape, Size and Rank follow their input, and any other takes "
    "the first device."
)


class Record(NamedTuple):
    """What the placer noted."""

    groups: Groups
    choices: Mapping[Group, Choice]
    devices: Sequence[DeviceName]


def step(node: Node, text: str) -> Step:
    assert node.thing
    return Step(f"{node} {text}", node.thing if isinstance(node.thing, Op) else node.thing.owner)


def where(node: Node) -> str:
    return node.device.short if node.device else "no device"


def _asks(node: Node) -> Step:
    return step(node, f"asks for {node.request}")


def _linked(link: Link) -> Step:
    if link.kind == "colocated":
        return step(link.node, f"is colocated with {link.other}")
    return step(link.node, f"takes a {link.kind} from {link.other}, so the two share a device")


def _why(summary: str, steps: Sequence[Step], nodes: Sequence[Node], links: Sequence[Link] = ()) -> Why:
    along = [*nodes[:1], *(end for link in links for end in (link.other, link.node)), *nodes[1:]]
    return Why(summary, steps, RULE, [node.thing for node in dict.fromkeys(along) if node.thing])


def conflict(groups: Groups, found: Conflict) -> Why:
    link, near, far = found
    links = [*groups.chain(far, link.other), link, *groups.chain(link.node, near)]
    summary = f"{far} asks for {far.request} and {near} for {near.request}, but they must share a device."
    return _why(summary, [_asks(far), *map(_linked, links), _asks(near)], [far, near], links)


def unreadable(node: Node) -> Why:
    summary = f"{node} asks for {node.request!r}, which TensorFlow cannot read: expected a name such as /device:CPU:1."
    return _why(summary, [], [node])


def _requests(groups: Groups, node: Node) -> tuple[list[Node], list[Link]]:
    """The members whose requests hold for a node's group, and the links from them to it."""
    group = groups.of[node]
    if request_of(node) == group.request:
        return [node] if node.request else [], []
    askers = [*{request: asker for (request, _), asker in group.askers.items()}.values()]
    return askers, [*dict.fromkeys(link for asker in askers for link in groups.chain(asker, node))]


def no_device(record: Record, node: Node) -> Why:
    askers, links = _requests(record.groups, node)
    known = listed(device.short for device in record.devices)
    summary = f"{node} must be on {record.groups.of[node].request}, and there is no such device: only {known}."
    return _why(summary, [*map(_asks, askers), *map(_linked, links)], [*askers, node], links)


def _deciding(record: Record, group: Group) -> Choice:
    """An argument is placed after the ops that use it, but if none of them has a preference, it is what holds them."""
    choice = record.choices[group]
    arguments = [member for member in group.members if member.is_passed_in]
    if arguments and not group.askers and choice.neighbour is None:
        return choice._replace(node=arguments[0])
    return choice


def _choice(record: Record, choice: Choice) -> str:
    """Why the first of a group to be placed took its device, where the requests left that open."""
    node, candidates, neighbour = choice
    if node.device and not record.groups.of[node].request.agrees_with(node.device):
        return "is moved by soft placement, since no device fits the request"
    if node.is_passed_in:
        return "is an argument of a tf.function, and so is taken to be on the default device"
    if len(candidates) == 1:
        return "takes the only device there is"
    if neighbour is None:
        return f"takes the first of {listed(device.short for device in candidates)}"
    if is_generator(node):
        return f"has no input, and follows its reader {neighbour}"
    if reads_only_metadata(node):
        return f"needs only the shape of {neighbour}, and stays beside it"
    return f"only hands on {neighbour}, and stays beside it"


def explain(record: Record, node: Node) -> Why:
    groups = record.groups
    group = groups.of[node]
    if parsed(node.request) is None:
        return unreadable(node)
    for found in groups.conflicts:
        if group in (groups.of[found.link.node], groups.of[found.link.other]):
            return conflict(groups, found)
    if node.device is None:
        return no_device(record, node)

    askers, links = _requests(groups, node)
    steps = [*map(_asks, askers), *map(_linked, links)]
    choice = _deciding(record, group)
    if askers and len(choice.candidates) == 1 and group.request.agrees_with(node.device):
        others = [asker for asker in askers if asker is not node]
        cause = f"it must be with {listed(others)}" if others else "it asks for that"
        nodes = [*askers, node]
    else:
        reason = _choice(record, choice)
        further = [link for link in groups.chain(choice.node, node) if link not in links]
        steps += [step(choice.node, reason), *map(_linked, further)]
        links += further
        cause = f"it {reason}" if choice.node is node else f"it must be with {choice.node}, which {reason}"
        nodes = [*askers, *filter(None, [choice.neighbour]), choice.node, node]
    if not request_of(node).agrees_with(node.device):
        steps.append(step(node, f"asked for {node.request}, and is overruled"))
    return _why(f"{node} is on {where(node)}: {cause}.", steps, nodes, links)
