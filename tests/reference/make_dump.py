"""Dump a sharded training step, pass by pass, as JAX compiles it for four CPU devices.

python make_dump.py FOLDER --xla_dump_hlo_as_text --xla_dump_hlo_as_proto --xla_dump_hlo_snapshots
"""

import os
import sys

os.environ["XLA_FLAGS"] = (
    f"--xla_force_host_platform_device_count=4 --xla_dump_to={sys.argv[1]} --xla_dump_hlo_pass_re=.* "
    + " ".join(sys.argv[2:])
)
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

mesh = Mesh(np.array(jax.devices()).reshape(2, 2), ("data", "model"))


def layer(x, w):
    return jnp.tanh(x @ w), None


def loss(weights, x):
    y, _ = jax.lax.scan(layer, x, weights)
    return jnp.mean(y * y)


def shift(x):
    return jax.lax.ppermute(x, "data", [(0, 1), (1, 0)])


@jax.jit
def step(weights, x):
    x = jax.shard_map(shift, mesh=mesh, in_specs=P("data"), out_specs=P("data"))(x)
    value, gradient = jax.value_and_grad(loss)(weights, x)
    return weights - 0.1 * gradient, value


weights = jax.device_put(np.ones((3, 8, 8), "f"), NamedSharding(mesh, P(None, "data", "model")))
x = jax.device_put(np.ones((16, 8), "f"), NamedSharding(mesh, P("data")))
print(step(weights, x)[1], jnp.sin(jnp.ones(3)))
