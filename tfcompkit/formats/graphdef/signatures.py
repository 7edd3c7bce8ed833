"""The types of a node's inputs and outputs, from its op's signature and its attributes."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from tfcompkit.formats.graphdef.graphs import Kind
from tfcompkit.formats.graphdef.schema import DTYPES
from tfcompkit.ir import registry
from tfcompkit.ir.facts import RETIRED

TABLE_DTYPES = {"f32": "float", "f64": "double", "f16": "half", "bf16": "bfloat16", "i1": "bool"}
OUTPUT_TYPES = "_tfcompkit_outputs"  # on a node whose op the user declared, which no registry knows


class Fault(Exception):
    """Something wrong with one node. Whoever catches it knows where that node is."""


@cache
def _from_table(dtype: str) -> str:
    return TABLE_DTYPES.get(dtype) or re.sub(r"^(u?)i(?=\d)", r"\1int", dtype)


def _default(example: Any) -> Any:
    """An attribute's default in the op table, with dtypes as a GraphDef names them."""
    if isinstance(example, list):
        return [*map(_from_table, example)]
    return _from_table(example) if isinstance(example, str) else example


@cache
def _defaults(op: str) -> dict[str, Any]:
    signature = registry.signature(f"tf.{op}")
    assert signature
    return {name: _default(a.example) if a.optional else None for name, a in signature.attributes.items()}


def _argument(a: Any) -> registry.Argument:
    if bytes in map(type, (a.name, a.number_attr, a.type_attr, a.type_list_attr)):
        raise Fault(f"expected the argument {a.name!r} and its attributes to be named in UTF-8")
    return registry.Argument(a.name, a.number_attr, a.type_attr or a.type_list_attr or DTYPES[a.type], a.is_ref)


def of_definition(definition: Any) -> tuple[list[registry.Argument], list[registry.Argument], dict[str, Any]]:
    """An OpDef's inputs, outputs and defaults."""
    return (
        [*map(_argument, definition.input_arg)],
        [*map(_argument, definition.output_arg)],
        {a.name: _plain(a.default_value) if a.HasField("default_value") else None for a in definition.attr},
    )


def _plain(value: Any) -> Any:
    """The dtype, dtypes or number in an attribute; None for any other."""
    match value.WhichOneof("value"):
        case "type":
            return DTYPES[value.type]
        case "list":
            return [DTYPES[t] for t in value.list.type[:]]
        case "i":
            return value.i
    return None


def tensors_of(argument: registry.Argument, attributes: Mapping[str, Any], defaults: Mapping[str, Any]) -> list[str]:
    def value(name: str, *kinds: type) -> Any:
        found = _plain(attributes[name]) if name in attributes else defaults.get(name)
        if not isinstance(found, kinds) or (isinstance(found, int) and not 0 <= found < 2**20):
            what = "counts" if int in kinds else "gives the type of"
            raise Fault(f"it lacks a usable attribute '{name}', which {what} '{argument.name}'")
        return found

    dtypes = value(argument.type, str, list) if argument.type in defaults else _from_table(argument.type)
    if isinstance(dtypes, str):
        dtypes = [dtypes] * (value(argument.number, int) if argument.number else 1)
    return [dtype.removesuffix("_ref") + "_ref" for dtype in dtypes] if argument.is_reference else dtypes


def dtypes_of(argument: Any, definition: Any, attributes: Mapping[str, Any]) -> list[str]:
    """Those of one argument of an OpDef."""
    if not (argument.number_attr or argument.type_attr or argument.type_list_attr or argument.is_ref):
        return [DTYPES[argument.type]]
    return tensors_of(_argument(argument), attributes, of_definition(definition)[2])


def kind_of(op: str, attributes: dict[str, Any], functions: Mapping[str, Any], custom_ops: Mapping[str, Any]) -> Kind:
    """An op's signature comes from the library, else from TensorFlow's registry, else from the model's own list."""
    found = registry.signature(f"tf.{op}") if f"tf.{op}" not in RETIRED else None
    if op in functions:
        inputs, outputs, defaults = of_definition(functions[op].signature)
    elif found and found.inputs is not None and found.outputs is not None:
        inputs = found.inputs
        outputs = found.outputs
        defaults = _defaults(op)
    elif op in custom_ops:
        inputs, outputs, defaults = of_definition(custom_ops[op])
    else:
        dtypes = [DTYPES[t] for t in attributes[OUTPUT_TYPES].list.type] if OUTPUT_TYPES in attributes else []
        ports = {f"output:{n}": (n, 1) for n in range(len(dtypes))}
        return Kind(op, attributes, outputs=dtypes, ports=ports, is_known=False)
    kind = Kind(op, attributes)
    for argument in inputs:
        dtypes = tensors_of(argument, attributes, defaults)
        kind.input_sizes.append(len(dtypes))
        kind.inputs += dtypes
    for argument in outputs:
        dtypes = tensors_of(argument, attributes, defaults)
        kind.ports[argument.name] = len(kind.outputs), len(dtypes)
        kind.outputs += dtypes
    return kind
