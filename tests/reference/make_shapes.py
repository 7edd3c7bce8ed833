"""Record the shapes that TensorFlow infers, for a program on each family of ops: `make_shapes.py FOLDER`.

Each graph calls one function, and is saved without the shapes of its nodes.
"""

import gzip
import json
import sys
from pathlib import Path

import keras
import tensorflow as tf
from keras import layers as L

M = tf.ones([6, 4])
SQ = tf.eye(4, batch_shape=[2]) * 2
IMG = tf.ones([2, 12, 10, 3])
VOL = tf.ones([2, 6, 6, 6, 2])
SEQ = tf.ones([2, 7, 3])
IDS = tf.constant([0, 1, 1, 3, 2, 2])
WAVE = tf.ones([2, 200])
WORDS = tf.constant(["a b", "c d e", "1"])
PROGRAMS = {}


def made(*args):
    """For a maker of the function to trace."""
    return lambda make: PROGRAMS.setdefault(make.__name__, (make, args))


def case(*args):
    return lambda f: PROGRAMS.setdefault(f.__name__, (lambda: f, args))


def with_gradient(f, *xs):
    with tf.GradientTape() as tape:
        tape.watch(xs)
        loss = tf.add_n([tf.reduce_sum(tf.cast(tf.abs(y), tf.float32)) for y in f(*xs)])
    return [tf.convert_to_tensor(g) for g in tape.gradient(loss, xs) if g is not None]


def step(layers, x, optimizer):
    model = keras.Sequential(layers)
    model(x)
    optimizer.build(model.trainable_variables)

    def train(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(model(x, training=True)))
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return loss

    return train


@case(IMG)
def convolutions(x):
    def f(x, w):
        first = tf.transpose(x, [0, 3, 1, 2])
        return [
            tf.nn.conv2d(x, w, 2, "SAME"),
            tf.nn.conv2d(x, w, 1, "VALID", dilations=2),
            tf.nn.conv2d(x, w, 1, [[0, 0], [1, 2], [0, 3], [0, 0]]),
            tf.nn.conv2d(first, w, 2, "VALID", "NCHW"),
            tf.nn.depthwise_conv2d(x, w, [1, 2, 2, 1], "VALID"),
            tf.nn.atrous_conv2d(x, w, 2, "SAME"),
            tf.nn.conv2d_transpose(tf.nn.conv2d(x, w, 2, "SAME"), w, [2, 12, 10, 3], 2),
            tf.nn.conv1d(x[:, 0], w[0], 2, "VALID"),
            tf.nn.bias_add(first, w[0, 0, :, 0], "NCHW"),
            tf.nn.max_pool2d(x, 3, 2, "VALID"),
            tf.nn.avg_pool2d(x, (2, 3), 2, "SAME"),
            tf.nn.lrn(x),
            tf.nn.max_pool_with_argmax(x, 2, 2, "SAME")[0],
            tf.nn.space_to_depth(x, 2),
            tf.nn.depth_to_space(tf.tile(x, [1, 1, 1, 4]), 2),
            tf.nn.dilation2d(x, w[..., 0], [1, 1, 1, 1], "VALID", "NHWC", [1, 2, 2, 1]),
            tf.compat.v1.nn.fused_batch_norm(x, w[0, 0, :, 0], w[0, 0, :, 1])[0],
        ]

    return with_gradient(f, x, tf.random.normal([3, 2, 3, 5]))


@case(VOL)
def volumes(x):
    def f(x, w):
        return [
            tf.nn.conv3d(x, w, [1, 2, 1, 2, 1], "VALID"),
            tf.nn.max_pool3d(x, 2, 2, "SAME"),
            tf.nn.avg_pool3d(x, 3, 1, "VALID"),
        ]

    return with_gradient(f, x, tf.random.normal([2, 3, 2, 2, 5]))


