import json
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

import tfcompkit as tk
from tests.programs import CORPUS, GRAPHS, MODULES, exchange, plain_text, stale_read, swap, training_step
from tfcompkit.cli import main
from tfcompkit.course.lab import copy_notebooks
from tfcompkit.systems import analyses


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    tk.save(training_step(), "step.mlir")

    def run(*arguments):
        status = main([*map(str, arguments)])
        return status, *capsys.readouterr()

    return run


def test_effects(run):
    status, out, _ = run("effects", "step.mlir")
    assert (status, out.splitlines()[:2]) == (
        0,
        ["2 effect edges", "  first -> second: write after write on TPUEmbedding (device ordinal 0)"],
    )
    assert len(json.loads(run("effects", "step.mlir", "--json", "--landmark", "before")[1])["edges"]) == 1
    answer = json.loads(run("effects", "step.mlir", "--why", "write", "--why", "read", "--json")[1])
    assert (answer["ordered"], answer["why"][0]["resource"]) == (True, "variable v")


def test_warnings_go_to_standard_error(run):
    status, out, err = run("effects", CORPUS / "quirks/own_predecessor.mlir")
    assert (status, "warning" in out, "own predecessor" in err) == (0, False, True)


def test_consts(run):
    status, out, _ = run("consts", GRAPHS / "two_calls", "--signature", "resize")
    assert (status, "size must be constant" in out, "no fault found" in out) == (0, True, True)
    assert "need not be constant" in run("consts", GRAPHS / "two_calls", "--why", "images")[1]
    assert json.loads(run("consts", GRAPHS / "two_calls", "--json", "--landmark", "before")[1])["arguments"] == []
    status, out, _ = run("consts", "example:range_of_counter.graphdef", "--json")
    assert (status, json.loads(out)["faults"][0]["node"]) == (1, "while/range")
    assert "will miss that" in run("consts", GRAPHS / "rules/cache_forgets.pbtxt")[2]


def test_an_argument_can_be_asked_about(run):
    out = run("effects", "example:mlp_adam.flat", "--why", "arg5")[1]
    assert out.startswith("arg5 is accessed by ReadVariableOp_12 and AssignSubVariableOp_1.")


def test_prune(run):
    assert run("prune", "step.mlir", "-o", "less.mlir")[1].startswith("2 of 8 ops pruned")
    assert len(tk.load("less.mlir").ops) == 6
    assert run("prune", "step.mlir", "--preserve", "AssignVariableOp")[1].startswith("0 of 8")
    assert "it has MustExecute" in run("prune", "step.mlir", "--why", "load")[1]


@pytest.mark.parametrize("options", [[], ["--lanes", "--dark"], ["--why", "read"], ["--why", "read", "--why", "write"]])
def test_draw(run, options):
    assert run("draw", "step.mlir", "-o", "out.svg", *options)[0] == 0
    assert "write" in [text.text for text in ElementTree.parse("out.svg").iterfind(".//{*}text")]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["effects", "absent.mlir"], "absent.mlir: cannot read"),
        (["effects", CORPUS / "invalid/unclosed_string.mlir"], "unclosed_string.mlir:2:"),
        (["effects", CORPUS / "syntax/empty.mlir"], "Is it empty?"),
        (["prune", "step.mlir", "--why", "wrte"], "Did you mean write"),
        (["effects", "example:mlp_adm.flat"], "Did you mean mlp_adam.flat"),
        (["draw", "step.mlir", "-o", "no/folder.svg"], "cannot write"),
        (["prune", "step.mlir", "-o", "step.mlir", "--force"], "this is the input file"),
        (["draw", "step.mlir", "-o", "out.png"], "written as SVG"),
        (["lab", "step.mlir"], "it is a file"),
    ],
)
def test_what_cannot_be_used_exits_with_2(run, arguments, cause):
    status, out, err = run(*arguments)
    assert (status, out) == (2, "")
    assert cause in err


def test_a_file_is_replaced_only_with_force(run, tmp_path):
    (tmp_path / "out.svg").write_text("mine")
    assert run("draw", "step.mlir", "-o", "out.svg")[0] == 2
    assert (tmp_path / "out.svg").read_text() == "mine"
    assert run("draw", "step.mlir", "-o", "out.svg", "--force")[0] == 0


