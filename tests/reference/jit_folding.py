"""Record what compiles at the edges of constant folding, with a size from each random op, and with misfit shapes.

Run it with a Python that has tensorflow-cpu==2.22.0. It remakes tests/corpus/graphdef/jit/folding.jsonl.gz.
"""

import gzip
import json
from functools import partial
from pathlib import Path

import tensorflow as tf
from jit_trials import recorded

OUT = Path(__file__).parents[1] / "corpus/graphdef/jit/folding.jsonl.gz"
WIDTH = 10 * 2**20 // 4 // 1024  # 1024 rows of this many floats take 10 MiB


def resized(width, height=1024):
    """It has no XLA kernel."""
    return tf.raw_ops.ResizeArea(images=tf.ones([1, 2, 2, 1]), size=[height, width])


def root():
    """It has no XLA kernel either."""
    return tf.linalg.sqrtm(tf.eye(2))


def sized_by(draw):
    return lambda x, k: tf.range(tf.cast(tf.reduce_max(draw(x, k)), tf.int32))


def traced(function, *specs):
    """A call of this stays a call, and is not traced again for the shapes that it gets."""
    return tf.function(function, autograph=False).get_concrete_function(*specs)


def recorded_with_shape_hidden(name, function, arguments):
    """Tracing would stop at a misfit. So the shape of x comes only with the call, and is then put in the graph."""
    case = recorded(name, function, arguments, [tf.TensorSpec(None), tf.TensorSpec([], tf.int32)])
    graph = tf.compat.v1.GraphDef.FromString(bytes.fromhex(case["graph"]))
    for node in graph.node:
        if node.name == "x":
            node.attr["shape"].shape.CopyFrom(arguments[0].shape.as_proto())
    return case | {"graph": graph.SerializeToString().hex()}


def in_a_branch(function):
    return tf.cond(tf.constant(2) > 1, function, function)


