"""Bytes become text by one library call, which must neither change a string's bytes nor take binary data for text."""

import pytest

import tfcompkit as tk

MLIR = b'func.func @f() {\n  "tf.NoOp"() {_note = "%s"} : () -> ()\n  return\n}\n'
PBTXT = b'node {\n  name: "a"\n  op: "NoOp"\n  attr { key: "_note" value { s: "%s" } }\n}\n'
STRINGS = [b"caf\xe9", b"\xff\xfe", b"\x80\x81\x8d", "größe 模型".encode(), "é".encode() + b"\xe9", b"coding: utf-16"]


@pytest.mark.parametrize("template", [MLIR, PBTXT], ids=["mlir", "pbtxt"])
@pytest.mark.parametrize("string", STRINGS)
@pytest.mark.parametrize("padding", [b"", b" "], ids=["as it is", "one byte longer"])
def test_a_string_keeps_its_bytes(template, string, padding, tmp_path):
    program = tk.load(template % string + padding)
    tk.save(program, tmp_path / "saved.mlir")
    for version in (program, tk.load(tmp_path / "saved.mlir")):
        assert version.ops[0].attrs["_note"].encode(errors="surrogateescape") == string


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("lines", [0, 1, 60])
def test_a_log_full_of_progress_bars(encoding, lines):
    bar = "\r\x1b[1m1/2\x1b[0m \x1b[32m━━\x1b[0m" + "\b" * 20 + "\r2/2 ━━━━ 0s\n"
    text = bar * lines + (MLIR % "größe 模型".encode()).decode()
    assert tk.load(text.encode(encoding)).ops[0].attrs["_note"] == "größe 模型"


@pytest.mark.parametrize("length", range(1, 13))
def test_a_small_binary_graph_is_not_taken_for_utf_16(length):
    data = tk.read_graphdef(f'node {{ name: "{"n" * length}" op: "NoOp" }}').to_bytes()
    assert tk.load(data).ops[0].name == "n" * length
