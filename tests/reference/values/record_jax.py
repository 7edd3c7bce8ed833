"""Records what JAX gives, for the opcodes and custom calls that its libraries of numerics lower to.

python -m tests.reference.values.record_jax      with JAX 0.12
"""

import itertools
import re
from functools import partial

import numpy as np

from tests import recorded_values
from tests.recorded_values import packed
from tests.reference.values.common import edges, pairs
from tests.reference.values.record_xla import callee, case, compiled, jax, mapping, shape_of

CHANCE = np.random.default_rng(0)
lax = jax.lax


def normal(name, *sizes):
    real, imaginary = CHANCE.normal(size=(2, *sizes)).round(2)
    return (real + 1j * imaginary if "complex" in name else real).astype(name)


def answered(found, op, results, tolerance):
    return found | {"op": op, "answers": [[*map(packed, jax.tree.leaves(results))]], "tolerance": tolerance}


def traced(op, function, *inputs, tolerance=0.0, is_compiled=False):
    """The program is JAX's own."""
    jitted = jax.jit(lambda *x: function(*x))
    lowered = jitted.lower(*inputs)
    text = lowered.compile().as_text() if is_compiled else lowered.as_text("hlo")
    assert op in text, op
    text = re.sub(r", metadata=\{.*?\}|^FileNames\n(.*\n)*?StackFrames\n(.+\n)*", "", text, flags=re.MULTILINE)
    found = {"program": re.sub(r"\bx_(\d)_\.\d+", r"x\1", text), "inputs": [*map(packed, inputs)]}
    return answered(found, op, jitted(*inputs), tolerance)


def called(target, function, *inputs, tolerance=0.0, **more):
    """For what JAX has in its StableHLO only."""
    more.setdefault("shape", shape_of(inputs[0]))
    found = case("custom-call", *inputs, custom_call_target=f'"{target}"', **more)
    return answered(found, target, function(*inputs), tolerance)


def written(found, tolerance=0.0):
    return found | {"answers": [compiled(found)], "tolerance": tolerance}


def without_signs(function):
    """The sign of an eigenvector is the library's choice."""
    return lambda a: jax.tree.map(abs, function(a))


def linear_algebra():
    for letter, name in zip("sdcz", ("float32", "float64", "complex64", "complex128")):
        tolerance = 200 * float(np.finfo(name).eps)
        square = normal(name, 2, 3, 3)
        definite = square @ square.conj().mT + np.eye(3, dtype=name)

        def lapack(routine, *arguments, letter=letter, tolerance=tolerance):
            return traced(f"lapack_{letter}{routine}_ffi", *arguments, tolerance=tolerance)

        for a in (definite, -definite):
            yield lapack("potrf", lax.linalg.cholesky, a)
        for left, lower, unit, transpose in CHANCE.integers(0, 2, (3, 4)).astype(bool).tolist():
            options = {"left_side": left, "lower": lower, "unit_diagonal": unit, "transpose_a": transpose}
            solve = partial(lax.linalg.triangular_solve, conjugate_a=transpose, **options)
            yield lapack("trsm", solve, definite[0], square[0])
        for lower in ("true", "false"):
            triangle = np.tril if lower == "true" else np.triu
            found = written(case("cholesky", definite, lower=lower), tolerance)
            yield answered(found, "cholesky", triangle(recorded_values.unpacked(found["answers"][0][0])), tolerance)
        yield lapack("heevd" if letter in "cz" else "syevd", without_signs(lax.linalg.eigh), definite)
        yield lapack("getrf", lax.linalg.lu, np.ones((3, 3), name))
        for a in (normal(name, 4, 2), normal(name, 2, 2, 3)):
            yield lapack("getrf", lax.linalg.lu, a)
            yield lapack("geqrf", partial(lax.linalg.qr, full_matrices=False), a)
            yield lapack("ungqr" if letter in "cz" else "orgqr", lax.linalg.qr, a)
            yield lapack("gesdd", without_signs(partial(lax.linalg.svd, full_matrices=False)), a)
            yield lapack("gesdd", partial(lax.linalg.svd, compute_uv=False), a)
    a, b = normal("complex64", 2, 2, 3, 3)
    truths = "true", "false"
    for left, lower, transpose in itertools.product(truths, truths, ("NO_TRANSPOSE", "TRANSPOSE", "ADJOINT")):
        yield written(case("triangular-solve", a, b, left_side=left, lower=lower, transpose_a=transpose), 1e-4)
    for name, kind in (("fftn", "complex64"), ("ifftn", "complex128"), ("rfftn", "float32"), ("irfftn", "complex64")):
        for axes in ([2], [0, 1, 2]):
            yield traced("fft", partial(getattr(jax.numpy.fft, name), axes=axes), normal(kind, 2, 3, 4), tolerance=1e-5)


