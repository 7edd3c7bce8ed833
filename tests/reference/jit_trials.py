"""Hand XLA values that are late, and record whether it compiles. Run it with a Python that has tensorflow-cpu==2.22.0.

python tests/reference/jit_trials.py [OUT CHAINS SEED] remakes tests/corpus/graphdef/jit/trials.jsonl.gz. A trial is one
of two kinds. In a kernel's trial, one input that an op declares constant is late, late in its last element, or
late but bounded. In a chain's trial, a late value of some cause goes through a few ops, picked at random, to an
input that needs a constant.
"""

import gzip
import json
import random
import sys
from functools import partial
from pathlib import Path

import tensorflow as tf

OUT = Path(__file__).parents[1] / "corpus/graphdef/jit/trials.jsonl.gz"
counter = tf.Variable(2)
rows = tf.Variable(tf.ones([4, 6]))


class Needed:
    """Marks an input that the op declares constant."""

    def __init__(self, value):
        self.value = value


def kernel_calls(x):
    """For each op, inputs with which it compiles."""
    image, ids, seed, n = tf.reshape(x, [1, 4, 6, 1]), [0, 1, 1, 0], [1, 2], Needed
    volume, window, unit = image[None], n([1, 1, 1, 1]), [1, 1, 1, 1]
    convolution = {"strides": unit, "padding": "SAME", "out_backprop": image}
    pooling = {"ksize": window, "strides": n(unit), "padding": "SAME"}
    bounds = {"begin": n([1]), "end": n([3]), "strides": n([1])}
    key = {"key": tf.constant([1], tf.uint64), "counter": tf.constant([1, 2], tf.uint64), "alg": n(3)}
    diagonal = {"k": n(0), "padding_value": 0.0}
    groups = {
        "Sum Mean Max Min Prod EuclideanNorm": {"input": x, "axis": n([1])},
        "All Any": {"input": x > 0, "axis": n([1])},
        "ArgMax ArgMin": {"input": x, "dimension": n(1)},
        "AvgPoolGrad": {"orig_input_shape": n([1, 4, 6, 1]), "grad": image, **pooling, "ksize": unit, "strides": unit},
        "BatchToSpaceND": {"input": x, "block_shape": n([2]), "crops": n([[0, 0]])},
        "SpaceToBatchND": {"input": x, "block_shape": n([2]), "paddings": n([[0, 0]])},
        "Bincount": {"arr": ids, "size": n(3), "weights": x[:, 0]},
        "DenseBincount": {"input": ids, "size": n(3), "weights": x[:, 0]},
        "BroadcastArgs BroadcastGradientArgs": {"s0": n([4, 6]), "s1": n([1, 6])},
        "BroadcastTo": {"input": x, "shape": n([2, 4, 6])},
        "Concat": {"concat_dim": n(0), "values": [x, x]},
        "ConcatV2": {"values": [x, x], "axis": n(0)},
        "ConcatOffset": {"concat_dim": n(0), "shape": [[4, 6], n([4, 6])]},
        "Transpose ConjugateTranspose": {"x": x, "perm": n([1, 0])},
        "Conv2DBackpropFilter DepthwiseConv2dNativeBackpropFilter": {
            "input": image,
            "filter_sizes": n(unit),
            **convolution,
        },
        "Conv2DBackpropInput DepthwiseConv2dNativeBackpropInput": {
            "input_sizes": n([1, 4, 6, 1]),
            "filter": tf.ones(unit),
            **convolution,
        },
        "Conv3DBackpropInputV2": {
            "input_sizes": n([1, 1, 4, 6, 1]),
            "filter": tf.ones([1, *unit]),
            **convolution,
            "strides": [1, *unit],
            "out_backprop": volume,
        },
        "Cumsum Cumprod CumulativeLogsumexp": {"x": x, "axis": n(1)},
        "DynamicStitch ParallelDynamicStitch": {"indices": [n([3, 2, 1, 0])], "data": [x]},
        "Empty": {"shape": n([2, 3]), "dtype": tf.float32},
        "ExpandDims": {"input": x, "axis": n(1)},
        "Fill": {"dims": n([2, 3]), "value": 1.0},
        "GatherV2": {"params": x, "indices": ids, "axis": n(1)},
        "RFFT": {"input": x, "fft_length": n([6])},
        "RFFT2D": {"input": x, "fft_length": n([4, 6])},
        "IRFFT": {"input": tf.complex(x, x), "fft_length": n([10])},
        "InTopKV2": {"predictions": x, "targets": ids, "k": n(2)},
        "LinSpace": {"start": 0.0, "stop": 1.0, "num": n(3)},
        "ListDiff": {"x": n([1, 2]), "y": n([2])},
        "MatrixDiagPartV3": {"input": x, **diagonal},
        "MatrixDiagV3": {"diagonal": x[0], "num_rows": n(6), "num_cols": n(6), **diagonal},
        "MatrixSetDiagV3": {"input": x, "diagonal": x[:, 0], "k": n(0)},
        "MaxPoolV2": {"input": image, **pooling},
        "MirrorPad": {"input": x, "paddings": n([[1, 1], [1, 1]]), "mode": "REFLECT"},
        "Pad": {"input": x, "paddings": n([[1, 1], [1, 1]])},
        "PadV2": {"input": x, "paddings": n([[1, 1], [1, 1]]), "constant_values": 1.0},
        "Multinomial": {"logits": x, "num_samples": n(2)},
        "StatelessMultinomial": {"logits": x, "num_samples": n(2), "seed": seed},
        "OneHot": {"indices": ids, "depth": n(3), "on_value": 1.0, "off_value": 0.0},
        "RandomStandardNormal RandomUniform TruncatedNormal": {"shape": n([2, 3]), "dtype": tf.float32},
        "RandomUniformInt": {"shape": n([2, 3]), "minval": 0, "maxval": 3},
        "StatelessRandomNormal StatelessRandomUniform StatelessTruncatedNormal": {"shape": n([2, 3]), "seed": seed},
        "StatelessRandomNormalV2 StatelessRandomUniformV2 StatelessTruncatedNormalV2": {"shape": n([2, 3]), **key},
        "StatelessRandomUniformIntV2": {"shape": n([2, 3]), "minval": 0, "maxval": 3, **key},
        "Range": {"start": n(0), "limit": n(3), "delta": n(1)},
        "Reshape": {"tensor": x, "shape": n([3, 8])},
        "ResizeBilinear ResizeNearestNeighbor": {"images": image, "size": n([2, 3])},
        "ResourceStridedSliceAssign": {"ref": rows.handle, "value": x[:2], **bounds},
        "ReverseV2": {"tensor": x, "axis": n([1])},
        "Roll": {"input": x, "shift": [1], "axis": n([1])},
        "ScatterNd": {"indices": [[0]], "updates": x[:1], "shape": n([2, 6])},
        "SegmentSumV2 SegmentMaxV2 SegmentMinV2 SegmentProdV2": {
            "data": x,
            "segment_ids": sorted(ids),
            "num_segments": n(2),
        },
        "UnsortedSegmentSum UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentProd": {
            "data": x,
            "segment_ids": ids,
            "num_segments": n(2),
        },
        "Slice": {"input": x, "begin": n([1, 1]), "size": n([2, 2])},
        "SparseToDense": {
            "sparse_indices": [1],
            "output_shape": n([3]),
            "sparse_values": x[0, 0],
            "default_value": 0.0,
        },
        "Split": {"axis": n(1), "value": x, "num_split": 2},
        "SplitV": {"value": x, "size_splits": n([2, 4]), "axis": n(1), "num_split": 2},
        "StridedSlice": {"input": x, **bounds},
        "StridedSliceGrad": {"shape": n([4, 6]), "dy": x[:2], **bounds},
        "TensorStridedSliceUpdate": {"input": x, "value": x[:2], **bounds},
        "Tile": {"input": x, "multiples": n([1, 2])},
        "TopKV2": {"input": x, "k": n(2)},
        "UnravelIndex": {"indices": ids, "dims": n([2, 2])},
    }
    calls = {op: inputs for ops, inputs in groups.items() for op in ops.split()}
    calls["StridedSlice row"] = {**calls["StridedSlice"], "shrink_axis_mask": 1, "end": n([2])}
    calls["StridedSliceGrad row"] = {**calls["StridedSliceGrad"], "shrink_axis_mask": 1, "end": n([2]), "dy": x[0]}
    calls["TensorStridedSliceUpdate row"] = {
        **calls["TensorStridedSliceUpdate"],
        "shrink_axis_mask": 1,
        "end": n([2]),
        "value": x[0],
    }
    return calls


