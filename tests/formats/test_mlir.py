import gzip
import random

import pytest

import tfcompkit as tk
from tests.conformance import answer
from tests.programs import CORPUS, function, random_text

VALID = sorted(path for path in CORPUS.glob("*/*.mlir") if path.parent.name != "invalid" and path.stem != "empty")
TEXT = (CORPUS / "quirks/callee_variable_is_lost.mlir").read_text()


def content(program):
    return answer.parse(program, None), [(op.name, op.attrs, op.python_line) for op in program.module.walk()]


def test_writing_and_reading_again_loses_nothing():
    for program in [
        *map(tk.load, VALID),
        *map(tk.example, (name for name in tk.examples() if not name.endswith(("graphdef", "saved_model", "hlo")))),
    ]:
        text = tk.to_mlir(program)
        assert content(tk.load(text)) == content(program)
        assert tk.to_mlir(tk.load(text)) == text


@pytest.mark.parametrize("path", sorted((CORPUS / "invalid").iterdir()), ids=lambda path: path.stem)
def test_a_fault_is_reported_with_its_place_and_what_was_expected(path):
    with pytest.raises(tk.InputError) as caught:
        tk.load(path, format="mlir")
    error = caught.value
    assert error.file == str(path)
    assert error.text == path.read_text().split("\n")[error.line - 1]
    assert 1 <= error.column <= len(error.text) + 1
    assert "expected" in error.message


def test_an_error_points_at_the_offending_text():
    with pytest.raises(tk.InputError) as caught:
        tk.load('func.func @f() {\n  "tf.Neg"(%y) : (tensor<f32>) -> tensor<f32>\n  return\n}', name="a.mlir")
    assert str(caught.value).splitlines() == [
        "a.mlir:2:12: %y is not defined: expected a value from this function, above this op",
        '    "tf.Neg"(%y) : (tensor<f32>) -> tensor<f32>',
        "             ^",
    ]


def test_older_spellings():
    program = tk.load("""
        func @f(%v: tensor<!tf.resource<tensor<f32>>>, %x: tensor<f32>) {
          "tf.SendTPUEmbeddingGradients"(%x)
              {config = "", operand_segment_sizes = dense<[1, 0]> : vector<2xi32>} : (tensor<f32>) -> ()
          %0 = "tf.ReadVariableOp"(%v) {_s = #tf.shape<2>} : (tensor<!tf.resource<tensor<f32>>>) -> tensor<f32>
          return
        }""")  # fmt: skip
    assert program.value("v").type == "tensor<!tf_type.resource<tensor<f32>>>"
    assert program.ops[0].attrs["operandSegmentSizes"] == "array<i32: 1, 0>"
    assert program.ops[1].attrs["_s"] == "#tf_type.shape<2>"


def test_unknown_tf_ops_are_fine():
    assert function('"tf.Brand_New"(%x) {answer = 42 : i32} : (!F) -> ()').ops[0].attrs == {"answer": 42}


def test_locations_give_node_names_and_python_lines():
    op = tk.example("with_locations.graph").find("AssignAddVariableOp")[0]
    assert op.python_line.partition(":")[0].endswith(".py")
    assert op.name.endswith("AssignAddVariableOp")


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("  ", "\t").rstrip().encode(),
        lambda text: gzip.compress(text.encode()),
        lambda text: ("// caf\xe9\n" + text).encode("latin-1"),
    ],
)
def test_a_file_as_people_save_it(saved, tmp_path):
    (path := tmp_path / "mod\u00e8le.txt").write_bytes(saved(TEXT))
    assert content(tk.load(path)) == content(tk.load(TEXT))


def test_many_alias_lines_at_the_top_are_read_at_once():
    assert tk.load("".join(f"#a{n} = {n}\n" for n in range(200)).encode() + TEXT.encode()).ops


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b"ML\xefR\x01", "bytecode"), (b"\x1f\x8b\x08", "damaged"), (b"\0\1\2", "binary")],
)
def test_other_data_is_named(data, cause):
    with pytest.raises(tk.InputError, match=cause):
        tk.load(data)


def test_a_missing_file_or_a_folder(tmp_path):
    for path, cause in (
        (tmp_path / "absent.mlir", "cannot read this file"),
        (tmp_path, "this is a folder"),
        ("", "empty"),
    ):
        with pytest.raises(tk.InputError, match=cause):
            tk.load(path)


@pytest.mark.parametrize("name", ["a.mlir", "a.mlir.gz"])
def test_save(name, tmp_path):
    tk.save(tk.load(TEXT), tmp_path / name)
    assert content(tk.load(tmp_path / name)) == content(tk.load(TEXT))
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_damaged_text_is_refused_or_analysed_but_never_crashes():
    rng, refused = random.Random(4), 0
    for n in range(400):
        text = random_text(n % 12)
        start = rng.randrange(len(text))
        source = rng.randrange(len(text))
        damaged = (
            text[:start]
            + text[source : source + rng.choice([0, 1, 8])]
            + text[start + rng.choice([0, 1, 1, 30, len(text)]) :]
        )
        try:
            program = tk.load(damaged.encode())
            repr(tk.effects(program)), tk.to_mlir(tk.prune(program).program)
        except tk.InputError as error:
            refused += 1
            assert error.line
    assert 100 < refused < 400


def test_deep_nesting_is_refused():
    for text in ("module {" * 500, "#a = " + "[" * 5000):
        with pytest.raises(tk.InputError, match="too deeply"):
            tk.load(text.encode())


def test_an_alias_that_another_location_names_must_be_defined():
    text = 'func.func @f() {\n  return loc(#outer)\n}\n#ab = loc("#none")\n#outer = loc(callsite(#ab at #a))\n'
    with pytest.raises(tk.InputError, match="#a is not defined") as refusal:
        tk.load(text)
    assert (refusal.value.line, refusal.value.column) == (5, 30)
    assert tk.load(text + '#a = loc("x")\n').functions


def test_a_text_that_stops_within_a_line_is_said_to_look_cut_off():
    start = "func.func @f(%x: tensor<f32>) {\n  return %x : tensor<f3"
    with pytest.raises(tk.InputError, match=r"found 'f3'\. The text ends on this line\. Is it cut off"):
        tk.load(start)
    with pytest.raises(tk.InputError, match=r"found 'f3'(?!\.)"):
        tk.load(start + ">}")
