"""How an op that only computes hands lateness on. (XLA's value_inference.cc)

XLA follows each element of a tensor on its own. So a value is *certainly* late only if it came by way of ops that are
listed here, each of which was tried on TensorFlow 2.22. Past any other op, it carries a doubt.
"""

from collections.abc import Sequence

import numpy as np

from tfcompkit.ir import queries, tensors
from tfcompkit.ir.arrays import row
from tfcompkit.ir.op_types import tf_types
from tfcompkit.ir.views import Op, Value
from tfcompkit.systems.constants.inputs import data_inputs, origins
from tfcompkit.systems.jit.state import (
    BOUNDED,
    KNOWN,
    MAY_BE_BOUNDED,
    OTHER_DIMENSION,
    RUN_TIME,
    SIMPLIFIED,
    State,
    arising,
    lateness,
)

# A late element of any operand makes an element of the result late.
ELEMENTWISE = tf_types("""
    Abs Add AddN AddV2 Cast Ceil Equal Exp Floor FloorDiv FloorMod Greater GreaterEqual Less LessEqual Log LogicalAnd
    LogicalNot LogicalOr Maximum Minimum Mul Neg NotEqual Pow RealDiv Round Sqrt Square StopGradient Sub
""")
REDUCING = tf_types("All Any ArgMax ArgMin MatMul Max Mean Min Prod Sum")
SCANNING = tf_types("Cumprod Cumsum")
REARRANGING = tf_types("BroadcastTo ExpandDims Fill Reshape ReverseV2 Squeeze Tile Transpose")
STAYS_LATE = ELEMENTWISE | REDUCING | REARRANGING
# These keep only some elements, or mix late ones with others.
PICKING = tf_types("GatherV2 Split TensorListGetItem TensorListPopBack Unpack")
JOINING = tf_types("ConcatV2 Pack")
CHOOSING = tf_types("Select SelectV2")

# XLA cannot work out the results of these at compile time. (TensorFlow can, if they depend on no argument.)
UNEVALUATED = SCANNING | tf_types("""
    AvgPool BatchMatMulV2 Bincount ClipByValue Conv2D Cos DenseBincount Einsum MatMul MaxPool ScatterNd Sin
    TensorListSetItem TensorScatterAdd TensorScatterUpdate UnsortedSegmentSum
""")
# It can for these, and for any op that is listed above and is not among those.
EVALUATED = tf_types("""
    BiasAdd BitwiseAnd BitwiseOr BroadcastArgs BroadcastGradientArgs Bucketize ConcatOffset Div DivNoNan DynamicStitch
    EnsureShape Erf Expm1 GatherNd Identity IdentityN InvertPermutation IsFinite IsNan LeftShift ListDiff Log1p
    LowerBound MatrixDiagV3 Mod OneHot Pad PadV2 Range Reciprocal Relu RightShift Rint Roll Rsqrt Sigmoid Sign
    Slice Softmax Softplus SplitV SquaredDifference StridedSlice Tanh TensorListFromTensor TopKV2
    TruncateDiv UpperBound
""").union(ELEMENTWISE, REDUCING, REARRANGING, PICKING, JOINING, CHOOSING)
# These choose by the input in this place, and an upper bound does not tell which way.
CHOOSE_BY = dict.fromkeys(CHOOSING | tf_types("FloorDiv FloorMod InvertPermutation OneHot Softplus"), 0)
CHOOSE_BY["tf.GatherV2"] = 1


def handed_on(op: Op, inputs: Sequence[State], state: State) -> State:
    """`state` is the worst of the `inputs`."""
    if state.size and not _keeps_rows(op, inputs):
        state = state._replace(size=state.size.doubted(OTHER_DIMENSION))
    if (unevaluated := _unevaluated(op, state)) and lateness(unevaluated) > lateness(state):
        return unevaluated
    if state.level == BOUNDED and op.type in CHOOSE_BY:
        state = _without_bound(op, inputs, state)
    if state.level == KNOWN or op.type in STAYS_LATE:
        return state
    if op.type in SCANNING and not op.attrs.get("exclusive"):
        return state
    if op.type in JOINING:
        return _joined(op, inputs, state)
    if op.type in PICKING:
        return state.doubted(SIMPLIFIED) if state.mixed else state
    if op.type == "tf.StridedSlice" and len(inputs) == 4:
        return state._replace(mixed=False) if _slices_late_rows(op, inputs) else state.doubted(SIMPLIFIED)
    if op.type in CHOOSING and len(inputs) == 3:
        by_condition = lateness(inputs[0]) >= lateness(state)
        by_both_sides = all(side.is_surely(state.level) for side in inputs[1:])
        return state if by_condition or by_both_sides else state.doubted(SIMPLIFIED)
    return state.doubted(_untried(op))


