"""Loops, branches, lists, devices, checks and seeds under XLA. Run it with a Python that has tensorflow-cpu==2.22.0.

python tests/reference/jit_structures.py [PATTERN] remakes tests/corpus/graphdef/jit/structures.jsonl.gz, or only the
trials whose names match. Each has a graph, and the outcome of running it with and without jit_compile on a CPU: it
"fails", "differs" or is the "same". A trial called NAME_fixed is NAME with the fix that the diagnosis suggests.
"""

import gzip
import json
import re
import sys
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tensorflow as tf

OUT = Path(__file__).parents[1] / "corpus/graphdef/jit/structures.jsonl.gz"
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
near = tf.Variable(tf.ones([4, 6]))
elastic = tf.Variable(tf.ones([4, 6]), shape=tf.TensorShape(None))
with tf.device("CPU:1"):
    far = tf.Variable(tf.ones([4, 6]))
ARGUMENTS = tf.reshape(tf.range(24.0), [4, 6]) / 24, tf.constant(2)
TRIALS = {}


def caller(trial):
    """A trial that chooses what to compile: its first argument is the decorator."""
    TRIALS[trial.__name__] = trial


def compiled(trial, name=None):
    TRIALS[name or trial.__name__] = lambda jit, x, k: jit(lambda x, k: trial(x, k))(x, k)


def each(prefix, **trials):
    for name, trial in trials.items():
        compiled(trial, f"{prefix}_{name}")


def coin():
    """True, but only at run time."""
    return tf.random.uniform([]) < 2


def loop(step, start, turns=3, **options):
    """`step(i, value)` gives the next value, which may have any shape."""
    free = None if isinstance(start, tf.TensorArray) else (tf.TensorShape([]), tf.TensorShape(None))
    return tf.while_loop(lambda i, _: i < turns, lambda i, v: (i + 1, step(i, v)), (0, start), free, **options)[1]


def fixed_loop(step, start, turns=3, **options):
    return tf.while_loop(lambda i, _: i < turns, lambda i, v: (i + 1, step(i, v)), (0, start), **options)[1]


