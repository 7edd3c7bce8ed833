"""The functions of the lesson on jit_compile. Run it with a Python that has tensorflow-cpu==2.22.0.

It remakes their graphs in tfcompkit/course/programs, and prints what each does without and with XLA.
"""

import gzip
from pathlib import Path
from tempfile import TemporaryDirectory

import tensorflow as tf

FOLDER = Path(__file__).parents[2] / "tfcompkit/course/programs"
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
with tf.device("CPU:1"):
    gain = tf.Variable(2.0, name="gain")


def logged_loss(x):
    loss = tf.reduce_mean(x * x)
    tf.print("loss:", loss)
    return loss


def growing_tokens(prompt):
    tokens = prompt
    for _ in tf.range(5):
        tf.autograph.experimental.set_loop_options(shape_invariants=[(tokens, tf.TensorShape([None]))])
        tokens = tf.concat([tokens, [tf.reduce_sum(tokens) % 7]], 0)
    return tokens


def growing_tokens_fixed(prompt):
    tokens = tf.pad(prompt, [[0, 5]])
    for i in tf.range(3, 8):
        tokens = tf.tensor_scatter_nd_update(tokens, [[i]], [tf.reduce_sum(tokens) % 7])
    return tokens


def root_gradient(x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        root = x
        while tf.abs(root * root - x) > 1e-4:
            root = (root + x / root) / 2
    return tape.gradient(root, x)


def distant_variable(x):
    return x * gain


def quiet_changes(x):
    kept = tf.nn.dropout(x, 0.5, seed=1)
    logs = tf.debugging.check_numerics(tf.math.log(kept), "log")
    return tf.TensorArray(tf.float32, size=0, dynamic_size=True).write(0, logs).stack()


EXAMPLES = {
    logged_loss: tf.ones([4]),
    growing_tokens: tf.constant([1, 2, 3]),
    growing_tokens_fixed: tf.constant([1, 2, 3]),
    root_gradient: tf.constant(2.0),
    distant_variable: tf.ones([4]),
    quiet_changes: -tf.ones([4]),
}


def outcome(function, argument):
    try:
        return function(argument).numpy()
    except tf.errors.OpError as problem:
        return type(problem).__name__


def stored(function, argument):
    """The file's form and content. Only a SavedModel says where its variables are."""
    compiled = tf.function(function, jit_compile=True)
    caller = tf.function(lambda x: compiled(x), autograph=False).get_concrete_function(argument)
    if not caller.variables:
        return "graphdef", caller.graph.as_graph_def().SerializeToString(deterministic=True)
    module = tf.Module()
    module.gain = gain
    options = tf.saved_model.SaveOptions(experimental_variable_policy="save_variable_devices")
    with TemporaryDirectory() as folder:
        tf.saved_model.save(module, folder, caller, options)
        return "saved_model", Path(folder, "saved_model.pb").read_bytes()


def main():
    for function, argument in EXAMPLES.items():
        form, content = stored(function, argument)
        (FOLDER / f"{function.__name__}.{form}.pb.gz").write_bytes(gzip.compress(content, mtime=0))
        print(function.__name__, *(outcome(tf.function(function, jit_compile=on), argument) for on in (False, True)))


if __name__ == "__main__":
    main()
