"""Telling XLA's protos by their content, and decoding them. tests/reference/make_schema.py makes the table."""

import json
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from tfcompkit.formats.foreign import VARINT
from tfcompkit.formats.graphdef.schema import pool_of
from tfcompkit.formats.graphdef.text import SPACE, STRING, to_wire
from tfcompkit.ir.errors import InputError, Source

NESTED = ("HloModuleProto", "HloProto", "HloSnapshot")  # each is the first field of the next
# A module starts with its name, its entry's name, and a computation, which starts with a name and an instruction.
A_NAME = VARINT + rb"[^\x00-\x1f]++"
MODULE_START = rb"\n%b\x12%b\x1a%b\n%b\x12" % (A_NAME, A_NAME, VARINT, A_NAME)
BINARY_STARTS = [re.compile((rb"\n" + VARINT) * depth + MODULE_START) for depth in range(len(NESTED))]
TEXT_STARTS = [
    re.compile(rf"{SPACE}name{SPACE}:{SPACE}{STRING}{SPACE}(?:entry_computation_(?:name|id)|computations)\b"),
    re.compile(rf"{SPACE}hlo_module{SPACE}:?{SPACE}[{{<]{SPACE}name{SPACE}:"),
    re.compile(rf"{SPACE}hlo{SPACE}:?{SPACE}[{{<]{SPACE}hlo_module{SPACE}[:{{<]"),
]
# Fields that XLA has retired, and that said nothing new: a layout's "dense", and an empty table of dynamic sizes.
RETIRED = {("LayoutProto", 4, 1), ("HloModuleProto", 9, b"")}


@cache
def schema() -> dict[str, Any]:
    return dict(json.loads(Path(__file__).with_name("schema.json").read_bytes()))


@cache
def message_class(name: str) -> Any:
    from google.protobuf import message_factory

    return message_factory.GetMessageClass(pool_of(schema()).FindMessageTypeByName(name))


def kind_of(data: str | bytes) -> str | None:
    """Which of the three messages this starts like, if any."""
    if isinstance(data, bytes):
        return next((kind for kind, start in zip(NESTED, BINARY_STARTS) if start.match(data)), None)
    return next((kind for kind, start in zip(NESTED, TEXT_STARTS) if start.match(data)), None)


def decoded(data: str | bytes, kind: str, file: str) -> Any:
    from google.protobuf.message import DecodeError

    wire = data if isinstance(data, bytes) else to_wire(Source(file, data), kind, schema())[0]
    try:
        return message_class(kind).FromString(wire)
    except DecodeError:
        raise InputError(f"this {kind} is damaged: expected a whole message. Is it cut off?", file) from None


def module_in(message: Any) -> Any:
    proto = getattr(message, "hlo", message)
    return getattr(proto, "hlo_module", proto)


def enum_name(message: Any, field: str, number: int | None = None) -> str:
    """The name of a field's value, or of one `number` of a repeated field."""
    values = message.DESCRIPTOR.fields_by_name[field].enum_type.values_by_number
    return str(values[getattr(message, field) if number is None else number].name)


def has_unknown_fields(message: Any) -> bool:
    """At any depth. This is far quicker than looking for them."""
    known = type(message)()
    known.CopyFrom(message)
    known.DiscardUnknownFields()
    return bool(known.ByteSize() != message.ByteSize())


def unknown_fields(message: Any) -> list[int]:
    """The numbers of the message's own fields that the table lacks, or that have a value which it lacks."""
    from google.protobuf.unknown_fields import UnknownFieldSet

    kind = message.DESCRIPTOR.name
    if kind in schema()["partial"]:
        return []
    fields = [(kind, field.field_number, field.data) for field in UnknownFieldSet(message)]
    return sorted({field[1] for field in fields if not any(field == retired for retired in RETIRED)})


def messages_within(message: Any) -> Iterator[Any]:
    for field, value in message.ListFields():
        if field.message_type:
            for inner in [value] if hasattr(value, "ListFields") else value:
                yield inner
                yield from messages_within(inner)
