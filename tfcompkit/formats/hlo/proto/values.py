"""Shapes and literals, from their protos."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from tfcompkit.formats.hlo.proto.messages import enum_name
from tfcompkit.ir.hlo.shapes import UNBOUNDED, Shape
from tfcompkit.ir.hlo.text import Misfit

UNBOUNDED_SIZE = -(2**63)
LEVELS = "DCSH"  # of a sparse array's dimensions: dense, compressed, singleton, loosely compressed
NUMPY_TYPES = {"pred": "bool", "f16": "<f2", "f32": "<f4", "f64": "<f8", "c64": "<f4", "c128": "<f8"}


def joined(items: Iterable[object], separator: str = ",") -> str:
    return separator.join(map(str, items))


def braced(items: Iterable[object], separator: str = ",") -> str:
    return "{" + joined(items, separator) + "}"


def shape_of(proto: Any) -> Shape:
    element = enum_name(proto, "element_type").lower().removesuffix("_type")
    if not proto.element_type:
        raise Misfit("expected a shape with an element type")
    if element in ("tuple", "buffer"):
        return Shape(element, parts=tuple(map(shape_of, proto.tuple_shapes)))
    if any(size < 0 and size != UNBOUNDED_SIZE for size in proto.dimensions):
        raise Misfit("expected a shape with no negative size")
    sizes = tuple(UNBOUNDED if size == UNBOUNDED_SIZE else size for size in proto.dimensions)
    is_dynamic = zip(sizes, proto.is_dynamic_dimension)
    bounded = tuple(axis for axis, (size, dynamic) in enumerate(is_dynamic) if dynamic and size != UNBOUNDED)
    return Shape(element, sizes, layout=_layout(proto.layout), bounded=bounded)


def _layout(layout: Any) -> str:
    tiles = [joined("*" if size == UNBOUNDED_SIZE else size for size in tile.dimensions) for tile in layout.tiles]
    splits = [f"{split.dimension}:{joined(split.split_indices)}" for split in layout.split_configs]
    details = {
        "D": any(layout.dim_level_types) and joined(LEVELS[level] for level in layout.dim_level_types),
        "T": joined(tiles, ")("),
        "L": layout.tail_padding_alignment_in_elements > 1 and layout.tail_padding_alignment_in_elements,
        "#": layout.index_primitive_type and enum_name(layout, "index_primitive_type").lower(),
        "*": layout.pointer_primitive_type and enum_name(layout, "pointer_primitive_type").lower(),
        "E": layout.element_size_in_bits,
        "S": layout.memory_space,
        "SC": joined(splits, ")("),
        "P": layout.HasField("physical_shape") and shape_of(layout.physical_shape).text,
        "M": layout.dynamic_shape_metadata_prefix_bytes,
    }
    written = "".join(f"{letter}({detail})" for letter, detail in details.items() if detail)
    return joined(layout.minor_to_major) + (f":{written}" if written else "")


def _numpy_type(element: str) -> np.dtype[Any]:
    if element in NUMPY_TYPES:
        return np.dtype(NUMPY_TYPES[element])
    if element[0] in "su":
        return np.dtype(f"<{element[0].replace('s', 'i')}{math.ceil(int(element[1:]) / 8)}")
    import ml_dtypes

    return np.dtype(getattr(ml_dtypes, "bfloat16" if element == "bf16" else f"float{element[1]}_{element[2:]}"))


def _elements(literal: Any, shape: Shape) -> np.ndarray:
    """In the order in which they are stored. Types of under a byte have a byte each."""
    stored = getattr(literal, f"{shape.element}s")
    dtype = _numpy_type(shape.element)
    if not isinstance(stored, bytes):
        flat = np.array(stored, dtype)
    elif shape.element in ("s1", "s2", "s4"):
        spare_bits = 8 - int(shape.element[1])
        flat = np.frombuffer(stored, dtype) << spare_bits >> spare_bits
    else:
        flat = np.frombuffer(stored, dtype, len(stored) // dtype.itemsize)
    if shape.element[0] == "c":
        flat = flat[: len(flat) // 2 * 2].view(f"<c{2 * dtype.itemsize}")
    return flat


def value_of(literal: Any) -> Any:
    """An array, a tuple of values, or None for a token."""
    shape = shape_of(literal.shape)
    if shape.is_tuple:
        return tuple(map(value_of, literal.tuple_literals))
    if not shape.is_array:
        return None
    flat = _elements(literal, shape)
    if len(flat) != shape.count or UNBOUNDED in shape.dimensions or literal.sparse_indices:
        raise Misfit(f"a literal of the shape {shape} has {len(flat):,} elements: expected {shape.count:,}")
    if literal.dynamic_sizes and tuple(literal.dynamic_sizes) != shape.dimensions:
        raise Misfit(f"a literal of the shape {shape} has a dynamic size: expected it to fill its bounds")
    major_to_minor = shape.minor_to_major[::-1]
    return flat.reshape([shape.dimensions[axis] for axis in major_to_minor]).transpose(np.argsort(major_to_minor))


def _real_texts(array: np.ndarray) -> list[str]:
    """With XLA's digits: a few, or if those do not give the number back then enough."""
    if array.itemsize >= 4:
        few, enough = (6, 9) if array.itemsize == 4 else (15, 17)
    else:
        import ml_dtypes

        few = enough = math.ceil(1 + (ml_dtypes.finfo(array.dtype).nmant + 1) * math.log10(2))
    with np.errstate(all="ignore"):
        numbers = array.astype(float).tolist()
        texts = [f"{number:.{few}g}" for number in numbers]
        inexact = np.flatnonzero(np.array(texts, float).astype(array.dtype) != array)
    for place in inexact.tolist():
        is_nan = math.isnan(numbers[place])
        texts[place] = _nan_text(array[place : place + 1]) if is_nan else f"{numbers[place]:.{enough}g}"
    return texts


