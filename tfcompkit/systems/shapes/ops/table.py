"""The table of shape rules.

A rule takes what is `Known` of an op's inputs. Its keyword-only parameters are the attributes that it reads, except
that `outputs` is the number of results, and `widths` the bytes in an element of the first input and of the first
result. It gives a shape or a `Known` for every result, or a list with one for each. It raises `Misfit` if the inputs
cannot fit.
"""

from collections.abc import Callable
from typing import TypeVar

from tfcompkit.ir.op_types import tf_types
from tfcompkit.systems.shapes.known import Known, Shape

Answer = Shape | Known | list[Shape] | list[Known] | list[Shape | Known]
Rule = TypeVar("Rule", bound=Callable[..., Answer])
RULES: dict[str, Callable[..., Answer]] = {}


def rule(names: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(tf_types(names), function))
        return function

    return register
