"""What TensorFlow settles before an op runs: whether a CPU kernel takes its dtypes, and which attributes it reads."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from tfcompkit.explain.why import listed
from tfcompkit.ir import registry
from tfcompkit.ir.tensors import Array
from tfcompkit.systems.execution.values import Stop, Unknown

FLOATS = "float16 bfloat16 float32 float64"
COMPLEX = "complex64 complex128"
INDICES = "int32 int64"
SIGNED = f"int8 int16 {INDICES}"
REALS = f"{FLOATS} {SIGNED} uint8 uint16 uint32 uint64"
NUMBERS = f"{REALS} {COMPLEX}"

# The dtypes for which these ops have a kernel. Any other op takes them all.
KERNELS = {
    "Ceil CheckNumerics Erf Floor IsFinite Softmax": FLOATS,
    "Range Round": f"{FLOATS} {INDICES}",
    "Abs": f"{FLOATS} {SIGNED}",
    "Cos DivNoNan Exp Log Log1p RealDiv Rsqrt Sigmoid Sin Sqrt Tan Tanh TanhGrad": f"{FLOATS} {COMPLEX}",
    "ApplyGradientDescent ResourceApplyGradientDescent": f"{FLOATS} {COMPLEX}",
    "MatMul SquaredDifference": f"{FLOATS} {COMPLEX} {INDICES}",
    "Neg Pow Sign": f"{FLOATS} {COMPLEX} {SIGNED}",
    "Add": f"{FLOATS} {COMPLEX} {SIGNED} uint8 string",
    "FloorDiv FloorMod Max Maximum Min Minimum Relu ReluGrad TruncateDiv": REALS,
    "Greater GreaterEqual Less LessEqual": REALS,
    "AddN AddV2 BiasAdd BiasAddGrad Div Mean Mul Prod Square Sub Sum": NUMBERS,
    "AssignAdd AssignAddVariableOp AssignSub AssignSubVariableOp": NUMBERS,
    "OnesLike Snapshot": f"{NUMBERS} bool",
    "Tile": f"{FLOATS} {COMPLEX} {SIGNED} uint8 uint32 uint64 bool string",
}
DTYPES = {name: dtypes.split() for names, dtypes in KERNELS.items() for name in names.split()}
CONDITIONS = f"bool float32 float64 {SIGNED} uint8 string"
FIXED_TYPES = {"string": "string", "i1": "bool", "i32": "int32"}
INDEX_TYPES = ("Index", "Tdim", "Tidx", "Tmultiples", "Tperm", "Tshape", "index_type")

# These change no value: they are hints and words for the user, or repeat what the types say.
HARMLESS = {
    *("device", "name", "grad_a", "grad_b", "use_locking", "summarize", "message"),
    *("T", "dtype", "N", "num", "num_split", "results", "result_dtype"),
}


def _name(dtype: np.dtype[Any]) -> str:
    return "string" if dtype.kind == "O" else dtype.name


@cache
def check_dtypes(name: str, dtypes: tuple[np.dtype[Any] | None, ...]) -> None:
    """An operand whose dtype is None is taken on trust."""
    signature = registry.signature(f"tf.{name}")
    if signature is None or signature.inputs is None:
        return
    wanted: list[str] = []
    for argument in signature.inputs:
        wanted += [argument.type] * (len(dtypes) - len(signature.inputs) + 1 if signature.is_list(argument) else 1)
    if len(wanted) != len(dtypes):
        raise Stop("fails", f"it has {len(dtypes)} operands: expected {len(wanted)}")
    for kind in dict.fromkeys(wanted):
        if kind in signature.attributes and signature.attributes[kind].type != "type":
            continue
        given = sorted({_name(dtype) for dtype, own in zip(dtypes, wanted) if own == kind and dtype is not None})
        if len(given) > 1:
            raise Stop("fails", f"its operands are {listed(given)}: expected one dtype")
        if given and (allowed := _allowed(name, kind)) and given[0] not in allowed:
            raise Stop("fails", f"TensorFlow has no CPU kernel for it on {given[0]}: expected {' or '.join(allowed)}")


def _allowed(name: str, kind: str) -> Sequence[str]:
    if kind in INDEX_TYPES and name != "Range":
        return ("int16", *INDICES.split()) if name == "StridedSlice" else INDICES.split()
    return [FIXED_TYPES[kind]] if kind in FIXED_TYPES else DTYPES.get(name, ())


def is_true(condition: Array) -> bool:
    """As If and While take it."""
    if condition.ndim:
        return condition.size > 0
    if _name(condition.dtype) not in CONDITIONS.split():
        raise Stop("fails", f"its condition is {condition.dtype}: expected one of {CONDITIONS}")
    return bool(condition)


def keywords(name: str, function: Callable[..., Any], attributes: Mapping[str, Any]) -> dict[str, Any]:
    """A function's keyword-only parameters are the attributes it implements. Any other makes its result unknown."""
    taken = getattr(function, "__kwdefaults__", None) or {}
    for key in attributes:
        if key not in taken and _may_matter(name, key):
            raise Unknown(f"whose attribute {key} tfcompkit does not implement")
    return {key: attributes[key] for key in taken if attributes.get(key) is not None}


@cache
def _may_matter(name: str, key: str) -> bool:
    """A name that starts with `_` or has a dot is a note for a pass."""
    signature = registry.signature(f"tf.{name}")
    is_dtype = signature is not None and key in signature.attributes and "type" in signature.attributes[key].type
    return not (is_dtype or key in HARMLESS or key.startswith("_") or "." in key)
