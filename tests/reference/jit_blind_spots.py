"""Record what jit_compile does with direct calls, TensorFlow 1's control flow, and indices into computed sizes.

It needs tensorflow-cpu==2.22.0, and writes tests/corpus/graphdef/jit/blind_spots.jsonl.gz.
"""

import gzip
import json
from functools import partial
from pathlib import Path

import tensorflow as tf
from jit_trials import chain_trial, recorded
from tensorflow.python.framework.function import Defun

OUT = Path(__file__).parents[1] / "corpus/graphdef/jit/blind_spots.jsonl.gz"


def direct(name, function):
    """It is called by a node whose op is its name."""
    return Defun(tf.float32, tf.int32, func_name=name)(function)


summed = direct("summed", lambda x, axis: tf.reduce_sum(x, axis))
ranged = direct("ranged", lambda x, count: tf.range(count))
sliced = direct("sliced", lambda x, start: tf.slice(x, [start, 0], [1, 1]))
halved = direct("halved", lambda x, k: k // 2)
nested = direct("nested", lambda x, axis: summed(x, axis))


def switched(x, condition):
    low, high = tf.raw_ops.Switch(data=x, pred=condition)
    return tf.raw_ops.Merge(inputs=[low + 1, high * 2])[0]


def first_of_range(count):
    return tf.function(lambda n: tf.range(n), autograph=False)(count)[0]


PROGRAMS = {
    "direct: an axis": lambda x, k: summed(x, k - 1),
    "direct: a limit": lambda x, k: ranged(x, k),
    "direct: twice over": lambda x, k: nested(x, k - 1),
    "direct: in a call": lambda x, k: tf.function(lambda a, b: summed(a, b), autograph=False)(x, k - 1),
    "direct: a constant": lambda x, k: summed(x, 1),
    "direct: a size": lambda x, k: ranged(x, tf.size(x)),
    "direct: needed outside too": lambda x, k: (ranged(x, k), tf.zeros([k])),
    "direct: its result is needed": lambda x, k: tf.reduce_sum(x, halved(x, k)),
    "direct: a kernel that takes any value": lambda x, k: sliced(x, k),
    "old: a branch": lambda x, k: switched(x, k > 1),
    "old: a branch of constants": lambda x, k: x + switched(1.0, True),
    "old: a frame": lambda x, k: tf.raw_ops.Exit(data=tf.raw_ops.Enter(data=x, frame_name="frame")),
    "index: an argument's range": lambda x, k: first_of_range(k - 2),
    "index: a column": lambda x, k: (tf.ones([3, k - 2]) + 1)[:, 0],
    "index: a fixed axis": lambda x, k: tf.ones([3, k - 2])[0],
    "index: a range of it": lambda x, k: tf.range(k - 2)[:1],
    "index: gathered": lambda x, k: tf.gather(tf.range(k - 2), 0),
}
EMPTY_RANGES = [
    ("width of where", ["nothing of it", "argmax of one"]),
    ("width of where", ["square", "argmin"]),
    ("size of unique places", ["times zero"]),
    ("size of a constant where", ["round"]),
]


def main():
    arguments = tf.ones([4, 6]), tf.constant(2)
    programs = dict(PROGRAMS)
    for cause, steps in EMPTY_RANGES:
        programs[f"index: {' > '.join([cause, *steps])}"] = partial(chain_trial, cause, steps, "unused in a branch")
    cases = [recorded(name, function, arguments) for name, function in programs.items()]
    OUT.write_bytes(gzip.compress("\n".join(map(json.dumps, cases)).encode(), mtime=0))


if __name__ == "__main__":
    main()
