"""All that decides an answer is saved with a program: landmarks, changed facts, and op types and kinds of one's own."""

import json
import random
from contextlib import suppress

import pytest

import tfcompkit as tk
from tests.programs import ODD, exchange, plain_text, random_module, random_text, training_step
from tests.reference.graphdef import generate
from tfcompkit.cli import main
from tfcompkit.formats.text import to_text
from tfcompkit.ir.facts import LANDMARKS

TF_ANALYSES = (tk.effects, tk.prune, tk.aliases, tk.consts, tk.diagnose, tk.races, tk.devices)
HLO_ANALYSES = (tk.prune, tk.verify, tk.ordering, tk.dataflow, tk.points_to)
FACTS = {
    "must_execute": (True, False),
    "effects": ([], "unknown", ["write Log"], ["read Log", "write Stack"], ["read TPUEmbedding"]),
    "instance": ("shared", "fresh", "device", "attribute:device_ordinal"),
    "handle": ("fresh", "named", None),
    "const_inputs": ([],),
    "metadata": (True, False),
}


def experiment():
    program = training_step().with_resource_kind("Log", lone=True).with_op_type("Beep", effects=["write Log"])
    program = program.with_op("Beep", name="beep", types=["int64"]).with_op("Beep", name="boop")
    program = program.with_facts("write", must_execute=True).with_facts("EnqueueTPUEmbeddingBatch", instance="fresh")
    return program.with_landmark("effects", "after").with_landmark("consts", "naive").with_landmark("bridge", "before")


def reloaded(program, file):
    if file.suffix in (".pb", ".pbtxt"):
        tk.to_graphdef(program).save(file)
    else:
        tk.save(program, file)
    return tk.load(file)


def declarations(program):
    return {op.name: (op.facts, [value.type for value in op.results if op.type == "tf.Beep"]) for op in program.ops}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["a.mlir", "a.mlir.gz", "a.pb", "a.pbtxt"])
def test_an_experiment_comes_back_whole(name, tmp_path):
    program = experiment()
    back = reloaded(program, tmp_path / name)
    assert declarations(back) == declarations(program)
    assert [back.landmark(name) for name in ("effects", "consts", "bridge")] == ["after", "naive", "before"]
    assert tk.prune(back).keeps("write")
    assert (
        back.with_op("Beep", name="third").with_facts("read", effects="read Log")["third"].facts == back["beep"].facts
    )
    assert "_tfcompkit" not in plain_text(back)
    assert len(back.functions) == 1


@pytest.mark.parametrize("when", ["before", "after", "today"])
def test_an_hlo_experiment_comes_back_whole(when, tmp_path):
    program = exchange(when).with_op("negate", "x", name="token").with_facts("token", must_execute=True)
    back = reloaded(program, tmp_path / "a.hlo")
    assert (back.landmark("tokens"), tk.prune(back).pruned) == (when, [])
    assert (to_text(back), plain_text(back)) == (to_text(program), plain_text(program))
    assert tk.load(tmp_path / "a.hlo", landmark="today").find("recv-done")[0].results[0].type == "(f32[4], token[])"


def test_a_group_keeps_each_modules_facts_and_its_other_frontend_attributes():
    text = 'HloModule m, frontend_attributes={a="b"}\nENTRY e {\n x = f32[] parameter(0)\n d = f32[] negate(x)\n'
    plain = tk.load(text + " ROOT y = f32[] abs(x)\n}")
    back = tk.load(to_text(tk.load([plain, plain.with_facts("d", must_execute=True)])))
    assert [op.facts.must_execute for op in back.find("negate")] == [False, True]
    assert plain_text(back) == to_text(tk.load([plain, plain]))
    with pytest.raises(tk.InputError, match="like the first of its group"):
        tk.load(to_text(plain) + to_text(plain.with_landmark("tokens", "after")))


def test_facts_follow_their_op_when_the_text_is_edited():
    text = tk.to_mlir(experiment()).replace('loc("write")', 'loc("renamed")')
    assert tk.load(text)["renamed"].facts.must_execute


def test_facts_from_adds_to_what_the_text_says():
    earlier = training_step().with_facts("read", must_execute=True).with_facts("write", must_execute=False)
    back = tk.load(tk.to_mlir(experiment()), facts_from=earlier)
    assert [back[name].facts.must_execute for name in ("read", "write")] == [True, True]
    assert back.landmark("effects") == "after"


