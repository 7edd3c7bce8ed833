"""The workbench says of an edit, a run or a trip only what happened."""

import random
import re
from xml.etree import ElementTree

import pytest

import tfcompkit as tk
from tests.programs import function, training_step
from tfcompkit.view.comparison import described
from tfcompkit.view.timeline_rows import LANE


def retyped(state, old, new):
    assert old in state.text()
    state.rewrite(state.text().replace(old, new))
    return state.model()["news"]


def answers(program):
    return [(op.name, op.type, op.facts) for op in program.ops], repr(tk.prune(program)), repr(tk.effects(program))


def test_a_corrected_spelling_gives_the_program_back():
    start = tk.puzzle("lost update").program.with_facts("count", must_execute=True)
    state = tk.explore(start)._exploration
    retyped(state, "AssignAddVariableOp", "AssignAddVaribleOp")
    retyped(state, "AssignAddVaribleOp", "AssignAddVariableOp")
    assert answers(state.program) == answers(start)


@pytest.mark.parametrize("seed", range(12))
def test_an_edited_text_gives_what_it_gives_when_loaded_afresh(seed):
    chance = random.Random(seed)
    start = training_step().with_facts("write", must_execute=True).with_facts("load", must_execute=False)
    state = tk.explore(start.with_landmark("effects", "after"))._exploration
    slips = [
        ("AssignVariableOp", "AssignVaribleOp"),
        ('"write"', '"update"'),
        (": true", ": false"),
        ("after", "before"),
        ("_tfcompkit_facts", "_note"),
        ("tf._tfcompkit_overlay", "tf._note"),
    ]
    for old, new in chance.choices(slips, k=5):
        text = state.text().replace(old, new) if old in state.text() else state.text().replace(new, old)
        state.rewrite(text)
        assert answers(state.program) == answers(tk.load(text))


def test_facts_from_follow_a_named_op_whose_type_is_retyped():
    text = tk.to_mlir(start := training_step()).replace("AssignVariableOp", "AssignVaribleOp")
    assert tk.load(text, facts_from=start.with_facts("write", must_execute=True))["write"].facts.must_execute


def test_an_op_of_another_type_keeps_its_edges_and_is_said_to_be_pruned():
    g = tk.Builder()
    v = g.variable("v")
    g.AssignVariableOp(v, g.arg("x"), name="write")
    g.CheckNumerics(g.ReadVariableOp(v, name="read"), message="", name="check")
    state = tk.explore(g.build())._exploration
    assert retyped(state, "AssignVariableOp", "AssignAddVariableOp") == ["Nothing changed in ordering and pruning."]
    assert repr(state.comparison()).endswith("edited: write")
    assert "Pruned: v, read and check" in retyped(state, "CheckNumerics", "Identity")


def test_an_op_that_is_pruned_as_soon_as_it_is_added_is_news():
    state = tk.explore(training_step())._exploration
    state.add("NoOp")
    assert state.model()["news"] == ["Pruned: NoOp"]


def test_a_fault_that_goes_with_its_op_is_news():
    start = tk.puzzle("random length").program
    cut = start.with_operands("mask", ["length", "length"])
    assert "no longer fails: positions" in repr(
        tk.compare(cut.with_fetch("positions"), cut.without("positions"), show=["diagnose"])
    )


@pytest.mark.parametrize("seed", range(30))
def test_no_edge_is_both_gained_and_lost_when_ops_are_numbered_anew(seed):
    chance = random.Random(seed)
    kinds = [
        '"tf.AssignVariableOp"(%v, %x) : (!H, !F) -> ()',
        '"tf.AssignAddVariableOp"(%v, %x) : (!H, !F) -> ()',
        '"tf.ReadVariableOp"(%v) : (!H) -> !F',
    ]
    lines = chance.choices(kinds, k=8)
    before = function("\n".join(lines))
    place = chance.randrange(8)
    lines[place : place + 1] = chance.choices(kinds, k=chance.randrange(3))
    comparison = tk.compare(before, function("\n".join(lines)))
    news = "\n".join(described(comparison, change, 99) for change in comparison.changes)
    gained, lost = (
        {edge for line in re.findall(f"effect edges? {verb}: (.*)", news) for edge in re.split(", | and ", line)}
        for verb in ("gained", "lost")
    )
    assert not gained & lost


def arrows(run, kind):
    """From which lane to which."""
    links = [
        g for g in ElementTree.fromstring(tk.draw(run).svg).iter() if g.get("class", "").startswith(f"link {kind}")
    ]
    heights = [[float(y) for y in re.findall(r"[\d.]+", link[0].get("d"))[1::2]] for link in links]
    return sorted({(int(ys[0] // LANE), int(ys[-1] // LANE)) for ys in heights if ys[0] > 10})


def collective(line):
    adder = "add {\n a = f32[] parameter(0)\n b = f32[] parameter(1)\n ROOT c = f32[] add(a, b)\n}"
    body = f"x = f32[1] constant({{1}})\n {line}"
    return tk.run(tk.load(f"HloModule m, replica_count=4\n{adder}\nENTRY e {{\n {body}\n}}"))


@pytest.mark.parametrize("pairs", [[(0, 1), (1, 2), (2, 3), (3, 0)], [(0, 2)], [(1, 0), (3, 1)], []])
def test_a_collective_permute_is_drawn_by_its_pairs(pairs):
    route = "source_target_pairs={" + ",".join(f"{{{a},{b}}}" for a, b in pairs) + "}"
    start = f"s = (f32[1], f32[1]) collective-permute-start(x), {route}"
    for line in (f"y = f32[1] collective-permute(x), {route}", f"{start}\n y = f32[1] collective-permute-done(s)"):
        assert arrows(collective(line), "message") == pairs


def test_other_collectives_are_drawn_by_their_groups():
    run = collective("y = f32[1] collective-broadcast(x), replica_groups={{2,0,1,3}}")
    assert arrows(run, "message") == [(2, 0), (2, 1), (2, 3)]
    run = collective("y = f32[1] all-reduce(x), replica_groups={{0,2},{1,3}}, to_apply=add")
    assert (arrows(run, "message"), arrows(run, "pooled")) == ([], [(0, 2), (1, 3), (2, 0), (3, 1)])


def trip_words(given):
    page = tk.explore(given, view="passes")._page
    (trip,) = (section["summary"] for section in page["panel"]["sections"] if section["title"] == "Trip")
    return trip, page["passes"]["steps"][0]["status"]


def test_a_failed_import_is_no_graph_that_came_back():
    g = tk.Builder()
    program = g.build(g.Merge(g.arg("left"), g.arg("right"), name="joined")[0])
    assert trip_words(program) == ("No graph comes back, since the step “functionalize and import” failed.", "failed")
