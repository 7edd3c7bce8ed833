"""Record programs as JAX prints and computes them: make_jax_programs.py tests/corpus/jax_programs.RELEASE.json.gz

Run it with each release of JAX to cover. For each program it keeps the inputs, the results, the StableHLO, the HLO
and the compiled HLO.
"""

import gzip
import json
import os
import re
import sys
from functools import partial
from pathlib import Path

os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=4"

import jax
import numpy as np
from jax import lax, random
from jax import numpy as jnp
from jax.scipy import linalg, special
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P

PROGRAMS = {}
CHANCE = np.random.default_rng(0)
LINE = Mesh(np.array(jax.devices()), ("i",))
GRID = Mesh(np.array(jax.devices()).reshape(2, 2), ("x", "y"))


def floats(*sizes):
    return CHANCE.normal(size=sizes).round(2).astype(np.float32)


def integers(*sizes):
    return CHANCE.integers(0, 9, sizes).astype(np.int32)


def program(*inputs):
    return lambda function: PROGRAMS.setdefault(function.__name__, (function, inputs))


def sharded(function, mesh, in_specs, out_specs):
    if hasattr(jax, "shard_map"):
        return jax.shard_map(function, mesh=mesh, in_specs=in_specs, out_specs=out_specs, check_vma=False)
    from jax.experimental.shard_map import shard_map

    return shard_map(function, mesh, in_specs, out_specs, check_rep=False)


def positive_definite(a):
    return a @ a.T + jnp.eye(len(a))


# Control flow.


@program(floats(4))
def newton(a):
    def is_far(x):
        return jnp.abs(x * x - jnp.abs(a)).max() > 1e-4

    return lax.while_loop(is_far, lambda x: (x + jnp.abs(a) / x) / 2, jnp.ones(4))


@program(integers(5), integers(5))
def batched_gcd(a, b):
    return jnp.gcd(a * 6, b * 4), jax.vmap(lambda n: lax.fori_loop(0, n, lambda k, total: total + k * k, 0))(a)


@program(integers(6), floats(3))
def interpreter(codes, x):
    def step(value, code):
        value = lax.switch(code % 3, [jnp.tanh, lambda v: v[::-1] + 1, lambda v: v * v.sum()], value)
        return value, value.min()

    return lax.scan(step, x, codes, reverse=True, unroll=2)


@program(floats(7), floats(7))
def recurrence(a, b):
    _, states = lax.associative_scan(lambda p, q: (p[0] * q[0], q[0] * p[1] + q[1]), (a, b))
    return states, lax.cummax(a), lax.cumlogsumexp(b, reverse=True), jnp.cumprod(a)


@program(floats(9), floats(4))
def lookup(table, x):
    edges = jnp.sort(table)
    return jnp.searchsorted(edges, x), jnp.interp(x, edges, edges**2), jnp.median(table)


# Gradients.


@program(floats(3, 4), floats(4), floats(4))
def layer_norm_adam(x, scale, moment):
    gradient = jax.grad(lambda s: jax.nn.softplus(jax.nn.standardize(x) * s).sum())(scale)
    moment = 0.9 * moment + 0.1 * gradient
    return scale - 0.01 * moment * lax.rsqrt(gradient**2 + 1e-8), moment


@program(floats(3))
def hessian(x):
    return jax.hessian(lambda v: special.logsumexp(v**3) + jnp.arctan2(v[0], v[1]) + jnp.linalg.norm(v))(x)


@program(floats(1, 2, 7), floats(4, 1, 2))
def dilated_convolution(x, kernel):
    def loss(x, kernel):
        y = lax.conv_general_dilated(x, kernel, (2,), [(2, 1)], (2,), (2,), feature_group_count=2)
        pooled = lax.reduce_window(y, jnp.inf, lax.min, (1, 1, 3), (1, 1, 2), "SAME")
        return (lax.reduce_window(pooled, 0.0, lax.add, (1, 2, 1), (1, 1, 1), "VALID") ** 2).sum()

    return jax.grad(loss, (0, 1))(x, kernel)


@program(floats(5, 4), floats(4, 6))
def expert_routing(x, gates):
    def loss(gates):
        weights, experts = lax.top_k(jax.nn.softmax(x @ gates), 2)
        return (weights * experts).sum(), jnp.bincount(experts.ravel(), length=6)

    return jax.grad(loss, has_aux=True)(gates), lax.approx_min_k(x, 2)


