"""Element types and constants, as numpy has them."""

import math
import re
from functools import cache
from typing import Any

import numpy as np

from tfcompkit.ir import syntax
from tfcompkit.ir.structure import Lineage

Array = Any  # an ndarray, or one of numpy's scalars
NUMPY_NAMES = {"pred": "bool", "i1": "bool", "bf16": "bfloat16", "c64": "complex64", "c128": "complex128"}
NUMPY_KINDS = {"s": "int", "i": "int", "u": "uint", "ui": "uint", "f": "float"}
TRUTHS = {"false": 0, "true": 1}


@cache
def dtype_of(element: str) -> np.dtype[Any] | None:
    """For an element type of HLO or MLIR. None if numpy has nothing like it."""
    sized = re.fullmatch(r"(ui|[siuf])(\d+)", element)
    name = NUMPY_NAMES.get(element) or (sized and NUMPY_KINDS[sized[1]] + sized[2])
    name = name or {"complex<f32>": "complex64", "complex<f64>": "complex128", "!tf_type.string": "object_"}.get(
        element
    )
    name = name or re.sub(r"^f(\d)", r"float\1_", element.lower())
    if not hasattr(np, name):
        import ml_dtypes

        return (
            np.dtype(getattr(ml_dtypes, name))
            if re.match(r"b?float\d|u?int\d", name) and hasattr(ml_dtypes, name)
            else None
        )
    return np.dtype(getattr(np, name))


def is_float(dtype: np.dtype[Any]) -> bool:
    return "float" in dtype.name


def widened(array: Array) -> Array:
    """Arithmetic on the small types is done in a larger one, and rounded once at the end."""
    dtype = array.dtype
    if dtype.kind in "biucO" or (dtype.kind == "f" and dtype.itemsize > 2):
        return array
    return array.astype(np.float32 if is_float(dtype) else np.int32)


def described(value_type: str) -> tuple[np.dtype[Any] | None, tuple[int, ...] | None]:
    """A tensor type's dtype, and its sizes if all are known."""
    sizes, element = (
        parts.groups() if (parts := re.fullmatch(r"tensor<((?:[\d?*]+x)*)(.*)>", value_type)) else ("*", "")
    )
    element = re.sub(r"^!tf_type\.(\w+)ref$", r"\1", element).replace("int", "i").replace("bool", "i1")
    return dtype_of(element) if element else None, None if re.search("[?*]", sizes) else tuple(
        map(int, sizes.split("x")[:-1])
    )


def constant(written: str, lineage: Lineage) -> Array | None:
    """From MLIR's text for a tensor. None if that leaves the values out."""
    body, _, value_type = lineage.aliases.get(written, written).rpartition(" : ")
    (kind, sizes), (form, _, inside) = described(value_type), body[:-1].partition("<")
    if kind is None or sizes is None or form not in ("dense", "dense_resource"):
        return None
    if form == "dense_resource":
        listed = re.search(rf'\b{re.escape(inside)}: "0x\w{{8}}(\w*)"', lineage.trailer)
        data = lineage.blobs[inside]() if inside in lineage.blobs else bytes.fromhex(listed[1]) if listed else None
        return None if data is None else np.frombuffer(data, kind).reshape(sizes)
    if kind.kind == "O":
        items = np.array([syntax.unquote(item) for item in re.findall(syntax.STRING, inside)], object)
    elif inside.startswith('"0x'):
        packed = np.frombuffer(bytes.fromhex(inside[3:-1]), np.uint8)
        is_bits = kind.kind == "b" and len(packed) != math.prod(sizes)
        items = (
            np.unpackbits(packed, bitorder="little")[: math.prod(sizes)].astype(bool) if is_bits else packed.view(kind)
        )
    else:
        words = re.findall(r"0x\w+|true|false|[-+]?\d[\d.]*(?:[eE][-+]?\d+)?", inside)
        items = _numbers(words, np.zeros(0, kind).real.dtype).view(kind) if kind.kind == "c" else _numbers(words, kind)
    return np.broadcast_to(items[0], sizes) if len(items) == 1 and kind.kind != "O" else np.resize(items, sizes)


def _numbers(words: list[str], kind: np.dtype[Any]) -> Array:
    if not is_float(kind):
        whole = [TRUTHS[word] if word in TRUTHS else int(word, 16 if "x" in word else 10) % 2**64 for word in words]
        return np.array(whole, np.uint64).astype(kind)
    items = np.array([0.0 if word.startswith("0x") else float(word) for word in words]).astype(kind)
    bits = {place: int(word, 16) for place, word in enumerate(words) if word.startswith("0x")}
    items.view(f"u{kind.itemsize}")[list(bits)] = list(bits.values())
    return items
