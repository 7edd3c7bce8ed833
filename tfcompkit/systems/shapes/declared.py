"""What a program itself says of its tensors: their types, its constants, and shapes in attributes."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeVar

from tfcompkit.ir import queries, tensors
from tfcompkit.ir.program import Program
from tfcompkit.ir.syntax import Raw
from tfcompkit.ir.views import Op, Value
from tfcompkit.systems.shapes.known import SMALL, UNKNOWN, Known, Shape, differ

T = TypeVar("T")
TENSOR = re.compile(r"tensor<((?:[\d?*]+x)*)(.+)>")
HOLDER = re.compile(r"!tf_type\.(?:resource|variant)<(tensor<[^,]*>)>")
SHAPE = re.compile(r"#tf_type\.shape<(.*)>")
WHOLE = {"i32": 2**31, "i64": 2**63}  # the dtypes in which sizes are computed, and where they overflow


def noted(known: Known, program: Program, value: int) -> Known:
    """Add what a GraphDef's `_output_shapes` said. A rule overrides it, since an edit may have outdated it."""
    shape = _noted_shapes(program).get(value)
    return known if differ(known.shape, shape) else known.refined(shape)


@queries.per_program
def _noted_shapes(program: Program) -> dict[int, Shape]:
    """The reader notes them at an island's results."""
    noted = program.structure.lineage.noted_shapes
    return {int(program.graph.origin[value]): _shape(sizes) for value, sizes in noted.items()}


@lru_cache(maxsize=4096)
def _shape(sizes: str) -> Shape:
    if "*" in sizes:
        return None
    return tuple(None if size == "?" else int(size) for size in re.findall(r"\d+|\?", sizes))


@lru_cache(maxsize=4096)
def _parsed(value_type: str) -> tuple[Known, str]:
    """What a type says of a tensor, and its dtype."""
    parts = TENSOR.fullmatch(value_type)
    if parts is None:
        return UNKNOWN, ""
    held = HOLDER.fullmatch(parts[2])
    return Known(_shape(parts[1]), item=_parsed(held[1])[0] if held else None), parts[2]


def typed(known: Known, value_type: str) -> Known:
    """Add what a value's type says, and keep only the elements that its dtype holds exactly."""
    declared, dtype = _parsed(value_type)
    known = known.refined(declared.shape)
    if declared.element_shape is not None:
        known = replace(known, item=(known.item or UNKNOWN).refined(declared.element_shape))
    if known.values is None:
        return known
    values = tuple(_as_dtype(value, dtype) for value in known.values)
    return replace(known, values=None if set(values) == {None} else values)


def _as_dtype(value: Any, dtype: str) -> int | None:
    if value is None or not abs(value) < WHOLE.get(dtype, 2**63):
        return None
    if dtype == "i1":
        return bool(value)
    return int(value) if dtype in WHOLE else None


def constant(program: Program, op: int, value_type: str) -> Known:
    """A Const. Of floats only a scalar is kept, which a Range may need."""
    declared, dtype = _parsed(value_type)
    most = SMALL if dtype in (*WHOLE, "i1") else int(dtype in ("f32", "f64") and declared.shape == ())
    if not declared.size or declared.size > most:
        return declared
    text = queries.attribute_texts(program, op).get("value", "")
    if text not in _constants(program):
        array = tensors.constant(text, program.structure.lineage)
        _constants(program)[text] = UNKNOWN if array is None else Known.of(array.tolist())
    return _constants(program)[text].refined(declared.shape)


@queries.per_program
def _constants(_program: Program) -> dict[str, Known]:
    """By their text, since the same few recur."""
    return {}


def applied(rule: Callable[..., T], program: Program, op: int, inputs: Sequence[Known]) -> T | None:
    """What a rule says of an op. None if the op is malformed: it lacks an input, or an attribute is nonsense."""
    try:
        return rule(*inputs, **_keywords(program, op, rule))
    except (TypeError, ValueError, LookupError, ArithmeticError, AttributeError):
        return None


def _keywords(program: Program, op: int, rule: Callable[..., object]) -> dict[str, Any]:
    """The attributes that a rule asks for, as far as the op has them."""
    given = {key: attribute(program, op, key) for key in rule.__kwdefaults__ or ()}
    if "outputs" in given:
        given["outputs"] = len(Op(program, op).results)
    if "widths" in given:
        given["widths"] = _width(Op(program, op).operands[0]), _width(Op(program, op).results[0])
    return {key: value for key, value in given.items() if value is not None}


def _width(value: Value) -> int | None:
    return None if value.type.dtype is None else value.type.dtype.itemsize


def attribute(program: Program, op: int, key: str) -> Any:
    """As a Python value, with each shape in it as a `Shape`. None if the op lacks it."""
    value = queries.attribute(program, op, key)
    return [*map(_decoded, value)] if isinstance(value, list) else _decoded(value)


def _decoded(value: Any) -> Any:
    shape = SHAPE.fullmatch(value) if isinstance(value, Raw) else None
    return _shape(shape[1]) if shape else value
