"""The op types that give a program its shape. Everything else about an op is in the table of facts."""

MODULE = "builtin.module"
FUNCTION = "func.func"
RETURN = "func.return"

# The executor dialect: a graph of nodes, of which most are islands that wrap one op.
GRAPH = "tf_executor.graph"
ISLAND = "tf_executor.island"
FETCH = "tf_executor.fetch"
YIELD = "tf_executor.yield"

# TensorFlow 1's control flow. A NextIteration is split in two, so that a graph has no cycle.
SWITCH = "tf_executor.Switch"
MERGE = "tf_executor.Merge"
ENTER = "tf_executor.Enter"
EXIT = "tf_executor.Exit"
LOOP_COND = "tf_executor.LoopCond"
SOURCE = "tf_executor.NextIteration.Source"
SINK = "tf_executor.NextIteration.Sink"

# TensorFlow 2's control flow, which runs functions or regions.
DIRECT_CALL = "tf.LegacyCall"  # a node whose op is a function's name
CALLS = ("tf.PartitionedCall", "tf.StatefulPartitionedCall", DIRECT_CALL, "func.call")
WHILE = "tf.While"
WHILE_REGION = "tf.WhileRegion"
LOOPS = (WHILE, WHILE_REGION)
BRANCHES = ("tf.If", "tf.Case")
BRANCH_REGIONS = ("tf.IfRegion", "tf.CaseRegion")
REGION_YIELDS = ("tf.Yield", "tf_device.return")

IDENTITIES = ("tf.Identity", "tf.IdentityN")
# These only hold other ops, or end a block.
SCAFFOLDING = (MODULE, FUNCTION, RETURN, GRAPH, ISLAND, FETCH, YIELD, *REGION_YIELDS)


def tf_types(names: str) -> frozenset[str]:
    """For a table of ops: from "Abs Neg" to their full types."""
    return frozenset(f"tf.{name}" for name in names.split())
