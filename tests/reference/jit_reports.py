"""Programs of the kinds that public bug reports on jit_compile describe, written before any verdict on them was seen.

Half of them fail under XLA on the CPU. `jit_reports.py FOLDER` records their graphs, and whether each compiles.
"""

import json
import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from make_shapes import save_bare

RANDOM = np.random.RandomState(7)
PROGRAMS = {}


def caller(*args):
    """For a maker of a plain function that calls compiled ones."""
    return lambda make: PROGRAMS.setdefault(make.__name__, (make, args))


def made(*args):
    """For a maker of the function to compile."""
    return lambda make: PROGRAMS.setdefault(make.__name__, (lambda: tf.function(make(), jit_compile=True), args))


def case(*args):
    return lambda f: PROGRAMS.setdefault(f.__name__, (lambda: tf.function(f, jit_compile=True), args))


def floats(*shape):
    return tf.constant(RANDOM.randn(*shape), tf.float32)


ROWS = floats(6, 4)
SCORES = floats(6)
SQUARE = floats(4, 4) + 4 * tf.eye(4)
IMAGES = floats(2, 6, 6, 2)
SERIES = floats(2, 5, 3)
TARGETS = floats(2, 1)
LENGTHS = tf.constant([2, 4, 1, 3, 4, 2])
PROMPT = tf.constant([[3, 1]])
BOXES = tf.constant([[0.0, 0.0, 0.5, 0.5], [0.1, 0.1, 0.6, 0.6], [0.4, 0.4, 1.0, 1.0]])


