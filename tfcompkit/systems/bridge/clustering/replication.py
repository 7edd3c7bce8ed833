"""A cluster with several replicas goes inside a `tf_device.replicate`. (tpu_cluster_formation.cc)"""

from typing import NamedTuple

from tfcompkit.explain.why import counted
from tfcompkit.ir.structure import Attributes
from tfcompkit.systems.bridge.clustering.tree import Node, Tree
from tfcompkit.systems.bridge.clustering.witness import (
    DEVICE_RETURN,
    PARTITIONED_INPUT,
    PARTITIONED_OUTPUT,
    REPLICATE,
    REPLICATED_INPUT,
    REPLICATED_OUTPUT,
    Cluster,
    Fault,
)

SPLIT_ATTRIBUTES = ("partition_dims", "_XlaSharding")


class Route(NamedTuple):
    """From a value to the only op that uses it, by way of Identities."""

    identities: list[Node]
    end: Node | None


class Replicator:
    """`op` is the `tf_device.cluster`. `doubts` has what TensorFlow's way gets wrong."""

    def __init__(self, tree: Tree, cluster: Cluster, op: Node, as_tensorflow: bool) -> None:
        self.tree = tree
        self.cluster = cluster
        self.op = op
        self.as_tensorflow = as_tensorflow
        self.doubts: list[Fault] = []
        self.splits: dict[int, list[Node]] = {}  # for a result that is split among cores, the op of each replica

    def run(self) -> Node:
        """The op that takes the cluster's place. For one replica that is the cluster itself."""
        tree = self.tree
        self.find_splits()
        if self.cluster.replicas == 1:
            return self.op
        inputs = self.inputs()
        arguments = tree.draft.typed_values(tree.types(op.operands[0] for op in inputs))
        joins = self.take_arguments(inputs, arguments)
        splits, returned = self.outputs()
        body = tree.draft.block(arguments)
        tree.fill(body, [*joins, self.op, *splits, tree.add(DEVICE_RETURN, self.op, returned)])
        operands = [value for op in inputs for value in op.operands]
        types = [kind for kind in tree.types(returned) for _ in range(self.cluster.replicas)]
        replicate = tree.add(REPLICATE, self.op, operands, types, body, self.attributes(inputs))
        self.hand_out(replicate)
        return replicate

    def route(self, value: int) -> Route:
        identities: list[Node] = []
        while len(users := self.tree.users(value)) == 1 and users[0].operands.count(value) == 1:
            if users[0].type != "tf.Identity":
                return Route(identities, users[0])
            identities += users
            value = users[0].results[0]
        return Route(identities, None)

    def find_splits(self) -> None:
        """The Identities between a replicated output and a partitioned one go."""
        replicas = self.cluster.replicas
        for result in self.op.results:
            output = self.route(result).end
            if not output or output.type != REPLICATED_OUTPUT:
                continue
            for identities, end in map(self.route, output.results):
                if end and end.type == PARTITIONED_OUTPUT:
                    self.splits.setdefault(result, []).append(end)
                    for identity in identities:
                        self.tree.replace_uses({identity.results[0]: identity.operands[0]})
                        self.tree.erase(identity)
                        self.cluster.absorbed[identity] = "is removed, as it only leads to a partitioned output"
            if (count := len(self.splits.get(result, ()))) not in (0, replicas):
                text = f"has {count} of its results partitioned: expected none, or {replicas}, one for each replica"
                raise Fault("outputs", output, text)

    def is_packed(self, op: Node) -> bool:
        """All replicas share its one operand."""
        return self.tree.attribute(op, "is_packed") is True

    def inputs(self) -> list[Node]:
        """The replicated inputs in the order of their first use, but the packed ones last."""
        tree = self.tree
        used = dict.fromkeys(tree.definer.get(value) for op in tree.walk(self.op) for value in op.operands)
        found = []
        for op in used:
            if not op or tree.holder(op, self.op.regions[0]):
                continue
            if op.type == PARTITIONED_INPUT:
                _expect_operands(op, self.cluster.cores, "one for each core of a replica")
                found += [tree.definer.get(value) for value in op.operands]
            found.append(op)
        inputs = [op for op in dict.fromkeys(found) if op and op.type == REPLICATED_INPUT]
        for op in inputs:
            if self.is_packed(op):
                _expect_operands(op, 1, "as it is packed")
            else:
                _expect_operands(op, self.cluster.replicas, "one for each replica")
        return sorted(inputs, key=self.is_packed)

    def take_arguments(self, inputs: list[Node], arguments: range) -> list[Node]:
        """Return the partitioned inputs that take one, and so must come inside."""
        tree = self.tree
        new = {op.results[0]: argument for op, argument in zip(inputs, arguments)}
        joins = dict.fromkeys(user for value in new for user in tree.users(value) if user.type == PARTITIONED_INPUT)
        tree.replace_uses(new, [*tree.walk(self.op), *joins])
        for place, op in enumerate(inputs):
            values = "the same value" if self.is_packed(op) else "an operand of its own"
            self.cluster.absorbed[op] = f"becomes argument {place} of the replicate, and gives each replica {values}"
        for op in joins:
            self.cluster.absorbed[op] = "moves into the replicate, where it joins the parts of one replica's input"
        return list(joins)

    def outputs(self) -> tuple[list[Node], list[int]]:
        """The new partitioned outputs, which serve all replicas, and what each replica returns."""
        splits: list[Node] = []
        returned = []
        for result in self.op.results:
            if result not in self.splits:
                returned.append(result)
                continue
            model = self.splits[result][0]
            if splits:
                text = "partitions a second result of a replicated cluster: expected one, as TensorFlow fails on more"
                raise Fault("outputs", model, text)
            texts = {key: text for key, text in model.attributes.texts.items() if key in SPLIT_ATTRIBUTES}
            attributes = Attributes(texts, frozenset(texts))
            types = self.tree.types(model.results)
            splits.append(self.tree.add(PARTITIONED_OUTPUT, model, [result], types, attributes=attributes))
            returned += splits[-1].results
        return splits, returned

    def attributes(self, inputs: list[Node]) -> Attributes:
        packed = sum(map(self.is_packed, inputs))
        sizes = f"array<i32: {(len(inputs) - packed) * self.cluster.replicas}, {packed}>"
        texts = {"n": f"{self.cluster.replicas} : i32", "operandSegmentSizes": sizes}
        if mirrored := [k for k, op in enumerate(inputs) if self.tree.attribute(op, "is_mirrored_variable") is True]:
            texts["_mirrored_variable_indices"] = str(mirrored)
        return Attributes(texts, frozenset({"n", "operandSegmentSizes"}))

    def hand_out(self, replicate: Node) -> None:
        """Each returned value is a result once for each replica. Any user but a replicated output takes the first."""
        tree = self.tree
        replicas = self.cluster.replicas
        start = 0
        for result in self.op.results:
            if result in self.splits:
                self.hand_out_parts(self.splits[result], replicate.results, start)
                start += self.cluster.cores * replicas
                continue
            copies = replicate.results[start : start + replicas]
            users = [user for user in tree.users(result) if user.block != replicate.regions[0]]
            tree.replace_uses({result: copies[0]}, users)
            for op in users:
                if op.type == REPLICATED_OUTPUT:
                    _expect_results(op, replicas, "one for each replica")
                    tree.replace_uses(dict(zip(op.results, copies)))
                    self.cluster.absorbed[op] = f"becomes results {start} to {start + replicas - 1} of the replicate"
            start += replicas

    def hand_out_parts(self, splits: list[Node], results: list[int], start: int) -> None:
        replicas = self.cluster.replicas
        if self.as_tensorflow and start:  # TensorFlow counts each earlier value once, and not once for each replica
            start //= replicas
            self.doubts.append(Fault("outputs", splits[0], "is replaced by the wrong results of the replicate"))
        for replica, op in enumerate(splits):
            _expect_results(op, self.cluster.cores, "one for each core of a replica")
            self.tree.replace_uses(dict(zip(op.results, results[start + replica :: replicas])))
            self.tree.erase(op)
            self.cluster.absorbed[op] = "moves into the replicate, where one such op serves all replicas"


def _expect_operands(op: Node, count: int, reason: str) -> None:
    if len(op.operands) != count:
        raise Fault("inputs", op, f"has {counted(len(op.operands), 'operand')}: expected {count}, {reason}")


def _expect_results(op: Node, count: int, reason: str) -> None:
    if len(op.results) != count:
        raise Fault("outputs", op, f"has {counted(len(op.results), 'result')}: expected {count}, {reason}")
