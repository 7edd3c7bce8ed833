"""The Partition view, without a browser."""

import random
import re
from itertools import combinations

import pytest

import tfcompkit as tk
from tfcompkit.view import records
from tfcompkit.view.partition.drawing import MOST_BOXES, DeviceLanes
from tfcompkit.view.partition.split import Split, size_words
from tfcompkit.view.workbench import exploration_of

CPU0, CPU1 = "/device:CPU:0", "/device:CPU:1"


def training():
    g = tk.Builder()
    weights = g.VarHandleOp(name="weights", types="tensor<!tf_type.resource<tensor<256xf32>>>")
    read = g.ReadVariableOp(weights, name="read")
    decayed = g.Neg(read, name="decayed", colocate_with=weights)
    return g.build(g.Square(read, name="penalty", device=CPU0), g.AssignVariableOp(weights, decayed, name="update"))


def scattered(seed, size):
    chance = random.Random(seed)
    g = tk.Builder()
    nodes = [g.constant(1.0), g.Neg(g.arg("x", "tensor<f32>"))]
    for _ in range(size):
        after = chance.sample(nodes[-6:], chance.random() < 0.2)
        nodes.append(g.AddV2(*chance.choices(nodes[-6:], k=2), after=after, device=f"/cpu:{chance.randrange(3)}"))
    return g.build(nodes[-1])


def move(state, name, device):
    state.select([f"op:{name}"])
    state.control("lane", device)
    return state.model()


def test_a_move_says_what_followed_what_stayed_and_what_conflicts():
    state = exploration_of(tk.partition(training()))
    page = move(state, "weights", "CPU:1")
    assert page["partition"]["traffic"] == "1 transfer, 1,024 bytes"
    assert page["news"] == [
        "weights moved to CPU:1.",
        "read, decayed and update followed. read is on CPU:1: it must be with weights.",
        "New: read:0 → CPU:0.",
        "Before: no transfers.",
    ]
    assert move(state, "read", "CPU:0")["news"][0] == "Not moved. read is on CPU:1: it must be with weights."
    page = move(state, "decayed", "CPU:0")
    steps = [step["text"] for step in page["panel"]["sections"][0]["steps"]]
    assert {"weights asks for /device:CPU:1", "decayed asks for /device:CPU:0"} < {*steps}
    with pytest.raises(tk.InputError, match="cannot be run here"):
        state.split("mode", "step")
    assert move(state, "decayed", "nothing")["news"][-1] == "TensorFlow accepts the program again."


def test_a_move_to_an_added_device_comes_back_from_the_notebook():
    program = training()
    state = exploration_of(tk.partition(program))
    state.split("add")
    traffic = move(state, "penalty", "CPU:2")["partition"]["traffic"]
    again = exploration_of(tk.partition(program))
    records.restore(again, records.work_of(state))
    assert again.model()["partition"]["traffic"] == traffic == "1 transfer, 1,024 bytes"


def test_the_options_of_a_partition_hold_in_its_workbench():
    program = training().with_device("weights", "/device:GPU:3")
    page = exploration_of(tk.partition(program, 3, soft=True)).model()
    assert re.findall(r'data-item="lane:([^"]*)"', page["picture"]["svg"]) == ["CPU:0", "CPU:1", "CPU:2"]
    assert page["partition"]["traffic"] == "No transfers"


def test_a_dead_value_is_seen_on_its_way():
    g = tk.Builder()
    switch = g.Switch(5.0, False)
    program = g.build(g.Merge(switch[0], g.Square(switch[1], device=CPU1))[0])
    state = exploration_of(tk.partition(program))
    state.split("mode", "step")
    flying = 0
    for step in range(state.model()["run"]["count"] + 1):
        state.play("go", step)
        flying += 'class="item end flying dead"' in state.model()["picture"]["svg"]
    assert flying == 2
    assert state.shown_player().now.results == [5]


