"""HLO's instructions that work element by element, or move elements about."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tfcompkit.ir.hlo import inference, opcodes
from tfcompkit.ir.hlo.inference import Site, require
from tfcompkit.ir.hlo.shapes import Shape
from tfcompkit.ir.tensors import Array, is_float, widened
from tfcompkit.systems.execution.ops.elementwise import (
    COMPARISONS,
    ELEMENTWISE,
    check_complex,
    check_normal,
    converted,
    flushed,
    in_total_order,
)
from tfcompkit.systems.execution.ops.hlo.literals import dtype
from tfcompkit.systems.execution.values import Unknown

Function = Callable[..., Any]
Call = Callable[[int, Sequence[Array]], list[Array]]  # applies the callee at a place to arrays, element by element
Semantics = Callable[[Site, Call], Function]  # gives a function of an instruction's operands
ON_SUBNORMALS_DIFFER = ("atan2", "cbrt", "log", "log2", "power", "remainder")


def _check_whole_bytes(*shapes: Shape) -> None:
    if any(re.match(r"[suf][1246](?!\d)", shape.element) for shape in shapes):
        raise Unknown("which looks at the bits of a type smaller than a byte. tfcompkit does not implement that")


def _elementwise(site: Site, _: Call) -> Function:
    opcode = site.opcode
    kind = dtype(site.written)
    function = ELEMENTWISE[opcode]
    if opcode in ("popcnt", "count-leading-zeros", "shift-right-arithmetic", "shift-right-logical"):
        _check_whole_bytes(site.written)
    if opcode == "atan2" and kind.kind == "c":
        raise Unknown("which tfcompkit does not implement for complex numbers")
    if opcode in ("select", "negate", "real", "imag", "complex") or site.operands[0].element[0] in "psu":
        return lambda *arrays: function(*map(widened, arrays)).astype(kind, copy=False)
    is_in_double = opcode in opcodes.ON_FLOATS and is_float(kind)  # numpy's float32 versions differ between machines

    def on_floats(*arrays: Array) -> Array:
        if opcode in ON_SUBNORMALS_DIFFER:
            check_normal(*arrays)
        operands = [flushed(array).astype(np.float64) if is_in_double else widened(flushed(array)) for array in arrays]
        result = function(*operands).astype(kind, copy=False)
        check_complex(result, *arrays)
        return flushed(result)

    return on_floats


def _compare(site: Site, _: Call) -> Function:
    compare = COMPARISONS[site.texts["direction"]]
    is_total = site.texts.get("type") == "TOTALORDER" or site.texts.get("order") == "TOTAL"
    if is_total and is_float(dtype(site.operands[0])):
        _check_whole_bytes(site.operands[0])
        return lambda a, b: compare(in_total_order(a), in_total_order(b))
    return lambda a, b: compare(widened(flushed(a)), widened(flushed(b)))


def _reduce_precision(site: Site, _: Call) -> Function:
    """Round to even. With fewer bits of exponent, what is too large becomes infinite, and what is subnormal zero."""
    import ml_dtypes

    kind = dtype(site.written)
    require(is_float(kind), f"its shape is {site.written}: expected floats")
    own = ml_dtypes.finfo(kind)
    digits = min(site.number("mantissa_bits"), own.nmant)
    exponent_bits = site.number("exponent_bits")

    def rounded(array: Array) -> Array:
        wide = widened(array).astype(float)
        last_place = np.maximum(np.frexp(wide)[1] - 1, own.minexp) - digits
        units = np.ldexp(wide, -last_place)
        if not digits:  # then the bit that a tie makes even is the last of the biased exponent
            units = np.where((abs(units) == 1.5) & (last_place % 2 == 1), np.sign(units), units)
        wide = np.ldexp(np.rint(units), last_place)
        if exponent_bits < own.nexp:
            bias = 2 ** (exponent_bits - 1) - 1
            wide = np.where(abs(wide) >= 2.0 ** (bias + 1), wide * np.inf, wide)
            wide = np.where(abs(wide) < 2.0 ** (1 - bias), wide * 0, wide)
        return wide.astype(kind)

    return rounded


def _high_product(site: Site, _: Call) -> Function:
    _check_whole_bytes(site.written)
    kind = dtype(site.written)
    return np.vectorize(lambda a, b: int(a) * int(b) >> 8 * kind.itemsize, otypes=[kind])


def _broadcast(site: Site, _: Call) -> Function:
    axes = site.numbers("dimensions")
    sizes = site.written.dimensions
    order = np.argsort(axes).tolist()
    kept = [size if axis in axes else 1 for axis, size in enumerate(sizes)]
    return lambda a: np.broadcast_to(np.transpose(a, order).reshape(kept), sizes) if sizes else a


def _iota(site: Site, _: Call) -> Function:
    axis = site.number("iota_dimension", 0)

    def iota() -> Array:
        sizes = site.written.dimensions or (1,)
        numbers = np.indices(sizes, sparse=True)[axis].astype(dtype(site.written))
        return np.broadcast_to(numbers, sizes).reshape(site.written.dimensions)

    return iota


def _bitcast(site: Site, _: Call) -> Function:
    """The same memory, read in another layout or as another type."""
    result = site.written
    if result.element != site.operands[0].element:
        _check_whole_bytes(result, site.operands[0])
    is_by_layout = site.opcode == "bitcast"
    given = list(site.operands[0].minor_to_major[::-1] if is_by_layout else range(site.operands[0].rank))
    wanted = list(result.minor_to_major[::-1] if is_by_layout else range(result.rank))

    def bitcast(a: Array) -> Array:
        memory = np.ascontiguousarray(np.transpose(a, given)).reshape(-1).view(dtype(result))
        return memory.reshape([result.dimensions[axis] for axis in wanted]).transpose(np.argsort(wanted).tolist())

    return bitcast


def _window_at(array: Array, starts: Sequence[Array], sizes: Sequence[int]) -> tuple[slice, ...]:
    """The start is moved so that the window lies inside the array."""
    numbers = [number for start in starts for number in np.ravel(start).tolist()]
    clamped = [min(max(number, 0), whole - size) for number, whole, size in zip(numbers, array.shape, sizes)]
    return tuple(slice(start, start + size) for start, size in zip(clamped, sizes))


def _update_slice(_: Site, __: Call) -> Function:
    def update(array: Array, part: Array, *starts: Array) -> Array:
        result = np.array(array)
        result[_window_at(array, starts, part.shape)] = part
        return result

    return update


def padded(array: Array, filler: Array, padding: Sequence[Sequence[int]]) -> Array:
    """Each dimension gets a low, a high and an interior padding. The first two may be negative."""
    for axis, (low, high, inner) in enumerate(padding):
        count = array.shape[axis]
        size = max(low + high + count + inner * max(count - 1, 0), 0)
        places = low + np.arange(count) * (inner + 1)
        inside = (places >= 0) & (places < size)
        result = np.full((size, *np.delete(array.shape, axis)), filler, array.dtype)
        result[places[inside]] = np.moveaxis(array, axis, 0)[inside]
        array = np.moveaxis(result, 0, axis)
    return array


def _pad(site: Site, _: Call) -> Function:
    padding = [[*part, 0, 0][:3] for part in inference.per_dimension(site.texts.get("padding", ""))]
    return lambda array, filler: padded(array, filler, padding)


ARRAYS: dict[str, Semantics] = {
    **dict.fromkeys(ELEMENTWISE, _elementwise),
    "compare": _compare,
    "reduce-precision": _reduce_precision,
    "mulhi": _high_product,
    "get-dimension-size": lambda site, _: lambda a: np.int32(a.shape[site.numbers("dimensions")[0]]),
    "broadcast": _broadcast,
    "iota": _iota,
    "bitcast": _bitcast,
    "bitcast-convert": _bitcast,
    "dynamic-update-slice": _update_slice,
    "pad": _pad,
    "convert": lambda site, _: lambda a: converted(a, dtype(site.written)),
    "reshape": lambda site, _: lambda a: a.reshape(site.written.dimensions),
    "transpose": lambda site, _: lambda a: np.transpose(a, site.numbers("dimensions")),
    "reverse": lambda site, _: lambda a: np.flip(a, tuple(site.numbers("dimensions"))),
    "concatenate": lambda site, _: lambda *arrays: np.concatenate(arrays, site.numbers("dimensions")[0]),
    "slice": lambda site, _: lambda a: a[tuple(slice(r.start, r.stop, r.step) for r in inference.slices(site))],
    "map": lambda site, call: lambda *arrays: call(0, arrays)[0],
    "dynamic-slice": lambda site, _: lambda a, *starts: a[_window_at(a, starts, site.written.dimensions)],
}
