"""TensorFlow's protocol buffers, made at run time in a private pool, so that they cannot clash with an imported
TensorFlow. tests/reference/make_schema.py makes the table."""

import json
from functools import cache
from pathlib import Path
from typing import Any

SCHEMA: dict[str, Any] = json.loads(Path(__file__).with_name("schema.json").read_bytes())
DTYPES = {number: name[3:].lower() for name, number in SCHEMA["enums"]["DataType"].items()}  # "float", "int32_ref"


def field_number(message: str, field: str) -> int:
    return int(SCHEMA["messages"][message][field][0])


def pool_of(schema: dict[str, Any], left_as_bytes: str = "") -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool

    # proto2 remembers which fields were present, and a map is a list of entries on the wire, so nothing gets lost.
    file = descriptor_pb2.FileDescriptorProto(name="schema", syntax="proto2")
    kinds = descriptor_pb2.FieldDescriptorProto
    for name, values in schema["enums"].items():
        scope = file.message_type.add(name=name)  # two enums in one scope could not both have a DEFAULT
        scope.enum_type.add(name="Enum", value=[{"name": key, "number": number} for key, number in values.items()])
    for name, fields in schema["messages"].items():
        message = file.message_type.add(name=name)
        oneofs: dict[str, int] = {}
        for key, (number, kind, group) in fields.items():
            if kind == left_as_bytes:
                kind = "bytes"
            label = kinds.LABEL_REPEATED if group is True else kinds.LABEL_OPTIONAL
            field = message.field.add(name=key, number=number, label=label)
            if kind in schema["enums"]:
                field.type_name = f".{kind}.Enum"
                field.type = kinds.TYPE_ENUM
            elif kind in schema["messages"]:
                field.type_name = f".{kind}"
                field.type = kinds.TYPE_MESSAGE
            else:
                field.type = kinds.Type.Value(f"TYPE_{kind.upper()}")
            if isinstance(group, str):
                field.oneof_index = oneofs.setdefault(group, len(oneofs))
            elif group and kind not in ("string", "bytes", *schema["messages"]):
                field.options.packed = True
        for group in oneofs:
            message.oneof_decl.add(name=group)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


@cache
def _pool(whole: bool) -> Any:
    return pool_of(SCHEMA, "" if whole else "NodeDef_AttrEntry")


@cache
def message_class(name: str, whole: bool = False) -> Any:
    """Unless `whole`, a node's attributes stay bytes: most nodes repeat another's, and those are decoded only once."""
    from google.protobuf import message_factory

    return message_factory.GetMessageClass(_pool(whole).FindMessageTypeByName(name))


def decoded(name: str, data: bytes, whole: bool = False) -> Any:
    """The message, or None if these bytes are not one."""
    from google.protobuf.message import DecodeError

    try:
        return message_class(name, whole).FromString(data)
    except (DecodeError, UnicodeDecodeError):  # the second is from protobuf in pure Python, as a browser has it
        return None


def as_dict(entries: Any) -> dict[Any, Any]:
    """Of a map field. Here and elsewhere, `[:]` makes a list, which is quicker to go through than protobuf's own."""
    return {entry.key: entry.value for entry in entries[:]}
