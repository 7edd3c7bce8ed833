"""What HLO's array instructions compute. Each entry takes an instruction's site, and gives a function of its operands.

`call` applies the instruction's callees to whole arrays, element by element.
"""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tfcompkit.ir.hlo import inference, opcodes, text, wellformed
from tfcompkit.ir.hlo.inference import Site, Window
from tfcompkit.ir.hlo.shapes import Shape
from tfcompkit.ir.hlo.text import Misfit
from tfcompkit.ir.tensors import Array, dtype_of, is_float, widened
from tfcompkit.systems.execution.elementwise import (
    COMPARISONS,
    ELEMENTWISE,
    check_complex,
    check_normal,
    converted,
    flushed,
    in_total_order,
)
from tfcompkit.systems.execution.values import Unknown

Function = Callable[..., Any]
Call = Callable[[int, Sequence[Array]], list[Array]]  # a callee's place, and its arguments
IN_TURN_UP_TO = 256  # XLA may reduce in any order. A short reduction goes element by element, as in its evaluator.
ON_SUBNORMALS_DIFFER = ("atan2", "cbrt", "log", "power", "remainder")
SEMANTICS: dict[str, Callable[[Site, Call], Function]] = {}


def dtype(shape: Shape) -> np.dtype[Any]:
    if (found := dtype_of(shape.element)) is None:
        raise Misfit(f"numpy has no type for {shape}")
    return found


def zeros(shape: Shape) -> Any:
    if shape.is_tuple:
        return tuple(map(zeros, shape.parts))
    return np.broadcast_to(np.zeros((), dtype(shape)), shape.dimensions) if shape.is_array else None


def constant(literal: str, shape: Shape) -> Any:
    if shape.is_tuple:
        return tuple(map(constant, wellformed.parts_of(literal), shape.parts))
    if not shape.is_array:
        return None
    kind, words = dtype(shape), re.findall(wellformed.NUMBER, text.uncommented(literal))
    words = [{"true": "1", "false": "0"}.get(word, word).partition("(")[0] for word in words]
    if is_float(kind) or kind.kind == "c":
        items = np.array(words, float).view(complex if kind.kind == "c" else float)
    else:
        items = np.array(
            [(int(w) if w.lstrip("+-").isdigit() else int(np.nan_to_num(float(w)))) % 2**64 for w in words], np.uint64
        )
    return np.pad(items, (0, max(shape.count - len(items), 0))).astype(kind).reshape(shape.dimensions)


def semantics(*names: str) -> Callable[[Callable[[Site, Call], Function]], Callable[[Site, Call], Function]]:
    def add(make: Callable[[Site, Call], Function]) -> Callable[[Site, Call], Function]:
        SEMANTICS.update(dict.fromkeys(names, make))
        return make

    return add


def _results(arrays: Sequence[Array]) -> Any:
    return arrays[0] if len(arrays) == 1 else tuple(arrays)


def _check_whole_bytes(*shapes: Shape) -> None:
    if any(re.match(r"[suf][1246](?!\d)", shape.element) for shape in shapes):
        raise Unknown("which looks at the bits of a type smaller than a byte. tfcompkit does not implement that")


@semantics(*ELEMENTWISE)
def _elementwise(site: Site, _: Call) -> Function:
    opcode, kind = site.opcode, dtype(site.written)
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


@semantics("compare")
def _compare(site: Site, _: Call) -> Function:
    compare = COMPARISONS[site.texts["direction"]]
    is_total = site.texts.get("type") == "TOTALORDER" or site.texts.get("order") == "TOTAL"
    if is_total and is_float(dtype(site.operands[0])):
        _check_whole_bytes(site.operands[0])
        return lambda a, b: compare(in_total_order(a), in_total_order(b))
    return lambda a, b: compare(widened(flushed(a)), widened(flushed(b)))


