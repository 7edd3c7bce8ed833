"""Colocation groups: the nodes that must share a device, and what they ask for. (TensorFlow's colocation_graph.cc)"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tfcompkit.ir import registry, syntax
from tfcompkit.ir.op_types import tf_types
from tfcompkit.ir.structure import Lineage
from tfcompkit.systems.distribution.names import ANYWHERE, DeviceName, parsed
from tfcompkit.systems.distribution.nodes import Node, Use, all_uses, is_reference

# These hand a resource on, or to a function, and do not touch it. TensorFlow exempts them from its group.
EXEMPT = tf_types("""
    DeleteMultiDeviceIterator ExperimentalGroupByReducerDataset ExperimentalGroupByWindowDataset
    ExperimentalMapAndBatchDataset ExperimentalParallelInterleaveDataset ExperimentalScanDataset
    ExperimentalTakeWhileDataset FilterDataset FlatMapDataset GeneratorDataset GroupByReducerDataset
    GroupByWindowDataset IdentityN InterleaveDataset LegacyParallelInterleaveDatasetV2 MapAndBatchDataset MapDataset
    ParallelFilterDataset ParallelInterleaveDataset ParallelInterleaveDatasetV2 ParallelInterleaveDatasetV3
    ParallelInterleaveDatasetV4 ParallelMapDataset ParallelMapDatasetV2 PartitionedCall ReduceDataset
    RpcServerRegister ScanDataset StatefulPartitionedCall TakeWhileDataset
""")
DATASET = re.compile(r"tf\.(\w*Dataset(V\d+)?|DatasetFromGraph)")


class Link(NamedTuple):
    """`node` must be with `other`: it takes a "resource", a "reference" or a "dataset" from it, or is "colocated"."""

    node: Node
    kind: str
    other: Node


class Conflict(NamedTuple):
    """A link that cannot hold, and on each side of it a node whose request stands in the way."""

    link: Link
    near: Node
    far: Node


@dataclass(eq=False)
class Group:
    members: list[Node]
    request: DeviceName = ANYWHERE
    home: DeviceName = ANYWHERE  # what the resources in it ask for, which no other member can overrule
    askers: dict[tuple[DeviceName, bool], Node] = field(default_factory=dict)  # one for each request, and if a home


def request_of(node: Node) -> DeviceName:
    return parsed(node.request) or ANYWHERE


def is_resource(value_type: str) -> bool:
    return bool(syntax.RESOURCE_TYPE.match(value_type))


def makes_a_resource(node: Node) -> bool:
    is_generator = not node.data_inputs and len(node.outputs) == 1
    return is_generator and (is_resource(node.outputs[0]) or is_reference(node.outputs[0]))


def takes_a_reference(use: Use) -> bool:
    """Any other op that is given a reference only reads its value."""
    reader = use.reader
    if reader.type.startswith("tf_executor."):
        return bool(reader.outputs) and is_reference(reader.outputs[0])
    signature = registry.signature(reader.type)
    inputs = signature and signature.inputs
    return bool(inputs and inputs[min(use.place, len(inputs) - 1)].is_reference)


def binding(use: Use) -> str:
    """What ties the two ends of an edge to one device, if anything does."""
    edge = use.edge
    if is_reference(edge.type) and takes_a_reference(use):
        return "reference"
    if is_resource(edge.type) and use.reader.type not in EXEMPT:
        return "resource"
    if "variant" in edge.type and DATASET.fullmatch(edge.source.type) and DATASET.fullmatch(use.reader.type):
        return "dataset"
    return ""


def softly_merged(one: DeviceName, other: DeviceName) -> DeviceName:
    """Soft placement leaves open what two requests disagree on."""
    merged = one.filled_from(other)
    if not one._replace(id=None).agrees_with(other):
        return merged.host
    return merged if one.agrees_with(other) else merged._replace(id=None)


class Groups:
    """Resource and reference edges are joined first, and then the `_class` attributes."""

    def __init__(self, nodes: Sequence[Node], lineage: Lineage, soft: bool) -> None:
        self.soft = soft
        self.of = {node: self._alone(node) for node in nodes}
        self.links = defaultdict[Node, list[Link]](list)  # those that joined two groups, so a tree for each
        self.conflicts: list[Conflict] = []

        for use in all_uses(nodes):
            if kind := binding(use):
                self._follow_edge(Link(use.reader, kind, use.edge.source))
        named = {node.name: node for node in reversed(nodes)}
        # A class is that of the node with its name. Only soft placement depends on which member comes first.
        first_in_class = {} if soft else dict(named)
        for node in nodes:
            own_class = [node.name] if named[node.name] is node else []
            for name in colocated_with(node, lineage) + own_class:
                self._colocate(Link(node, "colocated", first_in_class.setdefault(name, node)))

    @staticmethod
    def _alone(node: Node) -> Group:
        if not node.request:
            return Group([node])
        request = request_of(node)
        is_home = makes_a_resource(node)
        return Group([node], request, request if is_home else ANYWHERE, {(request, is_home): node})

    def _follow_edge(self, link: Link) -> None:
        """Where the two disagree, the reader's request gives way to that of the resource."""
        reader = self.of[link.node]
        source = self.of[link.other]
        if not reader.home.agrees_with(source.home):
            self._note_conflict(link, homes_only=True)
            return
        if not reader.request.agrees_with(source.request):
            reader.request = reader.home.filled_from(source.request)
            reader.askers = {key: node for key, node in reader.askers.items() if key[1]}
        self._colocate(link)

    def _colocate(self, link: Link) -> None:
        one = self.of[link.node]
        other = self.of[link.other]
        if one is other:
            return
        firm = one.request.host if self.soft else one.request
        if not (one.home.agrees_with(other.home) and firm.agrees_with(other.request)):
            if not (self.soft and link.kind == "colocated"):  # which soft placement passes over
                self._note_conflict(link, homes_only=False)
            return
        larger, smaller = sorted((one, other), key=lambda group: len(group.members), reverse=True)
        larger.home = one.home.filled_from(other.home)
        larger.request = larger.home.filled_from(softly_merged(one.request, other.request))
        larger.askers = smaller.askers | larger.askers
        larger.members += smaller.members
        self.of.update(dict.fromkeys(smaller.members, larger))
        self.links[link.node].append(link)
        self.links[link.other].append(link)

    def _note_conflict(self, link: Link, homes_only: bool) -> None:
        near, far = (
            [node for (_, is_home), node in self.of[end].askers.items() if is_home or not homes_only]
            for end in (link.node, link.other)
        )
        pairs = ((one, other) for one in near for other in far if not request_of(one).agrees_with(request_of(other)))
        self.conflicts.append(Conflict(link, *next(pairs, (link.node, link.other))))

    def chain(self, start: Node, end: Node) -> list[Link]:
        """The links that lead from one member of a group to another."""
        reached_by: dict[Node, Link] = {}
        pending = [end]
        for node in pending:
            for link in self.links.get(node, ()):
                if other_end(link, node) not in reached_by:
                    reached_by[other_end(link, node)] = link
                    pending.append(other_end(link, node))
        links = []
        while start is not end:
            links.append(reached_by[start])
            start = other_end(links[-1], start)
        return links


def other_end(link: Link, node: Node) -> Node:
    return link.other if node is link.node else link.node


def colocated_with(node: Node, lineage: Lineage) -> list[str]:
    """The names in its `_class` attribute."""
    text = lineage.attributes[node.attributes].texts.get("_class")
    entries = lineage.decode(text) if text else []
    if not isinstance(entries, list):
        return []
    return [entry.removeprefix("loc:@") for entry in entries if str(entry).startswith("loc:@")]
