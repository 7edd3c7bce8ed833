"""Several modules in a file, a log or a folder."""

import json

import pytest

import tfcompkit as tk
from tests.programs import exchange, training_step
from tfcompkit.cli import main

PASS_LOG = """\
// -----// IR Dump Before Inliner (inline) ('builtin.module' operation) //----- //
module {
  func.func @main() {
    "tf.NoOp"() : () -> ()
    func.call @say() : () -> ()
    func.call @say() : () -> ()
    return
  }
  func.func private @say() {
    "tf.Hello"() : () -> ()
    return
  }
}

// -----// IR Dump After Canonicalizer (canonicalize) //----- //
func.func @main() {
  func.call @say() : () -> ()
  func.call @say() : () -> ()
  return
}

*** IR Dump After CSE ***
func @say() {
  return
}

// *** IR Dump After Legalize ***
func.func @main(%x: tensor<f32>) {
  %0 = "vhlo.negate_v1"(%x) : (tensor<f32>) -> tensor<f32>
  return
}
"""


@pytest.fixture
def folder(tmp_path):
    dead = exchange().with_op("negate", "x", name="dead")
    files = {
        "before_optimizations": dead,
        "0000.simplify.after_pipeline-start.before_dce": dead,
        "0001.simplify.after_dce.before_end": exchange(),
        "cpu_after_optimizations": exchange(),
    }
    for name, program in files.items():
        tk.save(program, tmp_path / f"module_0002.jit_f.{name}.txt")
    (tmp_path / "module_0002.jit_f.cpu_after_optimizations-buffer-assignment.txt").write_text("BufferAssignment:\n")
    (tmp_path / "module_0002.jit_f.o").write_bytes(b"\x7fELF\0\1")
    tk.to_graphdef(training_step()).save(tmp_path / "step.pb")
    return tmp_path


def test_a_pass_log_is_listed_and_a_lone_function_gets_the_others():
    found = tk.modules(PASS_LOG)
    assert [name.split(",")[0][:15] for name in found.names[1:]] == ["After Canonical", "After CSE", "After Legalize"]
    assert [len(found[n].ops) for n in range(3)] == [4, 3, 2]
    assert [len(tk.effects(found[n]).edges) for n in (1, 2)] == [1, 0]
    assert found["Canon"].find("Hello")[0].line == 10


def test_load_asks_which_and_takes_a_number_or_a_name():
    with pytest.raises(tk.InputError, match=r"holds 4 modules: expected module=N(?s:.*)2  After CSE, line 23"):
        tk.load(PASS_LOG)
    assert len(tk.load(PASS_LOG, module=-2).ops) == len(tk.load(PASS_LOG, module="CSE").ops) == 2
    for module, cause in ((4, "no module 4"), ("After", "3 modules have"), ("nothing", "0 modules"), (1.0, "a number")):
        with pytest.raises(tk.InputError, match=cause):
            tk.load(PASS_LOG, module=module)


def test_a_log_may_hold_every_format():
    say = "I0000 00:00:1.5 7 {}.cc:1] {}".format
    hlo, graph = tk.to_hlo(exchange()), tk.to_graphdef(training_step()).to_text()
    log = [
        say("a", "Before flatten:\n"),
        *(say("a", line) for line in hlo.splitlines(keepends=True) * 2),
        say("b", 'Running name: "x"\nattr {\n  key: "T"\n}\n'),
        say("c", f"[run]:{graph}"),
        say("d", f"Got {tk.to_mlir(training_step())}"),
    ]
    found = tk.modules("".join(log))
    assert [len(program.ops) for program in found] == [len(exchange().ops)] * 2 + [8, 8]
    assert found.names[0] == "Before flatten, line 2"


def test_a_folder_is_listed_in_the_order_of_the_passes(folder, capsys):
    assert main(["modules", str(folder), "--json"]) == 0
    names = [
        row["name"].removeprefix("module_0002.jit_f.")[:4] for row in json.loads(capsys.readouterr().out)["modules"]
    ]
    assert names == ["befo", "0000", "0001", "cpu_", "step"]
    assert main(["prune", str(folder)]) == 2
    assert "--module N" in capsys.readouterr().err
    assert main(["prune", str(folder), "--module", "before_opt"]) == main(["prune", str(folder), "--module", "-1"]) == 0
    assert "dead" in capsys.readouterr().out


def test_a_dump_opens_in_the_passes_view_and_each_module_keeps_its_edits(folder, tmp_path_factory):
    bench = tk.explore(folder)
    state, steps = bench._exploration, bench._page["passes"]["steps"]
    assert [step["status"] for step in steps] == ["first", "same-text", "changed", "same-text", "changed"]
    state.staged("step", 2)
    assert [line for line in state.model()["passes"]["diff"] if line[0] in "+-"] == ["-  dead = f32[4] negate(x)"]
    state.rewrite(tk.to_hlo(bench.program.with_op("abs", "x", name="mine")))
    state.staged("step", 4)
    state.set_view("graph")
    assert [toggle["name"] for toggle in state.model()["analyses"] if toggle["on"]] == ["effects", "prune"]
    assert bench.code == f"edited = tk.load({str(folder)!r}, module=4)\n"
    state.staged("step", 2)
    assert "mine" in bench.program
    state.set_view("passes")
    bench.save(page := tmp_path_factory.mktemp("out") / "dump.html")
    assert page.stat().st_size


def test_a_module_that_cannot_be_read_spoils_no_other():
    state = tk.explore(PASS_LOG)._exploration
    good = state.program
    state.staged("step", 3)
    page = state.model()
    assert (state.program is good, page["passes"]["steps"][3]["status"]) == (True, "failed")
    assert "<text>:29:8: this is StableHLO" in page["panel"]["sections"][0]["summary"]


def test_a_last_dump_that_is_empty_is_not_passed_over(folder):
    with pytest.raises(tk.InputError, match="cut off"):
        tk.load(PASS_LOG + "// -----// IR Dump After Crash //----- //\n", module=-1)
    (folder / "z.txt").touch()
    assert main(["report", str(folder), "--module", "-1"]) == 2


def test_a_padded_number_is_part_of_a_name_and_the_chosen_file_is_not_replaced(folder, capsys):
    assert main(["prune", str(folder), "--module", "0000"]) == 0
    assert capsys.readouterr().err.startswith("Module 1: module_0002.jit_f.0000.")
    assert main(["convert", str(folder), "--module", "STEP", "-o", str(folder / "step.pb"), "--force"]) == 2
    assert "this is the input file" in capsys.readouterr().err
