"""What TensorFlow's op registry says of an op: its inputs, outputs and attributes."""

import re
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple

from tfcompkit.ir import syntax
from tfcompkit.ir.errors import InputError, did_you_mean, one_of
from tfcompkit.ir.facts import RETIRED, Facts, op_table
from tfcompkit.ir.op_types import BRANCH_REGIONS, BRANCHES, LOOPS
from tfcompkit.ir.syntax import Raw

EXECUTOR_OPS = ("Switch", "_SwitchN", "Merge", "Enter", "Exit", "LoopCond", "ControlTrigger")
NEUTRAL_VALUES = {"int": 0, "float": 0.0, "bool": False, "string": "", "shape": Raw("#tf_type.shape<*>")}


class Argument(NamedTuple):
    name: str
    number: str  # the attribute that says how many tensors it stands for, or ""
    type: str  # a dtype, or the attribute that holds one or a list of them
    is_reference: bool


class Attribute(NamedTuple):
    type: str  # "int", "list(shape)", ...; "any" if only the MLIR dialect has it
    optional: bool
    example: Any = None  # a default dtype, or a value that TensorFlow accepts
    allowed: str = ""  # the dtypes that an input of this type may have, with spaces between; "" for any


class Signature(NamedTuple):
    inputs: list[Argument] | None  # None if the op is not in the registry
    outputs: list[Argument] | None
    attributes: dict[str, Attribute]

    def is_list(self, argument: Argument) -> bool:
        attribute = self.attributes.get(argument.type)
        return bool(argument.number or (attribute and "list" in attribute.type))


def _arguments(text: str | None) -> list[Argument] | None:
    """The table spells each as `name:type`, with `N*` before the type for a list and `&` after it for a reference."""
    if text is None:
        return None
    arguments = []
    for word in text.split():
        name, kind = word.split(":")
        number, _, dtype = kind.rstrip("&").rpartition("*")
        arguments.append(Argument(name, number, dtype, kind.endswith("&")))
    return arguments


@cache
def signature(op_type: str) -> Signature | None:
    entry = op_table().get(RETIRED.get(op_type, op_type))
    if entry is None:
        return None
    specs: dict[str, Any] = {name: spec if isinstance(spec, list) else [spec] for name, spec in entry[4].items()}
    attributes = {name: Attribute(kind.rstrip("?"), "?" in kind, *rest) for name, (kind, *rest) in specs.items()}
    return Signature(_arguments(entry[2]), _arguments(entry[3]), attributes)


def full_type(name: str, declared: Collection[str] = ()) -> str:
    """From "AddV2" to "tf.AddV2", for an op that is in the table or that the user has declared."""
    if not isinstance(name, str):
        raise InputError(f"{name!r} is not an op type: expected a name such as 'AddV2'")
    spellings = [name, f"tf_executor.{name}"] if name in EXECUTOR_OPS or name.startswith("NextIteration.") else [name]
    for op_type in (*spellings, f"tf.{name}", f"tf_device.{name}"):
        if op_type in op_table() or op_type in RETIRED or op_type in declared:
            return op_type
    known = [op_type.partition(".")[2] for op_type in (*op_table(), *declared)]
    hint = did_you_mean(name.removeprefix("tf."), known)
    raise InputError(f"{name!r} is not a TensorFlow op.{hint} To add an op of your own, declare it first.")


def check_attributes(op_type: str, attributes: Mapping[str, object], also: Iterable[str] = ()) -> None:
    """Refuse a name that the op does not have, or a value of the wrong kind. Names with `_` or a dot are free."""
    found = signature(op_type)
    if found is None or not op_type.startswith("tf."):
        return
    known = [*found.attributes, "device", "is_stateless", *also]
    for name, value in attributes.items():
        if name not in known and not name.startswith("_") and "." not in name:
            raise InputError(
                f"{op_type} has no attribute {name!r}: expected one of {', '.join(sorted(set(known)))}, "
                f"or a name of your own that starts with '_'.{did_you_mean(name, known)}"
            )
        kind = {"device": "string", "is_stateless": "bool"}.get(name) or found.attributes.get(name, ("any",))[0]
        wanted = {"int": int, "bool": bool, "string": str, "float": float}.get(kind, list if "list" in kind else None)
        if wanted and value is not None and type(syntax.decode(attribute_text(op_type, name, value), {})) is not wanted:
            raise InputError(f"{name}={value!r} does not fit {op_type}: expected a value of type {kind}")


def attribute_text(op_type: str, name: str, value: object) -> str:
    """A value as text, read as the dtype, shape or function that this attribute holds."""
    found = signature(op_type)
    return syntax.encode(_as_kind(found.attributes[name].type if found and name in found.attributes else "any", value))


def _as_kind(kind: str, value: Any) -> object:
    if isinstance(value, Raw):
        return value
    if kind.startswith("list(") and isinstance(value, list | tuple):
        return [_as_kind(kind[5:-1], item) for item in value]
    if kind == "shape" and isinstance(value, list | tuple):
        return Raw("#tf_type.shape<" + "x".join("?" if size in (None, -1) else str(size) for size in value) + ">")
    if kind == "type" and isinstance(value, str):
        return Raw(syntax.element_type(value))
    if kind == "func" and isinstance(value, str):
        return Raw("@" + syntax.bare(value.removeprefix("@")))
    return float(value) if kind == "float" and type(value) is int else value


def required_attributes(op_type: str) -> dict[str, object]:
    """Neutral values for the attributes that TensorFlow insists on, leaving out those that follow from the types."""
    found = signature(op_type)
    if found is None:
        return {}
    derived = {
        part for argument in (found.inputs or []) + (found.outputs or []) for part in (argument.number, argument.type)
    }
    if op_type == "tf.VarHandleOp":
        derived.add("shape")
    values: dict[str, object] = {}
    for name, attribute in found.attributes.items():
        if not attribute.optional and name not in derived and "func" not in attribute.type:
            neutral = [] if "list" in attribute.type else NEUTRAL_VALUES.get(attribute.type, Raw("f32"))
            values[name] = attribute.example or neutral
    if op_type in (*LOOPS, *BRANCHES, *BRANCH_REGIONS):
        values["is_stateless"] = False
    return values


def with_facts(facts: Facts, target: str | int, op_type: str, changes: Mapping[str, Any]) -> Facts:
    """Change the facts of an op type, or of the op with this id. Const inputs must be inputs of that type."""
    changed = facts.with_changes(target, changes)
    found = signature(op_type)
    if "const_inputs" in changes and found and found.inputs is not None:
        for name in changed.of(op_type, -1 if isinstance(target, str) else target).const_inputs:
            one_of(name, [argument.name for argument in found.inputs], f"an input of {op_type}")
    return changed


def new_type(name: str) -> str:
    """The full name for an op type that the user declares."""
    if not re.fullmatch(r"(tf\.)?\w+", str(name), re.ASCII):
        raise InputError(f"{name!r} cannot name an op type: expected one word, such as 'WriteLog'")
    return "tf." + name.removeprefix("tf.")
