"""Protocol buffer text, turned straight into the binary form. The protobuf package's own reader is 10 times slower."""

import codecs
import re
import struct
from collections.abc import Callable
from functools import cache
from typing import NoReturn

from tfcompkit.formats.graphdef.schema import SCHEMA
from tfcompkit.ir.errors import Source, did_you_mean

SPACE = r"\s*+(?:#.*+\s*+)*+"
STRING = r"""(?:"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"|'[^'\\\n]*+(?:\\.[^'\\\n]*+)*+')"""
VALUE = rf"{STRING}(?:{SPACE}{STRING})*+|-?\s*+[\w.][\w.+-]*+"
# Each has four groups: a closing bracket; or a field's name, with an opening bracket or a value.
FIELD = re.compile(rf"{SPACE}(?:[,;]{SPACE})?(?:([}}>])|(\w++|\[[\w./ ]+\]){SPACE}:?{SPACE}(?:([{{<\[])|({VALUE})))")
ITEM = re.compile(rf"{SPACE}(?:,{SPACE})?(?:(\])|()(?:([{{<])|({VALUE})))")
END = re.compile(rf"{SPACE}(?:[,;]{SPACE})?")
CLOSERS = {"{": "}", "<": ">", "[": "]"}
BOOLS = {"true": 1, "True": 1, "t": 1, "1": 1, "false": 0, "False": 0, "f": 0, "0": 0}
RANGES = {"int32": (-(2**31), 2**31), "int64": (-(2**63), 2**63), "uint32": (0, 2**32)}


def varint(number: int) -> bytes:
    data = bytearray()
    while number > 127:
        data.append(number & 127 | 128)
        number >>= 7
    return bytes([*data, number])


SMALL = [varint(number) for number in range(2**12)]


def _string(text: str) -> bytes:
    def unicode(found: re.Match[str]) -> str:
        return chr(int(found[0][2:], 16)) if found[0][1] in "uU" else "?" if found[0] == r"\?" else found[0]

    pieces = [piece[1:-1] for piece in re.findall(f"{STRING}|#.*", text) if piece[0] != "#"]
    if not pieces:
        raise ValueError
    if "\\" not in text:
        return "".join(pieces).encode(errors="surrogateescape")
    if any(re.search(r"""\\[^0-7xuUabfnrtv'"?]""", piece.replace("\\\\", "")) for piece in pieces):
        raise ValueError
    if re.search(r"\\[uU?]", text):
        pieces = [re.sub(r"\\u\w{4}|\\U\w{8}|\\.", unicode, piece) for piece in pieces]
    return b"".join(codecs.escape_decode(piece.encode(errors="surrogateescape"))[0] for piece in pieces)


def _integer(text: str, kind: str) -> int:
    digits = text.replace(" ", "")
    number, (low, high) = int(digits, 8 if re.fullmatch(r"-?0\d+", digits) else 0), RANGES.get(kind, (0, 2**64))
    if not low <= number < high:
        raise ValueError
    return number % 2**64


def _real(text: str, code: str) -> bytes:
    number = float(re.sub(r"(?<=[\d.])[fF]$| ", "", text))
    try:
        return struct.pack(code, number)
    except OverflowError:
        return struct.pack(code, number * float("inf"))


def _encoder(number: int, kind: str) -> Callable[[str], bytes]:
    """From the text of a value to a whole field on the wire. It raises ValueError or KeyError if they do not fit."""
    tag = varint(number << 3 | {"string": 2, "bytes": 2, "float": 5, "double": 1, "fixed64": 1}.get(kind, 0))
    if kind in ("string", "bytes"):
        return lambda text: tag + varint(len(data := _string(text))) + data
    if kind in ("float", "double"):
        return lambda text: tag + _real(text, f"<{kind[0]}")
    if kind == "fixed64":
        return lambda text: tag + struct.pack("<Q", _integer(text, kind))
    if names := BOOLS if kind == "bool" else SCHEMA["enums"].get(kind):
        return lambda text: tag + varint(_integer(text, "int32") if text.isdigit() and kind != "bool" else names[text])
    return lambda text: tag + varint(_integer(text, kind))


class Field:
    """`kind` is "" for a field that is skipped. `known` has the encodings of the values that have been met."""

    def __init__(self, name: str, number: int, kind: str) -> None:
        self.name, self.kind, self.is_message = name, kind, kind in SCHEMA["messages"]
        self.tag, self.encode, self.known = varint(number << 3 | 2), _encoder(number, kind), dict[str, bytes]()


def to_wire(source: Source, message: str) -> tuple[bytes, list[int]]:
    """The binary form, and where in the text each node starts, in the order of the text."""

    @cache
    def fields_of(kind: str) -> dict[str, Field]:
        return {name: Field(name, *spec[:2]) for name, spec in SCHEMA["messages"].get(kind, {}).items()}

    def refuse(at: int, problem: str) -> NoReturn:
        raise source.error(at, problem)

    text, at, offsets, skipped = source.text, 0, list[int](), Field("", 0, "")
    current, fields, parts, closer, pattern = Field("", 0, message), fields_of(message), list[bytes](), "", FIELD
    stack: list[tuple[Field, dict[str, Field], list[bytes], str, re.Pattern[str]]] = []
    while found := pattern.match(text, at):
        close, name, opener, value = found.groups()
        at = found.end()
        if close:
            if close != closer:
                refuse(at - 1, f"expected {repr(closer) if closer else 'a field'}, found '{close}'")
            inner, body = current, parts
            current, fields, parts, closer, pattern = stack.pop()
            if close != "]" and inner.kind:
                size = len(data := b"".join(body))
                parts += (inner.tag, SMALL[size] if size < len(SMALL) else varint(size), data)
            continue
        field = fields.get(name) if name else current
        if field is None:
            if current.kind and current.kind not in SCHEMA["partial"]:
                choices = f"{', '.join(fields)}.{did_you_mean(name, fields)}"
                refuse(found.start(2), f"{current.kind} has no field '{name}': expected one of {choices}")
            field = skipped
        if opener:
            if opener != "[" and field.kind and not field.is_message:
                refuse(at - 1, f"expected a value of type {field.kind} for '{field.name}', found '{opener}'")
            if opener != "[" and field.kind == "NodeDef":
                offsets.append(found.start(2))
            stack.append((current, fields, parts, closer, pattern))
            current, closer = field, CLOSERS[opener]
            fields, parts, pattern = (fields, parts, ITEM) if opener == "[" else (fields_of(field.kind), [], FIELD)
        elif (encoded := field.known.get(value)) is not None:
            parts.append(encoded)
        elif field.is_message:
            refuse(found.start(4), f"expected '{{' after '{field.name}'")
        elif field.kind:
            try:
                parts.append(field.known.setdefault(value, field.encode(value)))
            except (ValueError, KeyError):
                hint = did_you_mean(value, SCHEMA["enums"].get(field.kind, ()))
                refuse(
                    found.start(4),
                    f"expected a value of type {field.kind} for '{field.name}', found {value[:40]}.{hint}",
                )
    at = (END.match(text, at) or refuse(at, "")).end()
    if at < len(text):
        refuse(
            at,
            f"expected a field such as 'name: value' or 'name {{ ... }}', found '{text[at : at + 20].splitlines()[0]}'",
        )
    if stack:
        refuse(len(text.rstrip()), f"expected '{closer}', but the text ends here. Is it cut off?")
    return b"".join(parts), offsets
