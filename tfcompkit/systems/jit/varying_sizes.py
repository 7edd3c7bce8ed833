"""The check of varying sizes. XLA pads such a tensor to its largest size, and some ops cannot work with that."""

from collections.abc import Iterator
from itertools import permutations

from tfcompkit.ir.op_types import tf_types
from tfcompkit.ir.tensors import Array
from tfcompkit.ir.views import Op, thing_at
from tfcompkit.systems.jit.compiled import Compiled
from tfcompkit.systems.jit.elements import constant_input, slice_masks
from tfcompkit.systems.jit.fault import Fault
from tfcompkit.systems.jit.slices import varying_axes
from tfcompkit.systems.jit.state import KNOWN, OTHER_DIMENSION, State, nodes_on

RULE = "XLA pads a tensor whose size varies to its largest size, and not every op can tell the padding from the data."
NEED_FIXED_SIZES = tf_types("""
    Cholesky FFT FFT2D FFT3D IFFT IFFT2D IFFT3D IRFFT IRFFT2D IRFFT3D MatrixInverse MatrixSolve MatrixTriangularSolve
    RFFT RFFT2D RFFT3D SelfAdjointEigV2
""")
MAY_FIT = "its largest size may be the one that is needed"
FIX = "Keep the size fixed: mask with a three-argument tf.where, or take a window with tf.slice or tf.gather."


def varying_sizes(compiled: Compiled) -> Iterator[Fault]:
    """The ops that cannot take or give a tensor whose size is known only at run time."""
    for index, inputs in compiled.walk.sized_late.items():
        site = compiled.site(index)
        if not (found := _trouble(compiled, site.op, inputs)):
            continue
        what, state = found
        path = tuple(thing_at(compiled.program, node) for node in nodes_on(state.at(index).trail))
        problem = f"{site.title} {what}, which depends on {path[0]}."
        yield site.fault("varying size", problem, FIX, state.doubt, rule=RULE, path=path)


def _trouble(compiled: Compiled, op: Op, inputs: list[State]) -> tuple[str, State] | None:
    """What the op does that XLA cannot, and the state to blame."""
    size = inputs[0].size
    if op.type in NEED_FIXED_SIZES:
        size = size or inputs[-1].size
        return size and ("takes a tensor of varying size", size)
    if op.type == "tf.Reshape" and size and _is_fixed(constant_input(op, 1)):
        return "gives a fixed shape to a tensor of varying size", size.doubted(MAY_FIT)
    for place, axis in _pinned_axes(compiled, op):
        shape = compiled.walk.known(op.operands[place].index).shape or ()
        if (varying := inputs[place].size) and -len(shape) <= axis < len(shape) and shape[axis] is None:
            return "needs a fixed size where it varies", varying.doubted(MAY_FIT)
    if op.type == "tf.StridedSlice" and len(inputs) == 4:
        return _strided(compiled, op, inputs)
    if op.type == "tf.StridedSliceGrad" and len(inputs) == 5 and inputs[4].size and varying_axes(op, inputs):
        return "is the gradient of a slice of varying size", inputs[4].size.doubted("XLA compiles many of these")
    return None


def _pinned_axes(compiled: Compiled, op: Op) -> Iterator[tuple[int, int]]:
    """Each input's place, with an axis of it whose size must be one given number."""
    if op.type == "tf.Squeeze":
        yield from ((0, axis) for axis in op.attrs.get("squeeze_dims", ()))
    elif op.type == "tf.Unpack":
        yield 0, op.attrs.get("axis", 0)
    elif op.type in ("tf.MatMul", "tf.BatchMatMulV2") and len(op.operands) == 2:
        left = -2 if op.attrs.get("transpose_a") or op.attrs.get("adj_x") else -1
        right = -1 if op.attrs.get("transpose_b") or op.attrs.get("adj_y") else -2
        for (place, axis), (other, other_axis) in permutations([(0, left), (1, right)]):
            shape = compiled.walk.known(op.operands[other].index).shape or ()
            if len(shape) > 1 and shape[other_axis] is not None:
                yield place, axis


def _is_fixed(shape: Array | None) -> bool:
    """A shape of one element is passed over: it is what a gradient gives to a scalar."""
    return shape is not None and -1 not in shape and shape.prod() > 1


def _strided(compiled: Compiled, op: Op, inputs: list[State]) -> tuple[str, State] | None:
    strides = constant_input(op, 3)
    axes = [] if strides is None else [axis for axis, stride in enumerate(strides.flat) if stride != 1]
    if set(axes) & set(varying_axes(op, inputs)):
        return "has a stride and a bound that comes at run time", inputs[1] if inputs[1].level > KNOWN else inputs[2]
    if axes and inputs[0].size and not _has_fixed_sizes(compiled, op, axes):
        is_first = 0 in axes and not slice_masks(op)["new_axis"]
        return "strides along a varying size", inputs[0].size if is_first else inputs[0].size.doubted(OTHER_DIMENSION)
    return None


def _has_fixed_sizes(compiled: Compiled, strided_slice: Op, axes: list[int]) -> bool:
    shape = compiled.walk.known(strided_slice.operands[0].index).shape
    masks = slice_masks(strided_slice)
    if shape is None or masks["ellipsis"] or masks["new_axis"]:
        return False
    return all(size is not None for axis, size in enumerate(shape) if axis in axes)
