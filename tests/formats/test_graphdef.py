import gzip
import random
import sys
from types import SimpleNamespace

import pytest
from google.protobuf import text_format

import tfcompkit as tk
from tests.programs import GRAPHS, names
from tfcompkit.formats.graphdef import schema

MODEL = GRAPHS / "two_calls"
VALID = sorted(
    p for p in GRAPHS.glob("*/*.pb*") if p.parent.name in ("rules", "real", "random") and "refuse" not in p.name
)
FLOAT = 'attr { key: "T" value { type: DT_FLOAT } }'
CHAIN = f"""
node {{ name: "last" op: "Neg" input: "middle" {FLOAT} }}
node {{ name: "x" op: "Placeholder" attr {{ key: "dtype" value {{ type: DT_FLOAT }} }} }}
node {{ name: "idle" op: "NoOp" input: "^x" }}
node {{ name: "middle" op: "Abs" input: "x:0" device: "/cpu:0" {FLOAT} }}
"""


def constant(tensor):
    dtype = tensor.split()[1]
    attributes = f'attr {{ key: "dtype" value {{ type: {dtype} }} }} attr {{ key: "value" value {{ tensor {{ {tensor}'
    return f'node {{ name: "c" op: "Const" {attributes} }} }} }} }}'


def message(data):
    return schema.decoded("GraphDef", data, whole=True)


def test_our_text_reader_agrees_with_the_protobuf_packages():
    odd = r"""node < name: 'a' "b" op: "NoOp", attr: [{key: "_s" value { s: "\303\251\x00\n\\ é" }}]; # note
        attr { key: "_l" value { list { i: [-1, 0x10, 010] f: [1e-3, -inf, 2.5f, 1e60] b: [t, False] type: 3 } } } >"""
    for text in [
        odd,
        *(
            gzip.decompress(p.read_bytes()).decode() if p.suffix == ".gz" else p.read_text()
            for p in VALID
            if ".pbtxt" in p.name
        ),
    ]:
        assert message(tk.read_graphdef(text).to_bytes()) == text_format.Parse(
            text, schema.message_class("GraphDef", True)()
        )


@pytest.mark.parametrize("name", ["out.pb", "out.pbtxt", "out.pbtxt.gz"])
def test_writing_loses_nothing(name, tmp_path):
    for path in [*VALID[::3], MODEL]:
        original = tk.read_graphdef(path)
        original.save(tmp_path / name)
        assert message(tk.read_graphdef(tmp_path / name).to_bytes()) == message(original.to_bytes())


def test_fields_of_a_later_tensorflow_are_kept_or_refused_but_never_dropped(tmp_path):
    data = tk.read_graphdef(CHAIN).to_bytes() + b"\xf8\x06\x2a"
    assert tk.read_graphdef(data).to_bytes() == data
    with pytest.raises(tk.InputError, match="text would lose them"):
        tk.read_graphdef(data).save(tmp_path / "out.pbtxt")


def test_every_import_is_valid_mlir():
    for path in VALID:
        if path.name != "missing_callee.pbtxt":
            program = tk.load(path)
            assert len(tk.load(tk.to_mlir(program)).ops) == len(program.ops), path


def test_nodes_are_imported_in_file_order_where_edges_allow():
    program = tk.load(CHAIN)
    assert [(op.name, op.line) for op in program.ops] == [("idle", 4), ("middle", 5), ("last", 2)]
    assert program["middle"].attrs["device"] == "/cpu:0"
    assert tk.prune(program).pruned == []  # with no fetches, any node may yet be wanted


def test_feeds_and_fetches():
    assert names(tk.prune(tk.load(CHAIN, fetches="last")).kept) == ["middle", "last"]
    cut = tk.load(CHAIN, feeds=["middle:0"], fetches=["last", "^idle"])
    assert names(tk.prune(cut).kept) == ["idle", "last"]
    assert names(cut["@main"].regions[0][0].arguments) == ["middle", "x"]


def test_signatures_and_tags():
    assert tk.read_graphdef(MODEL).signatures["resize"]["inputs"] == {
        "images": "resize_images:0",
        "size": "resize_size:0",
    }
    assert names(tk.prune(tk.load(MODEL)).pruned) == ["init"]
    assert [(op.name, op.line) for op in tk.load(MODEL, tags="gpu,train").ops] == [("train", 67)]
    assert names(tk.consts(tk.example("windows.saved_model", signature="cut")).arguments)[:2] == ["size", "start"]


def test_a_meta_graph_alone():
    meta = schema.message_class("MetaGraphDef")()
    meta.meta_info_def.tags.append("serve")
    meta.graph_def.ParseFromString(tk.read_graphdef(CHAIN).to_bytes())
    assert (
        names(tk.load(meta.SerializeToString()).ops)
        == names(tk.load(f"graph_def {{ {CHAIN} }}").ops)
        == ["idle", "middle", "last"]
    )


def test_nodes_that_share_a_name_are_told_apart_by_function():
    program = tk.load(GRAPHS / "rules/cache_forgets.pbtxt")
    assert [(op.name, op.node) for op in program.find("Reshape")] == [
        ("n0_Reshape@needs0", "n0_Reshape"),
        ("n0_Reshape@needs1", "n0_Reshape"),
    ]
    with pytest.raises(tk.InputError, match="fits 2 ops"):
        program["n0_Reshape"]


