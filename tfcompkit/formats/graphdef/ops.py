"""What a node becomes in a program: its op's type, attributes and result types, and the functions that it calls."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any, NamedTuple

from tfcompkit.formats.graphdef import schema
from tfcompkit.formats.graphdef.attributes import Speller, dimensions, element, tensor_type
from tfcompkit.formats.graphdef.graphs import Kind
from tfcompkit.formats.graphdef.library import Library
from tfcompkit.formats.graphdef.signatures import OUTPUT_TYPES
from tfcompkit.ir import registry, syntax
from tfcompkit.ir.op_types import DIRECT_CALL
from tfcompkit.ir.structure import CONTROL_NUMBER, Attributes, Lineage

EXECUTOR_OPS = {
    **{prefix + name: name for name in ("Switch", "Merge", "Enter", "Exit") for prefix in ("", "Ref")},
    **{name: name for name in ("_SwitchN", "LoopCond", "ControlTrigger")},
}
CONTROL_FLOW = ("If", "Case", "While")
PARSERS = ("ParseExample", "ParseExampleV2")  # MLIR splits their results into segments, which the op table does not say
LEFT_OUT = ("", "_output_shapes", OUTPUT_TYPES)  # of a node's attributes
# A SavedModel leaves out attributes that have their default value, and MLIR insists on these.
DEFAULTS = {
    "StatefulPartitionedCall": dict.fromkeys(("config", "config_proto", "executor_type"), '""'),
    **{op: {"is_constant": "false", "parallel_iterations": "10 : i64"} for op in ("Enter", "RefEnter")},
}


class Instance(NamedTuple):
    """A function of the library, for one set of values of its attributes."""

    symbol: str
    name: str
    given: dict[str, Any]


class Symbols:
    """A function is one of its own for each set of attributes that it is given, as in TensorFlow's cache."""

    def __init__(self, library: Library) -> None:
        self.library = library
        self.instances = [Instance(name, name, {}) for name in library.functions]
        self.known: dict[tuple[object, ...], str] = {(name,): name for name in library.functions}
        self.taken = set(library.functions)
        self.serials = defaultdict[str, Iterator[int]](count)  # those that a name has not yet tried
        self.lent = set[str]()  # plain names that a caller with attributes has been given

    def of(self, reference: Any) -> str:
        name = str(reference.name)
        given = schema.as_dict(reference.attr)
        key = (name, *sorted((key, value.SerializeToString()) for key, value in given.items()))
        if key not in self.known:
            if self.takes_plain_name(name, given):
                self.lent.add(name)
                self.known[key] = name
            else:
                self.known[key] = self.fresh(name)
                self.instances.append(Instance(self.known[key], name, given))
        return self.known[key]

    def takes_plain_name(self, name: str, given: Mapping[str, Any]) -> bool:
        """Attributes that start with `_` change no body, so they call for no copy unless another caller differs."""
        is_alike = name in self.library.functions and all(key[:1] == "_" for key in given)
        return is_alike and name not in self.lent and name not in self.library.plainly_named

    def fresh(self, name: str) -> str:
        symbols = (f"{name}_{n}" if n else name for n in self.serials[name])
        symbol = next(symbol for symbol in symbols if symbol not in self.taken)
        self.taken.add(symbol)
        return symbol


class Form(NamedTuple):
    """What a node of some kind becomes, on some device. The numbers are the lineage's."""

    type: str
    attributes: int
    results: list[int]  # their types, and last the control's
    needs_island: bool
    shapes: list[str]  # those that TensorFlow noted for its results


class Forms:
    def __init__(self, library: Library, lineage: Lineage) -> None:
        self.library = library
        self.lineage = lineage
        self.symbols = Symbols(library)
        self.speller = Speller(self.symbols.of, lineage.blobs)
        self.known: dict[tuple[Kind, str], Form] = {}
        self.spelt: dict[int, str] = {}  # `known` keeps these values alive

    def of(self, kind: Kind, device: str) -> Form:
        if (kind, device) not in self.known:
            op_type, texts = self.op(kind)
            if device:
                texts["device"] = syntax.quote(device)
            results = [*map(self.lineage.value_types.add, self.result_types(kind))]
            attributes = self.lineage.add_attributes(Attributes(texts))
            shapes = noted_shapes(kind.attributes)[: len(results)]
            needs_island = kind.op not in EXECUTOR_OPS
            self.known[kind, device] = Form(op_type, attributes, [*results, CONTROL_NUMBER], needs_island, shapes)
        return self.known[kind, device]

    def op(self, kind: Kind) -> tuple[str, dict[str, str]]:
        """The op's type, and the text of its attributes."""
        values = kind.attributes
        texts = {key: self.text(value) for key, value in values.items() if key not in LEFT_OUT}
        for key, value in values.items():
            texts |= self.speller.given_attributes(key, value, self.declared)
        texts = DEFAULTS.get(kind.op, {}) | texts
        stateful_op = kind.op.removeprefix("Stateless")
        if kind.op in self.library.functions:
            op_type = DIRECT_CALL
            entries = [{"key": key, "value": value} for key, value in values.items() if key[:1] != "_"]
            callee = self.symbols.of(schema.message_class("NameAttrList")(name=kind.op, attr=entries))
            texts["f"] = "@" + syntax.bare(callee)
        elif stateful_op in CONTROL_FLOW:
            op_type = f"tf.{stateful_op}"
            texts["is_stateless"] = syntax.encode(kind.op != stateful_op)
        elif kind.op in EXECUTOR_OPS:
            op_type = f"tf_executor.{EXECUTOR_OPS[kind.op]}"
        else:
            op_type = f"tf.{kind.op}"
        signature = registry.signature(op_type)
        wanted = signature.attributes if signature else {}
        if "operandSegmentSizes" in wanted:
            texts["operandSegmentSizes"] = _array(kind.input_sizes)
        if "resultSegmentSizes" in wanted or kind.op in PARSERS:
            texts["resultSegmentSizes"] = _array([size for _, size in kind.ports.values()])
        return op_type, texts

    def text(self, value: Any) -> str:
        """Kinds share the values of their attributes, and each is spelt once. A message cannot be a key."""
        if id(value) not in self.spelt or value.HasField("tensor"):  # each op has its own large constant
            self.spelt[id(value)] = self.speller.text(value)
        return self.spelt[id(value)]

    def declared(self, name: str) -> list[str]:
        """A function's own attributes. Their values go into the body that each of its callers gets."""
        function = self.library.functions.get(name)
        return [attribute.name for attribute in function.signature.attr] if function else []

    def result_types(self, kind: Kind) -> list[str]:
        values = kind.attributes
        if kind.op == "Const" and "value" in values:
            return [tensor_type(values["value"].tensor)]
        if kind.op in ("EmptyTensorList", "TensorListReserve") and "element_dtype" in values:
            return [f"tensor<!tf_type.variant<tensor<*x{self.speller.text(values['element_dtype'])}>>>"]
        if kind.op == "VarHandleOp" and "dtype" in values:
            shape = dimensions(values["shape"].shape) if "shape" in values else "*x"
            return [f"tensor<!tf_type.resource<tensor<{shape}{self.speller.text(values['dtype'])}>>>"]
        return [f"tensor<*x{element(dtype)}>" for dtype in kind.outputs]


def noted_shapes(attributes: Mapping[str, Any]) -> list[str]:
    noted = attributes.get("_output_shapes")
    return [] if noted is None else [dimensions(shape) for shape in noted.list.shape[:]]


def _array(sizes: list[int]) -> str:
    return f"array<i32: {', '.join(map(str, sizes))}>"
