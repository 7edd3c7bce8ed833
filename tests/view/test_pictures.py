import base64
import re
from itertools import combinations
from xml.etree import ElementTree

import pandas as pd
import pytest

import tfcompkit as tk
from tests.programs import random_text, training_step
from tests.reference.mlir import generate
from tfcompkit.view import dot, layout, scene
from tfcompkit.view.folding import SCENE_LIMIT, Whole

HOSTILE = '<script>alert("x")</script> \\ & ]]> \x1b[31m'


def groups(picture, *classes):
    """The picture's items or links that have all these classes, leaving out the legend."""
    figures = ElementTree.fromstring(picture.svg).iterfind(".//{*}g[@class='figure']")
    return [group for figure in figures for group in figure if {*classes} <= {*group.get("class").split()}]


def keys(picture, *classes):
    return sorted(
        group.get("data-key") or f"{group.get('data-from')}>{group.get('data-to')}"
        for group in groups(picture, *classes)
    )


def test_a_picture_shows_ops_edges_and_marks_but_no_islands():
    picture = tk.draw(training_step(), show=["effects", "prune"])
    assert keys(picture, "item", "op") == ["op:first", "op:load", "op:read", "op:second", "op:v", "op:write"]
    assert keys(picture, "link", "effect") == ["op:first>op:second", "op:write>op:read"]
    assert keys(picture, "link", "control") == ["op:first>op:fetch", "op:second>op:fetch"]
    assert (keys(picture, "pruned"), keys(picture, "must-execute")) == (["op:one", "op:write"], ["op:load"])
    assert {"effect order", "pruned", "MustExecute"} <= {*re.findall(r'class="key"[^>]*>([^<]*)', picture.svg)}


def test_a_result_is_drawn_with_its_own_options():
    assert keys(tk.draw(tk.prune(training_step(), preserve=["AssignVariableOp"])), "pruned") == []


def test_a_why_lights_its_path():
    assert keys(tk.draw(tk.prune(training_step()).why("v")), "link", "lit") == ["op:read>op:fetch", "op:v>op:read"]


def assert_no_overlap(picture):
    items = [item for item in groups(picture, "item") if not re.search("open|lane|heading", item.get("class"))]
    boxes = [[float(item.findall("{*}rect")[-1].get(key)) for key in ("x", "y", "width", "height")] for item in items]
    for (x, y, width, height), (x2, y2, width2, height2) in combinations(boxes, 2):
        assert x + width <= x2 or x2 + width2 <= x or y + height <= y2 or y2 + height2 <= y


@pytest.mark.parametrize("view", ["graph", "lanes"])
def test_boxes_never_overlap(view):
    real = map(tk.example, ("tpu_embedding.graph", "loop_and_branch.regions", "mlp_adam.flat"))
    for program in [*real, *(tk.load(random_text(seed)) for seed in range(8))]:
        assert_no_overlap(tk.draw(program, show=["effects"], view=view))


def test_a_later_edge_is_routed_around_the_box_in_its_way():
    boxes = {name: layout.Box(200, y, 160, 40) for name, y in (("a", 30), ("wall", 130), ("b", 230))}
    path = layout.Layout(400, 260, boxes).path(scene.Link("effect", "a", "b"))
    assert not (abs(layout.BEZIER @ path[:4] - (200, 130)) < (80, 20)).all(axis=1).any()


def test_a_large_program_opens_folded_and_any_op_can_be_revealed():
    program = tk.load(generate.large("graph", 1500))
    assert len(groups(tk.draw(program), "item")) < 20
    op = program.find("ReadVariableOp")[-7]
    revealed = Whole(program, {}, [op.index])
    assert revealed.item_of(op).title == op.name
    assert len(revealed.items) <= SCENE_LIMIT
    assert f"op:{op.name}" in keys(tk.draw(program, around=op), "selected")


def test_name_scopes_fold():
    g = tk.Builder()
    x = g.arg("x")
    for n in range(60):
        x = g.Neg(x, name=f"layer{n // 20}/neg{n}")
    folded = [item.title for item in Whole(g.build(x), {}).items if item.kind == "folded"]
    assert folded == ["layer1/", "layer2/"]


def test_text_from_a_program_stays_text():
    g = tk.Builder(HOSTILE)
    v = g.variable(HOSTILE)
    program = g.build(g.ReadVariableOp(v, name=HOSTILE + "/"), g.AssignVariableOp(v, g.arg(HOSTILE)))
    for view in ("graph", "lanes"):
        root = ElementTree.fromstring(tk.draw(program, show=["effects"], view=view).svg)
        assert not root.findall(".//{*}script")
        assert "<script>" in "".join(root.itertext())
    assert "<script>" not in tk.effects(program)._repr_mimebundle_()["text/html"]


def test_a_notebook_gets_an_image_that_survives_being_untrusted():
    bundle = tk.effects(training_step())._repr_mimebundle_()
    image = re.search(r'<img src="data:image/svg\+xml;base64,([^"]*)"', bundle["text/html"])
    assert ElementTree.fromstring(base64.b64decode(image[1])).tag.endswith("svg")
    assert bundle["text/plain"].startswith("Effects: 2 edges")


def nested_frames(depth):
    return "digraph {" + "".join(f"subgraph cluster_{n} {{" for n in range(depth)) + "a" + "}" * (depth + 1)


def test_a_failure_of_graphviz_is_an_error_and_spoils_no_later_picture():
    before = tk.draw(training_step()).svg
    with pytest.raises(tk.InputError, match="Graphviz cannot lay out"):
        dot.lay_out(nested_frames(3000))
    assert tk.draw(training_step()).svg == before


def test_comparing_versions():
    program = training_step()
    edited = program.with_attr("second", device_ordinal=1).with_control_edge("write", "read").without("load")
    assert pd.DataFrame(tk.compare(program, edited).rows()).fillna("").values.tolist() == [
        ["removed", "load", ""],
        ["edited", "second", ""],
        ["control edge gained", "write", "read"],
        ["effect edge lost", "first", "second"],
        ["revived", "one", ""],
        ["revived", "write", ""],
    ]
    picture = tk.draw(tk.compare(program, edited))
    assert (keys(picture, "lost"), keys(picture, "gained"), keys(picture, "removed")) == (
        ["op:first>op:second"],
        ["op:write>op:read"],
        ["op:load"],
    )


def test_two_files_are_aligned_though_their_numbering_shifts():
    program = tk.example("mlp_adam.flat")
    text = tk.to_mlir(program)
    assert tk.compare(program, tk.load(text)).same
    longer = text.replace(
        "    %cst = ",
        '    %new = "tf.Mul"(%arg0, %arg0) : (tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<2x4xf32>\n    %cst = ',
    )
    changes = [{"change": change, "op": "Mul_1", "to": None} for change in ("added", "pruned")]
    assert tk.compare(program, tk.load(longer)).rows() == changes
