#!/usr/bin/env python3
"""Save graphs of real TensorFlow and Keras programs: make_real.py OUTDIR [NAME...]. Needs tensorflow-cpu==2.22.0."""

import gzip
import sys
import tempfile
from pathlib import Path

import keras
import tensorflow as tf
from keras import layers
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

v1 = tf.compat.v1
PROGRAMS = {}  # file name -> function that returns a GraphDef, or the bytes of a saved_model.pb


def program(*names):
    def register(make):
        PROGRAMS.update(dict.fromkeys(names, make))
        return make

    return register


def floats(*shape):
    return tf.TensorSpec(shape, tf.float32)


def ints(*shape):
    return tf.TensorSpec(shape, tf.int32)


def traced(f, *specs):
    return tf.function(f).get_concrete_function(*specs).graph.as_graph_def()


def frozen(f, *specs):
    return convert_variables_to_constants_v2(tf.function(f).get_concrete_function(*specs)).graph.as_graph_def()


def saved(save):
    with tempfile.TemporaryDirectory() as folder:
        save(folder + "/model")
        return Path(folder, "model", "saved_model.pb").read_bytes()


def exported(model):
    return saved(lambda path: model.export(path, verbose=False))


def training(model, optimizer, loss, *specs):
    optimizer.build(model.trainable_variables)

    @tf.function
    def step(x, y):
        with tf.GradientTape() as tape:
            value = loss(y, model(x, training=True))
        optimizer.apply(tape.gradient(value, model.trainable_variables), model.trainable_variables)
        return value

    return traced(lambda x, y: step(x, y), *specs)


def session_graph(build, v2_control_flow=False):
    """The graph of a TF1 program; what `build` returns is named out0, out1, ..."""
    if not v2_control_flow:
        v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default() as graph:
            for i, result in enumerate(tf.nest.flatten(build())):
                tf.identity(result, name=f"out{i}")
    finally:
        v1.enable_control_flow_v2()
    return graph.as_graph_def()


def scalar(name, dtype=tf.int32):
    return v1.placeholder(dtype, [], name)


# ---- Keras -------------------------------------------------------------------------------------
def mlp():
    return keras.Sequential(
        [keras.Input([6]), layers.Dense(8, "relu"), layers.Dropout(0.1), layers.Dense(3, "softmax")]
    )


def cnn():
    return keras.Sequential(
        [
            keras.Input([12, 12, 1]),
            layers.Conv2D(4, 3),
            layers.BatchNormalization(),
            layers.ReLU(),
            layers.MaxPool2D(),
            layers.Conv2D(4, 3, padding="same"),
            layers.Flatten(),
            layers.Dense(3),
        ]
    )


def lstm():
    return keras.Sequential(
        [keras.Input([None], dtype="int32"), layers.Embedding(20, 4, mask_zero=True), layers.LSTM(4), layers.Dense(3)]
    )


def attention(blocks=2):
    x = inputs = keras.Input([None, 8])
    for _ in range(blocks):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 4)(x, x, use_causal_mask=True))
        x = layers.LayerNormalization()(x + layers.Dense(8)(layers.Dense(16, "gelu")(x)))
    return keras.Model(inputs, layers.Dense(3)(layers.GlobalAveragePooling1D()(x)))


