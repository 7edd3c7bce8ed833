import random

import pytest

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
