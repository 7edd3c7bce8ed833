"""Types for an op that is being added: what its untyped operands must be, and what it gives."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tfcompkit.ir import registry, syntax
from tfcompkit.ir.errors import InputError, did_you_mean
from tfcompkit.ir.registry import Argument, Signature
from tfcompkit.ir.syntax import TOKEN, Raw

FLOAT = "tensor<*xf32>"
FORWARDING = ("tf.Identity", "tf.IdentityN", "tf.While", "tf.WhileRegion", "tf.CheckNumerics")
VARIABLE_OPS = ("tf.Assign", "tf.ResourceScatter")  # their `dtype` is that of the variable
COMPLEX_NAMES = {"complex<f32>": "complex64", "complex<f64>": "complex128"}
# How the dtypes start that a Python float or int may become.
CAN_HOLD = {"f32": ("f", "bf"), "i32": ("f", "bf", "i8", "i16", "i32", "i64", "ui")}
EXECUTOR_RESULTS = {
    "Switch": ["T", "T"],
    "Merge": ["T", "tensor<i32>"],
    "Enter": ["T"],
    "Exit": ["T"],
    "LoopCond": ["T"],
    "NextIteration.Source": ["T", TOKEN],
}


def value_type(text: str) -> str:
    """A full type as written, or for a dtype such as "int32" a tensor of it with any shape."""
    if not isinstance(text, str):
        raise InputError(f"{text!r} is not a type: expected text such as 'float32' or 'tensor<2xi32>'")
    if text.startswith(("tensor", "!")):
        return syntax.Cursor.whole(text, syntax.Cursor.type)
    try:
        return syntax.Cursor.whole(f"tensor<*x{syntax.element_type(text)}>", syntax.Cursor.type)
    except InputError:
        hint = did_you_mean(text, ("float32", "float64", "float16", "int32", "int64", "bool", "string", "resource"))
        raise InputError(
            f"{text!r} is not a dtype: expected a type such as 'float32' or 'tensor<2xi32>'.{hint}"
        ) from None


def constant(value: Any, dtype: str | None = None) -> tuple[Raw, str]:
    """The `value` attribute of a tf.Const that holds this Python value, and its type."""
    try:
        array = np.asarray(value)
    except ValueError:
        array = np.asarray(None)
    natural = {"b": "i1", "i": "i32", "u": "i32", "f": "f32", "U": "!tf_type.string"}.get(array.dtype.kind)
    if natural is None or (natural == "f32" and not np.isfinite(array).all()):
        raise InputError(f"{value!r} cannot be an operand: expected a node, or finite numbers, bools or strings")
    fits = dtype and dtype.startswith(CAN_HOLD.get(natural, ()))
    if natural == "i32" and (array != array.astype(np.int32)).any():
        natural = "i64"
    element = dtype if dtype and (fits or not array.size) else natural

    def literal(item: Any) -> str:
        if isinstance(item, list):
            return f"[{', '.join(map(literal, item))}]"
        return syntax.float_text(item) if element[0] in "fb" else syntax.encode(item).removesuffix(" : i64")

    tensor = "tensor<" + "".join(f"{size}x" for size in array.shape) + element + ">"
    return Raw(f"dense<{literal(array.tolist()) if array.size else ''}> : {tensor}"), tensor


def input_arguments(op_type: str, count: int) -> list[Argument | None]:
    """The registry's argument for each operand. Several list arguments share the spare operands evenly."""
    found = registry.signature(op_type)
    if found is None or found.inputs is None:
        return [None] * count
    lists = [argument for argument in found.inputs if found.is_list(argument)]
    spare = count - (len(found.inputs) - len(lists))
    if spare < 0 or (spare and not lists):
        names = ", ".join(f"{argument.name}..." if argument in lists else argument.name for argument in found.inputs)
        raise InputError(f"{op_type} was given {count} operands: expected {f'({names})' if names else 'none'}")
    same_size = len({argument.number or argument.type for argument in lists}) == 1 and spare % len(lists) == 0
    sizes = dict.fromkeys(lists, spare // len(lists) if same_size else 0)
    if lists and not same_size:
        sizes[lists[0]] = spare
    return [argument for argument in found.inputs for _ in range(sizes.get(argument, 1))]


def input_dtypes(op_type: str, arguments: Sequence[Argument | None], types: Sequence[str | None]) -> list[str | None]:
    """The dtype that each operand should have, where the registry or a typed operand beside it says so."""
    found = registry.signature(op_type)
    if found is None or found.inputs is None:
        selector = {"tf.IfRegion": "i1", "tf.CaseRegion": "i32"}.get(op_type)
        return [selector] * len(arguments)
    usual = {"cond": "i1", "shape": "i32", "indices": "i32", "axis": "i32", "reduction_indices": "i32"}
    bound = {
        a.type: syntax.element_of(t) for a, t in zip(arguments, types) if a and t and (a.number or not found.is_list(a))
    }
    for value_type in types if op_type.startswith(VARIABLE_OPS) else ():
        if held := _held_dtype(value_type or ""):
            bound.setdefault("dtype", held)

    def dtype(argument: Argument) -> str | None:
        if argument.type not in found.attributes:
            return syntax.element_type(argument.type)
        attribute = found.attributes[argument.type]
        only_floats = "f32" in attribute.allowed.split() and "i32" not in attribute.allowed.split()
        example = attribute.example or ("f32" if only_floats else None)
        return (
            bound.get(argument.type)
            or usual.get(argument.name)
            or (syntax.element_type(example) if isinstance(example, str) else None)
        )

    return [argument and dtype(argument) for argument in arguments]


def _held_dtype(value_type: str) -> str | None:
    """That of a variable, if this is its handle's type and tells."""
    held = value_type.partition("resource<")[2][:-2]
    return syntax.element_of(held) if held.startswith("tensor") and "," not in held else None


def plain_dtype(value_type: str) -> str:
    """As the op table spells it. A reference counts as what it refers to."""
    element = syntax.element_of(value_type)
    if not element.startswith("!tf_type."):
        return COMPLEX_NAMES.get(element, element.replace("si", "i"))
    name = element.removeprefix("!tf_type.").partition("<")[0]
    return plain_dtype(syntax.element_type(name[:-3])) if name.endswith("ref") else name


def check_operands(
    op_type: str, arguments: Sequence[Argument | None], operands: Sequence[tuple[str, str | None]]
) -> None:
    """Refuse an operand whose dtype TensorFlow would. Each is a name, and a type unless that is still open."""
    found = registry.signature(op_type.replace("tf_executor.", "tf."))
    bound: dict[str, tuple[str, str]] = {}  # for an attribute such as T: its dtype, and the operand that gave it
    if found and found.inputs and op_type in ("tf_executor.Switch", "tf_executor.LoopCond"):
        arguments = found.inputs  # those of the GraphDef's op
    for argument, (name, value_type) in zip(arguments, operands):
        if found is None or argument is None or value_type is None:
            continue
        dtype = plain_dtype(value_type)
        attribute = found.attributes.get(argument.type)
        allowed = attribute.allowed.split() if attribute else [argument.type]
        problem = f"{op_type} was given {name}, of the type {dtype}, for its input '{argument.name}'"
        if allowed and _spelled_alike(dtype) not in map(_spelled_alike, allowed):
            hint = " Read the variable first, with ReadVariableOp." if dtype == "resource" else ""
            raise InputError(f"{problem}: expected {' or '.join(allowed)}.{hint}")
        if attribute and attribute.type == "type":
            wanted, source = bound.setdefault(argument.type, (dtype, name))
            if dtype != wanted:
                raise InputError(f"{problem}: expected {wanted}, like {source}")
        if op_type.startswith(VARIABLE_OPS) and (held := _held_dtype(value_type)):
            bound["dtype"] = plain_dtype(held), f"the value of {name}"


def _spelled_alike(dtype: str) -> str:
    """The table has float8_e5m2 where MLIR has f8E5M2."""
    return dtype.lower().replace("float", "f").replace("_", "")


def result_types(
    op_type: str, arguments: Sequence[Argument | None], operands: Sequence[str], attributes: Mapping[str, Any]
) -> list[str]:
    found = registry.signature(op_type)
    if op_type in FORWARDING:
        return list(operands)
    if op_type.startswith("tf_executor."):
        kinds = EXECUTOR_RESULTS.get(op_type.partition(".")[2], ["T"] * attributes.get("num_outs", 0))
        forwarded = operands[0] if operands else FLOAT
        return [forwarded if kind == "T" else kind for kind in kinds]
    if op_type == "tf.ReadVariableOp" and (inner := operands[0].partition("resource<")[2][:-2]):
        return [inner]
    if op_type == "tf.VarHandleOp":
        return [variable_type(attributes.get("dtype", "f32"))]
    if found is None or found.outputs is None:
        return []
    return [kind for output in found.outputs for kind in _output_types(found, output, arguments, operands, attributes)]


def _output_types(
    found: Signature,
    output: Argument,
    arguments: Sequence[Argument | None],
    operands: Sequence[str],
    attributes: Mapping[str, Any],
) -> list[str]:
    alike = [syntax.element_of(text) for a, text in zip(arguments, operands) if a and a.type == output.type]
    attribute = found.attributes.get(output.type)
    given = attributes.get(output.type)
    if attribute is None:
        dtypes = [output.type]
    elif "list" in attribute.type:
        dtypes = alike if given is None else given
    else:
        dtypes = [given or (alike[0] if alike else attribute.example or "f32")]
    if output.number:
        as_many_as_given = sum(a is not None and a.number == output.number for a in arguments)
        dtypes *= attributes.get(output.number) or as_many_as_given or 1
    return [f"tensor<*x{syntax.element_type(dtype)}>" for dtype in dtypes]


def complete_attributes(op_type: str, arguments: Sequence[Argument | None], given: Mapping[str, Any]) -> dict[str, str]:
    """The text of the given attributes, and of those that TensorFlow would miss."""
    registry.check_attributes(op_type, given)
    values = {**registry.required_attributes(op_type), **given}
    found = registry.signature(op_type)
    if found and found.inputs and "operandSegmentSizes" in found.attributes:
        sizes = ", ".join(str(list(arguments).count(argument)) for argument in found.inputs)
        values.setdefault("operandSegmentSizes", Raw(f"array<i32: {sizes}>"))
    if op_type == "tf.VarHandleOp":
        values = {"container": "", "shared_name": "", **values}
    if op_type.endswith("PartitionedCall") and "TPU" not in op_type:
        values = {"config": "", "config_proto": "", "executor_type": "", **values}
    return {name: registry.attribute_text(op_type, name, value) for name, value in values.items() if value is not None}


def new_op(
    op_type: str, operands: Sequence[tuple[str, str]], given: dict[str, Any]
) -> tuple[dict[str, str], list[str]]:
    """The attributes and result types of an op whose operands have these names and types. `given` may have `types`."""
    arguments = input_arguments(op_type, len(operands))
    check_operands(op_type, arguments, operands)
    types = given.pop("types", None)
    if op_type == "tf.Const" and not isinstance(given.get("value"), Raw):
        given["value"], tensor = constant(given.get("value", 0.0), given.pop("dtype", None))
        types = types or [tensor]
    texts = complete_attributes(op_type, arguments, given)
    if types is None:
        types = result_types(op_type, arguments, [text for _, text in operands], given)
    return texts, [value_type(text) for text in ([types] if isinstance(types, str) else types)]


def variable_type(dtype: str) -> str:
    return f"tensor<!tf_type.resource<{value_type(dtype)}>>"


def argument_type(dtype: str) -> str:
    """The type for an untyped argument whose user needs this dtype. Selectors and handles must be scalars."""
    return variable_type("f32") if dtype == "!tf_type.resource" else f"tensor<{'' if dtype == 'i1' else '*x'}{dtype}>"
