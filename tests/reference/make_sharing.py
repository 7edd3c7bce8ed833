"""Record which ops leave a tensor in a reference variable's buffer. Run it with TensorFlow 2.22.

Each graph passes a variable's `read` through an op, then writes the variable, and then looks at the op's result. Its
edges allow one order only. The optimizers are off, so that the graph runs as it is written.
"""

import gzip
import json
from pathlib import Path

import numpy as np
import tensorflow

tf = tensorflow.compat.v1
raw = tf.raw_ops
SMALL, ALIGNED, NO_AXES = (2, 3), (2, 16), np.zeros(0, np.int32)


def on_another_cpu(x):
    with tf.device("/cpu:1"):
        return tf.identity(x)


OPS = {
    "identity": (SMALL, tf.identity),
    "identity_n": (SMALL, lambda x: raw.IdentityN(input=[-x, x])[1]),
    "snapshot": (SMALL, lambda x: raw.Snapshot(input=x)),
    "stop_gradient": (SMALL, tf.stop_gradient),
    "ensure_shape": (SMALL, lambda x: raw.EnsureShape(input=x, shape=SMALL)),
    "check_numerics": (SMALL, lambda x: raw.CheckNumerics(tensor=x, message="")),
    "default": (SMALL, lambda x: tf.placeholder_with_default(x, SMALL)),
    "reshape": (SMALL, lambda x: tf.reshape(x, [6])),
    "expand_dims": (SMALL, lambda x: tf.expand_dims(x, 0)),
    "squeeze": ((1, 3), tf.squeeze),
    "cast_to_same": (SMALL, lambda x: raw.Cast(x=x, DstT=tf.float32)),
    "cast_to_other": (SMALL, lambda x: raw.Cast(x=x, DstT=tf.int32)),
    "add_one": (SMALL, lambda x: raw.AddN(inputs=[x])),
    "add_two": (SMALL, lambda x: raw.AddN(inputs=[x, x])),
    "pack_one": (SMALL, lambda x: raw.Pack(values=[x])),
    "sum_no_axes": (SMALL, lambda x: raw.Sum(input=x, axis=NO_AXES)),
    "sum_all": (SMALL, tf.reduce_sum),
    "sum_scalar": ((), tf.reduce_sum),
    "mean_of_one": ((1, 3), lambda x: raw.Mean(input=x, axis=0)),
    "transpose": ((2, 2), lambda x: raw.Transpose(x=x, perm=[1, 0])),
    "transpose_row": ((1, 3), lambda x: raw.Transpose(x=x, perm=[1, 0])),
    "tile_once": (SMALL, lambda x: raw.Tile(input=x, multiples=[1, 1])),
    "broadcast_same": (SMALL, lambda x: raw.BroadcastTo(input=x, shape=SMALL)),
    "broadcast_rank": (SMALL, lambda x: raw.BroadcastTo(input=x, shape=(1, *SMALL))),
    "slice_all": (SMALL, lambda x: tf.slice(x, [0, 0], SMALL)),
    "slice_row": (SMALL, lambda x: tf.slice(x, [0, 0], [1, 3])),
    "slice_aligned_row": (ALIGNED, lambda x: tf.slice(x, [1, 0], [1, 16])),
    "slice_half_row": (ALIGNED, lambda x: tf.slice(x, [0, 0], [1, 8])),
    "slice_aligned_vector": ((32,), lambda x: tf.slice(x, [16], [16])),
    "slice_shifted_vector": ((48,), lambda x: tf.slice(x, [1], [16])),
    "index_all": (SMALL, lambda x: x[None]),
    "index_row": (SMALL, lambda x: x[0]),
    "index_aligned_row": (ALIGNED, lambda x: x[1]),
    "index_backwards": (ALIGNED, lambda x: x[::-1]),
    "index_only_element": ((1,), lambda x: x[0]),
    "split_in_one": (SMALL, lambda x: raw.Split(axis=0, value=x, num_split=1)[0]),
    "split": (SMALL, lambda x: tf.split(x, 2)[0]),
    "split_aligned": (ALIGNED, lambda x: tf.split(x, 2)[1]),
    "split_vector": ((32,), lambda x: tf.split(x, 2)[1]),
    "unpack_only_row": ((1, 3), lambda x: tf.unstack(x)[0]),
    "unpack_aligned": (ALIGNED, lambda x: tf.unstack(x)[1]),
    "select": (SMALL, lambda x: raw.Select(condition=False, x=-x, y=x)),
    "select_v2": (SMALL, lambda x: raw.SelectV2(condition=True, t=x, e=-x)),
    "cond": (SMALL, lambda x: tf.cond(tf.constant(True), lambda: x, lambda: -x)),
    "loop": (SMALL, lambda x: tf.while_loop(lambda n, _: n < 2, lambda n, y: (n + 1, y), (0, x))[1]),
    "call": (SMALL, lambda x: tensorflow.function(lambda y: y)(x)),
    "another_cpu": (SMALL, on_another_cpu),
    "add_zero": (SMALL, lambda x: x + 0.0),
}
WRITES = {
    "assign": lambda v: raw.Assign(ref=v, value=np.full(SMALL, 50, "f")),
    "assign_reshaped": lambda v: raw.Assign(ref=v, value=np.full(6, 50, "f"), validate_shape=False),
    "assign_resized": lambda v: raw.Assign(ref=v, value=np.full(7, 50, "f"), validate_shape=False),
    "descend": lambda v: raw.ApplyGradientDescent(var=v, alpha=2.0, delta=np.ones(SMALL, "f")),
}


def bump(variable):
    return raw.AssignAdd(ref=variable, value=np.full(variable.shape, 100, "f"))


def record(shape, passed, write):
    config = tf.ConfigProto(device_count={"CPU": 2})
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    first = np.arange(np.prod(shape), dtype="f").reshape(shape)
    with tf.Graph().as_default() as graph, tf.Session(config=config) as session:
        with tf.device("/cpu:0"):
            variable = raw.VariableV2(shape=shape, dtype=tf.float32, name="v")
            read = tf.identity(variable, name="read")
        made = tf.identity(passed(read), name="made")
        with tf.control_dependencies([made]):
            written = write(variable)
        with tf.control_dependencies([written]):
            look = tf.negative(made, name="look")
        text = " ".join(str(graph.as_graph_def()).split())
        session.run(raw.Assign(ref=variable, value=first).op)
        results = [result.tolist() for result in session.run([look, made])]
    return {"graph": text, "v": first.tolist(), "results": results}


if __name__ == "__main__":
    tf.disable_eager_execution()
    tf.disable_control_flow_v2()
    cases = {name: record(shape, passed, bump) for name, (shape, passed) in OPS.items()}
    cases |= {name: record(SMALL, tf.identity, write) for name, write in WRITES.items()}
    path = Path(__file__).parents[1] / "corpus/graphdef/answers/sharing.json.gz"
    path.write_bytes(gzip.compress(json.dumps(cases).encode(), mtime=0))
