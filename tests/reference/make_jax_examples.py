"""Write the course's StableHLO examples, with JAX: make_jax_examples.py tfcompkit/course/programs

Each is compiled from a text of its own, so that its locations are the lines that the lesson shows.
"""

import os
import re
import sys
from pathlib import Path

os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"

import jax
import numpy as np
from jax import lax
from jax.experimental import io_callback

HALVE = """\
def halve(x):
    jax.debug.print("start {}", x, ordered=True)
    def step(y):
        jax.debug.print("step {}", y, ordered=True)
        return y / 2
    y = lax.while_loop(lambda y: y > 2, step, x)
    jax.debug.print("done", ordered=True)
    return y
"""
CHECKPOINT = """\
def checkpoint(weights):
    jax.debug.print("saving", ordered=True)
    io_callback(save, None, weights, ordered=True)
    jax.debug.print("saved", ordered=True)
    return weights
"""
SWAP = """\
@jax.shard_map(mesh=mesh, in_specs=jax.P("d"), out_specs=jax.P("d"), check_vma=False)
def swap(x):
    token = lax.psend(x, "d", [(0, 1), (1, 0)])
    return lax.precv(token, jax.ShapeDtypeStruct(x.shape, x.dtype), "d", [(0, 1), (1, 0)])
"""
EXAMPLES = {
    "jax_prints": ("halve", HALVE, np.float32(8), "cpu"),
    "jax_prints_unordered": ("halve", HALVE.replace(", ordered=True", ""), np.float32(8), "cpu"),
    "jax_checkpoint": ("checkpoint", CHECKPOINT, np.ones(2, np.float32), "cpu"),
    "jax_swap": ("swap", SWAP, np.ones(2, np.float32), "cuda"),
}

jax.config.update("jax_traceback_in_locations_limit", 1)
for name, (function, source, argument, platform) in EXAMPLES.items():
    mesh = jax.sharding.Mesh(np.array(jax.devices()), ("d",))
    scope = {"jax": jax, "lax": lax, "io_callback": io_callback, "save": lambda _: None, "mesh": mesh}
    exec(compile(source, f"{function}.py", "exec"), scope)
    lowered = jax.jit(scope[function]).trace(argument).lower(lowering_platforms=(platform,))
    text = re.sub(r'"[^"\n]*/([^/"\n]+\.py)"', r'"\1"', lowered.as_text(debug_info=True))
    (Path(sys.argv[1]) / f"{name}.stablehlo.mlir").write_text(text)
