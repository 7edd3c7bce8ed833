"""Element types and constants, as numpy has them."""

import math
import re
from typing import Any, cast

import numpy as np

from tfcompkit.ir import syntax
from tfcompkit.ir.structure import Lineage
from tfcompkit.ir.types import dtype_and_shape
from tfcompkit.ir.types import dtype_of as dtype_of

Array = Any  # an ndarray, or one of numpy's scalars
TRUTHS = {"false": 0, "true": 1}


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
    dtype, shape = dtype_and_shape(value_type)
    if shape is None or None in shape:
        return dtype, None
    return dtype, cast(tuple[int, ...], shape)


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
