"""HLO's instructions that combine, look up or sort many elements."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tfcompkit.ir.hlo import inference
from tfcompkit.ir.hlo.inference import Site, Window, require
from tfcompkit.ir.hlo.shapes import Shape
from tfcompkit.ir.tensors import Array, is_float, widened
from tfcompkit.systems.execution.ops.elementwise import (
    check_complex,
    in_total_order,
)
from tfcompkit.systems.execution.ops.hlo.arrays import Call, Function, Semantics, padded
from tfcompkit.systems.execution.ops.hlo.literals import configured, dtype, zeros
from tfcompkit.systems.execution.values import Unknown

Combine = Callable[[list[Array]], list[Array]]
IN_TURN_UP_TO = 256  # XLA may reduce in any order. A short reduction goes element by element, as in its evaluator.


def _results(arrays: Sequence[Array]) -> Any:
    return arrays[0] if len(arrays) == 1 else tuple(arrays)


def _for_products(array: Array, result: Shape) -> Array:
    kind = dtype(result)
    if is_float(kind):
        return widened(array).astype(np.float64)
    return widened(array).astype(kind if kind.kind in "biuc" else np.int32)


def _dot(site: Site, _: Call) -> Function:
    axes = {side: [site.numbers(f"{side}_{kind}_dims") for kind in ("batch", "contracting")] for side in ("lhs", "rhs")}

    def arranged(array: Array, side: str) -> Array:
        batch, contracting = axes[side]
        groups = batch, [axis for axis in range(array.ndim) if axis not in batch + contracting], contracting
        sizes = [math.prod(array.shape[axis] for axis in group) for group in groups]
        order = [axis for group in groups for axis in group]
        return np.transpose(_for_products(array, site.written), order).reshape(sizes)

    def dot(a: Array, b: Array) -> Array:
        """A small product is summed term by term in its own precision, so that it rounds as in XLA's evaluator."""
        left = arranged(a, "lhs")
        right = arranged(b, "rhs")
        kind = dtype(site.written)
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
    found = []
    for offset in np.ndindex(*(window.size for window in windows)):
        strided = whole[tuple(slice(k * w.rhs_dilate, None, w.stride) for k, w in zip(offset, windows))]
        found.append(strided[tuple(map(slice, counts))])
    return found


def _convolution(site: Site, _: Call) -> Function:
    given, kernel_labels, wanted = inference.dimension_labels(site)
    spatial = "".join(map(str, range(len(given) - 2)))
    windows = inference.windows(site, len(spatial))
    features = site.number("feature_group_count", 1)
    batches = site.number("batch_group_count", 1)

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
        order = [(spatial + "bf").index(label) for label in wanted]
        return np.transpose(np.concatenate(outputs, -1), order).astype(dtype(site.written))

    return convolve


def folded(combine: Combine, arrays: Sequence[Array]) -> list[Array]:
    """Reduce over the first axis, which is not empty, by combining neighbours until one is left."""
    while len(arrays[0]) > 1:
        count = len(arrays[0])
        pairs = combine([*(a[: count - 1 : 2] for a in arrays), *(a[1::2] for a in arrays)])
        arrays = [np.concatenate([pair, a[count - count % 2 :].astype(pair.dtype)]) for pair, a in zip(pairs, arrays)]
    return [array[0] for array in arrays]


def _reduce(site: Site, call: Call) -> Function:
    axes = sorted(site.numbers("dimensions"))
    count = len(site.operands) // 2
    sizes = (site.written.elements or [site.written])[0].dimensions
    length = math.prod(site.operands[0].dimensions[axis] for axis in axes)

    def reduce(*operands: Array) -> Any:
        rows = [np.moveaxis(array, axes, range(len(axes))).reshape(length, *sizes) for array in operands[:count]]
        totals = [np.broadcast_to(start, sizes) for start in operands[count:]]
        if length > IN_TURN_UP_TO:
            rows = [total[None] for total in folded(partial(call, 0), rows)]
        for elements in zip(*rows):
            totals = call(0, [*totals, *elements])
        return _results(totals)

    return reduce


def _covered_places(site: Site, array: Array) -> list[Array]:
    """As `_under_windows`, but the elements' flat positions, with -1 in the padding."""
    return _under_windows(np.arange(array.size).reshape(array.shape), -1, inference.windows(site, array.ndim))


def _reduce_window(site: Site, call: Call) -> Function:
    count = len(site.operands) // 2
    sizes = (site.written.elements or [site.written])[0].dimensions

    def reduce(*operands: Array) -> Any:
        totals = [np.broadcast_to(start, sizes) for start in operands[count:]]
        for places in _covered_places(site, operands[0]) if operands[0].size else ():
            combined = call(0, [*totals, *(np.ravel(array)[places] for array in operands[:count])])
            totals = [np.where(places >= 0, new, old) for new, old in zip(combined, totals)]
        return _results(totals)

    return reduce


