"""Compile what people write, and record whether TensorFlow can. Run it with a Python that has tensorflow-cpu==2.22.0.

python tests/reference/jit_uses.py [OUT WORDS] remakes tests/corpus/graphdef/jit/uses.jsonl.gz, or records the uses with
WORDS in their names. A use takes the ARGUMENTS that its parameters name, and each runs without XLA.
"""

import gzip
import inspect
import json
import re
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

OUT = Path(__file__).parents[1] / "corpus/graphdef/jit/uses.jsonl.gz"
PREAMBLE = r"{{function_node.*?}} ?|Detected unsupported.*?XLA_CPU_JIT: "
raw = tf.raw_ops
numbers = np.random.default_rng(0)
ARGUMENTS = {
    "x": numbers.normal(size=(4, 6)).astype("f"),
    "v": numbers.normal(size=6).astype("f"),
    "square": np.eye(4, dtype="f") * 3 + 1,
    "image": numbers.random((2, 8, 8, 3), "f"),
    "ids": np.int32([0, 0, 1, 2, 2, 3]),
    "n": np.int32(2),
    "seed": np.int32([1, 2]),
    "text": ["1", "2"],
}
keys = tf.range(3, dtype=tf.int64)
table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, keys * 2), -1)
weights = tf.Variable(tf.ones([4, 6]))
step = tf.Variable(2)
generator = tf.random.Generator.from_seed(1)
KERNEL = np.ones([3, 3, 3, 2], "f")
BOX = [[0.0, 0.0, 1.0, 1.0]]