@program(floats(6, 2), integers(6))
def segments(x, ids):
    marked = jnp.ones((5, 2)).at[ids].multiply(x, mode="drop").at[1:3, 0].set(7)
    taken = jnp.take_along_axis(x, ids[:, None] % 2, 1)
    return marked, taken, jax.ops.segment_max(x, ids % 2, 2), jnp.unique(ids, size=4), x.at[ids].get(mode="clip")


# Linear algebra and signals.


@program(floats(4, 4), floats(4))
def gaussian_process(a, y):
    def loss(a):
        factor = jnp.linalg.cholesky(positive_definite(a))
        return y @ linalg.cho_solve((factor, True), y) + jnp.log(jnp.diag(factor)).sum()

    return jax.value_and_grad(loss)(a)


@program(floats(2, 3, 3), floats(2, 3, 2))
def linear_systems(a, b):
    unit = lax.linalg.triangular_solve(a, b.mT, left_side=False, transpose_a=True, unit_diagonal=True)
    return jnp.linalg.solve(a, b), jnp.linalg.slogdet(a), jnp.linalg.inv(a[0]), unit


@program(floats(4, 3))
def decompositions(a):
    values, vectors = jnp.linalg.eigh(positive_definite(a))
    return jnp.linalg.qr(a), (vectors * jnp.sqrt(values)) @ vectors.T, jnp.linalg.pinv(a), jnp.linalg.norm(a, 2)


@program(floats(3, 8))
def spectra(x):
    spectrum = jnp.fft.rfft(x)
    shifted = jnp.fft.ifft2(jnp.fft.fft2(x) * jnp.exp(1j * x))
    return (
        jnp.fft.irfft(spectrum * spectrum.conj()),
        jnp.angle(shifted),
        jnp.abs(shifted),
        jnp.fft.irfftn(spectrum, (3, 7)),
    )


@program(floats(6))
def gamma_functions(x):
    a = jnp.abs(x) + 0.5
    return (
        special.gammaln(x),
        special.digamma(x),
        special.polygamma(2, a),
        special.zeta(a + 1, a),
        special.gammainc(a, 2.0),
    )


@program(floats(6))
def error_functions(x):
    p = jax.nn.sigmoid(x)
    inverses = jnp.arcsin(p), jnp.arccos(p), jnp.arctan(x), jnp.arcsinh(x), jnp.arccosh(1 + p), jnp.arctanh(p)
    return (
        special.erfc(x),
        special.erfinv(p),
        special.i0e(x),
        special.i1e(x),
        jnp.sinh(x),
        jnp.cosh(x),
        jnp.tan(x),
        inverses,
    )


# Random numbers.


@program(integers(), floats(3, 4))
def dropout_and_noise(seed, x):
    first, second = random.split(random.fold_in(random.key(seed), 3))
    return jnp.where(random.bernoulli(first, 0.7, x.shape), x, 0) + random.normal(second, x.shape)


@program(integers(), floats(2, 5))
def sampling(seed, logits):
    key = random.key(seed)
    return random.categorical(key, logits), random.permutation(key, 6), random.randint(key, (3,), -5, 50)


@program(integers())
def hardware_bits(seed):
    key = random.key(seed, impl="rbg")
    threefry = lax.rng_bit_generator(random.key_data(key), (3, 2), algorithm=lax.RandomAlgorithm.RNG_THREE_FRY)
    return random.uniform(key, (5,)), random.bits(key, (2, 3), jnp.uint8), threefry


# Element types.


@program(floats(3, 4), floats(4, 2))
def mixed_precision(x, w):
    product = jnp.dot(x.astype(jnp.bfloat16), w.astype(jnp.bfloat16), preferred_element_type=jnp.float32)
    narrow = x.astype(jnp.float8_e4m3fn).astype(jnp.float16) * jnp.array([1, 0.5, -2, 3], jnp.float16)
    return product, narrow, lax.reduce_precision(x * 100, 4, 3), jnp.nextafter(x, 0) - x


@program(floats(3, 4), floats(4, 2))
def quantized(x, w):
    def to_bytes(a):
        return jnp.clip(jnp.rint(a * 40), -127, 127).astype(jnp.int8)

    nibbles = jnp.clip(x * 3, -8, 7).astype(jnp.int4).astype(jnp.int16)
    return jnp.dot(to_bytes(x), to_bytes(w), preferred_element_type=jnp.int32), nibbles, jnp.packbits(x > 0)


@program(floats(5))
def hashing(x):
    bits = lax.bitcast_convert_type(x, jnp.uint32)
    mixed = (bits ^ (bits >> 15)) * jnp.uint32(0x85EBCA6B)
    return lax.population_count(mixed), lax.clz(mixed), lax.bitcast_convert_type(mixed, jnp.uint8), jnp.frexp(x)