def _scattered(combine: Combine, arrays: Sequence[Array], places: Array, updates: Sequence[Array]) -> list[Array]:
    """Combine each update into its flat place, or none if that is -1. Those for one place go in turn."""
    results = [np.array(array).reshape(-1) for array in arrays]
    places = np.ravel(places)
    updates = [np.ravel(update) for update in updates]
    pending = np.flatnonzero(places >= 0)
    while len(pending):
        targets, firsts = np.unique(places[pending], return_index=True)
        combined = combine([*(result[targets] for result in results), *(update[pending[firsts]] for update in updates)])
        for result, new in zip(results, combined):
            result[targets] = new
        pending = np.delete(pending, firsts)
    return [result.reshape(array.shape) for result, array in zip(results, arrays)]


def _select_and_scatter(site: Site, call: Call) -> Function:
    def scatter(array: Array, source: Array, start: Array) -> Array:
        chosen = np.full(source.shape, -1)
        flat = np.ravel(array)
        for places in _covered_places(site, array):
            stays = (chosen >= 0) & call(0, [flat[chosen], flat[places]])[0]
            chosen = np.where(stays | (places < 0), chosen, places)
        return _scattered(partial(call, 1), [np.broadcast_to(start, array.shape)], chosen, [source])[0]

    return scatter


def _slices(site: Site, keys: str, indices: Array, sizes: Sequence[int]) -> tuple[list[Array], list[Array]]:
    """For each element of a gather's result or a scatter's updates: where its slice starts, and where in that it is."""
    window, collapsed, mapping, batching, paired = map(site.numbers, keys.split())
    rank = site.operands[0].rank
    vector = site.number("index_vector_dim")
    grid = np.indices(sizes, sparse=True)
    origin = np.zeros((), np.int64)
    batch = [grid[axis] for axis in range(len(sizes)) if axis not in window]
    vectors = np.moveaxis(indices if vector < indices.ndim else np.expand_dims(indices, -1), vector, 0)
    starts = {
        axis: np.minimum(vectors[k][tuple(batch)].astype(np.float64), 2**53).astype(np.int64)
        for k, axis in enumerate(mapping)
    }
    starts |= {axis: batch[other - (other > vector)] for axis, other in zip(batching, paired)}
    offsets = dict(zip((axis for axis in range(rank) if axis not in collapsed + batching), (grid[a] for a in window)))
    return [starts.get(axis, origin) for axis in range(rank)], [offsets.get(axis, origin) for axis in range(rank)]


def _gather(site: Site, _: Call) -> Function:
    keys = "offset_dims collapsed_slice_dims start_index_map operand_batching_dims start_indices_batching_dims"

    def gather(array: Array, indices: Array) -> Array:
        starts, offsets = _slices(site, keys, indices, site.written.dimensions)
        limits = np.subtract(array.shape, np.maximum(site.numbers("slice_sizes"), 1))
        places = tuple(np.clip(start, 0, limit) + offset for start, limit, offset in zip(starts, limits, offsets))
        return np.broadcast_to(array[places], site.written.dimensions) if site.written.count else zeros(site.written)

    return gather


def _scatter(site: Site, call: Call) -> Function:
    keys = "update_window_dims inserted_window_dims scatter_dims_to_operand_dims input_batching_dims"
    keys += " scatter_indices_batching_dims"
    count = len(site.operands) // 2

    def scatter(*operands: Array) -> Any:
        """A window that does not lie wholly inside the array is left out."""
        arrays = operands[:count]
        indices, *updates = operands[count:]
        places = np.zeros(updates[0].shape, np.int64)
        inside = np.ones(updates[0].shape, bool)
        starts, offsets = _slices(site, keys, indices, updates[0].shape)
        for start, offset, size in zip(starts, offsets, arrays[0].shape):
            places = places * size + start + offset
            inside = inside & (start >= 0) & (start + offset.max(initial=0) < size)
        return _results(_scattered(partial(call, 0), arrays, np.where(inside, places, -1), updates))

    return scatter


def _check_sorted(call: Call, arrays: Sequence[Array]) -> None:
    """Under a plain `<`, a NaN ties with every number. Then numbers that do not tie are joined by ties."""

    def is_before(left: Array, right: Array) -> Array:
        return call(0, [np.take_along_axis(array, places, -1) for array in arrays for places in (left, right)])[0]

    own = np.indices(arrays[0].shape)[-1]
    first_tied = np.maximum.accumulate(np.where(is_before(np.maximum(own - 1, 0), own), own, 0), -1)
    if (is_before(first_tied, own) != is_before(own, first_tied)).any():
        raise Unknown("whose comparison gives NaN no place in the order. The result depends on how XLA sorts")