SEMANTICS["convert"] = lambda site, _: lambda a: converted(a, dtype(site.written))
SEMANTICS["reshape"] = lambda site, _: lambda a: a.reshape(site.written.dimensions)
SEMANTICS["transpose"] = lambda site, _: lambda a: np.transpose(a, site.numbers("dimensions"))
SEMANTICS["reverse"] = lambda site, _: lambda a: np.flip(a, tuple(site.numbers("dimensions")))
SEMANTICS["concatenate"] = lambda site, _: lambda *arrays: np.concatenate(arrays, site.numbers("dimensions")[0])
SEMANTICS["slice"] = lambda site, _: lambda a: a[tuple(slice(r.start, r.stop, r.step) for r in inference.slices(site))]
SEMANTICS["map"] = lambda site, call: lambda *arrays: call(0, arrays)[0]


@semantics("broadcast")
def _broadcast(site: Site, _: Call) -> Function:
    axes, sizes = site.numbers("dimensions"), site.written.dimensions
    order, kept = np.argsort(axes).tolist(), [size if axis in axes else 1 for axis, size in enumerate(sizes)]
    return lambda a: np.broadcast_to(np.transpose(a, order).reshape(kept), sizes) if sizes else a


@semantics("iota")
def _iota(site: Site, _: Call) -> Function:
    sizes, axis = site.written.dimensions, site.number("iota_dimension", 0)
    return lambda: np.broadcast_to(
        np.indices(sizes or (1,), sparse=True)[axis].astype(dtype(site.written)), sizes or (1,)
    ).reshape(sizes)


@semantics("bitcast", "bitcast-convert")
def _bitcast(site: Site, _: Call) -> Function:
    """The same memory, read in another layout or as another type."""
    result = site.written
    if result.element != site.operands[0].element:
        _check_whole_bytes(result, site.operands[0])
    given, wanted = (
        [*(s.minor_to_major[::-1] if site.opcode == "bitcast" else range(s.rank))] for s in (site.operands[0], result)
    )

    def bitcast(a: Array) -> Array:
        memory = np.ascontiguousarray(np.transpose(a, given)).reshape(-1).view(dtype(result))
        return memory.reshape([result.dimensions[axis] for axis in wanted]).transpose(np.argsort(wanted).tolist())

    return bitcast


def _window_at(array: Array, starts: Sequence[Array], sizes: Sequence[int]) -> tuple[slice, ...]:
    """The start is moved so that the window lies inside the array."""
    numbers = [number for start in starts for number in np.ravel(start).tolist()]
    clamped = [min(max(number, 0), whole - size) for number, whole, size in zip(numbers, array.shape, sizes)]
    return tuple(slice(start, start + size) for start, size in zip(clamped, sizes))


SEMANTICS["dynamic-slice"] = lambda site, _: lambda a, *starts: a[_window_at(a, starts, site.written.dimensions)]


@semantics("dynamic-update-slice")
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
        places, size = low + np.arange(count) * (inner + 1), max(low + high + count + inner * max(count - 1, 0), 0)
        result, inside = (
            np.full((size, *np.delete(array.shape, axis)), filler, array.dtype),
            (places >= 0) & (places < size),
        )
        result[places[inside]] = np.moveaxis(array, axis, 0)[inside]
        array = np.moveaxis(result, 0, axis)
    return array


@semantics("pad")
def _pad(site: Site, _: Call) -> Function:
    padding = [[*part, 0, 0][:3] for part in inference.per_dimension(site.texts.get("padding", ""))]
    return lambda array, filler: padded(array, filler, padding)


def _for_products(array: Array, result: Shape) -> Array:
    kind = dtype(result)
    return widened(array).astype(np.float64 if is_float(kind) else kind if kind.kind in "biuc" else np.int32)


