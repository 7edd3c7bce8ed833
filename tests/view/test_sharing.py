"""What a link and a saved page hold. tests/browser opens them."""

import base64
import json
import re
import zlib

import pytest

import tfcompkit as tk
from tests.programs import swap, training_step, with_weights
from tfcompkit.view import sharing
from tfcompkit.view.edit import METHODS
from tfcompkit.view.workbench import exploration_of


def edited():
    state = exploration_of(training_step().with_facts("load", must_execute=False), select="second", show=["effects"])
    state.control("attr:device_ordinal", 1)
    return state


def fragment_of(data):
    return base64.urlsafe_b64encode(zlib.compress(data)).decode()


def forged(steps=None, **changes):
    fields = json.loads(zlib.decompress(base64.urlsafe_b64decode(sharing.packed(edited()) + "==")))
    if steps is not None:
        fields["record"] = json.dumps(
            json.loads(fields["record"]) | {"steps": steps, "at": len(steps), "choices": [{}] * len(steps)}
        )
    return fragment_of(json.dumps(fields | changes).encode())


def test_a_link_brings_back_the_edits_and_what_was_shown():
    state = edited()
    again = sharing.unpacked(sharing.packed(state))
    assert tk.compare(state.program, again.program).same
    assert (again.keys, again.analyses) == (state.keys, state.analyses)
    again.undo()
    assert tk.compare(state.history[0].program, again.program).same


def test_an_edit_that_was_undone_is_not_given_away():
    state = edited()
    state.undo()
    assert len(sharing.unpacked(sharing.packed(state)).history) == 1


@pytest.mark.parametrize("name", ["windows.saved_model", "jax_psend_precv.hlo", "v1_control_flow.graph"])
def test_ops_keep_their_names(name):
    state = exploration_of(tk.example(name))
    assert [*map(str, sharing.unpacked(sharing.packed(state)).program.ops)] == [*map(str, state.program.ops)]


def test_a_link_brings_back_a_picked_schedule():
    state = exploration_of(tk.run(swap(), schedule=[]))
    state.play("pick", 1)
    again = sharing.unpacked(sharing.packed(state))
    again.model()
    assert (again.view, again.player.now.schedule) == ("run", state.player.now.schedule)


def test_a_link_brings_back_typed_values_and_the_gates():
    g = tk.Builder()
    state = exploration_of(g.build(g.Neg(g.arg("x", "tensor<f32>"))), view="run")
    state.play("samples")
    state.set_view("passes")
    state.staged("flag", False)
    again = sharing.unpacked(sharing.packed(state))
    assert state.choices.run.typed
    assert state.choices.gates
    assert (again.view, again.choices) == ("passes", state.choices)


def test_every_listed_edit_is_a_method():
    assert [name for name in METHODS if not hasattr(swap(), name)] == []


@pytest.mark.parametrize("method", ["__init__", "find", "with_op_type", "without.__call__"])
def test_only_listed_edits_are_made(method):
    with pytest.raises(tk.InputError, match="is not an edit"):
        sharing.unpacked(forged([[[method, ["first"], {"dict": {}}]]]))


def test_the_program_is_never_a_path(tmp_path):
    tk.save(training_step(), path := tmp_path / "mine.mlir")
    with pytest.raises(tk.InputError, match="link:1:1"):
        sharing.unpacked(forged([], program=str(path)))


def test_an_edit_cannot_multiply_the_text():
    text = tk.to_mlir(edited().history[0].program)
    splice = ["splice", [zlib.crc32(text.encode()), [[len(text), 0, ""]] * 3], {"dict": {}}]
    with pytest.raises(tk.InputError, match="overlap"):
        sharing.unpacked(forged([[splice]]))


def test_damage_is_refused_in_words():
    whole = sharing.packed(edited())
    damaged = ["", "é", whole[:-9], whole[1:], fragment_of(b"[]"), fragment_of(b"[" * 10**5)]
    for fragment in [*damaged, forged(program=7), forged(select=3), forged(record="{}"), forged([7])]:
        with pytest.raises(tk.InputError, match="damaged"):
            sharing.unpacked(fragment)


def test_limits_hold_for_what_is_unpacked_too():
    edit = ["with_device", ["first", None], {"dict": {}}]
    for fragment in ("A" * 60_001, fragment_of(b" " * 10**7), forged([[edit]] * 201), forged([[edit] * 201])):
        with pytest.raises(tk.InputError, match="too large for a link"):
            sharing.unpacked(fragment)


def test_a_saved_page_holds_a_link_if_the_program_is_small(tmp_path):
    def shared_in(program):
        tk.explore(program).save(page := tmp_path / "page.html")
        return re.search('<body data-shared="(.*)">', page.read_text(encoding="utf-8"))[1]

    assert tk.compare(sharing.unpacked(shared_in(training_step())).program, training_step()).same
    assert shared_in(with_weights(200_000)) == ""


def test_a_page_needs_a_name_in_html(tmp_path):
    with pytest.raises(tk.InputError):
        tk.explore(training_step()).save(tmp_path / "step.svg")
    assert list(tmp_path.iterdir()) == []
