import gzip

import numpy as np
import pytest

import tfcompkit as tk
from tests.programs import stablehlo_records, stablehlo_texts
from tfcompkit.cli import main
from tfcompkit.view.exploration import Exploration

LOCATED = """\
#loc1 = loc("x")
module @jit_f attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<3xf32> loc("x")) -> (tensor<f32> {jax.result_info = "result"}) {
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32> loc(#loc5)
    %0 = stablehlo.negate %arg0 : tensor<3xf32> loc(#loc4)
    %1 = stablehlo.sine %arg0 : tensor<3xf32> loc(#loc5)
    %2 = stablehlo.reduce(%0 init: %cst) applies stablehlo.add across dimensions = [0] \
: (tensor<3xf32>, tensor<f32>) -> tensor<f32> loc(#loc5)
    return %2 : tensor<f32> loc(#loc5)
  } loc(#loc1)
} loc(#loc1)
#loc2 = loc("f"("model.py":7:11 to :13))
#loc3 = loc("inner"("/lib/jax/_src/numpy/ufuncs.py":90:4))
#loc4 = loc("jit(f)/neg"(callsite(#loc3 at #loc2)))
#loc5 = loc("jit(f)/reduce_sum"("model.py":8:2))
"""
V = "tensor<3xf32>"
X = [1.0, -2.0, 4.0]


def function(*lines, result=V):
    body = "".join(f"  {line}\n" for line in lines)
    return f"func.func @main(%x: {V}) -> {result} {{\n{body}  return %r : {result}\n}}\n"


def result_of(text, **options):
    return tk.run(tk.load(text, format="stablehlo"), [X], compute="all", **options).results[0].tolist()


RECORDED = [
    pytest.param(release, name, text, id=f"{release}-{name}-{form}")
    for release, name, form, text in stablehlo_texts()
    if (release, name) != ("0.4.18", "waves")  # that release calls a library of its own for an FFT
]


@pytest.mark.parametrize(("release", "name", "text"), RECORDED)
def test_what_jax_prints_is_valid_and_gives_its_values(release, name, text):
    record = stablehlo_records()[release]
    program = tk.load(text)
    assert not tk.verify(program).findings
    assert tk.to_hlo(tk.load(tk.to_hlo(program))) == tk.to_hlo(program)
    found = tk.run(program, [record["input"]], compute="all").results[0]
    for array, expected in zip(found, record["programs"][name]["results"], strict=True):
        np.testing.assert_allclose(np.ravel(array), np.ravel(expected), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([f"%r = mhlo.multiply %x, %x : {V}"], [1, 4, 16]),
        ([f'%r = "mhlo.reverse"(%x) {{dimensions = dense<0> : tensor<1xi64>}} : ({V}) -> {V}'], [4, -2, 1]),
        (
            [
                f"%t = stablehlo.tuple %x, %x : tuple<{V}, {V}>",
                f"%r = stablehlo.get_tuple_element %t[1] : (tuple<{V}, {V}>) -> {V}",
            ],
            X,
        ),
        (
            [
                f"%d = stablehlo.dot %x, %x, precision = [DEFAULT, HIGHEST] : ({V}, {V}) -> tensor<f32>",
                f"%r = stablehlo.broadcast %d, sizes = [3] : (tensor<f32>) -> {V}",
            ],
            [21, 21, 21],
        ),
        (
            [
                "%c = arith.constant dense<2.0> : tensor<f32>",
                f"%r = chlo.broadcast_subtract %c, %x : (tensor<f32>, {V}) -> {V}",
            ],
            [1, 4, -2],
        ),
        (
            [
                "%p = stablehlo.constant dense<false> : tensor<i1>",
                f"%n = stablehlo.negate %x : {V}",
                f'%r = "stablehlo.if"(%p) ({{ stablehlo.return %x : {V} }}, {{',
                f"  %s = stablehlo.subtract %n, %x : {V}",
                f"  stablehlo.return %s : {V}",
                f"}}) : (tensor<i1>) -> {V}",
            ],
            [-2, 4, -8],
        ),
        (
            [
                "%two = stablehlo.constant dense<2.0> : tensor<f32>",
                '%r = "stablehlo.map"(%x) ({ ^bb0(%a: tensor<f32>):',
                "  %b = stablehlo.multiply %a, %two : tensor<f32>",
                "  stablehlo.return %b : tensor<f32>",
                f"}}) {{dimensions = array<i64: 0>}} : ({V}) -> {V}",
            ],
            [2, -4, 8],
        ),
        (
            [
                "%s = stablehlo.constant dense<3> : tensor<1xi32>",
                f"%r = stablehlo.dynamic_iota %s, dim = 0 : (tensor<1xi32>) -> {V}",
            ],
            [0, 1, 2],
        ),
    ],
)
def test_what_other_printers_write(lines, expected):
    assert result_of(function(*lines)) == expected