def draw(shape=()):
    return tf.random.uniform(shape, 1, 3, tf.int32)


def made_late(value, how, x):
    """The same numbers, as far as a run can tell."""
    value = tf.constant(value)
    zero = tf.shape(tf.where(x > 0))[0] - 24 if how == "bounded" else draw() // 3
    if how != "late at its end":
        return value + zero
    flat = tf.reshape(value, [-1])
    return tf.reshape(tf.concat([flat[:-1], flat[-1:] + zero], 0), value.shape)


def kernel_trial(name, late_input, how, x, k):
    def filled(key, given):
        if isinstance(given, Needed):
            return made_late(given.value, how, x) if key == late_input else given.value
        return [filled(key, item) for item in given] if isinstance(given, list) else given

    inputs = {key: filled(key, given) for key, given in kernel_calls(x)[name].items()}
    result = getattr(tf.raw_ops, name.split()[0])(**inputs)
    return None if isinstance(result, tf.Operation) else result


def kernel_trials(x):
    for name, inputs in kernel_calls(x).items():
        yield f"{name}: nothing late", partial(kernel_trial, name, None, None)
        for key, given in inputs.items():
            for needed in (
                item for item in (given if isinstance(given, list) else [given]) if isinstance(item, Needed)
            ):
                for how in ("late", "bounded", *["late at its end"] * int(tf.size(needed.value) > 1)):
                    yield f"{name}: {key} is {how}", partial(kernel_trial, name, key, how)


