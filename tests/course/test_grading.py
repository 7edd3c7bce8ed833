"""`tfcompkit grade`, on notebooks as students hand them in."""

import csv
import json
import shutil
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook, new_output

import tfcompkit as tk
from tests.course.test_puzzles import solution
from tfcompkit.cli import main
from tfcompkit.course.grading.referee import JudgeFailed, Referee
from tfcompkit.course.grading.table import Row, Table
from tfcompkit.view.records import fingerprint

RELEASED = Path(__file__).with_name("released_lesson.ipynb")
OWN = """import tfcompkit as tk
g = tk.Builder()
v = g.variable("v")
program = g.build(g.AssignVariableOp(v, 1.0, name="one"), g.AssignVariableOp(v, 2.0, name="two"))
def faults(answer):
    return ["2 is left." for run in tk.search(answer).outcomes if run.state["v"] != 1]
last_word = tk.Puzzle("Leave 1 in v.", program, faults)"""
LOST = 'import tfcompkit as tk\nlost = tk.puzzle("lost update")\nlost'
RIGHT = 'lost.check(lost.program.with_facts("count", must_execute=True))'
LAST_WORD = 'last_word.check(program.with_control_edge("two", "one"))'
STUBBORN = "import time\nwhile True:\n    try:\n        time.sleep(9)\n    except KeyboardInterrupt:\n        pass"


def write(path, *cells):
    path.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(new_notebook(cells=[new_code_cell(c) if isinstance(c, str) else c for c in cells]), path)
    return path


def clicked():
    """The cell of a puzzle that was solved with the mouse, as the page leaves it."""
    start = fingerprint(tk.puzzle("lost update").program)
    edit = ["with_facts", [{"key": "op:count"}], {"dict": {"must_execute": True}}]
    record = {"place": "1", "start": start, "steps": [[edit]], "at": 1, "schedule": [], "run_at": 0, "capacity": 0}
    return new_code_cell(LOST, metadata={"tfcompkit": {"1": json.dumps(record)}})


def graded(assignment, folder, *options):
    output = folder.parent / "marks.csv"
    assert main(["grade", str(assignment), str(folder), "-o", str(output), *options]) == 0
    with output.open(encoding="utf-8-sig", newline="") as file:
        return {row.pop("file"): row for row in csv.DictReader(file)}


@pytest.fixture(scope="module")
def marks(tmp_path_factory):
    top = tmp_path_factory.mktemp("course")
    folder = top / "handed in [1]"
    quiet = LOST.removesuffix("\nlost")
    (top / "our_puzzles.py").write_text(OWN)
    (top / "data.txt").write_text("")
    imported = "from our_puzzles import last_word, program\nopen('data.txt').close()"
    write(folder / "Zoë_123_file" / "right (1).ipynb.txt", quiet, RIGHT, "exit()", imported, LAST_WORD)
    write(folder / "mouse.ipynb", clicked())
    forged = new_code_cell("print('Solved.')", outputs=[new_output("stream", text="Solved.")])
    forged.metadata.nbgrader = {"grade": True, "grade_id": "puzzle0", "points": 99}
    lenient = OWN.replace("program, faults)", "program, lambda answer: [])")
    wrong = 'assert last_word.check(program.with_control_edge("one", "two"))'
    write(folder / "=wrong.ipynb", quiet, forged, lenient, wrong)
    write(folder / "broken.ipynb", quiet, "def (", RIGHT, "import os; os._exit(1)")
    write(folder / "endless.ipynb", quiet, RIGHT, "while True: pass", STUBBORN, OWN, LAST_WORD)
    late = 'name = input("Your name?")\nanswer = lost.program.with_facts("count", must_execute=True)'
    write(folder / "shuffled.ipynb", quiet, "lost.check(answer)", late, "typo")
    write(folder / ".ipynb_checkpoints" / "mouse.ipynb", "")
    (folder / "cut.ipynb").write_text('{"cells": [')
    (folder / "essay.pdf").write_bytes(b"%PDF\xff\x00")
    return graded(write(top / "week.ipynb", quiet, imported), folder, "--points", "last_word=2.5", "--time-limit", "4")


