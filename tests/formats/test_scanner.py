"""A line that the scanner takes must come out as if the grammar had read it, and a faulty one must be left to that."""

import random
import re

import pytest

import tfcompkit as tk
from tfcompkit.formats.hlo.reader import Reader as HloReader
from tfcompkit.formats.mlir.reader import Reader
from tfcompkit.formats.scanner.repeats import Repeats
from tfcompkit.formats.text import to_text

F32 = "tensor<f32>"
MLIR_LINES = [
    '%a{n} = "tf.Neg"(%a{m}) {{device = "/cpu:{n}", _note = "", _rank = 1 : i32}} : (T) -> T',
    '%a{n} = "tf.AddV2"(%a{m}, %x) <{{_p = "{m}"}}> {{_q = {{_p = "{n}", k = ["v"]}}}} : (T, T) -> T loc("sum{n}")',
    '%a{n} = "tf.Abs"(%a{m}) : (T) -> T loc(fused["Abs:", "abs{n}@f"("model.py":{n}:{m})])',
    '%a{n} = "tf.Abs"(%a{m}) {{_s = "é{n}", _t = "a\\22 = \\22{m}"}} : (T) -> T loc(#loc{odd})',
    '%a{n}:2 = "tf.IdentityN"(%a{m}, %a{m}#0) : (T, T) -> (T, T)\n"tf.Use"(%a{n}#1) : (T) -> ()',
    '%g{n}:3 = "tf.Foo"(%a{m}) : (T) -> (T, T, tensor<i1>)\n%a{n} = "tf.Neg"(%g{n}#{odd}) : (T) -> T',
    '%a{n} = "tf.Abs"(%a{m}) {{_s = "\\\\{n}\\\\"}} : (T) -> T loc("\\\\{m}")',
    '%a{n}, %b{n} = "tf.IdentityN"(%x, %a{m}) : (T, T) -> (T, T)',
    '%a{n} = "tf.Neg"(%a{m}) : (T) -> T\n  loc("below{n}")',
    '%a{n} = "tf.Neg"(%a{m}) : (T) -> T',
    '%a{n} = "tf.Neg"(%a{m}) : (T) -> T // not %a{n} = "this"',
    '%a{n} = "tf_device.launch"() <{{device = "d"}}> ({{\n%in = "tf.Neg"(%a{m}) : (T) -> T\n'
    '%out = "tf.Neg"(%in) : (T) -> T\ntf_device.return %out : T\n}}) : () -> T',
    '%a{n} = tf_executor.graph {{\n%v, %c = tf_executor.island wraps "tf.Neg"(%a{m}) : (T) -> T\n'
    '%w, %d = tf_executor.island(%c) wraps "tf.Neg"(%v) {{_n = "{n}"}} : (T) -> T loc("w{n}")\n'
    "%t = tf_executor.ControlTrigger %c, %d\ntf_executor.fetch %w, %t : T, !tf_executor.control\n}}",
]
HLO_LINES = [
    '%a.{n} = f32[2] add(%a.{m}, %x), metadata={{op_name="sum{n}" source_line={m}}}',
    "a.{n} = f32[2] negate(f32[2] a.{m})",
    'a.{n} = negate(a.{m}), backend_config="{n}"',
    "a.{n} = f32[2] fusion(a.{m}, x), kind=kLoop, calls=%f{odd}",
    "t.{n} = (f32[2], s32[]) tuple(a.{m}, /*index=1*/k)\na.{n} = f32[2] get-tuple-element(t.{n}), index=0",
    "a.{n} = f32[2] abs(a.{m}), control-predecessors={{x, a.{m}}}",
    "a.{n} = f32[2] abs(a.{m})\n, metadata={{source_line={n}}}",
    "a.{n} = f32[2] abs(a.{m}), metadata={{op_name=\"w[\\'{n}\\']\"}}",
    "a.{n} = f32[2] abs(negate(a.{m}))",
    'a.{n} = f32[2] abs(a.{m}), metadata={{op_name="é{n}"}} /* not="{m}" */',
    "r.{n} = (f32[2], u32[], token[]) recv(start), channel_id={n}\n"
    "d.{n} = (f32[2], token[]) recv-done(r.{n}), channel_id={n}\na.{n} = f32[2] get-tuple-element(d.{n}), index=0",
]
FUSED = """%f{n} (p.{n}: f32[2], q.{n}: f32[2]) -> f32[2] {{
%p.{n} = f32[2] parameter({first})
%q.{n} = f32[2] parameter({second})
ROOT %s.{n} = f32[2] {call}(%p.{n}, %{other}.{n}){callee}, metadata={{op_name="s{n}"}}
%n.{n} = f32[2] negate(%s.{n})
}}
"""
BITS = [*'"\\é\n,{}() \x001', "\\'", "//", "%a1", "#1", ' loc("x")', " loc(#no)"]


