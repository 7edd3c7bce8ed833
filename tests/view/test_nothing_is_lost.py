"""A failure or an interrupt leaves files and workbenches as they were."""

from pathlib import Path

import pytest

import tfcompkit as tk
from tests.programs import swap, training_step
from tfcompkit.cli import main
from tfcompkit.course.lab import copy_notebooks


def ask(bench, name, *arguments):
    replies = []
    bench.send = replies.append
    try:
        bench._receive({"id": 1, "name": name, "arguments": arguments})
    except ZeroDivisionError:
        assert replies
    return replies[0]


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


@pytest.mark.parametrize("error", [KeyboardInterrupt(), ZeroDivisionError(), tk.InputError("no")])
@pytest.mark.parametrize("where", ["view.editing.Edit.apply", "view.svg.drawing"])
def test_a_workbench_stays_on_its_last_good_program(error, where, monkeypatch):
    bench = tk.explore(training_step(), select="write")
    ask(bench, "control", "must_execute", True)
    ask(bench, "control", "must_execute", False)
    ask(bench, "undo")
    program, page, code = bench.program, bench._page, bench.code
    with monkeypatch.context() as patch:
        patch.setattr(f"tfcompkit.{where}", raising(error))
        assert ask(bench, "add", "NoOp")["error"]["message"]
    assert (bench.program is program, bench._page, bench.code) == (True, page, code)
    assert "error" not in ask(bench, "redo")
    assert not bench.program["write"].facts.must_execute


def test_two_workbenches_on_one_program_share_nothing():
    program = training_step()
    text, (first, second) = tk.to_mlir(program), (tk.explore(program, select="write") for _ in range(2))
    page = second._exploration.model()
    for action in (("control", "must_execute", True), ("add", "NoOp"), ("landmark", "effects", "before")):
        assert "error" not in ask(first, *action)
    for action in (("show", "consts", True), ("set_view", "passes"), ("staged", "session", True)):
        assert "error" not in ask(first, *action)
    assert (second._exploration.model(), second.program is program, tk.to_mlir(program)) == (page, True, text)
    assert "error" not in ask(second, "add", "NoOp")
    assert [op.name for op in second.program.ops] == [op.name for op in first.program.ops]


def test_two_workbenches_on_one_run_share_nothing():
    first, second = map(tk.explore, [tk.run(swap())] * 2)
    assert "error" not in ask(first, "play", "capacity", 1)
    assert (first.run.verdict != "deadlocks", second.run.verdict) == (True, "deadlocks")


def half_written(error):
    def write(path, data):
        with path.open("wb") as file:
            file.write(data[:10])
        raise error

    return write


WRITERS = {
    "a.mlir": lambda path: tk.save(training_step(), path),
    "a.pb": lambda path: tk.to_graphdef(training_step()).save(path),
    "a.svg": lambda path: tk.draw(training_step()).save(path),
    "a.html": lambda path: tk.explore(training_step()).save(path),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("error", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_file_is_written_whole_or_not_at_all(name, error, tmp_path, monkeypatch):
    (file := tmp_path / name).write_text("mine")
    monkeypatch.setattr(Path, "write_bytes", half_written(error))
    with pytest.raises((tk.InputError, KeyboardInterrupt)):
        WRITERS[name](file)
    assert ([*tmp_path.iterdir()], file.read_text()) == ([file], "mine")


def test_a_replaced_file_stays_private(tmp_path):
    (file := tmp_path / "a.mlir").touch(0o600)
    mode = file.stat().st_mode
    tk.save(training_step(), file)
    assert file.stat().st_mode == mode


def test_lab_leaves_no_half_notebook_that_it_would_then_take_for_the_users(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", half_written(KeyboardInterrupt()))
        assert main(["lab", "--copy-only", str(tmp_path)]) == 130
    assert copy_notebooks(tmp_path) == []


def test_a_saved_model_is_not_replaced_by_what_is_made_from_it(tmp_path):
    tk.to_graphdef(training_step()).save(file := tmp_path / "saved_model.pb")
    assert main(["convert", str(tmp_path), "-o", str(file), "--force"]) == 2
