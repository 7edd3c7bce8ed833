"""Judging a student's answers anew, with the instructor's own puzzles. This runs in the student's kernel."""

from collections.abc import Mapping, Sequence
from copy import copy
from pathlib import Path

from IPython.core.interactiveshell import InteractiveShell

from tfcompkit.course.grading.assignment import puzzles_in, read_assignment
from tfcompkit.course.puzzles import catalogue
from tfcompkit.course.puzzles.puzzle import LISTENERS, Puzzle
from tfcompkit.ir.program import Program
from tfcompkit.view import dot
from tfcompkit.view.recipes import variable_of


class Unsolved(Exception):
    """No answer to a puzzle was right."""


class JudgeFailed(Exception):
    """An error in the instructor's judge, which says nothing of the answer."""


class Referee:
    """Hears each answer that a notebook checks or shows in a puzzle's workbench. One right answer is enough."""

    def __init__(self, puzzles: Mapping[str, Puzzle]) -> None:
        self._puzzles = {name: copy(puzzle) for name, puzzle in puzzles.items()}  # a notebook may import the originals
        self.failures: dict[str, Exception] = {name: Unsolved("no answer was checked") for name in puzzles}

    def hear(self, asked: Puzzle, answer: object) -> None:
        is_untouched = isinstance(answer, Program) and answer is asked.program
        if is_untouched or asked in self._puzzles.values():
            return
        for name, puzzle in self._puzzles.items():
            is_meant = asked.goal == puzzle.goal or name == (asked.name or variable_of(asked))
            if is_meant and name in self.failures:
                self._judge(name, answer)

    def _judge(self, name: str, answer: object) -> None:
        puzzle = self._puzzles[name]
        try:
            verdict = puzzle.check(answer)
        except Exception as error:
            self.failures[name] = JudgeFailed(f"the judge raised {type(error).__name__}: {error}")
            return
        if verdict:
            del self.failures[name]
        elif puzzle.goal not in verdict.text and not isinstance(self.failures[name], JudgeFailed):
            # A stub's verdict only repeats the goal, and an error in the judge must not be forgotten.
            self.failures[name] = Unsolved(verdict.text.removeprefix("Not solved yet").lstrip(":. ").rstrip("."))


_referee = Referee({})


def begin(assignment: str | None, names: Sequence[str]) -> None:
    """The first cell of a notebook that is graded. The course's puzzles need no assignment to be run."""
    global _referee
    if assignment:
        puzzles = puzzles_in(read_assignment(Path(assignment)), Path(assignment))
    else:
        puzzles = {name: catalogue.puzzle(name) for name in names}
    for puzzle in puzzles.values():
        puzzle.solution = ""
    _referee = Referee({name: puzzles[name] for name in names})
    LISTENERS.append(_referee.hear)
    dot.lay_out("digraph {}")  # starting Graphviz is not to count against the student's time
    shell = InteractiveShell.instance()
    vars(shell)["ask_exit"] = lambda: None  # or `exit()` would end the kernel during a later cell
    shell.user_ns["input"] = lambda prompt="": ""  # nobody is there to type


def require_solved(name: str) -> None:
    """A test cell. nbgrader gives its points unless it raises."""
    if name in _referee.failures:
        raise _referee.failures[name]
