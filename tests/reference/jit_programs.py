"""Programs to try diagnosis on, and TensorFlow's verdict on each. Run it with a Python that has tensorflow-cpu==2.22.0.

It remakes tests/corpus/graphdef/jit: each program's graph, and what happens under jit_compile=True on a CPU.
"""

import gzip
import json
import re
from pathlib import Path

import tensorflow as tf

FOLDER = Path(__file__).parents[1] / "corpus/graphdef/jit"
counter, table = tf.Variable(3), tf.Variable(tf.ones([8, 4]))
PROGRAMS = []


def program(function):
    PROGRAMS.append(function)
    return function


def draw(low=1, high=4):
    return tf.random.uniform([], low, high, tf.int32)


@program
def random_reduction_axis(x, k):
    return tf.reduce_sum(x, axis=draw(0, 2))


@program
def random_zeros(x, k):
    return tf.reduce_sum(x) + tf.zeros([draw(), 3])


@program
def random_split_sizes(x, k):
    n = draw()
    return tf.split(x, [n, 6 - n], axis=1)[0]


@program
def growing_tile_in_loop(x, k):
    total = 0.0
    for i in tf.range(k):
        total += tf.reduce_sum(tf.tile(x, [i + 1, 1]))
    return total


@program
def counter_as_one_hot_depth(x, k):
    total = 0.0
    for i in tf.range(1, k + 1):
        total += tf.reduce_sum(tf.one_hot([0, 1], i))
    return total


@program
def loop_result_as_padding(x, k):
    n = tf.constant(1)
    while n < k * 3:
        n *= 2
    return tf.pad(x, [[0, n], [0, 0]])


@program
def random_through_two_calls(x, k):
    inner = tf.function(lambda a, axis: tf.expand_dims(a, axis))
    return tf.function(lambda a, axis: inner(a, axis - 1))(x, draw(1, 3))


@program
def random_resize(x, k):
    return tf.image.resize(x[None, :, :, None], [draw(2, 8), 4])


@program
def variable_after_random_update(x, k):
    counter.assign_add(draw())
    return tf.broadcast_to(x[0], [counter, 6])


@program
def random_branch_picks_axis(x, k):
    axis = tf.cond(draw() > 2, lambda: tf.constant(0), lambda: tf.constant(1))
    return tf.argmax(x, axis=axis)


@program
def argument_as_axis(x, k):
    return tf.reduce_sum(x, axis=k - 1)


@program
def dropout(x, k):
    return tf.reshape(tf.nn.dropout(x, 0.5), [k, -1])


@program
def noise_like_the_input(x, k):
    noise = tf.random.normal(tf.shape(x))
    return tf.tile(noise, [tf.shape(noise)[0], 1])


@program
def random_crop(x, k):
    return tf.slice(x, [draw(0, 2), 0], [2, 3])


@program
def masked_mean(x, k):
    return tf.reduce_mean(tf.boolean_mask(x, x > 0.5))


@program
def counter_as_row_index(x, k):
    total = tf.zeros([6])
    for i in tf.range(k):
        total += x[i]
    return total


@program
def invariant_shape_in_loop(x, k):
    total = 0.0
    for _ in tf.range(3):
        total += tf.reduce_sum(tf.reshape(x, [k, -1])[0])
    return total


@program
def embedding_of_random_ids(x, k):
    rows = tf.gather(table, tf.random.uniform([5], 0, 8, tf.int32))
    return tf.reshape(rows, [tf.shape(rows)[0], k, -1])


@program
def known_branch_picks_size(x, k):
    n = tf.cond(k > 1, lambda: k * 2, lambda: k + 1)
    return tf.ones([n, 2]) * x[0, 0]


@program
def stacked_loop_outputs(x, k):
    rows = tf.map_fn(lambda row: tf.cumsum(row), x)
    return tf.transpose(tf.reshape(rows, [k, -1]))


def verdict(function, arguments):
    try:
        tf.function(function, jit_compile=True)(*arguments)
    except tf.errors.OpError as problem:
        found = re.search(r"Input (\d+) to node `(.*?)` with op (\w+) must be a compile-time constant", problem.message)
        if not found:
            return {"other_error": problem.message.strip().partition("\n")[0]}
        return {"node": found[2], "op": found[3], "input": int(found[1])}
    return None


def main():
    FOLDER.mkdir(parents=True, exist_ok=True)
    arguments, verdicts = (tf.ones([4, 6]), tf.constant(2)), {}
    for function in PROGRAMS:
        graph = tf.function(function).get_concrete_function(*arguments).graph.as_graph_def()
        (FOLDER / f"{function.__name__}.pb.gz").write_bytes(gzip.compress(graph.SerializeToString(), mtime=0))
        verdicts[function.__name__] = verdict(function, arguments)
    lines = [f"{json.dumps(name)}: {json.dumps(found)}" for name, found in verdicts.items()]
    (FOLDER / "verdicts.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