def _nan_text(one: np.ndarray) -> str:
    """Its sign, and its payload if that is not the usual one."""
    bits = int(one.view(f"<u{one.itemsize}")[0])
    sign = "-" if bits >> (8 * one.itemsize - 1) else ""
    width = {"float64": 52, "float32": 23, "float16": 10, "bfloat16": 7}.get(one.dtype.name)
    if width is None or bits % 2**width == 2 ** (width - 1):
        return f"{sign}nan"
    return f"{sign}nan({bits % 2**width:#x})"


def _element_texts(flat: np.ndarray) -> list[str]:
    if flat.dtype.kind == "c":
        return [f"({real}, {imag})" for real, imag in zip(_real_texts(flat.real), _real_texts(flat.imag))]
    if flat.dtype.kind in "biu":
        return [str(int(number)) for number in flat.tolist()]
    return _real_texts(flat)


def value_text(value: Any) -> str:
    if value is None:
        return "token"
    if isinstance(value, tuple):
        return f"( {joined(map(value_text, value), ', ')} )"
    if value.shape == () and value.dtype == bool:
        return str(value).lower()
    if math.prod(filter(None, value.shape)) > max(value.size, 10**6):
        raise Misfit("expected an empty literal to have at most a million empty rows")
    texts = _element_texts(value.ravel())
    for axis in reversed(range(value.ndim)):
        size = value.shape[axis]
        rows = [joined(texts[row * size : (row + 1) * size], ", ") for row in range(math.prod(value.shape[:axis]))]
        is_tight = axis == value.ndim - 1 and (axis == 0 or size <= 1)
        texts = [f"{{{row}}}" if is_tight else f"{{ {row} }}" for row in rows]
    return texts[0]


def literal_text(literal: Any) -> str:
    """With the shape of each array before it, as a custom call has it."""
    if literal.tuple_literals:
        return f"( {joined(map(literal_text, literal.tuple_literals), ', ')} )"
    return f"{shape_of(literal.shape).text} {value_text(value_of(literal))}"
