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


class Stop(Exception):
    """Raised at an op that cannot be carried out. It stops that op's device, or what follows from that op."""

    def __init__(self, verdict: str, message: str, gap: Skipped | None = None) -> None:
        super().__init__(message)
        self.verdict = verdict
        self.message = message
        self.gap = gap  # what the run was not given, if that is the cause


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
        exact = array
        array = array.astype(dtype or array.dtype)
    except (ValueError, TypeError, OverflowError):
        raise InputError(f"{what} is {str(data)[:60]!r}: expected a number, nested lists or an array") from None
    if array.dtype.kind in "iu" and not np.array_equal(exact, array):
        raise InputError(f"{what} has values that are no {dtype}: expected whole numbers in its range")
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


def known(selector: Any) -> Any:
    """What a branch or a loop goes by."""
    if isinstance(selector, Skipped):
        raise Stop("unknown", f"which way it goes depends on {selector.reason}", selector)
    return selector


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
        text = ", ".join(shown(part, most) for part in value[:most])
        return f"({text}, ...)" if len(value) > most else f"({text})"
    if not is_array(value):
        return "token" if value is None else repr(value)
    items = widened(np.asarray(value).flat[:most]).tolist()
    text = ", ".join(f"{item:.6g}" if isinstance(item, float) else str(item) for item in items)
    if not value.ndim:
        return text
    return f"[{text}, ...]" if value.size > most else f"[{text}]"