def special_functions():
    for name in ("float32", "float64"):
        x = np.array([-np.inf, -3.5, -0.0, 0.25, 1, 7.3, np.inf, np.nan], name)
        for op in ("exp2", "log2"):
            yield traced(op, getattr(jax.numpy, op), x, tolerance=8 * float(np.finfo(name).eps))
    x = np.array([-np.inf, -30.5, -3, -1, -0.7, 0, 1e-9, 0.3, 0.999, 1, 2.5, 19, 21, 400, np.inf, np.nan])
    positive = x[(x > 0.1) & (x < 500)]
    for name in ("lgamma", "digamma"):
        yield traced(f"cpu_{name}_ffi", getattr(lax, name), x, tolerance=1e-9)
    yield called("chlo.digamma", lax.digamma, x[x != 0], tolerance=1e-9)  # at 0 it differs from JAX's own routine
    for name in ("lgamma", "erfc", "erf_inv", "bessel_i1e"):
        yield called(f"chlo.{name}", getattr(lax, name), x, tolerance=1e-9)
    yield called("chlo.zeta", lax.zeta, *pairs(np.array([0.5, 1, 2, 3, 4.5]), x[2:-2]), tolerance=1e-6)
    yield called("chlo.polygamma", lax.polygamma, *pairs(np.arange(4.0), positive), tolerance=1e-6)
    for name in ("float32", "bfloat16"):
        yield called("chlo.next_after", lax.nextafter, *pairs(*[x.astype(recorded_values.dtype(name))] * 2))
    yield written(mapping("fma", *normal("float32", 3, 9)), 1e-6)


def bits():
    for name, (exponent, mantissa) in itertools.product(("float16", "float32", "float64"), ((2, 0), (4, 3), (8, 7))):
        x = np.concatenate([edges(name), normal(name, 9), np.array([1.0625, 1.1875, 247, 248, 0.0155], name)])
        yield written(mapping("reduce-precision", x, exponent_bits=exponent, mantissa_bits=mantissa))
    for name in ("int8", "uint32", "int64"):
        yield written(mapping("mulhi", *pairs(edges(name), edges(name))))
    state = np.array([2**63 + 12345, 2**64 - 2], np.uint64)
    for algorithm in ("rng_three_fry", "rng_philox", "rng_default"):
        for shape in ("u32[]", "u32[3,5]", "u32[3,4,2]", "u64[3]", "u16[5]", "u8[2,3]"):
            yield written(case("rng-bit-generator", state, shape=f"(u64[2], {shape})", algorithm=algorithm))
    yield written(case("rng-bit-generator", state[[0, 1, 0]], shape="(u64[3], u32[9])", algorithm="rng_philox"))


def statistics():
    x, gradient = normal("float32", 2, 2, 3, 4)
    scale, offset, mean, variance = abs(normal("float32", 4, 3))
    options = {"epsilon": 0.001, "feature_index": 1}
    yield written(case("batch-norm-training", x, scale, offset, **options), 1e-5)
    yield written(case("batch-norm-inference", x, scale, offset, mean, variance, **options), 1e-5)
    yield written(case("batch-norm-grad", x, scale, mean, variance, gradient, **options), 1e-5)
    yield written(case("get-dimension-size", x, dimensions=[1]))
    tied = np.array([[1, np.nan, -0.0, 0, 1, -np.inf], [3, 3, 3, 2, 4, 3]], np.float32)
    yield traced("TopK", partial(lax.top_k, k=4), tied, is_compiled=True)
    greater = callee("f", "pred[] compare(p0, p1), direction=GT", "f32", "f32", "s32", "s32")
    options = {"callees": greater, "called_computations": "{f}", "backend_config": "{reduction_dim = 1 : i64}"}
    inputs = x, np.indices(x.shape, np.int32)[1], np.float32(-np.inf), np.int32(-1)
    yield called(
        "ApproxTopK", lambda x, *_: lax.approx_max_k(x, 2, 1), *inputs, shape="(f32[2,2,4], s32[2,2,4])", **options
    )


if __name__ == "__main__":
    recorded_values.write("jax", [*linear_algebra(), *special_functions(), *bits(), *statistics()])