@pytest.mark.parametrize(
    ("tensor", "text"),
    [
        ("dtype: DT_INT32 tensor_shape { dim { size: 3 } } int_val: [1, 2]", "dense<[1, 2, 2]> : tensor<3xi32>"),
        ("dtype: DT_FLOAT tensor_shape { dim { size: 9999 } } float_val: 0.1", "dense<0.1> : tensor<9999xf32>"),
        ("dtype: DT_FLOAT float_val: -inf", "dense<0xFF800000> : tensor<f32>"),
        (
            r'dtype: DT_UINT8 tensor_shape { dim { size: 2 } dim { size: 1 } } tensor_content: "\001\377"',
            "dense<[[1], [255]]> : tensor<2x1xui8>",
        ),
        ("dtype: DT_STRING tensor_shape { dim { size: 0 } }", "dense<> : tensor<0x!tf_type.string>"),
        ("dtype: DT_BOOL", "dense<false> : tensor<i1>"),
    ],
)
def test_constants(tensor, text):
    assert tk.load(constant(tensor))["c"].attrs["value"] == text


def test_weights_are_decoded_only_when_the_text_is_written():
    program = tk.load(
        constant(f'dtype: DT_INT8 tensor_shape {{ dim {{ size: 5000 }} }} tensor_content: "{"A" * 5000}"')
    )
    assert program["c"].attrs["value"] == "dense_resource<blob0> : tensor<5000xi8>"
    assert "41" * 5000 in tk.to_mlir(program)


def test_a_custom_op_is_kept_with_a_warning():
    text = f'node {{ name: "mine" op: "MyOp" }} node {{ name: "use" op: "Neg" input: "mine:1" {FLOAT} }}'
    with pytest.warns(UserWarning, match="does not know the ops MyOp"):
        program = tk.load(text)
    assert (len(program["mine"].results), program["mine"].facts.effects) == (2, None)


@pytest.mark.parametrize("path", sorted(GRAPHS.glob("rules/refuse_*")), ids=lambda path: path.stem)
def test_a_refusal_points_at_its_node(path):
    with pytest.raises(tk.InputError) as caught:
        tk.load(path)
    assert caught.value.message.split("'")[1] in caught.value.text


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ('node { nme: "a" }', {}, "1:8: NodeDef has no field 'nme'.*Did you mean name"),
        ('node { name: "a" attr { value { type: DT_FLAOT } } }', {}, "Did you mean DT_FLOAT"),
        ('node { name: "a" op: "NoOp"', {}, "cut off"),
        ('node { name: "a }', {}, "1:8: expected a field"),
        (CHAIN, {"fetches": "lats"}, "Did you mean last"),
        (CHAIN, {"feeds": "idle"}, "cannot be fed"),
        (CHAIN, {"signature": "serve"}, "no signature"),
        (MODEL, {"signature": "resise"}, "Did you mean resize"),
        (MODEL, {"tags": "tpu"}, "expected one of"),
        (MODEL, {"tags": 1}, "is not a name"),
        (GRAPHS, {}, "Did you mean .*two_calls"),
        ("func.func @f() { return }", {"fetches": "x"}, "this is MLIR"),
    ],
)
def test_mistakes_are_explained(text, options, message):
    with pytest.raises(tk.InputError, match=message):
        tk.load(text, **options)


@pytest.mark.filterwarnings("ignore:.*does not know the ops")
def test_damaged_files_are_refused_or_analysed_but_never_crash():
    rng, refused = random.Random(7), 0
    graphs = [
        tk.read_graphdef(path)
        for path in (MODEL, GRAPHS / "real/v1_tpu_rewrite.pbtxt.gz", GRAPHS / "reports/probe_loop_varying.pbtxt.gz")
    ]
    samples = [data for graph in graphs for data in (graph.to_bytes(), graph.to_text().encode())]
    for n in range(600):
        data = bytearray(samples[n % len(samples)])
        start, source, size = rng.randrange(len(data)), rng.randrange(len(data)), rng.choice([1, 1, 1, 6])
        data[start : start + size] = data[source : source + size] if n % 3 else rng.randbytes(size)
        try:
            program = tk.load(bytes(data))
            (
                repr(tk.effects(program)),
                repr(tk.prune(program)),
                repr(tk.consts(program)),
                repr(tk.diagnose(program)),
                tk.to_mlir(program),
            )
        except tk.InputError:
            refused += 1
    assert 100 < refused < 600


def test_live_objects_are_taken_by_what_they_can_do(monkeypatch):
    """Stand-ins with the few members that are used. tests/reference/live_objects.py tries the real ones."""

    def tensor(name):
        return SimpleNamespace(name=f"{name}:0")

    proto = SimpleNamespace(SerializeToString=tk.read_graphdef(CHAIN).to_bytes)
    op = SimpleNamespace(name="last", traceback=[SimpleNamespace(filename="net.py", lineno=7)])
    ends = {
        "inputs": [tensor("x")],
        "outputs": [tensor("last")],
        "variables": [],
        "captures": [],
        "control_outputs": [],
    }
    graph = SimpleNamespace(as_graph_def=lambda add_shapes: proto, get_operations=lambda: [op], **ends)
    concrete = SimpleNamespace(graph=graph, function_def=SimpleNamespace(attr={}))
    function = SimpleNamespace(get_concrete_function=lambda x: concrete)
    monkeypatch.setitem(sys.modules, "tensorflow", SimpleNamespace(function=lambda model: function))
    assert len(tk.load(proto).ops) == len(tk.load(graph).ops) == 3
    for program in (tk.load(concrete), tk.load(lambda x: x, 1.0)):
        assert (names(tk.prune(program).pruned), program["last"].python_line) == (["idle"], "net.py:7")
    with pytest.raises(tk.InputError, match="example inputs"):
        tk.load(lambda x: x)
    with pytest.raises(tk.InputError, match="a dict cannot be loaded"):
        tk.load({})
