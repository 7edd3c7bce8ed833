"""The MLIR text of types and attributes, as a GraphDef's values: the way back from `attributes`."""

import math
import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np

from tfcompkit.formats.graphdef import schema
from tfcompkit.formats.graphdef.attributes import element
from tfcompkit.formats.graphdef.constants import STORAGE
from tfcompkit.formats.graphdef.signatures import Fault
from tfcompkit.formats.graphdef.writer import DTYPE_NUMBERS, value
from tfcompkit.ir import syntax, tensors
from tfcompkit.ir.structure import Lineage

DTYPE_OF_ELEMENT = {element(dtype): dtype for dtype in DTYPE_NUMBERS if dtype != "invalid"}


@cache
def dtype_in(value_type: str) -> str:
    """Such as "float" or "int32_ref", for a tensor type or its element."""
    found = syntax.element_of(value_type)
    plain = found.partition("<")[0] if found.startswith("!") else found.replace("si", "i")
    if plain not in DTYPE_OF_ELEMENT:
        raise Fault(f"TensorFlow has no dtype for {value_type}")
    return DTYPE_OF_ELEMENT[plain]


def shape_of(sizes: str) -> dict[str, Any]:
    """From "2x?x", "2x?", "" or "*"."""
    if "*" in sizes:
        return {"unknown_rank": True}
    return {"dim": [{"size": -1 if size == "?" else int(size)} for size in re.findall(r"\d{1,18}|\?", sizes)]}


def shape_in(value_type: str) -> dict[str, Any]:
    found = syntax.TENSOR_TYPE.fullmatch(value_type)
    return shape_of(found[1] if found else "*")


def tensor(text: str, lineage: Lineage) -> Any:
    if carried := re.match(r'#tf_type<tensor_proto : "0x((?:[0-9A-Fa-f]{2})*)"', text):
        found = schema.decoded("TensorProto", bytes.fromhex(carried[1]))
        if found is not None and found.HasField("dtype"):
            return found
    try:
        array = tensors.constant(text, lineage)
    except ValueError:
        array = None
    if array is None:
        raise Fault("the values of its constant are left out of the text, or are in a form that is not read here")
    value_type = text.rpartition(" : ")[2]
    dtype = dtype_in(value_type)
    fields: dict[str, Any] = {"dtype": DTYPE_NUMBERS[dtype], "tensor_shape": shape_in(value_type)}
    if dtype == "string":
        return fields | {"string_val": [item.encode(errors="surrogateescape") for item in array.flat]}
    if dtype in STORAGE and array.size and not any(array.strides):  # one value stands for all
        field, storage = STORAGE[dtype]
        one = np.array([array.flat[0]]).view(storage)
        parts: list[Any] = [float(one[0].real), float(one[0].imag)] if one.dtype.kind == "c" else one.tolist()
        return fields | {field: bytes(parts) if field == "float8_val" else parts}
    return fields | {"tensor_content": np.ascontiguousarray(array).tobytes()}


class Reader:
    """`function` gives the name in the library for a symbol."""

    def __init__(self, lineage: Lineage, function: Callable[[str], str]) -> None:
        self.lineage = lineage
        self.function = function

    def item(self, found: Any, wanted: str) -> tuple[str, Any]:
        """The field of an AttrValue that holds this, and what goes into it."""
        if isinstance(found, syntax.Raw):
            return self.raw(str(found))
        if isinstance(found, str):
            return "s", found.encode(errors="surrogateescape")
        if isinstance(found, bool):
            return "b", found
        if isinstance(found, float) or (isinstance(found, int) and "float" in wanted):
            return "f", found if abs(found) < 3.5e38 else math.copysign(math.inf, found)
        if isinstance(found, int) and -(2**63) <= found < 2**63:
            return "i", found
        raise Fault(f"a GraphDef cannot hold {str(found)[:60]}")

    def raw(self, text: str) -> tuple[str, Any]:
        if text.startswith(("@", "#tf_type.func<")):
            return "func", {"name": self.function(syntax.symbol_path(text)[0])}
        if text.startswith("#tf_type.shape<"):
            return "shape", shape_of(text[15:])
        if text.startswith(("dense", "sparse", "opaque", "#tf_type<tensor_proto")):
            return "tensor", tensor(text, self.lineage)
        if bits := re.fullmatch(r"0x(\w{8}) : f32|0x(\w{16}) : f64", text):
            return "f", np.frombuffer(bytes.fromhex(bits[1] or bits[2]), ">f4" if bits[1] else ">f8").item()
        return "type", DTYPE_NUMBERS[dtype_in(text)]

    def attribute(self, key: str, texts: Mapping[str, str], wanted: str = "") -> Any:
        """A reference to a function gets back the attributes that stand beside it, as `key.name`."""
        found = self.value(texts[key], wanted)
        listed = {f"{key}.{place}.": function for place, function in enumerate(found.list.func)}
        for prefix, function in ({f"{key}.": found.func} if found.HasField("func") else listed).items():
            for name in (other.removeprefix(prefix) for other in texts if other.startswith(prefix)):
                if "." not in name:
                    function.attr.add(key=name, value=self.attribute(prefix + name, texts))
        return found

    def value(self, text: str, wanted: str = "") -> Any:
        """`wanted` is the attribute's type in the op registry, if it has one."""
        found = self.lineage.decode(text)
        if isinstance(found, syntax.Raw) and found.startswith("array<"):
            found = self.lineage.decode(f"[{found[:-1].partition(':')[2]}]")
        if not isinstance(found, list):
            return value(**dict([self.item(found, wanted)]))
        fields: dict[str, list[Any]] = {}
        for field, item in (self.item(item, wanted) for item in found):
            fields.setdefault(field, []).append(item)
        return value(list=fields)
