"""The values of a run: numpy arrays, tuples of values, None for a token, and stand-ins for what was not computed."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfcompkit.ir.errors import InputError
from tfcompkit.ir.tensors import Array, widened


@dataclass(frozen=True, repr=False)
class Skipped:
    """Data that the run does not have. `reason` completes "it depends on ...", and `op` is the row that it began at.

    If an option of the run can supply it, `option` says which, and `name` what to give with it.
    """

    op: int
    reason: str
    option: str = ""
    name: str | int = ""

    def __repr__(self) -> str:
        return "?"


class Unknown(Exception):
    """Raised by an op whose result cannot be told, which is then `Skipped`. Its text follows the op's name."""


@dataclass(frozen=True, repr=False)
class Dead:
    """What comes out of the branch of a Switch that was not taken."""

    def __repr__(self) -> str:
        return "dead"


DEAD = Dead()


def is_array(value: object) -> bool:
    return isinstance(value, np.ndarray | np.generic)


def given_array(data: object, dtype: np.dtype[Any] | None, dimensions: tuple[int, ...] | None, what: str) -> Array:
    """The user's data as an array. A flat list is given the shape, and a single number fills it."""
    try:
        array = np.asarray(data)
        if array.dtype.kind == "O" or (array.dtype.kind in "US") != (dtype == np.dtype(object)):
            raise ValueError
        if dtype is not None and dtype.kind in "iu" and not np.array_equal(array, array.astype(dtype)):
            raise InputError(f"{what} has values that are no {dtype}: expected whole numbers in its range")
        array = array.astype(dtype or array.dtype)
    except (ValueError, TypeError, OverflowError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"{what} is {str(data)[:60]!r}: expected a number, nested lists or an array") from None
    if dimensions is None or array.shape == dimensions:
        return array
    if array.ndim == 0:
        return np.broadcast_to(array, dimensions)
    if array.ndim > 1 or array.size != np.prod(dimensions):
        raise InputError(f"{what} has the shape {list(array.shape)}: expected {list(dimensions)}")
    return array.reshape(dimensions)


def leaves(value: object) -> Iterator[Any]:
    if type(value) is tuple:
        for part in value:
            yield from leaves(part)
    else:
        yield value


def mapped(change: Callable[[Any], object], value: object) -> Any:
    return tuple(mapped(change, part) for part in value) if type(value) is tuple else change(value)


def first_skipped(values: Any) -> Skipped | None:
    for value in values:
        if type(value) is Skipped:
            return value
    return None


def digest(value: Any) -> Hashable:
    """Equal for equal values."""
    if isinstance(value, np.ndarray | np.generic):
        return value.shape, (repr(value.tolist()) if value.dtype.kind == "O" else value.tobytes())
    if isinstance(value, dict):
        return frozenset((key, digest(item)) for key, item in value.items())
    return tuple(map(digest, value)) if isinstance(value, tuple | list) else value


def shown(value: Any, most: int = 6) -> str:
    """A short text, such as [1, 2.5, ...]."""
    if isinstance(value, tuple | list):
        return "(" + ", ".join([*(shown(part, most) for part in value[:most]), *["..."] * (len(value) > most)]) + ")"
    if not is_array(value):
        return "token" if value is None else repr(value)
    items = widened(np.asarray(value).flat[:most]).tolist()
    text = ", ".join(f"{item:.6g}" if isinstance(item, float) else str(item) for item in items)
    return f"[{text}{', ...' * (value.size > most)}]" if value.ndim else text