def _keeps_rows(op: Op, inputs: Sequence[State]) -> bool:
    """Whether the result's first size varies if that of the input does. This covers what `tf.boolean_mask` does."""
    if op.type == "tf.Squeeze":
        return op.attrs.get("squeeze_dims") == [1]
    if op.type == "tf.GatherV2":
        return not inputs[0].size and constant_input(op, 2) == 0
    return op.type in ELEMENTWISE or op.type == "tf.Complex"


def _unevaluated(op: Op, state: State) -> State | None:
    """The result of an op that TensorFlow cannot fold, and that XLA is not known to work out."""
    if (op.type in EVALUATED and op.type not in UNEVALUATED) or not op.type.startswith("tf."):
        return None
    if not state.from_argument and state.level == KNOWN:
        return None
    doubt = "" if state.from_argument else state.doubt
    unevaluated = arising(op.index, "unevaluated", doubt=doubt if op.type in UNEVALUATED else _untried(op))
    return unevaluated._replace(size=state.size, from_argument=state.from_argument)


def _untried(op: Op) -> str:
    return f"XLA may be able to work out the result of {op.type.removeprefix('tf.')}"


def _without_bound(op: Op, inputs: Sequence[State], state: State) -> State:
    """Rounding an integer down is a choice too, by the signs of both operands."""
    divides = op.type in ("tf.FloorDiv", "tf.FloorMod")
    place = CHOOSE_BY[op.type]
    if not divides and all(chooser.level == KNOWN for chooser in inputs[place : place + 1]):
        return state
    state = state._replace(level=RUN_TIME)
    is_sure = divides and str(op.results[0].type.dtype).startswith("int")
    return state if is_sure else state.doubted(MAY_BE_BOUNDED)


def _joined(op: Op, inputs: Sequence[State], state: State) -> State:
    parts = inputs[:-1] if op.type == "tf.ConcatV2" else inputs
    wholly_late = lateness(state._replace(mixed=False))
    earlier = [place for place, part in enumerate(parts) if lateness(part) < wholly_late]
    if not earlier:
        return state
    if earlier == [0] and op.type == "tf.ConcatV2" and constant_input(op, -1) == 0:
        first = constant_input(op, 0)
        if first is not None and first.ndim == 1:
            return state._replace(mixed=True, known_rows=len(first))
    return state._replace(mixed=True)


def _slices_late_rows(op: Op, inputs: Sequence[State]) -> bool:
    """Whether a strided slice is sure to have elements, and only late ones."""
    whole, begin = inputs[:2]
    masks = slice_masks(op)
    if begin.level >= max(whole.level, BOUNDED):  # a late index
        return masks["shrink_axis"] == 1 and not masks["begin"] & 1 and not begin.mixed
    starts, ends, strides = (constant_input(op, place) for place in (1, 2, 3))
    if starts is None or ends is None or strides is None:
        return False
    source = source_op(op, 0)
    if source and source.type == "tf.Shape":  # only the first size is sure to vary
        return masks["shrink_axis"] == 1 and starts.tolist() == [0]
    if whole.mixed and (not whole.known_rows or starts.size != 1 or masks["new_axis"] or masks["ellipsis"]):
        return False
    for axis, (start, end, stride) in enumerate(zip(starts.flat, ends.flat, strides.flat)):
        has = {key for key, mask in masks.items() if mask >> axis & 1}
        if has & {"new_axis", "ellipsis"}:
            continue
        if "shrink_axis" in has:
            is_late = start >= whole.known_rows or not whole.mixed
        else:
            first = 0 if "begin" in has else start
            is_late = stride == 1 and first == whole.known_rows and ("end" in has or end > first)
        if not is_late:
            return False
    return True


def slice_masks(op: Op) -> dict[str, int]:
    attrs = op.attrs
    return {key: int(attrs.get(f"{key}_mask", 0)) for key in ("begin", "end", "shrink_axis", "new_axis", "ellipsis")}


def source_of(value: Value) -> Value:
    """What a value is a copy of."""
    return Value(value.program, int(origins(value.program).certain[value.index]))


def source_op(op: Op, place: int) -> Op | None:
    """The op that computes a data input, looking through identities. None for an argument."""
    values = row(data_inputs(op.program), op.index)
    return source_of(Value(op.program, int(values[place]))).op if -len(values) <= place < len(values) else None


def constant(op: Op | None) -> tensors.Array | None:
    """The numbers of a Const, or of a vector that is stacked from some."""
    if op is not None and op.type == "tf.Pack":
        sources = [source_op(op, place) for place in range(len(op.inputs))]
        items = [constant(source) if source and source.type == "tf.Const" else None for source in sources]
        return np.array(items) if all(item is not None and item.ndim == 0 for item in items) else None
    if op is None or op.type != "tf.Const":
        return None
    return tensors.constant(queries.attribute_texts(op.program, op.index).get("value", ""), op.structure.lineage)


def constant_input(op: Op, place: int) -> tensors.Array | None:
    return constant(source_op(op, place))