def test_standard_input_and_escape_codes():
    text = b'func.func @f() { "tf.NoOp"() : () -> () loc("\\1B[31m\\C3\\A9\\FF")  return }'
    command, environment = [sys.executable, "-m", "tfcompkit", "prune", "-"], os.environ | {"PYTHONIOENCODING": "ascii"}
    out = subprocess.run(command, input=text, capture_output=True, check=True, env=environment).stdout
    assert out.startswith(b"1 of 1 op pruned")
    assert b"\x1b" not in out


def test_lab_never_overwrites_a_changed_notebook(tmp_path):
    assert copy_notebooks(tmp_path) == []
    tour, building, *_ = sorted(tmp_path.iterdir())
    tour.write_text("my work")
    building.unlink()
    assert copy_notebooks(tmp_path) == [tour]
    assert (tour.read_text(), building.exists()) == ("my work", True)


def test_verify_lists_faults_and_exits_with_1(run):
    status, out, _ = run("verify", MODULES / "rules/token_added.hlo")
    assert (status, out.splitlines()[0]) == (1, "Verification: invalid, with 1 fault")
    lone = MODULES / "rules/order_lone_send.hlo"
    assert run("verify", lone)[0] == 0
    status, out, _ = run("verify", lone, "--order", "--json")
    assert (status, json.loads(out)["findings"][0]["kind"]) == (1, "order")


def test_dataflow_under_each_landmark(run):
    Path("old.hlo").write_text(plain_text(exchange("before")))
    assert run("dataflow", "old.hlo")[0] == 2
    assert json.loads(run("dataflow", "old.hlo", "--landmark", "before", "--json")[1])["count"] == 10
    tk.save(exchange(), "new.hlo")
    assert json.loads(run("dataflow", "new.hlo", "--landmark", "before", "--json")[1])["count"] == 10
    assert "back_start{0}" in run("dataflow", "new.hlo", "--buffers", "--why", "back_done{0}")[1]


def test_the_other_commands_take_hlo_or_say_why_not(run):
    tk.save(exchange().with_op("negate", "x", name="dead").with_token("back_start", "out"), "m.hlo")
    assert "dead" in run("prune", "m.hlo", "-o", "live.hlo")[1]
    assert "dead" not in tk.load("live.hlo")
    assert "out -> back_start" in run("effects", "m.hlo")[1]
    assert "link token" in run("draw", "m.hlo", "-o", "-")[1]
    assert "this is HLO" in run("consts", "m.hlo")[2]
    assert "expected HLO" in run("verify", "step.mlir")[2]


def test_run_gives_the_verdict_as_its_status(run):
    tk.save(swap(), "swap.hlo")
    status, out, _ = run("run", "swap.hlo")
    assert (status, "Remedy, checked by running it" in out) == (1, True)
    status, out, _ = run("run", "swap.hlo", "--capacity", "1", "--json")
    assert (status, json.loads(out)["results"]) == (0, [1, 0])
    status, out, _ = run("run", "swap.hlo", "--all", "--json")
    assert (status, [found["verdict"] for found in json.loads(out)["outcomes"]]) == (
        1,
        ["deadlocks", "deadlocks", "runs"],
    )
    assert run("run", "swap.hlo", "--max-steps", "3")[0] == 2


def test_run_takes_inputs_peers_and_stand_ins(run):
    early = MODULES / "reports/one_device_leaves_early_fixed"
    assert run("run", f"{early}.hlo", "--inputs", f"{early}.json")[0] == 0
    assert "--peer FILE" in run("run", "example:tf_send_recv.hlo")[1]
    assert (
        "device 0: [6, 6, 6]"
        in run("run", "example:tf_send_recv.hlo", "--host", "2", "--host", "1=5", "--inputs", "[1]")[1]
    )
    b = tk.HloBuilder()
    tk.save(b.build(b.send(b.recv("f32[3]", channel=2), channel=1)), "echo.hlo")
    assert "on 2 devices" in run("run", "example:tf_send_recv.hlo", "--peer", "echo.hlo")[1]
    assert "--inputs:1:3: expected JSON" in run("run", "echo.hlo", "--inputs", "[1")[2]


def test_races(run):
    tk.save(stale_read(), "stale.mlir")
    status, out, _ = run("races", "stale.mlir")
    assert (status, out.splitlines()[1]) == (1, "  update and seen: write and read on v")
    assert run("races", "example:mlp_adam.graph")[0] == 0
    assert run("run", "stale.mlir", "--all", "--variables", "1")[0] == 1


