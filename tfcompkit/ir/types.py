"""The type of a value: its text, which also knows its dtype, shape and size."""

import math
import re
from functools import cache, lru_cache
from typing import Any

import numpy as np

from tfcompkit.ir.hlo.shapes import UNBOUNDED, Shape

NUMPY_NAMES = {"pred": "bool", "i1": "bool", "bf16": "bfloat16", "c64": "complex64", "c128": "complex128"}
NUMPY_NAMES |= {"complex<f32>": "complex64", "complex<f64>": "complex128", "!tf_type.string": "object_"}
NUMPY_KINDS = {"s": "int", "i": "int", "u": "uint", "ui": "uint", "f": "float"}


class Type(str):
    """A type as the program writes it. What is not known, or what only an array has, is None.

    >>> import tfcompkit as tk
    >>> g = tk.Builder()
    >>> program = g.build(g.arg("x", "tensor<2x3xf32>"), g.arg("y", "tensor<?x3xi64>"))
    >>> x, y = program.value("x").type, program.value("y").type
    >>> x, x.dtype, x.shape, x.nbytes
    ('tensor<2x3xf32>', dtype('float32'), (2, 3), 24)
    >>> y.shape, y.nbytes
    ((None, 3), None)
    """

    dtype: np.dtype[Any] | None = None
    shape: tuple[int | None, ...] | None = None
    nbytes: int | None = None  # an element takes at least a byte, and a tuple what its parts take


@cache
def dtype_of(element: str) -> np.dtype[Any] | None:
    """For an element type of HLO or MLIR. None if numpy has nothing like it."""
    if element in NUMPY_NAMES:
        name = NUMPY_NAMES[element]
    elif sized := re.fullmatch(r"(ui|[siuf])(\d+)", element):
        name = NUMPY_KINDS[sized[1]] + sized[2]
    elif re.match(r"f\d", element):
        name = f"float{element[1]}_{element[2:].lower()}"  # such as f8E5M2
    else:
        return None
    if hasattr(np, name):
        return np.dtype(getattr(np, name))
    import ml_dtypes

    return np.dtype(getattr(ml_dtypes, name)) if hasattr(ml_dtypes, name) else None


def dtype_and_shape(value_type: str) -> tuple[np.dtype[Any] | None, tuple[int | None, ...] | None]:
    """Of a tensor type of MLIR. Whatever it leaves open is None: the dtype, the shape or one size."""
    parts = re.fullmatch(r"tensor<((?:[\d?*]+x)*)(.+)>", value_type)
    if not parts:
        return None, None
    element = re.sub(r"^!tf_type\.(\w+)ref$", r"\1", parts[2]).replace("int", "i").replace("bool", "i1")
    if "*" in parts[1]:
        return dtype_of(element), None
    return dtype_of(element), tuple(int(size) if size.isdecimal() else None for size in parts[1].split("x")[:-1])


def _array_type(text: str, dtype: np.dtype[Any] | None, shape: tuple[int | None, ...] | None) -> Type:
    found = Type(text)
    found.dtype = dtype
    found.shape = shape
    if dtype is not None and not dtype.hasobject and shape is not None and None not in shape:
        found.nbytes = dtype.itemsize * math.prod(size or 0 for size in shape)
    return found


@lru_cache(maxsize=4096)
def mlir_type(text: str) -> Type:
    return _array_type(text, *dtype_and_shape(text))


@lru_cache(maxsize=4096)
def hlo_type(shape: Shape) -> Type:
    if shape.is_array:
        sizes = tuple(
            None if size == UNBOUNDED or axis in shape.bounded else size for axis, size in enumerate(shape.dimensions)
        )
        return _array_type(shape.text, dtype_of(shape.element), sizes)
    found = Type(shape.text)
    parts = [hlo_type(part).nbytes for part in shape.parts]
    if shape.element != "opaque" and None not in parts:
        found.nbytes = sum(size or 0 for size in parts)
    return found
