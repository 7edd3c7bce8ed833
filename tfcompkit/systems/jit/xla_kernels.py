"""What XLA's kernels really ask of the inputs that they declare constant. Each was tried on a CPU, in 2.22."""

from tfcompkit.ir.facts import facts_today
from tfcompkit.ir.op_types import tf_types
from tfcompkit.ir.views import Op
from tfcompkit.systems.constants.inputs import input_names
from tfcompkit.systems.jit.state import BOUNDED, KNOWN, RUN_TIME

TRIED = tf_types("""
    All Any ArgMax ArgMin AvgPoolGrad BatchToSpaceND Bincount BroadcastArgs BroadcastGradientArgs BroadcastTo Concat
    ConcatOffset ConcatV2 ConjugateTranspose Conv2DBackpropFilter Conv2DBackpropInput Conv3DBackpropInputV2 Cumprod
    Cumsum CumulativeLogsumexp DenseBincount DepthwiseConv2dNativeBackpropFilter DepthwiseConv2dNativeBackpropInput
    DynamicStitch Empty EuclideanNorm ExpandDims Fill GatherV2 IRFFT InTopKV2 LinSpace ListDiff MatrixDiagPartV3
    MatrixDiagV3 MatrixSetDiagV3 Max MaxPoolV2 Mean Min MirrorPad Multinomial OneHot Pad PadV2 ParallelDynamicStitch
    Prod RFFT RFFT2D RandomStandardNormal RandomUniform RandomUniformInt Range Reshape ResizeBilinear
    ResizeNearestNeighbor ResourceStridedSliceAssign ReverseV2 Roll ScatterNd SegmentMaxV2 SegmentMinV2 SegmentProdV2
    SegmentSumV2 Slice SpaceToBatchND SparseToDense Split SplitV StatelessMultinomial StatelessRandomNormal
    StatelessRandomNormalV2 StatelessRandomUniform StatelessRandomUniformIntV2 StatelessRandomUniformV2
    StatelessTruncatedNormal StatelessTruncatedNormalV2 StridedSlice StridedSliceGrad Sum TensorStridedSliceUpdate Tile
    TopKV2 Transpose TruncatedNormal UnravelIndex UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentProd
    UnsortedSegmentSum
""")
# Of those, the ones that ask for less than they declare: by the input's name, the ops that take a later value there.
TAKE_ANY_VALUE = {
    "begin": tf_types("Slice StridedSlice StridedSliceGrad"),
    "end": tf_types("StridedSlice StridedSliceGrad"),
    "k": tf_types("TopKV2"),
    "size": tf_types("Slice"),
}
TAKE_A_BOUND = {
    "dims": tf_types("Fill"),
    "filter_sizes": tf_types("Conv2DBackpropFilter DepthwiseConv2dNativeBackpropFilter"),
    "input_sizes": tf_types("Conv2DBackpropInput Conv3DBackpropInputV2 DepthwiseConv2dNativeBackpropInput"),
    "limit": tf_types("Range"),
    "multiples": tf_types("Tile"),
    "num_elements": tf_types("TensorListReserve"),
    "num_samples": tf_types("Multinomial StatelessMultinomial"),
    "num_segments": tf_types("""
        SegmentMaxV2 SegmentMinV2 SegmentProdV2 SegmentSumV2
        UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentProd UnsortedSegmentSum
    """),
    "orig_input_shape": tf_types("AvgPoolGrad"),
    "output_shape": tf_types("SparseToDense"),
    "s0": tf_types("BroadcastArgs BroadcastGradientArgs"),
    "s1": tf_types("BroadcastArgs BroadcastGradientArgs"),
    "shape": tf_types("""
        BroadcastTo ConcatOffset RandomStandardNormal RandomUniform Reshape StatelessRandomNormalV2
        StatelessRandomUniformV2 StridedSliceGrad
    """),
    "start": tf_types("Range"),
}
TAKE_A_BOUND_AT_TIMES = tf_types("Pad PadV2")  # after the data, but not before it
UNTRIED = "this kernel may take a value that comes at run time, as some do"


def latest_taken(op: Op, place: int) -> int:
    """The latest level at which the kernel is sure to take this input."""
    name = input_names(op.program, op.index)[place]
    if op.type in TAKE_ANY_VALUE.get(name, ()):
        return RUN_TIME
    return BOUNDED if op.type in TAKE_A_BOUND.get(name, ()) else KNOWN


def doubt_of_refusal(op: Op, place: int, level: int) -> str:
    """Why the kernel might take a value that is later than that all the same; "" if it will not."""
    name = input_names(op.program, op.index)[place]
    if name not in facts_today(op.type).const_inputs:
        return "" if name in op.facts.const_inputs else UNTRIED  # the user's own facts are taken at their word
    if op.type not in TRIED:
        return UNTRIED
    if level == BOUNDED and op.type in TAKE_A_BOUND_AT_TIMES:
        return "the value has an upper bound, which may be enough for this kernel"
    return ""