@semantics("dot")
def _dot(site: Site, _: Call) -> Function:
    axes = {side: [site.numbers(f"{side}_{kind}_dims") for kind in ("batch", "contracting")] for side in ("lhs", "rhs")}

    def arranged(array: Array, side: str) -> Array:
        batch, contracting = axes[side]
        groups = batch, [axis for axis in range(array.ndim) if axis not in batch + contracting], contracting
        sizes = [math.prod(array.shape[axis] for axis in group) for group in groups]
        return np.transpose(_for_products(array, site.written), [axis for group in groups for axis in group]).reshape(
            sizes
        )

    def dot(a: Array, b: Array) -> Array:
        """A small product is summed term by term in its own precision, so that it rounds as in XLA's evaluator."""
        left, right, kind = arranged(a, "lhs"), arranged(b, "rhs"), dtype(site.written)
        if kind == np.float32 and 0 < left.size * right.shape[1] <= IN_TURN_UP_TO**2:
            product = np.cumsum((left[:, :, None] * right[:, None]).astype(kind), -1)[..., -1]
        else:
            product = left @ right.swapaxes(1, 2)
        check_complex(product)
        return product.reshape(site.written.dimensions).astype(kind)

    return dot


def _under_windows(array: Array, filler: Array, windows: Sequence[Window]) -> list[Array]:
    """For each place within the window: the elements that it covers, one for each place of the window."""
    counts = [window.count(size) for window, size in zip(windows, array.shape)]
    whole = padded(array, filler, [(w.low, w.high, w.lhs_dilate - 1) for w in windows])
    return [
        whole[tuple(slice(k * w.rhs_dilate, None, w.stride) for k, w in zip(offset, windows))][
            tuple(map(slice, counts))
        ]
        for offset in np.ndindex(*(window.size for window in windows))
    ]


@semantics("convolution")
def _convolution(site: Site, _: Call) -> Function:
    given, kernel_labels, wanted = inference.dimension_labels(site)
    spatial = "".join(map(str, range(len(given) - 2)))
    windows, features, batches = (
        inference.windows(site, len(spatial)),
        *(site.number(f"{key}_group_count", 1) for key in ("feature", "batch")),
    )

    def convolve(array: Array, kernel: Array) -> Array:
        array = np.transpose(_for_products(array, site.written), [*map(given.index, spatial + "bf")])
        kernel = np.transpose(_for_products(kernel, site.written), [*map(kernel_labels.index, spatial + "io")])
        kernel = np.flip(kernel, tuple(axis for axis, window in enumerate(windows) if window.reversed))
        inside = _under_windows(np.ones((*array.shape[:-2], 1, 1), bool), False, windows)
        outputs = []
        for group, weights in enumerate(np.split(kernel, features * batches, -1)):
            part = np.split(np.split(array, features, -1)[group % features], batches, -2)[group % batches]
            terms = zip(_under_windows(part, 0, windows), inside, np.ndindex(*kernel.shape[:-2]))
            outputs.append(sum(np.where(real, elements @ weights[offset], 0) for elements, real, offset in terms))
        return np.transpose(np.concatenate(outputs, -1), [*map((spatial + "bf").index, wanted)]).astype(
            dtype(site.written)
        )

    return convolve


def folded(call: Call, arrays: Sequence[Array]) -> list[Array]:
    """Reduce over the first axis, which is not empty, by combining neighbours until one is left."""
    while (count := len(arrays[0])) > 1:
        pairs = call(0, [*(a[: count - 1 : 2] for a in arrays), *(a[1::2] for a in arrays)])
        arrays = [np.concatenate([pair, a[count - count % 2 :].astype(pair.dtype)]) for pair, a in zip(pairs, arrays)]
    return [array[0] for array in arrays]


@semantics("reduce")
def _reduce(site: Site, call: Call) -> Function:
    axes, count = sorted(site.numbers("dimensions")), len(site.operands) // 2
    sizes, length = (
        (site.written.elements or [site.written])[0].dimensions,
        math.prod(site.operands[0].dimensions[a] for a in axes),
    )

    def reduce(*operands: Array) -> Any:
        rows = [np.moveaxis(array, axes, range(len(axes))).reshape(length, *sizes) for array in operands[:count]]
        totals = [np.broadcast_to(start, sizes) for start in operands[count:]]
        if length > IN_TURN_UP_TO:
            rows = [total[None] for total in folded(call, rows)]
        for elements in zip(*rows):
            totals = call(0, [*totals, *elements])
        return _results(totals)

    return reduce


