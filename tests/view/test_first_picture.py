"""What a picture opens on, and what its boxes say."""

from itertools import combinations
from xml.etree import ElementTree

import tfcompkit as tk
from tfcompkit.view.lanes import Lanes
from tfcompkit.view.opening import first_leads
from tfcompkit.view.workbench import exploration_of


def boxes(picture):
    """By key: a box's classes, and its notes."""
    groups = ElementTree.fromstring(picture.svg).iterfind(".//{*}g[@data-item]")
    return {
        group.get("data-item"): (
            group.get("class").split(),
            [text.text for text in group.iterfind("{*}text[@class='note']")],
        )
        for group in groups
    }


def test_a_saved_model_opens_on_its_signature():
    drawn = boxes(tk.explore(tk.example("mlp.saved_model")).picture())
    assert "open" in drawn["op:@__inference___call___120"][0]
    assert "folded" in drawn["op:@__inference__traced_save_201"][0]
    assert [key for key, (classes, _) in drawn.items() if "pruned" in classes] == []


def test_the_overview_lists_the_edges_of_pruned_code_last():
    program = tk.example("mlp.saved_model")
    assert all(lead.text.startswith("In pruned code: ") for lead in first_leads(tk.effects(program), 5))
    restoring = program.with_fetch("StatefulPartitionedCall_2")
    is_pruned = [lead.text.startswith("In pruned code: ") for lead in first_leads(tk.effects(restoring), 99)]
    assert is_pruned == sorted(is_pruned)
    assert set(is_pruned) == {False, True}


def test_no_fold_hides_a_fault_unless_the_user_makes_it():
    g = tk.Builder()
    inner = g.function("inner")
    value = inner.arg("x", "tensor<4xf32>")
    for _ in range(50):
        value = inner.Neg(value)
    inner.returns(inner.AsString(value, name="culprit"))
    program = g.build(g.call(inner, g.arg("x", "tensor<4xf32>")))
    assert "fault" in boxes(tk.draw(tk.diagnose(program)))["op:culprit"][0]
    state = exploration_of(program, show=["effects", "diagnose"])
    assert 'data-item="op:culprit"' in state.svg()
    state.fold("op:@inner", False)
    assert 'data-item="op:culprit"' not in state.svg()


def test_a_folded_layer_and_an_argument_show_their_shapes():
    g = tk.Builder()
    value = g.arg("x", "tensor<8x4xf32>")
    for number in range(50):
        value = g.Neg(value, name=f"layer/neg{number}")
    program = g.build(g.Abs(g.Transpose(value, [1, 0], name="layer/turn")))
    notes = [notes for _, notes in boxes(tk.draw(tk.shapes(program))).values()]
    assert ["51 ops", "gives [4, 8]"] in notes
    assert ["[8, 4]"] in notes


def test_small_boxes_show_the_fact_of_your_analysis_and_the_legend_names_it():
    @tk.rule("forward", start=0, arguments=True)
    def depth(op, inputs):
        return 1 + max(inputs.values(), default=0)

    g = tk.Builder()
    picture = tk.draw(depth(g.build(g.AddV2(g.arg("x"), g.constant(1.0, name="one")))))
    drawn = boxes(picture)
    assert drawn["op:one"][1] == drawn["arg:0:0:@step"][1] == ["1"]
    assert "depth" in [text.text.lower() for text in ElementTree.fromstring(picture.svg).iterfind(".//*[@class='key']")]


def test_in_lanes_reads_are_stacked_and_their_edges_keep_apart():
    g = tk.Builder()
    v = g.variable("v")
    reads = [g.ReadVariableOp(v) for _ in range(5)]
    g.AssignVariableOp(v, 1.0, name="write")
    program = g.build(*reads, form="flat")
    lanes = Lanes(program)
    links = lanes.links("effect", *tk.effects(program).marks().edges["effect"])
    paths = [lanes.layout.path(link) for link in links if link.ends[0].startswith("op:Read")]
    assert len(paths) == 5
    assert len({path[0][0] for path in paths}) == 1
    assert all(abs(one[-1][1] - other[-1][1]) > 20 for one, other in combinations(paths, 2))
