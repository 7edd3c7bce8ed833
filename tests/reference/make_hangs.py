"""Record sharded programs with control flow around their collectives: python -m tests.reference.make_hangs OUT.json.gz

They are lowered and compiled, but never run. Each is labelled by whether its devices always reach the same collectives.
"""

import gzip
import json
import sys
from pathlib import Path

import numpy as np

from tests.reference.make_jax_programs import GRID, LINE, P, jax, jnp, lax, sharded, texts_of

WEIGHTS = np.ones((3, 4, 4), np.float32)
BATCH = np.ones((8, 4), np.float32)
STEP = np.int32(3)


def loss(weights, x):
    return (lax.scan(lambda h, w: (jnp.tanh(h @ w), None), x, weights)[0] ** 2).mean()


def descend(weights, x):
    return weights - jax.grad(loss)(weights, x)


def guarded_step(weights, x, step):
    gradient = jax.grad(loss)(weights, x)
    norm = jnp.linalg.norm(gradient)
    weights = lax.cond(jnp.isfinite(norm), lambda: weights - gradient / norm + x.T @ x, lambda: weights)
    return weights, lax.cond(step % 10 == 0, lambda: loss(weights, x), lambda: 0.0)


def loss_if(condition):
    return lambda w, x, n: lax.cond(condition(w, x, n), lambda: loss(w, x), lambda: 0.0)


def total(x):
    return lax.psum(x, "i")


def row_total(x):
    return lax.psum(x, "y")


def sum_if(condition, x, reduce=total):
    return lax.cond(condition, reduce, lambda v: v, x)


TRAINING_STEPS = {
    "guarded_step": guarded_step,
    "line_search": lambda w, x, n: lax.while_loop(lambda v: loss(v, x) > 0.1, lambda v: descend(v, x), w),
    "accumulate": lambda w, x, n: lax.fori_loop(0, n, lambda i, v: sum_if(x[i, 0] > 0, v, lambda v: descend(v, x)), w),
    "by_elements": loss_if(lambda w, x, n: w[0, 3, 1] + jnp.sort(x, 0)[5, 1] + jnp.argmax(x) > 0),
    "by_chance": loss_if(lambda w, x, n: jax.random.bernoulli(jax.random.key(n))),
}
SOUND = {
    "by_step": lambda x, n: sum_if(n % 4 == 0, x),
    "by_maximum": lambda x, n: sum_if(lax.pmax(x.max(), "i") > 0, x),
    "by_gathered": lambda x, n: sum_if(lax.all_gather(x, "i")[n, 0, 0] > 0, x),
    "local_branch": lambda x, n: total(lax.cond(x.sum() > 0, jnp.sin, jnp.cos, x)),
    "never_taken": lambda x, n: sum_if(jnp.abs(x[0, 0]) < -1, x),
    "given_trips": lambda x, n: lax.fori_loop(0, n, lambda _, v: total(v), x),
    "grid_by_row_total": lambda x, n: sum_if(row_total(x.sum()) > 0, x, row_total),
    "grid_rows_in_turn": lambda x, n: lax.fori_loop(
        0, n, lambda t, v: sum_if(lax.axis_index("x") == t % 2, v, row_total), x
    ),
}
UNSOUND = {
    "by_own_sum": lambda x, n: sum_if(x.sum() > 0, x),
    "skips_nan": lambda x, n: sum_if(~jnp.isnan(x).any(), x),
    "by_one_number": lambda x, n: sum_if(x[0, 0] == 1234, x),
    "nested": lambda x, n: sum_if(n == 7, x, lambda v: sum_if(v[0, 0] > 0, v)),
    "by_device": lambda x, n: sum_if(lax.axis_index("i") == 0, x),
    "own_convergence": lambda x, n: lax.while_loop(lambda v: v.sum() > 1, lambda v: v / 2 - total(v) / 100, x),
    "trips_by_device": lambda x, n: lax.fori_loop(0, n + lax.axis_index("i"), lambda _, v: total(v), x),
    "late_trip": lambda x, n: lax.fori_loop(0, n, lambda i, v: sum_if((i > 20) & (v[0, 0] > 0), v), x),
    "grid_by_column_total": lambda x, n: sum_if(lax.psum(x.sum(), "x") > 0, x, row_total),
}


def records():
    shardings = [jax.NamedSharding(GRID, spec) for spec in (P(None, "x", "y"), P("x"), P())]
    for name, step in TRAINING_STEPS.items():
        yield name, {"is_sound": True, **texts_of(jax.jit(step, in_shardings=shardings).lower(WEIGHTS, BATCH, STEP))}
    for name, block in (SOUND | UNSOUND).items():
        mesh = GRID if name.startswith("grid") else LINE
        mapped = sharded(block, mesh, (P(mesh.axis_names), P()), P(mesh.axis_names))
        yield name, {"is_sound": name in SOUND, **texts_of(jax.jit(mapped).lower(BATCH, STEP))}


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(gzip.compress(json.dumps(dict(records())).encode(), mtime=0))
