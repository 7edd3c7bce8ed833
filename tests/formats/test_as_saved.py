"""Files as people save and paste them read like clean ones."""

import codecs
import gzip
import io
import sys
import textwrap

import numpy as np
import pytest

import tfcompkit as tk
from tests.programs import exchange, training_step
from tfcompkit.cli import main
from tfcompkit.formats.text import to_text

CLEAN = {
    "mlir": lambda: tk.to_mlir(tk.example("with_locations.graph")),
    "built": lambda: tk.to_mlir(training_step()),
    "hlo": lambda: tk.to_hlo(tk.example("jax_while_cond.hlo")),
    "pbtxt": lambda: tk.to_graphdef(tk.example("nested_calls.graphdef")).to_text(),
}
ABSEIL = "I0000 00:00:1798511095.509252    5579 flatten_call_graph.cc:45] "
OLD_LOG = "2020-04-19 14:45:35.142625: I tensorflow/compiler/mlir/dump.cc:38] "
NOISE = f"WARNING: All log messages before absl::InitializeLog() go to STDERR\n{OLD_LOG}Using {{{{node x}}}} (oneDNN\n"
TRACEBACK = 'Traceback (most recent call last):\n  File "a.py", line 1\n    return f(x)\nValueError: no\n'
WARNING = "/lib/a.py:12: UserWarning: slow\n  warnings.warn(\n"


def each_line(prefix):
    return lambda text: "".join(prefix + line for line in text.splitlines(keepends=True)).encode()


