"""Apply each fix that diagnosis suggests for kernels and constants. It needs tensorflow-cpu==2.22.0.

It writes tests/corpus/graphdef/jit/fixes.jsonl.gz. A case has some words of the fix, a program that does not compile,
and that program with the fix applied.
"""

import gzip
import json
import tempfile
from pathlib import Path

import tensorflow as tf
from jit_uses import BOX, after, draw, gradient, looped, positive, ragged, raw, recorded, sparse, step, table, weights
from tensorflow.python.framework.function import Defun

OUT = Path(__file__).parents[1] / "corpus/graphdef/jit/fixes.jsonl.gz"
writer = tf.summary.create_file_writer(tempfile.mkdtemp())


def jit(function):
    return tf.function(function, jit_compile=True, autograph=False)


def summarised(x):
    with writer.as_default():
        tf.summary.write("first", x[0, 0], step=1)
    return x


def counted(ids):
    values, places = tf.unique(ids)
    return tf.math.unsorted_segment_sum(tf.ones_like(places), places, tf.size(values))


def applied(x, dense):
    rows = tf.IndexedSlices(x[:1], tf.constant([0]), tf.constant([4, 6]))
    common = {"var": weights.handle, "accum": weights.handle, "lr": 0.1}
    if dense:
        return raw.ResourceApplyAdagrad(grad=tf.convert_to_tensor(rows), **common)
    return raw.ResourceSparseApplyAdagrad(grad=rows.values, indices=rows.indices, **common)


def suppressed(x, v, **more):
    limits = {"max_output_size": 3, "iou_threshold": 0.5, "score_threshold": 0.0}
    return raw.NonMaxSuppressionV4(boxes=tf.transpose(x), scores=v, **limits, **more)


def quantized(ids):
    return tf.bitcast(tf.cast(ids, tf.int8), tf.qint8)


def total(count):
    return tf.reduce_sum(tf.range(count))


def batches(x):
    return tf.data.Dataset.from_tensor_slices(x)


