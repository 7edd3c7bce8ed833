"""Load each kind of live object from a real TensorFlow. Run it from the project's root, with a Python that has
tensorflow-cpu==2.22.0: `python -m tests.reference.live_objects`."""

import inspect
import tempfile

import keras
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


def main():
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
    print("All load.")


if __name__ == "__main__":
    main()