def test_ops_keep_their_lines_names_and_python_lines():
    program = tk.load(LOCATED)
    assert [op.name for op in program["@main"].regions[0][0].ops[:-1]] == ["x", "cst", "negate.0", "sine.1", "reduce.2"]
    assert program["%0"] == program["line 5"] == program["negate.0"]
    why = repr(tk.prune(program).why("negate.0"))
    assert "line 7: %2 = stablehlo.reduce(%0 init: %cst) applies" in why
    assert "made at model.py:8" in why
    assert tk.load(tk.to_hlo(program))["negate.0"].python_line == "model.py:7"
    assert tk.run(program, {"x": X}).results == [-3]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"%r = stablehlo.add %x, %y : {V}", "%y is not defined"),
        ("%q = stablehlo.add %x, %x : tensor<4xf32>", "%x has the type tensor<3xf32>"),
        (f"%r = stablehlo.add %x : {V}", "add has 1 operand: expected 2"),
        (f"%r = stablehlo.add %r, %x : {V}", "%r is not defined"),
        (f"%r = stablehlo.iota : {V}", "to have the attribute iota_dimension"),
        (f"%r = call @missing(%x) : ({V}) -> {V}", "@missing is not defined"),
        (f'%r = "stablehlo.while"(%x) : ({V}) -> {V}', "has 0 regions"),
        (f'%r = "vhlo.add_v1"(%x, %x) : ({V}, {V}) -> {V}', "deserialize"),
        (f"%r = add %x, %x : {V}", "expected an op such as stablehlo.add"),
    ],
)
def test_a_fault_is_shown_in_the_users_text(line, message):
    with pytest.raises(tk.InputError, match=message) as raised:
        tk.load(function(line, *[f"%r = stablehlo.abs %x : {V}"][line.startswith("%r") :]), format="stablehlo")
    assert (raised.value.line, raised.value.text) == (2, f"  {line}")


@pytest.mark.parametrize("attribute", ["mhlo.num_partitions = 1 : i32", "mhlo.is_dynamic = false"])
def test_a_module_that_only_returns_its_argument_is_told_by_its_attributes(attribute):
    text = f"module @f.2 attributes {{{attribute}}} {{\n{function().replace('%r', '%x')}}}"
    assert tk.load(text).dialect == "hlo"


def test_recursion_is_refused():
    with pytest.raises(tk.InputError, match="@main calls itself"):
        tk.load(function(f"%r = call @main(%x) : ({V}) -> {V}"), format="stablehlo")


UNKNOWN = [
    f'%u = "acme.twist"(%n) {{turns = 2 : i64}} : ({V}) -> {V}',
    f"%u = acme.twist %n, turns = [2] : {V} loc(unknown)",
    f"%u = acme.twist %n by <2> : {V} -> {V}",
    f"%u, %v = acme.twist(%n) {{a = 1 : i32}} : ({V}) -> ({V}, !acme.handle<2>)",
    f"%u = acme.twist (%a: {V}) {{\n    acme.yield %n, %a : {V}\n  }} : () -> {V}",
    f'%u = "acme.twist"() ({{ "acme.yield"(%n) : ({V}) -> () }}) : () -> {V}',
]


def with_unknown(line):
    return function(f"%n = stablehlo.negate %x : {V}", line, f"%r = stablehlo.add %u, %x : {V}")


@pytest.mark.parametrize("line", UNKNOWN)
def test_an_unknown_op_stays_with_what_it_takes_and_gives(line):
    program = tk.load(with_unknown(line))
    (op,) = program.find("custom-call")
    assert (op.line, op.attrs["custom_call_target"], op.inputs) == (3, "acme.twist", [program["%n"]])
    assert tk.verify(program).valid


@pytest.mark.parametrize("saved", [False, True])
def test_each_answer_says_that_it_rests_on_an_unknown_op(saved):
    program = tk.load(with_unknown(UNKNOWN[1]))
    program = tk.load(tk.to_hlo(program)) if saved else program
    analyses = tk.verify, tk.ordering, tk.dataflow, tk.points_to, tk.prune, tk.isolate_domains, tk.assign_layouts
    for analysis in (*analyses, tk.run, tk.search):
        assert "nothing is known of acme.twist" in repr(analysis(program))
    assert "nothing is known of its type, acme.twist" in tk.prune(program).why("custom-call.u").summary
    assert "not known to end: custom-call.u" in tk.run(program).why().summary
    assert not tk.search(program).deadlock_free


def test_a_run_takes_an_unknown_op_from_the_user():
    with pytest.raises(tk.InputError, match=r"does not know what acme\.twist computes"):
        result_of(with_unknown(UNKNOWN[0]))
    assert result_of(with_unknown(UNKNOWN[0]), ops={"acme.twist": lambda n: 3 * n}) == [-2, 4, -8]