# The first of each pair is compiled whole. The second says itself what is compiled.
CASES = {
    "print it outside": (lambda x: after(tf.print(x + 1), x), lambda x: after(tf.print(jit(tf.sin)(x)), x)),
    "in TensorFlow ops": (lambda x: tf.py_function(abs, [x], tf.float32), lambda x: jit(tf.abs)(x)),
    "write the summary outside": (lambda x: summarised(tf.sin(x)), lambda x: summarised(jit(tf.sin)(x))),
    "keep the table in a tensor": (
        lambda ids: table.lookup(tf.cast(ids, tf.int64)),
        lambda ids: jit(lambda a: tf.gather([0, 2, 4, -1], a))(ids),
    ),
    "Iterate outside": (
        lambda x: batches(x).reduce(x[0], tf.add),
        lambda x: jit(tf.add)(x[0], next(iter(batches(x)))),
    ),
    "no antialias": (
        lambda image: tf.image.resize(image, [4, 4], "bicubic", antialias=True),
        lambda image: jit(lambda a: tf.image.resize(a, [4, 4], "bilinear"))(image),
    ),
    "tf.repeat": (
        lambda image: gradient(lambda a: tf.image.resize(a, [16, 8], "nearest"), image),
        lambda image: jit(lambda b: gradient(lambda a: tf.repeat(a, 2, 1), b))(image),
    ),
    "Transform the images before": (
        lambda image: tf.sin(tf.image.crop_and_resize(image, BOX, [0], [4, 4])),
        lambda image: jit(tf.sin)(tf.image.crop_and_resize(image, BOX, [0], [4, 4])),
    ),
    "non_max_suppression_padded": (
        lambda x, v: tf.image.non_max_suppression_with_scores(tf.transpose(x), v, 3),
        lambda x, v: jit(tf.image.non_max_suppression_padded)(tf.transpose(x), v, 3, pad_to_max_output_size=True),
    ),
    "unsorted_segment_ op": (
        lambda v, ids: tf.math.segment_mean(v, ids),
        lambda v, ids: jit(tf.math.unsorted_segment_mean)(v, ids, 4),
    ),
    "Use tf.unique": (lambda ids: tf.unique_with_counts(ids)[2], lambda ids: jit(counted)(ids)),
    "histogram_fixed_width_bins": (
        lambda v: tf.histogram_fixed_width(v, [-1.0, 1.0], 4),
        lambda v: jit(lambda a: tf.reduce_sum(tf.one_hot(tf.histogram_fixed_width_bins(a, [-1.0, 1.0], 4), 4), 0))(v),
    ),
    "Make the gradient dense": (lambda x: applied(x, False), lambda x: jit(lambda a: after(applied(a, True), a))(x)),
    "tf.sparse.to_dense": (
        lambda x: tf.sparse.sparse_dense_matmul(sparse(x), x),
        lambda x: jit(lambda a: tf.sparse.to_dense(sparse(a)) @ a)(x),
    ),
    "Pad the rows": (
        lambda v: tf.sin(ragged(v)).to_tensor(),
        lambda v: jit(lambda rows, mask: tf.sin(rows) * mask)(ragged(v).to_tensor(), ragged(v * 0 + 1).to_tensor()),
    ),
    "unstack or write": (
        lambda x: tf.TensorArray(tf.float32, 4).scatter([0, 1, 2, 3], x).stack(),
        lambda x: jit(lambda a: tf.TensorArray(tf.float32, 4).unstack(a).stack())(x),
    ),
    "Draw the numbers outside": (
        lambda v: v + tf.random.gamma([6], 2.0),
        lambda v: jit(tf.add)(v, tf.random.gamma([6], 2.0)),
    ),
    "XLA has no strings": (
        lambda text: tf.sin(tf.strings.to_number(text)),
        lambda text: jit(tf.sin)(tf.strings.to_number(text)),
    ),
    "Split the compiled function": (
        lambda square: tf.sin(tf.linalg.sqrtm(tf.abs(square))),
        lambda square: jit(tf.sin)(tf.linalg.sqrtm(jit(tf.abs)(square))),
    ),
    "Cast its input to i32": (
        lambda ids: tf.cumsum(tf.cast(ids, tf.int8)),
        lambda ids: jit(lambda a: tf.cast(tf.cumsum(tf.cast(a, tf.int32)), tf.int8))(tf.cast(ids, tf.int8)),
    ),
    "Pad with tf.pad": (
        lambda image: tf.nn.max_pool2d(image, 2, 2, [[0, 0], [1, 1], [0, 0], [0, 0]]),
        lambda image: jit(
            lambda a: tf.nn.max_pool2d(
                tf.pad(a, [[0, 0], [1, 1], [0, 0], [0, 0]], "CONSTANT", a.dtype.min), 2, 2, "VALID"
            )
        )(image),
    ),
    "Use tf.complex": (
        lambda x: tf.bitcast(x[:, :2], tf.complex64),
        lambda x: jit(lambda a: tf.complex(a[:, 0], a[:, 1]))(x),
    ),
    "leaves Truncate off": (
        lambda x: raw.Cast(x=x, DstT=tf.int32, Truncate=True),
        lambda x: jit(lambda a: tf.cast(a, tf.int32))(x),
    ),
    "multiply by the scale": (
        lambda ids: tf.quantization.dequantize(quantized(ids), -1.0, 1.0, "SCALED"),
        lambda ids: jit(lambda a: tf.cast(tf.bitcast(quantized(a), tf.int8), tf.float32) / 127)(ids),
    ),
    "Pass pad_to_max_output_size": (
        lambda x, v: suppressed(x, v),
        lambda x, v: jit(suppressed)(x, v, pad_to_max_output_size=True),
    ),
    "partial_pivoting=False": (
        lambda square: tf.linalg.tridiagonal_solve(square[:3], square[0]),
        lambda square: jit(tf.linalg.tridiagonal_solve)(square[:3], square[0], partial_pivoting=False),
    ),
    "Keep the size fixed: mask": (
        lambda v: tf.reduce_sum(positive(v)[::-1]),
        lambda v: jit(lambda a: tf.reduce_sum(tf.where(a > 0, a, 0.0)[::-1]))(v),
    ),
    "take a window": (
        lambda v: looped(lambda i, a: a + tf.reshape(v[i : i + 2], [2, 1]), v[:2, None]),
        lambda v: jit(lambda b: looped(lambda i, a: a + tf.reshape(tf.slice(b, [i], [2]), [2, 1]), b[:2, None]))(v),
    ),
    "Draw the value outside": (lambda n: total(draw()), lambda n: jit(total)(draw())),
    "keep the shape fixed and mask": (
        lambda n: total(draw()),
        lambda n: jit(lambda: tf.reduce_sum(tf.where(tf.range(4) < draw(), tf.range(4), 0)))(),
    ),
    "Compute the value outside": (
        lambda seed: total(tf.cumsum(seed)[1]),
        lambda seed: jit(total)(tf.cumsum(seed)[1]),
    ),
    "Read the variable before the loop": (
        lambda n: looped(lambda i, a: a + total(step), n),
        lambda n: jit(lambda b: (lambda count: looped(lambda i, a: a + total(count), b))(step.read_value()))(n),
    ),
    "unroll the loop": (
        lambda n: looped(lambda i, a: a + total(i), n),
        lambda n: jit(lambda a: a + sum(total(i) for i in range(3)))(n),
    ),
    "in place of a Defun": (
        lambda n: Defun(tf.int32, func_name="total")(lambda count: total(count))(n),
        lambda n: jit(tf.function(total, autograph=False))(n),
    ),
    "pass a fixed maximum": (
        lambda v: tf.one_hot(0, tf.size(positive(v))),
        lambda v: jit(lambda most: tf.one_hot(0, most))(tf.size(v)),
    ),
}


def main():
    lines = [
        json.dumps({"fix": fix, "before": recorded(fix, before), "after": recorded(fix, fixed, is_compiled=False)})
        for fix, (before, fixed) in CASES.items()
    ]
    OUT.write_bytes(gzip.compress("\n".join(lines).encode(), mtime=0))


if __name__ == "__main__":
    main()
