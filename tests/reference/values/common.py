"""What the two recorders share: the edges of each dtype, and a way to outlive a crash."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import ml_dtypes
import numpy as np

from tests.recorded_values import dtype

FLOATS = ["float16", "bfloat16", "float32", "float64"]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
COMPLEX = ["complex64", "complex128"]
WILD_COMPLEX = [complex(np.inf, 1), complex(0, np.nan), complex(1, -np.inf), 1e30 + 1e30j, 0, 1, -1, 1j]


def edges(name):
    if name == "string":
        return np.array(["", "a", "b", "é\n"], object)
    if name == "bool":
        return np.array([False, True])
    if name in COMPLEX:
        return np.array([0.5, -3, 1.5j, -2.5 + 0.5j, 3 - 4j, 0.001 - 0.002j, 2], name)
    if "float" in name:
        limits = ml_dtypes.finfo(dtype(name))
        plain = [0.0, -0.0, 0.1, 0.5, 1, -1, -1.5, 2.5, 3, -7, 100, np.inf, -np.inf, np.nan]
        return np.array([*plain, limits.max, limits.min], dtype(name))
    limits = ml_dtypes.iinfo(dtype(name))
    numbers = {0, 1, 2, 3, 7, -1, -2, -7, limits.bits - 1, limits.bits, limits.max - 1, limits.max, limits.min}
    return np.array(sorted(n for n in numbers if limits.min <= n <= limits.max), dtype(name))


def tiny(name):
    """Subnormal numbers, and those that make them."""
    limits = ml_dtypes.finfo(dtype(name))
    return np.array(
        [limits.smallest_subnormal, -limits.smallest_normal / 2, limits.smallest_normal, 0, -0.25, 1e4], dtype(name)
    )


def pairs(left, right):
    """Each of the first with each of the second."""
    return np.repeat(left, len(right)), np.tile(right, len(left))


def counting(name, *shape):
    """Small numbers in no order, on which arithmetic is exact."""
    numbers = (np.arange(np.prod(shape, dtype=int)) * 5 + 3) % 7
    if name == "string":
        return numbers.astype(str).astype(object).reshape(shape)
    if name in COMPLEX:
        numbers = numbers + 1j * (numbers % 3)
    return (numbers % 2 if name == "bool" else numbers).astype(dtype(name)).reshape(shape)


def in_a_child(function, cases):
    """The function's answer for each case, or None where it brings its process down."""
    pool = None
    for case in cases:
        pool = pool or ProcessPoolExecutor(1, multiprocessing.get_context("fork"))
        try:
            yield pool.submit(function, case).result()
        except BrokenProcessPool:
            pool = None
            yield None
