"""Noticing that a learner's function has tfcompkit's own analyses answer for it."""

import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from traceback import walk_stack
from types import FrameType
from typing import Any

ANALYSES = frozenset(
    {
        *("aliases", "break_up_islands", "consts", "devices", "diagnose", "effects", "prune", "races"),
        *("assign_layouts", "dataflow", "isolate_domains", "ordering", "points_to", "remove_domains", "verify"),
        *("bridge", "functionalize", "round_trip", "run", "search"),
    }
)


def _analysis_in(frame: FrameType) -> str | None:
    name = frame.f_code.co_qualname
    name = "effects" if name == "effect_edges" else name  # which a rule over effect edges calls
    return name if name in ANALYSES and frame.f_globals.get("__name__", "").startswith("tfcompkit.") else None


@contextmanager
def borrowed_analyses(allowed: Collection[Callable[..., Any]]) -> Iterator[list[str]]:
    """List the analyses called meanwhile, under whatever name, but for those allowed and those that they call."""
    borrowed = list[str]()
    names = {analysis.__name__ for analysis in allowed}
    modules = {analysis.__module__ for analysis in allowed}  # a result works out some of its answers only when asked

    def watch(frame: FrameType, event: str, _: object) -> None:
        if event != "call" or not (name := _analysis_in(frame)):
            return
        stack = [caller for caller, _ in walk_stack(frame)]
        if not any(_analysis_in(caller) in names or caller.f_globals.get("__name__") in modules for caller in stack):
            borrowed.append(name)

    profiler = sys.getprofile()
    sys.setprofile(watch)
    try:
        yield borrowed
    finally:
        sys.setprofile(profiler if callable(profiler) else None)  # cProfile's own is no function
