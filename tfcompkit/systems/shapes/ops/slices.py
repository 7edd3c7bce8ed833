"""Ops that take part of a tensor, or put parts in their places."""

from typing import Any

import numpy as np

from tfcompkit.systems.shapes.known import (
    Known,
    Misfit,
    Shape,
    Size,
    axis_in,
    chained,
    merge,
    shape_text,
    spliced,
    unknown,
)
from tfcompkit.systems.shapes.ops.arrays import after
from tfcompkit.systems.shapes.ops.table import rule

FIRST_AXIS = Known.of(0)


@rule("Slice")
def slice_(x: Known, begin: Known, size: Known) -> Known:
    rank = next((rank for rank in (size.size, begin.size, x.rank) if rank is not None), None)
    if rank is None:
        return Known()
    starts = begin.values or unknown(rank)
    sizes = tuple(map(_slice_size, x.sizes(rank), starts, size.values or unknown(rank)))
    if x.values and begin.numbers and None not in sizes:
        return Known.of(np.asarray(x.array)[tuple(slice(a, a + n) for a, n in zip(begin.numbers, sizes))])
    return Known(sizes)


def _slice_size(whole: Size, start: Size, size: Size) -> Size:
    if whole is None or start is None:
        return None if size == -1 else size
    if start + max(size or 0, 0) > whole:
        raise Misfit(f"a slice from {start} to {start + max(size or 0, 0)} does not lie within the size {whole}")
    return whole - start if size == -1 else size


@rule("StridedSlice")
def strided_slice(
    x: Known,
    begin: Known,
    end: Known,
    strides: Known,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Known:
    """As Python's indexing. Bit k of each mask is about the k-th thing between the brackets."""
    given = Known(merge(begin.shape, end.shape, strides.shape)).array
    if x.shape is None or given is None:
        return Known()
    count = len(given)
    spanned = len(x.shape) - sum(not (ellipsis_mask | new_axis_mask) >> place & 1 for place in range(count))
    if spanned < 0:
        raise Misfit(f"{shape_text(x.shape)} has fewer axes than there are indices")
    left = list(x.shape)
    sizes: list[Size] = []
    index: list[Any] = []  # it falls short of `count` where a bound is unknown
    for place, (start, stop, step) in enumerate(zip(*(one.values or unknown(count) for one in (begin, end, strides)))):
        bit = 1 << place
        if ellipsis_mask & bit:
            sizes += [left.pop(0) for _ in range(spanned)]
            index.append(...)
        elif new_axis_mask & bit:
            sizes.append(1)
            index.append(None)
        elif shrink_axis_mask & bit:
            whole = left.pop(0)
            if start is not None:
                _check_index(start, whole)
                index.append(start)
        elif step and (start is not None or begin_mask & bit) and (stop is not None or end_mask & bit):
            whole = left.pop(0)
            index.append(slice(None if begin_mask & bit else start, None if end_mask & bit else stop, step))
            sizes.append(None if whole is None else len(range(whole)[index[-1]]))
        else:
            left.pop(0)
            sizes.append(None)
    if x.values and len(index) == count:
        return Known.of(np.asarray(x.array)[tuple(index)])
    return Known((*sizes, *left))


def _check_index(index: int, size: Size) -> None:
    if size is not None and not -size <= index < size:
        raise Misfit(f"there is no index {index} within the size {size}")


@rule("XlaDynamicSlice")
def dynamic_slice(_x: Known, _begin: Known, size: Known) -> Shape:
    return size.as_shape


@rule("Gather GatherV2")
def gather(x: Known, indices: Known, axis: Known = FIRST_AXIS, *, batch_dims: int = 0) -> Known:
    if x.shape is None or indices.shape is None:
        return Known()
    taken = indices.shape[batch_dims:]
    if axis.number is None:
        return Known(unknown(len(x.shape) - 1 + len(taken)))
    size = x.shape[axis_in(axis.number, len(x.shape))] or 0
    if x.values and indices.numbers and not batch_dims and all(0 <= index < size for index in indices.numbers):
        return Known.of(np.take(np.asarray(x.array), np.asarray(indices.array, int), axis.number))
    return Known(spliced(x.shape, axis.number, *taken))


@rule("GatherNd")
def gather_nd(x: Known, indices: Known) -> Shape:
    return chained(indices.shape[:-1], after(x, indices.shape[-1])) if indices.shape else None


@rule("ScatterNd")
def scatter_nd(_indices: Known, _updates: Known, shape: Known) -> Shape:
    return shape.as_shape


@rule("SparseToDense")
def sparse_to_dense(_indices: Known, shape: Known, *_: Known) -> Shape:
    return shape.as_shape


@rule("""SegmentSum SegmentProd SegmentMean SegmentMin SegmentMax SparseSegmentSum SparseSegmentMean
    SparseSegmentSqrtN""")
def segments(x: Known, *_: Known) -> Shape:
    return chained((None,), after(x, 1))


@rule("""UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMin UnsortedSegmentMax SegmentSumV2 SegmentProdV2
    SegmentMinV2 SegmentMaxV2""")
def counted_segments(x: Known, ids: Known, count: Known) -> Shape:
    return chained((count.number,), after(x, ids.rank))


@rule("Bincount DenseBincount")
def bincount(x: Known, size: Known, _weights: Known) -> Shape:
    return None if x.shape is None else (*x.shape[:-1][:1], size.number)


@rule("UpperBound LowerBound")
def search_sorted(_sorted: Known, values: Known) -> Shape:
    return values.sizes(2)
