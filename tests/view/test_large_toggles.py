"""What keeps a repaint of a large program quick must not change what it shows."""

from dataclasses import replace

import pytest

import tfcompkit as tk
from tfcompkit.view.folding import GROUP_LIMIT, Whole
from tfcompkit.view.lanes import MOST_CHIPS, Lanes


def writes_and_barriers():
    g = tk.Builder()
    for number in range(30):
        g.AssignVariableOp(g.variable(f"v{number}"), 1.0)
    barriers = [g.op("NoOp", name=f"barrier{number}") for number in range(60)]
    program = g.build(form="flat").with_facts("NoOp", effects="unknown")
    return program, [program[barrier].index for barrier in barriers]


@pytest.mark.parametrize("place", [0, 30, 59])
def test_lanes_full_of_barriers_keep_to_their_limit_and_show_the_focus(place):
    program, barriers = writes_and_barriers()
    lanes = Lanes(program, [barriers[place]])
    assert MOST_CHIPS // 3 < sum(map(len, lanes.chips.values())) <= MOST_CHIPS
    assert len(lanes.chips[barriers[place]]) == 31
    assert "more accesses are not shown" in lanes.items[0].title


@pytest.mark.parametrize("name", ["tpu_embedding.graph", "mlp_adam.graph", "windows.saved_model"])
def test_a_toggle_is_compared_as_if_nothing_were_shared(name):
    program = tk.example(name)
    op = program.ops[len(program.ops) // 2]
    edited = program.with_facts(op, must_execute=True, effects="unknown").with_attr(op, _note="mine")
    unshared = replace(edited, structure=replace(edited.structure))
    show = ["effects", "prune", "consts"]
    rows = tk.compare(program, edited, show=show).rows()
    assert {"change": "edited", "op": op.name, "to": None} in rows
    assert rows == tk.compare(program, unshared, show=show).rows()


def test_scopes_are_found_again_for_a_program_with_another_op():
    g = tk.Builder()
    x = g.arg("x")
    for number in range(2 * GROUP_LIMIT):
        x = g.Neg(x, name=f"layer{number % 2}/n{number}")
    program = g.build(x)
    edited = program.with_op("NoOp", name="new/a").with_op("NoOp", name="new/b")

    def scopes(one):
        return [item.title for item in Whole(one, {}).items if item.title.endswith("/")]

    assert scopes(program) == ["layer0/", "layer1/"]
    assert scopes(edited) == ["layer0/", "layer1/", "new/"]
