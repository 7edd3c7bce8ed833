"""The January 2021 change, cell by cell, and the registries."""

import pytest

import tfcompkit as tk
from tests.programs import GRAPHS, branching
from tfcompkit.formats.graphdef.importer import Importer

WHEN, SETS, ON = ("before", "after", "today"), (None, ["CPU"], ["CPU", "TPU"]), {"enable_mlir_bridge": True}


def graph(name="plain"):
    return tk.read_graphdef(GRAPHS / f"rules/bridge_{name}.pbtxt")


def letters(name, when, given="plain", **config):
    results = [tk.bridge(graph(given), s, session=name == "v1_compat", landmark=when, **config) for s in SETS]
    return "".join(result.states.get(name, "-")[0].upper() for result in results)


def registry(function, **options):
    passes = tk.PassRegistry()
    passes.register(**{"priority": 5} | options)(function)
    return passes


def idle(program):
    return program


def broken(program):
    raise RuntimeError("out of order")


@pytest.mark.parametrize(
    ("name", "given", "config", "expected"),
    [
        ("bridge", "plain", ON, "EEE EDE DDE"),
        ("bridge", "replicate_in_callee", ON, "EEE EDE DEE"),
        ("bridge", "ps_compiled", ON, "EEE EDE DEE"),
        ("v1_compat", "plain", ON, "EEE EDE DDD"),
        ("v1_compat", "replicate_in_main", ON, "EEE EDE EEE"),
        ("v1_compat", "ps_compiled", ON, "EEE EDE DDD"),
        ("bridge", "replicate_in_main", {"graph_analysis": True}, "EEE EDE DFF"),
        ("v1_compat", "replicate_in_main", {"graph_analysis": True}, "DDD DDD FFF"),
        ("bridge", "plain", {"graph_analysis": True, "mlir_bridge_rollout": False}, "DDD DDD DDD"),
        ("bridge", "replicate_in_main", {}, "DDD DDD DDD"),
        ("graph_optimization", "plain", {"enable_mlir_graph_optimization": True}, "EEE EEE EEE"),
        ("graph_optimization", "plain", ON, "DDD DDD DDD"),
        ("tfr", "plain", {"tfr_library": True}, "EEE EEE ---"),
        ("tfr", "plain", {}, "DDD DDD ---"),
    ],
)
def test_states(name, given, config, expected):
    assert " ".join(letters(name, when, given, **config) for when in WHEN) == expected


@pytest.mark.parametrize(
    ("when", "devices", "state"),
    [("before", None, "enabled"), ("after", ["CPU"], "enabled"), ("today", ["CPU"], "fallback")],
)
def test_what_a_pass_is_told_and_may_answer(when, devices, state):
    told = []
    passes = registry(idle, state=lambda devices, config, graph: told.append((devices, config.flag)) or "fallback")
    assert tk.bridge(graph(), passes=passes, landmark=when, flag=False).states["idle"] == state
    assert told == [(devices, False)]


def test_a_cpu_only_graph_is_mangled_before_the_change_and_untouched_after():
    before, after, today = (tk.bridge(branching(), ["CPU"], landmark=when, **ON) for when in WHEN)
    assert before.trip.lost == ["negated", "switch"]
    assert {step.name: step.status for step in before.steps}["bridge"] == "unchanged"
    assert (after.graph, today.graph) == (after.original, today.original)
    assert tk.bridge(branching().with_landmark("bridge", "before"), **ON).takes_trip


@pytest.mark.parametrize("when", WHEN)
def test_with_a_tpu_even_a_plain_graph_takes_the_trip(when):
    result = tk.bridge(branching(), ["/job:worker/device:TPU:0"], landmark=when, **ON)
    assert result.trip.new == ["y_if"]
    assert result.gauges == {"enable_mlir_bridge_gauge_v2": True, "enable_mlir_bridge_gauge_v1": None}


@pytest.mark.parametrize("when", WHEN)
def test_nothing_is_imported_if_every_pass_is_disabled(when, monkeypatch):
    monkeypatch.delattr(Importer, "program")
    given = graph()
    assert tk.bridge(given, ["TPU"], landmark=when).graph is given
    with pytest.raises(AttributeError):
        tk.bridge(given, landmark=when, enable_mlir_graph_optimization=True).graph  # noqa: B018


def test_gauges():
    assert tk.bridge(graph(), landmark="after", tfr_library=True).gauges["enable_mlir_bridge_gauge_v2"] is False
    session = tk.bridge(graph("replicate_in_main"), session=True, **ON)
    assert session.gauges == {"enable_mlir_bridge_gauge_v2": None, "enable_mlir_bridge_gauge_v1": True}


