"""A GraphDef's attribute values, as the MLIR text that a program keeps."""

import math
from collections.abc import Callable, Container
from functools import cache
from typing import Any

import numpy as np

from tfcompkit.formats.graphdef import constants
from tfcompkit.formats.graphdef.schema import DTYPES
from tfcompkit.ir import syntax

INLINE_UP_TO = 64  # elements; a larger tensor stays undecoded until the program is written as text


@cache
def element(dtype: str) -> str:
    """MLIR's spelling of a dtype. One that is not known counts as a float."""
    if dtype.endswith("_ref"):
        plain = dtype.removesuffix("_ref")
        return f"!tf_type.{ {'float': 'f32', 'double': 'f64'}.get(plain, plain.replace('_', '')) }ref"
    if dtype.startswith(("float8_", "float4_")):
        return f"f{dtype[5]}{dtype[7:].upper()}"
    return syntax.element_type(dtype) if dtype not in ("", "invalid") else "f32"


def dimensions(shape: Any) -> str:
    """Such as "2x?x", "" for a scalar, or "*x"."""
    return "*x" if shape.unknown_rank else _sizes([axis.size for axis in shape.dim[:]])


def _sizes(sizes: list[int]) -> str:
    return "".join([f"{size}x" if size >= 0 else "?x" for size in sizes])


def tensor_type(tensor: Any) -> str:
    return f"tensor<{_sizes(constants.sizes_of(tensor))}{element(DTYPES[tensor.dtype])}>"


def _float(value: float) -> str:
    single = np.float32(value)
    return f"0x{single.view(np.uint32):08X}" if not math.isfinite(value) else syntax.float_text(float(str(single)))


def _string(data: bytes) -> str:
    return syntax.quote(data.decode(errors="surrogateescape"))


def _nested(literals: list[str], sizes: list[int]) -> str:
    for size in reversed(sizes if len(literals) > 1 else []):
        literals = [f"[{', '.join(literals[start : start + size])}]" for start in range(0, len(literals), size)]
    return "".join(literals)


class Speller:
    """`symbol` names the function that an attribute refers to. `blobs` collects the large tensors."""

    def __init__(self, symbol: Callable[[Any], str], blobs: dict[str, Callable[[], bytes]]) -> None:
        self.blobs = blobs
        self.spell: dict[str, Callable[[Any], str]] = {
            "s": _string,
            "i": lambda number: f"{number} : i64",
            "f": lambda number: f"{_float(number)} : f32",
            "b": syntax.encode,
            "type": lambda number: element(DTYPES[number]),
            "shape": lambda shape: f"#tf_type.shape<{dimensions(shape)[:-1]}>",
            "tensor": self.tensor,
            "func": lambda function: "@" + syntax.bare(symbol(function)),
            "placeholder": lambda name: f"#tf_type.placeholder<{syntax.quote(name)}>",
        }

    def text(self, value: Any) -> str:
        kind = value.WhichOneof("value")
        if kind != "list":
            return self.spell[kind](getattr(value, kind)) if kind else "unit"
        items = [(field.name, item) for field, items in value.list.ListFields() for item in items]
        return f"[{', '.join(str(item) if kind == 'i' else self.spell[kind](item) for kind, item in items)}]"

    def given_attributes(self, key: str, value: Any, declared: Callable[[str], Container[str]]) -> dict[str, str]:
        """What a reference to a function gives it beyond the attributes that it declares, as `key.name`."""
        texts: dict[str, str] = {}
        for path, function in _functions(key, value):
            for entry in function.attr[:]:
                if entry.key not in declared(function.name):
                    texts[f"{path}.{entry.key}"] = self.text(entry.value)
                    texts |= self.given_attributes(f"{path}.{entry.key}", entry.value, declared)
        return texts

    def tensor(self, tensor: Any) -> str:
        # One whose values cannot be had is carried as it came.
        body = self._elements(tensor) or f'#tf_type<tensor_proto : "0x{tensor.SerializeToString().hex().upper()}">'
        return f"{body} : {tensor_type(tensor)}"

    def _elements(self, tensor: Any) -> str | None:
        dtype = DTYPES[tensor.dtype]
        sizes = constants.sizes_of(tensor)
        count = math.prod(sizes)
        if min(sizes, default=0) < 0 or dtype not in (*constants.STORAGE, "string"):
            return None
        if not count:
            return "dense<>"
        if dtype == "string":
            strings = constants.strings(tensor)
            return f"dense<{_nested([*map(_string, strings)], sizes)}>" if strings else None
        if not constants.has_numbers(tensor):
            return None
        if count > INLINE_UP_TO and not constants.is_splat(tensor):
            name = f"blob{len(self.blobs)}"
            self.blobs[name] = lambda: constants.numbers(tensor).tobytes()
            return f"dense_resource<{name}>"
        return f"dense<{_nested([_literal(item, dtype) for item in constants.numbers(tensor).tolist()], sizes)}>"


def _functions(key: str, value: Any) -> list[tuple[str, Any]]:
    """Those that an attribute refers to, each with its key and, in a list, its place."""
    match value.WhichOneof("value"):
        case "func":
            return [(key, value.func)]
        case "list":
            return [(f"{key}.{place}", function) for place, function in enumerate(value.list.func[:])]
    return []


def _literal(item: Any, dtype: str) -> str:
    if dtype.startswith("complex"):
        part = "float" if dtype == "complex64" else "double"
        return f"({_literal(item.real, part)},{_literal(item.imag, part)})"
    if dtype == "double":
        return syntax.float_text(item) if math.isfinite(item) else f"0x{np.float64(item).view(np.uint64):016X}"
    if dtype in ("half", "bfloat16"):
        return f"0x{item:04X}"
    if dtype.startswith("float8"):
        return f"0x{item:02X}"
    return _float(item) if dtype == "float" else str(item).lower()
