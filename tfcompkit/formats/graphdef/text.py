"""Protocol buffer text, turned straight into the binary form. The protobuf package's own reader is 10 times slower."""

import codecs
import re
import struct
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

from tfcompkit.formats.graphdef.schema import SCHEMA
from tfcompkit.ir.errors import Source, did_you_mean

SPACE = r"\s*+(?:#.*+\s*+)*+"
STRING = r"""(?:"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"|'[^'\\\n]*+(?:\\.[^'\\\n]*+)*+')"""
VALUE = rf"{STRING}(?:{SPACE}{STRING})*+|-?\s*+[\w.][\w.+-]*+"
# Each has four groups: a closing bracket; or a field's name, with an opening bracket or a value.
FIELD = re.compile(rf"{SPACE}(?:[,;]{SPACE})?(?:([}}>])|(\w++|\[[\w./ ]+\]){SPACE}:?{SPACE}(?:([{{<\[])|({VALUE})))")
ITEM = re.compile(rf"{SPACE}(?:,{SPACE})?(?:(\])|()(?:([{{<])|({VALUE})))")
REST = re.compile(rf"{SPACE}(?:[,;]{SPACE})?+(.{{1,20}})")
CLOSERS = {"{": "}", "<": ">", "[": "]"}
BOOLS = {"true": 1, "True": 1, "t": 1, "1": 1, "false": 0, "False": 0, "f": 0, "0": 0}
RANGES = {"int32": (-(2**31), 2**31), "int64": (-(2**63), 2**63), "uint32": (0, 2**32)}


@lru_cache(4096)
def varint(number: int) -> bytes:
    data = bytearray()
    while number > 127:
        data.append(number & 127 | 128)
        number >>= 7
    return bytes([*data, number])


def _with_length(tag: bytes, data: bytes) -> bytes:
    return tag + varint(len(data)) + data


def _string(text: str) -> bytes:
    def unicode(found: re.Match[str]) -> str:
        if found[0][1] in "uU":
            return chr(int(found[0][2:], 16))
        return "?" if found[0] == r"\?" else found[0]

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
    number = int(digits, 8 if re.fullmatch(r"-?0\d+", digits) else 0)
    low, high = RANGES.get(kind, (0, 2**64))
    if not low <= number < high:
        raise ValueError
    return number % 2**64


def _real(text: str, code: str) -> bytes:
    number = float(re.sub(r"(?<=[\d.])[fF]$| ", "", text))
    try:
        return struct.pack(code, number)
    except OverflowError:
        return struct.pack(code, number * float("inf"))


def _encoder(number: int, kind: str, names: dict[str, int]) -> Callable[[str], bytes]:
    """From the text of a value to a whole field on the wire. It raises ValueError or KeyError if they do not fit."""
    tag = varint(number << 3 | {"string": 2, "bytes": 2, "float": 5, "double": 1, "fixed64": 1}.get(kind, 0))
    if kind in ("string", "bytes"):
        return lambda text: _with_length(tag, _string(text))
    if kind in ("float", "double"):
        return lambda text: tag + _real(text, f"<{kind[0]}")
    if kind == "fixed64":
        return lambda text: tag + struct.pack("<Q", _integer(text, kind))
    if kind == "bool":
        return lambda text: tag + varint(BOOLS[text])
    if names:
        return lambda text: tag + varint(_integer(text, "int32") if text.isdigit() else names[text])
    return lambda text: tag + varint(_integer(text, kind))


class Field:
    """`kind` is "" for a field that is skipped. `known` has the encodings of the values that have been met."""

    def __init__(self, name: str, number: int, kind: str, schema: dict[str, Any]) -> None:
        self.name = name
        self.kind = kind
        self.is_message = kind in schema["messages"]
        self.names = schema["enums"].get(kind, {})
        self.tag = varint(number << 3 | 2)
        self.encode = _encoder(number, kind, self.names)
        self.known: dict[str, bytes] = {}

    def encoded(self, value: str, source: Source, at: int) -> bytes:
        if self.is_message:
            raise source.error(at, f"expected '{{' after '{self.name}'")
        try:
            self.known[value] = self.encode(value) if self.kind else b""
        except (ValueError, KeyError):
            problem = f"expected a value of type {self.kind} for '{self.name}', found {value[:40]}."
            raise source.error(at, problem + did_you_mean(value, self.names)) from None
        return self.known[value]


def to_wire(source: Source, message: str, schema: dict[str, Any] = SCHEMA) -> tuple[bytes, list[int]]:
    """The binary form, and where in the text each node starts, in the order of the text."""

    @cache
    def fields_of(kind: str) -> dict[str, Field]:
        return {name: Field(name, spec[0], spec[1], schema) for name, spec in schema["messages"].get(kind, {}).items()}

    def skipped(outer: Field, name: str, at: int) -> Field:
        if outer.kind and outer.kind not in schema["partial"]:
            fields = fields_of(outer.kind)
            problem = f"{outer.kind} has no field '{name}': expected one of {', '.join(fields)}."
            raise source.error(at, problem + did_you_mean(name, fields))
        return unknown

    text = source.text
    at = 0
    offsets = []
    unknown = Field("", 0, "", schema)
    # The message or list that is open: its field, the bracket that will close it, and the bytes that it has so far.
    current = Field("", 0, message, schema)
    closer = ""
    parts: list[bytes] = []
    stack: list[tuple[Field, str, list[bytes]]] = []
    while found := (ITEM if closer == "]" else FIELD).match(text, at):
        close, name, opener, value = found.groups()
        at = found.end()
        if close:
            if close != closer:
                raise source.error(at - 1, f"expected {repr(closer) if closer else 'a field'}, found '{close}'")
            data = b"".join(parts)
            if close != "]":
                data = _with_length(current.tag, data) if current.kind else b""
            current, closer, parts = stack.pop()
            parts.append(data)
            continue
        field = current  # an item of a list has no name of its own
        if name:
            field = fields_of(current.kind).get(name) or skipped(current, name, found.start(2))
        if not opener:
            parts.append(field.known.get(value) or field.encoded(value, source, found.start(4)))
            continue
        if opener != "[" and field.kind and not field.is_message:
            raise source.error(at - 1, f"expected a value of type {field.kind} for '{field.name}', found '{opener}'")
        if opener != "[" and field.kind == "NodeDef":
            offsets.append(found.start(2))
        stack.append((current, closer, parts))
        current = field
        closer = CLOSERS[opener]
        parts = []
    if rest := REST.match(text, at):
        problem = f"expected a field such as 'name: value' or 'name {{ ... }}', found '{rest[1].splitlines()[0]}'"
        raise source.error(rest.start(1), problem)
    if stack:
        raise source.error(len(text.rstrip()), f"expected '{closer}', but the text ends here. Is it cut off?")
    return b"".join(parts), offsets
