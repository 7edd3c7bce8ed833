"""Record sharded programs and callbacks, as JAX prints and computes them: make_sharded.py tests/corpus/sharded

Run it with each release of JAX to cover. It records each program under Shardy and under GSPMD, where the release can.
"""

import gzip
import json
import os
import re
import sys
from functools import partial
from pathlib import Path

os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=8"

import jax
import numpy as np
from jax import lax
from jax import numpy as jnp
from jax.experimental import io_callback
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

DEVICES = np.array(jax.devices())
LINE = Mesh(DEVICES[:4], ("d",))
GRID = Mesh(DEVICES.reshape(2, 4), ("a", "b"))
CUBE = Mesh(DEVICES.reshape(2, 2, 2), ("a", "b", "c"))
RING = [(k, (k + 1) % 4) for k in range(4)]
IS_NEW = hasattr(jax, "shard_map")


def mapped(function, mesh, ins, outs, manual=None):
    manual = set(manual or mesh.axis_names)
    if IS_NEW:
        mesh = None if manual == {"b"} else mesh  # a nested one takes the mesh around it
        return jax.shard_map(function, mesh=mesh, in_specs=ins, out_specs=outs, axis_names=manual, check_vma=False)
    from jax.experimental.shard_map import shard_map

    return shard_map(function, mesh, ins, outs, check_rep=False, auto=frozenset(mesh.axis_names) - manual)


def on_grid(*axes):
    return NamedSharding(GRID, P(*axes))


def programs():
    """Yield each one's name, its compiled function, and the shapes of its arguments."""

    def product(x, y):
        return lax.psum(x @ y, "b"), x + lax.axis_index("a")

    def shifted(x):
        return lax.ppermute(x, "b", RING) + lax.axis_index(("b", "a"))

    def gathered(x):
        return lax.all_gather(x, ("c", "a"), axis=1, tiled=True)

    def scattered(x):
        scatter = partial(lax.psum_scatter, axis_name="b", scatter_dimension=1, tiled=True)
        return mapped(scatter, GRID, P("b"), P(None, "b"))(x + 1).sum(0)

    def exchanged(x):
        return lax.all_to_all(x, "b", 1, 0, tiled=True)

    def partly(x):
        return x * lax.psum(x, "a").sum(1, keepdims=True)

    def nested(x):
        inner = mapped(lambda y: y + lax.psum(y, "b"), GRID, P(None, "b"), P(None, "b"), "b")
        return inner(x * 2) - lax.pmax(x, "a")

    def automatic(x, w):
        return lax.with_sharding_constraint(jnp.tanh(x @ w / 50), on_grid("b")), (x * x).sum()

    def scanned(x):
        step = mapped(lambda y: y + lax.ppermute(y, "d", RING), LINE, P("d"), P("d"))
        return lax.scan(lambda y, _: (step(y), y.sum()), x, length=3)

    def loss(w, x):
        return lax.pmean(((x @ w) ** 2).sum(), "d")

    def branching(x):
        return lax.cond(lax.psum(x.sum(), "d") > 0, lambda y: lax.pmin(y, "d"), lambda y: lax.pmax(y, "d"), x)

    def printing(x):
        jax.debug.print("{}", x)
        return lax.psum(x, "d")

    def chatty(x):
        jax.debug.print("first {}", x, ordered=True)
        y = lax.cond(x[0] < 99, lambda v: (jax.debug.print("then", ordered=True), v + 1)[1], lambda v: v - 1, x)
        jax.debug.print("any time {}", y)
        io_callback(lambda _: None, None, y, ordered=True)
        return y

    jit = jax.jit
    yield "product", jit(mapped(product, GRID, (P("a", "b"), P("b")), (P("a"), P("a", "b")))), (4, 8), (8, 3)
    yield "shifted", jit(mapped(shifted, GRID, P(("b", "a")), P(("a", "b")))), (16, 2)
    yield "gathered", jit(mapped(gathered, CUBE, P("c", "a"), P("c", "b"))), (4, 4)
    yield "scattered", jit(scattered), (8, 4)
    yield "exchanged", jit(mapped(exchanged, GRID, P("b", "a"), P("a", "b"))), (8, 8)
    yield "partly", jit(mapped(partly, GRID, P("a"), P("a"), "a"), in_shardings=on_grid("a", "b")), (4, 8)
    yield "nested", jit(mapped(nested, GRID, P("a"), P("a"), "a")), (4, 8)
    shardings = {"in_shardings": (on_grid("a"), on_grid(None, "b")), "out_shardings": (on_grid(("b", "a")), on_grid())}
    yield "automatic", jit(automatic, **shardings), (8, 4), (4, 8)
    yield "scanned", jit(scanned), (8,)
    yield "gradient", jit(jax.grad(mapped(loss, LINE, (P(), P("d")), P()))), (3, 2), (8, 3)
    yield "indices", jit(mapped(lambda: lax.axis_index("d")[None], LINE, (), P("d")))
    yield "branching", jit(mapped(branching, LINE, P("d"), P("d"))), (8,)
    yield "printing", jit(mapped(printing, LINE, P("d"), P())), (8,)
    yield "pmap", jax.pmap(lambda x: lax.psum(x, "i", axis_index_groups=[[0, 2], [1, 3]]) + x, "i"), (4, 3)
    yield "chatty", jit(chatty), (3,)


def record(function, *shapes):
    inputs = [np.random.default_rng(k).integers(-9, 9, shape).astype(np.float32) for k, shape in enumerate(shapes)]
    lowered = function.lower(*inputs)
    compiled = lowered.compile()
    results = jax.tree.leaves(function(*inputs))
    texts = {
        "stablehlo": lowered.as_text(),
        "generic": lowered.compiler_ir("stablehlo").operation.get_asm(print_generic_op_form=True),
        "hlo": lowered.as_text("hlo"),
        "compiled": re.sub(r'"/[^"\n]*/([^/"\n]+\.py)"', r'"\1"', compiled.as_text()),
    }
    is_partitioned = "num_partitions" in texts["compiled"]
    shardings = [str(result.sharding._to_xla_hlo_sharding(result.ndim)) for result in results if is_partitioned]
    return texts | {
        "inputs": [array.tolist() for array in inputs],
        "results": [np.asarray(result).tolist() for result in results],
        "result_sharding": "{" + ", ".join(shardings) + "}" if shardings else None,
    }


recorded = {}
for partitioner in ("shardy", "gspmd") if IS_NEW else ("gspmd",):
    jax.config.update("jax_use_shardy_partitioner", partitioner == "shardy")
    recorded |= {f"{name}.{partitioner}": record(*rest) for name, *rest in programs()}
path = Path(f"{sys.argv[1]}.{jax.__version__}.json.gz")
path.write_bytes(gzip.compress(json.dumps(recorded).encode(), mtime=0))
