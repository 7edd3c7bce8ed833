import random

import pytest

import tfcompkit as tk
from tests.fuzz.damage import READERS, damaged, samples, survives


@pytest.mark.parametrize("reader", READERS)
def test_damaged_input_is_read_or_refused_with_its_place(reader):
    rng, clean = random.Random(reader), samples(reader)
    outcomes = [survives(damaged(rng.choice(clean), rng.choice(clean), rng)) for _ in range(200)]
    assert {*outcomes} == {True, False}


@pytest.mark.parametrize(
    "data",
    [
        b"ENTRY e {\n p = f32[2,2] parameter(0)\n ROOT t = f32[2,2] transpose(p), dimensions={1,x}\n}",
        b"ENTRY e {\n p = f32[2]{:T(2)} parameter(0)\n ROOT n = f32[2] negate(p)\n}",
        b'node { name: "a" op: "Placeholders" }',
        b'node { name: "a" op: "ReadVariableOp" attr { key: "dtype" value { type: DT_FLOAT } } }',
        b'library { function { signature { name: "f" input_arg { name: "x" type_attr: "\\377" } } } }',
        b'library { function { signature { name: "\\377" } } }',
    ],
)
def test_what_fuzzing_found(data):
    survives(data)


@pytest.mark.parametrize("analysis", [tk.run, tk.races])
@pytest.mark.parametrize(
    ("op", "inputs", "counts"),
    [("Switch", 'input: "c"', "1 of the 2"), ("Switch", "", "0 of the 2"), ("Exit", "", "0 of the 1")],
)
def test_control_flow_with_too_few_inputs_is_not_run(analysis, op, inputs, counts):
    boolean = 'attr { key: "T" value { type: DT_BOOL } }'
    program = tk.load(f"""
        node {{ name: "c" op: "Placeholder" attr {{ key: "dtype" value {{ type: DT_BOOL }} }} }}
        node {{ name: "short" op: "{op}" {inputs} {boolean} }}
        node {{ name: "out" op: "Identity" input: "short" {boolean} }}""")
    with pytest.raises(tk.InputError, match=f"short has {counts} inputs that it needs"):
        analysis(program)


@pytest.mark.parametrize("dtype", ["DT_COMPLEX64", "DT_FLOAT", "DT_STRING"])
def test_a_switch_fails_on_a_selector_that_is_no_whole_number(dtype):
    attributes = f'attr {{ key: "value" value {{ tensor {{ dtype: {dtype} tensor_shape {{}} }} }} }}'
    program = tk.load(f"""
        node {{ name: "c" op: "Const" attr {{ key: "dtype" value {{ type: DT_BOOL }} }} {attributes} }}
        node {{ name: "s" op: "Switch" input: "c" input: "c" attr {{ key: "T" value {{ type: DT_BOOL }} }} }}""")
    assert "expected a bool or a whole number" in repr(tk.run(program))


def test_a_loop_fails_if_its_condition_returns_nothing():
    program = tk.load("""
        func.func private @nothing() { return }
        func.func @main() {
          "tf.While"() {cond = @nothing, body = @nothing, is_stateless = false} : () -> ()
          return
        }""")
    assert "its condition returns nothing" in repr(tk.run(program))
