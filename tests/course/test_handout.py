"""`tfcompkit handout` leaves no solution in what students get."""

from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_markdown_cell

from tests.course.test_grading import LAST_WORD, OWN, clicked, write
from tfcompkit.cli import main
from tfcompkit.course.grading.assignment import puzzles_in, read_assignment

WRITING = """import functools
import tfcompkit as tk

def chain(chance, size):
    g = tk.Builder()
    return g.build(*[g.constant(chance.random()) for _ in range(size)])

@functools.cache
def secret_helper(n):
    return n and 1 + secret_helper(n - 1)

def secret(program):
    return secret_helper(len(program.ops))

TEXT = "answer = secret"
count = tk.Puzzle.writing("Zähle the ops.", chain, secret, solution=TEXT, hints=["Look at ops."])
"""


def handed_out(path):
    output = path.with_stem("out")
    assert main(["handout", str(path), "-o", str(output)]) == 0
    return output.read_text(encoding="utf-8"), puzzles_in(read_assignment(output), output)


def test_a_lesson_loses_its_solutions(tmp_path, capsys):
    lesson = nbformat.read(Path(__file__).parents[2] / "notebooks" / "04_pruning.ipynb", 4)
    assert "<summary>Solution" in nbformat.writes(lesson)
    folded = new_markdown_cell("Try.\n<details><summary>A solution</summary>\n\nsecret</details>")
    text, puzzles = handed_out(write(tmp_path / "lesson.ipynb", *lesson.cells, clicked(), folded))
    assert [word for word in ("<summary>", "secret", "op:count", "output_type") if word in text] == []
    assert {name: puzzle.solution for name, puzzle in puzzles.items()} == dict.fromkeys(puzzles, "")
    assert "Hint 1" in puzzles["lost update"]._card()
    assert "still hold the solutions of lost update" in capsys.readouterr().err


def test_a_file_of_puzzles_loses_what_computes_the_answer(tmp_path):
    (tmp_path / "mine.py").write_text(WRITING, encoding="utf-8")
    text, puzzles = handed_out(tmp_path / "mine.py")
    assert "secret" not in text
    assert repr(puzzles["count"].check(lambda program: len(program.ops))).startswith("Not judged here")
    assert len(puzzles["count"].program.ops) == 5


def test_a_notebook_that_imports_its_puzzles_is_told_of_that_file(tmp_path, capsys):
    (tmp_path / "week_one.py").write_text(WRITING, encoding="utf-8")
    handed_out(write(tmp_path / "week.ipynb", "from week_one import count"))
    assert "Make a handout of the file that defines them" in capsys.readouterr().err


def test_a_marked_answer_becomes_a_stub(tmp_path):
    text, _ = handed_out(write(tmp_path / "week.ipynb", OWN, f"### BEGIN SOLUTION\n{LAST_WORD}\n### END SOLUTION"))
    assert "with_control_edge" not in text
    assert "your answer" in text


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ([OWN, LAST_WORD], "would solve last_word"),
        ([WRITING, "count.check(lambda program: len(program.ops))"], "would solve count"),
        ([WRITING, "secret(count.program)"], "secret gives a solution away"),
        ([OWN, "### BEGIN SOLUTION"], "no end solution"),
        ([f"### BEGIN SOLUTION\n{OWN}\n### END SOLUTION"], "would lack last_word"),
    ],
)
def test_a_handout_that_would_not_do_is_refused(tmp_path, capsys, cells, cause):
    assert main(["handout", str(write(tmp_path / "week.ipynb", *cells)), "-o", str(tmp_path / "out.ipynb")]) == 2
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out.ipynb").exists()


def test_the_assignment_is_never_replaced(tmp_path, capsys):
    path = str(write(tmp_path / "week.ipynb", OWN))
    assert main(["handout", path, "-o", path, "--force"]) == 2
    assert "the assignment itself" in capsys.readouterr().err
