"""The reader's columns hold what protobuf decodes, however the bytes are laid out, and graphs keep their own faults."""

import random

import numpy as np
import pytest

import tfcompkit as tk
from tests.programs import GRAPHS
from tfcompkit.formats import numbering
from tfcompkit.formats.graphdef import importer, schema, wire, words
from tfcompkit.formats.graphdef.text import varint
from tfcompkit.formats.text import to_text
from tfcompkit.ir.arrays import ints, row

pytestmark = pytest.mark.usefixtures("either_mode")
# A varint, 8 bytes, 4 bytes, a string, and a group that holds a group and what looks like field 1.
UNKNOWN = b"".join([b"\xf8\x07\xff\x03", b"\x7912345678", b"\x7d1234", b"\x7a\x02\x0a\x00", b"{st\x0a\x01z|"])


def field(number, *parts):
    data = b"".join(parts)
    return varint(number << 3 | 2) + varint(len(data)) + data


def idle(name, *inputs):
    return field(1, name) + field(2, b"NoOp") + b"".join(field(3, text) for text in inputs)


def function(name, *nodes):
    return field(1, *(field(3, node) + UNKNOWN for node in nodes), field(1, field(1, name)))


def assert_as_decoded(graph):
    message = graph.message
    nodes = [*message.node, *(node for each in message.library.function for node in each.node_def)]
    columns = graph.library.definitions
    assert len(columns.name) == len(nodes)
    for place, node in enumerate(nodes):
        strings = [columns.words[column[place]] for column in (columns.name, columns.op, columns.device)]
        assert strings == [node.name, node.op, node.device]
        own = slice(columns.inputs.lo[place], columns.inputs.hi[place])
        parts = zip(columns.is_control[own], columns.inputs.items[own], columns.suffix[own])
        inputs = ["^" * int(mark) + columns.words[name] + columns.words[suffix] for mark, name, suffix in parts]
        assert inputs == list(node.input)
        assert [*map(columns.attribute, row(columns.attributes, place))] == list(node.attr)


def test_a_real_model():
    assert_as_decoded(tk.read_graphdef(GRAPHS / "two_calls"))


@pytest.mark.parametrize("container", ["GraphDef", "MetaGraphDef", "SavedModel"])
def test_fields_in_any_order_given_twice_or_unknown(container):
    padded_tag = b"\x9a\x00\x82\x00^a"
    backwards = padded_tag + field(2, b"Abs") + UNKNOWN + field(1, b"old") + idle(b"b" * 200)
    first = field(1, idle(b"a")) + field(2, function(b"f", idle(b"x"))) + UNKNOWN + b"\x08\x01"
    second = field(2, function(b"g", idle(b"y", b"^z"), idle(b"z"))) + field(1, backwards)
    meta_graph = field(2, first) + UNKNOWN + field(2, second)
    other = field(1, field(4, b"other")) + field(2, field(1, idle(b"elsewhere")))
    data = {
        "GraphDef": first + second,
        "MetaGraphDef": field(1, field(4, b"serve")) + meta_graph,
        "SavedModel": b"\x08\x01" + field(2, other) + field(2, field(1, field(4, b"serve")), meta_graph),
    }[container]
    graph = tk.read_graphdef(data, tags=None if container == "GraphDef" else "serve")
    assert_as_decoded(graph)
    assert graph.to_bytes() == schema.decoded("GraphDef", first + second).SerializeToString()
    assert [(node.name, node.control_inputs) for node in graph.main.nodes] == [("a", []), ("b" * 200, ["a"])]
    assert [node.name for node in graph.function("g").nodes] == ["z", "y"]


def test_no_bytes_lead_the_walk_out_of_its_message():
    rng = random.Random(0)
    for _ in range(500):
        data = bytes(rng.choices(b"\0\1\2\x08\x0a\x0a\x0b\x0c\x0d\x7f\x80\xff\xff", k=rng.randrange(30)))
        lo, hi = wire.fields_of(data, wire.whole(data), numbering.is_large(1)).spans
        assert all(0 < start <= stop <= len(data) for start, stop in zip(lo, hi))


def test_each_function_has_its_own_names_and_its_own_first_fault():
    library = [
        function(b"twice", idle(b"a", b"^nothing"), idle(b"b"), idle(b"b")),
        function(b"fine", idle(b"a", b"^b"), idle(b"b")),
        function(b"borrows", idle(b"a", b"^b"), idle(b"c", b"^nothing")),
        function(b"circle", idle(b"a"), idle(b"b", b"^c"), idle(b"c", b"^b")),
        function(b"late", idle(b"a", b"^a", b"x"), idle(b"\xff")),
    ]
    graph = tk.read_graphdef(field(1, idle(b"b")) + field(2, *library))
    assert [node.name for node in graph.function("fine").nodes] == ["b", "a"]
    text = to_text(graph.program())
    for name, node, problem in [
        ("twice", "b", "another node has this name"),
        ("borrows", "a", "its input 'b' is not defined"),
        ("circle", "b", "it is in a cycle"),
        ("late", "a", "the data input 'x' follows a control input"),
    ]:
        message = f"node '{node}' (NoOp) of the function {name}: {problem}"
        with pytest.raises(tk.InputError) as caught:
            graph.function(name)
        assert caught.value.message.startswith(message)
        assert message in text


