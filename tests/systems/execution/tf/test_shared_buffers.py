"""A reference variable's `read` shares its buffer, so the read happens where the elements are looked at."""

import gzip
import json
import random

import pytest

import tfcompkit as tk
from tests.programs import GRAPHS
from tests.systems.execution.brute_force import enumerated, searched
from tfcompkit import cli
from tfcompkit.systems.execution.plans.sharing import are_apart

RECORDED = json.loads(gzip.decompress((GRAPHS / "answers/sharing.json.gz").read_bytes()))
TWO_BUMPS = GRAPHS / "reported/two_bumps_one_look.pbtxt"
FLOAT = "value { type: DT_FLOAT }"


def node(name, op, *inputs, device="", more=""):
    key = "dtype" if op in ("Const", "VariableV2") else "T"
    attributes = f'attr {{ key: "{key}" {FLOAT} }} {more}'
    return f'node {{ name: "{name}" op: "{op}" input: {list(inputs)} device: "{device}" {attributes} }}\n'


def variable(name="v", device=""):
    scalar = 'attr { key: "shape" value { shape {} } }'
    return node(name, "VariableV2", device=device, more=scalar) + node(f"{name}_read", "Identity", name, device=device)


def constant(name, value):
    return node(
        name, "Const", more=f'attr {{ key: "value" value {{ tensor {{ dtype: DT_FLOAT float_val: {value} }} }} }}'
    )


def results(program, fetches, **options):
    found = tk.search(program, fetches=fetches, **options)
    assert found.complete
    return sorted({float(run.results[0]) for run in found.outcomes})


def pairs(races):
    return sorted(sorted([race.first.name, race.second.name]) for race in races)


def test_two_bumps_and_one_look():
    program = tk.load(TWO_BUMPS)
    assert results(program, ["out"], variables=0) == [30, 330]
    found = tk.races(program, ["out"])
    assert (pairs(found.races), found.doubtful) == ([["large", "look"], ["large", "small"]], [])
    assert "only takes the variable's buffer" in found.why("n/read", "small").summary


@pytest.mark.parametrize("name", RECORDED)
def test_against_tensorflow(name):
    case = RECORDED[name]
    found = tk.search(tk.load(case["graph"]), fetches=["look", "made"], variables={"v": case["v"]})
    assert [[result.tolist() for result in run.results] for run in found.outcomes] == [case["results"]]


@pytest.mark.parametrize("name", RECORDED)
def test_races_agree_with_the_search_once_the_look_is_set_free(name):
    program = tk.load(RECORDED[name]["graph"])
    write = program["look"].control_inputs[0]
    freed, fetches = program.without_control_edge(write, "look"), ["look", f"^{write}"]
    found = tk.races(freed, fetches)
    varies = tk.search(freed, fetches=fetches, variables={"v": RECORDED[name]["v"]}).order_matters
    assert bool(found.rows()) >= varies
    assert bool(found.races) <= varies or name == "assign_resized"  # only a run tells that the size changes


@pytest.mark.parametrize(("device", "outcomes"), [("/cpu:1", [-11]), ("/gpu:0", [-11, -1]), ("/job:b", [-11, -1])])
def test_another_memory_gets_a_copy_that_may_be_made_early(device, outcomes):
    text = variable(device="/job:a/cpu:0") + constant("ten", 10) + node("bump", "AssignAdd", "v", "ten", "^v_read")
    program = tk.load(text + node("look", "Neg", "v_read", "^bump", device=device))
    assert results(program, ["look"], variables=1) == outcomes
    assert pairs(tk.races(program, ["look"]).races) == [["bump", "look"]] * (len(outcomes) - 1)


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ("/device:CPU:0", "/cpu:1", False),
        ("/job:a/replica:0/task:0/device:GPU:0", "/gpu:0", False),
        ("", "/gpu:0", False),
        ("/gpu:0", "/device:GPU:1", True),
        ("/job:a/task:0", "/job:a/task:1/cpu:0", True),
        ("CPU:0", "/device:TPU:0", True),
    ],
)
def test_which_devices_share_memory(one, other, expected):
    assert are_apart(one, other) == expected


