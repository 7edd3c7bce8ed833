"""The ops of tf.image and tf.signal."""

from collections.abc import Callable, Sequence

from tfcompkit.systems.shapes.known import Known, Shape, product, unknown
from tfcompkit.systems.shapes.ops.networks import slid
from tfcompkit.systems.shapes.ops.table import rule


@rule("ResizeBilinear ResizeBicubic ResizeArea ResizeNearestNeighbor ResizeNearestNeighborGrad ScaleAndTranslate")
def resize(images: Known, size: Known, *_: Known) -> Shape:
    batch, *_spatial, channels = images.sizes(4)
    return (batch, *(size.as_shape or unknown(2)), channels)


@rule("ImageProjectiveTransformV2 ImageProjectiveTransformV3")
def transform(images: Known, _transforms: Known, size: Known, *_: Known) -> Shape:
    return resize(images, size)


@rule("CropAndResize")
def crop_and_resize(images: Known, boxes: Known, _indices: Known, size: Known) -> Shape:
    return (boxes.sizes(2)[0], *(size.as_shape or unknown(2)), images.sizes(4)[-1])


@rule("ExtractImagePatches")
def patches(
    images: Known,
    *,
    ksizes: Sequence[int] = (),
    strides: Sequence[int] = (),
    rates: Sequence[int] = (),
    padding: str = "",
) -> Shape:
    return slid(images, ksizes[1:-1], product([*ksizes, images.sizes(4)[-1]]), strides, padding, dilations=rates)


@rule("NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4 NonMaxSuppressionV5")
def suppression(
    _boxes: Known, _scores: Known, most: Known, *_: Known, pad_to_max_output_size: bool = False, outputs: int = 1
) -> list[Shape]:
    """The later versions also give the scores, and how many boxes are valid."""
    chosen: Shape = (most.number if pad_to_max_output_size else None,)
    return [chosen] if outputs == 1 else [*[chosen] * (outputs - 1), ()]


@rule("CombinedNonMaxSuppression")
def combined_suppression(
    boxes: Known, _scores: Known, _per_class: Known, most: Known, *_: Known, pad_per_class: bool = False
) -> list[Shape]:
    batch = boxes.sizes(4)[0]
    count = None if pad_per_class else most.number
    return [(batch, count, 4), (batch, count), (batch, count), (batch,)]


@rule("EncodePng")
def encode_png(images: Known) -> Shape:
    return images.shape and images.shape[:-3]


@rule("DecodeJpeg DecodePng DecodeBmp DecodeAndCropJpeg")
def decode_image(*_: Known, channels: int = 0) -> Shape:
    return (None, None, channels or None)


def _real_transform(rank: int, is_forward: bool) -> Callable[[Known, Known], Shape]:
    def transformed(x: Known, lengths: Known) -> Shape:
        """A real signal's spectrum is symmetric, so only half of its last axis is kept."""
        *inner, last = lengths.as_shape or unknown(rank)
        if is_forward and last:
            last = last // 2 + 1
        return None if x.shape is None else (*x.shape[:-rank], *inner, last)

    return transformed


for axes, name in enumerate(("RFFT", "RFFT2D", "RFFT3D"), start=1):
    rule(name)(_real_transform(axes, is_forward=True))
    rule(f"I{name}")(_real_transform(axes, is_forward=False))