def body(lines, rng):
    chosen = enumerate(rng.choices(rng.sample(lines, 4), k=14), 1)
    return "\n".join(line.format(n=n, m=rng.randrange(n), odd=n % 2) for n, line in chosen)


def mlir_text(rng):
    functions = [f"func.func @f{n}(%x: T, %a0: T) {{\n{body(MLIR_LINES, rng)}\nreturn\n}}\n" for n in range(2)]
    aliases = [f'#loc{n} = loc("op{n}"("model.py":{n}:0))\n' for n in range(8)]
    return re.sub(r"\bT\b", F32, "".join(functions + aliases))


def hlo_text(rng):
    text = "HloModule m\n"
    for n in range(12):
        first = int(rng.random() < 0.2)
        call, callee = ("call", f", to_apply=%f{rng.randrange(n)}") if n > 5 else ("subtract", "")
        text += FUSED.format(n=n, first=first, second=1 - first, other=rng.choice("qqqp"), call=call, callee=callee)
    starts = "x = f32[2] parameter(0)\na.0 = f32[2] parameter(1)\nk = s32[] parameter(2)\nstart = token[] after-all()"
    text += f"ENTRY main {{\n{starts}\n{body(HLO_LINES, rng)}\n}}\n"
    return text * rng.choice([1, 1, 2])


def damaged(text, rng):
    """With one word exchanged for another, or with something put in."""
    words = list(re.finditer(r'%?[a-z][\w.-]*\d|"[^"\n]*"|\d+', text))
    word = rng.choice(words)
    if rng.random() < 0.6:
        alike = [other[0] for other in words if other[0][0] == word[0][0]]
        return text[: word.start()] + rng.choice(alike) + text[word.end() :]
    at = rng.randrange(len(text))
    return text[:at] + rng.choice(BITS) + text[at:]


def outcome(text):
    try:
        program = tk.load(text)
    except tk.InputError as error:
        return str(error)
    lineage = program.structure.lineage
    index = {key: (found.texts, found.column(len(lineage.attributes))) for key, found in lineage.indexed().items()}
    for number in program.attribute_sets.tolist():
        indexed = {key: texts[column[number]] for key, (texts, column) in index.items() if column[number] >= 0}
        assert indexed == lineage.attributes[number].texts
    calls = [column.tolist() for column in program.graph.calls]
    return to_text(program), program.structure.ops.offset.tolist(), list(program.structure.value_name), calls


@pytest.mark.parametrize("make", [mlir_text, hlo_text])
def test_taken_lines_come_out_as_the_grammar_reads_them(make, either_mode, monkeypatch):
    rng = random.Random(0)
    texts = [make(rng) for _ in range(20)]
    texts += [damaged(text, rng) for text in texts * 5]
    scanned = [*map(outcome, texts)]
    assert not any(isinstance(found, str) for found in scanned[:20])
    assert sum(isinstance(found, str) for found in scanned) > 20
    monkeypatch.setattr(Repeats, "recurs", lambda *_: False)
    assert scanned == [*map(outcome, texts)]


def chain(length, last=""):
    line = '%{} = "tf.Neg"(%{}) {{device = "/cpu:{}"}} : (tensor<f32>) -> tensor<f32> loc("n{}")\n'
    lines = "".join(line.format(n + 1, n, n, n) for n in range(length))
    return f"func.func @f(%0: tensor<f32>) {{\n{lines}{last}return\n}}"


