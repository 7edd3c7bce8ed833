"""Recursion that does not use Python's stack, for analyses that follow calls to any depth."""

from collections.abc import Generator
from typing import Any, TypeVar

T = TypeVar("T")
Nested = Generator[Any, Any, T]


def finish(work: Nested[T]) -> T:
    """Run a generator in which `result = yield other` stands for a call of another such generator."""
    stack = [work]
    value = None
    while True:
        try:
            stack.append(stack[-1].send(value))
            value = None
        except StopIteration as done:
            stack.pop()
            if not stack:
                return done.value
            value = done.value