def test_a_read_before_the_first_assign_fails():
    text = variable() + constant("ten", 10) + node("set", "Assign", "v", "ten") + node("look", "Neg", "v_read", "^set")
    assert [run.verdict for run in tk.search(tk.load(text), fetches=["look"]).outcomes] == ["fails", "runs"]
    assert results(tk.load(text), ["look"], variables=1) == [-10]


def test_a_variable_can_be_added_to_itself():
    assert results(tk.load(variable() + node("double", "AssignAdd", "v", "v")), ["double"], variables=3) == [6]


def test_what_an_unknown_op_wrote_to_a_reference_is_not_known():
    text = variable() + constant("one", 1) + node("step", "ApplyProximalGradientDescent", "v", *["one"] * 4)
    program = tk.load(text + node("look", "Neg", "v_read", "^step"))
    assert repr(tk.run(program, fetches=["look"], variables=1, compute="control").results) == "[?]"


def random_graph(rng, devices=("",)):
    text, values, names = variable(device=devices[0]) + constant("c", 2), ["v_read", "v_read", "v", "c"], []
    for n in range(5):
        after = [f"^{name}" for name in names if rng.random() < 0.3]
        op = rng.choice(["AssignAdd", "Assign", "Identity", "Snapshot", "Mul", "AddV2"])
        inputs = ["v", rng.choice(values)] if "Assign" in op else rng.choices(values, k=1 + (op in ("Mul", "AddV2")))
        text += node(f"n{n}", op, *inputs, *after, device="" if "Assign" in op else rng.choice(devices))
        values.append(f"n{n}")
        names.append(f"n{n}")
    return text, names


@pytest.mark.parametrize("seed", range(40))
def test_against_every_state(seed):
    text, fetches = random_graph(random.Random(seed), ("/cpu:0", "/gpu:0")[: 1 + seed % 2])
    program = tk.load(text)
    outcomes = searched(program, fetches=fetches, variables=3)
    assert outcomes == enumerated(program, remember=True, fetches=fetches, variables=3)
    assert {verdict for verdict, _ in outcomes} == {"runs"}
    assert len(outcomes) == 1 or tk.races(program, fetches).races


def bumps_in_a_loop(is_carried, parallel=10):
    """Each trip reads a variable and then writes it. Unless the write is carried on, the next trip need not wait."""
    frame = 'attr { key: "frame_name" value { s: "f" } }'
    frame += f'attr {{ key: "parallel_iterations" value {{ i: {parallel} }} }}'
    fixed = frame + ' attr { key: "is_constant" value { b: true } }'
    text = variable() + constant("one", 1) + constant("three", 3) + node("n", "Enter", "one", more=frame)
    text += node("v_in", "RefEnter", "v", more=fixed) + node("step", "Enter", "one", more=fixed)
    text += node("end", "Enter", "three", more=fixed)
    text += node("count", "Merge", "n", "next", more='attr { key: "N" value { i: 2 } }')
    text += node("less", "Less", "count", "end") + 'node { name: "go" op: "LoopCond" input: "less" }\n'
    text += node("switch", "Switch", "count", "go") + node("exit", "Exit", "switch")
    text += node("more", "AddV2", "switch:1", "step") + node("sum", "AddV2", "v_in", "switch:1")
    text += node("set", "Assign", "v_in", "sum") + node("next", "NextIteration", "more", *["^set"] * is_carried)
    text += node("last", "Merge", "n", "kept", more='attr { key: "N" value { i: 2 } }')
    text += node("other", "Switch", "last", "go") + node("done", "Exit", "other") + node("kept", "NextIteration", "set")
    return tk.load(text)


def test_trips_that_overlap_may_race(tmp_path):
    fetches = ["exit", "^done"]
    for ordered in (bumps_in_a_loop(is_carried=True), bumps_in_a_loop(is_carried=False, parallel=1)):
        assert tk.races(ordered, fetches).rows() == []
        assert [run.state for run in tk.search(ordered, fetches=fetches, variables=0).outcomes] == [{"v": 3}]
    loose = bumps_in_a_loop(is_carried=False)
    assert tk.search(loose, fetches=fetches, variables=0).order_matters
    assert pairs(tk.races(loose, fetches).doubtful) == [["set", "set"], ["set", "sum"]]
    tk.save(loose, path := tmp_path / "loose.mlir")
    assert cli.main(["races", str(path), "--fetch", "done"]) == 2
