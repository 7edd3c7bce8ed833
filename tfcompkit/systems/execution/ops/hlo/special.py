"""The special functions that have no opcode. They are custom calls, named as in CHLO or as in JAX's CPU library."""

import math
from collections.abc import Callable
from functools import partial
from statistics import NormalDist

import numpy as np

from tfcompkit.ir.hlo.inference import Site
from tfcompkit.ir.tensors import Array, is_float, widened
from tfcompkit.systems.execution.ops.elementwise import flushed
from tfcompkit.systems.execution.ops.hlo.arrays import Call, Function, Semantics
from tfcompkit.systems.execution.ops.hlo.literals import dtype
from tfcompkit.systems.execution.values import Unknown

BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730}
FAR = 20  # from here on, a series in those numbers is exact to double precision
LEAST_FOR_ZETA = -4


def _is_pole(x: float) -> bool:
    return x <= 0 and x == np.floor(x)


def _lgamma(x: float) -> float:
    return math.inf if _is_pole(x) or x > 1e305 else math.lgamma(x)


def _digamma(x: float) -> float:
    if _is_pole(x):
        return math.nan
    if x < 0:
        return _digamma(1 - x) - math.pi / math.tan(math.pi * math.remainder(x, 1))
    far = np.float64(x + FAR)
    series = np.log(far) - 0.5 / far - sum(number / (n * far**n) for n, number in BERNOULLI.items())
    return series - sum(1 / (x + k) for k in range(FAR))


def _zeta(s: float, q: float) -> float:
    """Hurwitz's: the first terms of its sum, and the rest by the formula of Euler and Maclaurin."""
    if not s > 1 or math.isnan(q) or (q <= 0 and s % 1):
        return math.inf if s == 1 else math.nan
    if _is_pole(q):
        return math.nan if s % 2 else math.inf
    if q < LEAST_FOR_ZETA:
        raise Unknown(f"which meets a number below {LEAST_FOR_ZETA}. There XLA's series is far from the true value")
    *near, far = q + np.arange(FAR + max(-q, 0))
    total = np.sum(np.array(near) ** -s) + far ** (1 - s) / (s - 1) + far**-s / 2
    for n, number in BERNOULLI.items():
        total += number / math.factorial(n) * np.prod(s + np.arange(n - 1)) * far ** (1 - s - n)
    return total


def _polygamma(n: float, x: float) -> float:
    if n < 0 or n % 1:
        return math.nan
    return (-1) ** (n + 1) * np.exp(_lgamma(n + 1)) * _zeta(n + 1, x) if n else _digamma(x)


def _erf_inv(x: float) -> float:
    if not abs(x) < 1:
        return x * math.inf if abs(x) == 1 else math.nan
    if abs(x) < 1e-5:  # 1 - x would lose its digits
        return x * math.sqrt(math.pi) / 2 * (1 + math.pi / 12 * x * x)
    return math.copysign(NormalDist().inv_cdf((1 - abs(x)) / 2) / math.sqrt(2), x)


def _bessel_i1e(x: float) -> float:
    """By its power series, or far from 0 by its asymptotic one."""
    size = abs(x)
    k = np.arange(1, 2 * FAR)
    if size < FAR:
        return x / 2 * math.exp(-size) * (1 + np.cumprod(x * x / (4 * k * (k + 1))).sum())
    series = 1 + np.cumprod(((2 * k - 1) ** 2 - 4) / (8 * k * size)).sum()
    return math.copysign(series / math.sqrt(2 * math.pi * size), x)


def _by_element(function: Callable[..., float], site: Site, _: Call) -> Function:
    kind = dtype(site.written)
    if not is_float(kind):
        raise Unknown(f"which tfcompkit does not implement for {site.written.element}")
    spread = np.vectorize(function, otypes=[float])

    def apply(*arrays: Array) -> Array:
        return flushed(spread(*(widened(array).astype(float) for array in arrays)).astype(kind))

    return apply


OF_NUMBERS: dict[str, Callable[..., float]] = {
    "chlo.bessel_i1e": _bessel_i1e,
    "chlo.digamma": _digamma,
    "chlo.erf_inv": _erf_inv,
    "chlo.erfc": math.erfc,
    "chlo.lgamma": _lgamma,
    "chlo.polygamma": _polygamma,
    "chlo.zeta": _zeta,
    "cpu_digamma_ffi": lambda x: _digamma(x) if x else -math.copysign(math.inf, x),
    "cpu_lgamma_ffi": _lgamma,
}
SPECIAL: dict[str, Semantics] = {
    **{name: partial(_by_element, function) for name, function in OF_NUMBERS.items()},
    "chlo.next_after": lambda *_: np.nextafter,
}