@pytest.mark.parametrize("seed", range(12))
def test_every_op_is_in_its_lane_and_no_box_covers_another(seed):
    partition = tk.partition(scattered(seed, 9))
    lanes = DeviceLanes(Split(partition), [*partition.devices])
    boxes = lanes.layout.boxes
    assert {*partition.program.ops} < {*lanes.things.values()}
    for key, thing in lanes.things.items():
        lane = boxes[f"lane:{partition.device(thing)}"]
        assert lane.top < boxes[key].top < lane.top + lane.height - boxes[key].height
    for one, other in combinations(map(boxes.get, lanes.things), 2):
        assert abs(one.x - other.x) > (one.width + other.width) / 2 or abs(one.y - other.y) > one.height
    for link in lanes.figure.links:
        source, target = map(boxes.get, link.pair)
        assert source.x == target.x if link.kind == "channel" else source.right < target.left


def test_a_large_program_shows_a_part_and_whatever_is_selected():
    program = scattered(0, 900)
    state = exploration_of(tk.partition(program))
    assert state.model()["picture"]["svg"].count('class="item op') <= MOST_BOXES
    page = move(state, "AddV2_500", "CPU:1")
    assert 'data-item="op:AddV2_500"' in page["picture"]["svg"]
    assert "ops are drawn" in page["picture"]["legend"][-1][1]
    with pytest.raises(tk.InputError, match="more than 2,000 ops"):
        state.split("mode", "step")


def test_transfers_that_wait_for_each_other_are_drawn():
    g = tk.Builder()
    ends = []
    for here, there in ((CPU0, CPU1), (CPU1, CPU0)):
        got = g.op("_Recv", types="tensor<f32>", tensor_name="t", send_device=there, recv_device=here, device=here)
        ends.append(g.op("_Send", got, tensor_name="t", send_device=here, recv_device=there, device=here))
    state = exploration_of(g.build(*ends), view="partition")
    state.split("mode", "step")
    assert state.model()["picture"]["svg"].count('class="link channel') == 2
    assert state.model()["news"][0].startswith("Deadlock")


@pytest.mark.parametrize("name", ["mlp_adam.flat", "loop_and_branch.regions", "v1_control_flow.graph", None])
def test_any_form_of_program_can_be_moved_and_run(name):
    state = exploration_of(name and tk.example(name), view="partition")
    for key in re.findall(r'movable[^"]*" data-item="([^"]+)"', state.model()["picture"]["svg"])[-3:]:
        state.select([key])
        state.control("lane", state.partition.lanes[-1].short)
        assert state.model()["news"]
    for mode in ("step", "timeline"):
        state.split("mode", mode)
        assert state.model()["partition"]["mode"] == mode


def test_a_partition_shows_as_lanes_in_a_notebook():
    picture = tk.draw(tk.partition(training().with_device("weights", CPU1))).svg
    assert 'data-item="lane:CPU:1"' in picture
    assert ">1.02 kB<" in picture


def test_sizes_have_three_digits():
    words = {0: "0 B", 999: "999 B", 1000: "1 kB", 262_144: "262 kB", 999_999: "1 MB", None: "? B"}
    assert {size: size_words(size) for size in words} == words


def test_an_inlined_op_says_how_it_can_be_moved():
    g = tk.Builder()
    f = g.function("f")
    f.returns(f.Neg(f.arg("y", "tensor<2xf32>"), name="inner", device=CPU1))
    program = g.build(g.call(f, g.Abs(g.arg("x", "tensor<2xf32>"), device=CPU0), name="call"))
    state = exploration_of(program, view="partition")
    with pytest.raises(tk.InputError, match=r"explore\(tk.partition"):
        move(state, "call/inner", "CPU:0")
    assert state.model()["panel"]["subtitle"] == "inlined from a function"
    inlined = exploration_of(tk.partition(program), view="partition")
    assert move(inlined, "call/inner", "CPU:0")["news"][0] == "call/inner moved to CPU:0."
