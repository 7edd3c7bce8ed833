"""What TensorFlow's pure ops compute, as its CPU kernels do.

Each entry is a function of the operands. Its keyword-only parameters are the attributes that it implements; it may also
ask for `results`, their number, and for `result_dtype`.
"""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tfcompkit.ir.tensors import Array
from tfcompkit.systems.execution.ops.elementwise import check_normal
from tfcompkit.systems.execution.ops.tf import kernels
from tfcompkit.systems.execution.ops.tf.arithmetic import ARITHMETIC, BY_ELEMENT, calculated, cast, range_length
from tfcompkit.systems.execution.ops.tf.arrays import ARRAYS, require, scalar
from tfcompkit.systems.execution.ops.tf.printing import string_format
from tfcompkit.systems.execution.values import Stop


def _assert(holds: Array, *_: Array) -> tuple[()]:
    if not scalar(holds):
        raise Stop("fails", "its condition is false")
    return ()


SEMANTICS: dict[str, Callable[..., Any]] = {
    **ARITHMETIC,
    **ARRAYS,
    "Cast": cast,
    "StringFormat": string_format,
    "Assert": _assert,
    "NoOp": lambda: (),
}


def _aligned(arrays: Sequence[Array]) -> list[tuple[int, ...]]:
    """For each dimension, from the last, the operands' sizes."""
    return [*itertools.zip_longest(*(array.shape[::-1] for array in arrays), fillvalue=1)]


def _check_broadcast(arrays: Sequence[Array]) -> None:
    """A kernel joins neighbouring dimensions that are broadcast alike, and has code for up to five."""
    patterns = [[size == 1 for size in sizes] for sizes in _aligned(arrays) if max(sizes) > 1]
    require(len([*itertools.groupby(patterns)]) <= 5, "a broadcast in five dimensions at most")


def compute(name: str, attributes: Mapping[str, Any], arrays: Sequence[Array]) -> Any:
    """Raises ValueError or IndexError where the kernel refuses its operands, and `Unknown` where we cannot tell."""
    function = SEMANTICS[name]
    keywords = kernels.keywords(name, function, attributes)
    if name in ("Log", "Pow"):
        check_normal(*arrays)
    if name in BY_ELEMENT:
        _check_broadcast(arrays)
    return calculated(function, arrays, **keywords) if name in ARITHMETIC else function(*arrays, **keywords)


def least_bytes(name: str, attributes: Mapping[str, Any], arrays: Sequence[Array]) -> float:
    """The size of a result that can be far larger than its operands, so that it is refused before it is made."""
    if name == "Range":
        count = range_length(*arrays)
    elif name == "Tile":
        count = arrays[0].size * math.prod(np.ravel(arrays[1]).tolist())
    elif name == "MatMul":
        count = arrays[0].shape[-1 if attributes.get("transpose_a") else -2]
        count *= arrays[1].shape[-2 if attributes.get("transpose_b") else -1]
    elif name in BY_ELEMENT or name == "SelectV2":
        count = math.prod(map(max, _aligned(arrays)))
    else:
        return 0
    return count * arrays[0].dtype.itemsize
