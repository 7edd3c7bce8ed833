"""What the Passes view and the device sweeps say at each step."""

import re

import tfcompkit as tk
from tfcompkit.view.workbench import exploration_of


def at_step(name):
    state = exploration_of(tk.example("v1_control_flow.graph"), view="passes")
    state.staged("step", next(step["number"] for step in state.model()["passes"]["steps"] if step["name"] == name))
    return state


def chosen(page):
    return next(step["name"] for step in page["passes"]["steps"] if step["number"] == page["passes"]["number"])


def test_the_landmark_switch_and_the_gates_stay_on_their_pass():
    state = at_step("bridge: devices")
    for when in ("before", "after", "today"):
        state.landmark("bridge", when)
        assert chosen(state.model()) == "bridge: devices"
    state.staged("enable_mlir_graph_optimization", True)
    assert chosen(state.model()) == "bridge: devices"


def test_a_pass_that_a_version_lacks_is_missed_and_comes_back():
    state = at_step("export")
    state.landmark("bridge", "before")
    state.staged("step", 1)
    state.landmark("bridge", "today")
    page = state.model()
    assert chosen(page) == "All steps"
    assert "There is no step tfr now" in page["panel"]["sections"][0]["summary"]
    state.undo()
    assert chosen(state.model()) == "tfr"


def test_a_step_marks_and_names_each_op_that_it_changed():
    state = at_step("bridge: devices")
    page = state.model()
    placed = {op.name for op in state.passes.step.result.placed}
    going_in, coming_out = (side["svg"] for side in page["picture"]["sides"])
    for half in (going_in, coming_out):
        marked = re.findall(
            r'class="item (?:op|small) [^"]*changed[^"]*" data-item="[^"]*" data-key="op:([^"]*)"', half
        )
        assert {name.replace("%40", "@") for name in marked} == placed
    assert len(re.findall(r'class="note"[^>]*>worker/0/TPU:0<', coming_out)) == len(placed)
    assert all(name in page["panel"]["sections"][0]["steps"][0]["text"] for name in placed)


def test_the_sweeps_stop_at_a_conflict_and_say_why():
    g = tk.Builder()
    left, right = (g.Identity(g.arg(f"x{n}", device=f"/device:TPU:{n}"), name=f"on{n}") for n in range(2))
    both = g.IdentityN([left, right], name="both")
    program = g.build(g.Identity(both[0], name="beyond"), g.Identity(left, name="last"))
    stages = tk.devices(program).stages()
    assert [stage.op.name for stage in stages] == ["on0", "on1", "both", "last"]
    assert "both has operands on different devices: on0 is on TPU:0 and on1 is on TPU:1" in stages[2].text
    assert "The devices stop at both" in stages[3].text
    assert [bool(stages.marks(n)["conflict"].any()) for n in range(4)] == [False, False, True, True]
