"""The verifier: the corners that the corpus lacks."""

import pytest

import tfcompkit as tk
from tests.programs import entry, names

NEGATE = "f { x = f32[2] parameter(0)\n ROOT y = negate(x) }"


def test_every_fault_is_reported():
    result = tk.verify(entry("a = f32[3] negate(p)\ns = (f32[], u32[], token[]) send(p, t)\nb = f32[2] add(p, t)"))
    assert [(found.op.name, found.kind) for found in result.faults] == [
        ("a", "shape"),
        ("s", "pairing"),
        ("b", "shape"),
    ]


# Each verdict is XLA 2.22's.
@pytest.mark.parametrize(
    ("body", "valid"),
    [
        ("a = ((f32[2]), f32[2], u32[]) async-start(p), calls=f\nu = tuple(a)\nd = f32[2] async-done(u#0)", True),
        ("a = ((f32[2]), f32[2], u32[]) async-start(p), calls=f\nc = copy(a)\nd = f32[2] async-done(c)", True),
        ("c = (f32[2], f32[2], u32[]) copy-start(p)\nu = tuple(c)", True),
        ("c = (f32[2], f32[2], u32[]) copy-start(p)\nu = tuple(c)\nd = f32[2] copy-done(u#0)", False),
        ("z = pred[] constant(true)\na = f32[2] select(z, p, p)", True),
        ("g = f32[2] get-tuple-element(p), index=0", False),
        ("i = s32[] constant(1)\na = s32[] exponential(i)", False),
        ("q = f32[?] parameter(1)", False),
    ],
)
def test_corners_of_the_verifier(body, valid):
    assert tk.verify(entry(body, NEGATE)).valid is valid


def test_a_body_that_changes_its_shape_is_valid_but_suspect():
    callees = "c { x = f32[2] parameter(0)  y = pred[] constant(true) }  b { x = f32[2] parameter(0)  y = tuple(x) }"
    program = entry("w = (f32[2]) while(p), condition=c, body=b", callees)
    assert tk.verify(program).valid
    assert names(found.op for found in tk.verify(program).warnings) == ["w"]
    with pytest.raises(tk.InputError, match="cannot be followed through"):
        tk.dataflow(program)


def test_a_long_chain_of_calls_overflows_nothing():
    chain = "".join(f"f{n + 1} {{ x = f32[2] parameter(0)\n y = call(x), to_apply=f{n} }}\n" for n in range(2000))
    program = entry("c = call(p), to_apply=f2000", NEGATE.replace("f {", "f0 {") + "\n" + chain)
    assert tk.verify(program, order=True).valid
    assert names(tk.dataflow(program).live_out) == ["y@f0{}"]


def test_a_fault_fails_the_report_and_a_warning_does_not():
    suspect = entry("s = (f32[2], u32[], token[]) send(p, t), channel_id=1\nd = token[] send-done(s), channel_id=1")
    assert [found.status for found in tk.verify(suspect).findings] == ["warning"]
    (row,) = [row for row in tk.report(suspect).rows() if row["analysis"] == "verify"]
    assert (row["status"], len(row["findings"])) == ("warning", 1)
    assert [found.status for found in tk.verify(entry("a = f32[3] negate(p)")).findings] == ["fault"]


def test_calls_that_look_alike_are_each_checked_against_their_own_callee(either_mode):
    callees = {"fine": ("f32[]", "f32[]"), "takes": ("s32[]", "f32[]"), "too": ("s32[]", "f32[]")}
    callees |= {"gives": ("f32[]", "s32[]"), "also_fine": ("f32[]", "f32[]")}
    text = "HloModule m\n"
    for name, (taken, given) in callees.items():
        text += f"{name} {{\n p = {taken} parameter(0)\n ROOT c = {given} convert(p)\n}}\n"
    calls = "".join(f" of_{name} = f32[] call(x), to_apply={name}\n" for name in callees)
    faults = tk.verify(tk.load(f"{text}ENTRY main {{\n x = f32[] parameter(0)\n{calls}}}")).faults
    assert {fault.op.name: fault.message for fault in faults} == {
        "of_takes": "it passes f32[] as parameter 0 of takes: expected s32[]",
        "of_too": "it passes f32[] as parameter 0 of too: expected s32[]",
        "of_gives": "its shape is f32[]: expected s32[]",
    }