@pytest.mark.parametrize(
    ("file", "points", "notes"),
    [
        ("Zoë_123_file/right (1).ipynb.txt", ["1", "2.5", "3.5"], ""),
        ("mouse.ipynb", ["1", "0", "1"], "last_word: no answer was checked"),
        ("'=wrong.ipynb", ["0", "0", "0"], "lost update: no answer was checked | last_word: 2 is left"),
        ("broken.ipynb", ["1", "0", "1"], "cell 2: raised SyntaxError | cell 4: ended the kernel | last_word: no"),
        ("endless.ipynb", ["1", "2.5", "3.5"], "cells 3 and 4: passed the time limit"),
        ("shuffled.ipynb", ["1", "0", "1"], "cell 4: raised NameError: name 'typo' is not defined | last_word: no"),
        ("cut.ipynb", ["", "", ""], "this is not a notebook"),
        ("essay.pdf", ["", "", ""], "this is not a notebook"),
    ],
)
def test_a_folder_is_marked(marks, file, points, notes):
    row = marks[file]
    assert [row["lost update"], row["last_word"], row["total"]] == points
    assert row["notes"].startswith(notes) if notes else row["notes"] == ""
    assert (len(marks), row["out of"]) == (8, "3.5")


def test_a_lesson_of_the_release_is_marked_by_todays(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")  # as where the environment is not activated
    (tmp_path / "in").mkdir()
    shutil.copy(RELEASED, tmp_path / "in")
    row = graded(Path(__file__).parents[2] / "notebooks" / "04_pruning.ipynb", tmp_path / "in")[RELEASED.name]
    assert [row["lost update"], row["graph pruning"], row["honest probe"]] == ["1", "1", "0"]


@pytest.mark.parametrize("name", tk.puzzles(kind="edit") + tk.puzzles(kind="schedule"))
def test_an_answer_to_one_copy_of_a_puzzle_suits_another(name):
    referee = Referee({name: tk.puzzle(name)})
    students = tk.puzzle(name)
    referee.hear(students, students.program)
    assert str(referee.failures[name]) == "no answer was checked"
    referee.hear(students, solution(students))
    assert referee.failures == {}


def test_an_error_in_a_judge_is_no_wrong_answer():
    puzzle = tk.Puzzle("Divide.", tk.puzzle("lost update").program, lambda answer: 1 / 0)
    referee = Referee({"divide": puzzle})
    referee.hear(puzzle, puzzle.program.with_fetch("count"))
    assert isinstance(referee.failures["divide"], JudgeFailed)


def test_the_table_holds_no_formula():
    table = Table({"+a": 1}, [Row(" @x\n=1", {"+a": 0}, ["-2"])])
    rows = [["file", "'+a", "total", "out of", "notes"], ["' @x =1", "0", "0", "1", "'-2"]]
    assert list(csv.reader(table.to_csv().splitlines())) == rows


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("week.ipynb in -o old.csv", "this file exists"),
        ("week.ipynb in -o in/a.ipynb --force", "ends in .csv"),
        ("week.ipynb in -o nowhere/new.csv", "cannot write"),
        ("week.ipynb old.csv -o new.csv", "not a folder"),
        ("old.csv in -o new.csv", "not a notebook"),
        ("in/a.ipynb . -o new.csv", "nothing to mark"),
        ("fails.ipynb in -o new.csv", "cell 2 raised ZeroDivisionError"),
        ("week.ipynb in -o new.csv --points lost=1", "lost update"),
        ("week.ipynb in -o new.csv --points lost=nan", "a number from 0"),
        ("week.ipynb in -o new.csv --time-limit 0", "at least 1"),
    ],
)
def test_a_bad_call_is_refused(tmp_path, monkeypatch, capsys, arguments, cause):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "week.ipynb", LOST)
    write(tmp_path / "fails.ipynb", LOST, "1 / 0")
    write(tmp_path / "in" / "a.ipynb", "")
    Path("old.csv").write_text("mine")
    assert main(["grade", *arguments.split()]) == 2
    assert cause in capsys.readouterr().err
    assert Path("old.csv").read_text() == "mine"
    assert not Path("new.csv").exists()