def test_the_grammar_reads_a_repeated_line_once(either_mode, monkeypatch):
    read = []
    statement = Reader.statement
    monkeypatch.setattr(Reader, "statement", lambda self, block: read.append(block) or statement(self, block))
    program = tk.load(chain(5000))  # more than one call of the kernel has room for
    assert len(read) == 3  # the function, the first op and the return
    assert program["n4999"].attrs == {"device": "/cpu:4999"}
    assert program["n4999"].inputs == [program["n4998"]]


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ('%2 = "tf.Neg"(%1)', "5:1: %2 is already defined"),
        ('%9 = "tf.Neg"(%8)', "5:15: %8 is not defined"),
    ],
)
def test_a_fault_in_a_repeated_line_has_its_place(last, message):
    with pytest.raises(tk.InputError, match=message):
        tk.load(chain(3, last + ' {device = ""} : (tensor<f32>) -> tensor<f32> loc("last")\n'))


def test_a_repeated_alias_is_refused():
    aliases = "".join(f'#loc{n} = loc("op{n}")\n' for n in (1, 2, 3, 2, 4))
    with pytest.raises(tk.InputError, match="4:1: #loc2 is defined twice"):
        tk.load(aliases + chain(1))


def uses_of_a_group(*numbers):
    uses = "".join(f'"tf.Use"(%g#{number}) : (tensor<f32>) -> ()\n' for number in numbers)
    return f'func.func @f() {{\n%g:12 = "tf.Foo"() : () -> ({f"{F32}, " * 11}tensor<i1>)\n{uses}return\n}}'


def test_lines_that_use_other_results_of_a_group_are_alike(either_mode, monkeypatch):
    read = []
    statement = Reader.statement
    monkeypatch.setattr(Reader, "statement", lambda self, block: read.append(block) or statement(self, block))
    program = tk.load(uses_of_a_group(3, 10, 0))
    assert len(read) == 4  # the function, the group, its first use and the return
    assert [op.operands for op in program.find("Use")] == [[program["Foo"].results[n]] for n in (3, 10, 0)]


@pytest.mark.parametrize(
    ("number", "message"),
    [("11", "has the type tensor<i1>"), ("12", "has no such result"), ("01", "has no such result"), ("", "found '#'")],
)
def test_a_wrong_result_number_in_a_repeated_line_is_refused(either_mode, number, message):
    with pytest.raises(tk.InputError, match=rf"5:\d+: .*{message}"):
        tk.load(uses_of_a_group(1, 2, number, 3))


def test_alike_computations_are_copied(monkeypatch):
    read = []
    read_body = HloReader.body
    monkeypatch.setattr(HloReader, "body", lambda self, home: read.append(home.name) or read_body(self, home))
    parts = [FUSED.format(n=n, first=0, second=1, other="q", call="add", callee="") for n in range(50)]
    program = tk.load("HloModule m\n" + "".join(parts))
    assert read == ["f0", "f1"]
    assert program["s.49"].inputs == [program["p.49"], program["q.49"]]


def test_an_inner_module_has_names_of_its_own():
    line = '%{} = "tf.Foo"() : () -> tensor<f32>\n'.format
    inner = f'module @inner {{\n{line("b")}{line("a")}{line("c")}"tf.Bar"() : () -> ()\n}}\n'
    program = tk.load(f'module {{\n{line("a")}{inner}{line("b")}"tf.Use"(%a) : (tensor<f32>) -> ()\n}}')
    assert program["Use"].operands[0].op.line == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('#a = loc("a")\n#b = loc(callsite(#a at #a)\n#c = loc("c")\n', "2:9: this '.' is never closed"),
        (chain(1).replace('"n0"', "#loc7"), "2:.*#loc7 is not defined.*cut off"),
        ("HloModule m\nENTRY e {\n p_0 = f32[] parameter(0)\n n = f32[] negate(p_", "4:.*ends at p_.*cut off"),
    ],
)
def test_a_text_that_lacks_an_end_is_blamed_where_the_lack_shows(text, message):
    with pytest.raises(tk.InputError, match=message):
        tk.load(text, format="hlo" if "HloModule" in text else "mlir")