def test_without_an_overlay_nothing_is_added():
    gone = training_step().with_facts("load", must_execute=False).without("load").with_landmark("effects", "today")
    assert "tfcompkit" not in tk.to_mlir(gone) + tk.to_graphdef(gone).to_text() + tk.to_hlo(exchange())


def test_any_text_in_a_fact_stays_text():
    rule = "attribute:" + ODD.replace("\n", "é")
    program = training_step().with_facts("first", instance=rule).with_op_type("Beep", instance=rule)
    for text in (tk.to_mlir(program), tk.to_graphdef(program).to_text()):
        assert tk.load(text)["first"].facts.instance == rule


def test_a_graphdef_refuses_facts_that_no_node_can_hold():
    program = training_step()
    with pytest.raises(tk.InputError, match="cannot hold the facts of @step"):
        tk.to_graphdef(program.with_facts("@step", must_execute=True))
    g = tk.Builder()
    program = g.build(g.Neg(g.Placeholder(dtype="float32", name="p"))).with_facts("p", must_execute=True)
    with pytest.raises(tk.InputError, match="cannot hold the facts of p "):
        tk.to_graphdef(program)


def test_commands_go_by_the_saved_landmark_and_write_it(tmp_path, capsys):
    program = tk.example("tpu_embedding.flat").with_landmark("effects", "before")
    tk.save(program, saved := tmp_path / "a.mlir")
    counts = []
    for options in ([], ["--landmark", "today"]):
        main(["effects", str(saved), "--json", *options])
        counts.append(len(json.loads(capsys.readouterr().out)["edges"]))
    assert counts == [0, 2]
    for command, name in (("prune", "b.mlir"), ("devices", "c.mlir"), ("convert", "d.pb")):
        assert main([command, str(saved), "-o", str(tmp_path / name)]) == 0
        assert tk.load(tmp_path / name).landmark("effects") == "before"


def test_the_bridge_goes_by_a_graphdefs_saved_landmark():
    program = tk.example("v1_control_flow.graph").with_landmark("bridge", "before")
    assert tk.bridge(tk.to_graphdef(program).to_bytes(), enable_mlir_bridge=True).takes_trip


DAMAGED = [
    "{",
    "[]",
    "[" * 5000,
    "__import__('os')",
    '{"landmarks": []}',
    '{"landmarks": {"effects": "soon"}}',
    '{"landmarks": {"tokens": []}}',
    '{"landmark": {}}',
    '{"kinds": {"two words": {"lone": true}}}',
    '{"kinds": {"Log": 1}}',
    '{"types": {"tf.Neg": 3}}',
    '{"types": {"tf.Neg": {"callee": "f"}}}',
    '{"types": {"tf.Neg": {"effects": ["write Nothing"]}}}',
    '{"types": {"tf.Neg": {"const_inputs": ["nothing"]}}}',
    '{"types": {"tf.Neg": {"must_execute": "no"}}}',
    '{"ops": {"nobody@e": {"must_execute": true}}}',
    '{"ops": {"x@e": {"effects": []}}}',
]
PLACES = [
    "\nmodule attributes {tf._tfcompkit_overlay = %s} { func.func @f() { return } }",
    '\nfunc.func @f() { "tf.NoOp"() {_tfcompkit_facts = %s} : () -> ()  return }',
    "\nHloModule m, frontend_attributes={_tfcompkit_overlay=%s}\nENTRY e { x = f32[] parameter(0) }",
    '\nnode { name: "a" op: "NoOp" attr { key: "_tfcompkit_facts" value { s: %s } } }',
    'library { function { signature { name: "tfcompkit_overlay" } attr { key: "_tfcompkit_overlay" value { s: %s }}}}',
]


@pytest.mark.parametrize("place", PLACES)
def test_a_damaged_overlay_is_refused(place):
    for data in DAMAGED:
        with pytest.raises(tk.InputError, match=r"saved facts and landmarks are damaged|nested at most") as caught:
            tk.load(place % json.dumps(data), name="mine")
        assert (caught.value.file, caught.value.line) == ("mine", 2 if place.startswith("\n") else None)


