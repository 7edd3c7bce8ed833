"""Cluster formation. (TensorFlow's tpu_cluster_formation.cc)"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from tfcompkit.explain.why import listed
from tfcompkit.ir import edits
from tfcompkit.ir.arrays import Ragged, where
from tfcompkit.ir.op_types import FUNCTION
from tfcompkit.ir.placement import device_parts
from tfcompkit.ir.program import Program
from tfcompkit.ir.structure import Attributes
from tfcompkit.ir.verify import verify
from tfcompkit.systems.bridge.clustering.replication import Replicator
from tfcompkit.systems.bridge.clustering.tree import NOWHERE, Node, Tree, lists_of
from tfcompkit.systems.bridge.clustering.witness import (
    CLUSTER,
    DEVICE_RETURN,
    DEVICE_TYPE,
    MARK,
    METADATA,
    OLD_MARK,
    REPLICATED_INPUT,
    REPLICATED_OUTPUT,
    Cluster,
    Fault,
    Link,
)
from tfcompkit.systems.effects.implied_order import implied_order

DEVICE_TYPES = ("", "CPU", "GPU", "TPU")
MOST_REPLICAS = 2**16


class Formation:
    """`run` gives the new program or raises a Fault. `doubts` has the faults that TensorFlow lets pass."""

    def __init__(self, program: Program, as_tensorflow: bool) -> None:
        self.program = program
        self.as_tensorflow = as_tensorflow
        self.tree = Tree(program)
        self.clusters: list[Cluster] = []
        self.doubts: list[Fault] = []

    def run(self) -> Program:
        tree = self.tree
        for op in tree.nodes:
            self.canonicalize(op)
        for function in tree.ops(tree.module.regions[0]):
            if function.type == FUNCTION and function.regions:
                self.form_within(function)
                self.remove_inputs_and_outputs(function)
        self.check_order()
        return verify(tree.finished())

    def canonicalize(self, op: Node) -> None:
        """A constant loses its mark with all else but its value, since equal constants may have been merged."""
        texts = op.attributes.texts
        if op.type == "tf.Const":
            self.tree.set_attributes(op, {key: text for key, text in texts.items() if key == "value"})
        elif OLD_MARK in texts:
            self.tree.set_attributes(op, _without(op, OLD_MARK) | {MARK: texts[OLD_MARK], DEVICE_TYPE: '"TPU"'})

    def form_within(self, function: Node) -> None:
        """Clusters are formed in the outermost blocks that have metadata."""
        pending = [function]
        while pending:
            holder = pending.pop()
            if len(holder.regions) > self.program.structure.ops.regions[holder.row]:
                raise Fault("blocks", holder, "has a region of several blocks: expected one")
            for block in holder.regions:
                if metadata := self.take_metadata(block):
                    for name, members in self.members(block).items():
                        if name in metadata:
                            self.form(block, self.described(name, metadata[name], members))
                else:
                    pending += reversed(self.tree.ops(block))

    def take_metadata(self, block: int) -> dict[str, Node]:
        found: dict[str, Node] = {}
        for op in self.tree.ops(block):
            if op.type == METADATA:
                name = self.tree.attribute(op, MARK)
                if not name or type(name) is not str:
                    raise Fault("metadata", op, f"names no cluster: expected a name in {OLD_MARK} or {MARK}")
                if name in found:
                    raise Fault("metadata", op, f"describes the cluster {name!r} a second time: expected one such op")
                found[name] = op
                self.tree.erase(op)
        return found

    def members(self, block: int) -> dict[str, list[Node]]:
        """The marked ops of a block, by their cluster's name."""
        found = defaultdict[str, list[Node]](list)
        kinds = set()
        for op in self.tree.ops(block):
            name = self.tree.attribute(op, MARK)
            kind = self.tree.attribute(op, DEVICE_TYPE)
            if (name is None) != (kind is None):
                raise Fault("marks", op, f"has only one of {MARK} and {DEVICE_TYPE}: expected both or neither")
            if name is None:
                continue
            if not name or type(name) is not str:
                raise Fault("marks", op, "has a mark that names no cluster: expected a name")
            if kind not in DEVICE_TYPES:
                raise Fault("marks", op, f"is to be compiled for {kind!r}: expected CPU, GPU or TPU")
            kinds |= {kind} - {""}
            if len(kinds) > 1:
                raise Fault("marks", op, f"is in a block compiled for both {listed(sorted(kinds))}: expected one")
            if kind == "TPU":
                found[name].append(op)
        return found

    def described(self, name: str, metadata: Node, members: list[Node]) -> Cluster:
        replicas = self.tree.attribute(metadata, "num_replicas")
        if type(replicas) is not int or not 1 <= replicas <= MOST_REPLICAS:
            raise Fault("metadata", metadata, f"has num_replicas = {replicas}: expected 1 to {MOST_REPLICAS:,}")
        cores = self.tree.attribute(metadata, "num_cores_per_replica")
        return Cluster(name, metadata, members, replicas, cores if type(cores) is int else 1)

    def form(self, block: int, cluster: Cluster) -> None:
        """The cluster stands where its last member stood, and the ops that follow from it come right after."""
        tree = self.tree
        self.clusters.append(cluster)
        ops = tree.ops(block)
        members = set(cluster.members)
        first, last = self.ends(cluster, ops)
        span = ops[first : last + 1]
        cluster.between = [op for op in span if op not in members]
        self.sort_out(cluster, span)
        replicator = Replicator(tree, cluster, self.wrap(cluster), self.as_tensorflow)
        formed = replicator.run()
        self.doubts += replicator.doubts
        before = [op for op in ops[:last] if op not in cluster.follows]
        after = [*cluster.follows, *ops[last:]]
        stay = set(tree.ops(block))
        tree.fill(block, [op for op in [*before, formed, *after] if op in stay or op is formed])

    def ends(self, cluster: Cluster, ops: list[Node]) -> tuple[int, int]:
        """TensorFlow goes by the members that were first and last before an earlier cluster moved any."""
        place = {op: k for k, op in enumerate(ops)}
        places = [place[op] for op in cluster.members if op in place]
        if len(places) < len(cluster.members):
            lost = next(op for op in cluster.members if op not in place)
            raise Fault("marks", lost, "is marked, but carries another cluster's input or output: expected no mark")
        if self.as_tensorflow and places[0] <= places[-1]:
            return places[0], places[-1]
        return min(places), max(places)

    def sort_out(self, cluster: Cluster, span: list[Node]) -> None:
        """Find the ops among the members that the cluster needs, and those that need it. None may do both."""
        members = set(cluster.members)
        between = set(cluster.between)
        for op in reversed(span):
            if op in members or op in cluster.feeds:
                for link in self.links_into(op):
                    if link.earlier in between and not self.overlooks_use(link):
                        cluster.feeds.setdefault(link.earlier, link)
        for op in cluster.between:
            links = self.links_into(op)
            causes = [link for link in links if link.earlier in members or link.earlier in cluster.follows]
            if causes and op in cluster.feeds:
                cycle = [*cluster.chain_to(causes[0].earlier), causes[0], *cluster.chain_from(op)]
                text = f"must run both before and after the cluster {cluster.name!r}: expected it in the cluster"
                self.doubt(Fault("cycle", op, f"{text}, or two clusters with it between them", cycle))
            elif causes:
                cluster.follows[op] = causes[0]

    def links_into(self, op: Node) -> Iterator[Link]:
        """From the ops of its block. TensorFlow knows no effects of a cluster that it has just formed."""
        tree = self.tree
        inside = tree.walk(op)
        definers = [tree.definer.get(value) for inner in inside for value in inner.operands]
        if self.as_tensorflow:
            conflicts = [other for other in self.tensorflows_edges.get(op, ()) if other.block == op.block]
        else:
            conflicts = [other for inner in inside for other in self.true_edges.get(inner, ())]
        for is_data, others in ((True, definers), (False, conflicts)):
            for other in others:
                if (earlier := tree.holder(other, op.block)) and earlier is not op:
                    yield Link(earlier, op, is_data)

    def overlooks_use(self, link: Link) -> bool:
        """TensorFlow does not see that an op is needed, if it is only used inside another's regions."""
        if not (self.as_tensorflow and link.is_data and link.later.regions):
            return False
        return not any(self.tree.definer.get(value) is link.earlier for value in link.later.operands)

    @cached_property
    def tensorflows_edges(self) -> dict[Node, list[Node]]:
        """The metadata counts as a barrier, so an order that holds by way of it is lost when it is removed."""
        return _edges(self.tree.nodes, implied_order(self.program, as_tensorflow=True))

    @cached_property
    def true_edges(self) -> dict[Node, list[Node]]:
        kept = ~self.program.structure.is_a(METADATA)
        nodes = [self.tree.nodes[row] for row in where(kept).tolist()]
        return _edges(nodes, implied_order(edits.keeping(self.program, kept)))

    def wrap(self, cluster: Cluster) -> Node:
        """Its results are those of its members that are used outside it."""
        tree = self.tree
        inside = {inner for op in cluster.members for inner in tree.walk(op)}
        for op in inside:
            device = device_parts(str(tree.attribute(op, "device", ""))) or {}
            names_core = device.get("type") == "TPU_REPLICATED_CORE"
            tree.set_attributes(op, _without(op, MARK, DEVICE_TYPE, *([] if names_core else ["device"])))
        results = [value for op in cluster.members for value in op.results if not inside.issuperset(tree.users(value))]
        users = [user for value in results for user in tree.users(value) if user not in inside]
        body = tree.draft.block()
        tree.fill(body, [*cluster.members, tree.add(DEVICE_RETURN, cluster.metadata, results)])
        attributes = Attributes(_without(cluster.metadata, "name", "num_replicas"))
        made = tree.add(CLUSTER, cluster.metadata, (), tree.types(results), body, attributes)
        tree.replace_uses(dict(zip(results, made.results)), users)
        return made

    def remove_inputs_and_outputs(self, function: Node) -> None:
        tree = self.tree
        for op in tree.walk(function):
            if op.type in (REPLICATED_INPUT, REPLICATED_OUTPUT):
                if len(op.operands) == len(op.results) == 1:
                    tree.replace_uses({op.results[0]: op.operands[0]})
                if any(map(tree.users, op.results)):
                    side = "feed only" if op.type == REPLICATED_INPUT else "take its operand from"
                    text = f"is still in use after clustering: expected it to {side} a cluster of as many replicas"
                    raise Fault("leftover", op, text)
                tree.erase(op)

    def doubt(self, fault: Fault) -> None:
        if not self.as_tensorflow:
            raise fault
        self.doubts.append(fault)

    def check_order(self) -> None:
        """Each value must still be made before its uses, and effects should have kept their order."""
        tree = self.tree
        place = {op: k for k, op in enumerate(tree.walk(tree.module))}
        cycles = {fault.op: fault for fault in self.doubts if fault.kind == "cycle"}
        for op in place:
            for definer in filter(None, map(tree.definer.get, op.operands)):
                user = tree.holder(op, definer.block)
                if not user or definer.block == NOWHERE or place[definer] >= place[user]:
                    fault = Fault("order", definer, "would be used where it is not defined", [Link(definer, op, True)])
                    raise next(iter(cycles.values()), fault)
            for earlier in self.true_edges.get(op, ()):
                if place.get(earlier, -1) > place[op] and not cycles.keys() & {earlier, op}:
                    text = "comes before an op whose effects it must follow"
                    self.doubt(Fault("order", op, text, [Link(earlier, op, False)]))


def _without(op: Node, *keys: str) -> dict[str, str]:
    return {key: text for key, text in op.attributes.texts.items() if key not in keys}


def _edges(nodes: list[Node], predecessors: Ragged) -> dict[Node, list[Node]]:
    return {op: [nodes[row] for row in rows] for op, rows in zip(nodes, lists_of(predecessors)) if rows}
