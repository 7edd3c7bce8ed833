"""Arrays of HLO's shapes, and numbers from an instruction's text."""

import re
from typing import Any

import numpy as np

from tfcompkit.ir.hlo import text, wellformed
from tfcompkit.ir.hlo.inference import Site
from tfcompkit.ir.hlo.shapes import Shape
from tfcompkit.ir.hlo.text import Misfit
from tfcompkit.ir.tensors import is_float
from tfcompkit.ir.types import dtype_of
from tfcompkit.systems.execution.values import Unknown


def dtype(shape: Shape) -> np.dtype[Any]:
    found = dtype_of(shape.element)
    if found is None:
        raise Misfit(f"numpy has no type for {shape}")
    return found


def zeros(shape: Shape) -> Any:
    if shape.is_tuple:
        return tuple(map(zeros, shape.parts))
    return np.broadcast_to(np.zeros((), dtype(shape)), shape.dimensions) if shape.is_array else None


def constant(literal: str, shape: Shape) -> Any:
    if shape.is_tuple:
        return tuple(map(constant, wellformed.parts_of(literal), shape.parts))
    if not shape.is_array:
        return None
    kind = dtype(shape)
    words = re.findall(wellformed.NUMBER, text.uncommented(literal))
    words = [{"true": "1", "false": "0"}.get(word, word).partition("(")[0] for word in words]
    if is_float(kind) or kind.kind == "c":
        items = np.array(words, float).view(complex if kind.kind == "c" else float)
    else:
        numbers = [int(word) if word.lstrip("+-").isdigit() else int(np.nan_to_num(float(word))) for word in words]
        items = np.array([number % 2**64 for number in numbers], np.uint64)
    return np.pad(items, (0, max(shape.count - len(items), 0))).astype(kind).reshape(shape.dimensions)


def configured(site: Site, key: str) -> int:
    """An option of a custom call, as in backend_config={uplo = 76 : ui8}."""
    found = re.search(rf"\b{key} = (\d{{1,9}})", site.texts.get("backend_config", ""))
    if found is None:
        raise Unknown(f"whose text leaves out its option {key}")
    return int(found[1])