@program(floats(4), integers(4))
def complex_and_empty(x, n):
    z = lax.complex(x, x[::-1]) * jnp.array([1 + 2j, -1j, 0.5, 3])
    empty = jnp.concatenate([x[:0], x[4:]])
    return (
        jnp.sqrt(z),
        jnp.log(z) ** 2,
        empty.sum(),
        jnp.lexsort((x, n % 2)),
        jnp.any((n > 3) ^ np.array([True, False] * 2)),
    )


# Ordered effects.


@program(floats(3))
def logged_branches(x):
    def loud(v):
        jax.debug.callback(lambda _: None, v.sum(), ordered=True)
        return -v

    jax.debug.callback(lambda _: None, x, ordered=True)
    return lax.cond(x[0] > 0, loud, jnp.abs, x)


@program(floats(4, 2))
def logged_scan(xs):
    def step(total, x):
        jax.experimental.io_callback(lambda _: None, None, total, ordered=True)
        jax.debug.callback(lambda _: None, x)
        return total + x, total

    return lax.scan(step, xs[0], xs)


# Several devices.


@program(floats(3, 2), floats(8, 3))
def data_parallel(w, x):
    def step(w, x):
        gradient = lax.pmean(jax.grad(lambda w: jnp.tanh(x @ w).sum())(w), "i")
        return lax.cond(jnp.isfinite(gradient).all(), lambda: w - gradient / lax.pmax(x.max(), "i"), lambda: w)

    return sharded(step, LINE, (P(), P("i")), P())(w, x)


@program(floats(4, 4), floats(4, 4))
def grid_product(a, b):
    def block(a, b):
        return lax.psum_scatter(a @ lax.all_gather(b, "x", axis=1, tiled=True), "y", scatter_dimension=1, tiled=True)

    return sharded(block, GRID, (P("x", "y"), P("y", "x")), P("x", "y"))(a, b) + 1


@program(floats(4, 2, 2), floats(3, 2))
def pipeline(weights, batches):
    def stage(w, batches):
        def tick(held, batch):
            held = jnp.where(lax.axis_index("i") == 0, batch, held)
            return lax.ppermute(jnp.tanh(held @ w[0]), "i", [(0, 1), (1, 2), (2, 3), (3, 0)]), held

        return lax.scan(tick, jnp.zeros(2), batches)[1]

    return jax.grad(lambda w: sharded(stage, LINE, (P("i"), P()), P("i"))(w, batches).sum())(weights)


@program(floats(8))
def until_converged(x):
    def shrink(x):
        return lax.while_loop(lambda v: lax.psum((v * v).sum(), "i") > 0.1, lambda v: v / 2 - lax.pmin(v, "i") / 8, x)

    return sharded(shrink, LINE, P("i"), P("i"))(x)


@program(floats(8, 4))
def row_by_row(x):
    def block(x):
        exchange = partial(lax.all_to_all, axis_name="y", split_axis=0, concat_axis=0, tiled=True)
        return lax.cond(lax.psum(x.sum(), "y") > 0, exchange, jnp.negative, x)

    return sharded(block, GRID, P(("x", "y")), P(("x", "y")))(x)


def listed(array):
    array = np.asarray(array)
    return np.stack([array.real, array.imag], -1).tolist() if array.dtype.kind == "c" else array.tolist()


def without_places(text):
    """Of the metadata only the names of conditionals and loops stay."""
    text = re.sub(r"^FileNames\n.*?^StackFrames\n.*?\n\n", "", text, flags=re.MULTILINE | re.DOTALL)
    text = re.sub(r' (source_file="[^"]*"|(source_line|stack_frame_id)=\d+)', "", text)
    return re.sub(r', metadata=\{(?!op_name="[^"]*/(cond|while)")(?:"(?:\\.|[^"\\])*"|[^"}])*\}', "", text)


def texts_of(lowered):
    texts = {"stablehlo": lowered.as_text(), "hlo": lowered.as_text("hlo"), "compiled": lowered.compile().as_text()}
    return {form: without_places(text) for form, text in texts.items()}


def recorded(function, inputs):
    jitted = jax.jit(function, keep_unused=True)
    results = jax.tree.leaves(jitted(*inputs))
    return {"inputs": [*map(listed, inputs)], "results": [*map(listed, results)], **texts_of(jitted.lower(*inputs))}


if __name__ == "__main__":
    records = {name: recorded(*entry) for name, entry in PROGRAMS.items()}
    Path(sys.argv[1]).write_bytes(gzip.compress(json.dumps(records).encode(), mtime=0))