def test_an_op_without_results_or_a_type_that_hlo_lacks_is_unknown_too():
    quantized = "tensor<3x!quant.uniform<i8:f32, 0.5:-3>>"
    text = function(
        f"%q = stablehlo.uniform_quantize %x : ({V}) -> {quantized}",
        f"%s = stablehlo.add %q, %q : {quantized}",
        "acme.fence",
        f"%r = stablehlo.uniform_dequantize %s : ({quantized}) -> {V}",
    )
    assert [warning.op.line for warning in tk.verify(tk.load(text)).warnings] == [2, 3, 4, 5]


def test_a_constant_that_is_left_out_has_no_value_and_a_large_splat_takes_no_room():
    elided = tk.load(function(f"%r = stablehlo.constant dense_resource<__elided__> : {V}"))
    assert "a constant that the dump leaves out" in repr(tk.run(elided, [X], compute="all"))
    large = "tensor<100000x100000xf32>"
    assert len(tk.to_hlo(tk.load(function(f"%r = stablehlo.constant dense<1.5> : {large}", result=large)))) < 300


def test_symbolic_sizes_are_no_fault():
    open_ = "tensor<?xf32>"
    text = function(f"%r = stablehlo.concatenate %x, %x, dim = 0 : ({V}, {V}) -> {V}").replace(V, open_)
    verification = tk.verify(tk.load(text))
    assert verification.valid
    assert ["symbolic" in warning.message for warning in verification.warnings] == [True]
    with pytest.raises(tk.InputError, match="symbolic"):
        result_of(text)


@pytest.mark.parametrize(
    "data",
    [
        LOCATED.replace("\n", "\r\n").encode(),
        LOCATED.replace("\n", "\r").encode(),
        LOCATED.encode("utf-16"),
        LOCATED.encode("utf-8-sig"),
        gzip.compress(LOCATED.encode()),
        repr(LOCATED).encode(),
        f"$ python train.py\nWARNING:jax._src.xla_bridge:No GPU\nlowered: {LOCATED}loss: 0.25\n".encode(),
        "".join(f"I0102 03:04:05.6 7 pjit.py:8] {line}\n" for line in LOCATED.splitlines()).encode(),
    ],
)
def test_it_reads_as_people_save_it(data):
    assert tk.to_hlo(tk.load(data)) == tk.to_hlo(tk.load(LOCATED))


def test_saving_loses_nothing(tmp_path):
    path = tmp_path / "f.mlir"
    path.write_text(LOCATED)
    program = tk.load(path)
    edited = program.without("sine.1")
    with pytest.raises(tk.InputError, match=r"ends in \.hlo"):
        tk.save(edited, path)
    with pytest.raises(tk.InputError, match="expected to_hlo"):
        tk.to_stablehlo(edited)
    tk.save(program, path)
    assert path.read_text() == LOCATED
    tk.save(edited, tmp_path / "f.hlo")
    assert (tmp_path / "f.hlo").read_text() == tk.to_hlo(edited)
    misnamed = path.rename(tmp_path / "g.hlo")
    tk.save(tk.load(misnamed), misnamed)
    assert misnamed.read_text() == LOCATED


@pytest.mark.parametrize("padding", ["", "// a comment\n" * 2000])
def test_the_workbench_shows_and_edits_the_users_text(padding):
    program = tk.load(LOCATED + padding)
    state = Exploration(program, [], None)
    lines = state.source()
    assert [text for text, _, _ in lines[:14]] == LOCATED.splitlines()
    state.select([lines[6][1]])
    assert (state.selection, lines[6][2], state.model()["written_in"]) == ([program["reduce.2"]], 7, "StableHLO")
    state.rewrite(state.text().replace("stablehlo.negate", "stablehlo.abs"))
    assert tk.run(state.program, [X]).results == [7]
    names = {"tk": tk}
    exec(state.code(), names)
    assert tk.to_stablehlo(names["edited"]) == state.text()


def test_live_objects_and_commands(tmp_path, capsys):
    def stand_in(**members):
        return type("Stage", (), {"__module__": "jax.stages", **{k: staticmethod(v) for k, v in members.items()}})()

    module = stand_in(operation=stand_in(get_asm=lambda enable_debug_info: LOCATED))
    lowered = stand_in(compiler_ir={"stablehlo": module}.get)
    for program in (tk.load(stand_in(mlir_module=lambda: LOCATED)), tk.load(lowered, format="stablehlo")):
        assert tk.to_stablehlo(program) == LOCATED
    (tmp_path / "f.mlir").write_text(LOCATED)
    assert main(["report", str(tmp_path / "f.mlir")]) == 0
    assert "sine.1" in capsys.readouterr().out