def random_facts(rng):
    return {name: rng.choice(FACTS[name]) for name in rng.sample(sorted(FACTS), rng.randint(1, 3))}


def changed_at_random(program, rng):
    """An edit that is refused is left out."""

    def op():
        return rng.choice(program.ops)

    def landmark(name):
        return program.with_landmark(name, rng.choice(LANDMARKS[name]))

    changes = [lambda: program.without(op()), lambda: program.with_control_edge(op(), op())]
    if program.dialect == "hlo":
        changes += [
            lambda: program.with_facts(op(), must_execute=rng.random() < 0.8),
            lambda: program.with_op("copy", op(), name=f"new{step}"),
            lambda: program.with_token(op(), None),
            lambda: landmark("tokens"),
        ]
    else:
        program = program.with_resource_kind("Log", lone=rng.random() < 0.5).with_op_type("Beep", **random_facts(rng))
        changes += [
            lambda: program.with_facts(op(), **random_facts(rng)),
            lambda: program.with_facts(op().type, **random_facts(rng)),
            lambda: program.with_op("Beep", name=f"new{step}", near=op(), types=rng.choice(([], ["resource"]))),
            lambda: program.with_attr(op(), device="/device:TPU:0"),
            lambda: program.with_fetch(op(), rng.random() < 0.5),
            lambda: landmark(rng.choice(("effects", "consts", "bridge"))),
        ]
    for step in range(12):  # noqa: B007
        with suppress(tk.InputError):
            program = rng.choice(changes)() if program.ops else program
    return program


def answers(program):
    found = {"facts": {op.name: op.facts for op in program.ops}}
    for analysis in HLO_ANALYSES if program.dialect == "hlo" else TF_ANALYSES:
        try:
            rows = [{key: item for key, item in row.items() if key != "line"} for row in analysis(program).rows()]
            found[analysis.__name__] = sorted(rows, key=str)
        except tk.InputError:
            found[analysis.__name__] = "refused"
    return found


def renamed(program, like):
    """An op with no name of its own is numbered afresh in each file, so give each the name of its counterpart."""
    for ours, theirs in zip(program.module.walk(), like.module.walk(), strict=True):
        program.structure.lineage.rename(ours.identity, theirs.name)
    return program


def random_graph(seed):
    make = (generate.consts_program, generate.flow_program, generate.bridge_program)[seed % 3]
    graph = make(random.Random(f"tests/{seed}"))
    library = ("library", 2, [("function", 1, function) for function in graph.library])
    return tk.load(generate.binary([*(("node", 1, node) for node in graph.nodes), library]))


MAKERS = {"mlir": lambda seed: tk.load(random_text(seed)), "graph": random_graph, "hlo": random_module}


@pytest.mark.filterwarnings("ignore:.*does not know the ops")
@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("kind", MAKERS)
def test_every_analysis_gives_the_same_answer_after_save_and_load(kind, seed, tmp_path):
    program = changed_at_random(MAKERS[kind](seed), random.Random(seed))
    back = renamed(reloaded(program, tmp_path / "saved.txt"), program)
    assert answers(back) == answers(program)


@pytest.mark.parametrize("seed", range(20))
def test_every_analysis_gives_the_same_answer_after_a_graphdef(seed, tmp_path):
    program = changed_at_random(random_graph(seed), random.Random(seed))
    try:
        back = reloaded(program, tmp_path / ("saved.pb", "saved.pbtxt")[seed % 2])
    except tk.InputError as error:
        assert "cannot hold the facts of NextIteration" in error.message
    else:
        assert answers(back) == answers(program)


def test_a_graphdef_keeps_the_signature_that_was_chosen():
    model = tk.example("windows.saved_model", signature="cut")
    back = tk.load(tk.to_graphdef(model).to_bytes())
    assert "(signature cut)" in repr(tk.consts(back))
    assert tk.diagnose(back).verdict == tk.diagnose(model).verdict


def test_a_graphdef_keeps_what_a_graph_with_no_results_must_run():
    g = tk.Builder()
    g.Neg(g.arg("x"), name="idle")
    program = g.build(g.AssignVariableOp(g.variable("v"), 1.0, name="write"))
    assert [op.name for op in tk.prune(tk.load(tk.to_graphdef(program).to_bytes())).pruned] == ["idle"]
