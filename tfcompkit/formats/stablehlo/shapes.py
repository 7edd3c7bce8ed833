"""From MLIR's types to HLO's shapes."""

import re
from functools import lru_cache

from tfcompkit.ir.errors import Source
from tfcompkit.ir.hlo.shapes import ELEMENT, TOKEN, UNBOUNDED, Shape, tuple_of
from tfcompkit.ir.syntax import Cursor

OPAQUE = Shape("opaque")
TENSOR = re.compile(
    r"tensor<((?:(?:\d{1,18}|\?)x)*+)(complex<\w+>|\w+)(?:, #\w+\.\w+<(?:bounds = \[)?([\d?, ]*)\]?>)?>"
)
ELEMENTS = {"i1": "pred", "index": "s64", "complex<f32>": "c64", "complex<f64>": "c128"}


class TypeReader(Cursor):
    """Reads the types of any dialect."""

    def dialect_type(self, name: str) -> str:
        return name + self.bracketed("<") if self.text.startswith("<", self.at) else name


@lru_cache(maxsize=4096)
def shape_of(value_type: str) -> Shape:
    """What HLO has no shape for, such as a quantized tensor, is `opaque[]`."""
    if value_type in ("!stablehlo.token", "!mhlo.token"):
        return TOKEN
    if value_type.startswith("tuple<"):
        reader = TypeReader(Source("type", value_type.removeprefix("tuple")), {})
        return tuple_of(*map(shape_of, reader.listed("<", reader.type)))
    tensor = TENSOR.fullmatch(value_type)
    if not tensor:
        return OPAQUE
    element = ELEMENTS.get(tensor[2]) or re.sub("^s?i", "s", tensor[2].replace("ui", "u")).lower()
    if not ELEMENT.fullmatch(element):
        return OPAQUE
    sizes = [UNBOUNDED if size == "?" else int(size) for size in tensor[1].split("x")[:-1]]
    bounded = []
    for axis, bound in enumerate(re.findall(r"\d{1,18}|\?", tensor[3] or "")[: len(sizes)]):
        if bound != "?":
            sizes[axis] = int(bound)
            bounded.append(axis)
    return Shape(element, tuple(sizes), bounded=tuple(bounded))


def one_or_tuple(shapes: list[Shape]) -> Shape:
    """An instruction has one value, so none or several are a tuple."""
    return shapes[0] if len(shapes) == 1 else tuple_of(*shapes)
