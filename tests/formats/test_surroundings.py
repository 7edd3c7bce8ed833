"""One rule finds a program in its surroundings, and what is damaged is never passed over or cut short."""

import gzip
import json
import random
from itertools import product

import pytest

import tfcompkit as tk
from tests.formats.test_as_saved import ABSEIL, CLEAN, NOISE, each_line
from tests.programs import exchange, training_step
from tfcompkit.cli import main
from tfcompkit.formats import extraction
from tfcompkit.formats.graphdef import schema
from tfcompkit.formats.text import to_text

TEXTS = CLEAN | {
    "functions": lambda: "func.func @f() {\n  return\n}\nfunc.func private @g(tensor<f32>)\n  -> tensor<f32>\n",
    "a function": lambda: 'func.func @f() {\n  "tf.NoOp"() : () -> ()\n  "tf.NoOp"() : () -> ()\n  return\n}\n',
    "replicas": lambda: "HloModule m, replica_count=2\n\nENTRY e {\n  ROOT x = u32[] replica-id()\n}\n",
    "a long header": lambda: "HloModule m\n  , replica_count=2\nENTRY e {\n  ROOT x = u32[] replica-id()\n}\n",
    "wrapped": lambda: (
        'node { name: "a" op: "NoOp" attr { key: "_n" value {\ni: 3 } } } node { name: "b" op: "NoOp" }\n'
    ),
    "nodes": lambda: "node { name: 'a' op: 'NoOp' device: '{' } # :-(\nnode <\nname: 'b'\nop: 'NoOp'\n>\n",
}
KERAS_2 = "Epoch 1/2\n\r 1/10 [==>...] - ETA: 0s - loss: 1.5" + "\b" * 40 + "\r10/10 [======] - 0s 1ms/step\n"
KERAS_3 = "\r\x1b[1m1/2\x1b[0m \x1b[32m━━\x1b[0m\x1b[37m━━\x1b[0m 50ms/step" + "\b" * 20 + "\r\x1b[2K2/2 ━━━━ 0s\n"
CHATTER = [
    "",
    "Process finished with exit code 0\n",
    "\n  done in 3.5 s (as expected :-)\n",
    "{'loss': 0.25}\nreturn code: 0\n",
    "Now\nconfig = {\n  'steps': 3\n}\nDone\n",
    KERAS_2,
    KERAS_3,
    "\b\b\r2/3 [=>.]\a\n",
    "\x1b[?25l\r 50%|█████     | 5/10 [00:01<00:01]\r100%|██████████| 10/10\x1b[?25h\n",
    NOISE,
]


@pytest.fixture(scope="module", params=TEXTS)
def text(request):
    return TEXTS[request.param]()


def test_chatter_before_or_after_changes_nothing(text):
    expected = to_text(tk.load(text))
    for before, after in product(CHATTER, CHATTER):
        assert to_text(tk.load(f"{before}{text}{after}".encode())) == expected, (before, after)


@pytest.mark.parametrize("words", ["HLO: ", "step 3 (größer) -> ", 'the "new" one: ', KERAS_2[:-1] + " ", ">>> x\n"])
def test_words_before_the_start_on_its_line(text, words):
    for above in ("", NOISE):
        assert to_text(tk.load(f"{above}{words}{text}")) == to_text(tk.load(text))


def test_a_header_after_words_keeps_its_replicas():
    assert len(tk.run(tk.load("HLO: " + TEXTS["replicas"]())).results) == 2


def test_a_header_that_cannot_be_read_is_not_left_out():
    with pytest.raises(tk.InputError, match="damaged"):
        tk.load(TEXTS["replicas"]().replace("HloModule", "Module"))


def outcome(text):
    try:
        return to_text(tk.load(text))
    except tk.InputError:
        return "refused"


def damaged_copies(text, rng):
    lines = text.splitlines(keepends=True)
    for _ in range(25):
        row = rng.randrange(1, len(lines))
        yield "".join(lines[:row] + lines[row + 1 :])
        yield "".join(lines[:row]) + "\n"
        yield "".join([*lines[:row], lines[row].lstrip()[1:], *lines[row + 1 :]])


def test_surroundings_never_hide_damage(text, monkeypatch):
    """What the reader alone refuses is refused, and nothing that it reads is left out."""
    copies = [*damaged_copies(text, random.Random(0))]
    extracted = [[outcome(copy), outcome(f"Start\n{copy}Done\n"), outcome(f"{NOISE}{copy}{NOISE}")] for copy in copies]
    monkeypatch.setattr(extraction, "is_all_code", lambda _: True)
    for copy, found in zip(copies, extracted):
        assert {*found} <= {outcome(copy), "refused"}, copy


@pytest.mark.parametrize(
    "rest",
    ['nod { name: "b" op: "NoOp" }\n', "no", 'oops\nnode { name: "b" op: "NoOp" }\n', "func.fun @g() { return }\n"],
)
def test_a_damaged_last_part_is_not_taken_for_chatter(rest):
    first = "func.func @f() { return }\n" if "@" in rest else 'node { name: "a" op: "NoOp" }\n'
    with pytest.raises(tk.InputError) as caught:
        tk.load(first + rest)
    assert caught.value.line == 2


