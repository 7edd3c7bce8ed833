"""Rules that run backwards: from an op's first result and its inputs, the shapes that the inputs must have."""

from collections.abc import Callable, Sequence

from tfcompkit.ir.op_types import tf_types
from tfcompkit.systems.shapes.known import Known, Shape, Size, inserted, of_rank, product, same, spliced, unknown
from tfcompkit.systems.shapes.ops.networks import channel_axis, spatial_part

Need = Callable[..., list[Shape]]
NEEDS: dict[str, Need] = {}


def need(names: str) -> Callable[[Need], Need]:
    def register(function: Need) -> Need:
        NEEDS.update(dict.fromkeys(tf_types(names), function))
        return function

    return register


@need("MatMul")
def matmul(result: Known, a: Known, b: Known, *, transpose_a: bool = False, transpose_b: bool = False) -> list[Shape]:
    rows, columns = result.sizes(2)
    inner = same(a.sizes(2)[0 if transpose_a else 1], b.sizes(2)[1 if transpose_b else 0])
    return [(inner, rows) if transpose_a else (rows, inner), (columns, inner) if transpose_b else (inner, columns)]


@need("BiasAdd")
def bias_add(result: Known, *_: Known, data_format: str = "NHWC") -> list[Shape]:
    return [None, (result.shape[channel_axis(data_format)] if result.shape else None,)]


@need("Conv2D Conv3D")
def convolution(
    result: Known,
    x: Known,
    _filters: Known,
    *,
    strides: Sequence[int] = (),
    padding: str = "",
    data_format: str = "NHWC",
    dilations: Sequence[int] = (),
) -> list[Shape]:
    """With groups a filter takes fewer channels than there are, so that size stays open."""
    sizes = result.sizes(len(strides))
    window: list[Size] = [None] * (len(strides) - 2)
    if padding == "VALID" and {*strides, *dilations} == {1}:
        pairs = spatial_part(list(zip(x.sizes(len(strides)), sizes)), data_format)
        window = [before - after + 1 if before and after else None for before, after in pairs]
    return [unknown(len(strides)), (*window, None, sizes[channel_axis(data_format)])]


@need("MaxPool AvgPool ResizeBilinear ResizeNearestNeighbor DepthwiseConv2dNative")
def image(*_: Known) -> list[Shape]:
    return [unknown(4)]


@need("StatelessRandomGetKeyCounter")
def seed(*_: Known) -> list[Shape]:
    return [(2,)]


@need("Reshape")
def reshape(result: Known, x: Known, _shape: Known) -> list[Shape]:
    if x.shape is None or x.shape.count(None) != 1 or not result.size:
        return []
    axis = x.shape.index(None)
    return [spliced(x.shape, axis, result.size // (product(spliced(x.shape, axis)) or 1))]


@need("Transpose")
def transpose(result: Known, _x: Known, order: Known) -> list[Shape]:
    if result.shape is None or order.numbers is None:
        return [of_rank(result.rank)]
    return [tuple(result.shape[order.numbers.index(axis)] for axis in range(len(result.shape)))]


@need("Sum Mean")
def reduction(result: Known, _x: Known, axes: Known, *, keep_dims: bool = False) -> list[Shape]:
    if result.shape is None or keep_dims or axes.number is None:
        return [of_rank(result.rank) if keep_dims else None]
    return [inserted(result.shape, axes.number, None)]


@need("GatherV2")
def gather(result: Known, _x: Known, indices: Known, axis: Known, *, batch_dims: int = 0) -> list[Shape]:
    if result.shape is None or indices.shape is None or axis.number != 0 or batch_dims:
        return []
    return [(None, *result.shape[len(indices.shape) :])]
