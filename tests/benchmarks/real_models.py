"""Training steps as TensorFlow and JAX write them. Under the peer's Python: python real_models.py MODEL FOLDER"""

import sys
from pathlib import Path


def densenet(folder):
    """DenseNet-201 with Adam: 50,000 nodes, in which nearly every layer has shapes of its own."""
    import keras
    import tensorflow as tf

    model = keras.applications.DenseNet201(weights=None, input_shape=(64, 64, 3), classes=10)
    weights = model.trainable_variables
    optimizer = keras.optimizers.Adam()
    optimizer.build(weights)

    @tf.function
    def step(images, labels):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((model(images, training=True) - labels) ** 2)
        optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
        return loss

    traced = step.get_concrete_function(tf.TensorSpec([2, 64, 64, 3]), tf.TensorSpec([2, 10]))
    convert = tf.mlir.experimental.convert_function
    (folder / "step.pb").write_bytes(traced.graph.as_graph_def(add_shapes=True).SerializeToString())
    (folder / "imported.mlir").write_text(convert(traced, pass_pipeline=""))
    (folder / "with_locations.mlir").write_text(convert(traced, pass_pipeline="", show_debug_info=True))
    (folder / "optimized.mlir").write_text(convert(traced, show_debug_info=True))


def transformer(folder):
    """Sixty layers of twelve widths with RMSProp, before and after XLA's passes for a CPU."""
    import jax
    import jax.numpy as jnp

    def layer(own, x):
        normal = (x - x.mean(-1, keepdims=True)) / jnp.sqrt(x.var(-1, keepdims=True) + 1e-5) * own["scale"]
        query, key, value = (jnp.einsum("btd,dhk->bthk", normal, own[name]) for name in ("query", "key", "value"))
        attention = jax.nn.softmax(jnp.einsum("bthk,bshk->bhts", query, key))
        x += jnp.einsum("bthk,hkd->btd", jnp.einsum("bhts,bshk->bthk", attention, value), own["out"])
        return x + jax.nn.gelu(x @ own["up"]) @ own["down"]

    def loss(weights, x):
        for number, own in enumerate(weights):
            with jax.named_scope(f"layer{number}"):
                x = layer(own, x)
        return (x * x).mean()

    def step(weights, squares, x):
        slopes = jax.grad(loss)(weights, x)
        squares = jax.tree.map(lambda square, slope: 0.9 * square + 0.1 * slope * slope, squares, slopes)
        return jax.tree.map(lambda w, s, slope: w - slope / (jnp.sqrt(s) + 1e-8), weights, squares, slopes), squares

    def shapes(number):
        head = (32, 4, 8 + number // 10)
        width = 64 + 16 * (number // 5)
        attention = {"scale": (32,), "query": head, "key": head, "value": (32, 4, 8), "out": (4, 8, 32)}
        return attention | {"up": (32, width), "down": (width, 32)}

    weights = [{name: jnp.zeros(shape) for name, shape in shapes(number).items()} for number in range(60)]
    lowered = jax.jit(step).lower(weights, weights, jnp.zeros((2, 16, 32)))
    (folder / "lowered.hlo").write_text(lowered.as_text("hlo", debug_info=True))
    (folder / "compiled.hlo").write_text(lowered.compile().as_text())


if __name__ == "__main__":
    {model.__name__: model for model in (densenet, transformer)}[sys.argv[1]](Path(sys.argv[2]))