LOGS = {
    "messages between": lambda texts: "".join(f"{ABSEIL}Next\n{text}" for text in texts),
    "a message each": lambda texts: "".join(ABSEIL + text if text[0] != "\0" else text for text in texts),
    "a message per line": lambda texts: "".join(f"{NOISE}{each_line(ABSEIL)(text).decode()}" for text in texts),
    "prints between": lambda texts: "".join(f"Step {n}:\n{text}" for n, text in enumerate(texts)),
}


KINDS = ["built", "hlo", "pbtxt", "a function", "replicas"]
RUN_TOGETHER = ("a message each", "a function")  # nothing is left to say where one ends, so the two are refused as one


def test_functions_that_run_together_are_refused_together():
    text = TEXTS["a function"]()
    written = ABSEIL + text + ABSEIL + text + text.partition("\n")[2]
    assert ["damaged" in name for name in tk.modules(written).names] == [False, True]
    with pytest.raises(tk.InputError):
        tk.load(written, module=-1)


@pytest.mark.parametrize(("log", "kind"), [pair for pair in product(LOGS, KINDS) if pair != RUN_TOGETHER])
@pytest.mark.parametrize("place", range(3))
def test_a_module_that_lost_its_first_line_is_listed_and_refused(log, kind, place):
    texts = [TEXTS[kind]()] * 3
    texts[place] = "\0" + texts[place].partition("\n")[2]
    written = LOGS[log](texts).replace("\0", "")
    found = tk.modules(written)
    assert ["damaged" in name for name in found.names] == [n == place for n in range(3)]
    with pytest.raises(tk.InputError) as caught:
        tk.load(written, module=place - 3)
    assert caught.value.line
    assert to_text(found[place - 1]) == to_text(tk.load(TEXTS[kind]()))


@pytest.mark.parametrize("data", [b"", b" \n\n", b"// nothing\n", b"\xef\xbb\xbf", gzip.compress(b"")])
def test_an_empty_file_is_refused_in_python_as_by_the_command(data, tmp_path, capsys):
    (file := tmp_path / "model.pb").write_bytes(data)
    for read in (tk.load, tk.read_graphdef, tk.modules):
        with pytest.raises(tk.InputError, match=r"model\.pb:1:1: .* Is it empty"):
            read(file)
    assert main(["prune", str(file)]) == 2
    assert "Is it empty" in capsys.readouterr().err


def saved_model(*tag_sets):
    meta_graphs = [
        {"meta_info_def": {"tags": tags}, "graph_def": {"node": [{"name": f"n{place}", "op": "NoOp"}]}}
        for place, tags in enumerate(tag_sets)
    ]
    return schema.message_class("SavedModel", whole=True)(saved_model_schema_version=1, meta_graphs=meta_graphs)


def test_a_folder_lists_every_file_that_loads_on_its_own(tmp_path):
    mlir, hlo = tk.to_mlir(training_step()), tk.to_hlo(exchange())
    library = schema.message_class("GraphDef")(library={"function": [{"signature": {"name": "f"}}]})
    loading = {
        "banner.mlir": f"== step 3 ==\n{mlir}".encode(),
        "late.log": (NOISE * 1000 + KERAS_2 + hlo).encode(),
        "fenced.md": f"Look:\n```\n{hlo}```\n".encode(),
        "no_header.hlo": b"e {\n  ROOT x = f32[] parameter(0)\n}\n",
        "printed.txt": f"HLO: {hlo}".encode(),
        "string.txt": repr(mlir).encode(),
        "model.pb": saved_model(["serve"]).SerializeToString(),
        "meta_graph.pb": saved_model(["serve"]).meta_graphs[0].SerializeToString(),
        "library.pb": library.SerializeToString(),
    }
    others = {"notes.txt": b"The module is fine.\n", "f.ll": b"define void @func() {\n  %1 = add i32 1, 2\n}\n"}
    for name, data in (loading | others | {"z.mlir": TEXTS["a function"]().partition("\n")[2].encode()}).items():
        (tmp_path / name).write_bytes(data)
    found = tk.modules(tmp_path)
    assert found.names == [*sorted(loading), "z.mlir"]
    assert all(to_text(found[name]) == to_text(tk.load(tmp_path / name)) for name in loading)
    with pytest.raises(tk.InputError, match=r"z\.mlir"):
        tk.load(tmp_path, module=-1)


@pytest.mark.parametrize("name", ["saved_model.pb", "saved_model.pbtxt"])
def test_modules_lists_each_meta_graph(name, tmp_path, capsys):
    model = saved_model(["serve"], ["serve", "tpu"], ["serve"])
    (tmp_path / name).write_bytes(model.SerializeToString() if name.endswith("pb") else str(model).encode())
    found = tk.modules(tmp_path)
    assert found.names == ["tags serve", "tags serve,tpu", "tags serve"]
    assert [program.ops[0].name for program in found] == ["n0", "n1", "n2"]
    picked = [tk.load(tmp_path, **options) for options in ({}, {"module": "tpu"}, {"tags": "serve,tpu"})]
    assert [program.ops[0].name for program in picked] == ["n0", "n1", "n1"]
    assert main(["prune", str(tmp_path), "--module", "-1", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["ops"][0]["op"] == "n2"