CROSS_ENTROPY = keras.losses.SparseCategoricalCrossentropy
PROGRAMS.update(
    {
        "mlp/saved_model.pb": lambda: exported(mlp()),
        "cnn/saved_model.pb": lambda: exported(cnn()),
        "lstm/saved_model.pb": lambda: exported(lstm()),
        "attention/saved_model.pb.gz": lambda: exported(attention()),
        "mobilenet_v2/saved_model.pb.gz": lambda: exported(
            keras.applications.MobileNetV2((32, 32, 3), alpha=0.35, weights=None)
        ),
        "mlp_train.pbtxt": lambda: training(
            mlp(), keras.optimizers.SGD(), CROSS_ENTROPY(), floats(None, 6), ints(None)
        ),
        "cnn_train.pb": lambda: training(
            cnn(), keras.optimizers.Adam(), CROSS_ENTROPY(True), floats(None, 12, 12, 1), ints(None)
        ),
        "lstm_train.pb.gz": lambda: training(
            lstm(), keras.optimizers.RMSprop(), CROSS_ENTROPY(True), ints(None, None), ints(None)
        ),
        "attention_train.pb.gz": lambda: training(
            attention(6), keras.optimizers.AdamW(), CROSS_ENTROPY(True), floats(None, None, 8), ints(None)
        ),
        "mlp_frozen.pbtxt": lambda: frozen(mlp(), floats(None, 6)),
        "cnn_frozen.pb": lambda: frozen(cnn(), floats(None, 12, 12, 1)),
        "lstm_frozen.pb": lambda: frozen(lstm(), ints(None, None)),
    }
)


# ---- tf.function -------------------------------------------------------------------------------
@program("nested_calls.pbtxt", "nested_calls.pb")
def nested_calls():
    @tf.function
    def fold(x, rows):
        return tf.reshape(x, [rows, -1])

    @tf.function
    def best(x, rows, k, depth):
        return tf.one_hot(tf.math.top_k(fold(x, rows), k).indices, depth)

    @tf.function
    def spread(x, like, copies, scale):
        return scale * tf.tile(fold(x, tf.shape(like)[0]), [copies, 1])

    return traced(
        lambda x, like, rows, k, depth, copies, scale: (best(x, rows, k, depth), spread(x, like, copies, scale)),
        floats(None),
        floats(None),
        ints(),
        ints(),
        ints(),
        ints(),
        floats(),
    )


@program("windows/saved_model.pb")
def windows():
    class Windows(tf.Module):
        def __init__(self):
            self.width = tf.Variable(3)

        @tf.function(input_signature=[floats(None), ints(), ints()])
        def cut(self, x, start, size):
            return tf.slice(x, [start], [size]) * tf.cast(tf.range(size), tf.float32)

        @tf.function(input_signature=[floats(None), ints()], jit_compile=True)
        def padded(self, x, start):
            return tf.pad(self.cut(x, start, self.width.read_value()), [[1, 1]])

    module = Windows()
    return saved(lambda path: tf.saved_model.save(module, path, {"cut": module.cut, "padded": module.padded}))


@program("loop_shapes.pbtxt")
def loop_shapes():
    def f(x, steps, rows, grow):
        for _ in tf.range(steps):
            x += tf.reduce_sum(tf.reshape(x, [rows, -1])) + tf.reduce_sum(tf.ones([grow]))
            grow += 1
        return x

    return traced(f, floats(12), ints(), ints(), ints())


@program("branch_shapes.pbtxt")
def branch_shapes():
    def f(x, flag, which, rows, copies, axis):
        y = tf.cond(flag > 0, lambda: tf.reshape(x, [rows, -1]), lambda: tf.tile(x, [copies, 1]))
        return tf.switch_case(which, [lambda: y, lambda: tf.cumsum(y, axis), lambda: -y])

    return traced(f, floats(None, None), ints(), ints(), ints(), ints(), ints())


@program("loop_gradient.pb")
def loop_gradient():
    def f(x, steps, rows):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = x
            for i in tf.range(steps):
                y = tf.tanh(y) if i % 2 == 0 else y * tf.reduce_mean(tf.reshape(y, [rows, -1]))
        return tape.gradient(y, x)

    return traced(f, floats(None), ints(), ints())


@program("greedy_decode.pb")
def greedy_decode():
    table = tf.Variable(tf.ones([10, 10]))

    def f(token, length, k):
        tokens = tf.TensorArray(tf.int32, length)
        for i in tf.range(length):
            token = tf.math.top_k(tf.gather(table, token), k).indices[:, -1]
            tokens = tokens.write(i, token)
        return tf.transpose(tokens.stack())

    return traced(f, ints(None), ints(), ints())


