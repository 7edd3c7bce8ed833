"""Pointing at a value as the file writes it."""

import pytest

import tfcompkit as tk

T = "tensor<f32>"
PAIR = f'"tf.IdentityN"(%x, %x) : ({T}, {T}) -> ({T}, {T}) loc("pair")'
ISLAND = f"tf_executor.graph {{ %r:2, %c = tf_executor.island wraps {PAIR}\n tf_executor.fetch }}"


def load(body):
    return tk.load(f"func.func @main(%x: {T}) {{\n{body}\nreturn\n}}")


@pytest.mark.parametrize(
    ("body", "first", "second"),
    [(f"%r:2 = {PAIR}", "%r#0", "%r#1"), (f"%a, %b = {PAIR}", "%a#0", "%b"), (ISLAND, "%r", "%r#1")],
)
def test_one_result_of_several(body, first, second):
    program = load(body)
    assert program[first] == program[second] == program["pair"]
    assert [program.value(first), program.value(second)] == program["pair"].results
    assert tk.prune(program).why(second).summary == tk.prune(program).why("pair").summary


def test_a_result_past_the_last_is_refused():
    with pytest.raises(tk.InputError, match="no op is called '%r#2'"):
        load(f"%r:2 = {PAIR}").value("%r#2")
