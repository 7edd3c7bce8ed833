"""Remake tfcompkit/ir/op_table.json from TensorFlow. Run it with a Python that has tensorflow-cpu==2.22.0, and g++.

A row is [effects, traits, inputs, outputs, attributes]. The first two come from asking each MLIR op (`ref facts`) and
from the op classes in the wheel's headers, with XLA's needs from its kernel registry; the other three from the op
registry.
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


def traits(facts, op_class, xla):
    words = [key for key in ("modelled", "must_execute", "terminator", "operand_segments") if facts.get(key)]
    words += [f"{key}={facts[key]}" for key in ("instance", "handle", "callee", "special") if key in facts]
    words += [key for key in ("stateful", "metadata") if xla.get(key)]
    words += [f"const_inputs={','.join(xla['const_inputs'])}"] if xla.get("const_inputs") else []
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
    """Its type; "type?" if optional; or [type, value] with a default that can type or count an argument, or a value
    that TensorFlow accepts."""
    default, allowed = definition.default_value, [dtype(number) for number in definition.allowed_values.list.type]
    if definition.HasField("default_value") and definition.type == "type":
        return ["type?", dtype(default.type)]
    if definition.HasField("default_value"):
        value = {"int": default.i, "list(type)": [*map(dtype, default.list.type)]}.get(definition.type)
        return definition.type + "?" if value is None else [definition.type + "?", value]
    if definition.type == "type" and allowed and "f32" not in allowed:
        return ["type", "i32" if "i32" in allowed else allowed[0]]
    if definition.type == "string" and definition.allowed_values.list.s:
        return ["string", definition.allowed_values.list.s[0].decode()]
    if definition.type == "int" and definition.minimum > 0:
        return ["int", definition.minimum]
    return definition.type


def with_allowed(spec, definition, op):
    """[type, value, dtypes] for an attribute that limits the dtypes of an input."""
    allowed = " ".join(dtype(number) for number in definition.allowed_values.list.type)
    if not allowed or not any(definition.name in (a.type_attr, a.type_list_attr) for a in op.input_arg):
        return spec
    return [*spec, allowed] if isinstance(spec, list) else [spec, None, allowed]


def main():
    reply = subprocess.run([sys.executable, HERE / "mlir/ref", "facts"], check=True, stdout=subprocess.PIPE).stdout
    xla = json.loads(subprocess.check_output([sys.executable, HERE / "graphdef/ref", "facts"]))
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
        attributes |= {a.name: with_allowed(attribute(a), a, op) for a in op.attr} if op else {}
        signature = [arguments(op.input_arg), arguments(op.output_arg)] if op else [None, None]
        row = json.dumps(
            [effects, traits(facts, op_class, xla.get(name[3:], {})), *signature, attributes], separators=(",", ":")
        )
        lines.append(f'"{name}":{row}')
    TABLE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
