"""Remake tfcompkit/formats/graphdef/schema.json. Run it with a Python that has tensorflow-cpu==2.22.0.

A field is [number, type, repeated or the name of its oneof]. All of GraphDef is there, so that text can be read and
written without loss. Of the messages around it, only the fields that tfcompkit reads are.
"""

import json
from pathlib import Path

from google.protobuf.descriptor_pb2 import FieldDescriptorProto
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

SCHEMA = Path(__file__).resolve().parents[2] / "tfcompkit/formats/graphdef/schema.json"
PARTIAL = {
    "MetaGraphDef": ("meta_info_def", "graph_def", "signature_def"),
    "MetaGraphDef_MetaInfoDef": ("tags", "stripped_op_list"),
    "SignatureDef": ("inputs", "outputs"),
    "TensorInfo": ("name", "coo_sparse", "composite_tensor"),
    "TensorInfo_CompositeTensor": ("components",),
}


def short(descriptor):
    return descriptor.full_name.removeprefix("tensorflow.").replace(".", "_")


def main():
    messages, enums, pending = {}, {}, [SavedModel.DESCRIPTOR]
    while pending:
        message = pending.pop()
        if short(message) in messages:
            continue
        fields = messages[short(message)] = {}
        for field in message.fields:
            if field.name not in PARTIAL.get(short(message), [field.name]):
                continue
            inner = field.message_type or field.enum_type
            kind = short(inner) if inner else FieldDescriptorProto.Type.Name(field.type)[5:].lower()
            oneof = field.containing_oneof.name if field.containing_oneof else False
            fields[field.name] = [field.number, kind, field.is_repeated or oneof]
            if field.enum_type:
                enums[kind] = {value.name: value.number for value in field.enum_type.values}
            pending += [field.message_type] * bool(field.message_type)

    def table(rows):
        return (
            "{\n"
            + ",\n".join(f'"{name}":{json.dumps(rows[name], separators=(",", ":"))}' for name in sorted(rows))
            + "\n}"
        )

    SCHEMA.write_text(
        f'{{"partial":{json.dumps([*PARTIAL])},\n"messages":{table(messages)},\n"enums":{table(enums)}}}\n'
    )


if __name__ == "__main__":
    main()
