"""Building and editing HLO."""

import re

import pytest

import tfcompkit as tk
from tests.programs import exchange, names


def is_sound(program):
    return tk.verify(program).valid and tk.to_hlo(tk.load(tk.to_hlo(program))) == tk.to_hlo(program)


def test_calls_loops_and_branches():
    b = tk.HloBuilder()

    def step(state):
        count, x, token = state
        return b.add(count, 1), b.call(b.negate, x), b.send_with_token(x, token, route=[(0, 1)])

    x = b.parameter("f32[2,3]")
    loop = b.while_loop(lambda state: b.compare(state[0], 3, direction="LT"), step, (0, x, b.after_all()))
    total = b.reduce(loop[1], 0.0, dimensions=[1], to_apply=b.add)
    by_truth = b.conditional(True, [b.negate, b.abs], total)
    program = b.build(b.conditional(2, [b.negate, b.abs, lambda y: y], by_truth))
    assert is_sound(program)
    assert (loop.shape, total.shape) == ("(s32[], f32[2,3], token[])", "f32[2]")
    assert "true_computation" in program[by_truth].attrs


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda b, x: b.add(x, b.parameter("f32[3]")), "no implicit broadcast"),
        (lambda b, x: b.call(lambda: b.negate(x)), "pass it in as an operand"),
        (lambda b, x: b.negat(x), "Did you mean negate"),
        (lambda b, x: b.negate(x, name="two words"), "cannot be a name"),
        (lambda b, x: b.parameter("float"), "expected a shape"),
        (lambda b, x: b.send(x, route=[1, 2]), "is no route"),
        (lambda b, x: b.send(x, channel="a"), "is no channel"),
        (lambda b, x: b.while_loop(b.negate, b.negate, x), "expected pred[]"),
        (lambda b, x: b.send(x, channel_id=1), "Did you mean channel"),
        (lambda b, x: b.send(x, token=b.after_all()), "use send_with_token"),
        (lambda b, x: b.negate(x, channel=1), "Did you mean channel_id"),
        (lambda b, x: b.negate(x, sharding="{foo}"), "is no sharding"),
        (lambda b, x: b.constant(-1, "u8"), "range"),
        (lambda b, x: x[0], "expected a tuple"),
        (lambda b, x: b.constant([[1], [2, 3]]), "nested lists"),
    ],
)
def test_mistakes_in_building(mistake, message):
    b = tk.HloBuilder()
    with pytest.raises(tk.InputError, match=re.escape(message)):
        mistake(b, b.parameter("f32[2]"))


def test_a_token_moves_its_taker_down_and_the_idle_one_goes():
    program = exchange()
    threaded = program.with_token("out", "back_done")
    assert names(threaded.ops)[-3:] == ["out_start", "out", "sum"]
    assert "out_fresh" not in threaded
    assert tk.ordering(threaded).why("out", "back_done").path[0].name == "back_done"
    assert not tk.ordering(threaded.with_token("out", None)).ordered("out", "back_done")
    assert is_sound(threaded)
    assert not tk.ordering(program).edges


def test_a_transfers_halves_change_together():
    edited = exchange().with_channel("back", 9).with_route("out", "0->1, 1->2").with_sharding("out_start", 3)
    assert [edited[op].attrs["channel_id"] for op in ("back_start", "back_done")] == [9, 9]
    assert edited["out_start"].attrs["frontend_attributes"] == {"_xla_send_recv_source_target_pairs": "{{0,1},{1,2}}"}
    assert edited["out"].attrs["sharding"] == "{maximal device=3}"
    assert "frontend_attributes" not in edited.with_route("out", None)["out_start"].attrs
    assert is_sound(edited)


def test_shapes_follow_new_operands():
    edited = exchange().with_op("parameter", name="wide", shape="s32[9]")
    edited = edited.with_operands("out_start", ["wide", "out_fresh"]).with_operands("sum", ["wide", "wide"])
    assert [edited.position(op).shape for op in ("out_start{0}", "sum")] == ["s32[9]", "s32[9]"]
    assert is_sound(edited)


def test_control_edges_come_and_go_with_their_ops():
    ordered = exchange().with_control_edge("back_done", "out_start")
    assert "control-predecessors={back_done}" in tk.to_hlo(ordered)
    assert not tk.ordering(ordered.without_control_edge("back_done", "out_start")).edges
    assert is_sound(ordered.with_root("x").without("sum", "back", "back_done", "back_start"))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda p: p.with_token("out", "out"), "cycle"),
        (lambda p: p.with_token("out", "x"), "expected a token"),
        (lambda p: p.with_token("sum", None), "takes no token"),
        (lambda p: p.with_landmark("tokens", "before").with_token("back_start", "out"), "gave no token"),
        (lambda p: p.without("back"), "is an operand of sum"),
        (lambda p: p.without("sum"), "needs its root"),
        (lambda p: p.with_attr("back", index=5), "element 5"),
        (lambda p: p.with_attr("sum", metadata=tk.Raw("{")), "brackets closed"),
        (lambda p: p.with_landmark("effects", "before"), "landmark of HLO"),
        (lambda p: p.position("back_done{2}"), "no position"),
    ],
)
def test_mistakes_in_editing(edit, message):
    with pytest.raises(tk.InputError, match=message):
        edit(exchange())


def test_an_instruction_is_fetched_through_the_root_tuple():
    b = tk.HloBuilder()
    x = b.parameter("f32[]", name="x")
    b.exponential(x, name="side")
    program = b.build(b.negate(x, name="loss"))
    both = program.with_fetch("side")
    assert tk.verify(tk.load(tk.to_hlo(both))).valid
    assert [op.name for op in tk.prune(program).pruned] == ["side"]
    assert tk.prune(both).pruned == []
    assert both.with_fetch("side") is both
    assert [op.name for op in tk.prune(both.with_fetch("loss", False)).pruned] == ["loss"]
