"""A GraphDef's constants and attributes are read as TensorFlow reads them, and last through MLIR and back."""

import json

import numpy as np
import pytest

import tfcompkit as tk
from tests.programs import GRAPHS
from tfcompkit.formats.graphdef import schema

RECORDED = json.loads((GRAPHS / "constants.json").read_text())  # by tests/reference/make_constants.py
CARRIED = ("qint", "quint", "int4", "uint4", "int2", "uint2", "float4")  # their values are kept, but not decoded


def graph_of(tensor):
    message = schema.message_class("TensorProto", whole=True).FromString(tensor)
    attributes = [{"key": "dtype", "value": {"type": message.dtype}}, {"key": "value", "value": {"tensor": message}}]
    nodes = [{"name": "c", "op": "Const", "attr": attributes}]
    return schema.message_class("GraphDef", whole=True)(node=nodes).SerializeToString()


def value_in(program):
    (found,) = tk.run(program).results
    if not isinstance(found, np.ndarray | np.generic | str):
        return None
    array = np.asarray(found, object if isinstance(found, str) else None)
    if array.dtype == object:
        return {"shape": [*array.shape], "items": [item.encode(errors="surrogateescape").hex() for item in array.flat]}
    return {"shape": [*array.shape], "items": array.tobytes().hex()}


def through_mlir(program):
    return tk.to_graphdef(tk.load(tk.to_mlir(program)))


@pytest.mark.parametrize("dtype", sorted({name.partition(":")[0] for name in RECORDED}))
def test_a_constant_is_what_tensorflow_makes_of_it(dtype):
    for name, case in RECORDED.items():
        if not name.startswith(f"{dtype}:"):
            continue
        program = tk.load(graph_of(bytes.fromhex(case["tensor"])), fetches="c")
        back = through_mlir(program)
        if case["value"] and dtype.startswith(CARRIED):
            assert back.main.nodes[0].kind.attributes["value"].tensor.SerializeToString().hex() == case["tensor"], name
            assert value_in(program) is None, name
        elif not dtype.startswith(CARRIED):
            assert value_in(program) == value_in(back.program()) == case["value"], name


@pytest.mark.parametrize(
    ("name", "expected"),
    [("strings_in_content", ["a", "b"]), ("content_and_values", [7]), ("last_string_repeats", ["a", "b", "b", "b"])],
)
def test_a_constant_in_text(name, expected):
    assert tk.run(tk.load(GRAPHS / f"values/{name}.pbtxt", fetches="c")).results[0].tolist() == expected


def test_a_placeholder_is_a_scalar_unless_the_graph_is_too_old_to_say_so():
    text = (GRAPHS / "values/scalar_placeholder.pbtxt").read_text()
    assert through_mlir(tk.load(text)).program().value("x").type == "tensor<f32>"
    assert [tk.load(text.replace("2474", n)).value("x").type for n in ("21", "22")] == ["tensor<*xf32>", "tensor<f32>"]


def test_what_a_caller_gives_a_function_lasts_through_mlir():
    graph = through_mlir(tk.load(GRAPHS / "values/attrs_on_function.pbtxt"))
    reference = graph.main.nodes[0].kind.attributes["f"].func
    assert (reference.name, [(entry.key, entry.value.i) for entry in reference.attr]) == ("g", [("_my", 7)])
    assert schema.as_dict(graph.library.functions[reference.name].attr)["api_implements"].s == b"lstm"


def test_attributes_of_branches_functions_and_arguments_last_through_mlir():
    text = """
    node { name: "i" op: "Placeholder" attr { key: "dtype" value { type: DT_INT32 } } }
    node { name: "case" op: "Case" input: "i" input: "i"
      attr { key: "Tin" value { list { type: DT_INT32 } } } attr { key: "Tout" value { list { } } }
      attr { key: "branches" value { list { func { name: "g" }
        func { name: "g" attr { key: "_b" value { i: 2 } } } } } }
    }
    library { function { signature { name: "g" input_arg { name: "x" type: DT_INT32 } }
      attr { key: "_listed" value { list { s: "a" s: "b" } } }
      arg_attr { key: 0 value { attr { key: "_mine" value { f: 0.5 } }
                                attr { key: "_user_specified_name" value { s: "Count" } } } } } }
    """
    graph = through_mlir(tk.load(text))
    branches = graph.main.nodes[1].kind.attributes["branches"].list.func
    assert [[(entry.key, entry.value.i) for entry in branch.attr] for branch in branches] == [[], [("_b", 2)]]
    function = graph.library.functions["g"]
    assert schema.as_dict(function.attr)["_listed"].list.s == [b"a", b"b"]
    notes = schema.as_dict(function.arg_attr[0].value.attr)
    assert (notes["_mine"].f, notes["_user_specified_name"].s) == (0.5, b"Count")