def in_the_middle(text):
    lines = text.splitlines(keepends=True)
    middle = next(n for n in range(len(lines) // 2, len(lines)) if lines[n].startswith("   ") or "ROOT" in lines[n])
    return "".join([*lines[:middle], f"{ABSEIL}another thread says {{\n", *lines[middle:]]).encode()


VARIANTS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 with no mark": lambda text: text.encode("utf-16-le"),
    "utf-16, big-endian": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "utf-32 with no mark": lambda text: text.encode("utf-32-le"),
    "a Python string": lambda text: f"Out[3]: {text!r}\n".encode(),
    "Python bytes": lambda text: repr(text.encode()).encode(),
    "quoted in a mail": each_line("> "),
    "pytest": each_line("E       "),
    "Jenkins": lambda text: "".join(f"[2024-05-01T10:00:{n}Z] {x}\n" for n, x in enumerate(text.split("\n"))).encode(),
    "logging with a format": lambda text: f"2024-05-01 10:00:00,123 - train - INFO - {text}".encode(),
    "a traceback after": lambda text: f"{text}{TRACEBACK}".encode(),
    "a warning inside": lambda text: text.replace("\n  ", f"\n{WARNING}  ", 1).encode(),
    "a message between nodes": lambda text: text.replace("\nnode {", f"\n{ABSEIL}Working\nnode {{", 1).encode(),
    "HloModule in prose": lambda text: f"HloModule after optimizations:\n{text}".encode(),
    "braces in a message": lambda text: f"{ABSEIL}HloModule dump enabled\n{OLD_LOG}pass{{a=1}}\n{text}".encode(),
    "highlighted": lambda text: text.replace("\n  ", "\n  \x1b[1;34m").replace("\n", "\x1b[0m\n").encode(),
    "tabs": lambda text: text.replace("\n  ", "\n\t").encode(),
    "trailing spaces": lambda text: text.replace("\n", "  \n").encode(),
    "no-break spaces": lambda text: text.replace("\n  ", "\n\xa0\xa0").encode(),
    "indented": lambda text: textwrap.indent(text, "    ").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "gzip of utf-16": lambda text: gzip.compress(text.encode("utf-16")),
    "fence": lambda text: f"```mlir\n{text}```\n".encode(),
    "open fence": lambda text: f"```\n{text}".encode(),
    "bug report": lambda text: (
        f"# It hangs\n\nI ran\n\n```python\nif x: f({{\n1: 2}})\n```\nand got:\n~~~\n{text}~~~\nThanks! :-}}\n".encode()
    ),
    "banner": lambda text: f"==== Dump of step 3 (größer) ====\nversion: 2.22.0\n\n{text}".encode(),
    "prompt": lambda text: f"$ python train.py\n{text}$ exit\n".encode(),
    "log before": lambda text: f"{NOISE}{text}".encode(),
    "log after": lambda text: f"{text}{NOISE}".encode(),
    "log with crlf": lambda text: f"{NOISE}{text}{NOISE}".replace("\n", "\r\n").encode("utf-16"),
    "log in the middle": in_the_middle,
    "as one message": lambda text: f"{NOISE}{ABSEIL}{text}{NOISE}".encode(),
    "a message per line": each_line(ABSEIL),
    "an old message per line": each_line(OLD_LOG),
    "time stamps": each_line("2024-05-01T10:00:00.1234567Z "),
    "colours": lambda text: f"\x1b[32m{NOISE}\x1b[0m{text}".encode(),
    "one pass's dump": lambda text: f"// -----// IR Dump After Canonicalizer //----- //\n{text}".encode(),
    "a last separator": lambda text: f"{text}\n// -----\n".encode(),
}


@pytest.fixture(scope="module", params=CLEAN)
def clean(request):
    return (text := CLEAN[request.param]()), to_text(tk.load(text))


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_reads_like_the_clean_file(clean, variant, tmp_path):
    (file := tmp_path / "модель é.pb").write_bytes(VARIANTS[variant](clean[0]))
    assert to_text(tk.load(file)).split() == clean[1].split()


@pytest.mark.parametrize("name", ["no extension", "wrong.mlir", "模型.txt.gz"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_binary_data_under_any_name(name, pack, tmp_path):
    graph = tk.to_graphdef(training_step())
    (tmp_path / name).write_bytes(pack(graph.to_bytes()))
    assert tk.read_graphdef(tmp_path / name).to_bytes() == graph.to_bytes()


@pytest.mark.parametrize("variant", ["powershell", "gzip", "bug report"])
def test_standard_input(clean, variant, monkeypatch, capsys):
    answers = []
    for data in (clean[0].encode(), VARIANTS[variant](clean[0])):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        answers.append((main(["prune", "-", "--json"]), capsys.readouterr().out))
    assert answers[0] == answers[1]
    assert answers[0][0] == 0


def test_a_place_is_that_in_the_users_file():
    text = tk.to_hlo(exchange())
    line = tk.load(text)["back_done"].line
    assert tk.load(f"{NOISE}```\n{text}```")["back_done"].line == line + 3
    with pytest.raises(tk.InputError) as caught:
        tk.load(each_line(ABSEIL)("\n\n" + text.replace("recv-done(", "recv-dome(")))
    assert caught.value.line == line + 2


@pytest.mark.parametrize(
    "text",
    [
        'fun.func @f() {\n  "tf.NoOp"() : () -> ()\n  return\n}\nfunc.func @g() {\n  return\n}\n',
        '  "tf.NoOp"() : () -> ()\n  return\n}\nfunc.func @g() {\n  return\n}\n',
        f"{NOISE}  return\n}}\nfunc.func @g() {{\n  return\n}}\n",
        f'{NOISE}  op: "NoOp"\n}}\nnode {{\n  name: "b"\n  op: "NoOp"\n}}\n',
        f'module {{\n func.func @g() {{\n{ABSEIL}Working  "tf.NoOp"() : () -> ()\n  return\n }}\n}}\n',
        NOISE,
        "<html>\n</html>\n",
        "HloModul m, replica_count=2\nENTRY e {\n  ROOT x = f32[] parameter(0)\n}\n",
        f"{NOISE}module {{\n  func.func @g() {{\n    return\n  }}\n{NOISE}",
    ],
)
def test_a_damaged_part_is_never_taken_for_a_banner(text):
    with pytest.raises(tk.InputError) as caught:
        tk.load(text)
    assert caught.value.line


def test_hlo_that_is_cut_off_before_its_entry():
    text = tk.to_hlo(tk.example("jax_while_cond.hlo"))
    with pytest.raises(tk.InputError, match="expected an ENTRY too"):
        tk.load(text[: text.index("ENTRY")])


ELIDED = [
    *(
        f'func.func @f() -> tensor<99xf32> {{ %0 = "tf.Const"() {{value = {value} : tensor<99xf32>}} : () -> '
        "tensor<99xf32>\n return %0 : tensor<99xf32> }"
        for value in ("dense_resource<__elided__>", 'opaque<"elided_large_const", "0xDEADBEEF">', 'opaque<"_", "0x00">')
    ),
    "ENTRY e { ROOT c = f32[99]{0} constant({...}) }",
    'node { name: "c" op: "Const" attr { key: "dtype" value { type: DT_FLOAT } } attr { key: "value" value { tensor { '
    'dtype: DT_FLOAT tensor_shape { dim { size: 99 } } tensor_content: "<stripped 396 bytes>" } } } }',
]


@pytest.mark.parametrize("text", ELIDED)
def test_an_elided_constant_is_read_and_no_value_is_made_up_for_it(text):
    program = tk.load(text, fetches="c") if text.startswith("node") else tk.load(text)
    assert (len(program.ops), tk.prune(program).pruned) == (1, [])
    assert not any(isinstance(value, np.ndarray) for value in tk.run(program).results)
