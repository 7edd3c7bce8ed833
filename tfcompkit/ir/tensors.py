"""Element types and constants, as numpy has them."""

import math
import re
from typing import Any, cast

import numpy as np

from tfcompkit.ir import syntax
from tfcompkit.ir.structure import Lineage
from tfcompkit.ir.types import dtype_and_shape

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
    kind, sizes = described(value_type)
    form, _, inside = body[:-1].partition("<")
    if kind is None or sizes is None or form not in ("dense", "dense_resource"):
        return None
    if form == "dense_resource":
        data = blob(inside, lineage)
        return None if data is None else np.frombuffer(data, kind).reshape(sizes)
    if kind.kind == "O":
        return np.resize(np.array([syntax.unquote(item) for item in re.findall(syntax.STRING, inside)], object), sizes)
    if inside.startswith('"0x'):
        items = _unpacked(bytes.fromhex(inside[3:-1]), kind, math.prod(sizes))
    else:
        words = re.findall(r"0x\w+|true|false|[-+]?\d[\d.]*(?:[eE][-+]?\d+)?", inside)
        items = _numbers(words, np.zeros(0, kind).real.dtype).view(kind) if kind.kind == "c" else _numbers(words, kind)
    return np.broadcast_to(items[0], sizes) if len(items) == 1 else np.resize(items, sizes)


def blob(name: str, lineage: Lineage) -> bytes | None:
    if name in lineage.blobs:
        return lineage.blobs[name]()
    listed = re.search(rf'\b{re.escape(name)}: "0x\w{{8}}(\w*)"', lineage.trailer)
    return bytes.fromhex(listed[1]) if listed else None


def _unpacked(data: bytes, kind: np.dtype[Any], count: int) -> Array:
    """Booleans may be packed eight to a byte."""
    packed = np.frombuffer(data, np.uint8)
    if kind.kind == "b" and len(packed) != count:
        return np.unpackbits(packed, bitorder="little")[:count].astype(bool)
    return packed.view(kind)


def _numbers(words: list[str], kind: np.dtype[Any]) -> Array:
    if not is_float(kind):
        whole = [TRUTHS[word] if word in TRUTHS else int(word, 16 if "x" in word else 10) % 2**64 for word in words]
        return np.array(whole, np.uint64).astype(kind)
    items = np.array([0.0 if word.startswith("0x") else float(word) for word in words]).astype(kind)
    bits = {place: int(word, 16) for place, word in enumerate(words) if word.startswith("0x")}
    items.view(f"u{kind.itemsize}")[list(bits)] = list(bits.values())
    return items