def gradient(function, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = function(x)
    return tf.convert_to_tensor(tape.gradient(y, x))


def positive(x):
    return tf.boolean_mask(x[0], x[0] > 0.1)


def array(size=3, **options):
    return tf.TensorArray(tf.float32, size, **options)


def filled(rows, x, turns=3):
    return loop(lambda i, rows: rows.write(i, x[i]), rows, turns)


def for_loop(x):
    for _ in tf.range(3):
        x = tf.sin(x)
    return x


each(
    "loop",
    grows=lambda x, k: loop(lambda i, v: tf.concat([v, x[i][None]], 0), x[:1]),
    grows_fixed=lambda x, k: loop(lambda i, v: tf.tensor_scatter_nd_update(v, [[i + 1]], x[i][None]), x),
    grows_from_nothing=lambda x, k: loop(lambda i, v: tf.concat([v, [i]], 0), tf.zeros([0], tf.int32)),
    grows_by_argument=lambda x, k: loop(lambda i, v: tf.concat([v, x], 0), x[:k]),
    grows_by_padding=lambda x, k: loop(lambda i, v: tf.pad(v, [[0, 1], [0, 0]]), x[:k]),
    grows_unused=lambda x, k: (loop(lambda i, v: tf.concat([v, v], 0), x), x)[1],
    grows_beside_the_result=lambda x, k: tf.while_loop(
        lambda i, _: i < 3,
        lambda i, v: (i + 1, tf.concat([v, v], 0)),
        (0, x),
        (tf.TensorShape([]), tf.TensorShape(None)),
    )[0],
    grows_in_no_turn=lambda x, k: loop(lambda i, v: tf.concat([v, v], 0), x, 0),
    grows_to_a_maximum=lambda x, k: loop(lambda i, v: tf.concat([v, v], 0), x, maximum_iterations=3),
    grows_and_is_cut=lambda x, k: loop(lambda i, v: tf.concat([v, x[:1]], 0)[1:], x),
    grows_in_a_branch=lambda x, k: loop(lambda i, v: tf.cond(i > 0, lambda: tf.concat([v, x], 0), lambda: v), x),
    grows_by_a_mask=lambda x, k: loop(lambda i, v: tf.concat([v, positive(x)], 0), x[0]),
    grows_in_a_dropped_branch=lambda x, k: tf.cond(k > 5, lambda: loop(lambda i, v: tf.tile(v, [2, 1]), x), lambda: x),
    shrinks=lambda x, k: loop(lambda i, v: v[1:], x),
    shrinks_by_a_mask=lambda x, k: loop(
        lambda i, v: tf.boolean_mask(tf.reshape(v, [-1]), tf.reshape(v, [-1]) > 0.1), x[0]
    ),
    shrinks_by_unique=lambda x, k: loop(lambda i, v: tf.unique(v)[0], x[0]),
    shrinks_by_the_counter=lambda x, k: loop(lambda i, v: x[: i + 1], x),
    starts_small_then_by_the_counter=lambda x, k: loop(lambda i, v: x[: i + 1], x[:1]),
    starts_masked=lambda x, k: loop(lambda i, v: v * 2, positive(x)),
    starts_masked_ends_whole=lambda x, k: loop(lambda i, v: x[0], positive(x)),
    grows_in_a_branch_never_taken=lambda x, k: tf.cond(
        tf.constant(False), lambda: loop(lambda i, v: tf.tile(v, [2, 1]), x), lambda: x
    ),
    shrinks_by_argument=lambda x, k: loop(lambda i, v: v[1:], x[:k], 1),
    shrinks_in_a_branch=lambda x, k: loop(lambda i, v: tf.cond(i > 5, lambda: v[1:], lambda: v), x),
    halves=lambda x, k: loop(lambda i, v: v[::2] + v[1::2], x[:k], 1),
    broadcasts=lambda x, k: loop(lambda i, v: v + x[i], 0.0),
    transposes=lambda x, k: loop(lambda i, v: tf.transpose(v), x),
    pools=lambda x, k: loop(lambda i, v: tf.nn.max_pool2d(v, 2, 2, "SAME"), x[None, ..., None]),
    keeps_a_free_shape=lambda x, k: loop(lambda i, v: tf.tanh(v) + 1, x),
    keeps_a_shape_from_an_argument=lambda x, k: loop(lambda i, v: tf.tanh(v) * 2, x[:k]),
    multiplies=lambda x, k: loop(lambda i, v: tf.matmul(v, tf.eye(6)), x[:k]),
)
each(
    "branch",
    ranks=lambda x, k: tf.cond(coin(), lambda: x, lambda: x[0]),
    ranks_fixed=lambda x, k: tf.cond(coin(), lambda: x, lambda: tf.broadcast_to(x[0], [4, 6])),
    ranks_by_argument=lambda x, k: tf.cond(k > 1, lambda: x, lambda: x[0]),
    ranks_by_data=lambda x, k: tf.cond(tf.reduce_sum(x) > 1, lambda: x, lambda: x[0]),
    ranks_by_constant=lambda x, k: tf.cond(tf.constant(True), lambda: x, lambda: x[0]),
    ranks_by_shape=lambda x, k: tf.cond(tf.shape(x[:k])[0] > 1, lambda: x, lambda: x[0]),
    ranks_by_rank=lambda x, k: tf.cond(tf.rank(x) > 1, lambda: x, lambda: x[0]),
    ranks_by_variable=lambda x, k: tf.cond(near[0, 0] > 0, lambda: x, lambda: x[0]),
    ranks_by_needed_argument=lambda x, k: tf.cond(k > 1, lambda: x, lambda: x[0]) + tf.reduce_sum(tf.ones([k])),
    ranks_by_argument_in_a_loop=lambda x, k: loop(lambda i, v: v + tf.cond(k > 1, lambda: x, lambda: x[0]), x),
    ranks_by_constant_in_a_loop=lambda x, k: (
        lambda on: loop(lambda i, v: v + tf.cond(on, lambda: x, lambda: x[0]), x)
    )(tf.constant(True)),
    ranks_by_counter=lambda x, k: loop(lambda i, v: v + tf.cond(i > 1, lambda: x, lambda: x[0]), x),
    never_taken_with_a_random_size=lambda x, k: tf.cond(
        tf.constant(False), lambda: tf.reduce_sum(x, tf.cast(coin(), tf.int32), True)[0, 0], lambda: 0.0
    ),
    not_taken_with_a_random_size=lambda x, k: tf.cond(
        tf.rank(x) + tf.size(x[:k]) < 0, lambda: tf.reduce_sum(x, tf.cast(coin(), tf.int32), True)[0, 0], lambda: 0.0
    ),
    ranks_unused=lambda x, k: tf.cond(coin(), lambda: (x, x), lambda: (x, x[0]))[0],
    ranks_then_summed=lambda x, k: tf.reduce_sum(tf.cond(coin(), lambda: x, lambda: 0.0)),
    sizes=lambda x, k: tf.cond(coin(), lambda: x, lambda: x[:2]),
    sizes_smaller_taken=lambda x, k: tf.cond(coin(), lambda: x[:2], lambda: x),
    sizes_crossed=lambda x, k: tf.cond(coin(), lambda: x, lambda: tf.transpose(x)),
    sizes_by_data=lambda x, k: tf.cond(tf.reduce_sum(x) > 1, lambda: x[:2], lambda: x),
    sizes_then_summed=lambda x, k: tf.reduce_mean(tf.cond(coin(), lambda: x[:2], lambda: x)),
    sizes_empty=lambda x, k: tf.cond(coin(), lambda: x, lambda: tf.zeros([0, 6])),
    sizes_masked=lambda x, k: tf.cond(coin(), lambda: positive(x), lambda: x[0]),
    sizes_gradient=lambda x, k: gradient(lambda x: tf.cond(coin(), lambda: x[:2] ** 2, lambda: tf.sin(x)), x),
    inner_ranks_gradient=lambda x, k: gradient(
        lambda x: tf.cond(coin(), lambda: tf.reduce_sum(tf.exp(x) ** 2), lambda: tf.reduce_sum(tf.sin(x[0]))), x
    ),
    case_ranks=lambda x, k: tf.switch_case(tf.cast(coin(), tf.int32), [lambda: x, lambda: x, lambda: x[0]]),
    case_ranks_by_shape=lambda x, k: tf.switch_case(tf.shape(x[:k])[0] - 1, [lambda: x, lambda: x, lambda: x[0]]),
    variable_sizes=lambda x, k: tf.cond(coin(), lambda: x[:k], lambda: x),
    case_sizes=lambda x, k: tf.switch_case(tf.cast(coin(), tf.int32), [lambda: x, lambda: x[:1], lambda: x[:2]]),
    case_ranks_by_argument=lambda x, k: tf.switch_case(k, [lambda: x, lambda: x, lambda: x[0]]),
    case_ranks_by_constant=lambda x, k: tf.switch_case(tf.constant(1), [lambda: x, lambda: x, lambda: x[0]]),
    list_written_on_one_side=lambda x, k: (
        lambda rows: tf.cond(coin(), lambda: rows.write(0, x), lambda: rows).stack()
    )(array(1)),
    list_written_on_one_side_fixed=lambda x, k: (
        lambda rows: tf.cond(coin(), lambda: rows.write(0, x), lambda: rows).stack()
    )(array(1, element_shape=[4, 6])),
    list_written_on_one_side_in_a_loop=lambda x, k: loop(
        lambda i, rows: tf.cond(i >= 0, lambda: rows.write(i, x), lambda: rows), array()
    ).stack(),
    list_written_on_both_sides=lambda x, k: (
        lambda rows: tf.cond(coin(), lambda: rows.write(0, x), lambda: rows.write(0, -x)).stack()
    )(array(1)),
)
each(
    "gradient",
    unbounded=lambda x, k: gradient(lambda x: fixed_loop(lambda i, v: tf.sin(v), x), x),
    unbounded_fixed=lambda x, k: gradient(lambda x: fixed_loop(lambda i, v: tf.sin(v), x, maximum_iterations=3), x),
    unbounded_linear=lambda x, k: gradient(lambda x: fixed_loop(lambda i, v: v + v, x), x),
    unbounded_by_argument=lambda x, k: gradient(lambda x: fixed_loop(lambda i, v: tf.sin(v), x, k), x),
    bounded_by_argument=lambda x, k: gradient(lambda x: fixed_loop(lambda i, v: v * v, x, maximum_iterations=k), x),
    bounded_at_random=lambda x, k: gradient(
        lambda x: fixed_loop(lambda i, v: v * v, x, maximum_iterations=tf.cast(coin(), tf.int32)), x
    ),
    inner_unbounded=lambda x, k: gradient(
        lambda x: fixed_loop(lambda i, v: fixed_loop(lambda j, w: tf.sin(w), v), x, maximum_iterations=3), x
    ),
    both_bounded=lambda x, k: gradient(
        lambda x: fixed_loop(
            lambda i, v: fixed_loop(lambda j, w: tf.sin(w), v, maximum_iterations=3), x, maximum_iterations=3
        ),
        x,
    ),
    of_something_else=lambda x, k: gradient(lambda y: y * fixed_loop(lambda i, v: tf.sin(v), x), x + 1),
    second=lambda x, k: gradient(
        partial(gradient, lambda x: fixed_loop(lambda i, v: tf.sin(v), x, maximum_iterations=3)), x
    ),
    second_of_map=lambda x, k: gradient(partial(gradient, partial(tf.map_fn, tf.sin)), x),
    of_a_branch_in_a_loop=lambda x, k: gradient(
        lambda x: fixed_loop(lambda i, v: tf.cond(i > 0, lambda: tf.sin(v) ** 2, lambda: v), x, maximum_iterations=3), x
    ),
    of_a_loop_in_a_branch=lambda x, k: gradient(lambda x: tf.cond(coin(), lambda: tf.map_fn(tf.sin, x), lambda: x), x),
    of_nested_maps=lambda x, k: gradient(partial(tf.map_fn, partial(tf.map_fn, tf.sin)), x),
    of_a_map_of_unknown_shape=lambda x, k: gradient(lambda x: tf.map_fn(tf.sin, x[:, :k]), x),
    of_a_for_loop=lambda x, k: gradient(tf.autograph.to_graph(for_loop), x),
    of_sizes_summed=lambda x, k: gradient(
        lambda x: tf.reduce_sum(tf.cond(coin(), lambda: x[:2] ** 2, lambda: tf.sin(x))), x
    ),
    of_sizes_larger_first=lambda x, k: gradient(
        lambda x: tf.reduce_sum(tf.cond(coin(), lambda: tf.sin(x), lambda: x[:2] ** 2)), x
    ),
    of_a_gather_in_a_branch=lambda x, k: gradient(
        lambda x: tf.cond(coin(), lambda: tf.gather(x, [0, 1]), lambda: x[:2]), x
    ),
    of_sizes_linear=lambda x, k: gradient(lambda x: tf.reduce_sum(tf.cond(coin(), lambda: x[:2], lambda: x)), x),
    of_map=lambda x, k: gradient(lambda x: tf.map_fn(tf.sin, x), x),
    of_scan=lambda x, k: gradient(lambda x: tf.scan(tf.multiply, x), x),
    of_fold=lambda x, k: gradient(lambda x: tf.foldl(tf.multiply, x), x),
    of_a_call=lambda x, k: gradient(tf.function(lambda x: fixed_loop(lambda i, v: tf.sin(v), x)), x),
    of_a_filled_array=lambda x, k: gradient(lambda x: filled(array(), x).stack(), x),
)
each(
    "array",
    dynamic=lambda x, k: filled(array(0, dynamic_size=True), x).stack(),
    dynamic_fixed=lambda x, k: filled(array(3), x).stack(),
    dynamic_with_shape=lambda x, k: filled(array(0, dynamic_size=True, element_shape=[6]), x).stack(),
    dynamic_too_small=lambda x, k: filled(array(1, dynamic_size=True), x).stack(),
    dynamic_large_enough=lambda x, k: filled(array(3, dynamic_size=True), x).stack(),
    dynamic_read=lambda x, k: filled(array(0, dynamic_size=True), x).read(1),
    dynamic_concatenated=lambda x, k: filled(array(0, dynamic_size=True), x).concat(),
    dynamic_no_loop=lambda x, k: array(0, dynamic_size=True).write(0, x).write(1, -x).stack(),
    dynamic_no_loop_within=lambda x, k: array(2, dynamic_size=True).write(0, x).write(1, -x).stack(),
    dynamic_unstacked=lambda x, k: array(0, dynamic_size=True).unstack(x).stack(),
    dynamic_appended=lambda x, k: loop(lambda i, rows: rows.write(rows.size(), x), array(0, dynamic_size=True)).stack(),
    sized_by_argument=lambda x, k: filled(array(k), x, k).stack(),
    sized_at_random=lambda x, k: filled(array(3 * tf.cast(coin(), tf.int32)), x).stack(),
    sized_by_a_mask=lambda x, k: tf.map_fn(tf.sin, positive(x)),
    unwritten_read=lambda x, k: tf.cond(coin(), lambda: x, lambda: x + array().read(0)),
    read_before_written=lambda x, k: loop(
        lambda i, rows: rows.write(i, tf.cond(i > 0, lambda: rows.read(i - 1), lambda: x)), array()
    ).stack(),
    read_before_written_fixed=lambda x, k: loop(
        lambda i, rows: rows.write(i, tf.cond(i > 0, lambda: rows.read(i - 1), lambda: x)), array(element_shape=[4, 6])
    ).stack(),
    read_after_written=lambda x, k: loop(
        lambda i, rows: rows.write(i + 1, rows.read(i) * 2), array(4).write(0, x)
    ).stack(),
    larger_element=lambda x, k: array(2, infer_shape=False).write(0, x[:1]).write(1, x).concat(),
    smaller_element=lambda x, k: array(2, infer_shape=False).write(0, x).write(1, x[:1]).concat(),
    smaller_element_fixed=lambda x, k: array(2).write(0, x).write(1, tf.pad(x[:1], [[0, 3], [0, 0]])).concat(),
    element_of_another_rank=lambda x, k: array(2, infer_shape=False).write(0, x).write(1, x[0]).read(1),
    elements_by_the_counter=lambda x, k: loop(
        lambda i, rows: rows.write(i, x[: i + 1]), array(infer_shape=False)
    ).concat(),
    split=lambda x, k: array(2).split(x, [2, 2]).stack(),
    split_unevenly=lambda x, k: array(2, infer_shape=False).split(x, [1, 3]).read(1),
    gathered=lambda x, k: filled(array(), x).gather([0, 2]),
    split_unevenly_fixed=lambda x, k: tf.split(x, [1, 3])[1],
    stacked=lambda x, k: tf.cond(coin(), lambda: x, lambda: x + tf.reduce_sum(array().stack())),
    with_part_of_a_shape=lambda x, k: tf.cond(coin(), lambda: x, lambda: x + array(element_shape=[None, 6]).read(0)),
    sized=lambda x, k: array().size(),
    of_another_shape=lambda x, k: array(1, element_shape=[None, 6]).write(0, x[:1]).stack(),
    other_element_in_a_loop=lambda x, k: filled(array(4, infer_shape=False).write(3, x[0, :2]), x).concat(),
    written_after_a_loop=lambda x, k: filled(array(4), x).write(3, x[0]).stack(),
    written_on_one_side_later=lambda x, k: loop(
        lambda i, rows: tf.cond(i >= 0, lambda: rows.write(i, x), lambda: rows), array().write(0, x)
    ).stack(),
    written_in_inner_loop=lambda x, k: loop(lambda i, rows: filled(rows, x), array()).stack(),
    of_a_variable_size=lambda x, k: tf.map_fn(lambda row: tf.reduce_sum(positive(row[None])), x),
)
each(
    "check",
    numerics=lambda x, k: tf.debugging.check_numerics(tf.math.log(x - 9), "log"),
    asserted=lambda x, k: (tf.debugging.assert_negative(x), x)[1],
    plain_assert=lambda x, k: (tf.Assert(k > 5, [k]), x)[1],
    in_a_loop=lambda x, k: loop(lambda i, v: (tf.debugging.assert_less(i, 1), v)[1], x),
)
each(
    "variable",
    far=lambda x, k: x * far,
    far_and_near=lambda x, k: near * far,
    far_written=lambda x, k: (far.assign(x), x)[1],
    far_unused=lambda x, k: (far.handle, tf.identity(far.handle), x)[2],
    far_in_its_scope=lambda x, k: on("CPU:1", lambda: x * far),
    near=lambda x, k: x * near,
    shrunk=lambda x, k: (elastic.assign(x[:2]), x)[1],
    elastic_kept=lambda x, k: (elastic.assign(elastic * 1), x)[1],
    grown_fixed=lambda x, k: (near.scatter_nd_update([[k]], tf.ones([1, 6])), x)[1],
    grown=lambda x, k: (elastic.assign(tf.concat([elastic, x], 0)), x)[1],
)


def on(device, function):
    with tf.device(device):
        return function()


def repeats(draw, jit, x, k):
    """Whether two functions that draw with the same seed get the same numbers."""
    return tf.reduce_all(jit(lambda x: draw(x, k))(x) == jit(lambda x: draw(x, k) + 0)(x))


DRAWS = {
    "seed": lambda x, k: tf.random.uniform([3], seed=1),
    "seed_fixed": lambda x, k: tf.random.stateless_uniform([3], [1, 2]),
    "seed_of_dropout": lambda x, k: tf.nn.dropout(x, 0.5, seed=1),
    "seed_of_normal": lambda x, k: tf.random.normal([3], seed=1),
    "seed_of_truncated_normal": lambda x, k: tf.random.truncated_normal([3], seed=1),
    "seed_of_integers": lambda x, k: tf.random.uniform([9], 0, 99, tf.int32, seed=1),
    "seed_of_shuffle": lambda x, k: tf.random.shuffle(tf.range(20), seed=1),
    "seed_of_categorical": lambda x, k: tf.random.categorical(x, 9, seed=1),
    "seed_left_out": lambda x, k: tf.random.uniform([3]),
}
TRIALS |= {name: partial(repeats, draw) for name, draw in DRAWS.items()}


@caller
def variable_far_fixed(jit, x, k):
    return jit(lambda x, value: x * value)(x, far.read_value())


@caller
def variable_far_called_there(jit, x, k):
    return on("CPU:1", lambda: jit(lambda x: x * far)(x))


@caller
def variable_far_called_here(jit, x, k):
    return on("CPU:0", lambda: jit(lambda x: x * far)(x))


@caller
def variable_near_called_there(jit, x, k):
    return on("CPU:1", lambda: jit(lambda x: x * near)(x))


@caller
def check_numerics_fixed(jit, x, k):
    return tf.debugging.check_numerics(jit(lambda x: tf.math.log(x - 9))(x), "log")


@caller
def check_asserted_fixed(jit, x, k):
    y, is_fine = jit(lambda x: (x, tf.reduce_all(x < 0)))(x)
    tf.Assert(is_fine, [y])
    return y


@caller
def boundary_out(jit, x, k):
    return tf.raw_ops.TensorListLength(input_handle=jit(lambda x: filled(array(), x).flow)(x))


@caller
def boundary_out_fixed(jit, x, k):
    return jit(lambda x: filled(array(), x).stack())(x)


@caller
def boundary_in(jit, x, k):
    return jit(lambda rows: rows.stack())(filled(array(), x))


@caller
def boundary_in_fixed(jit, x, k):
    return jit(lambda rows: array().unstack(rows).stack())(filled(array(), x).stack())


@caller
def boundary_captured(jit, x, k):
    rows = filled(array(), x)
    return jit(lambda k: rows.read(k))(k)


@caller
def boundary_in_unused(jit, x, k):
    return jit(lambda rows, x: x + 1)(filled(array(), x), x)


@caller
def boundary_out_unused(jit, x, k):
    return jit(lambda x: (filled(array(), x), x + 1))(x)[1]


@caller
def boundary_gradient(jit, x, k):
    return gradient(jit(lambda x: fixed_loop(lambda i, v: tf.sin(v), x, maximum_iterations=3)), x)


@caller
def boundary_gradient_fixed(jit, x, k):
    return jit(lambda x: gradient(lambda x: fixed_loop(lambda i, v: tf.sin(v), x, maximum_iterations=3), x))(x)


def traced(trial, jit_compile):
    jit = partial(tf.function, jit_compile=jit_compile, autograph=False)
    return tf.function(lambda x, k: trial(jit, x, k), autograph=False)


def attempt(name, jit_compile):
    """What a trial returns, or its error."""
    elastic.assign(near)
    try:
        return traced(TRIALS[name], jit_compile)(*ARGUMENTS).numpy()
    except tf.errors.OpError as problem:
        return problem.message


def outcome(name):
    plain, with_xla = attempt(name, False), attempt(name, True)
    if isinstance(with_xla, str):
        return "same" if isinstance(plain, str) else "fails"
    is_same = not isinstance(plain, str) and plain.shape == with_xla.shape and np.allclose(plain, with_xla, atol=1e-5)
    return "same" if is_same else "differs"


def outcomes(names):
    """Some trials end the process that runs them."""
    pool = ProcessPoolExecutor(1, get_context("spawn"))
    for name in names:
        try:
            yield name, pool.submit(outcome, name).result()
        except BrokenProcessPool:
            yield name, "fails"
            pool = ProcessPoolExecutor(1, get_context("spawn"))


def bare_graph(name):
    """Without the shapes of nodes, and without stack traces, which name local files."""
    graph = traced(TRIALS[name], True).get_concrete_function(*ARGUMENTS).graph.as_graph_def()
    graph.ClearField("debug_info")
    for node in [*graph.node, *(node for function in graph.library.function for node in function.node_def)]:
        node.attr.pop("_output_shapes", None)
        node.ClearField("experimental_debug_info")
    return graph.SerializeToString(deterministic=True)


def saved_model(name):
    """A function's own graph does not say where its variables are."""
    module = tf.Module()
    module.held = [near, far, elastic]
    function = traced(TRIALS[name], True).get_concrete_function(*ARGUMENTS)
    options = tf.saved_model.SaveOptions(experimental_variable_policy="save_variable_devices")
    with TemporaryDirectory() as folder:
        tf.saved_model.save(module, folder, function, options)
        return Path(folder, "saved_model.pb").read_bytes()


def main(pattern=""):
    lines = gzip.decompress(OUT.read_bytes()).splitlines() if pattern else []
    cases = {case["name"]: case for case in map(json.loads, lines)}
    for name, found in outcomes(name for name in TRIALS if re.search(pattern, name)):
        print(name, found)
        graph = saved_model(name) if name.startswith("variable") else bare_graph(name)
        cases[name] = {"name": name, "outcome": found, "graph": graph.hex()}
    text = "\n".join(json.dumps(cases[name]) for name in TRIALS)
    OUT.write_bytes(gzip.compress(text.encode(), mtime=0))


if __name__ == "__main__":
    main(*sys.argv[1:])
