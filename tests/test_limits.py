"""Past a limit the refusal says how to raise it, also with little memory. Below it nothing overflows the stack."""

import gzip
import os
import subprocess
import sys

import pytest

import tfcompkit as tk
from tests.programs import swap

resource = pytest.importorskip("resource")
F32 = "tensor<f32>"


def command(*arguments, stdin=None, **variables):
    """Run it with 4 GB of address space."""
    done = subprocess.run(
        [sys.executable, "-m", "tfcompkit", *map(str, arguments)],
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"} | variables,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (4 * 2**30,) * 2),
        input=stdin,
        capture_output=True,
    )
    assert b"Traceback" not in done.stderr, done.stderr.decode()
    return done.returncode, (done.stdout + done.stderr).decode()


def test_a_file_that_is_too_large_or_unpacks_to_too_much(tmp_path):
    with (huge := tmp_path / "huge.pb").open("wb") as file:
        file.truncate(5 * 2**30)
    (packed := tmp_path / "packed.gz").write_bytes(gzip.compress(bytes(2**24)) * 2**10)
    for file in (huge, packed):
        status, message = command("effects", file)
        assert (status, "TFCOMPKIT_MAX_FILE_BYTES" in message, str(file) in message) == (2, True, True)


def test_the_variable_moves_the_limit_on_size():
    text = b"func.func @f() { return }" + b" " * 1000
    assert command("effects", "-", stdin=text, TFCOMPKIT_MAX_FILE_BYTES="1000")[0] == 2
    assert command("effects", "-", stdin=gzip.compress(text), TFCOMPKIT_MAX_FILE_BYTES="1000")[0] == 2
    assert command("effects", "-", stdin=text, TFCOMPKIT_MAX_FILE_BYTES="2e3")[0] == 0


NESTED = {
    "regions": lambda n: (
        (
            "func.func @f() {"
            + '"tf_device.cluster"() ({' * n
            + '"tf.A"() : () -> ()'
            + " tf_device.return }) : () -> ()" * n
        )
        + " return }"
    ),
    "attributes": lambda n: 'func.func @f() { "tf.A"() {a = ' + "[" * n + "]" * n + "} : () -> () return }",
    "tuples": lambda n: "ENTRY e {\n p = " + "(" * n + "f32[]" + ")" * n + " parameter(0)\n}",
    "brackets": lambda n: "ENTRY e {\n p = f32[] parameter(0), backend_config=" + "{" * n + "}" * n + "\n}",
    "operands": lambda n: "ENTRY e {\n p = f32[] parameter(0)\n q = " + "f32[] negate(" * n + "p" + ")" * n + "\n}",
}


@pytest.mark.parametrize(
    ("what", "within", "past"),
    [("regions", 99, 150), ("attributes", 100, 400), ("tuples", 24, 25), ("brackets", 27, 28), ("operands", 99, 150)],
)
def test_nesting(what, within, past):
    program = tk.load(NESTED[what](within))
    assert tk.report(program).faults == []
    assert tk.draw(program).svg
    for depth in (past, 100_000):
        with pytest.raises(tk.InputError, match="TFCOMPKIT_MAX_NESTING"):
            tk.load(NESTED[what](depth))
    assert command("report", "-", stdin=NESTED[what](past).encode(), TFCOMPKIT_MAX_NESTING=str(past + 5))[0] == 0


def test_the_deepest_tuple_fits_in_a_header_and_a_signature():
    shape = "(" * 24 + "f32[]" + ")" * 24
    header = f"HloModule m, entry_computation_layout={{({shape})->{shape}}}\n"
    program = tk.load(header + NESTED["tuples"](24))
    assert tk.to_hlo(tk.load(tk.to_hlo(program))) == tk.to_hlo(program)


def test_a_graphdef_that_nests_without_end():
    deep = 'attr { key: "f" value { func { name: "f" ' * 20_000 + "} } }" * 20_000
    with pytest.raises(tk.InputError, match="nest"):
        tk.load(f'node {{ name: "a" op: "NoOp" {deep} }}')


def large_result(how):
    g = tk.Builder()
    row = g.Fill(g.constant([1, 10**6]), 1.0)
    column = g.Transpose(row, g.constant([1, 0]))
    made = {
        "Fill": lambda: g.Fill(g.constant([10**6, 10**6]), 1.0),
        "Range": lambda: g.Range(0, 2**31 - 1, 1),
        "Tile": lambda: g.Tile(row, g.constant([10**4, 1])),
        "MatMul": lambda: g.MatMul(column, row),
        "AddV2": lambda: g.AddV2(column, row),
    }
    return g.build(made[how]())


@pytest.mark.parametrize("how", ["Fill", "Range", "Tile", "MatMul", "AddV2"])
def test_a_tensor_that_is_too_large_is_not_made(how):
    status, message = command("run", "-", stdin=tk.to_mlir(large_result(how)).encode())
    assert (status, "--max-bytes" in message) == (2, True)


@pytest.mark.parametrize(
    "text",
    [
        "ENTRY e { ROOT i = f32[100000,100000] iota(), iota_dimension=0 }",
        'node { name: "c" op: "Const" attr { key: "dtype" value { type: DT_FLOAT } } attr { key: "value" value { '
        "tensor { dtype: DT_FLOAT tensor_shape { dim { size: 2000000000 } } float_val: [1, 2] } } } }",
    ],
)
def test_a_constant_that_is_too_large_is_analysed_but_not_made(text):
    assert command("report", "-", stdin=text.encode())[0] == 0
    status, message = command("run", "-", "--compute", "all", stdin=text.encode())
    assert (status, "--max-bytes" in message) == (2, True)


def test_steps_states_and_devices():
    assert "max_steps" in repr(tk.run(swap(), max_steps=3))
    assert "max_states" in repr(tk.search(swap(4), max_states=2))
    with pytest.raises(tk.InputError, match="TFCOMPKIT_MAX_DEVICES"):
        tk.run(swap(), devices=5000)


def chain_of_calls(language, depth):
    if language == "hlo":
        bodies = ["negate(p)", *(f"call(p), to_apply=f{n}" for n in range(depth))]
        return "\n".join(
            f"f{n} {{\n p = f32[] parameter(0)\n ROOT r = f32[] {body}\n}}" for n, body in enumerate(bodies)
        )
    bodies = ['"tf.Neg"(%x)', *(f'"tf.StatefulPartitionedCall"(%x) {{f = @f{n}}}' for n in range(depth))]
    return "\n".join(
        f"func.func @f{n}(%x: {F32}) -> {F32} {{\n %0 = {body} : ({F32}) -> {F32}\n return %0 : {F32}\n}}"
        for n, body in enumerate(bodies)
    )


@pytest.mark.parametrize("language", ["mlir", "graphdef", "hlo"])
def test_a_chain_of_ten_thousand_calls(language):
    program = tk.load(chain_of_calls(language, 10_000))
    program = tk.load(tk.to_graphdef(program).to_bytes()) if language == "graphdef" else program
    assert {row["status"] for row in tk.report(program).rows()} <= {"fine", "note"}
    assert tk.run(program, [2.0]).results[0] == -2
    assert tk.explore(program).picture().svg
