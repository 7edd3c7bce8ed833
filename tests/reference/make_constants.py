"""Record what TensorFlow makes of a constant, for each dtype in each encoding. It needs tensorflow-cpu==2.22.0.

It writes tests/corpus/graphdef/constants.json: each TensorProto, with its shape and items, or null for a refusal.
"""

import json
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.core.framework import tensor_pb2, types_pb2

FLOATS = [1.5, -0.0, 0.1, float("inf"), float("nan"), 1e-40]
FIELDS = {
    "float": ("float_val", FLOATS),
    "double": ("double_val", FLOATS),
    "half": ("half_val", [0x3C00, 0x8000, 0x7C00, 0x0001, 0x13C00, -1]),
    "bfloat16": ("half_val", [0x3F80, 0x8000, 0x7F80, 0x0001, 0x13F80, -1]),
    "complex64": ("scomplex_val", [*FLOATS, *FLOATS[::-1]]),
    "complex128": ("dcomplex_val", [*FLOATS, *FLOATS[::-1]]),
    "bool": ("bool_val", [True, False, False, True, True, False]),
    "int64": ("int64_val", [7, -(2**63), 2**63 - 1, 2**53 + 1, -1, 0]),
    "uint32": ("uint32_val", [7, 2**32 - 1, 2**31, 0, 1, 2]),
    "uint64": ("uint64_val", [7, 2**64 - 1, 2**63, 2**53 + 1, 1, 0]),
    "string": ("string_val", [b"a", b"", b"\xff\x00", b'"0x41" : \\', b"x" * 200, "é".encode()]),
}
INTEGERS = ("int_val", [1, -2, 300, 70_000, -(2**31), 7])
BYTES = ("float8_val", b"\x38\x80\x01\x44\x7e\x03")


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def content(dtype, count):
    if dtype == "string":
        items = (FIELDS["string"][1] * count)[:count]
        return b"".join(varint(len(item)) for item in items) + b"".join(items)
    size = np.dtype(tf.as_dtype(getattr(types_pb2, f"DT_{dtype.upper()}")).as_numpy_dtype).itemsize
    return bytes((n * 37 + 1) % (2 if dtype == "bool" else 113) for n in range(count * size))


def cases(dtype):
    field, values = FIELDS.get(dtype, BYTES if dtype.startswith("float") else INTEGERS)
    one = 2 if dtype.startswith("complex") else 1
    yield "no values", [2], {}
    yield "a scalar", [], {field: values[:one]}
    yield "one value for all", [2, 3], {field: values[:one]}
    yield "all values", [2, 3], {field: values}
    yield "too few values", [2, 2], {field: values[: 2 * one]}
    yield "too many values", [2], {field: values}
    yield "many elements", [70], {field: values}
    yield "no elements", [2, 0], {field: values}
    yield "content", [3, 2], {"tensor_content": content(dtype, 6)}
    yield "a scalar's content", [], {"tensor_content": content(dtype, 1)}
    yield "long content", [66], {"tensor_content": content(dtype, 66)}
    yield "content and values", [2], {"tensor_content": content(dtype, 2), field: values[:one]}
    yield "too little content", [3], {"tensor_content": content(dtype, 1)}
    yield "too much content", [2], {"tensor_content": content(dtype, 3)}
    yield "another dtype's field", [2], {"int64_val" if dtype != "int64" else "int_val": [5]}
    yield "an unknown size", [-1], {field: values}
    yield "an unknown rank", None, {field: values[:one]}
    if dtype == "bool":
        yield "content that is no bool", [2], {"tensor_content": b"\x02\x00"}
    if one == 2:
        yield "half a value", [2], {field: values[:3]}


def value_of(tensor):
    graph_def = tf.compat.v1.GraphDef()
    node = graph_def.node.add(name="c", op="Const")
    node.attr["dtype"].type = tensor.dtype
    node.attr["value"].tensor.CopyFrom(tensor)
    try:
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            tf.import_graph_def(graph_def, name="")
            array = np.asarray(session.run("c:0"), object if tensor.dtype == types_pb2.DT_STRING else None)
    except (ValueError, tf.errors.OpError):
        return None
    items = [item.hex() for item in array.flat] if array.dtype == object else array.tobytes().hex()
    return {"shape": array.shape, "items": items}


def main():
    recorded = {}
    for name, number in types_pb2.DataType.items():
        dtype = name[3:].lower()
        if dtype.endswith("_ref") or dtype in ("invalid", "resource", "variant"):
            continue
        for case, sizes, fields in cases(dtype):
            shape = {"unknown_rank": True} if sizes is None else {"dim": [{"size": size} for size in sizes]}
            tensor = tensor_pb2.TensorProto(dtype=number, tensor_shape=shape, **fields)
            recorded[f"{dtype}: {case}"] = {"tensor": tensor.SerializeToString().hex(), "value": value_of(tensor)}
    lines = [f"{json.dumps(name)}: {json.dumps(case)}" for name, case in recorded.items()]
    (Path(__file__).parents[1] / "corpus/graphdef/constants.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
