"""Record what a release of JAX prints for programs that between them use most ops, and what it computes for them.

Run it with that release's Python: `python make_stablehlo.py FILE.json.gz`.
"""

import gzip
import json
import re
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import jax
import numpy as np
from jax import lax
from jax import numpy as jnp

X = (np.arange(12, dtype=np.float32).reshape(3, 4) * 7 % 11 - 5) / 6


def arithmetic(x):
    unary = lax.cbrt, lax.ceil, lax.floor, lax.expm1, lax.logistic, lax.round, lax.tan, lax.sign, jnp.square, jnp.isinf
    return *(f(x) for f in unary), *(f(x + 2) for f in (lax.rsqrt, jnp.exp2, jnp.log2)), lax.atan2(x, x + 1), x % 0.3


def conveniences(x):
    near_zero = lax.acos, lax.asin, lax.asinh, lax.atan, lax.atanh, lax.cosh, lax.sinh, lax.erf, lax.erfc, lax.erf_inv
    positive = lax.acosh, lax.lgamma, lax.digamma, lax.bessel_i1e
    return *(f(x) for f in near_zero), *(f(x + 2) for f in positive), lax.nextafter(x + 2, x), *lax.top_k(x, 2)


def bits(x):
    whole = lax.bitcast_convert_type(x, jnp.uint32)
    small = (x * 6).astype(jnp.int8)
    return lax.clz(whole), lax.population_count(whole), ~small ^ 3, small.astype(bool), lax.reduce_precision(x, 5, 2)


def constants(x):
    table = np.linspace(-1, 1, 120, dtype=np.float32)
    odd = np.array([np.inf, -np.inf, 1e-30, -0.0], np.float32)
    halves = jnp.array([0.1, 3, -2, 1e4], jnp.bfloat16).astype(jnp.float32)
    return x.sum() * table, x * 0 + odd, np.arange(120) % 7 == 0, x * halves, x[:0], np.uint32(2**32 - 1)


def waves(x):
    z = lax.complex(x, -x) * np.array([1 + 2j, 3, -1j, 0.5], np.complex64)
    return jnp.conj(z).imag, abs(z), jnp.fft.fft(z).real, jnp.fft.irfft(jnp.fft.rfft(x))


def moves(x):
    padded = lax.pad(x, 1.0, [(1, -1, 1), (0, 2, 0)])
    start = x[0, 1].astype(int) + 1
    window = lax.dynamic_slice(x, (start, 0), (2, 2))
    return padded[::2, 1:5:3], x.T[::-1], x[:, :1] * x, lax.dynamic_update_slice(x, window, (0, start)), jnp.tril(x)


def lookups(x):
    places = jnp.argsort(x, 1)
    added = jax.vmap(lambda row, at: row.at[at[:2]].add(1))(x, places)
    return jnp.take_along_axis(x, places, 1), added, x.at[places[0] % 3].max(0.1), x.argmin(0), lax.cummax(x, 1)


def images(x):
    image = jnp.stack([x, x * x])[None]
    kernel = x.reshape(2, 1, 2, 3)

    def loss(image, kernel):
        wide = lax.conv_general_dilated(image, kernel, (1, 2), [(1, 2), (3, 1)], (2, 1), (1, 2), feature_group_count=2)
        return lax.reduce_window(wide, -jnp.inf, lax.max, (1, 1, 2, 2), (1, 1, 2, 1), "SAME").sum()

    return *jax.grad(loss, (0, 1))(image, kernel), jnp.einsum("ij,kj->ik", x, x, precision="highest")


def control(x):
    def step(total, row):
        total = lax.switch(row.argmax(), [lambda: total + x[0], lambda: row, lambda: jnp.ones(4)])
        return lax.cond(row[0] > 0, lambda: total * x[1], lambda: -total), row.max()

    doubled = lax.while_loop(lambda n: n < x.size * x.max(), lambda n: 2 * n, 1.0)
    return *lax.scan(step, x[2], x), doubled, jax.grad(jax.checkpoint(lambda x: jnp.sin(x).prod()))(x)


def noise(x):
    key = jax.random.PRNGKey(3)
    return x + jax.random.normal(key, x.shape), jax.random.randint(key, (3,), 0, 9), jax.nn.gelu(x, approximate=False)


def recorded(function):
    jitted = jax.jit(function)
    lowered = jitted.lower(X)
    module = lowered.compiler_ir("stablehlo").operation
    texts = {"located": module.get_asm(enable_debug_info=True), "generic": module.get_asm(print_generic_op_form=True)}
    if find_spec("jax.export"):
        texts["exported"] = import_module("jax.export").export(jitted)(X).mlir_module()
    return {
        "texts": {form: re.sub(r'"/[^"\n]*/([^/"\n]+\.py)"', r'"\1"', text) for form, text in texts.items()},
        "results": [np.asarray(array).tolist() for array in jitted(X)],
    }


if __name__ == "__main__":
    programs = arithmetic, conveniences, bits, constants, waves, moves, lookups, images, control, noise
    records = {"input": X.tolist(), "programs": {function.__name__: recorded(function) for function in programs}}
    Path(sys.argv[1]).write_bytes(gzip.compress(json.dumps(records).encode(), mtime=0))