@case(IMG)
def images(x):
    i = tf.image
    boxes = tf.random.uniform([5, 4])
    png = tf.io.encode_png(tf.cast(x[0], tf.uint8))
    return [
        [i.resize(x, [5, 7], method) for method in ("bilinear", "nearest", "bicubic", "area", "lanczos3")],
        i.resize_with_pad(x, 8, 8),
        i.resize_with_crop_or_pad(x, 14, 6),
        i.central_crop(x, 0.5),
        i.rot90(x),
        i.rgb_to_grayscale(x),
        i.hsv_to_rgb(i.rgb_to_hsv(x)),
        i.rgb_to_yuv(x),
        i.adjust_hue(x, 0.1),
        i.random_saturation(x, 0.5, 1.0),
        i.per_image_standardization(x),
        i.sobel_edges(x),
        i.total_variation(x),
        i.crop_and_resize(x, boxes, tf.zeros([5], tf.int32), [3, 4]),
        i.ssim(x, x, 1.0, filter_size=3),
        i.extract_patches(x, [1, 3, 3, 1], [1, 2, 2, 1], [1, 1, 1, 1], "VALID"),
        i.image_gradients(x),
        i.non_max_suppression_with_scores(boxes, boxes[:, 0], 3),
        tf.io.decode_png(png, 3),
        i.combined_non_max_suppression(boxes[None, :, None], boxes[None], 2, 3),
        i.random_flip_up_down(x),
        with_gradient(lambda x: [i.resize(x, [5, 7]), i.resize(x, [5, 7], "bicubic")], x),
    ]


@case(SQ, M)
def linear_algebra(a, m):
    n = tf.linalg
    b = a[..., :3]

    def f(a):
        return [
            n.cholesky(a),
            n.inv(a),
            n.det(a),
            n.solve(a, b),
            n.triangular_solve(a, b),
            *n.eigh(a),
            *n.qr(a),
            n.trace(a),
            n.band_part(a, 0, -1),
            n.matvec(a, a[:, 0]),
            tf.einsum("...ij,kj->...ki", a, m),
            tf.tensordot(a, m, [[2], [1]]),
            n.matmul(m, a, adjoint_b=True),
            tf.norm(a, axis=1),
        ]

    return [
        with_gradient(f, a),
        n.svd(m),
        n.svd(b, full_matrices=True),
        n.qr(m),
        n.slogdet(a),
        n.lu(a),
        n.pinv(m),
        n.lstsq(m, m[:, :2]),
        n.diag(m, k=1),
        n.diag_part(m, k=(-1, 1)),
        n.diag_part(b),
        n.set_diag(a, a[:, 0]),
        n.tensor_diag(m[0]),
        n.tensor_diag_part(a[0]),
        n.eigvalsh(a),
        n.sqrtm(a),
        tf.eye(3, 5),
        n.cross(b, b),
    ]


@case(WAVE)
def signals(x):
    s = tf.signal
    spectrum = s.stft(x, 32, 16)
    mel = tf.abs(spectrum) @ s.linear_to_mel_weight_matrix(8, 17, 8000, 100.0, 3000.0)
    return [
        s.inverse_stft(spectrum, 32, 16),
        s.mfccs_from_log_mel_spectrograms(mel),
        s.fftshift(s.fft2d(spectrum)),
        s.irfft2d(s.rfft2d(x)),
        s.dct(x),
        s.frame(x, 30, 7, pad_end=True),
        with_gradient(lambda x: [s.rfft(x)], x),
    ]


@case(M)
def randomness(x):
    r = tf.random
    seed = tf.constant([1, 2])
    return [
        r.categorical(x, 5),
        r.gamma([2], x),
        r.poisson([3], x[0]),
        r.shuffle(x),
        r.truncated_normal(tf.shape(x)),
        r.stateless_categorical(x, 2, seed),
        r.stateless_normal([3], r.split(seed, 3)[1]),
        tf.nn.dropout(x, 0.5),
        r.stateless_binomial([6, 4], seed, x, 0.5),
        r.stateless_uniform([2], seed, None, None, tf.int32),
    ]


