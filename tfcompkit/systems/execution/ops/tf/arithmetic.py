"""TensorFlow's ops that compute with numbers."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tfcompkit.ir.tensors import Array, is_float, widened
from tfcompkit.systems.execution.ops.elementwise import COMPARISONS, ELEMENTWISE, check_complex, flushed
from tfcompkit.systems.execution.ops.tf.arrays import one_shape, require
from tfcompkit.systems.execution.values import Stop, Unknown

Function = Callable[..., Any]
MOST_STEPS = 64  # in a longer sum or product of 16-bit floats, the order can change more than the last digits
SAME_AS_IN_HLO = {
    **{name: name.lower() for name in ("Abs", "Add", "Ceil", "Floor", "Log", "Rsqrt", "Sqrt", "Tan", "Tanh")},
    **{"AddV2": "add", "Sub": "subtract", "Mul": "multiply", "Neg": "negate", "Exp": "exponential"},
    **{"Sin": "sine", "Cos": "cosine", "Sigmoid": "logistic", "Log1p": "log-plus-one", "IsFinite": "is-finite"},
    **{"LogicalAnd": "and", "LogicalOr": "or", "LogicalNot": "not"},
}
ORDERING = {"Less": "LT", "LessEqual": "LE", "Greater": "GT", "GreaterEqual": "GE"}


def calculated(function: Function, arrays: Sequence[Array], **keywords: Any) -> Array:
    result = np.asarray(function(*map(flushed, arrays), **keywords))
    check_complex(result, *arrays)
    return flushed(result)


def _rounded_once(function: Function) -> Function:
    return lambda *arrays: function(*map(widened, arrays))


def _dividing(on_integers: Function, on_floats: Function) -> Function:
    def divide(a: Array, b: Array) -> Array:
        if b.dtype.kind not in "iu":
            return on_floats(a, b)
        if a.size and (b == 0).any():
            raise Stop("fails", "it divides an integer by zero")
        return on_integers(a, b)

    return divide


def _power(a: Array, b: Array) -> Array:
    if b.dtype.kind == "i" and a.size and (b < 0).any():
        raise Stop("fails", "it raises an integer to a negative power")
    return ELEMENTWISE["power"](a, b)


def _floor_mod(a: Array, b: Array) -> Array:
    rest = np.fmod(a, b)
    return np.where((rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest)


def _erf(a: Array) -> Array:
    if a.dtype == np.float64 and np.isinf(a * a).any():
        raise Unknown("which meets a number so large that TensorFlow's approximation overflows")
    return ELEMENTWISE["erf"](widened(a))


def _equality(compare: Function, if_incompatible: bool) -> Function:
    def equality(a: Array, b: Array, *, incompatible_shape_error: bool = True) -> Array:
        fits = all(m == n or 1 in (m, n) for m, n in zip(a.shape[::-1], b.shape[::-1]))
        return compare(a, b) if fits or incompatible_shape_error else np.array(if_incompatible)

    return equality


def _truncated(a: Array, dtype: np.dtype[Any]) -> Array:
    """Without the bits that a narrower float has no room for. Only a float32 is truncated to bfloat16."""
    if a.dtype == np.float64 and dtype == np.complex64:
        raise Unknown("whose attribute Truncate tfcompkit does not implement from float64 to complex64")
    if dtype.name == "bfloat16":
        dropped = 16 if a.dtype == np.float32 else 0
    else:
        dropped = max(np.finfo(a.dtype).nmant - np.finfo(dtype).nmant, 0)
    real = np.array(a.real)
    bits = real.view(f"u{real.itemsize}")
    return np.where(np.isnan(real), real, (bits >> dropped << dropped).view(real.dtype))


def cast(a: Array, *, Truncate: bool = False, result_dtype: Any = None) -> Array:
    require((a.dtype.kind == "O") == (result_dtype.kind == "O"), "no cast between strings and numbers")
    if a.dtype == result_dtype:
        return a
    if a.dtype.kind == "c" and result_dtype.kind == "c":
        parts = (cast(part, Truncate=Truncate, result_dtype=np.finfo(result_dtype).dtype) for part in (a.real, a.imag))
        return ELEMENTWISE["complex"](*parts)
    if Truncate and a.dtype.char in "fdFD" and (is_float(result_dtype) or result_dtype.kind == "c"):
        a = _truncated(a, result_dtype)
    a = flushed(widened(a.real if a.dtype.kind == "c" else a))
    if is_float(a.dtype) and result_dtype.kind in "iu":
        limits = np.iinfo(result_dtype)
        whole = np.trunc(a.astype(np.float64))
        if not ((whole >= limits.min) & (whole < limits.max + 1)).all():
            raise Unknown(f"which casts a number that {result_dtype} cannot hold. The result differs between machines")
    is_small = is_float(result_dtype) and result_dtype.itemsize == 2
    return (a.astype(np.float32) if is_small else a).astype(result_dtype)


def _reduction(reduce: Callable[[Array, tuple[int, ...]], Array]) -> Function:
    def reduction(a: Array, axes: Array, *, keep_dims: bool = False) -> Array:
        chosen = np.lib.array_utils.normalize_axis_tuple(np.ravel(axes).tolist(), a.ndim)
        result = reduce(a, chosen) if chosen else a
        return np.expand_dims(result, chosen) if keep_dims else result

    return reduction


def _in_few_steps(a: Array, axes: tuple[int, ...]) -> Array:
    if is_float(a.dtype) and a.itemsize == 2 and math.prod(a.shape[axis] for axis in axes) > MOST_STEPS:
        raise Unknown(f"which combines many numbers in {a.dtype}. TensorFlow rounds after each, in an order of its own")
    return a


def _sum(a: Array, axes: tuple[int, ...]) -> Array:
    """TensorFlow sums bfloat16 in float32, but half in half."""
    return widened(_in_few_steps(a, axes) if a.dtype == np.float16 else a).sum(axes)


def _add_n(*arrays: Array) -> Array:
    return functools.reduce(np.add, _in_few_steps(np.stack(one_shape(*arrays)), (0,)))


def _mean(a: Array, axes: tuple[int, ...]) -> Array:
    """Integers are summed in 64 bits, and their mean is truncated."""
    total = _sum(a, axes)
    count = math.prod(a.shape[axis] for axis in axes)
    if is_float(a.dtype):
        return (total.astype(a.dtype) if a.dtype == np.float16 else total) / count
    return ELEMENTWISE["divide"](total, np.array(max(count, 1), total.dtype))


def _limits(a: Array) -> tuple[float, float]:
    return (-np.inf, np.inf) if is_float(a.dtype) else (np.iinfo(a.dtype).min, np.iinfo(a.dtype).max)


def _matmul(a: Array, b: Array, *, transpose_a: bool = False, transpose_b: bool = False) -> Array:
    require(a.ndim == b.ndim == 2, "two matrices")
    return widened(a.T if transpose_a else a) @ widened(b.T if transpose_b else b)


def _by_channel(a: Array, data_format: str) -> tuple[int, tuple[int, ...]]:
    """The axis of the channels, and the others."""
    require(a.ndim >= 2, "two dimensions or more")
    if data_format not in ("NHWC", "NCHW"):
        raise Unknown(f"whose data_format {data_format} tfcompkit does not implement")
    channels = 1 if data_format == "NCHW" else a.ndim - 1
    return channels, tuple(axis for axis in range(a.ndim) if axis != channels)


def _bias_add(a: Array, bias: Array, *, data_format: str = "NHWC") -> Array:
    channels, others = _by_channel(a, data_format)
    require(bias.shape == (a.shape[channels],), "a bias for each channel")
    return a + np.expand_dims(bias, others)


def _bias_add_grad(a: Array, *, data_format: str = "NHWC") -> Array:
    """Here it is half that is summed in float32, and not bfloat16."""
    _, others = _by_channel(a, data_format)
    return _in_few_steps(widened(a) if a.dtype == np.float16 else a, others).sum(others)


def _softmax(a: Array) -> Array:
    require(a.ndim, "one dimension or more")
    powers = np.exp(a - a.max(-1, keepdims=True, initial=-np.inf))
    return powers / powers.sum(-1, keepdims=True)


def range_length(start: Array, limit: Array, delta: Array) -> int:
    require(all(bound.shape in ((), (1,)) for bound in (start, limit, delta)), "scalars")
    require(start <= limit if delta > 0 else delta < 0 and start >= limit, "a delta that leads from start to limit")
    if delta.dtype.kind == "i":
        return -((start.item() - limit.item()) // delta.item())
    return math.ceil(float(((limit - start) / delta).item()))


def _range(start: Array, limit: Array, delta: Array) -> Array:
    return start + np.arange(range_length(start, limit, delta)).astype(delta.dtype) * delta


def _check_numerics(a: Array, *, message: str = "") -> Array:
    if not np.isfinite(a).all():
        raise Stop("fails", f"it found a value that is not finite: {message}")
    return a


BY_ELEMENT: dict[str, Function] = {
    **{name: _rounded_once(ELEMENTWISE[opcode]) for name, opcode in SAME_AS_IN_HLO.items()},
    **{name: COMPARISONS[direction] for name, direction in ORDERING.items()},
    "Equal": _equality(np.equal, False),
    "NotEqual": _equality(np.not_equal, True),
    "Div": _dividing(ELEMENTWISE["divide"], np.divide),
    "RealDiv": np.divide,
    "TruncateDiv": _dividing(ELEMENTWISE["divide"], lambda a, b: np.trunc(a / b)),
    "FloorDiv": _dividing(np.floor_divide, lambda a, b: np.floor(flushed(a / b))),
    "FloorMod": _dividing(np.mod, _floor_mod),
    "DivNoNan": lambda a, b: np.where(b == 0, 0, a / b),
    "Erf": _erf,
    "Pow": _power,
    "Maximum": lambda a, b: np.where(a == b, a, np.maximum(a, b)),
    "Minimum": lambda a, b: np.where(a == b, a, np.minimum(a, b)),
    "Round": lambda a: np.rint(a) if is_float(a.dtype) else a,
    "Sign": _rounded_once(np.sign),
    "Square": np.square,
    "SquaredDifference": lambda a, b: (a - b) * np.conj(a - b),
    "Relu": lambda a: np.where(a < 0, np.zeros_like(a), a),
}
ARITHMETIC: dict[str, Function] = {
    **BY_ELEMENT,
    "AddN": _add_n,
    "ReluGrad": lambda gradient, a: one_shape(gradient, a)[0] * (a > 0),
    "TanhGrad": lambda y, gradient: gradient.reshape(y.shape) * (np.ones_like(y) - y * y),
    "Sum": _reduction(_sum),
    "Prod": _reduction(lambda a, axes: _in_few_steps(a, axes).prod(axes)),
    "All": _reduction(np.all),
    "Any": _reduction(np.any),
    "Max": _reduction(lambda a, axes: widened(a).max(axes, initial=_limits(a)[0])),
    "Min": _reduction(lambda a, axes: widened(a).min(axes, initial=_limits(a)[1])),
    "Mean": _reduction(_mean),
    "MatMul": _matmul,
    "BiasAdd": _bias_add,
    "BiasAddGrad": _bias_add_grad,
    "Softmax": _rounded_once(_softmax),
    "Range": _range,
    "CheckNumerics": _check_numerics,
}
