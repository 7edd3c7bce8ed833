"""StringFormat: tensors as `tf.print` writes them."""

import re

import numpy as np

from tfcompkit.ir.tensors import Array, is_float, widened
from tfcompkit.systems.execution.ops.elementwise import flushed
from tfcompkit.systems.execution.ops.tf.arrays import require

ESCAPES = {"\n": r"\n", "\r": r"\r", "\t": r"\t", '"': r"\"", "'": r"\'", "\\": r"\\"}


def _element(item: Array) -> str:
    if item.dtype == object:
        return '"' + re.sub(r"""[\0-\x1f\x7f"'\\]""", _escaped, item.item()) + '"'
    if not is_float(item.dtype):
        return "?" if item.dtype.kind == "c" else str(int(item))
    number = flushed(widened(item))
    few, all_digits = (6, 9) if number.dtype == np.float32 else (15, 17)
    short = f"{number:.{few}g}"
    return short if number.dtype.type(short) == number else f"{number:.{all_digits}g}"


def _escaped(found: re.Match[str]) -> str:
    return ESCAPES.get(found[0], f"\\{ord(found[0]):03o}")


def _summary(array: Array, most: int, depth: int = 1) -> str:
    """With the first and the last `most` entries of each dimension."""
    if not array.ndim:
        return _element(array) if most else "..."
    gap = " " if array.ndim == 1 else "\n" * (array.ndim - 1) + " " * depth
    if len(array) and not most:
        return f"[{gap}...]"
    places = [*range(most), None, *range(-most, 0)] if len(array) > 2 * most else range(len(array))
    return "[" + gap.join("..." if k is None else _summary(array[k, ...], most, depth + 1) for k in places) + "]"


def string_format(
    *arrays: Array, template: str | None = None, strtemplate: str = "%s", placeholder: str = "%s", summarize: int = 3
) -> Array:
    """MLIR has a `strtemplate` too, which an import leaves at its default."""
    first, *rest = (strtemplate if template is None else template).split(placeholder)
    require(len(rest) == len(arrays), f"an operand for each of the {len(rest)} placeholders")
    texts = [_summary(array, array.size if summarize < 0 else min(summarize, array.size)) for array in arrays]
    return np.array(first + "".join(text + part for text, part in zip(texts, rest)), object)
