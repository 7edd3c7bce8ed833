"""Record what TensorFlow makes of tf.functions with device blocks inside calls, branches and loops.

Run it with TensorFlow's Python. It writes tests/corpus/lowerings.json.gz.
"""

import gzip
import json
from pathlib import Path

import tensorflow as tf
from tensorflow.python.eager import context

import tfcompkit as tk

cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
with tf.device("/cpu:1"):
    v = tf.Variable([1.0, 2.0], name="v")


@tf.function
def far(x):
    with tf.device("/cpu:1"):
        x = tf.exp(x)
    return tf.sin(x) * 2


@tf.function
def bump(x):
    v.assign_add(x)
    return x * v


def call(x):
    return tf.cos(far(tf.abs(x)))


def twice(x):
    return far(far(x))


def variable(x):
    return bump(bump(x)) + v


def loop(x):
    for _ in tf.range(3):
        with tf.device("/cpu:1"):
            x = tf.sin(x)
    return x


def branch(x):
    if x[0] > 0:
        with tf.device("/cpu:1"):
            x = tf.exp(x)
    return x


def branch_with_effects(x):
    if x[0] < 0:
        x = bump(x)
    else:
        v.assign_sub(x)
    return x + v


def nested(x):
    for i in tf.range(3):
        if i > 0:
            x = far(x)
        else:
            v.assign_add(x)
        for _ in tf.range(2):
            x = bump(x) / 9
    return x + v


def recorded(function):
    x = tf.constant([0.1, 0.2])
    v.assign([1.0, 2.0])
    context.enable_run_metadata()
    result = function(x)
    graphs = context.export_run_metadata().function_graphs[-1].partition_graphs
    context.disable_run_metadata()
    sends = sum(node.op in ("_Send", "_HostSend") for graph in graphs for node in graph.node)
    text = tk.to_mlir(tk.load(function, x)).replace(f"{Path(__file__).parent}/", "")
    return {"mlir": text, "result": result.numpy().tolist(), "sends": sends}


functions = call, twice, variable, loop, branch, branch_with_effects, nested
cases = {function.__name__: recorded(tf.function(function)) for function in functions}
path = Path(__file__).parents[1] / "corpus/lowerings.json.gz"
path.write_bytes(gzip.compress(json.dumps(cases).encode(), mtime=0))
