"""From an op to a NodeDef's op and attributes, among them those that MLIR leaves to the types."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from tfcompkit.formats.graphdef import values, writer
from tfcompkit.formats.graphdef.graphs import Kind
from tfcompkit.formats.graphdef.importer import GRADIENT
from tfcompkit.formats.graphdef.ops import CONTROL_FLOW
from tfcompkit.formats.graphdef.signatures import Fault, kind_of
from tfcompkit.ir import inference, registry
from tfcompkit.ir.op_types import SINK, SOURCE
from tfcompkit.ir.structure import ARGUMENT_CONTROLS, SIGNATURE, UNBUILT

RENAMED = {"arith.constant": "Const", SOURCE: "NextIteration", SINK: "NextIteration"}
OURS = ("tf.entry_function", SIGNATURE, UNBUILT, GRADIENT, ARGUMENT_CONTROLS, "_disable_call_shape_inference")
Types = tuple[str, ...]


def call_kind(function: str, texts: Mapping[str, str], operands: Types, results: Types, reader: values.Reader) -> Kind:
    """A direct call is a node whose op is the function's name."""
    given = {key: reader.attribute(key, texts, "") for key in _own_keys(texts) if key.startswith("_")}
    outputs = [*map(values.dtype_in, results)]
    ports = {f"result{n}": (n, 1) for n in range(len(outputs))}
    return Kind(function, given, [], [*map(values.dtype_in, operands)], outputs, ports)


def op_kind(op_type: str, texts: Mapping[str, str], operands: Types, results: Types, reader: values.Reader) -> Kind:
    dialect, _, op = op_type.partition(".")
    inputs = [*map(values.dtype_in, operands)]
    outputs = [*map(values.dtype_in, results)]
    if dialect not in ("tf", "tf_executor") and op_type not in RENAMED:
        raise Fault("it is not an op of TensorFlow's runtime")
    op = RENAMED.get(op_type, op)
    if dialect == "tf_executor" and outputs and outputs[0].endswith("_ref"):
        op = f"Ref{op}"
    if op in CONTROL_FLOW and reader.lineage.decode(texts.get("is_stateless", "false")):
        op = f"Stateless{op}"

    signature = registry.signature(f"tf.{op}") or registry.Signature(None, None, {})
    known = {key: attribute.type for key, attribute in signature.attributes.items() if attribute.type != "any"}
    given = {}
    for key in _own_keys(texts):
        if key in known or key.startswith("_") or signature.inputs is None:
            given[key] = reader.attribute(key, texts, known.get(key, ""))
    if signature.inputs is not None and signature.outputs is not None:
        output_sizes = _stated_sizes(signature.outputs, len(outputs), given, texts.get("resultSegmentSizes", ""))
        input_sizes = _stated_sizes(signature.inputs, len(inputs), given, texts.get("operandSegmentSizes", ""))
        output_sizes = output_sizes or _even_sizes(signature, signature.outputs, len(outputs))
        if not input_sizes and len(inputs) >= sum(not signature.is_list(one) for one in signature.inputs):
            input_sizes = [*map(inference.input_arguments(f"tf.{op}", len(inputs)).count, signature.inputs)]
        given |= _derived(signature, signature.outputs, output_sizes, outputs)
        given |= _derived(signature, signature.inputs, input_sizes, inputs)

    if op == "VarHandleOp" and (held := results[0].partition("resource<")[2][:-2]):
        given.setdefault("dtype", writer.dtype_value(values.dtype_in(held)))
        given.setdefault("shape", writer.value(shape=values.shape_in(held)))
    if "element_dtype" in known and (element := re.search(r"variant<(tensor<[^<>]*>)", " ".join(results + operands))):
        given.setdefault("element_dtype", writer.dtype_value(values.dtype_in(element[1])))
    return kind_of(op, given, {}, {})


def _own_keys(texts: Mapping[str, str]) -> list[str]:
    """An attribute such as `f.x` is part of the function reference `f`."""
    keys = [key for key in texts if key not in (*OURS, "device")]
    return [key for key in keys if "." not in key or key.partition(".")[0] not in texts]


def _stated_sizes(arguments: list[registry.Argument], count: int, given: Mapping[str, Any], segments: str) -> list[int]:
    """How many of `count` tensors each argument stands for, if MLIR's segment sizes or the attributes say so."""

    def stated(argument: registry.Argument) -> int:
        found = given.get(argument.number or argument.type)
        if found is None:
            return 1
        return found.i if argument.number else len(found.list.type) + found.HasField("type")

    for sizes in ([*map(int, re.findall(r"\d+", segments.partition(":")[2]))], [*map(stated, arguments)]):
        if len(sizes) == len(arguments) and sum(sizes) == count:
            return sizes
    return []


def _even_sizes(signature: registry.Signature, arguments: list[registry.Argument], count: int) -> list[int]:
    lists = [argument for argument in arguments if signature.is_list(argument)]
    return [1 + (count - len(arguments)) // len(lists) if argument in lists else 1 for argument in arguments]


def _derived(
    signature: registry.Signature, arguments: list[registry.Argument], sizes: list[int], dtypes: Sequence[str]
) -> dict[str, Any]:
    """The attributes that count and type these arguments."""
    derived = {}
    start = 0
    for argument, size in zip(arguments, sizes):
        own = [dtype.removesuffix("_ref") for dtype in dtypes[start : start + size]]
        start += size
        if argument.number:
            derived[argument.number] = writer.value(i=size)
        attribute = signature.attributes.get(argument.type)
        if attribute and "list" in attribute.type:
            derived[argument.type] = writer.dtype_value(own)
        elif attribute and own:
            derived[argument.type] = writer.dtype_value(own[0])
    return derived
