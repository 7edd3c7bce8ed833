"""Elementwise arithmetic, by XLA's names. TensorFlow's ops of the same meaning use the same table."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tfcompkit.ir.tensors import Array, is_float, widened
from tfcompkit.ir.types import narrow_types
from tfcompkit.systems.execution.values import Unknown

# Of float64, float32 and bfloat16. A CPU works on the smaller floats as float32, where none of them is subnormal.
SMALLEST_NORMAL = {"d": 2.0**-1022, "f": 2.0**-126, "E": 2.0**-126}


def _has_subnormal(array: Array) -> bool:
    least = SMALLEST_NORMAL.get(array.dtype.char)
    if least is None:
        return False
    return ((abs(array) < least) & (array != 0)).any() if array.ndim else 0 < abs(float(array)) < least


def flushed(array: Array) -> Array:
    """TensorFlow and XLA have the CPU take a subnormal number for zero."""
    if not _has_subnormal(array):
        return array
    return np.where(abs(array) < SMALLEST_NORMAL[array.dtype.char], array * np.zeros_like(array), array)


def check_normal(*arrays: Array) -> None:
    if any(map(_has_subnormal, arrays)):
        raise Unknown("which meets a subnormal number. Some libraries take that for zero, and some do not")


def check_complex(*arrays: Array) -> None:
    for array in arrays:
        if array.dtype.kind == "c" and not np.isfinite(array).all():
            raise Unknown("which meets a complex number that is not finite. Each library treats those in its own way")


def _maximum(a: Array, b: Array) -> Array:
    """0 is above -0, which numpy leaves open."""
    return np.where((a == 0) & (b == 0), a + b, np.maximum(a, b)) if a.dtype.kind == "f" else np.maximum(a, b)


def _minimum(a: Array, b: Array) -> Array:
    return -_maximum(-a, -b) if a.dtype.kind == "f" else np.minimum(a, b)


def _log_plus_one(a: Array) -> Array:
    """Near 0, numpy loses the digits of a complex number's real part."""
    if a.dtype.kind != "c":
        return np.log1p(a)
    return np.where(abs(a) < 0.5, 2 * np.arctanh(a / (2 + a)), np.log1p(a))


def _complex(real: Array, imaginary: Array) -> Array:
    return np.stack(np.broadcast_arrays(real, imaginary), -1).view(f"c{2 * real.itemsize}")[..., 0]


def _unsigned(array: Array) -> Array:
    return np.asarray(array).view(f"u{array.dtype.itemsize}")


def _divide(a: Array, b: Array) -> Array:
    """Integers truncate, and x / 0 has all bits set."""
    if a.dtype.kind not in "iu":
        return a / b
    return np.where(b == 0, ~np.zeros_like(a), (a - np.fmod(a, b)) // np.where(b == 0, 1, b).astype(b.dtype))


def _power(a: Array, b: Array) -> Array:
    if is_float(a.dtype):  # for one exponent of 0.5 numpy takes the root, which differs at -0 and -inf
        return np.where((b == 0.5) & ((a == 0) | np.isinf(a)), abs(a), a**b)
    if a.dtype.kind != "i":
        return a**b
    return np.where((b < 0) & (abs(a) != 1), 0, a ** np.where(b < 0, b & 1, b))


def _shift(move: Callable[[Array, Array], Array], signed: bool = False) -> Callable[[Array, Array], Array]:
    """A shift by the width or more, or by a negative amount, moves every bit out."""

    def shift(a: Array, b: Array) -> Array:
        bits = 8 * a.dtype.itemsize
        amount = _unsigned(b)
        if signed:
            value = np.asarray(a).view(f"i{bits // 8}")
            return move(value, np.minimum(amount, bits - 1).astype(value.dtype))
        return np.where(amount < bits, move(_unsigned(a), amount % bits), 0)

    return shift


def _leading_zeros(a: Array) -> Array:
    spread = _unsigned(a)
    for step in (1, 2, 4, 8, 16, 32):
        spread = spread | spread >> step
    return 8 * a.dtype.itemsize - np.bitwise_count(spread)


def in_total_order(a: Array) -> Array:
    """Integers that compare as -NaN < -inf < -0 < 0 < inf < NaN."""
    bits = np.asarray(a).view(f"i{a.dtype.itemsize}")
    return np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


def converted(a: Array, dtype: np.dtype[Any]) -> Array:
    """A float that an integer cannot hold saturates, and NaN becomes 0."""
    a = widened(a.real if a.dtype.kind == "c" and dtype.kind != "c" else a)
    if dtype.name == "bfloat16":  # XLA rounds twice
        a = a.astype(np.float32)
    if not is_float(a.dtype) or "int" not in dtype.name:
        return a.astype(dtype)
    limits = np.iinfo(dtype) if dtype.kind in "iu" else narrow_types(dtype.name).iinfo(dtype)
    wide = np.nan_to_num(a.astype(np.float64))
    return np.where(wide >= limits.max, dtype.type(limits.max), np.maximum(wide, limits.min).astype(dtype))


COMPARISONS = {name.upper(): getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
ELEMENTWISE: dict[str, Callable[..., Array]] = {
    **{name: getattr(np, name) for name in ["abs", "add", "subtract", "multiply", "floor", "ceil", "sqrt", "cbrt"]},
    "exp2": np.exp2,
    "log2": np.log2,
    **{name: getattr(np, name) for name in ["log", "tan", "tanh", "sinh", "cosh", "real", "imag"]},
    **{name: getattr(np, f"arc{name[1:]}") for name in ["asin", "acos", "asinh", "acosh", "atanh", "atan2"]},
    "maximum": _maximum,
    "minimum": _minimum,
    "sign": lambda a: np.where(a == 0, a, np.sign(a)),
    "negate": np.negative,
    "exponential": np.exp,
    "exponential-minus-one": np.expm1,
    "log-plus-one": _log_plus_one,
    "sine": np.sin,
    "cosine": np.cos,
    "is-finite": np.isfinite,
    "round-nearest-even": np.rint,
    "round-nearest-afz": lambda a: np.trunc(a) + np.copysign(abs(a - np.trunc(a)) >= 0.5, a),
    "rsqrt": lambda a: 1 / np.sqrt(a),
    "logistic": lambda a: 1 / (1 + np.exp(-a)),
    "erf": np.vectorize(math.erf, otypes=[float]),
    "divide": _divide,
    "remainder": lambda a, b: np.where(b == 0, a, np.fmod(a, b)) if a.dtype.kind in "iu" else np.fmod(a, b),
    "power": _power,
    "complex": _complex,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.invert,
    "popcnt": lambda a: np.bitwise_count(_unsigned(a)),
    "count-leading-zeros": _leading_zeros,
    "shift-left": _shift(np.left_shift),
    "shift-right-logical": _shift(np.right_shift),
    "shift-right-arithmetic": _shift(np.right_shift, signed=True),
    "fma": lambda a, b, c: np.multiply(a, b, dtype=np.result_type(a, float)) + c,
    "select": np.where,
    "clamp": lambda low, a, high: _minimum(_maximum(a, low), high),
}