def after_a_loop(turn, x, k):
    return tf.while_loop(lambda i, v: i < k, lambda i, v: (i + 1, turn(v)), [0, tf.constant([0, 1, 2])])[1]


def rows_and_their_gradient(x, k):
    with tf.GradientTape() as tape:
        tape.watch(x)
        _, total = tf.while_loop(
            lambda i, _: i < 4, lambda i, total: (i + 1, total + x[i] ** 2), [0, x[0]], maximum_iterations=4
        )
    return tape.gradient(total, x)


def partition_and_stitch(x, k):
    groups = tf.cast(x[:, 0] > 0, tf.int32)
    return tf.dynamic_stitch(tf.dynamic_partition(tf.range(4), groups, 2), tf.dynamic_partition(x, groups, 2))


def popped(v):
    items = tf.raw_ops.TensorListFromTensor(tensor=v[None], element_shape=[3])
    return tf.raw_ops.TensorListPopBack(input_handle=items, element_shape=[3], element_dtype=tf.int32)[1]


def after_a_write(x, k):
    counter.assign(draw())
    return tf.fill([3], counter)


# Each cause gives a vector of three integers, and each step takes one and gives one.
CAUSES = {
    "random": lambda x, k: draw([3]),
    "normal": lambda x, k: tf.cast(tf.random.normal([3]), tf.int32),
    "stateless": lambda x, k: tf.random.stateless_uniform([3], [1, 2], 1, 3, tf.int32),
    "random first": lambda x, k: tf.stack([draw(), k, 2]),
    "random last": lambda x, k: tf.concat([[1], draw([2])], 0),
    "no random numbers": lambda x, k: tf.concat([draw([0]), [1, 2, 3]], 0),
    "shuffle of one": lambda x, k: tf.tile(tf.random.shuffle([k]), [3]),
    "shuffle": lambda x, k: tf.random.shuffle([k, 1, 2]),
    "categorical": lambda x, k: tf.random.categorical(x[:1], 3, tf.int32)[0],
    "folded stateless": lambda x, k: tf.raw_ops.StatelessRandomUniformInt(shape=[3], seed=[1, 2], minval=1, maxval=3),
    "stateless of an argument": lambda x, k: tf.random.stateless_uniform([3], [k, 2], 1, 3, tf.int32),
    "loop": partial(after_a_loop, lambda v: v + 1),
    "loop that adds nothing": partial(after_a_loop, lambda v: v + 0),
    "loop that resets": partial(after_a_loop, lambda v: tf.constant([0, 1, 2])),
    "loop that calls": partial(after_a_loop, lambda v: tf.function(lambda a: a)(v)),
    "loop that branches": partial(after_a_loop, lambda v: tf.cond(draw() > 1, lambda: v, lambda: v)),
    "loop that stops gradients": partial(after_a_loop, tf.stop_gradient),
    "size of a constant where": lambda x, k: tf.fill([3], tf.shape(tf.where([True, False]))[0]),
    "size of unique places": lambda x, k: tf.fill([3], tf.size(tf.unique(tf.cast(x[0], tf.int32))[1] + k)),
    "size of unique": lambda x, k: tf.fill([3], tf.size(tf.unique(x[0])[0])),
    "variable": after_a_write,
    "largest unique": lambda x, k: tf.fill([3], tf.reduce_max(tf.unique([k, 1, 2])[0])),
    "unique places": lambda x, k: tf.unique([k, 1, 2])[1],
    "first where": lambda x, k: tf.fill([3], tf.cast(tf.where(x[0] > 0)[0, 0], tf.int32)),
    "size of where": lambda x, k: tf.fill([3], tf.shape(tf.where(x > 0))[0]),
    "width of where": lambda x, k: tf.fill([3], tf.shape(tf.where(x > 0))[k - 1]),
    "argument": lambda x, k: tf.fill([3], k),
}
STEPS = {
    "add": lambda v, k: v + k,
    "old add": lambda v, k: tf.add_n([tf.raw_ops.Add(x=v, y=k), v]),
    "logarithm": lambda v, k: tf.cast(tf.math.log(tf.cast(v, tf.float32)), tf.int32),
    "less": lambda v, k: tf.cast(tf.not_equal(tf.cast(v < 2, tf.int32) >= 1, True), tf.int32),
    "least": lambda v, k: tf.fill([3], tf.reduce_min(v)),
    "all": lambda v, k: tf.fill([3], tf.cast(tf.reduce_all(v > 1), tf.int32)),
    "argmin": lambda v, k: tf.fill([3], tf.argmin(v, output_type=tf.int32)),
    "cumprod": lambda v, k: tf.math.cumprod(v),
    "old select": lambda v, k: tf.compat.v1.where(v > 1, [1, 1, 1], [2, 2, 2]),
    "popped": lambda v, k: popped(v),
    "times zero": lambda v, k: v * 0,
    "minus itself": lambda v, k: v - v,
    "divide": lambda v, k: v // 2,
    "power zero": lambda v, k: v**0,
    "absolute": lambda v, k: tf.abs(-v),
    "square": lambda v, k: tf.square(v),
    "clip": lambda v, k: tf.clip_by_value(v, 1, 2),
    "floats": lambda v, k: tf.cast(tf.math.ceil(tf.sqrt(tf.exp(tf.cast(v, tf.float32)))), tf.int32),
    "round": lambda v, k: tf.cast(tf.round(tf.floor(tf.cast(v, tf.float32) / 2.0)), tf.int32),
    "compare": lambda v, k: tf.cast(v > 1, tf.int32),
    "equal itself": lambda v, k: tf.cast(tf.equal(v, v), tf.int32),
    "and false": lambda v, k: tf.cast(tf.logical_and(v > 1, False), tf.int32),
    "or true": lambda v, k: tf.cast(tf.logical_or(v > 1, True), tf.int32),
    "not": lambda v, k: tf.cast(tf.logical_not(v <= 1), tf.int32),
    "choose by it": lambda v, k: tf.where(v > 1, 1, 2),
    "choose the same by it": lambda v, k: tf.where(v > 1, 2, 2),
    "choose against it": lambda v, k: tf.where(k > 5, v, 2),
    "choose it": lambda v, k: tf.where(k > 1, v, 2),
    "branch on it": lambda v, k: tf.cond(v[0] > 1, lambda: tf.constant([1, 2, 1]), lambda: tf.constant([1, 1, 2])),
    "branch on it to scalars": lambda v, k: tf.fill([3], tf.cond(v[0] > 1, lambda: 1, lambda: 2)),
    "branch on it to arguments": lambda v, k: tf.fill([3], tf.cond(v[0] > 1, lambda: k, lambda: k + 1)),
    "branch on it to itself": lambda v, k: tf.cond(v[0] > 1, lambda: v, lambda: tf.constant([1, 1, 2])),
    "write and read": lambda v, k: tf.fill([3], counter.assign(v[1]).assign_add(1)),
    "write over": lambda v, k: tf.fill([3], counter.assign(v[1]).assign(k)),
    "branch alike on it": lambda v, k: tf.cond(v[0] > 1, lambda: tf.fill([3], k + 1), lambda: tf.fill([3], 1 + k)),
    "branch round it": lambda v, k: tf.cond(k > 5, lambda: v, lambda: tf.constant([1, 1, 2])),
    "branch with it": lambda v, k: tf.cond(k > 5, lambda: v + 1, lambda: v + 2),
    "call": lambda v, k: tf.function(lambda a: a + 1)(v),
    "call that ignores it": lambda v, k: tf.function(lambda a, b: b + 1)(v, tf.fill([3], k)),
    "first": lambda v, k: tf.fill([3], v[0]),
    "last": lambda v, k: tf.fill([3], v[-1]),
    "head": lambda v, k: tf.tile(v[:1], [3]),
    "tail": lambda v, k: tf.concat([v[1:], [1]], 0),
    "nothing of it": lambda v, k: tf.concat([v[:0], [1, 2, 1]], 0),
    "past its end": lambda v, k: tf.concat([v[3:], [1, 2, 1]], 0),
    "slice": lambda v, k: tf.tile(tf.slice(v, [1], [1]), [3]),
    "split": lambda v, k: tf.tile(tf.split(v, 3)[1], [3]),
    "unstack": lambda v, k: tf.stack([tf.unstack(v)[2]] * 3),
    "gather": lambda v, k: tf.gather(v, [1, 1, 1]),
    "gather by it": lambda v, k: tf.gather([1, 2, 1], v % 3),
    "index by it": lambda v, k: tf.fill([3], tf.constant([1, 2, 1])[v[0] % 3]),
    "reverse": lambda v, k: tf.reverse(v, [0]),
    "roll": lambda v, k: tf.roll(v, 1, 0),
    "transpose": lambda v, k: tf.squeeze(tf.transpose(tf.expand_dims(v, 0))),
    "broadcast": lambda v, k: tf.reshape(tf.broadcast_to(v, [1, 3]), [3]),
    "pad": lambda v, k: tf.pad(v, [[3, 0]])[:3],
    "overwrite": lambda v, k: tf.tensor_scatter_nd_update(v, [[0], [1], [2]], [1, 2, 1]),
    "sum": lambda v, k: tf.fill([3], tf.reduce_sum(v)),
    "max": lambda v, k: tf.fill([3], tf.reduce_max(v)),
    "product": lambda v, k: tf.fill([3], tf.reduce_prod(v)),
    "mean": lambda v, k: tf.fill([3], tf.reduce_mean(v)),
    "any": lambda v, k: tf.fill([3], tf.cast(tf.reduce_any(v > 1), tf.int32)),
    "argmax": lambda v, k: tf.fill([3], tf.argmax(v, output_type=tf.int32)),
    "argmax of one": lambda v, k: tf.fill([3], tf.argmax(v[:1], output_type=tf.int32)),
    "cumsum": lambda v, k: tf.cumsum(v),
    "sums before": lambda v, k: tf.cumsum(v, exclusive=True),
    "sort": lambda v, k: tf.sort(v),
    "one hot": lambda v, k: tf.one_hot(v[0], 3, dtype=tf.int32),
    "matmul": lambda v, k: tf.matmul(v[None], tf.eye(3, dtype=tf.int32))[0],
    "ones like": lambda v, k: tf.ones_like(v),
    "its shape": lambda v, k: tf.tile(tf.shape(v), [3]),
    "stop gradient": lambda v, k: tf.stop_gradient(v),
    "ensure shape": lambda v, k: tf.ensure_shape(v, [3]),
    "both": lambda v, k: tf.identity_n([v, tf.fill([3], k)])[1],
    "list": lambda v, k: tf.TensorArray(tf.int32, 2).write(0, v).write(1, [1, 2, 1]).read(1),
}
ENDS = {
    "range": lambda v, x: tf.range(v[0] % 3),
    "range of the last": lambda v, x: tf.range(v[2]),
    "fill": lambda v, x: tf.fill(v % 3, 1.0),
    "fill as it is": lambda v, x: tf.fill(v, 1.0),
    "tile": lambda v, x: tf.tile(x[None], v % 2 + 1),
    "axis": lambda v, x: tf.reduce_sum(x, v[1] % 2),
    "transpose": lambda v, x: tf.transpose(x, [v[0] % 2, 1 - v[0] % 2]),
    "one hot": lambda v, x: tf.one_hot([0], v[0]),
    "pad": lambda v, x: tf.pad(x[0], [[0, v[0]]]),
    "random shape": lambda v, x: tf.random.uniform(v % 3),
    "unused result": lambda v, x: tf.function(lambda n: (tf.range(n), n + 1))(v[0])[1],
    "unused in a branch": lambda v, x: tf.cond(draw() > 1, lambda: (tf.range(v[0])[0], 1), lambda: (1, 2))[1],
    "only its shape": lambda v, x: tf.raw_ops.Shape(input=tf.cumsum(x, v[0] % 2)),
    "only its like": lambda v, x: tf.raw_ops.ZerosLike(x=tf.cumsum(x, v[0] % 2)),
}