def test_equal_things_get_equal_numbers_in_the_order_of_their_first():
    rng = np.random.default_rng(0)
    data = bytes(rng.choice([0, 1, 255], 300, p=[0.9, 0.05, 0.05]).tolist())
    lo = ints(rng.integers(0, 300, 400))
    hi = ints(np.minimum(lo + rng.integers(0, 20, 400), len(data)))
    left, right = ints(rng.integers(-1, 9, (2, 400)))
    pairs = [*zip(left, right)]
    spans = [data[start:stop] for start, stop in zip(lo, hi)]
    of_spans = numbering.of_spans(data, lo, hi, numbering.is_large(1))
    for things, found in (spans, of_spans), (pairs, numbering.of_rows(left, right)):
        distinct = [*dict.fromkeys(things)]
        assert found.numbers.tolist() == [*map(distinct.index, things)]
        assert found.firsts.tolist() == [*map(things.index, distinct)]
    found = numbering.looked_up((left, right), (left[:50], right[:50]))
    assert found.tolist() == [pairs.index(pair) if pair in pairs[:50] else -1 for pair in pairs]


def test_a_run_of_bytes_ends_within_its_span():
    rng = np.random.default_rng(0)
    data = bytes(rng.choice(list(b"aaaa:"), 200).tolist())
    lo = ints(rng.integers(0, 190, 300))
    hi = ints(lo + rng.integers(0, 11, 300))
    ends = words.past(np.arange(256) != ord(":"), data, wire.Spans(lo, hi), numbering.is_large(1))
    assert ends.tolist() == [start + len(data[start:stop].partition(b":")[0]) for start, stop in zip(lo, hi)]


@pytest.mark.parametrize(("written", "named"), [(b"a:b", "a:b"), (b"a:", "a:"), (b"a:0:0", "a:0:0"), (b"^a:0", "a:0")])
def test_an_input_with_no_number_after_its_colon_is_named_in_full(written, named):
    with pytest.raises(tk.InputError, match=f"its input '{named}' is not defined"):
        tk.load(field(1, idle(b"a")) + field(1, field(1, b"b"), field(2, b"Custom"), field(3, written)))


def test_functions_share_only_the_arguments_that_are_the_same():
    def named(name, dtype="DT_INT32", rest=""):
        signature = f'signature {{ name: "{name}" input_arg {{ name: "x" type: {dtype} }} }}'
        return f"function {{ {signature} {rest} }}"

    library = [
        named("plain"),
        named("floats", "DT_FLOAT"),
        named("noted", rest='arg_attr { key: 0 value { attr { key: "_note" value { i: 7 } } } }'),
        named("numbered", rest="resource_arg_unique_id { key: 0 value: 3 }"),
        named("on_device", rest='attr { key: "experimental_ints_on_device" value { b: true } }'),
        named("again"),
    ]

    def heads(*functions):
        lines = to_text(tk.load(f"library {{ {' '.join(functions)} }}")).splitlines()
        return [line for line in lines if "func.func private" in line]

    together = heads(*library)
    assert together == [head for each in library for head in heads(each)]
    assert len({head.partition("(")[2].partition(" loc(")[0] for head in together}) == 5


def test_a_function_that_wraps_its_attribute_anew_in_each_call_comes_to_an_end(monkeypatch):
    def call(value):
        lists = 'attr { key: "Tin" value { list {} } } attr { key: "Tout" value { list {} } }'
        callee = f'func {{ name: "f" attr {{ key: "g" value {{ {value} }} }} }}'
        return f'name: "call" op: "PartitionedCall" {lists} attr {{ key: "f" value {{ {callee} }} }}'

    monkeypatch.setattr(importer, "MOST_ROUNDS", 5)
    again = call('func { name: "wrapper" attr { key: "g" value { placeholder: "g" } } }')
    signature = 'signature { name: "f" attr { name: "g" type: "func" } }'
    program = tk.load(f"node {{ {call('i: 1')} }} library {{ function {{ {signature} node_def {{ {again} }} }} }}")
    assert len(program.functions) == 10
    assert "the function f is given ever new attributes by its own calls" in to_text(program)
