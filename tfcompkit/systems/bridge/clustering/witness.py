"""What cluster formation records of its decisions, and the names that it goes by."""

from dataclasses import dataclass, field
from typing import NamedTuple

from tfcompkit.systems.bridge.clustering.tree import Node

METADATA = "tf.TPUReplicateMetadata"
REPLICATED_INPUT = "tf.TPUReplicatedInput"
REPLICATED_OUTPUT = "tf.TPUReplicatedOutput"
PARTITIONED_INPUT = "tf.TPUPartitionedInputV2"
PARTITIONED_OUTPUT = "tf.TPUPartitionedOutputV2"
# No op need use these, so the bridge's pruning is told to keep them.
TPU_OPS = (METADATA, "tf.TPUCompilationResult", REPLICATED_INPUT, REPLICATED_OUTPUT)

CLUSTER = "tf_device.cluster"
REPLICATE = "tf_device.replicate"
DEVICE_RETURN = "tf_device.return"

OLD_MARK = "_tpu_replicate"
MARK = "_replication_info"
DEVICE_TYPE = "_xla_compile_device_type"


class Link(NamedTuple):
    """`later` must follow `earlier`: it takes its result, or else their effects conflict."""

    earlier: Node
    later: Node
    is_data: bool


@dataclass
class Cluster:
    """`between` has the other ops that stood among its members. Each that `follows` a member is moved after it."""

    name: str
    metadata: Node
    members: list[Node]
    replicas: int
    cores: int
    between: list[Node] = field(default_factory=list)
    follows: dict[Node, Link] = field(default_factory=dict)
    feeds: dict[Node, Link] = field(default_factory=dict)
    absorbed: dict[Node, str] = field(default_factory=dict)  # inputs and outputs, and what each becomes

    def chain_to(self, op: Node) -> list[Link]:
        """From a member to an op that follows the cluster."""
        links = []
        while op in self.follows:
            links.append(self.follows[op])
            op = links[-1].earlier
        return links[::-1]

    def chain_from(self, op: Node) -> list[Link]:
        """From an op that feeds the cluster to a member."""
        links = []
        while op in self.feeds:
            links.append(self.feeds[op])
            op = links[-1].later
        return links


class Fault(Exception):
    """`text` follows the name of `op`. `links` is a chain of dependences that shows it."""

    def __init__(self, kind: str, op: Node, text: str, links: list[Link] | None = None) -> None:
        super().__init__(text)
        self.kind = kind
        self.op = op
        self.text = text
        self.links = links or []
