"""Values as people type them into a field, and as code. A text is parsed, and never run."""

import ast
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from tfcompkit.ir.errors import InputError

LONGEST_TEXT = 100_000  # characters
MOST_NUMBERS = 1_000_000  # in the ranges of one text
MOST_QUOTED = 1_000  # elements of an array that is written out as code
WORDS = {"true": True, "false": False, "nan": math.nan, "inf": math.inf}
EXPECTED = "expected a number, True or False, a text in quotes, lists such as [[1, 2], [3, 4]], or range(8)"


def parsed(text: str, what: str) -> Any:
    """
    >>> parsed("[-1.5, true], range(3)", "x")
    [[-1.5, True], range(0, 3)]
    """
    if len(text) > LONGEST_TEXT:
        raise InputError(f"{what} has {len(text):,} characters: expected at most {LONGEST_TEXT:,}")
    ranges: list[range] = []
    try:
        value = _value(ast.parse(text.strip(), mode="eval").body, ranges)
        if value is None:  # which stands only for a token in a tuple
            raise ValueError
        count = sum(map(len, ranges))
    except (SyntaxError, ValueError, TypeError, OverflowError, RecursionError, MemoryError):
        raise InputError(f"{what} is {text[:60]!r}: {EXPECTED}") from None
    if count > MOST_NUMBERS:
        raise InputError(f"{what} has {count:,} numbers: expected at most {MOST_NUMBERS:,}")
    return value


def _value(node: ast.expr, ranges: list[range]) -> Any:
    match node:
        case ast.Constant(int() | float() | complex() | str() | None as value):
            return value
        case ast.Name(word) if word in WORDS:
            return WORDS[word]
        case ast.UnaryOp(ast.USub(), operand):
            return -_value(operand, ranges)
        case ast.List(items) | ast.Tuple(items):
            return [_value(item, ranges) for item in items]
        case ast.Call(ast.Name("range"), bounds, []):
            ranges.append(range(*(_value(bound, ranges) for bound in bounds)))
            return ranges[-1]
    raise ValueError


def as_code(value: Any) -> str:
    """What cannot be written out, such as a function or a large array, is left as `...` to be filled in."""
    match value:
        case np.ndarray() | np.generic() if value.size <= MOST_QUOTED:
            return as_code(value.tolist())
        case float() if not math.isfinite(value):
            return f"float('{value}')"
        case int() | float() | complex() | str() | bytes() | range() | None:
            return repr(value)
        case list() | tuple():
            return f"[{', '.join(map(as_code, value))}]"
        case Mapping():
            return "{" + ", ".join(f"{key!r}: {as_code(item)}" for key, item in value.items()) + "}"
    return "..."
