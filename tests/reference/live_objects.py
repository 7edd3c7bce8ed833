"""Load each kind of live object from a real TensorFlow. Run it from the project's root, with a Python that has
tensorflow-cpu==2.22.0: `python -m tests.reference.live_objects`."""

import inspect
import json
import tempfile
import zipfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

import tfcompkit as tk


@tf.function
def resize(x, size):
    return tf.reshape(x, tf.cast(size, tf.int32))


class Model(tf.Module):
    def __init__(self):
        self.scale = tf.Variable(2.0, name="scale")

    @tf.function(input_signature=[tf.TensorSpec([None], name="images"), tf.TensorSpec([2], tf.int64, name="size")])
    def serve(self, images, size):
        self.scale.assign_add(1.0)
        return resize(images * self.scale, size)


def saved(folder, model, *compile_arguments):
    if compile_arguments:
        model.compile(*compile_arguments)
    model.save(path := Path(folder, "model.keras"))
    return path


def refusal(path, **options):
    try:
        tk.load(path, **options)
    except tk.InputError as error:
        return error.message
    raise AssertionError(f"{path} was loaded")


def keras_files(folder):
    layers = keras.layers
    model = keras.Sequential([keras.Input((4, 4, 1)), layers.RandomRotation(0.1), layers.Flatten(), layers.Dense(3)])
    path = saved(folder, model)
    assert tk.load(path).find("ImageProjectiveTransformV3")
    assert "without compile" in refusal(path, signature="train_step")
    path = saved(folder, model, "adam", "sparse_categorical_crossentropy")
    for signature in (None, "predict", "training", "train_step"):
        program = tk.load(path, signature=signature)
        assert bool(program.find("ImageProjectiveTransformV3")) == (signature != "predict")
        assert bool(program.find("SparseSoftmaxCrossEntropyWithLogits")) == (signature in (None, "train_step"))
        assert not any(op.python_line for op in program.ops)
    assert "2x4x4x1" in tk.to_mlir(tk.load(path, np.ones((2, 4, 4, 1), "float32"), np.ones(2, "int32")))

    numbers = keras.Input((2,), name="numbers")
    words = keras.Input((1,), dtype="string", name="words")
    lookup = layers.StringLookup(output_mode="multi_hot")
    lookup.adapt(["ash", "elm"])
    joined = layers.Concatenate()(
        [layers.Lambda(keras.ops.square)(numbers * 2), keras.ops.cast(lookup(words), "float32")]
    )
    outputs = {"kind": layers.Dense(3)(joined), "size": layers.Dense(1)(joined)}
    losses = {"kind": keras.losses.SparseCategoricalCrossentropy(), "size": keras.losses.mean_squared_error}
    path = saved(folder, keras.Model({"numbers": numbers, "words": words}, outputs), "sgd", losses)
    assert tk.load(path, signature="train_step").find("LookupTableFindV2")


def beyond_safe_mode(folder):
    """Two harmless files, whose code Keras runs with `safe_mode=True`."""
    path = saved(folder, keras.Sequential([keras.Input((1,)), keras.layers.Lambda(keras.ops.square)]))
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    config = json.loads(members["config.json"])
    layer = config["config"]["layers"][1]["config"]
    layer["function"] |= {"module": "keras.tree", "config": "flatten", "registered_name": "flatten"}
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in (members | {"config.json": json.dumps(config)}).items():
            archive.writestr(name, data)
    assert keras.saving.load_model(path, safe_mode=True).layers[0].function is keras.tree.flatten
    assert "the function 'flatten' of keras.tree" in refusal(path)

    path = saved(folder, keras.Sequential([keras.Input((1,)), keras.layers.Lambda(lambda x: x + 1)]))
    keras.config.enable_unsafe_deserialization()
    assert keras.saving.load_model(path, safe_mode=True)(np.ones((1, 1))) == 2
    assert "bytecode" in refusal(path)


def keras_steps():
    batches = tf.data.Dataset.from_tensor_slices((tf.ones((8, 4)), tf.ones((8, 1)))).batch(4)
    for strategy in (tf.distribute.get_strategy(), tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])):
        for options in ({}, {"steps_per_execution": 2}, {"run_eagerly": True}):
            with strategy.scope():
                model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1, use_bias=False)])
                model.compile(keras.optimizers.SGD(momentum=0.9), "mse", **options)
            model.make_train_function()
            iterator = iter(strategy.experimental_distribute_dataset(batches))
            weights = model.get_weights()
            program = tk.load(model.train_function, iterator)
            assert len(program.find("MatMul")) == 2 * strategy.num_replicas_in_sync
            assert len(list(iterator)) == 2
            assert model.optimizer.iterations.numpy() == 0
            np.testing.assert_equal(model.get_weights(), weights)


def main():
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    model, line = Model(), inspect.getsourcelines(resize.python_function)[1] + 2
    concrete = model.serve.get_concrete_function()
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(model, folder, model.serve, tf.saved_model.SaveOptions(save_debug_info=True))
        programs = [tk.load(thing) for thing in (model.serve, concrete, concrete.graph, folder)]
    programs.append(tk.load(resize, tf.ones(4), tf.constant([2, 2], tf.int64)))
    for program in programs:
        assert [value.name for value in tk.consts(program).arguments] == ["size"]
        assert tk.consts(program).why("size").steps[-1].op.python_line == f"{__file__}:{line}"
    assert [value.name for value in tk.consts(tk.load(concrete.graph.as_graph_def())).arguments] == ["size"]
    assert tk.effects(programs[0]).edges[0].resource == "resource scale"
    assert tk.load(keras.Sequential([keras.Input((4,)), keras.layers.Dense(2)]), tf.ones((1, 4))).find("MatMul")
    keras_steps()
    with tempfile.TemporaryDirectory() as folder:
        keras_files(folder)
        beyond_safe_mode(folder)
    print("All load.")


if __name__ == "__main__":
    main()
