"""Ops that read a shape, make a tensor of one, or rearrange elements."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tfcompkit.systems.shapes.known import (
    Known,
    Misfit,
    Shape,
    Size,
    axis_in,
    broadcast,
    chained,
    differ,
    inserted,
    merge,
    of_rank,
    product,
    same,
    shape_text,
    spliced,
    total,
    unknown,
)
from tfcompkit.systems.shapes.ops.table import RULES, rule


@rule("Identity IdentityN Snapshot StopGradient PreventGradient GuaranteeConst RefIdentity DebugIdentityV2")
def identity(*inputs: Known) -> list[Known]:
    return list(inputs)


def forward(x: Known, *_: Known) -> Known:
    return x


RULES.update({f"tf_executor.{name}": forward for name in ("Switch", "_SwitchN", "Enter", "Exit", "LoopCond")})


@rule("Placeholder PlaceholderWithDefault FakeParam VariableV2 TemporaryVariable InfeedDequeue")
def stated(*_: Known, shape: Shape = None) -> Shape:
    return shape


@rule("EnsureShape")
def ensure_shape(x: Known, *, shape: Shape = None) -> Known:
    return replace(x, shape=merge(x.shape, shape))


@rule("Shape ShapeN")
def shape_of(*inputs: Known) -> list[Known]:
    return [Known((None,)) if x.shape is None else Known.of(x.shape) for x in inputs]


@rule("Size")
def size_of(x: Known) -> Known:
    return Known.of(x.size)


@rule("Rank")
def rank_of(x: Known) -> Known:
    return Known.of(x.rank)


@rule("""Empty RandomUniform RandomUniformInt RandomStandardNormal TruncatedNormal ParameterizedTruncatedNormal
    StatelessRandomUniform StatelessRandomUniformV2 StatelessRandomUniformInt StatelessRandomUniformIntV2
    StatelessRandomUniformFullInt StatelessRandomUniformFullIntV2 StatelessRandomNormal StatelessRandomNormalV2
    StatelessTruncatedNormal StatelessTruncatedNormalV2 StatelessParameterizedTruncatedNormal StatelessRandomGammaV2
    StatelessRandomGammaV3 StatelessRandomPoisson StatelessRandomBinomial StridedSliceGrad AvgPoolGrad AvgPool3DGrad""")
def spelled_by_first(shape: Known, *_: Known) -> Shape:
    return shape.as_shape


@rule("Fill")
def fill(shape: Known, value: Known) -> Known:
    result = Known(shape.as_shape)
    array = result.array
    return result if array is None else Known.of(np.full_like(array, value.number))


@rule("BroadcastTo")
def broadcast_to(x: Known, shape: Known) -> Shape:
    target = shape.as_shape
    if x.shape is None or target is None:
        return target
    stretched = unknown(len(target) - len(x.shape)) + tuple(None if size == 1 else size for size in x.shape)
    return merge(target, stretched)


@rule("BroadcastArgs")
def broadcast_args(a: Known, b: Known) -> Known:
    return shape_of(Known(broadcast(a.as_shape, b.as_shape)))[0]


@rule("BroadcastGradientArgs")
def broadcast_gradient_args(a: Known, b: Known) -> list[Known]:
    """The axes over which each side's gradient is summed."""
    if a.numbers is None or b.numbers is None:
        return [Known((None,))] * 2
    if a.numbers == b.numbers:
        return [Known((0,))] * 2
    rank = max(len(a.numbers), len(b.numbers))
    padded = [(1,) * (rank - len(sizes)) + sizes for sizes in (a.numbers, b.numbers)]
    return [Known.of([axis for axis, size in enumerate(sizes) if size == 1]) for sizes in padded]


