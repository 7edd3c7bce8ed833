"""Remake tfcompkit/ir/op_table.json from TensorFlow. Run it with a Python that has tensorflow-cpu==2.22.0, and g++.

A row is [effects, traits, inputs, outputs, attributes]. The first two come from asking each MLIR op (`ref facts`) and
from the op classes in the wheel's headers; the other three from the op registry.
"""

import json
import subprocess
import sys
from pathlib import Path

import tensorflow as tf
from mlir.facts import op_classes
from tensorflow.core.framework import op_def_pb2, types_pb2
from tensorflow.python.client import pywrap_tf_session as session

HERE = Path(__file__).resolve().parent
TABLE = HERE.parents[1] / "tfcompkit/ir/op_table.json"
SPELLINGS = {"float": "f32", "double": "f64", "half": "f16", "bfloat16": "bf16", "bool": "i1"}


def dtype(number):
    name = types_pb2.DataType.Name(number)[3:].lower()
    short = name.replace("uint", "ui").replace("int", "i") if name.startswith(("int", "uint")) else name
    return SPELLINGS.get(name, short)


def effect(entry):
    target = "".join(f" {side} {entry[side]}" for side in ("operand", "result") if side in entry)
    return f"{entry['kind']} {entry['resource']}{target}" + " if resource" * entry.get("resources_only", False)


def traits(facts, op_class):
    words = [key for key in ("modelled", "must_execute", "terminator", "operand_segments") if facts.get(key)]
    words += [f"{key}={facts[key]}" for key in ("instance", "handle", "callee", "special") if key in facts]
    for side in ("operands", "results") if op_class else ():
        if op_class[side] or f"::Zero{side.title()}," in op_class["traits"]:
            words.append(f"{side}=" + "".join("*" if group.endswith(("*", "?")) else "." for group in op_class[side]))
    return " ".join(words)


def arguments(definitions):
    """Each as name:type or name:count*type, where a type is a dtype or an attribute's name. & marks a reference."""
    words = []
    for argument in definitions:
        kind = argument.type_attr or argument.type_list_attr or dtype(argument.type)
        count = f"{argument.number_attr}*" if argument.number_attr else ""
        words.append(f"{argument.name}:{count}{kind}{'&' * argument.is_ref}")
    return " ".join(words)


def attribute(definition):
    """Its type; "type?" if optional; or [type, value] with the default dtype, or a value that TensorFlow accepts."""
    if definition.HasField("default_value"):
        return ["type?", dtype(definition.default_value.type)] if definition.type == "type" else definition.type + "?"
    if definition.type == "string" and definition.allowed_values.list.s:
        return ["string", definition.allowed_values.list.s[0].decode()]
    if definition.type == "int" and definition.minimum > 0:
        return ["int", definition.minimum]
    return definition.type


def main():
    reply = subprocess.run([sys.executable, HERE / "mlir/ref", "facts"], check=True, stdout=subprocess.PIPE).stdout
    classes = dict(op_classes(Path(tf.__file__).parent))
    registry = {
        "tf." + op.name: op for op in op_def_pb2.OpList.FromString(session.TF_GetBuffer(session.TF_GetAllOpList())).op
    }
    lines = []
    for name, facts in json.loads(reply)["ops"].items():
        effects = (
            [effect(e) for e in facts["effects"] if e["resource"] != "MustExecute"] if "effects" in facts else None
        )
        op, op_class = registry.get(name), classes.get(name)
        attributes = dict.fromkeys(op_class["attributes"] if op_class else [], "any?")
        attributes |= {a.name: attribute(a) for a in op.attr} if op else {}
        signature = [arguments(op.input_arg), arguments(op.output_arg)] if op else [None, None]
        row = json.dumps([effects, traits(facts, op_class), *signature, attributes], separators=(",", ":"))
        lines.append(f'"{name}":{row}')
    TABLE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