def _sort_along(axis: int, call: Call) -> Function:
    def sort(*operands: Array) -> Any:
        """A stable merge sort of all lines at once. Each element finds its place in the other run by bisection."""
        arrays = [np.moveaxis(array, axis, -1) for array in operands]
        count = arrays[0].shape[-1]
        own = np.arange(count)
        width = 1
        while width < count:
            is_right = own // width % 2 == 1
            start = (own ^ width) // width * width  # of the other run
            length = np.clip(count - start, 0, width)
            passed = np.zeros(arrays[0].shape, np.int64)
            for step in (width >> k for k in range(width.bit_length())):
                others = [np.take_along_axis(a, np.minimum(start + passed + step - 1, count - 1), -1) for a in arrays]
                pairs = []
                for a, b in zip(arrays, others):
                    pairs += [np.where(is_right, a, b), np.where(is_right, b, a)]
                passed += step * ((call(0, pairs)[0] != is_right) & (passed + step <= length))
            order = np.argsort(own // (2 * width) * 2 * width + own % width + passed, axis=-1, kind="stable")
            arrays = [np.take_along_axis(array, order, -1) for array in arrays]
            width *= 2
        if any(is_float(array.dtype) and np.isnan(array).any() for array in arrays):
            _check_sorted(call, arrays)
        return _results([np.moveaxis(array, -1, axis) for array in arrays])

    return sort


def _top_k(site: Site, _: Call) -> Function:
    """Once compiled it is a custom call, whose k is only in its shape."""
    require(len(site.written.elements) == 2, f"its shape is {site.written}: expected values and indices")

    def top(array: Array) -> Any:
        key = in_total_order(array) if is_float(array.dtype) else array
        if site.texts.get("largest") != "false":
            key = ~key
        order = np.argsort(key, kind="stable")[..., : site.written.parts[0].dimensions[-1]]
        return np.take_along_axis(array, order, -1), order.astype(np.int32)

    return top


def _approximate_top_k(site: Site, call: Call) -> Function:
    """Only a TPU approximates. Elsewhere XLA sorts."""
    axis = configured(site, "reduction_dim")
    sort = _sort_along(axis, call)

    def top(values: Array, indices: Array, *_: Array) -> Any:
        kept = range(site.written.parts[0].dimensions[axis])
        return tuple(array.take(kept, axis) for array in sort(values, indices))

    return top


def _batch_norm(site: Site, _: Call) -> Function:
    """For inference and for the gradient, the mean and the variance are given."""
    axes = tuple(axis for axis in range(site.operands[0].rank) if axis != site.number("feature_index"))

    def normalize(*operands: Array) -> Any:
        doubles = [widened(array).astype(float) for array in operands]
        x, scale, *rest = (np.expand_dims(array, axes) if array.ndim == 1 else array for array in doubles)
        if site.opcode == "batch-norm-training":
            rest += [x.mean(axes, keepdims=True), x.var(axes, keepdims=True)]
        mean, variance = rest[:2] if site.opcode == "batch-norm-grad" else rest[1:]
        deviation = np.sqrt(variance + float(site.texts.get("epsilon", 0)))
        normal = (x - mean) / deviation
        if site.opcode == "batch-norm-grad":
            given = rest[2]
            centred = given - given.mean(axes, keepdims=True) - normal * (given * normal).mean(axes, keepdims=True)
            results = [scale / deviation * centred, (given * normal).sum(axes), given.sum(axes)]
        else:
            results = [normal * scale + rest[0], mean, variance]
        shapes = site.written.elements or [site.written]
        return _results([a.reshape(shape.dimensions).astype(dtype(shape)) for a, shape in zip(results, shapes)])

    return normalize


REDUCTIONS: dict[str, Semantics] = {
    "dot": _dot,
    "convolution": _convolution,
    "reduce": _reduce,
    "reduce-window": _reduce_window,
    "select-and-scatter": _select_and_scatter,
    "gather": _gather,
    "scatter": _scatter,
    "sort": lambda site, call: _sort_along(site.numbers("dimensions")[0], call),
    "topk": _top_k,
    "TopK": _top_k,
    "ApproxTopK": _approximate_top_k,
    **dict.fromkeys(("batch-norm-training", "batch-norm-inference", "batch-norm-grad"), _batch_norm),
}