@case(M, IDS)
def indexing(x, ids):
    def f(x):
        return [
            x[::-2, None, 1:],
            x[..., -1],
            tf.gather(x, ids, axis=1),
            tf.gather(x, ids, batch_dims=1),
            tf.gather_nd(x, ids[:, None]),
            tf.pad(x, [[1, 2], [0, 1]], "REFLECT"),
            tf.tile(x, [2, 3]),
            *tf.split(x, [1, -1, 2]),
            *tf.unstack(x, axis=1),
            tf.concat([x, x[:, :1]], -1),
            tf.slice(x, [1, 1], [-1, 2]),
            tf.math.unsorted_segment_mean(x, ids, 4),
            tf.math.top_k(x, 2)[0],
            tf.reduce_prod(x, 0),
            tf.sort(x, 0),
            tf.reduce_logsumexp(x, -1, keepdims=True),
            tf.where(x > 0, x, 0.0),
            tf.math.cumprod(x),
            tf.repeat(x, 2, 1),
            tf.nn.softmax_cross_entropy_with_logits(x, x),
            tf.clip_by_norm(x, 1.0),
            *tf.meshgrid(x[0], x[:, 0]),
            tf.tensor_scatter_nd_update(x, ids[:2, None], x[:2]),
            tf.nn.moments(x, [0])[1],
            tf.nn.l2_loss(x),
        ]

    return [
        with_gradient(f, x),
        tf.sequence_mask(ids, 5),
        tf.searchsorted(x[0], x[:, 0]),
        tf.linspace(0.0, 1.0, 7),
        tf.bitcast(x, tf.uint8),
        tf.bitcast(tf.cast(x, tf.uint8), tf.int32),
        tf.math.in_top_k(ids, x, 2),
        tf.histogram_fixed_width(x, [0.0, 2.0], 5),
        tf.unravel_index(ids, [2, 2]),
        tf.argmax(x, 1),
        tf.range(0.0, 2.0, 0.25),
    ]


@case(SEQ)
def control_flow(x):
    def f(x):
        scanned = tf.scan(lambda a, b: tf.tanh(a + b), tf.transpose(x, [1, 0, 2]))
        nested = tf.map_fn(lambda row: tf.map_fn(lambda v: v[:2] * v[1:], row), x)
        chosen = tf.switch_case(tf.cast(x[0, 0, 0], tf.int32), [lambda: x[:, :2], lambda: x[:, 2:4] * 2])
        return [scanned, nested, chosen, tf.vectorized_map(lambda row: row @ tf.transpose(row), x)]

    return with_gradient(f, x)


@case(WORDS, M)
def text_and_sparse(words, x):
    pieces = tf.strings.split(words)
    sparse = tf.sparse.from_dense(x)
    return [
        pieces.to_tensor(),
        tf.strings.reduce_join(words),
        tf.strings.substr(words, 0, 1),
        words + "x",
        tf.strings.unicode_decode(words, "UTF-8").flat_values,
        tf.ragged.range([2, 3]).to_tensor(shape=[2, 4]),
        tf.sparse.to_dense(tf.sparse.reorder(sparse)),
        tf.sparse.sparse_dense_matmul(sparse, x, adjoint_b=True),
        tf.sparse.reshape(sparse, [3, 8]).indices,
        tf.io.parse_tensor(tf.io.serialize_tensor(x), tf.float32),
    ]


@made(IMG)
def keras_separable():
    layers = [
        L.SeparableConv2D(4, 3),
        L.GroupNormalization(2),
        L.Conv2DTranspose(2, 3, 2),
        L.GlobalMaxPool2D(),
        L.Dense(5),
    ]
    return step(layers, IMG, keras.optimizers.RMSprop())


@made(SEQ)
def keras_recurrent():
    layers = [L.Conv1D(4, 2, padding="causal"), L.Bidirectional(L.GRU(5)), L.Dropout(0.1), L.Dense(2)]
    return step(layers, SEQ, keras.optimizers.SGD(momentum=0.9))


@made(M)
def keras_dense():
    return step([L.Dense(7, "gelu"), L.LayerNormalization(), L.Dense(3, "softmax")], M, keras.optimizers.Adam())


def save_bare(file, outer, args):
    """Without the shapes of nodes, and without stack traces, which name local files."""
    graph = outer.get_concrete_function(*args).graph.as_graph_def()
    graph.ClearField("debug_info")
    for node in [*graph.node, *(node for function in graph.library.function for node in function.node_def)]:
        node.attr.pop("_output_shapes", None)
        node.ClearField("experimental_debug_info")
    file.write_bytes(gzip.compress(graph.SerializeToString(deterministic=True), mtime=0))


def record(file, f, args):
    inner = tf.function(f, jit_compile=True, autograph=False)
    save_bare(file, tf.function(lambda *inputs: inner(*inputs), autograph=False), args)
    ops = [
        op
        for op in inner.get_concrete_function(*args).graph.get_operations()
        if op.type not in ("Placeholder", "Const")
    ]
    return {out.name: out.shape.as_list() for op in ops for out in op.outputs if out.shape.rank is not None}


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    answers = {name: record(folder / f"{name}.pb.gz", make(), args) for name, (make, args) in sorted(PROGRAMS.items())}
    (folder / "answers.json.gz").write_bytes(gzip.compress(json.dumps(answers).encode(), mtime=0))
