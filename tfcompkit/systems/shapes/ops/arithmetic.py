"""Elementwise ops and reductions. On small integer tensors they also work out the values."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tfcompkit.ir.op_types import tf_types
from tfcompkit.systems.shapes.known import Known, Shape, axis_in, broadcast, merge, of_rank, product, spliced, total
from tfcompkit.systems.shapes.ops.table import RULES, rule

FOLDED: dict[str, Callable[..., Any]] = {
    "Add AddV2": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "FloorDiv": lambda a, b: a // b if b else None,
    "FloorMod": lambda a, b: a % b if b else None,
    "Maximum LogicalOr": max,
    "Minimum LogicalAnd": min,
    "Less": operator.lt,
    "LessEqual": operator.le,
    "Greater": operator.gt,
    "GreaterEqual": operator.ge,
    "Neg": operator.neg,
    "Abs": abs,
    "LogicalNot": operator.not_,
    "Cast": lambda value: value,
    "SelectV2": lambda condition, a, b: a if condition else b,
}
REDUCED: dict[str, Callable[..., Any]] = {"Sum": total, "Prod": product, "Max Any": max, "Min All": min}


def folded(compute: Callable[..., Any], *inputs: Known) -> Known:
    result = Known(broadcast(*(one.shape for one in inputs)))
    if not all(one.values for one in inputs) or result.array is None:
        return result
    each = np.frompyfunc(lambda *values: None if None in values else compute(*values), len(inputs), 1)
    return Known.of(each(*(one.array for one in inputs)))


def _folding(compute: Callable[..., Any]) -> Callable[..., Known]:
    return lambda *inputs: folded(compute, *inputs)


def _comparing(compute: Callable[..., Any]) -> Callable[..., Known]:
    def compare(a: Known, b: Known, *, incompatible_shape_error: bool = True) -> Known:
        """Without that error, shapes that do not fit give a scalar."""
        is_safe = incompatible_shape_error or () in (a.shape, b.shape) or (a.shape == b.shape and a.size is not None)
        return folded(compute, a, b) if is_safe else Known()

    return compare


def _reducing(compute: Callable[..., Any]) -> Callable[..., Known]:
    def reduce(x: Known, axes: Known, *, keep_dims: bool = False) -> Known:
        shape = reduction(x, axes, keep_dims=keep_dims)
        return Known(shape, (compute(x.numbers),) if x.numbers and product(shape) == 1 else None)

    return reduce


for names, function in FOLDED.items():
    rule(names)(_folding(function))
for names, function in REDUCED.items():
    rule(names)(_reducing(function))
rule("Equal")(_comparing(operator.eq))
rule("NotEqual")(_comparing(operator.ne))


@rule("""Acos Acosh Asin Asinh Atan Atanh Cos Cosh Sin Sinh Tan Tanh Ceil Floor Rint Round Sign Exp Expm1 Log Log1p Sqrt
    Rsqrt Square Reciprocal Inv Erf Erfc Erfinv Ndtri Lgamma Digamma Dawsn Expint FresnelCos FresnelSin Spence BesselI0
    BesselI0e BesselI1 BesselI1e BesselJ0 BesselJ1 BesselK0 BesselK0e BesselK1 BesselK1e BesselY0 BesselY1 IsFinite
    IsInf IsNan Invert PopulationCount Real Imag Angle Conj ComplexAbs Sigmoid Relu Relu6 Elu Selu LeakyRelu Softplus
    Softsign Softmax LogSoftmax OnesLike ClipByValue Cumsum Cumprod CumulativeLogsumexp Bucketize CheckNumerics
    CheckNumericsV2 Reverse ReverseV2 ReverseSequence Roll RandomShuffle StatelessShuffle AsString
    StringToNumber StringToHashBucket StringToHashBucketFast StringToHashBucketStrong StringLength StringLower
    StringUpper StringStrip StaticRegexReplace RegexReplace StaticRegexFullMatch RegexFullMatch EncodeBase64
    DecodeBase64 FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel
    QuantizeAndDequantizeV2 QuantizeAndDequantizeV3 QuantizeAndDequantizeV4 TensorScatterUpdate TensorScatterAdd
    TensorScatterSub TensorScatterMin TensorScatterMax TensorStridedSliceUpdate InplaceUpdate InplaceAdd InplaceSub
    XlaDynamicUpdateSlice XlaSharding CrossReplicaSum CollectiveReduceV2 Print DeepCopy FFT FFT2D FFT3D IFFT IFFT2D
    IFFT3D MatrixBandPart MatrixSetDiagV2 MatrixSetDiagV3 RGBToHSV HSVToRGB AdjustHue AdjustSaturation AdjustContrastv2
    DrawBoundingBoxesV2 LRN LRNGrad MaxPoolGrad MaxPoolGradV2 MaxPool3DGrad MaxPoolGradWithArgmax
    Dilation2DBackpropInput AssignAdd AssignSub ApplyGradientDescent ApplyMomentum ApplyAdam ScatterUpdate
    ScatterAdd ScatterSub""")
def like_first(x: Known, *_: Known) -> Shape:
    return x.shape


@rule("InvertPermutation")
def invert_permutation(order: Known) -> Known:
    return Known.of(np.argsort(order.numbers).tolist()) if order.numbers else Known(order.sizes(1))


@rule("ResizeBilinearGrad ResizeBicubicGrad ScaleAndTranslateGrad Dilation2DBackpropFilter TridiagonalSolve Assign")
def like_second(_first: Known, x: Known, *_: Known) -> Shape:
    return x.shape


@rule("""Div RealDiv DivNoNan MulNoNan TruncateDiv Mod TruncateMod Pow SquaredDifference Atan2 Xdivy Xlogy Xlog1py
    BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift Complex Igamma Igammac IgammaGradA RandomGammaGrad Zeta
    Polygamma Betainc NextAfter ApproximateEqual StringJoin Substr""")
def broadcasting(*inputs: Known) -> Shape:
    return broadcast(*(one.shape for one in inputs))


BROADCASTING = {name for name in RULES if RULES[name] is broadcasting} | tf_types(" ".join(FOLDED))


@rule("""SigmoidGrad TanhGrad SqrtGrad RsqrtGrad ReciprocalGrad InvGrad ReluGrad Relu6Grad EluGrad SeluGrad
    LeakyReluGrad SoftplusGrad SoftsignGrad FakeQuantWithMinMaxArgsGradient AccumulateNV2 Cross""")
def all_alike(*inputs: Known) -> Shape:
    return merge(*(one.shape for one in inputs))


@rule("AddN")
def add_n(*inputs: Known) -> Known:
    """Gradients also add TensorLists."""
    written = [one.element_shape for one in inputs if one.item and not one.is_blank]
    return Known(all_alike(*inputs), item=Known(written[0]) if written else None)


@rule("ZerosLike")
def zeros_like(x: Known) -> Known:
    return Known(x.shape, item=x.item and Known(x.element_shape), length=x.length)


@rule("Select")
def select(condition: Known, a: Known, b: Known) -> Known:
    shape = merge(a.shape, b.shape, condition.shape if (condition.rank or 0) > 1 else None)
    if condition.shape == () and condition.number is not None:
        return (a if condition.number else b).refined(shape)
    return Known(shape)


@rule("Mean EuclideanNorm ReduceJoin")
def reduction(x: Known, axes: Known, *, keep_dims: bool = False) -> Shape:
    if x.shape is None:
        return None
    if axes.numbers is None:
        if keep_dims:
            return tuple(1 if size == 1 else None for size in x.shape)
        return of_rank(len(x.shape) - 1) if axes.size == 1 and x.shape else None
    reduced = set(map(partial(axis_in, rank=len(x.shape)), axes.numbers))
    if keep_dims:
        return tuple(1 if axis in reduced else size for axis, size in enumerate(x.shape))
    return tuple(size for axis, size in enumerate(x.shape) if axis not in reduced)


@rule("ArgMax ArgMin")
def arg_max(x: Known, axis: Known) -> Shape:
    if x.shape is None or len(x.shape) <= 1:
        return None if x.shape is None else ()
    return of_rank(len(x.shape) - 1) if axis.number is None else spliced(x.shape, axis.number)


@rule("Range")
def range_(start: Known, limit: Known, delta: Known) -> Known:
    if None in (start.number, limit.number) or not delta.number:
        return Known((None,))
    steps = (limit.number - start.number) / delta.number
    if steps < 0 or (isinstance(delta.number, float) and 0 < abs(steps - round(steps)) < 1e-6 * steps):
        return Known((None,))  # an error, or a matter of rounding
    result = Known((math.ceil(steps),))
    if result.array is None:
        return result
    return Known.of([start.number + step * delta.number for step in range(math.ceil(steps))])


@rule("LinSpace")
def lin_space(_start: Known, _stop: Known, count: Known) -> Shape:
    return (count.number,)
