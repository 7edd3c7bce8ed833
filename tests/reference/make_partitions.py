"""Record how TensorFlow 2.22 places and partitions random programs over four CPUs. Run it with TensorFlow.

They have resources, references, colocation, partial device names, conditionals and loops, and a third of them allow
soft placement. A program is left out if its answer changes from run to run, or with the order of its nodes.
"""

import base64
import gzip
import json
import random
import re
from pathlib import Path

import tensorflow.compat.v1 as tf

ANSWERS = Path(__file__).parents[1] / "corpus/graphdef/answers/random_partitions.json.gz"
raw = tf.raw_ops


def partitions(graph_def, soft):
    """Run every node once, with no optimizer, and return the graph of each device."""
    config = tf.ConfigProto(device_count={"CPU": 4}, allow_soft_placement=soft, operation_timeout_in_ms=2_000)
    config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    metadata = tf.RunMetadata()
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_def, name="")
        for node in graph_def.node:  # Python's importer overwrites the device of a colocated node
            graph.get_operation_by_name(node.name)._set_device(node.device)
        with tf.Session(config=config) as session:
            session.run(
                graph.get_operations(), options=tf.RunOptions(output_partition_graphs=True), run_metadata=metadata
            )
    return metadata.partition_graphs


def original(name):
    """A small constant with several readers is copied to each reader's device, as NAME/replicate/_N."""
    return re.sub(r"/replicate/_\d+", "", name)


def answer(graph_def, soft=False):
    written = {node.name for node in graph_def.node}
    devices, transfers, loops = {}, [], {}
    for part in partitions(graph_def, soft):
        nodes = {node.name: node for node in part.node}
        for node in part.node:
            here = node.device.rpartition("device:")[2]
            if original(node.name) in written:
                devices.setdefault(here, set()).add(original(node.name))
            elif node.op in ("_Send", "_HostSend"):
                source = node.input[0]
                sender = nodes[source.partition(":")[0]]
                if original(sender.name) not in written and sender.op == "Const":  # the stand-in for a control edge
                    source = sender.input[0]
                elif ":" not in source:
                    source += ":0"
                if original(source).lstrip("^").partition(":")[0] in written:
                    transfers.append(
                        [original(source), here, node.attr["recv_device"].s.decode().rpartition("device:")[2]]
                    )
            elif node.op == "Enter":
                loops.setdefault(here, set()).add(node.attr["frame_name"].s.decode())
    return {
        "devices": {d: sorted(names) for d, names in sorted(devices.items())},
        "transfers": sorted(transfers),
        "control_loops": {d: sorted(frames) for d, frames in sorted(loops.items())},
    }


class Generator:
    """Each method that takes a value adds a few ops, and returns a tensor, an op or nothing."""

    def __init__(self, draw):
        self.draw = draw
        self.values = [tf.constant(0.5)]
        self.references = []
        self.variables = []

    def pick(self):
        return self.draw.choice(self.values + self.references)

    def constant(self, _):
        return tf.constant(1.0)

    def constant_near_the_limit(self, _):
        ones = tf.constant(1.0, shape=[self.draw.choice([16, 17])])
        return tf.reduce_sum(ones) + tf.reduce_max(ones)

    def product(self, _):
        return raw.Mul(x=self.pick(), y=self.pick())

    def metadata(self, x):
        return tf.cast(self.draw.choice([raw.Size, raw.Rank])(input=x), tf.float32)

    def identity(self, x):
        return raw.Identity(input=x)

    def variable(self, x):
        handle = raw.VarHandleOp(dtype=tf.float32, shape=[], shared_name=f"v{len(self.variables)}")
        self.variables.append((handle, raw.AssignVariableOp(resource=handle, value=x)))

    def access(self, x):
        if not self.variables:
            return tf.no_op()
        handle, start = self.draw.choice(self.variables)
        with tf.control_dependencies([start]):
            way = self.draw.randrange(4)
            if way == 0:
                return raw.IdentityN(input=[handle, x])[1]
            if way == 1:
                return raw.AssignVariableOp(resource=handle, value=x)
            return raw.ReadVariableOp(resource=raw.Identity(input=handle) if way == 2 else handle, dtype=tf.float32)

    def reference(self, x):
        if self.references and self.draw.random() < 0.5:
            self.references.append(raw.AssignAdd(ref=self.draw.choice(self.references), value=x))
        else:
            self.references.append(raw.Assign(ref=raw.VariableV2(shape=[], dtype=tf.float32), value=x))

    def conditional(self, x):
        y = self.pick()
        return tf.cond(x > 0, lambda: raw.Neg(x=y), lambda: x * x)

    def loop(self, x):
        y = self.pick()
        return tf.while_loop(lambda i, _: i < 2, lambda i, x: (i + 1, raw.Mul(x=x, y=y)), [0, x])[1]


KINDS = "constant constant_near_the_limit product metadata identity variable access access reference conditional loop"


def program(draw, soft):
    with tf.Graph().as_default() as graph:
        generator = Generator(draw)
        for _ in range(draw.randint(4, 12)):
            waits = [draw.choice(generator.values)] if draw.random() < 0.15 else []
            with tf.control_dependencies(waits):
                made = getattr(generator, draw.choice(KINDS.split()))(draw.choice(generator.values))
            if isinstance(made, tf.Tensor):
                generator.values.append(made)
    requests = [f"/device:CPU:{n % 4}" for n in range(8)] + ["/cpu:2", "/job:localhost", "/device:CPU:*", "/task:0"]
    if soft:
        requests += ["/device:GPU:0", "/device:CPU:7"]
    graph_def = graph.as_graph_def()
    for place, node in enumerate(graph_def.node):
        if draw.random() < 0.3:
            node.device = draw.choice(requests)
        if place and "/" not in node.name and draw.random() < 0.1:
            node.attr["_class"].list.s.append(f"loc:@{draw.choice(graph_def.node[:place]).name}".encode())
    return graph_def


def record(seed):
    draw = random.Random(seed)
    soft = seed % 3 == 0
    graph_def = program(draw, soft)
    case = {"seed": seed, "soft": soft, "graph": base64.b64encode(graph_def.SerializeToString()).decode()}
    try:
        first = answer(graph_def, soft)
        for _ in range(24 if any(node.op == "Exit" for node in graph_def.node) else 3):
            nodes = draw.sample(list(graph_def.node), len(graph_def.node))
            if answer(tf.GraphDef(node=nodes, versions=graph_def.versions), soft) != first:
                return None
    except tf.errors.InvalidArgumentError:
        first = None
    except tf.errors.DeadlineExceededError:
        first = "hangs"
    return case | {"answer": first}


if __name__ == "__main__":
    tf.disable_control_flow_v2()
    cases = [case for case in map(record, range(120)) if case]
    ANSWERS.write_bytes(gzip.compress(json.dumps(cases).encode(), mtime=0))