def chain_trial(cause, steps, end, x, k):
    value = CAUSES[cause](x, k)
    for step in steps:
        value = STEPS[step](value, k)
    return ENDS[end](value, x)


def chain_trials(count, seed):
    chance = random.Random(seed)
    yield from ((function.__name__, function) for function in (rows_and_their_gradient, partition_and_stitch))
    chains = [(cause, [], end) for cause in CAUSES for end in ("range", "fill as it is", "transpose")]
    chains += [("random", [], end) for end in ENDS]
    chains += [("random", [step], end) for step in STEPS for end in ("range", "fill as it is")]
    chains += [
        (chance.choice([*CAUSES]), chance.sample([*STEPS], chance.randint(1, 3)), chance.choice([*ENDS]))
        for _ in range(count)
    ]
    for cause, steps, end in chains:
        yield " > ".join([cause, *steps, end]), partial(chain_trial, cause, steps, end)


def recorded(name, function, arguments, signature=None):
    compiled = tf.function(lambda x, k: function(x, k), signature, jit_compile=True, autograph=False)
    graph = compiled.get_concrete_function(*arguments).graph
    ends = [*(tensor.op.name for tensor in graph.outputs), *(op.name for op in graph.control_outputs)]
    needed = tf.compat.v1.graph_util.extract_sub_graph(graph.as_graph_def(), ends)
    try:
        compiled.experimental_get_compiler_ir(*arguments)()
        error = None
    except (tf.errors.OpError, ValueError) as problem:
        error = str(problem).strip().partition("\n")[0][:90]
    return {"name": name, "error": error, "graph": needed.SerializeToString().hex()}


def main(out=OUT, chains=300, seed=0):
    arguments = tf.ones([4, 6]), tf.constant(2)
    trials = [*(kernel_trials(arguments[0]) if int(seed) == 0 else ()), *chain_trials(int(chains), int(seed))]
    lines = [json.dumps(recorded(name, function, arguments)) for name, function in dict(trials).items()]
    Path(out).write_bytes(gzip.compress("\n".join(lines).encode(), mtime=0))


if __name__ == "__main__":
    main(*sys.argv[1:])
