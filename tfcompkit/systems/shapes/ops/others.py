"""Ops with results of a fixed shape, and those on random numbers, strings, tables, and sparse and ragged tensors."""

from collections.abc import Callable, Sequence

from tfcompkit.systems.shapes.known import Known, Shape, chained, of_rank
from tfcompkit.systems.shapes.ops.arrays import after
from tfcompkit.systems.shapes.ops.table import rule

FIXED: dict[str, Shape | list[Shape]] = {
    """L2Loss VarIsInitializedOp IsVariableInitialized StringFormat Timestamp SerializeTensor ReadFile EncodeJpeg
    OptionalFromValue OptionalNone OptionalHasValue HashTableV2 LookupTableSizeV2 SummaryWriter ScalarSummary
    HistogramSummary MergeSummary StatelessRandomGetAlg TensorArraySizeV3 ShardedFilename IteratorV2
    AnonymousIteratorV3 TPUCompilationResult XlaReplicaId""": (),
    "StatelessRandomGetKeyCounter": [(1,), (2,)],
    "RngReadAndSkip": (3,),
    "StringSplit StringSplitV2": [(None, 2), (None,), (2,)],
    "UnicodeDecode UnicodeDecodeWithOffsets RaggedRange": (None,),
    "TensorArrayV3 TensorArrayGradV3": [(2,), ()],
    "TensorArrayWriteV3 TensorArrayScatterV3 TensorArraySplitV3": (),
}


def _always(answer: Shape | list[Shape]) -> Callable[..., Shape | list[Shape]]:
    return lambda *_: answer


for names, fixed in FIXED.items():
    rule(names)(_always(fixed))


@rule("IteratorGetNext IteratorGetNextSync OptionalGetValue")
def stated_for_each(*_: Known, output_shapes: Sequence[Shape] = ()) -> list[Shape]:
    return list(output_shapes)


@rule("Multinomial StatelessMultinomial")
def multinomial(logits: Known, count: Known, *_: Known) -> Shape:
    return (logits.sizes(2)[0], count.number)


@rule("RandomGamma RandomPoisson RandomPoissonV2")
def samples_of_each(shape: Known, parameters: Known) -> Shape:
    return chained(shape.as_shape, parameters.shape)


@rule("LookupTableFindV2")
def table_find(_table: Known, keys: Known, default: Known) -> Shape:
    """A scalar default means scalar values."""
    return keys.shape if default.shape == () else None


@rule("HistogramFixedWidth")
def histogram(_x: Known, _range: Known, bins: Known) -> Shape:
    return (bins.number,)


@rule("UnravelIndex")
def unravel_index(indices: Known, shape: Known) -> Shape:
    return chained((shape.size,), indices.shape)


@rule("SparseReorder")
def sparse_reorder(indices: Known, values: Known, _shape: Known) -> list[Shape]:
    return [indices.sizes(2), values.sizes(1)]


@rule("SparseReshape")
def sparse_reshape(indices: Known, _shape: Known, target: Known) -> list[Shape]:
    return [(indices.sizes(2)[0], target.size), target.sizes(1)]


@rule("SparseFillEmptyRows")
def fill_empty_rows(indices: Known, values: Known, shape: Known, _default: Known) -> list[Shape]:
    return [(None, indices.sizes(2)[1]), (None,), (shape.as_shape or (None,))[:1], values.sizes(1)]


@rule("RaggedTensorToTensor")
def ragged_to_tensor(
    shape: Known, values: Known, _default: Known, *partitions: Known, row_partition_types: Sequence[str] = ()
) -> Shape:
    if shape.number != -1 or shape.shape != ():
        return shape.as_shape
    ragged_rank = len(partitions) - row_partition_types.count("FIRST_DIM_SIZE")
    return chained(of_rank(ragged_rank + 1), after(values, 1))


@rule("TensorArrayGatherV3")
def tensor_array_gather(_handle: Known, indices: Known, _flow: Known, *, element_shape: Shape = None) -> Shape:
    return chained((indices.size,), element_shape)