def gradient(function, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = function(x) ** 2
    return tf.convert_to_tensor(tape.gradient(y, x))


def after(_, result):
    return result


def awaiting(other, result):
    with tf.control_dependencies([other]):
        return tf.identity(result)


def coin():
    return tf.random.uniform([]) > 0.5


def draw():
    return tf.random.uniform([], 1, 4, tf.int32)


def positive(v):
    return tf.boolean_mask(v, v > 0)


def looped(turn, start):
    return tf.while_loop(lambda i, _: i < 3, lambda i, a: (i + 1, turn(i, a)), (0, start), maximum_iterations=3)[1]


def sparse(x):
    return tf.SparseTensor([[0, 1], [2, 3]], x[0, :2], [4, 4])


def ragged(v):
    return tf.RaggedTensor.from_row_lengths(v, [2, 4])


def length(x):
    return tf.strings.length(tf.strings.as_string(x))


PRUNING = {
    "unused": lambda x: after(length(x), x),
    "unused result of a call": lambda x: tf.function(lambda a: (length(a), a + 1))(x)[1],
    "unused argument of a call": lambda x: tf.function(lambda a, b: b + 1)(length(x), x),
    "unused result of a branch": lambda x: tf.cond(coin(), lambda: (length(x), x), lambda: (length(x), -x))[1],
    "unused in a branch": lambda x: tf.cond(coin(), lambda: after(length(x), x), lambda: -x),
    "unused in a loop": lambda x: looped(lambda i, a: after(length(a), a + 1), x),
    "unused loop variable": lambda ids: looped(lambda i, a: (length(a[0]), a[1] + 1), (ids, ids))[1],
    "unused loop": lambda ids: after(looped(lambda i, a: length(a), ids), ids),
    "unused branch": lambda x, n: after(tf.cond(n > 0, lambda: length(x), lambda: length(-x)), x),
    "unused random": lambda x: after(tf.random.poisson([2], 1.0), x),
    "unused random in a call": lambda x: tf.function(lambda a: after(tf.random.poisson([2], 1.0), a))(x),
    "unused lookup": lambda ids: after(table.lookup(tf.cast(ids, tf.int64)), ids),
    "unused py_function": lambda x: after(tf.py_function(abs, [x], tf.float32), x),
    "unused stateless numpy": lambda x: after(tf.numpy_function(abs, [x], tf.float32, stateful=False), x),
    "unused string argument": lambda x, text: x + 1,
    "only its shape": lambda x: raw.Shape(input=length(x)),
    "only its like": lambda x: raw.ZerosLike(x=length(x)),
    "folded": lambda x: x + tf.strings.to_number(tf.constant("2")),
    "folded twice": lambda n: n + length(tf.range(3)),
    "folded shape": lambda x: length(raw.Shape(input=x)),
    "folded in a call": lambda n: n + tf.function(length)(tf.constant(12)),
    "folded out of a call": lambda n: n + length(tf.function(lambda: tf.constant(12))()),
    "folded in a branch": lambda n: (lambda c: tf.cond(coin(), lambda: length(c), lambda: n))(tf.constant(12)),
    "folded in a loop": lambda n: (lambda c: looped(lambda i, a: a + length(c), n))(tf.constant(12)),
    "folded before a loop": lambda n: (lambda c: looped(lambda i, a: a + length(c), n))(tf.constant(12) + 1),
    "folded resize": lambda x: x[0, 0] + tf.image.resize(tf.ones([1, 4, 4, 1]), [2, 2], "bicubic"),
    "folded after a write": lambda n: after(step.assign(2), n + length(tf.constant(12))),
    "folded loop": lambda n: n + looped(lambda i, a: a + length(i), 0),
    "size from a loop of constants": lambda n: n + tf.range(looped(lambda i, a: a + i, 0)),
    "folded branch": lambda n: n + (lambda c: tf.cond(c > 0, lambda: length(c), lambda: c))(tf.constant(1) + 1),
    "awaited": lambda x: awaiting(length(x), x),
    "zeros": lambda x: length(raw.ZerosLike(x=x)),
    "unused and late": lambda x: after(tf.random.normal([draw()]), x),
    "unused and late in a call": lambda n: tf.function(lambda a: (tf.range(a), a))(draw())[1],
    "folded stateless random": lambda x: x + tf.random.stateless_poisson([6], [1, 2], 1.0, tf.float32),
    "folded sparse": lambda x: x[:, :4] + tf.sparse.to_dense(tf.sparse.reorder(tf.sparse.eye(4))),
    "variable": lambda n: n + length(step),
    "loop counter": lambda n: looped(lambda i, a: a + length(i), n),
    "branch not taken": lambda x, n: tf.cond(n > 5, lambda: after(tf.print(x), x), lambda: -x),
    "branch taken": lambda x, n: tf.cond(n < 5, lambda: after(tf.print(x), x), lambda: -x),
    "branch never taken": lambda x: tf.cond(tf.constant(1) > 5, lambda: after(tf.print(x), x), lambda: -x),
    "branch on data": lambda x: tf.cond(tf.reduce_sum(x) > 99, lambda: after(tf.print(x), x), lambda: -x),
    "branch on a variable": lambda x: tf.cond(step > 5, lambda: after(tf.print(x), x), lambda: -x),
    "branch on a needed argument": lambda n: tf.cond(n > 5, lambda: length(n), lambda: n) + tf.range(n),
    "random branch": lambda x: tf.cond(coin(), lambda: after(tf.print(x), x), lambda: -x),
    "case not taken": lambda n: tf.switch_case(n, [lambda: length(n), lambda: n, lambda: -n]),
    "case never taken": lambda n: tf.switch_case(tf.constant(1) + 1, [lambda: length(n), lambda: n, lambda: -n]),
    "late in a branch not taken": lambda n: tf.cond(n > 5, lambda: tf.reduce_sum(tf.range(draw())), lambda: n),
    "late in a branch never taken": lambda n: tf.cond(
        tf.constant(1) > 5, lambda: tf.reduce_sum(tf.range(draw())), lambda: n
    ),
    "loop never entered": lambda n: tf.while_loop(lambda a: False, lambda a: [length(a)], [n]),
    "call not to be compiled": lambda x: tf.function(length, jit_compile=False)(x),
    "gradient": lambda image: gradient(lambda a: tf.image.resize(a, [4, 4], "nearest"), image),
    "string result": lambda x: (x, tf.constant("done")),
    "string passed through": lambda text: text,
    "shape of a string argument": lambda text: raw.Shape(input=text),
    "string into a call": lambda x: tf.function(lambda a, s: a + 1)(x, tf.constant("name")),
    "string into a branch": lambda x: (
        lambda s: tf.cond(coin(), lambda: after(tf.Assert(x[0, 0] < 9, [s]), x), lambda: x)
    )(tf.constant("name")),
    "string loop variable": lambda x: looped(lambda i, a: (a[0] + 1, a[1]), (x, tf.constant("name")))[0],
    "string compared": lambda x, text: tf.where(text[0] == "1", x, -x),
    "string chosen": lambda x: tf.gather(["a", "b"], tf.cast(x[0, 0] > 0, tf.int32)),
    "assertions": lambda x, n: after([tf.debugging.assert_equal(n, 2, "n"), tf.debugging.assert_near(x, x)], x),
    "more assertions": lambda x, n: after([tf.debugging.assert_positive(n), tf.debugging.assert_rank(x, n)], x),
    "assertion with a format": lambda x: after(tf.Assert(x[0, 0] < 9, [tf.strings.format("{}", x)]), x),
    "assertion of shapes": lambda x, v: after(tf.debugging.assert_shapes([(x, "AB"), (v, "B")]), x),
}
OPTIONS = {
    **{
        f"resize {method} {antialias}": lambda image, *, method=method, antialias=antialias: tf.image.resize(
            image, [4, 5], method, antialias=antialias
        )
        for method in ("bilinear", "nearest", "area", "lanczos3")
        for antialias in (False, True)
    },
    **{
        f"bilinear gradient {corners} {half} {size}": lambda image, *, corners=corners, half=half, size=size: gradient(
            lambda a: raw.ResizeBilinear(images=a, size=[size] * 2, align_corners=corners, half_pixel_centers=half),
            image,
        )
        for corners, half in ((False, False), (True, False), (False, True))
        for size in (8, 16)
    },
    "nearest by corners": lambda image: raw.ResizeNearestNeighbor(images=image, size=[5, 5], align_corners=True),
    "nearest as of old": lambda image: raw.ResizeNearestNeighbor(images=image, size=[5, 5]),
    "nearest of bytes": lambda image: tf.image.resize(tf.cast(image, tf.uint8), [5, 5], "nearest"),
    "bilinear of bytes": lambda image: tf.image.resize(tf.cast(image, tf.uint8), [5, 5]),
    "pool explicitly": lambda image: tf.nn.max_pool2d(image, 2, 2, [[0, 0], [1, 1], [1, 1], [0, 0]]),
    "pool explicitly, gradient": lambda image: raw.MaxPoolGrad(
        orig_input=image,
        orig_output=image,
        grad=image,
        ksize=[1] * 4,
        strides=[1] * 4,
        padding="EXPLICIT",
        explicit_paddings=[0] * 8,
    ),
    "pool over depth": lambda image: tf.nn.max_pool(image, [1, 1, 1, 3], [1, 1, 1, 3], "VALID"),
    "average pool gradient": lambda image: gradient(lambda a: tf.nn.avg_pool2d(a, 3, 2, "SAME"), image),
    "convolve explicitly": lambda image: gradient(
        lambda a: tf.nn.conv2d(a, KERNEL, 1, [[0, 0], [1, 1], [1, 2], [0, 0]]), image
    ),
    "convolve dilated": lambda image: tf.nn.atrous_conv2d(image, KERNEL, 2, "SAME"),
    "convolve depthwise": lambda image: gradient(lambda a: tf.nn.depthwise_conv2d(a, KERNEL, [1] * 4, "SAME"), image),
    **{
        f"dequantize {mode} {narrow} {axis}": lambda ids, *, mode=mode, narrow=narrow, axis=axis: (
            tf.quantization.dequantize(
                tf.bitcast(tf.cast(ids, tf.int8), tf.qint8),
                *([0.0, 1.0] if axis is None else [[0.0] * 6, [1.0] * 6]),
                mode,
                axis=axis,
                narrow_range=narrow,
            )
        )
        for mode, narrow, axis in (
            ("MIN_COMBINED", False, None),
            ("SCALED", False, None),
            ("MIN_FIRST", False, None),
            ("MIN_COMBINED", True, None),
            ("MIN_COMBINED", False, 0),
        )
    },
    "quantize and back": lambda x: tf.quantization.quantize_and_dequantize_v2(x, -1.0, 1.0, round_mode="HALF_UP"),
    "fake quantization": lambda x: gradient(tf.quantization.fake_quant_with_min_max_args, x),
    "tridiagonal": lambda square: tf.linalg.tridiagonal_solve(square[:3] + 1, square[0]),
    "tridiagonal, no pivoting": lambda square: tf.linalg.tridiagonal_solve(
        square[:3] + 1, square[0], partial_pivoting=False
    ),
    "truncating cast": lambda x: raw.Cast(x=x, DstT=tf.bfloat16, Truncate=True),
    "truncating cast to integers": lambda x: raw.Cast(x=x, DstT=tf.int32, Truncate=True),
    "bitcast narrower": lambda x: tf.bitcast(x, tf.uint8),
    "bitcast complex": lambda x: tf.bitcast(x[:, :2], tf.complex64),
    "suppress padded": lambda x, v: tf.image.non_max_suppression_padded(
        tf.transpose(x), v, 3, pad_to_max_output_size=True
    ),
    "suppress V4": lambda x, v: raw.NonMaxSuppressionV4(
        boxes=tf.transpose(x), scores=v, max_output_size=3, iou_threshold=0.5, score_threshold=0.0
    ),
    "suppress softly": lambda x, v: tf.image.non_max_suppression_with_scores(tf.transpose(x), v, 3),
    "unique rows": lambda x: raw.UniqueV2(x=x, axis=[0]),
    "unique in 64 bits": lambda ids: tf.unique(ids, tf.int64),
    "mirror": lambda x: gradient(lambda a: tf.pad(a, [[1, 1], [2, 2]], "SYMMETRIC"), x),
    "diagonal by einsum": lambda square: tf.einsum("ii->i", square),
    "trace by einsum": lambda square: tf.einsum("ii", square),
    "einsum with dots": lambda image, x: gradient(lambda a: tf.einsum("...c,cd->...d", a, x[:3]), image),
    "svd": lambda x: tf.linalg.svd(x, full_matrices=True),
    "svd gradient": lambda square: gradient(lambda a: tf.linalg.svd(a, compute_uv=False), square),
    "svd complex": lambda x: tf.linalg.svd(tf.complex(x, x)),
    "qr complex": lambda x: tf.linalg.qr(tf.complex(x, x)),
    "eigh complex": lambda square: tf.linalg.eigh(tf.complex(square, 0.0)),
    "inverse complex": lambda square: tf.linalg.inv(tf.complex(square, 0.0)),
    "det complex": lambda square: tf.linalg.det(tf.complex(square, 0.0)),
    "bincount of rows": lambda ids: tf.math.bincount(ids[None], minlength=4, maxlength=4, axis=-1, binary_output=True),
    "top k unsorted": lambda x: tf.math.top_k(x, 2, sorted=False),
    "stride backwards from late": lambda v: v[draw() :: -1],
    "stride by two from late": lambda v: v[draw() :: 2],
    "late window": lambda v: (lambda i: v[i : i + 2])(draw()),
    "late window gradient": lambda v: (lambda i: gradient(lambda a: a[i : i + 2], v))(draw()),
    "late slice gradient": lambda v: gradient(lambda a: tf.slice(a, [draw()], [2]), v),
    "late slice to the end": lambda v: tf.slice(v, [draw()], [-1]),
    "late prefix gradient": lambda v: gradient(lambda a: a[: draw()], v),
    "turn's window gradient": lambda v: gradient(
        lambda a: looped(lambda i, total: total + tf.reshape(a[i : i + 2], [2]), a[:2]), v
    ),
    "turn's column, reshaped": lambda x: looped(lambda i, a: a + tf.reshape(x[:, i : i + 1], [4]), x[:, 0]),
    "turn's column, squeezed": lambda x: looped(lambda i, a: a + tf.squeeze(x[:, i : i + 1], 1), x[:, 0]),
    "turn's window, added": lambda v: looped(lambda i, a: a + v[i : i + 2], v[:2]),
    "turn's column, unstacked": lambda x: looped(lambda i, a: a + tf.unstack(x[:, i : i + 1], 1, 1)[0], x[:, 0]),
    "turn's window, multiplied": lambda x: looped(lambda i, a: a + x[:, i : i + 2] @ x[:2], x),
    "turn's window, stacked": lambda v: tf.map_fn(lambda i: v[i : i + 2], tf.range(3), fn_output_signature=tf.float32),
    "turn's prefix": lambda v: looped(lambda i, total: total + tf.reduce_sum(v[:i]), 0.0),
    "turn's column gradient": lambda x: gradient(lambda a: looped(lambda i, total: total * a[:, i], a[:, 0]), x),
    "late row, strided": lambda x: x[draw(), ::2],
    "late row assigned": lambda v: weights[draw()].assign(v),
    "philox": lambda seed: tf.random.stateless_normal([2], seed, alg="philox"),
    "split a seed": lambda seed: tf.random.stateless_uniform([2], tf.random.split(seed)[0]),
    "generator": lambda x: x + generator.normal([6]),
}
DTYPES = {
    f"{name} of {dtype}": lambda square, *, function=function, dtype=dtype: function(tf.cast(square, dtype))
    for name, (function, dtypes) in {
        "matmul": (lambda a: a @ a, "int32 complex64 float16"),
        "cumsum": (tf.cumsum, "int64 int8 uint8 complex64 float64"),
        "top_k": (tf.math.top_k, "int64 int16 uint8 float64"),
        "argmax": (tf.argmax, "bool uint8"),
        "range": (lambda a: tf.range(a[0, 0]), "int64 float64"),
        "random": (lambda a: a + tf.random.normal([4], dtype=a.dtype), "float16 float64"),
        "cholesky": (tf.linalg.cholesky, "float64 complex64"),
        "sort": (tf.sort, "int64 uint8"),
        "one_hot": (lambda a: tf.one_hot(a, 5), "uint8 int64"),
        "unique": (lambda a: tf.unique(a[0]), "bool float64 int64"),
        "where": (tf.where, "float32 complex64"),
        "abs": (tf.abs, "int8 complex128"),
        "sign": (tf.sign, "complex64 int8"),
        "sigmoid": (tf.sigmoid, "complex64"),
        "pow": (lambda a: a**a, "int8 complex64"),
        "round": (tf.round, "int32"),
        "mean": (tf.reduce_mean, "int8 complex64"),
        "pool": (lambda a: tf.nn.max_pool2d(a[None, ..., None], 2, 2, "SAME"), "int32 uint8 float64"),
        "average": (lambda a: tf.nn.avg_pool2d(a[None, ..., None], 2, 2, "SAME"), "float64"),
        "patches": (
            lambda a: tf.image.extract_patches(a[None, ..., None], [1, 2, 2, 1], [1] * 4, [1] * 4, "SAME"),
            "float32 uint8 int64",
        ),
        "searchsorted": (lambda a: tf.searchsorted(a, a), "float32 int64"),
        "scatter": (lambda a: tf.tensor_scatter_nd_add(a, [[0]], a[:1]), "complex64"),
        "fft": (tf.signal.fft, "complex128"),
    }.items()
    for dtype in dtypes.split()
}
LIBRARY = {
    "linear algebra": lambda square: [f(square) for f in (tf.linalg.det, tf.linalg.slogdet, tf.linalg.logdet)],
    "solve": lambda square: gradient(lambda a: tf.linalg.solve(a, square), square),
    "pinv": lambda x: tf.linalg.pinv(x),
    "expm": lambda square: tf.linalg.expm(square),
    "lu": lambda square: tf.linalg.lu(square),
    "eig": lambda square: tf.linalg.eig(square),
    "sqrtm": lambda square: tf.linalg.sqrtm(square),
    "lstsq": lambda square: tf.linalg.lstsq(square, square),
    "norm": lambda x: gradient(tf.norm, x),
    "spectral norm": lambda x: tf.norm(x, 2, axis=(0, 1)),
    "tensordot": lambda x: gradient(lambda a: tf.tensordot(a, a, [[1], [1]]), x),
    "product gradient": lambda x: gradient(lambda a: tf.reduce_prod(a, 1), x),
    "gather gradient": lambda x, ids: gradient(lambda a: tf.gather(a, ids, axis=1), x),
    "embedding gradient": lambda x, ids: gradient(lambda a: tf.nn.embedding_lookup(a, ids), x),
    "top k gradient": lambda x: gradient(lambda a: tf.math.top_k(a, 2)[0], x),
    "tile gradient": lambda x, n: gradient(lambda a: tf.tile(a, [n, 1]), x),
    "mean gradient by axis": lambda x, n: gradient(lambda a: tf.reduce_mean(a, n - 1), x),
    "repeat gradient": lambda v, ids: gradient(lambda a: tf.repeat(a, ids), v),
    "scan gradient": lambda x: gradient(lambda a: tf.scan(lambda s, r: s * r, a), x),
    "fold": lambda x: tf.foldl(lambda s, r: s * r, x),
    "vectorized": lambda x: tf.vectorized_map(lambda r: tf.tensordot(r, r, 0), x),
    "histogram": lambda x: tf.histogram_fixed_width(x, [-1.0, 1.0], 4),
    "nth": lambda x: raw.NthElement(input=x, n=1),
    "segment sum": lambda v, ids: tf.math.segment_sum(v, ids),
    "segments by their largest": lambda v, ids: tf.math.unsorted_segment_mean(v, ids, tf.reduce_max(ids) + 1),
    "sequence mask": lambda ids: tf.sequence_mask(ids),
    "sequence mask of data": lambda x: tf.sequence_mask(tf.math.count_nonzero(x > 0, 1)),
    "confusion": lambda ids: tf.math.confusion_matrix(ids, ids),
    "linspace": lambda n: tf.linspace(0.0, 1.0, n + 2),
    "meshgrid": lambda n: tf.meshgrid(tf.range(n), tf.range(n + 1)),
    "eye": lambda n: tf.eye(n),
    "frames": lambda v, n: tf.signal.frame(v, n, 1),
    "dct": lambda x: tf.signal.dct(x),
    "mel": lambda x: x @ tf.signal.linear_to_mel_weight_matrix(3, 6),
    "set difference": lambda ids: tf.sparse.to_dense(tf.sets.difference(ids[None], ids[None] + 1)),
    "list difference": lambda ids: raw.ListDiff(x=ids, y=[1]),
    "gamma": lambda v: tf.random.gamma([2], tf.abs(v)),
    "stateless gamma": lambda v, seed: tf.random.stateless_gamma([6], seed, tf.abs(v)),
    "binomial": lambda seed: tf.random.stateless_binomial([2], seed, 5.0, 0.5),
    "shuffle": lambda x: tf.random.shuffle(x),
    "stateless shuffle": lambda x, seed: tf.random.experimental.stateless_shuffle(x, seed),
    "sampled softmax": lambda x: tf.nn.sampled_softmax_loss(x, x[:, 0], tf.ones([4, 1], tf.int64), x, 2, 4),
    "crop and resize": lambda image: tf.image.crop_and_resize(image, BOX, [0], [4, 4]),
    "colours": lambda image: tf.image.adjust_hue(tf.image.random_saturation(image, 0.5, 1.0), 0.1),
    "ssim": lambda image: tf.image.ssim(image, image, 1.0, 3),
    "sobel": lambda image: tf.image.sobel_edges(image),
    "rot90": lambda image, n: tf.image.rot90(image, n),
    "random rot90": lambda image: tf.image.rot90(image, draw()),
    "central crop": lambda image: tf.image.central_crop(image, 0.5),
    "crop or pad": lambda image, n: tf.image.resize_with_crop_or_pad(image, n, 10),
    "resize with pad": lambda image: tf.image.resize_with_pad(image, 6, 10),
    "random bounding box": lambda image: tf.image.crop_to_bounding_box(image, draw(), draw(), 4, 4),
    "jpeg": lambda image: tf.image.adjust_jpeg_quality(image[0], 50),
    "dilation": lambda image: tf.nn.dilation2d(image, KERNEL[..., 0], [1] * 4, "SAME", "NHWC", [1] * 4),
    "pool with argmax": lambda image: tf.nn.max_pool_with_argmax(image, 2, 2, "SAME"),
    "response normalization": lambda image: gradient(tf.nn.local_response_normalization, image),
    "greedy decoder": lambda x: tf.nn.ctc_greedy_decoder(x[:, None], [4])[1],
    "sparse product": lambda x: tf.sparse.sparse_dense_matmul(sparse(x), x),
    "sparse to dense": lambda x: tf.sparse.to_dense(sparse(x)),
    "sparse from dense": lambda x: tf.sparse.from_dense(x).values,
    "sparse sum": lambda x: tf.sparse.reduce_sum(sparse(x), 1),
    "ragged to dense": lambda v: ragged(v).to_tensor(),
    "ragged sum": lambda v: tf.reduce_sum(ragged(v), 1),
    "ragged by argument": lambda v, seed: tf.reduce_sum(tf.RaggedTensor.from_row_lengths(v, seed * 2), 1),
    "ragged range": lambda ids: tf.ragged.range(ids).values,
    "dataset": lambda x: tf.data.Dataset.from_tensor_slices(x).reduce(x[0], lambda s, r: s + r),
    "timestamp": lambda x: tf.timestamp(),
    "optional": lambda x: tf.experimental.Optional.from_value(x).get_value(),
    "list scatter": lambda x: tf.TensorArray(tf.float32, 4).scatter([3, 2, 1, 0], x).stack(),
    "list gather": lambda x: tf.TensorArray(tf.float32, 4).unstack(x).gather([1, 0]),
    "list split": lambda v: tf.TensorArray(tf.float32, 2).split(v, [3, 3]).concat(),
    "list split unevenly": lambda v: tf.TensorArray(tf.float32, 2, infer_shape=False).split(v, [2, 4]).concat(),
    "cond gradient": lambda x, n: gradient(lambda a: tf.cond(n > 1, lambda: tf.sin(a) * a, lambda: a), x),
    "sparse update": lambda x: weights.scatter_add(tf.IndexedSlices(x[:1], [0])),
    "sparse adagrad": lambda x: raw.ResourceSparseApplyAdagrad(
        var=weights.handle, accum=weights.handle, lr=0.1, grad=x[:1], indices=[0]
    ),
    "size from a variable": lambda v: tf.zeros([step]),
    "size from a ratio": lambda v, n: tf.zeros([tf.cast(tf.math.ceil(tf.cast(n, tf.float32) * 1.5), tf.int32)]),
    "size from a count": lambda v: tf.zeros([tf.reduce_sum(tf.cast(v > 0, tf.int32))]),
    "size from a branch": lambda n: tf.zeros([tf.cond(n > 1, lambda: n, lambda: n + 1)]),
    "splits from a running sum": lambda v, seed: tf.split(v, tf.cumsum(seed + 1) - [0, 1], num=2),
    "order from a sort": lambda x, seed: tf.transpose(x, tf.argsort(seed)),
}
# What is done to a vector whose size depends on the data.
MASKED = {
    f"masked, then {name}": lambda v, *, function=function: function(positive(v))
    for name, function in {
        "nothing": lambda a: a,
        "softmax": tf.nn.softmax,
        "variance": tf.math.reduce_variance,
        "sort": tf.sort,
        "top k": lambda a: tf.math.top_k(a, 1),
        "argmax": tf.argmax,
        "cumsum": tf.cumsum,
        "reverse": lambda a: a[::-1],
        "concat": lambda a: tf.concat([a, a], 0),
        "stack": lambda a: tf.stack([a, a]),
        "outer product": lambda a: a[:, None] @ a[None],
        "differences": lambda a: a[1:] - a[:-1],
        "first": lambda a: a[0],
        "last": lambda a: a[-1],
        "tile": lambda a: tf.tile(a, [2]),
        "pad": lambda a: tf.pad(a, [[1, 1]]),
        "pad to a size": lambda a: tf.pad(a, [[0, 6 - tf.size(a)]]),
        "roll": lambda a: tf.roll(a, 1, 0),
        "shuffle": tf.random.shuffle,
        "unique": tf.unique,
        "mask": positive,
        "diagonal": tf.linalg.diag,
        "ones": tf.ones_like,
        "noise": lambda a: a + tf.random.normal(tf.shape(a)),
        "dropout": lambda a: tf.nn.dropout(a, 0.5),
        "range": lambda a: tf.range(tf.size(a)),
        "half": lambda a: a[: tf.size(a) // 2],
        "range of half": lambda a: tf.range(tf.size(a) // 2),
        "range of a remainder": lambda a: tf.range(tf.size(a) % 2),
        "one hot": lambda a: tf.one_hot(0, tf.size(a)),
        "reshape": lambda a: tf.reshape(a, [-1, 1]),
        "map": lambda a: tf.map_fn(tf.sin, a),
        "branch": lambda a: tf.cond(tf.size(a) > 0, lambda: tf.reduce_mean(a), lambda: 0.0),
        "fft": lambda a: tf.signal.fft(tf.complex(a, a)),
    }.items()
} | {
    "masked gradient": lambda v: gradient(lambda a: tf.reduce_mean(positive(a)), v),
    "masked rows gradient": lambda x: gradient(lambda a: tf.reduce_mean(tf.boolean_mask(a, a[:, 0] > 0) ** 2), x),
    "masked loss": lambda x, ids: gradient(
        lambda a: tf.reduce_mean(
            tf.nn.sparse_softmax_cross_entropy_with_logits(ids[ids > 0], tf.transpose(a)[ids > 0])
        ),
        x,
    ),
    "masked product gradient": lambda v: gradient(lambda a: positive(a) * positive(a), v),
    "gathered where": lambda x: gradient(lambda a: tf.gather_nd(a, tf.where(a > 0)), x),
    "scattered where": lambda v: tf.scatter_nd(tf.where(v > 0), positive(v), [6]),
    "partitioned": lambda v, ids: tf.dynamic_partition(v, ids % 2, 2),
}
# Cholesky and eigh are left out, since they abort the process.
MASKED |= {
    f"masked rows, then {name}": lambda image, *, function=function: function(
        tf.boolean_mask(image, image[:, 0, 0, 0] > 0.5)
    )
    for name, function in {
        "convolve": lambda a: gradient(lambda b: tf.nn.conv2d(b, KERNEL, 1, "SAME"), a),
        "pool": lambda a: gradient(lambda b: tf.nn.max_pool2d(b, 2, 2, "SAME"), a),
        "average": lambda a: tf.nn.avg_pool2d(a, 2, 2, "SAME"),
        "resize": lambda a: tf.image.resize(a, [4, 4]),
        "flip": lambda a: a[:, :, ::-1],
        "reverse": lambda a: tf.reverse(a, [0]),
        "every other": lambda a: a[::2],
        "flatten": lambda a: tf.reshape(a, [tf.shape(a)[0], -1]),
        "normalize": lambda a: tf.nn.l2_normalize(a - tf.nn.moments(a, [0])[0], -1),
        "einsum": lambda a: tf.einsum("bhwc,dhwc->bd", a, a),
        "split": lambda a: tf.split(a, 3, -1),
        "gather": lambda a: tf.gather(a, tf.argsort(a[:, 0, 0, 0])),
        "fft": lambda a: tf.signal.rfft(a),
        "inverse": lambda a: tf.linalg.inv(a[:, :3, 0]),
        "determinant": lambda a: tf.linalg.det(a[:, :3, 0]),
        "qr": lambda a: tf.linalg.qr(a[:, :3, 0]),
        "svd": lambda a: tf.linalg.svd(a[:, :3, 0]),
        "solve": lambda a: tf.linalg.solve(a[:, :3, 0], a[:, :3, 1]),
        "triangular solve": lambda a: tf.linalg.triangular_solve(a[:, :3, 0], a[:, :3, 1]),
        "bincount": lambda a: tf.math.bincount(tf.cast(a[:, 0, 0, 0], tf.int32), minlength=2, maxlength=2),
        "searchsorted": lambda a: tf.searchsorted([0.0, 0.5], a[:, 0, 0, 0]),
        "mirror": lambda a: tf.pad(a, [[0, 0], [1, 1], [1, 1], [0, 0]], "REFLECT"),
        "sample": lambda a: tf.random.categorical(a[:, 0, 0], 1),
        "suppress": lambda a: tf.image.non_max_suppression(a[:, :4, 0, 0], a[:, 0, 0, 0], 2),
        "band": lambda a: tf.linalg.band_part(a[:, 0, 0], -1, 0),
    }.items()
}


def in_floats(function):
    return lambda a: function(tf.cast(a, tf.float32))


UNARY = """Abs Ceil Cos Erf Exp Expm1 Floor IsFinite IsNan Log Log1p Neg Reciprocal Rint Round Rsqrt Sigmoid Sign Sin
    Sqrt Square Tanh"""
BINARY = """Add AddV2 BitwiseAnd BitwiseOr Div Equal FloorDiv FloorMod Greater GreaterEqual LeftShift Less LessEqual
    Maximum Minimum Mod Mul NotEqual Pow RightShift SquaredDifference Sub TruncateDiv"""
BY_AXIS = "ExpandDims Max Mean Min Prod Sum"
# From three integers to some numbers, by the op of that name.
STEPS = {
    **{op: in_floats(lambda a, op=op: getattr(raw, op)(x=a)) for op in UNARY.split()},
    **{op: lambda a, op=op: getattr(raw, op)(x=a, y=2) for op in BINARY.split()},
    **{op: in_floats(lambda a, op=op: getattr(raw, op)(x=a, y=2.0)) for op in ("RealDiv", "DivNoNan")},
    **{op: lambda a, op=op: getattr(raw, op)(input=a, axis=0) for op in BY_AXIS.split()},
    **{op: in_floats(lambda a, op=op: getattr(raw, op)(features=a)) for op in ("Relu", "Softplus")},
    "BroadcastGradientArgs": lambda a: tf.concat(raw.BroadcastGradientArgs(s0=a, s1=[1]), 0),
    "Bucketize": lambda a: raw.Bucketize(input=a, boundaries=[1.0, 5.0]),
    "ConcatOffset": lambda a: raw.ConcatOffset(concat_dim=0, shape=[a, a])[1],
    "Conv2D": in_floats(lambda a: tf.nn.conv2d(a[None, None, None], KERNEL, 1, "SAME")),
    "InvertPermutation": lambda a: tf.math.invert_permutation(a - a + [2, 0, 1]),
    "ListDiff": lambda a: raw.ListDiff(x=a, y=[9])[0],
    "MaxPool": in_floats(lambda a: tf.nn.max_pool2d(a[None, None, :, None], 2, 1, "SAME")),
    "AvgPool": in_floats(lambda a: tf.nn.avg_pool2d(a[None, None, :, None], 2, 1, "SAME")),
    "AddN": lambda a: tf.add_n([a, a]),
    "All": lambda a: tf.reduce_all(tf.cast(a, tf.bool)),
    "Any": lambda a: tf.reduce_any(tf.cast(a, tf.bool)),
    "ArgMax": tf.argmax,
    "ArgMin": tf.argmin,
    "BiasAdd": lambda a: tf.nn.bias_add(a[None], a),
    "Bincount": lambda a: raw.Bincount(arr=a, size=9, weights=a),
    "DenseBincount": lambda a: raw.DenseBincount(input=a, size=9, weights=a),
    "BroadcastArgs": lambda a: raw.BroadcastArgs(s0=a, s1=[1]),
    "BroadcastTo": lambda a: tf.broadcast_to(a, [2, 3]),
    "ClipByValue": lambda a: raw.ClipByValue(t=a, clip_value_min=1, clip_value_max=2),
    "ConcatV2": lambda a: tf.concat([a, a], 0),
    "Cumprod": tf.math.cumprod,
    "Cumsum": tf.cumsum,
    "DynamicStitch": lambda a: tf.dynamic_stitch([[2, 1, 0], [1]], [a, [1]]),
    "Einsum": in_floats(lambda a: tf.einsum("i,i->i", a, a)),
    "EnsureShape": lambda a: tf.ensure_shape(a, [3]),
    "GatherNd": lambda a: tf.gather_nd(a, [[1], [0]]),
    "GatherV2": lambda a: tf.gather(a, [1, 0]),
    "GatherV2 by it": lambda a: tf.gather(tf.range(9), a),
    "LogicalAnd": lambda a: tf.cast(a, tf.bool) & tf.cast(a, tf.bool),
    "LogicalOr": lambda a: tf.cast(a, tf.bool) | tf.cast(a, tf.bool),
    "LogicalNot": lambda a: ~tf.cast(a, tf.bool),
    "MatMul": lambda a: a[None] @ a[:, None],
    "BatchMatMulV2": lambda a: a[None, None] @ a[None, :, None],
    "MatrixDiagV3": tf.linalg.diag,
    "OneHot": lambda a: tf.one_hot(a, 9),
    "Pad": lambda a: tf.pad(a, [[1, 1]]),
    "PadV2": lambda a: tf.pad(a, [[1, 1]], constant_values=1),
    "Range": lambda a: tf.range(a[0]),
    "Reshape": lambda a: tf.reshape(a, [3, 1]),
    "ReverseV2": lambda a: tf.reverse(a, [0]),
    "Roll": lambda a: tf.roll(a, 1, 0),
    "ScatterNd": lambda a: tf.scatter_nd([[0], [1], [2]], a, [3]),
    "Select": lambda a: raw.Select(condition=[True, False, True], x=a, y=a + 1),
    "SelectV2": lambda a: tf.where([True, False, True], a, 1),
    "SelectV2 by it": lambda a: tf.where(a > 1, a, 1),
    "Slice": lambda a: tf.slice(a, [1], [2]),
    "Slice by it": lambda a: tf.slice(tf.range(9), a[:1], [2]),
    "Softmax": in_floats(tf.nn.softmax),
    "Split": lambda a: tf.split(a, 3)[1],
    "SplitV": lambda a: tf.split(a, [1, 2])[1],
    "Squeeze": lambda a: tf.squeeze(a[None]),
    "StopGradient": tf.stop_gradient,
    "StridedSlice": lambda a: a[1:],
    "StridedSlice by it": lambda a: tf.range(9)[a[0]],
    "TensorListFromTensor": lambda a: tf.TensorArray(tf.int32, 3).unstack(a).read(1),
    "TensorListSetItem": lambda a: tf.TensorArray(tf.int32, 1).write(0, a).stack(),
    "TensorScatterAdd": lambda a: tf.tensor_scatter_nd_add(a, [[0]], [1]),
    "TensorScatterUpdate": lambda a: tf.tensor_scatter_nd_update(a, [[0]], [1]),
    "Tile": lambda a: tf.tile(a, [2]),
    "TopKV2": lambda a: tf.math.top_k(a, 2)[0],
    "Transpose": lambda a: tf.transpose(a[None]),
    "Unpack": lambda a: tf.unstack(a)[1],
    "UnsortedSegmentSum": lambda a: tf.math.unsorted_segment_sum(a, [0, 1, 1], 2),
    "UpperBound": lambda a: tf.searchsorted([1, 5], a, "right"),
    "LowerBound": lambda a: tf.searchsorted([1, 5], a),
}


def range_by(step, value):
    return tf.range(tf.maximum(tf.reduce_sum(tf.cast(step(tf.fill([3], value)), tf.int32)), 0))


VALUES = {f"argument through {op}": lambda n, *, step=step: range_by(step, n) for op, step in STEPS.items()}
VALUES |= {
    f"size through {op}": lambda v, *, step=step: range_by(step, tf.size(positive(v))) for op, step in STEPS.items()
}
USES = PRUNING | OPTIONS | DTYPES | LIBRARY | MASKED | VALUES


def failure(function, arguments):
    try:
        function(*arguments)
    except tf.errors.OpError as problem:
        return " ".join(problem.message.split())
    return None


def recorded(name, use, is_compiled=True):
    """A use that is not compiled whole compiles parts of itself."""
    parameters = inspect.signature(use).parameters.values()
    arguments = [tf.constant(ARGUMENTS[one.name]) for one in parameters if one.default is one.empty]

    def function(*arguments):
        return tf.nest.map_structure(lambda result: result if tf.is_tensor(result) else None, use(*arguments))

    if is_compiled and (problem := failure(tf.function(function, autograph=False), arguments)):
        raise ValueError(f"{name} fails without XLA: {problem}")
    compiled = tf.function(function, jit_compile=True, autograph=False) if is_compiled else function
    caller = tf.function(lambda *arguments: compiled(*arguments), autograph=False)
    graph = caller.get_concrete_function(*arguments).graph.as_graph_def()
    graph.ClearField("debug_info")
    for node in [*graph.node, *(node for inner in graph.library.function for node in inner.node_def)]:
        node.attr.pop("_output_shapes", None)
        node.ClearField("experimental_debug_info")
    error = failure(caller, arguments)
    error = error and re.sub(PREAMBLE, "", error).partition(" The op is created at")[0][:160]
    return {"name": name, "error": error, "graph": graph.SerializeToString(deterministic=True).hex()}


def main(out=OUT, words=""):
    lines = [json.dumps(recorded(name, use)) for name, use in USES.items() if words in name]
    Path(out).write_bytes(gzip.compress("\n".join(lines).encode(), mtime=0))


if __name__ == "__main__":
    main(*sys.argv[1:])
