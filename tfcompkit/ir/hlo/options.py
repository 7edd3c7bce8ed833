"""From the Python arguments of the builder and the edits to opcodes, shapes and attribute texts."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from tfcompkit.ir.errors import InputError, did_you_mean
from tfcompkit.ir.hlo import opcodes, text
from tfcompkit.ir.hlo.instructions import pairs_in
from tfcompkit.ir.hlo.shapes import Shape, array, shape_of, tuple_of
from tfcompkit.ir.hlo.text import Misfit

SHARDING = r"[{\s]*\{\s*(maximal device=|single_device|devices=|replicated|manual|unknown|unreduced|mesh|\})"
SHORT_NAMES = {
    "mul": "multiply",
    "sub": "subtract",
    "div": "divide",
    "neg": "negate",
    "exp": "exponential",
    "matmul": "dot",
}
USUAL_ELEMENTS = {"b": "pred", "i": "s32", "u": "u32", "f": "f32"}


def known_opcode(name: str) -> str:
    opcode = str(name).removeprefix(opcodes.PREFIX).rstrip("_").replace("_", "-")
    if opcode not in opcodes.OPERANDS:
        raise InputError(
            f"{name!r} is not an opcode of HLO.{did_you_mean(SHORT_NAMES.get(opcode, opcode), opcodes.OPERANDS)}"
        )
    return opcode


def shape_given(shape: object) -> Shape | None:
    if isinstance(shape, list | tuple):
        return tuple_of(*filter(None, map(shape_given, shape)))
    if shape is None or isinstance(shape, Shape):
        return shape
    if not isinstance(shape, str):
        raise Misfit(f"{shape!r} is no shape: expected a text such as 'f32[2,3]'")
    return shape_of(shape)


def literal(value: object, element: str | None) -> tuple[str, Shape]:
    try:
        items = np.asarray(value)
    except ValueError:
        items = np.asarray(None)
    if items.dtype.kind not in USUAL_ELEMENTS:
        hint = ". Branches go in a list, as in conditional(which, [f, g], x)" if callable(value) else ""
        raise InputError(f"{value!r} cannot be an operand: expected an instruction, a number or nested lists{hint}")
    element = element or USUAL_ELEMENTS[items.dtype.kind]
    if element[0] in "psu" and items.dtype.kind != "u":
        if (items % 1 != 0).any():
            raise InputError(f"{value!r} cannot be a constant of {element}: expected whole numbers")
        items = items.astype(bool if element == "pred" else int)
    if sized := re.fullmatch(r"([su])(\d+)", element):
        span = 2 ** int(sized[2])
        low = -span // 2 if sized[1] == "s" else 0
        if not all(low <= item < low + span for item in items.ravel().tolist()):
            raise InputError(f"{value!r} cannot be a constant of {element}: expected numbers in that type's range")
    return text.encode("literal", items), array(element, items.shape)


def _route_text(route: object) -> str:
    if isinstance(route, str) and not route.strip().startswith("{"):  # as people write it: 0->1, 1->2
        steps = [re.fullmatch(r"\s*(\d{1,9})\s*(?:->|\u2192)\s*(\d{1,9})\s*", step) for step in route.split(",")]
        if all(steps):
            route = [(int(step[1]), int(step[2])) for step in steps if step]
    pairs = pairs_in(route if isinstance(route, str) else text.encode("route", route))
    if not pairs or min(map(min, pairs)) < 0:
        raise InputError(f"{route!r} is no route: expected pairs of a source and a target, such as [(0, 1)] or '0->1'")
    return text.encode("route", pairs)


def _sharding_text(sharding: object) -> str:
    if isinstance(sharding, int | np.integer) and not isinstance(sharding, bool):
        return f"{{maximal device={sharding}}}"
    if sharding in ("replicated", "manual") or (isinstance(sharding, str) and re.match(SHARDING, sharding)):
        return text.encode("sharding", sharding if str(sharding).startswith("{") else f"{{{sharding}}}")
    raise InputError(f"{sharding!r} is no sharding: expected a device's number, 'replicated' or HLO text in braces")


def _channel_text(channel: object) -> str:
    if not re.fullmatch(r"\d{1,18}", str(channel), re.ASCII):
        raise InputError(f"{channel!r} is no channel: expected a whole number from 0")
    return str(int(str(channel)))


def _flag_text(key: str, flag: object) -> str:
    word = str(flag).lower()
    if word not in ("true", "false", "1", "0"):
        raise InputError(f"{flag!r} cannot be the value of {key}: expected True or False")
    return "true" if word in ("true", "1") else "false"


def merged(old: Mapping[str, str], changes: Mapping[str, Any]) -> dict[str, str]:
    """Attributes with changes. None removes one. `route` stands for the frontend attribute that holds the route."""
    texts = dict(old)
    for key, value in changes.items():
        if key not in opcodes.ATTRIBUTES and key not in old and key != "route":
            hint = did_you_mean(key, opcodes.ATTRIBUTES) or " For one of your own, use frontend_attributes."
            raise InputError(f"{key!r} is not an attribute of HLO.{hint}")
        if value is None:
            texts.pop(key, None)
        elif key == "channel_id":
            texts[key] = _channel_text(value)
        elif key in opcodes.FLAGS:
            texts[key] = _flag_text(key, value)
        elif key == "route":
            texts[key] = text.quote(_route_text(value))
        elif key in opcodes.CALLEE_KEYS:
            texts[key] = "{" + ", ".join(map(str, value)) + "}" if isinstance(value, list | tuple) else str(value)
        else:
            texts[key] = _sharding_text(value) if key == "sharding" else text.encode(key, value)
    if "route" in changes:
        frontend = text.entries(texts.pop("frontend_attributes", "")) or {}
        frontend[opcodes.ROUTE] = texts.pop("route", "")
        if entries := [f"{key}={item}" for key, item in frontend.items() if item]:
            texts["frontend_attributes"] = "{" + ",".join(entries) + "}"
    return texts