def test_devices(run):
    tk.save(tk.puzzle("one nudge").program.with_device("new_b", "/device:TPU:1"), "loop.mlir")
    status, out, _ = run("devices", "loop.mlir", "-o", "placed.mlir")
    heading = "Devices: the pass gave 13 ops a TPU, in 3 sweeps; 1 had a device already; 2 left with none"
    assert (status, out.splitlines()[0]) == (0, heading)
    assert tk.load("placed.mlir")["exit_a"].attrs["device"] == "/device:TPU:1"
    assert json.loads(run("devices", "loop.mlir", "--json")[1])["results"] == {"@step": ["/device:TPU:1"] * 2}
    assert "it is a Less" in run("devices", "loop.mlir", "--why", "less")[1]


def test_bridge(run):
    file = GRAPHS / "rules/run_update_shared_by_two_merges.pbtxt"
    status, out, _ = run("bridge", file, "--enable")
    assert (status, out.splitlines()[0]) == (0, "The graph is left untouched: every pass is disabled.")
    assert "add --optimize" in out
    status, out, _ = run("bridge", file, "--enable", "--devices", "CPU,TPU", "-o", "after.pb")
    assert (status, "--as-tensorflow" in out, os.path.exists("after.pb")) == (1, True, False)
    status, out, err = run("bridge", file, "--enable", "--devices", "CPU,TPU", "-o", "after.pb", "--as-tensorflow")
    assert "more than once" in err
    assert tk.load("after.pb").find("If")
    assert run("bridge", GRAPHS / "random/flow_1_013.pbtxt", "--optimize", "-o", "never.pb")[0] == 1
    assert not os.path.exists("never.pb")
    assert json.loads(run("bridge", "step.mlir", "--enable", "--landmark", "before", "--json")[1])["takes_trip"]


def test_convert(run):
    assert run("convert", "step.mlir", "-o", "step.pbtxt")[0] == run("convert", "step.pbtxt", "-o", "back.mlir")[0] == 0
    assert sorted(op.name for op in tk.load("back.mlir").ops) == sorted(op.name for op in training_step().ops)
    assert run("convert", "step.mlir", "-o", "back.mlir")[0] == 2
    assert (
        '"tf.While"' in run("convert", "example:v1_control_flow.graph", "--functionalize", "--to", "mlir", "-o", "-")[1]
    )


def test_fetches_of_mlir_and_an_example_as_a_peer(run):
    assert run("races", "example:v1_training.graph", "--fetch", "ApplyMomentum")[:2] == (0, "Races: 0 pairs\n")
    assert "on 2 devices" in run("run", "example:tf_send_recv.hlo", "--peer", "example:tf_send_recv.hlo")[1]


def test_report(run):
    assert run("report", "step.mlir")[0] == 0
    status, out, _ = run("report", "example:mask_random_lengths.graphdef", "--json")
    assert (status, [row["analysis"] for row in json.loads(out)["analyses"] if row["status"] == "fault"]) == (
        1,
        ["diagnose"],
    )


def test_a_report_has_each_analysis_once_and_names_the_op_of_a_warning(run):
    rows = json.loads(run("report", "example:tf_send_recv.hlo", "--json")[1])["analyses"]
    assert [row["analysis"] for row in rows] == ["verify", "ordering", "dataflow", "prune", "run"]
    assert rows[0]["findings"][0].startswith("XlaSend.4 (line 10): this send")


@pytest.mark.parametrize("dialect", ["tf", "hlo"])
def test_every_analysis_has_a_command(run, dialect):
    file = "example:jax_psend_precv.hlo" if dialect == "hlo" else "step.mlir"
    for name in analyses(dialect):
        assert run(name, file)[1].strip(), name
        assert json.loads(run(name, file, "--json")[1]), name


def test_draw_writes_a_page_and_lab_can_just_copy(run, tmp_path):
    assert run("draw", "example:tf_send_recv.hlo", "-o", "page.html")[0] == 0
    assert '<div class="tfk-saved">' in (tmp_path / "page.html").read_text(encoding="utf-8")
    assert run("lab", "--copy-only", "course")[0] == 0
    lessons = [path.name for path in (Path(__file__).parents[1] / "notebooks").glob("*.ipynb")]
    assert sorted(os.listdir("course")) == sorted(lessons) != []