PROGRAMS = {
    "small": lambda x, k: resized(8) * x[0, 0],
    "just under the limit": lambda x, k: resized(WIDTH - 1) * x[0, 0],
    "at the limit": lambda x, k: resized(WIDTH) * x[0, 0],
    "over the limit": lambda x, k: resized(WIDTH + 1) * x[0, 0],
    "large and returned": lambda x, k: resized(2 * WIDTH),
    "large and summed": lambda x, k: tf.reduce_sum(resized(2 * WIDTH)) * x,
    "large and doubled": lambda x, k: resized(2 * WIDTH) * 2.0 * x[0, 0],
    "large, doubled and summed": lambda x, k: tf.reduce_sum(resized(2 * WIDTH) * 2.0) * x,
    "large, both summed and used": lambda x, k: (lambda big: (tf.reduce_sum(big), big * x[0, 0]))(resized(2 * WIDTH)),
    "small and tiled": lambda x, k: tf.tile(resized(8), [1, 1, 1000, 1]) * x[0, 0],
    "small from a large input": lambda x, k: tf.image.resize(tf.ones([1, 2048, 2048, 1]), [2, 2], "area") * x[0, 0],
    "large with a kernel": lambda x, k: tf.fill([2048, 2048], 2.0) * x[0, 0],
    "large in a call": lambda x, k: traced(lambda: resized(2 * WIDTH))() * x[0, 0],
    "large from a call and summed": lambda x, k: tf.reduce_sum(traced(lambda: resized(2 * WIDTH))()) * x,
    "large into a call that sums": lambda x, k: traced(tf.reduce_sum, tf.TensorSpec(None))(resized(2 * WIDTH)) * x,
    "large and only its shape": lambda x, k: tf.raw_ops.Shape(input=resized(2 * WIDTH)) * k,
    "large in a branch": lambda x, k: tf.cond(k > 1, lambda: resized(2 * WIDTH), lambda: resized(2 * WIDTH) * 2.0),
    "constant branch: no kernel": lambda x, k: in_a_branch(lambda: resized(8)) * x[0, 0],
    "constant branch: then no kernel": lambda x, k: tf.linalg.sqrtm(in_a_branch(lambda: tf.eye(2))),
    "constant branch: a size": sized_by(lambda x, k: in_a_branch(lambda: tf.constant([1, 2]))),
    "constant branch: then cumsum": sized_by(lambda x, k: tf.cumsum(in_a_branch(lambda: tf.constant([1, 2])))),
    "constant branch: of a constant": lambda x, k: tf.linalg.sqrtm(
        (lambda eye: in_a_branch(lambda: eye * 2.0))(tf.eye(2))
    ),
    "constant branch: takes a constant": lambda x, k: (lambda eye: in_a_branch(lambda: tf.linalg.sqrtm(eye)))(
        tf.eye(2)
    ),
    "constant case: then no kernel": lambda x, k: tf.linalg.sqrtm(
        tf.switch_case(tf.constant(1), [lambda: tf.eye(2)] * 2)
    ),
    "beside a constant branch": lambda x, k: (root(), in_a_branch(lambda: tf.eye(2))),
    "beside a constant branch that takes a constant": lambda x, k: (
        root(),
        (lambda eye: in_a_branch(lambda: eye * 2.0))(tf.eye(2)),
    ),
    "beside a constant branch in a call": lambda x, k: (root(), traced(lambda: in_a_branch(lambda: tf.eye(2)))()),
    "in a call beside a constant branch": lambda x, k: (traced(root)(), in_a_branch(lambda: tf.eye(2))),
    "in a branch beside a constant branch": lambda x, k: (tf.cond(k > 1, root, root), in_a_branch(lambda: tf.eye(2))),
    "beside a constant branch in a branch": lambda x, k: (
        root(),
        tf.cond(k > 1, lambda: in_a_branch(lambda: tf.eye(2)), lambda: x[:2, :2]),
    ),
    "in a branch with a constant branch": lambda x, k: tf.cond(
        k > 1, lambda: root() + in_a_branch(lambda: tf.eye(2)), lambda: x[:2, :2]
    ),
    "beside an unused constant branch": lambda x, k: (root(), in_a_branch(lambda: tf.eye(2)))[0],
    "beside a stateful constant branch": lambda x, k: (root(), in_a_branch(lambda: tf.random.normal([2]))),
    "beside a branch of an argument": lambda x, k: (root(), in_a_branch(lambda: x)),
    "beside a constant case": lambda x, k: (root(), tf.switch_case(tf.constant(1), [lambda: tf.eye(2)] * 2)),
    "beside a constant loop": lambda x, k: (root(), tf.while_loop(lambda i: i < 3, lambda i: [i + 1], [0])),
    "small from a large Const": lambda x, k: tf.image.resize(
        tf.constant(1.0, shape=[1, 2048, 2048, 1]), [2, 2], "area"
    ),
}
DRAWS = {
    "categorical": lambda x, k: tf.random.categorical(x, 2),
    "categorical of constants": lambda x, k: tf.random.categorical([[0.0, 1.0]], 1),
    "categorical of one class": lambda x, k: tf.random.categorical(x[:, :1], 2),
    "categorical of no samples": lambda x, k: tf.random.categorical(x, 0),
    "categorical of no rows": lambda x, k: tf.random.categorical(x[:0], 2),
    "stateless categorical": lambda x, k: tf.random.stateless_categorical(x, 2, [1, 2]),
    "stateless categorical of constants": lambda x, k: tf.random.stateless_categorical([[0.0, 1.0]], 2, [1, 2]),
    "shuffle": lambda x, k: tf.random.shuffle(x),
    "shuffle of constants": lambda x, k: tf.random.shuffle([1, 2, 3]),
    "shuffle of one row": lambda x, k: tf.random.shuffle(x[:1]),
    "stateless shuffle": lambda x, k: tf.random.experimental.stateless_shuffle(x, [1, 2]),
    "gamma": lambda x, k: tf.random.gamma([2], x),
    "stateless gamma": lambda x, k: tf.random.stateless_gamma([4, 6], [1, 2], x),
    "poisson": lambda x, k: tf.random.poisson([2], x),
    "binomial": lambda x, k: tf.random.stateless_binomial([4, 6], [1, 2], x, 0.5),
    "truncated": lambda x, k: tf.random.truncated_normal([2]),
    "parameterized": lambda x, k: tf.raw_ops.ParameterizedTruncatedNormal(
        shape=[2], means=0.0, stdevs=1.0, minvals=0.0, maxvals=3.0
    ),
    "stateless parameterized": lambda x, k: tf.random.stateless_parameterized_truncated_normal([2], [k, 2]),
    "generator": lambda x, k: GENERATOR.uniform([2], 1, 4, tf.int32),
}
# Each gets a [4, 6] tensor whose shape was hidden while it was traced.
MISFITS = {
    "add": lambda a: a + tf.ones([5]),
    "add_n": lambda a: tf.add_n([a, tf.ones([1, 6])]),
    "matmul": lambda a: tf.raw_ops.MatMul(a=a, b=a),
    "subtract": lambda a: a - tf.ones([5]),
    "multiply": lambda a: a * tf.ones([5]),
    "divide": lambda a: a / tf.ones([5]),
    "batch matmul": lambda a: a @ a,
    "bias": lambda a: tf.nn.bias_add(a, tf.ones([5])),
    "bias of one": lambda a: tf.nn.bias_add(a, tf.ones([1])),
    "reshape": lambda a: tf.reshape(a, [5, -1]),
    "concat": lambda a: tf.concat([a, tf.ones([2, 5])], 0),
    "stack": lambda a: tf.stack([a, tf.ones([2, 5])]),
    "unstack": lambda a: tf.unstack(a, 3)[0],
    "split": lambda a: tf.split(a, 3)[0],
    "squeeze": lambda a: tf.squeeze(a, [0]),
    "transpose": lambda a: tf.transpose(a, [0, 2, 1]),
    "axis": lambda a: tf.reduce_sum(a, 2),
    "index": lambda a: a[4],
    "slice": lambda a: tf.slice(a, [3, 0], [2, 6]),
    "broadcast": lambda a: tf.broadcast_to(a, [4, 5]),
    "ensure": lambda a: tf.ensure_shape(a, [4, 5]),
    "select": lambda a: tf.where(a > 0, tf.ones([5]), 0.0),
    "convolution": lambda a: tf.nn.conv2d(a[None, None], tf.ones([1, 1, 5, 2]), 1, "SAME"),
    "window": lambda a: tf.nn.max_pool2d(a[None, None], 3, 1, "VALID"),
    "top_k": lambda a: tf.math.top_k(a, 7)[0],
    "inverse": lambda a: tf.linalg.inv(a),
    "labels": lambda a: tf.raw_ops.SparseSoftmaxCrossEntropyWithLogits(features=a, labels=[0, 1])[0],
}
PLACES = {
    "in a branch": lambda f, x, k: tf.cond(k > 5, lambda: f(x), lambda: x),
    "in a branch never taken": lambda f, x, k: tf.cond(tf.constant(2) > 5, lambda: f(x), lambda: x),
    "in a case never taken": lambda f, x, k: tf.switch_case(tf.constant(1), [lambda: f(x), lambda: x]),
    "in a loop": lambda f, x, k: tf.while_loop(
        lambda i, _: i < k, lambda i, _: (i + 1, tf.size(f(x), tf.int32)), [0, 0]
    ),
    "unused": lambda f, x, k: (f(x), x)[1],
    "unused, beside a call that fits": lambda f, x, k: (f(x), f(x[:, :5]))[1],
}
GENERATOR = tf.random.Generator.from_seed(1)


def main():
    arguments = tf.ones([4, 6]), tf.constant(2)
    programs = PROGRAMS | {f"drawn: {name}": sized_by(draw) for name, draw in DRAWS.items()}
    misfits = {f"misfit: {name}": partial(lambda f, x, k: f(x), function) for name, function in MISFITS.items()}
    add = traced(MISFITS["add"], tf.TensorSpec(None))
    misfits |= {f"misfit {name}": partial(place, add) for name, place in PLACES.items()}
    cases = [recorded(name, function, arguments) for name, function in programs.items()]
    cases += [recorded_with_shape_hidden(name, function, arguments) for name, function in misfits.items()]
    OUT.write_bytes(gzip.compress("\n".join(map(json.dumps, cases)).encode(), mtime=0))


if __name__ == "__main__":
    main()
