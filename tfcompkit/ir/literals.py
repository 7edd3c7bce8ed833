"""The check of what stands between the brackets of `dense<...>`, `sparse<...>`, `array<...>` and a shape."""

from __future__ import annotations

import math
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tfcompkit.ir.syntax import Cursor

AN_ELEMENT = re.compile(r'\s*+("(?:[^"\\\n]++|\\.)*+"|(?:-\s*+)?[\w.+-]++)', re.ASCII)
INTEGER = re.compile(r"-?(?:0x[0-9a-fA-F]{1,64}|\d{1,80})", re.ASCII)
FLOAT = re.compile(r"0x[0-9a-fA-F]{1,32}|-?\d++(?:\.\d*+)?(?:[eE][-+]?\d++)?", re.ASCII)
RAW_BYTES = re.compile(r'("0x[0-9a-fA-F]*+")')
SHAPE = re.compile(r"<\s*+(?:\*|(?:\d++|\?)(?:\s*+x\s*+(?:\d++|\?))*+)?\s*+>", re.ASCII)
SHAPED_TYPE = re.compile(r"\w+<((?:[\d?*]++x)*)(complex<\w+>|[^,<>]+).*>")
NUMBER_TYPE = re.compile(r"(ui|si|i|b?f|tf)(\d{1,4})(?:E\w+)?")


def _fault(word: str, element: str) -> str | None:
    """What was expected in place of this word, if it is no value of the element type."""
    if element == "!tf_type.string":
        return None if word[0] == '"' else "a string"
    sized = NUMBER_TYPE.fullmatch(element)
    if sized is None:
        is_value = word[0] == '"' or word in ("true", "false") or INTEGER.fullmatch(word) or FLOAT.fullmatch(word)
        return None if is_value else "a number or a string"
    kind = sized[1]
    width = int(sized[2])
    if "f" in kind:
        fits = FLOAT.fullmatch(word) and not (word.startswith("0x") and int(word, 16) >> width)
        return None if fits else f"a number of the type {element}"
    if width == 1 and word in ("true", "false"):
        return None
    least = 0 if kind == "ui" else -(2**width // 2)
    fits = INTEGER.fullmatch(word) and least <= int(word, 16 if "x" in word else 10) < 2**width
    if fits:
        return None
    return "true or false" if width == 1 else f"a whole number that fits {element}"


def _scalar(cursor: Cursor, element: str) -> None:
    start = cursor.skip()
    word = cursor.need(AN_ELEMENT, f"a value of the type {element}")
    if expected := _fault(word if word[0] == '"' else "".join(word.split()), element):
        cursor.refuse(start, f"expected {expected}, found '{word[:40]}'")


def _elements(cursor: Cursor, element: str) -> tuple[int, ...]:
    """Read a value, or lists of them, and give the shape."""
    start = cursor.skip()
    if cursor.peek() == "[":
        shapes = cursor.listed("[", lambda: _elements(cursor, element))
        if len({*shapes}) > 1:
            cursor.refuse(start, "the items of this list differ in shape: expected them all alike")
        return (len(shapes), *(shapes[0] if shapes else ()))
    if not element.startswith("complex<"):
        _scalar(cursor, element)
    elif len(cursor.listed("(", lambda: _scalar(cursor, element[8:-1]))) != 2:
        cursor.refuse(start, "expected a real part and an imaginary part")
    return ()


def _check_raw_bytes(cursor: Cursor, element: str, count: int) -> None:
    start = cursor.skip()
    digits = len(cursor.need(RAW_BYTES, 'numbers, or their bytes as "0x..."')) - len('"0x"')
    if sized := NUMBER_TYPE.fullmatch(element.removeprefix("complex<").removesuffix(">")):
        size = math.ceil(int(sized[2]) / 8) * (2 if element.startswith("complex") else 1)
        packed = math.ceil(count / 8) if element == "i1" else size
        if digits / 2 not in (size, size * count, packed):
            cursor.refuse(start, f"this has {digits / 2:g} bytes: expected {size * count}, or {size} for one value")


def check_tensor(cursor: Cursor, form: str, value_type: str) -> None:
    """The cursor is at the opening bracket of a "dense" or "sparse" constant."""
    cursor.expect("<")
    start = cursor.skip()
    shaped = SHAPED_TYPE.fullmatch(value_type)
    if shaped is None or re.search("[?*]", shaped[1]):
        cursor.refuse(start, f"this constant has the type {value_type}: expected a tensor type with all its sizes")
    sizes = tuple(int(size[:20]) for size in shaped[1].split("x")[:-1])
    element = shaped[2]
    count = math.prod(sizes)
    if cursor.peek() == ">":
        if form == "dense" and count:
            cursor.refuse(start, f"expected the values of this {value_type}")
        return
    if form == "sparse":
        _elements(cursor, "i64")
        cursor.expect(",", "and the values at these indices")
    if cursor.peek() == '"' and not element.startswith("!"):
        _check_raw_bytes(cursor, element if form == "dense" else "", count)
    else:
        found = _elements(cursor, element)
        fits = found in ((), sizes) or (0 in found and not count)
        if form == "dense" and not fits:
            cursor.refuse(start, f"these values have the shape {list(found)}: expected {list(sizes)}, like their type")
    cursor.expect(">", "to close the constant")


def check_array(cursor: Cursor) -> None:
    cursor.expect("<")
    element = cursor.type()
    if cursor.accept(":"):
        cursor.separated(lambda: _scalar(cursor, element))
    cursor.expect(">", "to close the array")


def check_shape(cursor: Cursor) -> None:
    if not SHAPE.match(cursor.text, cursor.at):
        cursor.refuse(cursor.at + 1, "expected a shape such as <2x?>, or <> for a scalar, or <*>")