def _covered_places(site: Site, array: Array) -> list[Array]:
    """As `_under_windows`, but the elements' flat positions, with -1 in the padding."""
    return _under_windows(np.arange(array.size).reshape(array.shape), -1, inference.windows(site, array.ndim))


@semantics("reduce-window")
def _reduce_window(site: Site, call: Call) -> Function:
    count, sizes = len(site.operands) // 2, (site.written.elements or [site.written])[0].dimensions

    def reduce(*operands: Array) -> Any:
        totals = [np.broadcast_to(start, sizes) for start in operands[count:]]
        for places in _covered_places(site, operands[0]) if operands[0].size else ():
            combined = call(0, [*totals, *(np.ravel(array)[places] for array in operands[:count])])
            totals = [np.where(places >= 0, new, old) for new, old in zip(combined, totals)]
        return _results(totals)

    return reduce


def _scattered(
    call: Callable[[list[Array]], list[Array]], arrays: Sequence[Array], places: Array, updates: Sequence[Array]
) -> list[Array]:
    """Combine each update into its flat place, or none if that is -1. Those for one place go in turn."""
    results, pending = [np.array(array).reshape(-1) for array in arrays], np.flatnonzero(np.ravel(places) >= 0)
    places, updates = np.ravel(places), [np.ravel(update) for update in updates]
    while len(pending):
        targets, firsts = np.unique(places[pending], return_index=True)
        combined = call([*(result[targets] for result in results), *(update[pending[firsts]] for update in updates)])
        for result, new in zip(results, combined):
            result[targets] = new
        pending = np.delete(pending, firsts)
    return [result.reshape(array.shape) for result, array in zip(results, arrays)]


@semantics("select-and-scatter")
def _select_and_scatter(site: Site, call: Call) -> Function:
    def scatter(array: Array, source: Array, start: Array) -> Array:
        chosen, flat = np.full(source.shape, -1), np.ravel(array)
        for places in _covered_places(site, array):
            stays = (chosen >= 0) & call(0, [flat[chosen], flat[places]])[0]
            chosen = np.where(stays | (places < 0), chosen, places)
        return _scattered(lambda pair: call(1, pair), [np.broadcast_to(start, array.shape)], chosen, [source])[0]

    return scatter


def _slices(site: Site, keys: Sequence[str], indices: Array, sizes: Sequence[int]) -> tuple[list[Array], list[Array]]:
    """For each element of a gather's result or a scatter's updates: where its slice starts, and where in that it is."""
    window, collapsed, mapping, batching, paired = map(site.numbers, keys)
    rank, vector = site.operands[0].rank, site.number("index_vector_dim")
    grid, origin = np.indices(sizes, sparse=True), np.zeros((), np.int64)
    batch = [grid[axis] for axis in range(len(sizes)) if axis not in window]
    vectors = np.moveaxis(indices if vector < indices.ndim else np.expand_dims(indices, -1), vector, 0)
    starts = {
        axis: np.minimum(vectors[k][tuple(batch)].astype(np.float64), 2**53).astype(np.int64)
        for k, axis in enumerate(mapping)
    }
    starts |= {axis: batch[other - (other > vector)] for axis, other in zip(batching, paired)}
    offsets = dict(zip((axis for axis in range(rank) if axis not in collapsed + batching), (grid[a] for a in window)))
    return [starts.get(axis, origin) for axis in range(rank)], [offsets.get(axis, origin) for axis in range(rank)]


