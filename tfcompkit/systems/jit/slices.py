"""Which late inputs make the size of a slice vary. A late index only moves it."""

from collections.abc import Sequence

from tfcompkit.ir.views import Op
from tfcompkit.systems.jit.elements import constant_input, slice_masks, source_op
from tfcompkit.systems.jit.state import KNOWN, State


def only_moves(op: Op, inputs: Sequence[State]) -> bool:
    """Whether the op is a slice, or the gradient of one, whose late inputs have no say in its size."""
    if op.type == "tf.Slice" and len(inputs) == 3:
        size = constant_input(op, 2)
        return inputs[2].level == KNOWN and (size is None or -1 not in size)
    if op.type == "tf.StridedSlice" and len(inputs) == 4:
        return not varying_axes(op, inputs)
    return op.type == "tf.StridedSliceGrad" and inputs[0].level == KNOWN


def varying_axes(op: Op, inputs: Sequence[State]) -> list[int]:
    """The places in a strided slice that have a range with a late `begin` or `end`."""
    masks = slice_masks(op)
    strides = constant_input(op, 3)
    is_no_range = masks["shrink_axis"] | masks["new_axis"] | masks["ellipsis"]
    return [
        axis
        for axis in range(1 if strides is None else strides.size)
        for place, bound in ((1, "begin"), (2, "end"))
        if inputs[place].level > KNOWN and not (is_no_range | masks[bound]) >> axis & 1
        if not _is_constant_element(source_op(op, place), axis)
    ]


def _is_constant_element(vector: Op | None, place: int) -> bool:
    return vector is not None and vector.type == "tf.Pack" and constant_input(vector, place) is not None
