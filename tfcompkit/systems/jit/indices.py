"""The check of indices into a size that only XLA works out. It refuses one that is out of range, as it compiles."""

from collections.abc import Iterator

from tfcompkit.ir.views import Op
from tfcompkit.systems.jit.compiled import Compiled
from tfcompkit.systems.jit.elements import constant_input, slice_masks, source_op
from tfcompkit.systems.jit.fault import Fault
from tfcompkit.systems.jit.shaped import distinct, shaped_sites
from tfcompkit.systems.shapes.rule import Frame

RULE = "XLA checks a constant index against its axis as it compiles, on both sides of a branch."
FIX = "Make sure that the size exceeds the index, or take the element with tf.gather, which XLA does not check."
MAY_FIT = "the size is a value that could not be worked out here, and may be large enough"


def unproved_indices(compiled: Compiled) -> list[Fault]:
    """An index that is proved to be out of range is a misfit. These are proved neither in nor out."""
    return distinct(_faults(compiled))


def _faults(compiled: Compiled) -> Iterator[Fault]:
    for site, frame in shaped_sites(compiled, "tf.StridedSlice"):
        op = site.op
        if op.index in compiled.walk.sizers and _indexes_an_open_axis(frame, op) and not _takes_an_end_of_a_reshape(op):
            sizer = Op(compiled.program, compiled.walk.sizers[op.index])
            problem = f"{site.title} takes an index that may be past the size which {sizer} gives."
            yield site.fault("shape", problem, FIX, MAY_FIT, rule=RULE, cause="index", path=(sizer, op))


def _takes_an_end_of_a_reshape(strided_slice: Op) -> bool:
    """A reshape keeps every element, so it makes no axis empty."""
    source = source_op(strided_slice, 0)
    begin = constant_input(strided_slice, 1)
    return source is not None and source.type == "tf.Reshape" and begin is not None and {*begin.flat} <= {0, -1}


def _indexes_an_open_axis(frame: Frame, strided_slice: Op) -> bool:
    masks = slice_masks(strided_slice)
    shape = frame.inputs(strided_slice.index)[0].shape
    if shape is None or masks["ellipsis"] or masks["new_axis"]:
        return masks["shrink_axis"] > 0 and (shape is None or None in shape)
    return any(size is None and masks["shrink_axis"] >> axis & 1 for axis, size in enumerate(shape))