@program("map_and_scan.pb")
def map_and_scan():
    def f(x, n):
        return tf.map_fn(lambda row: tf.scan(tf.add, row[:n]), x), tf.vectorized_map(lambda row: tf.tile(row, [n]), x)

    return traced(f, floats(None, 4), ints())


@program("dataset.pb")
def dataset():
    def f(n, size):
        return (
            tf.data.Dataset.range(10)
            .map(lambda i: tf.fill([size], i))
            .batch(2)
            .reduce(0, lambda s, b: s + n * tf.size(b))
        )

    return traced(f, ints(), ints())


# ---- Sessions: the run_* graphs can be executed ------------------------------------------------
def collatz():
    def step(n, count):
        return tf.cond(tf.equal(n % 2, 0), lambda: n // 2, lambda: 3 * n + 1), count + 1

    return tf.while_loop(lambda n, _: n > 1, step, [scalar("start") + 4, 0])


def triangle():
    n, weight = scalar("n"), scalar("weight", tf.float32)

    def row(i, total):
        return i + 1, tf.while_loop(
            lambda j, _: j <= i, lambda j, t: (j + 1, t + weight * tf.cast(j, tf.float32)), [0, total]
        )[1]

    return tf.while_loop(lambda i, _: i < n, row, [0, 0.0])


def counter():
    n, total = scalar("n"), v1.get_variable("total", [], tf.int32, v1.zeros_initializer(), use_resource=True)

    def step(i):
        with tf.control_dependencies([total.assign_add(i * i)]):
            return i + 1

    with tf.control_dependencies([total.assign(n)]):
        done = tf.while_loop(lambda i: i < n, step, [0], parallel_iterations=1)
    with tf.control_dependencies(tf.nest.flatten(done)):
        return total.read_value()


def cond_gradient():
    x, flag = scalar("x", tf.float32), scalar("flag", tf.bool)
    y = tf.cond(flag, lambda: x * x, lambda: tf.cond(x < 1.0, lambda: -x, lambda: 3.0 * x))
    return y, tf.gradients(y, x)


def v1_rnn():
    x, weights = v1.placeholder(tf.float32, [None, 2, 4], "x"), v1.get_variable("weights", [4, 4], use_resource=False)
    states = tf.scan(lambda h, row: tf.tanh(tf.matmul(h, weights) + row), x)
    v1.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_mean(tf.reshape(states, [scalar("rows"), -1])))
    return []


PROGRAMS.update(
    {
        "run_collatz_v1.pbtxt": lambda: session_graph(collatz),
        "run_collatz_v2.pbtxt": lambda: session_graph(collatz, True),
        "run_triangle_v1.pbtxt": lambda: session_graph(triangle),
        "run_triangle_v2.pb": lambda: session_graph(triangle, True),
        "run_counter_v1.pbtxt": lambda: session_graph(counter),
        "run_counter_v2.pb": lambda: session_graph(counter, True),
        "run_cond_gradient_v1.pbtxt": lambda: session_graph(cond_gradient),
        "v1_rnn_train.pb": lambda: session_graph(v1_rnn),
    }
)


@program("v1_tpu_rewrite.pbtxt")
def v1_tpu_rewrite():
    def build():
        v1.tpu.rewrite(
            lambda x, rows: tf.reshape(x * 2.0, [rows, -1]), [v1.placeholder(tf.float32, [8], "x"), scalar("rows")]
        )
        return []

    return session_graph(build)


def write(programs, folder, names=()):
    for name in names or programs:
        keras.utils.clear_session()
        keras.utils.set_random_seed(0)
        result, path = programs[name](), Path(folder, name)
        if not isinstance(result, bytes):
            result.ClearField("debug_info")  # stack traces, with the paths of the machine
            result = str(result).encode() if ".pbtxt" in name else result.SerializeToString(deterministic=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(result, mtime=0) if name.endswith(".gz") else result)


if __name__ == "__main__":
    write(PROGRAMS, sys.argv[1], sys.argv[2:])