def test_the_bridge_runs_our_passes():
    g = tk.Builder()
    x = g.arg("x", device="/device:TPU:0")
    g.Neg(x, name="unused")
    result = tk.bridge(g.build(g.Identity(x, name="copy")), "TPU", **ON)
    assert result.trip.lost == ["unused"]
    assert {node.name: node.device for node in result.graph.main.nodes}["copy"] == "/device:TPU:0"


def test_failures():
    with pytest.raises(RuntimeError, match="out of order"):
        tk.bridge(branching(), passes=registry(broken)).graph  # noqa: B018
    alone = tk.bridge(branching(), passes=(passes := registry(broken, state="fallback")))
    assert alone.graph is alone.original
    assert [step.status for step in alone.steps] == ["changed", "skipped", "failed", "skipped", "skipped"]
    passes.register(priority=6)(idle)
    assert tk.bridge(branching(), passes=passes).trip.new == ["y_if"]


def test_a_graph_that_cannot_be_imported_is_an_error_only_for_an_enabled_pass():
    given = tk.read_graphdef(GRAPHS / "random/flow_1_013.pbtxt")
    assert tk.bridge(given, "TPU", graph_analysis=True).graph is given
    with pytest.raises(tk.InputError, match="b160_Merge"):
        tk.bridge(given, "TPU", **ON).graph  # noqa: B018


def test_a_sessions_graph_is_exported_only_if_a_pass_changed_it():
    passes = registry(idle, session=True)
    assert not tk.bridge(branching(), passes=passes).takes_trip
    result = tk.bridge(branching(), session=True, passes=passes)
    assert result.takes_trip
    assert result.graph is result.original


def test_priorities():
    passes = registry(idle, priority=11)
    passes.register(priority=-5, state=False)(broken)
    assert list(tk.bridge(graph(), passes=passes).states) == ["broken", "graph_optimization", "bridge", "idle"]
    assert list(tk.bridge(graph()).states) == ["graph_optimization", "bridge"]
    with pytest.raises(tk.InputError, match="bridge has the priority 10"):
        registry(idle, priority=10)


def test_each_flip_flips():
    result = tk.bridge(graph(), ["CPU"], **ON)
    assert result.why().flips == [
        "add a TPU",
        "set enable_mlir_graph_optimization=True",
        "use TensorFlow as it was before January 2021",
    ]
    assert "there is no TPU" in result.why("bridge").summary


def test_gradients_and_other_implementations_are_in_reach():
    marked = 'node_def { name: "n" op: "NoOp" attr { key: "_tpu_replicate" value { s: "c" } } }'
    interface = 'attr { key: "api_implements" value { s: "lstm" } }'

    def state(extra="", shared=""):
        bodies = {"f": "", "g": marked}.items()
        functions = "".join(f'function {{ signature {{ name: "{name}" }} {body} {shared} }}' for name, body in bodies)
        text = f'node {{ name: "call" op: "f" }} library {{ {functions} {extra} }}'
        return [tk.bridge(given, **ON).states["bridge"][0] for given in (text, tk.load(text))]

    assert state() == ["d", "d"]
    assert state('gradient { function_name: "f" gradient_func: "g" }') == state(shared=interface) == ["e", "e"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"devices": [3]}, "not a device"),
        ({"enable": True}, "a setting"),
        ({"flag": "on"}, "value of flag"),
        ({"landmark": "old"}, "landmark"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(tk.InputError, match=message):
        tk.bridge(graph(), **options)


def test_a_graph_that_comes_back_untouched_is_no_change_in_a_pipeline():
    steps = tk.pipeline(tk.example("prints_and_random.graph"), tk.bridge, tk.functionalize).steps
    assert [step.status for step in steps] == ["unchanged", "unchanged"]


@pytest.mark.parametrize("state", ["enabled", "fallback"])
def test_the_summary_tells_of_a_pass_of_the_users_that_fails(state):
    passes = tk.PassRegistry()
    passes.register(priority=5, state=state)(lambda program: 1 / 0)
    assert "failed. division by zero" in repr(tk.bridge(tk.example("prints_and_random.graph"), passes=passes))


def test_a_trip_names_the_pass_that_changed_only_a_device():
    g = tk.Builder()
    program = g.build(g.Identity(g.arg("x", device="/device:TPU:0")))
    assert "bridge: devices: changed" in repr(tk.bridge(program, ["TPU"], enable_mlir_bridge=True).trip)


def test_a_mistyped_device_is_refused():
    with pytest.raises(tk.InputError, match="'TUP' is not a device type"):
        tk.bridge(tk.example("prints_and_random.graph"), ["TUP"])
