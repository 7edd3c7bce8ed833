"""An assignment as students get it: with no solution in its code, its text, its outputs or its metadata."""

import re
from pathlib import Path
from typing import NamedTuple

import nbformat
from nbgrader.preprocessors import ClearHiddenTests, ClearMarkScheme, ClearOutput, ClearSolutions

from tfcompkit.course.grading.assignment import Notebook, puzzles_in, read_assignment
from tfcompkit.course.grading.redaction import redacted
from tfcompkit.course.grading.referee import Referee
from tfcompkit.course.puzzles.puzzle import LISTENERS, Puzzle
from tfcompkit.explain.why import listed
from tfcompkit.ir.errors import InputError

FOLDED_SOLUTION = re.compile(r"<details[^>]*>\s*<summary>[^<]*solution.*?</details>", re.DOTALL | re.IGNORECASE)
STUB = "...  # your answer"


class Handout(NamedTuple):
    text: str
    puzzles: list[str]
    warnings: list[str]  # where a solution can still be found


def handout(assignment: Path) -> Handout:
    notebook = read_assignment(assignment)
    puzzles = puzzles_in(notebook, assignment)
    try:
        _clear(notebook)
    except (InputError, RuntimeError, ValueError) as error:  # nbgrader's are about a region with no end
        raise InputError(getattr(error, "message", str(error)), str(assignment)) from None
    warnings = _leaks(notebook, assignment, puzzles)
    text = notebook.cells[0].source if assignment.suffix == ".py" else nbformat.writes(notebook)
    return Handout(f"{text}\n", list(puzzles), warnings)


def _clear(notebook: Notebook) -> None:
    ClearSolutions(code_stub={"python": STUB}, enforce_metadata=False).preprocess(notebook, {})
    ClearHiddenTests(enforce_metadata=False).preprocess(notebook, {})
    ClearMarkScheme(enforce_metadata=False).preprocess(notebook, {})
    ClearOutput().preprocess(notebook, {})
    notebook.metadata.pop("widgets", None)
    for cell in notebook.cells:
        cell.metadata.pop("tfcompkit", None)  # the instructor's own edits
        if cell.cell_type != "code":
            cell.source = FOLDED_SOLUTION.sub("", cell.source)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    for cell, source in zip(code, redacted([cell.source for cell in code])):
        cell.source = source


def _leaks(notebook: Notebook, assignment: Path, puzzles: dict[str, Puzzle]) -> list[str]:
    """Run the handout as a student would. It is refused if that earns a mark."""
    referee = Referee(puzzles)
    LISTENERS.append(referee.hear)
    try:
        handed = puzzles_in(notebook, assignment, allow_errors=True)
    finally:
        LISTENERS.remove(referee.hear)
    if solved := [name for name in puzzles if name not in referee.failures]:
        remedy = "expected each answer between ### BEGIN SOLUTION and ### END SOLUTION"
        raise InputError(f"the handout would solve {listed(solved)}: {remedy}", str(assignment))
    if lost := [name for name in puzzles if name not in handed]:
        remedy = "expected what makes a puzzle to stand outside the hidden regions"
        raise InputError(f"the handout would lack {listed(lost)}: {remedy}", str(assignment))
    warnings = []
    if public := [name for name, puzzle in puzzles.items() if puzzle.name]:
        warnings.append(f"The installed package and the book still hold the solutions of {listed(public)}.")
    if imported := [name for name, puzzle in handed.items() if puzzle is puzzles.get(name) or puzzle.solution]:
        remedy = "Make a handout of the file that defines them too, and give out only that"
        warnings.append(f"The solutions of {listed(imported)} were not found in this file. {remedy}.")
    return warnings
