"""Why an op is in a cluster, before it, after it or gone, and why a program is refused."""

from typing import NamedTuple

from tfcompkit.explain.why import Hazard, Step, Why, counted
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.bridge.clustering.rule import Formation
from tfcompkit.systems.bridge.clustering.tree import Node
from tfcompkit.systems.bridge.clustering.witness import (
    MARK,
    METADATA,
    OLD_MARK,
    REPLICATED_INPUT,
    REPLICATED_OUTPUT,
    Cluster,
    Fault,
    Link,
)

RULE = (
    "The ops of a block that bear one cluster's name become one op, in the place of the last of them. An op between "
    "them moves after it if it depends on one of them, by data or by effects, and otherwise stays before it."
)


class Role(NamedTuple):
    """What became of an op: "member", "before", "after", "absorbed" or "metadata"."""

    kind: str
    cluster: Cluster
    node: Node


class Explainer:
    """Speaks of the ops of `original`, the program as it was before its islands were merged."""

    def __init__(self, original: Program, formation: Formation) -> None:
        self.original = original
        self.formation = formation
        self.roles: dict[Op, Role] = {}
        clusters = formation.clusters
        for cluster in clusters:
            self._cast("before", cluster, cluster.between)
        for cluster in clusters:
            self._cast("after", cluster, list(cluster.follows))
        for cluster in clusters:
            self._cast("absorbed", cluster, list(cluster.absorbed))
            self._cast("member", cluster, cluster.members)
            self._cast("metadata", cluster, [cluster.metadata])

    def _cast(self, kind: str, cluster: Cluster, nodes: list[Node]) -> None:
        for node in nodes:
            is_dropped = kind in ("before", "after") and node.type in (REPLICATED_INPUT, REPLICATED_OUTPUT)
            if node.row == node.origin and not is_dropped:
                self.roles[self.op(node)] = Role(kind, cluster, node)

    def op(self, node: Node) -> Op:
        """An op that the passes added goes by its function."""
        op = Op(self.formation.program, node.origin)
        return self.original[op if op in self.original else op.function]

    def name(self, node: Node) -> str:
        if node.row != node.origin and self.op(node).type == METADATA:
            return f"the cluster {self.formation.tree.attribute(self.formation.tree.nodes[node.origin], MARK)!r}"
        return self.op(node).name

    def step(self, link: Link) -> Step:
        earlier = self.name(link.earlier)
        how = f"takes a result of {earlier}" if link.is_data else f"must follow {earlier}, as their effects conflict"
        return Step(f"{self.name(link.later)} {how}", self.op(link.later))

    def chain(self, summary: str, links: list[Link]) -> Why:
        path = [self.op(node) for link in links for node in (link.earlier, link.later)]
        return Why(summary, [*map(self.step, links)], RULE, list(dict.fromkeys(path)))

    def refusal(self, fault: Fault) -> Why:
        summary = f"{self.name(fault.op)} {fault.text}."
        return self.chain(summary, fault.links) if fault.links else plain(summary, self.op(fault.op))

    def hazard(self, fault: Fault) -> Hazard:
        text = fault.text.partition(": expected")[0]
        if fault.kind == "order":
            text += f", {self.name(fault.links[0].earlier)}"
        return Hazard(fault.kind, self.op(fault.op), f"{self.name(fault.op)} {text}, so results may change")

    def about(self, op: Op) -> Why:
        if op not in self.roles:
            return self._about_other(op)
        kind, cluster, node = self.roles[op]
        title = f"the cluster {cluster.name!r}"
        metadata = self.op(cluster.metadata)
        if kind == "member":
            step = Step(f"{metadata} describes that cluster, with {counted(cluster.replicas, 'replica')}", metadata)
            return Why(f"{op} is in {title}: it bears that name as its mark.", [step], RULE, [op])
        if kind == "metadata":
            return plain(f"{op} is removed, and its attributes become those of {title}.", op)
        if kind == "absorbed":
            return plain(f"{op} {cluster.absorbed[node]}.", op)
        if kind == "after":
            return self.chain(f"{op} moves after {title}, on which it depends.", cluster.chain_to(node))
        if mark_of(op):
            return self._about_other(op)
        if node in cluster.feeds:
            return self.chain(f"{op} stays before {title}, which depends on it.", cluster.chain_from(node))
        return plain(f"{op} stays before {title}: it has no mark, and depends on none of its members.", op)

    def _about_other(self, op: Op) -> Why:
        holder = op.parent
        while holder and holder not in self.roles:
            holder = holder.parent
        if holder:
            whole = self.about(holder)
            return Why(f"{op} goes with {holder}, which holds it. {whole.summary}", whole.steps, RULE, whole.path)
        if op.type in (REPLICATED_INPUT, REPLICATED_OUTPUT):
            return plain(f"{op} is removed: it has at most one value to hand on, or is replaced by the replicate.", op)
        if op.type == METADATA:
            return plain(f"{op} forms no cluster: no op of its block is marked for it.", op)
        if not (name := mark_of(op)):
            return plain(f"{op} is left where it is: it has no mark, and stands between no cluster's members.", op)
        if op.type == "tf.Const":
            return plain(f"{op} stays outside the cluster {name!r}: the mark of a constant is not trusted.", op)
        return plain(f"{op} is in no cluster: its block has no metadata for a TPU cluster {name!r}.", op)


def mark_of(op: Op) -> object:
    attributes = op.attrs
    return attributes.get(OLD_MARK) or attributes.get(MARK)


def plain(summary: str, op: Op) -> Why:
    return Why(summary, [], RULE, [op])