@semantics("gather")
def _gather(site: Site, _: Call) -> Function:
    keys = [
        "offset_dims",
        "collapsed_slice_dims",
        "start_index_map",
        "operand_batching_dims",
        "start_indices_batching_dims",
    ]

    def gather(array: Array, indices: Array) -> Array:
        starts, offsets = _slices(site, keys, indices, site.written.dimensions)
        limits = np.subtract(array.shape, np.maximum(site.numbers("slice_sizes"), 1))
        places = tuple(np.clip(start, 0, limit) + offset for start, limit, offset in zip(starts, limits, offsets))
        return np.broadcast_to(array[places], site.written.dimensions) if site.written.count else zeros(site.written)

    return gather


@semantics("scatter")
def _scatter(site: Site, call: Call) -> Function:
    keys = "update_window_dims inserted_window_dims scatter_dims_to_operand_dims input_batching_dims"
    count = len(site.operands) // 2

    def scatter(*operands: Array) -> Any:
        """A window that does not lie wholly inside the array is left out."""
        arrays, indices, updates = operands[:count], operands[count], operands[count + 1 :]
        places, inside = np.zeros(updates[0].shape, np.int64), np.ones(updates[0].shape, bool)
        for start, offset, size in zip(
            *_slices(site, [*keys.split(), "scatter_indices_batching_dims"], indices, updates[0].shape), arrays[0].shape
        ):
            places, inside = (
                places * size + start + offset,
                inside & (start >= 0) & (start + offset.max(initial=0) < size),
            )
        return _results(_scattered(lambda pairs: call(0, pairs), arrays, np.where(inside, places, -1), updates))

    return scatter


def _check_sorted(call: Call, arrays: Sequence[Array]) -> None:
    """Under a plain `<`, a NaN ties with every number. Then numbers that do not tie are joined by ties."""

    def is_before(left: Array, right: Array) -> Array:
        return call(0, [np.take_along_axis(array, places, -1) for array in arrays for places in (left, right)])[0]

    own = np.indices(arrays[0].shape)[-1]
    first_tied = np.maximum.accumulate(np.where(is_before(np.maximum(own - 1, 0), own), own, 0), -1)
    if (is_before(first_tied, own) != is_before(own, first_tied)).any():
        raise Unknown("whose comparison gives NaN no place in the order. The result depends on how XLA sorts")


@semantics("sort")
def _sort(site: Site, call: Call) -> Function:
    axis = site.numbers("dimensions")[0]

    def sort(*operands: Array) -> Any:
        """A stable merge sort of all lines at once. Each element finds its place in the other run by bisection."""
        arrays = [np.moveaxis(array, axis, -1) for array in operands]
        count, width = arrays[0].shape[-1], 1
        while width < count:
            own = np.arange(count)
            start, is_right = (own ^ width) // width * width, own // width % 2 == 1
            passed, length = np.zeros(arrays[0].shape, np.int64), np.clip(count - start, 0, width)
            for step in (width >> k for k in range(width.bit_length())):
                others = [np.take_along_axis(a, np.minimum(start + passed + step - 1, count - 1), -1) for a in arrays]
                pairs = [
                    side
                    for a, b in zip(arrays, others)
                    for side in (np.where(is_right, a, b), np.where(is_right, b, a))
                ]
                passed += step * ((call(0, pairs)[0] != is_right) & (passed + step <= length))
            order = np.argsort(own // (2 * width) * 2 * width + own % width + passed, axis=-1, kind="stable")
            arrays, width = [np.take_along_axis(array, order, -1) for array in arrays], 2 * width
        if any(is_float(array.dtype) and np.isnan(array).any() for array in arrays):
            _check_sorted(call, arrays)
        return _results([np.moveaxis(array, -1, axis) for array in arrays])

    return sort


@semantics("topk")
def _top_k(site: Site, _: Call) -> Function:
    def top(array: Array) -> Any:
        key = in_total_order(array) if is_float(array.dtype) else array
        order = np.argsort(key if site.texts.get("largest") == "false" else ~key, kind="stable")[
            ..., : site.number("k")
        ]
        return np.take_along_axis(array, order, -1), order.astype(np.int32)

    return top
