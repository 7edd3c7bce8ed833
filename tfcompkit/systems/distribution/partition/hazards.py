"""Where TensorFlow's partition does not do what the whole graph does."""

from collections.abc import Iterator

from tfcompkit.ir.op_types import ENTER, EXIT, MERGE
from tfcompkit.systems.distribution.nodes import NEXT_ITERATION, Edge, Node
from tfcompkit.systems.distribution.partition.rule import Cut, Partitioner
from tfcompkit.systems.distribution.placement.groups import EXEMPT, is_resource


def _only_in_first_trip(partitioner: Partitioner) -> set[Node]:
    """An Enter that is not constant, and whatever needs one without a Merge between them."""
    found = set[Node]()
    for node in partitioner.nodes:
        if node.type == ENTER:
            if not partitioner.frames.attribute(node, "is_constant", False):
                found.add(node)
        elif node.type not in (MERGE, EXIT, NEXT_ITERATION) and any(edge.source in found for edge in node.inputs):
            found.add(node)
    return found


def _touched_handles(partitioner: Partitioner) -> set[Edge]:
    """The handles that an op reads or writes through, and those that they were handed on from."""
    found = set[Edge]()
    for node in reversed(partitioner.nodes):
        for place, edge in enumerate(node.inputs):
            if not is_resource(edge.type) or node.type == "tf._Send":
                continue
            if node.type == "tf.IdentityN":
                is_touched = Edge(node, place) in found
            elif node.type == "tf.Identity" or node.type.startswith("tf_executor."):
                is_touched = any(Edge(node, output) in found for output in range(len(node.outputs)))
            else:
                is_touched = node.type not in EXEMPT
            if is_touched:
                found.add(edge)
    return found


def hazards(partitioner: Partitioner) -> Iterator[tuple[Cut, str, str]]:
    """Each as a transfer, a kind, and what is wrong with the transfer."""
    once = _only_in_first_trip(partitioner)
    touched = _touched_handles(partitioner)
    frame_of = partitioner.frames.of_inputs
    turning = {(frame_of.get(node), node.device) for node in partitioner.nodes if node.type == NEXT_ITERATION}
    turning.update(partitioner.loops)
    for cut in partitioner.cuts:
        source = cut.edge.source
        if cut.arrival in touched:
            yield cut, "remote resource", "is a handle, and is used away from its resource: TensorFlow fails"
        elif cut.frame is None:
            continue
        elif source.type == NEXT_ITERATION:
            yield cut, "hang", "is awaited in the loop's first trip too, in which it is not sent: TensorFlow hangs"
        elif source in once or (cut.frame, source.device) not in turning:
            yield (
                cut,
                "hang",
                "is sent in the first trip only, and awaited in each: TensorFlow hangs in the second",
            )
