"""Remake schema.json for GraphDefs and for HLO protos. Run it with a Python that has tensorflow-cpu==2.22.0.

A field is [number, type, repeated or the name of its oneof]. All of GraphDef is there, so that text can be read and
written without loss. Of the messages around it, only the fields that tfcompkit reads are.
"""

import json
from pathlib import Path

from google.protobuf.descriptor_pb2 import FieldDescriptorProto
from tensorflow.compiler.xla.service.hlo_pb2 import HloSnapshot
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

FORMATS = Path(__file__).resolve().parents[2] / "tfcompkit/formats"
PARTIAL = {
    "MetaGraphDef": ("meta_info_def", "graph_def", "signature_def"),
    "MetaGraphDef_MetaInfoDef": ("tags", "stripped_op_list"),
    "SignatureDef": ("inputs", "outputs"),
    "TensorInfo": ("name", "coo_sparse", "composite_tensor"),
    "TensorInfo_CompositeTensor": ("components",),
}
# What is left out here only describes a module, for profilers and debuggers.
PARTIAL_HLO = {
    "HloProto": ("hlo_module",),
    "OpMetadata": (
        *("op_type", "op_name", "source_file", "source_line", "source_end_line", "source_column", "source_end_column"),
        *("deduplicated_name", "scheduling_name", "stack_frame_id"),
    ),
    "HloModuleProto_ProfileInfo": (),
    "OriginalValueRecoveryTableProto": (),
    "DebugAttributeTableEntryProto": (),
}
# An older XLA wrote these.
FORMER_FIELDS = {"CollectiveDeviceListProto": {"iota_replica_group_list": [2, "IotaReplicaGroupListProto", False]}}


def short(descriptor):
    return descriptor.full_name.partition(".")[2].replace(".", "_")


def write(file, outermost, partial):
    messages, enums, pending = {}, {}, [outermost.DESCRIPTOR]
    while pending:
        message = pending.pop()
        if short(message) in messages:
            continue
        fields = messages[short(message)] = {}
        for field in message.fields:
            if field.name not in partial.get(short(message), [field.name]):
                continue
            inner = field.message_type or field.enum_type
            kind = short(inner) if inner else FieldDescriptorProto.Type.Name(field.type)[5:].lower()
            oneof = field.containing_oneof.name if field.containing_oneof else False
            fields[field.name] = [field.number, kind, field.is_repeated or oneof]
            if field.enum_type:
                enums[kind] = {value.name: value.number for value in field.enum_type.values}
            pending += [field.message_type] * bool(field.message_type)
        fields |= FORMER_FIELDS.get(short(message), {})

    def table(rows):
        return (
            "{\n"
            + ",\n".join(f'"{name}":{json.dumps(rows[name], separators=(",", ":"))}' for name in sorted(rows))
            + "\n}"
        )

    file.write_text(f'{{"partial":{json.dumps([*partial])},\n"messages":{table(messages)},\n"enums":{table(enums)}}}\n')


if __name__ == "__main__":
    write(FORMATS / "graphdef/schema.json", SavedModel, PARTIAL)
    write(FORMATS / "hlo/proto/schema.json", HloSnapshot, PARTIAL_HLO)
