"""The type of a value: its text, which also knows its dtype, shape and size."""

import math
import re
import sys
from collections.abc import Sequence
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np

from tfcompkit.ir.errors import InputError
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

    shape: tuple[int | None, ...] | None = None
    _element = ""
    _parts: "Sequence[Type] | None" = None  # of a tuple. A token has none

    @cached_property
    def dtype(self) -> np.dtype[Any] | None:
        """numpy's type for an element."""
        return dtype_of(self._element)

    @cached_property
    def nbytes(self) -> int | None:
        """An element takes at least a byte, and a tuple what its parts take."""
        if self._parts is not None:
            sizes = [part.nbytes for part in self._parts]
            return None if None in sizes else sum(size or 0 for size in sizes)
        return array_bytes(self.dtype, self.shape)


def array_bytes(dtype: np.dtype[Any] | None, shape: Sequence[int | None] | None) -> int | None:
    """None unless the shape is fully known, and each element has a fixed size."""
    if shape is None or None in shape or dtype is None or dtype.hasobject:
        return None
    return dtype.itemsize * math.prod(size or 0 for size in shape)


def narrow_types(wanted: str) -> Any:
    """The library that has the types which numpy lacks, such as bfloat16."""
    if sys.platform == "emscripten":
        raise InputError(f"this needs values of type {wanted}, which a browser does not have: install tfcompkit for it")
    import ml_dtypes

    return ml_dtypes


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
    library = narrow_types(name)
    return np.dtype(getattr(library, name)) if hasattr(library, name) else None


def _element_and_shape(value_type: str) -> tuple[str, tuple[int | None, ...] | None]:
    """Of a tensor type of MLIR. The shape, or one size, is None if it is left open."""
    parts = re.fullmatch(r"tensor<((?:[\d?*]+x)*)(.+)>", value_type)
    if not parts:
        return "", None
    element = re.sub(r"^!tf_type\.(\w+)ref$", r"\1", parts[2]).replace("int", "i").replace("bool", "i1")
    if "*" in parts[1]:
        return element, None
    return element, tuple(int(size) if size.isdecimal() else None for size in parts[1].split("x")[:-1])


def dtype_and_shape(value_type: str) -> tuple[np.dtype[Any] | None, tuple[int | None, ...] | None]:
    element, shape = _element_and_shape(value_type)
    return dtype_of(element), shape


def _array_type(text: str, element: str, shape: tuple[int | None, ...] | None) -> Type:
    found = Type(text)
    found._element = element
    found.shape = shape
    return found


@lru_cache(maxsize=4096)
def mlir_type(text: str) -> Type:
    return _array_type(text, *_element_and_shape(text))


@lru_cache(maxsize=4096)
def hlo_type(shape: Shape) -> Type:
    if shape.is_array:
        sizes = tuple(
            None if size == UNBOUNDED or axis in shape.bounded else size for axis, size in enumerate(shape.dimensions)
        )
        return _array_type(shape.text, shape.element, sizes)
    found = Type(shape.text)
    if shape.element != "opaque":
        found._parts = [*map(hlo_type, shape.parts)]
    return found