@rule("Reshape")
def reshape(x: Known, shape: Known) -> Known:
    target = Known((1,), shape.values).as_shape if shape.shape == () else shape.as_shape
    if target is None:
        return Known()
    given = product(size for size in target if size is not None)
    if x.size is not None and given:
        if x.size % given or (None not in target and x.size != given):
            raise Misfit(f"{x.size} elements cannot take the shape {shape_text(target)}")
        if target.count(None) == 1:
            target = spliced(target, target.index(None), x.size // given)
    return Known(target, x.values if product(target) == x.size else None)


@rule("Bitcast")
def bitcast(x: Known, *, widths: tuple[int, int] = (1, 1)) -> Shape:
    """A wide element becomes an axis of narrow ones, or the other way round."""
    given, wanted = widths
    if x.shape is None or given == wanted:
        return x.shape
    return (*x.shape, given // wanted) if given > wanted else x.shape[:-1]


@rule("ExpandDims")
def expand_dims(x: Known, axis: Known) -> Known:
    if x.shape is None:
        return Known()
    if axis.number is None:
        return Known(unknown(len(x.shape) + 1))
    return Known(inserted(x.shape, axis.number, 1), x.values)


@rule("Squeeze")
def squeeze(x: Known, *, squeeze_dims: Sequence[int] = ()) -> Known:
    if x.shape is None or (not squeeze_dims and None in x.shape):
        return Known()
    ones = {axis for axis, size in enumerate(x.shape) if size == 1}
    dropped = {axis_in(axis, len(x.shape)) for axis in squeeze_dims} or ones
    same(1, *(x.shape[axis] for axis in dropped))
    return Known(tuple(size for axis, size in enumerate(x.shape) if axis not in dropped), x.values)


@rule("Transpose ConjugateTranspose")
def transpose(x: Known, order: Known) -> Known:
    if order.numbers is None:
        return Known(of_rank(order.size if x.shape is None else x.rank))
    if x.shape == ():
        return x
    if x.values:
        x.sizes(len(order.numbers))
        return Known.of(np.transpose(np.asarray(x.array), order.numbers))
    sizes = x.sizes(len(order.numbers))
    return Known(tuple(sizes[axis_in(axis, len(sizes))] for axis in order.numbers))


@rule("Pack")
def pack(*parts: Known, axis: int = 0) -> Known:
    shape = merge(*(part.shape for part in parts))
    if shape is None:
        return Known()
    result = Known(inserted(shape, axis, len(parts)))
    if result.array is None:
        return result
    return Known.of(np.stack([np.asarray(part.refined(shape).array) for part in parts], axis))


@rule("Unpack")
def unpack(x: Known, *, axis: int = 0, outputs: int = 0) -> Shape | list[Known]:
    if x.shape is None:
        return None
    same(x.shape[axis_in(axis, len(x.shape))], outputs)
    if x.values:
        return [Known.of(part) for part in np.moveaxis(np.asarray(x.array), axis, 0)]
    return spliced(x.shape, axis)


@rule("ConcatV2")
def concat_v2(*inputs: Known) -> Known:
    return concat(inputs[-1], *inputs[:-1])


@rule("Concat")
def concat(axis: Known, *parts: Known) -> Known:
    rank = next((part.rank for part in parts if part.shape), None)
    if rank is None or axis.number is None or any(part.shape == () for part in parts):
        return Known(of_rank(rank))
    shapes = [part.sizes(rank) for part in parts]
    others = merge(*(spliced(shape, axis.number) for shape in shapes)) or ()
    result = Known(inserted(others, axis.number, total(shape[axis.number] for shape in shapes)))
    arrays = [array for part in parts if (array := part.array) is not None]
    return Known.of(np.concatenate(arrays, axis.number)) if len(arrays) == len(parts) else result


@rule("ConcatOffset")
def concat_offset(_axis: Known, *shapes: Known) -> list[Shape]:
    return [shape.shape for shape in shapes]


@rule("Split")
def split(axis: Known, x: Known, *, outputs: int = 1) -> Shape:
    if x.shape is None or axis.number is None:
        return of_rank(x.rank)
    size = x.shape[axis_in(axis.number, len(x.shape))]
    return spliced(x.shape, axis.number, divided(size, outputs))


def divided(size: Size, parts: Size) -> Size:
    if size is None or parts is None:
        return None
    if size % parts:
        raise Misfit(f"the size {size} must be a multiple of {parts}")
    return size // parts


@rule("SplitV")
def split_v(x: Known, sizes: Known, axis: Known, *, outputs: int = 1) -> Shape | list[Shape]:
    if x.shape is None or axis.number is None:
        return of_rank(x.rank)
    whole = x.shape[axis_in(axis.number, len(x.shape))]
    parts = sizes.as_shape or unknown(outputs)
    given = sum(part or 0 for part in parts)
    if whole is not None and parts.count(None) == 1 and whole >= given:
        parts = spliced(parts, parts.index(None), whole - given)
    same(whole, total(parts))
    return [spliced(x.shape, axis.number, part) for part in parts]


@rule("Tile")
def tile(x: Known, multiples: Known) -> Known:
    factors = multiples.as_shape
    if factors is None:
        return Known(of_rank(x.rank))
    result = Known(tuple(map(product, zip(x.sizes(len(factors)), factors))))
    if x.values and multiples.numbers and result.array is not None:
        return Known.of(np.tile(np.asarray(x.array), multiples.numbers))
    return result


@rule("Pad PadV2 MirrorPad")
def pad(x: Known, paddings: Known, *_: Known) -> Shape:
    pairs = paddings.array
    if pairs is None:
        return of_rank(x.rank)
    return tuple(total([size, *pair]) for size, pair in zip(x.sizes(len(pairs)), pairs))


@rule("MirrorPadGrad")
def mirror_pad_grad(x: Known, paddings: Known) -> Shape:
    negated = paddings.numbers and tuple(-amount for amount in paddings.numbers)
    return pad(x, Known(paddings.shape, negated or None))


@rule("OneHot")
def one_hot(indices: Known, depth: Known, *_: Known, axis: int = -1) -> Shape:
    return None if indices.shape is None else inserted(indices.shape, axis, depth.number)


@rule("Where")
def where(x: Known) -> Shape:
    return (None, x.rank)


@rule("Unique UniqueWithCounts")
def unique(x: Known) -> list[Shape]:
    return [(None,), x.sizes(1), (None,)]


@rule("UniqueV2 UniqueWithCountsV2")
def unique_along(x: Known, axis: Known) -> list[Shape]:
    if x.shape is None or axis.number is None:
        return unique(x) if axis.size == 0 else [of_rank(x.rank), (None,), (None,)]
    return [spliced(x.shape, axis.number, None), (x.shape[axis.number],), (None,)]


@rule("ListDiff")
def list_diff(x: Known, y: Known) -> Shape | list[Known]:
    if x.numbers is None or y.numbers is None:
        return (None,)
    places = [place for place, value in enumerate(x.numbers) if value not in y.numbers]
    return [Known.of([x.numbers[place] for place in places]), Known.of(places)]


@rule("TopKV2")
def top_k(x: Known, k: Known) -> Shape:
    if not x.shape:
        return None
    if k.number is not None and x.shape[-1] is not None and k.number > x.shape[-1]:
        raise Misfit(f"there are no {k.number} largest among {x.shape[-1]}")
    return spliced(x.shape, -1, k.number)


@rule("DynamicPartition")
def dynamic_partition(x: Known, partitions: Known) -> Shape:
    return chained((None,), after(x, partitions.rank))


def after(x: Known, leading: Size) -> Shape:
    """The sizes that follow its first few."""
    return None if x.shape is None or leading is None else x.shape[leading:]


@rule("DynamicStitch ParallelDynamicStitch")
def dynamic_stitch(*inputs: Known) -> Known:
    pairs = list(zip(inputs, inputs[len(inputs) // 2 :]))
    rest = merge(*(after(data, indices.rank) for indices, data in pairs))
    if any(indices.numbers is None for indices, _ in pairs):
        return Known(chained((None,), rest))
    placed: dict[int, Size] = {}
    for indices, data in pairs:
        placed.update(zip(indices.numbers or (), data.values or unknown(indices.size)))
    result = Known(chained((max(placed, default=-1) + 1,), rest))
    if differ(rest, ()) or result.array is None:
        return result
    return Known.of([placed.get(place) for place in range(len(result.array))])
