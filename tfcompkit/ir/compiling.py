"""How a kernel and its helpers are handed to numba. Only a large input gets this module, and so numba, imported."""

from collections.abc import Callable
from dis import get_instructions
from types import FunctionType
from typing import Any

import numba
from numba.core.registry import CPUDispatcher

_helpers: dict[tuple[FunctionType, bool], "Helper"] = {}


class Helper(CPUDispatcher):  # type: ignore[misc]
    """A function that kernels call. numba would compile it anew for each constant and each width of integer."""

    def get_call_template(self, args: tuple[Any, ...], kws: dict[str, Any]) -> Any:
        plain = map(numba.types.unliteral, args)
        return super().get_call_template(tuple(numba.int64 if one == numba.int32 else one for one in plain), kws)


def compiled(function: Any, allocates: bool, cache: bool) -> Callable[..., Any]:
    """Nothing is compiled, or read from the cache, until the first call."""
    copy = _copy(function)
    _link(copy, allocates)
    try:
        return numba.njit(copy, cache=cache, no_cfunc_wrapper=True, _nrt=allocates)
    except RuntimeError:  # neither the package nor the user's cache folder can be written
        return compiled(function, allocates, cache=False)


def helpers_of(function: FunctionType) -> dict[str, FunctionType]:
    """The Python functions that it names, but for numpy's, of which numba has its own versions."""
    names = [step.argval for step in get_instructions(function) if step.opname == "LOAD_GLOBAL"]
    named = {name: function.__globals__.get(name) for name in names}
    return {name: one for name, one in named.items() if isinstance(one, FunctionType) and not _is_numpys(one)}


def _is_numpys(function: FunctionType) -> bool:
    return function.__module__.partition(".")[0] == "numpy"


def _copy(function: FunctionType) -> FunctionType:
    """The same code with globals of its own, so that the original can go on running as plain Python."""
    return FunctionType(function.__code__, {**function.__globals__}, None, function.__defaults__, function.__closure__)


def _link(copy: FunctionType, allocates: bool) -> None:
    """Let it call compiled helpers."""
    for name, helper in helpers_of(copy).items():
        if (helper, allocates) not in _helpers:
            options = {"nopython": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": allocates}
            made = _helpers[helper, allocates] = Helper(_copy(helper), targetoptions=options)
            _link(made.py_func, allocates)
        copy.__globals__[name] = _helpers[helper, allocates]
