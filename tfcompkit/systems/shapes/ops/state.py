"""Variables and TensorLists: scalar handles, of whose contents something may be known."""

from dataclasses import replace

from tfcompkit.systems.shapes.known import UNKNOWN, Known, Shape, chained, join, total
from tfcompkit.systems.shapes.ops import arrays, slices
from tfcompkit.systems.shapes.ops.table import rule


@rule("VarHandleOp")
def var_handle(*, shape: Shape = None) -> Known:
    return Known((), item=Known(shape))


@rule("ReadVariableOp")
def read_variable(handle: Known) -> Shape:
    return handle.element_shape


@rule("VariableShape")
def variable_shape(handle: Known) -> list[Known]:
    return arrays.shape_of(Known(handle.element_shape))


@rule("ResourceGather")
def resource_gather(handle: Known, indices: Known, *, batch_dims: int = 0) -> Known:
    return slices.gather(Known(handle.element_shape), indices, Known.of(batch_dims), batch_dims=batch_dims)


@rule("ResourceGatherNd")
def resource_gather_nd(handle: Known, indices: Known) -> Shape:
    return slices.gather_nd(Known(handle.element_shape), indices)


@rule("EmptyTensorList")
def empty_list(element_shape: Known, _most: Known) -> Known:
    return Known((), item=Known(element_shape.as_shape), length=0, is_blank=True)


@rule("TensorListReserve")
def reserve(element_shape: Known, length: Known) -> Known:
    return Known((), item=Known(element_shape.as_shape), length=length.number, is_blank=True)


@rule("TensorListFromTensor")
def from_tensor(x: Known, element_shape: Known) -> Known:
    item = Known(arrays.after(x, 1)).refined(element_shape.as_shape)
    return Known((), item=item, length=x.shape[0] if x.shape else None)


@rule("TensorListScatter TensorListScatterV2")
def scatter(x: Known, _indices: Known, element_shape: Known, *_: Known) -> Known:
    return replace(from_tensor(x, element_shape), length=None)


@rule("TensorListSplit")
def split_to_list(x: Known, _element_shape: Known, lengths: Known) -> Known:
    return Known((), item=Known(chained((None,), arrays.after(x, 1))), length=lengths.size)


def _written(items: Known, item: Known) -> Known:
    held = item.refined(items.element_shape) if items.is_blank else join([items.item or UNKNOWN, item])
    return Known((), item=held)


@rule("TensorListPushBack")
def push_back(items: Known, item: Known) -> Known:
    return replace(_written(items, item), length=total([items.length, 1]))


@rule("TensorListSetItem")
def set_item(items: Known, _index: Known, item: Known, *, resize_if_index_out_of_bounds: bool = False) -> Known:
    """No values are kept, since a place that was never written reads as zeros."""
    written = _written(items, replace(item, values=None))
    return written if resize_if_index_out_of_bounds else replace(written, length=items.length)


@rule("TensorListScatterIntoExistingList")
def scatter_into(items: Known, x: Known, _indices: Known) -> Known:
    return _written(items, Known(arrays.after(x, 1)))


@rule("TensorListResize")
def resize(items: Known, length: Known) -> Known:
    return replace(items, item=Known(items.element_shape), length=length.number)


def _item(items: Known, element_shape: Known) -> Known:
    return (items.item or UNKNOWN).refined(element_shape.as_shape)


@rule("TensorListGetItem")
def get_item(items: Known, _index: Known, element_shape: Known) -> Known:
    return _item(items, element_shape)


@rule("TensorListPopBack")
def pop_back(items: Known, element_shape: Known) -> list[Known]:
    return [replace(items, shape=(), length=items.length - 1 if items.length else None), _item(items, element_shape)]


@rule("TensorListStack")
def stack(items: Known, element_shape: Known, *, num_elements: int = -1) -> Shape:
    return chained((items.length if num_elements < 0 else num_elements,), _item(items, element_shape).shape)


@rule("TensorListGather")
def gather_items(items: Known, indices: Known, element_shape: Known) -> Shape:
    return chained((indices.size,), _item(items, element_shape).shape)


@rule("TensorListConcatV2")
def concat_items(items: Known, element_shape: Known, _leading: Known) -> list[Shape]:
    return [chained((None,), arrays.after(_item(items, element_shape), 1)), (None,)]


@rule("TensorListLength")
def length_of(items: Known) -> Known:
    return Known.of(items.length)
