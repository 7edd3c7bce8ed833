"""Dead-code elimination: the corners that the corpus lacks."""

import tfcompkit as tk
from tests.programs import entry, exchange, names


def test_the_done_of_an_async_effect_is_kept():
    callee = "f { x = token[] parameter(0)\n ROOT r = (f32[], token[]) infeed(x) }"
    body = "a = async-start(t), calls=f\nd = async-done(a)\nROOT n = negate(p)"
    assert tk.prune(entry(body, callee)).keeps("d")


def test_must_execute_keeps_dead_code():
    program = exchange().with_op("negate", "x", name="dead")
    assert names(tk.prune(program).pruned) == ["dead"]
    assert not tk.prune(program.with_facts("dead", must_execute=True)).pruned
    assert not tk.prune(program, preserve="negate").pruned


def test_a_root_token_is_kept_as_the_root():
    program = entry("o = token[] outfeed(p, t)\nROOT last = token[] after-all(o)")
    assert "it is the root of" in tk.prune(program).why("last").summary
