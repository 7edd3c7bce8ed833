"""The elements of a TensorProto, as TensorFlow decodes them. (Tensor::FromProto)

Raw content counts if there is any. Otherwise the dtype's own field does, and its last value stands for the rest.
"""

import math
from typing import Any

import numpy as np

from tfcompkit.formats.graphdef.schema import DTYPES

MOST_ELEMENTS = 2**31
MOST_REPEATED_STRINGS = 2**20
# For each dtype: the field that holds its values if they are not raw bytes, and numpy's name for an element.
STORAGE = {
    "float": ("float_val", "<f4"),
    "double": ("double_val", "<f8"),
    "complex64": ("scomplex_val", "<c8"),
    "complex128": ("dcomplex_val", "<c16"),
    "bool": ("bool_val", "?"),
    "int64": ("int64_val", "<i8"),
    "uint32": ("uint32_val", "<u4"),
    "uint64": ("uint64_val", "<u8"),
    "half": ("half_val", "<u2"),
    "bfloat16": ("half_val", "<u2"),
    **{name: ("int_val", name) for name in ("int8", "int16", "int32", "uint8", "uint16")},
    **{name: ("float8_val", "u1") for name in DTYPES.values() if name.startswith("float8") and "_ref" not in name},
}


def sizes_of(tensor: Any) -> list[int]:
    return [size.size for size in tensor.tensor_shape.dim[:]]


def _unpacked(content: bytes, count: int) -> list[bytes] | None:
    """Raw content has the length of each string as a varint, and then all the strings."""
    lengths = list[int]()
    at = length = shift = 0
    while len(lengths) < count and at < len(content) and shift < 35:
        length |= (content[at] & 127) << shift
        shift += 7
        if content[at] < 128:
            lengths.append(length)
            length = shift = 0
        at += 1
    if len(lengths) < count or at + sum(lengths) != len(content):
        return None
    found = []
    for length in lengths:
        found.append(content[at : at + length])
        at += length
    return found


def strings(tensor: Any) -> list[bytes] | None:
    """All of a string tensor's, or one that stands for all. None if they cannot be had."""
    count = math.prod(sizes_of(tensor))
    if tensor.tensor_content:
        return _unpacked(tensor.tensor_content, count)
    given = tensor.string_val[:count] or [b""]
    if len(given) == 1:
        return given
    return given + given[-1:] * (count - len(given)) if count - len(given) <= MOST_REPEATED_STRINGS else None


def has_numbers(tensor: Any) -> bool:
    """Whether `numbers` can have them. Tools that shorten a graph put words such as "<stripped 396 bytes>" for them."""
    dtype = DTYPES[tensor.dtype]
    count = math.prod(sizes_of(tensor))
    if dtype not in STORAGE or count > MOST_ELEMENTS:
        return False
    content = tensor.tensor_content
    if dtype == "bool" and content.translate(None, b"\0\1"):
        return False
    return len(content) in (0, count * np.dtype(STORAGE[dtype][1]).itemsize)


def is_splat(tensor: Any) -> bool:
    """Whether one value stands for all."""
    dtype = DTYPES[tensor.dtype]
    per_value = 2 if dtype.startswith("complex") else 1
    return not tensor.tensor_content and len(getattr(tensor, STORAGE[dtype][0])) // per_value <= 1


def numbers(tensor: Any) -> np.ndarray:
    """All of a tensor's, or one that stands for all. The small floats are given as their bits."""
    count = math.prod(sizes_of(tensor))
    field, storage = STORAGE[DTYPES[tensor.dtype]]
    listed = getattr(tensor, field)
    if tensor.tensor_content or isinstance(listed, bytes):
        given = np.frombuffer(tensor.tensor_content or listed, storage)
    elif np.dtype(storage).kind == "c":
        given = np.array(listed[: len(listed) // 2 * 2], float).view(complex).astype(storage)
    else:
        given = np.array(listed, storage if "64" in field else None).astype(storage)
    given = given[:count] if len(given) else np.zeros(1, storage)
    return given if len(given) == 1 else np.pad(given, (0, count - len(given)), "edge")
