"""Kernels: functions over arrays that run as plain Python on small inputs and through numba on large ones."""

import sys
from collections.abc import Callable
from functools import cached_property, update_wrapper
from typing import Generic, ParamSpec, TypeVar

import numpy as np

P = ParamSpec("P")
R = TypeVar("R")

# Below this many elements plain Python is done before numba has been imported. A browser has no numba.
COMPILE_FROM = sys.maxsize if sys.platform == "emscripten" else 10_000


class kernel(Generic[P, R]):
    """Decorate a function that takes arrays. It may call plain helper functions, but not another kernel.

    numba's cache notices edits to the kernel's own file only, so keep constants and helpers there, or in arrays.py.
    """

    allocates = True

    def __init__(self, function: Callable[P, R], cache: bool = True) -> None:
        self.python = function
        self._is_cached = cache
        update_wrapper(self, function)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return (self.compiled if _length(args) >= COMPILE_FROM else self.python)(*args, **kwargs)

    def for_visits(self, count: int) -> Callable[P, R]:
        """For a call that looks at only so many places of its arrays. A few are not worth compiling for."""
        return self.python if 10 * count < COMPILE_FROM else self

    def bound(self, *args: P.args, **kwargs: P.kwargs) -> Callable[P, R]:
        """For many calls with arguments of just these types, which numba then need not look at each time."""
        return self.python if _length(args) < COMPILE_FROM else self.compiled_for(*args)

    def compiled_for(self, *args: object) -> Callable[P, R]:
        import numba

        return self.compiled.compile(tuple(map(numba.typeof, args)))  # type: ignore[attr-defined]

    @cached_property
    def compiled(self) -> Callable[P, R]:
        from tfcompkit.ir import compiling

        return compiling.compiled(self.python, self.allocates, self._is_cached)


class filling_kernel(kernel[P, R]):
    """A kernel that only fills the arrays that it is given: it makes no list or array, not even a `row`.

    numba then need not count references, so it compiles sooner, and runs faster.
    """

    allocates = False


class NoRoom(Exception):
    """A filling kernel has come to the end of an array, and cannot make it longer."""


def with_room(attempt: Callable[[int], R], room: int) -> R:
    """Start again with twice the room, until it is enough. Room in an `np.empty` costs nothing until it is used."""
    while True:
        try:
            return attempt(room)
        except NoRoom:
            room = 2 * room + 1


def _length(argument: object) -> int:
    if isinstance(argument, tuple):
        return max(map(_length, argument))
    return len(argument) if isinstance(argument, np.ndarray) else 0
