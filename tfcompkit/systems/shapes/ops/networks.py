"""The ops of neural networks: convolutions, pooling, normalisation and losses."""

from collections.abc import Sequence
from typing import TypeVar

from tfcompkit.systems.shapes.known import (
    Known,
    Misfit,
    Shape,
    Size,
    Sizes,
    broadcast,
    merge,
    of_rank,
    product,
    same,
    spliced,
    total,
    unknown,
)
from tfcompkit.systems.shapes.ops.arrays import divided
from tfcompkit.systems.shapes.ops.table import rule

T = TypeVar("T")


def channel_axis(data_format: str) -> int:
    return 1 if data_format.startswith("NC") else -1


def spatial_part(per_axis: Sequence[T], data_format: str) -> Sequence[T]:
    return per_axis[2:] if channel_axis(data_format) == 1 else per_axis[1:-1]


def _laid_out(batch: Size, spatial: Sequence[Size], channels: Size, data_format: str) -> Sizes:
    return (batch, channels, *spatial) if channel_axis(data_format) == 1 else (batch, *spatial, channels)


def _positions(size: Size, window: Size, stride: int, dilation: int, padding: str) -> Size:
    """How many places a window takes along one axis."""
    if size is not None and padding == "SAME":
        return -(-size // stride)
    if size is None or window is None:
        return None
    extent = (window - 1) * dilation + 1
    if size - extent + stride < 0:
        raise Misfit(f"a window of {extent} does not fit the size {size}")
    return (size - extent + stride) // stride


def slid(
    x: Known,
    window: Sequence[Size],
    channels: Size,
    strides: Sequence[int],
    padding: str,
    data_format: str = "NHWC",
    dilations: Sequence[int] = (),
    explicit_paddings: Sequence[int] = (),
) -> Sizes:
    """The result of sliding a window over an image or a volume."""
    sizes = x.sizes(len(strides))
    if explicit_paddings:
        sizes = tuple(map(total, zip(sizes, explicit_paddings[::2], explicit_paddings[1::2])))
    per_axis = zip(sizes, strides, dilations or [1] * len(sizes), strict=True)
    spatial = [
        _positions(size, extent, stride, dilation, padding)
        for (size, stride, dilation), extent in zip(spatial_part(list(per_axis), data_format), window)
    ]
    return _laid_out(sizes[0], spatial, channels, data_format)


@rule("Conv2D Conv3D")
def convolution(
    x: Known,
    filters: Known,
    *,
    strides: Sequence[int] = (),
    padding: str = "",
    data_format: str = "NHWC",
    dilations: Sequence[int] = (),
    explicit_paddings: Sequence[int] = (),
) -> Shape:
    """A filter may take a fraction of the channels, which makes groups."""
    *window, taken, given = filters.sizes(len(strides))
    divided(x.sizes(len(strides))[channel_axis(data_format)], taken)
    return slid(x, window, given, strides, padding, data_format, dilations, explicit_paddings)


@rule("DepthwiseConv2dNative")
def depthwise(
    x: Known,
    filters: Known,
    *,
    strides: Sequence[int] = (),
    padding: str = "",
    data_format: str = "NHWC",
    dilations: Sequence[int] = (),
    explicit_paddings: Sequence[int] = (),
) -> Shape:
    *window, taken, multiplier = filters.sizes(4)
    channels = product([same(x.sizes(4)[channel_axis(data_format)], taken), multiplier])
    return slid(x, window, channels, strides, padding, data_format, dilations, explicit_paddings)


@rule("Dilation2D")
def dilation(
    x: Known, filters: Known, *, strides: Sequence[int] = (), rates: Sequence[int] = (), padding: str = ""
) -> Shape:
    *window, channels = filters.sizes(3)
    return slid(x, window, same(x.sizes(4)[-1], channels), strides, padding, dilations=rates)


@rule("Conv2DBackpropInput Conv3DBackpropInputV2 DepthwiseConv2dNativeBackpropInput")
def input_gradient(sizes: Known, filters: Known, _gradient: Known) -> Shape:
    """The sizes may be only the height and the width."""
    return sizes.as_shape if sizes.size in (4, 5) else of_rank(filters.rank)


@rule("Conv2DBackpropFilter Conv3DBackpropFilterV2 DepthwiseConv2dNativeBackpropFilter")
def filter_gradient(x: Known, sizes: Known, _gradient: Known) -> Shape:
    return merge(sizes.as_shape, of_rank(x.rank))


@rule("MaxPool AvgPool MaxPool3D AvgPool3D MaxPoolWithArgmax")
def pool(
    x: Known,
    *,
    ksize: Sequence[int] = (),
    strides: Sequence[int] = (),
    padding: str = "",
    data_format: str = "NHWC",
    explicit_paddings: Sequence[int] = (),
) -> Shape:
    axis = channel_axis(data_format)
    channels = _positions(x.sizes(len(strides))[axis], ksize[axis], strides[axis], 1, padding)
    return slid(x, spatial_part(ksize, data_format), channels, strides, padding, data_format, (), explicit_paddings)


@rule("MaxPoolV2")
def pool_v2(x: Known, ksize: Known, strides: Known, *, padding: str = "", data_format: str = "NHWC") -> Shape:
    if ksize.numbers is None or strides.numbers is None:
        return unknown(4)
    return pool(x, ksize=ksize.numbers, strides=strides.numbers, padding=padding, data_format=data_format)


@rule("BiasAdd BiasAddV1")
def bias_add(x: Known, bias: Known, *, data_format: str = "NHWC") -> Shape:
    axis = channel_axis(data_format)
    return spliced(x.shape, axis, same(x.shape[axis], *bias.sizes(1))) if x.shape else None


@rule("BiasAddGrad")
def bias_add_grad(x: Known, *, data_format: str = "NHWC") -> Shape:
    return (x.shape[channel_axis(data_format)] if x.shape else None,)


@rule("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3")
def batch_norm(x: Known, scale: Known, *_: Known, data_format: str = "NHWC") -> list[Shape]:
    shape = bias_add(Known(x.sizes(len(data_format))), scale, data_format=data_format)
    return [shape, *[bias_add_grad(Known(shape), data_format=data_format)] * 4]


@rule("FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3")
def batch_norm_grad(gradient: Known, x: Known, scale: Known, *_: Known, data_format: str = "NHWC") -> list[Shape]:
    return [*batch_norm(Known(merge(gradient.shape, x.shape)), scale, data_format=data_format)[:3], (0,), (0,)]


@rule("SoftmaxCrossEntropyWithLogits")
def cross_entropy(logits: Known, labels: Known) -> list[Shape]:
    sizes = Known(broadcast(logits.shape, labels.shape)).sizes(2)
    return [sizes[:1], sizes]


@rule("SparseSoftmaxCrossEntropyWithLogits InTopKV2")
def sparse_cross_entropy(logits: Known, labels: Known, *_: Known) -> list[Shape]:
    batch, classes = logits.sizes(2)
    batch = same(batch, *labels.sizes(1))
    return [(batch,), (batch, classes)]


@rule("CTCLoss CTCLossV2")
def ctc_loss(logits: Known, *_: Known) -> list[Shape]:
    return [logits.sizes(3)[1:2], logits.sizes(3)]


@rule("SpaceToDepth")
def space_to_depth(x: Known, *, block_size: int = 1, data_format: str = "NHWC") -> Shape:
    sizes = x.sizes(len(data_format))
    spatial = [divided(size, block_size) for size in spatial_part(sizes, data_format)]
    return _laid_out(sizes[0], spatial, product([sizes[channel_axis(data_format)], block_size**2]), data_format)


@rule("DepthToSpace")
def depth_to_space(x: Known, *, block_size: int = 1, data_format: str = "NHWC") -> Shape:
    sizes = x.sizes(len(data_format))
    spatial = [product([size, block_size]) for size in spatial_part(sizes, data_format)]
    return _laid_out(sizes[0], spatial, divided(sizes[channel_axis(data_format)], block_size**2), data_format)


@rule("SpaceToBatchND")
def space_to_batch(x: Known, block: Known, paddings: Known) -> Shape:
    if x.shape is None or block.numbers is None or paddings.array is None:
        return of_rank(x.rank)
    per_axis = zip(x.shape[1:], paddings.array, block.numbers)
    spatial = [divided(total([size, *pair]), factor) for size, pair, factor in per_axis]
    return (product([x.shape[0], *block.numbers]), *spatial, *x.shape[1 + len(spatial) :])


@rule("BatchToSpaceND")
def batch_to_space(x: Known, block: Known, crops: Known) -> Shape:
    if x.shape is None or block.numbers is None or crops.array is None:
        return of_rank(x.rank)
    per_axis = zip(x.shape[1:], crops.array, block.numbers)
    spatial = [total([product([size, factor]), product([-1, total(pair)])]) for size, pair, factor in per_axis]
    return (divided(x.shape[0], product(block.numbers)), *spatial, *x.shape[1 + len(spatial) :])