def gradient(function, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        loss = tf.reduce_sum(function(x))
    return tape.gradient(loss, x)


def regression_step(example, *stack, optimizer="sgd"):
    model = keras.Sequential([keras.Input(example.shape[1:], dtype=example.dtype.name), *stack, layers.Dense(1)])
    model.compile(optimizer, "mse")
    model.optimizer.build(model.trainable_variables)
    return lambda x, y: model.train_step((x, y))


# Ops with and without a kernel


@case(IMAGES, BOXES)
def roi_features(images, boxes):
    crops = tf.image.crop_and_resize(images, boxes, [0, 1, 1], [2, 2])
    return tf.reduce_max(crops, [1, 2])


@case(SQUARE)
def spectral_radius(matrix):
    return tf.reduce_max(tf.abs(tf.linalg.eigvals(matrix)))


@case(SQUARE)
def spectral_radius_symmetric(matrix):
    return tf.reduce_max(tf.abs(tf.linalg.eigvalsh(matrix + tf.transpose(matrix))))


@case(SQUARE, ROWS)
def flow_log_determinant(weights, x):
    return x @ weights, tf.linalg.slogdet(weights)[1]


@case(SQUARE, ROWS)
def gaussian_likelihood(root, x):
    factor = tf.linalg.cholesky(root @ tf.transpose(root))
    whitened = tf.linalg.triangular_solve(factor, tf.transpose(x))
    return -0.5 * tf.reduce_sum(whitened**2, 0) - tf.reduce_sum(tf.math.log(tf.linalg.diag_part(factor)))


@case(ROWS)
def heatmap_peak(heat):
    return tf.unravel_index(tf.argmax(tf.reshape(heat, [-1]), output_type=tf.int32), tf.shape(heat))


@case(ROWS)
def graph_convolution_sparse(features):
    edges = tf.SparseTensor([[0, 1], [1, 2], [4, 5]], [1.0, 1.0, 1.0], [6, 6])
    return tf.nn.relu(tf.sparse.sparse_dense_matmul(edges, features))


@case(ROWS, tf.constant([0, 1, 4]), tf.constant([1, 2, 5]))
def graph_convolution_gathered(features, receivers, senders):
    def layer(h):
        return tf.nn.relu(tf.math.unsorted_segment_mean(tf.gather(h, senders), receivers, tf.shape(h)[0]))

    return tf.convert_to_tensor(gradient(layer, features))


@case(IMAGES)
def patches_forward(images):
    return tf.image.extract_patches(images, [1, 3, 3, 1], [1, 3, 3, 1], [1, 1, 1, 1], "VALID")


@case(SCORES)
def print_when_diverged(losses):
    total = tf.reduce_sum(losses)
    if tf.math.is_nan(total):
        tf.print("diverged")
    return total


@case(SCORES)
def unused_label_text(scores):
    tf.strings.as_string(tf.argmax(scores))
    return tf.nn.softmax(scores)


@case(SCORES)
def numpy_metric_in_helper(scores):
    @tf.function
    def median(values):
        return tf.numpy_function(np.median, [values], tf.float32)

    return scores - median(scores)


@case(SCORES)
def poisson_spike_counts(drive):
    return tf.random.poisson([], tf.nn.softplus(drive))


@case(ROWS)
def nucleus_sampling(logits):
    ordered = tf.sort(logits, direction="DESCENDING")
    kept = tf.cumsum(tf.nn.softmax(ordered), axis=-1, exclusive=True) < 0.9
    floor = tf.reduce_min(tf.where(kept, ordered, np.inf), -1, keepdims=True)
    return tf.random.categorical(tf.where(logits < floor, -1e9, logits), 1)


@case(BOXES, floats(3))
def padded_box_suppression(boxes, scores):
    return tf.image.non_max_suppression_padded(boxes, scores, 2, pad_to_max_output_size=True)


@made(ROWS)
def step_pulls_from_iterator():
    batches = iter(tf.data.Dataset.range(4).repeat())
    return lambda x: x * tf.cast(next(batches), tf.float32)


# Dtypes and attributes


@case(tf.constant("train"), ROWS)
def mode_as_string_tensor(mode, x):
    return tf.where(tf.equal(mode, "train"), x * 0.5, x)


@case(ROWS, tf.constant(["a", "b", "c", "d", "e", "f"]))
def example_ids_passed_through(x, ids):
    return {"score": tf.reduce_sum(x, 1), "id": ids}


@case(ROWS)
def class_names_gathered(logits):
    return tf.gather(tf.constant(["ash", "elm", "fir", "oak"]), tf.argmax(logits, 1))


@case(floats(4, 2))
def pairs_bitcast_to_complex(pairs):
    return tf.abs(tf.signal.fft(tf.bitcast(pairs, tf.complex64)))


@case(floats(4, 2))
def pairs_joined_to_complex(pairs):
    return tf.abs(tf.signal.fft(tf.complex(pairs[:, 0], pairs[:, 1])))


@case(SQUARE)
def complex_singular_values(matrix):
    return tf.linalg.svd(tf.complex(matrix, tf.transpose(matrix)), compute_uv=False)


@case(tf.cast(ROWS, tf.float16))
def half_precision_positions(x):
    positions = tf.cast(tf.range(tf.shape(x)[0]), x.dtype)
    return x + tf.sin(positions)[:, None]


@case(IMAGES)
def antialiased_thumbnail(images):
    return tf.image.resize(images, [3, 3], antialias=True)


@case(IMAGES)
def max_pool_with_switches(images):
    return tf.nn.max_pool_with_argmax(images, 2, 2, "VALID")


# Constants and sizes that depend on data


@case(ROWS)
def mask_to_predicted_length(logits):
    lengths = tf.random.categorical(logits, 1, tf.int32)[:, 0] + 1
    return tf.sequence_mask(lengths)


@case(ROWS)
def mask_to_fixed_length(logits):
    lengths = tf.random.categorical(logits, 1, tf.int32)[:, 0] + 1
    return tf.sequence_mask(lengths, logits.shape[1])


@case(LENGTHS)
def mask_to_longest_argument(lengths):
    return tf.sequence_mask(lengths, dtype=tf.float32)


@case(ROWS)
def length_regulator_with_jitter(frames):
    durations = tf.random.uniform([6], 1, 3, tf.int32)
    return tf.repeat(frames, durations, axis=0)


@case(ROWS)
def time_mask_by_concat(spectrogram):
    width = tf.random.uniform([], 1, 3, tf.int32)
    keep = tf.concat([tf.zeros([width, 4]), tf.ones([6 - width, 4])], 0)
    return spectrogram * keep


@case(ROWS)
def time_mask_by_comparison(spectrogram):
    width = tf.random.uniform([], 1, 3, tf.int32)
    return tf.where(tf.range(6)[:, None] < width, 0.0, spectrogram)


@case(IMAGES)
def random_quarter_turns(images):
    return tf.image.rot90(images, tf.random.uniform([], 0, 4, tf.int32))


@case(IMAGES)
def flip_on_random_axis(images):
    return tf.reverse(images, tf.random.uniform([1], 1, 3, tf.int32))


@case(ROWS)
def pyramid_pooling_in_loop(x):
    total = 0.0
    for bins in tf.range(1, 4):
        total += tf.reduce_sum(tf.reduce_max(tf.reshape(x, [bins, -1]), 1))
    return total


@case(ROWS, LENGTHS)
def loss_over_unpadded_tokens(logits, labels):
    real = labels < 4
    return tf.reduce_mean(
        tf.nn.sparse_softmax_cross_entropy_with_logits(tf.boolean_mask(labels, real), tf.boolean_mask(logits, real))
    )


@made(SCORES)
def curriculum_length_in_variable():
    length = tf.Variable(3)
    return lambda x: tf.reduce_sum(x * tf.pad(tf.ones([length]), [[0, 6 - length]]))


# Shapes in loops and branches


@case(PROMPT, SQUARE)
def greedy_decoding_appends(tokens, table):
    for _ in tf.range(3):
        tf.autograph.experimental.set_loop_options(shape_invariants=[(tokens, tf.TensorShape([1, None]))])
        best = tf.argmax(tf.gather(table, tokens[:, -1]), -1, tf.int32)
        tokens = tf.concat([tokens, best[:, None]], 1)
    return tokens


@case(PROMPT, SQUARE)
def greedy_decoding_in_place(prompt, table):
    tokens = tf.pad(prompt, [[0, 0], [0, 3]])
    for place in tf.range(2, 5):
        best = tf.argmax(tf.gather(table, tokens[:, place - 1]), -1, tf.int32)
        tokens = tf.tensor_scatter_nd_update(tokens, [[0, place]], best)
    return tokens


@case(floats(8))
def pairwise_sum_halves(x):
    def halve(values):
        return [tf.reduce_sum(tf.reshape(values, [-1, 2]), 1)]

    return tf.while_loop(lambda values: tf.size(values) > 1, halve, [x], [tf.TensorShape([None])])


@case(ROWS)
def loose_invariant_same_shape(x):
    def smooth(count, values):
        return count + 1, (values + tf.concat([values[1:], values[:1]], 0)) / 2

    return tf.while_loop(lambda count, _: count < 4, smooth, (0, x), (tf.TensorShape([]), tf.TensorShape([None, 4])))


@made(ROWS)
def pooling_skipped_at_random():
    noise = tf.random.Generator.from_seed(1)

    def pool(x):
        if noise.uniform([]) < 0.5:
            x = tf.reduce_mean(x, 0)
        return tf.reduce_sum(x * x)

    return pool


@case(ROWS)
def pad_only_if_needed(x):
    missing = -tf.shape(x)[0] % 4
    padded = tf.cond(missing > 0, lambda: tf.pad(x, [[0, missing], [0, 0]]), lambda: x)
    return tf.reshape(padded, [-1, 4, 4])


@made(ROWS)
def memory_variable_grows():
    memory = tf.Variable(tf.zeros([1, 4]), shape=[None, 4])

    def remember(x):
        for row in x:
            memory.assign(tf.concat([memory, row[None]], 0))
        return tf.reduce_mean(memory)

    return remember


# TensorLists


def newton_root(a, **options):
    return tf.while_loop(
        lambda x: tf.reduce_max(tf.abs(x * x - a)) > 1e-3, lambda x: [(x + a / x) / 2], [tf.ones_like(a)], **options
    )[0]


@case(tf.abs(SCORES) + 1)
def newton_gradient_unbounded(a):
    return gradient(newton_root, a)


@case(tf.abs(SCORES) + 1)
def newton_gradient_bounded(a):
    return gradient(lambda value: newton_root(value, maximum_iterations=20), a)


@case(tf.abs(SCORES) + 1)
def newton_forward_only(a):
    return newton_root(a)


def discounted(rewards):
    return tf.scan(lambda later, reward: reward + 0.9 * later, rewards, reverse=True)


@caller(SCORES)
def tape_outside_compiled_scan():
    compiled = tf.function(discounted, jit_compile=True)
    return lambda rewards: gradient(compiled, rewards)


@case(SCORES)
def tape_inside_compiled_scan(rewards):
    return gradient(discounted, rewards)


@caller(ROWS)
def tensor_array_filled_outside():
    def summarize(x):
        history = tf.TensorArray(tf.float32, 6).unstack(x)
        return tf.function(lambda: tf.reduce_mean(history.stack()), jit_compile=True)()

    return summarize


@case(ROWS, LENGTHS)
def map_over_own_lengths(x, lengths):
    def pooled(pair):
        row, length = pair
        return tf.reduce_sum(row[:length] * tf.linspace(1.0, 0.0, length))

    return tf.map_fn(pooled, (x, lengths), fn_output_signature=tf.float32)


@case(ROWS)
def jacobian_of_small_network(x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.tanh(x @ tf.ones([4, 2]))
    return tape.batch_jacobian(y, x)


# Keras


@made(IMAGES, TARGETS)
def keras_bilinear_decoder_step():
    upsampling = layers.UpSampling2D(interpolation="bilinear")
    return regression_step(IMAGES, layers.Conv2D(1, 3), upsampling, layers.GlobalMaxPooling2D())


@made(IMAGES, TARGETS)
def keras_transposed_decoder_step():
    return regression_step(IMAGES, layers.Conv2DTranspose(1, 2, 2), layers.UpSampling2D(), layers.GlobalMaxPooling2D())


@made(IMAGES, TARGETS)
def keras_zoom_augmented_step():
    return regression_step(IMAGES, layers.RandomZoom(0.2), layers.GlobalAveragePooling2D())


@made(IMAGES)
def keras_zoom_at_inference():
    model = keras.Sequential([keras.Input((6, 6, 2)), layers.RandomZoom(0.2), layers.SeparableConv2D(1, 3)])
    return lambda x: model(x, training=False)


@made(tf.constant([[12], [40]], tf.int64), TARGETS)
def keras_integer_lookup_step():
    lookup = layers.IntegerLookup(vocabulary=[12, 40, 77])
    return regression_step(tf.zeros([2, 1], tf.int64), lookup, layers.Embedding(4, 2), layers.Flatten())


@made(SERIES, TARGETS)
def keras_bidirectional_gru_step():
    optimizer = keras.optimizers.RMSprop(global_clipnorm=1.0)
    return regression_step(SERIES, layers.Bidirectional(layers.GRU(2, dropout=0.1)), optimizer=optimizer)


@made(SERIES, TARGETS)
def keras_loss_scaled_step():
    optimizer = keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD())
    convolution = layers.Conv1D(2, 2, padding="causal", dtype="mixed_float16")
    return regression_step(SERIES, convolution, layers.Flatten(), optimizer=optimizer)


@made(IMAGES, TARGETS)
def keras_fractional_pooling_step():
    fractional = layers.Lambda(lambda x: tf.nn.fractional_max_pool(x, [1, 1.5, 1.5, 1], seed=1)[0])
    return regression_step(IMAGES, layers.Conv2D(1, 1), fractional, layers.Flatten())


@made(tf.abs(ROWS[:, 0]))
def keras_discretized_feature():
    buckets = layers.Discretization([0.5, 1.0], output_mode="one_hot")
    return lambda x: buckets(x)


def compiles(file, inner, args):
    outer = tf.function(lambda *inputs: inner(*inputs), autograph=False)
    save_bare(file, outer, args)
    try:
        outer(*args)
    except tf.errors.OpError:
        return False
    return True


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    answers = {
        name: compiles(folder / f"{name}.pb.gz", make(), args) for name, (make, args) in sorted(PROGRAMS.items())
    }
    (folder / "answers.json").write_text(json.dumps(answers, indent=1) + "\n")
